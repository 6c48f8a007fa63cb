//! The math functions, each written once in Lanes for `f32` and `f64`.
//!
//! They are within 2 ULP of the true value everywhere, and treat zeros, infinities, NaN and
//! subnormals as C99 does. The activations state their own bounds. They use only correctly rounded
//! instructions, so every back end gives the same bits.
//!
//! Instruction counts decide their speed, so special cases fall out of the arithmetic where they
//! can. Only ranges that real data seldom reaches go behind
//! [`Mask::rarely`](crate::Mask::rarely).

mod activation;
mod angle;
mod arithmetic;
mod coefficients;
mod exponential;
mod gaussian;
mod hyperbolic;
mod inverse_trig;
mod logarithm;
mod power;
mod remainder;
mod trig;

pub use activation::{gelu_tanh, sigmoid, silu, softplus};
pub use exponential::{exp, exp2, expm1};
pub use gaussian::{erf, gelu};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use inverse_trig::{acos, asin, atan, atan2};
pub use logarithm::{log, log1p, log2};
pub use power::{pow, small_power};
pub use remainder::fmod;
pub use trig::{cos, sin, tan};
