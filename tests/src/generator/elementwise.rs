//! The rules for elementwise ops.

use super::size::Size;
use super::{Value, Writer};
use stridefuse::{DType, Graph};

/// The names in a table of ops, and some more.
macro_rules! names {
    ([$($more:literal)*] $($(#[$doc:meta])* $op:ident = $name:literal $(, $column:ident)*;)*) => {
        &[$($name,)* $($more),*]
    };
}

/// The ops of one operand.
pub const UNARY_OPS: &[&str] = stridefuse_ir::unary_ops!(names! { "leaky_relu" });

/// The ops of two operands.
pub const BINARY_OPS: &[&str] = stridefuse_ir::binary_ops!(names! {});

/// Any dtype that has arithmetic, and a float more often than not.
pub fn dtype(graph: &mut Writer) -> DType {
    let floats = [DType::F32, DType::F32, DType::F16, DType::BF16];
    let all: Vec<_> = DType::ALL.iter().copied().filter(computes).collect();
    if graph.rng.bool() { graph.pick(&floats) } else { graph.pick(&all) }
}

/// The 8-bit floats take no arithmetic.
pub fn computes(dtype: &DType) -> bool {
    !dtype.is_float() || dtype.size() > 1
}

pub fn literal(graph: &mut Writer, dtype: DType) -> String {
    match dtype.integer_range() {
        _ if dtype == DType::Bool => graph.rng.bool().to_string(),
        Some((low, high)) => {
            graph.pick(&[0, 1, 2, 3, 7, 8, 100, low.max(-1), low, high]).to_string()
        }
        None => {
            let usual = ["0.0", "-0.0", "1", "-1", "2", "0.5", "0.1", "-3.7", "1e-5"];
            let rare = ["inf", "-inf", "nan", "1e-40", "3e38"];
            if graph.one_in(8) { graph.pick(&rare) } else { graph.pick(&usual) }.into()
        }
    }
}

/// The dtype that `op` gives for operands of `dtype`, if it takes them.
fn result_dtype(op: &str, arity: usize, dtype: DType) -> Option<DType> {
    let probe = format!("x = input {dtype}[]\ny = {op}({})\noutput y", vec!["x"; arity].join(", "));
    Some(Graph::parse(&probe).ok()?.compile().expect("the graph is sound").targets()[0].dtype())
}

/// Applies one of `ops` that takes the dtype of `x`, to `x` and partners.
fn apply(graph: &mut Writer, ops: &[&str], arity: usize, x: &Value) -> Option<Value> {
    let (op, dtype) = (0..8).find_map(|_| {
        let op = graph.pick(ops);
        Some((op, result_dtype(op, arity, x.dtype)?))
    })?;
    let mut operands: Vec<_> =
        (1..arity).map(|_| graph.partner(x)).chain([x.to_string()]).collect();
    graph.rng.shuffle(&mut operands);
    if op == "leaky_relu" && graph.rng.bool() {
        operands.push(format!("slope={}", graph.pick(&[0.0, -0.5, 3.0])));
    }
    Some(graph.define(dtype, &x.shape, format!("{op}({})", operands.join(", "))))
}

pub fn unary(graph: &mut Writer, x: &Value) -> Option<Value> {
    apply(graph, UNARY_OPS, 1, x)
}

pub fn binary(graph: &mut Writer, x: &Value) -> Option<Value> {
    // Arithmetic keeps more of what came before it than a comparison does, and few dtypes
    // take the bitwise ops.
    let arithmetic = &BINARY_OPS[..3];
    let bitwise = &BINARY_OPS[BINARY_OPS.len() - 5..];
    let favoured = if x.dtype.is_float() { arithmetic } else { bitwise };
    let ops = if graph.one_in(3) { favoured } else { BINARY_OPS };
    apply(graph, ops, 2, x)
}

/// A value that depends on each element of `a` and of `b`, which broadcasts to it.
pub fn mix(graph: &mut Writer, a: &Value, b: &Value) -> Value {
    let op = if a.dtype == DType::Bool { "xor" } else { graph.pick(&["add", "sub"]) };
    graph.define(a.dtype, &a.shape, format!("{op}({a}, {b})"))
}

pub fn ternary(graph: &mut Writer, x: &Value) -> Option<Value> {
    if !graph.one_in(3) {
        return apply(graph, &["fma", "clamp"], 3, x);
    }
    let dtype = dtype(graph);
    let shape = graph.narrower(&x.shape);
    let tested = graph.input(dtype, &shape);
    let condition = apply(graph, &["lt"], 2, &tested)?;
    let other = graph.partner(x);
    Some(graph.define(x.dtype, &x.shape, format!("select({condition}, {x}, {other})")))
}

pub fn cast(graph: &mut Writer, x: &Value) -> Option<Value> {
    let dtype = dtype(graph);
    Some(graph.define(dtype, &x.shape, format!("cast({x}, to={dtype})")))
}

pub fn constant(graph: &mut Writer, x: &Value) -> Option<Value> {
    let definition = format!("constant({}, dtype={})", literal(graph, x.dtype), x.dtype);
    let constant = graph.define(x.dtype, &[], definition);
    Some(mix(graph, x, &constant))
}

/// Something costly of a smaller value, which the planner may turn into a table.
pub fn table(graph: &mut Writer, x: &Value) -> Option<Value> {
    let shape = graph.narrower(&x.shape);
    let small = graph.input(x.dtype, &shape);
    let costly = apply(graph, &["sin", "gelu", "log1p"], 1, &small)?;
    Some(mix(graph, x, &costly))
}

/// More values alive at once than there are registers.
pub fn crowd(graph: &mut Writer, x: &Value) -> Option<Value> {
    let terms = (0..graph.rng.usize(6..20)).map(|_| apply(graph, &["mul", "min"], 2, x));
    let terms: Vec<_> = terms.collect::<Option<_>>()?;
    let both_ways = terms.iter().chain(terms.iter().rev());
    Some(both_ways.fold(x.clone(), |all, term| mix(graph, &all, term)))
}

/// A power or a division whose second operand is a literal, which has code of its own.
pub fn by_literal(graph: &mut Writer, x: &Value) -> Option<Value> {
    let definition = match x.dtype.integer_range() {
        _ if x.dtype == DType::Bool => return None,
        None => format!("pow({x}, {})", f64::from(graph.rng.i8(-17..=17)) / 2.0),
        Some((low, high)) => {
            let divisor = graph.pick(&[3, 7, 10, 64, 127, 1009, -1, -7, -64, high / 2 + 2]);
            let op = graph.pick(&["div", "rem", "floor_div", "mod"]);
            format!("{op}({x}, {})", divisor.clamp(low, high))
        }
    };
    Some(graph.define(x.dtype, &x.shape, definition))
}

/// A value for each index of the last axis but one, as a group norm has with channels last.
pub fn per_group(graph: &mut Writer, x: &Value) -> Option<Value> {
    let groups = x.shape[x.shape.len().checked_sub(2)?];
    let each = graph.input(x.dtype, &[groups, Size::ONE]);
    Some(mix(graph, x, &each))
}

pub fn random(graph: &mut Writer, x: &Value) -> Option<Value> {
    let dtype = graph.dtype_holding(0);
    let seed = graph.input(dtype, &[]);
    let shape = graph.spell_shape(&x.shape);
    let drawn = graph.define(DType::F32, &x.shape, format!("random({seed}, shape=[{shape}])"));
    let kept = graph.define(DType::Bool, &x.shape, format!("ge({drawn}, 0.3)"));
    let other = literal(graph, x.dtype);
    Some(graph.define(x.dtype, &x.shape, format!("select({kept}, {x}, {other})")))
}
