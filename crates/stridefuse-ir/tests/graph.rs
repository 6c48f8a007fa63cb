//! The dtype and shape rules, and what a graph keeps.

use stridefuse_ir::text::parse;
use stridefuse_ir::{Bindings, ErrorKind, Extents, Graph, List, Result};

const INPUTS: &str = "x = input f32[n, 8]\nm = input f32[2, 3]\nh = input bf16[n, 1]\n\
                      t = input f32[k, 2]\ni = input i32[n]\ne = input f32[0, 3]\ns = input f32[]\n";

fn graph(body: &str) -> Result<Graph> {
    parse(&format!("{INPUTS}{}\noutput y", body.replace("; ", "\n")))
}

fn resolve(body: &str, n: usize, k: usize) -> Result<Extents> {
    let graph = graph(body).unwrap();
    let mut bindings = Bindings::default();
    bindings.bind(&"n".into(), n);
    bindings.bind(&"k".into(), k);
    Ok(graph.resolve(&bindings)?.swap_remove(graph.outputs()[0].node.index()))
}

#[test]
fn types_before_and_in_a_call() {
    for (body, before, in_call) in [
        ("y = add(s, x)", "f32[n, 8]", &[5, 8][..]),
        ("y = lt(h, 1)", "bool[n, 1]", &[5, 1]),
        ("y = select(true, 1, 2)", "i32[]", &[]),
        ("y = exp(1)", "f32[]", &[]),
        ("a = sum(t); y = add(a, x)", "f32[?, 8]", &[5, 8]),
        ("y = reshape(x, shape=[-1, 2])", "f32[4*n, 2]", &[20, 2]),
        ("y = reshape(x, shape=[-1, 10])", "f32[?, 10]", &[4, 10]),
        ("y = permute(x, axes=[-1, 0])", "f32[8, n]", &[8, 5]),
        ("y = slice(x, axis=0, start=1, step=3)", "f32[?, 8]", &[2, 8]),
        ("y = slice(x, axis=0, step=-1)", "f32[n, 8]", &[5, 8]),
        ("y = concat(x, x, axis=0)", "f32[2*n, 8]", &[10, 8]),
        ("y = concat(e, m, axis=0)", "f32[2, 3]", &[2, 3]),
        ("y = broadcast(h, shape=[k, n, 0])", "bf16[k, n, 0]", &[5, 5, 0]),
        ("y = iota(length=n*k*2, dtype=u8)", "u8[2*k*n]", &[50]),
        ("y = gather(m, i)", "f32[n, 3]", &[5, 3]),
        ("y = mean(e, axis=0)", "f32[1, 3]", &[1, 3]),
        ("a = cast(x, to=f16); y = rope(a, t, t, pairing=half, start=4)", "f16[n, 8]", &[5, 8]),
    ] {
        let graph = graph(body).unwrap();
        let y = &graph[graph.outputs()[0].node];
        assert_eq!(format!("{}{}", y.dtype, List(&y.shape)), before, "{body}");
        assert_eq!(resolve(body, 5, 5).unwrap()[..], *in_call, "{body}");
    }
}

#[test]
fn a_free_size_that_names_settle_survives_an_empty_call() {
    assert_eq!(resolve("y = reshape(x, shape=[n, -1, 2])", 0, 1).unwrap()[..], [0, 4, 2]);
}

