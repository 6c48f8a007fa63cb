//! Draws the next token.

use anyhow::{Result, ensure};
use stridefuse::{Graph, Program, View};

#[derive(clap::Args, Clone, Copy)]
pub struct Sampling {
    /// How freely tokens are drawn. At 0 the likeliest is taken.
    #[arg(long, default_value_t = 0.0)]
    temperature: f64,
    /// Draw among so many of the likeliest tokens.
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(1..))]
    top_k: u32,
    /// Of those, draw among the fewest that have this much probability together.
    #[arg(long, default_value_t = 0.95)]
    top_p: f64,
    /// The same seed gives the same text.
    #[arg(long, default_value_t = 0)]
    seed: u32,
}

pub const GREEDY: Sampling = Sampling { temperature: 0.0, top_k: 1, top_p: 1.0, seed: 0 };

impl Sampling {
    /// Whether the likeliest token is always taken.
    pub fn is_greedy(self) -> bool {
        self.temperature == 0.0
    }
}

pub struct Sampler {
    program: Program,
    /// The seed, and below it the number of draws so far.
    key: u64,
}

impl Sampler {
    pub fn new(
        Sampling { temperature, top_k, top_p, seed }: Sampling,
        vocabulary: usize,
    ) -> Result<Self> {
        ensure!(temperature >= 0.0, "expected a temperature of 0 or more, found {temperature}");
        ensure!(top_p > 0.0 && top_p <= 1.0, "expected a top-p above 0 and up to 1, found {top_p}");
        let graph = Graph::new();
        let logits = graph.input::<f32>("logits", ["vocabulary"]);
        let key = graph.scalar::<u64>("key");
        let token = if temperature == 0.0 {
            logits.over(0).argmax()
        } else {
            let best = logits.top_k(vocabulary.min(top_k as usize), 0);
            let weights = (logits.gather(best) / temperature).softmax(0);
            let sums = (weights.cumsum(0) - weights).lt(top_p).select(weights, 0).cumsum(0);
            best.gather(sums.gt(graph.random(key, ()) * sums.slice(0, -1..)).over(0).argmax())
        };
        graph.output("token", token.to::<u32>());
        Ok(Self { program: graph.compile()?, key: u64::from(seed) << 32 })
    }

    pub fn draw(&mut self, logits: &[f32]) -> Result<u32> {
        self.key += 1;
        let inputs = [View::new(logits, &[logits.len()])?, View::scalar(&self.key)];
        Ok(self.program.eval(&inputs)?[0].as_slice()?[0])
    }
}

#[test]
fn tokens_are_drawn_by_their_probabilities_among_the_likeliest() -> Result<()> {
    let logits = [0.1f32, 0.5, 0.15, 0.25].map(|probability| 2.0 * probability.ln());
    for (top_k, top_p, shares) in [
        (9, 1.0, [0.1, 0.5, 0.15, 0.25]),
        (3, 1.0, [0.0, 0.556, 0.167, 0.278]),
        (9, 0.7, [0.0, 0.667, 0.0, 0.333]),
    ] {
        let mut sampler = Sampler::new(Sampling { temperature: 2.0, top_k, top_p, seed: 1 }, 4)?;
        let mut found = [0.0f64; 4];
        for _ in 0..2000 {
            found[sampler.draw(&logits)? as usize] += 1.0 / 2000.0;
        }
        let is_near = |(found, share): (&f64, f64)| (found - share).abs() <= 0.1 * share.sqrt();
        assert!(found.iter().zip(shares).all(is_near), "{found:?}");
    }
    Ok(())
}
