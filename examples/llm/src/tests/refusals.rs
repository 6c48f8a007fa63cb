//! Settings that disagree with the tensors, make no sense or are not implemented.

use super::tiny::{Saved, Tiny};
use serde_json::json;

#[test]
fn a_config_that_disagrees_with_the_tensors_is_refused() {
    for (keys, words) in [
        (json!({ "num_attention_heads": 8 }), "8 heads of 16"),
        (json!({ "num_key_value_heads": 4 }), "4 key-value heads"),
        (json!({ "head_dim": 8 }), "layers.0.self_attn.q_proj.weight"),
        (json!({ "hidden_size": 32 }), "hidden size"),
        (json!({ "intermediate_size": 64 }), "feed-forward size"),
        (json!({ "vocab_size": 51 }), "vocabulary size"),
        (json!({ "num_hidden_layers": 1 }), "`model.layers.1."),
        (json!({ "num_hidden_layers": 1u64 << 60 }), "`model.layers.2."),
        (json!({ "tie_word_embeddings": false }), "`lm_head.weight` is missing"),
        (json!({ "tie_word_embeddings": null }), "tie_word_embeddings"),
        (json!({ "attention_bias": true }), "q_proj.bias` is missing"),
        (json!({ "mlp_bias": true }), "up_proj.bias` is missing"),
        (json!({ "model_type": "qwen3" }), "q_norm.weight` is missing"),
    ] {
        Tiny::plain().claiming(&keys).to_folder().assert_refused(&[words, "config.json"]);
    }
    let with_biases = Tiny::new(&json!({ "mlp_bias": true }));
    with_biases.claiming(&json!({ "mlp_bias": false })).to_folder().assert_refused(&["no use"]);
}

#[test]
fn a_key_of_a_config_that_cannot_be_followed_is_named() {
    for (key, value) in [
        ("model_type", json!("gemma")),
        ("hidden_act", json!("gelu")),
        ("quantization_config", json!({ "quant_method": "awq" })),
        ("is_causal", json!(false)),
        ("final_logit_softcapping", json!(30.0)),
        ("layer_types", json!(["full_attention", "linear_attention"])),
        ("layer_types", json!(["full_attention", "sliding_attention"])),
        ("layer_types", json!(["full_attention"])),
        ("sliding_window", json!(0)),
        ("num_attention_heads", json!(0)),
        ("num_key_value_heads", json!(3)),
        ("max_position_embeddings", json!("long")),
        ("rms_norm_eps", json!(-1.0)),
        ("rms_norm_eps", json!(null)),
        ("eos_token_id", json!(["</s>"])),
        ("rope_theta", json!(-1)),
    ] {
        let saved = Tiny::plain().claiming(&json!({ key: value })).to_folder();
        saved.assert_refused(&[key, "config.json"]);
    }
}

#[test]
fn a_gguf_header_that_disagrees_with_the_tensors_is_refused() {
    for (keys, words) in [
        (json!({ "attention.head_count": 8 }), "2 key-value heads of 8"),
        (json!({ "attention.head_count": 128 }), "heads of 0"),
        (json!({ "attention.key_length": 32 }), "blk.0.attn_q.weight"),
        (json!({ "embedding_length": 32 }), "hidden size"),
        (json!({ "feed_forward_length": 32 }), "feed-forward size"),
        (json!({ "vocab_size": 49 }), "vocabulary size"),
        (json!({ "block_count": 1 }), "`blk.1."),
        (json!({ "block_count": 3 }), "`blk.2."),
    ] {
        Saved::gguf(&Tiny::plain().to_gguf(&keys)).assert_refused(&[words, "tiny.gguf"]);
    }
    let mut tiny = Tiny::plain();
    tiny.add("", "rope_factors_long", &[8], false);
    Saved::gguf(&tiny.to_gguf(&json!({}))).assert_refused(&["rope_factors_long"]);
}

#[test]
fn a_key_of_a_gguf_file_that_cannot_be_followed_is_named() {
    for (key, value) in [
        ("expert_count", json!(8)),
        ("attention.causal", json!(false)),
        ("attention.max_alibi_bias", json!(8.0)),
        ("attention.clamp_kqv", json!(8.0)),
        ("attention.value_length", json!(8)),
        ("attention.head_count_kv", json!([2, 1])),
        ("attention.sliding_window", json!(-5)),
        ("attention.sliding_window_pattern", json!([true])),
        ("attention.layer_norm_rms_epsilon", json!(null)),
        ("final_logit_softcapping", json!(30.0)),
        ("logit_scale", json!(0.5)),
        ("rope.scaling.type", json!("longrope")),
        ("rope.scaling.factor", json!(-2.0)),
        ("rope.freq_base", json!(1e300)),
        ("rope.dimension_count", json!(18)),
        ("rope.dimension_count", json!(7)),
        ("a_setting_of_next_year", json!(3)),
    ] {
        let saved = Saved::gguf(&Tiny::plain().to_gguf(&json!({ key: value })));
        saved.assert_refused(&[&format!("`llama.{key}`"), "tiny.gguf"]);
    }
}
