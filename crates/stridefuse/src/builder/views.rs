//! Ops that rearrange elements.

use super::operand::Term;
use super::{Indices, Operand, Shape, Size, Value};
use crate::{DType, Error, ErrorKind, Result};
use stridefuse_ir::op::{End, Pad, Padding, Slice, Windows};
use stridefuse_ir::{Axis, List, Op};

/// Views. They change how later ops index memory, and move nothing.
impl<'g> Value<'g> {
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
        let rank = self.rank();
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
        let (start, stop) = range.ends(step);
        let [start, stop] = [start, stop].map(|end| end.map(End::Index));
        self.apply(Op::Slice(Slice { axis: Axis(axis), start, stop, step }), &[])
    }

    /// A range of `axis` whose ends may have names, as in `cache.slice_between(1, 0, "past + tokens")`.
    #[track_caller]
    pub fn slice_between(self, axis: isize, start: impl Size, stop: impl Size) -> Self {
        let op = start.dim().and_then(|start| {
            let start = Some(start.into());
            let stop = Some(stop.dim()?.into());
            Ok(Op::Slice(Slice { axis: Axis(axis), start, stop, step: 1 }))
        });
        self.view("slice", op)
    }

    /// Drops an axis of size 1.
    #[track_caller]
    pub fn squeeze(self, axis: isize) -> Self {
        self.apply(Op::Squeeze(Axis(axis)), &[])
    }

    /// Inserts an axis of size 1, which is `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(self, axis: isize) -> Self {
        self.apply(Op::Unsqueeze(Axis(axis)), &[])
    }

    /// Runs of `size` elements, one every `step`. `axis` counts them, and a new last axis runs through
    /// each. With a reduction over that, this is pooling.
    #[track_caller]
    pub fn windows(self, axis: isize, size: usize, step: usize) -> Self {
        self.apply(Op::Windows(Windows { axis: Axis(axis), size, step }), &[])
    }

    /// So many more indices `before` and `after` those of `axis`, which hold the scalar `value`.
    #[track_caller]
    pub fn pad(self, axis: isize, before: usize, after: usize, value: impl Operand<'g>) -> Self {
        self.apply(
            Op::Pad(Pad { axis: Axis(axis), before, after, mode: Padding::Constant }),
            &[value.term()],
        )
    }

    /// The same, filled as `mode` says. The constant is 0.
    #[track_caller]
    pub fn pad_with(self, axis: isize, before: usize, after: usize, mode: Padding) -> Self {
        match mode {
            Padding::Constant => self.pad(axis, before, after, self.graph.zero(self.dtype())),
            _ => self.apply(Op::Pad(Pad { axis: Axis(axis), before, after, mode }), &[]),
        }
    }

    /// The same bytes as elements of `dtype`, little-endian. The last axis scales with the width.
    #[track_caller]
    pub fn bitcast(self, dtype: DType) -> Self {
        self.apply(Op::Bitcast(dtype), &[])
    }

    /// Consecutive parts of `axis`, whose size must be the sum of these `sizes`.
    ///
    /// ```
    /// let graph = stridefuse::Graph::new();
    /// let qkv = graph.input::<f32>("qkv", ("tokens", 960));
    /// let [q, k, v] = qkv.split(-1, [576, 192, 192]);
    /// assert_eq!(v.shape()[1].fixed(), Some(192));
    /// ```
    #[track_caller]
    pub fn split<const PARTS: usize>(self, axis: isize, sizes: [usize; PARTS]) -> [Self; PARTS] {
        let total = sizes.iter().try_fold(0, |total: usize, &size| total.checked_add(size));
        self.graph.edit(|nodes, _| {
            let shape = &nodes[self.graph.node(self)?].shape;
            let fits = Axis(axis).check(shape.len()).and_then(|at| match shape[at].fixed() {
                Some(size) if Some(size) == total => Ok(()),
                _ => {
                    let expected = format!("an axis whose size is the sum of {}", List(&sizes));
                    Err(Error::new(ErrorKind::Shape, expected, &shape[at]))
                }
            });
            fits.map_err(|error| error.about("`split`"))
        });
        // A closure would hide the caller's line from the nodes.
        let mut parts = [self; PARTS];
        let mut start = 0usize;
        for (part, size) in parts.iter_mut().zip(sizes) {
            let stop = start.saturating_add(size);
            *part = self.slice(axis, start..stop);
            start = stop;
        }
        parts
    }

    #[track_caller]
    fn view(self, name: &str, op: Result<Op>) -> Self {
        let op = op.map_err(|error| error.about(format_args!("`{name}`")));
        self.graph.try_apply(op, &[Term::Value(self)])
    }
}
