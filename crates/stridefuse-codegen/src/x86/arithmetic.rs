//! Chooses instructions for operations on registers.

use stridefuse_lanes::{Binary, Fused, Shift, Unary, Width};

use super::isa::{Opcode, Size};
use super::opcodes::*;
use super::ops::Field::{Any, Def, Imm, Merging, Reg};
use super::ops::{Facts, Vreg};
use super::recorder::{Origin, Recorder, pick};
use crate::vectorize::{Arithmetic, Pick};

/// The immediate of `vcvtps2ph` for rounding to nearest, ties to even.
pub(super) const TO_NEAREST: u8 = 0;

impl Recorder {
    pub(super) fn ordered(&mut self, opcode: Opcode, a: Vreg, b: Vreg) -> Vreg {
        self.op(opcode, self.size, &[Reg(a, self.size), Any(b, self.size)])
    }

    pub(super) fn commutative(&mut self, opcode: Opcode, a: Vreg, b: Vreg) -> Vreg {
        let result = self.fresh(Facts::default());
        let size = self.size;
        self.push(opcode, Def(result, size), &[Reg(a, size), Any(b, size)], true);
        result
    }

    pub(super) fn with_immediate(&mut self, opcode: Opcode, a: Vreg, b: Vreg, number: u8) -> Vreg {
        self.op(opcode, self.size, &[Reg(a, self.size), Any(b, self.size), Imm(number)])
    }

    /// A dot whose unsigned bytes are at most `top`. Pairs of products add up in 16 bits while their
    /// tops come to 128 at most, as `128 * 2 * -128` just fits. So eight dots of nibbles widen only once.
    fn short_dot(&mut self, top: u8, [a, b, c]: [Vreg; 3]) -> Vreg {
        let new_pairs = self.ordered(PAIRS_OF_BYTES, a, b);
        let (pairs, addend, tops) = match self.origins.get(&c) {
            Some(&Origin::Dots { pairs, addend, tops }) if tops <= 128 - top => {
                (self.binary(Binary::Add, Width::W16, pairs, new_pairs), addend, tops + top)
            }
            _ => (new_pairs, c, top),
        };
        let ones = self.constant(Width::W32, &[0x1_0001]);
        let mut sum = self.ordered(PAIRS_OF_WORDS, pairs, ones);
        if self.repeated_bits(addend) != Some(0) {
            sum = self.binary(Binary::Add, Width::W32, sum, addend);
        }
        self.origins.insert(sum, Origin::Dots { pairs, addend, tops });
        sum
    }

    /// The upper 32 bits of each 64, moved down.
    fn upper_halves(&mut self, a: Vreg) -> Vreg {
        match self.repeated_bits(a) {
            Some(bits) => self.constant(Width::W64, &[bits >> 32]),
            None => self.shift(Shift::Right, Width::W64, a, 32),
        }
    }

    /// Only the even 32-bit lanes can be multiplied into 64 bits, so this is done from such products.
    fn multiply_high(&mut self, width: Width, a: Vreg, b: Vreg) -> Vreg {
        let [a_high, b_high] = [a, b].map(|v| self.upper_halves(v));
        let [low, high] =
            [(a, b), (a_high, b_high)].map(|(x, y)| self.commutative(MUL_HALVES, x, y));
        if width == Width::W32 {
            let lanes = self.lanes(width) as u8;
            let picks = (0..lanes).map(|lane| Some(lane % 2 * lanes + (lane | 1)));
            return self.shuffle(width, [low, high], &picks.collect::<Vec<_>>());
        }
        let add = |this: &mut Self, x, y| this.binary(Binary::Add, width, x, y);
        let [left, right] =
            [(a_high, b), (a, b_high)].map(|(x, y)| self.commutative(MUL_HALVES, x, y));
        let carry = self.upper_halves(low);
        let left = add(self, left, carry);
        let low_bits = self.constant(width, &[u32::MAX.into()]);
        let carry = self.binary(Binary::And, width, left, low_bits);
        let right = add(self, right, carry);
        [left, right].into_iter().fold(high, |sum, cross| {
            let upper = self.upper_halves(cross);
            add(self, sum, upper)
        })
    }

