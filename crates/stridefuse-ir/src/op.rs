//! The ops, and the dtypes that each takes.

use crate::rope::{Rope, Rotation};
use crate::{Axis, DType, Dim, Real, Shape};
use std::sync::Arc;

/// Declares an enum whose variants have a spelling in the text form.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $type:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $type { $($(#[$doc])* $variant,)* }

        impl $type {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The spelling in the text form.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The variant with this spelling.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    /// An elementwise op on one operand.
    pub enum UnaryOp {
        /// Negation. Integers wrap.
        Neg = "neg",
        /// Magnitude. The lowest integer wraps to itself.
        Abs = "abs",
        /// -1 or 1; zeros and NaN pass through.
        Sign = "sign",
        /// `1 / x`, correctly rounded.
        Recip = "recip",
        /// Square root, correctly rounded.
        Sqrt = "sqrt",
        /// `1 / sqrt(x)`, rounded after each of the two.
        Rsqrt = "rsqrt",
        /// e to the power x.
        Exp = "exp",
        /// 2 to the power x.
        Exp2 = "exp2",
        /// `exp(x) - 1`, without cancellation.
        Expm1 = "expm1",
        /// Natural logarithm.
        Log = "log",
        /// Logarithm to base 2.
        Log2 = "log2",
        /// `log(1 + x)`, without cancellation.
        Log1p = "log1p",
        /// Sine.
        Sin = "sin",
        /// Cosine.
        Cos = "cos",
        /// Tangent.
        Tan = "tan",
        /// Hyperbolic sine.
        Sinh = "sinh",
        /// Hyperbolic cosine.
        Cosh = "cosh",
        /// Hyperbolic tangent.
        Tanh = "tanh",
        /// Inverse sine.
        Asin = "asin",
        /// Inverse cosine.
        Acos = "acos",
        /// Inverse tangent.
        Atan = "atan",
        /// Inverse hyperbolic sine.
        Asinh = "asinh",
        /// Inverse hyperbolic cosine.
        Acosh = "acosh",
        /// Inverse hyperbolic tangent.
        Atanh = "atanh",
        /// The error function.
        Erf = "erf",
        /// The nearest integer, ties to even.
        Round = "round",
        /// Rounds down.
        Floor = "floor",
        /// Rounds up.
        Ceil = "ceil",
        /// Rounds toward zero.
        Trunc = "trunc",
        /// Whether x is NaN.
        IsNan = "is_nan",
        /// Whether x is infinite.
        IsInf = "is_inf",
        /// Flips every bit of an integer, or negates a `bool`.
        Not = "not",
        /// `max(x, 0)`.
        Relu = "relu",
        /// `1 / (1 + exp(-x))`.
        Sigmoid = "sigmoid",
        /// `x * sigmoid(x)`.
        Silu = "silu",
        /// `log(1 + exp(x))`.
        Softplus = "softplus",
        /// x times the normal distribution function of x.
        Gelu = "gelu",
        /// The approximation of `gelu` through `tanh`.
        GeluTanh = "gelu_tanh",
    }
}

named_enum! {
    /// An elementwise op on two operands of one dtype.
    pub enum BinaryOp {
        /// Sum.
        Add = "add",
        /// Difference.
        Sub = "sub",
        /// Product.
        Mul = "mul",
        /// Quotient. Integers truncate, and dividing one by zero gives 0.
        Div = "div",
        /// The remainder of truncating division, with the dividend's sign.
        Rem = "rem",
        /// The quotient, rounded down.
        FloorDiv = "floor_div",
        /// The remainder of `floor_div`, with the divisor's sign.
        Mod = "mod",
        /// a to the power b.
        Pow = "pow",
        /// The angle of the point (b, a).
        Atan2 = "atan2",
        /// The lesser. NaN passes on, and -0 < +0.
        Min = "min",
        /// The greater. NaN passes on, and -0 < +0.
        Max = "max",
        /// `a == b`.
        Eq = "eq",
        /// `a != b`.
        Ne = "ne",
        /// `a < b`.
        Lt = "lt",
        /// `a <= b`.
        Le = "le",
        /// `a > b`.
        Gt = "gt",
        /// `a >= b`.
        Ge = "ge",
        /// Bitwise and.
        And = "and",
        /// Bitwise or.
        Or = "or",
        /// Bitwise exclusive or.
        Xor = "xor",
        /// Shifts left. A count outside the width shifts everything out.
        Shl = "shl",
        /// Shifts right, copying the sign of a signed type.
        Shr = "shr",
    }
}

