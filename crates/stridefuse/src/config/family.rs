//! What a `model_type` implies and its config does not say.
//!
//! `tools/rope_answers.py` checks each row against the model's own code: add a new type there too.

use crate::Pairing::{self, Half, Interleaved};
use crate::SectionOrder;

/// Model types that rotate alike.
pub struct Family {
    /// Separated by spaces.
    names: &'static str,
    pub pairing: Pairing,
    pub style: Style,
    /// JSON with the values of the keys that a config may leave out.
    pub defaults: &'static str,
    /// How multimodal RoPE deals out pairs, and the sections of a config that gives none.
    pub sections: Option<(SectionOrder, [usize; 3])>,
    /// The layer type that has no RoPE.
    pub unrotated: Option<&'static str>,
}

/// Which keys a family reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// The whole head turns.
    Whole,
    /// `partial_rotary_factor` of the head turns.
    Partial,
    /// As `Partial`, and longrope also goes by `su` and `yarn`.
    Phi3,
    /// `short_mscale` or `long_mscale` is the attention factor.
    PhiMoe,
    /// `rotary_pct` and `rotary_emb_base`.
    NeoX,
    /// `rotary_dim` channels turn, always with base 10000 and no scaling.
    GptJ,
    /// `qk_rope_head_dim` channels turn, after `qk_nope_head_dim` that do not.
    Latent,
    /// As `Latent`, and `rope_interleave` chooses the pairing.
    LatentSwitched,
    /// `rope_scaling` and `rope_theta` are for full attention, and sliding attention has
    /// `rope_local_base_freq`.
    Gemma3,
    /// As `Gemma3`, but the base of sliding attention has no key outside `rope_parameters`.
    Olmo3,
    /// Full attention has heads of `global_head_dim`.
    Gemma4,
    /// An unknown model type: whichever keys are there.
    Unknown,
}

use Style::*;

impl Family {
    const fn new(
        names: &'static str,
        pairing: Pairing,
        style: Style,
        defaults: &'static str,
    ) -> Self {
        Self { names, pairing, style, defaults, sections: None, unrotated: None }
    }

    const fn multimodal(self, order: SectionOrder, sections: [usize; 3]) -> Self {
        Self { sections: Some((order, sections)), ..self }
    }

    const fn without(self, layer_type: &'static str) -> Self {
        Self { unrotated: Some(layer_type), ..self }
    }

    /// The caller gives the pairing.
    pub const UNKNOWN: &Self = &Self::new("", Half, Unknown, "{}");

