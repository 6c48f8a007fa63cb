//! Times the model on plain candle and with stridefuse, taking turns pass by pass.

use crate::engine::{Engine, Fusing, Plain};
use crate::model::{Model, Session, Timing};
use anyhow::{Result, ensure};
use std::time::Duration;

/// The time of plain candle, then that with stridefuse.
type Pair = [Timing; 2];

pub fn run(model: &Model, prompt: &[u32], tokens: usize, rounds: usize) -> Result<()> {
    let rounds = (0..rounds).map(|turn| {
        // New programs, so that each KV length has to be planned, as in a first generation. A
        // short run compiles their kernels.
        let engines = [&Plain as &dyn Engine, &Fusing::new(&model.config)?];
        round(model, engines, prompt, 1, turn)?;
        round(model, engines, prompt, tokens, turn)
    });
    let (prefills, decodes): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;

    println!(
        "f32, {} threads, medians of {} rounds. Both chose the same tokens.\n",
        candle_core::utils::get_num_threads(),
        prefills.len()
    );
    println!("| | Plain candle | With stridefuse | Gain |\n|---|--:|--:|--:|");
    report(&format!("Prefill of {}", prompt.len()), &prefills, prompt.len());
    report(&format!("Decode of {tokens}"), &decodes, tokens);
    Ok(())
}

/// The times of the prefill and of all the decode steps.
fn round(
    model: &Model,
    engines: [&dyn Engine; 2],
    prompt: &[u32],
    tokens: usize,
    turn: usize,
) -> Result<(Pair, Pair)> {
    let session = |engine| Session::new(model, engine, prompt.len() + tokens);
    let mut sessions = [session(engines[0])?, session(engines[1])?];
    let (mut prefill, mut decode, mut ids) = (Pair::default(), Pair::default(), prompt.to_vec());
    for step in 0..=tokens {
        let (times, mut chosen) = (if step == 0 { &mut prefill } else { &mut decode }, [0; 2]);
        for side in [(turn + step) % 2, (turn + step + 1) % 2] {
            let (id, timing) = sessions[side].next_token(&ids)?;
            chosen[side] = id;
            times[side].matmuls += timing.matmuls;
            times[side].total += timing.total;
        }
        ensure!(
            chosen[0] == chosen[1],
            "the two chose different tokens at step {step}: {chosen:?}"
        );
        ids = vec![chosen[0]];
    }
    Ok((prefill, decode))
}

fn report(phase: &str, rounds: &[Pair], tokens: usize) {
    let seconds_a_token = |part: fn(&Timing) -> Duration| {
        [0, 1].map(|side| {
            let mut times: Vec<_> = rounds.iter().map(|pair| part(&pair[side])).collect();
            times.sort();
            times[times.len() / 2].as_secs_f64() / tokens as f64
        })
    };
    let row = |figure: &str, [plain, ours]: [f64; 2], show: fn(f64) -> f64| {
        let gain = plain / ours;
        println!("| {phase}: {figure} | {:.1} | {:.1} | {gain:.2}× |", show(plain), show(ours));
    };
    let micros = |seconds| seconds * 1e6;
    row("tokens a second", seconds_a_token(|time| time.total), f64::recip);
    row("µs a token in matmuls", seconds_a_token(|time| time.matmuls), micros);
    row("µs a token outside matmuls", seconds_a_token(|time| time.total - time.matmuls), micros);
}
