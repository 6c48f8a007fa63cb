//! Indices that are known only at run time, and the checks that come before their use.

use super::expand::Expander;
use super::pick::{Picker, Window};
use super::shaped::Shaped;
use super::{Kind, PrimId};
use crate::bounds::Bounds;
use crate::plan::{Check, Limit, Reason};
use crate::tuning::{FEW_OF_MANY, HUGE_BYTES, MOST_PICKED};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stridefuse_ir::op::{BinaryOp, ReduceOp};
use stridefuse_ir::{DType, NodeId, Result};

impl Expander<'_> {
    /// `indices`, which the call fails on unless they keep to the `limit`.
    pub fn checked(&mut self, indices: &Shaped, limit: Limit) -> Result<Shaped> {
        /// How far back an index's range is followed.
        const DEPTH: usize = 6;
        let dtype = self.dtype(indices);
        let highest = limit.end() as i128 - 1;
        let must_differ = matches!(limit, Limit::Rows { .. });
        if indices.layout.is_empty()
            || !must_differ && self.bounds(indices.prim, DEPTH).is_within(Bounds::new(0, highest))
        {
            return Ok(indices.clone());
        }
        // A store could undo the check of an input, so then a copy is checked.
        if self.flow.buffer_of(indices.prim).is_some_and(|buffer| !self.updated.contains(&buffer)) {
            return Ok(self.check(indices.clone(), limit, false));
        }
        let bytes = indices.distinct().saturating_mul(dtype.size()) as i64;
        if must_differ || highest < 0 || !self.flow.outgrows_the_tensors(bytes) {
            let copied = self.copy(indices)?;
            return Ok(self.check(copied, limit, false));
        }
        // They are too many to keep, so only the extremes are checked. The clamp then changes no
        // index, but shows the verifier that those computed anew are in range too.
        for op in [ReduceOp::Amin, ReduceOp::Amax] {
            let mut axes = (0..indices.layout.rank()).rev();
            let extreme =
                axes.try_fold(indices.without_repeats(), |x, axis| self.reduce(op, &x, &[axis]))?;
            self.check(extreme, limit, true);
        }
        let low = self.constant(dtype, 0);
        let high = self.constant(dtype, highest.min(Bounds::of(dtype).high) as u64);
        let raised = self.binary(BinaryOp::Max, indices, &low)?;
        self.binary(BinaryOp::Min, &raised, &high)
    }

    fn check(&mut self, indices: Shaped, limit: Limit, is_extreme: bool) -> Shaped {
        let buffer = self.flow.materialise(indices.prim, Reason::Indices);
        let layout = indices.layout.clone();
        self.flow.checks.push(Check { buffer, layout, limit, is_extreme, node: self.node });
        indices
    }

    fn bounds(&self, id: PrimId, depth: usize) -> Bounds {
        let prim = &self.flow.prims[id];
        let is_integer = |prim: PrimId| self.flow.prims[prim].dtype.is_integer();
        let operands = || prim.operands.iter().map(|edge| self.bounds(edge.prim, depth - 1));
        match prim.kind {
            Kind::Constant(bits) => Bounds::of_constant(bits, prim.dtype),
            Kind::Counter(_) => Bounds::new(0, (prim.len - 1).into()),
            _ if depth == 0 || !prim.operands.last().is_some_and(|edge| is_integer(edge.prim)) => {
                Bounds::of(prim.dtype)
            }
            Kind::Copy => self.bounds(prim.operands[0].prim, depth - 1),
            Kind::Calc(calc) => {
                Bounds::after(calc, &operands().collect::<SmallVec<[_; 3]>>(), prim.dtype)
            }
            _ => Bounds::of(prim.dtype),
        }
    }

    /// Checked `indices` times `stride`, in a buffer of `len` elements.
    pub fn offsets(&mut self, indices: &Shaped, stride: isize, len: i64) -> Result<Shaped> {
        let dtype = index_dtype(len as usize);
        let indices = self.cast(indices, dtype)?;
        // An index that needs no arithmetic can go from memory straight into an address.
        if stride == 1 {
            return Ok(indices);
        }
        let stride = self.table(dtype, &[stride as u64], &[]);
        self.binary(BinaryOp::Mul, &indices, &stride)
    }

    /// Slices of the `table`. If they are few, or the table is huge, only they are computed.
    pub fn gather(
        &mut self,
        table: NodeId,
        indices: &Shaped,
        axis: usize,
        shape: &[usize],
    ) -> Result<Shaped> {
        let whole = self.values[table.index()].clone();
        let dtype = self.dtype(&whole);
        let rows = whole.shape()[axis];
        let count = indices.distinct();
        let indices = self.checked(indices, Limit::Gather { rows })?;
        if whole.layout.is_empty() || indices.layout.is_empty() {
            return self.filled(dtype, 0, shape);
        }
        let is_huge = whole.distinct().saturating_mul(dtype.size()) > HUGE_BYTES as usize;
        let distinct = indices.without_repeats();
        let listed = self.reshape(&distinct, &[count])?;
        let window = Window::at(self.cast(&listed, index_dtype(rows))?);
        let computes = count <= rows / FEW_OF_MANY || is_huge;
        let picked = Picker::values(self, computes).pick_along(table, axis, window)?;

        let before = &whole.shape()[..axis];
        let after = &whole.shape()[axis + 1..];
        self.reshape(&picked, &[before, distinct.shape(), after].concat())?.broadcast(shape)
    }

    /// One element along `axis` for each of the `indices`. If they are few, only they are computed:
    /// the entries of `log_softmax(x)` that labels name become those of `x`, less each row's shift.
    pub fn take_along(
        &mut self,
        x: NodeId,
        indices: &Shaped,
        axis: usize,
        shape: &[usize],
    ) -> Result<Shaped> {
        let whole = self.values[x.index()].clone();
        let indices = self.checked(indices, Limit::Gather { rows: whole.shape()[axis] })?;
        if whole.layout.is_empty() || shape.contains(&0) {
            return self.filled(self.dtype(&whole), 0, shape);
        }
        let computes = shape[axis] <= whole.shape()[axis] / FEW_OF_MANY;
        let budget = if computes { MOST_PICKED } else { 0 };
        let mut taker = Taker {
            indices,
            from_end: shape.len() - axis,
            shape,
            budget,
            known: FxHashMap::default(),
        };
        taker.take(self, x)?.broadcast(shape)
    }
}

