//! Measures the error and the speed of the math functions. `docs/accuracy.md` has the results.

mod function;
pub mod inputs;
pub mod products;
pub mod sample;
pub mod slope;
pub mod speed;
pub mod sweep;

pub use function::{Function, Worst};

/// A result, or why there is none.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
