//! The ops that have no attribute of their own, and their spellings.

use crate::named::named_enum;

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
