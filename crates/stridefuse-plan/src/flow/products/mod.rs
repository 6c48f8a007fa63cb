//! Matrix products. Each operand is brought into memory, and what computes it joins the product's
//! kernel as any other pass does.

mod floats;
mod operands;
mod quantized;
mod words;

pub(super) use quantized::RoundedRows;

use super::expand::Expander;
use super::shaped::Shaped;
use super::{Destination, Kind};
use crate::affine::Around;
use crate::body::Join;
use crate::product::{
    COLUMNS_FOR_WIDENING, FEW_COLUMNS, FEW_ROWS, Factors, Operand, Order, PerAxis, Product,
    SHORTEST_BYTE_PRODUCT, is_worth_packing_whole, is_worth_pairing,
};
use std::ops::Range;
use stridefuse_ir::op::{BinaryOp, Internal};
use stridefuse_ir::{DType, Extents, NodeId, Op, Result};
use stridefuse_lanes::order::{PRODUCT_BLOCK, PRODUCT_LANES};

/// The second operand of a product or of a convolution.
pub(super) enum Weights {
    Plain(Shaped),
    /// As `[.., strip, k, column]`. See [`Product::packed_strip`].
    Packed(Shaped),
}

impl Weights {
    pub fn value(&self) -> &Shaped {
        let (Self::Plain(value) | Self::Packed(value)) = self;
        value
    }
}

/// A product with a shorter inner axis is a sum of elements, which is unrolled.
const SHORTEST_PADDED_PRODUCT: usize = 5;

impl Shaped {
    /// The last two axes trade places.
    fn transposed(&self) -> Result<Self> {
        let rank = self.layout.rank();
        self.permute(&Extents::from_iter((0..rank - 2).chain([rank - 1, rank - 2])))
    }

    fn inner(&self) -> usize {
        self.shape()[self.layout.rank() - 1]
    }

    fn is_dense_inside(&self) -> bool {
        self.inner() == 1 || self.layout.strides()[self.layout.rank() - 1] == 1
    }
}

