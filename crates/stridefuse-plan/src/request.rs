//! What the planner is asked.

use crate::ports::Port;
use stridefuse_ir::{Bindings, Extents, Graph, Layout};
use stridefuse_lanes::Machine;

/// One call to plan.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The graph, without unused nodes.
    pub graph: &'a Graph,
    /// The shape of each node.
    pub shapes: &'a [Extents],
    /// The size of each named dimension.
    pub bindings: &'a Bindings,
    /// The graph's ports.
    pub ports: &'a [Port],
    /// The layout of each port.
    pub layouts: &'a [&'a Layout],
    /// What it will run on.
    pub machine: Machine,
}