    pub fn of(model_type: &str) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.names.split(' ').any(|name| name == model_type))
    }

    pub fn model_types() -> Vec<&'static str> {
        let mut names: Vec<_> =
            FAMILIES.iter().flat_map(|family| family.names.split(' ')).collect();
        names.sort_unstable();
        names
    }
}

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    // A `text_config` leaves out even the sizes, where they are these.
    Family::new("llama llava", Half, Whole,
        r#"{"hidden_size": 4096, "num_attention_heads": 32, "max_position_embeddings": 2048}"#),
    Family::new("mistral", Half, Whole,
        r#"{"hidden_size": 4096, "num_attention_heads": 32, "max_position_embeddings": 131072}"#),
    Family::new("qwen2", Half, Whole,
        r#"{"hidden_size": 4096, "num_attention_heads": 32, "max_position_embeddings": 32768}"#),

    Family::new("ministral qwen2_moe qwen3_moe olmo olmo2 olmoe", Half, Whole, "{}"),
    Family::new("granite granitemoe starcoder2 falcon", Half, Whole, "{}"),
    Family::new("mixtral", Half, Whole, r#"{"rope_theta": 1e6}"#),
    Family::new("ministral3", Half, Whole,
        r#"{"head_dim": 128, "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6,
            "factor": 16, "original_max_position_embeddings": 16384, "mscale": 1,
            "mscale_all_dim": 1}}"#),
    Family::new("smollm3", Half, Whole, r#"{"rope_theta": 2e6}"#),
    Family::new("olmo3", Half, Olmo3, r#"{"rope_theta": 5e5}"#),
    Family::new("gpt_oss", Half, Whole,
        r#"{"head_dim": 64, "rope_theta": 150000, "rope_parameters": {"rope_type": "yarn",
            "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}}"#),
    Family::new("llama4 llama4_text", Interleaved, Whole, r#"{"head_dim": 128, "rope_theta": 5e5}"#)
        .without("full_attention"),

    Family::new("qwen3", Half, Whole, r#"{"head_dim": 128}"#),
    Family::new("qwen3_next", Half, Partial, r#"{"head_dim": 256, "partial_rotary_factor": 0.25}"#)
        .without("linear_attention"),
    Family::new("qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text", Half, Whole,
        r#"{"rope_theta": 1e6}"#)
        .multimodal(SectionOrder::Chunked, [16, 24, 24]),
    Family::new("qwen3_vl qwen3_vl_text", Half, Whole, r#"{"head_dim": 128, "rope_theta": 5e5}"#)
        .multimodal(SectionOrder::Interleaved, [24, 20, 20]),
    Family::new("qwen3_vl_moe qwen3_vl_moe_text", Half, Whole, r#"{"rope_theta": 5e5}"#)
        .multimodal(SectionOrder::Interleaved, [24, 20, 20]),
    Family::new("qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text", Half, Partial,
        r#"{"head_dim": 256, "partial_rotary_factor": 0.25}"#)
        .multimodal(SectionOrder::Interleaved, [11, 11, 10])
        .without("linear_attention"),

    Family::new("gemma gemma2", Half, Whole, r#"{"head_dim": 256}"#),
    Family::new("gemma3 gemma3_text gemma3n gemma3n_text", Half, Gemma3,
        r#"{"head_dim": 256, "rope_theta": 1e6, "rope_local_base_freq": 1e4}"#),
    Family::new("gemma4 gemma4_text", Half, Gemma4,
        r#"{"head_dim": 256, "global_head_dim": 512, "rope_parameters": {
            "sliding_attention": {"rope_theta": 1e4},
            "full_attention": {"rope_type": "proportional", "rope_theta": 1e6,
                "partial_rotary_factor": 0.25}}}"#),

    Family::new("phi persimmon nemotron glm4_moe", Half, Partial, r#"{"partial_rotary_factor": 0.5}"#),
    Family::new("stablelm", Half, Partial, r#"{"partial_rotary_factor": 0.25}"#),
    Family::new("phi3", Half, Phi3, r#"{"original_max_position_embeddings": 4096}"#),
    Family::new("phimoe", Half, PhiMoe, r#"{"rope_theta": 1e6}"#),
    Family::new("gpt_neox", Half, NeoX, r#"{"rotary_pct": 0.25}"#),
    Family::new("gptj codegen", Interleaved, GptJ, r#"{"rotary_dim": 64}"#),

    Family::new("glm glm4", Interleaved, Partial, r#"{"head_dim": 128, "partial_rotary_factor": 0.5}"#),
    Family::new("glm4v glm4v_text", Interleaved, Partial, "{}")
        .multimodal(SectionOrder::Chunked, [8, 12, 12]),
    Family::new("glm4v_moe glm4v_moe_text", Half, Partial, r#"{"partial_rotary_factor": 0.5}"#)
        .multimodal(SectionOrder::Chunked, [8, 12, 12]),

    Family::new("cohere", Interleaved, Whole, r#"{"rope_theta": 5e5}"#),
    Family::new("cohere2", Interleaved, Whole, "{}").without("full_attention"),
    Family::new("helium", Interleaved, Whole, r#"{"head_dim": 128, "rope_theta": 1e5}"#),
    Family::new("ernie4_5", Interleaved, Whole, r#"{"head_dim": 128, "rope_theta": 5e5}"#),

    Family::new("deepseek_v2", Interleaved, Latent,
        r#"{"qk_rope_head_dim": 64, "qk_nope_head_dim": 128}"#),
    Family::new("deepseek_v3", Interleaved, LatentSwitched,
        r#"{"qk_rope_head_dim": 64, "qk_nope_head_dim": 128}"#),
    Family::new("glm4_moe_lite", Interleaved, LatentSwitched,
        r#"{"qk_rope_head_dim": 64, "qk_nope_head_dim": 192}"#),
];
