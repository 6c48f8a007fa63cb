//! The error of long dot products in f32.

use crate::Outcome;
use stridefuse::{Backend, Graph, Options, View};

/// The relative error that a sum of positive terms keeps to.
pub const BOUND: f64 = 1e-5;
const SEEDS: u64 = 8;

/// The worst relative error of a dot product of two vectors of uniform numbers in [0, 1).
///
/// # Errors
/// If the back end cannot run here.
pub fn worst_error(length: usize, backend: Backend) -> Outcome<f64> {
    let graph = Graph::new();
    let a = graph.input::<f32>("a", [length]);
    let b = graph.input::<f32>("b", [length]);
    graph.output("dot", a.matmul(b));
    let program = graph.compile_with(Options::new().backend(backend))?;

    let mut worst: f64 = 0.0;
    for seed in 0..SEEDS {
        let mut rng = fastrand::Rng::with_seed(seed);
        let a: Vec<f32> = (0..length).map(|_| rng.f32()).collect();
        let b: Vec<f32> = (0..length).map(|_| rng.f32()).collect();
        let truth: f64 = a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
        let outputs = program.eval(&[View::new(&a, &[length])?, View::new(&b, &[length])?])?;
        let found = f64::from(outputs[0].as_slice::<f32>()?[0]);
        worst = worst.max((found / truth - 1.0).abs());
    }
    Ok(worst)
}
