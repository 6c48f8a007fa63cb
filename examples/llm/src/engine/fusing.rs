//! One stridefuse call for each gap between matmuls. Each works in place, or writes to a tensor
//! that all layers reuse.

use super::{Engine, Pass};
use crate::model::{Cache, Config, Step};
use candle_core::{DType, Device::Cpu, Result, Tensor};
use stridefuse::{Graph, Pairing};
use stridefuse_candle::Fused;

pub struct Fusing {
    embed: Fused,
    norm: Fused,
    add_and_norm: Fused,
    rotate_and_cache: Fused,
    softmax: Fused,
    merge_heads: Fused,
    swiglu: Fused,
}

fn fuse(build: impl FnOnce(&Graph)) -> Result<Fused> {
    let graph = Graph::new();
    build(&graph);
    Fused::new(&graph)
}

impl Fusing {
    pub fn new(config: &Config) -> Result<Self> {
        let Config { hidden, heads, kv_heads, head, eps, .. } = *config;
        let stream = ("tokens", hidden);
        Ok(Self {
            embed: fuse(|graph| {
                let table = graph.input::<f32>("table", ("vocabulary", hidden));
                graph.output("residual", table.gather(graph.input::<u32>("ids", ["tokens"])));
            })?,
            norm: fuse(|graph| {
                let residual = graph.input::<f32>("residual", stream);
                graph.output("x", residual.rms_norm(graph.input::<f32>("weight", [hidden]), eps));
            })?,
            add_and_norm: fuse(|graph| {
                let residual = graph.input::<f32>("residual", stream);
                let sum = residual + graph.input::<f32>("update", stream);
                graph.output("x", sum.rms_norm(graph.input::<f32>("weight", [hidden]), eps));
                graph.store(residual, sum);
            })?,
            rotate_and_cache: fuse(|graph| {
                let [q, k, v] =
                    [("q", heads), ("k", kv_heads), ("v", kv_heads)].map(|(name, n)| {
                        let projection = graph.input::<f32>(name, ("tokens", n * head));
                        projection.reshape(("tokens", n, head)).transpose(0, 1)
                    });
                let [cos, sin] =
                    ["cos", "sin"].map(|name| graph.input::<f32>(name, ("tokens", head / 2)));
                let past = graph.scalar::<u32>("past");
                let cache = |name| graph.input::<f32>(name, (kv_heads, "capacity", head));
                graph.output("queries", q.rope(cos, sin, Pairing::Half));
                graph.store_at(cache("keys"), 1, past, k.rope(cos, sin, Pairing::Half));
                graph.store_at(cache("values"), 1, past, v);
            })?,
            softmax: fuse(|graph| {
                let scores = graph.input::<f32>("scores", (kv_heads, "rows", "length"));
                let positions = graph.input::<u32>("positions", ("rows", 1));
                let visible = graph.iota(stridefuse::DType::U32, "length").le(positions);
                let masked = visible.select(scores * config.scale(), f32::NEG_INFINITY);
                graph.store(scores, masked.softmax(-1));
            })?,
            merge_heads: fuse(|graph| {
                let stacked = graph.input::<f32>("heads", (kv_heads, "rows", head));
                let by_token = stacked.reshape((heads, -1, head)).transpose(0, 1);
                graph.output("merged", by_token.reshape((-1, heads * head)));
            })?,
            swiglu: fuse(|graph| {
                let [gate, up] =
                    ["gate", "up"].map(|name| graph.input::<f32>(name, ("tokens", "width")));
                graph.store(gate, gate.silu() * up);
            })?,
        })
    }
}

struct FusedPass<'a> {
    kernels: &'a Fusing,
    step: &'a Step<'a>,
    past: Tensor,
    /// The position of each row's token, `[rows, 1]`.
    positions: Tensor,
    residual: Tensor,
    normed: Tensor,
    /// Three views of one buffer. The queries are spent by the time that the heads are merged.
    queries: Tensor,
    stacked_queries: Tensor,
    merged: Tensor,
}

impl Engine for Fusing {
    fn start<'a>(&'a self, step: &'a Step, embeddings: &Tensor) -> Result<Box<dyn Pass + 'a>> {
        let Step { config, tokens, past, .. } = *step;
        let rows = config.group() * tokens;
        let positions = (0..rows).map(|row| (past + row % tokens) as u32).collect();
        let queries = Tensor::zeros((config.heads, tokens, config.head), DType::F32, &Cpu)?;
        Ok(Box::new(FusedPass {
            kernels: self,
            step,
            past: Tensor::new(past as u32, &Cpu)?,
            positions: Tensor::from_vec(positions, (rows, 1), &Cpu)?,
            residual: self.embed.eval(&[embeddings, &step.ids])?.remove(0),
            normed: Tensor::zeros((tokens, config.hidden), DType::F32, &Cpu)?,
            stacked_queries: queries.reshape((config.kv_heads, rows, config.head))?,
            merged: queries.reshape((tokens, ()))?,
            queries,
        }))
    }
}

impl Pass for FusedPass<'_> {
    fn norm(&mut self, weight: &Tensor) -> Result<Tensor> {
        self.kernels.norm.run(&[&self.residual, weight], &[&self.normed])?;
        Ok(self.normed.clone())
    }

    fn add_and_norm(&mut self, update: Tensor, weight: &Tensor) -> Result<Tensor> {
        self.kernels.add_and_norm.run(&[&update, weight], &[&self.normed, &self.residual])?;
        Ok(self.normed.clone())
    }

    fn rotate_and_cache(&self, q: Tensor, k: Tensor, v: Tensor, cache: &Cache) -> Result<Tensor> {
        let inputs = [&q, &k, &v, &self.step.cos, &self.step.sin, &self.past];
        self.kernels.rotate_and_cache.run(&inputs, &[&self.queries, &cache.keys, &cache.values])?;
        Ok(self.stacked_queries.clone())
    }

    fn softmax(&self, scores: Tensor) -> Result<Tensor> {
        self.kernels.softmax.run(&[&self.positions], &[&scores])?;
        Ok(scores)
    }

    fn merge_heads(&self, heads: Tensor) -> Result<Tensor> {
        // A single token's heads are in order already.
        if self.step.tokens == 1 {
            return heads.reshape((1, ()));
        }
        self.kernels.merge_heads.run(&[&heads], &[&self.merged])?;
        Ok(self.merged.clone())
    }

    fn swiglu(&self, gate: Tensor, up: Tensor) -> Result<Tensor> {
        self.kernels.swiglu.run(&[&up], &[&gate])?;
        Ok(gate)
    }
}
