//! The baseline: candle's fused kernels wherever it has one, and its tensor ops for the rest.

use super::{Engine, Pass};
use crate::model::{Cache, Step};
use candle_core::{Device::Cpu, Result, Tensor};
use candle_nn::{ops, rotary_emb};

pub struct Plain;

struct PlainPass<'a> {
    step: &'a Step<'a>,
    residual: Tensor,
    /// `[rows, length]`. A single token sees everything, and needs none.
    mask: Option<Tensor>,
}

impl Engine for Plain {
    fn start<'a>(&'a self, step: &'a Step, embeddings: &Tensor) -> Result<Box<dyn Pass + 'a>> {
        let Step { config, tokens, past, .. } = *step;
        let mask = (tokens > 1).then(|| {
            let (rows, length) = (config.group() * tokens, past + tokens);
            let mut mask = vec![0f32; rows * length];
            for (row, mask) in mask.chunks_mut(length).enumerate() {
                mask[past + row % tokens + 1..].fill(f32::NEG_INFINITY);
            }
            Tensor::from_vec(mask, (rows, length), &Cpu)
        });
        let residual = embeddings.embedding(&step.ids)?;
        Ok(Box::new(PlainPass { step, residual, mask: mask.transpose()? }))
    }
}

impl Pass for PlainPass<'_> {
    fn norm(&mut self, weight: &Tensor) -> Result<Tensor> {
        ops::rms_norm(&self.residual, weight, self.step.config.eps as f32)
    }

    fn add_and_norm(&mut self, update: Tensor, weight: &Tensor) -> Result<Tensor> {
        self.residual = (&self.residual + update)?;
        self.norm(weight)
    }

    fn rotate_and_cache(&self, q: Tensor, k: Tensor, v: Tensor, cache: &Cache) -> Result<Tensor> {
        let Step { config, tokens, past, ref cos, ref sin, .. } = *self.step;
        let split = |x: Tensor| match tokens {
            1 => x.reshape((1, (), 1, config.head)),
            _ => x.reshape((1, tokens, (), config.head))?.transpose(1, 2)?.contiguous(),
        };
        let rotate = |x| rotary_emb::rope(&split(x)?, cos, sin);
        cache.keys.slice_set(&rotate(k)?.squeeze(0)?, 1, past)?;
        cache.values.slice_set(&split(v)?.squeeze(0)?, 1, past)?;
        // The queries are fewer than the scores, so they take the scale.
        (rotate(q)? * config.scale())?.reshape((config.kv_heads, (), config.head))
    }

    fn softmax(&self, scores: Tensor) -> Result<Tensor> {
        match &self.mask {
            Some(mask) => ops::softmax_last_dim(&scores.broadcast_add(mask)?),
            None => ops::softmax_last_dim(&scores),
        }
    }

    fn merge_heads(&self, heads: Tensor) -> Result<Tensor> {
        let Step { config, tokens, .. } = *self.step;
        match tokens {
            1 => heads.reshape((1, ())),
            _ => heads.reshape((config.heads, tokens, ()))?.transpose(0, 1)?.reshape((tokens, ())),
        }
    }

    fn swiglu(&self, gate: Tensor, up: Tensor) -> Result<Tensor> {
        gate.silu()? * up
    }
}
