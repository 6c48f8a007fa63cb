//! A Llama-style decoder: its settings, its weights, its graph, and a text that is being fed to it.

mod config;
mod forward;
mod gguf;
mod safetensors;
mod session;
mod weights;

pub use session::Session;

use crate::checkpoint::Checkpoint;
use anyhow::Result;
use config::Config;
use weights::Weights;

/// A model whose weights have the shapes that its settings call for.
pub struct Model<'a> {
    pub config: Config,
    /// By their names in GGUF.
    weights: Weights<'a>,
    /// Whether blocks are turned into `f32` on their way to `matmul`, which is slower but leaves the
    /// activations unrounded.
    pub dequantizes: bool,
}

impl<'a> Model<'a> {
    pub fn load(checkpoint: &'a Checkpoint) -> Result<Self> {
        match checkpoint {
            Checkpoint::Gguf(file) => gguf::load(file),
            Checkpoint::Safetensors { parts, config } => safetensors::load(parts, config),
        }
    }

    /// How many tokens it knows.
    pub fn vocabulary(&self) -> usize {
        self.weights[weights::EMBEDDINGS].shape()[0]
    }
}
