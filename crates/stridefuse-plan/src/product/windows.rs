//! The matrix of a convolution's windows, which is never written out.
//!
//! It has a row for each window, and an *entry* for each tap of each channel. With one channel, 3 taps and a padding
//! of 1, every element is in one padded copy of the image, at the *place* of its window plus that of its entry:
//!
//! ```text
//! image  a b c d          matrix  0 a b       places of the windows  0 1 2 3
//! band   0 a b c d 0              a b c       places of the entries  0 1 2
//!                                 b c d
//!                                 c d 0
//! ```
//!
//! [`band`](super::band) makes that copy for a few hundred windows at a time. A microkernel has a pointer to the place
//! of each of its rows, and reads the place of each step from a table.

use super::band::SLAB;
use std::ops::Range;
use stridefuse_lanes::order::WINDOWS_IN_A_BLOCK;

/// One spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    /// The pixels of an image along it.
    pub length: usize,
    /// The windows along it.
    pub outputs: usize,
    /// The pixels from one window to the next.
    pub stride: usize,
    /// The taps of a window.
    pub taps: usize,
    /// The pixels from one tap to the next. In a transposed convolution it is negative.
    pub dilation: isize,
    /// The pixel of the first window's first tap. It is negative in the padding.
    pub first: isize,
}

impl WindowAxis {
    /// One that stands in for an axis which an image lacks.
    pub const SINGLE: Self =
        Self { length: 1, outputs: 1, stride: 1, taps: 1, dilation: 1, first: 0 };

    /// The pixel of a tap, which may be in the padding.
    #[inline]
    pub fn position(&self, window: usize, tap: usize) -> isize {
        self.first + (window * self.stride) as isize + tap as isize * self.dilation
    }

    /// From the lowest pixel that any window has, to the highest.
    #[inline]
    pub fn covered(&self) -> Range<isize> {
        let last_window = self.outputs - 1;
        let last_tap = self.taps - 1;
        let lowest = self.position(0, 0).min(self.position(0, last_tap));
        let highest = self.position(last_window, 0).max(self.position(last_window, last_tap));
        lowest..highest + 1
    }
}

/// Which way the matrix of windows is the `x` of its product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Orientation {
    /// The windows are the rows, and the entries the inner axis.
    WindowsAsRows,
    /// The transpose, for the gradient of the weights. Each [block](WINDOWS_IN_A_BLOCK) of windows is a matrix of
    /// its own, and the rows are numbered on from one to the next.
    WindowsAsSteps,
}

/// The windows of dense, channels-last images. They are numbered as `[image, depth, height, width]`, and their
/// entries as `[channel, depth, height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Windows {
    /// The depth, the height and the width.
    pub axes: [WindowAxis; 3],
    /// Which way they are multiplied.
    pub orientation: Orientation,
    /// Those of one group.
    pub channels: usize,
    /// The elements of a pixel, which are the channels of all groups.
    pub pixel_elements: usize,
    /// The elements from the group's first channel in the first pixel, to its last in the last pixel.
    pub span: usize,
    /// The bits of an element of the padding.
    pub filling: u32,
}

/// A block of a product's `x`.
#[derive(Clone, Debug, Default)]
pub struct Gather {
    /// Its rows, within the job.
    pub rows: Range<usize>,
    /// Its steps of the inner axis.
    pub steps: Range<usize>,
}

/// A block of the matrix of windows.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub windows: Range<usize>,
    pub entries: Range<usize>,
}

impl Windows {
    /// The taps of a window.
    #[inline]
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.taps).product()
    }

    /// If the entries are the rows, how many of those have one slab of a band. To cut them elsewhere copies a slab twice.
    /// Large windows have so many that this does not count.
    pub(super) fn rows_of_a_slab(&self) -> Option<usize> {
        const MOST_TAPS: usize = 16;
        let counts = self.orientation == Orientation::WindowsAsSteps && self.taps() <= MOST_TAPS;
        counts.then(|| SLAB * self.taps())
    }

    /// What a `block` of `x` is, in a job whose first row has the number `first_row`.
    pub(super) fn part(&self, first_row: usize, block: &Gather) -> Part {
        let moved = |range: &Range<usize>, by: usize| range.start + by..range.end + by;
        match self.orientation {
            Orientation::WindowsAsRows => {
                Part { windows: moved(&block.rows, first_row), entries: block.steps.clone() }
            }
            Orientation::WindowsAsSteps => {
                let entries = self.channels * self.taps();
                Part {
                    windows: moved(&block.steps, first_row / entries * WINDOWS_IN_A_BLOCK),
                    entries: moved(&block.rows, first_row % entries),
                }
            }
        }
    }
}
