//! Layers as models have them, at sizes that random graphs seldom reach. Each has the interpreter's bits on every back
//! end, with its weights packed ahead or not.

use fastrand::Rng;
use stridefuse::{Backend, Stage, Tensor, View, bf16};
use stridefuse_tests::{
    assert_backends_agree, assert_same_bits, compile_for, jits, seeded_floats, views,
};

fn graph(steps: &str) -> String {
    format!("{}\noutput y", steps.replace("; ", "\n"))
}

fn loops(text: &str) -> String {
    compile_for(text, Backend::Auto).explain(&[]).unwrap().stage(Stage::Loops).unwrap()
}

const IN_REGISTERS: &str = "in the registers of that product";

#[test]
fn a_cheap_loop_runs_in_the_registers_of_the_product_before_it() {
    const ENDINGS: [&str; 7] = [
        "b = input T[N]; s = add(m, b); y = relu(s)",
        "b = input T[N]; r = input T[M, N]; s = add(m, b); t = add(s, r); y = max(t, 0)",
        "b = input T[M, 1]; y = mul(m, b)",
        "b = input T[]; y = sub(b, m)",
        "b = input T[N]; s = add(m, b); y = mul(s, s); output s",
        "c = gt(m, 0); y = select(c, m, -1)",
        "s = add(m, 1); y = pad(s, axis=1, before=1, after=2)",
    ];
    let rng = &mut Rng::with_seed(0);
    let mut in_registers = 0;
    for seed in 0..70 {
        let (x, w, sums) = rng
            .choice([
                ("f32", "f32", "f32"),
                ("f32", "bf16", "f32"),
                ("f64", "f64", "f64"),
                ("u8", "i8", "i32"),
            ])
            .unwrap();
        let rows = rng.choice([13, 24, 50, 101, 200]).unwrap();
        let inner = rng.choice([32, 50, 64, 131, 300]).unwrap();
        let columns = rng.choice([16, 24, 64, 72, 130, 192]).unwrap();
        let ending = ENDINGS[seed as usize % ENDINGS.len()]
            .replace('T', sums)
            .replace('M', &rows.to_string())
            .replace('N', &columns.to_string());
        let text = graph(&format!(
            "x = input {x}[{rows}, {inner}]; w = input {w}[{inner}, {columns}]; m = matmul(x, w); {ending}"
        ));
        assert_backends_agree(&text, &[], seed);
        in_registers += usize::from(loops(&text).contains(IN_REGISTERS));
    }
    assert!(in_registers >= 50, "{in_registers}");
}

#[test]
fn sums_are_rounded_to_a_narrow_result_in_registers() {
    for (seed, dtype) in (0..).zip(["bf16", "f16"]) {
        let text = graph(&format!(
            "x = input {dtype}[40, 300]; w = input {dtype}[300, 100]; y = matmul(x, w)"
        ));
        assert_backends_agree(&text, &[], seed);
    }
    let text = graph(
        "x = input u8[40, 64]; w = input i8[64, 100]; m = matmul(x, w); f = cast(m, to=f32); s = mul(f, 0.001); y = cast(s, to=f16)",
    );
    assert!(loops(&text).contains(IN_REGISTERS));
    assert_backends_agree(&text, &[], 2);
}

#[test]
fn windows_are_read_from_bands() {
    for (seed, (x, w, settings)) in (0..).zip([
        ("f32[2, 32, 9, 11]", "f32[40, 32, 3, 3]", "padding=1"),
        ("f32[1, 64, 12, 7]", "f32[16, 64, 1, 1]", "stride=2"),
        ("f32[1, 128, 6, 6]", "f32[32, 64, 3, 1]", "padding=1, groups=2"),
        ("f64[1, 24, 3, 5, 6]", "f64[9, 24, 3, 3, 3]", "padding=1, stride=[1, 2, 1]"),
        ("f32[1, 700, 20]", "f32[17, 700, 3]", "padding=2"),
        ("f32[1, 16, 14, 5]", "f32[8, 16, 11, 4]", "padding=1"),
        ("f32[2, 3, 3, 500]", "f32[8, 3, 3, 3]", "padding=1"),
        ("f32[1, 3, 5, 5]", "f32[8, 3, 3, 3]", "padding=100000, dilation=100000"),
        ("u8[1, 88, 8, 8]", "u8[20, 88, 3, 3]", "padding=1"),
    ]) {
        let text = graph(&format!(
            "x = input {x}; w = input {w}; c = conv(x, w, {settings}); y = max(c, 0)"
        ));
        assert!(loops(&text).contains("a band of pixels"), "{text}");
        assert_backends_agree(&text, &[], seed);
    }
}

#[test]
fn the_gradient_of_weights_takes_its_windows_in_blocks() {
    for (seed, (x, dy, w, settings)) in (0..).zip([
        ("f32[2, 2, 64, 64]", "f32[2, 3, 64, 64]", "f32[3, 2, 3, 3]", "padding=1"),
        ("f32[3, 2, 3001]", "f32[3, 4, 1500]", "f32[4, 1, 3]", "stride=2, groups=2"),
        ("f64[10, 1, 4100]", "f64[10, 1, 4099]", "f64[1, 1, 2]", "stride=1"),
        ("f32[9, 50, 8, 8]", "f32[9, 2, 8, 8]", "f32[2, 50, 3, 3]", "padding=1"),
        ("f32[140, 3, 2, 2]", "f32[140, 70, 2, 2]", "f32[70, 3, 3, 3]", "padding=1"),
        ("f32[2, 48, 9, 9]", "f32[2, 48, 9, 9]", "f32[48, 1, 3, 3]", "padding=1, groups=48"),
        ("f32[1, 18, 4200]", "f32[1, 24, 4200]", "f32[24, 3, 1]", "groups=6"),
        (
            "f32[2579, 1, 1, 1, 1]",
            "f32[2579, 1, 3, 3, 3]",
            "f32[1, 1, 1, 1, 1]",
            "stride=16000000, padding=16000000",
        ),
        ("u8[2, 3, 2500]", "i8[2, 2, 2499]", "i8[2, 3, 2]", "stride=1"),
    ]) {
        let text = graph(&format!(
            "x = input {x}; dy = input {dy}; w = input {w}; y = conv_weights(x, dy, w, {settings})"
        ));
        assert_backends_agree(&text, &[], seed);
    }
}

