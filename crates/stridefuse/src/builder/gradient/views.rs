//! The derivatives of views, which put each element back where it came from.

use super::Backward;
use crate::builder::operand::Term;
use crate::{DType, Value};
use stridefuse_ir::op::{Like, Pad, Padding};
use stridefuse_ir::{Axis, Dim, Op, Shape};

impl<'g> Value<'g> {
    pub(in crate::builder) fn dims(self) -> Shape {
        self.inspect(|node| node.shape.clone()).unwrap_or_default()
    }

    /// The view that takes its sizes from `model`. Where they are known, a plain op does.
    pub(in crate::builder) fn like(self, like: Like, model: Self) -> Self {
        let dims = model.dims();
        match like {
            Like::Broadcast | Like::Reshape
                if !dims.contains(&Dim::Unknown) && dims == self.dims() =>
            {
                self
            }
            Like::Broadcast if !dims.contains(&Dim::Unknown) => {
                self.apply(Op::Broadcast(dims), &[])
            }
            Like::Reshape if !dims.contains(&Dim::Unknown) => self.apply(Op::Reshape(dims), &[]),
            _ => self.apply(Op::Like(like), &[Term::Value(model)]),
        }
    }

    /// Sums over the axes along which `model` was broadcast to this value's shape.
    pub(super) fn sum_like(self, model: Self) -> Self {
        let from = self.dims();
        let to = model.dims();
        let padded = std::iter::repeat_n(Dim::Fixed(1), from.len().saturating_sub(to.len()))
            .chain(to.iter().cloned());
        let mut sum = self;
        let mut is_settled = true;
        for (axis, (from, to)) in from.iter().zip(padded).enumerate() {
            match to {
                Dim::Fixed(1) if *from != to => sum = sum.sum(axis as isize),
                Dim::Fixed(_) => {}
                // Only a call can tell whether this size is 1.
                _ => is_settled &= *from == to && to != Dim::Unknown,
            }
        }
        if is_settled { sum } else { sum.like(Like::Repeats, model).sum(0) }
            .like(Like::Reshape, model)
    }
}

impl<'g> Backward<'g> {
    pub(super) fn view(&self, op: &Op, position: usize) -> Value<'g> {
        let x = self.operands[0];
        let dy = self.dy;
        match op {
            Op::Flip(axis) => dy.flip(axis.0),
            Op::Permute(axes) => {
                let mut back = vec![Axis(0); axes.len()];
                axes.iter().zip(0..).for_each(|(from, to)| back[from.index(axes.len())] = Axis(to));
                dy.apply(Op::Permute(back), &[])
            }
            Op::Broadcast(_) | Op::Like(Like::Broadcast) => dy.sum_like(x),
            Op::Slice(slice) => dy.like(Like::Unslice(slice.clone()), x),
            Op::Like(Like::Unslice(slice)) => dy.apply(Op::Slice(slice.clone()), &[]),
            Op::Pad(pad) => self.pad(pad, position),
            Op::Windows(windows) => {
                let rank = x.rank() as isize;
                let axis = windows.axis.index(x.rank()) as isize;
                let sources =
                    x.iota_like(axis).reshape([-1]).windows(0, windows.size, windows.step);
                let order: Vec<_> = (0..=axis).chain([rank]).chain(axis + 1..rank).collect();
                x.zeros(dy.dtype()).index_add(sources, dy.permute(order), axis)
            }
            Op::Concat(axis) => {
                let size = |part: &Value| {
                    part.dims().get(axis.index(part.dims().len())).and_then(Dim::fixed)
                };
                if let Some(sizes) =
                    self.operands[..=position].iter().map(size).collect::<Option<Vec<_>>>()
                {
                    let start: usize = sizes[..position].iter().sum();
                    return dy.slice(axis.0, start..start + sizes[position]);
                }
                let parts: Vec<_> =
                    self.operands[..=position].iter().copied().map(Term::Value).collect();
                dy.apply(Op::Like(Like::Part(*axis)), &parts)
            }
            _ => dy.like(Like::Reshape, x),
        }
    }

    fn pad(
        &self,
        &Pad { axis: Axis(axis), before, after, mode }: &Pad,
        position: usize,
    ) -> Value<'g> {
        let x = self.operands[0];
        let dy = self.dy;
        match (mode, position) {
            (Padding::Constant, 0) => dy.slice(axis, before as isize..=-1 - after as isize),
            (Padding::Constant, _) => {
                let is_added = x.zeros(DType::Bool).pad(axis, before, after, true);
                is_added.select(dy, 0).sum_like(self.operands[1])
            }
            _ => {
                let sources = x.iota_like(axis).reshape([-1]).pad_with(0, before, after, mode);
                x.zeros(dy.dtype()).index_add(sources, dy, axis)
            }
        }
    }
}
