//! What the ops for sampling, training, pooling and bytes give, and how they fuse.

use stridefuse::{DType, ErrorKind, Graph, Options, Tensor, View, ViewMut};
use stridefuse_tests::{assert_backends_agree, backends, compile, compile_for, jits};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

/// Asserts that the last line of `steps` gives `expected` for the `f32` vector `x`.
#[track_caller]
fn gives(x: &[f64], steps: &str, expected: &[f64]) {
    let text = format!(
        "wide = input f64[n]\nx = cast(wide, to=f32)\n{}\nz = cast(y, to=f64)\noutput z",
        steps.replace("; ", "\n")
    );
    for backend in backends() {
        let found = compile_for(&text, backend).eval(&[View::new(x, &[x.len()]).unwrap()]).unwrap();
        let found = found[0].as_slice::<f64>().unwrap();
        let is_near = |(a, b): (&f64, &f64)| {
            a == b || (a - b).abs() <= 3e-7 * b.abs() && b.is_finite() || a.is_nan() && b.is_nan()
        };
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(is_near),
            "{found:?} on {backend}"
        );
    }
}

#[test]
fn orders_are_stable_with_equal_zeros_and_nan_on_top() {
    gives(&[1.0, 7.0, 7.0], "y = argmax(x)", &[1.0]);
    gives(&[-0.0, 0.0, -1.0], "y = argmax(x)", &[0.0]);
    gives(&[0.0, -0.0, 1.0], "y = argmin(x)", &[0.0]);
    gives(&[INF, NAN, -NAN], "y = argmax(x)", &[1.0]);
    gives(&[-INF, -NAN, NAN], "y = argmin(wide)", &[1.0]);
    let x = [2.0, NAN, 0.0, 2.0, -0.0, -INF];
    gives(&x, "y = argsort(x)", &[5.0, 2.0, 4.0, 0.0, 3.0, 1.0]);
    gives(&x, "y = argsort(wide, descending=true)", &[1.0, 0.0, 3.0, 2.0, 4.0, 5.0]);
    gives(&x, "y = top_k(x, k=2)", &[1.0, 0.0]);
    // Each element beats all before it, so the candidates are cut again and again.
    let rising: Vec<_> = (0..1000).map(|index| f64::from(index / 2)).collect();
    gives(&rising, "y = top_k(x, k=3)", &[998.0, 999.0, 996.0]);
}

#[test]
fn statistics_neither_cancel_nor_overflow() {
    gives(&[1e7, 1e7 + 1.0, 1e7 + 3.0], "y = var(x)", &[14.0 / 9.0]);
    gives(&[1.0, 2.0, 6.0], "y = var(x, correction=1)", &[7.0]);
    gives(&[1.0], "y = var(x, correction=1)", &[NAN]);
    gives(&[1000.0, 1000.0], "y = logsumexp(x)", &[1000.0 + 2f64.ln()]);
    gives(&[-INF, -INF], "y = logsumexp(x)", &[-INF]);
    gives(&[INF, 1.0], "y = logsumexp(x)", &[INF]);
    gives(&[], "y = logsumexp(x)", &[-INF]);
    gives(&[0.0, -500.0, -INF], "y = log_softmax(x)", &[0.0, -500.0, -INF]);
    gives(&[2.0, -3.0, 0.5], "y = prod(x)", &[-3.0]);
    gives(&[2.0, -3.0, 0.5, 0.0, 7.0], "y = cumprod(x)", &[2.0, -6.0, -3.0, -0.0, -0.0]);
    gives(&[-1.0, -0.0, 0.0, -0.0, 2.0], "y = cummax(x)", &[-1.0, -0.0, 0.0, 0.0, 2.0]);
    gives(&[1.0, 0.0, -0.0, 0.0, -2.0], "y = cummin(x)", &[1.0, 0.0, -0.0, -0.0, -2.0]);
    gives(&[1e8, 1.0, 1.0, -1e8, 1.0], "y = cumsum(x)", &[1e8, 1e8, 1e8, 2.0, 3.0]);
}

