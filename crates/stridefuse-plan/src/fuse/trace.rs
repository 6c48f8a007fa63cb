//! Follows indices from the roots back to memory.
//!
//! Primitives are visited users first, so all the indices at which one is wanted are known when
//! its turn comes. That is the moment to choose between computing it and loading it.

use crate::affine::{Affine, Obstacle, Space};
use crate::flow::{Edge, Flow, Kind, Prim, PrimId, Root};
use crate::plan::{BufferId, Reason};
use crate::tuning::{
    COSTLY_SCALAR, ELEMENTS_PER_STALL, FEW_ROWS, LARGEST_BODY, LARGEST_GROUP, MOST_RECOMPUTED,
    MOST_VALUES, SEVERAL_TILES, STALLS_FROM, TRIVIAL, WORTH_A_TABLE, WORTH_SHARING,
};
use smallvec::SmallVec;
use std::collections::BinaryHeap;

/// The room that a trace starts with, which is also what it counts as in planning steps.
const USUAL_VISITS: usize = 32;

/// A position in [`Trace::visits`].
pub type VisitId = usize;

/// A primitive at one index.
pub struct Visit {
    pub prim: PrimId,
    pub index: Affine,
    pub source: Source,
}

/// Where a visit's value comes from.
pub enum Source {
    /// The primitive's own rule, with these operands.
    Computed(SmallVec<[VisitId; 3]>),
    /// Another visit.
    Same(VisitId),
    /// A buffer, with the elements to add to the position.
    Loaded(BufferId, Option<VisitId>),
}

/// A root within one piece.
pub struct Written {
    pub position: Affine,
    pub value: VisitId,
    pub offset: Option<VisitId>,
}

/// All that one piece of a pass computes.
pub struct Trace {
    pub space: Space,
    pub visits: Vec<Visit>,
    /// Every visit, users first.
    pub order: Vec<VisitId>,
    pub written: Vec<Written>,
}

/// Why a trace could not go on.
pub struct Stuck {
    pub obstacle: Obstacle,
    /// The primitive that met it, unless a root did.
    pub prim: Option<PrimId>,
}

struct Tracer<'a> {
    extents: &'a [i64],
    visits: Vec<Visit>,
    waiting: BinaryHeap<(PrimId, VisitId)>,
}

/// Traces `roots` over `space`, and adds the number of visits to `steps`. The primitive that the pass is
/// `producing` is computed, although it has a buffer.
///
/// For `y = exp(x) + flip(exp(x))` over a loop `i` of 100, the sum is visited at `i`. It wants the
/// exponential at `i` and at `99 - i`, which makes two visits, and each of those a load of `x`.
pub fn trace(
    flow: &mut Flow,
    roots: &[Root],
    space: &Space,
    producing: Option<PrimId>,
    steps: &mut usize,
) -> Result<Trace, Stuck> {
    let mut tracer = Tracer {
        extents: &space.extents,
        visits: Vec::with_capacity(USUAL_VISITS),
        waiting: BinaryHeap::with_capacity(16),
    };
    let written: Result<Vec<_>, _> =
        roots.iter().map(|root| tracer.root(root, &space.index)).collect();
    let written = written.map_err(|obstacle| Stuck { obstacle, prim: None })?;

    let mut order = Vec::with_capacity(USUAL_VISITS);
    let mut cost = 0;
    let mut values = 0;
    flow.spend(USUAL_VISITS, space.extents.len());
    while let Some(&(id, _)) = tracer.waiting.peek() {
        let distinct = tracer.take_visits(id, &mut order);
        *steps += distinct.len();
        flow.spend(distinct.len(), space.extents.len());
        values += distinct.len();
        let prim = &flow.prims[id];
        let is_produced = Some(id) == producing;
        if !is_produced && prim.buffer.is_none() && !prim.operands.is_empty() {
            let indices = distinct.iter().map(|&visit| &tracer.visits[visit].index);
            let reason = if (cost > LARGEST_BODY || values > MOST_VALUES) && prim.cost > TRIVIAL {
                Some(Reason::Size)
            } else {
                reason_to_materialise(flow, prim, indices, space)
            };
            reason.map(|reason| flow.materialise(id, reason));
        }
        let prim = &flow.prims[id];
        let each = if let Kind::Calc(calc) = prim.kind { calc.cost(prim.dtype, false) } else { 1 };
        for visit in distinct {
            tracer.visits[visit].source = match (prim.buffer, &prim.kind) {
                (Some(buffer), _) if !is_produced => Source::Loaded(buffer, None),
                (_, Kind::Load(buffer)) => Source::Loaded(*buffer, None),
                _ => tracer
                    .expand(flow, visit)
                    .map_err(|obstacle| Stuck { obstacle, prim: Some(id) })?,
            };
            cost += each;
        }
    }
    Ok(Trace { space: space.clone(), visits: tracer.visits, order, written })
}

