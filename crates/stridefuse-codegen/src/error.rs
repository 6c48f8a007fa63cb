//! What can go wrong between a leaf and its code.

use crate::Emitter;

/// Why no code was made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CodegenError {
    /// The CPU cannot run what the emitter writes.
    #[error("this CPU cannot run code from the {0} back end")]
    Unsupported(Emitter),
    /// The leaf has something that the emitter lacks.
    #[error("the {emitter} back end declines this kernel: {reason}")]
    Declined {
        /// The emitter that was asked.
        emitter: Emitter,
        /// What it lacks.
        reason: &'static str,
    },
    /// This build or emitter has no code generator for the target.
    #[error("cannot generate code for this target: {0}")]
    Target(String),
    /// Cranelift or the instruction encoder failed.
    #[error("code generation failed: {0}")]
    Compile(String),
    /// The system refused memory for the code.
    #[error("cannot get executable memory: {0}")]
    Memory(String),
}
