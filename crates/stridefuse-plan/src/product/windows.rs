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
//! A *line* is the taps of a window that differ only along the width. Most lines are one range of the image. A long
//! one of those is not copied: its place is noted, and the microkernel reads it there.
//!
//! All of it works on slices, so no geometry can lead outside the images.

use std::mem::MaybeUninit;
use std::ops::Range;
use stridefuse_lanes::order::SHORTEST_OWN_LINE;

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
#[derive(Clone, Debug, Default)]
pub struct Gather {
    /// Its rows, within the job.
    pub rows: Range<usize>,
    /// Its steps of the inner axis.
    pub steps: Range<usize>,
    /// The elements from one gathered row to the next.
    pub pitch: usize,
}

/// Where [`Windows::gather`] puts a block.
pub struct Gathered<'a, T> {
    /// Its rows, [`Gather::pitch`] apart.
    pub rows: &'a mut [MaybeUninit<T>],
    /// If the windows are [read in place](Windows::are_read_in_place): for each line of the block, and within that for
    /// each row, the element of the images that has its first step in the block, or else [`COPIED`].
    pub places: &'a mut [MaybeUninit<usize>],
}

/// The place of a line that has been copied to its row.
pub const COPIED: usize = usize::MAX;

/// Windows that follow one another along the width.
struct Segment {
    image: usize,
    depth: usize,
    height: usize,
    widths: Range<usize>,
    /// The row of its first window, within the block.
    first_row: usize,
}

/// A gathered row has room for so many more elements, which a short copy may write.
pub(super) const SHORT_RUN: usize = 24;

/// Copies `LENGTH` elements from every `stride`th of `source` to every `pitch`th of `target`, so many `times`. A
/// length that the compiler knows takes no call.
fn copy_runs<T: Copy, const LENGTH: usize>(
    source: &[T],
    stride: usize,
    target: &mut [MaybeUninit<T>],
    pitch: usize,
    times: usize,
) {
    for number in 0..times {
        target[number * pitch..][..LENGTH]
            .write_copy_of_slice(&source[number * stride..][..LENGTH]);
    }
}

/// [`copy_runs`] for any `length`. It may copy up to [`SHORT_RUN`] elements in place of fewer.
fn copy_lines<T: Copy>(
    source: &[T],
    stride: usize,
    target: &mut [MaybeUninit<T>],
    pitch: usize,
    times: usize,
    length: usize,
) {
    let in_last_run = source.len() - (times - 1) * stride;
    match length {
        ..=12 if in_last_run >= 12 => copy_runs::<T, 12>(source, stride, target, pitch, times),
        ..=SHORT_RUN if in_last_run >= SHORT_RUN => {
            copy_runs::<T, SHORT_RUN>(source, stride, target, pitch, times)
        }
        _ => {
            for number in 0..times {
                target[number * pitch..][..length]
                    .write_copy_of_slice(&source[number * stride..][..length]);
            }
        }
    }
}

impl Windows {
    /// The steps of the inner axis in a line.
    #[inline]
    pub fn line_steps(&self) -> usize {
        self.width.taps * self.channels
    }

    /// Whether a line that has no padding is one range of the image.
    fn taps_touch(&self) -> bool {
        self.width.taps == 1 || self.width.dilation == 1 && self.channels == self.pixel_elements
    }

    /// Whether such lines stay where they are.
    #[inline]
    pub fn are_read_in_place(&self) -> bool {
        self.taps_touch() && self.line_steps() >= SHORTEST_OWN_LINE
    }

    /// Fills `block` with what `gather` asks for. Row `r` of the job is window `first_window + r * row_stride`.
    pub fn gather<T: Copy + From<u32>>(
        &self,
        images: &[T],
        first_window: usize,
        row_stride: usize,
        gather: &Gather,
        mut block: Gathered<T>,
    ) {
        let mut row = gather.rows.start;
        while row < gather.rows.end {
            let most = if row_stride == 1 { gather.rows.end - row } else { 1 };
            let segment =
                self.segment(first_window + row * row_stride, most, row - gather.rows.start);
            self.gather_segment(images, &segment, gather, &mut block);
            row += segment.widths.len();
        }
    }

    /// The one that starts with `window`, and has `most` windows at most.
    fn segment(&self, window: usize, most: usize, first_row: usize) -> Segment {
        let first = window % self.width.outputs;
        let line = window / self.width.outputs;
        let plane = line / self.height.outputs;
        Segment {
            image: plane / self.depth.outputs,
            depth: plane % self.depth.outputs,
            height: line % self.height.outputs,
            widths: first..self.width.outputs.min(first + most),
            first_row,
        }
    }

    /// Takes one line of all the segment's windows at a time, since those come from one row of the image.
    fn gather_segment<T: Copy + From<u32>>(
        &self,
        images: &[T],
        segment: &Segment,
        gather: &Gather,
        block: &mut Gathered<T>,
    ) {
        let Gather { rows, steps, pitch } = gather;
        let widths = &segment.widths;
        let line_steps = self.line_steps();
        let whole = self.windows_with_whole_lines();
        let first_whole = whole.start.clamp(widths.start, widths.end);
        let whole = first_whole..whole.end.clamp(first_whole, widths.end);
        let row_of = |window: usize| segment.first_row + window - widths.start;
        let window_apart = self.width.stride * self.pixel_elements;

        let lines = steps.start / line_steps..steps.end.div_ceil(line_steps);
        for (number, line) in lines.enumerate() {
            let line_start = line * line_steps;
            let wanted = steps.start.max(line_start)..steps.end.min(line_start + line_steps);
            let within_line = wanted.start - line_start..wanted.end - line_start;
            let target_of = |window: usize| row_of(window) * pitch + wanted.start - steps.start;
            let image_row = self.image_row(segment, line);
            let whole = if image_row.is_some() { whole.clone() } else { widths.end..widths.end };

            for window in (widths.start..whole.start).chain(whole.end..widths.end) {
                let target = &mut block.rows[target_of(window)..][..wanted.len()];
                match image_row {
                    Some(start) => {
                        self.gather_taps(&images[start..], window, within_line.clone(), target)
                    }
                    None => target.fill(MaybeUninit::new(self.filling.into())),
                }
                if self.are_read_in_place() {
                    block.places[number * rows.len() + row_of(window)].write(COPIED);
                }
            }
            let Some(start) = image_row.filter(|_| !whole.is_empty()) else { continue };
            let first_pixel = self.width.position(whole.start, 0) as usize;
            let first = start + first_pixel * self.pixel_elements + within_line.start;
            if self.are_read_in_place() {
                let places =
                    &mut block.places[number * rows.len() + row_of(whole.start)..][..whole.len()];
                for (place, element) in places.iter_mut().zip((first..).step_by(window_apart)) {
                    place.write(element);
                }
            } else {
                let target = &mut block.rows[target_of(whole.start)..];
                copy_lines(
                    &images[first..],
                    window_apart,
                    target,
                    *pitch,
                    whole.len(),
                    wanted.len(),
                );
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
        let WindowAxis { length, stride, taps, first, .. } = self.width;
        match usize::try_from(length as isize - taps as isize - first) {
            Ok(last_start) if self.taps_touch() => {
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
