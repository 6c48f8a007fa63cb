//! Empty loops, tails, whole vectors, and calls large enough for threads.

use fastrand::Rng;
use stridefuse_tests::{assert_backends_agree, compile_for, jits, random_inputs, views, workload};

const LENGTHS: [usize; 9] = [0, 1, 7, 8, 16, 1023, 1024, 4096, 65536];

/// Runs `text` at each length `n`, with each float dtype in place of `T`.
fn at_every_length(text: &str) {
    for dtype in ["f32", "f16", "bf16"] {
        for length in LENGTHS {
            assert_backends_agree(&text.replace('T', dtype), &[("n", length)], length as u64);
        }
    }
}

#[test]
fn arithmetic() {
    at_every_length(
        "a = input T[n]\nb = input T[n]\ns = add(a, b)\nd = sub(a, b)\np = mul(s, d)\nq = div(p, b)
        m = neg(q)\nr = abs(m)\ny = sqrt(r)\nh = cast(a, to=f16)\ng = cast(a, to=bf16)
        output y, m, h, g",
    );
}

#[test]
fn functions() {
    at_every_length("x = input T[n]\ne = exp(x)\ns = sigmoid(x)\ny = silu(x)\noutput e, s, y");
}

#[test]
fn views_of_a_named_axis() {
    at_every_length(
        "x = input T[n]\nf = flip(x, axis=0)\nodd = slice(x, axis=0, start=1, step=2)
        j = concat(odd, f, axis=0)\ny = mul(j, 3)\noutput y",
    );
}

#[test]
fn rope_in_both_pairings() {
    at_every_length(
        "pairs = input T[n, 2]\nc = input f32[n]\ns = input f32[n]\nx = reshape(pairs, shape=[-1])
        y = rope(x, c, s, pairing=half)\nz = rope(x, c, s, pairing=interleaved)\noutput y, z",
    );
}

#[test]
fn calls_large_enough_for_threads() {
    let transposed = "a = input f32[n, 700]\nb = input f32[700, n]\nt = permute(a, axes=[1, 0])
        y = add(t, b)\noutput y";
    assert_backends_agree(transposed, &[("n", 901)], 1);
    assert_backends_agree(&workload("rope_qkv_view").replace("512", "101"), &[], 2);
    assert_backends_agree(&workload("swiglu_prefill").replace("128", "37"), &[], 3);
}

#[test]
fn one_compile_serves_every_length() {
    let text = "x = input bf16[n]\nw = input bf16[]\ns = silu(x)\ny = mul(s, w)\noutput y";
    let rng = &mut Rng::with_seed(0);
    for program in jits().map(|jit| compile_for(text, jit)) {
        for length in (5..300).chain([1023, 4096, 65536]) {
            program.eval(&views(&random_inputs(&program, &[("n", length)], rng))).unwrap();
        }
        assert_eq!(program.stats().leaves, 1, "{:?}", program.backend());
    }
}
