//! A model as llama.cpp saves it. The keys of its settings start with its architecture, as in
//! `llama.block_count`.

use super::Model;
use super::config::{self, Config, Rotation, SlidingLayers, Window};
use super::weights::{self, Expected, Presence, Weight, Weights};
use crate::gguf::Gguf;
use crate::settings::{Settings, unreadable};
use crate::tokenizer::gguf_end_ids;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeSet;
use stridefuse::{Pairing, Rope, RopeConfig};

/// Keys that converters have written for these architectures, and that change no logit.
const WITHOUT_EFFECT: [&str; 8] = [
    "attention.layer_norm_epsilon",
    "pooling_type",
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
    "tensor_data_layout",
    "use_parallel_residual",
];

/// The settings that are not implemented and that 1 turns off. For all others that is 0.
const OFF_AT_ONE: [&str; 5] = [
    "attention.causal",
    "embedding_scale",
    "logit_scale",
    "residual_scale",
    "rope.scaling.yarn_attn_factor",
];

/// Llama 3's further divisor for the frequency of each pair.
const ROPE_DIVISORS: &str = "rope_freqs.weight";

pub fn load(file: &Gguf) -> Result<Model<'_>> {
    let metadata = &file.metadata;
    let architecture = config::architecture(metadata, "general.architecture")?;
    let mut stored = Weights::new();
    for part in &file.parts {
        for tensor in &part.tensors {
            let bytes = &part.file.bytes[tensor.bytes.clone()];
            let weight = Weight::new(bytes, tensor.dtype, &tensor.shape, tensor.format)
                .with_context(|| format!("{}: `{}`", unreadable(&part.file.path), tensor.name))?;
            weights::add(&mut stored, &tensor.name, weight, &part.file.path)?;
        }
    }

    let reader = Reader { metadata, architecture, asked: RefCell::default() };
    let config = reader.config(stored.remove(ROPE_DIVISORS))?;
    let expected = Expected {
        source: &metadata.path,
        spelling: &str::to_owned,
        vocabulary: metadata.size(&reader.key("vocab_size"))?,
        feed_forward: metadata.size(&reader.key("feed_forward_length"))?,
        query_key_value_biases: Presence::Optional,
        attention_output_bias: Presence::Optional,
        feed_forward_biases: Presence::Optional,
        query_key_norms: Presence::required_if(architecture == "qwen3"),
    };
    reader.refuse_the_rest()?;
    let weights = weights::check(stored, &config, &expected)?;
    Ok(Model { config, weights, dequantizes: false })
}

/// Reads the settings of one architecture, and remembers which, so that none is ignored.
struct Reader<'a> {
    metadata: &'a Settings,
    architecture: &'a str,
    asked: RefCell<BTreeSet<&'static str>>,
}

