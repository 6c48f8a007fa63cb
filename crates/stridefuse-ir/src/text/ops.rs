//! From an op's name and attributes to the [`Op`].

use super::arguments::Arguments;
use super::cursor::Cursor;
use super::default;
use crate::op::{
    BinaryOp, BlockFormat, Composite, Convolution, ConvolutionKind, Function, Interpolation, Like,
    NormOp, Pad, Padding, PerSpatialAxis, Pooling, PoolingKind, ReduceOp, Resize, ScanOp,
    ScatterOp, Slice, Sliding, UnaryOp, Windows,
};
use crate::rope::{Angles, Frequencies, Pairing, Rope, Rotation, SectionOrder};
use crate::{Argument, Axes, Axis, DType, Dim, Error, Literal, Op, Real, Result};
use std::sync::Arc;

type Reader = fn(&mut Arguments) -> Result<Op>;

/// Every op that is in none of the tables.
const OTHERS: &[(&str, Reader)] = &[
    ("constant", constant),
    ("select", |_| Ok(Op::Select)),
    ("fma", |_| Ok(Op::Fma)),
    ("clamp", |_| Ok(Op::Composite(Composite::Clamp))),
    ("leaky_relu", |given| {
        real(given, "slope", default::SLOPE).map(Composite::LeakyRelu).map(Op::Composite)
    }),
    ("cast", |given| given.required("to", Cursor::dtype).map(Op::Cast)),
    ("reshape", reshape),
    ("permute", |given| given.required("axes", |axes| axes.list(Cursor::axis)).map(Op::Permute)),
    ("flip", |given| given.required("axis", Cursor::axis).map(Op::Flip)),
    ("broadcast", |given| given.required("shape", Cursor::shape).map(Op::Broadcast)),
    ("slice", |given| slice(given).map(Op::Slice)),
    ("reshape_like", |_| Ok(Op::Like(Like::Reshape))),
    ("broadcast_like", |_| Ok(Op::Like(Like::Broadcast))),
    ("repeats", |_| Ok(Op::Like(Like::Repeats))),
    ("unslice", |given| slice(given).map(Like::Unslice).map(Op::Like)),
    ("part", |given| axis(given).map(Like::Part).map(Op::Like)),
    ("concat", |given| axis(given).map(Op::Concat)),
    ("iota", iota),
    ("iota_like", |given| axis(given).map(Op::IotaLike)),
    ("squeeze", |given| axis_or(given, default::SECOND_AXIS).map(Op::Squeeze)),
    ("unsqueeze", |given| axis_or(given, default::SECOND_AXIS).map(Op::Unsqueeze)),
    ("pad", pad),
    ("windows", windows),
    ("bitcast", |given| Ok(Op::Bitcast(given.optional("to", Cursor::dtype)?.unwrap_or(DType::U8)))),
    ("gather", |given| axis_or(given, default::FIRST_AXIS).map(Op::Gather)),
    ("take_along", |given| axis(given).map(Op::TakeAlong)),
    ("argsort", |given| Ok(Op::Argsort(axis(given)?, flag(given, "descending")?))),
    ("top_k", |given| Ok(Op::TopK(axis(given)?, count(given, "k", 40)?))),
    ("var", |given| {
        Ok(Op::Composite(Composite::Var(axes(given)?, real(given, "correction", Real(0.0))?)))
    }),
    ("logsumexp", |given| axes(given).map(Composite::LogSumExp).map(Op::Composite)),
    ("log_softmax", |given| axis(given).map(Composite::LogSoftmax).map(Op::Composite)),
    ("random", |given| {
        given.required("shape", Cursor::shape).map(Composite::Random).map(Op::Composite)
    }),
    ("updated", |given| axis(given).map(Composite::Updated).map(Op::Composite)),
    ("updated_rows", |given| axis(given).map(Composite::UpdatedRows).map(Op::Composite)),
    ("matmul", |_| Ok(Op::Matmul)),
    ("conv", |given| convolution(given, ConvolutionKind::Forward)),
    ("conv_transpose", |given| {
        let output_padding = per_axis(given, "output_padding", PerSpatialAxis::all(0))?;
        convolution(given, ConvolutionKind::Transposed { output_padding })
    }),
    ("conv_transpose_like", |given| convolution(given, ConvolutionKind::TransposedLike)),
    ("conv_weights", |given| convolution(given, ConvolutionKind::Weights)),
    ("max_pool", |given| pooling(given, PoolingKind::Max)),
    ("avg_pool", |given| {
        let counts_padding = flag(given, "counts_padding")?;
        pooling(given, PoolingKind::Average { counts_padding })
    }),
    ("resize", resize),
    ("quantized_linear", |given| format(given).map(Op::QuantizedLinear)),
    ("dequantize", |given| format(given).map(Composite::Dequantize).map(Op::Composite)),
    ("softmax", |given| axis(given).map(Composite::Softmax).map(Op::Composite)),
    ("attend", |_| Ok(Op::Composite(Composite::Attend))),
    ("rope", |given| rotation(given).map(Op::Rope)),
    ("rope_at", rope_at),
];

