//! Chooses instructions for loads and stores.

use stridefuse_lanes::{Element, Width};

use super::arithmetic::TO_NEAREST;
use super::isa::Opcode;
use super::isa::Size::{self, Xmm, Ymm};
use super::opcodes::*;
use super::ops::Field::{self, Any, Imm, Merging, Reg, Zeroing};
use super::ops::{Facts, Fields, Home, Vreg};
use super::recorder::{Origin, Recorder, pick};
use crate::vectorize::{Address, Lane, Memory, STREAM_ALIGNMENT};

/// What turns narrow elements into lanes of this `width`.
fn extension(element: Element, width: Width) -> Option<Opcode> {
    match element {
        _ if element.size() == width.bytes() => None,
        Element::U8 if width == Width::W16 => Some(WORD_FROM_U8),
        Element::I8 if width == Width::W16 => Some(WORD_FROM_I8),
        Element::U8 => Some(FROM_U8),
        Element::I8 => Some(FROM_I8),
        Element::U16 => Some(FROM_U16),
        Element::I16 => Some(FROM_I16),
        _ => Some(FROM_F16),
    }
}

fn by_size(opcodes: [Opcode; 4], element: Element) -> Opcode {
    opcodes[element.size().ilog2() as usize]
}

impl Recorder {
    /// The register that holds a vector of these elements as they are in memory.
    fn raw_size(&self, element: Element) -> Size {
        Size::holding(self.lanes(element.width(self.narrowest)) * element.size())
    }

    /// Repeats an element without extending it.
    fn broadcast(&mut self, element: Element, size: Size, at: Address<Vreg>) -> Vreg {
        self.op(by_size(BROADCAST, element), size, &[Field::Memory(at)])
    }

    fn extend(&mut self, element: Element, raw: Vreg) -> Vreg {
        let source = Any(raw, self.raw_size(element));
        extension(element, element.width(self.narrowest))
            .map_or(raw, |opcode| self.op(opcode, self.size, &[source]))
    }

    /// The elements at these addresses, side by side.
    fn collect(&mut self, element: Element, at: &[Address<Vreg>]) -> Vreg {
        let size = Size::holding(at.len() * element.size());
        if size > Xmm && self.isa.is_evex() {
            let (low, high) = at.split_at(at.len() / 2);
            let halves = [low, high].map(|half| self.collect(element, half));
            return self.join(size, halves);
        }
        let mut raw = self.broadcast(element, size, at[0]);
        for (lane, &at) in (0..).zip(at).skip(1) {
            raw = if size == Xmm {
                let sources = [Reg(raw, Xmm), Field::Memory(at), Imm(lane)];
                self.op(by_size(INSERT, element), Xmm, &sources)
            } else {
                // A broadcast and a blend keep off the shuffle unit.
                let next = self.broadcast(element, size, at);
                let words = if element.size() == 4 { 1 << lane } else { 3 << (2 * lane) };
                self.with_immediate(BLEND_LANES, raw, next, words)
            };
        }
        raw
    }

    /// The same offset of a load, from the memory that it came from if it can be. It then need not
    /// pass through a vector register and the stack. A step stores nothing before its last load.
    fn at_its_source(&mut self, lane: Lane<Vreg>) -> Lane<Vreg> {
        match self.origins.get(&lane.register) {
            Some(&Origin::Extended(width, at)) => {
                let register =
                    self.fresh(Facts { home: Some(Home::Access(at)), ..Facts::default() });
                Lane { register, width, ..lane }
            }
            Some(&Origin::LowerHalves(halves)) => {
                let lanes = self.lanes(Width::W64);
                Lane {
                    register: halves[lane.number / lanes],
                    number: lane.number % lanes * 2,
                    ..lane
                }
            }
            _ => lane,
        }
    }

    /// A store of `value`, and of nothing where a `mask` is clear.
    fn write_masked(
        &mut self,
        opcode: Opcode,
        at: Address<Vreg>,
        sources: &[Field],
        mask: Option<Vreg>,
    ) {
        let sources: Fields = sources.iter().copied().chain(mask.map(Merging)).collect();
        self.write(opcode, at, &sources);
    }

    /// Narrow integers, through AVX2's saturating packs.
    fn store_packed(&mut self, element: Element, at: Address<Vreg>, from: &[Vreg]) {
        let pack_halves = |this: &mut Self, opcode, a| {
            let upper = this.upper_half(a);
            this.op(opcode, Xmm, &[Reg(a, Xmm), Any(upper, Xmm)])
        };
        let to_words = if element == Element::U16 { PACK_U16 } else { PACK_I16 };
        let to_bytes = if element == Element::U8 { PACK_U8 } else { PACK_I8 };
        if self.narrowest == Width::W16 {
            let bytes = pack_halves(self, to_bytes, from[0]);
            return self.write(STORE_WORDS, at, &[Reg(bytes, Xmm)]);
        }
        let mut packed = if let &[a, b] = from {
            let within_halves = self.ordered(to_words, a, b);
            self.swap_middle_quarters(within_halves)
        } else {
            pack_halves(self, to_words, from[0])
        };
        if element.size() == 1 {
            packed = match from {
                [_] => self.op(to_bytes, Xmm, &[Reg(packed, Xmm); 2]),
                _ => pack_halves(self, to_bytes, packed),
            };
        }
        let (opcode, size) = match 8 * from.len() * element.size() {
            8 => (pick(STORE_FIRST, Width::W64), Xmm),
            16 => (STORE_WORDS, Xmm),
            _ => (STORE_WORDS, Ymm),
        };
        self.write(opcode, at, &[Reg(packed, size)]);
    }

