//! Random tensors.

use fastrand::Rng;
use stridefuse::{DType, Layout, Program, Tensor, View, bf16, f16};

/// Where float code goes wrong: zeros, the ends of each range, and where `exp` leaves it.
const AWKWARD: [f32; 14] = [
    0.0,
    -0.0,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
    f32::MAX,
    f32::MIN_POSITIVE,
    1e-45,
    -3e-40,
    6e-8,
    65504.0,
    88.7,
    -87.5,
    -103.9,
];

/// Mostly moderate numbers, with an awkward one now and then.
pub fn random_tensor(dtype: DType, shape: &[usize], rng: &mut Rng) -> Tensor {
    let mut bytes = Vec::new();
    for _ in 0..shape.iter().product() {
        let awkward = rng.u8(..32) == 0;
        let float = if awkward {
            AWKWARD[rng.usize(..AWKWARD.len())].into()
        } else {
            8.0 * rng.f64() - 4.0
        };
        let bits = match dtype {
            DType::F16 => f16::from_f64(float).to_bits().into(),
            DType::BF16 => bf16::from_f64(float).to_bits().into(),
            DType::F32 => (float as f32).to_bits().into(),
            DType::F64 => float.to_bits(),
            DType::Bool => rng.bool().into(),
            _ if awkward => rng.u64(..),
            _ => rng.i64(-9..=9) as u64,
        };
        bytes.extend(&bits.to_le_bytes()[..dtype.size()]);
    }
    Tensor::from_bytes(&bytes, dtype, shape).unwrap()
}

/// A tensor for each input of `program`. Some repeat along an axis, so that they can be passed
/// with a stride of 0.
pub fn random_inputs(program: &Program, dims: &[(&str, usize)], rng: &mut Rng) -> Vec<Tensor> {
    let shapes = program.shapes(dims).unwrap().inputs;
    let input = |(dtype, shape): (DType, &Vec<usize>)| {
        let stored: Vec<_> =
            shape.iter().map(|&size| if rng.u8(..8) == 0 { 1 } else { size }).collect();
        let repeated = Layout::contiguous(&stored).unwrap().broadcast(shape).unwrap();
        gather(&random_tensor(dtype, &stored, rng), &repeated)
    };
    program.inputs().iter().map(|port| port.dtype()).zip(&shapes).map(input).collect()
}

/// The elements of `buffer` that `layout` names, as a row-major tensor.
pub fn gather(buffer: &Tensor, layout: &Layout) -> Tensor {
    let (size, bytes) = (buffer.dtype().size(), buffer.as_bytes());
    let elements = layout.positions().flat_map(|position| &bytes[position * size..][..size]);
    Tensor::from_bytes(&elements.copied().collect::<Vec<_>>(), buffer.dtype(), layout.shape())
        .unwrap()
}

/// Each tensor as an input.
pub fn views(tensors: &[Tensor]) -> Vec<View<'_>> {
    tensors.iter().map(Tensor::view).collect()
}
