//! The ops that have no attribute of their own. Each is one row: its spelling, its [`Domain`], its
//! [`Outcome`], and the builder's method unless it is an operator.
//!
//! The text form, the dtype rules, the error bounds, the builder and the tests' lists all come from
//! the rows.

use super::{Domain, Outcome};
use crate::named::named_enum;

/// Passes the rows of the ops on one operand to the macro `$then`.
#[macro_export]
macro_rules! unary_ops {
    ($then:ident! { $($first:tt)* }) => {
        $then! {
            [$($first)*]
            /// Negation. Integers wrap.
            Neg = "neg", Numbers, Exact;
            /// The magnitude. The lowest integer wraps to itself.
            Abs = "abs", Numbers, Exact, abs;
            /// -1 or 1. Zeros and NaN pass through.
            Sign = "sign", Numbers, Exact, sign;
            /// `1 / x`, correctly rounded.
            Recip = "recip", Floats, Rounded, recip;
            /// Square root, correctly rounded.
            Sqrt = "sqrt", Floats, Rounded, sqrt;
            /// `1 / sqrt(x)`, rounded after each of the two.
            Rsqrt = "rsqrt", Floats, Rounded, rsqrt;
            /// e to the power x.
            Exp = "exp", Floats, Function, exp;
            /// 2 to the power x.
            Exp2 = "exp2", Floats, Function, exp2;
            /// `exp(x) - 1`, accurate near 0.
            Expm1 = "expm1", Floats, Function, expm1;
            /// The natural logarithm.
            Log = "log", Floats, Function, log;
            /// The logarithm to base 2.
            Log2 = "log2", Floats, Function, log2;
            /// `log(1 + x)`, accurate near 0.
            Log1p = "log1p", Floats, Function, log1p;
            /// The sine of radians.
            Sin = "sin", Floats, Function, sin;
            /// The cosine of radians.
            Cos = "cos", Floats, Function, cos;
            /// The tangent of radians.
            Tan = "tan", Floats, Function, tan;
            /// The hyperbolic sine.
            Sinh = "sinh", Floats, Function, sinh;
            /// The hyperbolic cosine.
            Cosh = "cosh", Floats, Function, cosh;
            /// The hyperbolic tangent.
            Tanh = "tanh", Floats, Function, tanh;
            /// The inverse sine.
            Asin = "asin", Floats, Function, asin;
            /// The inverse cosine.
            Acos = "acos", Floats, Function, acos;
            /// The inverse tangent.
            Atan = "atan", Floats, Function, atan;
            /// The inverse hyperbolic sine.
            Asinh = "asinh", Floats, Function, asinh;
            /// The inverse hyperbolic cosine.
            Acosh = "acosh", Floats, Function, acosh;
            /// The inverse hyperbolic tangent.
            Atanh = "atanh", Floats, Function, atanh;
            /// The error function.
            Erf = "erf", Floats, Function, erf;
            /// The nearest integer. Ties go to the even one, unlike in `f32::round`.
            Round = "round", Numbers, Exact, round;
            /// Rounds down.
            Floor = "floor", Numbers, Exact, floor;
            /// Rounds up.
            Ceil = "ceil", Numbers, Exact, ceil;
            /// Rounds toward zero.
            Trunc = "trunc", Numbers, Exact, trunc;
            /// Whether x is NaN.
            IsNan = "is_nan", Numbers, Test, is_nan;
            /// Whether x is infinite.
            IsInf = "is_inf", Numbers, Test, is_inf;
            /// Flips every bit of an integer, or negates a `bool`.
            Not = "not", Bits, Exact;
            /// `max(x, 0)`. NaN passes on.
            Relu = "relu", Numbers, Exact, relu;
            /// `1 / (1 + exp(-x))`.
            Sigmoid = "sigmoid", Floats, Activation, sigmoid;
            /// `x * sigmoid(x)`.
            Silu = "silu", Floats, Activation, silu;
            /// `log(1 + exp(x))`.
            Softplus = "softplus", Floats, Activation, softplus;
            /// x times the normal distribution function of x.
            Gelu = "gelu", Floats, Activation, gelu;
            /// The approximation of `gelu` through `tanh`.
            GeluTanh = "gelu_tanh", Floats, Rough, gelu_tanh;
            /// x itself, with a gradient of 0.
            StopGradient = "stop_gradient", Stored, Exact, stop_gradient;
        }
    };
}