    /// From three products of 32-bit halves.
    fn multiply_64(&mut self, a: Vreg, b: Vreg) -> Vreg {
        let [a_high, b_high] = [a, b].map(|v| self.upper_halves(v));
        let [low, left, right] =
            [(a, b), (a_high, b), (a, b_high)].map(|(x, y)| self.commutative(MUL_HALVES, x, y));
        let cross = self.binary(Binary::Add, Width::W64, left, right);
        let high = self.shift(Shift::Left, Width::W64, cross, 32);
        self.binary(Binary::Add, Width::W64, low, high)
    }

    fn compare(&mut self, op: Binary, width: Width, a: Vreg, b: Vreg) -> Vreg {
        let size = self.size;
        let (opcodes, predicate) = match op {
            Binary::FEq => (FCOMPARE, Some(0)),
            Binary::FLt => (FCOMPARE, Some(1)),
            Binary::FLe => (FCOMPARE, Some(2)),
            Binary::FNe => (FCOMPARE, Some(4)),
            Binary::SGt => (GREATER, None),
            _ => (EQUAL, None),
        };
        if let (Binary::Eq, Some(&Origin::Bitwise(Binary::And, x, y))) = (op, self.origins.get(&a))
            && self.is_filled_with(b, 0)
        {
            return self.mask_op(pick(NO_COMMON_BIT, width), width, &[Reg(x, size), Any(y, size)]);
        }
        let sources = [Reg(a, size), Any(b, size), Imm(predicate.unwrap_or(0))];
        self.mask_op(pick(opcodes, width), width, &sources[..2 + usize::from(predicate.is_some())])
    }

    fn bitwise(&mut self, op: Binary, width: Width, a: Vreg, b: Vreg) -> Vreg {
        if let Some(merged) = self.two_bitwise(op, width, a, b) {
            return merged;
        }
        let result = match op {
            Binary::And => self.commutative(pick(AND, width), a, b),
            Binary::AndNot => self.ordered(pick(NOT_AND, width), b, a),
            Binary::Or => self.commutative(pick(OR, width), a, b),
            _ => self.commutative(pick(XOR, width), a, b),
        };
        if self.isa.is_evex() {
            self.origins.insert(result, Origin::Bitwise(op, a, b));
        }
        result
    }

    /// `op`, and the bitwise op that made one of its operands, as one `vpternlog`.
    ///
    /// Its immediate is a truth table, which is the expression itself on the bytes 0xf0, 0xcc and
    /// 0xaa. So `x | (y & z)` is `0xf0 | (0xcc & 0xaa)`, or 0xf8.
    fn two_bitwise(&mut self, op: Binary, width: Width, a: Vreg, b: Vreg) -> Option<Vreg> {
        let apply = |op, a: u8, b: u8| match op {
            Binary::And => a & b,
            Binary::AndNot => a & !b,
            Binary::Or => a | b,
            _ => a ^ b,
        };
        let parts = |value| match self.origins.get(&value) {
            Some(&Origin::Bitwise(inner, y, z)) => Some((inner, y, z)),
            _ => None,
        };
        let (x, (_, y, z), table) = match (parts(a), parts(b)) {
            (_, Some(parts)) => (a, parts, apply(op, 0xf0, apply(parts.0, 0xcc, 0xaa))),
            (Some(parts), _) => (b, parts, apply(op, apply(parts.0, 0xcc, 0xaa), 0xf0)),
            _ => return None,
        };
        let sources = [Reg(y, self.size), Any(z, self.size), Imm(table)];
        Some(self.tied(pick(TRUTH_TABLE, width), x, &sources))
    }
}

impl Arithmetic for Recorder {
    type Reg = Vreg;

    fn use_bytes(&mut self, bytes: usize) {
        self.size = Size::holding(bytes);
    }

    fn constant(&mut self, width: Width, lanes: &[u64]) -> Vreg {
        self.pooled(width, lanes)
    }