/// A pointwise convolution with its activation, a depthwise one, and a pointwise one again.
fn inverted_block(side: usize, channels: usize, taps: usize, stride: usize) -> String {
    graph(&format!(
        "x = input f32[1, 16, {side}, {side}]; wider = input f32[{channels}, 16, 1, 1]
        depthwise = input f32[{channels}, 1, {taps}, {taps}]; narrower = input f32[24, {channels}, 1, 1]
        a = conv(x, wider); b = relu(a); c = conv(b, depthwise, groups={channels}, padding={}, stride={stride})
        d = relu(c); y = conv(d, narrower)",
        taps / 2
    ))
}

#[test]
fn a_product_writes_into_the_padded_images_of_a_depthwise_convolution() {
    for (seed, (side, channels, taps, stride)) in
        (0..).zip([(28, 72, 3, 1), (24, 16, 5, 1), (14, 136, 5, 2), (15, 40, 3, 2), (7, 64, 5, 1)])
    {
        assert_backends_agree(&inverted_block(side, channels, taps, stride), &[], seed);
    }
    let loops = loops(&inverted_block(56, 64, 3, 1));
    assert!(loops.contains(IN_REGISTERS), "{loops}");
    // Four results share six pixels in each of three lines.
    assert!(loops.contains("at 18 places"), "{loops}");
}

#[test]
fn many_queries_share_one_packing_of_computed_keys_and_values() {
    let attention = |heads: usize, queries: usize, keys: usize| {
        graph(&format!(
            "q = input f32[{heads}, {queries}, 16]; a = input f32[{heads}, {keys}, 16]; k = neg(a); v = abs(a)
            t = permute(k, axes=[0, 2, 1]); s = matmul(q, t); p = softmax(s); y = matmul(p, v)"
        ))
    };
    assert_backends_agree(&attention(2, 390, 75), &[], 0);
    assert_backends_agree(&attention(1, 384, 136), &[], 1);
    let plan = compile_for(&attention(4, 1500, 1500), Backend::Auto).explain(&[]).unwrap();
    assert_eq!(plan.stage(Stage::Loops).unwrap().matches("packed ahead").count(), 2);
    assert!(plan.scratch_bytes() < 1 << 20, "{plan}");
}

/// On a CPU that has a dot of bfloat16s, this runs it, and the code that stands in where it would flush.
#[test]
fn products_of_bfloat16s_keep_their_subnormals() {
    for (inner, transposes) in [(256, false), (300, true), (800, false)] {
        let weights = if transposes {
            format!("v = input bf16[260, {inner}]; w = permute(v, axes=[1, 0])")
        } else {
            format!("w = input bf16[{inner}, 260]")
        };
        let text = graph(&format!(
            "x = input bf16[33, {inner}]; {weights}; m = matmul(x, w); y = cast(m, to=f32)"
        ));
        for scale in [1.0, 2_f32.powi(-50), 2_f32.powi(-68)] {
            let scaled = |shape: &[usize], seed| {
                let floats = seeded_floats(shape, seed);
                let halves =
                    floats.as_slice::<f32>().unwrap().iter().map(|x| bf16::from_f32(x * scale));
                Tensor::from_slice(&Vec::from_iter(halves), shape).unwrap()
            };
            let inputs = [
                scaled(&[33, inner], 0),
                scaled(&if transposes { [260, inner] } else { [inner, 260] }, 1),
            ];
            let expected = compile_for(&text, Backend::Interpreter).eval(&views(&inputs)).unwrap();
            assert!(expected[0].as_slice::<f32>().unwrap().iter().any(|&sum| sum != 0.0));
            for jit in jits() {
                assert_same_bits(
                    &compile_for(&text, jit).eval(&views(&inputs)).unwrap(),
                    &expected,
                );
            }
        }
    }
}

#[test]
fn bytes_and_computed_blocks_are_packed_ahead() {
    let bytes =
        |x: &str, w: &str| format!("x = input {x}[n, 70]; w = input {w}[70, 50]; y = matmul(x, w)");
    let blocks = "x = input f32[n, 96]; w = input u8[50, 102]; b = and(w, 191); y = quantized_linear(x, b, format=q8_0)";
    for steps in [bytes("u8", "i8"), bytes("i8", "i8"), bytes("u8", "u8"), blocks.into()] {
        let text = graph(&steps);
        for (seed, rows) in (0..).zip([1, 4, 17]) {
            assert_backends_agree(&text, &[("n", rows)], seed);
        }
        let program = compile_for(&text, Backend::Auto);
        let port = &program.inputs()[1];
        let shape = if steps == blocks { [50, 102] } else { [70, 50] };
        let weights = Tensor::zeros(port.dtype(), &shape).unwrap();
        let constants: [Option<View>; 2] = [None, Some(weights.view())];
        let plan = program.fold(&constants).unwrap().program().explain(&[("n", 17)]).unwrap();
        assert!(plan.stage(Stage::Loops).unwrap().contains("packed ahead"), "{plan}");
    }
}
