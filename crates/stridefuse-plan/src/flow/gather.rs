//! Accesses at offsets that are known only at run time.

use super::Kind;
use super::expand::Expander;
use super::shaped::Shaped;
use crate::plan::{Check, Limit, Reason};
use stridefuse_ir::op::BinaryOp;
use stridefuse_ir::{DType, Extents, Result};

impl Expander<'_> {
    /// Has `indices` checked before use, and returns them times `bytes`.
    pub fn checked_offsets(
        &mut self,
        indices: &Shaped,
        limit: Limit,
        bytes: isize,
    ) -> Result<Shaped> {
        if !indices.layout.is_empty() {
            let buffer = self.flow.materialise(indices.prim, Reason::Indices);
            self.flow.checks.push(Check {
                buffer,
                layout: indices.layout.clone(),
                limit,
                bytes,
                node: self.node,
            });
        }
        let (wide, bytes) =
            (self.cast(indices, DType::I64)?, self.table(DType::I64, &[bytes as u64], &[]));
        self.binary(BinaryOp::Mul, &wide, &bytes)
    }

    pub fn gather(&mut self, table: &Shaped, indices: &Shaped, shape: &[usize]) -> Result<Shaped> {
        let (dtype, rows) = (self.dtype(table), table.shape()[0]);
        if table.layout.is_empty() || indices.layout.is_empty() {
            self.checked_offsets(indices, Limit::Gather { rows }, 0)?;
            return self.filled(dtype, 0, shape);
        }
        let buffer = self.flow.materialise(table.prim, Reason::Gathered);
        let stride = if rows > 1 { table.layout.strides()[0] } else { 0 };
        let bytes = stride * self.flow.buffers[buffer].dtype.size() as isize;
        let offsets = self.checked_offsets(indices, Limit::Gather { rows }, bytes)?;
        let mut column = Extents::from_slice(indices.shape());
        column.resize(shape.len(), 1);
        let offsets = self.reshape(&offsets, &column)?;
        let first_row = self.reshape(&table.narrow(0, 0, 1), &table.shape()[1..])?;
        let operands = [first_row.broadcast_edge(shape)?, offsets.broadcast_edge(shape)?];
        Ok(self.push(
            Kind::Gather { reach: stride as i64 * (rows as i64 - 1) },
            dtype,
            shape,
            operands,
        ))
    }
}
