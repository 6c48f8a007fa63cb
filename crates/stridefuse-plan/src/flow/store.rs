//! Where a store writes.

use super::Root;
use super::expand::Expander;
use super::shaped::{Shaped, view_layout};
use crate::plan::{BufferId, Limit};
use stridefuse_ir::graph::Place;
use stridefuse_ir::op::BinaryOp;
use stridefuse_ir::{DType, Extents, Layout, NodeId, Op, Result};

/// The part of one axis that a store at an offset or to rows writes.
struct Indexed {
    axis: usize,
    /// The offset, or the rows.
    index: Shaped,
    /// How many indices of the axis are written.
    length: usize,
    limit: Limit,
}

impl Expander<'_> {
    /// The root of store `number`, whose input has the layout `memory` in `buffer`.
    pub(super) fn store(
        &mut self,
        number: usize,
        buffer: BufferId,
        memory: &Layout,
    ) -> Result<Option<(Extents, Root)>> {
        let (graph, shapes, store) = (self.graph, self.shapes, &self.graph.stores()[number]);
        let mut value = self.values[store.value.index()].clone();
        let below = |&id: &NodeId| graph[id].operands.first().copied();
        let mut chain: Vec<_> = std::iter::successors(Some(store.target), below).collect();
        chain.pop();
        chain.reverse();
        // A reshape of the value works with any strides, which one of the target does not.
        while let Some(id) = chain
            .pop_if(|id| matches!((store.place, &graph[*id].op), (Place::Whole, Op::Reshape(_))))
        {
            let whole = value.with(value.layout.broadcast(&shapes[id.index()])?);
            value = self.reshape(&whole, &shapes[graph[id].operands[0].index()])?;
        }

        let indexed = store.index().map(|(axis, index)| {
            let (shape, index) =
                (&shapes[store.target.index()], self.values[index.index()].clone());
            let (axis, room) = (axis.index(shape.len()), shape[axis.index(shape.len())]);
            if matches!(store.place, Place::Offset(..)) {
                let length = value.shape()[axis];
                Indexed {
                    axis,
                    index,
                    length,
                    limit: Limit::Offset { store: number, length, room },
                }
            } else {
                let length = index.layout.len();
                Indexed { axis, index, length, limit: Limit::Rows { store: number, room } }
            }
        });
        let mut target = memory.clone();
        for &id in &chain {
            match view_layout(&graph[id].op, &target, &shapes[id.index()])? {
                Some(viewed) => target = viewed,
                None => return self.scatter(&value, buffer, memory, &chain, indexed),
            }
        }
        match indexed {
            Some(indexed) => self.store_at(&value, buffer, &target, &indexed),
            None => self.root(&value, buffer, &target, None),
        }
    }

    fn store_at(
        &mut self,
        value: &Shaped,
        buffer: BufferId,
        target: &Layout,
        &Indexed { axis, ref index, length, limit }: &Indexed,
    ) -> Result<Option<(Extents, Root)>> {
        let moves = target.shape()[axis] > 1 && !target.is_empty();
        let stride = if moves { target.strides()[axis] } else { 0 };
        let size = self.flow.buffers[buffer].dtype.size() as isize;
        let offsets = self.checked_offsets(index, limit, stride * size)?;
        if target.is_empty() {
            return Ok(None);
        }
        let (mut region, mut strides) =
            (Extents::from_slice(target.shape()), target.strides().to_vec());
        let mut column = Extents::from_elem(1, region.len());
        region[axis] = length;
        if matches!(limit, Limit::Rows { .. }) {
            (column[axis], strides[axis]) = (length, 0);
        }
        let (offsets, reach) =
            (self.reshape(&offsets, &column)?, stride as i64 * (limit.end() as i64 - 1));
        let target = Layout::new(&region, &strides, target.offset())?;
        self.root(value, buffer, &target, Some((offsets, reach)))
    }

    /// The slow way, for a `chain` of views that no strides can follow: the views are applied to
    /// the position of each element, and each is stored by itself.
    fn scatter(
        &mut self,
        value: &Shaped,
        buffer: BufferId,
        memory: &Layout,
        chain: &[NodeId],
        indexed: Option<Indexed>,
    ) -> Result<Option<(Extents, Root)>> {
        let (graph, shapes) = (self.graph, self.shapes);
        let (span, size) = (memory.span().end, self.flow.buffers[buffer].dtype.size() as isize);
        let mut positions = self.iota(DType::I64, span)?.with(memory.clone());
        for &id in chain {
            positions = self.view(&graph[id].op, &positions, &shapes[id.index()])?;
        }
        if let Some(Indexed { axis, index, length, limit }) = indexed {
            // With a step of 1, the checked offsets are the indices themselves.
            let mut rows = self.checked_offsets(&index, limit, 1)?;
            if matches!(limit, Limit::Offset { .. }) {
                let (first, count) = (self.reshape(&rows, &[])?, self.iota(DType::I64, length)?);
                rows = self.binary(BinaryOp::Add, &first, &count)?;
            }
            let mut swap: Vec<isize> = (0..positions.layout.rank() as isize).collect();
            swap.swap(0, axis);
            let table = positions.with(positions.layout.permute(&swap)?);
            let mut shape = Extents::from_slice(table.shape());
            shape[0] = length;
            let chosen = self.gather(&table, &rows, &shape)?;
            positions = chosen.with(chosen.layout.permute(&swap)?);
        }
        let offsets = self.checked_offsets(&positions, Limit::Gather { rows: span }, size)?;
        let lowest = Layout::new(&[], &[], 0)?.broadcast(positions.shape())?;
        self.root(value, buffer, &lowest, Some((offsets, span as i64 - 1)))
    }
}
