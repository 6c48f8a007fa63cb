//! Random tensors. A seed gives the same bits on every platform.

use crate::layouts::positions;
use fastrand::Rng;
use stridefuse::{DType, Layout, Port, Program, Tensor, View, bf16, f16};

/// Where float code goes wrong: zeros, ties, the ends of each range, and where `exp` leaves it.
const AWKWARD: [f64; 24] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.5,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
    f32::MAX as f64,
    f32::MIN_POSITIVE as f64,
    1e-45,
    -3e-40,
    6e-8,
    65504.0,
    2_147_483_648.0,
    -9_223_372_036_854_775_808.0,
    88.7,
    -87.5,
    -103.9,
    f64::MAX,
    f64::MIN_POSITIVE,
    -5e-324,
    709.7,
    -740.0,
];

/// What the elements of a tensor are like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values {
    /// Small and finite, so that a long row's sum is no NaN, which would hide any fault.
    Moderate,
    /// Moderate, with an awkward one now and then.
    Sprinkled,
    /// Half of them awkward, so that those meet each other.
    Awkward,
    /// Any bit pattern.
    AnyBits,
}

impl Values {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Moderate, Self::Sprinkled, Self::Awkward, Self::AnyBits];

    /// A row-major tensor of such elements.
    pub fn tensor(self, dtype: DType, shape: &[usize], rng: &mut Rng) -> Tensor {
        tensor_of_bits(dtype, shape, std::iter::repeat_with(|| self.element(dtype, rng)))
    }

    fn element(self, dtype: DType, rng: &mut Rng) -> u64 {
        let awkward = match self {
            _ if dtype == DType::Bool => return rng.bool().into(),
            Self::AnyBits => return rng.u64(..),
            Self::Moderate => false,
            Self::Sprinkled => rng.u8(..32) == 0,
            Self::Awkward => rng.bool(),
        };
        if let Some((low, high)) = dtype.integer_range() {
            let ends = [low, low + 1, high - 1, high, -1, 8 * dtype.size() as i128];
            return match awkward {
                true if rng.bool() => ends[rng.usize(..ends.len())] as u64,
                true => rng.u64(..),
                false => rng.i64(-9..=9) as u64,
            };
        }
        let float =
            if awkward { AWKWARD[rng.usize(..AWKWARD.len())] } else { 8.0 * rng.f64() - 4.0 };
        // Through f32, as `from_f64` rounds one way on some CPUs and another on others.
        match dtype {
            DType::F16 => f16::from_f32(float as f32).to_bits().into(),
            DType::BF16 => bf16::from_f32(float as f32).to_bits().into(),
            DType::F32 => (float as f32).to_bits().into(),
            DType::F64 => float.to_bits(),
            _ => stridefuse_ir::interp::narrow(dtype, (float as f32).to_bits().into()),
        }
    }
}

/// A row-major tensor of the low bytes of the first `elements`.
pub fn tensor_of_bits(
    dtype: DType,
    shape: &[usize],
    elements: impl Iterator<Item = u64>,
) -> Tensor {
    let count = shape.iter().product::<usize>();
    let size = dtype.size();
    // Each element's high bytes are overwritten by the next: a copy of a fixed size is much faster.
    let mut bytes = vec![0; count * size + 8];
    for (index, bits) in (0..count).zip(elements) {
        bytes[index * size..][..8].copy_from_slice(&bits.to_le_bytes());
    }
    Tensor::from_bytes(&bytes[..count * size], dtype, shape).unwrap()
}

/// The bits of the elements that `layout` names in `bytes`, in logical order.
pub fn bits_at(bytes: &[u8], dtype: DType, layout: &Layout) -> impl Iterator<Item = u64> {
    let size = dtype.size();
    positions(layout).map(move |position| match size {
        1 => bytes[position].into(),
        2 => u16::from_le_bytes(bytes.as_chunks().0[position]).into(),
        4 => u32::from_le_bytes(bytes.as_chunks().0[position]).into(),
        _ => u64::from_le_bytes(bytes.as_chunks().0[position]),
    })
}

/// The elements that `layout` names in `bytes`, as a row-major tensor.
pub fn gather(bytes: &[u8], dtype: DType, layout: &Layout) -> Tensor {
    tensor_of_bits(dtype, layout.shape(), bits_at(bytes, dtype, layout))
}

/// Mostly moderate numbers, with an awkward one now and then.
pub fn random_tensor(dtype: DType, shape: &[usize], rng: &mut Rng) -> Tensor {
    Values::Sprinkled.tensor(dtype, shape, rng)
}

/// An `f32` tensor of values between -0.5 and 0.5.
pub fn seeded_floats(shape: &[usize], seed: u64) -> Tensor {
    let mut rng = Rng::with_seed(seed);
    let values = Vec::from_iter((0..shape.iter().product()).map(|_| rng.f32() - 0.5));
    Tensor::from_slice(&values, shape).unwrap()
}

/// A [`random_tensor`] for each input of `program`.
pub fn random_inputs(program: &Program, dims: &[(&str, usize)], rng: &mut Rng) -> Vec<Tensor> {
    let inputs = program.inputs().iter().zip(program.shapes(dims).unwrap().inputs);
    inputs.map(|(port, shape)| random_tensor(port.dtype(), &shape, rng)).collect()
}

/// Zeros for the inputs and for the targets of `program`.
pub fn zeros(program: &Program, dims: &[(&str, usize)]) -> (Vec<Tensor>, Vec<Tensor>) {
    let all = |ports: &[Port], shapes: Vec<Vec<usize>>| {
        let zeros =
            |(port, shape): (&Port, Vec<usize>)| Tensor::zeros(port.dtype(), &shape).unwrap();
        ports.iter().zip(shapes).map(zeros).collect()
    };
    let shapes = program.shapes(dims).unwrap();
    (all(program.inputs(), shapes.inputs), all(program.targets(), shapes.targets))
}

/// Each tensor as an input.
pub fn views(tensors: &[Tensor]) -> Vec<View<'_>> {
    tensors.iter().map(Tensor::view).collect()
}

/// The elements in logical order, with one NaN for all.
pub fn comparable_bits(tensor: &Tensor) -> impl Iterator<Item = u64> {
    let infinity = match tensor.dtype() {
        DType::F16 => 0x7c00,
        DType::BF16 => 0x7f80,
        DType::F8E4M3 => 0x7e,
        DType::F8E5M2 => 0x7c,
        DType::F32 => f32::INFINITY.to_bits().into(),
        DType::F64 => f64::INFINITY.to_bits(),
        _ => u64::MAX,
    };
    let magnitude = u64::MAX >> (65 - 8 * tensor.dtype().size());
    bits_at(tensor.as_bytes(), tensor.dtype(), tensor.layout())
        .map(move |bits| if bits & magnitude > infinity { magnitude } else { bits })
}

/// Asserts that the tensors are equal bit for bit, NaNs' signs and payloads aside.
#[track_caller]
pub fn assert_same_bits(found: &[Tensor], expected: &[Tensor]) {
    assert_eq!(found.len(), expected.len());
    for (output, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
        if found.layout() == expected.layout() && found.as_bytes() == expected.as_bytes() {
            continue;
        }
        let pairs = comparable_bits(found).zip(comparable_bits(expected));
        for (index, (found, expected)) in pairs.enumerate() {
            assert!(found == expected, "output {output}[{index}]: {found:#x} for {expected:#x}");
        }
    }
}
