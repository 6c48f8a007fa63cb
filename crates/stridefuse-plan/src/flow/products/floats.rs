//! Products of floats: where each operand lies, and in which order.

use super::Weights;
use crate::flow::expand::Expander;
use crate::flow::shaped::Shaped;
use crate::plan::Reason;
use crate::product::{
    FEW_ROWS, Factors, LANES_IN_TURN, PerAxis, Product, is_worth_unrolling, strip_columns,
    wants_x_dealt,
};
use stridefuse_ir::{Extents, Result};
use stridefuse_lanes::order::{PRODUCT_BLOCK, PRODUCT_LANES};

impl Expander<'_> {
    pub(super) fn product_of_floats(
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

    /// `[batch.., columns, inner]` in the form of weights that are [packed ahead](Product::packed_strip).
    pub(super) fn packed(&mut self, weights: &Shaped) -> Result<Shaped> {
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

    /// `x` in memory, with each row [dealt](crate::product::dealt_position). Products of one `x` share that.
    pub(super) fn dealt(&mut self, x: &Shaped) -> Result<Shaped> {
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
}
