//! Softmax, the norms and RoPE.

use super::operand::Term;
use super::{Operand, Value};
use crate::{Rope, Rotation};
use std::sync::Arc;
use stridefuse_ir::op::{Composite, NormOp};
use stridefuse_ir::{Axis, Op, Real};

/// Layers.
impl<'g> Value<'g> {
    /// Softmax along `axis`. A row of nothing but -inf gives NaN.
    #[track_caller]
    pub fn softmax(self, axis: isize) -> Self {
        self.apply(Op::Composite(Composite::Softmax(Axis(axis))), &[])
    }

    /// The logarithm of that, finite wherever the true value is.
    #[track_caller]
    pub fn log_softmax(self, axis: isize) -> Self {
        self.apply(Op::Composite(Composite::LogSoftmax(Axis(axis))), &[])
    }

    /// Attention, of these scores `[.., queries, keys]` and the `values` `[.., keys, channels]`. It is
    /// `softmax(-1).matmul(values)`, but a row of nothing but -inf gives zeros.
    ///
    /// ```
    /// use stridefuse::{Graph, View};
    ///
    /// let graph = Graph::new();
    /// let scores = graph.input::<f32>("scores", (2, 2));
    /// graph.output("y", scores.attend(graph.input::<f32>("values", (2, 1))));
    /// let scores = [3.0, 3.0, f32::NEG_INFINITY, f32::NEG_INFINITY];
    /// let inputs = [View::new(&scores, &[2, 2])?, View::new(&[1.0f32, 2.0], &[2, 1])?];
    /// assert_eq!(graph.compile()?.eval(&inputs)?[0].as_slice::<f32>()?, [1.5, 0.0]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn attend(self, values: Self) -> Self {
        self.apply(Op::Composite(Composite::Attend), &[Term::Value(values)])
    }

    /// `x / sqrt(mean(x * x) + eps) * weight`, over the last axis.
    #[track_caller]
    pub fn rms_norm(self, weight: impl Operand<'g>, eps: f64) -> Self {
        self.apply(Op::Composite(Composite::Norm(NormOp::Rms, Real(eps))), &[weight.term()])
    }

    /// `(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias`, over the last axis.
    #[track_caller]
    pub fn layer_norm(self, weight: impl Operand<'g>, bias: impl Operand<'g>, eps: f64) -> Self {
        self.apply(
            Op::Composite(Composite::Norm(NormOp::Layer, Real(eps))),
            &[weight.term(), bias.term()],
        )
    }

    /// Rotary position embedding, from tables: each pair of channels `(a, b)` of the last axis
    /// becomes `(a * cos - b * sin, a * sin + b * cos)`.
    ///
    /// The tables' last axis has one entry for each pair, and further channels pass through. Their
    /// other axes broadcast against this value's: `[B, H, S, D]` takes `[S, D/2]`, and
    /// `[B, S, H, D]` takes `[S, 1, D/2]`. They may be `f32` beside a 16-bit value.
    ///
    /// ```
    /// use stridefuse::{Graph, Pairing, bf16};
    ///
    /// let graph = Graph::new();
    /// let q = graph.input::<bf16>("q", (32, "tokens", 128));
    /// let cos = graph.input::<f32>("cos", ("tokens", 64));
    /// let sin = graph.input::<f32>("sin", ("tokens", 64));
    /// graph.output("y", q.rope(cos, sin, Pairing::Half));
    /// graph.check()?;
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn rope(self, cos: Self, sin: Self, rotation: impl Into<Rotation>) -> Self {
        self.apply(Op::Rope(rotation.into()), &[Term::Value(cos), Term::Value(sin)])
    }

    /// [`Self::rope`] with the angles that `rope` gives to the integers `positions`, which
    /// broadcast against every axis but the last.
    ///
    /// ```
    /// use stridefuse::{DType, Graph, Pairing, Rope};
    ///
    /// let graph = Graph::new();
    /// let q = graph.input::<f32>("q", (32, "tokens", 128));
    /// let positions = graph.iota(DType::I64, "tokens") + graph.scalar::<i64>("offset");
    /// graph.output("y", q.rope_at(positions, &Rope::new(Pairing::Half, 500_000.0)));
    /// graph.check()?;
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn rope_at(self, positions: impl Operand<'g>, rope: &Rope) -> Self {
        self.apply(Op::RopeAt(Arc::new(rope.0.clone())), &[positions.term()])
    }
}
