//! A Llama-style decoder: its weights, and the forward pass that both engines share.

mod config;
mod session;
#[cfg(test)]
mod tests;

pub use config::Config;
pub use session::{Cache, Session, Step, Timing};

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use std::path::Path;

/// Weights are f32, and matrices are transposed views, ready to be the right side of a matmul.
pub struct Model {
    pub config: Config,
    embeddings: Tensor,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Tensor,
}

struct Layer {
    attention_norm: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    o: Tensor,
    mlp_norm: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
}

impl Model {
    pub fn load(folder: &Path) -> Result<Self> {
        let unreadable = |name| move || format!("cannot read {}", folder.join(name).display());
        let text = std::fs::read_to_string(folder.join("config.json"));
        let config = text.map_err(Into::into).and_then(|text| Config::parse(&text));
        let config = config.with_context(unreadable("config.json"))?;
        let mut tensors =
            candle_core::safetensors::load(folder.join("model.safetensors"), &Device::Cpu)
                .with_context(unreadable("model.safetensors"))?;
        Self::new(config, |name| {
            let tensor = tensors.remove(name).with_context(|| format!("no weight `{name}`"))?;
            Ok(tensor.to_dtype(DType::F32)?)
        })
    }

    fn new(config: Config, mut weight: impl FnMut(&str) -> Result<Tensor>) -> Result<Self> {
        let layer = |index| {
            let mut weight = |name| weight(&format!("model.layers.{index}.{name}.weight"));
            Ok(Layer {
                attention_norm: weight("input_layernorm")?,
                q: weight("self_attn.q_proj")?.t()?,
                k: weight("self_attn.k_proj")?.t()?,
                v: weight("self_attn.v_proj")?.t()?,
                o: weight("self_attn.o_proj")?.t()?,
                mlp_norm: weight("post_attention_layernorm")?,
                gate: weight("mlp.gate_proj")?.t()?,
                up: weight("mlp.up_proj")?.t()?,
                down: weight("mlp.down_proj")?.t()?,
            })
        };
        let layers = (0..config.layers).map(layer).collect::<Result<_>>()?;
        let embeddings = weight("model.embed_tokens.weight")?;
        let head = if config.tied_embeddings { &embeddings } else { &weight("lm_head.weight")? };
        Ok(Self { head: head.t()?, norm: weight("model.norm.weight")?, config, embeddings, layers })
    }

    /// The weight of the norm that feeds layer `index`, or the head after the last layer.
    fn norm_before(&self, index: usize) -> &Tensor {
        self.layers.get(index).map_or(&self.norm, |layer| &layer.attention_norm)
    }
}
