//! The derivatives of the ops that run along a row.

use super::Backward;
use crate::{DType, Value};
use stridefuse_ir::Axis;
use stridefuse_ir::op::ScanOp;

impl<'g> Backward<'g> {
    pub(super) fn scan(&self, op: ScanOp, Axis(axis): Axis) -> Value<'g> {
        match op {
            ScanOp::Sum => sums_from_the_end(self.dy, axis),
            ScanOp::Product => self.running_product(axis),
            ScanOp::Max | ScanOp::Min => self.running_extreme(axis),
        }
    }

    /// A factor's slope is each later product over that factor. The first zero cannot be divided out, so it
    /// takes the products with a 1 in its place. Every factor behind it has a slope of 0.
    fn running_product(&self, axis: isize) -> Value<'g> {
        let x = self.operands[0].cast(self.dy.dtype());
        let is_zero = x.eq(0);
        let zeros_so_far = is_zero.cast(DType::I64).cumsum(axis);
        let is_first_zero = is_zero & zeros_so_far.eq(1);
        let is_before = zeros_so_far.eq(0);

        let terms = self.dy * is_first_zero.select(1, x).cumprod(axis);
        let before = sums_from_the_end(is_before.select(terms, 0), axis) / x;
        let at_the_zero = sums_from_the_end(terms, axis);
        is_before.select(before, is_first_zero.select(at_the_zero, 0))
    }

    /// Each result is a copy of one element. Of equal ones that is the latest.
    fn running_extreme(&self, axis: isize) -> Value<'g> {
        let x = self.operands[0];
        let is_record = x.eq(self.y) | x.is_nan();
        let sources = is_record.select(x.iota_like(axis), 0).cummax(axis);
        x.zeros(self.dy.dtype()).scatter_add(sources, self.dy, axis)
    }
}

fn sums_from_the_end(x: Value<'_>, axis: isize) -> Value<'_> {
    x.flip(axis).cumsum(axis).flip(axis)
}
