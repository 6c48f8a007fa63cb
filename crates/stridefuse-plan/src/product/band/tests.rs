//! Each layout of a band against the definition of a window.

use super::*;
use fastrand::Rng;

const FILLING: u32 = 1;
const UNWRITTEN: u32 = 0;

fn random_axis(rng: &mut Rng) -> WindowAxis {
    WindowAxis {
        length: rng.usize(1..6),
        outputs: rng.usize(1..5),
        stride: rng.usize(1..4),
        taps: rng.usize(1..4),
        dilation: rng.choice([1, 1, 3, -1, -2]).unwrap(),
        first: rng.isize(-3..3),
    }
}

fn random_range(rng: &mut Rng, end: usize) -> Range<usize> {
    let start = rng.usize(..end);
    start..rng.usize(start + 1..=end)
}

fn element(windows: &Windows, images: &[u32], window: usize, entry: usize) -> u32 {
    let window = Position::numbered(window, windows.axes.map(|axis| axis.outputs));
    let Position { image: channel, along: tap } =
        Position::numbered(entry, windows.axes.map(|axis| axis.taps));
    let mut pixel = window.image;
    for (number, axis) in windows.axes.iter().enumerate() {
        let position = axis.position(window.along[number], tap[number]);
        if !(0..axis.length as isize).contains(&position) {
            return FILLING;
        }
        pixel = pixel * axis.length + position as usize;
    }
    images[pixel * windows.pixel_elements + channel]
}

#[test]
fn each_element_is_at_the_place_of_its_window_plus_that_of_its_entry() {
    const IMAGES: usize = 3;
    let rng = &mut Rng::with_seed(0);
    for _ in 0..300 {
        let axes = [(); 3].map(|()| random_axis(rng));
        let channels = rng.choice([1, 3, 16, 35]).unwrap();
        let pixel_elements = channels * rng.usize(1..3);
        let pixels = IMAGES * axes.iter().map(|axis| axis.length).product::<usize>();
        let span = (pixels - 1) * pixel_elements + channels;
        let orientation = Orientation::WindowsAsRows;
        let windows =
            Windows { axes, orientation, channels, pixel_elements, span, filling: FILLING };
        let images = Vec::from_iter(2..2 + span as u32);
        let block = Gather {
            rows: random_range(
                rng,
                IMAGES * axes.iter().map(|axis| axis.outputs).product::<usize>(),
            ),
            steps: random_range(rng, channels * windows.taps()),
        };
        for layout in Band::layouts(&windows, block.rows.len(), block.steps.len()) {
            let band = &mut vec![UNWRITTEN; layout.elements(&windows)];
            let row_places = &mut vec![0; block.rows.len()];
            let step_places = &mut vec![0; block.steps.len()];
            layout.gather(
                &windows,
                &images,
                0,
                &block,
                Gathered { band, filling: FILLING, row_places, step_places },
            );
            for _ in 0..100 {
                let row = rng.usize(..row_places.len());
                let step = rng.usize(..step_places.len());
                assert_eq!(
                    band[row_places[row] + step_places[step]],
                    element(&windows, &images, block.rows.start + row, block.steps.start + step),
                    "{windows:?} {block:?} {layout:?}"
                );
            }
        }
    }
}

#[test]
fn a_band_is_little_larger_than_its_pixels_however_far_apart_they_are() {
    let pixels = |length: usize, stride: usize, dilation: isize| {
        let axis = WindowAxis {
            length,
            outputs: length / stride,
            stride,
            taps: 3,
            dilation,
            first: -dilation,
        };
        let windows = Windows {
            axes: [WindowAxis::SINGLE, axis, axis],
            orientation: Orientation::WindowsAsRows,
            channels: 1,
            pixel_elements: 1,
            span: length * length,
            filling: 0,
        };
        Band::smallest(&windows, 400, 9).elements(&windows)
    };
    assert!(pixels(32, 1, 1) < 2 * 400);
    assert!(pixels(1 << 20, 1, 1) < 4 * 400);
    assert!(pixels(32, 1, 1 << 30) < 10 * 400);
    assert!(pixels(1 << 20, 1 << 10, 1) < 10 * 400);
}
