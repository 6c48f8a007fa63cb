//! Bitcasts. Elements are parted and joined by shifts, so they need no alignment and take any strides.

use super::expand::Expander;
use super::shaped::Shaped;
use crate::body::Calc;
use stridefuse_ir::op::BinaryOp;
use stridefuse_ir::{DType, Result};

fn unsigned(dtype: DType) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64][dtype.size().ilog2() as usize]
}

impl Expander<'_> {
    pub(super) fn bitcast(
        &mut self,
        x: &Shaped,
        from: DType,
        to: DType,
        shape: &[usize],
    ) -> Result<Shaped> {
        let mut bits = match from.is_float() {
            true => self.calc(Calc::ToBits(from), unsigned(from), &[x])?,
            false => self.cast(x, unsigned(from))?,
        };
        if from.size() > to.size() {
            let column = self.reshape(&bits, &[bits.layout.len(), 1])?;
            let mut parts = Vec::new();
            for byte in (0..from.size()).step_by(to.size()) {
                let lowered = self.shifted(BinaryOp::Shr, &column, byte)?;
                parts.push(self.cast(&lowered, unsigned(to))?);
            }
            let rows = self.concat(&Vec::from_iter(&parts), 1);
            bits = self.reshape(&rows, shape)?;
        } else if from.size() < to.size() {
            let ratio = to.size() / from.size();
            let mut joined = None;
            for part in 0..ratio {
                let each =
                    bits.with(bits.layout.slice(-1, Some(part as isize), None, ratio as isize)?);
                let wide = self.cast(&each, unsigned(to))?;
                let raised = self.shifted(BinaryOp::Shl, &wide, part * from.size())?;
                joined = Some(match joined {
                    Some(lower) => self.binary(BinaryOp::Or, &lower, &raised)?,
                    None => raised,
                });
            }
            bits = joined.expect("there are two parts or more");
        }
        match to.is_float() {
            true => self.calc(Calc::FromBits(to), to.carrier(), &[&bits]),
            false => self.cast(&bits, to),
        }
    }

    fn shifted(&mut self, op: BinaryOp, x: &Shaped, bytes: usize) -> Result<Shaped> {
        if bytes == 0 {
            return Ok(x.clone());
        }
        let count = self.constant(self.dtype(x), 8 * bytes as u64);
        self.binary(op, x, &count)
    }
}