/// The op whose name is at `name`.
pub(super) fn read(name: Cursor, given: &mut Arguments) -> Result<Op> {
    let word = name.peek();
    if let Some(op) = UnaryOp::from_name(word) {
        Ok(Op::Unary(op))
    } else if let Some(op) = BinaryOp::from_name(word) {
        Ok(Op::Binary(op))
    } else if let Some(op) = ReduceOp::from_name(word) {
        Ok(Op::Reduce(op, axes(given)?))
    } else if let Some(op) = ScanOp::from_name(word) {
        axis(given).map(|axis| Op::Scan(op, axis))
    } else if let Some(op) = ScatterOp::from_name(word) {
        let usual = if op == ScatterOp::IndexAdd { default::FIRST_AXIS } else { default::AXIS };
        Ok(Op::Scatter(op, axis_or(given, usual)?))
    } else if let Some(op) = NormOp::from_name(word) {
        Ok(Op::Composite(Composite::Norm(op, real(given, "eps", default::EPS)?)))
    } else if let Some(function) = Function::from_name(word) {
        Ok(Op::Composite(Composite::Function(function)))
    } else {
        let (_, reader) =
            OTHERS.iter().find(|(other, _)| *other == word).ok_or_else(|| unknown(name))?;
        reader(given)
    }
}

fn unknown(name: Cursor) -> Error {
    let error = name.unexpected("an op");
    let word = name.peek().chars().take(32).collect::<String>().to_lowercase();
    match word.as_str() {
        "input" => return error.with_help("an input is written `x = input f32[2, n]`"),
        "store" => {
            return error.with_help(
                "a store has no value: write `store(target, value)`, then `stored(target)`",
            );
        }
        _ => {}
    }
    let known = (UnaryOp::ALL.iter().map(|op| op.name()))
        .chain(BinaryOp::ALL.iter().map(|op| op.name()))
        .chain(ReduceOp::ALL.iter().map(|op| op.name()))
        .chain(NormOp::ALL.iter().map(|op| op.name()))
        .chain(Function::ALL.iter().map(|op| op.name()))
        .chain(ScanOp::ALL.iter().map(|op| op.name()))
        .chain(ScatterOp::ALL.iter().map(|op| op.name()))
        .chain(OTHERS.iter().map(|(name, _)| *name));
    crate::suggest(error, &word, known)
}

fn axis(given: &mut Arguments) -> Result<Axis> {
    axis_or(given, default::AXIS)
}

fn axis_or(given: &mut Arguments, default: Axis) -> Result<Axis> {
    Ok(given.optional("axis", Cursor::axis)?.unwrap_or(default))
}

fn axes(given: &mut Arguments) -> Result<Axes> {
    let one = given.optional("axis", Cursor::axis)?;
    match (one, given.optional("axes", |axes| axes.list(Cursor::axis))?) {
        (Some(_), Some(_)) => Err(given.refuse("`axis` or `axes`", "both")),
        (None, Some(several)) => Ok(several.into()),
        (one, None) => Ok(smallvec::smallvec![one.unwrap_or(default::AXIS)]),
    }
}

fn count(given: &mut Arguments, name: &'static str, default: usize) -> Result<usize> {
    Ok(given.optional(name, Cursor::size)?.unwrap_or(default))
}

fn flag(given: &mut Arguments, name: &'static str) -> Result<bool> {
    Ok(given.optional(name, Cursor::flag)?.unwrap_or(false))
}

fn format(given: &mut Arguments) -> Result<BlockFormat> {
    let format = given.optional("format", |word| word.choice(BlockFormat::ALL))?;
    Ok(format.unwrap_or(BlockFormat::Q4_0))
}

/// The constant is a second operand, which a literal may also give as `value`.
fn pad(given: &mut Arguments) -> Result<Op> {
    let axis = axis_or(given, default::SECOND_AXIS)?;
    let before = count(given, "before", 0)?;
    let after = count(given, "after", 0)?;
    let mode =
        given.optional("mode", |word| word.choice(Padding::ALL))?.unwrap_or(Padding::Constant);
    let literal =
        |value: &mut Cursor| value.try_literal().ok_or_else(|| value.unexpected("a literal"));
    match (given.optional("value", literal)?, mode, given.operands.len()) {
        (value, Padding::Constant, 1) => {
            given.operands.push(Argument::Literal(value.unwrap_or(Literal::Int(0))))
        }
        (Some(_), Padding::Constant, _) => {
            return Err(given.refuse("one operand beside `value`", given.operands.len()));
        }
        (Some(value), ..) if value != Literal::Int(0) => {
            return Err(given.refuse("`mode=constant` beside `value`", mode));
        }
        _ => {}
    }
    Ok(Op::Pad(Pad { axis, before, after, mode }))
}

fn windows(given: &mut Arguments) -> Result<Op> {
    let axis = axis_or(given, default::SECOND_AXIS)?;
    Ok(Op::Windows(Windows {
        axis,
        size: count(given, "size", 3)?,
        step: count(given, "step", 1)?,
    }))
}

