//! Greedy tokens against those that another implementation gave.

use crate::model::{Model, Session};
use crate::sampler::{GREEDY, Sampler};
use crate::settings::read_text;
use crate::tokenizer::Tokenizer;
use anyhow::{Context, Result, ensure};
use std::io::{Write, stdout};
use std::path::Path;
use stridefuse::Options;

const SMOLLM2_CASES: &str = include_str!("../../../tests/cases/smollm2/greedy.jsonl");

#[derive(serde::Deserialize)]
struct Case {
    prompt: String,
    prompt_ids: Vec<u32>,
    greedy_ids: Vec<u32>,
}

/// With a `tokenizer`, each prompt must give its ids too.
pub fn run(
    model: &Model,
    options: &Options,
    tokenizer: Option<&Tokenizer>,
    path: Option<&Path>,
) -> Result<()> {
    let text = match path {
        Some(path) => read_text(path)?,
        None => SMOLLM2_CASES.into(),
    };
    ensure!(!text.trim().is_empty(), "there are no cases to check");
    for case in serde_json::Deserializer::from_str(&text).into_iter() {
        let Case { prompt, prompt_ids, greedy_ids } = case.context("cannot read a case")?;
        let mut ids =
            tokenizer.map_or(Ok(prompt_ids.clone()), |tokenizer| tokenizer.encode(&prompt))?;
        ensure!(ids == prompt_ids, "{prompt:?}: expected the ids {prompt_ids:?}, found {ids:?}");
        let mut session = Session::new(model, ids.len() + greedy_ids.len(), options.clone())?;
        let mut sampler = Sampler::new(GREEDY, model.vocabulary())?;
        for (index, &expected) in greedy_ids.iter().enumerate() {
            let id = sampler.draw(session.feed(&ids)?)?;
            ensure!(id == expected, "{prompt:?}: expected {expected} as token {index}, found {id}");
            ids = vec![id];
        }
        writeln!(stdout(), "{prompt:?}: all {} tokens match", greedy_ids.len())?;
    }
    Ok(())
}
