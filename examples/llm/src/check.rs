//! Greedy tokens against those that another implementation gave.

use crate::engine::Engine;
use crate::model::{Model, Session};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use tokenizers::Tokenizer;

const SMOLLM2_CASES: &str = include_str!("../../../tests/cases/smollm2/greedy.jsonl");

#[derive(serde::Deserialize)]
struct Case {
    prompt: String,
    prompt_ids: Vec<u32>,
    greedy_ids: Vec<u32>,
}

pub fn run(
    model: &Model,
    engine: &dyn Engine,
    tokenizer: &Tokenizer,
    path: Option<&Path>,
) -> Result<()> {
    let text = match path {
        Some(path) => std::fs::read_to_string(path).with_context(|| path.display().to_string())?,
        None => SMOLLM2_CASES.into(),
    };
    ensure!(!text.trim().is_empty(), "there are no cases to check");
    for case in serde_json::Deserializer::from_str(&text).into_iter() {
        let Case { prompt, prompt_ids, greedy_ids } = case.context("cannot read a case")?;
        let mut ids = crate::encode(tokenizer, &prompt)?;
        ensure!(ids == prompt_ids, "{prompt:?}: expected the ids {prompt_ids:?}, found {ids:?}");
        let mut session = Session::new(model, engine, ids.len() + greedy_ids.len())?;
        for (index, &expected) in greedy_ids.iter().enumerate() {
            let (id, _) = session.next_token(&ids)?;
            ensure!(id == expected, "{prompt:?}: expected {expected} as token {index}, found {id}");
            ids = vec![id];
        }
        println!("{prompt:?}: all {} tokens match", greedy_ids.len());
    }
    Ok(())
}
