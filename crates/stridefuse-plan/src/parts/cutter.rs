//! Makes a graph of each part, once every node has its [place](super::placement).

use super::passing::Passed;
use super::placement::{Placement, suiting};
use super::{Part, Parts, Source};
use crate::ports::{self, Direction, Port};
use crate::tuning::{MOST_COPIES_IN_PARTS, NODES_FOR_EACH_REPLANNED};
use rustc_hash::FxHashMap;
use stridefuse_ir::graph::Place;
use stridefuse_ir::{DType, Dim, Extents, Graph, NodeId, Op, Shape};

/// What goes into one part, as nodes and stores of the whole graph.
#[derive(Clone, Default)]
struct Contents {
    /// At first the nodes that it has to compute, and once it is complete all that it has.
    nodes: Vec<NodeId>,
    outputs: Vec<Output>,
    stores: Vec<usize>,
}

#[derive(Clone)]
struct Output {
    node: NodeId,
    source: Source,
}

pub struct Cutter<'a> {
    graph: &'a Graph,
    shapes: &'a [Extents],
    placements: Vec<Placement>,
    /// For each part.
    contents: Vec<Contents>,
    /// Where each input is, and each value that passes between parts.
    sources: FxHashMap<NodeId, Source>,
    passed: Vec<Passed>,
    /// For each node, the last complete part that has it.
    last_part: Vec<Option<usize>>,
}

impl<'a> Cutter<'a> {
    pub fn new(
        graph: &'a Graph,
        ports: &[Port],
        shapes: &'a [Extents],
        placements: Vec<Placement>,
    ) -> Self {
        let inputs =
            ports.iter().enumerate().filter(|(_, port)| port.direction != Direction::Write);
        Self {
            graph,
            shapes,
            contents: share_out(graph, ports, &placements),
            sources: inputs.map(|(number, port)| (port.node, Source::Port(number))).collect(),
            passed: Vec::new(),
            last_part: vec![None; placements.len()],
            placements,
        }
    }

    /// There are no parts if they would save little planning.
    pub fn cut(mut self) -> Option<Parts> {
        self.complete_parts()?;
        self.into_parts()
    }

    /// Whether an earlier part computes the node, so that `part` has it as an input.
    fn is_given(&self, id: NodeId, part: usize) -> bool {
        let placement = self.placements[id.index()];
        placement.cost > 0 && placement.part < part
    }

    /// Gives each part the operands of its nodes, and has earlier parts pass on what later ones need.
    /// Gives up if that repeats too many nodes.
    fn complete_parts(&mut self) -> Option<()> {
        let mut copies = 0;
        for part in 0..self.contents.len() {
            let nodes = self.with_operands(part);
            for &id in &nodes {
                if self.is_given(id, part) {
                    self.pass_on(id, part);
                }
            }
            copies += nodes.len();
            self.contents[part].nodes = nodes;
            if copies > MOST_COPIES_IN_PARTS * self.placements.len() {
                return None;
            }
        }
        Some(())
    }

    /// All nodes of `part`, depth first. Operands then come in the order of their first use, which makes
    /// the parts of like layers alike.
    fn with_operands(&mut self, part: usize) -> Vec<NodeId> {
        enum Step {
            AddOperands(NodeId),
            Add(NodeId),
        }
        let Contents { nodes, outputs, stores } = &self.contents[part];
        let stored = stores.iter().flat_map(|&number| self.graph.stores()[number].operands());
        let wanted =
            nodes.iter().copied().chain(outputs.iter().map(|output| output.node)).chain(stored);
        let mut stack: Vec<Step> = wanted.map(Step::AddOperands).collect();
        stack.reverse();
        let mut all = Vec::new();
        while let Some(step) = stack.pop() {
            match step {
                Step::AddOperands(id) | Step::Add(id)
                    if self.last_part[id.index()] == Some(part) => {}
                Step::AddOperands(id) if !self.is_given(id, part) => {
                    stack.push(Step::Add(id));
                    stack.extend(
                        self.graph[id].operands.iter().rev().copied().map(Step::AddOperands),
                    );
                }
                Step::AddOperands(id) | Step::Add(id) => {
                    self.last_part[id.index()] = Some(part);
                    all.push(id);
                }
            }
        }
        all
    }

    /// The node's shape as an input of the part that has these `nodes`. Each size that may change gets a name, which like
    /// parts have alike.
    fn shape_as_given(&self, node: NodeId, nodes: &[NodeId]) -> Shape {
        let varies = self.placements[node.index()].varies;
        let place = || nodes.iter().position(|&other| other == node).unwrap_or(0);
        let size =
            |(axis, (dim, &size)): (usize, (&Dim, &usize))| match varies && dim.fixed().is_none() {
                true => Dim::named(&format!("passed {} axis {axis}", place())),
                false => Dim::Fixed(size),
            };
        self.graph[node]
            .shape
            .iter()
            .zip(&self.shapes[node.index()])
            .enumerate()
            .map(size)
            .collect()
    }