impl Reader<'_> {
    /// The whole key of a setting that is implemented.
    fn key(&self, name: &'static str) -> String {
        self.asked.borrow_mut().insert(name);
        format!("{}.{name}", self.architecture)
    }

    /// Any setting that was not asked for may change the result.
    fn refuse_the_rest(&self) -> Result<()> {
        let prefix = format!("{}.", self.architecture);
        for key in self.metadata.values.keys() {
            let Some(name) = key.strip_prefix(&prefix) else { continue };
            if !self.asked.borrow().contains(name) && !WITHOUT_EFFECT.contains(&name) {
                self.metadata.refuse_unless(key, OFF_AT_ONE.contains(&name).into())?;
            }
        }
        Ok(())
    }

    /// A number above 0. llama.cpp reads a 0 as if the key were absent.
    fn factor(&self, name: &'static str) -> Result<Option<f64>> {
        let key = self.key(name);
        if self.metadata.get(&key)? == Some(0.0) { Ok(None) } else { self.metadata.positive(&key) }
    }

    fn config(&self, rope_divisors: Option<Weight>) -> Result<Config> {
        let metadata = self.metadata;
        let layers = metadata.require(&self.key("block_count"))?;
        let context = metadata.require_size(&self.key("context_length"))?;
        let hidden = metadata.require_size(&self.key("embedding_length"))?;
        let heads = metadata.require_size(&self.key("attention.head_count"))?;
        let head = metadata.size(&self.key("attention.key_length"))?.unwrap_or(hidden / heads);
        let value_key = self.key("attention.value_length");
        if metadata.size(&value_key)?.is_some_and(|length| length != head) {
            return metadata.expected(&value_key, format!("the length of a key, {head},"));
        }
        Ok(Config {
            layers,
            hidden,
            heads,
            kv_heads: config::kv_heads(metadata, &self.key("attention.head_count_kv"), heads)?,
            head,
            context,
            eps: config::epsilon(metadata, &self.key("attention.layer_norm_rms_epsilon"))?,
            score_scale: self.factor("attention.scale")?.unwrap_or((head as f64).powf(-0.5)),
            rotation: Rotation::Fixed(self.rope(head, context, rope_divisors)?),
            window: self.window(layers)?,
            end_ids: gguf_end_ids(metadata)?,
        })
    }

    fn window(&self, layers: usize) -> Result<Option<Window>> {
        let metadata = self.metadata;
        let size: u32 = metadata.get(&self.key("attention.sliding_window"))?.unwrap_or(0);
        let key = self.key("attention.sliding_window_pattern");
        let layers = if metadata.values.get(&key).is_some_and(Value::is_array) {
            SlidingLayers::listed(metadata.require(&key)?, layers, metadata, &key)?
        } else {
            match metadata.get(&key)? {
                None | Some(0) => SlidingLayers::From(0),
                Some(period) => SlidingLayers::AllButEvery(period),
            }
        };
        Ok((size > 0).then_some(Window { size: size as usize, layers }))
    }

    fn rope(&self, head: usize, context: usize, divisors: Option<Weight>) -> Result<Rope> {
        let metadata = self.metadata;
        let key = self.key("rope.dimension_count");
        let turned = metadata.size(&key)?.unwrap_or(head);
        ensure!(
            turned > 0 && turned <= head && turned.is_multiple_of(2),
            "RoPE cannot turn {turned} channels in heads of {head}: see {}, and the count of heads",
            metadata.name(&key)
        );
        // Only Llama's queries and keys have their rows reordered on the way to GGUF.
        let is_qwen = self.architecture.starts_with("qwen");
        let pairing = if is_qwen { Pairing::Half } else { Pairing::Interleaved };

        // The same settings in the words of a `config.json`, whose scalings the library knows.
        let config = json!({
            "head_dim": turned,
            "max_position_embeddings": context,
            "rope_theta": metadata.positive(&self.key("rope.freq_base"))?.unwrap_or(1e4),
            "rope_scaling": self.rope_scaling(context)?,
        });
        let resolved = RopeConfig::from_json(&config.to_string())?.pairing(pairing).resolve();
        let resolved = resolved.with_context(|| unreadable(&metadata.path))?;

        let mut frequencies = resolved.inv_freq().to_vec();
        if let Some(divisors) = divisors {
            let pairs = frequencies.len();
            let divisors = divisors.view().to_vec::<f32>().unwrap_or_default();
            ensure!(
                divisors.len() == pairs && divisors.iter().all(|&divisor| divisor > 0.0),
                "expected {pairs} f32 above 0 as `{ROPE_DIVISORS}` in {}",
                metadata.path.display()
            );
            for (frequency, divisor) in frequencies.iter_mut().zip(divisors) {
                *frequency /= f64::from(divisor);
            }
        }
        let attention_factor = self.factor("rope.scaling.attn_factor")?.unwrap_or(1.0);
        let rope = Rope::with_frequencies(pairing, &frequencies);
        Ok(rope.attention_factor(resolved.attention_factor() * attention_factor))
    }

    /// The `rope_scaling` of a `config.json`.
    fn rope_scaling(&self, context: usize) -> Result<Value> {
        let metadata = self.metadata;
        let older_factor = self.factor("rope.scale_linear")?;
        let factor = self.factor("rope.scaling.factor")?.or(older_factor).unwrap_or(1.0);
        let key = self.key("rope.scaling.type");
        match metadata.get(&key)?.unwrap_or("linear") {
            "none" => Ok(Value::Null),
            "linear" => Ok(json!({ "type": "linear", "factor": factor })),
            "yarn" => {
                let original = metadata.size(&self.key("rope.scaling.original_context_length"))?;
                Ok(json!({
                    "type": "yarn",
                    "factor": factor,
                    "original_max_position_embeddings": original.unwrap_or(context),
                    "beta_fast": self.factor("rope.scaling.yarn_beta_fast")?.unwrap_or(32.0),
                    "beta_slow": self.factor("rope.scaling.yarn_beta_slow")?.unwrap_or(1.0),
                }))
            }
            _ => metadata.refuse(&key),
        }
    }
}
