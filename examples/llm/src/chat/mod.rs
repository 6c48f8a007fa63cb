//! Puts a user's message in the form that the model was tuned on.

mod render;
mod to_json;

use crate::checkpoint::Checkpoint;
use crate::files::Files;
use crate::settings::{Settings, read_text};
use crate::tokenizer::{Tokenizer, gguf_named_tokens};
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// A chat template, with what it needs.
struct Template {
    source: String,
    /// The file that has it.
    path: PathBuf,
    /// The texts of special tokens, by names such as `bos_token`.
    tokens: BTreeMap<String, String>,
}

/// The tokens of a conversation of one message, up to where the model's answer starts.
pub fn encode(
    files: &Files,
    checkpoint: &Checkpoint,
    tokenizer: &Tokenizer,
    message: &str,
) -> Result<Vec<u32>> {
    let template = match checkpoint {
        Checkpoint::Gguf(file) => template_for_gguf(&file.metadata, files)?,
        Checkpoint::Safetensors { .. } => template_in_folder(files)?,
    };
    let Some(Template { source, path, tokens }) = template else {
        eprintln!("the model has no chat template, so the message is sent as ChatML");
        let text = format!("<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n");
        return tokenizer.encode(&text);
    };
    let text = render::conversation(&source, &tokens, message)
        .with_context(|| format!("cannot apply the chat template in {}", path.display()))?;
    tokenizer.encode_verbatim(&text)
}

/// The file's own template, or else one beside it.
fn template_for_gguf(metadata: &Settings, files: &Files) -> Result<Option<Template>> {
    let tokens = gguf_named_tokens(metadata)?;
    if let Some(source) = metadata.get("tokenizer.chat_template")? {
        // A file without a tokenizer leaves its special tokens to the one beside it.
        let tokens = match tokens.is_empty() {
            true => tokens_in_folder(files, json_file(files, "tokenizer_config.json")?.as_ref())?,
            false => tokens,
        };
        return Ok(Some(Template { source, path: metadata.path.clone(), tokens }));
    }
    let Some(mut beside) = template_in_folder(files)? else { return Ok(None) };
    let model = metadata.path.display();
    eprintln!("{model} has no chat template, so that in {} is used", beside.path.display());
    beside.tokens.extend(tokens);
    Ok(Some(beside))
}

/// As in transformers, a file of its own comes before the key in `tokenizer_config.json`.
fn template_in_folder(files: &Files) -> Result<Option<Template>> {
    let config = json_file(files, "tokenizer_config.json")?;
    let tokens = tokens_in_folder(files, config.as_ref())?;
    if let Some(path) = files.optional("chat_template.jinja")? {
        return Ok(Some(Template { source: read_text(&path)?, path, tokens }));
    }
    let Some(config) = config else { return Ok(None) };
    let key = "chat_template";
    let source = match config.values.get(key) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::Array(named)) => {
            named.iter().find(|each| each["name"] == "default").map(|each| &each["template"])
        }
        other => other,
    };
    let Some(source) = source.and_then(Value::as_str) else {
        return config.expected(key, "a text, or a list with one named `default`,");
    };
    Ok(Some(Template { source: source.into(), path: config.path.clone(), tokens }))
}

/// The special tokens that `config`, the `tokenizer_config.json`, names.
fn tokens_in_folder(files: &Files, config: Option<&Settings>) -> Result<BTreeMap<String, String>> {
    // Before that file listed the added tokens, another had the last word on their names.
    let is_older = config.is_none_or(|config| !config.values.contains_key("added_tokens_decoder"));
    let older = if is_older { json_file(files, "special_tokens_map.json")? } else { None };
    let mut tokens = BTreeMap::new();
    for (name, token) in config.into_iter().chain(&older).flat_map(|file| &file.values) {
        // A token's text may be wrapped in an object.
        let text = token.get("content").unwrap_or(token).as_str();
        if let Some(text) = text.filter(|_| name.ends_with("_token")) {
            tokens.insert(name.clone(), text.into());
        }
    }
    Ok(tokens)
}

fn json_file(files: &Files, name: &str) -> Result<Option<Settings>> {
    files.optional(name)?.map(|path| Settings::from_json(&path)).transpose()
}
