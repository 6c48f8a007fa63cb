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
use crate::product::{Factors, Order, Orientation, Product, WindowAxis, Windows, strip_columns};
use smallvec::SmallVec;
use stridefuse_ir::op::{BinaryOp, Convolution, ConvolutionKind, Pad, Padding};
use stridefuse_ir::{Axis, DType, Extents, Layout, Result};
use stridefuse_lanes::order::WINDOWS_IN_A_BLOCK;

/// With fewer features in a group than this, and one channel, a strip would be mostly empty.
const FEW_FEATURES: usize = 8;
/// So many taps are one run of the sum, and no large body.
const MOST_UNROLLED_TAPS: usize = 128;

type WindowAxes = SmallVec<[WindowAxis; 3]>;

/// `result[image, windows.., group, feature]` is the sum over the taps and the channels of
/// `images[image, pixels.., group, channel] * kernel[group, feature, channel, taps..]`.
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

/// The `x` of a product that reads windows.
struct WindowMatrices<'a> {
    images: &'a Shaped,
    windows: Windows,
    /// The number of each row, as `[.., group, row, step]`.
    numbers: Shaped,
}

/// Whether a `conv` with weights of this shape runs as a product, and so can have them packed ahead.
pub fn convolves_by_a_product(weights: &[usize], groups: usize) -> bool {
    let taps = weights[2..].iter().product();
    !is_elementwise(weights[1], weights[0] / groups, taps)
}

fn is_elementwise(channels: usize, features: usize, taps: usize) -> bool {
    channels == 1 && features < FEW_FEATURES && taps <= MOST_UNROLLED_TAPS
}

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

