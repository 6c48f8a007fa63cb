//! Puts each node after those that it reads. ONNX asks for that order, but some optimizers write another.

use super::proto::Node;
use crate::errors::{malformed, printable};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use stridefuse::Result;

/// The places of the `nodes`. Those that are in order stay so.
pub fn of(nodes: &[Node]) -> Result<Vec<usize>> {
    let mut producers = FxHashMap::default();
    for (place, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), place).is_some() {
                return Err(malformed(
                    "one node for each value",
                    format_args!("two for `{}`", printable(name)),
                ));
            }
        }
    }
    let mut readers = vec![Vec::new(); nodes.len()];
    let mut waits_for = vec![0; nodes.len()];
    for (place, node) in nodes.iter().enumerate() {
        for &producer in node.inputs.iter().filter_map(|name| producers.get(name.as_str())) {
            readers[producer].push(place);
            waits_for[place] += 1;
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&place| waits_for[place] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(place)) = ready.pop() {
        order.push(place);
        for &reader in &readers[place] {
            waits_for[reader] -= 1;
            ready.extend((waits_for[reader] == 0).then_some(Reverse(reader)));
        }
    }
    match waits_for.iter().position(|&count| count > 0) {
        Some(place) => Err(malformed(
            "a graph with no cycle",
            format_args!("one at or before `{}`", nodes[place].label()),
        )),
        None => Ok(order),
    }
}

impl Node {
    /// What messages call it.
    pub fn label(&self) -> String {
        let mut names = [&self.name].into_iter().chain(&self.outputs);
        printable(names.find(|name| !name.is_empty()).unwrap_or(&self.op_type))
    }
}
