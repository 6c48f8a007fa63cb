//! The check that a result depends on the graph and the input values alone.

mod agree;
mod case;
mod shrink;
mod text;
mod worker;

pub use agree::assert_backends_agree;
pub use case::{Call, Case, Form};
pub use shrink::shrink;
pub use worker::{Worker, serve};
