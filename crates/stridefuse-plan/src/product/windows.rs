//! The rows of a convolution's `x`, which are gathered a few at a time and never held whole.
//!
//! The images are channels-last. A row has one *tap* for each position of the kernel, and a tap has the
//! channels of one pixel. With one channel, 3 taps and a padding of 1:
//!
//! ```text
//! image  a b c d        rows  0 a b
//!                             a b c
//!                             b c d
//!                             c d 0
//! ```
//!
//! All of it works on slices, so no geometry can lead outside the images.

use std::mem::MaybeUninit;
use std::ops::Range;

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
    /// The pixels from one tap to the next.
    pub dilation: usize,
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
        self.first + (window * self.stride + tap * self.dilation) as isize
    }

    /// The same, unless it is in the padding.
    #[inline]
    fn pixel(&self, window: usize, tap: usize) -> Option<usize> {
        usize::try_from(self.position(window, tap)).ok().filter(|&pixel| pixel < self.length)
    }
}

/// The windows of dense images. Rows are numbered as `[image, depth, height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Windows {
    /// The slowest axis.
    pub depth: WindowAxis,
    /// The next.
    pub height: WindowAxis,
    /// The fastest axis.
    pub width: WindowAxis,
    /// The elements of a tap, which are the channels of one group.
    pub channels: usize,
    /// The elements of a pixel, which are the channels of all groups.
    pub pixel_elements: usize,
    /// The elements from the group's first channel in the first pixel, to its last in the last pixel.
    pub span: usize,
    /// The bits of an element of the padding.
    pub filling: u32,
}

/// A block of `x` to gather.
#[derive(Clone, Debug)]
pub struct Gather {
    /// Its rows, within the job.
    pub rows: Range<usize>,
    /// Its steps of the inner axis.
    pub steps: Range<usize>,
    /// The elements from one gathered row to the next.
    pub pitch: usize,
}

/// Windows that follow one another along the width.
struct Segment {
    image: usize,
    depth: usize,
    height: usize,
    widths: Range<usize>,
}

/// A gathered row has room for so many more elements, which a short copy may write.
pub(super) const SHORT_RUN: usize = 24;

/// Copies the first `length` elements, and perhaps some more. A length that the compiler knows takes no call.
#[inline]
fn copy_run<T: Copy>(source: &[T], target: &mut [MaybeUninit<T>], length: usize) {
    match length {
        ..=12 if source.len() >= 12 => target[..12].write_copy_of_slice(&source[..12]),
        ..=SHORT_RUN if source.len() >= SHORT_RUN => {
            target[..SHORT_RUN].write_copy_of_slice(&source[..SHORT_RUN])
        }
        _ => target[..length].write_copy_of_slice(&source[..length]),
    };
}

impl Windows {
    /// Fills `block` with what `gather` asks for. Row `r` of the job is window `first_window + r * row_stride`.
    pub fn gather<T: Copy + From<u32>>(
        &self,
        images: &[T],
        first_window: usize,
        row_stride: usize,
        gather: &Gather,
        block: &mut [MaybeUninit<T>],
    ) {
        let mut row = gather.rows.start;
        while row < gather.rows.end {
            let most = if row_stride == 1 { gather.rows.end - row } else { 1 };
            let segment = self.segment(first_window + row * row_stride, most);
            let rows = &mut block[(row - gather.rows.start) * gather.pitch..];
            self.gather_segment(images, &segment, gather, rows);
            row += segment.widths.len();
        }
    }

    /// The one that starts with `window`, and has `most` windows at most.
    fn segment(&self, window: usize, most: usize) -> Segment {
        let first = window % self.width.outputs;
        let line = window / self.width.outputs;
        let plane = line / self.height.outputs;
        Segment {
            image: plane / self.depth.outputs,
            depth: plane % self.depth.outputs,
            height: line % self.height.outputs,
            widths: first..self.width.outputs.min(first + most),
        }
    }

    /// A *line* is the taps of a window that differ only along the width. This takes one line of all the
    /// segment's windows at a time, since those come from one row of the image.
    fn gather_segment<T: Copy + From<u32>>(
        &self,
        images: &[T],
        segment: &Segment,
        Gather { steps, pitch, .. }: &Gather,
        rows: &mut [MaybeUninit<T>],
    ) {
        let line_steps = self.width.taps * self.channels;
        let whole_lines = self.windows_with_whole_lines();
        for line in steps.start / line_steps..steps.end.div_ceil(line_steps) {
            let line_start = line * line_steps;
            let wanted = steps.start.max(line_start)..steps.end.min(line_start + line_steps);
            let within_line = wanted.start - line_start..wanted.end - line_start;
            let image_row = self.image_row(segment, line).map(|start| &images[start..]);
            for (number, window) in segment.widths.clone().enumerate() {
                let target = &mut rows[number * pitch + wanted.start - steps.start..];
                match image_row {
                    Some(pixels) if whole_lines.contains(&window) => {
                        let first = self.width.position(window, 0) as usize * self.channels;
                        copy_run(&pixels[first + within_line.start..], target, wanted.len());
                    }
                    Some(pixels) => self.gather_taps(
                        pixels,
                        window,
                        within_line.clone(),
                        &mut target[..wanted.len()],
                    ),
                    None => target[..wanted.len()].fill(MaybeUninit::new(self.filling.into())),
                }
            }
        }
    }

    /// Where the row of the image starts that a `line` of the segment lies in, unless that is padding.
    fn image_row(&self, segment: &Segment, line: usize) -> Option<usize> {
        let depth = self.depth.pixel(segment.depth, line / self.height.taps)?;
        let height = self.height.pixel(segment.height, line % self.height.taps)?;
        let row = (segment.image * self.depth.length + depth) * self.height.length + height;
        Some(row * self.width.length * self.pixel_elements)
    }

    /// Those along the width whose lines are each one run of the image.
    fn windows_with_whole_lines(&self) -> Range<usize> {
        let WindowAxis { length, stride, taps, dilation, first, .. } = self.width;
        let taps_touch = dilation == 1 && self.channels == self.pixel_elements;
        match usize::try_from(length as isize - taps as isize - first) {
            Ok(last_start) if taps_touch => {
                ((-first).max(0) as usize).div_ceil(stride)..last_start / stride + 1
            }
            _ => 0..0,
        }
    }

    /// Gathers those `steps` of a line of the `window` with this number along the width.
    fn gather_taps<T: Copy + From<u32>>(
        &self,
        pixels: &[T],
        window: usize,
        steps: Range<usize>,
        mut target: &mut [MaybeUninit<T>],
    ) {
        let Self { width, channels, pixel_elements, .. } = self;
        for tap in steps.start / channels..steps.end.div_ceil(*channels) {
            let first_channel = steps.start.saturating_sub(tap * channels);
            let (of_tap, rest) = target.split_at_mut(target.len().min(channels - first_channel));
            match width.pixel(window, tap) {
                Some(pixel) => {
                    let source = &pixels[pixel * pixel_elements + first_channel..][..of_tap.len()];
                    of_tap.write_copy_of_slice(source);
                }
                None => of_tap.fill(MaybeUninit::new(self.filling.into())),
            }
            target = rest;
        }
    }
}
