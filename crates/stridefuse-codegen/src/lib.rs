//! Machine code for the Lanes IR of stridefuse.
//!
//! **Internal.** This crate has no stable API. Depend on `stridefuse`.
//!
//! | Module | Job |
//! |---|---|
//! | `vectorize` | Unrolls a leaf into operations on registers, for any back end |
//! | `cranelift` | The portable back end, with 128-bit registers |
//! | `x86` | The AVX2 back end, with its own register allocator |
//! | `code` | Owns executable memory |
//!
//! Every function here expects a leaf that has passed the Lanes verifier.

mod code;
mod cranelift;
mod emitter;
mod error;
mod listing;
#[cfg(test)]
mod tests;
mod vectorize;
mod x86;

pub use code::{Code, Entry};
pub use emitter::Emitter;
pub use error::CodegenError;
pub use listing::{Target, assembly, clif};
