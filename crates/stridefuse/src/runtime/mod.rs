//! Runs a plan on memory. All calls of generated code are here.
//!
//! A call is sound if:
//! 1. The plan has passed its verifier, so it stays within its buffers.
//! 2. The views have the dtypes, shapes and strides that it was verified for. Their own
//!    conditions make their elements valid, and those of targets exclusive.
//! 3. The workspace has the room that the plan asks for.
//! 4. Indices are checked before the kernels that use them run.
//!
//! [`Compiled`] establishes 1 when it is made, and [`Executable`] the rest.

mod arguments;
mod compiled;
mod executable;
mod float_mode;
mod indices;
mod pairs;
mod pool;
mod product;
mod rows;
mod signature;
mod sorting;
mod threads;
mod tile;
mod transpose;
mod workspace;

pub use compiled::Compiled;
pub use executable::{Executable, Phase};
pub use float_mode::in_default_mode;
pub use pool::{Pool, Threads};
pub use signature::{Call, Tensors, hash_of, tensors_of};
pub use workspace::{Borrower, Workspace};
