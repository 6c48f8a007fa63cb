//! The sizes and settings in a model's `config.json`.

use anyhow::{Result, ensure};
use serde_json::Value;
use stridefuse::{Pairing, ResolvedRope, RopeConfig};

pub struct Config {
    pub hidden: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head: usize,
    pub most_positions: usize,
    pub eps: f64,
    pub tied_embeddings: bool,
    rope: RopeConfig,
    end_ids: Value,
}

#[derive(serde::Deserialize)]
struct File {
    model_type: String,
    hidden_act: String,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f64,
    #[serde(default)]
    tie_word_embeddings: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    /// One id or a list.
    #[serde(default)]
    eos_token_id: Value,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self> {
        let file: File = serde_json::from_str(text)?;
        ensure!(
            file.model_type == "llama"
                && file.hidden_act == "silu"
                && !(file.attention_bias || file.mlp_bias),
            "expected a `llama` model with `silu` and no biases"
        );
        let heads = file.num_attention_heads;
        let kv_heads = file.num_key_value_heads.unwrap_or(heads);
        ensure!(
            heads > 0 && heads.is_multiple_of(kv_heads),
            "{heads} heads cannot share {kv_heads} key-value heads"
        );
        let rope = RopeConfig::from_json(text)?;
        let resolved = rope.resolve()?;
        ensure!(
            resolved.pairing() == Pairing::Half && resolved.dim() == resolved.head_dim(),
            "expected a RoPE that turns whole heads, half against half"
        );
        Ok(Self {
            hidden: file.hidden_size,
            layers: file.num_hidden_layers,
            heads,
            kv_heads,
            head: resolved.head_dim(),
            most_positions: file.max_position_embeddings,
            eps: file.rms_norm_eps,
            tied_embeddings: file.tie_word_embeddings,
            rope,
            end_ids: file.eos_token_id,
        })
    }

    /// The RoPE for a text of up to `length` tokens.
    pub fn rope(&self, length: usize) -> Result<ResolvedRope> {
        Ok(self.rope.clone().length(length).resolve()?)
    }

    /// What attention scores are multiplied by.
    pub fn scale(&self) -> f64 {
        (self.head as f64).sqrt().recip()
    }

    /// The query heads that share one key-value head.
    pub fn group(&self) -> usize {
        self.heads / self.kv_heads
    }

    pub fn ends_text(&self, id: u32) -> bool {
        self.end_ids == id || self.end_ids.as_array().is_some_and(|ids| ids.contains(&id.into()))
    }
}
