//! The derivatives of `matmul` and of convolutions, which are of their own kinds again.

use super::Backward;
use crate::Value;
use crate::builder::operand::Term;
use std::sync::Arc;
use stridefuse_ir::op::{Convolution, ConvolutionKind, Like};
use stridefuse_ir::{Dim, Op};

impl<'g> Backward<'g> {
    pub(super) fn matmul(&self, position: usize) -> Value<'g> {
        let mut a = self.operands[0];
        let mut b = self.operands[1];
        let mut dy = self.dy;
        if b.rank() == 1 {
            b = b.unsqueeze(1);
            dy = dy.unsqueeze(-1);
        }
        if a.rank() == 1 {
            a = a.unsqueeze(0);
            dy = dy.unsqueeze(-2);
        }
        // Weights that all batches share take their rows in one product, with no gradient for each.
        if let (2, Some(rows), Some(gradients)) = (b.rank(), a.rows(), dy.rows()) {
            a = rows;
            dy = gradients;
        }
        let gradient = match position {
            0 => dy.matmul(b.unless_unused(dy, -2).transpose(-1, -2)).sum_like(a),
            _ => a.unless_unused(dy, -1).transpose(-1, -2).matmul(dy).sum_like(b),
        };
        let operand = self.operands[position];
        let gradient = if gradient.dtype() == operand.dtype() {
            gradient
        } else {
            gradient.cast(operand.dtype())
        };
        gradient.like(Like::Reshape, operand)
    }

    pub(super) fn convolution(&self, op: &Convolution, position: usize) -> Value<'g> {
        use ConvolutionKind::{Forward, TransposedLike, Weights};
        let operand = self.operands[position];
        let other = self.operands[1 - position];
        let of_kind = |kind: ConvolutionKind, first: Value<'g>, second: Value<'g>| {
            let operands = [second, operand].map(Term::Value);
            let count = if kind.has_model() { 2 } else { 1 };
            first.apply(
                Op::Convolution(Arc::new(Convolution { kind, ..op.clone() })),
                &operands[..count],
            )
        };
        let gradient = match (&op.kind, position) {
            (Forward, 0) => of_kind(TransposedLike, self.dy, other),
            (Forward, _) => of_kind(Weights, other, self.dy),
            (Weights, 0) => of_kind(TransposedLike, other, self.dy),
            (Weights, _) => of_kind(Forward, other, self.dy),
            (_, 0) => of_kind(Forward, self.dy, other),
            (_, _) => of_kind(Weights, self.dy, other),
        };
        if gradient.dtype() == operand.dtype() { gradient } else { gradient.cast(operand.dtype()) }
    }
}

impl Value<'_> {
    /// The same as one matrix, if its sizes can be spelt.
    fn rows(self) -> Option<Self> {
        let dims = Some(self.dims()).filter(|dims| !dims.contains(&Dim::Unknown))?;
        let (last, rest) = dims.split_last()?;
        let rows = rest.iter().fold(Dim::Fixed(1), |rows, size| rows.times(size));
        (rows != Dim::Unknown)
            .then(|| self.apply(Op::Reshape([rows, last.clone()][..].into()), &[]))
    }

    /// This operand, with zeros where `dy` is zero all along `axis`. A NaN in it spoils a whole row or
    /// column of the product, and must not come back from one that a `select` has dropped.
    fn unless_unused(self, dy: Self, axis: isize) -> Self {
        dy.abs().sum(axis).eq(0).select(0, self)
    }
}
