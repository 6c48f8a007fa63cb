//! Listings and refusals.

use stridefuse_plan::lanes::*;

use crate::{Code, CodegenError, Emitter, Target, assembly, clif};

/// `y = op(x, constant)`.
fn with_constant(element: Element, op: Binary, bits: u64) -> Leaf {
    let insts = [
        Inst::Load { access: 0, part: 0, offset: None },
        Inst::Const(bits),
        Inst::Binary(op, Value(0), Value(1)),
    ];
    Leaf {
        accesses: vec![Access { element, class: Class::Unit }; 2],
        insts: insts.map(|inst| (inst, element.width())).to_vec(),
        stores: vec![Store { access: 1, value: Value(2), second: None, offset: None }],
        idempotent: true,
        ..Leaf::default()
    }
}

#[test]
fn the_hot_avx2_loop_folds_loads_and_keeps_its_constant() {
    let leaf = with_constant(Element::B32, Binary::FMul, 2.5f32.to_bits().into());
    let text = assembly(Emitter::Avx2, &leaf, Target::X86_64V3).unwrap();
    let (before, rest) = text.split_once("\nunrolled:\n").unwrap();
    assert!(before.contains("{2.5}"), "{text}");
    let body = rest.split_once("after_unrolled:").unwrap().0;
    let mnemonics: Vec<_> =
        body.lines().filter_map(|line| line.split_whitespace().next()).collect();
    let expected = [&["vmulps"; 4][..], &["vmovups"; 4], &["add", "add", "sub", "cmp", "jae"]];
    assert_eq!(mnemonics, expected.concat(), "{text}");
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
    let error = assembly(Emitter::Avx2, &division, Target::Host).unwrap_err();
    assert!(matches!(error, CodegenError::Declined { emitter: Emitter::Avx2, .. }));
    let error = assembly(Emitter::Avx2, &halves, Target::Aarch64).unwrap_err();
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
