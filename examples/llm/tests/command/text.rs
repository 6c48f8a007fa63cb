//! What goes into the model, and what is printed.

use crate::tiny_model::{Files, TEXT, files, files_with_template};
use crate::{assert_fails, assert_prints, command};
use serde_json::{Value, json};
use std::process::Command;
use tempfile::TempDir;

pub const TEMPLATE: &str = "{{ bos_token }}system {{ messages[0].content }} two";

fn on_folder(files: Files, arguments: &[&str]) -> (Command, TempDir) {
    on_files(files, "", arguments)
}

/// The files, with these `keys` set in the JSON file of this `name`.
fn edited(name: &'static str, keys: Value) -> Files {
    let mut files = files();
    let mut content: Value = serde_json::from_slice(&files[name]).unwrap();
    content.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    files.insert(name, content.to_string().into());
    files
}

/// The command on the file named `model` among `files`.
pub fn on_files(files: Files, model: &str, arguments: &[&str]) -> (Command, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let mut command = command(folder.path());
    command.arg("--model").arg(folder.path().join(model)).args(arguments);
    (command, folder)
}

#[test]
fn a_continuation_keeps_its_first_space_and_whole_characters() {
    assert_prints(&mut on_folder(files(), &["one"]).0, TEXT);
    assert_prints(&mut on_folder(files(), &["one", "--tokens", "1"]).0, "one two\n");
    assert_prints(&mut on_folder(files(), &[""]).0, TEXT);
}

#[test]
fn chat_takes_the_template_from_either_file() {
    let mut separate = files_with_template(Some("the other file comes first"));
    separate.insert("chat_template.jinja", TEMPLATE.into());
    for files in [files_with_template(Some(TEMPLATE)), separate] {
        assert_prints(&mut on_folder(files.clone(), &["--chat", "one"]).0, "three café\n");
        // The refusal counts the prompt: one `<s>`, the system turn, the message and `two`.
        let arguments = ["--chat", "one", "--tokens", "100"];
        assert_fails(&mut on_folder(files, &arguments).0, &["not 104"]);
    }
}

#[test]
fn chat_works_without_a_template() {
    // ChatML's marks are `<unk>` here, after which the model starts its vocabulary.
    for files in [files(), files_with_template(None)] {
        assert_prints(&mut on_folder(files, &["--chat", "two"]).0, TEXT);
    }
}

#[test]
fn a_bad_template_is_an_error_that_names_the_file() {
    for (template, words) in [
        (json!("{% for %}"), "syntax error"),
        (json!("{{ raise_exception('needs a system turn') }}"), "needs a system turn"),
        (json!([{ "name": "rag", "template": "" }]), "named `default`"),
        (json!([{ "name": "default", "template": "{{ raise_exception('chosen') }}" }]), "chosen"),
        (json!(7), "expected a text"),
    ] {
        let mut files = files();
        files.insert(
            "tokenizer_config.json",
            json!({ "chat_template": template }).to_string().into(),
        );
        assert_fails(
            &mut on_folder(files, &["--chat", "one"]).0,
            &[words, "tokenizer_config.json"],
        );
    }
}

#[test]
fn an_older_file_names_the_special_tokens() {
    let mut files = files_with_template(Some("{{ raise_exception(bos_token + eos_token) }}"));
    files.insert("special_tokens_map.json", r#"{"eos_token": {"content": "</s>"}}"#.into());
    assert_fails(&mut on_folder(files, &["--chat", "one"]).0, &["<s></s>"]);
}

#[test]
fn a_prompt_is_neither_cut_nor_padded() {
    let truncation =
        json!({ "direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0 });
    let padding = json!({
        "strategy": { "Fixed": 9 }, "direction": "Right", "pad_id": 0, "pad_type_id": 0,
        "pad_token": "<unk>",
    });
    for keys in [json!({ "truncation": truncation }), json!({ "padding": padding })] {
        assert_prints(&mut on_folder(edited("tokenizer.json", keys), &["one two"]).0, TEXT);
    }
}

#[test]
fn a_tokenizer_that_cannot_be_the_models_is_refused() {
    let ids: serde_json::Map<_, _> = (0..21).map(|id| (id.to_string(), id.into())).collect();
    for (model, words) in [
        (json!({ "type": "WordLevel", "vocab": ids, "unk_token": "0" }), "21 tokens"),
        (json!({ "type": "BPE", "vocab": {}, "merges": [], "dropout": 0.1 }), "dropout"),
    ] {
        let files = edited("tokenizer.json", json!({ "model": model }));
        assert_fails(&mut on_folder(files, &["one"]).0, &[words, "tokenizer.json"]);
    }
}

#[test]
fn a_prompt_that_fits_the_context_is_continued_while_there_is_room() {
    let files = edited("config.json", json!({ "max_position_embeddings": 3 }));
    assert_prints(&mut on_folder(files.clone(), &["one"]).0, "one two three\n");
    assert_prints(&mut on_folder(files.clone(), &["one two"]).0, "one two three\n");
    assert_fails(&mut on_folder(files.clone(), &["one two three"]).0, &["the prompt has 4"]);
    assert_fails(&mut on_folder(files, &["one", "--tokens", "3"]).0, &["--tokens can be 2"]);
}

#[test]
fn the_generation_config_is_followed_or_refused() {
    let name = "generation_config.json";
    for ends in [json!(4), json!([9, 4])] {
        let files = edited(name, json!({ "eos_token_id": ends, "num_beams": 1, "min_p": 0.1 }));
        assert_prints(&mut on_folder(files.clone(), &["one"]).0, "one two\n");
        assert_fails(&mut on_folder(files, &["one", "--temperature", "1"]).0, &["min_p", name]);
    }
    for keys in [json!({ "num_beams": 4 }), json!({ "forced_eos_token_id": 0 })] {
        let key = keys.as_object().unwrap().keys().next().unwrap().clone();
        let files = edited(name, keys);
        assert_fails(&mut on_folder(files.clone(), &["one"]).0, &[&key, name]);
        assert_prints(&mut on_folder(files, &["one", "--ignore-generation-config"]).0, TEXT);
    }
    // As an f32 this penalty is infinite. It brings the logit of `two` down to the 0 of all others.
    let files = edited(name, json!({ "repetition_penalty": 1e99 }));
    assert_prints(&mut on_folder(files, &["two one", "--tokens", "1"]).0, "two one\n");
}
