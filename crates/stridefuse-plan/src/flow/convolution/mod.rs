//! Convolutions, on channels-last images.
//!
//! | The kind | Becomes |
//! |---|---|
//! | `conv` | One [`correlation`] of the images with a kernel |
//! | [`transposed`] | One for each phase of the strides |
//! | The gradient of the [`weights`] | A product along the windows |
//!
//! A product's result is channels-last, and elementwise ops follow the memory order of their operands. So the next
//! convolution finds its images as it wants them, whatever the order of the axes in the graph.

mod correlation;
mod transposed;
mod weights;

pub use correlation::convolves_by_a_product;

use super::expand::Expander;
use super::products::Weights;
use super::shaped::Shaped;
use crate::product::WindowAxis;
use correlation::Correlation;
use smallvec::SmallVec;
use stridefuse_ir::op::{Convolution, ConvolutionKind};
use stridefuse_ir::{Extents, Result};

type WindowAxes = SmallVec<[WindowAxis; 3]>;

/// The axes of a convolution whose three tensors have these shapes.
fn window_axes(
    op: &Convolution,
    images: &[usize],
    weights: &[usize],
    features: &[usize],
) -> WindowAxes {
    let axis = |axis: usize| WindowAxis {
        length: images[2 + axis],
        outputs: features[2 + axis],
        stride: op.sliding.stride.of(axis),
        taps: weights[2 + axis],
        dilation: op.sliding.dilation.of(axis) as isize,
        first: -(op.sliding.padding.of(axis) as isize),
    };
    (0..images.len() - 2).map(axis).collect()
}

impl Shaped {
    /// The axis at `from` goes to `to`, and the others keep their order.
    fn moved(&self, from: usize, to: usize) -> Result<Self> {
        let mut order: Extents = (0..self.layout.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permute(&order)
    }

    /// `count` indices of an axis from `first`, `step` apart.
    pub(super) fn stepped(
        &self,
        axis: usize,
        first: usize,
        count: usize,
        step: isize,
    ) -> Result<Self> {
        let from_first = self.layout.slice(axis as isize, Some(first as isize), None, step)?;
        Ok(self.with(from_first).narrow(axis, 0, count))
    }
}

impl Expander<'_> {
    /// `second` is the weights, or for [`ConvolutionKind::Weights`] the features.
    pub(super) fn convolution(
        &mut self,
        op: &Convolution,
        first: &Shaped,
        second: Weights,
        shape: &[usize],
    ) -> Result<Shaped> {
        if first.layout.is_empty() || second.value().layout.is_empty() {
            let dtype = self.graph[self.node].dtype.carrier();
            return self.filled(dtype, 0, shape);
        }
        match op.kind {
            ConvolutionKind::Forward => self.features(op, first, second, shape),
            ConvolutionKind::Weights => self.weights(op, first, second.value(), shape),
            _ => self.images(op, first, second.value(), shape),
        }
    }

    /// Makes two axes of `axis`, of which the first counts so many `groups`.
    fn in_groups(&mut self, x: &Shaped, axis: usize, groups: usize) -> Result<Shaped> {
        let mut shape = Extents::from_slice(x.shape());
        shape[axis] /= groups;
        shape.insert(axis, groups);
        self.reshape(x, &shape)
    }

    /// From `[image, channel, pixels..]` to `[image, pixels.., group, channel]`.
    fn channels_last(&mut self, x: &Shaped, groups: usize) -> Result<Shaped> {
        let last = x.layout.rank() - 1;
        self.in_groups(&x.moved(1, last)?, last, groups)
    }

    /// Undoes that.
    fn channels_second(&mut self, x: &Shaped) -> Result<Shaped> {
        let last = x.layout.rank() - 2;
        let mut shape = Extents::from_slice(&x.shape()[..=last]);
        shape[last] *= x.shape()[last + 1];
        self.reshape(x, &shape)?.moved(last, 1)
    }

    fn features(
        &mut self,
        op: &Convolution,
        images: &Shaped,
        weights: Weights,
        shape: &[usize],
    ) -> Result<Shaped> {
        let weights_shape = &self.shapes[self.graph[self.node].operands[1].index()];
        let axes = window_axes(op, images.shape(), weights_shape, shape);
        let kernel = match weights {
            Weights::Plain(weights) => Weights::Plain(self.in_groups(&weights, 0, op.groups)?),
            packed => packed,
        };
        let images = self.channels_last(images, op.groups)?;
        let features =
            self.correlate(Correlation { images, kernel, axes, features: shape[1] / op.groups })?;
        self.channels_second(&features)
    }
}
