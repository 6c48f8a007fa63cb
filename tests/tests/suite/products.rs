//! What `matmul`, `dequantize` and `quantized_linear` give, and how they fuse.

use fastrand::Rng;
use stridefuse::{BlockFormat, DType, Element, ErrorKind, Graph, Options, Tensor, View, bf16};
use stridefuse_tests::{
    assert_backends_agree, assert_same_bits, backends, compile, compile_for, jits, views,
};

const MATMUL: &str = "y = matmul(a, b)\noutput y";

fn tensor<T: Element>(values: &[T], shape: &[usize]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

fn floats(shape: &[usize], rng: &mut Rng) -> Tensor {
    tensor(&Vec::from_iter((0..shape.iter().product()).map(|_| rng.f32() - 0.5)), shape)
}

#[track_caller]
fn assert_product(a: Tensor, b: Tensor, expected: Tensor) {
    let input = |name, x: &Tensor| format!("{name} = input {}{:?}\n", x.dtype(), x.shape());
    let text = input("a", &a) + &input("b", &b) + MATMUL;
    let expected = [expected];
    for backend in backends() {
        let found = compile_for(&text, backend).eval(&[a.view(), b.view()]).unwrap();
        assert_eq!(found[0].shape(), expected[0].shape());
        assert_same_bits(&found, &expected);
    }
}

#[test]
fn shapes_and_dtypes_are_those_of_numpy() {
    let counting = |shape: &[usize]| {
        tensor(&Vec::from_iter((1..=shape.iter().product()).map(|k: usize| k as f32)), shape)
    };
    let gives = |a: &[usize], b: &[usize], values: &[f32], shape: &[usize]| {
        assert_product(counting(a), counting(b), tensor(values, shape))
    };
    gives(&[2, 3], &[3, 2], &[22.0, 28.0, 49.0, 64.0], &[2, 2]);
    gives(&[3], &[3, 2], &[22.0, 28.0], &[2]);
    gives(&[2, 3], &[3], &[14.0, 32.0], &[2]);
    gives(&[20], &[20], &[2870.0], &[]);
    gives(&[2, 1, 1, 2], &[2, 2, 1], &[5.0, 11.0, 11.0, 25.0], &[2, 2, 1, 1]);
    gives(&[2, 0], &[0, 1], &[0.0, 0.0], &[2, 1]);
    // In bf16 the sum would stop growing at 256.
    assert_product(counting(&[99]), tensor(&[bf16::ONE; 99], &[99]), tensor(&[4950f32], &[]));
}

#[test]
fn bytes_neither_saturate_nor_trap() {
    let (low, high) = (|n| tensor(&vec![i8::MIN; n], &[n]), |n| tensor(&vec![u8::MAX; n], &[n]));
    for n in [3, 101, 70_001] {
        let times = |each: i32| tensor(&[each.wrapping_mul(n as i32)], &[]);
        assert_product(low(n), low(n), times(16_384));
        assert_product(low(n), high(n), times(-32_640));
        assert_product(high(n), low(n), times(-32_640));
        assert_product(high(n), high(n), times(65_025));
    }
}

#[test]
fn the_order_is_that_of_the_manual() {
    let dot = |terms: &[(usize, f32, f32)], expected: f32| {
        let (mut a, mut b) = ([0.0; 24], [0.0; 24]);
        terms.iter().for_each(|&(k, x, y)| (a[k], b[k]) = (x, y));
        assert_product(tensor(&a, &[24]), tensor(&b, &[24]), tensor(&[expected], &[]))
    };
    // The 1 is lost if it meets 1e8 before that has cancelled.
    for (minus, one, expected) in
        [(8, 16, 1.0), (16, 8, 0.0), (4, 2, 1.0), (2, 4, 0.0), (2, 1, 1.0)]
    {
        dot(&[(0, 1e8, 1.0), (minus, -1e8, 1.0), (one, 1.0, 1.0)], expected);
    }
    // The square is 1 + 2^-11 + 2^-24, and only an `fma` keeps the last term.
    let x = 1.0 + 1.0 / 4096.0;
    dot(&[(0, -1.0, 1.0), (8, x, x)], 1.0 / 2048.0 + 1.0 / 16_777_216.0);
}

#[test]
fn a_long_inner_axis_is_added_up_in_blocks() {
    const BLOCK: usize = 32_768;
    let dot = |terms: &[(usize, f32)], length: usize, expected: f32| {
        let mut a = vec![0.0; length];
        terms.iter().for_each(|&(k, term)| a[k] = term);
        let ones = tensor(&vec![1_f32; length], &[length]);
        assert_product(tensor(&a, &[length]), ones, tensor(&[expected], &[]))
    };
    // In one run, each 1 would meet 2^24 alone and be lost. Zeros at the end change nothing.
    for length in [BLOCK + 9, 2 * BLOCK, 10 * BLOCK + 1] {
        dot(&[(0, 16_777_216.0), (BLOCK - 8, 1.0), (BLOCK - 16, 1.0)], length, 16_777_216.0);
        dot(&[(0, 16_777_216.0), (BLOCK, 1.0), (BLOCK + 8, 1.0)], length, 16_777_218.0);
    }
    // Blocks 0 and 4 meet before block 2 does.
    dot(&[(0, 1e8), (2 * BLOCK, 1.0), (4 * BLOCK, -1e8)], 5 * BLOCK, 1.0);
}

#[test]
fn long_products_agree_on_every_backend() {
    let cases = [
        ("a = input f32[2, 3, k]\nb = input bf16[k, 2]", 65_536 + 5),
        ("a = input f32[15, k]\nb = input f32[k, 130]", 32_768 + 9_003),
        ("a = input f64[13, k]\nb = input f64[k, 70]", 32_768 + 4_101),
        ("a = input f64[k]\nb = input f64[2, k, 1]", 32_769),
        ("t = input f32[k, 14]\na = permute(t, axes=[1, 0])\nb = abs(t)", 40_000),
    ];
    for (seed, (inputs, k)) in (0..).zip(cases) {
        assert_backends_agree(&format!("{inputs}\n{MATMUL}"), &[("k", k)], seed);
    }
    let quantized = "x = input f32[5, 65632]\nw = input u8[3, 36918]
        y = quantized_linear(x, w, format=q4_0)\noutput y";
    assert_backends_agree(quantized, &[], 3);
}

#[test]
fn the_error_of_a_long_product_stays_small() {
    let mut rng = Rng::with_seed(1);
    let x: Vec<f32> = (0..10_000_000).map(|_| rng.f32()).collect();
    let exact: f64 = x.iter().map(|&x| f64::from(x).powi(2)).sum();
    let program = compile("x = input f32[n]\ny = matmul(x, x)\noutput y", Options::new());
    let found =
        program.eval(&[View::new(&x, &[x.len()]).unwrap()]).unwrap()[0].to_vec::<f32>().unwrap();
    assert!((f64::from(found[0]) / exact - 1.0).abs() < 1e-6, "{found:?} for {exact}");
}

/// The blocks and the values of each format, from the `gguf` package.
fn known_blocks() -> impl Iterator<Item = (BlockFormat, Vec<u8>, Tensor)> {
    include_str!("../../cases/blocks.jsonl").lines().map(|line| {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let bytes = |key: &str| -> Vec<u8> {
            let hex = case[key].as_str().unwrap();
            (0..hex.len() / 2)
                .map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap())
                .collect()
        };
        let format = case["format"].as_str().unwrap();
        let values = bytes("values");
        let values = Tensor::from_bytes(&values, DType::F32, &[values.len() / 4]).unwrap();
        (BlockFormat::from_name(format).unwrap(), bytes("blocks"), values)
    })
}

