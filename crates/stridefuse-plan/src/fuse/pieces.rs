//! Splits and cuts the loops of a pass until every index in each piece is affine.

use super::Draft;
use super::trace::{Stuck, Trace, trace};
use crate::affine::{Obstacle, Space};
use crate::flow::{Flow, Kind, PrimId, Root, Write};
use crate::plan::Reason;
use crate::tuning::{
    FEW_PIECES, LARGEST_GROUP, MERGED_PIECES, MOST_VALUES, SHORTEST_VECTOR_LOOP, TRACE_BUDGET,
    WASTE_PER_PRIMITIVE,
};
use stridefuse_ir::Result;

pub struct Cutter {
    /// The tracing steps that may still be spent on cuts which are then given up. Once they are used up,
    /// what would need a cut is materialised at once, which keeps planning linear in the size of the graph.
    patience: usize,
}

impl Cutter {
    pub fn new(flow: &Flow) -> Self {
        Self { patience: 16 * TRACE_BUDGET + WASTE_PER_PRIMITIVE * flow.prims.len() }
    }

    /// The drafts of loops that write `roots` over the `whole` space.
    pub fn loops(
        &mut self,
        flow: &mut Flow,
        roots: &[Root],
        whole: &Space,
        write: Write,
        producing: Option<PrimId>,
    ) -> Result<Vec<Draft>> {
        let pieces = self.pieces(flow, roots, whole, producing)?;
        let merged = merge(&pieces, write == Write::Replace && whole.fold.is_none());
        Ok(merged.iter().map(|pieces| Draft::of_loop(flow, roots, pieces, write)).collect())
    }

    /// Traces that together cover the `whole` space. See [`trace`] for `producing`.
    pub fn pieces(
        &mut self,
        flow: &mut Flow,
        roots: &[Root],
        whole: &Space,
        producing: Option<PrimId>,
    ) -> Result<Vec<Trace>> {
        let mut pending = vec![whole.clone()];
        let mut traces = Vec::new();
        let mut steps = 0;
        while let Some(space) = pending.pop() {
            flow.check_steps()?;
            let Stuck { obstacle, prim } = match trace(flow, roots, &space, producing, &mut steps) {
                Ok(trace) => {
                    traces.push(trace);
                    continue;
                }
                Err(stuck) => stuck,
            };
            // A root's own maps all fit its shape, so loops that suit them always exist.
            let culprit = prim.filter(|&prim| Some(prim) != producing);
            let is_seam =
                culprit.is_some_and(|id| matches!(flow.prims[id].kind, Kind::Concat { .. }));
            let is_crowded = traces.len() + pending.len() + 1 >= FEW_PIECES;
            let reason_to_give_up = match obstacle {
                Obstacle::Split { at, .. } | Obstacle::Cut { at, .. } if Some(at) == space.fold => {
                    Some(Reason::Reduced)
                }
                Obstacle::Split { .. } => None,
                Obstacle::Cut { .. } if is_seam => {
                    (is_crowded && steps > TRACE_BUDGET.min(self.patience)).then_some(Reason::Seams)
                }
                Obstacle::Cut { .. } => {
                    (is_crowded || self.patience == 0).then_some(Reason::Conflict)
                }
            };
            if let (Some(culprit), Some(reason)) = (culprit, reason_to_give_up) {
                let is_row = reason == Reason::Reduced;
                let stored = if is_row { whole_row(flow, roots, culprit) } else { culprit };
                flow.materialise(stored, reason);
                self.patience = self.patience.saturating_sub(steps);
                pending = vec![whole.clone()];
                traces.clear();
                steps = 0;
                continue;
            }
            match obstacle {
                Obstacle::Split { at, inner } => pending.push(space.split(at, inner)),
                Obstacle::Cut { at, first } if is_seam && is_channels(&space, at, first) => {
                    let mut rest = space;
                    for last in (1..rest.extents[at]).rev() {
                        let [earlier, channel] = rest.cut(at, last);
                        pending.push(channel);
                        rest = earlier;
                    }
                    pending.push(rest);
                }
                Obstacle::Cut { at, first } => {
                    pending.extend(space.cut(at, first).into_iter().rev())
                }
            }
        }
        Ok(traces)
    }
}

/// What to materialise when `culprit` would break the row of a reduction. All that is computed on the way
/// from it had better be done before the row is stored, unless that is larger.
fn whole_row(flow: &Flow, roots: &[Root], culprit: PrimId) -> PrimId {
    match roots {
        [Root { value, offset: None, .. }]
            if flow.prims[value.prim].len <= flow.prims[culprit].len =>
        {
            value.prim
        }
        _ => culprit,
    }
}

/// Whether loop `at` is a short innermost one, and a cut after its `first` iterations would leave less
/// than a vector. Cut into single iterations, its pieces have equal
/// extents and share a body, which then stores whole pixels.
fn is_channels(space: &Space, at: usize, first: i64) -> bool {
    first.min(space.extents[at] - first) < SHORTEST_VECTOR_LOOP as i64
        && at > 0
        && at + 1 == space.extents.len()
        && space.index.strides[at - 1] <= LARGEST_GROUP
}

/// A few pieces of equal extents share a body, and with it their loads, if they `may`.
fn merge(traces: &[Trace], may: bool) -> Vec<Vec<&Trace>> {
    let mut merged: Vec<Vec<&Trace>> = Vec::new();
    for trace in traces {
        let channels = trace.space.index.strides.last().filter(|&&stride| stride <= LARGEST_GROUP);
        let room = if may { MERGED_PIECES.max(*channels.unwrap_or(&0) as usize) } else { 1 };
        let fits = |pieces: &&mut Vec<&Trace>| {
            pieces.len() < room
                && pieces[0].space.extents == trace.space.extents
                && pieces.iter().chain([&trace]).map(|piece| piece.visits.len()).sum::<usize>()
                    <= MOST_VALUES
        };
        match merged.iter_mut().rev().take(FEW_PIECES).find(fits) {
            Some(pieces) => pieces.push(trace),
            None => merged.push(vec![trace]),
        }
    }
    merged
}
