//! Matrix products. Each operand is brought into memory, and what computes it joins the product's
//! kernel as any other pass does.

use super::expand::Expander;
use super::shaped::Shaped;
use super::{Destination, Kind, Prim, PrimId};
use crate::affine::Around;
use crate::body::{Calc, Join};
use crate::plan::Reason;
use crate::product::blocks::{RUN, group, zero_code};
use crate::product::{
    COLUMNS_FOR_WIDENING, FEW_COLUMNS, FEW_ROWS, Factors, LANES_IN_TURN, Operand, Order, PerAxis,
    Product, SHORTEST_BYTE_PRODUCT, is_worth_packing_whole, is_worth_pairing, is_worth_unrolling,
    strip_columns, wants_x_dealt,
};
use std::ops::Range;
use stridefuse_ir::op::{BinaryOp, BlockFormat, Internal, ReduceOp, UnaryOp};
use stridefuse_ir::{DType, Extents, NodeId, Op, Result};
use stridefuse_lanes::order::{PRODUCT_BLOCK, PRODUCT_LANES};

/// `x` as a product with quantized weights takes it.
#[derive(Clone)]
pub(super) struct RoundedRows {
    /// Signed bytes.
    codes: Shaped,
    /// See [`Operand::Side`].
    side: Shaped,
}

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

    /// `[batch.., columns, inner]` in the form of weights that are [packed ahead](Product::packed_strip).
    fn packed(&mut self, weights: &Shaped) -> Result<Shaped> {
        let axis = weights.layout.rank() - 2;
        let columns = weights.shape()[axis];
        let sum_bytes = self.dtype(weights).size();
        let is_unrolled = is_worth_unrolling(&self.flow.machine, sum_bytes, weights.inner());
        let strip = strip_columns(
            &self.flow.machine,
            sum_bytes,
            columns,
            is_unrolled.then_some(weights.inner()),
        );
        let in_strips = |shape: &[usize]| {
            let mut shape = Extents::from_slice(&shape[..axis]);
            shape.extend([columns.div_ceil(strip), strip, weights.inner()]);
            shape
        };
        let mut shape = Extents::from_slice(&weights.without_repeats().shape()[..axis]);
        shape.extend([columns, weights.inner()]);
        let matrices = weights.without_repeats().broadcast(&shape)?;
        let dealt = self.dealing_copy(&matrices)?;
        let padded =
            self.padded(&dealt.transposed()?, columns.next_multiple_of(strip))?.transposed()?;
        let strips = self.reshape(&padded, &in_strips(&shape))?.transposed()?;
        self.contiguous(&strips).transposed()?.broadcast(&in_strips(weights.shape()))?.transposed()
    }

    fn product_of_floats(
        &mut self,
        x: &Shaped,
        weights: &Weights,
        rows: usize,
        columns: usize,
    ) -> Result<Shaped> {
        let is_usable = self.is_carried(x) && (x.is_dense_inside() || rows > FEW_ROWS);
        let mut x = if is_usable { x.clone() } else { self.dense(x)? };
        let shape = PerAxis { inner: x.inner(), columns, rows };
        let is_x_dealt = x.is_dense_inside() && x.inner() <= PRODUCT_BLOCK && wants_x_dealt(shape);
        if is_x_dealt {
            x = self.dealt(&x)?;
        }
        self.product_with(
            Product { is_x_dealt, ..Product::of(Factors::Floats) },
            &x,
            weights,
            columns,
            None,
        )
    }

    /// `x` in memory, with each row [dealt](crate::product::dealt_position). Products of one `x` share that.
    fn dealt(&mut self, x: &Shaped) -> Result<Shaped> {
        let rows = self.with_whole_rows(x)?;
        let key = (rows.prim, rows.layout.clone());
        if let Some(known) = self.dealt_rows.get(&key) {
            return known.broadcast(x.shape());
        }
        let dealt = self.dealing_copy(&rows)?;
        self.flow.materialise(dealt.prim, Reason::Dealt(x.inner()));
        self.dealt_rows.insert(key, dealt.clone());
        dealt.broadcast(x.shape())
    }

    /// A row-major copy of `rows` in which each is dealt.
    fn dealing_copy(&mut self, rows: &Shaped) -> Result<Shaped> {
        let axis = rows.layout.rank() - 1;
        if rows.inner().is_multiple_of(PRODUCT_LANES) {
            let mut shape = Extents::from_slice(&rows.shape()[..axis]);
            // The three bits of a lane's number, which its turn has in reverse.
            shape.extend([rows.inner() / PRODUCT_LANES, 2, 2, 2]);
            let order: Extents = (0..axis).chain((axis..axis + 4).rev()).collect();
            let by_lane = self.reshape(rows, &shape)?.permute(&order)?;
            let copy = self.flattened(&by_lane);
            return self.reshape(&copy, rows.shape());
        }
        let lane = |first: usize| {
            let steps = (rows.inner() - first).div_ceil(PRODUCT_LANES);
            rows.stepped(axis, first, steps, PRODUCT_LANES as isize)
        };
        let lanes = LANES_IN_TURN.into_iter().map(lane).collect::<Result<Vec<_>>>()?;
        Ok(self.concat(&Vec::from_iter(&lanes), axis))
    }

    /// What `x` is a view or a copy of.
    fn source_of(&self, x: &Shaped) -> &Prim {
        let mut prim = &self.flow.prims[x.prim];
        while matches!(prim.kind, Kind::Copy) {
            prim = &self.flow.prims[prim.operands[0].prim];
        }
        prim
    }

    /// Whether each element has been rounded to a bfloat16. A value of that dtype is otherwise carried as an `f32`.
    fn holds_bf16(&self, x: &Shaped) -> bool {
        match self.source_of(x).kind {
            Kind::Load(buffer) => self.flow.buffers[buffer].dtype == DType::BF16,
            Kind::Calc(calc) => calc == Calc::Cast(DType::BF16),
            _ => false,
        }
    }

    fn product_of_pairs(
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
    pub(super) fn product_of_words(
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
    pub(super) fn sign_offset(&self, x: &Shaped, weights: DType) -> u32 {
        if self.dtype(x) == weights { 0x8080_8080 } else { 0 }
    }

    /// What that `offset` adds to each of the `columns` of a product with these `words` of weights.
    pub(super) fn excess(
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
    pub(super) fn words_with_offset(&mut self, x: &Shaped, offset: u32) -> Result<Shaped> {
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

    /// `x` with zeros after each row, up to this `length`.
    fn padded(&mut self, x: &Shaped, length: usize) -> Result<Shaped> {
        if length == x.inner() {
            return Ok(x.clone());
        }
        let axis = x.layout.rank() - 1;
        let rows = self.with_whole_rows(x)?;
        let mut shape = Extents::from_slice(rows.shape());
        shape[axis] = length - x.inner();
        let zeros = self.filled(self.dtype(x), 0, &shape)?;
        let mut shape = Extents::from_slice(x.shape());
        shape[axis] = length;
        self.concat(&[&rows, &zeros], axis).broadcast(&shape)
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
            return self.long_product(product.factors, dtype, operands, block);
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
                self.product(Product::of(factors), &blocks)?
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
    pub(super) fn is_carried(&self, x: &Shaped) -> bool {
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

    /// Packed weights with size 1 on each axis of the batch that they are broadcast along.
    fn with_whole_strips(&self, packed: &Shaped) -> Result<Shaped> {
        let batch = packed.layout.rank() - 3;
        let shape = [&packed.without_repeats().shape()[..batch], &packed.shape()[batch..]].concat();
        packed.without_repeats().broadcast(&shape)
    }

    /// Whether `x` is all of a value that is computed, which can then be materialised for all its users.
    pub(super) fn is_all_of_a_value(&self, x: &Shaped) -> bool {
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

    /// `x` in row-major order, in memory that holds its carrier.
    pub(super) fn contiguous(&mut self, x: &Shaped) -> Shaped {
        let is_stored = self.is_carried(x) || self.is_all_of_a_value(x);
        let stored =
            if is_stored && x.layout.is_contiguous() { x.clone() } else { self.flattened(x) };
        self.flow.materialise(stored.prim, Reason::Multiplied);
        stored
    }

    /// `x` in memory, in whichever order it has. Copies that only reshape are looked through, so that
    /// a key head which is repeated for its queries is read where it lies.
    pub(super) fn in_own_order(&mut self, x: &Shaped) -> Result<Shaped> {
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
