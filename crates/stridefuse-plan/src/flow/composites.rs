//! The ops that are made of others. Each is one function, and fuses as a user's own version would.

use super::expand::Expander;
use super::shaped::Shaped;
use crate::body::{Calc, Join};
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_ir::{DType, Result};

impl Expander<'_> {
    pub(super) fn clamp(&mut self, x: &Shaped, low: &Shaped, high: &Shaped) -> Result<Shaped> {
        let raised = self.binary(BinaryOp::Max, x, low)?;
        self.binary(BinaryOp::Min, &raised, high)
    }

    pub(super) fn leaky_relu(&mut self, x: &Shaped, slope: f64) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let (zero, slope) = (self.constant(dtype, 0), self.number(dtype, slope)?);
        let positive = self.calc(Calc::Binary(BinaryOp::Gt), DType::Bool, &[x, &zero])?;
        let leaked = self.binary(BinaryOp::Mul, x, &slope)?;
        self.calc(Calc::Select, dtype, &[&positive, x, &leaked])
    }

    pub(super) fn softmax(&mut self, x: &Shaped, axis: usize) -> Result<Shaped> {
        // A NaN that this maximum loses still reaches the whole row through the sum.
        let top = self.join_axis(Join::Max, x, axis)?;
        let shifted = self.binary(BinaryOp::Sub, x, &top)?;
        let weights = self.unary(UnaryOp::Exp, &shifted)?;
        let total = self.join_axis(Join::Sum, &weights, axis)?;
        let scale = self.unary(UnaryOp::Recip, &total)?;
        self.binary(BinaryOp::Mul, &weights, &scale)
    }
}