impl Expander<'_> {
    /// `value` is that of the second operand of `node`.
    pub(super) fn weights_of(&self, node: NodeId, value: &Shaped) -> Weights {
        match self.graph[self.graph[node].operands[1]].op {
            Op::Internal(Internal::Unpacked(..)) => Weights::Packed(value.clone()),
            _ => Weights::Plain(value.clone()),
        }
    }

    /// `x` times one matrix that has been packed ahead.
    pub(super) fn matmul_packed(
        &mut self,
        node: NodeId,
        x: &Shaped,
        weights: &Weights,
        shape: &[usize],
    ) -> Result<Shaped> {
        let rows = x.layout.len() / x.inner();
        let x = self.reshape(x, &[rows, x.inner()])?;
        let columns = shape[shape.len() - 1];
        let product = match self.graph[self.graph[node].operands[1]].dtype {
            bytes @ (DType::I8 | DType::U8) => {
                self.product_of_words(&x, weights, bytes, columns)?
            }
            _ => self.product_of_floats(&x, weights, rows, columns)?,
        };
        self.reshape(&product, shape)
    }

    pub(super) fn matmul(&mut self, a: &Shaped, b: &Shaped, shape: &[usize]) -> Result<Shaped> {
        let is_left_vector = a.layout.rank() == 1;
        let is_right_vector = b.layout.rank() == 1;
        let batch =
            &shape[..shape.len() - usize::from(!is_left_vector) - usize::from(!is_right_vector)];
        // Both become `[batch.., rows or columns, inner]`, with no batch axis of size 1.
        let b = if is_right_vector { b.clone() } else { b.transposed()? };
        let mut matrices = |x: &Shaped| {
            let matrix = [x.shape().iter().rev().nth(1).copied().unwrap_or(1), x.inner()];
            let sizes: Extents =
                batch.iter().copied().filter(|&size| size > 1).chain(matrix).collect();
            self.reshape(&x.broadcast(&[batch, &matrix].concat())?, &sizes)
        };
        let a = matrices(a)?;
        let b = matrices(&b)?;
        let rank = a.layout.rank();
        let dtype = self.dtype(&a);
        // A batch axis that the other operand is broadcast along only makes more rows or columns.
        let count = |x: &Shaped, other: &Shaped| -> usize {
            let axes = (0..rank - 1).filter(|&axis| axis == rank - 2 || other.step(axis) == 0);
            axes.map(|axis| x.shape()[axis]).product()
        };
        let rows = count(&a, &b);
        let columns = count(&b, &a);
        let fills_register_tiles = rows > FEW_ROWS && columns >= FEW_COLUMNS;
        let shortest = match dtype.is_integer() {
            true => SHORTEST_BYTE_PRODUCT,
            false if fills_register_tiles => SHORTEST_PADDED_PRODUCT,
            false => PRODUCT_LANES + 1,
        };
        let is_paired =
            is_worth_pairing(&self.flow.machine, PerAxis { inner: a.inner(), columns, rows })
                && self.holds_bf16(&a)
                && self.holds_bf16(&b);
        let product = if a.inner() < shortest {
            self.sum_of_products(&a, &b)?
        } else if is_paired {
            self.product_of_pairs(&a, &b, rows, columns)?
        } else {
            // Each lane needs a product, and zeros at the end change nothing.
            let a = self.padded(&a, PRODUCT_LANES.max(a.inner()))?;
            let b = self.padded(&b, a.inner())?;
            // The vectors run along the columns, and only that side is read in its own dtype.
            let is_narrow = self.flow.buffer_of(a.prim).is_some() && !self.is_carried(&a);
            let few_columns = if is_narrow { COLUMNS_FOR_WIDENING } else { FEW_COLUMNS };
            if columns < rows.min(few_columns) {
                self.rows_by_columns(&b, &a, columns)?.transposed()?
            } else {
                self.rows_by_columns(&a, &b, rows)?
            }
        };
        self.reshape(&product, shape)
    }

    /// With at most one product for each accumulator, the order is that of a sum.
    fn sum_of_products(&mut self, a: &Shaped, b: &Shaped) -> Result<Shaped> {
        let rank = a.layout.rank();
        let dtype = if self.dtype(a).is_float() { self.dtype(a) } else { DType::I32 };
        let mut spread = |x: &Shaped, axis: usize| {
            let mut shape = Extents::from_slice(x.shape());
            shape.insert(axis, 1);
            let x = self.reshape(x, &shape)?;
            if x.layout.is_empty() { self.filled(dtype, 0, &shape) } else { self.cast(&x, dtype) }
        };
        let a = spread(a, rank - 1)?;
        let b = spread(b, rank - 2)?;
        let products = self.binary(BinaryOp::Mul, &a, &b)?;
        let sums = self.join_axis(Join::Sum, &products, rank)?;
        self.reshape(&sums, &products.shape()[..rank])
    }

    /// `x` has so many `rows` for each matrix of `weights`.
    fn rows_by_columns(&mut self, x: &Shaped, weights: &Shaped, rows: usize) -> Result<Shaped> {
        let columns = weights.shape()[weights.layout.rank() - 2];
        if self.dtype(x).is_integer() {
            let words = self.words_with_offset(weights, 0)?;
            let words = Weights::Plain(self.in_own_order(&words)?);
            return self.product_of_words(x, &words, self.dtype(weights), columns);
        }
        let is_computed = !matches!(self.source_of(weights).kind, Kind::Load(_));
        let weights = match is_computed
            && is_worth_packing_whole(PerAxis { inner: x.inner(), columns, rows })
        {
            true => Weights::Packed(self.packed(weights)?),
            false => Weights::Plain(self.in_own_order(weights)?),
        };
        self.product_of_floats(x, &weights, rows, columns)
    }

    /// [`Self::product`] with weights that may be packed, and have so many `columns`.
    pub(super) fn product_with(
        &mut self,
        product: Product,
        x: &Shaped,
        weights: &Weights,
        columns: usize,
        side: Option<Shaped>,
    ) -> Result<Shaped> {
        let mut operands = vec![x.clone(), weights.value().clone()];
        operands.extend(side);
        let Weights::Packed(packed) = weights else { return self.product(product, &operands) };
        let rank = packed.layout.rank();
        let packed = self.contiguous(&self.with_whole_strips(packed)?).broadcast(packed.shape())?;
        operands[1] = self.reshape(&packed.narrow(rank - 1, 0, 1), &packed.shape()[..rank - 1])?;
        let packed_strip = Some(packed.inner() / product.factors.packed_step());
        let whole_strips = self.product(Product { packed_strip, ..product }, &operands)?;
        Ok(whole_strips.narrow(rank - 2, 0, columns))
    }

    /// The product of `[batch.., rows, inner]` and `[batch.., columns, inner]`, which are the first two
    /// `operands`. A third has the shape of the first.
    fn product(&mut self, product: Product, operands: &[Shaped]) -> Result<Shaped> {
        let dtype = match product.factors {
            Factors::Floats => self.dtype(&operands[0]),
            Factors::Bytes { .. } => DType::I32,
            Factors::Pairs | Factors::Blocks(_) => DType::F32,
        };
        // A step of the inner axis is one element, or one block of quantized weights.
        let block = PRODUCT_BLOCK / product.factors.run(Operand::X);
        let has_blocks =
            product.order == Order::Lanes || matches!(product.factors, Factors::Blocks(_));
        if has_blocks && operands[0].inner() > block {
            return self.long_product(product.factors, operands, block);
        }
        let rank = operands[0].layout.rank();
        let inner = operands[0].inner();
        let mut shape = Extents::from_slice(operands[0].shape());
        shape[rank - 1] = operands[1].shape()[rank - 2];
        // Every operand is broadcast to `[batch.., rows, inner, columns]`.
        let mut all = shape.clone();
        all.insert(rank - 1, inner);
        let mut edges = Vec::new();
        for (matrix, &operand) in operands.iter().zip(&product.operands()[1..]) {
            let is_weights = operand == Operand::Weights;
            let matrix = if is_weights { matrix.transposed()? } else { matrix.clone() };
            let mut widened = Extents::from_slice(matrix.shape());
            widened.insert(if is_weights { rank - 2 } else { rank }, 1);
            edges.push(self.reshape(&matrix, &widened)?.broadcast(&all)?.edge());
        }
        shape[rank - 1] *= product.columns_at_once();
        let strides = [shape[rank - 1], 0, product.columns_at_once()];
        let destination = Destination::new(Around::new(&all, rank - 1), strides)?;
        Ok(self.push_materialised(
            Kind::Product(Box::new(product), destination),
            dtype,
            &shape,
            edges,
        ))
    }

    /// The whole blocks of the inner axis are one batch of products, and what is left is one more.
    /// A product with a row of ones then adds up their results.
    ///
    /// ```text
    /// [m, 70000] by [n, 70000]  ->  [2, m, 32768] by [2, n, 32768]  and  [1, m, 4464] by [1, n, 4464]
    ///                           ->  ones[3] by [3, m * n]
    /// ```
    fn long_product(
        &mut self,
        factors: Factors,
        operands: &[Shaped],
        block: usize,
    ) -> Result<Shaped> {
        let inner = operands[0].inner();
        let whole = inner / block * block;
        let mut results = Vec::new();
        for steps in [0..whole, whole..inner].into_iter().filter(|steps| !steps.is_empty()) {
            let blocks = operands.iter().map(|x| self.in_blocks(x, steps.clone(), block));
            let blocks = blocks.collect::<Result<Vec<_>>>()?;
            results.push(if factors == Factors::Floats && steps.len() <= PRODUCT_LANES {
                self.sum_of_products(&blocks[0], &blocks[1])?
            } else {
                self.product(Product::of(factors), &blocks)?
            });
        }
        self.add_up_blocks(&results)
    }

    /// Adds up the `results` along their first axis, as the products of a `matmul` are. None of them is -0.
    pub(super) fn add_up_blocks(&mut self, results: &[Shaped]) -> Result<Shaped> {
        let results = self.concat(&Vec::from_iter(results), 0);
        let count = results.shape()[0];
        let shape = Extents::from_slice(&results.shape()[1..]);
        if count == 1 {
            return self.reshape(&results, &shape);
        }
        let elements = results.layout.len() / count;
        let matrix = self.reshape(&results, &[count, elements])?;
        let ones = self.number(self.dtype(&results), 1.0)?.broadcast(&[count])?;
        let sums = self.matmul(&ones, &matrix, &[elements])?;
        self.reshape(&sums, &shape)
    }

    /// Those `steps` of the inner axis, with a new first axis that counts blocks of them.
    fn in_blocks(&mut self, x: &Shaped, steps: Range<usize>, block: usize) -> Result<Shaped> {
        let axis = x.layout.rank() - 1;
        let length = block.min(steps.len());
        let mut shape = Extents::from_slice(&x.shape()[..axis]);
        shape.extend([steps.len() / length, length]);
        let split = self.reshape(&x.narrow(axis, steps.start, steps.len()), &shape)?;
        split.permute(&Extents::from_iter([axis].into_iter().chain(0..axis).chain([axis + 1])))
    }
}
