//! Fusion: decides what is materialised, and makes loop drafts of the rest.
//!
//! Each group of roots, and each value that turns out to be materialised, becomes a [`Pass`]. A
//! pass starts as one loop over its elements. [`trace`] follows that loop's index back to memory,
//! and [`pieces`] splits or cuts the loop wherever the trace asks for it.

mod build;
mod draft;
mod hazard;
mod jam;
mod pieces;
mod trace;
mod transposed;

pub use draft::{Draft, DraftWork, Region};

use crate::affine::{Around, Map, Space};
use crate::flow::{Destination, Edge, Flow, Kind, Prim, PrimId, Root, Write};
use crate::plan::{BufferId, Home, Reason};
use crate::tuning::WORTH_SHARING;
use pieces::Cutter;
use std::collections::BTreeSet;
use stridefuse_ir::Result;
use stridefuse_ir::layout::row_major;

/// The loop drafts that produce one group of roots or one materialised value.
pub struct Pass {
    pub drafts: Vec<Draft>,
    /// The materialised value's buffer.
    pub temporary: Option<BufferId>,
    /// Whether it stores to an input.
    pub updates: bool,
}

impl Pass {
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.drafts.iter().flat_map(|draft| &draft.regions)
    }
}

/// The passes of a call, in an order in which they can run. Those that write the caller's memory
/// come after all that compute indices to check.
pub fn fuse(flow: &mut Flow) -> Result<Vec<Pass>> {
    materialise_shared_values(flow);
    let mut cutter = Cutter::new(flow);
    let mut stores = hazard::Stores::default();
    let mut root_passes: Vec<Pass> = Vec::new();
    let groups = std::mem::take(&mut flow.groups);
    for group in &groups {
        let whole = Space::whole(Around::flat(group.shape.iter().product()));
        let mut drafts = cutter.loops(flow, &group.roots, &whole, Write::Replace, None)?;
        if group.updates && stores.endanger(&drafts) {
            for edge in group.roots.iter().flat_map(Root::edges) {
                flow.materialise(edge.prim, Reason::Overwritten);
            }
            drafts = cutter.loops(flow, &group.roots, &whole, Write::Replace, None)?;
        }
        if group.updates {
            stores.extend(&drafts);
        }
        root_passes.push(Pass { drafts, temporary: None, updates: group.updates });
    }
    flow.groups = groups;

    let producer = |flow: &Flow, buffer: BufferId| flow.buffers[buffer].prim;
    let read = root_passes.iter().flat_map(Pass::regions).map(|access| access.buffer);
    let checked = flow.checks.iter().map(|check| check.buffer);
    let ports =
        (0..flow.buffers.len()).filter(|&id| matches!(flow.buffers[id].home, Home::Port(_)));
    let mut wanted: BTreeSet<PrimId> =
        read.chain(checked).chain(ports).filter_map(|buffer| producer(flow, buffer)).collect();
    let mut passes = Vec::new();
    while let Some(prim) = wanted.pop_last() {
        let pass = temporary_pass(flow, &mut cutter, prim)?;
        wanted.extend(
            pass.regions()
                .filter_map(|access| producer(flow, access.buffer))
                .filter(|&other| other != prim),
        );
        passes.push(pass);
    }
    passes.reverse();
    passes.extend(root_passes);
    // The pieces of a pass keep their common axes.
    for pass in passes.iter_mut().filter(|pass| pass.drafts.len() == 1) {
        pass.drafts[0].jam(&flow.machine);
    }
    Ok(passes)
}

/// Materialises the costly values that more than one pass would compute.
fn materialise_shared_values(flow: &mut Flow) {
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
        let Prim { cost, len, .. } = flow.prims[id];
        let is_shared = users[id] == User::Several && len < flow.recomputed_from;
        if is_shared && (cost >= WORTH_SHARING || flow.reads_many_arrays(id)) {
            flow.materialise(id, Reason::Shared);
        }
        let prim = &flow.prims[id];
        let user = match users[id] {
            _ if prim.kind.has_own_loops() => User::Node(prim.node),
            _ if prim.buffer.is_some() => User::Temporary(id),
            User::Nobody => continue,
            user => user,
        };
        prim.operands.iter().for_each(|edge| add(&mut users, edge, user));
    }
}

/// The pass that fills the buffer of primitive `id`.
fn temporary_pass(flow: &mut Flow, cutter: &mut Cutter, id: PrimId) -> Result<Pass> {
    let buffer = flow.prims[id].buffer.expect("a pass is made for a materialised value");
    let operands = flow.prims[id].operands.clone();
    let roots = |values: &[Edge], destination: &Destination| -> Vec<Root> {
        let target = &destination.target;
        let root = |value: &Edge| Root {
            value: value.clone(),
            buffer,
            target: target.clone(),
            offset: None,
        };
        values.iter().map(root).collect()
    };
    let space = |destination: &Destination| Space::whole(destination.extents);
    let producing = Some(id);
    let mut drafts = Vec::new();
    match flow.prims[id].kind.clone() {
        Kind::Reduce(steps) => {
            let mut later_operands = &operands[..];
            for step in steps {
                let values =
                    later_operands.split_off(..step.operands).expect("each step has its own");
                let roots = roots(values, &step.destination);
                let space = space(&step.destination);
                drafts.extend(cutter.loops(flow, &roots, &space, step.write, producing)?);
            }
        }
        Kind::Scatter { copy, update, write } => {
            if let Some(copy) = copy {
                let roots = roots(&operands[..1], &copy);
                drafts = cutter.loops(flow, &roots, &space(&copy), Write::Replace, producing)?;
            }
            let [.., values, offsets] = &operands[..] else { unreachable!("it has those two") };
            let mut roots = roots(std::slice::from_ref(values), &update);
            roots[0].offset = Some(offsets.clone());
            drafts.extend(cutter.loops(flow, &roots, &space(&update), write, producing)?);
        }
        Kind::Routine(routine, destination) => {
            let roots = roots(&operands, &destination);
            for piece in cutter.pieces(flow, &roots, &space(&destination), producing)? {
                drafts.push(Draft::of_routine(flow, buffer, &piece, routine));
            }
        }
        Kind::Product(product, destination) => {
            let roots = roots(&operands, &destination);
            for piece in cutter.pieces(flow, &roots, &space(&destination), producing)? {
                drafts.push(Draft::of_product(flow, buffer, &piece, &product));
            }
        }
        _ => {
            let len = flow.prims[id].len as usize;
            let all =
                Destination { extents: Around::flat(len), target: Map::from(&row_major(&[len])) };
            let roots = roots(&[Edge { prim: id, map: all.target.clone() }], &all);
            drafts = cutter.loops(flow, &roots, &space(&all), Write::Replace, producing)?;
        }
    }
    Ok(Pass { drafts, temporary: Some(buffer), updates: false })
}
