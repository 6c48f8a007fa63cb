//! Matrix products. Each operand is brought into memory, and what computes it joins the product's
//! kernel as any other pass does.

use super::expand::Expander;
use super::shaped::Shaped;
use super::{Destination, Kind, PrimId};
use crate::affine::Around;
use crate::body::{Calc, Join};
use crate::plan::Reason;
use crate::product::blocks::{RUN, group, zero_code};
use crate::product::{FEW_COLUMNS, FEW_ROWS, Factors, Operand, SHORTEST_BYTE_PRODUCT};
use std::ops::Range;
use stridefuse_ir::op::{BinaryOp, BlockFormat, ReduceOp, UnaryOp};
use stridefuse_ir::{DType, Extents, NodeId, Result};
use stridefuse_lanes::order::{PRODUCT_BLOCK, PRODUCT_LANES};

/// `x` as a product with quantized weights takes it.
#[derive(Clone)]
pub(super) struct RoundedRows {
    /// Signed bytes.
    codes: Shaped,
    /// See [`Operand::Side`].
    side: Shaped,
}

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
        let product = if a.inner() <= PRODUCT_LANES
            || dtype.is_integer() && a.inner() < SHORTEST_BYTE_PRODUCT
        {
            self.sum_of_products(&a, &b)?
        } else {
            // A batch axis that the other operand is broadcast along only makes more rows or columns.
            let count = |x: &Shaped, other: &Shaped| -> usize {
                let axes = (0..rank - 1).filter(|&axis| axis == rank - 2 || other.step(axis) == 0);
                axes.map(|axis| x.shape()[axis]).product()
            };
            let rows = count(&a, &b);
            let columns = count(&b, &a);
            // The vectors run along the columns, and only that side is read in its own dtype.
            let is_narrow = self.flow.buffer_of(a.prim).is_some() && !self.is_carried(&a);
            if rows > columns && (columns < FEW_COLUMNS || is_narrow) {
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
        if self.dtype(x).is_integer() {
            return self.product_of_bytes(x, weights);
        }
        let is_usable = self.is_carried(x) && (x.is_dense_inside() || rows > FEW_ROWS);
        let x = if is_usable { x.clone() } else { self.dense(x)? };
        let weights = self.in_own_order(weights)?;
        self.product(Factors::Floats, self.dtype(&x), &[x, weights])
    }

    /// The machine multiplies unsigned bytes by signed ones. Where both are of one kind, `x` becomes
    /// the other by adding or taking 128, and a row of zeros that does the same tells what that changed.
    fn product_of_bytes(&mut self, x: &Shaped, weights: &Shaped) -> Result<Shaped> {
        let is_alike = self.dtype(x) == self.dtype(weights);
        let signed_weights = self.dtype(weights) == DType::I8;
        let mut x = self.words(x)?;
        let weights = self.words(weights)?;
        let factors = Factors::Bytes { signed_weights };
        let weights = self.in_own_order(&weights)?;
        let offset = self.constant(DType::U32, 0x8080_8080);
        if is_alike {
            x = self.binary(BinaryOp::Xor, &x, &offset)?;
        }
        let x = self.dense(&x)?;
        let product = self.product(factors, DType::I32, &[x.clone(), weights.clone()])?;
        if !is_alike {
            return Ok(product);
        }
        let weights = self.with_whole_rows(&weights)?;
        let mut shape = Extents::from_slice(weights.shape());
        shape[weights.layout.rank() - 2] = 1;
        let zeros = self.dense(&offset.broadcast(&shape)?)?;
        let excess = self.product(factors, DType::I32, &[zeros, weights])?;
        self.binary(BinaryOp::Sub, &product, &excess)
    }

    /// The bytes along the last axis, four to a word, with zeros after the last.
    fn words(&mut self, x: &Shaped) -> Result<Shaped> {
        let axis = x.layout.rank() - 1;
        let dtype = self.dtype(x);
        let mut shape = Extents::from_slice(x.shape());
        let rows = self.with_whole_rows(x)?;
        let mut padding = Extents::from_slice(rows.shape());
        padding[axis] = x.inner().next_multiple_of(4) - x.inner();
        let padding = self.filled(dtype, 0, &padding)?;
        let padded = self.concat(&[&rows, &padding], axis);
        shape[axis] = x.inner().div_ceil(4);
        self.bitcast(&padded, dtype, DType::U32, &[])?.broadcast(&shape)
    }

    pub(super) fn quantized_linear(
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
        let is_usable = self.flow.buffer_of(blocks.prim).is_some() && blocks.is_dense_inside();
        let blocks = if is_usable { blocks.clone() } else { self.dense(blocks)? };
        let mut firsts = |x: &Shaped, rows: usize| {
            let each = x.layout.len() / rows / count;
            let first = self.reshape(x, &[rows, count, each])?.narrow(2, 0, 1);
            self.reshape(&first, &[rows, count])
        };
        let operands =
            [firsts(&codes, rows)?, firsts(&blocks, blocks.shape()[0])?, firsts(&side, rows)?];
        let product = self.product(Factors::Blocks(format), DType::F32, &operands)?;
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

    /// The product of `[batch.., rows, inner]` and `[batch.., columns, inner]`, which are the first two
    /// `operands`. A third has the shape of the first.
    fn product(&mut self, factors: Factors, dtype: DType, operands: &[Shaped]) -> Result<Shaped> {
        // A step of the inner axis is one element, or one block of quantized weights.
        let block = PRODUCT_BLOCK / factors.run(Operand::X);
        if dtype.is_float() && operands[0].inner() > block {
            return self.long_product(factors, dtype, operands, block);
        }
        let rank = operands[0].layout.rank();
        let inner = operands[0].inner();
        let mut shape = Extents::from_slice(operands[0].shape());
        shape[rank - 1] = operands[1].shape()[rank - 2];
        let columns = shape[rank - 1];
        // Every operand is broadcast to `[batch.., rows, inner, columns]`.
        let mut all = shape.clone();
        all.insert(rank - 1, inner);
        let mut edges = Vec::new();
        for (matrix, &operand) in operands.iter().zip(&factors.operands()[1..]) {
            let is_weights = operand == Operand::Weights;
            let matrix = if is_weights { matrix.transposed()? } else { matrix.clone() };
            let mut widened = Extents::from_slice(matrix.shape());
            widened.insert(if is_weights { rank - 2 } else { rank }, 1);
            edges.push(self.reshape(&matrix, &widened)?.broadcast(&all)?.edge());
        }
        let destination = Destination::new(Around::new(&all, rank - 1), [columns, 0, 1])?;
        Ok(self.push_materialised(Kind::Product(factors, destination), dtype, &shape, edges))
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
        dtype: DType,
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
                self.product(factors, dtype, &blocks)?
            });
        }
        let results = self.concat(&Vec::from_iter(&results), 0);
        let count = results.shape()[0];
        let shape = Extents::from_slice(&results.shape()[1..]);
        let elements = results.layout.len() / count;
        let matrix = self.reshape(&results, &[count, elements])?;
        let ones = self.number(dtype, 1.0)?.broadcast(&[count])?;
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

    /// Whether `x` is in memory that holds its carrier.
    fn is_carried(&self, x: &Shaped) -> bool {
        self.flow
            .buffer_of(x.prim)
            .is_some_and(|buffer| self.flow.buffers[buffer].dtype == self.dtype(x))
    }

    /// `x` with size 1 on each axis that it is broadcast along, but for the last.
    fn with_whole_rows(&self, x: &Shaped) -> Result<Shaped> {
        let mut shape = Extents::from_slice(x.without_repeats().shape());
        shape[x.layout.rank() - 1] = x.inner();
        x.without_repeats().broadcast(&shape)
    }

    /// Whether `x` is all of a value that is computed, which can then be materialised for all its users.
    fn is_all_of_a_value(&self, x: &Shaped) -> bool {
        let prim = &self.flow.prims[x.prim];
        x.distinct() as i64 >= prim.len && (prim.buffer.is_some() || !prim.operands.is_empty())
    }

    /// `x` in memory that holds its carrier, and is contiguous along the last axis.
    fn dense(&mut self, x: &Shaped) -> Result<Shaped> {
        let mut stored = self.with_whole_rows(x)?;
        if !(self.is_all_of_a_value(&stored) && stored.is_dense_inside()) {
            stored = self.flattened(&stored);
        }
        self.flow.materialise(stored.prim, Reason::Multiplied);
        stored.broadcast(x.shape())
    }

    /// `x` in memory, in whichever order it has. Copies that only reshape are looked through, so that
    /// a key head which is repeated for its queries is read where it lies.
    fn in_own_order(&mut self, x: &Shaped) -> Result<Shaped> {
        let source = |&id: &PrimId| {
            let prim = &self.flow.prims[id];
            (matches!(prim.kind, Kind::Copy) && prim.buffer.is_none())
                .then(|| prim.operands[0].prim)
        };
        let last = std::iter::successors(Some(x.prim), source).last();
        if last.is_some_and(|id| self.flow.buffer_of(id).is_some()) {
            return Ok(x.clone());
        }
        let stored = if self.is_all_of_a_value(x) { x.clone() } else { self.copy(x)? };
        self.flow.materialise(stored.prim, Reason::Multiplied);
        Ok(stored)
    }
}
