//! One text being generated: its KV caches, and the forward pass.

use super::{Config, Model};
use crate::engine::Engine;
use anyhow::{Result, ensure};
use candle_core::{DType, Device::Cpu, Tensor};
use std::time::{Duration, Instant};

pub struct Session<'a> {
    model: &'a Model,
    engine: &'a dyn Engine,
    caches: Vec<Cache>,
    /// `[capacity, head / 2]`.
    cos: Tensor,
    sin: Tensor,
    past: usize,
}

/// One layer's keys and values, each `[kv_heads, capacity, head]`.
pub struct Cache {
    pub keys: Tensor,
    pub values: Tensor,
    /// A view of `keys` with its last two axes swapped.
    keys_transposed: Tensor,
}

/// The new tokens of one forward pass.
pub struct Step<'a> {
    pub config: &'a Config,
    pub ids: Tensor,
    pub tokens: usize,
    /// The tokens that the caches hold already.
    pub past: usize,
    /// `[tokens, head / 2]`.
    pub cos: Tensor,
    pub sin: Tensor,
}

/// The time of a forward pass, from token ids to logits.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub total: Duration,
    pub matmuls: Duration,
}

impl<'a> Session<'a> {
    /// A session with room for `capacity` tokens.
    pub fn new(model: &'a Model, engine: &'a dyn Engine, capacity: usize) -> Result<Self> {
        let config = &model.config;
        let most = config.most_positions;
        ensure!(capacity <= most, "the model takes {most} tokens at most, not {capacity}");
        let cache = |_| {
            // `ones` touches the pages, so that no forward pass pays for that.
            let tensor =
                || Tensor::ones((config.kv_heads, capacity, config.head), DType::F32, &Cpu);
            let keys = tensor()?;
            Ok(Cache { keys_transposed: keys.t()?, keys, values: tensor()? })
        };
        let rope = config.rope(capacity)?;
        let table = |function: fn(f64) -> f64| {
            let angles = (0..capacity)
                .flat_map(|position| rope.inv_freq().iter().map(move |f| position as f64 * f));
            let values = angles.map(|angle| (function(angle) * rope.attention_factor()) as f32);
            Tensor::from_vec(values.collect(), (capacity, config.head / 2), &Cpu)
        };
        let caches = model.layers.iter().map(cache).collect::<Result<_>>()?;
        Ok(Self { model, engine, caches, cos: table(f64::cos)?, sin: table(f64::sin)?, past: 0 })
    }

    /// Appends `ids` to the text, and returns the likeliest token to follow.
    pub fn next_token(&mut self, ids: &[u32]) -> Result<(u32, Timing)> {
        let (start, mut matmuls) = (Instant::now(), Duration::ZERO);
        let logits = self.logits(ids, &mut matmuls)?;
        let timing = Timing { total: start.elapsed(), matmuls };
        Ok((logits.flatten_all()?.argmax(0)?.to_scalar()?, timing))
    }

    pub(super) fn logits(&mut self, ids: &[u32], matmuls: &mut Duration) -> Result<Tensor> {
        ensure!(!ids.is_empty(), "the prompt is empty");
        let mut matmul = |left: &Tensor, right: &Tensor| {
            let start = Instant::now();
            let product = left.matmul(right);
            *matmuls += start.elapsed();
            product
        };
        let (model, past, tokens) = (self.model, self.past, ids.len());
        let (cos, sin) = (self.cos.narrow(0, past, tokens)?, self.sin.narrow(0, past, tokens)?);
        let ids = Tensor::new(ids, &Cpu)?;
        let step = Step { config: &model.config, ids, tokens, past, cos, sin };
        let length = past + tokens;

        let mut pass = self.engine.start(&step, &model.embeddings)?;
        let mut x = pass.norm(model.norm_before(0))?;
        for (index, (layer, cache)) in model.layers.iter().zip(&self.caches).enumerate() {
            let (q, k, v) = (matmul(&x, &layer.q)?, matmul(&x, &layer.k)?, matmul(&x, &layer.v)?);
            let q = pass.rotate_and_cache(q, k, v, cache)?;
            let weights =
                pass.softmax(matmul(&q, &cache.keys_transposed.narrow(2, 0, length)?)?)?;
            let heads = pass.merge_heads(matmul(&weights, &cache.values.narrow(1, 0, length)?)?)?;
            x = pass.add_and_norm(matmul(&heads, &layer.o)?, &layer.mlp_norm)?;
            let hidden = pass.swiglu(matmul(&x, &layer.gate)?, matmul(&x, &layer.up)?)?;
            x = pass.add_and_norm(matmul(&hidden, &layer.down)?, model.norm_before(index + 1))?;
        }
        self.past = length;
        Ok(matmul(&x.narrow(0, tokens - 1, 1)?, &model.head)?)
    }
}
