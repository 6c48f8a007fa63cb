//! Shapes and ranges, as callers write them.

use crate::{Error, ErrorKind, Result};
use std::ops::{Range, RangeFrom, RangeFull, RangeTo};
use stridefuse_ir::{self as ir, Dim};

mod sealed {
    use super::{Dim, Result, ir};

    pub trait Size {
        fn dim(&self) -> Result<Dim>;
    }

    pub trait Shape {
        fn dims(&self) -> Result<ir::Shape>;
    }

    pub trait Indices {
        /// Python's `start` and `stop`.
        fn ends(&self) -> (Option<isize>, Option<isize>);
    }
}

/// The size of one axis: an integer, or a name such as `"tokens"` that each call binds.
///
/// Outside an input's shape it may also be a product, such as `"2*batch*tokens"`, and in a reshape
/// one size may be -1. The trait is sealed.
pub trait Size: sealed::Size {}

/// The [`Size`]s of every axis: a tuple such as `("tokens", 4096)`, or an array, a slice or a
/// vector. `()` is a scalar. A list of `&dyn Size` mixes numbers and names at any rank. The trait
/// is sealed.
pub trait Shape: sealed::Shape {}

/// A range of indices: `a..b`, `a..`, `..b` or `..`. As in Python, a negative index counts from
/// the end, and one past an end stops there. The trait is sealed.
pub trait Indices: sealed::Indices {}

/// Implements one of the sealed traits.
macro_rules! implement {
    ($trait:ident for [$($generics:tt)*] $type:ty { $method:item }) => {
        impl<$($generics)*> $trait for $type {}

        impl<$($generics)*> sealed::$trait for $type {
            $method
        }
    };
}

fn number(size: i128) -> Result<Dim> {
    match usize::try_from(size) {
        Ok(size) => Ok(Dim::Fixed(size)),
        Err(_) if size == -1 => Ok(Dim::Unknown),
        Err(_) => Err(Error::new(ErrorKind::Shape, "a size of 0 or more", size)),
    }
}

fn product(text: &str) -> Dim {
    let factor = |text: &str| text.parse().map_or_else(|_| Dim::named(text), Dim::Fixed);
    text.split('*').fold(Dim::Fixed(1), |all, next| all.times(&factor(next.trim())))
}

fn index(index: i128) -> Option<isize> {
    Some(index.clamp(isize::MIN as i128, isize::MAX as i128) as isize)
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        implement!(Size for [] $type {
            fn dim(&self) -> Result<Dim> { number(*self as i128) }
        });
        implement!(Indices for [] Range<$type> {
            fn ends(&self) -> (Option<isize>, Option<isize>) {
                (index(self.start as i128), index(self.end as i128))
            }
        });
        implement!(Indices for [] RangeFrom<$type> {
            fn ends(&self) -> (Option<isize>, Option<isize>) { (index(self.start as i128), None) }
        });
        implement!(Indices for [] RangeTo<$type> {
            fn ends(&self) -> (Option<isize>, Option<isize>) { (None, index(self.end as i128)) }
        });
    )*};
}

integers!(i32, i64, isize, u32, u64, usize);

implement!(Indices for [] RangeFull {
    fn ends(&self) -> (Option<isize>, Option<isize>) { (None, None) }
});

implement!(Size for [] str {
    fn dim(&self) -> Result<Dim> { Ok(product(self)) }
});
implement!(Size for [] String {
    fn dim(&self) -> Result<Dim> { Ok(product(self)) }
});
implement!(Size for [S: Size + ?Sized] &S {
    fn dim(&self) -> Result<Dim> { S::dim(self) }
});

implement!(Shape for [S: Size] [S] {
    fn dims(&self) -> Result<ir::Shape> { self.iter().map(S::dim).collect() }
});
implement!(Shape for [S: Size, const RANK: usize] [S; RANK] {
    fn dims(&self) -> Result<ir::Shape> { self[..].dims() }
});
implement!(Shape for [S: Size] Vec<S> {
    fn dims(&self) -> Result<ir::Shape> { self[..].dims() }
});
implement!(Shape for [S: Shape + ?Sized] &S {
    fn dims(&self) -> Result<ir::Shape> { S::dims(self) }
});

macro_rules! tuples {
    ($(($($size:ident $axis:tt),*))*) => {$(
        implement!(Shape for [$($size: Size),*] ($($size,)*) {
            fn dims(&self) -> Result<ir::Shape> { [$(self.$axis.dim()),*].into_iter().collect() }
        });
    )*};
}

implement!(Shape for [] () {
    fn dims(&self) -> Result<ir::Shape> { Ok(ir::Shape::new()) }
});

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
