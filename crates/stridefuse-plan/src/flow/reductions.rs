//! Each reduction of the graph, as joins along single axes.

use super::expand::Expander;
use super::shaped::Shaped;
use crate::body::{Calc, Join};
use stridefuse_ir::op::{BinaryOp, ReduceOp, UnaryOp};
use stridefuse_ir::{DType, Extents, Result};
use stridefuse_lanes::order::SHORTEST_OWN_AXIS;

/// The signed integer that fills the lanes of `dtype`.
pub(super) fn lane_integer(dtype: DType) -> DType {
    if dtype.size() == 8 { DType::I64 } else { DType::I32 }
}

/// What sums and products of `dtype` are computed in.
pub(super) fn accumulator(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { lane_integer(dtype) }
}

impl Expander<'_> {
    /// The `axes` are in ascending order, and stay with size 1.
    pub(super) fn reduce(&mut self, op: ReduceOp, x: &Shaped, axes: &[usize]) -> Result<Shaped> {
        let dtype = self.dtype(x);
        match op {
            ReduceOp::Sum | ReduceOp::Prod => {
                let join = if op == ReduceOp::Sum { Join::Sum } else { Join::Product };
                let wide = self.cast(x, accumulator(dtype))?;
                let joined = self.join_axes(join, wide, axes)?;
                self.cast(&joined, dtype)
            }
            ReduceOp::Mean => {
                let sum = self.join_axes(Join::Sum, x.clone(), axes)?;
                let count: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
                let count = self.table(DType::F64, &[(count as f64).to_bits()], &[]);
                let count = self.cast(&count, dtype)?;
                self.binary(BinaryOp::Div, &sum, &count)
            }
            ReduceOp::Peak if x.layout.is_empty() => self.join_axes(Join::Max, x.clone(), axes),
            ReduceOp::Amax | ReduceOp::Peak => {
                let ranks = self.calc(Calc::Rank, lane_integer(dtype), &[x])?;
                let top = self.join_axes(Join::Max, ranks, axes)?;
                self.calc(Calc::Unrank, dtype, &[&top])
            }
            ReduceOp::Amin => {
                let mirrored = self.mirror(x)?;
                let top = self.reduce(ReduceOp::Amax, &mirrored, axes)?;
                self.mirror(&top)
            }
            ReduceOp::Argmax => self.argmax(x, axes[0]),
            ReduceOp::Argmin => {
                let mirrored = self.mirror(x)?;
                self.argmax(&mirrored, axes[0])
            }
        }
    }

    /// Values in the opposite order.
    fn mirror(&mut self, x: &Shaped) -> Result<Shaped> {
        self.unary(if self.dtype(x).is_float() { UnaryOp::Neg } else { UnaryOp::Not }, x)
    }

    /// Joins from the last axis to the first. Neighbours count as one axis while that is short, so
    /// axes 0, 2 and 3 of `[16, 64, 28, 28]` are rows of 784 and then columns of 16.
    pub(super) fn join_axes(
        &mut self,
        join: Join,
        mut x: Shaped,
        mut axes: &[usize],
    ) -> Result<Shaped> {
        while let Some((&last, earlier)) = axes.split_last() {
            let mut merged = Extents::from_slice(x.shape());
            let is_ordered = join != Join::Max && self.dtype(&x).is_float();
            let mut first = last;
            axes = earlier;
            while let Some((&next, earlier)) = axes.split_last()
                && next + 1 == first
                && merged[last] < SHORTEST_OWN_AXIS
            {
                let mut more = merged.clone();
                more[last] = merged[last] * merged[next];
                more[next] = 1;
                // Where any order will do, axes merge only if that needs no copy.
                if !is_ordered && x.layout.reshape(&more)?.is_none() {
                    break;
                }
                axes = earlier;
                first = next;
                merged = more;
            }
            let rows = if first < last { self.reshape(&x, &merged)? } else { x };
            x = if join == Join::Sum
                && !is_ordered
                && rows.step(last) == 0
                && !rows.layout.is_empty()
            {
                // This is how a graph counts the elements along a named axis.
                let count = self.table(self.dtype(&rows), &[merged[last] as u64], &[]);
                self.binary(BinaryOp::Mul, &rows.narrow(last, 0, 1), &count)?
            } else {
                self.join_axis(join, &rows, last)?
            };
        }
        Ok(x)
    }

    /// Signed integers that order as `x` does, with the zeros equal and NaN on top.
    pub(super) fn keys(&mut self, x: &Shaped) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let zero = self.constant(dtype, 0);
        let x = if dtype.is_float() { self.binary(BinaryOp::Add, x, &zero)? } else { x.clone() };
        self.calc(Calc::Rank, lane_integer(dtype), &[&x])
    }

    /// A key of 32 bits and its index fit one `i64`, whose maximum takes one pass: key 5 at index 2 is
    /// `0x5_ffff_fffd`, which beats the same key at 3. Wider keys take a second pass for the index.
    fn argmax(&mut self, x: &Shaped, axis: usize) -> Result<Shaped> {
        let keys = self.keys(x)?;
        let length = x.shape()[axis];
        let indices = self.iota(DType::I64, length)?;
        let mut along = Extents::from_elem(1, x.layout.rank());
        along[axis] = length;
        let indices = self.reshape(&indices, &along)?;
        if self.dtype(&keys) == DType::I32 && u32::try_from(length).is_ok() {
            let shift = self.constant(DType::I64, 32);
            let low = self.constant(DType::I64, u32::MAX.into());
            let wide = self.cast(&keys, DType::I64)?;
            let high = self.binary(BinaryOp::Shl, &wide, &shift)?;
            let falling = self.binary(BinaryOp::Xor, &indices, &low)?;
            let packed = self.binary(BinaryOp::Or, &high, &falling)?;
            let top = self.join_axis(Join::Max, &packed, axis)?;
            let rising = self.unary(UnaryOp::Not, &top)?;
            return self.binary(BinaryOp::And, &rising, &low);
        }
        let top = self.join_axis(Join::Max, &keys, axis)?;
        let wins = self.calc(Calc::Binary(BinaryOp::Eq), DType::Bool, &[&keys, &top])?;
        let never = self.constant(DType::I64, i64::MAX as u64);
        let winners = self.calc(Calc::Select, DType::I64, &[&wins, &indices, &never])?;
        self.reduce(ReduceOp::Amin, &winners, &[axis])
    }
}
