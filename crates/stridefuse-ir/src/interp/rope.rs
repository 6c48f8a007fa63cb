//! Rotary position embeddings.

use super::array::{Array, tabulate};
use super::convert::{cast, float, float_bits, round};
use super::estimate::{Estimate, Precision};
use crate::memory::collect;
use crate::rope::{Angles, Pairing, Rope, Rotation};
use crate::{DType, Extents, Result};

/// Calls `emit` with the position of each rotated element of `x`, and with the element's two
/// terms: a channel and the cos or sin that multiplies it.
fn rotate(
    rotation: &Rotation,
    x: &Array,
    [cos, sin]: [&Array; 2],
    mut emit: impl FnMut(usize, [(f64, f64); 2]),
) -> Result<()> {
    let last = x.shape.len() - 1;
    let channels = x.shape[last];
    let pairs = cos.shape[cos.shape.len() - 1];
    let shape = [&x.shape[..last], &[pairs]].concat();
    let tables = [cos.spread(&shape)?, sin.spread(&shape)?];
    for (entry, (&cos, &sin)) in tables[0].iter().zip(&*tables[1]).enumerate() {
        let origin = entry / pairs * channels + rotation.start;
        let pair = entry % pairs;
        let (first, second) = match rotation.pairing {
            Pairing::Half => (origin + pair, origin + pair + pairs),
            Pairing::Interleaved => (origin + 2 * pair, origin + 2 * pair + 1),
        };
        let cos = float(x.dtype, cos);
        let sin = float(x.dtype, sin);
        let sin = if rotation.inverse { -sin } else { sin };
        let a = x.float(first);
        let b = x.float(second);
        emit(first, [(a, cos), (b, -sin)]);
        emit(second, [(a, sin), (b, cos)]);
    }
    Ok(())
}

pub(super) fn with_tables(
    rotation: &Rotation,
    x: &Array,
    cos: &Array,
    sin: &Array,
) -> Result<Vec<u64>> {
    let mut bits = collect(x.bits.iter().copied())?;
    rotate(rotation, x, [cos, sin], |at, terms| {
        let [p, q] = terms.map(|(channel, entry)| round(x.dtype, channel * entry));
        bits[at] = float_bits(x.dtype, p + q);
    })?;
    Ok(bits)
}

pub(super) fn at_positions(rope: &Rope, x: &Array, positions: &Array) -> Result<Vec<Estimate>> {
    let Precision { unit, tiny, max, .. } = Precision::of(x.dtype);
    let dim = rope.rotated(x.shape.last().copied()).unwrap_or_default();
    let table = |function| table(rope, dim, positions, x.dtype, function);
    let mut results = collect((0..x.bits.len()).map(|at| Estimate::new(x.float(at), 0.0)))?;
    rotate(&rope.rotation, x, [&table(libm::cos)?, &table(libm::sin)?], |at, terms| {
        let [p, q] = terms.map(|(channel, entry)| round(x.dtype, channel * entry));
        // A table entry may be off by 2 ULP and a rounding. Both sides round each product and sum.
        let errors = terms.map(|(channel, entry)| {
            (10.0 * unit * entry.abs() + 2.0 * tiny) * channel.abs() + tiny
        });
        let near_overflow = terms.iter().zip(errors).any(|((channel, entry), error)| {
            channel.is_finite() && (channel * entry).abs() + error > max
        });
        results[at] = match near_overflow {
            true => Estimate::unbounded(p + q),
            false => Estimate::new(p + q, errors[0] + errors[1]),
        };
    })?;
    Ok(results)
}

/// The table of cos or sin: the axes of one stream of `positions`, then one entry for each pair.
fn table(
    rope: &Rope,
    dim: usize,
    positions: &Array,
    dtype: DType,
    function: fn(f64) -> f64,
) -> Result<Array> {
    let frequencies = rope.pair_frequencies(dim);
    let streams = rope.pair_streams();
    let mut shape = Extents::from_slice(&positions.shape[rope.sections.is_some().into()..]);
    let per_stream = shape.iter().product();
    shape.push(dim / 2);
    let precision = match rope.angles {
        Angles::Exact => DType::F64,
        Angles::F32 => DType::F32,
    };
    let bits = tabulate(&[per_stream, dim / 2], |index| {
        let stream = streams.get(index[1]).copied().unwrap_or(0);
        let position =
            cast(positions.dtype, precision, positions.bits[stream * per_stream + index[0]]);
        let angle = float(precision, position) * round(precision, frequencies[index[1]]);
        float_bits(dtype, rope.attention_factor.0 * function(round(precision, angle)))
    })?;
    Ok(Array { dtype, shape, bits })
}
