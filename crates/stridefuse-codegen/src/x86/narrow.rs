//! Chooses instructions for lanes of 8 and 16 bits.
//!
//! A narrow leaf has 32 or 16 lanes in AVX2's registers already, and waits for memory. So it is
//! written for AVX2 on every machine, which spares a second set of shuffles and masks.

use stridefuse_lanes::{Binary, Shift, Width};

use super::opcodes::*;
use super::ops::Field::{Imm, Reg};
use super::ops::Vreg;
use super::recorder::{Recorder, pick};
use crate::vectorize::Arithmetic;

impl Recorder {
    /// Any op but the bitwise ones, which know no width.
    pub(super) fn narrow_binary(&mut self, op: Binary, width: Width, a: Vreg, b: Vreg) -> Vreg {
        match op {
            Binary::Add => self.commutative(pick(NARROW_ADD, width), a, b),
            Binary::Sub => self.ordered(pick(NARROW_SUB, width), a, b),
            Binary::Mul => self.commutative(WORD_MUL, a, b),
            Binary::SMin => self.commutative(pick(NARROW_MIN, width), a, b),
            Binary::SMax => self.commutative(pick(NARROW_MAX, width), a, b),
            Binary::Eq => self.commutative(pick(NARROW_EQUAL, width), a, b),
            Binary::SGt => self.ordered(pick(NARROW_GREATER, width), a, b),
            _ => unreachable!("{op:?} does not fit narrow lanes"),
        }
    }

    /// Bytes are shifted as words, and then rid of their neighbours' bits. They cannot copy the sign.
    pub(super) fn narrow_shift(&mut self, op: Shift, width: Width, a: Vreg, bits: u8) -> Vreg {
        let (opcode, own_bits) = match op {
            Shift::Left => (WORD_LEFT, 0xff << bits & 0xff),
            Shift::Right => (WORD_RIGHT, 0xff >> bits),
            Shift::RightSigned => (WORD_RIGHT_SIGNED, 0xff),
        };
        let words = self.op(opcode, self.size, &[Reg(a, self.size), Imm(bits)]);
        if width == Width::W16 {
            return words;
        }
        let own_bits = self.constant(width, &[own_bits]);
        self.binary(Binary::And, width, words, own_bits)
    }
}
