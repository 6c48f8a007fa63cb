//! From a stridefuse graph to loops: fusion, the loop schedule, and the Lanes IR.
//!
//! **Internal.** This crate has no stable API. Depend on `stridefuse`.
//!
//! | Module | Takes | Gives |
//! |---|---|---|
//! | `flow` | A graph, shapes and strides | Primitives, with views as maps on their edges |
//! | `fuse` | Primitives | Loop nests, and the values that are materialised between them |
//! | `group` | Loop nests | Kernels, whose nests share tiles |
//! | `schedule` | Kernels | A [`plan::Plan`]: tiles, loop order, stride classes, memory |
//! | `lower` | The [`body::Body`] of a nest | A [`stridefuse_lanes::Leaf`], with the math functions inlined |
//!
//! [`stridefuse_lanes::order`] has the numbers that decide a result's bits, and [`tuning`] those
//! that decide its speed.

#![forbid(unsafe_code)]

mod affine;
pub mod body;
mod flow;
mod fuse;
mod group;
mod lower;
pub mod plan;
pub mod ports;
mod schedule;
pub mod tuning;

pub use lower::lower;

use stridefuse_ir::{Extents, Graph, Layout, Result};

/// The plan of a call whose nodes have these `shapes` and whose `ports` have these `layouts`.
pub fn plan(
    graph: &Graph,
    shapes: &[Extents],
    ports: &[ports::Port],
    layouts: &[&Layout],
    machine: tuning::Machine,
) -> Result<plan::Plan> {
    let mut flow = flow::expand(graph, shapes, ports, layouts, machine)?;
    let passes = fuse::fuse(&mut flow)?;
    let kernels = group::group(&flow, passes);
    Ok(schedule::schedule(flow, kernels))
}
