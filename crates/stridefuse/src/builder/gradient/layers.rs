//! The derivatives of reductions, norms and RoPE.

use super::Backward;
use crate::{Error, ErrorKind, Pairing, Result, Rotation, Value};
use stridefuse_ir::op::{Like, ReduceOp};
use stridefuse_ir::{Axis, Dim};

impl<'g> Backward<'g> {
    pub(super) fn reduce(&self, op: ReduceOp, axis: Axis) -> Value<'g> {
        let (x, dy) = (self.operands[0], self.dy);
        let ones = || x.graph.constant(x.dtype(), 1);
        let dims = x.dims();
        match (op, dims.get(axis.index(dims.len())).and_then(Dim::fixed)) {
            (ReduceOp::Sum, _) => dy.like(Like::Broadcast, x),
            (ReduceOp::Mean, Some(length)) => (dy / length).like(Like::Broadcast, x),
            (ReduceOp::Mean, None) => {
                (dy / ones().like(Like::Broadcast, x).sum(axis.0)).like(Like::Broadcast, x)
            }
            (ReduceOp::Amax | ReduceOp::Amin, _) => {
                let wins = x.eq(self.y);
                wins.select(dy / wins.select(ones(), 0).sum(axis.0), 0)
            }
        }
    }

    /// For `rms_norm` of `x`, which stands in place of the first operand.
    pub(super) fn norm(&self, x: Value<'g>, eps: f64, position: usize) -> Value<'g> {
        let scale = ((x * x).mean(-1) + eps).rsqrt();
        if position == 1 {
            return self.dy * (x * scale);
        }
        let weighted = self.dy * self.operands[1];
        (weighted - x * (scale * scale * (weighted * x).mean(-1))) * scale
    }

    pub(super) fn layer_norm(&self, eps: f64, position: usize) -> Value<'g> {
        let centre = |x: Value<'g>| x - x.mean(-1);
        match position {
            0 => centre(self.norm(centre(self.operands[0]), eps, 0)),
            1 => self.norm(centre(self.operands[0]), eps, 1),
            _ => self.dy,
        }
    }

    pub(super) fn rope(&self, rotation: Rotation, position: usize) -> Result<Value<'g>> {
        let (x, cos, sin) = (self.operands[0], self.operands[1], self.operands[2]);
        if position == 0 {
            return Ok(self.dy.rope(cos, sin, rotation.inverse()));
        }
        let Some(pairs) = cos.dims().last().and_then(Dim::fixed) else {
            return Err(Error::new(
                ErrorKind::Shape,
                "a number as the tables' last size, for their gradient",
                "a name",
            ));
        };
        let (start, end) = (rotation.start, rotation.start.saturating_add(2 * pairs));
        let split = |whole: Value<'g>| {
            let whole = if whole.dtype() == cos.dtype() { whole } else { whole.cast(cos.dtype()) };
            let turned = whole.slice(-1, start..end);
            match rotation.pairing {
                Pairing::Interleaved => {
                    (turned.slice_step(-1, .., 2), turned.slice_step(-1, 1.., 2))
                }
                _ => (turned.slice(-1, ..pairs), turned.slice(-1, pairs..)),
            }
        };
        let ((a, b), (da, db)) = (split(x), split(self.dy));
        let spread = match (position, rotation.inverse) {
            (1, _) => da * a + db * b,
            (_, false) => db * a - da * b,
            (_, true) => da * b - db * a,
        };
        Ok(spread.sum_like(self.operands[position]))
    }
}
