//! Random layouts, and a quick walk through one.

use fastrand::Rng;
use stridefuse::Layout;

/// A way in which a layout may differ from row-major.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    /// The axes lie in another order.
    Permuted,
    /// There is room between elements, and an axis of size 1 may have any stride.
    Gapped,
    /// Strides are negative.
    Flipped,
    /// Strides are 0, or equal as in a sliding window. Only an input can be like this.
    Overlapping,
}

impl Quirk {
    /// Every quirk.
    pub const ALL: [Self; 4] = [Self::Permuted, Self::Gapped, Self::Flipped, Self::Overlapping];

    /// Those of a tensor that is written.
    pub const WRITABLE: [Self; 3] = [Self::Permuted, Self::Gapped, Self::Flipped];
}

/// As [`Layout::positions`], which alone would take a quarter of a random case's time.
pub fn positions(layout: &Layout) -> impl Iterator<Item = usize> {
    let mut shape = layout.shape().to_vec();
    let mut strides = layout.strides().to_vec();
    if layout.is_contiguous() || layout.is_empty() {
        (shape, strides) = (vec![layout.len()], vec![1]);
    }
    let length = shape.pop().unwrap_or(1);
    let stride = strides.pop().unwrap_or(0);
    let rows: Vec<_> =
        Layout::new(&shape, &strides, layout.offset()).unwrap().positions().collect();
    rows.into_iter().flat_map(move |row| {
        (0..length as isize).map(move |at| row.wrapping_add_signed(at * stride))
    })
}

/// A layout with an offset and, at random, any of `quirks`. Each choice is drawn whether it is used
/// or not, so that with other sizes or fewer quirks a seed gives a layout of the same kind.
pub fn random_layout(shape: &[usize], quirks: &[Quirk], rng: &mut Rng) -> Layout {
    let has = |quirk, one_in: u8, rng: &mut Rng| rng.u8(..one_in) == 0 && quirks.contains(&quirk);
    let mut offset = rng.usize(..20);
    let mut order: Vec<_> = (0..shape.len()).rev().collect();
    let mut shuffled = order.clone();
    rng.shuffle(&mut shuffled);
    if has(Quirk::Permuted, 2, rng) {
        order = shuffled;
    }
    let mut strides = vec![0; shape.len()];
    // The elements that the axes so far reach, and the stride of the last one.
    let mut pitch = 1;
    let mut stride = 1;
    for axis in order {
        let wider = [pitch * 2, pitch * rng.usize(2..=3), pitch + rng.usize(1..=5)];
        let wider = wider[rng.usize(..3)];
        let narrower = [0, 0, stride][rng.usize(..3)];
        let any = rng.isize(..);
        let flips = has(Quirk::Flipped, 3, rng);
        let gapped = has(Quirk::Gapped, 3, rng);
        stride = match has(Quirk::Overlapping, 4, rng) {
            true => narrower,
            false if gapped => wider,
            false => pitch,
        };
        let reach = stride * shape[axis].saturating_sub(1);
        pitch = reach + pitch.max(stride);
        strides[axis] = stride as isize;
        if shape[axis] == 1 && gapped {
            strides[axis] = any;
        } else if flips {
            strides[axis] *= -1;
            offset += reach;
        }
    }
    Layout::new(shape, &strides, offset).unwrap()
}
