//! Products whose factors share words of 32 bits: two bfloat16s, or four bytes.

use super::Weights;
use crate::body::Calc;
use crate::flow::Kind;
use crate::flow::expand::Expander;
use crate::flow::shaped::Shaped;
use crate::product::{Factors, PerAxis, Product, wants_x_dealt};
use stridefuse_ir::op::BinaryOp;
use stridefuse_ir::{DType, Extents, Result};
use stridefuse_lanes::order::PRODUCT_LANES;

impl Expander<'_> {
    /// Whether each element has been rounded to a bfloat16. A value of that dtype is otherwise carried as an `f32`.
    pub(super) fn holds_bf16(&self, x: &Shaped) -> bool {
        match self.source_of(x).kind {
            Kind::Load(buffer) => self.flow.buffers[buffer].dtype == DType::BF16,
            Kind::Calc(calc) => calc == Calc::Cast(DType::BF16),
            _ => false,
        }
    }

    pub(super) fn product_of_pairs(
        &mut self,
        x: &Shaped,
        weights: &Shaped,
        rows: usize,
        columns: usize,
    ) -> Result<Shaped> {
        let x = self.pairs(x)?;
        let is_x_dealt =
            x.is_dense_inside() && wants_x_dealt(PerAxis { inner: x.inner(), columns, rows });
        let x = if is_x_dealt { self.dealt(&x)? } else { self.dense(&x)? };
        let weights = self.pairs(weights)?;
        let weights = self.in_own_order(&weights)?;
        self.product(Product { is_x_dealt, ..Product::of(Factors::Pairs) }, &[x, weights])
    }

    /// The [pairs](Factors::Pairs) along the last axis, with zeros after the last element.
    fn pairs(&mut self, x: &Shaped) -> Result<Shaped> {
        let axis = x.layout.rank() - 1;
        let rounds = x.inner().div_ceil(2 * PRODUCT_LANES);
        let padded = self.padded(x, rounds * 2 * PRODUCT_LANES)?;
        let rows = self.with_whole_rows(&padded)?;
        let outer = Extents::from_slice(&rows.shape()[..axis]);
        let halves = self.reshape(&rows, &[&outer[..], &[rounds, 2, PRODUCT_LANES]].concat())?;
        let mut bits = |half| {
            self.calc(Calc::ToBits(DType::F32), DType::U32, &[&halves.narrow(axis + 1, half, 1)])
        };
        let upper = bits(0)?;
        let lower = bits(1)?;
        let sixteen = self.constant(DType::U32, 16);
        let lower = self.binary(BinaryOp::Shr, &lower, &sixteen)?;
        let words = self.binary(BinaryOp::Or, &upper, &lower)?;
        let words = self.reshape(&words, &[&outer[..], &[rounds * PRODUCT_LANES]].concat())?;
        words.broadcast(&[&x.shape()[..axis], &[words.inner()]].concat())
    }

    /// The machine multiplies unsigned bytes by signed ones. Where both are of one kind, `x` becomes
    /// the other by adding or taking 128, and a row of zeros that does the same tells what that changed.
    /// The `words` hold weights whose dtype is `bytes`.
    pub(in crate::flow) fn product_of_words(
        &mut self,
        x: &Shaped,
        words: &Weights,
        bytes: DType,
        columns: usize,
    ) -> Result<Shaped> {
        let offset = self.sign_offset(x, bytes);
        let factors = Factors::Bytes { signed_weights: bytes == DType::I8 };
        let x = self.words_with_offset(x, offset)?;
        let x = self.dense(&x)?;
        let product = self.product_with(Product::of(factors), &x, words, columns, None)?;
        if offset == 0 {
            return Ok(product);
        }
        let excess = self.excess(factors, offset, words, columns)?;
        self.binary(BinaryOp::Sub, &product, &excess)
    }

    /// The bits to flip in each word of `x`, so that its bytes are of the other kind than the `weights`.
    pub(in crate::flow) fn sign_offset(&self, x: &Shaped, weights: DType) -> u32 {
        if self.dtype(x) == weights { 0x8080_8080 } else { 0 }
    }

    /// What that `offset` adds to each of the `columns` of a product with these `words` of weights.
    pub(in crate::flow) fn excess(
        &mut self,
        factors: Factors,
        offset: u32,
        words: &Weights,
        columns: usize,
    ) -> Result<Shaped> {
        let words = match words {
            Weights::Plain(words) => Weights::Plain(self.with_whole_rows(words)?),
            Weights::Packed(words) => Weights::Packed(words.clone()),
        };
        let rank = words.value().layout.rank() - usize::from(matches!(words, Weights::Packed(_)));
        let mut shape = Extents::from_slice(&words.value().shape()[..rank]);
        shape[rank - 2] = 1;
        let zeros = self.filled(DType::U32, offset.into(), &shape)?;
        let zeros = self.dense(&zeros)?;
        self.product_with(Product::of(factors), &zeros, &words, columns, None)
    }

    /// The bytes along the last axis, four to a word, with zeros after the last. `offset` has bits to flip.
    pub(in crate::flow) fn words_with_offset(&mut self, x: &Shaped, offset: u32) -> Result<Shaped> {
        let mut shape = Extents::from_slice(x.shape());
        shape[x.layout.rank() - 1] = x.inner().div_ceil(4);
        let padded = self.padded(x, x.inner().next_multiple_of(4))?;
        let padded = self.with_whole_rows(&padded)?;
        let words = self.bitcast(&padded, self.dtype(x), DType::U32, &[])?.broadcast(&shape)?;
        if offset == 0 {
            return Ok(words);
        }
        let offset = self.constant(DType::U32, offset.into());
        self.binary(BinaryOp::Xor, &words, &offset)
    }
}
