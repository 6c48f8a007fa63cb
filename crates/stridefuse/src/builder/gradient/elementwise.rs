//! The derivatives of elementwise ops. Each result has the node's shape, not yet the operand's.

use super::{Backward, slopes};
use crate::Value;
use stridefuse_ir::Op;
use stridefuse_ir::op::Composite;
use stridefuse_ir::op::{BinaryOp, UnaryOp};

impl Value<'_> {
    /// The product of a gradient and a `slope`. A gradient of 0 gives 0, whatever the slope.
    pub(super) fn times(self, slope: Self) -> Self {
        self.by(slope, self * slope)
    }

    /// The same for a quotient.
    pub(super) fn divided_by(self, divisor: Self) -> Self {
        self.by(divisor, self / divisor)
    }

    /// An ordinary literal makes no NaN, and needs no test.
    fn by(self, operand: Self, result: Self) -> Self {
        let is_safe = slopes::literal(operand).is_some_and(f64::is_normal);
        if is_safe { result } else { result.unless_from(self.eq(0)) }
    }

    /// This gradient, but 0 in place of a NaN that came of one that `is_zero`. Other zeros keep their
    /// formula, which a gradient of the gradient needs.
    pub(super) fn unless_from(self, is_zero: Self) -> Self {
        (is_zero & self.is_nan()).select(0, self)
    }
}

impl<'g> Backward<'g> {
    pub(super) fn unary(&self, op: UnaryOp) -> Option<Value<'g>> {
        let x = self.operands[0];
        let dy = self.dy;
        match op {
            UnaryOp::Sign | UnaryOp::Round | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc => {
                None
            }
            UnaryOp::IsNan | UnaryOp::IsInf | UnaryOp::Not | UnaryOp::StopGradient => None,
            UnaryOp::Neg => Some(-dy),
            UnaryOp::Relu => Some(x.le(0).select(0, dy)),
            _ => Some(dy.times(slopes::unary(op, x, self.y).expect("each function has a slope"))),
        }
    }

    pub(super) fn binary(&self, op: BinaryOp, position: usize) -> Option<Value<'g>> {
        let a = self.operands[0];
        let b = self.operands[1];
        let y = self.y;
        let dy = self.dy;
        let operand = self.operands[position];
        let other = self.operands[1 - position];
        Some(match (op, position) {
            (BinaryOp::Add, _) | (BinaryOp::Sub | BinaryOp::Rem | BinaryOp::Mod, 0) => dy,
            (BinaryOp::Sub, _) => -dy,
            (BinaryOp::Mul, _) => dy.times(other),
            (BinaryOp::Div, 0) => dy.divided_by(b),
            (BinaryOp::Div, _) => dy.times(slopes::of_divisor(a, b, y)),
            (BinaryOp::Rem, _) => dy.times(-((a - y) / b).round()),
            (BinaryOp::Mod, _) => dy.times(-a.floor_div(b)),
            (BinaryOp::Pow, 0) => dy.times(slopes::of_base(a, b)),
            (BinaryOp::Pow, _) => dy.times(slopes::of_exponent(a, b)),
            (BinaryOp::Atan2, 0) => dy.times(slopes::over_squares(b, a, b)),
            (BinaryOp::Atan2, _) => dy.times(-slopes::over_squares(a, a, b)),
            (BinaryOp::Min, _) => operand.gt(other).select(0, a.eq(b).select(dy * 0.5, dy)),
            (BinaryOp::Max, _) => operand.lt(other).select(0, a.eq(b).select(dy * 0.5, dy)),
            _ => return None,
        })
    }

    /// As in `min` and `max`, the tests are those that a NaN fails, so it lets the gradient through.
    pub(super) fn other_elementwise(&self, op: &Op, position: usize) -> Value<'g> {
        let x = self.operands[0];
        let dy = self.dy;
        match (op, &self.operands[..], position) {
            (Op::Select, _, 1) => x.select(dy, 0),
            (Op::Select, ..) => x.select(0, dy),
            (Op::Fma, _, 2) => dy,
            (Op::Fma, ..) => dy.times(self.operands[1 - position]),
            (Op::Composite(Composite::Clamp), &[_, low, high], 0) => {
                (x.lt(low) | x.gt(high)).select(0, dy)
            }
            (Op::Composite(Composite::Clamp), &[_, low, high], 1) => {
                (x.ge(low) | low.gt(high)).select(0, dy)
            }
            (Op::Composite(Composite::Clamp), &[_, low, high], _) => {
                x.max(low).le(high).select(0, dy)
            }
            (Op::Composite(Composite::LeakyRelu(slope)), ..) => {
                x.gt(0).select(dy, dy.times(x.graph.constant(x.dtype(), slope.0)))
            }
            _ => dy.cast(super::gradient_dtype(x.dtype())),
        }
    }
}
