//! The rules for views, and for the patterns that people build from them.

use super::elementwise::mix;
use super::size::{Size, resized};
use super::{SIZES, Value, Writer};
use stridefuse::{DType, Layout};

/// Python's `start:stop:step`.
pub type Range = (Option<isize>, Option<isize>, isize);

fn divisor(graph: &mut Writer, size: Size) -> usize {
    let divides = |divisor: &usize| size.0.iter().all(|size| size.is_multiple_of(*divisor));
    graph.pick(&(1..=16).filter(divides).collect::<Vec<_>>())
}

/// Another shape with as many elements, and the axis that takes what the others leave.
fn refactored(graph: &mut Writer, x: &Value) -> (Vec<Size>, usize) {
    let mut left = Size::product(x.shape.clone());
    let mut shape = Vec::new();
    for _ in 0..graph.rng.usize(..4) {
        let divisor = divisor(graph, left);
        shape.push(Size::fixed(divisor));
        left = left.map(|left| left / divisor);
    }
    let free = graph.rng.usize(..=shape.len());
    shape.insert(free, left);
    (shape, free)
}

pub fn reshape(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (shape, free) = refactored(graph, x);
    let spell = |(axis, &size)| {
        if axis == free && graph.rng.bool() { "-1".into() } else { graph.spell(size) }
    };
    let sizes: Vec<_> = shape.iter().enumerate().map(spell).collect();
    Some(graph.define(x.dtype, &shape, format!("reshape({x}, shape=[{}])", sizes.join(", "))))
}

/// A reshape of one axis into two.
pub fn split(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, _) = graph.axis(x)?;
    let inner = divisor(graph, x.shape[axis]);
    let mut shape = resized(&x.shape, axis, Size::fixed(inner));
    shape.insert(axis, x.shape[axis].map(|size| size / inner));
    let definition = format!("reshape({x}, shape=[{}])", graph.spell_shape(&shape));
    Some(graph.define(x.dtype, &shape, definition))
}

pub fn permute(graph: &mut Writer, x: &Value) -> Option<Value> {
    let mut axes: Vec<_> = (0..x.shape.len()).collect();
    graph.rng.shuffle(&mut axes);
    let shape: Vec<_> = axes.iter().map(|&axis| x.shape[axis]).collect();
    Some(graph.define(x.dtype, &shape, format!("permute({x}, axes={axes:?})")))
}

fn sliced_size(size: Size, (start, stop, step): Range) -> Size {
    size.map(|size| Layout::contiguous(&[size]).unwrap().slice(0, start, stop, step).unwrap().len())
}

fn spell_range(axis: isize, (start, stop, step): Range) -> String {
    let [start, stop] = [("start", start), ("stop", stop)]
        .map(|(name, end)| end.map_or(String::new(), |end| format!(", {name}={end}")));
    format!("axis={axis}{start}{stop}, step={step}")
}

/// The slice `range` of an axis that [`Writer::axis`] chose.
pub fn sliced(
    graph: &mut Writer,
    x: &Value,
    (axis, spelled): (usize, isize),
    range: Range,
) -> Value {
    let shape = resized(&x.shape, axis, sliced_size(x.shape[axis], range));
    graph.define(x.dtype, &shape, format!("slice({x}, {})", spell_range(spelled, range)))
}

fn random_range(graph: &mut Writer, size: Size) -> Range {
    let reach = size.most() as isize + 1;
    loop {
        let [start, stop] =
            [(); 2].map(|()| graph.rng.bool().then(|| graph.rng.isize(-reach..=reach)));
        let range = (start, stop, graph.pick(&[1, 1, 1, 2, 2, 3, -1, -2]));
        // Random ends cross too often, and an empty value tests little.
        if sliced_size(size, range).most() > 0 || graph.one_in(32) {
            return range;
        }
    }
}

pub fn slice(graph: &mut Writer, x: &Value) -> Option<Value> {
    let axis = graph.axis(x)?;
    let range = random_range(graph, x.shape[axis.0]);
    Some(sliced(graph, x, axis, range))
}

pub fn flip(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (_, axis) = graph.axis(x)?;
    Some(graph.define(x.dtype, &x.shape, format!("flip({x}, axis={axis})")))
}

/// A shape that `x` broadcasts to.
fn wider(graph: &mut Writer, x: &Value) -> Option<Vec<Size>> {
    let padded = std::iter::repeat_n(&Size::ONE, graph.rng.usize(..2)).chain(&x.shape);
    let widen = |&size| if size == Size::ONE { Size::fixed(graph.pick(SIZES)) } else { size };
    Some(padded.map(widen).collect::<Vec<_>>()).filter(|shape| graph.fits(shape))
}

