//! Slides a kernel over channels-last images.
//!
//! | The correlation has | It runs as |
//! |---|---|
//! | One channel and a few features in each group | `fma` over shifted views, in the loops of its users |
//! | One tap and every pixel | A plain product |
//! | All else | A product that reads its [`Windows`] |

use super::WindowAxes;
use crate::body::Calc;
use crate::flow::expand::Expander;
use crate::flow::products::Weights;
use crate::flow::shaped::Shaped;
use crate::plan::Reason;
use crate::product::{Factors, Order, Orientation, Product, WindowAxis, Windows, strip_columns};
use stridefuse_ir::op::{BinaryOp, Pad, Padding};
use stridefuse_ir::{Axis, DType, Extents, Layout, Result};

/// With fewer features in a group than this, and one channel, a strip would be mostly empty.
const FEW_FEATURES: usize = 8;
/// So many taps are one run of the sum, and no large body.
const MOST_UNROLLED_TAPS: usize = 128;

/// `result[image, windows.., group, feature]` is the sum over the taps and the channels of
/// `images[image, pixels.., group, channel] * kernel[group, feature, channel, taps..]`.
pub(super) struct Correlation {
    pub images: Shaped,
    pub kernel: Weights,
    pub axes: WindowAxes,
    /// In each group.
    pub features: usize,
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
pub(super) struct WindowMatrices<'a> {
    pub images: &'a Shaped,
    pub windows: Windows,
    /// The number of each row, as `[.., group, row, step]`.
    pub numbers: Shaped,
}

/// Whether a `conv` with weights of this shape runs as a product, and so can have them packed ahead.
pub fn convolves_by_a_product(weights: &[usize], groups: usize) -> bool {
    let taps = weights[2..].iter().product();
    !is_elementwise(weights[1], weights[0] / groups, taps)
}

fn is_elementwise(channels: usize, features: usize, taps: usize) -> bool {
    channels == 1 && features < FEW_FEATURES && taps <= MOST_UNROLLED_TAPS
}

/// Those of dense `images`, which are `[image, pixels.., group, channel]`.
pub(super) fn windows_of(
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

impl Expander<'_> {
    pub(super) fn correlate(&mut self, correlation: Correlation) -> Result<Shaped> {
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
    pub(super) fn strip_of(&self, weights: &Shaped, columns: usize) -> Option<usize> {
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
                numbers: self.counter(DType::I64, &[rows, 1]).broadcast(&matrices)?,
            };
            self.multiply_window_matrices(x, factors, kernel, *features)?
        };
        self.reshape(&sums.moved(0, 1)?, &result_shape)
    }

    pub(super) fn multiply_window_matrices(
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
