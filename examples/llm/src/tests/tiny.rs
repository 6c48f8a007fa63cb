//! Two layers of four heads, which share two key heads. `tools/llm_model_cases.py` makes the same.

use super::gguf_file::{F32, GgufFile, GgufTensor};
use crate::checkpoint::Checkpoint;
use crate::files::Files;
use crate::model::{Model, Session};
use anyhow::Result;
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use stridefuse::{Options, f16};
use tempfile::TempDir;

const HIDDEN: usize = 64;
const HEAD: usize = 16;
const VOCABULARY: usize = 50;
/// ggml's number for `q8_0`.
const Q8_0: u32 = 8;

pub struct Tiny {
    pub config: Value,
    pub tensors: Vec<Tensor>,
}

#[derive(Clone)]
pub struct Tensor {
    /// Its name in transformers.
    pub name: String,
    pub gguf_name: String,
    pub shape: Vec<usize>,
}

impl Tensor {
    /// Signed bytes over 512, which `q8_0` holds exactly. A norm's weights are around 1.
    fn values(&self) -> Vec<f32> {
        let centre = f32::from(self.name.contains("norm"));
        let mut state = 1 + self.name.bytes().map(u32::from).sum::<u32>();
        let next = || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            centre + ((state >> 24) as f32 - 128.0) / 512.0
        };
        std::iter::repeat_with(next).take(self.shape.iter().product()).collect()
    }
}

impl Tiny {
    /// The model whose `config.json` has these further `keys`, with the tensors that they call for.
    pub fn new(keys: &Value) -> Self {
        let config = json!({
            "model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": HIDDEN,
            "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4,
            "num_key_value_heads": 2, "head_dim": HEAD, "max_position_embeddings": 2048,
            "rms_norm_eps": 1e-5, "rope_theta": 500, "tie_word_embeddings": true,
        });
        let mut tiny = Self { config, tensors: Vec::new() }.claiming(keys);
        let config = tiny.config.clone();
        tiny.add("model.embed_tokens", "token_embd", &[VOCABULARY, HIDDEN], false);
        tiny.add("model.norm", "output_norm", &[HIDDEN], false);
        if config["tie_word_embeddings"] == false {
            tiny.add("lm_head", "output", &[VOCABULARY, HIDDEN], false);
        }
        let output_bias = config["attention_bias"] == true;
        let input_bias = output_bias || config["model_type"] == "qwen2";
        let mlp_bias = config["mlp_bias"] == true;
        for layer in 0..2 {
            let mut add = |name: &str, gguf_name: &str, shape: &[usize], has_bias: bool| {
                let name = format!("model.layers.{layer}.{name}");
                tiny.add(&name, &format!("blk.{layer}.{gguf_name}"), shape, has_bias);
            };
            add("input_layernorm", "attn_norm", &[HIDDEN], false);
            add("self_attn.q_proj", "attn_q", &[HIDDEN, HIDDEN], input_bias);
            add("self_attn.k_proj", "attn_k", &[2 * HEAD, HIDDEN], input_bias);
            add("self_attn.v_proj", "attn_v", &[2 * HEAD, HIDDEN], input_bias);
            add("self_attn.o_proj", "attn_output", &[HIDDEN, HIDDEN], output_bias);
            add("post_attention_layernorm", "ffn_norm", &[HIDDEN], false);
            add("mlp.gate_proj", "ffn_gate", &[96, HIDDEN], mlp_bias);
            add("mlp.up_proj", "ffn_up", &[96, HIDDEN], mlp_bias);
            add("mlp.down_proj", "ffn_down", &[HIDDEN, 96], mlp_bias);
            if config["model_type"] == "qwen3" {
                add("self_attn.q_norm", "attn_q_norm", &[HEAD], false);
                add("self_attn.k_norm", "attn_k_norm", &[HEAD], false);
            }
        }
        tiny
    }

    pub fn plain() -> Self {
        Self::new(&json!({}))
    }

    /// Changes `keys` of the config, and leaves the tensors as they are.
    pub fn claiming(mut self, keys: &Value) -> Self {
        self.config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self
    }

    pub fn add(&mut self, module: &str, gguf_module: &str, shape: &[usize], has_bias: bool) {
        let tensor = |part: &str, shape: &[usize]| Tensor {
            name: format!("{module}.{part}"),
            gguf_name: format!("{gguf_module}.{part}"),
            shape: shape.into(),
        };
        self.tensors.push(tensor("weight", shape));
        self.tensors.extend(has_bias.then(|| tensor("bias", &shape[..1])));
    }

