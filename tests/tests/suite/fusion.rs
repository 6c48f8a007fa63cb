//! What becomes one kernel, and what the kernel is made of.

use fastrand::Rng;
use stridefuse::{Backend, Graph, Pairing, Stage, Target, Value};
use stridefuse_examples::Case;
use stridefuse_tests::{
    assert_backends_agree, assert_same_bits, compile_for, jits, random_inputs, views, workload,
};

#[track_caller]
fn assert_one_kernel(text: &str, dims: &[(&str, usize)]) {
    for jit in jits() {
        let plan = compile_for(text, jit).explain(dims).unwrap();
        assert_eq!((plan.kernels(), plan.temporary_bytes()), (1, 0), "{text}\n{plan}");
    }
}

#[test]
fn the_reference_graphs_are_one_kernel_each() {
    assert_one_kernel(&Case::load("rope_by_hand").unwrap().graph, &[("tokens", 11)]);
    for name in ["rope_qkv_view", "rope_interleaved", "swiglu_prefill", "adam"] {
        assert_one_kernel(&workload(name), &[]);
    }
}

#[test]
fn views_cost_nothing() {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", (6, 40, 16));
    let viewed = x.flip(0).slice_step(1, 4.., 3).reshape((2, 3, 12, 16)).permute([2, 0, 1, 3]);
    graph.output("y", viewed.exp().flip(-1) * 2.0);
    assert_one_kernel(&graph.to_string(), &[]);
    assert_backends_agree(&graph.to_string(), &[], 0);
    // Each element that the result needs is read once, and written once.
    assert_eq!(graph.compile().unwrap().explain(&[]).unwrap().bytes_moved(), 2 * 4 * 6 * 12 * 16);
}

/// A graph that gives `[4, tokens, 32]` to `rotate`, with tables of `pairs` pairs.
fn rope_graph(
    pairs: usize,
    rotate: impl for<'g> Fn(Value<'g>, Value<'g>, Value<'g>) -> Value<'g>,
) -> String {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", ("tokens", 4, 32)).transpose(0, 1);
    let [cos, sin] = ["cos", "sin"].map(|name| graph.input::<f32>(name, ("tokens", pairs)));
    graph.output("y", rotate(x, cos, sin));
    graph.to_string()
}

/// Asserts that RoPE written by hand fuses, and gives the bits of the op.
#[track_caller]
fn assert_is_rope(by_hand: &str, pairs: usize, pairing: Pairing) {
    let built_in = rope_graph(pairs, |x, cos, sin| x.rope(cos, sin, pairing));
    let dims = &[("tokens", 13)];
    let oracle = compile_for(&built_in, Backend::Interpreter);
    let inputs = random_inputs(&oracle, dims, &mut Rng::with_seed(0));
    let expected = oracle.eval(&views(&inputs)).unwrap();
    for text in [by_hand, &built_in] {
        assert_one_kernel(text, dims);
        assert_backends_agree(text, dims, 1);
        assert_same_bits(
            &compile_for(text, Backend::Auto).eval(&views(&inputs)).unwrap(),
            &expected,
        );
    }
}

#[test]
fn rope_as_halves_and_a_concat() {
    for pairs in [16, 5] {
        let by_hand = rope_graph(pairs, |x, cos, sin| {
            let a = x.slice(-1, ..pairs);
            let b = x.slice(-1, pairs..2 * pairs);
            let rest = x.slice(-1, 2 * pairs..);
            x.graph().concat(&[a * cos - b * sin, a * sin + b * cos, rest], -1)
        });
        assert_is_rope(&by_hand, pairs, Pairing::Half);
    }
}

#[test]
fn rope_as_a_reshape_to_pairs() {
    let by_hand = rope_graph(16, |x, cos, sin| {
        let pairs = x.reshape((4, "tokens", 16, 2));
        let a = pairs.slice(-1, ..1);
        let b = pairs.slice(-1, 1..);
        let [cos, sin] = [cos, sin].map(|table| table.reshape(("tokens", 16, 1)));
        x.graph().concat(&[a * cos - b * sin, a * sin + b * cos], -1).reshape((4, "tokens", 32))
    });
    assert_is_rope(&by_hand, 16, Pairing::Interleaved);
}

#[test]
fn ops_before_and_after_rope_join_its_kernel() {
    for pairing in [Pairing::Half, Pairing::Interleaved] {
        let text =
            rope_graph(12, |x, cos, sin| (x.silu().rope(cos, -sin, pairing) * 0.125).flip(1));
        assert_one_kernel(&text, &[("tokens", 9)]);
        assert_backends_agree(&text, &[("tokens", 9)], 0);
    }
}

#[test]
fn a_reshape_whose_factors_conflict_is_still_right() {
    let text = "x = input f32[14, 9]\nw = input f32[21, 6]\nt = permute(x, axes=[1, 0])\ne = exp(t)
        r = reshape(e, shape=[6, 21])\nu = permute(r, axes=[1, 0])\ny = mul(u, w)\noutput y";
    assert_backends_agree(text, &[], 0);
}

#[test]
fn kernels_are_vector_loops_without_calls() {
    let text = workload("swiglu_prefill");
    let listing = |backend, stage, target| {
        compile_for(&text, backend).explain(&[]).unwrap().stage_for(stage, target).unwrap()
    };
    for (listing, vector) in [
        (listing(Backend::Cranelift, Stage::Clif, Target::Host), "f32x4"),
        (listing(Backend::Cranelift, Stage::Asm, Target::Aarch64), ".4s"),
        (listing(Backend::Auto, Stage::Asm, Target::X86_64V3), "ymm"),
        (listing(Backend::Auto, Stage::Asm, Target::X86_64V4), "zmm"),
    ] {
        assert!(listing.contains(vector), "{listing}");
        let calls = ["call", "call_indirect", "callq", "bl", "blr"];
        assert!(!listing.split_whitespace().any(|word| calls.contains(&word)), "{listing}");
    }
}

#[test]
fn a_chain_of_residuals_is_not_read_again_for_each_link() {
    let plan = |links: usize| {
        let graph = Graph::new();
        let array = |name: &str| graph.input::<f32>(name, (1024, 1024));
        let mut gradient = array("first");
        for link in 0..links {
            gradient += array(&format!("branch{link}"));
            let weights = graph.input::<f32>(&format!("weights{link}"), (1024, 16));
            graph.output(&format!("y{link}"), (gradient * 2.0).matmul(weights));
        }
        graph.compile().unwrap().explain(&[]).unwrap()
    };
    assert_eq!(plan(3).temporary_bytes(), 0);
    assert!(plan(6).stage(Stage::Loops).unwrap().contains("several passes use it"));
}
