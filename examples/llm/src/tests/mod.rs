//! A small random model, saved in both kinds of file and in the ways that published models are.

mod files;
#[path = "../../tests/command/gguf_file.rs"]
mod gguf_file;
mod logits;
mod refusals;
mod tiny;
mod tokenizers;
