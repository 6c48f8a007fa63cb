//! The `.sf` parser, the printer, and the planner on whatever parses.

use stridefuse_ir::text::parse;
use stridefuse_ir::{Bindings, Dim, Graph, Layout, Op, Result};
use stridefuse_lanes::{Abilities, Machine};
use stridefuse_plan::Request;
use stridefuse_plan::ports::ports;

/// Panics unless `text` is refused at a line and column, or else prints as the same graph and has
/// sound plans.
pub fn check(text: &str) {
    let graph = match parse(text) {
        Ok(graph) => graph,
        Err(error) => return crate::assert_points_into(text, &error),
    };
    for graph in [&graph, &graph.pruned()] {
        let printed = graph.to_string();
        let again = parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
        assert_eq!(again.to_string(), printed);
        assert_eq!(meaning(&again), meaning(graph), "{printed}");
    }
    for size in [0, 1, 6] {
        // A graph need not fit every size.
        let _ = plan(&graph.pruned(), size);
    }
}

/// All but names and the order of nodes, found without the printer.
fn meaning(graph: &Graph) -> Vec<(Option<&str>, u64)> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let mut hashes: Vec<u64> = Vec::new();
    for (_, node) in graph.nodes() {
        let operands: Vec<_> = node.operands.iter().map(|id| hashes[id.index()]).collect();
        let name = node.name.as_ref().filter(|_| matches!(node.op, Op::Input(..)));
        hashes.push(hasher.hash_one((&node.op, name, operands)));
    }
    let inputs = graph.inputs().iter().map(|id| (None, hashes[id.index()]));
    let outputs = graph.outputs().iter().map(|out| (Some(&*out.name), hashes[out.node.index()]));
    let stores = graph.stores().iter().map(|store| {
        let operands: Vec<_> = store.operands().map(|id| hashes[id.index()]).collect();
        let place = (std::mem::discriminant(&store.place), store.index().map(|(axis, _)| axis));
        (None, hasher.hash_one((place, operands)))
    });
    inputs.chain(outputs).chain(stores).collect()
}

/// Plans, verifies and lowers a row-major call in which every named dimension is `size`.
fn plan(graph: &Graph, size: usize) -> Result<()> {
    let mut bindings = Bindings::default();
    for name in graph.nodes().flat_map(|(_, node)| &node.shape).flat_map(Dim::names) {
        bindings.bind(name, size);
    }
    let shapes = graph.resolve(&bindings)?;
    let ports = ports(graph);
    let layouts = ports.iter().map(|port| Layout::contiguous(&shapes[port.node.index()]));
    let layouts = layouts.collect::<Result<Vec<_>>>()?;
    let machine = Machine { vector_bytes: 32, has_masks: size == 1, ..Machine::default() };
    let request = Request {
        bindings: &bindings,
        graph,
        shapes: &shapes,
        ports: &ports,
        layouts: &Vec::from_iter(&layouts),
        machine,
    };
    let plan = request.plan()?;
    let tensors: Vec<_> = ports.iter().map(|port| graph[port.node].dtype).zip(&layouts).collect();
    // Verifying a product takes time in proportion to its operands, so a call first finds the memory for them.
    if plan.buffers.iter().all(|buffer| buffer.bytes() < 1 << 32)
        || plan.nests().all(|nest| nest.body().is_some())
    {
        plan.verify(&ports, &tensors).unwrap();
    }
    let able = size == 1;
    let abilities =
        Abilities { f16: able, bf16: able, bf16_dots: able, all_integers: able, short_dots: able };
    for leaf in plan.nests().flat_map(|nest| nest.leaves()) {
        leaf.lower(abilities).verify().unwrap();
    }
    Ok(())
}
