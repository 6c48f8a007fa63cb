//! Shapes and axes.
//!
//! Shapes are checked twice by the same rules: when a node is added, as far as names allow, and
//! when a call has bound every name.

use crate::{Dim, Error, ErrorKind, Result, limits};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

/// A shape whose dimensions may be names.
pub type Shape = SmallVec<[Dim; 4]>;
/// A shape in numbers.
pub type Extents = SmallVec<[usize; 6]>;

/// The target of a reshape as it is written, with `-1` for the size that is left open.
pub(crate) fn spelt(target: &[Dim]) -> String {
    let size = |dim: &Dim| if *dim == Dim::Unknown { "-1".into() } else { dim.to_string() };
    List(&Vec::from_iter(target.iter().map(size))).to_string()
}

/// The sizes that one call gives to named dimensions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bindings(BTreeMap<Arc<str>, usize>);

impl Bindings {
    /// The size of `name`, or an error that asks for it.
    pub fn require(&self, name: &str) -> Result<usize> {
        self.0.get(name).copied().ok_or_else(|| {
            let expected = format_args!("a size for the dimension `{name}`");
            crate::suggest(Error::new(ErrorKind::Unbound, expected, "none"), name, self.0.keys())
        })
    }

    /// Gives `name` a size unless it has one, and returns the size that it has now.
    pub fn bind(&mut self, name: &Arc<str>, size: usize) -> usize {
        *self.0.entry(name.clone()).or_insert(size)
    }

    /// The names whose sizes are not those in `other`.
    pub fn changed<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Arc<str>> {
        self.0.iter().filter(|(name, size)| other.0.get(*name) != Some(size)).map(|(name, _)| name)
    }

    /// Binds the names in `declared` from a tensor's `actual` shape, and checks the rest of it.
    pub fn bind_shape(&mut self, declared: &[Dim], actual: &[usize]) -> Result<()> {
        let refuse =
            || Error::new(ErrorKind::Shape, format_args!("shape {}", List(declared)), List(actual));
        if declared.len() != actual.len() {
            return Err(refuse());
        }
        for (dim, &size) in declared.iter().zip(actual) {
            match dim.name() {
                Some(name) => {
                    let bound = self.bind(name, size);
                    if bound != size {
                        return Err(
                            refuse().with_help(format_args!("`{name}` is {bound} in this call"))
                        );
                    }
                }
                None if dim.fixed().is_some_and(|fixed| fixed != size) => return Err(refuse()),
                None => {}
            }
        }
        Ok(())
    }
}

/// An axis as written. A negative one counts from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis(pub isize);

impl Axis {
    /// The axis's position in a shape of `rank` axes, or an error.
    pub fn check(self, rank: usize) -> Result<usize> {
        if (-(rank as isize)..rank as isize).contains(&self.0) {
            return Ok(self.index(rank));
        }
        let expected = format!("an axis of a tensor of rank {rank}");
        Err(Error::new(ErrorKind::Shape, expected, format_args!("axis {}", self.0)))
    }

    /// The position of an axis that has passed [`Self::check`].
    pub fn index(self, rank: usize) -> usize {
        if self.0 < 0 { rank.wrapping_add_signed(self.0) } else { self.0 as usize }
    }
}

/// The axes of a reduction, as written.
pub type Axes = SmallVec<[Axis; 2]>;

/// The positions of `axes` in ascending order, or an error unless they are distinct axes of `rank`.
pub fn positions(axes: &[Axis], rank: usize) -> Result<Extents> {
    let mut sorted = axes.iter().map(|axis| axis.check(rank)).collect::<Result<Extents>>()?;
    sorted.sort_unstable();
    if sorted.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(Error::new(ErrorKind::Shape, "each axis at most once", List(&sorted)));
    }
    Ok(sorted)
}

/// The position of each of `axes`, or an error unless they name each of `rank` axes once.
pub(crate) fn permutation(axes: impl Iterator<Item = Axis>, rank: usize) -> Result<Extents> {
    let order = axes.map(|axis| axis.check(rank)).collect::<Result<Extents>>()?;
    if order.len() != rank || (0..rank).any(|axis| !order.contains(&axis)) {
        let expected = format!("each of the {rank} axes once");
        return Err(Error::new(ErrorKind::Shape, expected, List(&order)));
    }
    Ok(order)
}

/// The number of elements of a shape, or an error if the shape is past the limits.
#[inline]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.len() > limits::RANK {
        let expected = format!("at most {} axes", limits::RANK);
        return Err(Error::new(ErrorKind::Limit, expected, shape.len()));
    }
    if shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size.max(1))) > limits::ELEMENTS
    {
        let expected = format!("at most 2^{} elements", limits::ELEMENTS.ilog2());
        return Err(Error::new(ErrorKind::Limit, expected, format_args!("shape {}", List(shape))));
    }
    Ok(shape.iter().product())
}

/// Prints a slice as `[a, b, c]`.
pub struct List<'a, T>(pub &'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (position, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if position == 0 { "" } else { ", " })?;
        }
        f.write_str("]")
    }
}
