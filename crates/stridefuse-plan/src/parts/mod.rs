//! Cuts a graph where a size that changes from call to call enters and leaves it.
//!
//! In a decoder only attention depends on how many keys and values are stored. With 30 layers there are 61 parts:
//! 31 that keep their plans, and between them 30 that are alike, and share one new plan for each length.
//!
//! Each part is a graph of its own, so its plan is checked alone. An f16 or a bf16 passes from part to part as
//! f32, and no part reads an input after one that updates it.

mod cutter;
mod placement;

use crate::ports::{Direction, Port};
use crate::tuning::{FEWEST_NODES_IN_PARTS, PLANNING_IS_LOST_IN, PLANNING_NANOSECONDS};
use cutter::Cutter;
use std::sync::Arc;
use stridefuse_ir::{Extents, Graph, Layout};

/// A graph in parts. They serve the calls that differ only in the named dimensions that were found to change.
pub struct Parts {
    /// In the order in which they run.
    pub parts: Vec<Part>,
    /// How many kinds of part there are.
    pub kinds: usize,
    /// The memory that values pass through.
    pub passed_bytes: usize,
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
    /// It passes from one part to later ones.
    Passed {
        /// The bytes from the start of the [memory for passing](Parts::passed_bytes).
        offset: usize,
        /// It is row-major.
        layout: Layout,
    },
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
    /// are in these `shapes`. There are none if they would save little planning, or need much memory.
    pub fn new(
        graph: &Graph,
        ports: &[Port],
        shapes: &[Extents],
        changing: &[Arc<str>],
    ) -> Option<Self> {
        let mut cutter = Cutter::new(graph, ports, shapes, changing);
        cutter.complete_parts()?;
        cutter.into_parts()
    }
}
