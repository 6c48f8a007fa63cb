//! Cuts the parts that follow a changing size once more, between the layers of a model. Like layers then share a plan.
//!
//! A cut goes where a single value passes on, after two products or more. In a transformer that is the residual stream,
//! once after attention and once after the MLP. What needs no product, such as the embeddings and the mask, comes first.

use super::placement::{Placement, is_for_touched_nodes};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use stridefuse_ir::{Graph, Node, Op};

const FEWEST_PRODUCTS: usize = 2;

/// A node in the order in which its part is cut.
struct Member<'a> {
    node: &'a Node,
    /// Its place in the graph.
    index: usize,
    /// Its place in that order, and that of its last user.
    turn: usize,
    last_use: usize,
    is_repeated: bool,
}

fn is_product(op: &Op) -> bool {
    matches!(op, Op::Matmul | Op::QuantizedLinear(_) | Op::Convolution(_))
}

/// Renumbers the parts. Each cut adds two, so that parts still take turns.
pub fn cut_between_layers(graph: &Graph, placements: &mut [Placement]) {
    let mut cuts_so_far = 0;
    for (part, members) in members_of_each_part(graph, placements).iter().enumerate() {
        let cuts = if is_for_touched_nodes(part) { find_cuts(members) } else { Vec::new() };
        for member in members {
            placements[member.index].part +=
                2 * (cuts_so_far + cuts.partition_point(|&last| last < member.turn));
        }
        cuts_so_far += cuts.len();
    }
}

fn members_of_each_part<'a>(graph: &'a Graph, placements: &[Placement]) -> Vec<Vec<Member<'a>>> {
    let mut needs_a_product = Vec::<bool>::new();
    for (_, node) in graph.nodes() {
        needs_a_product.push(
            is_product(&node.op) || node.operands.iter().any(|id| needs_a_product[id.index()]),
        );
    }
    let mut order: Vec<_> = graph.nodes().collect();
    order.sort_by_key(|(id, _)| needs_a_product[id.index()]);
    let mut last_use = vec![0; order.len()];
    for (turn, (id, node)) in order.iter().enumerate() {
        node.operands.iter().chain([id]).for_each(|used| last_use[used.index()] = turn);
    }
    let mut parts = Vec::new();
    for (turn, (id, node)) in order.into_iter().enumerate() {
        let Placement { part, cost, .. } = placements[id.index()];
        parts.resize_with(parts.len().max(part + 1), Vec::new);
        parts[part].push(Member {
            node,
            index: id.index(),
            turn,
            last_use: last_use[id.index()],
            is_repeated: cost == 0,
        });
    }
    parts
}

/// The last turn before each cut among the `members` of one part.
fn find_cuts(members: &[Member]) -> Vec<usize> {
    let Some(first) = members.first() else { return Vec::new() };
    let last = &members[members.len() - 1];
    let mut ends_of_live_values = BinaryHeap::new();
    let mut cuts = Vec::new();
    let mut products = FEWEST_PRODUCTS;
    let mut candidate = None;
    for member in members {
        if matches!(member.node.op, Op::Convolution(_)) {
            // A value that passes is row-major, and images are better left in their own order.
            candidate = None;
            products = 0;
        } else if is_product(&member.node.op) {
            products = if candidate.is_some() { 1 } else { products + 1 };
            cuts.extend(candidate.take());
        }
        // What most layers read, such as the mask, passes every cut.
        let is_for_all = 2 * (member.last_use - member.turn) > last.turn - first.turn;
        if !member.is_repeated && !is_for_all {
            ends_of_live_values.push(Reverse(member.last_use));
        }
        while ends_of_live_values.peek().is_some_and(|end| end.0 <= member.turn) {
            ends_of_live_values.pop();
        }
        if ends_of_live_values.len() == 1
            && products >= FEWEST_PRODUCTS
            && !member.is_repeated
            && !member.node.op.is_view()
        {
            candidate = Some(member.turn);
        }
    }
    cuts
}