/// Moves a `take_along` down through elementwise ops.
struct Taker<'a> {
    indices: Shaped,
    /// The axis, where 1 is the last. That is the same for operands of any rank.
    from_end: usize,
    shape: &'a [usize],
    /// How many more nodes may be computed anew.
    budget: usize,
    known: FxHashMap<NodeId, Shaped>,
}

impl Taker<'_> {
    fn take(&mut self, expander: &mut Expander, id: NodeId) -> Result<Shaped> {
        let whole = expander.values[id.index()].clone();
        let node = &expander.graph[id];
        let Some(axis) = whole.layout.rank().checked_sub(self.from_end) else { return Ok(whole) };
        let first = whole.narrow(axis, 0, 1);
        if whole.step(axis) == 0 {
            return Ok(first);
        }
        if let Some(known) = self.known.get(&id) {
            return Ok(known.clone());
        }
        let taken = if node.op.is_elementwise() && self.budget > 0 {
            self.budget -= 1;
            let operands = node.operands.iter().map(|&operand| self.take(expander, operand));
            let operands = operands.collect::<Result<Vec<_>>>()?;
            expander.apply(id, &node.op, &operands, self.shape)?
        } else {
            let buffer = expander.flow.materialise(whole.prim, Reason::Gathered);
            let stride = whole.layout.strides()[axis];
            let len = expander.flow.buffers[buffer].len;
            let offsets = expander.offsets(&self.indices, stride, len)?;
            let edges =
                [first.broadcast(self.shape)?.edge(), offsets.broadcast(self.shape)?.edge()];
            expander.push(Kind::Gather, expander.dtype(&whole), self.shape, edges)
        };
        self.known.insert(id, taken.clone());
        Ok(taken)
    }
}

/// The narrowest dtype that has lanes of its own width, for numbers up to `most` in magnitude.
pub fn index_dtype(most: usize) -> DType {
    if i32::try_from(most).is_ok() { DType::I32 } else { DType::I64 }
}
