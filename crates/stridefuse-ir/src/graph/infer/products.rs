//! The dtype and shape rules of products.

use super::shapes::{broadcast, misfit};
use crate::op::BlockFormat;
use crate::{DType, Dim, Error, ErrorKind, List, Result, Shape};

fn refuse(expected: &str, found: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::DType, expected, found)
}

pub(super) fn matmul_dtype(a: DType, b: DType) -> Result<DType> {
    use DType::{BF16, F16, F32, F64, I8, I32, U8};
    match (a, b) {
        (F16 | BF16 | F32 | F64, _) if a == b => Ok(a),
        (F32, F16 | BF16) | (F16 | BF16, F32) => Ok(F32),
        (I8 | U8, I8 | U8) => Ok(I32),
        _ => {
            let expected = "floats of one dtype, f32 beside f16 or bf16, or i8 and u8 in any pair";
            Err(refuse(expected, format_args!("{a} and {b}")).with_help("convert one with `cast`"))
        }
    }
}

/// That of `dequantize`, and with an `x` that of `quantized_linear`.
pub(super) fn blocks_dtype(x: Option<DType>, blocks: DType) -> Result<DType> {
    match (x, blocks) {
        (None | Some(DType::F32), DType::U8) => Ok(DType::F32),
        (Some(x), DType::U8) => {
            Err(refuse("f32 beside the blocks", x).with_help("convert it with `cast`"))
        }
        _ => Err(refuse("blocks of u8", blocks).with_help("`bitcast` gives the bytes of a value")),
    }
}

pub(super) fn matmul(a: &[Dim], b: &[Dim]) -> Result<Shape> {
    let both = || format!("{} and {}", List(a), List(b));
    if a.is_empty() || b.is_empty() {
        return Err(
            misfit("operands with at least one axis", both()).with_help("`mul` takes scalars")
        );
    }
    let (a_batch, a) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b) = b.split_at(b.len().saturating_sub(2));
    if a[a.len() - 1].differs_from(&b[0]) {
        let error = misfit("as many columns on the left as rows on the right", both());
        return Err(error.with_help("weights that are stored as [out, in] need a `permute`"));
    }
    let batch = broadcast(a_batch, b_batch)
        .map_err(|_| misfit("batch axes that broadcast together", both()))?;
    Ok(batch.iter().chain(&a[..a.len() - 1]).chain(&b[1..]).cloned().collect())
}

pub(super) fn attend(scores: &[Dim], values: &[Dim]) -> Result<Shape> {
    if scores.len() < 2 || values.len() < 2 {
        let found = format!("{} and {}", List(scores), List(values));
        return Err(misfit("scores and values with at least two axes", found));
    }
    matmul(scores, values)
}

pub(super) fn dequantize(blocks: &[Dim], format: BlockFormat) -> Result<Shape> {
    let count = blocks.last().map(|bytes| (bytes, bytes.over(&Dim::Fixed(format.bytes()))));
    let length = match count {
        Some((_, Some(count))) => count.times(&Dim::Fixed(format.elements())),
        Some((bytes, None)) if bytes.fixed().is_none() => Dim::Unknown,
        _ => {
            let expected =
                format!("a last axis of whole {format} blocks, of {} bytes each", format.bytes());
            return Err(misfit(expected, List(blocks)));
        }
    };
    Ok(blocks[..blocks.len() - 1].iter().cloned().chain([length]).collect())
}

pub(super) fn quantized_linear(x: &[Dim], blocks: &[Dim], format: BlockFormat) -> Result<Shape> {
    let [out, inner] = &dequantize(blocks, format)?[..] else {
        return Err(misfit("blocks with one row for each output", List(blocks)));
    };
    match x.split_last() {
        Some((length, rest)) if !length.differs_from(inner) => {
            Ok(rest.iter().chain([out]).cloned().collect())
        }
        _ => {
            let expected = format!(
                "a last axis of {inner}, as in a row of the {format} blocks {}",
                List(blocks)
            );
            Err(misfit(expected, List(x)))
        }
    }
}
