//! The rules that give each node its type.

mod dtypes;
mod shapes;

pub use dtypes::{check_domain, check_same_dtype, dtype};
pub use shapes::{check_broadcast, shape};

use crate::{DType, Dim};

/// What the rules know of an operand.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub dtype: DType,
    pub shape: &'a [Dim],
}
