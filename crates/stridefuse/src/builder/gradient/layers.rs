//! The derivatives of reductions, norms and RoPE.

use super::Backward;
use crate::builder::operand::Term;
use crate::{Pairing, Rotation, Value};
use stridefuse_ir::op::{Like, ReduceOp};
use stridefuse_ir::{Axis, DType, Dim, Op};

impl<'g> Backward<'g> {
    pub(super) fn reduce(&self, op: ReduceOp, axes: &[Axis]) -> Option<Value<'g>> {
        let x = self.operands[0];
        let dy = self.dy;
        let ones = || x.graph.constant(x.dtype(), 1);
        let dims = x.dims();
        let length = axes
            .iter()
            .try_fold(1, |all, axis| Some(all * dims.get(axis.index(dims.len()))?.fixed()?));
        Some(match (op, length) {
            (ReduceOp::Sum, _) => dy.like(Like::Broadcast, x),
            (ReduceOp::Mean, Some(length)) => (dy / length).like(Like::Broadcast, x),
            (ReduceOp::Mean, None) => {
                (dy / ones().like(Like::Broadcast, x).along(axes).sum()).like(Like::Broadcast, x)
            }
            (ReduceOp::Amax | ReduceOp::Amin | ReduceOp::Peak, _) => {
                // Nothing equals a NaN, which then reaches the whole row.
                let wins = x.eq(self.y);
                let lost = self.y.is_nan().select(dy.times(self.y), 0);
                wins.select(dy / wins.select(ones(), 0).along(axes).sum(), lost)
            }
            (ReduceOp::Prod, _) => {
                // The product of the others. A quotient gives it, once the zeros are set aside.
                let is_zero = x.eq(0);
                let nonzero = x.eq(0).select(1, x);
                let other_zeros = is_zero.to::<i64>().along(axes).sum() - is_zero.to::<i64>();
                dy.times(other_zeros.gt(0).select(0, nonzero.along(axes).prod() / nonzero))
            }
            (ReduceOp::Argmax | ReduceOp::Argmin, _) => return None,
        })
    }

    pub(super) fn variance(&self, axes: &[Axis]) -> Option<Value<'g>> {
        let share = self.reduce(ReduceOp::Mean, axes)?;
        Some(share.times(centred(self.operands[0], axes)) * 2)
    }

    pub(super) fn log_softmax(&self, Axis(axis): Axis) -> Value<'g> {
        // For a weight near 1, `dy - weight * sum(dy)` cancels. The other weights add up to what is left.
        let dy = self.dy;
        let weights = self.y.exp();
        let is_top = weights.gt(0.5);
        let others = |of: Value<'g>| is_top.select(0, of).sum(axis);
        is_top.select(
            dy.times(others(weights)) - others(dy).times(weights),
            dy - dy.sum(axis).times(weights),
        )
    }

    pub(super) fn softmax(&self, axis: Axis) -> Value<'g> {
        // The same number taken from every `dy` changes nothing. That of a weight near 1 would
        // otherwise cancel against the sum: for [20, 0] the slope of 2e-9 would be lost in `1 - y`.
        let dy = self.dy - self.y.gt(0.5).select(self.dy, 0).sum(axis.0);
        (dy - dy.times(self.y).sum(axis.0)).times(self.y)
    }

    /// For `rms_norm` of `x`, which stands in place of the first operand.
    pub(super) fn norm(&self, x: Value<'g>, eps: f64, position: usize) -> Value<'g> {
        let shrink = shrink_of(x);
        let small = x * shrink;
        let small_scale = ((small * small).mean(-1) + shrink * shrink * eps).rsqrt();
        let normal = small * small_scale;
        let scale = small_scale * shrink;
        if position == 1 {
            return self.dy.times(normal);
        }
        let weighted = self.dy.times(self.operands[1]);
        (weighted - weighted.times(normal).mean(-1).times(normal)).times(scale)
    }

    pub(super) fn layer_norm(&self, eps: f64, position: usize) -> Value<'g> {
        let x = centred(self.operands[0], &[Axis(-1)]);
        match position {
            0 => {
                let slope = self.norm(x, eps, 0);
                slope - slope.mean(-1)
            }
            1 => self.norm(x, eps, 1),
            _ => self.dy,
        }
    }

    pub(super) fn rope(&self, rotation: Rotation, position: usize) -> Value<'g> {
        let x = self.operands[0];
        let cos = self.operands[1];
        let sin = self.operands[2];
        let dy = self.dy;
        if position == 0 {
            // A quarter turn puts each channel's partner in its place.
            let table = |entry| x.graph.constant(cos.dtype(), entry).like(Like::Broadcast, cos);
            let is_zero = dy.eq(0) & dy.rope(table(0), table(1), rotation).eq(0);
            return dy.rope(cos, sin, rotation.inverse()).unless_from(is_zero);
        }
        let (a, b) = pairs(x, cos, rotation);
        let (da, db) = pairs(dy, cos, rotation);
        let spread = match (position, rotation.inverse) {
            (1, _) => da.times(a) + db.times(b),
            (_, false) => db.times(a) - da.times(b),
            (_, true) => da.times(b) - db.times(a),
        };
        spread.sum_like(self.operands[position])
    }
}

/// `x` less its mean. The first element goes first, as the mean of a nearly constant row is rounded.
fn centred<'g>(x: Value<'g>, axes: &[Axis]) -> Value<'g> {
    let shifted = x - axes.iter().fold(x, |first, axis| first.slice(axis.0, ..1));
    shifted - shifted.along(axes).mean()
}

/// For each row, 1, or a power of two that keeps its squares from overflowing.
fn shrink_of(x: Value) -> Value {
    let exponent = match x.dtype() {
        DType::F16 => return x.graph.constant(DType::F16, 1),
        DType::F64 => 300,
        _ => 40,
    };
    let is_large = x.abs().peak([Axis(-1)].into_iter().collect()).gt(2f64.powi(exponent));
    is_large.select(x.graph.constant(x.dtype(), 2f64.powi(-2 * exponent)), 1)
}

/// The first and the second channel of each pair that a `table` has an entry for, in its dtype.
fn pairs<'g>(heads: Value<'g>, table: Value<'g>, rotation: Rotation) -> (Value<'g>, Value<'g>) {
    let heads = if heads.dtype() == table.dtype() { heads } else { heads.cast(table.dtype()) };
    let rest = heads.slice(-1, rotation.start..);
    // The run of one channel for each pair that follows so many others.
    let run = |of: Value<'g>, after: usize| match table.dims().last().and_then(Dim::fixed) {
        Some(pairs) => of.slice(-1, after * pairs..(after + 1) * pairs),
        None => {
            let model = Term::Value(heads.slice(-1, ..1) * table);
            of.apply(Op::Like(Like::Part(Axis(-1))), &vec![model; after + 1])
        }
    };
    match rotation.pairing {
        Pairing::Interleaved => {
            (run(rest.slice_step(-1, .., 2), 0), run(rest.slice_step(-1, 1.., 2), 0))
        }
        _ => (run(rest, 0), run(rest, 1)),
    }
}