    /// Makes the node an output of its part, which `reader` reads.
    fn pass_on(&mut self, node: NodeId, reader: usize) {
        let Placement { part: writer, varies, .. } = self.placements[node.index()];
        if let Some(&Source::Passed(number)) = self.sources.get(&node) {
            self.passed[number].parts = writer..=reader;
            return;
        }
        let source = Source::Passed(self.passed.len());
        self.sources.insert(node, source.clone());
        self.contents[writer].outputs.push(Output { node, source });
        let element_bytes = self.graph[node].dtype.carrier().size();
        self.passed.push(Passed { node, varies, element_bytes, parts: writer..=reader });
    }

    /// Gives up if a part would read an input after a store to it, or if a new size would still plan much.
    fn into_parts(self) -> Option<Parts> {
        let mut parts = Vec::new();
        let mut kinds = FxHashMap::default();
        let mut replanned_nodes = 0;
        for (number, contents) in self.contents.iter().enumerate() {
            let is_last_to_read = |&store: &usize| {
                let input = self.graph.viewed(self.graph.stores()[store].target);
                self.last_part[input.index()] == Some(number)
            };
            if !contents.stores.iter().all(is_last_to_read) {
                return None;
            }
            let mut part = self.part(number);
            let new_kind = kinds.len();
            part.kind = *kinds.entry(Likeness::of(&part)).or_insert(new_kind);
            if part.varies && part.kind == new_kind {
                replanned_nodes += contents.nodes.len();
            }
            parts.push(part);
        }
        let pays = replanned_nodes * NODES_FOR_EACH_REPLANNED <= self.placements.len();
        pays.then_some(Parts { parts, kinds: kinds.len(), passed: self.passed })
    }

    /// The part with this number, but for its kind.
    fn part(&self, number: usize) -> Part {
        let Contents { nodes, outputs, stores } = &self.contents[number];
        let given = |id: NodeId| self.is_given(id, number).then(|| self.shape_as_given(id, nodes));
        let stores = stores.iter().map(|&store| self.graph.stores()[store]);
        let graph =
            self.graph.excerpt(nodes, given, outputs.iter().map(|output| output.node), stores);

        let mut ports = ports::ports(&graph);
        let mut outputs = outputs.iter();
        let mut sources = Vec::new();
        for port in &mut ports {
            let source = match port.direction {
                Direction::Write => &outputs.next().expect("each output has a port").source,
                Direction::Read | Direction::Update => &self.sources[&nodes[port.node.index()]],
            };
            if matches!(source, Source::Passed(_)) {
                port.dtype = port.dtype.carrier();
            }
            sources.push(source.clone());
        }
        let varies = nodes
            .iter()
            .any(|&id| self.placements[id.index()].is_touched && !self.is_given(id, number));
        Part { graph, ports, sources, kind: 0, varies }
    }
}

/// All of a part that its plan depends on, beside the layouts of its tensors.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    nodes: Vec<(Op, Vec<NodeId>)>,
    ports: Vec<(NodeId, DType)>,
    stores: Vec<(NodeId, NodeId, Place)>,
}

impl Likeness {
    fn of(part: &Part) -> Self {
        let stores = part.graph.stores().iter();
        Self {
            nodes: part
                .graph
                .nodes()
                .map(|(_, node)| (node.op.clone(), node.operands.to_vec()))
                .collect(),
            ports: part.ports.iter().map(|port| (port.node, port.dtype)).collect(),
            stores: stores.map(|store| (store.target, store.value, store.place)).collect(),
        }
    }
}

/// The nodes that are not repeated, the outputs and the stores of each part. All stores to one input
/// go into the last part that needs that input.
fn share_out(graph: &Graph, ports: &[Port], placements: &[Placement]) -> Vec<Contents> {
    let of = |id: NodeId| placements[id.index()];
    let count = placements.iter().map(|placement| placement.part + 2).max().unwrap_or(0);
    let mut contents = vec![Contents::default(); count];
    // For each node, the last part that needs it.
    let mut last_use = vec![0; placements.len()];
    for (number, port) in ports.iter().enumerate() {
        if port.direction == Direction::Write {
            let part = of(port.node).part;
            last_use[port.node.index()] = part;
            contents[part].outputs.push(Output { node: port.node, source: Source::Port(number) });
        }
    }
    for (id, node) in graph.nodes().rev() {
        let is_repeated = of(id).cost == 0;
        let part = if is_repeated { last_use[id.index()] } else { of(id).part };
        node.operands.iter().for_each(|id| last_use[id.index()] = last_use[id.index()].max(part));
    }
    for (id, _) in graph.nodes().filter(|&(id, _)| of(id).cost > 0) {
        contents[of(id).part].nodes.push(id);
    }
    for store in graph.stores() {
        let input = graph.viewed(store.target).index();
        let computed = store.operands().map(of).filter(|operand| operand.cost > 0);
        let part = computed.map(|operand| operand.part).fold(last_use[input], usize::max);
        let is_touched = store.operands().any(|id| of(id).is_touched);
        last_use[input] = if is_touched { suiting(part, true) } else { part };
    }
    for (number, store) in graph.stores().iter().enumerate() {
        contents[last_use[graph.viewed(store.target).index()]].stores.push(number);
    }
    contents
}
