//! The padded copy of the pixels that a block of [windows](super::windows) has.
//!
//! Think of all images, with their padding, as one long line of pixels. A *band* is the stretch of it from the first
//! pixel of a block's first window to the last pixel of its last.
//!
//! That stretch has much that the block does not need if the images are wide, or the taps or the windows are far
//! apart. Then each tap along an axis gets a line of its own, which is a *sheet*. For 3 taps with a dilation of 3:
//!
//! | The taps | Sheets | Places of 2 windows | Places of the taps |
//! |---|---|---|---|
//! | Share pixels | `a b c d e f g h` | 0 1 | 0 3 6 |
//! | Have a sheet each | `a b`, `d e`, `g h` | 0 1 | 0 2 4 |
//!
//! In memory a band is `[slab, sheet, pixel, channel]`. A *slab* has 16 channels, so that neighbouring pixels are
//! neighbouring cache lines however many channels an image has.
//!
//! All of it works on slices, so no geometry can lead outside the images.

#[cfg(test)]
mod tests;

use super::windows::Part;
use super::{Gather, Orientation, WindowAxis, Windows};
use std::ops::Range;

/// The channels in a slab.
pub(super) const SLAB: usize = 16;

const DEPTH: usize = 0;
const HEIGHT: usize = 1;
const WIDTH: usize = 2;

/// How the bands of a product are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Band {
    /// For each axis, whether its taps share pixels.
    shares_pixels: [bool; 3],
    /// The room for each sheet.
    sheet_pixels: usize,
    /// The most slabs in a block.
    slabs: usize,
}

/// Where [`Band::gather`] puts a block.
pub struct Gathered<'a, T> {
    /// The band.
    pub band: &'a mut [T],
    /// An element of its padding.
    pub filling: T,
    /// The place of each row, in elements.
    pub row_places: &'a mut [usize],
    /// That of each step.
    pub step_places: &'a mut [usize],
}

/// One axis of the line of pixels.
#[derive(Clone, Copy)]
struct LaidAxis {
    /// The pixels that the line has along it.
    extent: usize,
    /// How many of those are from one window to the next.
    window_step: usize,
    /// How many a window has after its lowest.
    reach: usize,
    sheets: usize,
    /// The pixel of the image that is its first, in the first sheet.
    origin: isize,
    /// The pixels of the image from one of its own to the next.
    image_step: usize,
}

impl LaidAxis {
    fn new(axis: &WindowAxis, shares_pixels: bool) -> Self {
        let covered = axis.covered();
        match shares_pixels {
            true => Self {
                extent: covered.len(),
                window_step: axis.stride,
                reach: (axis.taps - 1) * axis.dilation.unsigned_abs(),
                sheets: 1,
                origin: covered.start,
                image_step: 1,
            },
            false => Self {
                extent: axis.outputs,
                window_step: 1,
                reach: 0,
                sheets: axis.taps,
                origin: axis.first,
                image_step: axis.stride,
            },
        }
    }
}

/// The line of pixels.
struct Line<'a> {
    windows: &'a Windows,
    axes: [LaidAxis; 3],
}

/// A position along the three axes of an image.
#[derive(Clone, Copy)]
struct Position {
    image: usize,
    along: [usize; 3],
}

impl Position {
    /// The one with this `number`, among images of these `extents`.
    #[inline]
    fn numbered(number: usize, extents: [usize; 3]) -> Self {
        let row = number / extents[WIDTH];
        let plane = row / extents[HEIGHT];
        let along = [plane % extents[DEPTH], row % extents[HEIGHT], number % extents[WIDTH]];
        Self { image: plane / extents[DEPTH], along }
    }

    /// Undoes that.
    #[inline]
    fn number(self, extents: [usize; 3]) -> usize {
        (0..3).fold(self.image, |number, axis| number * extents[axis] + self.along[axis])
    }

