//! The ops that hand whole rows to a [`Routine`]: running sums, and the indices that sort.

use super::expand::Expander;
use super::reductions::accumulator;
use super::shaped::Shaped;
use super::{Destination, Kind};
use crate::affine::Around;
use crate::plan::Reason;
use crate::routine::Routine;
use crate::tuning::{LONGEST_UNROLLED_AXIS, SPARE_CANDIDATES};
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_ir::{DType, Extents, Result};
use stridefuse_lanes::order::SCAN_GROUP;

impl Expander<'_> {
    pub(super) fn cumsum(&mut self, x: &Shaped, axis: usize) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let extents @ Around { length, after, .. } = Around::new(x.shape(), axis);
        if length == 1 {
            return Ok(x.clone());
        }
        if length <= LONGEST_UNROLLED_AXIS
            || after == 1 && self.flow.fixed.may_unroll(length as i64)
        {
            return self.short_cumsum(x, axis);
        }
        let wide = self.cast(x, accumulator(dtype))?;
        let mut rows = self.reshape(&wide, &extents.shape())?;
        let buffer = self.flow.buffer_of(rows.prim);
        if buffer.is_none_or(|buffer| self.flow.buffers[buffer].dtype != accumulator(dtype)) {
            rows = self.in_memory(&rows);
        }
        let scan =
            Kind::Routine(Routine::Scan, Destination::new(extents, [length * after, after, 1])?);
        let sums = self.push_materialised(scan, accumulator(dtype), x.shape(), [rows.edge()]);
        self.cast(&sums, dtype)
    }

    /// The sums of [`Routine::Scan`] in its order, as slices, so that the vectors run across the rows.
    fn short_cumsum(&mut self, x: &Shaped, axis: usize) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let wide = self.cast(x, if dtype.is_float() { DType::F64 } else { accumulator(dtype) })?;
        let mut sums = Vec::<Shaped>::new();
        let length = x.shape()[axis];
        for start in (0..length).step_by(SCAN_GROUP) {
            let total = sums.last().cloned();
            let mut group = None;
            for at in start..length.min(start + SCAN_GROUP) {
                let so_far = self.added(group, wide.narrow(axis, at, 1))?;
                sums.push(self.added(total.clone(), so_far.clone())?);
                group = Some(so_far);
            }
        }
        let sums = sums.iter().map(|sum| self.cast(sum, dtype)).collect::<Result<Vec<_>>>()?;
        Ok(self.concat(&Vec::from_iter(&sums), axis))
    }

    fn added(&mut self, earlier: Option<Shaped>, x: Shaped) -> Result<Shaped> {
        earlier.map_or(Ok(x.clone()), |earlier| self.binary(BinaryOp::Add, &earlier, &x))
    }

    /// As many of the indices that sort `axis` as `shape` has room for.
    pub(super) fn order(
        &mut self,
        x: &Shaped,
        axis: usize,
        descending: bool,
        shape: &[usize],
    ) -> Result<Shaped> {
        let length = x.shape()[axis];
        let count = shape[axis];
        let rows = x.layout.len() / x.shape()[axis];
        if length == 1 {
            return self.filled(DType::I64, 0, shape);
        }
        let mut keys = self.keys(x)?;
        if descending {
            keys = self.unary(UnaryOp::Not, &keys)?;
        }
        // A candidate is one word if its key and its index have 32 bits each, and else two.
        if u32::try_from(length).is_err() {
            keys = self.cast(&keys, DType::I64)?;
        }
        let width = length.min(2 * count + SPARE_CANDIDATES) * (self.dtype(&keys).size() / 4);
        let last: Extents = (0..shape.len()).filter(|&other| other != axis).chain([axis]).collect();
        let keys = self.in_memory(&keys.permute(&last)?);
        let destination =
            Destination::new(Around { before: rows, length, after: 1 }, [width, 0, 1])?;
        let order = Kind::Routine(Routine::Order { count, width }, destination);
        let indices = self.push_materialised(order, DType::I64, &[rows, width], [keys.edge()]);
        let ordered: Extents = last.iter().map(|&axis| shape[axis]).collect();
        self.reshape(&indices.narrow(1, 0, count), &ordered)?.unpermute(&last)
    }

    /// A row-major copy of `x` in a buffer.
    fn in_memory(&mut self, x: &Shaped) -> Shaped {
        let copy = self.flattened(x);
        self.flow.materialise(copy.prim, Reason::Reduced);
        copy
    }
}