    fn unary(&mut self, op: Unary, width: Width, a: Vreg) -> Vreg {
        const NO_INEXACT_FLAG: u8 = 8;
        const SUBNORMAL_CLASS: u8 = 1 << 5;
        let size = self.size;
        let half = self.size.half();
        let mut round =
            |mode| self.op(pick(ROUND, width), size, &[Any(a, size), Imm(mode | NO_INEXACT_FLAG)]);
        let opcodes = match op {
            Unary::Nearest => return round(0),
            Unary::Floor => return round(1),
            Unary::Ceil => return round(2),
            Unary::Trunc => return round(3),
            Unary::RoundToHalf => {
                let packed = self.op(TO_F16, half, &[Reg(a, size), Imm(TO_NEAREST)]);
                return self.op(FROM_F16, size, &[Any(packed, half)]);
            }
            Unary::ToBf16 => {
                let packed = self.op(TO_BF16, half, &[Reg(a, size)]);
                let result = self.op(FROM_U16, size, &[Any(packed, half)]);
                self.origins.insert(result, Origin::Bf16(a));
                return result;
            }
            Unary::IsSubnormal => {
                return self.mask_op(CLASSIFY, width, &[Any(a, size), Imm(SUBNORMAL_CLASS)]);
            }
            Unary::Sqrt => SQRT,
            Unary::IntToFloat => INT_TO_FLOAT,
            Unary::FloatToInt => FLOAT_TO_INT,
            Unary::UnsignedToFloat => UNSIGNED_TO_FLOAT,
            Unary::FloatToUnsigned => FLOAT_TO_UNSIGNED,
            _ => unreachable!("{op:?} changes the width"),
        };
        self.op(pick(opcodes, width), size, &[Any(a, size)])
    }

    fn widen(&mut self, op: Unary, a: Vreg, half: usize) -> Vreg {
        if op == Unary::SignExtend
            && let Some(mask) = self.widen_mask(a, half)
        {
            return mask;
        }
        let a = if half == 0 { a } else { self.upper_half(a) };
        let opcode = match op {
            Unary::Promote => PROMOTE,
            Unary::SignExtend => FROM_I32,
            _ => FROM_U32,
        };
        self.op(opcode, self.size, &[Any(a, self.size.half())])
    }

    fn narrow(&mut self, op: Unary, halves: [Vreg; 2]) -> Vreg {
        if op == Unary::Narrow {
            let mask = self.narrow_masks(halves);
            let evens: Vec<Pick> = (0..self.lanes(Width::W32) as u8).map(|k| Some(2 * k)).collect();
            return mask.unwrap_or_else(|| {
                let result = self.shuffle(Width::W32, halves, &evens);
                self.origins.insert(result, Origin::LowerHalves(halves));
                result
            });
        }
        let halves = halves.map(|v| self.op(DEMOTE, self.size.half(), &[Any(v, self.size)]));
        self.join(self.size, halves)
    }

    fn binary(&mut self, op: Binary, width: Width, a: Vreg, b: Vreg) -> Vreg {
        use Binary::*;
        if let Some(result) = self.with_mask(op, width, a, b) {
            return result;
        }
        let is_missing = width == Width::W64 && !self.isa.is_evex();
        let opcodes = match op {
            And | AndNot | Or | Xor => return self.bitwise(op, width, a, b),
            _ if width < Width::W32 => return self.narrow_binary(op, width, a, b),
            FEq | FNe | FLt | FLe | Eq | SGt => return self.compare(op, width, a, b),
            MulHigh => return self.multiply_high(width, a, b),
            Mul if is_missing => return self.multiply_64(a, b),
            SMin | SMax if is_missing => {
                let greater = self.binary(SGt, width, a, b);
                let (then, otherwise) = if op == SMax { (a, b) } else { (b, a) };
                return self.select(width, greater, then, otherwise);
            }
            UDiv => unreachable!("declined"),
            FAdd => FADD,
            FSub => FSUB,
            FMul => FMUL,
            FDiv => FDIV,
            FMin => FMIN,
            FMax => FMAX,
            Add => ADD,
            Sub => SUB,
            Mul => MUL,
            SMin => MIN,
            SMax => MAX,
            Shl => LEFT_BY,
            Shr => RIGHT_BY,
        };
        if matches!(op, FAdd | FMul | Add | Mul | SMin | SMax) {
            self.commutative(pick(opcodes, width), a, b)
        } else {
            self.ordered(pick(opcodes, width), a, b)
        }
    }

