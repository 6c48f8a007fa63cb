//! A model as transformers saves it.

use super::Model;
use super::config::{self, Config, Rotation, SlidingLayers, Window};
use super::weights::{self, Expected, Presence, Weight, Weights};
use crate::checkpoint::Mapped;
use crate::settings::{Settings, read_text, unreadable};
use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors};
use std::path::Path;
use stridefuse::{DType, RopeConfig};

/// The parts of a tensor's name in GGUF, and what transformers has in their place.
const NAMES: [(&str, &str); 15] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk", "model.layers"),
    ("attn_norm", "input_layernorm"),
    ("ffn_norm", "post_attention_layernorm"),
    ("attn_output", "self_attn.o_proj"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

/// The settings that are not implemented, each with the value that turns it off.
const NOT_IMPLEMENTED: [(&str, f64); 5] = [
    ("quantization_config", 0.0),
    ("is_causal", 1.0),
    ("attention_chunk_size", 0.0),
    ("attn_logit_softcapping", 0.0),
    ("final_logit_softcapping", 0.0),
];

pub fn load<'a>(parts: &'a [Mapped], config_path: &Path) -> Result<Model<'a>> {
    let files = parts.iter().map(|part| {
        let file = SafeTensors::deserialize(&part.bytes);
        file.with_context(|| format!("{} as safetensors or GGUF", unreadable(&part.path)))
    });
    let files = files.collect::<Result<Vec<_>>>()?;
    let settings = Settings::from_json(config_path)?;
    let architecture = config::architecture(&settings, "model_type")?;
    let config = read_config(&settings, architecture)?;

    let mut stored = Weights::new();
    for (file, part) in files.iter().zip(parts) {
        read_tensors(file, &part.path, &mut stored).with_context(|| unreadable(&part.path))?;
    }
    check_head(&settings, &mut stored)?;
    let flag = |key| settings.get(key).map(|flag| flag == Some(true));
    let has_attention_biases = flag("attention_bias")?;
    let expected = Expected {
        source: config_path,
        spelling: &spelling,
        vocabulary: settings.size("vocab_size")?,
        feed_forward: settings.size("intermediate_size")?,
        query_key_value_biases: Presence::required_if(
            has_attention_biases || architecture == "qwen2",
        ),
        attention_output_bias: Presence::required_if(
            has_attention_biases && architecture != "qwen2",
        ),
        feed_forward_biases: Presence::required_if(flag("mlp_bias")?),
        query_key_norms: Presence::required_if(architecture == "qwen3"),
    };
    let weights = weights::check(stored, &config, &expected)?;
    Ok(Model { config, weights, dequantizes: false })
}

/// `blk.3.attn_q.bias` is `model.layers.3.self_attn.q_proj.bias`.
fn spelling(name: &str) -> String {
    let parts = name.split('.').map(|part| {
        NAMES.iter().find(|(gguf, _)| *gguf == part).map_or(part, |(_, transformers)| transformers)
    });
    Vec::from_iter(parts).join(".")
}

fn read_tensors<'a>(file: &SafeTensors<'a>, path: &Path, stored: &mut Weights<'a>) -> Result<()> {
    for (name, tensor) in file.tensors() {
        // Older releases of transformers saved these. It works them out from the config, and so do we.
        if name.ends_with("rotary_emb.inv_freq") {
            continue;
        }
        let dtype = match tensor.dtype() {
            Dtype::BF16 => DType::BF16,
            Dtype::F16 => DType::F16,
            Dtype::F32 => DType::F32,
            other => bail!("expected floats of 16 or 32 bits, found {other} in `{name}`"),
        };
        let weight = Weight::new(tensor.data(), dtype, tensor.shape(), None);
        weights::add(stored, &name, weight.with_context(|| format!("in `{name}`"))?, path)?;
    }
    Ok(())
}

/// Only a model that ties its head to its embeddings may have one matrix for both, under either name.
fn check_head(settings: &Settings, stored: &mut Weights) -> Result<()> {
    let key = "tie_word_embeddings";
    let head = spelling(weights::HEAD);
    let embeddings = spelling(weights::EMBEDDINGS);
    if settings.get(key)? != Some(true) {
        let setting = settings.name(key);
        ensure!(
            stored.contains_key(&head),
            "the tensor `{head}` is missing, and {setting} is not true"
        );
    } else if !stored.contains_key(&embeddings)
        && let Some(matrix) = stored.remove(&head)
    {
        stored.insert(embeddings, matrix);
    }
    Ok(())
}

fn read_config(settings: &Settings, architecture: &str) -> Result<Config> {
    for (key, neutral) in NOT_IMPLEMENTED {
        settings.refuse_unless(key, neutral)?;
    }
    if !matches!(settings.get("hidden_act")?, None | Some("silu" | "swish")) {
        return settings.refuse("hidden_act");
    }
    let layers = settings.require("num_hidden_layers")?;
    let hidden = settings.require_size("hidden_size")?;
    let heads = settings.require_size("num_attention_heads")?;

    let failure = || unreadable(&settings.path);
    let rope = RopeConfig::from_json(&read_text(&settings.path)?).with_context(failure)?;
    let head = rope.resolve().with_context(failure)?.head_dim();
    Ok(Config {
        layers,
        hidden,
        heads,
        kv_heads: config::kv_heads(settings, "num_key_value_heads", heads)?,
        head,
        context: settings.require_size("max_position_embeddings")?,
        eps: config::epsilon(settings, "rms_norm_eps")?,
        score_scale: (head as f64).powf(-0.5),
        rotation: Rotation::Config(rope),
        window: read_window(settings, architecture, layers)?,
        end_ids: settings.ids("eos_token_id")?,
    })
}

fn read_window(settings: &Settings, architecture: &str, layers: usize) -> Result<Option<Window>> {
    let is_qwen = architecture.starts_with("qwen");
    let size = if !settings.get("use_sliding_window")?.unwrap_or(!is_qwen) {
        None
    } else if settings.values.contains_key("sliding_window") {
        // Here `null` is not the default: it turns the window off.
        settings.size("sliding_window")?
    } else {
        (architecture != "llama").then_some(4096)
    };

    let key = "layer_types";
    let layers = match settings.get::<Vec<&str>>(key)? {
        Some(types) => {
            let flags = types.into_iter().map(|name| match name {
                "full_attention" => Ok(false),
                "sliding_attention" if size.is_some() => Ok(true),
                "sliding_attention" => {
                    bail!("{} has layers that slide, but no window is on", settings.name(key))
                }
                _ => bail!("{} has `{name}`, which is not implemented", settings.name(key)),
            });
            SlidingLayers::listed(flags.collect::<Result<_>>()?, layers, settings, key)?
        }
        None if is_qwen => SlidingLayers::From(settings.get("max_window_layers")?.unwrap_or(28)),
        None => SlidingLayers::From(0),
    };
    Ok(size.map(|size| Window { size, layers }))
}
