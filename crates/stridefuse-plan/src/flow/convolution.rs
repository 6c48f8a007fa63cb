//! Convolutions. Each kind becomes one or several *correlations* of channels-last images with a kernel.
//!
//! | The correlation has | It runs as |
//! |---|---|
//! | One channel and a few features in each group | `fma` over shifted views, in the loops of its users |
//! | One tap and every pixel | A plain product |
//! | All else | A product that gathers its [`Windows`] |
//!
//! A product's result is channels-last, and elementwise ops follow the memory order of their operands. So the next
//! convolution finds its images as it wants them, whatever the order of the axes in the graph.

use super::Kind;
use super::expand::Expander;
use super::products::Weights;
use super::shaped::Shaped;
use crate::affine::gcd;
use crate::body::Calc;
use crate::plan::{Home, Reason};
use crate::product::{Factors, Order, Product, WindowAxis, Windows};
use smallvec::SmallVec;
use stridefuse_ir::op::{BinaryOp, Convolution, ConvolutionKind, Pad, Padding};
use stridefuse_ir::{Axis, DType, Extents, Layout, Result};
use stridefuse_lanes::order::SHORTEST_OWN_LINE;

/// With fewer features in a group than this, and one channel, a strip would be mostly empty.
const FEW_FEATURES: usize = 8;
/// So many taps are one run of the sum, unless they are two long lines.
const MOST_UNROLLED_TAPS: usize = 2 * SHORTEST_OWN_LINE;

type WindowAxes = SmallVec<[WindowAxis; 3]>;

/// `result[image, windows.., group, feature]` is the sum over the taps and the channels of
/// `images[image, pixels.., group, channel] * kernel[group, feature, taps.., channel]`.
struct Correlation {
    images: Shaped,
    kernel: Weights,
    axes: WindowAxes,
    /// In each group.
    features: usize,
}

impl Correlation {
    fn groups(&self) -> usize {
        self.images.shape()[1 + self.axes.len()]
    }

    /// In each group.
    fn channels(&self) -> usize {
        self.images.shape()[2 + self.axes.len()]
    }

    fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.taps).product()
    }

    fn result_shape(&self) -> Extents {
        let windows = self.axes.iter().map(|axis| axis.outputs);
        [self.images.shape()[0]]
            .into_iter()
            .chain(windows)
            .chain([self.groups(), self.features])
            .collect()
    }
}

/// Whether a `conv` with weights of this shape runs as a product, and so can have them packed ahead.
pub fn convolves_by_a_product(weights: &[usize], groups: usize) -> bool {
    let taps = weights[2..].iter().product();
    !is_elementwise(weights[1], weights[0] / groups, taps, weights[weights.len() - 1])
}

