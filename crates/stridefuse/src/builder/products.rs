//! Matrix products, and weights in blocks.

use super::Value;
use super::operand::Term;
use crate::BlockFormat;
use stridefuse_ir::Op;
use stridefuse_ir::op::Composite;

/// Products. A row's result is the same bits alone or in any batch, on any layout, thread count and CPU.
impl<'g> Value<'g> {
    /// NumPy's `matmul`: batch axes broadcast, and an operand may be a vector.
    ///
    /// Floats of one dtype give that dtype, `f32` beside `f16` or `bf16` gives `f32`, and `i8` and `u8`
    /// in any pair give `i32`. Weights are read where they lie, so a transpose costs nothing.
    ///
    /// ```
    /// use stridefuse::{Graph, View};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input::<f32>("x", ("tokens", 2));
    /// let weight = graph.input::<f32>("weight", (3, 2));
    /// graph.output("y", x.matmul(weight.transpose(0, 1)).relu());
    ///
    /// let weight = [1.0f32, 0.0, 1.0, 1.0, 0.0, -1.0];
    /// let inputs = [View::new(&[2.0f32, 3.0], &[1, 2])?, View::new(&weight, &[3, 2])?];
    /// assert_eq!(graph.compile()?.eval(&inputs)?[0].as_slice::<f32>()?, [2.0, 5.0, 0.0]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.apply(Op::Matmul, &[Term::Value(other)])
    }

    /// The `f32` values of the whole GGUF blocks that the last axis of these `u8` holds.
    #[track_caller]
    pub fn dequantize(self, format: BlockFormat) -> Self {
        self.apply(Op::Composite(Composite::Dequantize(format)), &[])
    }

    /// This `f32[.., in]` times the transpose of `blocks.dequantize(format)`, which is `[out, in]`.
    ///
    /// Each run of 32 elements is first rounded to 8 bits with a scale of its own, so that the
    /// products are of integers. That is several times as fast as [`Self::matmul`] on the same blocks.
    #[track_caller]
    pub fn quantized_linear(self, blocks: Self, format: BlockFormat) -> Self {
        self.apply(Op::QuantizedLinear(format), &[Term::Value(blocks)])
    }
}
