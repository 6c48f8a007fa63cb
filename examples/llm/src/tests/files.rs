//! The ways in which one model is saved, and files that are damaged.

use super::gguf_file::{GgufFile, GgufTensor};
use super::tiny::{Saved, Tiny};
use crate::model::Model;
use serde_json::json;
use stridefuse::f16;

fn gguf() -> GgufFile {
    Tiny::plain().to_gguf(&json!({}))
}

fn part_name(index: usize) -> String {
    format!("tiny-0000{}-of-00003.gguf", index + 1)
}

/// Three parts, of which the first has the settings and no tensor.
fn parts() -> Vec<GgufFile> {
    let mut first = gguf();
    let count = first.tensors.len();
    let third = GgufFile::new(first.tensors.split_off(count / 2));
    let second = GgufFile::new(first.tensors.split_off(0));
    let numbered = [first, second, third].into_iter().enumerate().map(|(index, part)| {
        part.with("split.", &json!({ "no": index, "count": 3, "tensors.count": count }))
    });
    numbered.collect()
}

fn saved_parts(parts: &[GgufFile], named: usize) -> Saved {
    let saved = Saved::at(&part_name(named));
    for (index, part) in parts.iter().enumerate() {
        saved.write(&part_name(index), part.to_bytes());
    }
    saved
}

#[test]
fn every_form_of_a_gguf_file_holds_the_same_model() {
    let expected = Saved::gguf(&gguf()).logits();
    for saved in [
        Saved::gguf(&GgufFile { version: 2, ..gguf() }),
        Saved::gguf(&gguf().with("general.", &json!({ "alignment": 4096, "nested": [[1], [2]] }))),
        Saved::gguf(&gguf().with("split.", &json!({ "no": 0, "count": 0 }))),
        saved_parts(&parts(), 0),
        saved_parts(&parts(), 2),
    ] {
        assert_eq!(saved.logits(), expected);
    }
}

#[test]
fn q4_1_and_q5_1_are_read_by_their_numbers() {
    // Each weight is 0.125 * 3 - 0.25, which `q8_0` has as 0.125 * 1.
    let scale = f16::from_f32(0.125).to_le_bytes();
    let offset = f16::from_f32(-0.25).to_le_bytes();
    let logits = |kind: u32, block: &[&[u8]]| {
        let mut file = gguf();
        let tensor = file.tensors.iter_mut().find(|each| each.name.contains("ffn_down")).unwrap();
        *tensor = GgufTensor { kind, data: block.concat().repeat(64 * 3), ..tensor.clone() };
        Saved::gguf(&file).logits()
    };
    let expected = logits(8, &[&scale, &[1; 32]]);
    assert_eq!(logits(3, &[&scale, &offset, &[0x33; 16]]), expected);
    assert_eq!(logits(7, &[&scale, &offset, &[0; 4], &[0x33; 16]]), expected);
}

#[test]
fn parts_that_do_not_make_a_whole_are_refused() {
    saved_parts(&parts()[..2], 0).assert_refused(&["split into 3", &part_name(2)]);
    Saved::gguf(&parts()[0]).assert_refused(&["tiny.gguf", "-00001-of-00003.gguf"]);

    let mut swapped = parts();
    swapped.swap(1, 2);
    saved_parts(&swapped, 0).assert_refused(&["split.no", &part_name(1)]);

    let mut short = parts();
    short[2].tensors.pop();
    saved_parts(&short, 0).assert_refused(&["split.tensors.count"]);

    let mut repeated = parts();
    repeated[2].tensors[0] = repeated[1].tensors[0].clone();
    saved_parts(&repeated, 0).assert_refused(&["second tensor `token_embd.weight`"]);
}

