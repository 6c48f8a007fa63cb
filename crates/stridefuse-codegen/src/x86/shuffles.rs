//! Chooses instructions that move lanes.
//!
//! AVX-512 picks any lanes from two registers in one instruction. For AVX2, see [`super::halves`].

use stridefuse_lanes::Width;

use super::isa::Size::{self, Xmm, Ymm, Zmm};
use super::opcodes::*;
use super::ops::Field::{Any, Imm, Reg};
use super::ops::Vreg;
use super::recorder::{Recorder, pick};
use crate::vectorize::{Arithmetic, Pick};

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

    /// One instruction, whatever the picks. Only with AVX-512.
    pub(super) fn permute(&mut self, width: Width, [a, b]: [Vreg; 2], picks: &[Pick]) -> Vreg {
        let lanes = picks.len() as u64;
        let order = (0..).zip(picks).map(|(lane, pick)| pick.map_or(lane, u64::from));
        let order: Vec<u64> = order.collect();
        if (0..).zip(&order).all(|(lane, source)| source % lanes == lane) {
            let from_b = order.iter().rev().fold(0, |bits, source| bits << 1 | (source / lanes));
            let mask = self.pooled_mask(width, from_b);
            return self.select(width, mask, b, a);
        }
        let order = self.pooled(width, &order);
        if a == b {
            return self.ordered(pick(PERMUTE, width), order, a);
        }
        self.tied(pick(PERMUTE_TWO, width), a, &[Reg(order, self.size), Any(b, self.size)])
    }
}
