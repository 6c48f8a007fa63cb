use super::*;
use crate::{DType, ErrorKind, Origin, Pairing, Rope, bf16};
use stridefuse_ir::op::{BinaryOp, ReduceOp, UnaryOp};

fn op_name(value: Value) -> &'static str {
    value.inspect(|node| node.op.name()).expect("the graph is sound")
}

/// Asserts that the graph has failed with `kind`, at this line.
macro_rules! assert_fails_here {
    ($kind:ident, |$graph:ident, $x:ident| $build:expr) => {
        let $graph = Graph::new();
        let $x = $graph.input::<f32>("x", ("n", 4));
        let _ = $build;
        let _ = $x.flip(9).transpose(0, 1).named("later").dtype();
        let error = $graph.check().unwrap_err();
        let Some(Origin::Code(place)) = error.origin() else { panic!("no origin: {error}") };
        assert_eq!(
            (error.kind(), place.file(), place.line()),
            (ErrorKind::$kind, file!(), line!())
        );
    };
}

#[test]
fn the_first_error_names_the_callers_line() {
    let other = Graph::new();
    let foreign = other.input::<f32>("x", ("n", 4));
    assert_fails_here!(DType, |graph, x| x + x.cast(DType::F16));
    assert_fails_here!(DType, |graph, x| 0.5 * x.cast(DType::I32));
    assert_fails_here!(DType, |graph, x| !x);
    assert_fails_here!(DType, |graph, x| graph.constant(DType::U8, 256));
    assert_fails_here!(DType, |graph, x| graph.store(x, true));
    assert_fails_here!(Shape, |graph, x| x * graph.input::<f32>("y", [5]));
    assert_fails_here!(Shape, |graph, x| x.reshape((-2, 4)));
    assert_fails_here!(Shape, |graph, x| x.transpose(0, 2));
    assert_fails_here!(Shape, |graph, x| x.sum(2));
    assert_fails_here!(Shape, |graph, x| x.split(1, [1, 2]));
    assert_fails_here!(Shape, |graph, x| x.split(0, [1, 2]));
    assert_fails_here!(Shape, |graph, x| x.split(2, [4]));
    assert_fails_here!(Shape, |graph, x| x.split(1, [usize::MAX, 5]));
    assert_fails_here!(Shape, |graph, x| x.broadcast(x.slice(0, 1..).shape()));
    assert_fails_here!(Graph, |graph, x| x.reshape(("-1", 4)));
    assert_fails_here!(Graph, |graph, x| graph.input::<f32>("y", ["a b"]));
    assert_fails_here!(Shape, |graph, x| graph.input::<f32>("y", [-1]));
    assert_fails_here!(Shape, |graph, x| graph.iota(DType::I32, -3));
    assert_fails_here!(Graph, |graph, x| x.slice_step(0, .., 0));
    assert_fails_here!(Graph, |graph, x| x.exp().named("two\nlines"));
    assert_fails_here!(Graph, |graph, x| graph.concat(&[], 0));
    assert_fails_here!(Graph, |graph, x| graph.output("x", -x));
    assert_fails_here!(Graph, |graph, x| graph.store(-x, x));
    assert_fails_here!(Graph, |graph, x| x + foreign);
    assert_fails_here!(Graph, |graph, x| graph.output("y", foreign));
    assert_fails_here!(Graph, |graph, x| graph.store_rows(x, 0, foreign, 0.0));
}

#[test]
fn a_graph_needs_a_root() {
    let graph = Graph::new();
    let x = graph.scalar::<f32>("x");
    assert_eq!(graph.finish().unwrap_err().kind(), ErrorKind::Graph);
    graph.store(x, 0);
    assert_eq!(graph.finish().unwrap().stores().len(), 1);
}

#[test]
fn equal_nodes_merge_and_dead_ones_go() {
    let graph = Graph::new();
    let x = graph.input::<bf16>("x", [4]);
    let _ = x.sqrt();
    graph.output("y", x.exp() * x.exp());
    let ops: Vec<_> = graph.finish().unwrap().nodes().map(|(_, node)| node.op.name()).collect();
    assert_eq!(ops, ["input", "exp", "mul"]);
}

