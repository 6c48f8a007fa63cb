//! Ops that rearrange elements.

use super::operand::Term;
use super::{Indices, Shape, Value};
use crate::Result;
use stridefuse_ir::op::Slice;
use stridefuse_ir::{Axis, Op};

/// Views. They change how later ops index memory, and move nothing.
impl Value<'_> {
    /// The same elements in the same logical order, under another shape. One size may be -1.
    #[track_caller]
    pub fn reshape(self, shape: impl Shape) -> Self {
        self.view("reshape", shape.dims().map(Op::Reshape))
    }

    /// Repeats the value to `shape`, by NumPy's rules.
    #[track_caller]
    pub fn broadcast(self, shape: impl Shape) -> Self {
        self.view("broadcast", shape.dims().map(Op::Broadcast))
    }

    /// The value whose axis `i` is this one's axis `axes[i]`.
    #[track_caller]
    pub fn permute(self, axes: impl AsRef<[isize]>) -> Self {
        self.apply(Op::Permute(axes.as_ref().iter().copied().map(Axis).collect()), &[])
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(self, first: isize, second: isize) -> Self {
        let rank = self.inspect(|node| node.shape.len()).unwrap_or(0);
        let swapped = Axis(first).check(rank).and_then(|first| {
            let mut axes: Vec<_> = (0..rank as isize).map(Axis).collect();
            axes.swap(first, Axis(second).check(rank)?);
            Ok(Op::Permute(axes))
        });
        self.view("transpose", swapped)
    }

    /// Reverses an axis.
    #[track_caller]
    pub fn flip(self, axis: isize) -> Self {
        self.apply(Op::Flip(Axis(axis)), &[])
    }

    /// A range of `axis`, such as `..64` or `-8..`.
    #[track_caller]
    pub fn slice(self, axis: isize, range: impl Indices) -> Self {
        self.slice_step(axis, range, 1)
    }

    /// Python's `start:stop:step` along `axis`. Under a negative `step` the range runs down from
    /// its start.
    #[track_caller]
    pub fn slice_step(self, axis: isize, range: impl Indices, step: isize) -> Self {
        let (start, stop) = range.ends();
        self.apply(Op::Slice(Slice { axis: Axis(axis), start, stop, step }), &[])
    }

    #[track_caller]
    fn view(self, name: &str, op: Result<Op>) -> Self {
        let op = op.map_err(|error| error.about(format_args!("`{name}`")));
        self.graph.try_apply(op, &[Term::Value(self)])
    }
}
