//! Everything between the matmuls, twice: with stridefuse, and on plain candle.

mod fusing;
mod plain;

pub use fusing::Fusing;
pub use plain::Plain;

use crate::model::{Cache, Step};
use candle_core::{Result, Tensor};

pub trait Engine: Sync {
    /// Starts a forward pass, whose residual stream holds the embeddings of the step's tokens.
    fn start<'a>(&'a self, step: &'a Step, embeddings: &Tensor) -> Result<Box<dyn Pass + 'a>>;
}

/// One forward pass. A method may overwrite the tensors that it takes by value, and what an earlier
/// call of a method of its kind returned.
///
/// In attention, the query heads that share a key-value head are stacked as the rows of one matrix,
/// so that no key is repeated: `rows` is `group * tokens`.
pub trait Pass {
    /// The RMSNorm of the residual stream, `[tokens, hidden]`.
    fn norm(&mut self, weight: &Tensor) -> Result<Tensor>;

    /// Adds `update` to the residual stream, and returns its RMSNorm.
    fn add_and_norm(&mut self, update: Tensor, weight: &Tensor) -> Result<Tensor>;

    /// Splits the projections into heads, applies RoPE, and appends to the cache. Returns the
    /// queries, `[kv_heads, rows, head]`.
    fn rotate_and_cache(&self, q: Tensor, k: Tensor, v: Tensor, cache: &Cache) -> Result<Tensor>;

    /// The scaled, causal softmax of `[kv_heads, rows, length]`.
    fn softmax(&self, scores: Tensor) -> Result<Tensor>;

    /// From `[kv_heads, rows, head]` to `[tokens, heads * head]`.
    fn merge_heads(&self, heads: Tensor) -> Result<Tensor>;

    /// `silu(gate) * up`.
    fn swiglu(&self, gate: Tensor, up: Tensor) -> Result<Tensor>;
}
