//! Joins the elements along one axis.
//!
//! The [order of a sum](stridefuse_lanes::order) depends on its length alone. Three methods give that one order:
//! a [`Fold`](stridefuse_lanes::Fold) along the axis, accumulators in memory when other axes are faster,
//! and a tree of slices when the axis is short.

use super::expand::Expander;
use super::shaped::Shaped;
use super::{Destination, Edge, Kind, PrimId, ReduceStep, Write};
use crate::affine::{Around, lcm};
use crate::body::{Calc, Join};
use crate::plan::Reason;
use crate::tuning::{
    CHEAP_ROUND, FEW_COLUMNS, FEW_PIECES, HUGE_BYTES, LARGEST_GROUP, LONGEST_MAXIMUM,
    LONGEST_UNROLLED_AXIS, ROUNDS_AT_ONCE, SEAMS_MATTER_FROM, SHORTEST_VECTOR_LOOP, WIDEST_TREE,
};
use stridefuse_ir::{DType, Extents, Result, limits};
use stridefuse_lanes::order::{BLOCK, FOLD_BYTES, LONGEST_RUN};

/// Of the primitives that a row is computed from.
const MOST_LOOKED_AT: usize = 64;

/// How the middle axis of `[before, length, columns]` is joined.
enum Method {
    /// As a tree of slices, in the loops of whatever uses the result.
    Tree,
    /// In vector registers, along the axis. There is one column.
    Fold,
    /// Into this many rows of accumulators in memory, with the vectors along the columns.
    Columns { accumulators: usize },
}

/// The axes that are faster in memory than `axis`, if vectors should run along them, slowest first.
fn columns(x: &Shaped, axis: usize) -> Extents {
    let mut faster: Extents =
        (0..x.layout.rank()).filter(|&other| (1..x.step(axis)).contains(&x.step(other))).collect();
    faster.sort_by_key(|&other| std::cmp::Reverse(x.step(other)));
    let count: usize = faster.iter().map(|&other| x.shape()[other]).product();
    // A few columns fill the vectors too if one row follows on from another, as accumulators do.
    let rows_touch = x.step(axis) == count && x.shape()[axis] >= FEW_COLUMNS;
    if count >= SHORTEST_VECTOR_LOOP || rows_touch { faster } else { Extents::new() }
}

/// Operands of one shape, and how they reach the result of a reduction.
struct Contribution {
    operands: Vec<Shaped>,
    extents: Around,
    write: Write,
}

