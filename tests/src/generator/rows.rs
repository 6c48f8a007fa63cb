//! The rules for reductions, RoPE and indexing.

use super::elementwise::mix;
use super::size::{Size, resized};
use super::views::permute;
use super::{Value, Writer};
use stridefuse::DType;

fn reduction(graph: &mut Writer, x: &Value) -> Option<Value> {
    let mut axes = vec![graph.axis(x)?];
    while graph.one_in(3) {
        axes.extend(graph.axis(x).filter(|new| axes.iter().all(|known| known.0 != new.0)));
    }
    let op = graph.pick(&[
        "sum",
        "sum",
        "sum",
        "mean",
        "amax",
        "amax",
        "amin",
        "prod",
        "var",
        "logsumexp",
    ]);
    let takes = match op {
        "sum" | "prod" => x.dtype != DType::Bool,
        "amax" | "amin" => axes.iter().all(|&(axis, _)| x.shape[axis].least() > 0),
        _ => x.dtype.is_float(),
    };
    let shape =
        axes.iter().fold(x.shape.clone(), |shape, &(axis, _)| resized(&shape, axis, Size::ONE));
    let mut attributes = match axes[..] {
        [(_, spelled)] => format!("axis={spelled}"),
        _ => format!("axes={:?}", Vec::from_iter(axes.iter().map(|axis| axis.1))),
    };
    if op == "var" && graph.rng.bool() {
        attributes += ", correction=1";
    }
    takes.then(|| graph.define(x.dtype, &shape, format!("{op}({x}, {attributes})")))
}

pub fn reduce(graph: &mut Writer, x: &Value) -> Option<Value> {
    let reduced = reduction(graph, x)?;
    // Often used beside its own row, as in a norm.
    Some(if graph.rng.bool() { mix(graph, x, &reduced) } else { reduced })
}

/// Uses a row's result in its own row and in another, which may lie in another tile.
pub fn crossed(graph: &mut Writer, x: &Value) -> Option<Value> {
    let reduced = reduction(graph, x)?;
    let mut mirrored = reduced.clone();
    for axis in 0..x.shape.len() {
        mirrored = graph.define(x.dtype, &reduced.shape, format!("flip({mirrored}, axis={axis})"));
    }
    let mut both = [reduced, mirrored];
    graph.rng.shuffle(&mut both);
    Some(both.iter().fold(x.clone(), |all, next| mix(graph, &all, next)))
}

/// Outputs the sum along each axis, with no later op or rounding to hide the order of its terms.
pub fn sums(graph: &mut Writer, x: &Value) -> Option<Value> {
    let dtype = x.dtype.is_float().then(|| x.dtype.carrier())?;
    // The strides of the terms choose the form of a sum: an input's own, or those of a view.
    let mut terms = graph.input(dtype, &x.shape);
    if graph.rng.bool() {
        let wide = graph.define(dtype, &x.shape, format!("cast({x}, to={dtype})"));
        let mixed = mix(graph, &terms, &wide);
        terms = permute(graph, &mixed)?;
    }
    for axis in 0..terms.shape.len() {
        let shape = resized(&terms.shape, axis, Size::ONE);
        let sum = graph.define(dtype, &shape, format!("sum({terms}, axis={axis})"));
        graph.output(&sum);
    }
    None
}

pub fn layer(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (_, axis) = graph.axis(x).filter(|_| x.dtype.is_float())?;
    let eps = graph.pick(&["", "", ", eps=0.25"]);
    let definition = match graph.rng.u8(..3) {
        0 => format!("{}({x}, axis={axis})", graph.pick(&["softmax", "softmax", "log_softmax"])),
        1 => format!("rms_norm({x}, {}{eps})", graph.partner(x)),
        _ => format!("layer_norm({x}, {}, {}{eps})", graph.partner(x), graph.partner(x)),
    };
    Some(graph.define(x.dtype, &x.shape, definition))
}

/// How many pairs turn, a shape for the other axes of their angles, and the attributes that both
/// RoPE ops have.
fn rotation(graph: &mut Writer, x: &Value) -> Option<(usize, Vec<Size>, String)> {
    let (channels, rows) = x.shape.split_last().filter(|_| x.dtype.is_float())?;
    let channels = Some(channels.least()).filter(|&channels| channels >= 2)?;
    let pairs = if graph.rng.bool() { channels / 2 } else { graph.rng.usize(1..=channels / 2) };
    let start = graph.rng.usize(..=channels - 2 * pairs);
    let pairing = graph.pick(&["half", "interleaved"]);
    let inverse = graph.one_in(4);
    let attributes = format!("pairing={pairing}, start={start}, inverse={inverse}");
    Some((pairs, graph.narrower(rows), attributes))
}

