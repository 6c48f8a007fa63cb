use crate::{config, mutate, onnx, text};

#[test]
fn mutated_graphs_pass_and_many_still_parse() {
    let seeds = [
        include_str!("../../../tests/cases/format-1/stores.sf"),
        include_str!("../../../tests/cases/format-1/views.sf"),
    ];
    let mutated: Vec<_> = (0..200).map(|seed| mutate(seeds[seed % 2], seed as u32)).collect();
    mutated.iter().for_each(|source| text::check(source));
    assert!(mutated.iter().filter(|source| stridefuse::Graph::parse(source).is_ok()).count() > 50);
}

#[test]
fn a_model_with_any_one_byte_changed_passes() {
    let file = include_bytes!("../../../crates/stridefuse-cli/tests/commands/axpy.onnx");
    let changed = |place: usize| {
        let mut file = *file;
        file[place] ^= 1;
        file
    };
    let planned = (0..file.len()).filter(|&place| onnx::check(&changed(place))).count();
    assert!(onnx::check(file) && planned > 0 && planned < file.len() / 2, "{planned}");
}

#[test]
fn configs_and_faulty_text_pass() {
    config::check(r#"{"model_type": "qwen3_vl"}"#);
    for faulty in ["", "\r\n\r?", "{\n\"é\": ?}"] {
        text::check(faulty);
        config::check(faulty);
    }
}
