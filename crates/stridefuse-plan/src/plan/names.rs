//! What listings and profiles call the parts of a plan.

use super::{Buffer, BufferId, Home, LeafSource, Nest, Plan, Sweep, nests_of};
use crate::body::{Body, Term};
use crate::ports::Port;
use std::collections::BTreeSet;
use stridefuse_ir::{Graph, NodeId, Op};

/// Gives a plan's parts the names that they have in the graph.
pub struct Listing<'a> {
    pub(super) plan: &'a Plan,
    pub(super) graph: &'a Graph,
    ports: &'a [Port],
    /// For each node, a view of it that has a name.
    named_views: Vec<Option<NodeId>>,
}

fn is_view(op: &Op) -> bool {
    op.is_view() || matches!(op, Op::Like(_))
}

/// The name of a buffer, after `node`.
fn name_after(graph: &Graph, ports: &[Port], home: Home, node: NodeId, buffer: BufferId) -> String {
    let node = graph[node].name.as_deref().unwrap_or(graph[node].op.name());
    match home {
        Home::Port(port) => ports[port].name.to_string(),
        Home::Nowhere => node.into(),
        _ => format!("{node}#{}", buffer - ports.len()),
    }
}

pub fn buffer_name(graph: &Graph, ports: &[Port], buffers: &[Buffer], buffer: BufferId) -> String {
    name_after(graph, ports, buffers[buffer].home, buffers[buffer].node, buffer)
}

/// How often the body has each op, in the order of first use.
pub fn op_counts(body: &Body) -> String {
    let mut ops: Vec<(&str, usize)> = Vec::new();
    for (term, _) in &body.terms {
        let Term::Calc(calc, _) = term else { continue };
        match ops.iter_mut().find(|(name, _)| *name == calc.name()) {
            Some((_, count)) => *count += 1,
            None => ops.push((calc.name(), 1)),
        }
    }
    let spell = |&(name, count): &(&str, usize)| {
        if count == 1 { name.into() } else { format!("{count} {name}") }
    };
    ops.iter().map(spell).collect::<Vec<_>>().join(", ")
}

impl<'a> Listing<'a> {
    /// For a plan of this graph and its ports.
    pub fn new(plan: &'a Plan, graph: &'a Graph, ports: &'a [Port]) -> Self {
        let mut named_views = vec![None; graph.nodes().len()];
        for (id, node) in graph.nodes().rev().filter(|(_, node)| is_view(&node.op)) {
            let named = node.name.as_ref().map(|_| id).or(named_views[id.index()]);
            let source = &mut named_views[node.operands[0].index()];
            *source = named.or(*source);
        }
        Self { plan, graph, ports, named_views }
    }

    /// The name of a buffer. A value that has none takes that of a view of it.
    pub fn buffer_name(&self, buffer: BufferId) -> String {
        let Buffer { home, node, .. } = self.plan.buffers[buffer];
        let view = self.named_views[node.index()].filter(|_| self.graph[node].name.is_none());
        name_after(self.graph, self.ports, home, view.unwrap_or(node), buffer)
    }

    /// The buffers that `nests` write, in homes that `counts` accepts.
    pub(super) fn stored<'n>(
        &self,
        nests: impl Iterator<Item = &'n Nest>,
        counts: impl Fn(Home) -> bool,
    ) -> BTreeSet<usize> {
        let stored = nests.flat_map(Nest::stored);
        stored.filter(|pointer| counts(pointer.home)).map(|pointer| pointer.buffer).collect()
    }

    pub(super) fn names(&self, buffers: BTreeSet<usize>) -> String {
        buffers.into_iter().map(|buffer| self.buffer_name(buffer)).collect::<Vec<_>>().join(", ")
    }

    /// The names of a kernel's results.
    pub fn kernel_name(&self, kernel: &[Sweep]) -> String {
        self.names(
            self.stored(nests_of(kernel).map(|(_, nest)| nest), |home| home != Home::Scratch),
        )
    }

    /// The named views that a kernel reads through. They have no code or memory to be known by.
    pub fn views_of(&self, kernel: &[Sweep]) -> Vec<String> {
        let mut views = BTreeSet::new();
        for (_, nest) in nests_of(kernel) {
            let stored = self
                .stored([nest].into_iter(), |_| true)
                .into_iter()
                .map(|id| self.plan.buffers[id].node);
            let operands =
                nest.nodes.iter().flat_map(|&node| self.graph[node].operands.iter().copied());
            for mut node in operands.chain(stored) {
                while is_view(&self.graph[node].op) && views.insert(node) {
                    node = self.graph[node].operands[0];
                }
            }
        }
        let names = views.into_iter().filter_map(|node| self.graph[node].name.as_deref());
        names.filter(|name| !self.graph.has_port(name)).map(String::from).collect()
    }
}

impl Plan {
    /// The name in a profiler of a `leaf` of a nest: what the nest writes, and the first ops.
    pub fn symbol(&self, nest: &Nest, leaf: LeafSource, graph: &Graph, ports: &[Port]) -> String {
        let stored: BTreeSet<_> = nest.stored().map(|pointer| pointer.buffer).collect();
        let names: Vec<_> =
            stored.into_iter().map(|id| buffer_name(graph, ports, &self.buffers, id)).collect();
        let ops = match leaf {
            LeafSource::Body(body) => op_counts(body),
            LeafSource::Microkernel(microkernel, _) => microkernel.name().into(),
        };
        let ops: Vec<_> = ops.split(", ").filter_map(|op| op.rsplit(' ').next()).take(6).collect();
        format!("stridefuse::{} ({})", names.join(", "), ops.join(", "))
    }
}
