//! How fast a model is, and how well it predicts a text.

use crate::model::{Model, Session};
use anyhow::{Result, ensure};
use std::io::{Write, stdout};
use std::time::Instant;
use stridefuse::{Backend, Options};

/// What is timed.
#[derive(Clone, Copy)]
pub struct Trial {
    pub prefill: usize,
    pub decode: usize,
    pub rounds: u32,
}

#[derive(serde::Serialize, Default)]
pub struct Speeds {
    pub prefill_tokens_per_s: f64,
    pub decode_tokens_per_s: f64,
}

/// The best of some rounds, each from an empty cache, and the last logits.
pub fn speeds(
    model: &Model,
    Trial { prefill, decode, rounds }: Trial,
    options: Options,
) -> Result<(Speeds, Vec<f32>)> {
    let mut session = Session::new(model, prefill + decode, options)?;
    let ids: Vec<_> =
        (100..).map(|id| id % model.vocabulary().max(1) as u32).take(prefill + decode).collect();
    let mut best = Speeds::default();
    let mut last = Vec::new();
    for _ in 0..rounds {
        session.clear();
        let start = Instant::now();
        session.feed(&ids[..prefill])?;
        let middle = Instant::now();
        for id in &ids[prefill..] {
            session.feed(&[*id])?.clone_into(&mut last);
        }
        best.decode_tokens_per_s =
            best.decode_tokens_per_s.max(decode as f64 / middle.elapsed().as_secs_f64());
        best.prefill_tokens_per_s =
            best.prefill_tokens_per_s.max(prefill as f64 / (middle - start).as_secs_f64());
    }
    Ok((best, last))
}

/// Prints the speeds on each back end that the CPU has, which must all give the same bits.
pub fn compare(model: &Model, trial: Trial, options: &Options) -> Result<()> {
    writeln!(stdout(), "| Back end | Prefill, tokens a second | Decode, tokens a second |")?;
    writeln!(stdout(), "|---|--:|--:|")?;
    let mut first = None;
    for backend in [Backend::Avx512, Backend::Avx2, Backend::Cranelift]
        .into_iter()
        .filter(|each| each.is_available())
    {
        let (speeds, logits) = speeds(model, trial, options.clone().backend(backend))?;
        let bits: Vec<_> = logits.into_iter().map(f32::to_bits).collect();
        ensure!(*first.get_or_insert_with(|| bits.clone()) == bits, "{backend} gives other logits");
        let Speeds { prefill_tokens_per_s: prefill, decode_tokens_per_s: decode } = speeds;
        writeln!(stdout(), "| {backend} | {prefill:.1} | {decode:.1} |")?;
    }
    Ok(writeln!(stdout(), "\nAll gave the same logits, bit for bit.")?)
}

/// The perplexity of each of `ids` but the first, given those before it.
pub fn perplexity(model: &Model, ids: &[u32], options: Options) -> Result<f64> {
    ensure!(ids.len() > 1, "the text has fewer than two tokens");
    let mut session = Session::new(model, ids.len(), options)?;
    let mut surprise = 0.0;
    for pair in ids.windows(2) {
        let logits = session.feed(&pair[..1])?;
        let Some(&right) = logits.get(pair[1] as usize) else {
            anyhow::bail!("the model has no token {}", pair[1])
        };
        surprise += logits.iter().map(|&logit| f64::from(logit - right).exp()).sum::<f64>().ln();
    }
    Ok((surprise / (ids.len() - 1) as f64).exp())
}