    /// Goes to the start of the next row.
    #[inline]
    fn next_row(&mut self, extents: [usize; 3]) {
        self.along[WIDTH] = 0;
        for axis in [HEIGHT, DEPTH] {
            self.along[axis] += 1;
            if self.along[axis] < extents[axis] {
                return;
            }
            self.along[axis] = 0;
        }
        self.image += 1;
    }
}

impl<'a> Line<'a> {
    fn new(windows: &'a Windows, shares_pixels: [bool; 3]) -> Self {
        let laid = |axis: usize| LaidAxis::new(&windows.axes[axis], shares_pixels[axis]);
        Self { windows, axes: std::array::from_fn(laid) }
    }

    fn extents(&self) -> [usize; 3] {
        self.axes.map(|axis| axis.extent)
    }

    fn outputs(&self) -> [usize; 3] {
        self.windows.axes.map(|axis| axis.outputs)
    }

    fn sheets(&self) -> usize {
        self.axes.iter().map(|axis| axis.sheets).product()
    }

    /// The lowest pixel of a `window`.
    fn corner(&self, window: Position) -> usize {
        let along = std::array::from_fn(|axis| window.along[axis] * self.axes[axis].window_step);
        Position { along, ..window }.number(self.extents())
    }

    /// The pixels that these `windows` need.
    fn stretch(&self, windows: &Range<usize>) -> Range<usize> {
        let corner = |window: usize| self.corner(Position::numbered(window, self.outputs()));
        let reach = Position { image: 0, along: self.axes.map(|axis| axis.reach) };
        corner(windows.start)..corner(windows.end - 1) + reach.number(self.extents()) + 1
    }

    /// No stretch of so many `windows` is longer than this. From one window to the next it grows by a step along the
    /// width. At the end of a row, of a plane or of an image, it grows by a gap too.
    ///
    /// For rows of 32 windows in 34 pixels and 3 by 3 taps, 100 windows take at most 1 + 99 steps + 4 gaps of 2 + a reach
    /// of 70, and a gap of 68 for the next image. Floats keep a layout that would be absurdly large from overflowing.
    fn longest_stretch(&self, windows: usize) -> usize {
        let mut pixels = 1.0;
        // Those of the line, and the windows, in one index of the axis.
        let mut pitch = 1.0;
        let mut windows_within = 1;
        // From the first of those windows to the last.
        let mut distance_within = 0.0;
        let mut step_so_far: f64 = 0.0;
        let whole_images = LaidAxis::new(&WindowAxis::SINGLE, true);
        let axes = self.axes.iter().zip(self.outputs()).rev();
        for (axis, outputs) in axes.chain([(&whole_images, usize::MAX)]) {
            let apart = axis.window_step as f64 * pitch;
            if outputs > 1 {
                let step = step_so_far.max(apart - distance_within);
                pixels += (windows - 1).div_ceil(windows_within) as f64 * (step - step_so_far);
                step_so_far = step;
            }
            pixels += axis.reach as f64 * pitch;
            distance_within += (outputs - 1) as f64 * apart;
            windows_within = windows_within.saturating_mul(outputs);
            pitch *= axis.extent as f64;
        }
        pixels as usize
    }
}

impl Band {
    /// The smallest layout for blocks of so many windows and entries.
    pub(super) fn smallest(windows: &Windows, most_windows: usize, most_entries: usize) -> Self {
        // A single window would not show that the windows are far apart, and the line too long to be numbered.
        let layouts = Self::layouts(windows, most_windows.max(2), most_entries);
        layouts.min_by_key(|band| band.elements(windows)).expect("there are eight")
    }

    fn layouts(
        windows: &Windows,
        most_windows: usize,
        most_entries: usize,
    ) -> impl Iterator<Item = Self> {
        let most_channels = (most_entries - 1).div_ceil(windows.taps()) + 1;
        let slabs = ((most_channels - 1).div_ceil(SLAB) + 1).min(windows.channels.div_ceil(SLAB));
        (0..8).map(move |choices: u8| {
            let shares_pixels = [4, 2, 1].map(|bit| choices & bit == 0);
            let longest = Line::new(windows, shares_pixels).longest_stretch(most_windows);
            // An odd number spreads the sheets over the sets of L1.
            Self { shares_pixels, sheet_pixels: longest | 1, slabs }
        })
    }

