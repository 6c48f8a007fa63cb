//! Fusion: decides what is materialised, and makes loop nests of the rest.
//!
//! Each group of roots, and each value that turns out to be materialised, becomes a [`Pass`]. A
//! pass starts as one loop over its elements. [`trace`] follows that loop's index back to memory,
//! and the loop is split or cut wherever the trace asks for it.

mod hazard;
mod nest;
mod trace;

pub use nest::{Access, Nest};

use crate::affine::{Obstacle, Space};
use crate::flow::{Edge, Flow, Kind, PrimId, Root, Write};
use crate::plan::{BufferId, Reason};
use std::collections::BTreeSet;
use stridefuse_ir::Layout;
use trace::{Trace, trace};

/// The cost from which a value is stored rather than computed by several passes.
const WORTH_SHARING: u32 = 12;
/// Any obstacle may cut a pass into this many pieces.
const FEW_PIECES: usize = 8;
/// A concat may go on cutting until tracing has taken this many steps.
const TRACE_BUDGET: usize = 8192;
/// Pieces of equal extents that share a body.
const MERGED_PIECES: usize = 4;

/// The loop nests that produce one group of roots or one materialised value.
pub struct Pass {
    pub nests: Vec<Nest>,
    /// The materialised value's buffer.
    pub temporary: Option<BufferId>,
}

impl Pass {
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.nests.iter().flat_map(|nest| &nest.accesses)
    }
}

/// The passes of a call, in an order in which they can run. Those that write the caller's memory
/// are last.
pub fn fuse(flow: &mut Flow) -> Vec<Pass> {
    store_shared_values(flow);
    let mut root_passes: Vec<Pass> = Vec::new();
    for group in std::mem::take(&mut flow.groups) {
        let whole = Space::whole([group.shape.iter().product::<usize>() as i64, 1, 1]);
        let mut nests = make_nests(flow, &group.roots, &whole, Write::Replace, None);
        if hazard::reads_what_is_overwritten(&root_passes, &nests) {
            for edge in group.roots.iter().flat_map(Root::edges) {
                flow.store(edge.prim, Reason::Overwritten);
            }
            nests = make_nests(flow, &group.roots, &whole, Write::Replace, None);
        }
        root_passes.push(Pass { nests, temporary: None });
    }

    let producer =
        |flow: &Flow, buffer: BufferId| flow.buffers[buffer].materialised.map(|(prim, _)| prim);
    let read = root_passes.iter().flat_map(Pass::accesses).map(|access| access.buffer);
    let checked = flow.checks.iter().map(|check| check.buffer);
    let mut wanted: BTreeSet<PrimId> =
        read.chain(checked).filter_map(|buffer| producer(flow, buffer)).collect();
    let mut passes = Vec::new();
    while let Some(prim) = wanted.pop_last() {
        let pass = temporary_pass(flow, prim);
        wanted.extend(
            pass.accesses()
                .filter_map(|access| producer(flow, access.buffer))
                .filter(|&other| other != prim),
        );
        passes.push(pass);
    }
    passes.reverse();
    passes.extend(root_passes);
    passes
}

impl Root {
    fn edges(&self) -> impl Iterator<Item = &Edge> {
        std::iter::once(&self.value).chain(self.offset.as_ref().map(|(edge, _)| edge))
    }
}

/// Materialises the costly values that more than one pass would compute.
fn store_shared_values(flow: &mut Flow) {
    #[derive(Clone, Copy, PartialEq)]
    enum User {
        Nobody,
        Group(usize),
        /// The passes of one node count as one: they divide its operand among them.
        Node(stridefuse_ir::NodeId),
        Temporary(PrimId),
        Several,
    }
    let mut users = vec![User::Nobody; flow.prims.len()];
    let add = |users: &mut [User], edge: &Edge, user: User| {
        let known = &mut users[edge.prim];
        *known = if *known == User::Nobody || *known == user { user } else { User::Several };
    };
    for (number, group) in flow.groups.iter().enumerate() {
        group
            .roots
            .iter()
            .flat_map(Root::edges)
            .for_each(|edge| add(&mut users, edge, User::Group(number)));
    }
    for id in (0..flow.prims.len()).rev() {
        if users[id] == User::Several && flow.prims[id].cost >= WORTH_SHARING {
            flow.store(id, Reason::Shared);
        }
        let prim = &flow.prims[id];
        let user = match (&prim.kind, prim.stored, users[id]) {
            (Kind::Reduce { .. }, ..) => User::Node(prim.node),
            (_, Some(_), _) => User::Temporary(id),
            (_, None, User::Nobody) => continue,
            (_, None, user) => user,
        };
        prim.operands.iter().for_each(|edge| add(&mut users, edge, user));
    }
}