    pub fn to_safetensors(&self) -> Vec<u8> {
        let data: Vec<_> = self.tensors.iter().map(|tensor| bytes(&tensor.values())).collect();
        let views = self.tensors.iter().zip(&data).map(|(tensor, data)| {
            (&tensor.name, TensorView::new(Dtype::F32, tensor.shape.clone(), data).unwrap())
        });
        safetensors::serialize(views, None).unwrap()
    }

    pub fn to_folder(&self) -> Saved {
        let saved = Saved::at("");
        saved.write("config.json", self.config.to_string());
        saved.write("model.safetensors", self.to_safetensors());
        saved
    }

    /// With its matrices in `q8_0`. Of the config it has only the sizes, and then these further `keys`.
    pub fn to_gguf(&self, keys: &Value) -> GgufFile {
        let architecture = self.config["model_type"].as_str().unwrap().replace("mistral", "llama");
        let tensors = self.tensors.iter().map(|tensor| {
            let mut values = tensor.values();
            let is_turned = tensor.name.contains("q_proj") || tensor.name.contains("k_proj");
            if is_turned && architecture == "llama" {
                values = with_pairs_side_by_side(&values, tensor.shape[0]);
            }
            let is_matrix = tensor.shape.len() == 2;
            GgufTensor {
                name: tensor.gguf_name.clone(),
                shape: tensor.shape.clone(),
                kind: if is_matrix { Q8_0 } else { F32 },
                data: if is_matrix { blocks(&values) } else { bytes(&values) },
            }
        });
        let sizes = json!({
            "block_count": 2, "context_length": 2048, "embedding_length": HIDDEN,
            "feed_forward_length": 96, "attention.head_count": 4, "attention.head_count_kv": 2,
            "attention.layer_norm_rms_epsilon": 1e-5, "rope.freq_base": 500.0,
        });
        let prefix = format!("{architecture}.");
        let file = GgufFile::new(tensors.collect()).with(&prefix, &sizes).with(&prefix, keys);
        file.with("general.", &json!({ "architecture": architecture }))
    }
}

pub fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn blocks(values: &[f32]) -> Vec<u8> {
    let mut data = Vec::new();
    for block in values.chunks(32) {
        data.extend(f16::from_f32(1.0 / 512.0).to_le_bytes());
        data.extend(block.iter().map(|value| (value * 512.0) as i8 as u8));
    }
    data
}

/// The rows 0, 1, 2, 3 and so on of each head become its rows 0, 8, 1, 9 and so on.
fn with_pairs_side_by_side(values: &[f32], rows: usize) -> Vec<f32> {
    let length = values.len() / rows;
    let source = |row: usize| row / HEAD * HEAD + row % 2 * HEAD / 2 + row % HEAD / 2;
    (0..rows).flat_map(|row| &values[source(row) * length..][..length]).copied().collect()
}

pub fn text(length: u32) -> Vec<u32> {
    (0..length).map(|position| (7 * position * position + position) % VOCABULARY as u32).collect()
}

/// A model's files in a folder of their own.
pub struct Saved {
    folder: TempDir,
    /// What `--model` would be.
    model: PathBuf,
}

impl Saved {
    /// An empty folder, in which the model is to have this `name`.
    pub fn at(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { model: folder.path().join(name), folder }
    }

    pub fn gguf(file: &GgufFile) -> Self {
        let saved = Self::at("tiny.gguf");
        saved.write("tiny.gguf", file.to_bytes());
        saved
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder().join(name), content).unwrap();
    }

    pub fn files(&self) -> Files {
        Files::open(self.model.to_str().unwrap()).unwrap()
    }

    pub fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(&self.files())
    }

    /// The logits after a text of 40 tokens, with no activation rounded.
    pub fn logits(&self) -> Vec<f32> {
        let checkpoint = self.open().unwrap();
        let mut model = Model::load(&checkpoint).unwrap();
        model.dequantizes = true;
        Session::new(&model, 40, Options::new()).unwrap().feed(&text(40)).unwrap().into()
    }

    /// Loading is an error that has all these `words`.
    #[track_caller]
    pub fn assert_refused(&self, words: &[&str]) {
        let loaded = self.open().and_then(|checkpoint| Model::load(&checkpoint).map(drop));
        let message = format!("{:#}", loaded.expect_err(words[0]));
        assert!(words.iter().all(|word| message.contains(word)), "{words:?}: {message}");
    }
}