pub fn broadcast(graph: &mut Writer, x: &Value) -> Option<Value> {
    let shape = wider(graph, x)?;
    let definition = format!("broadcast({x}, shape=[{}])", graph.spell_shape(&shape));
    Some(graph.define(x.dtype, &shape, definition))
}

fn joined(graph: &mut Writer, parts: &[Value], (axis, spelled): (usize, isize)) -> Value {
    let sizes = parts.iter().map(|part| part.shape[axis]);
    let total = sizes.fold(Size::fixed(0), |total, size| total.zip(size, |a, b| a + b));
    let names: Vec<_> = parts.iter().map(Value::to_string).collect();
    let definition = format!("concat({}, axis={spelled})", names.join(", "));
    graph.define(parts[0].dtype, &resized(&parts[0].shape, axis, total), definition)
}

pub fn concat(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = graph.axis(x)?;
    let with = |size| resized(&x.shape, axis, size);
    let joins = |other: &Value| {
        other.dtype == x.dtype
            && other.shape.get(axis).is_some_and(|&size| other.shape == with(size))
    };
    let mut parts = vec![x.clone()];
    let mut total = x.shape[axis];
    for _ in 0..graph.pick(&[1, 1, 1, 2, 2, 3, 9]) {
        let earlier = graph.earlier(joins).filter(|_| !graph.one_in(3));
        let size = earlier
            .as_ref()
            .map_or_else(|| Size::fixed(graph.pick(SIZES)), |part| part.shape[axis]);
        let longer = total.zip(size, |a, b| a + b);
        if graph.fits(&with(longer)) {
            parts.push(earlier.unwrap_or_else(|| graph.input(x.dtype, &with(size))));
            total = longer;
        }
    }
    graph.rng.shuffle(&mut parts);
    Some(joined(graph, &parts, (axis, spelled)))
}

/// Two halves of an axis, or its even and odd indices, mixed and joined again as in RoPE by hand.
pub fn halves(graph: &mut Writer, x: &Value) -> Option<Value> {
    let axis = graph.axis(x)?;
    let half = x.shape[axis.0].least() as isize / 2;
    let ranges = if graph.rng.bool() {
        [(None, Some(half), 1), (Some(half), Some(2 * half), 1)]
    } else {
        [(None, Some(-1), 2), (Some(1), None, 2)]
    };
    let [a, b] = ranges.map(|range| sliced(graph, x, axis, range));
    let parts = [mix(graph, &a, &b), mix(graph, &b, &a)];
    Some(joined(graph, &parts, axis))
}

/// Each element mixed with a neighbour, over and over.
pub fn stencil(graph: &mut Writer, x: &Value) -> Option<Value> {
    let mut x = x.clone();
    let axis = graph.axis(&x)?;
    for _ in 0..graph.pick(&[1, 2, 12, 24]).min(x.shape[axis.0].most().saturating_sub(1)) {
        let [low, high] =
            [(None, Some(-1), 1), (Some(1), None, 1)].map(|range| sliced(graph, &x, axis, range));
        x = mix(graph, &low, &high);
    }
    Some(x)
}

/// A view that takes its sizes from another value, as those of backward graphs do.
pub fn modelled(graph: &mut Writer, x: &Value) -> Option<Value> {
    let like = |graph: &mut Writer, op: &str, shape: &[Size]| {
        let model = graph.input(x.dtype, shape);
        Some(graph.define(x.dtype, shape, format!("{op}({x}, {model})")))
    };
    match graph.rng.u8(..5) {
        0 => {
            let (shape, _) = refactored(graph, x);
            like(graph, "reshape_like", &shape)
        }
        1 => wider(graph, x).and_then(|shape| like(graph, "broadcast_like", &shape)),
        2 => {
            let shape = graph.narrower(&x.shape);
            let padded = shape.iter().rev().chain(std::iter::repeat(&Size::ONE));
            let repeated =
                x.shape.iter().rev().zip(padded).filter(|(_, model)| **model == Size::ONE);
            let count = Size::product(repeated.map(|(size, _)| *size));
            let model = graph.input(x.dtype, &shape);
            let shape = [&[count], &shape[..]].concat();
            Some(graph.define(x.dtype, &shape, format!("repeats({x}, {model})")))
        }
        3 => {
            let axis = graph.axis(x)?;
            let range = random_range(graph, x.shape[axis.0]);
            let part = sliced(graph, x, axis, range);
            let range = spell_range(axis.1, range);
            Some(graph.define(x.dtype, &x.shape, format!("unslice({part}, {x}, {range})")))
        }
        _ => {
            let (axis, spelled) = graph.axis(x)?;
            let [before, model] = [3, 2].map(|share| {
                graph.input(
                    x.dtype,
                    &resized(&x.shape, axis, x.shape[axis].map(|size| size / share)),
                )
            });
            let definition = format!("part({x}, {before}, {model}, axis={spelled})");
            Some(graph.define(x.dtype, &model.shape, definition))
        }
    }
}

