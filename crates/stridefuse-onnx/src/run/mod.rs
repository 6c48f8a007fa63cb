//! Runs a script: it writes a graph for the shapes of one call, and has that compiled.
//!
//! Most values are *pending*: nodes of the graph, with a shape and no elements. An op may need the elements of an
//! input, as `Reshape` does of its second. It gets them in the first way that works:
//!
//! | The input | Is |
//! |---|---|
//! | A few integers that come from shapes | Known already, as `integers` has computed them on the way |
//! | Anything else that no argument's elements reach | Computed by a small program of its own |
//! | Computed from data | Computed with all that is pending. That ends a *stage*, and a new graph starts |
//!
//! If a call has looked at no data, its one stage serves each later call with those shapes.

mod integers;
mod node;
mod stage;
mod tracer;
mod values;

pub use integers::slice_range;
pub use node::{Node, Outcome, axis_in, filled, shape_of, sizes_of};
pub use stage::{Call, Observer, Stage};
pub use tracer::Tracer;
