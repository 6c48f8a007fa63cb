//! The AVX2 back end.
//!
//! | Module | Job |
//! |---|---|
//! | `ops` | Instructions on virtual registers, in straight-line blocks |
//! | `arithmetic`, `memory` | Choose those instructions |
//! | `allocate` | Gives them real registers |
//! | `addressing` | Gives them memory operands |
//! | `frame` | The general registers, the stack and the calling conventions |
//! | `loops` | Joins the blocks |
//! | `program` | Real instructions, as bytes or text |

mod addressing;
mod allocate;
mod arithmetic;
mod frame;
mod loops;
mod memory;
mod ops;
mod program;

pub(crate) use frame::Convention;
pub(crate) use loops::emit;
