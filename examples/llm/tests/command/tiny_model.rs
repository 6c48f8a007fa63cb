//! A model that follows each token with the next in its vocabulary, and a tokenizer of Llama 2's
//! kind: it starts a text with `<s>`, marks spaces with `▁`, and falls back to bytes.

use crate::gguf_file::{F32, GgufFile, GgufTensor};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

const VOCABULARY: [&str; 10] =
    ["<unk>", "<s>", "▁one", "▁two", "▁three", "▁caf", "<0xC3>", "<0xA9>", "</s>", "▁system"];
/// What SentencePiece needs on its way to those words. They follow in a GGUF file's vocabulary.
const PIECES: [&str; 9] = ["▁o", "▁on", "▁t", "▁tw", "sy", "sys", "syst", "em", "system"];
const SIZE: usize = 20;

/// What the command prints for the prompt `one`.
pub const TEXT: &str = "one two three café\n";

/// File contents by name.
pub type Files = BTreeMap<&'static str, Vec<u8>>;

pub fn files() -> Files {
    let config = json!({
        "model_type": "llama", "hidden_act": "silu", "hidden_size": SIZE, "num_hidden_layers": 0,
        "num_attention_heads": 1, "max_position_embeddings": 100, "rms_norm_eps": 1e-5,
        "rope_theta": 100, "eos_token_id": 8,
    });
    Files::from([
        ("config.json", config.to_string().into()),
        ("generation_config.json", "{}".into()),
        ("tokenizer.json", tokenizer().to_string().into()),
        ("model.safetensors", weights()),
    ])
}

/// The files, with this `chat_template` in a `tokenizer_config.json`.
pub fn files_with_template(template: Option<&str>) -> Files {
    let mut files = files();
    let config = json!({ "chat_template": template, "bos_token": "<s>" });
    files.insert("tokenizer_config.json", config.to_string().into());
    files
}

/// The same model and tokenizer in one file.
pub fn gguf() -> GgufFile {
    let tensor = |name: &str, shape: &[usize], data| GgufTensor {
        name: name.into(),
        shape: shape.into(),
        kind: F32,
        data,
    };
    let tensors = vec![
        tensor("token_embd.weight", &[SIZE, SIZE], matrix(0)),
        tensor("output.weight", &[SIZE, SIZE], matrix(1)),
        tensor("output_norm.weight", &[SIZE], ones()),
    ];
    let sizes = json!({
        "block_count": 0, "context_length": 100, "embedding_length": SIZE, "attention.head_count": 1,
        "attention.layer_norm_rms_epsilon": 1e-5,
    });
    let tokens = [&VOCABULARY[..], &PIECES].concat();
    let types = [&[2, 3, 1, 1, 1, 1, 6, 6, 3, 1][..], &[1; PIECES.len()]].concat();
    let tokenizer =
        json!({ "model": "llama", "tokens": tokens, "token_type": types, "eos_token_id": 8 });
    let file = GgufFile::new(tensors).with("general.", &json!({ "architecture": "llama" }));
    file.with("llama.", &sizes).with("tokenizer.ggml.", &tokenizer)
}

/// Ones on the diagonal that lies `shift` rows below the main one.
fn matrix(shift: usize) -> Vec<u8> {
    let is_one = |index: usize| index / SIZE == index % SIZE + shift;
    (0..SIZE * SIZE).flat_map(|index| f32::from(is_one(index)).to_le_bytes()).collect()
}

fn ones() -> Vec<u8> {
    1f32.to_le_bytes().repeat(SIZE)
}

fn weights() -> Vec<u8> {
    let embeddings = matrix(0);
    let head = matrix(1);
    let norm = ones();
    let view = |shape: &[usize], bytes| TensorView::new(Dtype::F32, shape.into(), bytes).unwrap();
    let tensors = [
        ("model.embed_tokens.weight", view(&[SIZE, SIZE], &embeddings)),
        ("lm_head.weight", view(&[SIZE, SIZE], &head)),
        ("model.norm.weight", view(&[SIZE], &norm)),
    ];
    safetensors::serialize(tensors, None).unwrap()
}

fn tokenizer() -> Value {
    let ids: Map<_, _> =
        VOCABULARY.iter().zip(0..).map(|(token, id)| (token.to_string(), json!(id))).collect();
    let special = ["<unk>", "<s>", "</s>"].map(|token| {
        json!({
            "id": ids[token], "content": token, "special": true, "normalized": false,
            "single_word": false, "lstrip": false, "rstrip": false,
        })
    });
    let start = json!({ "SpecialToken": { "id": "<s>", "type_id": 0 } });
    let text = |id| json!({ "Sequence": { "id": id, "type_id": 0 } });
    json!({
        "added_tokens": special,
        "model": { "type": "WordLevel", "vocab": ids, "unk_token": "<unk>" },
        "pre_tokenizer": { "type": "Metaspace", "replacement": "▁", "prepend_scheme": "always" },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, text("A")],
            "pair": [start, text("A"), text("B")],
            "special_tokens": { "<s>": { "id": "<s>", "ids": [1], "tokens": ["<s>"] } },
        },
        "decoder": { "type": "Sequence", "decoders": [
            { "type": "Replace", "pattern": { "String": "▁" }, "content": " " },
            { "type": "ByteFallback" },
            { "type": "Fuse" },
            { "type": "Strip", "content": " ", "start": 1, "stop": 0 },
        ] },
    })
}