/// Passes the rows of the ops on two operands to the macro `$then`.
#[macro_export]
macro_rules! binary_ops {
    ($then:ident! { $($first:tt)* }) => {
        $then! {
            [$($first)*]
            /// Sum.
            Add = "add", Numbers, Exact;
            /// Difference.
            Sub = "sub", Numbers, Exact;
            /// Product.
            Mul = "mul", Numbers, Exact;
            /// Quotient. Integers truncate, and dividing one by zero gives 0.
            Div = "div", Numbers, Exact;
            /// The remainder of truncating division, with the dividend's sign.
            Rem = "rem", Numbers, Exact;
            /// The quotient, rounded down.
            FloorDiv = "floor_div", Numbers, Exact, floor_div;
            /// The remainder of `floor_div`, with the divisor's sign: `mod` in text.
            Mod = "mod", Numbers, Exact, modulo;
            /// x to the power `other`.
            Pow = "pow", Numbers, Function, pow;
            /// The angle of the point (`other`, x).
            Atan2 = "atan2", Floats, Function, atan2;
            /// The lesser. NaN passes on, and -0 < +0.
            Min = "min", Any, Exact, min;
            /// The greater. NaN passes on, and -0 < +0.
            Max = "max", Any, Exact, max;
            /// Whether `x == other`.
            Eq = "eq", Any, Test, eq;
            /// Whether `x != other`.
            Ne = "ne", Any, Test, ne;
            /// Whether `x < other`.
            Lt = "lt", Any, Test, lt;
            /// Whether `x <= other`.
            Le = "le", Any, Test, le;
            /// Whether `x > other`.
            Gt = "gt", Any, Test, gt;
            /// Whether `x >= other`.
            Ge = "ge", Any, Test, ge;
            /// Bitwise and.
            And = "and", Bits, Exact;
            /// Bitwise or.
            Or = "or", Bits, Exact;
            /// Bitwise exclusive or.
            Xor = "xor", Bits, Exact;
            /// Shifts left. A count outside the width shifts everything out.
            Shl = "shl", Integers, Exact;
            /// Shifts right, copying the sign of a signed type.
            Shr = "shr", Integers, Exact;
        }
    };
}

macro_rules! op_enum {
    (
        [$(#[$meta:meta])* $type:ident]
        $($(#[$doc:meta])* $variant:ident = $name:literal, $domain:ident, $outcome:ident $(, $method:ident)?;)*
    ) => {
        named_enum! {
            $(#[$meta])*
            pub enum $type { $($(#[$doc])* $variant = $name,)* }
        }

        impl $type {
            /// The dtypes that it takes.
            pub const fn domain(self) -> Domain {
                match self { $(Self::$variant => Domain::$domain,)* }
            }

            /// What it gives for floats.
            pub const fn outcome(self) -> Outcome {
                match self { $(Self::$variant => Outcome::$outcome,)* }
            }
        }
    };
}

unary_ops!(op_enum! {
    /// An elementwise op on one operand.
    UnaryOp
});

binary_ops!(op_enum! {
    /// An elementwise op on two operands of one dtype.
    BinaryOp
});

named_enum! {
    /// A reduction. The result has the operand's dtype, unless it is an index.
    pub enum ReduceOp {
        /// The sum. Integers wrap.
        Sum = "sum",
        /// The sum over the length.
        Mean = "mean",
        /// The greatest element, as `max` orders them.
        Amax = "amax",
        /// The least element, as `min` orders them.
        Amin = "amin",
        /// The product. Integers wrap.
        Prod = "prod",
        /// `amax` of floats, but -inf where there are none.
        Peak = "peak",
        /// The index along one axis of the first NaN, or else of the first of the greatest elements.
        Argmax = "argmax",
        /// The same for the least.
        Argmin = "argmin",
    }
}

named_enum! {
    /// What joins each element of a row with all before it.
    pub enum ScanOp {
        /// Addition. Floats add up in `f64`, and integers wrap.
        Sum = "cumsum",
        /// Multiplication, in turn. Integers wrap.
        Product = "cumprod",
        /// `max`.
        Max = "cummax",
        /// `min`.
        Min = "cummin",
    }
}

impl ScanOp {
    /// The op that joins two elements.
    pub fn binary(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }
}

named_enum! {
    /// A way to put `values` into `x` at `indices`, in the order of the indices.
    pub enum ScatterOp {
        /// Adds whole slices. It is the inverse of `gather`.
        IndexAdd = "index_add",
        /// Adds elements. It is the inverse of `take_along`.
        Add = "scatter_add",
        /// Replaces elements.
        Replace = "scatter",
    }
}
