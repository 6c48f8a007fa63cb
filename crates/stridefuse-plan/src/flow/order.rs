//! The ops that hand whole rows to a [`Routine`]: scans, and the indices that sort.

use super::expand::Expander;
use super::reductions::accumulator;
use super::shaped::Shaped;
use super::{Destination, Kind};
use crate::affine::Around;
use crate::plan::Reason;
use crate::routine::Routine;
use crate::tuning::{LONGEST_UNROLLED_AXIS, SPARE_CANDIDATES};
use stridefuse_ir::op::{BinaryOp, ScanOp, UnaryOp};
use stridefuse_ir::{DType, Extents, Result};
use stridefuse_lanes::order::SCAN_GROUP;

impl Expander<'_> {
    pub(super) fn scan(&mut self, op: ScanOp, x: &Shaped, axis: usize) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let extents @ Around { length, after, .. } = Around::new(x.shape(), axis);
        if length == 1 {
            return Ok(x.clone());
        }
        if length <= LONGEST_UNROLLED_AXIS
            || after == 1 && self.flow.fixed.may_unroll(length as i64)
        {
            return self.short_scan(op, x, axis);
        }
        let wide = self.cast(x, accumulator(dtype))?;
        let wide = self.in_signed_order(op, dtype, &wide)?;
        let mut rows = self.reshape(&wide, &extents.shape())?;
        let buffer = self.flow.buffer_of(rows.prim);
        if buffer.is_none_or(|buffer| self.flow.buffers[buffer].dtype != accumulator(dtype)) {
            rows = self.in_memory(&rows);
        }
        let scan = Kind::Routine(
            Routine::Scan(op),
            Destination::new(extents, [length * after, after, 1])?,
        );
        let results = self.push_materialised(scan, accumulator(dtype), x.shape(), [rows.edge()]);
        let results = self.in_signed_order(op, dtype, &results)?;
        self.cast(&results, dtype)
    }

    /// The routine compares signed integers. Unsigned ones that fill them keep their order if their top bits
    /// are flipped, and a second call flips those back.
    fn in_signed_order(&mut self, op: ScanOp, dtype: DType, x: &Shaped) -> Result<Shaped> {
        if !matches!((op, dtype), (ScanOp::Max | ScanOp::Min, DType::U32 | DType::U64)) {
            return Ok(x.clone());
        }
        let top_bit = self.filled(self.dtype(x), 1 << (8 * dtype.size() - 1), x.shape())?;
        self.binary(BinaryOp::Xor, x, &top_bit)
    }

    /// The results of [`Routine::Scan`] in its order, as slices, so that the vectors run across the rows.
    fn short_scan(&mut self, op: ScanOp, x: &Shaped, axis: usize) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let length = x.shape()[axis];
        let (wide, group_length) = match op {
            ScanOp::Sum if dtype.is_float() => (DType::F64, SCAN_GROUP),
            ScanOp::Sum => (accumulator(dtype), SCAN_GROUP),
            _ => (dtype, length),
        };
        let wide = self.cast(x, wide)?;
        let mut results = Vec::<Shaped>::new();
        for start in (0..length).step_by(group_length) {
            let total = results.last().cloned();
            let mut group = None;
            for at in start..length.min(start + group_length) {
                let so_far = self.joined(op, group, wide.narrow(axis, at, 1))?;
                results.push(self.joined(op, total.clone(), so_far.clone())?);
                group = Some(so_far);
            }
        }
        let results = results.iter().map(|x| self.cast(x, dtype)).collect::<Result<Vec<_>>>()?;
        Ok(self.concat(&Vec::from_iter(&results), axis))
    }

    fn joined(&mut self, op: ScanOp, earlier: Option<Shaped>, x: Shaped) -> Result<Shaped> {
        earlier.map_or(Ok(x.clone()), |earlier| self.binary(op.binary(), &earlier, &x))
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
        // A whole sort takes one word for each key. A candidate for the first few is one word if its key and its index have 32 bits each, and else two.
        if u32::try_from(length).is_err() {
            keys = self.cast(&keys, DType::I64)?;
        }
        let width = length.min((2 * count + SPARE_CANDIDATES) * (self.dtype(&keys).size() / 4));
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
