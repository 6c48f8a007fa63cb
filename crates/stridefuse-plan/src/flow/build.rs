//! Adds primitives to a flow.

use super::expand::Expander;
use super::shaped::{Shaped, view_layout};
use super::{Edge, Kind, Prim};
use crate::body::Calc;
use crate::plan::{Buffer, BufferId, Home, Reason};
use crate::tuning::{
    COST_CEILING, SHORTEST_VECTOR_LOOP, SPREAD_BELOW, SPREAD_BYTES, SPREAD_USES, WORTH_PICKING,
};
use smallvec::SmallVec;
use stridefuse_ir::layout::row_major;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_ir::{DType, Extents, Layout, Literal, Op, Result};

impl Expander<'_> {
    pub fn buffer(&mut self, home: Home, start: i64, dtype: DType, len: usize) -> BufferId {
        self.flow.buffers.push(Buffer {
            home,
            start,
            dtype,
            len: len as i64,
            node: self.node,
            reason: None,
            prim: None,
        });
        self.flow.buffers.len() - 1
    }

    pub fn dtype(&self, view: &Shaped) -> DType {
        self.flow.prims[view.prim].dtype
    }

    pub fn push(
        &mut self,
        kind: Kind,
        dtype: DType,
        shape: &[usize],
        operands: impl IntoIterator<Item = Edge>,
    ) -> Shaped {
        let operands: SmallVec<[Edge; 2]> = operands.into_iter().collect();
        let layout = row_major(shape);
        // What a broadcast repeats is computed outside the loop, or becomes a table.
        let is_repeated = |prim: &&Prim| prim.len as usize <= layout.len() / SHORTEST_VECTOR_LOOP;
        let inline = operands.iter().map(|edge| &self.flow.prims[edge.prim]);
        let costs = inline
            .filter(|prim| !matches!(kind, Kind::Calc(_)) || !is_repeated(prim))
            .map(|prim| prim.cost);
        let cost = match kind {
            Kind::Calc(calc) => {
                let first = &self.flow.prims[operands[0].prim];
                let last = &self.flow.prims[operands[operands.len() - 1].prim];
                calc.cost(first.dtype, matches!(last.kind, Kind::Constant(_))) + costs.sum::<u32>()
            }
            Kind::Copy | Kind::Concat { .. } => costs.max().unwrap_or(0),
            _ => 0,
        };
        self.flow.spend(1 + operands.len(), shape.len());
        let len = layout.len() as i64;
        let cost = cost.min(COST_CEILING);
        self.flow.prims.push(Prim {
            kind,
            operands,
            dtype,
            len,
            node: self.node,
            cost,
            buffer: None,
        });
        Shaped { prim: self.flow.prims.len() - 1, layout }
    }

    /// A primitive that [has loops of its own](Kind::has_own_loops).
    pub fn push_materialised(
        &mut self,
        kind: Kind,
        dtype: DType,
        shape: &[usize],
        operands: impl IntoIterator<Item = Edge>,
    ) -> Shaped {
        let result = self.push(kind, dtype, shape, operands);
        self.flow.materialise(result.prim, Reason::Reduction);
        result
    }

    pub fn load(&mut self, buffer: BufferId, layout: Layout) -> Shaped {
        let Buffer { dtype, len, .. } = self.flow.buffers[buffer];
        self.push(Kind::Load(buffer), dtype.carrier(), &[len as usize], []).with(layout)
    }

    /// A constant that is part of the code.
    pub fn constant(&mut self, dtype: DType, bits: u64) -> Shaped {
        self.push(Kind::Constant(bits), dtype, &[], [])
    }

    pub fn number(&mut self, dtype: DType, value: f64) -> Result<Shaped> {
        Ok(self.constant(dtype, Literal::from(value).bits(dtype)?))
    }

    pub fn filled(&mut self, dtype: DType, bits: u64, shape: &[usize]) -> Result<Shaped> {
        let constant = self.constant(dtype, bits);
        Ok(constant.with(constant.layout.broadcast(shape)?))
    }

    /// Eight-byte constants that are part of the plan, so that the code does not depend on them.
    pub fn table(&mut self, dtype: DType, words: &[u64], shape: &[usize]) -> Shaped {
        let buffer =
            self.buffer(Home::Constants, 8 * self.flow.constants.len() as i64, dtype, words.len());
        self.flow.constants.extend(words);
        self.flow.spend(words.len(), 0);
        self.load(buffer, row_major(shape))
    }

    pub fn calc(&mut self, calc: Calc, dtype: DType, operands: &[&Shaped]) -> Result<Shaped> {
        self.flow.check_steps()?;
        let rank = operands.iter().map(|operand| operand.layout.rank()).max().unwrap_or(0);
        let mut shape = Extents::from_elem(1, rank);
        for operand in operands {
            let sizes = shape.iter_mut().rev().zip(operand.shape().iter().rev());
            sizes.filter(|(joint, _)| **joint == 1).for_each(|(joint, size)| *joint = *size);
        }
        let operands = operands.iter().map(|operand| operand.broadcast(&shape));
        self.elementwise(Kind::Calc(calc), dtype, operands.collect::<Result<_>>()?)
    }

    /// A primitive over operands of one shape, which is laid out as the largest of them is and has
    /// no axis that all are broadcast along. Loops, reductions and temporaries then follow the
    /// memory that is read.
    ///
    /// For `t * t`, where `t` is a transposed `[2, 3]` with strides `[1, 2]`, the primitive is the
    /// row-major `[3, 2]` in which both edges are plain, and the result a transposed view of that.
    fn elementwise(
        &mut self,
        kind: Kind,
        dtype: DType,
        mut operands: SmallVec<[Shaped; 3]>,
    ) -> Result<Shaped> {
        let shape = Extents::from_slice(operands[0].shape());
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
            if operands.iter().all(|operand| operand.step(axis) == 0) {
                operands.iter_mut().for_each(|operand| *operand = operand.narrow(axis, 0, 1));
            }
        }
        let lead =
            operands.iter().rev().max_by_key(|operand| operand.distinct()).expect("there is one");
        let order = memory_order(lead);
        let mut edges = SmallVec::<[Edge; 3]>::new();
        for operand in &operands {
            edges.push(self.spread(operand.permute(&order)?)?.edge());
        }
        let ordered: Extents = order.iter().map(|&axis| operands[0].shape()[axis]).collect();
        self.push(kind, dtype, &ordered, edges).unpermute(&order)?.broadcast(&shape)
    }

    /// `x`, from a table if that spares the loops a short fastest axis. The mean of each of 32 groups
    /// of 10 channels becomes 320 values, which then run beside each pixel's channels.
    fn spread(&mut self, x: Shaped) -> Result<Shaped> {
        let mut axes = (0..x.layout.rank()).rev().filter(|&axis| x.shape()[axis] > 1);
        let (Some(last), Some(next)) = (axes.next(), axes.next()) else { return Ok(x) };
        let length = x.shape()[last];
        let len = x.distinct().saturating_mul(x.shape()[last]);
        let pays = x.step(last) == 0
            && x.step(next) > 0
            && length < SPREAD_BELOW
            && len <= x.layout.len() / SPREAD_USES
            && len <= SPREAD_BYTES / self.dtype(&x).size()
            && x.layout.len() >= WORTH_PICKING;
        if !pays {
            return Ok(x);
        }
        let mut shape = Extents::from_slice(x.without_repeats().shape());
        shape[last] = length;
        let table = self.flattened(&x.without_repeats().broadcast(&shape)?);
        self.flow.materialise(table.prim, Reason::Spread);
        table.broadcast(x.shape())
    }

    /// An op whose result has its operand's dtype.
    pub fn unary(&mut self, op: UnaryOp, x: &Shaped) -> Result<Shaped> {
        self.calc(Calc::Unary(op), self.dtype(x), &[x])
    }

    /// An op whose result has its operands' dtype.
    pub fn binary(&mut self, op: BinaryOp, a: &Shaped, b: &Shaped) -> Result<Shaped> {
        self.calc(Calc::Binary(op), self.dtype(a), &[a, b])
    }

    pub fn cast(&mut self, x: &Shaped, to: DType) -> Result<Shaped> {
        if self.dtype(x) == to {
            Ok(x.clone())
        } else {
            self.calc(Calc::Cast(to), to.carrier(), &[x])
        }
    }

    /// `x` as a primitive of its own, which can be materialised without the rest of its source.
    pub fn copy(&mut self, x: &Shaped) -> Result<Shaped> {
        self.elementwise(Kind::Copy, self.dtype(x), smallvec::smallvec![x.clone()])
    }

    /// The same in row-major order, repeats included.
    pub fn flattened(&mut self, x: &Shaped) -> Shaped {
        self.push(Kind::Copy, self.dtype(x), x.shape(), [x.edge()])
    }

    /// The view `op` of `x`, which has `shape`.
    pub fn view(&mut self, op: &Op, x: &Shaped, shape: &[usize]) -> Result<Shaped> {
        match view_layout(op, &x.layout, shape, self.bindings)? {
            Some(layout) => Ok(x.with(layout)),
            None => self.reshape(x, shape),
        }
    }

    pub fn reshape(&mut self, x: &Shaped, shape: &[usize]) -> Result<Shaped> {
        Ok(match x.layout.reshape(shape)? {
            Some(layout) => x.with(layout),
            None => self.flattened(x).with(row_major(shape)),
        })
    }

    pub fn iota(&mut self, dtype: DType, length: usize) -> Result<Shaped> {
        let counted = if i32::try_from(length).is_ok() { DType::I32 } else { DType::I64 };
        let count = self.counter(counted, &[length]);
        self.cast(&count, dtype)
    }

    /// 0, 1, 2 and so on in row-major order, in no memory.
    pub fn counter(&mut self, dtype: DType, shape: &[usize]) -> Shaped {
        let buffer = self.buffer(Home::Nowhere, 0, DType::U8, shape.iter().product());
        self.push(Kind::Counter(buffer), dtype, shape, [])
    }

    /// [`Self::concat`], laid out as the largest part is if that has another fastest axis than the last. So
    /// channels-last images stay that.
    pub fn concat_in_memory_order(&mut self, parts: &[&Shaped], axis: usize) -> Result<Shaped> {
        let filled = parts.iter().filter(|part| !part.layout.is_empty());
        let lead = filled.max_by_key(|part| part.distinct()).expect("one has elements");
        let order = memory_order(lead);
        let moving = order.iter().copied().filter(|&axis| lead.step(axis) > 0);
        if moving.clone().next_back() == moving.max() {
            return Ok(self.concat(parts, axis));
        }
        let permuted = parts.iter().map(|part| part.permute(&order)).collect::<Result<Vec<_>>>()?;
        let place = order.iter().position(|&other| other == axis).expect("it has each axis");
        self.concat(&Vec::from_iter(&permuted), place).unpermute(&order)
    }

    /// Joins `parts`, of which at least one has elements.
    pub fn concat(&mut self, parts: &[&Shaped], axis: usize) -> Shaped {
        let parts: SmallVec<[&Shaped; 4]> =
            parts.iter().copied().filter(|part| !part.layout.is_empty()).collect();
        if let [only] = parts[..] {
            return only.clone();
        }
        let mut shape = Extents::from_slice(parts[0].shape());
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        let mut seams = vec![0];
        for part in &parts {
            seams.push(
                seams[seams.len() - 1] + part.shape()[axis..].iter().product::<usize>() as i64,
            );
        }
        self.push(
            Kind::Concat { seams },
            self.dtype(parts[0]),
            &shape,
            parts.iter().map(|part| part.edge()),
        )
    }
}

/// The axes from the slowest in memory to the fastest. Those that `x` is broadcast along stay put.
pub(super) fn memory_order(x: &Shaped) -> Extents {
    let mut moving: Extents = (0..x.layout.rank()).filter(|&axis| x.step(axis) > 0).collect();
    moving.sort_by_key(|&axis| x.step(axis));
    (0..x.layout.rank())
        .map(|axis| if x.step(axis) > 0 { moving.pop().unwrap_or(axis) } else { axis })
        .collect()
}