#[test]
fn misfits_are_refused_when_the_node_is_added() {
    use ErrorKind::{DType, Graph, Shape};
    for (body, kind, message) in [
        ("y = add(x, h)", DType, "`cast`"),
        ("y = exp(i)", DType, "a float dtype"),
        ("y = add(i, 0.5)", DType, "i32 can hold"),
        ("y = select(x, x, x)", DType, "a bool condition"),
        ("y = gather(x, s)", DType, "an integer dtype"),
        ("y = iota(length=2, dtype=bool)", DType, "found bool"),
        ("y = add(x, m)", Shape, "broadcast together"),
        ("y = reshape(x, shape=[n, 7])", Shape, "8*n elements"),
        ("y = reshape(m, shape=[4, -1])", Shape, "[4, -1]"),
        ("y = reshape(e, shape=[0, -1])", Shape, "[0, -1]"),
        ("y = reshape(m, shape=[-1, -1])", Shape, "at most one -1"),
        ("y = permute(m, axes=[0, 0])", Shape, "axes once"),
        ("y = flip(s, axis=0)", Shape, "rank 0"),
        ("y = broadcast(m, shape=[3])", Shape, "can broadcast"),
        ("y = slice(m, axis=0, step=0)", Graph, "`step`"),
        ("y = concat(m, e)", Shape, "differ only on axis 1"),
        ("y = concat(m, s)", Shape, "differ only on axis 1"),
        ("y = gather(s, i)", Shape, "a scalar"),
        ("y = amax(e, axis=0)", Shape, "at least one element"),
        ("y = rms_norm(x, m)", Shape, "a weight"),
        ("y = rms_norm(x, s, eps=nan)", Graph, "a number"),
        ("y = rope(x, t, m, pairing=half)", Shape, "tables of one shape"),
        ("y = rope(x, t, t, pairing=half, start=5)", Shape, "start=5 and dim=4"),
        ("y = rope_at(m, 0, pairing=half)", Shape, "the odd 3"),
        ("y = rope_at(x, i, pairing=half, base=0)", Graph, "`base`"),
        ("y = rope_at(x, i, pairing=half, dim=4, frequencies=[1])", Shape, "2 frequencies"),
        ("y = rope_at(x, i, pairing=half, sections=[1, 1])", Shape, "add up to 4"),
        ("y = rope_at(x, 0, pairing=half, sections=[2, 2])", Shape, "2 streams"),
        ("y = neg(x); store(y, x)", Graph, "as the target"),
        ("store(x, h)", DType, "f32 and bf16"),
        ("store(e, m, axis=0, offset=0)", Shape, "fits in [0, 3]"),
        ("store(m, s, axis=0, offset=0)", Shape, "rank 2"),
        ("y = sum(i); store(m, m, axis=1, rows=y)", Shape, "broadcast to [2, 1]"),
    ] {
        let error = graph(body).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(message), "{body}: {error:?}");
    }
}

#[test]
fn misfits_of_named_sizes_are_refused_in_the_call() {
    for (body, n, k) in [
        ("a = sum(t); y = add(a, x)", 2, 3),
        ("y = concat(x, t)", 1, 2),
        ("y = reshape(x, shape=[-1, 3])", 2, 1),
        ("y = reshape(x, shape=[k, 8])", 2, 1),
        ("y = amin(x, axis=0)", 0, 1),
        ("y = rope(x, t, t, pairing=half)", 1, 2),
        ("y = x; store(t, x, axis=1, rows=i)", 2, 2),
        ("y = x; store(m, m, axis=0, offset=i)", 2, 2),
    ] {
        let error = resolve(body, n, k).unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.origin().is_some(), "{body}: {error}");
    }
    assert_eq!(
        resolve("y = iota(length=n*k)", 1 << 40, 1 << 40).unwrap_err().kind(),
        ErrorKind::Limit
    );
    assert_eq!(resolve("y = iota(length=other)", 1, 1).unwrap_err().kind(), ErrorKind::Unbound);
}

#[test]
fn common_and_dead_nodes_go_but_signed_zeros_stay_apart() {
    let body = "dead = mul(x, 3); a = add(x, 0.0); b = add(x, 0); c = add(x, -0.0); y = mul(b, c); \
                d = neg(m); store(m, d)";
    let kept =
        "a = add(x, 0.0)\nc = add(x, -0.0)\ny = mul(a, c)\nd = neg(m)\nstore(m, d)\noutput y\n";
    assert_eq!(graph(body).unwrap().pruned().to_string(), format!("{INPUTS}{kept}"));
}
