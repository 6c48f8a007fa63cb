//! Moves windows through each kind of op.

use super::{Picker, Window, picked_shape};
use crate::body::Calc;
use crate::flow::shaped::Shaped;
use crate::tuning::FEW_PIECES;
use stridefuse_ir::op::{BinaryOp, Internal};
use stridefuse_ir::{Axis, DType, Extents, NodeId, Op, Result, limits};

impl Picker<'_, '_> {
    /// The node's op on parts of its operands, if the windows can pass it.
    pub(super) fn through(&mut self, id: NodeId, windows: &[Window]) -> Result<Option<Shaped>> {
        let graph = self.expander.graph;
        let shapes = self.expander.shapes;
        let node = &graph[id];
        let shape = &shapes[id.index()];
        let Some(&first) = node.operands.first() else { return Ok(None) };
        let source = &shapes[first.index()];
        let rank = shape.len();
        if node
            .operands
            .iter()
            .any(|id| shapes[id.index()].len() >= limits::RANK || shapes[id.index()].contains(&0))
        {
            return Ok(None);
        }
        let is_whole = |axis: usize| windows[axis].is_whole(shape[axis]);
        let shifted = |axis: &Axis| Axis(axis.index(rank) as isize + 1);
        let op = match &node.op {
            op if op.is_reshape() => return self.through_reshape(first, shape, windows),
            Op::Permute(axes) => {
                let order: Extents = axes.iter().map(|axis| axis.index(rank)).collect();
                let mut inner = windows.to_vec();
                order.iter().zip(windows).for_each(|(&axis, window)| inner[axis] = window.clone());
                let order: Extents =
                    [0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect();
                return self.pick(first, &inner)?.permute(&order).map(Some);
            }
            Op::Flip(axis) => {
                let axis = axis.index(rank);
                return self.through_steps(first, windows, axis, shape[axis] - 1, -1).map(Some);
            }
            Op::Slice(slice) => {
                let axis = slice.axis.index(rank);
                let start = slice.resolve(source[axis], self.expander.bindings)?.0;
                let step = if shape[axis] > 1 { slice.step } else { 1 };
                return self.through_steps(first, windows, axis, start, step).map(Some);
            }
            Op::Concat(axis) if !is_whole(axis.index(rank)) => {
                return self.through_seams(&node.operands, windows, axis.index(rank));
            }
            Op::Concat(axis) => Op::Concat(shifted(axis)),
            Op::Reduce(op, axes) => Op::Reduce(*op, axes.iter().map(shifted).collect()),
            Op::Internal(Internal::Greatest(axes)) => {
                Op::Internal(Internal::Greatest(axes.iter().map(shifted).collect()))
            }
            Op::Internal(Internal::First(axes)) => {
                Op::Internal(Internal::First(axes.iter().map(shifted).collect()))
            }
            Op::Rope(_) if is_whole(rank - 1) => node.op.clone(),
            Op::Bitcast(to) if to.size() == graph[first].dtype.size() => node.op.clone(),
            op if op.is_elementwise() || matches!(op, Op::Broadcast(_)) => op.clone(),
            _ => return Ok(None),
        };
        let mut operands = Vec::new();
        for &operand in &node.operands {
            // An axis of another size than the result's is broadcast, reduced or joined, and so whole.
            let operand_shape = &shapes[operand.index()];
            let mut inner = Window::all_of(operand_shape);
            for (window, axis) in inner
                .iter_mut()
                .zip(rank - operand_shape.len()..)
                .filter(|(window, axis)| window.length == shape[*axis])
            {
                *window = windows[axis].clone();
            }
            let picked = self.pick(operand, &inner)?;
            let mut aligned = Extents::from_slice(picked.shape());
            aligned.insert_many(1, std::iter::repeat_n(1, rank - operand_shape.len()));
            operands.push(self.expander.reshape(&picked, &aligned)?);
        }
        let count = operands.iter().map(|operand| operand.shape()[0]).max().unwrap_or(1);
        let widened = if matches!(op, Op::Concat(_)) { operands.len() } else { 1 };
        for operand in &mut operands[..widened] {
            *operand = operand.broadcast(&[&[count], &operand.shape()[1..]].concat())?;
        }
        self.expander.apply(id, &op, &operands, &picked_shape(count, windows)).map(Some)
    }

    /// For a view whose index `i` along `axis` is index `start + step * i` of its `source`.
    fn through_steps(
        &mut self,
        source: NodeId,
        windows: &[Window],
        axis: usize,
        start: usize,
        step: isize,
    ) -> Result<Shaped> {
        let Window { first, index, length } = &windows[axis];
        let mut inner = windows.to_vec();
        let lowest = if step < 0 { first + length - 1 } else { *first };
        let lowest = start.wrapping_add_signed(step * lowest as isize);
        let span = (length - 1) * step.unsigned_abs() + 1;
        inner[axis] = Window { first: lowest, index: index.clone(), length: span };
        if let Some(index) = index.as_ref().filter(|_| step != 1) {
            // A run-time index is never negative, so it takes the start in.
            let wide = self.expander.cast(index, DType::I64)?;
            let scaled = self.with_number(BinaryOp::Mul, &wide, step as i64)?;
            inner[axis] = Window {
                first: 0,
                index: Some(self.with_number(BinaryOp::Add, &scaled, lowest as i64)?),
                length: span,
            };
        }
        let picked = self.pick(source, &inner)?;
        Ok(picked.with(picked.layout.slice(axis as isize + 1, None, None, step)?))
    }

    /// For single indices along the axis of a concat: each part is picked at the nearest index that
    /// it has, and the right one is selected.
    fn through_seams(
        &mut self,
        parts: &[NodeId],
        windows: &[Window],
        axis: usize,
    ) -> Result<Option<Shaped>> {
        let Window { first, index: Some(index), length: 1 } = &windows[axis] else {
            return Ok(None);
        };
        if parts.len() > FEW_PIECES {
            return Ok(None);
        }
        let index = self.expander.cast(index, DType::I64)?;
        let mut seam = -(*first as i64);
        let mut inner = windows.to_vec();
        let mut chosen = None;
        for &part in parts {
            let size = self.expander.shapes[part.index()][axis] as i64;
            let within_part = self.with_number(BinaryOp::Sub, &index, seam)?;
            let raised = self.with_number(BinaryOp::Max, &within_part, 0)?;
            inner[axis] = Window::at(self.with_number(BinaryOp::Min, &raised, size - 1)?);
            let mut picked = self.pick(part, &inner)?;
            if let Some(earlier) = &chosen {
                let reaches = self.expander.calc(
                    Calc::Binary(BinaryOp::Eq),
                    DType::Bool,
                    &[&within_part, &raised],
                )?;
                let reaches = self.as_column(&reaches, windows.len())?;
                picked = self.expander.calc(
                    Calc::Select,
                    self.expander.dtype(&picked),
                    &[&reaches, &picked, earlier],
                )?;
            }
            chosen = Some(picked);
            seam += size;
        }
        Ok(chosen)
    }
}