named_enum! {
    /// A reduction along one axis. The result has the operand's dtype.
    pub enum ReduceOp {
        /// The sum. Integers wrap.
        Sum = "sum",
        /// The sum over the length.
        Mean = "mean",
        /// The greatest element, as `max` orders them.
        Amax = "amax",
        /// The least element, as `min` orders them.
        Amin = "amin",
    }
}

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

/// A range along one axis, by Python's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    /// The axis.
    pub axis: Axis,
    /// The first index.
    pub start: Option<isize>,
    /// The index at which to stop.
    pub stop: Option<isize>,
    /// The distance between indices. Not 0.
    pub step: isize,
}

impl Slice {
    /// The first index and the number of indices on an axis of `size`.
    pub fn resolve(&self, size: usize) -> (usize, usize) {
        let (size, step) = (size as i128, self.step as i128);
        let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let place =
            |index: isize| (index as i128 + if index < 0 { size } else { 0 }).clamp(low, high);
        let (first, last) = if step > 0 { (low, high) } else { (high, low) };
        let (start, stop) = (self.start.map_or(first, place), self.stop.map_or(last, place));
        let distance = ((stop - start) * step.signum()).max(0) as usize;
        match distance.div_ceil(self.step.unsigned_abs()) {
            0 => (0, 0),
            length => (start as usize, length),
        }
    }
}

/// A view whose sizes come from *models*, the operands after the first, whose values are not read.
/// Gradients need these where a size is known only when a call binds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Like {
    /// `reshape` to the model's shape.
    Reshape,
    /// `broadcast` to the model's shape.
    Broadcast,
    /// The axes along which the model broadcasts to the operand, moved to the front as one axis.
    Repeats,
    /// Zeros of the model's shape, with the operand as this slice of them.
    Unslice(Slice),
    /// What the last model takes up of a concat that starts with the models.
    Part(Axis),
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
    /// `rms_norm(x, weight)` over the last axis, with this epsilon.
    RmsNorm(Real),
    /// `layer_norm(x, weight, bias)` over the last axis, with this epsilon.
    LayerNorm(Real),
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
            Self::RmsNorm(_) => "rms_norm",
            Self::LayerNorm(_) => "layer_norm",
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
            Self::Binary(_) | Self::Gather | Self::RmsNorm(_) | Self::RopeAt(_) => 2,
            Self::Select | Self::Fma | Self::Clamp | Self::LayerNorm(_) | Self::Rope(_) => 3,
            _ => 1,
        })
    }

    /// Those of `operands` whose values the op reads, which is all but models.
    pub fn data_operands<'a, T>(&self, operands: &'a [T]) -> &'a [T] {
        if matches!(self, Self::Like(_)) { &operands[..1] } else { operands }
    }

    /// The dtypes that the op takes as data, which leaves conditions and indices aside.
    pub fn domain(&self) -> Domain {
        use {BinaryOp as B, UnaryOp as U};
        match self {
            Self::Unary(U::Not) | Self::Binary(B::And | B::Or | B::Xor) => Domain::Bits,
            Self::Binary(B::Shl | B::Shr) => Domain::Integers,
            Self::Unary(U::Neg | U::Abs | U::Sign | U::Relu | U::IsNan | U::IsInf)
            | Self::Unary(U::Round | U::Floor | U::Ceil | U::Trunc)
            | Self::Binary(
                B::Add | B::Sub | B::Mul | B::Div | B::Rem | B::FloorDiv | B::Mod | B::Pow,
            )
            | Self::Reduce(ReduceOp::Sum, _)
            | Self::Fma
            | Self::Iota(..) => Domain::Numbers,
            Self::Unary(_)
            | Self::Binary(B::Atan2)
            | Self::LeakyRelu(_)
            | Self::Reduce(ReduceOp::Mean, _)
            | Self::Softmax(_)
            | Self::RmsNorm(_)
            | Self::LayerNorm(_)
            | Self::Rope(_)
            | Self::RopeAt(_) => Domain::Floats,
            _ => Domain::Any,
        }
    }

    /// Whether the op tests its operands and gives `bool`.
    pub fn is_predicate(&self) -> bool {
        use {BinaryOp as B, UnaryOp as U};
        matches!(
            self,
            Self::Unary(U::IsNan | U::IsInf)
                | Self::Binary(B::Eq | B::Ne | B::Lt | B::Le | B::Gt | B::Ge)
        )
    }
}
