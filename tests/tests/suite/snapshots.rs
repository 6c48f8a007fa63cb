//! Every stage of a few graphs, kept in `snapshots/`. Each names its target, so that it is the
//! same on every host. `cargo insta review` shows what a change does to them.

use stridefuse::{Backend, Stage, Target};
use stridefuse_examples::Case;
use stridefuse_tests::{compile_for, workload};

/// What to keep of a graph: the end of the file's name, and how to get its text.
type Listing = (&'static str, Backend, Stage, Target);

const LISTINGS: &[Listing] = &[
    ("graph", Backend::Auto, Stage::Graph, Target::X86_64V3),
    ("plan.x86-64-v3", Backend::Auto, Stage::Plan, Target::X86_64V3),
    ("lanes", Backend::Auto, Stage::Lanes, Target::X86_64V3),
    ("asm.avx2.x86-64-v3", Backend::Auto, Stage::Asm, Target::X86_64V3),
    ("asm.avx512.x86-64-v4", Backend::Auto, Stage::Asm, Target::X86_64V4),
    ("clif.x86-64-v3", Backend::Cranelift, Stage::Clif, Target::X86_64V3),
    ("asm.cranelift.x86-64-v3", Backend::Cranelift, Stage::Asm, Target::X86_64V3),
    ("asm.cranelift.aarch64", Backend::Cranelift, Stage::Asm, Target::Aarch64),
];

fn settings() -> insta::Settings {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(concat!(env!("CARGO_MANIFEST_DIR"), "/../snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings
}

fn assert_snapshots(name: &str, text: &str, dims: &[(&str, usize)], listings: &[Listing]) {
    let _bound = settings().bind_to_scope();
    for &(suffix, backend, stage, target) in listings {
        let explanation = compile_for(text, backend).explain(dims).unwrap();
        insta::assert_snapshot!(
            format!("{name}.{suffix}"),
            explanation.stage_for(stage, target).unwrap()
        );
    }
}

#[test]
fn rope_by_hand() {
    let text = Case::load("rope_by_hand").unwrap().graph;
    assert_snapshots("rope_by_hand", &text, &[("tokens", 11)], LISTINGS);
}

#[test]
fn swiglu() {
    assert_snapshots("swiglu_prefill", &workload("swiglu_prefill"), &[], &LISTINGS[1..5]);
}

#[test]
fn kernels_with_a_temporary_between_them() {
    let text = "q = input f32[8, n, 64]\nk = input f32[2, n, 64]\nat = input i32[]\ncache = input f32[2, 4096, 64]\n\
        count = iota(length=n)\np = add(at, count)\nq_turned = rope_at(q, p, pairing=half)\nk_turned = rope_at(k, p, pairing=half)\n\
        y = softmax(q_turned)\nstore(cache, k_turned, axis=1, offset=at)\noutput y";
    let dot = ("dot", Backend::Auto, Stage::Dot, Target::X86_64V3);
    assert_snapshots("rope_and_cache", text, &[("n", 100)], &[LISTINGS[1], dot]);
}

/// The example that the architecture page follows.
#[test]
fn softmax() {
    let text = "x = input f32[1000, 200]\ny = softmax(x)\noutput y";
    let [flow, passes] = [Stage::Flow, Stage::Passes]
        .map(|stage| (stage.name(), Backend::Auto, stage, Target::X86_64V3));
    assert_snapshots("softmax", text, &[], &[flow, passes, LISTINGS[1], LISTINGS[2]]);
}

/// The hottest loops of products: FMAs by element on all 32 registers, and dots of bytes.
#[test]
fn products_on_aarch64() {
    let _bound = settings().bind_to_scope();
    for (name, operands, instruction) in [
        ("matmul", "x = input f32[60, 256]\nw = input f32[256, 64]", "fmla"),
        ("matmul_bytes", "x = input u8[2, 256]\nw = input i8[256, 8]", "sdot"),
    ] {
        let program =
            compile_for(&format!("{operands}\ny = matmul(x, w)\noutput y"), Backend::Cranelift);
        let listing = program.explain(&[]).unwrap().stage_for(Stage::Asm, Target::Aarch64).unwrap();
        let hottest = listing.split("\nblock").find(|block| block.contains(instruction)).unwrap();
        insta::assert_snapshot!(
            format!("{name}.loop.cranelift.aarch64"),
            format!("block{hottest}")
        );
    }
}

#[test]
fn a_convolution_with_its_bias_and_activation() {
    let text = "x = input f32[1, 16, 30, 30]\nw = input f32[32, 16, 3, 3]\nbias = input f32[32, 1, 1]\n\
        sums = conv(x, w, padding=1)\nshifted = add(sums, bias)\ny = relu(shifted)\noutput y";
    assert_snapshots(
        "conv_relu",
        text,
        &[],
        &[("flow", Backend::Auto, Stage::Flow, Target::X86_64V3), LISTINGS[1]],
    );
}

#[test]
fn groups_strips_and_narrow_lanes() {
    let graphs = stridefuse_tests::everyday();
    for name in ["image_bgr", "distances"] {
        assert_snapshots(name, &graphs[name], &[], &LISTINGS[1..4]);
    }
}

#[test]
fn plans() {
    for name in ["adam", "rope_interleaved", "rope_qkv_view", "transpose_add"] {
        assert_snapshots(name, &workload(name), &[], &LISTINGS[1..2]);
    }
}

#[test]
fn scatters_and_selections() {
    let flow = ("flow", Backend::Auto, Stage::Flow, Target::X86_64V3);
    let gradient = include_str!("../../../bench/ops/embedding_gradient.sf");
    assert_snapshots("embedding_gradient", gradient, &[], &[flow, LISTINGS[1]]);
    assert_snapshots("top_40", include_str!("../../../bench/ops/top_40.sf"), &[], &LISTINGS[1..3]);
    let loss = include_str!("../../../bench/ops/cross_entropy.sf");
    assert_snapshots("cross_entropy", loss, &[], &LISTINGS[1..2]);
}

#[test]
fn products() {
    let flow = ("flow", Backend::Auto, Stage::Flow, Target::X86_64V3);
    let linear = include_str!("../../../bench/products/linear_gelu.sf");
    assert_snapshots("linear_gelu", linear, &[], &[flow, LISTINGS[1]]);
    let one_token = include_str!("../../../bench/products/matvec_bf16.sf");
    assert_snapshots("matvec_bf16", one_token, &[], &[LISTINGS[1], LISTINGS[2], LISTINGS[4]]);
    let attention = include_str!("../../../bench/products/attention_prefill.sf");
    assert_snapshots("attention_prefill", attention, &[], &LISTINGS[1..2]);
}