#[test]
fn every_form_of_a_folder_holds_the_same_model() {
    let expected = Tiny::plain().to_folder().logits();

    let mut older = Tiny::plain();
    older.add("inv_freq", "", &[8], false);
    older.tensors.last_mut().unwrap().name = "model.layers.0.self_attn.rotary_emb.inv_freq".into();
    let older = older.to_folder();
    older.write("config.json", format!("\u{feff}{}\r\n", Tiny::plain().config));
    assert_eq!(older.logits(), expected);

    // One more space after the header moves every tensor to an odd address.
    let mut file = Tiny::plain().to_safetensors();
    let length = u64::from_le_bytes(file[..8].try_into().unwrap());
    file.insert(8 + length as usize, b' ');
    file[..8].copy_from_slice(&(length + 1).to_le_bytes());
    let unaligned = Tiny::plain().to_folder();
    unaligned.write("model.safetensors", file);
    assert_eq!(unaligned.logits(), expected);

    let mut first = Tiny::plain();
    let second = Tiny { tensors: first.tensors.split_off(9), ..Tiny::plain() };
    let sharded = Saved::at("");
    sharded.write("config.json", first.config.to_string());
    sharded.write("a.safetensors", first.to_safetensors());
    sharded.write("b.safetensors", second.to_safetensors());
    let index = json!({ "weight_map": { "x": "a.safetensors", "y": "b.safetensors" } });
    sharded.write("model.safetensors.index.json", index.to_string());
    assert_eq!(sharded.logits(), expected);
}

#[test]
fn a_tied_matrix_may_be_saved_as_the_head() {
    let mut tiny = Tiny::plain();
    tiny.tensors[0].name = "lm_head.weight".into();
    let saved = tiny.to_folder();
    assert_eq!(Model::load(&saved.open().unwrap()).unwrap().vocabulary(), 50);
}

#[test]
fn a_file_that_ends_early_is_an_error_that_names_it() {
    for whole in [Tiny::plain().to_safetensors(), gguf().to_bytes()] {
        for length in [0, 6, 100, whole.len() - 100] {
            let saved = Saved::at("weights");
            saved.write("weights", &whole[..length]);
            saved.assert_refused(&["weights"]);
        }
    }
}

#[test]
fn a_gguf_header_that_cannot_be_read_says_why() {
    Saved::gguf(&GgufFile { version: 1, ..gguf() }).assert_refused(&["version 1"]);
    Saved::gguf(&GgufFile { version: 4, ..gguf() }).assert_refused(&["version 4"]);
    Saved::gguf(&GgufFile { version: 3 << 24, ..gguf() }).assert_refused(&["big-endian"]);
    Saved::gguf(&gguf().with("general.", &json!({ "alignment": 0 })))
        .assert_refused(&["general.alignment"]);
    for (kind, shape, words) in [
        (11, [50, 64], "Q3_K"),
        (20, [50, 64], "IQ4_NL"),
        (99, [50, 64], "format 99"),
        (8, [50, 65], "whole q8_0 blocks"),
        (8, [usize::MAX, 64], "ends early"),
    ] {
        let mut file = gguf();
        file.tensors[0] = GgufTensor { kind, shape: shape.into(), ..file.tensors[0].clone() };
        Saved::gguf(&file).assert_refused(&[words, "token_embd.weight", "tiny.gguf"]);
    }
    let mut overlapping = gguf();
    overlapping.tensors[0].kind = 1;
    Saved::gguf(&overlapping).assert_refused(&["output_norm.weight", "starts within"]);
}

#[test]
fn no_damage_to_a_gguf_header_panics() {
    let file = gguf();
    let whole = file.to_bytes();
    let header = whole.len() - file.tensors.iter().map(|tensor| tensor.data.len()).sum::<usize>();
    let saved = Saved::at("tiny.gguf");
    for at in 0..header {
        for byte in [0, 0xFF] {
            let mut damaged = whole.clone();
            damaged[at] = byte;
            saved.write("tiny.gguf", damaged);
            let _ = saved.open().and_then(|checkpoint| Model::load(&checkpoint).map(drop));
        }
    }
}