/// One number, or a list of them.
fn per_axis(
    given: &mut Arguments,
    name: &'static str,
    default: PerSpatialAxis,
) -> Result<PerSpatialAxis> {
    Ok(given.optional(name, numbers)?.unwrap_or(default))
}

fn numbers(value: &mut Cursor) -> Result<PerSpatialAxis> {
    if value.peek() != "[" {
        return value.size().map(PerSpatialAxis::all);
    }
    Ok(PerSpatialAxis(value.list(Cursor::size)?.into()))
}

fn sliding(given: &mut Arguments) -> Result<Sliding> {
    let usual = Sliding::default();
    let stride = per_axis(given, "stride", usual.stride)?;
    let padding = per_axis(given, "padding", usual.padding)?;
    let padding_after = per_axis(given, "padding_after", padding.clone())?;
    Ok(Sliding {
        stride,
        padding,
        padding_after,
        dilation: per_axis(given, "dilation", usual.dilation)?,
    })
}

fn convolution(given: &mut Arguments, kind: ConvolutionKind) -> Result<Op> {
    let sliding = sliding(given)?;
    Ok(Op::Convolution(Arc::new(Convolution { kind, sliding, groups: count(given, "groups", 1)? })))
}

fn pooling(given: &mut Arguments, kind: PoolingKind) -> Result<Op> {
    let size = given.required("size", numbers)?;
    Ok(Op::Composite(Composite::Pooling(Arc::new(Pooling {
        kind,
        size,
        sliding: sliding(given)?,
    }))))
}

fn resize(given: &mut Arguments) -> Result<Op> {
    let axis = axis(given)?;
    let length = given.required("length", Cursor::dim)?;
    let mode = given
        .optional("mode", |word| word.choice(Interpolation::ALL))?
        .unwrap_or(Interpolation::Nearest);
    Ok(Op::Composite(Composite::Resize(Resize { axis, length, mode })))
}

fn real(given: &mut Arguments, name: &'static str, default: Real) -> Result<Real> {
    Ok(given.optional(name, Cursor::real)?.unwrap_or(default))
}

fn constant(given: &mut Arguments) -> Result<Op> {
    let dtype = given.required("dtype", Cursor::dtype)?;
    let bits = given.optional("bits", Cursor::hexadecimal)?;
    match (&std::mem::take(&mut given.operands)[..], bits) {
        ([Argument::Literal(literal)], None) => Ok(Op::Constant(dtype, literal.bits(dtype)?)),
        ([], Some(bits)) => Ok(Op::Constant(dtype, bits)),
        _ => Err(given.refuse("either one literal or `bits`", "other arguments")),
    }
}

fn reshape(given: &mut Arguments) -> Result<Op> {
    let size = |size: &mut Cursor| if size.eat("-1") { Ok(Dim::Unknown) } else { size.dim() };
    Ok(Op::Reshape(given.required("shape", |shape| shape.list(size))?.into()))
}

fn slice(given: &mut Arguments) -> Result<Slice> {
    Ok(Slice {
        axis: given.required("axis", Cursor::axis)?,
        start: given.optional("start", Cursor::end)?,
        stop: given.optional("stop", Cursor::end)?,
        step: given.optional("step", Cursor::integer)?.unwrap_or(1),
    })
}

fn iota(given: &mut Arguments) -> Result<Op> {
    let length = given.required("length", Cursor::dim)?;
    Ok(Op::Iota(given.optional("dtype", Cursor::dtype)?.unwrap_or(default::IOTA_DTYPE), length))
}

fn rotation(given: &mut Arguments) -> Result<Rotation> {
    let pairing = given.required("pairing", |word| word.choice(Pairing::ALL)).map_err(|error| {
        error.with_help("`half` is Llama's and GPT-NeoX's, and `interleaved` is GPT-J's")
    })?;
    Ok(Rotation { pairing, start: count(given, "start", 0)?, inverse: flag(given, "inverse")? })
}

fn rope_at(given: &mut Arguments) -> Result<Op> {
    let mut rope = Rope::new(rotation(given)?, default::BASE.0);
    rope.dim = given.optional("dim", Cursor::size)?;
    let base = given.optional("base", Cursor::real)?;
    match (base, given.optional("frequencies", |list| list.list(Cursor::real))?) {
        (Some(_), Some(_)) => return Err(given.refuse("`base` or `frequencies`", "both")),
        (Some(base), None) => rope.frequencies = Frequencies::Base(base),
        (None, Some(list)) => rope.frequencies = Frequencies::Given(list),
        (None, None) => {}
    }
    rope.attention_factor = real(given, "attention_factor", rope.attention_factor)?;
    rope.angles = given.optional("angles", |word| word.choice(Angles::ALL))?.unwrap_or(rope.angles);
    let sections = given.optional("sections", |list| list.list(Cursor::size))?;
    let order = given.optional("section_order", |word| word.choice(SectionOrder::ALL))?;
    if sections.is_none() && order.is_some() {
        return Err(given.refuse("`sections` beside `section_order`", "none"));
    }
    rope.sections = sections.map(|sizes| (order.unwrap_or(SectionOrder::Chunked), sizes));
    Ok(Op::RopeAt(Arc::new(rope)))
}
