//! The rules that give each node its type.

mod convolution;
mod dtypes;
mod indexing;
mod products;
mod shapes;

pub use dtypes::{check_domain, check_same_dtype, dtype};
pub use indexing::check_store;
pub use shapes::shape;

use crate::{DType, Dim};

/// What the rules know of an operand.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub dtype: DType,
    pub shape: &'a [Dim],
}