fn is_elementwise(channels: usize, features: usize, taps: usize, line: usize) -> bool {
    let is_one_run = taps <= MOST_UNROLLED_TAPS && (line < SHORTEST_OWN_LINE || line == taps);
    channels == 1 && features < FEW_FEATURES && is_one_run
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
        let axis = |axis: usize| WindowAxis {
            length: images.shape()[2 + axis],
            outputs: shape[2 + axis],
            stride: op.sliding.stride.of(axis),
            taps: weights_shape[2 + axis],
            dilation: op.sliding.dilation.of(axis),
            first: -(op.sliding.padding.of(axis) as isize),
        };
        let axes = (0..shape.len() - 2).map(axis).collect();
        let kernel = match weights {
            Weights::Plain(weights) => {
                Weights::Plain(self.in_groups(&weights, 0, op.groups)?.moved(2, shape.len())?)
            }
            packed => packed,
        };
        let images = self.channels_last(images, op.groups)?;
        let features =
            self.correlate(Correlation { images, kernel, axes, features: shape[1] / op.groups })?;
        self.channels_second(&features)
    }

    /// The batch takes the place of the channels, and the features that of the kernel. A tap then lies one stride
    /// from the next, and a window one dilation.
    fn weights(
        &mut self,
        op: &Convolution,
        images: &Shaped,
        features: &Shaped,
        shape: &[usize],
    ) -> Result<Shaped> {
        let axis = |axis: usize| WindowAxis {
            length: images.shape()[2 + axis],
            outputs: shape[2 + axis],
            stride: op.sliding.dilation.of(axis),
            taps: features.shape()[2 + axis],
            dilation: op.sliding.stride.of(axis),
            first: -(op.sliding.padding.of(axis) as isize),
        };
        let axes = (0..shape.len() - 2).map(axis).collect();
        // These have `[image, group, channel or feature, spatial..]`.
        let images = self.in_groups(images, 1, op.groups)?;
        let features = self.in_groups(features, 1, op.groups)?;
        let last = shape.len();
        let weights = self.correlate(Correlation {
            images: images.moved(1, last)?.moved(0, last)?,
            kernel: Weights::Plain(features.moved(0, last)?),
            axes,
            features: shape[0] / op.groups,
        })?;
        self.channels_second(&weights)?.moved(1, 0)
    }

    /// A transposed convolution is a correlation of the features for each *phase* of its strides.
    fn images(
        &mut self,
        op: &Convolution,
        features: &Shaped,
        weights: &Shaped,
        shape: &[usize],
    ) -> Result<Shaped> {
        let mut kernel = self.in_groups(weights, 0, op.groups)?.moved(1, shape.len())?;
        if kernel.step(1) > 1 {
            // The phases take the taps backwards, which a transposing copy cannot. From this one they copy whole rows.
            let copy = self.flattened(&kernel.moved(1, shape.len())?);
            self.flow.materialise(copy.prim, Reason::Multiplied);
            kernel = copy.moved(shape.len(), 1)?;
        }
        let mut features = self.channels_last(features, op.groups)?;
        if op.sliding.stride.0.iter().any(|&stride| stride > 1) {
            // All phases share one copy.
            features = self.contiguous(&features);
        }
        let images = self.phases(op, &features, &kernel, WindowAxes::new(), shape)?;
        self.channels_second(&images)
    }

    /// The images in one phase of each of the `axes` so far, and in all phases of the later ones.
    ///
    /// With a stride of 2, 3 taps and no padding, the even pixels get the taps 2 and 0, and the odd ones tap 1:
    ///
    /// ```text
    /// window 0   0 1 2
    /// window 1       0 1 2
    /// pixel      0 1 2 3 4
    /// ```
    fn phases(
        &mut self,
        op: &Convolution,
        features: &Shaped,
        kernel: &Shaped,
        axes: WindowAxes,
        shape: &[usize],
    ) -> Result<Shaped> {
        self.flow.check_steps()?;
        let axis = axes.len();
        if axis == shape.len() - 2 {
            let kernel = Weights::Plain(kernel.clone());
            return self.correlate(Correlation {
                images: features.clone(),
                kernel,
                axes,
                features: shape[1] / op.groups,
            });
        }
        let stride = op.sliding.stride.of(axis);
        let dilation = op.sliding.dilation.of(axis);
        let pixels = shape[2 + axis];
        let taps = kernel.shape()[2 + axis];
        // Every so many taps fall on the same phase.
        let period = stride / gcd(stride as i64, dilation as i64) as usize;
        let mut phase_shape: Extents =
            [shape[0]].into_iter().chain(axes.iter().map(|axis| axis.outputs)).collect();
        phase_shape.extend([pixels.div_ceil(stride), 1]);
        phase_shape
            .extend(shape[3 + axis..].iter().copied().chain([op.groups, shape[1] / op.groups]));

        let mut phases = Vec::new();
        for phase in 0..stride.min(pixels) {
            self.flow.spend(period.min(taps), 0);
            self.flow.check_steps()?;
            let distance = |tap: usize| {
                (phase + op.sliding.padding.of(axis)) as isize - (tap * dilation) as isize
            };
            let Some(last_tap) =
                (0..taps).rev().take(period).find(|&tap| distance(tap) % stride as isize == 0)
            else {
                phases.push(self.filled(self.graph[self.node].dtype.carrier(), 0, &phase_shape)?);
                continue;
            };
            let windows = WindowAxis {
                length: features.shape()[1 + axis],
                outputs: pixels.div_ceil(stride),
                stride: 1,
                taps: last_tap / period + 1,
                dilation: period * dilation / stride,
                first: distance(last_tap) / stride as isize,
            };
            let kernel = kernel.stepped(2 + axis, last_tap, windows.taps, -(period as isize))?;
            let axes = axes.iter().copied().chain([windows]).collect();
            let images = self.phases(op, features, &kernel, axes, shape)?;
            phases.push(self.reshape(&images, &phase_shape)?);
        }
        let side_by_side = self.concat(&Vec::from_iter(&phases), 2 + axis);
        phase_shape.remove(2 + axis);
        phase_shape[1 + axis] *= phases.len();
        Ok(self.reshape(&side_by_side, &phase_shape)?.narrow(1 + axis, 0, pixels))
    }

    fn correlate(&mut self, correlation: Correlation) -> Result<Shaped> {
        let line = correlation.axes[correlation.axes.len() - 1].taps;
        let is_elementwise =
            is_elementwise(correlation.channels(), correlation.features, correlation.taps(), line);
        match &correlation.kernel {
            Weights::Plain(kernel) if is_elementwise => self.add_up_taps(&correlation, kernel),
            Weights::Plain(kernel) if self.dtype(kernel).is_integer() => {
                self.correlate_bytes(&correlation, kernel)
            }
            Weights::Plain(kernel) => {
                let kernel = Weights::Plain(self.kernel_matrices(kernel)?);
                self.multiply_windows(&Correlation { kernel, ..correlation }, Factors::Floats, 0)
            }
            Weights::Packed(_) => self.multiply_windows(&correlation, Factors::Floats, 0),
        }
    }

    /// For a depthwise convolution.
    fn add_up_taps(&mut self, correlation: &Correlation, kernel: &Shaped) -> Result<Shaped> {
        let Correlation { images, axes, features, .. } = correlation;
        let dtype = self.graph[self.node].dtype.carrier();
        let mut padded = images.clone();
        let mut origins = Extents::new();
        for (number, axis) in axes.iter().enumerate() {
            let before = (-axis.first).max(0) as usize;
            let end = axis.position(axis.outputs - 1, axis.taps - 1) + 1;
            let after = (end - axis.length as isize).max(0) as usize;
            let pad =
                Pad { axis: Axis(1 + number as isize), before, after, mode: Padding::Constant };
            let zero = self.constant(self.dtype(images), 0);
            padded = self.pad(&pad, &padded, Some(&zero))?;
            origins.push((axis.first + before as isize) as usize);
        }
        if correlation.taps() > 1 && self.flow.buffer_of(padded.prim).is_none() {
            padded = self.copy(&padded)?;
            self.flow.materialise(padded.prim, Reason::Recomputed);
        }
        // As a table of `[tap, group, feature]`, the weights of neighbouring channels are neighbours.
        let by_tap = self
            .reshape(kernel, &[correlation.groups(), *features, correlation.taps()])?
            .moved(2, 0)?;
        let by_tap = self.flattened(&by_tap);
        self.flow.materialise(by_tap.prim, Reason::Table);

        let zero = self.constant(dtype, 0);
        let mut sum = zero.clone();
        for tap in 0..correlation.taps() {
            let mut shifted = padded.clone();
            let mut rest = tap;
            for (number, axis) in axes.iter().enumerate().rev() {
                let first = origins[number] + rest % axis.taps * axis.dilation;
                shifted = shifted.stepped(1 + number, first, axis.outputs, axis.stride as isize)?;
                rest /= axis.taps;
            }
            let x = self.cast(&shifted, dtype)?;
            let weight = self.cast(&by_tap.narrow(0, tap, 1), dtype)?;
            sum = self.calc(Calc::Fma, dtype, &[&x, &weight, &sum])?;
        }
        self.binary(BinaryOp::Add, &sum, &zero)?.broadcast(&correlation.result_shape())
    }

    /// The kernel in memory as `[group, feature, k]`. A copy keeps the features as its fastest axis if they are that.
    fn kernel_matrices(&mut self, kernel: &Shaped) -> Result<Shaped> {
        let groups = kernel.shape()[0];
        let features = kernel.shape()[1];
        let shape = [groups, features, kernel.layout.len() / groups / features];
        if let Some(layout) = kernel.layout.reshape(&shape)? {
            return self.in_own_order(&kernel.with(layout));
        }
        let keeps_features_last = kernel.step(1) == 1;
        let last = kernel.layout.rank() - 1;
        let copy = self.flattened(&kernel.moved(1, if keeps_features_last { last } else { 1 })?);
        self.flow.materialise(copy.prim, Reason::Multiplied);
        match keeps_features_last {
            true => self.reshape(&copy, &[groups, shape[2], features])?.moved(2, 1),
            false => self.reshape(&copy, &shape),
        }
    }

    /// As a [product of bytes](Self::product_of_words), with four channels to a word.
    fn correlate_bytes(&mut self, correlation: &Correlation, kernel: &Shaped) -> Result<Shaped> {
        let offset = self.sign_offset(&correlation.images, self.dtype(kernel));
        let factors = Factors::Bytes { signed_weights: self.dtype(kernel) == DType::I8 };
        let images = self.words_with_offset(&correlation.images, offset)?;
        let kernel = self.words_with_offset(kernel, 0)?;
        let kernel = self.kernel_matrices(&kernel)?;
        let axes = correlation.axes.clone();
        let in_words = Correlation { images, kernel: Weights::Plain(kernel), axes, ..*correlation };
        let sums = self.multiply_windows(&in_words, factors, offset)?;
        if offset == 0 {
            return Ok(sums);
        }
        let shape = [correlation.groups(), correlation.features];
        let excess = self
            .excess(factors, offset, &in_words.kernel, shape[1])?
            .broadcast(&[shape[0], 1, shape[1]])?;
        let excess = self.reshape(&excess, &shape)?;
        self.binary(BinaryOp::Sub, &sums, &excess)
    }

    /// The kernel is `[group, feature, k]` by now, or packed. The padding has the bits of `filling`.
    fn multiply_windows(
        &mut self,
        correlation: &Correlation,
        factors: Factors,
        filling: u32,
    ) -> Result<Shaped> {
        let Correlation { axes, kernel, features, .. } = correlation;
        let images = self.contiguous(&correlation.images);
        let groups = correlation.groups();
        let channels = correlation.channels();
        let result_shape = correlation.result_shape();
        let rows: usize = result_shape[..=axes.len()].iter().product();
        let matrices = [groups, rows, correlation.taps() * channels];
        let mut product = Product { order: Order::Runs, ..Product::of(factors) };

        let takes_each_pixel = |axis: &WindowAxis| {
            axis.taps == 1
                && axis.first == 0
                && axis.outputs == axis.length
                && (axis.stride == 1 || axis.length == 1)
        };
        let sums = if axes.iter().all(takes_each_pixel) {
            let x = self.reshape(&images, &[rows, groups, channels])?.moved(1, 0)?;
            self.product_with(product, &x, kernel, *features, None)?
        } else {
            let mut from_the_last =
                axes.iter().rev().copied().chain(std::iter::repeat(WindowAxis::SINGLE));
            let mut next_axis = || from_the_last.next().expect("it never ends");
            product.windows = Some(Windows {
                width: next_axis(),
                height: next_axis(),
                depth: next_axis(),
                channels,
                pixel_elements: groups * channels,
                span: images.layout.len() - (groups - 1) * channels,
                filling,
            });
            let x = images.with(Layout::new(
                &matrices,
                &[channels as isize, 0, 0],
                images.layout.offset(),
            )?);
            let counter = Kind::Counter(self.buffer(Home::Nowhere, 0, DType::U8, rows));
            let numbers = self.push(counter, DType::I64, &[rows, 1], []).broadcast(&matrices)?;
            self.product_with(product, &x, kernel, *features, Some(numbers))?
        };
        self.reshape(&sums.moved(0, 1)?, &result_shape)
    }
}