#[test]
fn every_table_op_has_its_method() {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", [4]);
    let i = graph.input::<i32>("i", [4]);
    macro_rules! named_alike {
        ($arguments:tt $($method:ident)*) => {
            vec![$((stringify!($method), op_name(x.$method $arguments))),*]
        };
    }
    let mut pairs = named_alike!((0) sum mean amax amin prod argmax argmin);
    macro_rules! rows {
        ([$arguments:tt] $($(#[$doc:meta])* $op:ident = $name:literal, $domain:ident, $outcome:ident $(, $method:ident)?;)*) => {
            $($(pairs.push(($name, op_name(x.$method $arguments)));)?)*
        };
    }
    stridefuse_ir::unary_ops!(rows! { () });
    stridefuse_ir::binary_ops!(rows! { (2) });
    let operators =
        [-x, !i, x + 1, x - 1, x * 2, x / 2, x % 2, i & 1, i | 1, i ^ 1, i << 1, i >> 1];
    let spellings = "neg not add sub mul div rem and or xor shl shr".split(' ');
    pairs.extend(spellings.zip(operators.into_iter().map(op_name)));
    pairs.iter().for_each(|(method, op)| assert_eq!(method, op));
    // `peak` is only for composites.
    assert_eq!(pairs.len() + 1, UnaryOp::ALL.len() + BinaryOp::ALL.len() + ReduceOp::ALL.len());
}

#[test]
fn shapes_mix_numbers_and_names() {
    let graph = Graph::new();
    let sizes: [&dyn Size; 3] = [&"b", &String::from("s"), &8usize];
    let x = graph.input::<f32>("x", sizes);
    let half = 4usize;
    for (value, printed) in [
        (x.reshape(("2*b*s", -1)), "reshape f32[2*b*s, 4]"),
        (x.transpose(0, -1), "permute f32[8, s, b]"),
        (x.slice(-1, ..half), "slice f32[b, s, 4]"),
        (x.slice(-1, -3..), "slice f32[b, s, 3]"),
        (x.slice_step(-1, 1..u64::MAX, 3), "slice f32[b, s, 3]"),
        ((2.0 * x).exp().gt(1), "gt bool[b, s, 8]"),
        (graph.constant(DType::U8, 7).broadcast(vec![2, 3]), "broadcast u8[2, 3]"),
    ] {
        assert_eq!(format!("{value:?}"), format!("Value({printed})"));
    }
}

#[test]
fn code_and_text_build_the_same_graph() {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", ("n", 4));
    let w = graph.input::<f32>("w", [4]);
    let at = graph.iota(DType::I32, "n").named("at");
    let a = (1 - x).named("a").fma(w, 2.0).named("b").clamp(-1, 1).named("c");
    let d = a.lt(0).named("low").select(w, a).named("d").leaky_relu(0.25).named("e");
    let f = d.rms_norm(w, 1e-5).named("f").layer_norm(w, 0, 1e-6).named("g");
    let h = f.softmax(-1).named("h").gather(at).named("i");
    graph.output("y", h.rope_at(at, &Rope::new(Pairing::Half, 100.0)));
    let text = "x = input f32[n, 4]
        w = input f32[4]
        at = iota(length=n, dtype=i32)
        a = sub(1, x)
        b = fma(a, w, 2)
        c = clamp(b, -1, 1)
        low = lt(c, 0)
        d = select(low, w, c)
        e = leaky_relu(d, slope=0.25)
        f = rms_norm(e, w, eps=1e-5)
        g = layer_norm(f, w, 0, eps=1e-6)
        h = softmax(g, axis=-1)
        i = gather(h, at)
        y = rope_at(i, at, pairing=half, base=100)
        output y";
    assert_eq!(graph.to_string(), Graph::parse(text).unwrap().to_string());
}

/// The result of `build` on the numbers 0 to 5.
fn on_six(build: impl Fn(Value) -> Value) -> Vec<i32> {
    let graph = Graph::new();
    graph.output("y", build(graph.iota(DType::I32, 6)));
    graph.compile().unwrap().eval(&[]).unwrap()[0].as_slice().unwrap().to_vec()
}

#[test]
#[expect(clippy::reversed_empty_ranges, reason = "they count from the end, or run down")]
fn inclusive_ranges_reach_either_end() {
    assert_eq!(on_six(|x| x.slice(0, 1..=3)), [1, 2, 3]);
    assert_eq!(on_six(|x| x.slice(0, 4..=-1)), [4, 5]);
    assert_eq!(on_six(|x| x.slice(0, ..=-5)), [0, 1]);
    assert_eq!(on_six(|x| x.slice(0, 5..=u64::MAX)), [5]);
    assert_eq!(on_six(|x| x.slice_step(0, 4..=0, -2)), [4, 2, 0]);
    assert_eq!(on_six(|x| x.slice_step(0, ..=-2, -1)), [5, 4]);
}

#[test]
fn split_parts_follow_one_another() {
    let parts = [0, 1, 2].map(|part| on_six(|x| x.split(0, [2, 0, 4])[part]));
    assert_eq!(parts, [&[0, 1][..], &[], &[2, 3, 4, 5]]);
}

#[test]
fn assignments_are_their_operators() {
    let assigned = on_six(|x| {
        let mut y = x;
        y += 20;
        y -= x * 3;
        y *= 7;
        y /= 2;
        y %= 40;
        y <<= 3;
        y |= 5;
        y ^= x;
        y >>= 1;
        y &= 0x5f;
        y.to::<u8>().to::<i32>()
    });
    let plain = |x: i32| ((((((20 - 2 * x) * 7 / 2 % 40) << 3) | 5) ^ x) >> 1) & 0x5f;
    assert_eq!(assigned, [0, 1, 2, 3, 4, 5].map(plain));
}

#[test]
fn an_f32_goes_on_the_left_of_a_borrowed_value() {
    let graph = Graph::new();
    let x = graph.scalar::<f64>("x");
    let seven = 7f32;
    let values = [seven + &x, (seven - &x).abs(), seven * &x, seven / &x, seven % &x, 0.1 * &x];
    graph.output("y", graph.stack(&values, 0));
    let results = graph.compile().unwrap().eval(&[crate::View::scalar(&2f64)]).unwrap();
    assert_eq!(results[0].as_slice::<f64>().unwrap(), [9.0, 5.0, 14.0, 3.5, 1.0, 0.2]);
}
