//! Chooses instructions that move lanes.
//!
//! AVX-512 picks any lanes from two registers in one instruction. Most shuffles of AVX2 stay within
//! each 128-bit half, and take a second instruction to cross over.

use stridefuse_lanes::Width;

use super::isa::Size::{self, Xmm, Ymm, Zmm};
use super::opcodes::*;
use super::ops::Field::{Any, Imm, Reg};
use super::ops::Vreg;
use super::recorder::{Recorder, pick};

impl Recorder {
    pub(super) fn upper_half(&mut self, a: Vreg) -> Vreg {
        let opcode = if self.size == Zmm { EXTRACT_YMM } else { EXTRACT_XMM };
        self.op(opcode, self.size.half(), &[Reg(a, self.size), Imm(1)])
    }

    /// The 16 bytes of `a` that start at byte `16 * number`.
    pub(super) fn piece(&mut self, a: Vreg, number: usize) -> Vreg {
        if number == 0 {
            return a;
        }
        self.op(EXTRACT_XMM, Xmm, &[Reg(a, Size::holding(16 * (number + 1))), Imm(number as u8)])
    }

    /// The register of this `size` that has these two halves.
    pub(super) fn join(&mut self, size: Size, [low, high]: [Vreg; 2]) -> Vreg {
        let opcode = if size == Zmm { INSERT_YMM } else { INSERT_XMM };
        self.op(opcode, size, &[Reg(low, size), Any(high, size.half()), Imm(1)])
    }

    /// Puts 64-bit quarters in order after an instruction that worked on each half by itself.
    pub(super) fn swap_middle_quarters(&mut self, a: Vreg) -> Vreg {
        self.op(PERMUTE_QUARTERS, Ymm, &[Any(a, Ymm), Imm(0b11_01_10_00)])
    }

    /// Lane `k` of the result is lane `source(k)` of `a` followed by `b`.
    fn permute_two(
        &mut self,
        width: Width,
        [a, b]: [Vreg; 2],
        source: impl Fn(usize) -> usize,
    ) -> Vreg {
        let order: Vec<u64> = (0..self.lanes(width)).map(|lane| source(lane) as u64).collect();
        let order = self.pooled(width, &order);
        self.tied(pick(PERMUTE_TWO, width), a, &[Reg(order, self.size), Any(b, self.size)])
    }

    pub(super) fn reversed(&mut self, width: Width, a: Vreg) -> Vreg {
        if width == Width::W64 && !self.isa.is_evex() {
            return self.op(PERMUTE_QUARTERS, Ymm, &[Any(a, Ymm), Imm(0b00_01_10_11)]);
        }
        let order: Vec<u64> = (0..self.lanes(width) as u64).rev().collect();
        let order = self.pooled(width, &order);
        self.ordered(pick(PERMUTE, width), order, a)
    }

    pub(super) fn alternated(&mut self, width: Width, [a, b]: [Vreg; 2], [i, j]: [u8; 2]) -> Vreg {
        if self.isa.is_evex() {
            let half = self.lanes(width) / 2;
            let source = |lane| 2 * lane + usize::from(if lane < half { i } else { j });
            return self.permute_two(width, [a, b], source);
        }
        let lanes = match width {
            Width::W32 => i | (i + 2) << 2 | j << 4 | (j + 2) << 6,
            Width::W64 => i | j << 1 | i << 2 | j << 3,
        };
        let within_halves = self.with_immediate(pick(SHUFFLE_TWO, width), a, b, lanes);
        self.swap_middle_quarters(within_halves)
    }

    pub(super) fn interleaved(&mut self, width: Width, a: Vreg, b: Vreg) -> [Vreg; 2] {
        if self.isa.is_evex() {
            let lanes = self.lanes(width);
            return [0, lanes / 2]
                .map(|first| self.permute_two(width, [a, b], |k| first + k / 2 + k % 2 * lanes));
        }
        let [low, high] =
            [UNPACK_LOW, UNPACK_HIGH].map(|opcodes| self.ordered(pick(opcodes, width), a, b));
        [self.join(Ymm, [low, high]), self.with_immediate(PERMUTE_HALVES, low, high, 0x31)]
    }
}
