//! Reductions.
//!
//! The [order of a sum](stridefuse_lanes::order) depends on its length alone. Three forms give that one order:
//! a [`Fold`](stridefuse_lanes::Fold) along the axis, accumulators in memory when other axes are faster,
//! and a tree of slices when the axis is short.

use super::expand::Expander;
use super::shaped::Shaped;
use super::{Kind, Part, Write};
use crate::body::{Calc, Join};
use crate::plan::Reason;
use crate::tuning::{LONGEST_MAXIMUM, LONGEST_UNROLLED_AXIS, SHORTEST_VECTOR_LOOP};
use smallvec::SmallVec;
use stridefuse_ir::op::{BinaryOp, ReduceOp, UnaryOp};
use stridefuse_ir::{DType, Extents, Layout, Result};
use stridefuse_lanes::order::{BLOCK, FOLD_BYTES, LONGEST_RUN};

/// How many accumulators each result has in memory, with `after` elements on the faster axes. A
/// fold keeps its own in registers, and a maximum is the same in any order.
fn accumulators(join: Join, dtype: DType, after: usize) -> usize {
    if join == Join::Sum && after > 1 { FOLD_BYTES / dtype.size() } else { 1 }
}

impl Expander<'_> {
    pub(super) fn reduce(&mut self, op: ReduceOp, x: &Shaped, axis: usize) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let lane = if dtype.size() == 8 { DType::I64 } else { DType::I32 };
        match op {
            ReduceOp::Sum => {
                let summed = self.cast(x, if dtype.is_float() { dtype } else { lane })?;
                let sum = self.join_axis(Join::Sum, &summed, axis)?;
                self.cast(&sum, dtype)
            }
            ReduceOp::Mean => {
                let sum = self.join_axis(Join::Sum, x, axis)?;
                let length = self.table(DType::F64, &[(x.shape()[axis] as f64).to_bits()], &[]);
                let length = self.cast(&length, dtype)?;
                self.binary(BinaryOp::Div, &sum, &length)
            }
            ReduceOp::Amax => {
                let ranks = self.calc(Calc::Rank, lane, &[x])?;
                let top = self.join_axis(Join::Max, &ranks, axis)?;
                self.calc(Calc::Unrank, dtype, &[&top])
            }
            ReduceOp::Amin => {
                let mirror = if dtype.is_float() { UnaryOp::Neg } else { UnaryOp::Not };
                let mirrored = self.unary(mirror, x)?;
                let top = self.reduce(ReduceOp::Amax, &mirrored, axis)?;
                self.unary(mirror, &top)
            }
        }
    }

    /// Joins the elements along `axis`, which stays with size 1.
    pub(super) fn join_axis(&mut self, join: Join, x: &Shaped, axis: usize) -> Result<Shaped> {
        let (dtype, length) = (self.dtype(x), x.shape()[axis]);
        let mut kept = Extents::from_slice(x.shape());
        kept[axis] = 1;
        if x.layout.is_empty() {
            return self.filled(dtype, join.identity(dtype), &kept);
        }

        // Work on [before, length, after], where `after` has the axes that are faster in memory.
        let speed = |axis: usize| x.layout.strides()[axis].unsigned_abs();
        let mut after: Extents = (0..kept.len())
            .filter(|&other| kept[other] > 1 && (1..speed(axis)).contains(&speed(other)))
            .collect();
        after.sort_by_key(|&other| std::cmp::Reverse(speed(other)));
        let mut width = after.iter().map(|&other| kept[other]).product();
        if width < SHORTEST_VECTOR_LOOP {
            (width, after) = (1, Extents::new());
        }
        let before = (0..kept.len()).filter(|other| *other != axis && !after.contains(other));
        let order: SmallVec<[isize; 6]> =
            before.chain([axis]).chain(after.iter().copied()).map(|axis| axis as isize).collect();
        let ordered = x.with(x.layout.permute(&order)?);
        let mut rest = self.reshape(&ordered, &[x.layout.len() / length / width, length, width])?;

        let longest = if join == Join::Sum { LONGEST_RUN } else { LONGEST_MAXIMUM };
        let lanes = accumulators(join, dtype, width);
        let joined = if length > longest {
            while rest.shape()[1] > longest {
                rest = self.join_blocks(join, &rest)?;
            }
            self.join_run(join, &rest, lanes)?
        } else if length <= LONGEST_UNROLLED_AXIS
            || (length <= lanes && self.has_fixed_length(axis))
        {
            let (tree, identity) =
                (self.join_tree(join, &rest)?, self.constant(dtype, join.identity(dtype)));
            self.calc(Calc::Join(join), dtype, &[&tree, &identity])?
        } else {
            // Accumulators that get no second element would only add zeros.
            self.join_run(join, &rest, lanes.min(length.next_power_of_two() / 2))?
        };
        let joined = self.reshape(
            &joined,
            &order.iter().map(|&axis| kept[axis as usize]).collect::<Extents>(),
        )?;
        let mut back: SmallVec<[isize; 6]> = (0..order.len() as isize).collect();
        back.sort_by_key(|&position| order[position as usize]);
        Ok(joined.with(joined.layout.permute(&back)?))
    }

    /// Whether the graph fixes the length of the node's operand along `axis`. A tree has a body for
    /// each length, so a named axis takes one only up to [`LONGEST_UNROLLED_AXIS`].
    fn has_fixed_length(&self, axis: usize) -> bool {
        self.graph[self.graph[self.node].operands[0]].shape[axis].fixed().is_some()
    }

    /// Shortens the middle axis to one element for each block.
    fn join_blocks(&mut self, join: Join, x: &Shaped) -> Result<Shaped> {
        let (before, length, after) = (x.shape()[0], x.shape()[1], x.shape()[2]);
        let (blocks, lanes) = (length / BLOCK, accumulators(join, self.dtype(x), after));
        let whole =
            self.reshape(&x.narrow(1, 0, blocks * BLOCK), &[before * blocks, BLOCK, after])?;
        let whole = self.join_run(join, &whole, lanes)?;
        let whole = self.reshape(&whole, &[before, blocks, after])?;
        if length % BLOCK == 0 {
            return Ok(whole);
        }
        let last = self.join_run(join, &x.narrow(1, blocks * BLOCK, length % BLOCK), lanes)?;
        Ok(self.concat(&[&whole, &last], 1))
    }

    /// Joins the middle axis without blocks, through `lanes` accumulators in memory.
    fn join_run(&mut self, join: Join, x: &Shaped, lanes: usize) -> Result<Shaped> {
        let (dtype, before, length, after) =
            (self.dtype(x), x.shape()[0], x.shape()[1], x.shape()[2]);
        let (result, row) = ([before, lanes, after], lanes * after);
        let part = |extents: [usize; 3], write| -> Result<Part> {
            let target = Layout::new(&extents, &[row as isize, 0, 1], 0)?;
            Ok(Part {
                extents: extents.map(|extent| extent as i64),
                target: (&target).into(),
                write,
            })
        };
        let (mut parts, mut operands) = (Vec::new(), SmallVec::<[_; 3]>::new());
        if after == 1 {
            parts.push(part([before, length, 1], Write::Fold(join))?);
            operands.push(x.edge());
        } else {
            parts.push(part([before, 1, row], Write::Replace)?);
            operands.push(self.filled(dtype, join.identity(dtype), &result)?.edge());
            let (rounds, rest) = (length / lanes, length % lanes);
            if rounds > 0 {
                parts.push(part([before, rounds, row], Write::Accumulate(join))?);
                operands.push(x.narrow(1, 0, rounds * lanes).edge());
            }
            if rest > 0 {
                parts.push(part([before, 1, rest * after], Write::Accumulate(join))?);
                operands.push(x.narrow(1, rounds * lanes, rest).edge());
            }
        }
        let accumulators = self.push(Kind::Reduce { parts }, dtype, &result, operands);
        self.flow.materialise(accumulators.prim, Reason::Reduction);
        self.join_tree(join, &accumulators)
    }

    /// Joins the upper half of the middle axis to the lower half until one element is left.
    fn join_tree(&mut self, join: Join, x: &Shaped) -> Result<Shaped> {
        let mut level: Vec<Shaped> = (0..x.shape()[1]).map(|index| x.narrow(1, index, 1)).collect();
        while level.len() > 1 {
            for (index, upper) in
                level.split_off(level.len().next_power_of_two() / 2).iter().enumerate()
            {
                level[index] =
                    self.calc(Calc::Join(join), self.dtype(x), &[upper, &level[index]])?;
            }
        }
        Ok(level.swap_remove(0))
    }
}
