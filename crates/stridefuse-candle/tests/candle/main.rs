//! The crate as its users see it, against candle's own results.

mod calls;
mod gradients;
mod locks;
mod ops;
mod released_0_1;

use candle_core::{DType, Device, Shape, Tensor};

/// Uniform in [-1, 1).
fn random(seed: u64, shape: impl Into<Shape>) -> Tensor {
    let shape = shape.into();
    let mut rng = fastrand::Rng::with_seed(seed);
    let values = (0..shape.elem_count()).map(|_| rng.f32() * 2.0 - 1.0).collect();
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap()
}

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

#[track_caller]
fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!((found.dims(), found.dtype()), (expected.dims(), expected.dtype()));
    for (found, expected) in values(found).into_iter().zip(values(expected)) {
        let bound = tolerance * expected.abs().max(1.0);
        assert!((found - expected).abs() <= bound, "{found} is not {expected}");
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: candle_core::Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}
