//! The files that commands read and write.

mod atomic;
mod source;
pub mod tensors;

pub use source::Source;
