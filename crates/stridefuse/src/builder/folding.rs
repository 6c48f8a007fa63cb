//! Splits a graph in two, once some of its inputs are known never to change.
//!
//! ```text
//! constant inputs ---> once ---> folded values, packed weights --.
//!                                                                 v
//! the other inputs, and the constants that are read as they are -> each call ---> the results
//! ```
//!
//! No result changes a bit. What is folded takes no more memory than the constants that it is made from, but for the
//! padding of a last strip and the wider scales of blocks.

use super::packing::Packing;
use super::{Graph, Value};
use crate::Result;
use stridefuse_ir::op::Internal;
use stridefuse_ir::{self as ir, Argument, Dim, Extents, Node, NodeId, Op};
use stridefuse_lanes::Machine;

/// The two graphs. Each has some of the whole graph's inputs, under their names.
pub struct Split {
    pub once: ir::Graph,
    /// Its last inputs are the outputs of `once`, in their order.
    pub each_call: ir::Graph,
}

/// A value that `once` hands to `each_call`.
#[derive(Clone, Copy, PartialEq)]
struct Handed {
    node: NodeId,
    packing: Option<Packing>,
}

fn fixed_shape(node: &Node) -> Option<Extents> {
    node.shape.iter().map(Dim::fixed).collect()
}

/// What is known of each node.
struct Analysis<'a> {
    graph: &'a ir::Graph,
    /// If it is constant, the bytes of the inputs that it is made from, as far as its operands tell.
    source_bytes: Vec<Option<usize>>,
    /// Whether it is an input, or a chain of views over one.
    is_view: Vec<bool>,
}

impl<'a> Analysis<'a> {
    fn new(graph: &'a ir::Graph, is_constant_input: impl Fn(NodeId) -> bool) -> Self {
        let mut source_bytes = Vec::<Option<usize>>::new();
        let mut is_view = Vec::new();
        for (id, node) in graph.nodes() {
            let is_input = matches!(node.op, Op::Input(..));
            let has_fixed_sizes = node.op.sizes().iter().all(|size| size.names().next().is_none());
            let bytes = if is_input {
                is_constant_input(id).then(|| bytes_of(node)).flatten()
            } else {
                let mut operands =
                    node.operands.iter().map(|operand| source_bytes[operand.index()]);
                operands.try_fold(0, |most: usize, bytes| Some(most.max(bytes?)))
            };
            source_bytes.push(bytes.filter(|_| has_fixed_sizes && fixed_shape(node).is_some()));
            is_view.push(is_input || node.op.is_view() && is_view[node.operands[0].index()]);
        }
        Self { graph, source_bytes, is_view }
    }

    /// Whether the node is constant, and memory holds it unrounded and in no more bytes than its sources.
    fn can_be_kept(&self, id: NodeId) -> bool {
        let node = &self.graph[id];
        let is_small =
            self.source_bytes[id.index()].is_some_and(|sources| bytes_of(node) <= Some(sources));
        is_small && node.dtype == node.dtype.carrier() && bytes_of(node) > Some(0)
    }

    fn is_folded(&self, id: NodeId) -> bool {
        self.can_be_kept(id) && !self.is_view[id.index()]
    }

    /// That of the node's second operand, if it is packed.
    fn packing(&self, node: &Node) -> Option<Packing> {
        let weights = *node.operands.get(1)?;
        let shape = fixed_shape(&self.graph[weights]).filter(|_| self.can_be_kept(weights))?;
        Packing::of(node, &self.graph[weights], &shape)
    }
}

fn bytes_of(node: &Node) -> Option<usize> {
    Some(fixed_shape(node)?.iter().product::<usize>() * node.dtype.size())
}

