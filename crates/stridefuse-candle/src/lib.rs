//! Runs fused [stridefuse] kernels on candle's CPU tensors, with no copy and with gradients.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use stridefuse_candle::{Fused, stridefuse::Graph};
//!
//! let gate = Tensor::randn(0f32, 1.0, (7, 1536), &Device::Cpu)?;
//! let up = Tensor::randn(0f32, 1.0, (1536, 7), &Device::Cpu)?.t()?;
//!
//! let graph = Graph::new();
//! let input = |name| graph.input::<f32>(name, ("tokens", 1536));
//! graph.output("y", input("gate").silu() * input("up"));
//! let swiglu = Fused::new(&graph)?;
//! let y = swiglu.eval(&[&gate, &up])?.remove(0);
//!
//! assert_eq!(y.dims(), [7, 1536]);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! [`Fused`] runs any graph. [`rope`], [`rope_i`], [`rope_thd`], [`rms_norm`] and
//! [`softmax_last_dim`] replace their namesakes in `candle_nn`, take any strides, and have
//! gradients.
//!
//! The dtypes are those that both sides have: `f16`, `bf16`, `f32`, `f64`, `i16`, `i32`, `i64`, `u8`
//! and `u32`.

#![forbid(unsafe_code)]

mod backward;
mod fused;
mod locks;
mod ops;
mod storage;

pub use fused::Fused;
pub use ops::{rms_norm, rope, rope_i, rope_thd, softmax_last_dim};
pub use stridefuse;

/// One item for each tensor of a call.
type List<T> = smallvec::SmallVec<[T; 8]>;
