//! A tensor-op compiler with a JIT: fused, vectorized CPU kernels on your own strided memory.
//!
//! Describe a computation as a [`Graph`], in code or as text. Shapes may hold names, so one graph
//! serves every length.
//!
//! ```
//! use stridefuse::{Graph, View, ViewMut};
//!
//! let graph = Graph::new();
//! let gate = graph.input::<f32>("gate", ("tokens", 2));
//! let up = graph.input::<f32>("up", ("tokens", 2));
//! graph.output("y", gate.silu() * up);
//! let program = graph.compile()?;
//!
//! let (gate, up, mut y) = ([0.0f32, 30.0], [5.0f32, 0.5], [0.0f32; 2]);
//! let inputs = [View::new(&gate, &[1, 2])?, View::new(&up, &[1, 2])?];
//! program.run(&inputs, &mut [ViewMut::new(&mut y, &[1, 2])?])?;
//! assert!(y[0] == 0.0 && (y[1] - 15.0).abs() < 1e-5);
//!
//! // The two ops are one pass over memory.
//! assert_eq!(program.explain(&[("tokens", 512)])?.kernels(), 1);
//! # Ok::<(), stridefuse::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Describe a computation | [`Graph`], and the ops of [`Value`] |
//! | Compile and run it | [`Graph::compile`], [`Options`] and [`Program`] |
//! | Pass tensors by name, and weights once | [`Program::by_name`] |
//! | See what it compiles to | [`Program::explain`] |
//! | Lend your memory to a call | [`View`] and [`ViewMut`] |
//! | Lend an ndarray array | `View::from_array` and `ViewMut::from_array`, with the feature `ndarray` |
//! | Own a result | [`Tensor`] |
//! | Get a model's RoPE from its `config.json` | `RopeConfig`, with the default feature `config` |
//! | Ask questions about strides | [`Layout`] |
//!
//! Whatever is refused is refused with an [`Error`] that says what was expected, what was found
//! and where.

mod builder;
#[cfg(feature = "config")]
mod config;
mod program;
mod runtime;
mod tensor;

pub use builder::{
    Axes, AxisSize, Graph, Indices, Number, Operand, Over, PerAxis, Rope, Shape, Size, Value,
    Window,
};
#[cfg(feature = "config")]
pub use config::{ResolvedRope, RopeConfig};
pub use half::{bf16, f16};
pub use program::{
    Agreement, Backend, Bound, ByName, Constant, Explanation, Family, Folded, KernelProfile,
    Options, Port, Profile, Program, Shapes, Stage, Stats, Target,
};
pub use runtime::Pool;
pub use stridefuse_ir::layout::{Blocks, LayoutKind, MatrixClass};
pub use stridefuse_ir::op::{BlockFormat, Interpolation, Padding};
pub use stridefuse_ir::rope::{Angles, Pairing, Rotation, SectionOrder};
pub use stridefuse_ir::{DType, Error, ErrorKind, Layout, Origin, Result};
pub use tensor::{Element, Tensor, View, ViewMut};