#[test]
fn padding_and_windows_are_those_of_numpy_and_pytorch() {
    let pad = |more: &str| format!("y = pad(x, axis=0, before=5, after=2, {more})");
    let x = [1.0, 2.0, 3.0];
    gives(&x, &pad("value=9"), &[9.0, 9.0, 9.0, 9.0, 9.0, 1.0, 2.0, 3.0, 9.0, 9.0]);
    gives(&x, &pad("mode=edge"), &[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 3.0, 3.0, 3.0]);
    gives(&x, &pad("mode=reflect"), &[2.0, 1.0, 2.0, 3.0, 2.0, 1.0, 2.0, 3.0, 2.0, 1.0]);
    gives(&x, &pad("mode=wrap"), &[2.0, 3.0, 1.0, 2.0, 3.0, 1.0, 2.0, 3.0, 1.0, 2.0]);
    gives(
        &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        "y = windows(x, axis=0, size=3, step=2)",
        &[1.0, 2.0, 3.0, 3.0, 4.0, 5.0],
    );
}

#[test]
fn scatters_go_in_the_order_of_their_indices() {
    let start = "t = iota(length=2, dtype=f32); k = iota(length=n); i = mul(k, 0)";
    gives(&[1e8, 1.0, -1e8, 2.0], &format!("{start}; y = index_add(t, i, x)"), &[2.0, 1.0]);
    gives(&[1e8, 1.0, -1e8, 2.0], &format!("{start}; y = scatter_add(t, i, x)"), &[2.0, 1.0]);
    gives(&[5.0, 6.0, 7.0], &format!("{start}; y = scatter(t, i, x)"), &[7.0, 1.0]);
}

#[test]
fn a_bad_index_is_named_and_nothing_is_written() {
    for op in [
        "gather(x, i, axis=0)",
        "take_along(x, i)",
        "index_add(x, i, x)",
        "scatter_add(x, i, 1)",
        "scatter(x, i, x)",
    ] {
        for (backend, bad) in backends().flat_map(|backend| [(backend, -1), (backend, 2)]) {
            let program = compile_for(
                &format!("x = input f32[2]\ni = input i8[2]\ny = {op}\nstore(x, y)"),
                backend,
            );
            let mut x = [1.0f32, 2.0];
            let error = program
                .run(
                    &[View::new(&[1i8, bad], &[2]).unwrap()],
                    &mut [ViewMut::new(&mut x, &[2]).unwrap()],
                )
                .unwrap_err();
            assert_eq!((error.kind(), x), (ErrorKind::Index, [1.0, 2.0]), "{op} on {backend}");
            assert!(
                error.found().contains(&bad.to_string())
                    && error.subject().unwrap().contains("`y`"),
                "{error}"
            );
        }
    }
}

#[test]
fn eight_bit_floats_round_and_overflow_as_in_ml_dtypes() {
    let x = [448.0, 464.0, 465.0, -INF, 17.0, 19.0, 0.001, 0.0009];
    gives(&x, "y = cast(x, to=f8e4m3)", &[448.0, 448.0, NAN, NAN, 16.0, 20.0, 1.0 / 512.0, 0.0]);
    let x = [57344.0, 61439.0, 61440.0, -INF, 9.0, 11.0, 8e-6, 7e-6];
    gives(
        &x,
        "y = cast(wide, to=f8e5m2)",
        &[57344.0, 57344.0, INF, -INF, 8.0, 12.0, 1.0 / 65536.0, 0.0],
    );
    gives(&[1.0, -448.0], "s = cast(x, to=f8e4m3); y = bitcast(s, to=u8)", &[56.0, 254.0]);
    let error = Graph::parse("x = input f8e4m3[2]\ny = neg(x)").unwrap_err();
    assert_eq!((error.kind(), error.help()), (ErrorKind::DType, Some("convert it with `cast`")));
}

#[test]
fn a_bitcast_there_and_back_keeps_every_byte() {
    let bytes: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::Bool) {
        let there_and_back =
            format!("x = input u8[n]\nv = bitcast(x, to={dtype})\ny = bitcast(v, to=u8)\noutput y");
        let back = format!("x = input {dtype}[n]\ny = bitcast(x, to=u8)\noutput y");
        for (text, input_dtype) in [(there_and_back, DType::U8), (back, dtype)] {
            let x = Tensor::from_bytes(&bytes, input_dtype, &[bytes.len() / input_dtype.size()])
                .unwrap();
            for backend in backends() {
                assert!(
                    compile_for(&text, backend).eval(&[x.view()]).unwrap()[0].as_bytes() == bytes,
                    "{text} on {backend}"
                );
            }
        }
    }
}