/// Why the primitive, which is wanted at these `indices`, is better loaded than computed.
fn reason_to_materialise<'a>(
    flow: &Flow,
    prim: &Prim,
    indices: impl Iterator<Item = &'a Affine> + Clone,
    space: &Space,
) -> Option<Reason> {
    let repeats = |index: &Affine| -> i64 {
        let loops = index.strides.iter().zip(&space.extents);
        loops.filter(|(stride, _)| **stride == 0).map(|(_, extent)| extent).product()
    };
    let computed =
        indices.clone().map(|index| space.len() / repeats(index)).fold(0, i64::saturating_add);
    if indices.clone().count() as i64 > MOST_RECOMPUTED && computed / MOST_RECOMPUTED > prim.len {
        return Some(Reason::Recomputed);
    }
    let index = indices.clone().next()?;
    let is_used_whole = computed >= prim.len / MOST_RECOMPUTED;
    (prim.len < flow.recomputed_from
        && is_used_whole
        && is_worth_a_table(flow, prim, index, repeats(index), space))
    .then_some(Reason::Table)
}

/// Whether a broadcast `repeats` the value at `index` often enough to pay for a pass of its own.
fn is_worth_a_table(flow: &Flow, prim: &Prim, index: &Affine, repeats: i64, space: &Space) -> bool {
    if prim.len == 1 && prim.cost >= COSTLY_SCALAR && space.len() >= SEVERAL_TILES {
        return true;
    }
    let cost = i64::from(prim.cost);
    let Some((0, &row)) = index.strides.iter().zip(&space.extents).next_back() else {
        return cost >= i64::from(WORTH_SHARING)
            && cost.saturating_mul(repeats - 1) >= WORTH_A_TABLE;
    };
    // It leaves the innermost loop anyway. If that is short it is unrolled, and the vectors run
    // along the rows. If not, the value takes a whole vector for each row, and the row waits for it.
    // The largest group fills a vector by itself, and mostly becomes a strip.
    let is_unrolled = flow.fixed.may_unroll(row) && row < LARGEST_GROUP;
    if is_unrolled && repeats == row && space.fold.is_none() {
        false
    } else if prim.len >= FEW_ROWS {
        cost * ELEMENTS_PER_STALL >= row && cost >= STALLS_FROM
    } else {
        cost >= WORTH_A_TABLE / 2 + row / 2 && space.len() > row
    }
}

impl Tracer<'_> {
    fn want(&mut self, edge: &Edge, index: &Affine) -> Result<VisitId, Obstacle> {
        let index = edge.map.apply(index, self.extents)?;
        let visit = self.visits.len();
        self.visits.push(Visit { prim: edge.prim, index, source: Source::Same(visit) });
        self.waiting.push((edge.prim, visit));
        Ok(visit)
    }

    fn root(&mut self, root: &Root, index: &Affine) -> Result<Written, Obstacle> {
        Ok(Written {
            position: root.target.apply(index, self.extents)?,
            value: self.want(&root.value, index)?,
            offset: root.offset.as_ref().map(|edge| self.want(edge, index)).transpose()?,
        })
    }

    /// Moves the waiting visits of `prim` to `order`, and returns one for each distinct index.
    fn take_visits(&mut self, prim: PrimId, order: &mut Vec<VisitId>) -> SmallVec<[VisitId; 4]> {
        let mut visits = SmallVec::<[VisitId; 4]>::new();
        while self.waiting.peek().is_some_and(|&(next, _)| next == prim) {
            visits.extend(self.waiting.pop().map(|(_, visit)| visit));
        }
        visits.sort_by(|&a, &b| self.visits[b].index.cmp(&self.visits[a].index));
        visits.dedup_by(|&mut repeat, &mut first| {
            let same = self.visits[repeat].index == self.visits[first].index;
            if same {
                self.visits[repeat].source = Source::Same(first);
                order.push(repeat);
            }
            same
        });
        order.extend(&visits);
        visits
    }

    fn expand(&mut self, flow: &Flow, visit: VisitId) -> Result<Source, Obstacle> {
        let prim = &flow.prims[self.visits[visit].prim];
        let index = self.visits[visit].index.clone();
        match &prim.kind {
            Kind::Copy => self.want(&prim.operands[0], &index).map(Source::Same),
            Kind::Concat { seams } => {
                let (block, mut within) = index.div_rem(seams[seams.len() - 1], self.extents)?;
                let part = seams.partition_point(|&seam| seam <= within.offset) - 1;
                let start = seams[part];
                let end = seams[part + 1];
                let (low, high) = within.range(self.extents);
                if low < start || high >= end {
                    return Err(within.exit(start, end, self.extents));
                }
                within.offset -= start;
                within.add_scaled(&block, end - start);
                self.want(&prim.operands[part], &within).map(Source::Same)
            }
            Kind::Gather => {
                let table = &prim.operands[0];
                let offsets = &prim.operands[1];
                let buffer = flow.buffer_of(table.prim).expect("a gathered table is in memory");
                self.visits[visit].index = table.map.apply(&index, self.extents)?;
                Ok(Source::Loaded(buffer, Some(self.want(offsets, &index)?)))
            }
            _ => prim
                .operands
                .iter()
                .map(|edge| self.want(edge, &index))
                .collect::<Result<_, _>>()
                .map(Source::Computed),
        }
    }
}
