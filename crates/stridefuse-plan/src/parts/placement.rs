//! Which part each node is computed in.
//!
//! Parts take turns. Those with even numbers keep their plans, and those with odd numbers have the nodes
//! that a changing size *touches*.

use std::sync::Arc;
use stridefuse_ir::op::Internal;
use stridefuse_ir::{Dim, Extents, Graph, Op};

/// What is known of one node.
#[derive(Clone, Copy)]
pub struct Placement {
    /// Whether its shape follows a changing size.
    pub varies: bool,
    /// Whether it or an operand does.
    pub is_touched: bool,
    /// Whether it follows from shapes and literals alone.
    is_literal: bool,
    /// Whether it or anything before it has a cost, so that its users cannot be in an earlier part.
    waits: bool,
    /// Whether it is made only of reductions of varying rows, as the reciprocal of a softmax's sum is. It
    /// mostly goes back to those rows, so it stays in their part.
    is_statistic: bool,
    /// Whether it has more elements than it is made from, as a cache with one new row has.
    is_grown: bool,
    /// The elements that pass to a part which needs it: its own, or the fewer that it is cheaply made
    /// from. With none it is *repeated* in each such part.
    pub cost: usize,
    pub part: usize,
}

/// Whether the op computes an element from a few others, so that fusion would repeat it too.
pub fn is_light(op: &Op) -> bool {
    !matches!(
        op,
        Op::Reduce(..)
            | Op::Internal(Internal::Greatest(_))
            | Op::Scan(..)
            | Op::Argsort(..)
            | Op::TopK(..)
            | Op::Matmul
            | Op::Convolution(_)
            | Op::QuantizedLinear(_)
    )
}

pub fn is_for_touched_nodes(part: usize) -> bool {
    part % 2 == 1
}

/// The first part from `part` on that suits a node or a store.
pub fn suiting(part: usize, is_touched: bool) -> usize {
    if is_for_touched_nodes(part) == is_touched { part } else { part + 1 }
}

/// That of each node, when the sizes with these names are `changing`. Parts repeat the ops that are `light`.
pub fn place(
    graph: &Graph,
    shapes: &[Extents],
    changing: &[Arc<str>],
    light: fn(&Op) -> bool,
) -> Vec<Placement> {
    let mut placements = place_early(graph, shapes, changing, light);
    // Each node then waits for its first user. One that is grown goes into the very part of that user.
    let mut first_use: Vec<Option<usize>> = vec![None; placements.len()];
    for (id, node) in graph.nodes().rev() {
        let placement = &mut placements[id.index()];
        if let Some(used) = first_use[id.index()] {
            let suits = is_for_touched_nodes(used) == placement.is_touched;
            let joins_its_user = suits || !placement.is_touched && placement.is_grown;
            placement.part = if joins_its_user { used } else { used.saturating_sub(1) };
        }
        for operand in &node.operands {
            let used = first_use[operand.index()].get_or_insert(placement.part);
            *used = placement.part.min(*used);
        }
    }
    placements
}

/// With each node in the first part that it could be in.
fn place_early(
    graph: &Graph,
    shapes: &[Extents],
    changing: &[Arc<str>],
    light: fn(&Op) -> bool,
) -> Vec<Placement> {
    let changes = |dim: &Dim| dim.names().any(|name| changing.contains(name));
    let mut placements = Vec::<Placement>::new();
    for (id, node) in graph.nodes() {
        let operands = || node.operands.iter().map(|id| placements[id.index()]);
        let names_a_change = node.shape.iter().chain(node.op.sizes()).any(changes);
        let data = || node.op.data_operands(&node.operands).iter().map(|id| placements[id.index()]);
        let is_statistic = match node.op {
            Op::Reduce(..) | Op::Internal(Internal::Greatest(_)) => data().any(|row| row.varies),
            _ => {
                data().any(|operand| operand.is_statistic)
                    && data().all(|operand| operand.is_statistic || operand.is_literal)
            }
        };
        let is_touched = names_a_change || is_statistic || operands().any(|operand| operand.varies);
        let varies =
            is_touched && node.shape.iter().any(|dim| *dim == Dim::Unknown || changes(dim));

        let is_literal =
            !matches!(node.op, Op::Input(..)) && data().all(|operand| operand.is_literal);
        let is_count = is_literal && matches!(node.op, Op::Reduce(..));
        let len = shapes[id.index()].iter().product::<usize>().max(1);
        let made_from = data().map(|operand| operand.cost).fold(0, usize::saturating_add);
        let cost = if light(&node.op) || is_count { len.min(made_from) } else { len };

        let earliest = operands().filter(|operand| operand.waits).map(|operand| operand.part).max();
        placements.push(Placement {
            varies,
            is_touched,
            is_statistic,
            is_literal,
            waits: cost > 0 || earliest.is_some(),
            is_grown: cost < len,
            cost,
            part: suiting(earliest.unwrap_or(0), is_touched),
        });
    }
    placements
}
