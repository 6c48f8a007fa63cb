//! Evaluates one node.

use super::array::{Array, tabulate};
use super::convert::{cast, float, float_bits};
use super::estimate::Estimate;
use super::precise::{TrueValue, true_value};
use super::{convolution, exact, functions, indexing, norms, order, products, rope, rows, views};
use crate::memory::collect;
use crate::op::{BinaryOp, Composite, ReduceOp};
use crate::{Bindings, DType, Error, ErrorKind, Op, Result, positions};
use std::cmp::Ordering;

/// The elements of a node.
pub(super) enum Outcome {
    Exact(Vec<u64>),
    Inexact(Vec<Estimate>),
}

/// The elements of `op`'s result, which has `shape`.
pub(super) fn evaluate(
    op: &Op,
    operands: &[&Array],
    shape: &[usize],
    bindings: &Bindings,
) -> Result<Outcome> {
    use Outcome::{Exact, Inexact};
    Ok(match (op, operands) {
        (Op::Composite(composite), _) if !composite.has_oracle() => return Err(no_rule(op)),
        (Op::Internal(_), _) => return Err(no_rule(op)),
        (Op::Gather(axis), [table, indices]) => {
            Exact(indexing::gather(table, indices, axis.index(table.shape.len()))?)
        }
        (Op::TakeAlong(axis), [x, indices]) => {
            Exact(indexing::take_along(x, indices, axis.index(shape.len()), shape)?)
        }
        (Op::Scatter(op, axis), &[x, indices, values]) => {
            Exact(indexing::scatter(*op, [x, indices, values], axis.index(shape.len()))?)
        }
        _ if shape.contains(&0) => Exact(Vec::new()),
        (Op::Constant(_, bits), _) => Exact(vec![*bits]),
        (Op::Iota(dtype, _), _) => {
            Exact(collect((0..shape[0]).map(|index| cast(DType::I64, *dtype, index as u64)))?)
        }
        (Op::Cast(to), [x]) => Exact(collect(x.bits.iter().map(|&bits| cast(x.dtype, *to, bits)))?),
        (Op::IotaLike(axis), _) => {
            Exact(tabulate(shape, |index| index[axis.index(shape.len())] as u64)?)
        }
        (Op::Bitcast(to), [x]) => Exact(views::bitcast(x, *to)?),
        (_, [x]) if op.is_view() => Exact(views::view(op, x, shape, bindings)?),
        (Op::Like(like), [x, models @ ..]) => Exact(views::like(like, x, models, shape, bindings)?),
        (Op::Pad(pad), _) => Exact(views::pad(pad, operands, shape)?),
        (Op::Concat(axis), _) => Exact(views::concat(operands, axis.index(shape.len()), shape)?),
        (Op::Reduce(op, axes), [x]) => {
            reduce(*op, &rows::as_rows(x, &positions(axes, shape.len())?)?, axes.len())?
        }
        (Op::Convolution(op), [a, b, ..]) => Exact(convolution::convolution(op, a, b, shape)?),
        (Op::Matmul, [a, b]) => Exact(products::matmul(a, b, shape)?),
        (Op::QuantizedLinear(format), [x, blocks]) => {
            Exact(products::quantized_linear(x, blocks, *format, shape)?)
        }
        (Op::Scan(op, axis), [x]) => Exact(order::scan(*op, x, axis.index(shape.len()))?),
        (Op::Argsort(axis, descending), [x]) => {
            Exact(order::argsort(x, axis.index(shape.len()), *descending, shape)?)
        }
        (Op::TopK(axis, _), [x]) => Exact(order::argsort(x, axis.index(shape.len()), true, shape)?),
        (Op::Composite(Composite::Softmax(axis)), [x]) => {
            Inexact(rows::softmax(x, axis.index(shape.len()))?)
        }
        (Op::Composite(Composite::Var(axes, _)), [x]) => {
            let rows = rows::as_rows(x, &positions(axes, shape.len())?)?;
            Inexact(rows::reduce(norms::variance, &rows, axes.len())?)
        }
        (Op::Composite(Composite::Norm(_, eps)), [x, weight, bias @ ..]) => {
            Inexact(norms::norm(x, weight, bias.first().map(|bias| &**bias), eps.0)?)
        }
        (Op::Rope(rotation), [x, cos, sin]) => Exact(rope::with_tables(rotation, x, cos, sin)?),
        (Op::RopeAt(rope), [x, positions]) => Inexact(rope::at_positions(rope, x, positions)?),
        _ => elementwise(op, operands, shape)?,
    })
}

fn no_rule(op: &Op) -> Error {
    Error::new(ErrorKind::Graph, "an op that the interpreter has a rule for", op.name())
}

/// `x` has a row for each result, which came of so many `axes`.
fn reduce(op: ReduceOp, x: &Array, axes: usize) -> Result<Outcome> {
    use Outcome::{Exact, Inexact};
    Ok(match op {
        ReduceOp::Amax | ReduceOp::Peak => {
            Exact(rows::fold(BinaryOp::Max, x, float_bits(x.dtype, f64::NEG_INFINITY))?)
        }
        ReduceOp::Amin => Exact(rows::fold(BinaryOp::Min, x, 0)?),
        ReduceOp::Argmax => Exact(order::extreme(x, 1, Ordering::Greater)?),
        ReduceOp::Argmin => Exact(order::extreme(x, 1, Ordering::Less)?),
        ReduceOp::Sum if x.dtype.is_integer() => Exact(rows::fold(BinaryOp::Add, x, 0)?),
        ReduceOp::Prod if x.dtype.is_integer() => Exact(rows::fold(BinaryOp::Mul, x, 1)?),
        ReduceOp::Sum => Inexact(rows::reduce(rows::sum, x, axes)?),
        ReduceOp::Mean => Inexact(rows::reduce(rows::mean, x, axes)?),
        ReduceOp::Prod => Inexact(rows::reduce(rows::product, x, axes)?),
    })
}

fn elementwise(op: &Op, operands: &[&Array], shape: &[usize]) -> Result<Outcome> {
    let dtype = operands[0].dtype;
    let spread = operands.iter().map(|x| x.spread(shape)).collect::<Result<Vec<_>>>()?;
    let elements = (0..spread[0].len())
        .map(|at| [0, 1, 2].map(|operand| spread.get(operand).map_or(0, |bits| bits[at])));
    let estimate = |function: &dyn Fn(f64, f64) -> f64, [a, b, _]: [u64; 3]| {
        let a = float(dtype, a);
        let b = float(dtype, b);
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
