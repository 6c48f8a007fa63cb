//! Compares each back end with a scalar evaluator, bit for bit. `STRIDEFUSE_LEAVES` sets how many
//! random leaves a test tries.

mod call;
mod evaluate;
mod listings;
mod random;

use fastrand::Rng;
use stridefuse_plan::lanes::Leaf;

use crate::{Code, Emitter};
use call::Call;

type Run = fn(&Code, *const usize, *const [isize; 3], *const [usize; 3]);

const AS_HOST: Run = |code, pointers, steps, counts| {
    // SAFETY: `Call` sizes each buffer for its access, and `code` is alive.
    unsafe { code.entry()(pointers, steps, counts) }
};

fn check(seed: u64, leaf: &Leaf, code: &Code, run: Run) {
    let rng = &mut Rng::with_seed(seed);
    for count in [rng.usize(1..8), rng.usize(8..34), 8 << rng.usize(..4), rng.usize(34..140)] {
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

fn check_random_leaves(emitter: Emitter, leaves: u64, compile: impl Fn(&Leaf) -> Code, run: Run) {
    if !emitter.is_supported() {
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

#[test]
fn cranelift_matches_the_evaluator() {
    check_random_leaves(Emitter::Cranelift, 400, compiler(Emitter::Cranelift), AS_HOST);
}

#[test]
fn avx2_matches_the_evaluator() {
    check_random_leaves(Emitter::Avx2, 2000, compiler(Emitter::Avx2), AS_HOST);
}

#[test]
fn a_leaf_with_a_frame_of_many_pages_runs() {
    for emitter in [Emitter::Avx2, Emitter::Cranelift].into_iter().filter(|e| e.is_supported()) {
        let leaf = random::leaf(&mut Rng::with_seed(1), emitter, 600, 600, 8);
        check(1, &leaf, &compiler(emitter)(&leaf), AS_HOST);
    }
}

#[test]
fn code_can_be_shared_between_threads() {
    let leaf = random::leaf(&mut Rng::with_seed(2), Emitter::Cranelift, 5, 2, 1);
    let code = std::thread::scope(|s| s.spawn(|| compiler(Emitter::Cranelift)(&leaf)).join());
    let (leaf, code) = (&leaf, &code.unwrap());
    std::thread::scope(|s| {
        (0..2).for_each(|seed| _ = s.spawn(move || check(seed, leaf, code, AS_HOST)))
    });
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;
    use crate::x86::{Convention, emit};
    use crate::{Entry, cranelift};

    #[test]
    fn cranelift_needs_no_more_than_sse2() {
        let baseline = cranelift_native::builder_with_options(false).unwrap();
        let isa = cranelift::with_settings(baseline).unwrap();
        let compile =
            |leaf: &Leaf| Code::load(&cranelift::compile(leaf, &*isa).unwrap(), "test").unwrap();
        check_random_leaves(Emitter::Cranelift, 200, compile, AS_HOST);
    }

    /// Calls through the Windows convention, and checks the registers that only it keeps.
    const AS_WINDOWS: Run = |code, pointers, steps, counts| {
        let entry: Entry = code.entry();
        let (mut rsi, mut rdi, mut r12) = (1u64, 2u64, 3u64);
        let (mut xmm6, mut xmm15) = (6.0f64, 15.0f64);
        // SAFETY: as for `AS_HOST`. The code follows the convention that is declared here, and has
        // the 32 bytes of stack that it grants.
        unsafe {
            std::arch::asm!(
                "sub rsp, 32", "call rax", "add rsp, 32",
                in("rax") entry, in("rcx") pointers, in("rdx") steps, in("r8") counts,
                inout("rsi") rsi, inout("rdi") rdi, inout("r12") r12,
                inout("xmm6") xmm6, inout("xmm15") xmm15,
                clobber_abi("win64"),
            );
        }
        assert_eq!((rsi, rdi, r12, xmm6, xmm15), (1, 2, 3, 6.0, 15.0));
    };

    #[test]
    fn avx2_follows_the_windows_convention() {
        let compile = |leaf: &Leaf| {
            Code::load(&emit(leaf, Convention::Windows).encode().unwrap(), "test").unwrap()
        };
        check_random_leaves(Emitter::Avx2, 100, compile, AS_WINDOWS);
    }
}
