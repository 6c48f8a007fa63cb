//! What must hold for any file at all. The fuzz targets call these checks, and so do the tests
//! here, which keeps them working without a nightly toolchain.

pub mod config;
mod mutate;
pub mod onnx;
pub mod text;

pub use mutate::mutate;

use stridefuse::{Error, Origin};

/// Asserts that `error` points at a character of `text`, or at the end of a line.
fn assert_points_into(text: &str, error: &Error) {
    let Some(Origin::Text { line, column }) = error.origin() else {
        panic!("no line and column: {error}");
    };
    // JSON has lines that end in LF alone.
    let tidy = text.replace("\r\n", "\n").replace('\r', "\n");
    let has_place = |text: &str| {
        let shown = text.split('\n').nth(line - 1);
        shown.is_some_and(|shown| (1..=shown.chars().count() + 1).contains(&column))
    };
    assert!(has_place(&tidy) || has_place(text), "{error}");
}

#[cfg(test)]
mod tests;
