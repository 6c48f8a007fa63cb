//! Elementwise ops, as methods and operators.

use super::operand::{IntoTerm, Term};
use super::{Operand, Value};
use crate::DType;
use std::ops;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_ir::{Op, Real};

macro_rules! unary {
    ($($method:ident $op:ident $doc:literal)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(self) -> Self {
            self.apply(Op::Unary(UnaryOp::$op), &[])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident $op:ident $doc:literal)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(self, other: impl Operand<'g>) -> Self {
            self.apply(Op::Binary(BinaryOp::$op), &[other.term()])
        }
    )*};
}

/// Elementwise ops.
impl<'g> Value<'g> {
    unary! {
        abs Abs "The magnitude. The lowest integer wraps to itself."
        sign Sign "-1 or 1. Zeros and NaN pass through."
        recip Recip "`1 / x`."
        sqrt Sqrt "The square root."
        rsqrt Rsqrt "`1 / sqrt(x)`."
        exp Exp "e to the power x."
        exp2 Exp2 "2 to the power x."
        expm1 Expm1 "`exp(x) - 1`, accurate near 0."
        log Log "The natural logarithm."
        log2 Log2 "The logarithm to base 2."
        log1p Log1p "`log(1 + x)`, accurate near 0."
        sin Sin "The sine of radians."
        cos Cos "The cosine of radians."
        tan Tan "The tangent of radians."
        sinh Sinh "The hyperbolic sine."
        cosh Cosh "The hyperbolic cosine."
        tanh Tanh "The hyperbolic tangent."
        asin Asin "The inverse sine."
        acos Acos "The inverse cosine."
        atan Atan "The inverse tangent."
        asinh Asinh "The inverse hyperbolic sine."
        acosh Acosh "The inverse hyperbolic cosine."
        atanh Atanh "The inverse hyperbolic tangent."
        erf Erf "The error function."
        round Round "The nearest integer. Ties go to the even one, unlike in `f32::round`."
        floor Floor "Rounds down."
        ceil Ceil "Rounds up."
        trunc Trunc "Rounds toward zero."
        is_nan IsNan "Whether x is NaN."
        is_inf IsInf "Whether x is infinite."
        relu Relu "`max(x, 0)`. NaN passes on."
        sigmoid Sigmoid "`1 / (1 + exp(-x))`."
        silu Silu "`x * sigmoid(x)`."
        softplus Softplus "`log(1 + exp(x))`."
        gelu Gelu "x times the normal distribution function of x."
        gelu_tanh GeluTanh "The approximation of [`Self::gelu`] through `tanh`."
    }

    binary! {
        floor_div FloorDiv "The quotient, rounded down."
        modulo Mod "The remainder of [`Self::floor_div`], with the divisor's sign: `mod` in text."
        pow Pow "x to the power `other`."
        atan2 Atan2 "The angle of the point (`other`, x)."
        min Min "The lesser. NaN passes on, and -0 < +0."
        max Max "The greater. NaN passes on, and -0 < +0."
        eq Eq "Whether `x == other`."
        ne Ne "Whether `x != other`."
        lt Lt "Whether `x < other`."
        le Le "Whether `x <= other`."
        gt Gt "Whether `x > other`."
        ge Ge "Whether `x >= other`."
    }

    /// `if_true` where this `bool` value holds, and `if_false` elsewhere.
    #[track_caller]
    pub fn select(self, if_true: impl Operand<'g>, if_false: impl Operand<'g>) -> Self {
        self.apply(Op::Select, &[if_true.term(), if_false.term()])
    }

    /// `x * factor + addend`, rounded once. The operators `*` and `+` never contract into this.
    #[track_caller]
    pub fn fma(self, factor: impl Operand<'g>, addend: impl Operand<'g>) -> Self {
        self.apply(Op::Fma, &[factor.term(), addend.term()])
    }

    /// `min(max(x, low), high)`. NaN passes on.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<'g>, high: impl Operand<'g>) -> Self {
        self.apply(Op::Clamp, &[low.term(), high.term()])
    }

    /// x where it is above 0, and `x * slope` elsewhere.
    #[track_caller]
    pub fn leaky_relu(self, slope: f64) -> Self {
        self.apply(Op::LeakyRelu(Real(slope)), &[])
    }

    /// Converts as Rust's `as` does, and to `bool` as `!= 0`. A cast to `f16` or `bf16` always
    /// rounds, even from the same dtype.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Self {
        self.apply(Op::Cast(dtype), &[])
    }
}

macro_rules! prefix_operators {
    ($($trait:ident $method:ident)*) => {$(
        impl ops::$trait for Value<'_> {
            type Output = Self;

            #[track_caller]
            fn $method(self) -> Self {
                self.apply(Op::Unary(UnaryOp::$trait), &[])
            }
        }
    )*};
}

prefix_operators!(Neg neg Not not);

// On the left there is one type of each kind. With two, `(2.0 * x).exp()` would not infer.
macro_rules! infix_operators {
    ($($trait:ident $method:ident $op:ident [$($left:ty),*])*) => {$(
        impl<'g, T: Operand<'g>> ops::$trait<T> for Value<'g> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.apply(Op::Binary(BinaryOp::$op), &[other.term()])
            }
        }

        $(impl<'g> ops::$trait<Value<'g>> for $left {
            type Output = Value<'g>;

            #[track_caller]
            fn $method(self, value: Value<'g>) -> Value<'g> {
                let terms = [self.term(), Term::Value(value)];
                value.graph.try_apply(Ok(Op::Binary(BinaryOp::$op)), &terms)
            }
        })*
    )*};
}

infix_operators! {
    Add add Add [f64, i64]
    Sub sub Sub [f64, i64]
    Mul mul Mul [f64, i64]
    Div div Div [f64, i64]
    Rem rem Rem [f64, i64]
    BitAnd bitand And [i64]
    BitOr bitor Or [i64]
    BitXor bitxor Xor [i64]
    Shl shl Shl [i64]
    Shr shr Shr [i64]
}
