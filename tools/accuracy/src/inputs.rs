//! Operands at which a function is likely to go wrong.

use crate::Function;
use fastrand::Rng;
use std::f64::consts::{FRAC_PI_4, LN_2, SQRT_2};
use stridefuse::DType;

/// `x` rounded to `dtype`, and moved by some ULP.
fn nudged(dtype: DType, x: f64, ulps: i32) -> f64 {
    match dtype {
        DType::F64 => f64::from_bits(x.to_bits().wrapping_add_signed(ulps.into())),
        _ => f32::from_bits((x as f32).to_bits().wrapping_add_signed(ulps)).into(),
    }
}

/// The least subnormal, the least normal and the greatest finite number.
pub(crate) fn limits(dtype: DType) -> [f64; 3] {
    match dtype {
        DType::F64 => [f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX],
        _ => [f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX].map(f64::from),
    }
}

/// Zeros, infinities, NaN, the ends of the format and of each function's range, and their
/// neighbours. A binary function gets every pair.
pub fn special(function: &Function, dtype: DType) -> Vec<[f64; 2]> {
    let limits = limits(dtype);
    // The last is the `f64` that is nearest to a multiple of π/2.
    let mut values =
        vec![0.0, 0.5, 1.0, 2.0, 3.0, f64::INFINITY, 6381956970095103.0 * 2f64.powi(797)];
    values.extend([23, 24, 31, 32, 52, 53, 63, 64].map(|power| 2f64.powi(power)));
    values.extend(limits.into_iter().flat_map(|x| [x, x.ln(), x.log2(), x.ln() + LN_2]));
    let near = values.into_iter().flat_map(|x| [-1, 0, 1].map(|ulps| nudged(dtype, x, ulps)));
    let values: Vec<_> = near.chain([f64::NAN]).flat_map(|x| [x, -x]).collect();
    let seconds = if function.is_unary() { &[0.0][..] } else { &values };
    values.iter().flat_map(|&a| seconds.iter().map(move |&b| [a, b])).collect()
}

fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * random.f64()
}

/// A point at which implementations tend to change branch or to reduce differently.
fn seam(random: &mut Rng) -> f64 {
    let bits = random.u32(1..40);
    let count = random.u64(1..1 << bits) as f64;
    match random.u8(..6) {
        0 => count * FRAC_PI_4,
        1 => f64::from(random.u32(1..2200)) * LN_2 / 2.0,
        2 => f64::from(random.u32(1..640)) / 16.0,
        3 => f64::from(random.u32(1..200)) / 20.0,
        4 => SQRT_2 * 2f64.powi(random.i32(-4..4)) - f64::from(random.u8(..2)),
        _ => 2f64.powi(random.i32(-64..64)),
    }
}

fn operand(random: &mut Rng, dtype: DType) -> f64 {
    let [least, _, greatest] = limits(dtype);
    let magnitude = match random.u8(..8) {
        0 => between(random, least.log2(), greatest.log2()).exp2(),
        1 => between(random, -30.0, 30.0).exp2(),
        2 => between(random, 0.0, -1.1 * least.log2()),
        3 => between(random, 0.0, 40.0),
        4 => between(random, 0.0, 4.0),
        5 => random.f64(),
        6 => 1.0 + between(random, -1.0, 1.0) * between(random, -50.0, 0.0).exp2(),
        _ => seam(random),
    };
    let reach = 1 << random.u8(..12);
    let magnitude = nudged(dtype, magnitude, random.i32(-reach..=reach));
    if random.bool() { magnitude } else { -magnitude }
}

/// Operands from all over the format, from the usual ranges, and from around the seams.
pub fn random(function: &Function, dtype: DType, seed: u64, count: usize) -> Vec<[f64; 2]> {
    let random = &mut Rng::with_seed(seed);
    let [least, _, greatest] = limits(dtype);
    let pair = |_| {
        let a = operand(random, dtype);
        let b = operand(random, dtype);
        let (a, b) = match (function.name, random.u8(..4)) {
            // Independent operands mostly overflow or underflow.
            ("pow", 0 | 1) => {
                (a.abs(), between(random, least.ln() - 1.0, greatest.ln() + 1.0) / a.abs().ln())
            }
            ("pow", 2) => (a, b.round()),
            ("atan2", 0 | 1) => (a * b, b),
            _ => (a, b),
        };
        [a, b].map(|x| nudged(dtype, x, 0))
    };
    (0..count).map(pair).collect()
}
