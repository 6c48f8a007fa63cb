//! Cuts a graph where a size that changes from call to call enters and leaves it.
//!
//! In a decoder only attention depends on how many keys and values are stored. With 30 layers there are 61 parts:
//! 31 that keep their plans, and between them 30 that are alike, and share one new plan for each length.
//!
//! In an encoder everything depends on the length. Such a graph is cut between its `layers`, and like ones share a plan.
//!
//! Each part is a graph of its own, so its plan is checked alone. An f16 or a bf16 passes from part to part as
//! f32, and no part reads an input after one that updates it.

mod cutter;
mod layers;
mod passing;
mod placement;

pub use passing::{Passing, Place};

use crate::ports::{Direction, Port};
use crate::tuning::{FEWEST_NODES_IN_PARTS, PLANNING_IS_LOST_IN, PLANNING_NANOSECONDS};
use cutter::Cutter;
use passing::Passed;
use std::sync::Arc;
use stridefuse_ir::{Bindings, Extents, Graph, Layout, Op};

/// A graph in parts. They serve the calls that differ only in the named dimensions that were found to change.
pub struct Parts {
    /// In the order in which they run.
    pub parts: Vec<Part>,
    /// How many kinds of part there are.
    pub kinds: usize,
    passed: Vec<Passed>,
}

/// Some nodes of the whole graph.
pub struct Part {
    /// Those nodes, under their own names.
    pub graph: Graph,
    /// Its inputs and outputs.
    pub ports: Vec<Port>,
    /// Where each of those is.
    pub sources: Vec<Source>,
    /// Parts of one kind differ in nothing but names and sources.
    pub kind: usize,
    /// Whether its plan depends on a changing size.
    pub varies: bool,
}

impl Part {
    /// The sizes of its names, in a call that has these `bindings`, and where its ports have these `layouts`. A value
    /// that it is passed has names of its own for the sizes that change.
    pub fn bindings(&self, of_the_call: &Bindings, layouts: &[&Layout]) -> Option<Bindings> {
        let mut bindings = of_the_call.clone();
        for ((port, source), layout) in self.ports.iter().zip(&self.sources).zip(layouts) {
            if matches!(source, Source::Passed(_))
                && let Op::Input(_, shape) = &self.graph[port.node].op
            {
                bindings.bind_shape(shape, layout.shape()).ok()?;
            }
        }
        Some(bindings)
    }

    /// Whether it writes the caller's memory.
    pub fn writes_a_port(&self) -> bool {
        let mut ports = self.ports.iter().zip(&self.sources);
        ports.any(|(port, source)| {
            port.direction != Direction::Read && matches!(source, Source::Port(_))
        })
    }
}

/// Where the tensor of a part's port is.
#[derive(Clone)]
pub enum Source {
    /// It is this port of the whole graph.
    Port(usize),
    /// It passes from one part to later ones, and has this number among such values.
    Passed(usize),
}

/// About how long it takes to plan `graph`.
pub fn planning_nanoseconds(graph: &Graph) -> f64 {
    graph.nodes().len() as f64 * PLANNING_NANOSECONDS
}

/// Whether planning is a noticeable share of a call that takes so many `nanoseconds`.
pub fn may_pay(graph: &Graph, nanoseconds: f64) -> bool {
    graph.nodes().len() >= FEWEST_NODES_IN_PARTS
        && nanoseconds < PLANNING_IS_LOST_IN * planning_nanoseconds(graph)
}

impl Parts {
    /// The parts of `graph` when the sizes with these names are `changing`, and the others stay as they
    /// are in these `shapes`. There are none if they would save little planning.
    pub fn new(
        graph: &Graph,
        ports: &[Port],
        shapes: &[Extents],
        changing: &[Arc<str>],
    ) -> Option<Self> {
        let placements = placement::place(graph, shapes, changing, placement::is_light);
        Cutter::new(graph, ports, shapes, placements).cut().filter(Self::passes_only_fixed_sizes)
    }

    /// The same, but cut between layers too, and for any sizes with these `names`.
    pub fn of_layers(
        graph: &Graph,
        ports: &[Port],
        shapes: &[Extents],
        names: &[Arc<str>],
    ) -> Option<Self> {
        // Each layer would otherwise gather its mask again, and check the indices.
        let light =
            |op: &Op| placement::is_light(op) && !matches!(op, Op::Gather(_) | Op::TakeAlong(_));
        let mut placements = placement::place(graph, shapes, names, light);
        layers::cut_between_layers(graph, &mut placements);
        Cutter::new(graph, ports, shapes, placements).cut()
    }

    /// If not, it would no longer fuse a value that grows with the changing sizes.
    fn passes_only_fixed_sizes(&self) -> bool {
        self.passed.iter().all(|value| !value.varies)
    }

    /// Where values pass in a call whose nodes have these `shapes`, unless that would take much memory.
    pub fn passing(&self, shapes: &[Extents]) -> Option<Passing> {
        Passing::new(&self.passed, self.parts.len(), shapes)
    }
}