    /// The room that it needs.
    pub fn elements(&self, windows: &Windows) -> usize {
        let sheets = Line::new(windows, self.shares_pixels).sheets();
        self.sheet_pixels.saturating_mul(self.slabs * sheets * windows.channels.min(SLAB))
    }

    /// Fills `target` for a `block` of a job, whose first row has the number `first_row`.
    pub fn gather<T: Copy>(
        &self,
        windows: &Windows,
        images: &[T],
        first_row: usize,
        block: &Gather,
        target: Gathered<T>,
    ) {
        let part = windows.part(first_row, block);
        let line = Line::new(windows, self.shares_pixels);
        let taps = windows.taps();
        let first_channel = part.entries.start / taps / SLAB * SLAB;
        let end_of_channels = part.entries.end.div_ceil(taps).next_multiple_of(SLAB);
        let pitch = windows.channels.min(SLAB);
        let gatherer = Gatherer {
            channels: first_channel..end_of_channels.min(windows.channels),
            stretch: line.stretch(&part.windows),
            pixel_pitch: pitch,
            sheet_pitch: pitch * self.sheet_pixels,
            slab_pitch: pitch * self.sheet_pixels * line.sheets(),
            line,
            part,
        };
        assert!(gatherer.stretch.len() <= self.sheet_pixels);
        for sheet in 0..gatherer.line.sheets() {
            let band = &mut target.band[sheet * gatherer.sheet_pitch..];
            gatherer.copy_sheet(images, sheet, band, target.filling);
        }
        let (window_places, entry_places) = match windows.orientation {
            Orientation::WindowsAsRows => (target.row_places, target.step_places),
            Orientation::WindowsAsSteps => (target.step_places, target.row_places),
        };
        gatherer.place_windows(window_places);
        gatherer.place_entries(entry_places);
    }
}

/// Makes the band of one block.
struct Gatherer<'a> {
    line: Line<'a>,
    part: Part,
    /// Whole slabs.
    channels: Range<usize>,
    stretch: Range<usize>,
    /// The elements of the band from one pixel to the next.
    pixel_pitch: usize,
    sheet_pitch: usize,
    slab_pitch: usize,
}

/// Pixels that follow one another in a band.
struct Run {
    /// The element of the band that it starts with, in the first slab.
    start: usize,
    pixels: usize,
}