/// The two graphs, unless nothing would be folded or packed. `is_constant_input` holds for no updated input.
pub fn split(
    graph: &ir::Graph,
    is_constant_input: impl Fn(NodeId) -> bool,
    machine: &Machine,
) -> Result<Option<Split>> {
    let analysis = Analysis::new(graph, is_constant_input);
    // From the results back, the nodes that each call computes.
    let mut is_needed = vec![false; graph.nodes().len()];
    let stored = graph.stores().iter().flat_map(ir::graph::Store::operands);
    graph
        .outputs()
        .iter()
        .map(|output| output.node)
        .chain(stored)
        .for_each(|id| is_needed[id.index()] = true);
    let mut handed = Vec::new();
    for (id, node) in graph.nodes().rev() {
        let is_changing_input =
            matches!(node.op, Op::Input(..)) && analysis.source_bytes[id.index()].is_none();
        is_needed[id.index()] |= is_changing_input;
        if !is_needed[id.index()] {
            continue;
        }
        if analysis.is_folded(id) {
            handed.push(Handed { node: id, packing: None });
            continue;
        }
        let packing = analysis.packing(node);
        for (position, &operand) in node.operands.iter().enumerate() {
            let weights = Handed { node: operand, packing };
            if packing.is_none() || position != 1 {
                is_needed[operand.index()] = true;
            } else if !handed.contains(&weights) {
                handed.push(weights);
            }
        }
    }
    if handed.is_empty() {
        return Ok(None);
    }
    let once = once(&analysis, &handed, machine)?;
    let each_call = each_call(&analysis, &is_needed, &handed, &once)?;
    Ok(Some(Split { once, each_call }))
}

fn once(analysis: &Analysis, handed: &[Handed], machine: &Machine) -> Result<ir::Graph> {
    let mut constants = ir::Graph::default();
    let mut copies = Vec::new();
    for (id, node) in analysis.graph.nodes() {
        let is_constant = analysis.source_bytes[id.index()].is_some();
        copies.push(is_constant.then(|| add_copy(&mut constants, node, &copies)).transpose()?);
    }
    let graph = Graph::over(constants);
    for (number, &Handed { node, packing }) in handed.iter().enumerate() {
        let value = Value { graph: &graph, node: copies[node.index()] };
        let shape = fixed_shape(&analysis.graph[node]).expect("a constant has a fixed shape");
        let mut name = format!("{}.{number}", if packing.is_some() { "packed" } else { "folded" });
        while analysis.graph.has_port(&name) {
            name.push('_');
        }
        graph.output(&name, packing.map_or(value, |packing| packing.apply(value, &shape, machine)));
    }
    graph.finish()
}

fn each_call(
    analysis: &Analysis,
    is_needed: &[bool],
    handed: &[Handed],
    once: &ir::Graph,
) -> Result<ir::Graph> {
    let old = analysis.graph;
    let mut new = ir::Graph::default();
    let mut copies = vec![None; is_needed.len()];
    for &id in old.inputs().iter().filter(|id| is_needed[id.index()]) {
        copies[id.index()] = Some(add_copy(&mut new, &old[id], &copies)?);
    }
    let mut unpacked = Vec::new();
    for (handed, output) in handed.iter().zip(once.outputs()) {
        let Node { dtype, shape, .. } = &once[output.node];
        let original = &old[handed.node];
        let input =
            new.add(Op::Input(*dtype, shape.clone()), &[], Some(&output.name), original.origin)?;
        if handed.packing.is_none() {
            copies[handed.node.index()] = Some(input);
            continue;
        }
        let op = Op::Internal(Internal::Unpacked(original.dtype, original.shape.clone()));
        unpacked.push((*handed, new.add(op, &[Argument::Node(input)], None, original.origin)?));
    }
    for (id, node) in old.nodes() {
        if !is_needed[id.index()] || copies[id.index()].is_some() {
            continue;
        }
        let mut operands: Vec<_> = node.operands.iter().map(|id| copies[id.index()]).collect();
        if let packing @ Some(_) = analysis.packing(node) {
            let weights = Handed { node: node.operands[1], packing };
            operands[1] = unpacked.iter().find(|(handed, _)| *handed == weights).map(|&(_, id)| id);
        }
        copies[id.index()] = Some(add_with(&mut new, node, operands.into_iter())?);
    }
    let moved = |id: NodeId| copies[id.index()].expect("a result is needed");
    for output in old.outputs() {
        new.add_output(&output.name, moved(output.node))?;
    }
    old.stores().iter().try_for_each(|store| new.add_store(store.map(moved)))?;
    Ok(new)
}

/// `copies` has that of each operand.
fn add_copy(graph: &mut ir::Graph, node: &Node, copies: &[Option<NodeId>]) -> Result<NodeId> {
    add_with(graph, node, node.operands.iter().map(|id| copies[id.index()]))
}

fn add_with(
    graph: &mut ir::Graph,
    node: &Node,
    operands: impl Iterator<Item = Option<NodeId>>,
) -> Result<NodeId> {
    let operands: Vec<_> =
        operands.map(|id| Argument::Node(id.expect("operands come first"))).collect();
    graph.add(node.op.clone(), &operands, node.name.as_deref(), node.origin)
}
