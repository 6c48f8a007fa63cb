//! Listings and refusals.

use stridefuse_lanes::*;

use super::{AVX2, AVX512, AVX512_BF16, PLAIN};
use crate::{Code, CodegenError, Emitter, Extensions, Isa, Target, assembly, clif};

/// `y = op(x, constant)`.
fn with_constant(element: Element, op: Binary, bits: u64) -> Leaf {
    let insts = [Inst::load(0), Inst::Const(bits), Inst::Binary(op, Value(0), Value(1))];
    Leaf {
        accesses: vec![Access { element, class: Class::Unit, spans_strip: false }; 2],
        insts: insts.map(|inst| (inst, element.width(Width::W32))).to_vec(),
        stores: vec![Store::new(1, &[Value(2)])],
        idempotent: true,
        ..Leaf::default()
    }
}

/// The mnemonics from one label to another.
fn mnemonics<'t>(text: &'t str, from: &str, to: &str) -> Vec<&'t str> {
    let lines = text.lines().skip_while(|line| *line != from).skip(1);
    lines.take_while(|line| *line != to).filter_map(|line| line.split_whitespace().next()).collect()
}

const LOOP_END: &[&str] = &["add", "add", "sub", "cmp", "jae", "cmp", "jb"];

#[test]
fn the_hot_loop_folds_loads_and_keeps_its_constant() {
    let leaf = with_constant(Element::B32, Binary::FMul, 2.5f32.to_bits().into());
    for (emitter, register) in [(AVX2, "ymm"), (AVX512, "zmm")] {
        let text = assembly(emitter, &leaf, Target::X86_64V4).unwrap();
        let before = text.split_once("\nunrolled:\n").unwrap().0;
        assert!(before.contains("{2.5}") && before.contains(register), "{text}");
        let expected = [&["vmulps"; 4][..], &["vmovups"; 4], LOOP_END].concat();
        assert_eq!(mnemonics(&text, "unrolled:", "after_unrolled:"), expected, "{text}");
    }
}

#[test]
fn avx512_ends_a_row_under_a_mask() {
    let leaf = Leaf { idempotent: false, ..with_constant(Element::B64, Binary::Mul, 3) };
    let text = assembly(AVX512, &leaf, Target::X86_64V4).unwrap();
    assert!(!text.contains("element:") && text.contains("{k1}"), "{text}");
    let tail = mnemonics(&text, "wide_tail:", "after_tail:");
    assert_eq!(tail.iter().filter(|name| **name == "vpmullq").count(), 2, "{text}");
}

#[test]
fn two_vectors_become_bfloat16_in_one_instruction() {
    let mut leaf = with_constant(Element::B32, Binary::FMul, 0);
    leaf.accesses[1].element = Element::U16;
    leaf.insts[2].0 = Inst::Unary(Unary::ToBf16, Value(0));
    let text = assembly(AVX512_BF16, &leaf, Target::X86_64V4).unwrap();
    let body = mnemonics(&text, "unrolled:", "after_unrolled:");
    let abilities: Vec<_> = body.iter().filter(|name| name.starts_with("vcvt")).collect();
    assert_eq!(abilities, [&"vcvtne2ps2bf16"; 2], "{text}");
    assert!(assembly(AVX512, &leaf, Target::X86_64V4).is_err());
}

#[test]
fn a_far_fetch_goes_all_the_way_to_a_deep_l1() {
    let deep = Emitter::X86(Isa::Avx512(Extensions { deep_l1: true, ..PLAIN }));
    let mut leaf = with_constant(Element::B32, Binary::FMul, 0);
    leaf.prefetches.push(Prefetch { access: 0, ahead: 512, is_far: true });
    for (emitter, stops) in [(AVX2, true), (AVX512, true), (deep, false)] {
        let text = assembly(emitter, &leaf, Target::X86_64V4).unwrap();
        let found = ["prefetcht0", "prefetcht1"].map(|name| text.contains(name));
        assert_eq!(found, [!stops, stops], "{text}");
    }
}

#[test]
fn many_prefetches_are_spread_over_their_step() {
    let mut leaf = with_constant(Element::B32, Binary::FMul, 0);
    let wide = Access { class: Class::Grouped { stride: 8, parts: 1 }, ..leaf.accesses[0] };
    leaf.prefetches.push(Prefetch { access: leaf.accesses.len(), ahead: 0, is_far: false });
    leaf.accesses.push(wide);
    let text = assembly(AVX512, &leaf, Target::X86_64V4).unwrap();
    let body = mnemonics(&text, "unrolled:", "after_unrolled:");
    let first_fetch = body.iter().position(|name| *name == "prefetcht0").unwrap();
    let last_product = body.iter().rposition(|name| *name == "vmulps").unwrap();
    assert!(first_fetch < last_product, "{text}");
    assert_eq!(body.iter().filter(|name| **name == "prefetcht0").count(), 16, "{text}");
}

#[test]
fn clif_names_the_loops() {
    let text = clif(&with_constant(Element::B32, Binary::FMul, 0), Target::Host).unwrap();
    for name in ["; row:", "; unrolled:", "; vector:", "; tail:"] {
        assert!(text.contains(name), "{text}");
    }
}

#[test]
fn emitters_decline_what_they_lack() {
    let halves = with_constant(Element::F16, Binary::FMul, 0);
    let error = Code::compile(Emitter::Cranelift, &halves, "test").unwrap_err();
    assert!(matches!(error, CodegenError::Declined { emitter: Emitter::Cranelift, .. }));
    let division = with_constant(Element::B64, Binary::UDiv, 3);
    let error = assembly(AVX2, &division, Target::Host).unwrap_err();
    assert!(matches!(error, CodegenError::Declined { emitter: AVX2, .. }));
    let error = assembly(AVX2, &halves, Target::Aarch64).unwrap_err();
    assert!(matches!(error, CodegenError::Target(_)));
}

#[test]
#[cfg(feature = "cross")]
fn random_leaves_compile_for_every_named_target() {
    for seed in 0..150 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let leaf = super::random::leaf(rng, Emitter::Cranelift, 12, 4, 3);
        for (target, register) in [(Target::Aarch64, " v"), (Target::X86_64V3, "%xmm")] {
            let text = assembly(Emitter::Cranelift, &leaf, target).unwrap();
            assert!(text.contains(register), "{text}");
        }
    }
}

#[test]
#[cfg(all(target_arch = "x86_64", not(feature = "cross")))]
fn another_architecture_needs_the_cross_feature() {
    let error = clif(&with_constant(Element::B32, Binary::FMul, 0), Target::Aarch64).unwrap_err();
    assert!(error.to_string().contains("`cross`"), "{error}");
}