/// Those of dense `images`, which are `[image, pixels.., group, channel]`.
fn windows_of(
    images: &Shaped,
    axes: &[WindowAxis],
    orientation: Orientation,
    filling: u32,
) -> Windows {
    let groups = images.shape()[1 + axes.len()];
    let channels = images.shape()[2 + axes.len()];
    let mut all_axes = [WindowAxis::SINGLE; 3];
    all_axes[3 - axes.len()..].copy_from_slice(axes);
    Windows {
        axes: all_axes,
        orientation,
        channels,
        pixel_elements: groups * channels,
        span: images.layout.len() - (groups - 1) * channels,
        filling,
    }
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

    /// The transposed matrix of the windows, by that of the features. It is read from the same memory as in the other two
    /// kinds.
    fn weights(
        &mut self,
        op: &Convolution,
        images: &Shaped,
        features: &Shaped,
        shape: &[usize],
    ) -> Result<Shaped> {
        if self.dtype(images).is_integer() {
            // Four windows are no word in memory. An `f64` holds the sum of 2^37 products of bytes exactly.
            let images = self.cast(images, DType::F64)?;
            let features = self.cast(features, DType::F64)?;
            let sums = self.weights(op, &images, &features, shape)?;
            let sums = self.cast(&sums, DType::I64)?;
            return self.cast(&sums, DType::I32);
        }
        let axes = window_axes(op, images.shape(), shape, features.shape());
        let images = self.channels_last(images, op.groups)?;
        let images = self.contiguous(&images);
        let windows = windows_of(&images, &axes, Orientation::WindowsAsSteps, 0);
        let features = self.channels_last(features, op.groups)?;
        let features = self.contiguous(&features);
        let entries = windows.channels * windows.taps();
        let columns = shape[0] / op.groups;
        let all = features.layout.len() / shape[0];
        let features = self.reshape(&features, &[all, op.groups, columns])?;

        let whole = all / WINDOWS_IN_A_BLOCK * WINDOWS_IN_A_BLOCK;
        let row_numbers = self.row_numbers(&[all.div_ceil(WINDOWS_IN_A_BLOCK), 1, entries, 1]);
        let mut results = Vec::new();
        for range in [0..whole, whole..all].into_iter().filter(|range| !range.is_empty()) {
            let steps = range.len().min(WINDOWS_IN_A_BLOCK);
            let blocks = range.len() / steps;
            let in_range = features.narrow(0, range.start, range.len());
            let in_blocks = self.reshape(&in_range, &[blocks, steps, op.groups, columns])?;
            let numbers = row_numbers.narrow(0, range.start / WINDOWS_IN_A_BLOCK, blocks);
            let x = WindowMatrices {
                images: &images,
                windows,
                numbers: numbers.broadcast(&[blocks, op.groups, entries, steps])?,
            };
            let features = match op.groups == 1
                && self.strip_of(&features, columns) == Some(columns)
            {
                true => Weights::Packed(self.reshape(&in_blocks, &[blocks, 1, 1, steps, columns])?),
                false => Weights::Plain(in_blocks.moved(1, 3)?),
            };
            results.push(self.multiply_window_matrices(x, Factors::Floats, &features, columns)?);
        }
        let sums = self.add_up_blocks(&results)?;
        self.flow.materialise(sums.prim, Reason::Multiplied);
        // In memory at once, so that the sums of all layers need not wait for the end of the call.
        let gradient = self.contiguous(&sums.moved(2, 1)?);
        self.reshape(&gradient, shape)
    }

    /// A transposed convolution is a correlation of the features for each *phase* of its strides.
    fn images(
        &mut self,
        op: &Convolution,
        features: &Shaped,
        weights: &Shaped,
        shape: &[usize],
    ) -> Result<Shaped> {
        let mut kernel = self.in_groups(weights, 0, op.groups)?.moved(2, 1)?;
        let has_phases = op.sliding.stride.0.iter().any(|&stride| stride > 1);
        if kernel.step(1) > 1 && has_phases {
            // From this copy, the phases take whole rows.
            let copy = self.flattened(&kernel.moved(1, shape.len())?);
            self.flow.materialise(copy.prim, Reason::Multiplied);
            kernel = copy.moved(shape.len(), 1)?;
        }
        let mut features = self.channels_last(features, op.groups)?;
        if has_phases {
            // All phases share one copy.
            features = self.contiguous(&features);
        }
        let images = self.phases(op, &features, &kernel, WindowAxes::new(), shape)?;
        self.channels_second(&images)
    }

    /// The images in one phase of each of the `axes` so far, and in all phases of the later ones.
    ///
    /// With a stride of 2, 3 taps and no padding, the even pixels get the taps 0 and 2, and the odd ones tap 1:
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
        let taps = kernel.shape()[3 + axis];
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
            let Some(first_tap) =
                (0..taps).take(period).find(|&tap| distance(tap) % stride as isize == 0)
            else {
                phases.push(self.filled(self.graph[self.node].dtype.carrier(), 0, &phase_shape)?);
                continue;
            };
            let windows = WindowAxis {
                length: features.shape()[1 + axis],
                outputs: pixels.div_ceil(stride),
                stride: 1,
                taps: (taps - first_tap).div_ceil(period),
                dilation: -((period * dilation / stride) as isize),
                first: distance(first_tap) / stride as isize,
            };
            let kernel = kernel.stepped(3 + axis, first_tap, windows.taps, period as isize)?;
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
        let is_elementwise =
            is_elementwise(correlation.channels(), correlation.features, correlation.taps());
        match &correlation.kernel {
            Weights::Plain(kernel) if is_elementwise => self.add_up_taps(&correlation, kernel),
            Weights::Plain(kernel) if self.dtype(kernel).is_integer() => {
                self.correlate_bytes(&correlation, kernel)
            }
            Weights::Plain(kernel) => {
                let kernel = match self.kernel_in_strips(kernel)? {
                    Some(strips) => Weights::Packed(strips),
                    None => Weights::Plain(self.kernel_matrices(kernel)?),
                };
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
        let mut paddings = Extents::new();
        for (number, axis) in axes.iter().enumerate() {
            let covered = axis.covered();
            let before = (-covered.start).max(0) as usize;
            let after = (covered.end - axis.length as isize).max(0) as usize;
            let pad =
                Pad { axis: Axis(1 + number as isize), before, after, mode: Padding::Constant };
            let zero = self.constant(self.dtype(images), 0);
            padded = self.pad(&pad, &padded, Some(&zero))?;
            paddings.push(before);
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
                let first =
                    paddings[number].wrapping_add_signed(axis.position(0, rest % axis.taps));
                shifted = shifted.stepped(1 + number, first, axis.outputs, axis.stride as isize)?;
                rest /= axis.taps;
            }
            let x = self.cast(&shifted, dtype)?;
            let weight = self.cast(&by_tap.narrow(0, tap, 1), dtype)?;
            sum = self.calc(Calc::Fma, dtype, &[&x, &weight, &sum])?;
        }
        self.binary(BinaryOp::Add, &sum, &zero)?.broadcast(&correlation.result_shape())
    }

    /// The columns in a strip of such `weights`, if their `columns` are whole strips.
    fn strip_of(&self, weights: &Shaped, columns: usize) -> Option<usize> {
        let strip = strip_columns(&self.flow.machine, self.dtype(weights).size(), columns, None);
        columns.is_multiple_of(strip).then_some(strip)
    }

    /// A kernel that has to be copied anyway may as well be packed on the way.
    fn kernel_in_strips(&mut self, kernel: &Shaped) -> Result<Option<Shaped>> {
        let groups = kernel.shape()[0];
        let features = kernel.shape()[1];
        let entries = kernel.layout.len() / groups / features;
        let is_a_matrix = kernel.layout.reshape(&[groups, features, entries])?.is_some();
        let Some(strip) = self.strip_of(kernel, features).filter(|_| !is_a_matrix) else {
            return Ok(None);
        };
        let by_strip = self.in_groups(kernel, 1, features / strip)?;
        let strips = self.contiguous(&by_strip.moved(2, kernel.layout.rank())?);
        self.reshape(&strips, &[groups, features / strip, entries, strip]).map(Some)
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
        let last = kernel.layout.rank() - 1;
        let kernel = self.words_with_offset(&kernel.moved(2, last)?, 0)?;
        let kernel = self.kernel_matrices(&kernel.moved(last, 2)?)?;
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

        let takes_each_pixel = |axis: &WindowAxis| {
            axis.taps == 1
                && axis.first == 0
                && axis.outputs == axis.length
                && (axis.stride == 1 || axis.length == 1)
        };
        let sums = if axes.iter().all(takes_each_pixel) {
            let x = self.reshape(&images, &[rows, groups, channels])?.moved(1, 0)?;
            let product = Product { order: Order::Runs, ..Product::of(factors) };
            self.product_with(product, &x, kernel, *features, None)?
        } else {
            let x = WindowMatrices {
                images: &images,
                windows: windows_of(&images, axes, Orientation::WindowsAsRows, filling),
                numbers: self.row_numbers(&[rows, 1]).broadcast(&matrices)?,
            };
            self.multiply_window_matrices(x, factors, kernel, *features)?
        };
        self.reshape(&sums.moved(0, 1)?, &result_shape)
    }

    /// 0, 1, 2 and so on, in no memory.
    fn row_numbers(&mut self, shape: &[usize]) -> Shaped {
        let counter = self.buffer(Home::Nowhere, 0, DType::U8, shape.iter().product());
        self.push(Kind::Counter(counter), DType::I64, shape, [])
    }

    fn multiply_window_matrices(
        &mut self,
        WindowMatrices { images, windows, numbers }: WindowMatrices,
        factors: Factors,
        weights: &Weights,
        columns: usize,
    ) -> Result<Shaped> {
        // The pointer to the images moves only from one group to the next.
        let rank = numbers.layout.rank();
        let mut strides = vec![0; rank];
        strides[rank - 3] = windows.channels as isize;
        let x = images.with(Layout::new(numbers.shape(), &strides, images.layout.offset())?);
        let product =
            Product { order: Order::Runs, windows: Some(windows), ..Product::of(factors) };
        self.product_with(product, &x, weights, columns, Some(numbers))
    }
}
