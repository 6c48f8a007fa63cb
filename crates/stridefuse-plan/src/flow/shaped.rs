//! Values while they still have axes.

use super::{Edge, PrimId};
use smallvec::SmallVec;
use stridefuse_ir::layout::narrow;
use stridefuse_ir::{Layout, Op, Result};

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

    pub fn broadcast_edge(&self, shape: &[usize]) -> Result<Edge> {
        if self.shape() == shape {
            return Ok(self.edge());
        }
        Ok(Edge { prim: self.prim, map: (&self.layout.broadcast(shape)?).into() })
    }
}

/// The layout of a view op's result, or `None` for a reshape that needs a copy.
pub(super) fn view_layout(op: &Op, source: &Layout, shape: &[usize]) -> Result<Option<Layout>> {
    match op {
        Op::Permute(axes) => {
            source.permute(&axes.iter().map(|axis| axis.0).collect::<SmallVec<[_; 6]>>()).map(Some)
        }
        Op::Flip(axis) => source.flip(axis.0).map(Some),
        Op::Slice(slice) => {
            source.slice(slice.axis.0, slice.start, slice.stop, slice.step).map(Some)
        }
        Op::Broadcast(_) => source.broadcast(shape).map(Some),
        _ => source.reshape(shape),
    }
}
