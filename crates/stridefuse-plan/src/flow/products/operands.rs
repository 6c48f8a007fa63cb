//! Brings the operands of a product into memory, with as few copies as will do.

use crate::flow::expand::Expander;
use crate::flow::shaped::Shaped;
use crate::flow::{Kind, Prim, PrimId};
use crate::plan::Reason;
use stridefuse_ir::{Extents, Result};

impl Expander<'_> {
    /// What `x` is a view or a copy of.
    pub(super) fn source_of(&self, x: &Shaped) -> &Prim {
        let mut prim = &self.flow.prims[x.prim];
        while matches!(prim.kind, Kind::Copy) {
            prim = &self.flow.prims[prim.operands[0].prim];
        }
        prim
    }

    /// Whether `x` is in memory that holds its carrier.
    pub(in crate::flow) fn is_carried(&self, x: &Shaped) -> bool {
        self.flow
            .buffer_of(x.prim)
            .is_some_and(|buffer| self.flow.buffers[buffer].dtype == self.dtype(x))
    }

    /// `x` with size 1 on each axis that it is broadcast along, but for the last.
    pub(super) fn with_whole_rows(&self, x: &Shaped) -> Result<Shaped> {
        let mut shape = Extents::from_slice(x.without_repeats().shape());
        shape[x.layout.rank() - 1] = x.inner();
        x.without_repeats().broadcast(&shape)
    }

    /// Packed weights with size 1 on each axis of the batch that they are broadcast along.
    pub(super) fn with_whole_strips(&self, packed: &Shaped) -> Result<Shaped> {
        let batch = packed.layout.rank() - 3;
        let shape = [&packed.without_repeats().shape()[..batch], &packed.shape()[batch..]].concat();
        packed.without_repeats().broadcast(&shape)
    }

    /// Whether `x` is all of a value that is computed, which can then be materialised for all its users.
    pub(in crate::flow) fn is_all_of_a_value(&self, x: &Shaped) -> bool {
        let prim = &self.flow.prims[x.prim];
        x.distinct() as i64 >= prim.len && (prim.buffer.is_some() || !prim.operands.is_empty())
    }

    /// `x` in memory that holds its carrier, and is contiguous along the last axis.
    pub(super) fn dense(&mut self, x: &Shaped) -> Result<Shaped> {
        let mut stored = self.with_whole_rows(x)?;
        if !(self.is_all_of_a_value(&stored) && stored.is_dense_inside()) {
            stored = self.flattened(&stored);
        }
        self.flow.materialise(stored.prim, Reason::Multiplied);
        stored.broadcast(x.shape())
    }

    /// `x` in row-major order, in memory that holds its carrier.
    pub(in crate::flow) fn contiguous(&mut self, x: &Shaped) -> Shaped {
        let is_stored = self.is_carried(x) || self.is_all_of_a_value(x);
        let stored =
            if is_stored && x.layout.is_contiguous() { x.clone() } else { self.flattened(x) };
        self.flow.materialise(stored.prim, Reason::Multiplied);
        stored
    }

    /// `x` in memory, in whichever order it has. Copies that only reshape are looked through, so that
    /// a key head which is repeated for its queries is read where it lies.
    pub(in crate::flow) fn in_own_order(&mut self, x: &Shaped) -> Result<Shaped> {
        let source = |&id: &PrimId| {
            let prim = &self.flow.prims[id];
            (matches!(prim.kind, Kind::Copy) && prim.buffer.is_none())
                .then(|| prim.operands[0].prim)
        };
        let last = std::iter::successors(Some(x.prim), source).last();
        if last.is_some_and(|id| self.flow.buffer_of(id).is_some()) {
            return Ok(x.clone());
        }
        let stored = if self.is_all_of_a_value(x) { x.clone() } else { self.copy(x)? };
        self.flow.materialise(stored.prim, Reason::Multiplied);
        Ok(stored)
    }

    /// `x` with zeros after each row, up to this `length`.
    pub(super) fn padded(&mut self, x: &Shaped, length: usize) -> Result<Shaped> {
        if length == x.inner() {
            return Ok(x.clone());
        }
        let axis = x.layout.rank() - 1;
        let rows = self.with_whole_rows(x)?;
        let mut shape = Extents::from_slice(rows.shape());
        shape[axis] = length - x.inner();
        let zeros = self.filled(self.dtype(x), 0, &shape)?;
        let mut shape = Extents::from_slice(x.shape());
        shape[axis] = length;
        self.concat(&[&rows, &zeros], axis).broadcast(&shape)
    }
}