    /// Narrow integers, through AVX-512's truncating moves.
    fn store_truncated(
        &mut self,
        element: Element,
        at: Address<Vreg>,
        from: &[Vreg],
        mask: Option<Vreg>,
    ) {
        let size = self.size;
        if let (2, &[a, b]) = (element.size(), from) {
            let words = self.pack_words([a, b]);
            return self.write(STORE_WORDS, at, &[Reg(words, size)]);
        }
        let bytes = (at.bytes..).step_by(self.lanes(Width::W32) * element.size());
        for (&value, bytes) in from.iter().zip(bytes) {
            let (opcode, source) = match (element.size(), self.origins.get(&value)) {
                (1, _) => (TO_BYTES, Reg(value, size)),
                (_, Some(&Origin::Bf16(float))) => {
                    let words = self.op(TO_BF16, size.half(), &[Reg(float, size)]);
                    (STORE_WORDS, Reg(words, size.half()))
                }
                _ => (TO_WORDS, Reg(value, size)),
            };
            self.write_masked(opcode, Address { bytes, ..at }, &[source], mask);
        }
    }

    /// The low 16 bits of each lane of two registers. The instruction that made them may be spared.
    fn pack_words(&mut self, [a, b]: [Vreg; 2]) -> Vreg {
        let (a, b, word) = match [a, b].map(|value| self.origins.get(&value).copied()) {
            [Some(Origin::Bf16(a)), Some(Origin::Bf16(b))] => {
                return self.ordered(TWO_TO_BF16, b, a);
            }
            [Some(Origin::UpperWords(a)), Some(Origin::UpperWords(b))] => (a, b, 1),
            _ => (a, b, 0),
        };
        let two_words = |lane: u64| (4 * lane + word) | (4 * lane + 2 + word) << 16;
        let order: Vec<u64> = (0..self.lanes(Width::W32) as u64).map(two_words).collect();
        let order = self.pooled(Width::W32, &order);
        self.tied(PERMUTE_TWO_WORDS, a, &[Reg(order, self.size), Any(b, self.size)])
    }
}

impl Memory for Recorder {
    fn load(&mut self, element: Element, at: Address<Vreg>, mask: Option<Vreg>) -> Vreg {
        // A load can be put off only if its offset will still be there.
        let can_wait = at.offset.is_none_or(|lane| self.facts[lane.register.index()].lasting);
        match (extension(element, element.width(self.narrowest)), mask) {
            (None, None) if can_wait => self.attach(at),
            (opcode, _) => {
                let opcode = opcode.unwrap_or(pick(LOAD, element.width(self.narrowest)));
                let sources = [Field::Memory(at)].into_iter().chain(mask.map(Zeroing));
                let result = self.op(opcode, self.size, &sources.collect::<Fields>());
                if let (Element::U8 | Element::U16, None) = (element, at.offset) {
                    let width = if element == Element::U8 { Width::W8 } else { Width::W16 };
                    self.origins.insert(result, Origin::Extended(width, at));
                }
                result
            }
        }
    }

    fn load_splat(&mut self, element: Element, at: Address<Vreg>) -> Vreg {
        let raw = self.broadcast(element, self.raw_size(element), at);
        self.extend(element, raw)
    }

    fn load_offset(&mut self, at: Address<Vreg>) -> Vreg {
        self.fresh(Facts { home: Some(Home::Access(at)), ..Facts::default() })
    }

    // Not `vgather`, which is slow on AMD, and on Intel with its microcode fixes.
    fn load_lanes(&mut self, element: Element, at: &[Address<Vreg>]) -> Vreg {
        let direct = |&at: &Address<Vreg>| Address {
            offset: at.offset.map(|lane| self.at_its_source(lane)),
            ..at
        };
        let at: Vec<_> = at.iter().map(direct).collect();
        let raw = self.collect(element, &at);
        self.extend(element, raw)
    }

    fn store(&mut self, element: Element, at: Address<Vreg>, from: &[Vreg], mask: Option<Vreg>) {
        let whole = Reg(from[0], self.size);
        match element {
            Element::B32 | Element::B64 if self.streams => {
                for number in 0..self.size.bytes() / STREAM_ALIGNMENT {
                    let piece = self.piece(from[0], number);
                    let bytes = at.bytes + (number * STREAM_ALIGNMENT) as i32;
                    self.write(STREAM, Address { bytes, ..at }, &[Reg(piece, Xmm)]);
                }
            }
            _ if element.size() == element.width(self.narrowest).bytes() => {
                self.write_masked(pick(STORE, element.width(self.narrowest)), at, &[whole], mask)
            }
            Element::F16 => self.write_masked(TO_F16, at, &[whole, Imm(TO_NEAREST)], mask),
            _ if self.isa.is_evex() => self.store_truncated(element, at, from, mask),
            _ => self.store_packed(element, at, from),
        }
    }

    fn store_lanes(&mut self, element: Element, at: &[Address<Vreg>], mut from: Vreg) {
        let mut lane_bytes = element.width(self.narrowest).bytes();
        if element == Element::F16 {
            from = self.op(TO_F16, self.size.half(), &[Reg(from, self.size), Imm(TO_NEAREST)]);
            lane_bytes = 2;
        }
        for (number, addresses) in at.chunks(16 / lane_bytes).enumerate() {
            let piece = Reg(self.piece(from, number), Xmm);
            for (lane, &at) in addresses.iter().enumerate() {
                if lane == 0 && element.size() >= 4 {
                    self.write(pick(STORE_FIRST, element.width(self.narrowest)), at, &[piece]);
                } else {
                    let index = Imm((lane * lane_bytes / element.size()) as u8);
                    self.write(by_size(EXTRACT, element), at, &[piece, index]);
                }
            }
        }
    }
}
