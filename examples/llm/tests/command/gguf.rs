//! A GGUF file brings its tokenizer, its template and its end tokens.

use crate::text::{TEMPLATE, on_files};
use crate::tiny_model::{Files, TEXT, files, files_with_template, gguf};
use crate::{assert_fails, assert_prints};
use serde_json::{Value, json};
use std::process::Command;
use tempfile::TempDir;

/// The command on a file with these further `tokenizer` keys, which has the files `beside` it.
fn on_gguf(keys: Value, mut beside: Files, arguments: &[&str]) -> (Command, TempDir) {
    beside.insert("tiny.gguf", gguf().with("tokenizer.", &keys).to_bytes());
    on_files(beside, "tiny.gguf", arguments)
}

/// The files of a model that has `▁three` where this one has `▁one`, and another template.
fn of_another_model() -> Files {
    let mut files = files_with_template(Some("one"));
    let tokenizer = String::from_utf8(files["tokenizer.json"].clone()).unwrap();
    let swapped = tokenizer.replace("▁one", "?").replace("▁three", "▁one").replace('?', "▁three");
    files.insert("tokenizer.json", swapped.into());
    files.insert("generation_config.json", r#"{"eos_token_id": 4}"#.into());
    files
}

#[track_caller]
fn assert_notes(command: &mut Command, words: &str) {
    let notes = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(notes.contains(words), "{notes}");
}

#[test]
fn the_file_is_enough_whatever_lies_beside_it() {
    for beside in [Files::new(), of_another_model()] {
        assert_prints(&mut on_gguf(json!({}), beside.clone(), &["one"]).0, TEXT);
        let keys = json!({ "chat_template": TEMPLATE });
        assert_prints(&mut on_gguf(keys, beside, &["--chat", "one"]).0, "three café\n");
    }
}

#[test]
fn the_template_knows_the_files_special_tokens() {
    let keys = json!({ "chat_template": "{{ raise_exception(bos_token + eos_token) }}" });
    assert_fails(&mut on_gguf(keys, Files::new(), &["--chat", "one"]).0, &["<s></s>", "tiny.gguf"]);
}

#[test]
fn the_end_of_a_turn_ends_the_text() {
    for key in ["ggml.eot_token_id", "ggml.eom_token_id"] {
        assert_prints(&mut on_gguf(json!({ key: 4 }), Files::new(), &["one"]).0, "one two\n");
    }
    let mut tokens = gguf().metadata["tokenizer.ggml.tokens"].clone();
    tokens[4] = "<|eot_id|>".into();
    let keys = json!({ "ggml.tokens": tokens });
    assert_prints(&mut on_gguf(keys, Files::new(), &["one"]).0, "one two\n");
}

#[test]
fn what_the_file_lacks_comes_from_beside_it_with_a_note() {
    let none = json!({ "ggml.model": "none", "ggml.tokens": null, "chat_template": TEMPLATE });
    assert_fails(&mut on_gguf(none.clone(), Files::new(), &["one"]).0, &["no tokenizer"]);
    let (mut command, _folder) = on_gguf(none, files_with_template(None), &["--chat", "one"]);
    assert_prints(&mut command, "three café\n");
    assert_notes(&mut command, "tokenizer.json is used");

    let beside = files_with_template(Some(TEMPLATE));
    let (mut command, _folder) = on_gguf(json!({}), beside, &["--chat", "one"]);
    assert_prints(&mut command, "three café\n");
    assert_notes(&mut command, "tokenizer_config.json is used");
}

#[test]
fn only_a_tokenizer_with_the_same_tokens_stands_in() {
    let tokens = &gguf().metadata["tokenizer.ggml.tokens"].as_array().unwrap()[..10].to_vec();
    let keys = json!({ "ggml.model": "t5", "ggml.tokens": tokens, "ggml.token_type": null });
    assert_prints(&mut on_gguf(keys.clone(), files(), &["one"]).0, TEXT);
    let words = ["tokenizer.ggml.model", "t5"];
    assert_fails(&mut on_gguf(keys, of_another_model(), &["one"]).0, &words);
}

#[test]
fn a_suggestion_to_sample_gets_a_note_in_either_kind_of_file() {
    let mut files = files();
    files.insert("generation_config.json", r#"{"do_sample": true}"#.into());
    files.insert("tiny.gguf", gguf().with("general.sampling.", &json!({ "temp": 0.7 })).to_bytes());
    for model in ["", "tiny.gguf"] {
        let (mut command, _folder) = on_files(files.clone(), model, &["one"]);
        assert_prints(&mut command, TEXT);
        assert_notes(&mut command, "--temperature");
    }
}
