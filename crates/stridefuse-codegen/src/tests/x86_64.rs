//! The oldest x86-64, and the calling convention of Windows.

use super::*;
use crate::x86::{Convention, emit};
use crate::{Entry, cranelift};
use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};
use std::arch::x86_64::__m128i;
use std::mem::transmute;

#[test]
fn cranelift_needs_no_more_than_sse2() {
    let baseline = cranelift_native::builder_with_options(false).unwrap();
    let isa = cranelift::with_settings(baseline).unwrap();
    let compile =
        |leaf: &Leaf| Code::load(&cranelift::compile(leaf, &*isa).unwrap(), "test").unwrap();
    check_random_leaves(Emitter::Cranelift, 200, compile, AS_HOST);
}

/// Without AVX, an operand in memory has to be aligned to 16 bytes, and elements are not.
#[test]
fn sse_takes_no_operand_straight_from_the_elements() {
    use stridefuse_lanes::{Access, Binary::*, Builder, Class, Element, Inst, Lane, Store, Width};
    let isa = cranelift::with_settings(cranelift_native::builder_with_options(false).unwrap());
    for (element, width) in [(Element::B32, Width::W32), (Element::B64, Width::W64)] {
        for op in [FEq, FNe, FLt, FLe, Add, Xor] {
            let builder = Builder::default();
            let load = |access| builder.push(Inst::load(access), width);
            let result = load(0).binary(op, load(1)).value();
            let leaf = Leaf {
                insts: builder.insts(),
                accesses: vec![Access { element, class: Class::Unit, spans_strip: false }; 3],
                stores: vec![Store::new(2, &[result])],
                ..Leaf::default()
            };
            let image = cranelift::compile(&leaf, &**isa.as_ref().unwrap()).unwrap();
            let code = Code::load(&image, "test").unwrap();
            (0..4).for_each(|seed| check(seed, &leaf, &code, AS_HOST));
        }
    }
}

/// Has the Rust compiler make the call, so that the convention is not this crate's idea of it.
const THROUGH_WIN64: Run = |code, pointers, steps, counts| {
    type Win64 = unsafe extern "win64" fn(*const usize, *const [isize; 3], *const [usize; 3]);
    // SAFETY: as for `AS_HOST`. The code was emitted for this convention.
    unsafe { transmute::<Entry, Win64>(code.entry())(pointers, steps, counts) }
};

/// Calls through the Windows convention, and checks each register that it keeps. `rbx` and `rbp`
/// cannot be operands, so they hold the values of `r12` and `r13` during the call.
const WITH_MARKED_REGISTERS: Run = |code, pointers, steps, counts| {
    let entry: Entry = code.entry();
    let marks = ([1u64, 2, 3, 4, 5, 6], std::array::from_fn::<_, 10, _>(|i| [6 + i as u64; 2]));
    let mut r = marks.0;
    // SAFETY: any 16 bytes are a vector.
    let mut x = unsafe { transmute::<[[u64; 2]; 10], [__m128i; 10]>(marks.1) };
    let (rbx, rbp): (u64, u64);
    // SAFETY: as for `AS_HOST`. The code follows the convention that is declared here, and has
    // the 32 bytes of stack that it grants.
    unsafe {
        std::arch::asm!(
            "push rbx", "push rbp", "mov rbx, r12", "mov rbp, r13",
            "sub rsp, 32", "call rax", "add rsp, 32",
            "mov rcx, rbx", "mov rdx, rbp", "pop rbp", "pop rbx",
            in("rax") entry, inout("rcx") pointers => rbx, inout("rdx") steps => rbp,
            in("r8") counts,
            inout("r12") r[0], inout("r13") r[1], inout("r14") r[2], inout("r15") r[3],
            inout("rsi") r[4], inout("rdi") r[5],
            inout("xmm6") x[0], inout("xmm7") x[1], inout("xmm8") x[2], inout("xmm9") x[3],
            inout("xmm10") x[4], inout("xmm11") x[5], inout("xmm12") x[6], inout("xmm13") x[7],
            inout("xmm14") x[8], inout("xmm15") x[9],
            clobber_abi("win64"),
        );
    }
    // SAFETY: any 16 bytes are two words.
    assert_eq!((r, unsafe { transmute::<[__m128i; 10], [[u64; 2]; 10]>(x) }), marks);
    assert_eq!([rbx, rbp], marks.0[..2]);
};

const ISAS: [Isa; 2] = [Isa::AVX2, Isa::Avx512(PLAIN)];

fn for_windows(leaf: &Leaf, isa: Isa) -> Code {
    Code::load(&emit(leaf, isa, Convention::Windows).encode().unwrap(), "test").unwrap()
}

#[test]
fn both_widths_follow_the_windows_convention() {
    for isa in ISAS {
        for run in [THROUGH_WIN64, WITH_MARKED_REGISTERS] {
            check_random_leaves(Emitter::X86(isa), 100, |leaf| for_windows(leaf, isa), run);
        }
    }
}

/// Windows grows a stack only if its pages are touched in turn. No other system would notice a
/// page that is skipped, so the prologue is read as well as run.
#[test]
fn a_windows_frame_of_many_pages_touches_each_in_turn() {
    ISAS.into_iter().for_each(check_the_pages_of_a_frame);
}

fn check_the_pages_of_a_frame(isa: Isa) {
    let leaf = leaf_with_many_spills(Emitter::X86(isa));
    let image = emit(&leaf, isa, Convention::Windows).encode().unwrap();
    let mut frame = 0;
    let mut untouched = 0;
    for instruction in Decoder::new(64, &image.bytes[image.entry..], DecoderOptions::NONE) {
        match (instruction.mnemonic(), instruction.op0_register()) {
            (Mnemonic::Sub, Register::RSP) => {
                frame += instruction.immediate(1);
                untouched += instruction.immediate(1);
            }
            (Mnemonic::Mov, _) if instruction.memory_base() == Register::RSP => untouched = 0,
            // The alignment of the finished frame.
            (Mnemonic::And, Register::RSP) => break,
            _ => {}
        }
        assert!(untouched <= 4096);
    }
    assert!(frame > 2 * 4096 && untouched == 0, "{untouched} of {frame} bytes untouched");
    if can_run(Emitter::X86(isa)) {
        for run in [THROUGH_WIN64, WITH_MARKED_REGISTERS] {
            check(1, &leaf, &for_windows(&leaf, isa), run);
        }
    }
}