#[test]
fn blocks_have_the_values_that_gguf_gives_them() {
    assert!(known_blocks().map(|(format, ..)| format).eq(BlockFormat::ALL.iter().copied()));
    for (format, blocks, values) in known_blocks() {
        let text = format!("b = input u8[n]\ny = dequantize(b, format={format})\noutput y");
        for backend in backends() {
            let found =
                compile_for(&text, backend).eval(&[View::new(&blocks, &[blocks.len()]).unwrap()]);
            assert!(found.unwrap()[0].as_bytes() == values.as_bytes(), "{format} on {backend}");
        }
    }
}

#[test]
fn a_quantized_product_is_within_the_rounding_of_its_input() {
    let rng = &mut Rng::with_seed(0);
    for (format, blocks, values) in known_blocks() {
        let weights = values.as_slice::<f32>().unwrap();
        let blocks = tensor(&blocks, &[1, blocks.len()]);
        let text = format!(
            "x = input f32[4, k]\nb = input u8[1, n]\ny = quantized_linear(x, b, format={format})\noutput y"
        );
        let inner = weights.len();
        let mut x = floats(&[4, weights.len()], rng);
        let rows = x.as_mut_slice::<f32>().unwrap();
        (rows[inner + 40], rows[2 * inner + 7]) = (f32::NAN, f32::INFINITY);
        rows[3 * inner..].fill(0.0);
        let exact: f64 = rows.iter().zip(weights).map(|(&x, &w)| f64::from(x) * f64::from(w)).sum();
        // Each element is off by up to half a step, so these errors add up to this deviation at most.
        let deviation =
            weights.iter().map(|&w| f64::from(w).powi(2) / 12.0).sum::<f64>().sqrt() * 0.5 / 127.0;
        for backend in backends() {
            let y = compile_for(&text, backend).eval(&[x.view(), blocks.view()]).unwrap();
            let &[near, nan, infinite, zero] = y[0].as_slice::<f32>().unwrap() else { panic!() };
            assert!(
                (f64::from(near) - exact).abs() < 3.0 * deviation,
                "{format}: {near} for {exact}"
            );
            assert!(nan.is_nan() && !infinite.is_finite() && zero == 0.0, "{format} on {backend}");
        }
    }
}

