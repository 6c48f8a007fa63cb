//! The math functions, each written once in Lanes for `f32` and `f64`.
//!
//! They are within 2 ULP of the true value everywhere, and treat zeros, infinities, NaN and
//! subnormals as C99 does. The activations state their own bounds. They use only correctly rounded
//! instructions, so every back end gives the same bits.
//!
//! Instruction counts decide their speed, so special cases fall out of the arithmetic where they
//! can. Only ranges that real data seldom reaches go behind
//! [`Mask::rarely`](crate::lanes::Mask::rarely).

mod activation;
#[allow(dead_code)]
mod arithmetic;
#[allow(dead_code)]
mod coefficients;
mod exponential;

pub use activation::{sigmoid, silu};
pub use exponential::{exp, exp2, expm1};
