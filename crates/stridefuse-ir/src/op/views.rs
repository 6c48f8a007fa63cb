//! The attributes of views.

use crate::Axis;

/// A range along one axis, by Python's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    /// The axis.
    pub axis: Axis,
    /// The first index.
    pub start: Option<isize>,
    /// The index at which to stop.
    pub stop: Option<isize>,
    /// The distance between indices. Not 0.
    pub step: isize,
}

impl Slice {
    /// The first index and the number of indices on an axis of `size`.
    pub fn resolve(&self, size: usize) -> (usize, usize) {
        let (size, step) = (size as i128, self.step as i128);
        let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let place =
            |index: isize| (index as i128 + if index < 0 { size } else { 0 }).clamp(low, high);
        let (first, last) = if step > 0 { (low, high) } else { (high, low) };
        let (start, stop) = (self.start.map_or(first, place), self.stop.map_or(last, place));
        let distance = ((stop - start) * step.signum()).max(0) as usize;
        match distance.div_ceil(self.step.unsigned_abs()) {
            0 => (0, 0),
            length => (start as usize, length),
        }
    }
}

/// A view whose sizes come from *models*, the operands after the first, whose values are not read.
/// Gradients need these where a size is known only when a call binds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
