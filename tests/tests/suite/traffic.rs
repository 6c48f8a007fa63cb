//! The paths that large or transposed tensors take: transposing copies, prefetches and streaming.

use fastrand::Rng;
use stridefuse::{Backend, DType, Layout, Stage, Target, View, ViewMut};
use stridefuse_tests::{
    Placed, assert_backends_agree, assert_same_bits, compile_for, jits, random_tensor,
};

#[test]
fn transposed_inputs_go_through_a_transposing_copy() {
    let rng = &mut Rng::with_seed(0);
    for dtype in [DType::Bool, DType::I8, DType::BF16, DType::F32, DType::F64] {
        let text = format!(
            "a = input {dtype}[2, m, n]\nb = input {dtype}[2, m, n]\ny = max(a, b)\noutput y"
        );
        // Sides that are no multiple of a block, and last tiles smaller than one.
        for (backend, (m, n)) in jits()
            .flat_map(|jit| [(16, 16), (19, 37), (257, 65), (33, 2049)].map(|sides| (jit, sides)))
        {
            let (program, inputs) = (
                compile_for(&text, backend),
                [(); 2].map(|()| random_tensor(dtype, &[2, m, n], rng)),
            );
            let turned = Layout::contiguous(&[2, n, m]).unwrap().permute(&[0, 2, 1]).unwrap();
            let a = Placed::new(&inputs[0], turned.clone());
            let b = Placed::new(&inputs[1], turned.flip(2).unwrap());
            let mut y = Placed::blank(dtype, Layout::contiguous(&[2, m, n]).unwrap());
            let plan =
                program.explain_call(&[a.view(), b.view()], &[y.view_mut()]).unwrap().to_string();
            assert!(
                plan.matches("a transposing copy").count() == 2 && !plan.contains("lane by lane"),
                "{plan}"
            );
            program.run(&[a.view(), b.view()], &mut [y.view_mut()]).unwrap();
            assert_same_bits(
                &[y.read()],
                &program.eval(&[inputs[0].view(), inputs[1].view()]).unwrap(),
            );
        }
    }
}

#[test]
fn prefetching_changes_no_result() {
    for (seed, op) in (0..).zip(["softmax(x)", "flip(x, axis=1)", "flip(x, axis=0)"]) {
        let text = format!("x = input f32[700, 777]\ny = {op}\noutput y");
        let plan = compile_for(&text, Backend::Auto).explain(&[]).unwrap().to_string();
        let fetches = |name| plan.lines().any(|line| line.contains("fetch") && line.contains(name));
        assert!(fetches(" x") && fetches(" y"), "{plan}");
        assert_backends_agree(&text, &[], seed);
    }
}

/// The operands of the hints to the first cache and to the second, in the code for AVX-512.
fn hints(text: &str) -> [Vec<String>; 2] {
    let plan = compile_for(text, Backend::Auto).explain(&[]).unwrap();
    let listing = plan.stage_for(Stage::Asm, Target::X86_64V4).unwrap();
    ["prefetcht0", "prefetcht1"].map(|name| {
        let operands = listing.lines().filter_map(|line| line.trim().strip_prefix(name));
        operands.map(|operand| operand.trim().to_owned()).collect()
    })
}

#[test]
fn what_comes_from_main_memory_is_fetched_to_the_second_cache() {
    let negation = |length| format!("x = input f32[{length}]\ny = neg(x)\noutput y");
    let product = |rows, columns, axes| {
        let inputs =
            format!("x = input f32[{rows}, {columns}]\nw = input f32[{columns}, {columns}]");
        format!("{inputs}\nt = permute(w, axes={axes})\ny = matmul(x, t)\noutput y")
    };
    let cases = [
        (negation(1 << 20), [true, false]),
        (negation(1 << 21), [false, true]),
        (product(1, 200, "[1, 0]"), [true, false]),
        (product(1, 400, "[1, 0]"), [false, true]),
        (product(2, 200, "[0, 1]"), [false, false]),
        (product(2, 400, "[0, 1]"), [false, true]),
        (product(1, 400, "[0, 1]"), [false, false]),
    ];
    for (seed, (text, expected)) in (0..).zip(cases) {
        assert_eq!(hints(&text).map(|found| !found.is_empty()), expected, "{text}");
        assert_backends_agree(&text, &[], seed);
    }
}

#[test]
fn hints_stay_within_the_strips_that_an_unrolled_product_reads() {
    let text = "x = input f32[2, 900]\nw = input f32[900, 900]\ny = matmul(x, w)\noutput y";
    let [_, far] = hints(text);
    let offset = |operand: &String| match operand.trim_end_matches(']').split_once('+') {
        Some((_, bytes)) => bytes.parse().unwrap(),
        None => 0,
    };
    // A strip of 128 columns ends with the line at 448 bytes. The next row starts 3,600 bytes on.
    assert_eq!(far.iter().map(offset).max(), Some(448), "{far:?}");
}

#[test]
fn long_runs_that_only_move_are_plain_copies() {
    let graphs = [
        "x = input bf16[9, 100001]\ny = slice(x, axis=1, start=3)\noutput y",
        "x = input f32[900001]\nto = slice(x, axis=0, stop=-5)\nfrom = slice(x, axis=0, start=5)\nstore(to, from)",
    ];
    for (seed, text) in (0..).zip(graphs) {
        let plan = compile_for(text, Backend::Auto).explain(&[]).unwrap().to_string();
        assert!(plan.contains("a plain copy"), "{plan}");
        assert_backends_agree(text, &[], seed);
    }
}

#[test]
fn huge_outputs_are_streamed_at_any_alignment() {
    const LENGTH: usize = 9_000_003;
    let x: Vec<i32> = (0..LENGTH as i32).collect();
    for backend in jits() {
        let program = compile_for("x = input i32[n]\ny = add(x, 1)\noutput y", backend);
        assert!(program.explain(&[("n", LENGTH)]).unwrap().to_string().contains("stream y"));
        for offset in 0..4 {
            let mut y = vec![0; LENGTH + 4];
            let target = ViewMut::new(&mut y[offset..][..LENGTH], &[LENGTH]).unwrap();
            program.run(&[View::new(&x, &[LENGTH]).unwrap()], &mut [target]).unwrap();
            let expected = std::iter::repeat_n(0, offset)
                .chain(1..=LENGTH as i32)
                .chain(std::iter::repeat_n(0, 4 - offset));
            assert!(y.into_iter().eq(expected), "offset {offset} on {backend}");
        }
    }
}

#[test]
fn only_a_large_call_with_little_arithmetic_gives_up_the_widest_vectors() {
    #[cfg(target_arch = "x86_64")]
    let slows = is_x86_feature_detected!("avx512vl") && !is_x86_feature_detected!("avx512vbmi");
    #[cfg(not(target_arch = "x86_64"))]
    let slows = false;
    for (op, length, waits) in
        [("neg", 1 << 20, true), ("neg", 1000, false), ("tanh", 1 << 20, false)]
    {
        let text = format!("x = input f32[{length}]\ny = {op}(x)\noutput y");
        let plan = compile_for(&text, Backend::Auto).explain(&[]).unwrap();
        assert_eq!(plan.to_string().contains("runs as avx2"), slows && waits, "{plan}");
        assert!(plan.stage_for(Stage::Asm, Target::X86_64V4).unwrap().contains("zmm"));
        if Backend::Avx512.is_available() {
            assert_eq!(plan.stage(Stage::Asm).unwrap().contains("zmm"), !(slows && waits));
        }
    }
}
