//! The tokenizers in GGUF files, against the ids that llama.cpp gives.

use super::gguf_file::GgufFile;
use super::tiny::Saved;
use crate::tokenizer::Tokenizer;
use anyhow::Result;
use serde_json::{Value, json};

const PREFIX: &str = "tokenizer.ggml.";

#[derive(serde::Deserialize)]
struct Case {
    text: String,
    keys: Value,
    answers: Vec<Answer>,
}

#[derive(serde::Deserialize)]
struct Answer {
    /// Further keys.
    variants: Vec<Value>,
    ids: Vec<u32>,
}

/// The case whose `tokenizer.ggml.model` is this.
fn case(model: &str) -> Case {
    let lines = include_str!("../../../../tests/cases/llm_tokenizers.jsonl").lines();
    let mut cases = lines.map(|line| serde_json::from_str::<Case>(line).unwrap());
    cases.find(|case| case.keys["model"] == model).unwrap()
}

impl Case {
    fn tokenizer(&self, variant: &Value) -> Result<Tokenizer> {
        let file = GgufFile::new(Vec::new()).with(PREFIX, &self.keys).with(PREFIX, variant);
        let saved = Saved::gguf(&file);
        Tokenizer::require(&saved.files(), &saved.open()?, 500)
    }
}

#[test]
fn a_text_has_the_ids_of_llama_cpp() -> Result<()> {
    for case in [case("gpt2"), case("llama")] {
        for answer in &case.answers {
            for variant in &answer.variants {
                assert_eq!(case.tokenizer(variant)?.encode(&case.text)?, answer.ids, "{variant}");
            }
        }
    }
    Ok(())
}

#[test]
fn decoding_gives_the_text_without_its_control_tokens() -> Result<()> {
    for case in [case("gpt2"), case("llama")] {
        let tokenizer = case.tokenizer(&json!({ "add_space_prefix": false }))?;
        let ids = tokenizer.encode(&case.text)?;
        let text: String = ids.into_iter().map(tokenizer.decoder()).collect::<Result<_>>()?;
        assert_eq!(text, case.text.replace("<|turn|>", "").replace("<s>", ""));
    }
    Ok(())
}

#[test]
fn only_a_whole_text_gets_tokens_around_it() -> Result<()> {
    for case in [case("gpt2"), case("llama")] {
        let tokenizer = case.tokenizer(&json!({ "add_bos_token": true, "add_eos_token": true }))?;
        assert_eq!(tokenizer.encode("<tool>")?, [1, 4, 2]);
        assert_eq!(tokenizer.encode_verbatim("<tool>")?, [4]);
    }
    Ok(())
}

#[test]
fn qwen_composes_accents() -> Result<()> {
    let tokenizer = case("gpt2").tokenizer(&json!({ "pre": "qwen2" }))?;
    assert_eq!(tokenizer.encode("Gru\u{308}ße")?, tokenizer.encode("Grüße")?);
    Ok(())
}

#[test]
fn a_character_without_tokens_is_unknown() -> Result<()> {
    let keys = json!({ "add_space_prefix": false });
    assert_eq!(case("llama").tokenizer(&keys)?.encode("\u{7}")?, [1, 0]);
    let keys = json!({ "unknown_token_id": -1 });
    assert!(case("llama").tokenizer(&keys)?.encode("\u{7}").is_err());
    Ok(())
}

#[test]
fn a_key_that_cannot_be_followed_is_named() {
    for (model, key, value) in [
        ("gpt2", "model", json!("bert")),
        ("gpt2", "pre", json!("of-next-year")),
        ("gpt2", "merges", json!(null)),
        ("gpt2", "merges", json!(["Hello Hello"])),
        ("gpt2", "token_type", json!([1, 1])),
        ("gpt2", "add_space_prefix", json!(true)),
        ("llama", "scores", json!([0.0])),
        ("llama", "bos_token_id", json!(9999)),
        ("llama", "remove_extra_whitespaces", json!(true)),
    ] {
        let error = case(model).tokenizer(&json!({ key: value })).err().unwrap();
        let message = format!("{error:#}");
        assert!(message.contains(&format!("`{PREFIX}{key}`")), "{message}");
        assert!(message.contains("tiny.gguf"), "{message}");
    }
}

#[test]
fn decoding_goes_on_after_bytes_that_are_no_character() -> Result<()> {
    let case = case("llama");
    let tokens = case.keys["tokens"].as_array().unwrap();
    let id = |text| tokens.iter().position(|token| token == text).unwrap() as u32;
    let ids = ["a", "<0x0A>", "<0xF0>", "▁w", "a"].map(id);
    let tokenizer = case.tokenizer(&json!({}))?;
    let text: String = ids.into_iter().map(tokenizer.decoder()).collect::<Result<_>>()?;
    assert_eq!(text, "a\n\u{fffd} wa");
    Ok(())
}

#[test]
fn the_count_of_tokens_must_fit_the_embeddings() -> Result<()> {
    let saved = Saved::gguf(&GgufFile::new(Vec::new()).with(PREFIX, &case("llama").keys));
    for embeddings in [10, 32_000] {
        let error = Tokenizer::require(&saved.files(), &saved.open()?, embeddings).err().unwrap();
        assert!(error.to_string().ends_with(&format!("has {embeddings}")), "{error}");
    }
    Ok(())
}
