//! Evaluates one node.

use super::array::Array;
use super::convert::{cast, float};
use super::estimate::Estimate;
use super::precise::{TrueValue, true_value};
use super::{exact, functions, rope, rows, views};
use crate::memory::collect;
use crate::op::{BinaryOp, ReduceOp};
use crate::{DType, Op, Result};

/// The elements of a node.
pub(super) enum Outcome {
    Exact(Vec<u64>),
    Inexact(Vec<Estimate>),
}

/// The elements of `op`'s result, which has `shape`.
pub(super) fn evaluate(op: &Op, operands: &[&Array], shape: &[usize]) -> Result<Outcome> {
    use Outcome::{Exact, Inexact};
    Ok(match (op, operands) {
        // It checks its indices even where the result is empty.
        (Op::Gather, [table, indices]) => Exact(views::gather(table, indices)?),
        _ if shape.contains(&0) => Exact(Vec::new()),
        (Op::Constant(_, bits), _) => Exact(vec![*bits]),
        (Op::Iota(dtype, _), _) => {
            Exact(collect((0..shape[0]).map(|index| cast(DType::I64, *dtype, index as u64)))?)
        }
        (Op::Cast(to), [x]) => Exact(collect(x.bits.iter().map(|&bits| cast(x.dtype, *to, bits)))?),
        (Op::Reshape(_) | Op::Permute(_) | Op::Flip(_) | Op::Broadcast(_) | Op::Slice(_), [x]) => {
            Exact(views::view(op, x, shape)?)
        }
        (Op::Like(like), [x, models @ ..]) => Exact(views::like(like, x, models, shape)?),
        (Op::Concat(axis), _) => Exact(views::concat(operands, axis.index(shape.len()), shape)?),
        (Op::Reduce(reduce, axis), [x]) => {
            let axis = axis.index(shape.len());
            match reduce {
                ReduceOp::Amax => Exact(rows::fold(BinaryOp::Max, x, axis)?),
                ReduceOp::Amin => Exact(rows::fold(BinaryOp::Min, x, axis)?),
                ReduceOp::Sum if x.dtype.is_integer() => Exact(rows::fold(BinaryOp::Add, x, axis)?),
                ReduceOp::Sum => Inexact(rows::reduce(rows::sum, x, axis)?),
                ReduceOp::Mean => Inexact(rows::reduce(rows::mean, x, axis)?),
            }
        }
        (Op::Softmax(axis), [x]) => Inexact(rows::softmax(x, axis.index(shape.len()))?),
        (Op::Norm(_, eps), [x, weight, bias @ ..]) => {
            Inexact(rows::norm(x, weight, bias.first().map(|bias| &**bias), eps.0)?)
        }
        (Op::Rope(rotation), [x, cos, sin]) => Exact(rope::with_tables(rotation, x, cos, sin)?),
        (Op::RopeAt(rope), [x, positions]) => Inexact(rope::at_positions(rope, x, positions)?),
        _ => elementwise(op, operands, shape)?,
    })
}

fn elementwise(op: &Op, operands: &[&Array], shape: &[usize]) -> Result<Outcome> {
    let dtype = operands[0].dtype;
    let spread = operands.iter().map(|x| x.spread(shape)).collect::<Result<Vec<_>>>()?;
    let elements = (0..spread[0].len())
        .map(|at| [0, 1, 2].map(|operand| spread.get(operand).map_or(0, |bits| bits[at])));
    let estimate = |function: &dyn Fn(f64, f64) -> f64, [a, b, _]: [u64; 3]| {
        let (a, b) = (float(dtype, a), float(dtype, b));
        let precise = if dtype == DType::F64 { true_value(op, a, b) } else { None };
        Estimate::of_function(
            op,
            dtype,
            precise.unwrap_or_else(|| TrueValue::plain(function(a, b))),
        )
    };
    if let Op::Unary(unary) = *op
        && let Some(function) = functions::unary(unary)
    {
        collect(elements.map(|bits| estimate(&|x, _| function(x), bits))).map(Outcome::Inexact)
    } else if let Op::Binary(binary) = *op
        && let Some(function) = functions::binary(binary).filter(|_| dtype.is_float())
    {
        collect(elements.map(|bits| estimate(&function, bits))).map(Outcome::Inexact)
    } else {
        collect(elements.map(|bits| exact::element(op, dtype, bits))).map(Outcome::Exact)
    }
}
