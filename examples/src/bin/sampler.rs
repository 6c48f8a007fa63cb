//! Draws the next token from logits, with a repetition penalty, a temperature, top-k and top-p.

use stridefuse::{Graph, Program, View};
use stridefuse_examples::Result;

const PENALTY: f64 = 1.3;
const TEMPERATURE: f64 = 0.8;
const TOP_K: usize = 40;
const TOP_P: f64 = 0.9;

fn sampler() -> Result<Program> {
    let graph = Graph::new();
    let logits = graph.input::<f32>("logits", ["vocabulary"]);
    let seen = graph.input::<u32>("seen", ["tokens"]);
    let seed = graph.scalar::<u64>("seed");

    let old = logits.gather(seen);
    let logits = logits.scatter(seen, old.gt(0).select(old / PENALTY, old * PENALTY), 0);
    let best = logits.top_k(TOP_K, 0);
    let weights = (logits.gather(best) / TEMPERATURE).softmax(0);
    // A token stays if those before it come to less than `TOP_P`.
    let sums = (weights.cumsum(0) - weights).lt(TOP_P).select(weights, 0).cumsum(0);
    let drawn = graph.random(seed, ()) * sums.slice(0, -1..);
    graph.output("token", best.gather(sums.gt(drawn).over(0).argmax()));
    Ok(graph.compile()?)
}

fn draw(sampler: &Program, logits: &[f32], seen: &[u32], seed: u64) -> Result<usize> {
    let inputs =
        [View::new(logits, &[logits.len()])?, View::new(seen, &[seen.len()])?, View::scalar(&seed)];
    Ok(sampler.eval(&inputs)?[0].as_slice::<i64>()?[0] as usize)
}

fn made_up_logits(count: u32) -> Vec<f32> {
    (0..count).map(|token| 9.0 * (token as f32).sin() * (0.37 * token as f32).cos()).collect()
}

fn main() -> Result<()> {
    let sampler = sampler()?;
    let logits = made_up_logits(151_936);
    let mut seen = Vec::new();
    for seed in 0..12 {
        seen.push(draw(&sampler, &logits, &seen, seed)? as u32);
    }
    println!("Tokens: {seen:?}");
    Ok(())
}

#[test]
fn draws_each_token_as_often_as_a_sort_says() -> Result<()> {
    const DRAWS: u64 = 20_000;
    let sampler = sampler()?;
    let logits = made_up_logits(100);
    let seen = [17, 33, 17, 4];
    let weight = |token: usize| {
        let logit = f64::from(logits[token]);
        let penalty =
            if seen.contains(&(token as u32)) { PENALTY.powf(logit.signum()) } else { 1.0 };
        (logit / penalty / TEMPERATURE).exp()
    };
    let mut tokens: Vec<_> = (0..logits.len()).collect();
    tokens.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    let total = |count: usize| tokens[..count].iter().map(|&token| weight(token)).sum::<f64>();
    let kept = (0..TOP_K).filter(|&before| total(before) < TOP_P * total(TOP_K)).count();
    assert!((3..TOP_K).contains(&kept), "{kept}");

    let mut counts = vec![0.0; logits.len()];
    for seed in 0..DRAWS {
        counts[draw(&sampler, &logits, &seen, seed)?] += 1.0;
    }
    for (rank, &token) in tokens.iter().enumerate() {
        let expected = if rank < kept { DRAWS as f64 * weight(token) / total(kept) } else { 0.0 };
        assert!(
            (counts[token] - expected).abs() <= 4.0 * expected.sqrt(),
            "token {token}: {} for {expected}",
            counts[token]
        );
    }
    Ok(())
}
