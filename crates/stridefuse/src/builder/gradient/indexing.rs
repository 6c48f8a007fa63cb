//! The derivatives of the ops that take indices. Gathers and scatters are each other's.

use super::Backward;
use crate::{DType, Value};
use stridefuse_ir::Axis;
use stridefuse_ir::op::ScatterOp;

impl<'g> Backward<'g> {
    pub(super) fn gather(&self, Axis(axis): Axis) -> Value<'g> {
        self.operands[0].zeros(self.dy.dtype()).index_add(self.operands[1], self.dy, axis)
    }

    pub(super) fn take_along(&self, Axis(axis): Axis) -> Value<'g> {
        let x = self.operands[0];
        let dy = self.dy;
        // On its other axes `x` may have been broadcast against the indices.
        let zeros = x.zeros(dy.dtype()) + dy.sum(axis).zeros(dy.dtype());
        zeros.scatter_add(self.operands[1], dy, axis).sum_like(x)
    }

    pub(super) fn scatter(&self, op: ScatterOp, Axis(axis): Axis, position: usize) -> Value<'g> {
        let indices = self.operands[1];
        let dy = self.dy;
        let spread = match (op, position) {
            (ScatterOp::Replace, 0) => return dy.scatter(indices, 0, axis),
            (_, 0) => return dy,
            (ScatterOp::IndexAdd, _) => dy.take(indices, axis),
            (ScatterOp::Add, _) => dy.take_along(indices, axis),
            (ScatterOp::Replace, _) => {
                let turn = indices.iota_like(axis);
                let last =
                    dy.zeros(DType::I64).scatter(indices, turn, axis).take_along(indices, axis);
                last.eq(turn).select(dy.take_along(indices, axis), 0)
            }
        };
        spread.sum_like(self.operands[2])
    }
}
