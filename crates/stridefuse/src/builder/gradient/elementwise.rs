//! The derivatives of elementwise ops. Each result has the node's shape, not yet the operand's.

use super::Backward;
use crate::Value;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};
use stridefuse_ir::Op;
use stridefuse_ir::op::{BinaryOp, UnaryOp};

/// The constants of `gelu_tanh`: twice the square root of 2/π, and the weight of the cube.
const GELU_SCALE: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBE: f64 = 0.044715;

impl<'g> Backward<'g> {
    pub(super) fn unary(&self, op: UnaryOp) -> Option<Value<'g>> {
        let (x, y, dy) = (self.operands[0], self.y, self.dy);
        let one_minus_square = || (1.0 - x) * (1.0 + x);
        Some(match op {
            UnaryOp::Sign | UnaryOp::Round | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc => {
                return None;
            }
            UnaryOp::IsNan | UnaryOp::IsInf | UnaryOp::Not => return None,
            UnaryOp::Neg => -dy,
            UnaryOp::Abs => dy * x.sign(),
            UnaryOp::Recip => -dy * y * y,
            UnaryOp::Sqrt => dy / (y + y),
            UnaryOp::Rsqrt => dy * -0.5 * y * y * y,
            UnaryOp::Exp => dy * y,
            UnaryOp::Exp2 => dy * y * LN_2,
            UnaryOp::Expm1 => dy * x.exp(),
            UnaryOp::Log => dy / x,
            UnaryOp::Log2 => dy * LOG2_E / x,
            UnaryOp::Log1p => dy / (x + 1.0),
            UnaryOp::Sin => dy * x.cos(),
            UnaryOp::Cos => -dy * x.sin(),
            UnaryOp::Tan => dy * (y * y + 1.0),
            UnaryOp::Sinh => dy * x.cosh(),
            UnaryOp::Cosh => dy * x.sinh(),
            UnaryOp::Tanh => dy * (1.0 - y) * (1.0 + y),
            UnaryOp::Asin => dy * one_minus_square().rsqrt(),
            UnaryOp::Acos => -dy * one_minus_square().rsqrt(),
            UnaryOp::Atan => dy / (x * x + 1.0),
            UnaryOp::Asinh => dy * (x * x + 1.0).rsqrt(),
            UnaryOp::Acosh => dy * (-one_minus_square()).rsqrt(),
            UnaryOp::Atanh => dy / one_minus_square(),
            UnaryOp::Erf => dy * FRAC_2_SQRT_PI * (-x * x).exp(),
            UnaryOp::Relu => x.gt(0).select(dy, 0),
            UnaryOp::Sigmoid => dy * y * (1.0 - y),
            UnaryOp::Silu => dy * x.sigmoid() * (x * (1.0 - x.sigmoid()) + 1.0),
            UnaryOp::Softplus => dy * x.sigmoid(),
            UnaryOp::Gelu => {
                let density = (x * x * -0.5).exp() * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
                dy * (((x * FRAC_1_SQRT_2).erf() + 1.0) * 0.5 + x * density)
            }
            UnaryOp::GeluTanh => {
                let gate = (x * (x * x * GELU_CUBE + 1.0) * GELU_SCALE).sigmoid();
                let slope = (x * x * (3.0 * GELU_CUBE) + 1.0) * GELU_SCALE;
                dy * (gate + x * gate * (1.0 - gate) * slope)
            }
        })
    }

    pub(super) fn binary(&self, op: BinaryOp, position: usize) -> Option<Value<'g>> {
        let (a, b, y, dy) = (self.operands[0], self.operands[1], self.y, self.dy);
        let (own, other) = (self.operands[position], self.operands[1 - position]);
        Some(match (op, position) {
            (BinaryOp::Add, _) | (BinaryOp::Sub | BinaryOp::Rem | BinaryOp::Mod, 0) => dy,
            (BinaryOp::Sub, _) => -dy,
            (BinaryOp::Mul, _) => dy * other,
            (BinaryOp::Div, 0) => dy / b,
            (BinaryOp::Div, _) => -(dy / b) * y,
            (BinaryOp::Rem | BinaryOp::Mod, _) => -dy * ((a - y) / b).round(),
            // Without the tests, a zero base would give 0 times infinity.
            (BinaryOp::Pow, 0) => b.eq(0).select(0, dy * b * a.pow(b - 1.0)),
            (BinaryOp::Pow, _) => (a.eq(0) & b.ge(0)).select(0, dy * y * a.log()),
            (BinaryOp::Atan2, 0) => dy * b / (a * a + b * b),
            (BinaryOp::Atan2, _) => -dy * a / (a * a + b * b),
            (BinaryOp::Min, _) => own.gt(other).select(0, a.eq(b).select(dy * 0.5, dy)),
            (BinaryOp::Max, _) => own.lt(other).select(0, a.eq(b).select(dy * 0.5, dy)),
            _ => return None,
        })
    }

    pub(super) fn other_elementwise(&self, op: &Op, position: usize) -> Value<'g> {
        let (x, dy) = (self.operands[0], self.dy);
        match (op, &self.operands[..], position) {
            (Op::Select, _, 1) => x.select(dy, 0),
            (Op::Select, ..) => x.select(0, dy),
            (Op::Fma, _, 2) => dy,
            (Op::Fma, ..) => dy * self.operands[1 - position],
            (Op::Clamp, &[_, low, high], 0) => (x.ge(low) & x.le(high)).select(dy, 0),
            (Op::Clamp, &[_, low, high], 1) => (x.lt(low) & low.le(high)).select(dy, 0),
            (Op::Clamp, &[_, low, high], _) => x.max(low).gt(high).select(dy, 0),
            (Op::LeakyRelu(slope), ..) => x.gt(0).select(dy, dy * slope.0),
            _ => dy.cast(x.dtype()),
        }
    }
}
