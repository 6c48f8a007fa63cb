//! The gradient of a convolution's weights: the transposed matrix of the windows, by that of the features.
//!
//! Both are read from channels-last memory, as in the other kinds. The windows go in blocks, whose products are
//! a batch that threads can share however small the weights are.

use super::correlation::{WindowMatrices, windows_of};
use super::window_axes;
use crate::flow::expand::Expander;
use crate::flow::products::Weights;
use crate::flow::shaped::Shaped;
use crate::plan::Reason;
use crate::product::{Factors, Orientation, Windows};
use stridefuse_ir::op::Convolution;
use stridefuse_ir::{DType, Layout, Result};
use stridefuse_lanes::order::WINDOWS_IN_A_BLOCK;
use stridefuse_lanes::{Machine, SHORTEST_STRIP};

/// How many `groups` of so many `features` go as one, so that they fill a vector.
fn groups_at_once(groups: usize, features: usize, machine: &Machine) -> usize {
    let lanes = SHORTEST_STRIP.max(machine.vector_bytes / size_of::<f32>());
    (1..=lanes / features).rfind(|&some| groups.is_multiple_of(some)).unwrap_or(1)
}

impl Expander<'_> {
    pub(super) fn weights(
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
        let at_once = groups_at_once(op.groups, shape[0] / op.groups, &self.flow.machine);
        let groups = op.groups / at_once;
        let images = self.channels_last(images, groups)?;
        let images = self.contiguous(&images);
        let windows = windows_of(&images, &axes, Orientation::WindowsAsSteps, 0);
        let features = self.channels_last(features, groups)?;
        let features = self.contiguous(&features);
        let matrices = [features.layout.len() / shape[0], groups, shape[0] / groups];
        let features = self.reshape(&features, &matrices)?;

        let sums = self.sums_over_windows(&images, windows, &features)?;
        self.flow.materialise(sums.prim, Reason::Reduction);
        let own_sums = within_each_group(&sums, at_once)?;
        // In memory at once, so that the sums of all layers need not wait for the end of the call.
        let gradient = self.flattened(&own_sums);
        self.flow.materialise(gradient.prim, Reason::Transposed);
        self.reshape(&gradient, shape)
    }

    /// From `features` that are `[window, group, feature]`, to `[group, entry, feature]`.
    fn sums_over_windows(
        &mut self,
        images: &Shaped,
        windows: Windows,
        features: &Shaped,
    ) -> Result<Shaped> {
        let &[count, groups, columns] = features.shape() else { unreachable!("it has three axes") };
        let entries = windows.channels * windows.taps();
        let is_one_strip = groups == 1 && self.strip_of(features, columns) == Some(columns);
        let row_numbers =
            self.counter(DType::I64, &[count.div_ceil(WINDOWS_IN_A_BLOCK), 1, entries, 1]);
        let whole = count / WINDOWS_IN_A_BLOCK * WINDOWS_IN_A_BLOCK;
        let mut results = Vec::new();
        for range in [0..whole, whole..count].into_iter().filter(|range| !range.is_empty()) {
            let steps = range.len().min(WINDOWS_IN_A_BLOCK);
            let blocks = range.len() / steps;
            let numbers = row_numbers.narrow(0, range.start / WINDOWS_IN_A_BLOCK, blocks);
            let numbers = numbers.broadcast(&[blocks, groups, entries, steps])?;
            let in_range = features.narrow(0, range.start, range.len());
            let weights = if is_one_strip {
                Weights::Packed(self.reshape(&in_range, &[blocks, 1, 1, steps, columns])?)
            } else {
                let in_blocks = self.reshape(&in_range, &[blocks, steps, groups, columns])?;
                Weights::Plain(in_blocks.moved(1, 3)?)
            };
            let x = WindowMatrices { images, windows, numbers };
            results.push(self.multiply_window_matrices(x, Factors::Floats, &weights, columns)?);
        }
        self.add_up_blocks(&results)
    }
}

/// Groups that go `at_once` have also met each other's features. This leaves those `sums` out, and gives
/// `[groups / at_once, at_once, feature, entry]`. For two groups:
///
/// ```text
///             features 0   features 1
/// entries 0   wanted       .
/// entries 1   .            wanted
/// ```
fn within_each_group(sums: &Shaped, at_once: usize) -> Result<Shaped> {
    let entries = sums.shape()[1] / at_once;
    let features = sums.shape()[2] / at_once;
    let &[outer, entry, feature] = sums.layout.strides() else { unreachable!("it has three axes") };
    let diagonal = entries as isize * entry + features as isize * feature;
    let shape = [sums.shape()[0], at_once, features, entries];
    Ok(sums.with(Layout::new(&shape, &[outer, diagonal, feature, entry], sums.layout.offset())?))
}
