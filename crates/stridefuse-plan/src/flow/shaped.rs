//! Values while they still have axes.

use super::{Edge, PrimId};
use smallvec::SmallVec;
use stridefuse_ir::layout::{narrow, without_repeats};
use stridefuse_ir::{Bindings, Extents, Layout, Op, Result};

/// A view of a primitive that still has its axes.
#[derive(Clone)]
pub(super) struct Shaped {
    pub prim: PrimId,
    pub layout: Layout,
}

impl Shaped {
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn with(&self, layout: Layout) -> Self {
        Self { prim: self.prim, layout }
    }

    pub fn narrow(&self, axis: usize, first: usize, length: usize) -> Self {
        self.with(narrow(&self.layout, axis, first, length))
    }

    pub fn edge(&self) -> Edge {
        Edge { prim: self.prim, map: (&self.layout).into() }
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        Ok(if self.shape() == shape {
            self.clone()
        } else {
            self.with(self.layout.broadcast(shape)?)
        })
    }

    /// Axis `i` of the result is axis `order[i]`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        if order.is_sorted() {
            return Ok(self.clone());
        }
        let axes: SmallVec<[isize; 6]> = order.iter().map(|&axis| axis as isize).collect();
        Ok(self.with(self.layout.permute(&axes)?))
    }

    /// Undoes [`Self::permute`].
    pub fn unpermute(&self, order: &[usize]) -> Result<Self> {
        let mut back: Extents = (0..order.len()).collect();
        back.sort_by_key(|&position| order[position]);
        self.permute(&back)
    }

    /// The distance between neighbours along `axis`, which is 0 if there are none.
    pub fn step(&self, axis: usize) -> usize {
        if self.shape()[axis] > 1 { self.layout.strides()[axis].unsigned_abs() } else { 0 }
    }

    /// The same with size 1 on each axis that it is broadcast along.
    pub fn without_repeats(&self) -> Self {
        self.with(without_repeats(&self.layout))
    }

    /// How many elements it has, repeats aside.
    pub fn distinct(&self) -> usize {
        (0..self.layout.rank())
            .filter(|&axis| self.step(axis) > 0)
            .map(|axis| self.shape()[axis])
            .product()
    }
}

/// The layout of a view op's result, or `None` for a reshape that needs a copy.
pub(super) fn view_layout(
    op: &Op,
    source: &Layout,
    shape: &[usize],
    bindings: &Bindings,
) -> Result<Option<Layout>> {
    match op {
        Op::Permute(axes) => {
            source.permute(&axes.iter().map(|axis| axis.0).collect::<SmallVec<[_; 6]>>()).map(Some)
        }
        Op::Flip(axis) => source.flip(axis.0).map(Some),
        Op::Slice(slice) => {
            let (start, stop) = slice.ends(bindings)?;
            source.slice(slice.axis.0, start, stop, slice.step).map(Some)
        }
        Op::Windows(windows) => {
            let axis = windows.axis.index(source.rank());
            let mut strides = source.strides().to_vec();
            strides.push(strides[axis]);
            strides[axis] = if shape[axis] > 1 { strides[axis] * windows.step as isize } else { 0 };
            Layout::new(shape, &strides, source.offset()).map(Some)
        }
        Op::Broadcast(_) => source.broadcast(shape).map(Some),
        _ => source.reshape(shape),
    }
}
