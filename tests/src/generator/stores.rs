//! The rules for stores. Their values are mostly computed from the memory that they overwrite.

use super::elementwise::{literal, mix};
use super::rows::count;
use super::size::{Size, broadcasts, resized};
use super::views::{flip, permute, reshape, slice, sliced, split};
use super::{Value, Writer};

/// An input of the dtype of `x`, under at most this many views.
fn target(graph: &mut Writer, x: &Value, most_views: usize) -> Option<Value> {
    let mut target = graph.earlier(|value| value.is_input && value.dtype == x.dtype)?;
    for _ in 0..graph.rng.usize(..=most_views) {
        target =
            graph.pick(&[slice, flip, permute, split, reshape])(graph, &target).unwrap_or(target);
    }
    Some(target)
}

/// `like` mixed with `x` if that fits, or else with an earlier value.
fn changed(graph: &mut Writer, like: &Value, x: &Value) -> Value {
    let fits = |value: &Value| value.dtype == like.dtype && broadcasts(&value.shape, &like.shape);
    let other = if fits(x) { x.clone() } else { graph.earlier(fits).expect("`like` will do") };
    mix(graph, like, &other)
}

/// Writes `x` over an input that it may come from.
pub fn update(graph: &mut Writer, x: &Value) -> Option<Value> {
    let target = graph.earlier(|value| {
        value.is_input && value.dtype == x.dtype && broadcasts(&x.shape, &value.shape)
    })?;
    graph.write(format_args!("store({target}, {x})"));
    None
}

/// Writes all of a view, or the part of it that an offset or a list of rows names.
pub fn through_views(graph: &mut Writer, x: &Value) -> Option<Value> {
    let target = target(graph, x, 3)?;
    let mut region = target.clone();
    let mut place = String::new();
    if let Some(axis) = graph.axis(&target).filter(|_| graph.rng.bool()) {
        let room = target.shape[axis.0].least();
        let length = graph.rng.usize(room.min(1)..=room);
        region = sliced(graph, &target, axis, (None, Some(length as isize), 1));
        place = random_place(graph, axis.1, Size::fixed(length), target.shape[axis.0]);
    }
    let value = match graph.rng.u8(..6) {
        0 if place.is_empty() => literal(graph, x.dtype),
        1 | 2 => flip(graph, &region).unwrap_or(region).to_string(),
        _ => changed(graph, &region, x).to_string(),
    };
    graph.write(format_args!("store({target}, {value}{place})"));
    None
}

/// Writes one slice of an axis from another, which may overlap it, interleave with it or lie apart.
pub fn shifted(graph: &mut Writer, x: &Value) -> Option<Value> {
    let whole = target(graph, x, 1)?;
    let axis = graph.axis(&whole)?;
    let room = whole.shape[axis.0].least() as isize;
    let mut ranges = if room < 2 || graph.one_in(3) {
        let shift =
            graph.pick(&[1, 1, 2, 8, 33]).min(whole.shape[axis.0].most().max(2) as isize / 2);
        [(None, Some(-shift), 1), (Some(shift), None, 1)]
    } else {
        let length = graph.rng.isize(1..=room / 2);
        let second = [graph.rng.isize(0..=room - length), length - 1, length];
        let second = graph.pick(&second);
        let apart = [(None, Some(length), 1), (Some(second), Some(second + length), 1)];
        let interleaved = [(None, Some(2 * length), 2), (Some(1), Some(2 * length), 2)];
        let spread = [(None, Some(length), 1), (None, Some(2 * length), 2)];
        graph.pick(&[apart, apart, apart, interleaved, spread])
    };
    graph.rng.shuffle(&mut ranges);
    let [target, source] = ranges.map(|range| sliced(graph, &whole, axis, range));
    let value = if graph.rng.bool() { changed(graph, &source, x) } else { source };
    graph.write(format_args!("store({target}, {value})"));
    None
}

/// Writes `x` into a new, longer input, and may go on from what that held before.
pub fn cache(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = graph.axis(x)?;
    let length = x.shape[axis];
    let spare = graph.pick(&[0, 1, 3, 20]);
    let room = graph.pick(&[length, Size::fixed(length.most())]).map(|size| size + spare);
    let shape = Some(resized(&x.shape, axis, room)).filter(|shape| graph.fits(shape))?;
    let cache = graph.input(x.dtype, &shape);
    let place = random_place(graph, spelled, length, room);
    graph.write(format_args!("store({cache}, {x}{place})"));
    graph.one_in(3).then_some(cache)
}

/// The attributes of a store of `length` indices into an axis of size `room`.
fn random_place(graph: &mut Writer, axis: isize, length: Size, room: Size) -> String {
    if length.most() <= room.least() && graph.one_in(3) {
        let dtype = graph.dtype_holding(room.least());
        let suffix = format!("_distinct_{}", room.least());
        return format!(", axis={axis}, rows={}", graph.input_ending(&suffix, dtype, &[length]));
    }
    let offset = graph.indices(&[], room.zip(length, |room, length| room - length).least() + 1);
    if !graph.one_in(3) {
        return format!(", axis={axis}, offset={offset}");
    }
    let dtype = graph.dtype_holding(room.most());
    let offset = graph.define(dtype, &[], format!("cast({offset}, to={dtype})"));
    let count = count(graph, dtype, length);
    let rising = graph.define(dtype, &[length], format!("add({count}, {offset})"));
    format!(", axis={axis}, rows={}", flip(graph, &rising).expect("it has an axis"))
}
