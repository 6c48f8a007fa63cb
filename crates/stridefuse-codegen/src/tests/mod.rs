//! Compares each back end with a scalar evaluator, bit for bit. `STRIDEFUSE_LEAVES` sets how many
//! random leaves a test tries.

mod call;
mod evaluate;
mod listings;
mod random;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::io::Write;

use fastrand::Rng;
use stridefuse_lanes::Leaf;

use crate::{Code, Emitter, Extensions, Isa};
use call::Call;

const AVX2: Emitter = Emitter::X86(Isa::AVX2);
const AVX2_VNNI: Emitter = Emitter::X86(Isa::Avx2 { vnni: true });
const PLAIN: Extensions = Extensions { bf16: false, bf16_dots: false, vnni: false, deep_l1: false };
const AVX512: Emitter = Emitter::X86(Isa::Avx512(PLAIN));
const AVX512_BF16: Emitter = Emitter::X86(Isa::Avx512(Extensions { bf16: true, ..PLAIN }));
const AVX512_DOTS: Emitter = Emitter::X86(Isa::Avx512(Extensions { bf16_dots: true, ..PLAIN }));
const AVX512_VNNI: Emitter = Emitter::X86(Isa::Avx512(Extensions { vnni: true, ..PLAIN }));

type Run = fn(&Code, *const usize, *const [isize; 3], *const [usize; 3]);

const AS_HOST: Run = |code, pointers, steps, counts| {
    // SAFETY: `Call` sizes each buffer for its access, and `code` is alive.
    unsafe { code.entry()(pointers, steps, counts) }
};

fn check(seed: u64, leaf: &Leaf, code: &Code, run: Run) {
    let rng = &mut Rng::with_seed(seed);
    let counts = [1..8, 8..17, 17..34, 34..140, 140..200].map(|range| rng.usize(range));
    for count in counts.into_iter().chain([8 << rng.usize(..5)]) {
        let count = if leaf.strip.is_some() { 1 + count % 19 } else { count };
        let counts = [count, rng.usize(1..4), rng.usize(1..3)];
        let mut actual = Call::random(rng, leaf, counts);
        let mut expected = actual.clone();
        evaluate::evaluate(leaf, &mut expected);
        actual.run_guarded(rng, |pointers, steps, counts| run(code, pointers, steps, counts));
        for (access, (actual, expected)) in actual.buffers.iter().zip(&expected.buffers).enumerate()
        {
            let wrong = actual.iter().zip(expected).position(|(a, b)| a != b);
            assert_eq!(wrong, None, "seed {seed}, counts {counts:?}, access {access}:\n{leaf}");
        }
    }
}

/// Whether this machine can run the emitter's code. If not, that is said past the harness, which
/// would hide the output of a test that passes.
fn can_run(emitter: Emitter) -> bool {
    if !emitter.is_supported() {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        _ = writeln!(std::io::stderr(), "{test}: LEFT OUT {emitter:?}, which this CPU cannot run");
    }
    emitter.is_supported()
}

fn check_random_leaves(emitter: Emitter, leaves: u64, compile: impl Fn(&Leaf) -> Code, run: Run) {
    if !can_run(emitter) {
        return;
    }
    let leaves = std::env::var("STRIDEFUSE_LEAVES").map_or(leaves, |text| text.parse().unwrap());
    for seed in 0..leaves {
        let rng = &mut Rng::with_seed(seed);
        let (operations, loads, stores) = match seed % 8 {
            0..3 => (rng.usize(..3), rng.usize(1..3), 2),
            3..7 => (rng.usize(..16), rng.usize(1..6), 3),
            _ => (rng.usize(..80), rng.usize(8..30), 12),
        };
        let leaf = random::leaf(rng, emitter, operations, loads, stores);
        check(seed, &leaf, &compile(&leaf), run);
    }
}

fn compiler(emitter: Emitter) -> impl Fn(&Leaf) -> Code {
    move |leaf| Code::compile(emitter, leaf, "test").unwrap()
}

fn leaf_with_many_spills(emitter: Emitter) -> Leaf {
    let leaves = (1..).map(|seed| random::leaf(&mut Rng::with_seed(seed), emitter, 600, 600, 8));
    leaves.into_iter().find(|leaf| leaf.strip.is_none()).expect("most have no strip")
}

#[test]
fn cranelift_matches_the_evaluator() {
    check_random_leaves(Emitter::Cranelift, 400, compiler(Emitter::Cranelift), AS_HOST);
}

#[test]
fn avx2_matches_the_evaluator() {
    for emitter in [AVX2, AVX2_VNNI] {
        check_random_leaves(emitter, 2000, compiler(emitter), AS_HOST);
    }
}

#[test]
fn avx512_matches_the_evaluator() {
    for emitter in [AVX512, AVX512_DOTS, AVX512_BF16, AVX512_VNNI] {
        check_random_leaves(emitter, 2000, compiler(emitter), AS_HOST);
    }
}

/// This much holds on a machine that cannot run them.
#[test]
fn every_x86_instruction_that_is_chosen_has_an_encoding() {
    for isa in [
        Isa::AVX2,
        Isa::Avx2 { vnni: true },
        Isa::Avx512(Extensions { bf16: true, bf16_dots: true, vnni: true, ..PLAIN }),
    ] {
        for seed in 0..300 {
            let leaf = random::leaf(&mut Rng::with_seed(seed), Emitter::X86(isa), 12, 4, 3);
            let image = crate::x86::emit(&leaf, isa, crate::x86::Convention::SystemV).encode();
            assert_eq!(image.err(), None, "seed {seed}:\n{leaf}");
        }
    }
}

#[test]
fn a_leaf_with_a_frame_of_many_pages_runs() {
    for emitter in
        [AVX512, AVX2, Emitter::Cranelift].into_iter().filter(|&emitter| can_run(emitter))
    {
        let leaf = leaf_with_many_spills(emitter);
        check(1, &leaf, &compiler(emitter)(&leaf), AS_HOST);
    }
}

#[test]
fn code_can_be_shared_between_threads() {
    let leaf = random::leaf(&mut Rng::with_seed(2), Emitter::Cranelift, 5, 2, 1);
    let code = std::thread::scope(|s| s.spawn(|| compiler(Emitter::Cranelift)(&leaf)).join());
    let leaf = &leaf;
    let code = &code.unwrap();
    std::thread::scope(|s| {
        (0..2).for_each(|seed| _ = s.spawn(move || check(seed, leaf, code, AS_HOST)))
    });
}
