//! Elementwise ops, as methods and operators.

use super::operand::{IntoTerm, Term};
use super::{Operand, Value};
use crate::{DType, Element};
use std::ops;
use stridefuse_ir::op::{BinaryOp, Composite, Function, UnaryOp};
use stridefuse_ir::{Op, Real};

/// Makes a method of each row of a table of ops that names one.
macro_rules! methods {
    (
        [$kind:ident]
        $($(#[$doc:meta])* $op:ident = $name:literal, $domain:ident, $outcome:ident $(, $method:ident)?;)*
    ) => {
        $(methods!($kind $op [$($method)?] $(#[$doc])*);)*
    };
    ($kind:ident $op:ident [] $(#[$doc:meta])*) => {};
    (unary $op:ident [$method:ident] $(#[$doc:meta])*) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self) -> Self {
            self.apply(Op::Unary(UnaryOp::$op), &[])
        }
    };
    (binary $op:ident [$method:ident] $(#[$doc:meta])*) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self, other: impl Operand<'g>) -> Self {
            self.apply(Op::Binary(BinaryOp::$op), &[other.term()])
        }
    };
}

/// Elementwise ops.
impl<'g> Value<'g> {
    stridefuse_ir::unary_ops!(methods! { unary });
    stridefuse_ir::binary_ops!(methods! { binary });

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
        self.apply(Op::Composite(Composite::Clamp), &[low.term(), high.term()])
    }

    /// x where it is above 0, and `x * slope` elsewhere.
    #[track_caller]
    pub fn leaky_relu(self, slope: f64) -> Self {
        self.apply(Op::Composite(Composite::LeakyRelu(Real(slope))), &[])
    }

    /// The logarithm to base 10. A power of ten gives a whole number.
    #[track_caller]
    pub fn log10(self) -> Self {
        self.apply(Op::Composite(Composite::Function(Function::Log10)), &[])
    }

    /// `sqrt(x² + other²)`, with no overflow on the way.
    #[track_caller]
    pub fn hypot(self, other: impl Operand<'g>) -> Self {
        self.apply(Op::Composite(Composite::Function(Function::Hypot)), &[other.term()])
    }

    /// `log(exp(x) + exp(other))`, with no overflow on the way.
    #[track_caller]
    pub fn logaddexp(self, other: impl Operand<'g>) -> Self {
        self.apply(Op::Composite(Composite::Function(Function::LogAddExp)), &[other.term()])
    }

    /// Whether the sign bit is set, as it is in -0.
    #[track_caller]
    pub fn signbit(self) -> Self {
        self.apply(Op::Composite(Composite::Function(Function::SignBit)), &[])
    }

    /// The magnitude of x with the sign of `other`.
    #[track_caller]
    pub fn copysign(self, other: impl Operand<'g>) -> Self {
        self.apply(Op::Composite(Composite::Function(Function::CopySign)), &[other.term()])
    }

    /// The lesser. Of a number and a NaN it is the number.
    #[track_caller]
    pub fn fmin(self, other: impl Operand<'g>) -> Self {
        self.apply(Op::Composite(Composite::Function(Function::FMin)), &[other.term()])
    }

    /// The greater. Of a number and a NaN it is the number.
    #[track_caller]
    pub fn fmax(self, other: impl Operand<'g>) -> Self {
        self.apply(Op::Composite(Composite::Function(Function::FMax)), &[other.term()])
    }

    /// Converts as Rust's `as` does, and to `bool` as `!= 0`. A cast to `f16` or `bf16` always
    /// rounds, even from the same dtype.
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Self {
        self.apply(Op::Cast(dtype), &[])
    }

    /// [`Self::cast`] to the dtype of a Rust type, as in `x.to::<f32>()`.
    #[track_caller]
    pub fn to<T: Element>(self) -> Self {
        self.cast(T::DTYPE)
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
    ($($trait:ident $method:ident, $assign:ident $assign_method:ident, $op:ident [$($left:ty),*])*) => {$(
        impl<'g, T: Operand<'g>> ops::$trait<T> for Value<'g> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.apply(Op::Binary(BinaryOp::$op), &[other.term()])
            }
        }

        impl<'g, T: Operand<'g>> ops::$assign<T> for Value<'g> {
            #[track_caller]
            fn $assign_method(&mut self, other: T) {
                *self = ops::$trait::$method(*self, other);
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
    Add add, AddAssign add_assign, Add [f64, i64]
    Sub sub, SubAssign sub_assign, Sub [f64, i64]
    Mul mul, MulAssign mul_assign, Mul [f64, i64]
    Div div, DivAssign div_assign, Div [f64, i64]
    Rem rem, RemAssign rem_assign, Rem [f64, i64]
    BitAnd bitand, BitAndAssign bitand_assign, And [i64]
    BitOr bitor, BitOrAssign bitor_assign, Or [i64]
    BitXor bitxor, BitXorAssign bitxor_assign, Xor [i64]
    Shl shl, ShlAssign shl_assign, Shl [i64]
    Shr shr, ShrAssign shr_assign, Shr [i64]
}

// Beside a borrowed value an `f32` leaves that inference alone. `f64` is here too, or the literal in
// `0.1 * &x` would be an `f32`, and an `f64` graph would get 0.10000000149.
macro_rules! borrowing_operators {
    ($($trait:ident $method:ident)*) => {
        $(borrowing_operators!($trait $method: f32, f64);)*
    };
    ($trait:ident $method:ident: $($left:ty),*) => {$(
        impl<'g> ops::$trait<&Value<'g>> for $left {
            type Output = Value<'g>;

            #[track_caller]
            fn $method(self, value: &Value<'g>) -> Value<'g> {
                ops::$trait::$method(f64::from(self), *value)
            }
        }
    )*};
}

borrowing_operators!(Add add Sub sub Mul mul Div div Rem rem);
