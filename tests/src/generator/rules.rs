//! The ops that random graphs are made of.

use super::{SIZES, Value, Writer, rows};
use stridefuse::{DType, Graph, Layout};

/// Writes a node over a value, or declines if the op does not suit it.
type Rule = fn(&mut Writer, &Value) -> Option<Value>;

/// Each rule, after its weight.
pub const RULES: &[(usize, Rule)] = &[
    (6, unary),
    (6, binary),
    (1, ternary),
    (2, cast),
    (3, reshape),
    (3, permute),
    (3, slice),
    (2, flip),
    (1, broadcast),
    (3, concat),
    (2, rope),
    (1, rows::rope_at),
    (4, rows::reduce),
    (2, rows::layer),
    (1, rows::gather),
    (1, rows::iota),
    (3, rows::store),
];

/// The ops of one operand.
pub const UNARY_OPS: &[&str] = &[
    "neg",
    "abs",
    "sign",
    "recip",
    "sqrt",
    "rsqrt",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log1p",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
    "erf",
    "round",
    "floor",
    "ceil",
    "trunc",
    "is_nan",
    "is_inf",
    "not",
    "relu",
    "sigmoid",
    "silu",
    "softplus",
    "gelu",
    "gelu_tanh",
    "leaky_relu",
];

/// The ops of two operands.
pub const BINARY_OPS: &[&str] = &[
    "add",
    "sub",
    "mul",
    "div",
    "rem",
    "floor_div",
    "mod",
    "pow",
    "atan2",
    "min",
    "max",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "and",
    "or",
    "xor",
    "shl",
    "shr",
];

/// Any dtype, and a float more often than not.
pub fn dtype(graph: &mut Writer) -> DType {
    let floats = [DType::F32, DType::F32, DType::F16, DType::BF16];
    if graph.rng.bool() { graph.pick(&floats) } else { graph.pick(DType::ALL) }
}

pub fn literals(dtype: DType) -> &'static [&'static str] {
    match dtype {
        DType::Bool => &["true", "false"],
        _ if dtype.is_float() => &["0.0", "-0.0", "1", "-1", "2", "0.1", "-3.7", "1e-5", "inf"],
        _ if dtype.is_signed_integer() => &["0", "1", "-1", "3", "-128", "100"],
        _ => &["0", "1", "3", "255"],
    }
}

/// Applies an elementwise op to `x` and partners, unless it does not take their dtype.
fn elementwise(graph: &mut Writer, op: &str, arity: usize, x: &Value) -> Option<Value> {
    let probe =
        format!("x = input {}[]\ny = {op}({})\noutput y", x.dtype, vec!["x"; arity].join(", "));
    let dtype =
        Graph::parse(&probe).ok()?.compile().expect("the graph is sound").targets()[0].dtype();
    let mut operands: Vec<_> =
        (1..arity).map(|_| graph.partner(x)).chain([x.to_string()]).collect();
    graph.rng.shuffle(&mut operands);
    Some(graph.define(dtype, x.shape.clone(), format!("{op}({})", operands.join(", "))))
}

fn unary(graph: &mut Writer, x: &Value) -> Option<Value> {
    let op = graph.pick(UNARY_OPS);
    elementwise(graph, op, 1, x)
}

fn binary(graph: &mut Writer, x: &Value) -> Option<Value> {
    // Arithmetic keeps more of what came before it than a comparison does.
    let op = if graph.rng.bool() { graph.pick(&BINARY_OPS[..3]) } else { graph.pick(BINARY_OPS) };
    elementwise(graph, op, 2, x)
}

fn ternary(graph: &mut Writer, x: &Value) -> Option<Value> {
    let op = graph.pick(&["fma", "clamp", "select"]);
    if op != "select" {
        return elementwise(graph, op, 3, x);
    }
    let dtype = dtype(graph);
    let tested = graph.input(dtype, x.shape.clone());
    let (condition, other) = (elementwise(graph, "lt", 2, &tested)?, graph.partner(x));
    Some(graph.define(x.dtype, x.shape.clone(), format!("select({condition}, {x}, {other})")))
}

fn cast(graph: &mut Writer, x: &Value) -> Option<Value> {
    let dtype = dtype(graph);
    Some(graph.define(dtype, x.shape.clone(), format!("cast({x}, to={dtype})")))
}

