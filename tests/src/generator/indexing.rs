//! The rules for ops that take or give indices, and for scans.

use super::size::{Size, resized};
use super::{SIZES, Value, Writer};
use stridefuse::DType;

/// An axis that has an element in every call.
fn filled_axis(graph: &mut Writer, x: &Value) -> Option<(usize, isize)> {
    graph.axis(x).filter(|&(axis, _)| x.shape[axis].least() > 0)
}

/// The shape of the slices of `x` that some indices name along `axis`, and those indices.
fn slices(graph: &mut Writer, x: &Value, axis: usize) -> Option<(Vec<Size>, Value)> {
    let named: Vec<_> =
        (0..graph.pick(&[0, 1, 1, 1, 2])).map(|_| Size::fixed(graph.pick(SIZES))).collect();
    let shape = Some([&x.shape[..axis], &named, &x.shape[axis + 1..]].concat())
        .filter(|shape| graph.fits(shape))?;
    Some((shape, graph.indices(&named, x.shape[axis].least())))
}

/// The same for single elements. The indices may be broadcast along the other axes.
fn elements(graph: &mut Writer, x: &Value, axis: usize) -> Option<(Vec<Size>, Value)> {
    let count = Size::fixed(if graph.rng.bool() { 1 } else { graph.pick(SIZES) });
    let shape = Some(resized(&x.shape, axis, count)).filter(|shape| graph.fits(shape))?;
    let sizes: Vec<_> = shape.iter().map(|&size| graph.pick(&[size, size, Size::ONE])).collect();
    Some((shape, graph.indices(&resized(&sizes, axis, count), x.shape[axis].least())))
}

pub fn take(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = filled_axis(graph, x)?;
    let op = graph.pick(&["gather", "take_along"]);
    let (shape, indices) =
        if op == "gather" { slices(graph, x, axis) } else { elements(graph, x, axis) }?;
    Some(graph.define(x.dtype, &shape, format!("{op}({x}, {indices}, axis={spelled})")))
}

pub fn scatter(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = filled_axis(graph, x)?;
    let op = if x.dtype == DType::Bool {
        "scatter"
    } else {
        graph.pick(&["index_add", "scatter_add", "scatter"])
    };
    let (region, indices) =
        if op == "index_add" { slices(graph, x, axis) } else { elements(graph, x, axis) }?;
    let mut values = graph.input(x.dtype, &region);
    for _ in 0..graph.rng.usize(..3) {
        values = graph.pick(&[super::views::flip, super::views::halves])(graph, &values)
            .filter(|changed| changed.shape == region)
            .unwrap_or(values);
    }
    let values = graph.partner(&values);
    let y =
        graph.define(x.dtype, &x.shape, format!("{op}({x}, {indices}, {values}, axis={spelled})"));
    if x.is_input && graph.rng.bool() {
        graph.write(format_args!("store({x}, {y})"));
    }
    Some(y)
}

/// Outputs indices that order an axis, and goes on with the elements that they name.
pub fn order(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = filled_axis(graph, x)?;
    let length = x.shape[axis];
    let few = graph.rng.usize(1..=x.shape[axis].least().min(9));
    let (count, op, more) = match graph.rng.u8(..6) {
        0 => (Size::ONE, "argmax", String::new()),
        1 => (Size::ONE, "argmin", String::new()),
        2 | 3 => (Size::fixed(few), "top_k", format!(", k={few}")),
        _ => (length, "argsort", format!(", descending={}", graph.rng.bool())),
    };
    let shape = resized(&x.shape, axis, count);
    let indices = graph.define(DType::I64, &shape, format!("{op}({x}, axis={spelled}{more})"));
    graph.output(&indices);
    Some(graph.define(x.dtype, &shape, format!("take_along({x}, {indices}, axis={spelled})")))
}

pub fn scan(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (_, axis) = graph.axis(x).filter(|_| x.dtype != DType::Bool)?;
    let op = graph.pick(&["cumsum", "cumsum", "cumprod", "cummax", "cummin"]);
    Some(graph.define(x.dtype, &x.shape, format!("{op}({x}, axis={axis})")))
}
