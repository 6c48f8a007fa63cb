//! Products with blocks of quantized weights, for which `x` is rounded to bytes.

use super::Weights;
use crate::body::{Calc, Join};
use crate::flow::expand::Expander;
use crate::flow::shaped::Shaped;
use crate::plan::Reason;
use crate::product::blocks::{RUN, group, zero_code};
use crate::product::{Factors, Product};
use stridefuse_ir::op::{BinaryOp, BlockFormat, ReduceOp, UnaryOp};
use stridefuse_ir::{DType, NodeId, Result};

/// `x` as a product with quantized weights takes it.
#[derive(Clone)]
pub(in crate::flow) struct RoundedRows {
    /// Signed bytes.
    codes: Shaped,
    /// See [`Operand::Side`](crate::product::Operand::Side).
    side: Shaped,
}

impl Expander<'_> {
    pub(in crate::flow) fn quantized_linear(
        &mut self,
        node: NodeId,
        x: &Shaped,
        blocks: &Shaped,
        format: BlockFormat,
        shape: &[usize],
    ) -> Result<Shaped> {
        if x.layout.is_empty() {
            return self.filled(DType::F32, 0, shape);
        }
        let rows = x.layout.len() / x.inner();
        let count = x.inner() / format.elements();
        // Query, key and value share the rounding of their input.
        let key = (self.graph[node].operands[0], format);
        let rounded = match self.rounded_rows.get(&key) {
            Some(known) => known.clone(),
            None => self.rounded(x, format)?,
        };
        self.rounded_rows.insert(key, rounded.clone());
        let RoundedRows { codes, side } = rounded;
        let columns = shape[shape.len() - 1];
        let blocks = match self.weights_of(node, blocks) {
            Weights::Plain(blocks)
                if self.flow.buffer_of(blocks.prim).is_none() || !blocks.is_dense_inside() =>
            {
                Weights::Plain(self.dense(&blocks)?)
            }
            usable => usable,
        };
        let mut firsts = |x: &Shaped, rows: usize| {
            let each = x.layout.len() / rows / count;
            let first = self.reshape(x, &[rows, count, each])?.narrow(2, 0, 1);
            self.reshape(&first, &[rows, count])
        };
        let codes = firsts(&codes, rows)?;
        let side = firsts(&side, rows)?;
        let blocks = match blocks {
            Weights::Plain(blocks) => Weights::Plain(firsts(&blocks, columns)?),
            packed => packed,
        };
        let product = self.product_with(
            Product::of(Factors::Blocks(format)),
            &codes,
            &blocks,
            columns,
            Some(side),
        )?;
        self.reshape(&product, shape)
    }

    /// The codes of `x`, and the [`side_words`](crate::product::blocks::side_words) of each run.
    fn rounded(&mut self, x: &Shaped, format: BlockFormat) -> Result<RoundedRows> {
        let runs = x.layout.len() / RUN;
        let groups = RUN / group(format);
        let x = self.reshape(x, &[runs, RUN])?;
        let sizes = self.unary(UnaryOp::Abs, &x)?;
        let top = self.reduce(ReduceOp::Amax, &sizes, &[1])?;
        let highest = self.number(DType::F32, 127.0)?;
        let scale = self.binary(BinaryOp::Div, &top, &highest)?;
        let steps = self.binary(BinaryOp::Div, &x, &scale)?;
        let steps = self.unary(UnaryOp::Round, &steps)?;
        let codes = self.cast(&steps, DType::I8)?;
        // The kernels step from run to run, so each is written out even if `x` repeats one value.
        let codes = if runs > 1 && codes.step(0) == 0 { self.flattened(&codes) } else { codes };
        let codes = self.dense(&codes)?;

        let wide = self.cast(&codes, DType::I32)?;
        let wide = self.reshape(&wide, &[runs, groups, RUN / groups])?;
        let sums = self.join_axis(Join::Sum, &wide, 2)?;
        let sums = self.reshape(&sums, &[runs, groups])?;
        let added = match zero_code(format) {
            Some(zero) => {
                let factor = self.constant(DType::I32, -zero as u64);
                self.binary(BinaryOp::Mul, &sums, &factor)?
            }
            None => {
                let sums = self.cast(&sums, DType::F32)?;
                let totals = self.binary(BinaryOp::Mul, &sums, &scale)?;
                let negated = self.unary(UnaryOp::Neg, &totals)?;
                self.calc(Calc::ToBits(DType::F32), DType::I32, &[&negated])?
            }
        };
        let scale = self.calc(Calc::ToBits(DType::F32), DType::I32, &[&scale])?;
        let side = self.concat(&[&scale, &added], 1);
        self.flow.materialise(side.prim, Reason::Multiplied);
        Ok(RoundedRows { codes, side })
    }
}
