//! Masks, which AVX-512 keeps in registers of their own.
//!
//! To Lanes a mask is a value like any other, with all bits set or clear in each lane. So the kind
//! of register is inferred: a comparison makes a mask register, whatever can work on one does, and
//! the rest get a copy in a vector register. With AVX2 every mask is in a vector register.

use stridefuse_lanes::{Binary, Width};

use super::isa::{Opcode, Size};
use super::opcodes::*;
use super::ops::Field::{self, Any, Imm, Merging, Reg, Zeroing};
use super::ops::{Facts, Vreg};
use super::recorder::{Recorder, pick};
use crate::vectorize::Arithmetic;

fn bits(mask: Vreg) -> Field {
    Reg(mask, Size::Mask)
}

impl Recorder {
    pub(super) fn is_mask(&self, value: Vreg) -> bool {
        self.facts[value.index()].mask.is_some()
    }

    /// An instruction whose result is a mask for lanes of this `width`.
    pub(super) fn mask_op(&mut self, opcode: Opcode, width: Width, sources: &[Field]) -> Vreg {
        if !self.isa.is_evex() {
            return self.op(opcode, self.size, sources);
        }
        let result = self.fresh(Facts { mask: Some(width), ..Facts::default() });
        self.push(opcode, Field::Def(result, Size::Mask), sources, false);
        result
    }

    /// The value in a vector register.
    pub(super) fn in_vector(&mut self, value: Vreg) -> Vreg {
        let Some(width) = self.facts[value.index()].mask else { return value };
        self.twins.get(&value).copied().unwrap_or_else(|| {
            let twin = self.op(pick(MASK_TO_LANES, width), self.size, &[bits(value)]);
            self.twins.insert(value, twin);
            twin
        })
    }

    /// The `mask` in a mask register.
    pub(super) fn in_mask(&mut self, width: Width, mask: Vreg) -> Vreg {
        if self.is_mask(mask) {
            return mask;
        }
        let opcode = pick(LANES_TO_MASK, width);
        let lanes = Reg(mask, self.size);
        let result = self.mask_op(opcode, width, &[lanes]);
        self.twins.insert(result, mask);
        result
    }

    /// `op` on operands of which one or both are in mask registers, if that can stay so.
    pub(super) fn with_mask(&mut self, op: Binary, width: Width, a: Vreg, b: Vreg) -> Option<Vreg> {
        use Binary::{Add, And, AndNot, Or, Xor};
        let (value, mask) = match (self.is_mask(a), self.is_mask(b)) {
            (false, false) => return None,
            (true, true) => {
                let (opcode, a, b) = match op {
                    And => (MASK_AND, a, b),
                    AndNot => (MASK_NOT_AND, b, a),
                    Or => (MASK_OR, a, b),
                    Xor => (MASK_XOR, a, b),
                    _ => return None,
                };
                return Some(self.mask_op(opcode, width, &[bits(a), bits(b)]));
            }
            (true, false) if op == AndNot => return None,
            (true, false) => (b, a),
            (false, true) => (a, b),
        };
        let ones = |this: &mut Self| this.constant(width, &[u64::MAX >> (64 - width.bits())]);
        Some(match op {
            And => self.op(pick(LOAD, width), self.size, &[Any(value, self.size), Zeroing(mask)]),
            AndNot => {
                let zero = self.constant(width, &[0]);
                self.select(width, mask, zero, value)
            }
            Or => {
                let ones = ones(self);
                self.select(width, mask, ones, value)
            }
            Add => {
                let sources = [Reg(value, self.size), Any(ones(self), self.size), Merging(mask)];
                self.tied(pick(ADD, width), value, &sources)
            }
            // No instruction flips just 4 bits, and a stray one would look like a rare lane.
            Xor if self.is_filled_with(value, 0xff) && self.lanes(width) >= 8 => {
                let opcode = if self.lanes(width) == 8 { MASK_NOT_8 } else { MASK_NOT_16 };
                self.mask_op(opcode, width, &[bits(mask)])
            }
            _ => return None,
        })
    }

    /// One half of a mask for 32-bit lanes, as a mask for 64-bit lanes.
    pub(super) fn widen_mask(&mut self, mask: Vreg, half: usize) -> Option<Vreg> {
        (self.is_mask(mask) && self.size == Size::Zmm).then(|| match half {
            0 => self.mask_op(MASK_LOW_8, Width::W64, &[bits(mask)]),
            _ => self.mask_op(MASK_RIGHT, Width::W64, &[bits(mask), Imm(8)]),
        })
    }

    /// Two masks for 64-bit lanes, as one for 32-bit lanes.
    pub(super) fn narrow_masks(&mut self, [low, high]: [Vreg; 2]) -> Option<Vreg> {
        (self.is_mask(low) && self.is_mask(high) && self.size == Size::Zmm)
            .then(|| self.mask_op(MASK_JOIN_8, Width::W32, &[bits(high), bits(low)]))
    }

    /// Sets the zero flag if no lane of any of these masks is set.
    pub(super) fn test_any(&mut self, masks: &[(Width, Vreg)]) {
        if !self.isa.is_evex() {
            let either = |any, &(width, mask): &_| self.binary(Binary::Or, width, any, mask);
            let any = Reg(masks[1..].iter().fold(masks[0].1, either), self.size);
            return self.push(TEST_SIGNS, any, &[any], false);
        }
        let masks: Vec<Vreg> = masks.iter().map(|&(width, v)| self.in_mask(width, v)).collect();
        let (&last, others) = masks.split_last().expect("there is a mask to test");
        let either = |a, b| self.mask_op(MASK_OR, Width::W32, &[bits(a), bits(b)]);
        let any = others.iter().copied().reduce(either).unwrap_or(last);
        self.push(MASK_TEST, bits(any), &[bits(last)], false);
    }
}
