//! Made-up inputs, for when there is no `--input`.

use fastrand::Rng;
use stridefuse::{DType, Element, Result, Tensor, bf16, f16};

/// Normal random floats, random bools, or integers that count up from 0 and so are fit to be
/// positions and indices.
pub fn make(dtype: DType, shape: &[usize], rng: &mut Rng) -> Result<Tensor> {
    match dtype {
        DType::F16 => filled(shape, |_| f16::from_f64(normal(rng))),
        DType::BF16 => filled(shape, |_| bf16::from_f64(normal(rng))),
        DType::F32 => filled(shape, |_| normal(rng) as f32),
        DType::F64 => filled(shape, |_| normal(rng)),
        DType::I8 => filled(shape, |index| index as i8),
        DType::I16 => filled(shape, |index| index as i16),
        DType::I32 => filled(shape, |index| index as i32),
        DType::I64 => filled(shape, |index| index as i64),
        DType::U8 => filled(shape, |index| index as u8),
        DType::U16 => filled(shape, |index| index as u16),
        DType::U32 => filled(shape, |index| index as u32),
        DType::U64 => filled(shape, |index| index as u64),
        DType::Bool => filled(shape, |_| rng.bool()),
        _ => unreachable!("a test makes every dtype"),
    }
}

fn filled<T: Element>(shape: &[usize], mut element: impl FnMut(usize) -> T) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(T::DTYPE, shape)?;
    for (index, slot) in tensor.as_mut_slice()?.iter_mut().enumerate() {
        *slot = element(index);
    }
    Ok(tensor)
}

/// By the Box-Muller transform.
fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

#[cfg(test)]
#[test]
fn floats_are_normal_and_integers_count() {
    let mut make = {
        let mut rng = Rng::with_seed(1);
        move |dtype, length| make(dtype, &[length], &mut rng).unwrap()
    };
    DType::ALL.iter().for_each(|&dtype| assert_eq!(make(dtype, 2).dtype(), dtype));
    assert_eq!(make(DType::I32, 3).to_vec::<i32>().unwrap(), [0, 1, 2]);
    let floats = make(DType::F64, 10_000).to_vec::<f64>().unwrap();
    let moment = |power| floats.iter().map(|x| x.powi(power)).sum::<f64>() / 1e4;
    assert!(moment(1).abs() < 0.05 && (moment(2) - 1.0).abs() < 0.05);
}
