//! The rules for matrix products and blocks.

use super::size::Size;
use super::{Value, Writer};
use stridefuse::{BlockFormat, DType};

/// Around the sides of register tiles and strips.
const SIDES: &[usize] = &[1, 1, 2, 3, 4, 5, 7, 8, 12, 13, 16, 17, 31, 33, 64, 65, 100, 130, 200];

/// How many products may go into each element that a value may have. The interpreter is slow.
const DEPTH: usize = 64;

fn is_affordable(graph: &Writer, result: &[Size], inner: Size) -> bool {
    graph.fits(result)
        && graph.fits(&[result, &[inner.map(|inner| inner.div_ceil(DEPTH))]].concat())
}

/// An input that holds `[batch.., rows, columns]`, as that or as its transpose.
fn matrices(graph: &mut Writer, dtype: DType, shape: &[Size]) -> Value {
    let rank = shape.len();
    if rank < 2 || graph.rng.bool() {
        return graph.input(dtype, shape);
    }
    let order: Vec<_> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    let stored = graph.input(dtype, &Vec::from_iter(order.iter().map(|&axis| shape[axis])));
    graph.define(dtype, shape, format!("permute({stored}, axes={order:?})"))
}

/// A dtype that `dtype` can be multiplied by, and that of their product.
pub fn dtypes_beside(graph: &mut Writer, dtype: DType) -> Option<(DType, DType)> {
    use DType::{BF16, F16, F32, I8, I32, U8};
    match dtype {
        F32 => Some((graph.pick(&[F32, F32, BF16, F16]), F32)),
        F16 | BF16 => Some(graph.pick(&[(dtype, dtype), (F32, F32)])),
        I8 | U8 => Some((graph.pick(&[I8, U8]), I32)),
        _ => dtype.is_float().then_some((dtype, dtype)),
    }
}

/// `x` times new weights, which stand on either side.
pub fn matmul(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (other, dtype) = dtypes_beside(graph, x.dtype)?;
    let (batch, last_axes) = Some(x.shape.split_at(x.shape.len().saturating_sub(2)))
        .filter(|(_, last_axes)| !last_axes.is_empty())?;
    let is_left = !graph.one_in(4);
    let side = Size::fixed(graph.pick(SIDES));
    let (inner, kept) = if is_left { last_axes.split_last() } else { last_axes.split_first() }
        .map(|(inner, kept)| (*inner, kept))?;
    let added = if graph.one_in(8) { &[][..] } else { &[side] };
    let other_batch =
        if added.is_empty() || graph.rng.bool() { Vec::new() } else { graph.narrower(batch) };
    let (shape, result) = match is_left {
        true => ([&other_batch, &[inner][..], added].concat(), [batch, kept, added].concat()),
        false => ([&other_batch, added, &[inner]].concat(), [batch, added, kept].concat()),
    };
    if !graph.fits(&shape) || !is_affordable(graph, &result, inner) {
        return None;
    }
    let mut weights = matrices(graph, other, &shape);
    if graph.one_in(5) {
        weights = graph.define(other, &shape, format!("abs({weights})"));
    }
    let (a, b) = if is_left { (x, &weights) } else { (&weights, x) };
    Some(graph.define(dtype, &result, format!("matmul({a}, {b})")))
}

/// `x` as queries. The keys and the values may each serve several heads.
pub fn attention(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (&width, rows) =
        x.shape.split_last().filter(|(_, rows)| x.dtype.is_float() && !rows.is_empty())?;
    let length = Size::fixed(graph.pick(SIDES));
    let batch = graph.narrower(&rows[..rows.len() - 1]);
    let scores = [rows, &[length]].concat();
    let shapes = [[width, length], [length, width]];
    let [keys, values] = shapes.map(|last_axes| [&batch, &last_axes[..]].concat());
    if !graph.fits(&keys) || !is_affordable(graph, &scores, width) {
        return None;
    }
    let [keys, values] = [keys, values].map(|shape| matrices(graph, x.dtype, &shape));
    let raw = graph.define(x.dtype, &scores, format!("matmul({x}, {keys})"));
    let weights = graph.define(x.dtype, &scores, format!("softmax({raw})"));
    Some(graph.define(x.dtype, &x.shape, format!("matmul({weights}, {values})")))
}

/// `x`, padded to whole blocks, times quantized weights in one way or the other.
pub fn blocks(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (&length, rows) =
        x.shape.split_last().filter(|(length, _)| length.is_fixed() && x.dtype.is_float())?;
    let format = graph.pick(BlockFormat::ALL);
    let side = Size::fixed(graph.pick(SIDES));
    let count = length.most().div_ceil(format.elements()) + graph.pick(&[0, 0, 1, 2]);
    let [inner, bytes] = [format.elements(), format.bytes()].map(|each| Size::fixed(count * each));
    let padded = [rows, &[inner]].concat();
    let result = [rows, &[side]].concat();
    if !graph.fits(&padded) || !graph.fits(&[side, bytes]) || !is_affordable(graph, &result, inner)
    {
        return None;
    }
    let wide = graph.define(DType::F32, &x.shape, format!("cast({x}, to=f32)"));
    let more = inner.most() - length.most();
    let x =
        graph.define(DType::F32, &padded, format!("pad({wide}, axis=-1, after={more}, value=0.3)"));
    let mut blocks = graph.input(DType::U8, &[side, bytes]);
    if graph.one_in(3) {
        // Folding packs the blocks that a graph computes.
        blocks = graph.define(DType::U8, &[side, bytes], format!("max({blocks}, 1)"));
    }
    if !graph.one_in(3) || !graph.fits(&[side, inner]) {
        return Some(graph.define(
            DType::F32,
            &result,
            format!("quantized_linear({x}, {blocks}, format={format})"),
        ));
    }
    let weights =
        graph.define(DType::F32, &[side, inner], format!("dequantize({blocks}, format={format})"));
    let turned =
        graph.define(DType::F32, &[inner, side], format!("permute({weights}, axes=[1, 0])"));
    Some(graph.define(DType::F32, &result, format!("matmul({x}, {turned})")))
}
