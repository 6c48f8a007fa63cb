//! Made-up inputs, for when there is no `--input`.

use fastrand::Rng;
use stridefuse::{DType, Element, Graph, Result, Tensor, bf16, f16};

/// The data is the same in every run, so that a failing check can be repeated.
const SEED: u64 = 0;
/// Random data repeats after this many elements, as drawing gigabytes would take a minute. It is
/// prime, so that rows do not repeat.
const PERIOD: usize = 1_048_573;

/// Fills with normal random floats, random bools, or the `integer` for each index.
pub fn fill<'a>(
    mut tensors: impl Iterator<Item = &'a mut Tensor>,
    integer: fn(usize) -> usize,
) -> Result<()> {
    let rng = &mut Rng::with_seed(SEED);
    tensors.try_for_each(|tensor| match tensor.dtype() {
        DType::F16 => draw(tensor, || f16::from_f64(normal(rng))),
        DType::BF16 => draw(tensor, || bf16::from_f64(normal(rng))),
        DType::F32 => draw(tensor, || normal(rng) as f32),
        DType::F64 => draw(tensor, || normal(rng)),
        DType::Bool => draw(tensor, || rng.bool()),
        DType::I8 => count(tensor, |index| integer(index) as i8),
        DType::I16 => count(tensor, |index| integer(index) as i16),
        DType::I32 => count(tensor, |index| integer(index) as i32),
        DType::I64 => count(tensor, |index| integer(index) as i64),
        DType::U8 => count(tensor, |index| integer(index) as u8),
        DType::U16 => count(tensor, |index| integer(index) as u16),
        DType::U32 => count(tensor, |index| integer(index) as u32),
        DType::U64 => count(tensor, |index| integer(index) as u64),
        // The 8-bit floats have no Rust type, so a graph rounds to them.
        dtype => {
            let mut wide = Tensor::zeros(DType::F32, &[tensor.layout().len()])?;
            draw(&mut wide, || normal(rng) as f32)?;
            let graph = Graph::new();
            graph.output("y", graph.input::<f32>("x", ["n"]).cast(dtype).reshape(tensor.shape()));
            graph.compile()?.run(&[wide.view()], &mut [tensor.view_mut()])
        }
    })
}

fn draw<T: Element>(tensor: &mut Tensor, element: impl FnMut() -> T) -> Result<()> {
    let mut periods = tensor.as_mut_slice()?.chunks_mut(PERIOD);
    let first = periods.next().unwrap_or_default();
    first.fill_with(element);
    periods.for_each(|period| period.copy_from_slice(&first[..period.len()]));
    Ok(())
}

fn count<T: Element>(tensor: &mut Tensor, element: impl Fn(usize) -> T) -> Result<()> {
    tensor.as_mut_slice()?.iter_mut().enumerate().for_each(|(index, slot)| *slot = element(index));
    Ok(())
}

/// By the Box-Muller transform.
fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

#[cfg(test)]
#[test]
fn floats_are_normal_and_integers_count() {
    let make = |dtype, length| {
        let mut tensor = Tensor::zeros(dtype, &[length]).unwrap();
        fill([&mut tensor].into_iter(), |index| index).unwrap();
        tensor
    };
    for &dtype in DType::ALL {
        assert!(make(dtype, 16).as_bytes().iter().any(|&byte| byte != 0), "{dtype}");
    }
    assert_eq!(make(DType::I32, 3).to_vec::<i32>().unwrap(), [0, 1, 2]);
    let floats = make(DType::F64, PERIOD + 10_000).to_vec::<f64>().unwrap();
    let moment = |power| floats[PERIOD..].iter().map(|x| x.powi(power)).sum::<f64>() / 1e4;
    assert!(moment(1).abs() < 0.05 && (moment(2) - 1.0).abs() < 0.05);
}
