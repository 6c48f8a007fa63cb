//! What ops take: values and plain numbers.

use super::Value;
use crate::{bf16, f16};
pub(super) use sealed::{IntoTerm, Term};
use stridefuse_ir::Literal;

mod sealed {
    #[derive(Clone, Copy)]
    pub enum Term<'g> {
        Value(super::Value<'g>),
        Literal(super::Literal),
    }

    pub trait IntoTerm<'g> {
        fn term(self) -> Term<'g>;
    }
}

/// A [`Value`] or a [`Number`]. The trait is sealed.
pub trait Operand<'g>: sealed::IntoTerm<'g> {}

/// A Rust float, integer or `bool` as a literal of a graph. Only its value counts: it takes the
/// dtype of the operands beside it, and is an error if that cannot hold it. The trait is sealed.
pub trait Number: for<'g> Operand<'g> {}

impl<'g> Operand<'g> for Value<'g> {}

impl<'g> sealed::IntoTerm<'g> for Value<'g> {
    fn term(self) -> Term<'g> {
        Term::Value(self)
    }
}

macro_rules! numbers {
    ($($type:ty),* => |$number:ident| $literal:expr) => {$(
        impl Number for $type {}

        impl Operand<'_> for $type {}

        impl<'g> sealed::IntoTerm<'g> for $type {
            fn term(self) -> Term<'g> {
                let $number = self;
                Term::Literal($literal)
            }
        }
    )*};
}

numbers!(f16, bf16, f32 => |number| Literal::from(f64::from(number)));
numbers!(f64 => |number| Literal::from(number));
numbers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |number| Literal::Int(number as i128));
numbers!(bool => |truth| Literal::Bool(truth));
