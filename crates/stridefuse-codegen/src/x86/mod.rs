//! The x86 emitter, for AVX2 and AVX-512.
//!
//! | Module | Job |
//! |---|---|
//! | `isa`, `opcodes` | What the two instruction sets have, and each instruction in both encodings |
//! | `ops`, `recorder` | Instructions on virtual registers, in straight-line blocks |
//! | `arithmetic`, `narrow`, `masks`, `shuffles`, `halves`, `memory` | Choose those instructions |
//! | `pin`, `allocate` | Give them real registers |
//! | `addressing` | Gives them memory operands |
//! | `frame` | The general registers, the stack and the calling conventions |
//! | `loops` | Joins the blocks |
//! | `program` | Real instructions, as bytes or text |

mod addressing;
mod allocate;
mod arithmetic;
mod frame;
mod halves;
mod isa;
mod loops;
mod masks;
mod memory;
mod narrow;
mod opcodes;
mod ops;
mod pin;
mod program;
mod recorder;
mod shuffles;

pub(crate) use frame::Convention;
pub use isa::{Extensions, Isa};
pub(crate) use loops::emit;