impl Gatherer<'_> {
    fn place_windows(&self, mut places: &mut [usize]) {
        let outputs = self.line.outputs();
        let apart = self.line.axes[WIDTH].window_step * self.pixel_pitch;
        let mut window = Position::numbered(self.part.windows.start, outputs);
        while !places.is_empty() {
            let in_row = places.len().min(outputs[WIDTH] - window.along[WIDTH]);
            let first = (self.line.corner(window) - self.stretch.start) * self.pixel_pitch;
            let (row, rest) = places.split_at_mut(in_row);
            for (number, place) in row.iter_mut().enumerate() {
                *place = first + number * apart;
            }
            places = rest;
            window.next_row(outputs);
        }
    }

    /// Only one entry of each tap is worked out. The next channel is a step from that, and the next slab a leap.
    fn place_entries(&self, places: &mut [usize]) {
        let taps = self.line.windows.taps();
        for (number, entry) in self.part.entries.clone().take(taps).enumerate() {
            let place_of_tap = self.place_of_tap(entry % taps);
            let channels = entry / taps - self.channels.start..;
            for (place, channel) in places[number..].iter_mut().step_by(taps).zip(channels) {
                *place = channel / SLAB * self.slab_pitch + channel % SLAB + place_of_tap;
            }
        }
    }

    fn place_of_tap(&self, tap: usize) -> usize {
        let axes = &self.line.windows.axes;
        let tap = Position::numbered(tap, axes.map(|axis| axis.taps));
        let mut sheet = 0;
        let mut pixel = 0;
        for ((axis, laid), tap) in axes.iter().zip(&self.line.axes).zip(tap.along) {
            sheet *= laid.sheets;
            pixel *= laid.extent;
            match laid.sheets {
                1 => pixel += (axis.position(0, tap) - laid.origin) as usize,
                _ => sheet += tap,
            }
        }
        sheet * self.sheet_pitch + pixel * self.pixel_pitch
    }

    /// Goes through the stretch row by row. A row is padding, pixels of an image, and padding again.
    fn copy_sheet<T: Copy>(&self, images: &[T], sheet: usize, band: &mut [T], filling: T) {
        let Line { windows, axes } = &self.line;
        let extents = self.line.extents();
        let lengths = windows.axes.map(|axis| axis.length);
        let taps = Position::numbered(sheet, axes.map(|axis| axis.sheets)).along;
        let origin =
            |axis: usize| axes[axis].origin + taps[axis] as isize * windows.axes[axis].dilation;
        // The indices along each axis that are no padding.
        let inside: [Range<usize>; 3] = std::array::from_fn(|axis| {
            let index_of = |pixel: isize| {
                ((pixel - origin(axis)).max(0) as usize).div_ceil(axes[axis].image_step)
            };
            index_of(0)..index_of(lengths[axis] as isize)
        });

        let mut at = Position::numbered(self.stretch.start, extents);
        let mut done = 0;
        // Padding is filled in one go up to the next pixel of an image.
        let mut written = 0;
        while done < self.stretch.len() {
            let start = at.along[WIDTH];
            let end = extents[WIDTH].min(start + self.stretch.len() - done);
            let copied = start.max(inside[WIDTH].start)..end.min(inside[WIDTH].end);
            let is_in_an_image =
                [DEPTH, HEIGHT].iter().all(|&axis| inside[axis].contains(&at.along[axis]));
            if is_in_an_image && !copied.is_empty() {
                let first = done + copied.start - start;
                self.fill(band, self.run(written..first), filling);
                at.along[WIDTH] = copied.start;
                let pixel = |axis: usize| {
                    (origin(axis) + (at.along[axis] * axes[axis].image_step) as isize) as usize
                };
                let source = Position { along: std::array::from_fn(pixel), ..at }.number(lengths);
                written = first + copied.len();
                self.copy(
                    &images[source * windows.pixel_elements..],
                    band,
                    self.run(first..written),
                );
            }
            done += end - start;
            at.next_row(extents);
        }
        self.fill(band, self.run(written..done), filling);
    }

    fn run(&self, pixels: Range<usize>) -> Run {
        Run { start: pixels.start * self.pixel_pitch, pixels: pixels.len() }
    }

    fn fill<T: Copy>(&self, band: &mut [T], run: Run, filling: T) {
        for slab in 0..self.channels.len().div_ceil(SLAB) {
            band[slab * self.slab_pitch + run.start..][..run.pixels * self.pixel_pitch]
                .fill(filling);
        }
    }

    /// The `source` starts with the run's first pixel.
    fn copy<T: Copy>(&self, source: &[T], band: &mut [T], run: Run) {
        let apart = self.line.axes[WIDTH].image_step * self.line.windows.pixel_elements;
        for (slab, first_channel) in self.channels.clone().step_by(SLAB).enumerate() {
            let source = &source[first_channel..];
            let target =
                &mut band[slab * self.slab_pitch + run.start..][..run.pixels * self.pixel_pitch];
            let mut copy_pixels = |channels: usize| {
                for (number, pixel) in target.chunks_exact_mut(self.pixel_pitch).enumerate() {
                    pixel[..channels].copy_from_slice(&source[number * apart..][..channels]);
                }
            };
            // A length that the compiler knows takes no call.
            match (self.channels.end - first_channel).min(SLAB) {
                SLAB => copy_pixels(SLAB),
                channels if channels == apart => {
                    target.copy_from_slice(&source[..run.pixels * channels]);
                }
                1 => copy_pixels(1),
                channels => copy_pixels(channels),
            }
        }
    }
}