/// One or two indices of the longest axis.
pub fn row(graph: &mut Writer, x: &Value) -> Option<Value> {
    let axis = (0..x.shape.len()).max_by_key(|&axis| x.shape[axis].least())?;
    let start = graph.rng.usize(..x.shape[axis].least().checked_sub(1).filter(|&last| last > 0)?);
    let length = graph.rng.usize(1..=2);
    let definition = format!("slice({x}, axis={axis}, start={start}, stop={})", start + length);
    Some(graph.define(x.dtype, &resized(&x.shape, axis, Size::fixed(length)), definition))
}

/// A new last axis of a few channels.
pub fn stack(graph: &mut Writer, x: &Value) -> Option<Value> {
    let with = |channels| [&x.shape[..], &[Size::fixed(channels)]].concat();
    let others = graph.pick(&[1, 1, 2, 3, 4, 7]);
    let shape = Some(with(others + 1)).filter(|shape| graph.fits(shape))?;
    let definition = format!("reshape({x}, shape=[{}])", graph.spell_shape(&with(1)));
    let first = graph.define(x.dtype, &with(1), definition);
    let rest = graph.input(x.dtype, &with(others));
    Some(graph.define(x.dtype, &shape, format!("concat({first}, {rest}, axis=-1)")))
}

pub fn pad(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = graph.axis(x)?;
    let [before, after] = [(); 2].map(|()| graph.pick(&[0, 1, 1, 2, 3, 8, 21]));
    let shape = resized(&x.shape, axis, x.shape[axis].map(|size| before + size + after));
    let filling = match graph.pick(&["constant", "edge", "reflect", "wrap"]) {
        mode if mode != "constant" && x.shape[axis].least() > 0 => format!("mode={mode}"),
        _ => format!("value={}", super::elementwise::literal(graph, x.dtype)),
    };
    let definition = format!("pad({x}, axis={spelled}, before={before}, after={after}, {filling})");
    graph.fits(&shape).then(|| graph.define(x.dtype, &shape, definition))
}

pub fn windows(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = graph.axis(x)?;
    let size = graph.pick(&[1, 2, 3, 3, 5, 20]).min(x.shape[axis].least());
    let step = graph.rng.usize(1..5);
    let mut shape = resized(&x.shape, axis, x.shape[axis].map(|length| (length - size) / step + 1));
    shape.push(Size::fixed(size));
    let definition = format!("windows({x}, axis={spelled}, size={size}, step={step})");
    graph.fits(&shape).then(|| graph.define(x.dtype, &shape, definition))
}

pub fn squeeze(graph: &mut Writer, x: &Value) -> Option<Value> {
    let mut shape = x.shape.clone();
    let definition = if let Some((axis, spelled)) =
        graph.axis(x).filter(|&(axis, _)| shape[axis] == Size::ONE)
    {
        shape.remove(axis);
        format!("squeeze({x}, axis={spelled})")
    } else {
        let axis = graph.rng.usize(..=shape.len());
        shape.insert(axis, Size::ONE);
        format!("unsqueeze({x}, axis={axis})")
    };
    Some(graph.define(x.dtype, &shape, definition))
}

pub fn bitcast(graph: &mut Writer, x: &Value) -> Option<Value> {
    let to = Some(super::elementwise::dtype(graph)).filter(|&to| to != DType::Bool)?;
    let mut shape = x.shape.clone();
    if to.size() != x.dtype.size() {
        let bytes = shape.pop()?.map(|size| size * x.dtype.size());
        bytes.0.iter().all(|bytes| bytes.is_multiple_of(to.size())).then_some(())?;
        shape.push(bytes.map(|bytes| bytes / to.size()));
    }
    graph.fits(&shape).then(|| graph.define(to, &shape, format!("bitcast({x}, to={to})")))
}

/// A few moves in an 8-bit float, which takes no arithmetic.
pub fn in_eight_bits(graph: &mut Writer, x: &Value) -> Option<Value> {
    let dtype = graph.pick(&[DType::F8E4M3, DType::F8E5M2]);
    let mut small = graph.define(dtype, &x.shape, format!("cast({x}, to={dtype})"));
    for _ in 0..graph.rng.usize(..3) {
        let rule = graph.pick(&[concat, concat, permute, slice, pad, super::indexing::take]);
        small = rule(graph, &small).unwrap_or(small);
    }
    graph.output(&small);
    Some(graph.define(x.dtype, &small.shape, format!("cast({small}, to={})", x.dtype)))
}