#[test]
fn random_numbers_follow_from_the_seed_and_the_index() {
    let draw = |seed: i64, shape: &str| {
        let program = compile(
            &format!("s = input i64[]\ny = random(s, shape=[{shape}])\noutput y"),
            Options::new(),
        );
        program.eval(&[View::scalar(&seed)]).unwrap()[0].to_vec::<f32>().unwrap()
    };
    let numbers = draw(0, "100, 100");
    assert_eq!(numbers[0], 0x6b_2001 as f32 / (1 << 24) as f32);
    assert_eq!(numbers[..77], draw(0, "77"));
    assert_ne!(numbers[..77], draw(1 << 32, "77"));
    for tenth in 0..10 {
        let count = numbers.iter().filter(|&&number| (number * 10.0) as i32 == tenth).count();
        assert!(count.abs_diff(1000) < 120, "{count} in tenth {tenth}");
    }
}

#[test]
fn a_graph_reads_what_its_store_leaves() {
    let graph = Graph::new();
    let cache = graph.input::<i32>("cache", ["room"]);
    let new = graph.input::<i32>("new", ["tokens"]);
    graph.store_at(cache, 0, graph.scalar::<u8>("at"), new);
    graph.store_rows(cache, 0, graph.input::<i32>("rows", [1]), 9);
    graph.output("y", graph.stored(cache).slice_between(0, 0, "tokens + 2"));
    for (backend, new) in backends().flat_map(|backend| [(backend, &[7, 8][..]), (backend, &[])]) {
        let program = compile_for(&graph.to_string(), backend);
        let mut cache = [1, 2, 3, 4, 5];
        let inputs = [
            View::new(new, &[new.len()]).unwrap(),
            View::scalar(&2u8),
            View::new(&[0], &[1]).unwrap(),
        ];
        let y =
            program.eval_updating(&inputs, &mut [ViewMut::new(&mut cache, &[5]).unwrap()]).unwrap();
        assert_eq!(cache, if new.is_empty() { [9, 2, 3, 4, 5] } else { [9, 2, 7, 8, 5] });
        assert_eq!(y[0].as_slice::<i32>().unwrap(), &cache[..new.len() + 2]);
    }
}

#[test]
fn they_fuse_with_no_value_as_large_as_the_input() {
    let graphs = [
        "s = mul(x, 0.7); e = tanh(s); y = argmax(e)",
        "l = log_softmax(x); i = input i64[1024, 1]; y = take_along(l, i)",
        "s = input i64[]; r = random(s, shape=[1024, 4096]); k = ge(r, 0.1); y = select(k, x, 0)",
        "a = pad(x, axis=0, before=1, after=1, value=-inf); b = pad(a, before=1, after=1, value=-inf); \
         c = windows(b, axis=0, step=2); d = windows(c, step=2); y = amax(d, axes=[2, 3])",
        "k = input f32[1, 4096]; at = input i32[]; store(x, k, axis=0, offset=at); n = stored(x); p = mul(n, k); y = sum(p)",
    ];
    for (steps, jit) in graphs.into_iter().flat_map(|steps| jits().map(move |jit| (steps, jit))) {
        let text = format!("x = input f32[1024, 4096]\n{}\noutput y", steps.replace("; ", "\n"));
        let explanation = compile_for(&text, jit).explain(&[]).unwrap();
        assert!(explanation.temporary_bytes() < 64 << 10, "{explanation}");
    }
}

#[test]
fn rows_of_any_length_are_sorted_with_ties_and_keys_that_nearly_tie() {
    let start = "x = input f64[2, n]\nnarrow = cast(x, to=f32)\ntied = round(x)
        tiny = mul(x, 1e-14)\nnear = add(tied, tiny)";
    let sorts = ["x", "narrow", "tied", "near"]
        .map(|x| format!("{x}_order = argsort({x})\noutput {x}_order"));
    let text = format!("{start}\n{}", sorts.join("\n"));
    for n in [11, 12, 64, 65, 200, 512, 1000, 2049, 32_768, 70_000] {
        assert_backends_agree(&text, &[("n", n)], n as u64);
    }
}

#[test]
fn each_element_of_a_scatter_finds_what_the_one_before_has_left() {
    let inputs =
        "bins = input f32[3]\nv = input f32[n]\nk = input i64[n]\nfirst = slice(k, axis=0, stop=1)";
    for indices in ["neg(k)", "broadcast(first, shape=[n])", "cast(k, to=u8)"] {
        let steps = format!(
            "j = {indices}\ni = mod(j, 3)\nw = sin(v)\ny = scatter_add(bins, i, w, axis=0)"
        );
        assert_backends_agree(&format!("{inputs}\n{steps}\noutput y"), &[("n", 100)], 0);
    }
}

