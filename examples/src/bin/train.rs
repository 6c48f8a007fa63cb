//! Trains a model that predicts each letter from the one before it: an embedding, dropout, a linear
//! layer and cross-entropy, with AdamW in place.

use stridefuse::{DType, Graph, Program, Tensor, View};
use stridefuse_examples::Result;

const TEXT: &[u8] = b"the quick brown fox jumps over the lazy dog, and then over the other dog";
const SHAPE: [usize; 2] = [128, 32];

fn model() -> Graph {
    let graph = Graph::new();
    let [embedding, head] = ["embedding", "head"].map(|name| graph.input::<f32>(name, SHAPE));
    let text = graph.input::<u8>("text", [TEXT.len()]);
    let seed = graph.scalar::<i32>("seed");
    let dropped = graph.scalar::<f32>("dropout");

    let hidden = embedding.gather(text.slice(0, ..-1));
    let hidden = graph.random(seed, hidden.shape()).ge(dropped).select(hidden / (1.0 - dropped), 0);
    let logits = (hidden.unsqueeze(1) * head).over(-1).sum();
    let right = logits.log_softmax(-1).take_along(text.slice(0, 1..).unsqueeze(-1), -1);
    graph.output("loss", -right.over([0, 1]).mean());
    graph
}

fn adamw() -> Result<Program> {
    const RATE: f64 = 0.03;
    let graph = Graph::new();
    let step = graph.scalar::<i32>("step").to::<f32>();
    let [gradient, weight, mean, square] =
        ["gradient", "weight", "mean", "square"].map(|name| graph.input::<f32>(name, SHAPE));
    let new_mean = 0.9 * mean + 0.1 * gradient;
    let new_square = 0.99 * square + 0.01 * gradient * gradient;
    let filled = |decay: f64| 1.0 - graph.constant(DType::F32, decay).pow(step);
    let change = new_mean / filled(0.9) / ((new_square / filled(0.99)).sqrt() + 1e-8);
    graph.store(weight, weight - RATE * (change + 0.01 * weight));
    graph.store(mean, new_mean);
    graph.store(square, new_square);
    Ok(graph.compile()?)
}

/// The loss without dropout, before each step.
fn train(steps: i32) -> Result<Vec<f32>> {
    let forward = model().compile()?;
    let backward = model().gradient(&["embedding", "head"])?.compile()?;
    let adamw = adamw()?;
    // Each parameter, with AdamW's two averages.
    let mut state = Vec::new();
    for phase in [1.0, 2.0] {
        let start: Vec<_> =
            (0..SHAPE[0] * SHAPE[1]).map(|at| 0.1 * (phase * (at * at) as f32).sin()).collect();
        state.push([
            Tensor::from_slice(&start, &SHAPE)?,
            Tensor::zeros(DType::F32, &SHAPE)?,
            Tensor::zeros(DType::F32, &SHAPE)?,
        ]);
    }
    let mut losses = Vec::new();
    for step in 1..=steps {
        let mut inputs = vec![
            state[0][0].view(),
            state[1][0].view(),
            View::new(TEXT, &[TEXT.len()])?,
            View::scalar(&step),
            View::scalar(&0.0f32),
        ];
        losses.push(forward.eval(&inputs)?[0].as_slice::<f32>()?[0]);
        inputs[4] = View::scalar(&0.1f32);
        inputs.push(View::scalar(&1.0f32));
        for (gradient, parameter) in backward.eval(&inputs)?.iter().zip(&mut state) {
            adamw.run(
                &[View::scalar(&step), gradient.view()],
                &mut parameter.each_mut().map(Tensor::view_mut),
            )?;
        }
    }
    Ok(losses)
}

fn main() -> Result<()> {
    for (step, loss) in train(100)?.iter().enumerate().step_by(10) {
        println!("Step {step:2}: loss {loss:.3}");
    }
    Ok(())
}

#[test]
fn the_loss_falls_from_a_guess_to_the_entropy_of_the_pairs() -> Result<()> {
    let count =
        |start: &[u8]| TEXT.windows(2).filter(|pair| pair.starts_with(start)).count() as f32;
    let entropy = TEXT.windows(2).map(|pair| (count(&pair[..1]) / count(pair)).ln()).sum::<f32>()
        / count(&[]);
    let losses = train(100)?;
    assert!((losses[0] - 128f32.ln()).abs() < 0.05, "{losses:?}");
    assert!((entropy..entropy + 0.05).contains(&losses[99]), "{entropy}: {losses:?}");
    Ok(())
}