pub fn rope(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (pairs, mut shape, attributes) = rotation(graph, x)?;
    shape.push(Size::fixed(pairs));
    let dtype = graph.pick(&[x.dtype, x.dtype.carrier()]);
    let cos = graph.input(dtype, &shape);
    let sin = graph.input(dtype, &shape);
    Some(graph.define(x.dtype, &x.shape, format!("rope({x}, {cos}, {sin}, {attributes})")))
}

pub fn rope_at(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (pairs, mut shape, mut attributes) = rotation(graph, x)?;
    attributes += graph.pick(&["", "", ", angles=f32", ", attention_factor=1.25"]);
    if pairs <= 16 && graph.one_in(3) {
        let frequencies: Vec<_> = (0..pairs).map(|_| graph.rng.f64()).collect();
        attributes += &format!(", frequencies={frequencies:?}");
    } else {
        attributes += &format!(", dim={}, base={}", 2 * pairs, graph.pick(&[100, 10_000, 500_000]));
    }
    if graph.one_in(3) {
        let order = graph.pick(&["chunked", "interleaved"]);
        let sections = [pairs - pairs / 3 * 2, pairs / 3, pairs / 3];
        attributes += &format!(", sections={sections:?}, section_order={order}");
        shape.insert(0, Size::fixed(3));
    }
    let end = graph.pick(&[100, 50_000, 1 << 24]);
    let positions = graph.indices(&shape, end);
    Some(graph.define(x.dtype, &x.shape, format!("rope_at({x}, {positions}, {attributes})")))
}

pub fn gather(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (rows, row) = x.shape.split_first().filter(|(rows, _)| rows.least() > 0)?;
    let fixed = graph.pick(&[&[][..], &[0], &[1], &[5], &[19], &[70], &[2, 3]]);
    let fixed = fixed.iter().copied().map(Size::fixed);
    let picked = if graph.one_in(3) { vec![*rows] } else { fixed.collect() };
    let shape = Some([&picked, row].concat()).filter(|shape| graph.fits(shape))?;
    let indices = graph.indices(&picked, rows.least());
    Some(graph.define(x.dtype, &shape, format!("gather({x}, {indices})")))
}

/// 0, 1, 2 and so on.
pub fn count(graph: &mut Writer, dtype: DType, length: Size) -> Value {
    let definition = format!("iota(length={}, dtype={dtype})", graph.spell(length));
    graph.define(dtype, &[length], definition)
}

pub fn iota(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, _) = graph.axis(x).filter(|_| x.dtype != DType::Bool)?;
    let count = count(graph, x.dtype, x.shape[axis]);
    let shape = resized(&vec![Size::ONE; x.shape.len() - axis], 0, x.shape[axis]);
    let definition = format!("reshape({count}, shape=[{}])", graph.spell_shape(&shape));
    let column = graph.define(x.dtype, &shape, definition);
    Some(mix(graph, x, &column))
}

/// Two reductions of one operand along one axis, of which the first is an output.
pub fn siblings(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, _) = graph.axis(x).filter(|&(axis, _)| x.shape[axis].least() > 0)?;
    let shape = resized(&x.shape, axis, Size::ONE);
    let second = if x.dtype == DType::Bool { "amin" } else { graph.pick(&["amin", "sum"]) };
    let first = graph.define(x.dtype, &shape, format!("amax({x}, axis={axis})"));
    graph.output(&first);
    Some(graph.define(x.dtype, &shape, format!("{second}({x}, axis={axis})")))
}

/// The sum of all elements.
pub fn total(graph: &mut Writer, x: &Value) -> Option<Value> {
    let length = Some(Size::product(x.shape.clone())).filter(|_| x.dtype != DType::Bool)?;
    let flat = graph.define(x.dtype, &[length], format!("reshape({x}, shape=[-1])"));
    Some(graph.define(x.dtype, &[Size::ONE], format!("sum({flat})")))
}
