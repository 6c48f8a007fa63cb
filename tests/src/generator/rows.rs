//! The rules for reductions, indexing and stores.

use super::rules::{flip, permute, slice};
use super::{Value, Writer};
use std::fmt::Write;
use stridefuse::DType;

const INDEX_DTYPES: &[DType] = &[DType::I32, DType::I64, DType::U32, DType::U64];

pub fn reduce(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = graph.axis(x)?;
    let op = graph.pick(&["sum", "sum", "mean", "amax", "amin"]);
    let takes = match op {
        "sum" => x.dtype != DType::Bool,
        "mean" => x.dtype.is_float(),
        _ => x.shape[axis] > 0,
    };
    let mut shape = x.shape.clone();
    shape[axis] = 1;
    let reduced =
        takes.then(|| graph.define(x.dtype, shape, format!("{op}({x}, axis={spelled})")))?;
    // Often used beside its own row, as in a norm.
    let beside = graph.rng.bool();
    Some(if beside {
        graph.define(x.dtype, x.shape.clone(), format!("max({x}, {reduced})"))
    } else {
        reduced
    })
}

pub fn layer(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (_, axis) = graph.axis(x).filter(|_| x.dtype.is_float())?;
    let definition = match graph.rng.u8(..3) {
        0 => format!("softmax({x}, axis={axis})"),
        1 => format!("rms_norm({x}, {})", graph.partner(x)),
        _ => format!("layer_norm({x}, {}, {})", graph.partner(x), graph.partner(x)),
    };
    Some(graph.define(x.dtype, x.shape.clone(), definition))
}

pub fn rope_at(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (&channels, rows) =
        x.shape.split_last().filter(|(channels, _)| **channels >= 2 && x.dtype.is_float())?;
    let pairs = graph.rng.usize(1..=channels / 2);
    let (start, mut shape) = (graph.rng.usize(..=channels - 2 * pairs), graph.narrower(rows));
    let mut settings = graph
        .pick(&["", "", ", inverse=true", ", angles=f32", ", attention_factor=1.25"])
        .to_string();
    if graph.rng.u8(..3) == 0 {
        let order = graph.pick(&["chunked", "interleaved"]);
        settings += &format!(
            ", sections=[{}, {}, {1}], section_order={order}",
            pairs - pairs / 3 * 2,
            pairs / 3
        );
        shape.insert(0, 3);
    }
    let (positions, pairing) =
        (indices(graph, shape, 50_000), graph.pick(&["half", "interleaved"]));
    let definition = format!(
        "rope_at({x}, {positions}, pairing={pairing}, dim={}, start={start}{settings})",
        2 * pairs
    );
    Some(graph.define(x.dtype, x.shape.clone(), definition))
}

/// Random integers below `end`.
fn indices(graph: &mut Writer, shape: Vec<usize>, end: usize) -> Value {
    let dtype = graph.pick(INDEX_DTYPES);
    let any = graph.input(dtype, shape.clone());
    graph.define(dtype, shape, format!("mod({any}, {end})"))
}

pub fn gather(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (&rows, row) = x.shape.split_first().filter(|(rows, _)| **rows > 0)?;
    let picked = graph.pick(&[&[][..], &[1], &[5], &[19], &[2, 3]]);
    let shape = Some([picked, row].concat()).filter(|shape| graph.fits(shape))?;
    let indices = indices(graph, picked.into(), rows);
    Some(graph.define(x.dtype, shape, format!("gather({x}, {indices})")))
}

pub fn iota(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, _) = graph.axis(x).filter(|_| x.dtype != DType::Bool)?;
    let count = graph.define(
        x.dtype,
        vec![x.shape[axis]],
        format!("iota(length={}, dtype={})", x.shape[axis], x.dtype),
    );
    let mut shape = vec![1; x.shape.len() - axis];
    shape[0] = x.shape[axis];
    let column = graph.define(x.dtype, shape.clone(), format!("reshape({count}, shape={shape:?})"));
    Some(graph.define(x.dtype, x.shape.clone(), format!("add({x}, {column})")))
}

/// Stores into an input, with luck one that `x` is computed from. It defines no value to go on from.
pub fn store(graph: &mut Writer, x: &Value) -> Option<Value> {
    let text = graph.text.clone();
    let is_input = |value: &Value| text.contains(&format!("{value} = input"));
    let mut target = graph.earlier(|value| value.dtype == x.dtype && is_input(value))?;
    if graph.rng.u8(..3) == 0 {
        target = graph.pick(&[slice, flip, permute])(graph, &target)?;
    }
    let mut place = String::new();
    let mut region = target.clone();
    if let Some((axis, spelled)) = graph.axis(&target).filter(|_| graph.rng.u8(..3) == 0) {
        let room = target.shape[axis];
        let length = graph.rng.usize(room.min(1)..=room);
        region = graph.define(
            x.dtype,
            [&target.shape[..axis], &[length], &target.shape[axis + 1..]].concat(),
            format!("slice({target}, axis={axis}, stop={length})"),
        );
        let offset = indices(graph, vec![], room - length + 1);
        place = format!(", axis={spelled}, offset={offset}");
        if graph.rng.bool() {
            let count = graph.define(
                offset.dtype,
                vec![length],
                format!("iota(length={length}, dtype={})", offset.dtype),
            );
            let rising =
                graph.define(offset.dtype, vec![length], format!("add({count}, {offset})"));
            place = format!(", axis={spelled}, rows={}", flip(graph, &rising)?);
        }
    }
    let fitting = |value: &Value| value.dtype == x.dtype && value.shape == region.shape;
    let mut value = if fitting(x) { x.clone() } else { graph.earlier(fitting)? };
    if graph.rng.u8(..3) == 0 {
        value = flip(graph, &value)?;
    }
    writeln!(graph.text, "store({target}, {value}{place})").expect("a string takes anything");
    None
}