#[test]
fn a_quantized_product_takes_an_input_that_repeats_one_value() {
    for (format, blocks, _) in known_blocks() {
        let row = 512 / format.elements() * format.bytes();
        let bytes: Vec<_> = blocks.into_iter().cycle().take(row).collect();
        let weights = tensor(&bytes, &[1, row]);
        let product = |length: usize, backend| {
            let text = format!(
                "a = input f32[{length}]\nx = broadcast(a, shape=[2, 512])\nb = input u8[1, {row}]\n\
                 y = quantized_linear(x, b, format={format})\noutput y"
            );
            let x = tensor(&vec![0.3f32; length], &[length]);
            compile_for(&text, backend).eval(&[x.view(), weights.view()]).unwrap()
        };
        for backend in backends() {
            assert_same_bits(&product(1, backend), &product(512, backend));
        }
    }
}

#[test]
fn a_row_is_the_same_bits_alone_or_in_any_batch() {
    let rng = &mut Rng::with_seed(1);
    let mut cases = vec![
        ("b = input f32[768, 70]\ny = matmul(a, b)".to_owned(), floats(&[768, 70], rng)),
        (
            "w = input f32[70, 768]\nb = permute(w, axes=[1, 0])\ny = matmul(a, b)".into(),
            floats(&[70, 768], rng),
        ),
    ];
    for (format, blocks, _) in known_blocks() {
        let row = 768 / format.elements() * format.bytes();
        let bytes: Vec<_> = blocks.into_iter().cycle().take(70 * row).collect();
        let steps = format!("b = input u8[70, {row}]\ny = quantized_linear(a, b, format={format})");
        cases.push((steps, tensor(&bytes, &[70, row])));
    }
    let x = floats(&[60, 768], rng);
    for (steps, weights) in cases {
        let text = format!("a = input f32[n, 768]\n{steps}\noutput y");
        let all = compile(&text, Options::new()).eval(&[x.view(), weights.view()]).unwrap();
        for program in jits().map(|jit| compile_for(&text, jit)) {
            for rows in [1, 3, 13] {
                let last =
                    View::new(&x.as_slice::<f32>().unwrap()[(60 - rows) * 768..], &[rows, 768]);
                let found = program.eval(&[last.unwrap(), weights.view()]).unwrap();
                assert!(all[0].as_bytes().ends_with(found[0].as_bytes()), "{rows} of {text}");
            }
        }
    }
}

