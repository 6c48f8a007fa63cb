//! `rope_at` against the formula, in each of its variants.

use stridefuse::{
    Angles, Backend, DType, ErrorKind, Graph, Options, Pairing, Rope, SectionOrder, View,
};
use stridefuse_tests::{backends, compile_for, workload};

/// The cos and sin of each of `pairs` pairs that `rope` applies at one row of `positions`.
fn tables(rope: &Rope, pairs: usize, positions: &[i64], backend: Backend) -> Vec<(f64, f64)> {
    let graph = Graph::new();
    let shape = if positions.len() == 1 { vec![] } else { vec![positions.len()] };
    let x = graph.input::<f32>("x", [2 * pairs]);
    let p = graph.input::<i64>("p", &shape[..]);
    graph.output("y", x.rope_at(p, rope));
    let x: Vec<f32> = [1.0, 0.0].repeat(pairs);
    let program = graph.compile_with(Options::new().backend(backend)).unwrap();
    let y = program
        .eval(&[View::new(&x, &[2 * pairs]).unwrap(), View::new(positions, &shape).unwrap()])
        .unwrap();
    y[0].as_slice::<f32>().unwrap().chunks(2).map(|pair| (pair[0].into(), pair[1].into())).collect()
}

#[track_caller]
fn assert_turns(rope: &Rope, positions: &[i64], factor: f64, angles: &[f64]) {
    for backend in backends() {
        for ((cos, sin), angle) in
            tables(rope, angles.len(), positions, backend).into_iter().zip(angles)
        {
            let error = (cos - factor * angle.cos()).abs().max((sin - factor * angle.sin()).abs());
            assert!(error < 2e-7 * factor, "angle {angle} on {backend}: ({cos}, {sin})");
        }
    }
}

#[test]
fn angles_stay_right_at_long_contexts() {
    let rope = Rope::new(Pairing::Interleaved, 500_000.0);
    for position in [0, 1, -5, 131_071, (1 << 24) - 1, 1 << 24] {
        let angles: Vec<_> = (0..64)
            .map(|pair| position as f64 * 500_000f64.powf(-f64::from(pair) / 64.0))
            .collect();
        assert_turns(&rope, &[position], 1.0, &angles);
    }
}

#[test]
fn given_frequencies_with_each_option() {
    let rope = || Rope::with_frequencies(Pairing::Interleaved, &[0.3, 0.0, 0.007]);
    let exact = [0.3, 0.0, 0.007].map(|frequency| frequency * 100_003.0);
    assert_turns(&rope().attention_factor(1.25), &[100_003], 1.25, &exact);
    assert_turns(&rope().inverse(), &[100_003], 1.0, &exact.map(|angle| -angle));
    let rounded = [0.3f32, 0.0, 0.007].map(|frequency| f64::from(frequency * 100_003.0));
    assert!((rounded[0] - exact[0]).abs() > 1e-4);
    assert_turns(&rope().angles(Angles::F32), &[100_003], 1.0, &rounded);
}

#[test]
fn sections_choose_each_pair_s_stream() {
    let rope =
        |order| Rope::with_frequencies(Pairing::Interleaved, &[1.0; 7]).sections(order, &[4, 2, 1]);
    assert_turns(
        &rope(SectionOrder::Chunked),
        &[1, 2, 3],
        1.0,
        &[1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 3.0],
    );
    assert_turns(
        &rope(SectionOrder::Interleaved),
        &[1, 2, 3],
        1.0,
        &[1.0, 2.0, 3.0, 1.0, 2.0, 1.0, 1.0],
    );
}

#[test]
fn offsets_for_each_batch_row_equal_ids_in_both_head_orders_and_never_recompile() {
    let graph = Graph::new();
    let rope = Rope::new(Pairing::Half, 10_000.0).dim(8).start(4);
    let x = graph.input::<f64>("x", [2, 3, 5, 12]);
    let from_offsets = graph.input::<i32>("offsets", [2, 1, 1]) + graph.iota(DType::I32, 5);
    let ids = graph.input::<i32>("ids", [2, 5, 1]);
    graph.output("heads_first", x.rope_at(from_offsets, &rope));
    graph.output("tokens_first", x.transpose(1, 2).rope_at(ids, &rope).transpose(1, 2));
    let program = graph.compile().unwrap();
    let x = (0..360).map(f64::from).collect::<Vec<_>>();
    for offsets in [[0, 7], [4000, 1]] {
        let ids: Vec<i32> = offsets.iter().flat_map(|&offset| offset..offset + 5).collect();
        let inputs = [
            View::new(&x, &[2, 3, 5, 12]),
            View::new(&offsets, &[2, 1, 1]),
            View::new(&ids, &[2, 5, 1]),
        ];
        let y = program.eval(&inputs.map(Result::unwrap)).unwrap();
        assert_eq!(y[0].as_bytes(), y[1].as_bytes());
        let y = y[0].as_slice::<f64>().unwrap();
        assert!(y[348..352] == x[348..352] && y[352] != x[352]);
    }
    assert_eq!(program.stats().plans, 1);
}

#[test]
fn sin_and_cos_are_computed_for_each_position_not_each_head() {
    let two_heads = workload("rope_partial_base").replace("[1, 32,", "[1, 2,");
    for text in [workload("rope_partial_base"), two_heads] {
        let plan = compile_for(&text, Backend::Auto).explain(&[]).unwrap().to_string();
        let with_sin: Vec<_> = plan.split("  nest ").filter(|nest| nest.contains(" sin")).collect();
        assert!(with_sin.len() == 1 && !with_sin[0].contains("load   x"), "{plan}");
    }
}

#[test]
fn misfits_say_what_is_wrong() {
    let cases = [
        ("rope_at(x, p, pairing=half, dim=5)", "odd"),
        ("rope_at(x, p, pairing=half, dim=10)", "at most the last axis's 8"),
        ("rope_at(x, p, pairing=half, dim=4, start=6)", "start=6"),
        ("rope_at(x, p, pairing=half, sections=[1, 1, 1])", "add up to 4"),
        ("rope(x, wide, wide, pairing=half)", "one entry for each pair"),
        ("rope(x, short, short, pairing=half)", "tables whose other axes"),
        ("rope(x, wide, short, pairing=half)", "of one shape"),
    ];
    for (op, words) in cases {
        let text = format!(
            "x = input f32[3, 8]\np = input i32[3]\nwide = input f32[3, 8]\nshort = input f32[2, 4]\ny = {op}\noutput y"
        );
        let error = Graph::parse(&text).unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.to_string().contains(words), "{error}");
    }
}
