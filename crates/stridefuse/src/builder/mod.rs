//! Graphs in code.
//!
//! No method here fails. The first error stays in the graph with the caller's line, and every
//! value built after it is a placeholder.

pub(crate) mod composites;
mod convolution;
mod elementwise;
pub(crate) mod folding;
mod gradient;
mod graph;
mod indexing;
mod layers;
mod operand;
pub(crate) mod packing;
mod products;
mod reductions;
mod rope;
mod shape;
mod stores;
mod value;
mod views;

pub use convolution::{PerAxis, Window};
pub use graph::Graph;
pub use operand::{Number, Operand};
pub use reductions::{Axes, Over};
pub use rope::Rope;
pub use shape::{AxisSize, Indices, Shape, Size};
pub use value::Value;

#[cfg(test)]
mod tests;