#[test]
fn zeros_at_the_end_change_nothing() {
    let rng = &mut Rng::with_seed(2);
    let x = floats(&[1100], rng);
    let weights = floats(&[1100, 20], rng);
    for backend in backends() {
        let program =
            compile_for(&format!("a = input f32[k]\nb = input f32[k, 20]\n{MATMUL}"), backend);
        for length in [1, 5, 8, 9, 100, 1025] {
            let mut masked = x.to_vec::<f32>().unwrap();
            masked[length..].fill(0.0);
            let start = &weights.as_slice::<f32>().unwrap()[..length * 20];
            let exact = [tensor(&masked[..length], &[length]), tensor(start, &[length, 20])];
            let longer = program.eval(&[View::new(&masked, &[1100]).unwrap(), weights.view()]);
            assert_same_bits(&program.eval(&views(&exact)).unwrap(), &longer.unwrap());
        }
    }
}

#[test]
fn operands_that_do_not_fit_are_named() {
    for (a, b, op, kind, words) in [
        ("f32[2, 3]", "f32[4, 3]", "matmul(a, b)", ErrorKind::Shape, "[2, 3] and [4, 3]"),
        ("f32[2, 1, 3]", "f32[4, 3, 1]", "matmul(a, b)", ErrorKind::Shape, "batch axes"),
        ("f32[]", "f32[3]", "matmul(a, b)", ErrorKind::Shape, "at least one axis"),
        ("f16[3]", "bf16[3]", "matmul(a, b)", ErrorKind::DType, "f16 and bf16"),
        ("f32[32]", "u8[2, 19]", "dequantize(b, format=q4_0)", ErrorKind::Shape, "18 bytes"),
        ("f32[32]", "u8[2, 36]", "quantized_linear(a, b, format=q4_0)", ErrorKind::Shape, "of 64"),
        ("f16[32]", "u8[2, 18]", "quantized_linear(a, b, format=q4_0)", ErrorKind::DType, "f16"),
    ] {
        let error = Graph::parse(&format!("a = input {a}\nb = input {b}\ny = {op}")).unwrap_err();
        let text = error.to_string();
        assert!(error.kind() == kind && text.contains(words) && text.contains("`y`"), "{text}");
    }
    let program =
        compile("b = input u8[n]\ny = dequantize(b, format=q8_0)\noutput y", Options::new());
    let error = program.eval(&[View::new(&[0u8; 35], &[35]).unwrap()]).unwrap_err();
    assert!(error.to_string().contains("34 bytes"), "{error}");
}

#[test]
fn no_copy_of_the_weights_and_no_matrix_of_scores_is_kept() {
    let linear = "t = permute(w, axes=[1, 0]); m = matmul(n, t); g = gelu(m); y = add(g, x)";
    let attention =
        "t = permute(k, axes=[0, 1, 3, 2]); s = matmul(q, t); p = softmax(s); y = matmul(p, k)";
    let normed = "x = input f32[r, 2048]; e = input f32[2048]; n = rms_norm(x, e)";
    let graphs = [
        format!("{normed}; w = input bf16[2048, 2048]; {linear}"),
        format!("{normed}; b = input u8[2048, 1152]; w = dequantize(b, format=q4_k); {linear}"),
        format!("{normed}; b = input u8[2048, 1152]; y = quantized_linear(n, b, format=q4_0)"),
        format!("q = input f32[2, 4, r, 64]; k = input f16[2, 1, 4096, 64]; {attention}"),
    ];
    for (steps, rows) in graphs.iter().flat_map(|steps| [(steps, 1), (steps, 100)]) {
        let text = format!("{}\noutput y", steps.replace("; ", "\n"));
        for jit in jits() {
            let plan = compile_for(&text, jit).explain(&[("r", rows)]).unwrap();
            assert!(plan.temporary_bytes() + plan.scratch_bytes() < 4 << 20, "{plan}");
        }
    }
}

#[test]
fn few_rows_read_weights_of_any_width_in_place() {
    let text = format!("a = input f32[m, k]\nb = input f32[k, n]\n{MATMUL}");
    for (seed, (m, k, n)) in (0..).zip([(1, 203, 300), (1, 130, 2100), (3, 77, 129), (8, 300, 70)])
    {
        assert_backends_agree(&text, &[("m", m), ("k", k), ("n", n)], seed);
    }
}

#[test]
fn long_inner_axes_go_in_chunks() {
    for (seed, (a, b)) in (0..).zip([("14, 9001", "9001, 19"), ("2, 3001", "3001, 300")]) {
        assert_backends_agree(
            &format!("a = input f32[{a}]\nb = input bf16[{b}]\n{MATMUL}"),
            &[],
            seed,
        );
    }
}
