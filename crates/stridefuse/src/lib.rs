//! A tensor-op compiler with a JIT: fused, vectorized CPU kernels on your own strided memory.
//!
//! Describe a computation as a [`Graph`], in code or as text. Shapes may hold names, so one graph
//! serves every length.
//!
//! ```
//! use stridefuse::{Graph, bf16};
//!
//! let graph = Graph::new();
//! let gate = graph.input::<bf16>("gate", ("tokens", 14336));
//! let up = graph.input::<bf16>("up", ("tokens", 14336));
//! graph.output("y", gate.silu() * up);
//! graph.check()?;
//! # Ok::<(), stridefuse::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Describe a computation | [`Graph`], and the ops of [`Value`] |
//! | Lend your memory to a call | [`View`] and [`ViewMut`] |
//! | Own a result | [`Tensor`] |
//! | Ask questions about strides | [`Layout`] |
//!
//! Whatever is refused is refused with an [`Error`] that says what was expected, what was found
//! and where.

mod builder;
mod program;
mod runtime;
mod tensor;

pub use builder::{Graph, Indices, Number, Operand, Shape, Size, Value};
pub use half::{bf16, f16};
pub use program::{
    Agreement, Backend, Bound, Explanation, Options, Port, Program, Shapes, Stage, Stats, Target,
};
pub use stridefuse_ir::rope::{Angles, Pairing, Rope, Rotation, SectionOrder};
pub use stridefuse_ir::{DType, Error, ErrorKind, Layout, Origin, Result};
pub use tensor::{Element, Tensor, View, ViewMut};
