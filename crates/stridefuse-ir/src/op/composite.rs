//! The ops that are written over others.
//!
//! They have a spelling, a dtype and a shape here, and their formulas in `stridefuse/src/builder/composites/`.
//! The planner only ever meets the formulas. So do the interpreter and the gradient, unless a composite has
//! a rule of its own there.

use super::{BlockFormat, Domain, Interpolation, Pooling, PoolingKind, Resize};
use crate::named::named_enum;
use crate::{Axes, Axis, DType, Real, Shape};
use std::sync::Arc;

/// An op that is written over others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Composite {
    /// An elementwise function that has no attribute.
    Function(Function),
    /// `clamp(x, low, high)`: `min(max(x, low), high)`.
    Clamp,
    /// `x` where it is above 0, otherwise `x * slope` with the slope rounded to the carrier.
    LeakyRelu(Real),
    /// The variance, with this much taken from the count.
    Var(Axes, Real),
    /// `log(sum(exp(x)))`.
    LogSumExp(Axes),
    /// Softmax along an axis.
    Softmax(Axis),
    /// `x - logsumexp(x)`.
    LogSoftmax(Axis),
    /// `op(x, parameters..)`, with this epsilon.
    Norm(NormOp, Real),
    /// `attend(scores, values)`: `matmul(softmax(scores), values)`, but 0 where a row is all -inf.
    Attend,
    /// See [`Pooling`].
    Pooling(Arc<Pooling>),
    /// See [`Resize`].
    Resize(Resize),
    /// `random(seed)`: uniform `f32` of this shape.
    Random(Shape),
    /// The `f32` values of the blocks along the last axis.
    Dequantize(BlockFormat),
    /// `updated(target, value, offset)`: what a store at an offset leaves of its target.
    Updated(Axis),
    /// `updated_rows(target, value, rows)`: the same for a store to rows.
    UpdatedRows(Axis),
}

impl Composite {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Function(function) => function.name(),
            Self::Clamp => "clamp",
            Self::LeakyRelu(_) => "leaky_relu",
            Self::Var(..) => "var",
            Self::LogSumExp(_) => "logsumexp",
            Self::Softmax(_) => "softmax",
            Self::LogSoftmax(_) => "log_softmax",
            Self::Norm(op, _) => op.name(),
            Self::Attend => "attend",
            Self::Pooling(pooling) if pooling.kind == PoolingKind::Max => "max_pool",
            Self::Pooling(_) => "avg_pool",
            Self::Resize(_) => "resize",
            Self::Random(_) => "random",
            Self::Dequantize(_) => "dequantize",
            Self::Updated(_) => "updated",
            Self::UpdatedRows(_) => "updated_rows",
        }
    }

    pub(super) fn arity(&self) -> usize {
        match self {
            Self::Function(Function::Log10 | Function::SignBit) => 1,
            Self::Function(_) | Self::Attend => 2,
            Self::Clamp | Self::Updated(_) | Self::UpdatedRows(_) => 3,
            Self::Norm(op, _) => 1 + op.parameters().len(),
            _ => 1,
        }
    }

    pub(super) fn domain(&self) -> Domain {
        match self {
            Self::Random(_) | Self::Dequantize(_) | Self::Updated(_) | Self::UpdatedRows(_) => {
                Domain::Stored
            }
            Self::Clamp | Self::Function(Function::FMin | Function::FMax) => Domain::Any,
            Self::Pooling(pooling) if pooling.kind == PoolingKind::Max => Domain::Numbers,
            Self::Resize(resize) if resize.mode == Interpolation::Nearest => Domain::Stored,
            _ => Domain::Floats,
        }
    }

    /// Whether the interpreter computes it in a way of its own, and so checks the formula.
    pub fn has_oracle(&self) -> bool {
        match self {
            Self::Clamp | Self::LeakyRelu(_) | Self::Softmax(_) | Self::Norm(..) => true,
            Self::Var(_, correction) => correction.0 == 0.0,
            _ => false,
        }
    }

    /// Whether it has a gradient that is more accurate than that of its formula.
    pub fn has_gradient(&self) -> bool {
        self.has_oracle() || matches!(self, Self::LogSoftmax(_))
    }
}

named_enum! {
    /// An elementwise composite. Each is NumPy's function of that name.
    pub enum Function {
        /// The logarithm to base 10.
        Log10 = "log10",
        /// `sqrt(a² + b²)`.
        Hypot = "hypot",
        /// `log(exp(a) + exp(b))`.
        LogAddExp = "logaddexp",
        /// Whether the sign bit is set.
        SignBit = "signbit",
        /// The magnitude of `a` with the sign of `b`.
        CopySign = "copysign",
        /// `min`, but of a number and a NaN the number.
        FMin = "fmin",
        /// The same for `max`.
        FMax = "fmax",
    }
}

named_enum! {
    /// A norm over the last axis.
    pub enum NormOp {
        /// `x / sqrt(mean(x²) + eps) * weight`.
        Rms = "rms_norm",
        /// The same of `x - mean(x)`, plus a bias.
        Layer = "layer_norm",
    }
}

impl NormOp {
    /// What its operands after the first are called. Each broadcasts to the first.
    pub const fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Rms => &["a weight"],
            Self::Layer => &["a weight", "a bias"],
        }
    }
}

/// An op that only the planner meets, as in the formulas of composites that have an oracle. No text has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Internal {
    /// An `f32` as the carried value of this narrow float. Unlike a cast it does not round.
    Carried(DType),
    /// `amax` of floats or signed integers, with one instruction for each vector. It may lose a NaN, and
    /// takes empty axes.
    Greatest(Axes),
    /// The first element along each of the axes. Unlike a slice, it never makes the planner compute that
    /// part alone.
    First(Axes),
    /// The weights of this dtype and shape that the operand holds, packed as `[.., strip, k, column]`. Only a product or
    /// a convolution takes it, which then reads the operand as it is.
    Unpacked(DType, Shape),
}

impl Internal {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Carried(_) => "carried",
            Self::Greatest(_) => "greatest",
            Self::First(_) => "first",
            Self::Unpacked(..) => "unpacked",
        }
    }
}
