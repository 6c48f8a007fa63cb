//! What the model computes.

use super::gguf_file::{F32, GgufTensor};
use super::tiny::{Saved, Tiny, bytes, text};
use crate::measure::perplexity;
use crate::model::{Model, Session};
use serde_json::{Value, json};
use stridefuse::{Backend, Options};

#[derive(serde::Deserialize, Debug)]
struct Case {
    config: Value,
    gguf: Value,
    logits: Vec<f32>,
}

fn are_near(found: &[f32], expected: &[f32]) -> bool {
    found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4)
}

#[test]
fn each_setting_gives_the_logits_of_transformers_in_both_kinds_of_file() {
    for line in include_str!("../../../../tests/cases/llm_models.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        let tiny = Tiny::new(&case.config);
        for saved in [tiny.to_folder(), Saved::gguf(&tiny.to_gguf(&case.gguf))] {
            let logits = saved.logits();
            assert!(are_near(&logits, &case.logits), "{case:?}: {logits:?}");
        }
    }
}

#[test]
fn each_pair_of_rope_can_have_a_divisor() {
    let tiny = Tiny::plain();
    let mut file = tiny.to_gguf(&json!({}));
    let name = "rope_freqs.weight".into();
    file.tensors.push(GgufTensor { name, shape: vec![8], kind: F32, data: bytes(&[4.0; 8]) });
    let slowed = tiny.to_gguf(&json!({ "rope.scale_linear": 4.0 }));
    assert_eq!(Saved::gguf(&file).logits(), Saved::gguf(&slowed).logits());

    file.tensors.last_mut().unwrap().shape = vec![7];
    Saved::gguf(&file).assert_refused(&["rope_freqs.weight", "8 f32"]);
}

/// The bits of the logits after `ids`, which go in pieces of these `lengths` in turn.
fn bits(model: &Model, mut ids: &[u32], lengths: &[usize], options: Options) -> Vec<u32> {
    let mut session = Session::new(model, ids.len(), options).unwrap();
    let mut lengths = lengths.iter().cycle();
    let mut last = Vec::new();
    while !ids.is_empty() {
        let piece = ids.split_off(..ids.len().min(*lengths.next().unwrap())).unwrap();
        session.feed(piece).unwrap().clone_into(&mut last);
    }
    last.into_iter().map(f32::to_bits).collect()
}

#[test]
fn logits_are_the_same_bits_however_a_text_goes_in() {
    let tiny = Tiny::plain();
    // Its first layer slides, and its second sees everything.
    let window = json!({ "attention.sliding_window": 300, "attention.sliding_window_pattern": 2 });
    for saved in [tiny.to_folder(), Saved::gguf(&tiny.to_gguf(&window))] {
        let checkpoint = saved.open().unwrap();
        let model = Model::load(&checkpoint).unwrap();
        let ids = text(1100);
        let whole = bits(&model, &ids, &[ids.len()], Options::new().threads(1));
        assert!(whole.iter().all(|&bits| f32::from_bits(bits).is_finite()) && whole[0] != whole[1]);
        assert_eq!(bits(&model, &ids, &[1], Options::new()), whole);
        let backends = [Backend::Avx512, Backend::Avx2, Backend::Cranelift];
        for backend in backends.into_iter().filter(|each| each.is_available()) {
            let options = Options::new().backend(backend).threads(2);
            assert_eq!(bits(&model, &ids, &[3, 1, 1, 1020], options), whole, "{backend}");
        }
    }
}

#[test]
fn rounding_the_activations_changes_little() {
    let saved = Saved::gguf(&Tiny::plain().to_gguf(&json!({})));
    let checkpoint = saved.open().unwrap();
    let mut model = Model::load(&checkpoint).unwrap();
    let rounded = perplexity(&model, &text(40), Options::new()).unwrap();
    model.dequantizes = true;
    let exact = perplexity(&model, &text(40), Options::new()).unwrap();
    assert!(rounded != exact && (rounded / exact - 1.0).abs() < 0.01, "{rounded} for {exact}");
}

#[test]
fn a_token_without_an_embedding_is_an_error() {
    let saved = Tiny::plain().to_folder();
    let checkpoint = saved.open().unwrap();
    let model = Model::load(&checkpoint).unwrap();
    let error = Session::new(&model, 2, Options::new()).unwrap().feed(&[1, 50]).unwrap_err();
    assert!(error.to_string().contains("token 50"), "{error}");
}