pub fn reshape(graph: &mut Writer, x: &Value) -> Option<Value> {
    let mut left: usize = x.shape.iter().product();
    let mut shape = Vec::new();
    for _ in 0..graph.rng.usize(..4) {
        let divisors: Vec<_> = (1..=16).filter(|&size| left.is_multiple_of(size)).collect();
        shape.push(graph.pick(&divisors));
        left /= shape[shape.len() - 1];
    }
    shape.insert(graph.rng.usize(..=shape.len()), left);
    let definition = format!("reshape({x}, shape={shape:?})");
    Some(graph.define(x.dtype, shape, definition))
}

pub fn permute(graph: &mut Writer, x: &Value) -> Option<Value> {
    let mut axes: Vec<_> = (0..x.shape.len()).collect();
    graph.rng.shuffle(&mut axes);
    let shape = axes.iter().map(|&axis| x.shape[axis]).collect();
    Some(graph.define(x.dtype, shape, format!("permute({x}, axes={axes:?})")))
}

pub fn slice(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = graph.axis(x)?;
    let reach = x.shape[axis] as isize + 1;
    let [start, stop] = [(); 2].map(|()| graph.rng.bool().then(|| graph.rng.isize(-reach..=reach)));
    let step = graph.pick(&[1, 1, 1, 2, 2, 3, -1, -2]);
    let sliced =
        Layout::contiguous(&x.shape).and_then(|whole| whole.slice(spelled, start, stop, step));
    let sliced = sliced.expect("the axis and the step are sound");
    // Random ends cross too often, and an empty value tests little.
    if sliced.is_empty() && graph.rng.u8(..16) != 0 {
        return None;
    }
    let [start, stop] = [("start", start), ("stop", stop)]
        .map(|(name, end)| end.map_or(String::new(), |end| format!(", {name}={end}")));
    let definition = format!("slice({x}, axis={spelled}{start}{stop}, step={step})");
    Some(graph.define(x.dtype, sliced.shape().into(), definition))
}

pub fn flip(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (_, axis) = graph.axis(x)?;
    Some(graph.define(x.dtype, x.shape.clone(), format!("flip({x}, axis={axis})")))
}

fn broadcast(graph: &mut Writer, x: &Value) -> Option<Value> {
    let padded = std::iter::repeat_n(&1, graph.rng.usize(..2)).chain(&x.shape);
    let shape: Vec<_> =
        padded.map(|&size| if size == 1 { graph.pick(SIZES) } else { size }).collect();
    let definition = format!("broadcast({x}, shape={shape:?})");
    graph.fits(&shape).then(|| graph.define(x.dtype, shape, definition))
}

fn concat(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelled) = graph.axis(x)?;
    let with = |size| [&x.shape[..axis], &[size], &x.shape[axis + 1..]].concat();
    let joins = |other: &Value| {
        other.dtype == x.dtype
            && other.shape.get(axis).is_some_and(|&size| other.shape == with(size))
    };
    let (mut parts, mut total) = (vec![x.to_string()], x.shape[axis]);
    for _ in 0..graph.rng.usize(1..=2) {
        let earlier = graph.earlier(joins).filter(|_| graph.rng.u8(..3) != 0);
        let size = earlier.as_ref().map_or_else(|| graph.pick(SIZES), |part| part.shape[axis]);
        if graph.fits(&with(total + size)) {
            parts.push(earlier.unwrap_or_else(|| graph.input(x.dtype, with(size))).to_string());
            total += size;
        }
    }
    graph.rng.shuffle(&mut parts);
    Some(graph.define(
        x.dtype,
        with(total),
        format!("concat({}, axis={spelled})", parts.join(", ")),
    ))
}

fn rope(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (&channels, rows) = x.shape.split_last().filter(|(channels, _)| **channels >= 2)?;
    if !x.dtype.is_float() {
        return None;
    }
    let pairs = if graph.rng.bool() { channels / 2 } else { graph.rng.usize(1..=channels / 2) };
    let start = graph.rng.usize(..=channels - 2 * pairs);
    let shape = [graph.narrower(rows), vec![pairs]].concat();
    let dtype = graph.pick(&[x.dtype, x.dtype.carrier()]);
    let (cos, sin) = (graph.input(dtype, shape.clone()), graph.input(dtype, shape));
    let pairing = graph.pick(&["half", "interleaved"]);
    let definition = format!("rope({x}, {cos}, {sin}, pairing={pairing}, start={start})");
    Some(graph.define(x.dtype, x.shape.clone(), definition))
}
