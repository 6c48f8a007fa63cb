//! Graphs and shapes far larger than usual.

use fastrand::Rng;
use stridefuse::{ErrorKind, Graph, Layout, Options, Stage, View};
use stridefuse_tests::large::FAMILIES;
use stridefuse_tests::{Values, backends, compile, compile_for, jits, views, workload};

#[test]
fn large_graphs_are_right_on_a_quarter_of_a_threads_usual_stack() {
    let check_all = || {
        for family in FAMILIES {
            let text = (family.text)(family.large);
            let rng = &mut Rng::with_seed(1);
            for program in jits().map(|jit| compile_for(&text, jit)) {
                let shapes = program.shapes(&[]).unwrap();
                let ports = program.inputs().iter().chain(program.targets());
                let tensors: Vec<_> = (ports.zip(shapes.inputs.iter().chain(&shapes.targets)))
                    .map(|(port, shape)| Values::Moderate.tensor(port.dtype(), shape, rng))
                    .collect();
                let (inputs, targets) = tensors.split_at(shapes.inputs.len());
                let updated = if program.targets()[0].is_updated() { targets } else { &[] };
                let agreement = program.check(&views(inputs), &views(updated));
                assert!(agreement.is_ok(), "{}: {agreement:?}", family.name);
            }
        }
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(check_all).unwrap().join().unwrap();
}

#[test]
fn a_new_length_of_a_graph_with_hundreds_of_bodies_compiles_nothing() {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", ["n"]);
    for k in 1..400 {
        graph.output(&format!("y{k}"), x.slice(0, k..) + k);
    }
    let program = graph.compile().unwrap();
    for length in [500, 501] {
        program.eval(&[View::new(&[0.0f32; 501][..length], &[length]).unwrap()]).unwrap();
        assert_eq!(program.stats().leaves, 399);
    }
}

/// Tests run with overflow checks, so any sum or product of sizes that wraps fails here.
#[test]
fn the_largest_shapes_are_planned_without_overflow() {
    let graphs = [
        "x = input f64[a, b]\nt = permute(x, axes=[1, 0])\ny = flip(t, axis=0)\noutput y",
        "x = input f64[a, b]\ny = softmax(x, axis=0)\nz = softmax(x, axis=1)\noutput y, z",
        "x = input f64[a, b]\nw = input f64[b]\ny = layer_norm(x, w, w)\nstore(x, y)",
        "x = input f64[a, b]\nt = permute(x, axes=[1, 0])\nr = reshape(t, shape=[a, b])
        y = sub(r, x)\nstore(x, y)",
        "x = input f64[a, b]\ni = input i64[a]\ny = gather(x, i)\nstore(x, y, axis=0, rows=i)",
        "x = input f64[a, b]\ns = slice(x, axis=1, step=-3)\nt = slice(x, axis=1, step=2)
        y = concat(s, t, axis=1)\noutput y",
    ];
    let sizes = [(1 << 28, 1 << 28), (3, (1 << 56) / 3), ((1 << 56) / 37, 37), (1 << 49, 128)];
    for (text, (a, b)) in graphs.into_iter().flat_map(|text| sizes.map(|size| (text, size))) {
        let explanation = compile(text, Options::new()).explain(&[("a", a), ("b", b)]).unwrap();
        assert!(explanation.bytes_moved() >= 8 * a * b, "{text}");
        assert!(explanation.stage(Stage::Plan).unwrap().contains("GiB moved"));
    }
    let rope = compile(&workload("rope_qkv_view").replace("512", "n"), Options::new());
    assert_eq!(rope.explain(&[("n", 1 << 43)]).unwrap().kernels(), 1);
}

#[test]
fn a_shape_that_overflows_is_refused() {
    let one = |shape: &[usize]| {
        View::strided(&[0.0f32], Layout::new(shape, &vec![0; shape.len()], 0).unwrap()).unwrap()
    };
    let column = "x = input f32[n]\nc = reshape(x, shape=[n, 1])";
    for rest in ["y = add(c, x)", "y = broadcast(x, shape=[n, n, n])", "y = iota(length=n*n)"] {
        for program in
            backends().map(|each| compile_for(&format!("{column}\n{rest}\noutput y"), each))
        {
            let error = program.eval(&[one(&[1 << 32])]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
            assert!(error.subject().unwrap().starts_with("`y`"), "{error}");
            assert_eq!(program.explain(&[("n", usize::MAX)]).unwrap_err().kind(), ErrorKind::Limit);
        }
    }
    let graph = Graph::new();
    let x = graph.input::<u8>("x", [1u64 << 56]);
    graph.output("y", graph.concat(&[x; 256], 0));
    assert_eq!(graph.check().unwrap_err().kind(), ErrorKind::Limit);
}
