//! Where a store writes.

use super::Root;
use super::expand::Expander;
use super::pick::{Picker, Wanted, Window};
use super::shaped::{Shaped, view_layout};
use crate::plan::{BufferId, Limit};
use stridefuse_ir::graph::Place;
use stridefuse_ir::op::BinaryOp;
use stridefuse_ir::{DType, Extents, Layout, NodeId, Result};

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
        let graph = self.graph;
        let shapes = self.shapes;
        let store = &self.graph.stores()[number];
        let mut value = self.values[store.value.index()].clone();
        let below = |&id: &NodeId| graph[id].operands.first().copied();
        let mut chain: Vec<_> = std::iter::successors(Some(store.target), below).collect();
        chain.pop();
        chain.reverse();
        // A reshape of the value works with any strides, which one of the target does not.
        while let Some(id) =
            chain.pop_if(|id| store.place == Place::Whole && graph[*id].op.is_reshape())
        {
            let whole = value.with(value.layout.broadcast(&shapes[id.index()])?);
            value = self.reshape(&whole, &shapes[graph[id].operands[0].index()])?;
        }

        let indexed = store.index().map(|(axis, index)| {
            let shape = &shapes[store.target.index()];
            let index = self.values[index.index()].clone();
            let room = shape[axis.index(shape.len())];
            let axis = axis.index(shape.len());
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
            match view_layout(&graph[id].op, &target, &shapes[id.index()], self.bindings)? {
                Some(viewed) => target = viewed,
                None => return self.store_each(&value, buffer, memory, &chain, indexed),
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
        let index = self.checked(index, limit)?;
        let offsets = self.offsets(&index, stride, self.flow.buffers[buffer].len)?;
        if target.is_empty() {
            return Ok(None);
        }
        let mut region = Extents::from_slice(target.shape());
        let mut strides = target.strides().to_vec();
        let mut column = Extents::from_elem(1, region.len());
        region[axis] = length;
        if matches!(limit, Limit::Rows { .. }) {
            column[axis] = length;
            strides[axis] = 0;
        }
        let offsets = self.reshape(&offsets, &column)?;
        let target = Layout::new(&region, &strides, target.offset())?;
        self.root(value, buffer, &target, Some(offsets))
    }

    /// For a `chain` of views that no strides can follow. They are applied to the positions of the
    /// elements that are written. If no strides give even those, each is stored by itself.
    fn store_each(
        &mut self,
        value: &Shaped,
        buffer: BufferId,
        memory: &Layout,
        chain: &[NodeId],
        indexed: Option<Indexed>,
    ) -> Result<Option<(Extents, Root)>> {
        let graph = self.graph;
        let shapes = self.shapes;
        let len = self.flow.buffers[buffer].len;
        let all = self.iota(DType::I64, len as usize)?.with(memory.clone());
        let mut positions = vec![(graph[chain[0]].operands[0], all.clone())];
        for &id in chain {
            let viewed =
                self.view(&graph[id].op, &positions[positions.len() - 1].1, &shapes[id.index()])?;
            positions.push((id, viewed));
        }
        let (target, mut places) = positions[chain.len()].clone();
        let mut offsets = None;
        if let Some(Indexed { axis, index, length, limit }) = indexed {
            let index = self.checked(&index, limit)?;
            let mut rows = self.cast(&index, DType::I64)?;
            if matches!(limit, Limit::Offset { .. }) {
                let first = self.reshape(&rows, &[])?;
                let count = self.iota(DType::I64, length)?;
                rows = self.binary(BinaryOp::Add, &first, &count)?;
            }
            if length == 0 || places.layout.is_empty() {
                return Ok(None);
            }
            let window = Window::at(self.reshape(&rows, &[length])?);
            let mut pick = |offsets| {
                let mut picker = Picker::values(self, true);
                picker.wanted = Wanted::Places { positions: &positions, buffer, offsets };
                picker.pick_along(target, axis, window.clone())
            };
            places = pick(false)?;
            offsets = Some(pick(true)?);
        }
        if places.prim == all.prim {
            return self.root(value, buffer, &places.layout, offsets);
        }
        let mut sums = self.offsets(&places, 1, len)?;
        if let Some(offsets) = offsets {
            let offsets = self.cast(&offsets, self.dtype(&sums))?;
            sums = self.binary(BinaryOp::Add, &sums, &offsets)?;
        }
        let lowest = Layout::new(&[], &[], 0)?.broadcast(places.shape())?;
        self.root(value, buffer, &lowest, Some(sums))
    }
}
