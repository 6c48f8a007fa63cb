//! The ops, and the dtypes that each takes.

mod outcome;
mod tables;
mod views;

pub use outcome::{Outcome, Tolerance};
pub use tables::{BinaryOp, NormOp, ReduceOp, UnaryOp};
pub use views::{Like, Slice};

use crate::rope::{Rope, Rotation};
use crate::{Axis, DType, Dim, Real, Shape};
use std::sync::Arc;

/// A set of dtypes that an op takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// The four float types.
    Floats,
    /// The eight integer types.
    Integers,
    /// Floats and integers.
    Numbers,
    /// Integers and `bool`.
    Bits,
    /// Every dtype.
    Any,
}

impl Domain {
    /// Whether `dtype` is in the set.
    pub fn contains(self, dtype: DType) -> bool {
        match self {
            Self::Floats => dtype.is_float(),
            Self::Integers => dtype.is_integer(),
            Self::Numbers => dtype != DType::Bool,
            Self::Bits => !dtype.is_float(),
            Self::Any => true,
        }
    }
}

/// What a node computes from its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A tensor that each call supplies.
    Input(DType, Shape),
    /// A scalar, as the carrier bits of [`Literal::bits`](crate::Literal::bits).
    Constant(DType, u64),
    /// `op(x)`.
    Unary(UnaryOp),
    /// `op(a, b)`.
    Binary(BinaryOp),
    /// `select(condition, a, b)`.
    Select,
    /// `fma(a, b, c)`: `a * b + c`, rounded once.
    Fma,
    /// `clamp(x, low, high)`: `min(max(x, low), high)`.
    Clamp,
    /// `x` where it is above 0, otherwise `x * slope` with the slope rounded to the carrier.
    LeakyRelu(Real),
    /// Converts the carried value, and rounds it to the dtype.
    Cast(DType),
    /// The same elements in logical order. One dimension may be [`Dim::Unknown`].
    Reshape(Shape),
    /// Axis `i` of the result is axis `axes[i]` of the operand.
    Permute(Vec<Axis>),
    /// Reverses an axis.
    Flip(Axis),
    /// Repeats the operand to a shape.
    Broadcast(Shape),
    /// A range along an axis.
    Slice(Slice),
    /// Joins one or more operands along an axis.
    Concat(Axis),
    /// See [`Like`].
    Like(Like),
    /// 0, 1, 2 and so on, each as a `cast` from `i64` would give it.
    Iota(DType, Dim),
    /// `gather(table, indices)`: rows of axis 0.
    Gather,
    /// Reduces an axis, which stays with size 1.
    Reduce(ReduceOp, Axis),
    /// Softmax along an axis.
    Softmax(Axis),
    /// `op(x, parameters..)`, with this epsilon.
    Norm(NormOp, Real),
    /// `rope(x, cos, sin)`. Each product and each sum is rounded.
    Rope(Rotation),
    /// `rope_at(x, positions)`: `rope` with tables computed in `f64` and rounded to the carrier.
    RopeAt(Arc<Rope>),
}

impl Op {
    /// The spelling in the text form.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Input(..) => "input",
            Self::Constant(..) => "constant",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Select => "select",
            Self::Fma => "fma",
            Self::Clamp => "clamp",
            Self::LeakyRelu(_) => "leaky_relu",
            Self::Cast(_) => "cast",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Flip(_) => "flip",
            Self::Broadcast(_) => "broadcast",
            Self::Slice(_) => "slice",
            Self::Concat(_) => "concat",
            Self::Like(Like::Reshape) => "reshape_like",
            Self::Like(Like::Broadcast) => "broadcast_like",
            Self::Like(Like::Repeats) => "repeats",
            Self::Like(Like::Unslice(_)) => "unslice",
            Self::Like(Like::Part(_)) => "part",
            Self::Iota(..) => "iota",
            Self::Gather => "gather",
            Self::Reduce(op, _) => op.name(),
            Self::Softmax(_) => "softmax",
            Self::Norm(op, _) => op.name(),
            Self::Rope(_) => "rope",
            Self::RopeAt(_) => "rope_at",
        }
    }

    /// How many operands the op takes, or `None` for one or more.
    pub fn arity(&self) -> Option<usize> {
        Some(match self {
            Self::Concat(_) | Self::Like(Like::Part(_)) => return None,
            Self::Like(_) => 2,
            Self::Input(..) | Self::Constant(..) | Self::Iota(..) => 0,
            Self::Binary(_) | Self::Gather | Self::RopeAt(_) => 2,
            Self::Select | Self::Fma | Self::Clamp | Self::Rope(_) => 3,
            Self::Norm(op, _) => 1 + op.parameters().len(),
            _ => 1,
        })
    }

    /// Those of `operands` whose values the op reads, which is all but models.
    pub fn data_operands<'a, T>(&self, operands: &'a [T]) -> &'a [T] {
        if matches!(self, Self::Like(_)) { &operands[..1] } else { operands }
    }

    /// The dtypes that the op takes as data, which leaves conditions and indices aside.
    pub fn domain(&self) -> Domain {
        match self {
            Self::Unary(op) => op.domain(),
            Self::Binary(op) => op.domain(),
            Self::Reduce(ReduceOp::Sum, _) | Self::Fma | Self::Iota(..) => Domain::Numbers,
            Self::LeakyRelu(_)
            | Self::Reduce(ReduceOp::Mean, _)
            | Self::Softmax(_)
            | Self::Norm(..)
            | Self::Rope(_)
            | Self::RopeAt(_) => Domain::Floats,
            _ => Domain::Any,
        }
    }

    /// What the op gives for floats, if it is a row of a table.
    pub fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::Unary(op) => Some(op.outcome()),
            Self::Binary(op) => Some(op.outcome()),
            _ => None,
        }
    }

    /// Whether the op tests its operands and gives `bool`.
    pub fn is_predicate(&self) -> bool {
        self.outcome() == Some(Outcome::Test)
    }
}