#[test]
fn scatters_scans_and_sorts_are_built_in_the_callers_memory() {
    let start = "x = input f32[300, 400]\nk = input i32[8]\nv = input f32[8, 400]\ni = mod(k, 300)";
    let whole = 300 * 400 * 4;
    for (seed, (steps, most_moved)) in (0..).zip([
        ("y = index_add(x, i, v); output y", 3 * whole),
        ("y = index_add(x, i, v); store(x, y)", whole / 8),
        ("y = cumsum(x); z = neg(y); output y, z", 4 * whole),
        ("y = argsort(x); output y", 3 * whole),
    ]) {
        let text = format!("{start}\n{}", steps.replace("; ", "\n"));
        let plan = compile(&text, Options::new()).explain(&[]).unwrap();
        assert!(plan.temporary_bytes() < 1024 && plan.bytes_moved() <= most_moved, "{plan}");
        assert_backends_agree(&text, &[], seed);
    }
    // The old table is still wanted, and a later check may still fail.
    for steps in [
        "y = index_add(x, i, v); store(x, y); z = neg(x); output z",
        "y = cumsum(x); j = argmax(y); z = take_along(x, j); output y, z",
    ] {
        assert_backends_agree(&format!("{start}\n{}", steps.replace("; ", "\n")), &[], 0);
    }
}

#[test]
fn a_running_sum_does_not_depend_on_what_follows_it() {
    // In f64 these round differently in each order.
    let x: Vec<f64> =
        (1..=40).map(|at| 1e15 * f64::from(at % 3 - 1) + 1.0 / f64::from(at)).collect();
    for backend in backends() {
        let sums = |length: usize| {
            let text = format!("x = input f64[{length}]\ny = cumsum(x)\noutput y");
            let x = View::new(&x[..length], &[length]).unwrap();
            compile_for(&text, backend).eval(&[x]).unwrap()[0].to_vec::<f64>().unwrap()
        };
        let all = sums(40);
        (1..20).for_each(|length| assert_eq!(sums(length), all[..length], "on {backend}"));
    }
}

#[test]
fn a_mask_is_padded_with_false() {
    gives(
        &[1.0, 0.0],
        "m = gt(x, 0); y = pad(m, axis=0, before=1, after=1)",
        &[0.0, 1.0, 0.0, 0.0],
    );
}

#[test]
fn a_table_that_is_read_whole_and_by_index_counts_whole() {
    let plan = compile(include_str!("../../../bench/ops/cross_entropy.sf"), Options::new());
    assert!(plan.explain(&[]).unwrap().bytes_moved() >= 64 * 32768 * 4);
}

#[test]
fn reductions_down_the_same_columns_share_a_loop() {
    for (seed, rows) in (0..).zip([96, 700, 2521]) {
        let text = format!(
            "x = input f32[{rows}, 300]\nsquares = mul(x, x)\ncubes = mul(squares, x)
            a = sum(squares, axes=[0])\nb = sum(cubes, axes=[0])\ny = div(b, a)\noutput y"
        );
        let loads_of_x = |text: &str| {
            let plan = compile(text, Options::new()).explain(&[]).unwrap().to_string();
            plan.matches("load   x ").count()
        };
        assert_eq!(loads_of_x(&text), loads_of_x(&text.replace("div(b, a)", "neg(a)")), "{rows}");
        assert_backends_agree(&text, &[], seed);
    }
}

#[test]
fn a_long_row_with_seams_is_reduced_where_it_lies() {
    let start = "x = input f32[400000]\nhead = slice(x, axis=0, stop=-7)\n\
        tail = slice(x, axis=0, start=-7)\nrolled = concat(tail, head)";
    for (seed, steps) in (0..).zip([
        "y = argmax(rolled)",
        "e = exp(rolled); y = sum(e)",
        "back = concat(head, tail); p = mul(rolled, back); y = amin(p)",
        "a = slice(rolled, axis=0, start=1); b = slice(rolled, axis=0, stop=-1); d = sub(a, b); y = var(d)",
        "m = reshape(x, shape=[400, 1000]); a = slice(m, axis=1, start=7); b = slice(m, axis=1, stop=7); \
            turned = concat(a, b, axis=1); flat = reshape(turned, shape=[400000]); y = argmax(flat)",
    ]) {
        let text = format!("{start}\n{}\noutput y", steps.replace("; ", "\n"));
        let plan = compile(&text, Options::new()).explain(&[]).unwrap();
        assert!(plan.temporary_bytes() < 32 << 10, "{plan}");
        assert_backends_agree(&text, &[], seed);
    }
}
