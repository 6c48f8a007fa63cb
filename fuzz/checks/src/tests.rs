use crate::{config, text};

#[test]
fn the_seeds_pass() {
    text::check(include_str!("../../../tests/cases/format-1/stores.sf"));
    text::check(include_str!("../../../tests/cases/format-1/views.sf"));
    config::check(r#"{"model_type": "qwen3_vl"}"#);
    for faulty in ["", "\r\n\r?", "{\n\"é\": ?}"] {
        text::check(faulty);
        config::check(faulty);
    }
}