fn temporary_pass(flow: &mut Flow, id: PrimId) -> Pass {
    let prim = &flow.prims[id];
    let buffer = prim.stored.expect("a pass is made for a materialised value");
    let jobs: Vec<_> = if let Kind::Reduce { parts } = &prim.kind {
        let parts = parts.iter().zip(&prim.operands);
        parts
            .map(|(part, value)| (value.clone(), part.target.clone(), part.extents, part.write))
            .collect()
    } else {
        let map = crate::affine::Map::from(&Layout::row_major(&[prim.len as usize]));
        vec![(Edge { prim: id, map: map.clone() }, map, [prim.len, 1, 1], Write::Replace)]
    };
    let mut nests = Vec::new();
    for (value, target, extents, write) in jobs {
        let root = Root { value, buffer, target, offset: None };
        nests.extend(make_nests(flow, &[root], &Space::whole(extents), write, Some(id)));
    }
    Pass { nests, temporary: Some(buffer) }
}

/// The nests that write `roots` over the `whole` space. `own` is the value being materialised.
fn make_nests(
    flow: &mut Flow,
    roots: &[Root],
    whole: &Space,
    write: Write,
    own: Option<PrimId>,
) -> Vec<Nest> {
    let (mut pending, mut traces, mut steps) = (vec![whole.clone()], Vec::<Trace>::new(), 0);
    while let Some(space) = pending.pop() {
        let (culprit, obstacle) = match trace(flow, roots, &space, own, &mut steps) {
            Ok(trace) => {
                traces.push(trace);
                continue;
            }
            Err(stuck) => stuck,
        };
        // A root's own maps all fit its shape, so loops that suit them always exist.
        let culprit = culprit.filter(|&prim| Some(prim) != own);
        let is_concat = |prim: PrimId| matches!(flow.prims[prim].kind, Kind::Concat { .. });
        let crowded = traces.len() + pending.len() + 1 >= FEW_PIECES;
        let give_up = culprit.and_then(|prim| match obstacle {
            Obstacle::Split { at, .. } | Obstacle::Cut { at, .. } if Some(at) == space.fold => {
                Some((prim, Reason::Reduced))
            }
            Obstacle::Cut { .. } if crowded && !is_concat(prim) => Some((prim, Reason::Conflict)),
            Obstacle::Cut { .. } if crowded && steps > TRACE_BUDGET => Some((prim, Reason::Seams)),
            _ => None,
        });
        match (give_up, obstacle) {
            (Some((prim, reason)), _) => {
                flow.store(prim, reason);
                (pending, traces, steps) = (vec![whole.clone()], Vec::new(), 0);
            }
            (None, Obstacle::Split { at, inner }) => pending.push(space.split(at, inner)),
            (None, Obstacle::Cut { at, first }) => {
                pending.extend(space.cut(at, first).into_iter().rev())
            }
        }
    }

    // Pieces of equal extents share a body, and with it their loads.
    let mut merged: Vec<Vec<&Trace>> = Vec::new();
    for trace in &traces {
        let room = if write == Write::Replace { MERGED_PIECES } else { 1 };
        let fits = |pieces: &&mut Vec<&Trace>| {
            pieces.len() < room && pieces[0].space.extents == trace.space.extents
        };
        match merged.iter_mut().rev().take(FEW_PIECES).find(fits) {
            Some(pieces) => pieces.push(trace),
            None => merged.push(vec![trace]),
        }
    }
    merged.iter().map(|pieces| Nest::build(flow, roots, pieces, write)).collect()
}