impl Expander<'_> {
    /// Joins the elements along `axis`, which stays with size 1.
    ///
    /// For axis 1 of `[8, 96, 56, 56]` this works on `[8, 96, 3136]`. If the same memory is viewed as
    /// `[8, 56, 56, 96]`, axis 3 gives that again, since the order of the axes is that of memory.
    pub(super) fn join_axis(&mut self, join: Join, x: &Shaped, axis: usize) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let length = x.shape()[axis];
        let mut kept = Extents::from_slice(x.shape());
        kept[axis] = 1;
        if x.layout.is_empty() {
            return self.filled(dtype, join.identity(dtype), &kept);
        }
        let mut distinct = Extents::from_slice(x.without_repeats().shape());
        distinct[axis] = length;
        let x = x.without_repeats().broadcast(&distinct)?;
        let columns = columns(&x, axis);
        let mut order: Extents =
            (0..kept.len()).filter(|other| *other != axis && !columns.contains(other)).collect();
        order.sort_by_key(|&other| std::cmp::Reverse(x.step(other)));
        order.extend([axis].into_iter().chain(columns.iter().copied()));
        let width: usize = columns.iter().map(|&other| distinct[other]).product();

        let shape = [x.layout.len() / length / width, length, width];
        let mut rest = self.reshape(&x.permute(&order)?, &shape)?;
        if join == Join::Max
            && length == x.layout.len()
            && length > LONGEST_MAXIMUM
            && let Some(row) = self.row_with_seams(x.prim, length)
        {
            // Any order will do, and blocks would not line up with such rows.
            let rows = self.reshape(&rest, &[length / row, row])?;
            let maxima = self.join_axis(join, &rows, 1)?;
            rest = self.reshape(&maxima, &[1, length / row, 1])?;
        }
        while rest.shape()[1] > if join == Join::Max { LONGEST_MAXIMUM } else { LONGEST_RUN } {
            rest = self.join_blocks(join, &rest)?;
        }
        let joined = self.join_run(join, &rest, rest.shape()[1] < length)?;
        distinct[axis] = 1;
        let ordered: Extents = order.iter().map(|&axis| distinct[axis]).collect();
        self.reshape(&joined, &ordered)?.unpermute(&order)?.broadcast(&kept)
    }

    /// Shortens the middle axis to one element for each block.
    ///
    /// If the blocks do not line up with the rows that `x` is computed in, `x` goes through scratch,
    /// in tiles that are whole numbers of both. Rows of 1,000 and blocks of 512 meet every 64,000
    /// elements, so what is left after the last meeting is a piece of its own.
    fn join_blocks(&mut self, join: Join, x: &Shaped) -> Result<Shaped> {
        let Around { before, length, after } = Around::new(x.shape(), 1);
        let meeting = if (before, after) == (1, 1) { self.meeting(x.prim) } else { BLOCK };
        // The sums of an earlier round of blocks have a seam, which only their last blocks need mind.
        let regular = match &self.flow.prims[x.prim].kind {
            Kind::Concat { seams }
                if (before, after) == (1, 1)
                    && x.layout.is_contiguous()
                    && x.layout.offset() == 0 =>
            {
                length.min(seams[1] as usize) / BLOCK * BLOCK
            }
            _ => length / meeting * meeting,
        };
        let is_one_row = x.layout.is_contiguous() && length as i64 == self.flow.prims[x.prim].len;
        let is_long = length.saturating_mul(self.dtype(x).size()) as u64 > SEAMS_MATTER_FROM;
        let seams = if is_one_row && is_long { self.seams_below(x.prim) } else { Vec::new() };
        let has_seams =
            !seams.is_empty() || matches!(self.flow.prims[x.prim].kind, Kind::Concat { .. });
        // A block that has a seam is a piece of its own, and the only one to go through memory for it.
        let around =
            |&seam: &usize| [seam / BLOCK * BLOCK, seam.next_multiple_of(BLOCK).min(length)];
        let mut ends = vec![0, regular, length / BLOCK * BLOCK, length];
        ends.extend(seams.iter().flat_map(around));
        ends.sort_unstable();
        let mut pieces = Vec::new();
        for range in ends.windows(2).filter(|range| range[0] < range[1]) {
            let mut piece = x.narrow(1, range[0], range[1] - range[0]);
            let block = BLOCK.min(range[1] - range[0]);
            if meeting > BLOCK || has_seams {
                piece = self.flattened(&piece);
            }
            let blocks = piece.shape()[1] / block;
            let piece = self.reshape(&piece, &[before * blocks, block, after])?;
            let joined = self.join_run(join, &piece, true)?;
            pieces.push(self.reshape(&joined, &[before, blocks, after])?);
        }
        Ok(self.concat(&Vec::from_iter(&pieces), 1))
    }

    /// Where `id` changes from one part of a `concat` to the next, as `exp(roll(x, 7))` does at 7. There are none
    /// if there would be many.
    fn seams_below(&self, id: PrimId) -> Vec<usize> {
        let len = self.flow.prims[id].len;
        let mut found = Vec::new();
        // Each primitive, with its element that the first one of `id` comes from.
        let mut waiting = vec![(id, 0)];
        for _ in 0..MOST_LOOKED_AT {
            let Some((id, start)) = waiting.pop() else { break };
            let prim = &self.flow.prims[id];
            match &prim.kind {
                _ if prim.len < start + len || prim.buffer.is_some() => {}
                Kind::Concat { seams } if seams.last() == Some(&prim.len) => {
                    let inside = seams
                        .iter()
                        .map(|seam| seam - start)
                        .filter(|seam| (1..len).contains(seam));
                    found.extend(inside.map(|seam| seam as usize));
                }
                _ => {
                    let follow = |edge: &Edge| Some((edge.prim, start + edge.map.start_of_run()?));
                    waiting.extend(prim.operands.iter().filter_map(follow));
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        if found.len() <= FEW_PIECES { found } else { Vec::new() }
    }

    /// The length of a row, if the `length` elements of `id` are computed from many rows that each have a seam, as those of
    /// `roll(x, 7, axis=1)` do.
    fn row_with_seams(&self, id: PrimId, length: usize) -> Option<usize> {
        let mut waiting = vec![id];
        for _ in 0..MOST_LOOKED_AT {
            let prim = &self.flow.prims[waiting.pop()?];
            let row = match &prim.kind {
                Kind::Concat { seams } => seams[seams.len() - 1] as usize,
                _ => length,
            };
            if prim.buffer.is_some() {
                continue;
            }
            if (BLOCK / 2..length).contains(&row) && length.is_multiple_of(row) {
                return Some(row);
            }
            waiting.extend(prim.operands.iter().map(|edge| edge.prim));
        }
        None
    }

    /// The fewest elements that are whole blocks, and whole rows of all that `id` is computed from.
    fn meeting(&self, id: PrimId) -> usize {
        let mut meeting = BLOCK as i64;
        let mut waiting = vec![id];
        let len = self.flow.prims[id].len;
        for _ in 0..MOST_LOOKED_AT {
            let Some(prim) = waiting.pop().map(|id| &self.flow.prims[id]) else { break };
            if prim.len == len && prim.buffer.is_none() {
                meeting =
                    prim.operands.iter().fold(meeting, |all, edge| lcm(all, edge.map.period()));
                waiting.extend(prim.operands.iter().map(|edge| edge.prim));
            }
        }
        meeting as usize
    }

    /// Whether even the tiles of [`Self::join_blocks`] would be larger than the call's tensors.
    pub(super) fn needs_huge_scratch(&self, x: &Shaped, axis: usize) -> bool {
        let length = x.shape()[axis];
        let bytes = |elements: usize| {
            elements.saturating_mul(self.dtype(x).size()).min(i64::MAX as usize) as i64
        };
        length == x.layout.len()
            && bytes(length) > HUGE_BYTES
            && x.layout.rank() < limits::RANK
            && self.flow.outgrows_the_tensors(bytes(self.meeting(x.prim).min(length)))
    }

    fn method(&self, join: Join, x: &Shaped, is_part: bool) -> Method {
        let dtype = self.dtype(x);
        let length = x.shape()[1];
        let columns = x.shape()[2];
        // Only a sum or a product of floats has an order to keep. Other joins take several accumulators just to
        // fill the vectors.
        let ordered = FOLD_BYTES / dtype.size();
        let needs_all = join != Join::Max && dtype.is_float() || columns < FEW_COLUMNS;
        // A tree has a body for each length, so a length that may change takes one only if tiny.
        let longest_tree = if columns > 1 { ordered } else { LARGEST_GROUP as usize - 1 };
        // The parts of a named axis take every length in turn, and so get the most general code.
        let is_general = is_part && !self.flow.fixed.is_everything;
        let is_short = length <= LONGEST_UNROLLED_AXIS
            || length <= longest_tree && self.flow.fixed.contains(length as i64);
        if is_short && !is_general {
            Method::Tree
        } else if columns == 1 {
            Method::Fold
        } else {
            // Accumulators that get no second element would only add zeros.
            let useful = if is_general { ordered } else { length.next_power_of_two() / 2 };
            Method::Columns { accumulators: if needs_all { ordered.min(useful) } else { 1 } }
        }
    }

    /// Joins the middle axis without blocks. It may be a part of a longer one, or the sums of its blocks.
    fn join_run(&mut self, join: Join, x: &Shaped, is_part: bool) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let extents = Around::new(x.shape(), 1);
        match self.method(join, x, is_part) {
            Method::Tree => {
                let tree = self.join_tree(join, x, 1)?;
                let identity = self.constant(dtype, join.identity(dtype));
                self.calc(Calc::Join(join), dtype, &[&tree, &identity])
            }
            Method::Fold => {
                let row =
                    Contribution { operands: vec![x.clone()], extents, write: Write::Fold(join) };
                self.reduction(dtype, [extents.before, 1, 1], vec![row])
            }
            Method::Columns { accumulators } => {
                let mut rows = self.accumulate(join, x, accumulators)?;
                if accumulators > WIDEST_TREE {
                    rows = self.join_tree(join, &rows, accumulators / WIDEST_TREE)?;
                    self.flow.materialise(rows.prim, Reason::Reduction);
                }
                self.join_tree(join, &rows, 1)
            }
        }
    }

    /// Adds row `k` of the middle axis to row `k % accumulators` of the result. A *round* is one row
    /// for each accumulator, and a few rounds are added before the sums go back to memory.
    fn accumulate(&mut self, join: Join, x: &Shaped, accumulators: usize) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let Around { before, length, after: columns } = Around::new(x.shape(), 1);
        let result = [before, accumulators, columns];
        let round = accumulators * columns;
        let identity = self.filled(dtype, join.identity(dtype), &result)?;
        if (accumulators..=ROUNDS_AT_ONCE * accumulators).contains(&length)
            && self.flow.fixed.contains(length as i64)
        {
            return self.accumulate_at_once(join, x, &identity);
        }
        let mut contributions = vec![Contribution {
            operands: vec![identity],
            extents: Around { before, length: 1, after: round },
            write: Write::Replace,
        }];
        let most = if self.flow.prims[x.prim].cost <= CHEAP_ROUND { ROUNDS_AT_ONCE } else { 1 };
        let mut done = 0;
        for at_once in [most, 1] {
            let times = (length - done) / (at_once * accumulators);
            if times > 0 {
                let rows = x.narrow(1, done, times * at_once * accumulators);
                let rounds =
                    self.reshape(&rows, &[before, times, at_once, accumulators, columns])?;
                contributions.push(Contribution {
                    operands: (0..at_once).map(|number| rounds.narrow(2, number, 1)).collect(),
                    extents: Around { before, length: times, after: round },
                    write: Write::Accumulate(join),
                });
                done += rows.shape()[1];
            }
        }
        if done < length {
            contributions.push(Contribution {
                operands: vec![x.narrow(1, done, length - done)],
                extents: Around { before, length: 1, after: (length - done) * columns },
                write: Write::Accumulate(join),
            });
        }
        self.reduction(dtype, result, contributions)
    }

    /// The same with no sum in memory before it is whole. The first accumulators may get one row more.
    fn accumulate_at_once(&mut self, join: Join, x: &Shaped, identity: &Shaped) -> Result<Shaped> {
        let length = x.shape()[1];
        let accumulators = identity.shape()[1];
        let mut pieces = Vec::new();
        for some_sums in [0..length % accumulators, length % accumulators..accumulators] {
            let mut sum = identity.narrow(1, some_sums.start, some_sums.len());
            for first in
                (some_sums.start..length).step_by(accumulators).filter(|_| !some_sums.is_empty())
            {
                sum = self.calc(
                    Calc::Join(join),
                    self.dtype(x),
                    &[&x.narrow(1, first, some_sums.len()), &sum],
                )?;
            }
            pieces.push(sum);
        }
        let sums = self.concat(&[&pieces[0], &pieces[1]], 1);
        self.flow.materialise(sums.prim, Reason::Reduction);
        Ok(sums)
    }

    /// The primitive of this `shape` that the `contributions` are written to, in turn.
    fn reduction(
        &mut self,
        dtype: DType,
        shape: [usize; 3],
        contributions: Vec<Contribution>,
    ) -> Result<Shaped> {
        let mut steps = Vec::new();
        for &Contribution { ref operands, extents, write } in &contributions {
            let destination = Destination::new(extents, [shape[1] * shape[2], 0, 1])?;
            steps.push(ReduceStep { operands: operands.len(), destination, write });
        }
        let edges = contributions.iter().flat_map(|each| &each.operands).map(Shaped::edge);
        Ok(self.push_materialised(Kind::Reduce(steps), dtype, &shape, edges))
    }

    /// Joins the upper half of the middle axis to the lower half until `left` rows are left.
    fn join_tree(&mut self, join: Join, x: &Shaped, left: usize) -> Result<Shaped> {
        self.subtree(join, x, left, 0, left)
    }

    /// The join of the `left` rows from each of `first`, `first + step` and so on. It goes depth
    /// first, so that few values are alive at once: 0 + 4, 2 + 6, their sum, and only then 1 + 5.
    fn subtree(
        &mut self,
        join: Join,
        x: &Shaped,
        left: usize,
        first: usize,
        step: usize,
    ) -> Result<Shaped> {
        if first + step >= x.shape()[1] {
            return Ok(x.narrow(1, first, left));
        }
        let lower = self.subtree(join, x, left, first, 2 * step)?;
        let upper = self.subtree(join, x, left, first + step, 2 * step)?;
        self.calc(Calc::Join(join), self.dtype(x), &[&upper, &lower])
    }
}
