//! The attributes of views.

use crate::named::named_enum;
use crate::{Axis, Bindings, Dim, Result};

/// An end of a [`Slice`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// A number. A negative one counts from the end.
    Index(isize),
    /// A size with names in it.
    Size(Dim),
}

impl From<Dim> for End {
    fn from(size: Dim) -> Self {
        size.fixed()
            .map_or(Self::Size(size), |size| Self::Index(size.min(isize::MAX as usize) as isize))
    }
}

impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Index(index) => index.fmt(f),
            Self::Size(size) => size.fmt(f),
        }
    }
}

/// A range along one axis, by Python's rules.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    /// The axis.
    pub axis: Axis,
    /// The first index.
    pub start: Option<End>,
    /// The index at which to stop.
    pub stop: Option<End>,
    /// The distance between indices. Not 0.
    pub step: isize,
}

impl Slice {
    /// The ends that have names in them.
    pub fn sizes(&self) -> impl Iterator<Item = &Dim> {
        let ends = self.start.iter().chain(&self.stop);
        ends.filter_map(|end| if let End::Size(size) = end { Some(size) } else { None })
    }

    /// `start` and `stop` as numbers.
    ///
    /// # Errors
    /// If one has a name that `bindings` lack.
    pub fn ends(&self, bindings: &Bindings) -> Result<(Option<isize>, Option<isize>)> {
        let number = |end: &End| match end {
            End::Index(index) => Ok(*index),
            End::Size(size) => size
                .bind(bindings)
                .map(|size| size.fixed().unwrap_or(0).min(isize::MAX as usize) as isize),
        };
        Ok((
            self.start.as_ref().map(number).transpose()?,
            self.stop.as_ref().map(number).transpose()?,
        ))
    }

    /// The first index and the number of indices on an axis of `size`.
    ///
    /// # Errors
    /// As for [`Self::ends`].
    pub fn resolve(&self, size: usize, bindings: &Bindings) -> Result<(usize, usize)> {
        self.ends(bindings).map(|(start, stop)| Self::range(size, start, stop, self.step))
    }

    /// The same for ends that are numbers.
    pub fn range(
        size: usize,
        start: Option<isize>,
        stop: Option<isize>,
        step: isize,
    ) -> (usize, usize) {
        let size = size as i128;
        let step = step as i128;
        let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let place =
            |index: isize| (index as i128 + if index < 0 { size } else { 0 }).clamp(low, high);
        let (first, last) = if step > 0 { (low, high) } else { (high, low) };
        let start = start.map_or(first, place);
        let stop = stop.map_or(last, place);
        let distance = ((stop - start) * step.signum()).max(0) as usize;
        match distance.div_ceil(step.unsigned_abs() as usize) {
            0 => (0, 0),
            length => (start as usize, length),
        }
    }
}

/// A view whose sizes come from *models*, the operands after the first, whose values are not read.
/// Gradients need these where a size is known only when a call binds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

named_enum! {
    /// What `pad` fills with. The examples add two before and after `1 2 3`.
    #[non_exhaustive]
    pub enum Padding {
        /// One value: `0 0 1 2 3 0 0`.
        Constant = "constant",
        /// The nearest element: `1 1 1 2 3 3 3`.
        Edge = "edge",
        /// A mirror image about that: `3 2 1 2 3 2 1`.
        Reflect = "reflect",
        /// The other end: `2 3 1 2 3 1 2`.
        Wrap = "wrap",
    }
}

/// More indices at the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pad {
    /// The axis.
    pub axis: Axis,
    /// How many come first.
    pub before: usize,
    /// How many come last.
    pub after: usize,
    /// What they hold. [`Padding::Constant`] takes a scalar as a second operand.
    pub mode: Padding,
}

/// Runs along an axis, which may overlap. The axis counts them, and a new last one runs through each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Windows {
    /// The axis.
    pub axis: Axis,
    /// The length of each.
    pub size: usize,
    /// The distance from the start of one to that of the next. Not 0.
    pub step: usize,
}
