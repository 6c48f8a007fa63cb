//! Machine code for the Lanes IR of stridefuse.
//!
//! **Internal.** This crate has no stable API. Depend on `stridefuse`.
//!
//! | Module | Job |
//! |---|---|
//! | `vectorize` | Lays out the loops of a leaf and unrolls its body, for any back end |
//! | `cranelift` | The portable back end, with 128-bit registers |
//! | `x86` | The AVX2 and AVX-512 back ends, with their own register allocator |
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
pub use x86::{Extensions, Isa};
