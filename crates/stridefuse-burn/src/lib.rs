//! Runs fused [stridefuse] kernels on burn's CPU tensors, in their own memory and with their own
//! signed strides.
//!
//! The crate works on [`FlexTensor`], the primitive of burn's `Flex` back end. burn's feature
//! `extension` leads from a `Tensor` to its primitive and back, and neither step copies.
//!
//! ```
//! use burn_flex::Flex;
//! use burn_tensor::{Device, Tensor}; // or `burn::tensor`
//! use stridefuse_burn::{eval, view};
//!
//! let graph = stridefuse::Graph::new();
//! graph.output("y", graph.input::<f32>("x", ("rows", 2)).relu() * 10.0);
//! let program = graph.compile()?;
//!
//! let x = Tensor::<2>::from_floats([[1.0, -2.0], [3.0, 4.0]], &Device::flex()).flip([0]);
//! let x = x.try_into_primitive::<Flex>().expect("a Flex tensor, without autodiff");
//! let y = Tensor::<2>::from_primitive::<Flex>(eval(&program, &[view(&x)?])?.remove(0));
//! assert_eq!(y.into_data().as_slice::<f32>().unwrap(), [30.0, 40.0, 10.0, 0.0]);
//! # Ok::<(), stridefuse::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Read a tensor | [`view`] |
//! | Write to a tensor, or update it in place | [`view_mut`] |
//! | Get new tensors as results | [`eval`] and [`eval_updating`] |
//!
//! The views are stridefuse's own, so they mix with any others in a call, such as
//! [`View::scalar`](stridefuse::View::scalar) for a run-time number.
//!
//! [`FlexTensor`]: burn_flex::FlexTensor

#![forbid(unsafe_code)]

mod dtype;
mod results;
mod views;

pub use results::{eval, eval_updating};
pub use views::{view, view_mut};