    fn shift(&mut self, op: Shift, width: Width, a: Vreg, bits: u8) -> Vreg {
        let opcodes = match op {
            // There is no such instruction. Flipping the moved sign and subtracting it spreads it.
            Shift::RightSigned
                if matches!(width, Width::W8 | Width::W64) && !self.isa.is_evex() =>
            {
                let shifted = self.shift(Shift::Right, width, a, bits);
                let sign = self.constant(width, &[1 << (width.bits() - 1) >> bits]);
                let flipped = self.binary(Binary::Xor, width, shifted, sign);
                return self.binary(Binary::Sub, width, flipped, sign);
            }
            _ if width < Width::W32 => return self.narrow_shift(op, width, a, bits),
            Shift::Left => LEFT,
            Shift::Right => RIGHT,
            Shift::RightSigned => RIGHT_SIGNED,
        };
        let source = if self.isa.is_evex() { Any(a, self.size) } else { Reg(a, self.size) };
        let result = self.op(pick(opcodes, width), self.size, &[source, Imm(bits)]);
        if op != Shift::Left && (width, bits) == (Width::W32, 16) {
            self.origins.insert(result, Origin::UpperWords(a));
        }
        result
    }

    fn fma(&mut self, op: Fused, width: Width, operands: [Vreg; 3]) -> Vreg {
        let forms = match op {
            Fused::MulAdd => MUL_ADD,
            Fused::MulSub => MUL_SUB,
            Fused::NegMulAdd => NEG_MUL_ADD,
        };
        self.push_fma(forms.map(|opcodes| pick(opcodes, width)), operands)
    }

    fn dot(&mut self, bits: u8, [a, b, c]: [Vreg; 3]) -> Vreg {
        if self.isa.has_vnni() {
            return self.tied(DOT_BYTES, c, &[Reg(a, self.size), Any(b, self.size)]);
        }
        if bits < 8 {
            return self.short_dot(1 << bits, [a, b, c]);
        }
        // The sum of two products saturates at 16 bits, which neither 127 nor 128 times two bytes passes.
        [0x7f7f_7f7f, 0x8080_8080].into_iter().fold(c, |sum, mask| {
            let mask = self.constant(Width::W32, &[mask]);
            let part = self.commutative(AND[0], a, mask);
            self.short_dot(128, [part, b, sum])
        })
    }

    fn bf16_dot(&mut self, [a, b, c]: [Vreg; 3]) -> Vreg {
        self.tied(DOT_BF16, c, &[Reg(a, self.size), Any(b, self.size)])
    }

    fn select(&mut self, width: Width, mask: Vreg, a: Vreg, b: Vreg) -> Vreg {
        let size = self.size;
        if self.isa.is_evex() {
            let mask = self.in_mask(width, mask);
            self.op(pick(BLEND, width), size, &[Reg(b, size), Any(a, size), Merging(mask)])
        } else {
            let opcode = if width < Width::W32 { BLEND_BYTES } else { BLEND_BY_SIGN };
            self.op(opcode, size, &[Reg(b, size), Any(a, size), Reg(mask, size)])
        }
    }

    fn shuffle(&mut self, width: Width, from: [Vreg; 2], picks: &[Pick]) -> Vreg {
        if self.isa.is_evex() {
            self.permute(width, from, picks)
        } else {
            self.shuffle_by_halves(width, from, picks)
        }
    }

    fn move_down(&mut self, a: Vreg, bytes: usize) -> Vreg {
        let lanes = match bytes {
            4 => 0b01_01_01_01,
            8 => 0b11_10_11_10,
            _ => return self.upper_half(a),
        };
        self.op(SHUFFLE_ONE, Size::Xmm, &[Any(a, Size::Xmm), Imm(lanes)])
    }
}
