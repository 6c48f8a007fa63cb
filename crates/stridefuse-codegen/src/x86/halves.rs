//! Any shuffle of two registers, in AVX2's instructions.
//!
//! Most of those stay within each 128-bit half of a register. So a shuffle is one of them if it can
//! be, and otherwise they come before or after an instruction that crosses over. Picks are in bytes
//! here: 0 to 31 for the first register, and 32 to 63 for the second.

use std::array::from_fn;
use stridefuse_lanes::{Binary, Width};

use super::isa::Opcode;
use super::isa::Size::Ymm;
use super::opcodes::*;
use super::ops::Field::{Any, Imm};
use super::ops::Vreg;
use super::recorder::Recorder;
use crate::vectorize::{Arithmetic, Pick};

type Bytes = [Option<usize>; 32];

/// The same picks in units of `size` bytes, if they move whole units.
fn units(bytes: &Bytes, size: usize) -> Option<Vec<Option<usize>>> {
    let unit = |run: &[Option<usize>]| {
        let first = run.iter().flatten().next().map(|byte| byte / size);
        let is_whole = (0..size)
            .all(|k| run[k].is_none_or(|byte| Some(byte) == first.map(|unit| unit * size + k)));
        is_whole.then_some(first)
    };
    bytes.chunks(size).map(unit).collect()
}

/// Whether an instruction that takes each byte from `source(place)` does for these picks.
fn matches(bytes: &Bytes, source: impl Fn(usize) -> usize) -> bool {
    (0..32).all(|place| bytes[place].is_none_or(|byte| byte == source(place)))
}

/// 0 for the lower half of a register, and 1 for the upper.
fn side(byte: usize) -> usize {
    byte / 16 % 2
}

fn two_bit_fields(fields: impl DoubleEndedIterator<Item = usize>) -> u8 {
    fields.rev().fold(0, |all, field| all << 2 | field as u8 & 3)
}

impl Recorder {
    pub(super) fn shuffle_by_halves(
        &mut self,
        width: Width,
        from: [Vreg; 2],
        picks: &[Pick],
    ) -> Vreg {
        let size = width.bytes();
        let byte =
            |place: usize| picks[place / size].map(|lane| usize::from(lane) * size + place % size);
        self.any_bytes(from, from_fn(byte))
    }

    fn any_bytes(&mut self, from: [Vreg; 2], bytes: Bytes) -> Vreg {
        if (0..32).all(|place| bytes[place].is_none_or(|byte| side(byte) == side(place))) {
            return self.within_halves(from, bytes);
        }
        let whole_halves = units(&bytes, 16)
            .map(|halves| self.two_halves(from, [0, 1].map(|half| halves[half].unwrap_or(half))));
        whole_halves
            .or_else(|| self.through_one_register(from, bytes))
            .or_else(|| self.crossing_last(from, bytes))
            .unwrap_or_else(|| self.crossing_first(from, bytes))
    }

    /// Whole words from one register take one instruction. From two, those that are wanted often fit
    /// one register after a blend or a `vshufps`.
    fn through_one_register(&mut self, [a, b]: [Vreg; 2], bytes: Bytes) -> Option<Vreg> {
        let mut words = units(&bytes, 4)?;
        let mut source = a;
        if words.iter().flatten().any(|&word| word >= 8) {
            let wanted = |word: usize| words.contains(&Some(word));
            let held: Vec<usize> = if (0..8).all(|word| !(wanted(word) && wanted(word + 8))) {
                (0..8).map(|word| if wanted(word) { word } else { word + 8 }).collect()
            } else {
                let two_of = |first: usize| {
                    let mut wanted =
                        (first..first + 4).filter(|&word| wanted(word) || wanted(word + 4));
                    let two = [(); 2].map(|()| wanted.next().unwrap_or(first));
                    wanted.next().is_none().then_some(two)
                };
                let lower = [two_of(0)?, two_of(8)?].concat();
                lower.iter().copied().chain(lower.iter().map(|word| word + 4)).collect()
            };
            source = self.within_halves([a, b], from_fn(|at| Some(4 * held[at / 4] + at % 4)));
            for word in &mut words {
                *word = word.and_then(|word| held.iter().position(|&each| each == word));
            }
        }
        let bytes = from_fn(|at| words[at / 4].map(|word| 4 * word + at % 4));
        Some(match units(&bytes, 8) {
            Some(quarters) => {
                let order = two_bit_fields(quarters.iter().map(|quarter| quarter.unwrap_or(0)));
                self.op(PERMUTE_QUARTERS, Ymm, &[Any(source, Ymm), Imm(order)])
            }
            None => {
                let order: Vec<u64> = words.iter().map(|word| word.unwrap_or(0) as u64).collect();
                let order = self.pooled(Width::W32, &order);
                self.ordered(PERMUTE[0], order, source)
            }
        })
    }

    /// If each half of the result comes from one side, it is made there and then moved. Two results
    /// that interleave the same registers share the first step.
    fn crossing_last(&mut self, from: [Vreg; 2], bytes: Bytes) -> Option<Vreg> {
        let one_side = |half: &[Option<usize>]| {
            let mut sides = half.iter().flatten().map(|&byte| side(byte));
            let first = sides.next().unwrap_or(0);
            sides.all(|other| other == first).then_some(first)
        };
        let sides = [one_side(&bytes[..16])?, one_side(&bytes[16..])?];
        let made = [0, 16].map(|first| {
            let on_both_sides =
                |place: usize| bytes[first + place % 16].map(|byte| byte & !16 | place & 16);
            self.within_halves(from, from_fn(on_both_sides))
        });
        Some(self.two_halves(made, [sides[0], 2 + sides[1]]))
    }

    /// Brings each half that is wanted to the side that wants it.
    fn crossing_first(&mut self, from: [Vreg; 2], bytes: Bytes) -> Vreg {
        let [mut lower, mut upper] = [&bytes[..16], &bytes[16..]].map(|picks| {
            let is_wanted = |&half: &usize| picks.iter().flatten().any(|byte| byte / 16 == half);
            (0..4).filter(is_wanted).collect::<Vec<_>>()
        });
        // Halves that are on their side already come first, as a register of two such costs nothing.
        lower.sort_by_key(|half| half % 2);
        upper.sort_by_key(|half| 1 - half % 2);
        if (lower.len(), upper.len()) == (2, 2) && lower[0] / 2 != upper[0] / 2 {
            upper.sort();
        }
        let pairs: Vec<[usize; 2]> = (0..lower.len().max(upper.len()))
            .map(|k| [lower.get(k), upper.get(k)].map(|half| half.copied()))
            .map(|[low, high]| {
                [low.or(high.map(|half| half & !1)), high.or(low.map(|half| half | 1))]
            })
            .map(|pair| pair.map(|half| half.expect("one of the two lists is this long")))
            .collect();
        let brought: Vec<Vreg> = pairs.iter().map(|&pair| self.two_halves(from, pair)).collect();
        let renumber = |place: usize| {
            let byte = bytes[place]?;
            let register = pairs.iter().position(|pair| pair[side(place)] == byte / 16)?;
            Some(32 * register + (place & 16) + byte % 16)
        };
        match brought[..] {
            [a] => self.within_halves([a, a], from_fn(renumber)),
            [a, b] => self.within_halves([a, b], from_fn(renumber)),
            _ => self.bytes_of_each(&brought, from_fn(renumber)),
        }
    }

    /// The register of these two of the four halves.
    fn two_halves(&mut self, from: [Vreg; 2], [low, high]: [usize; 2]) -> Vreg {
        let a = from[low / 2];
        let b = from[high / 2];
        match (low % 2, high % 2) {
            (0, 1) if a == b => a,
            (0, 1) => self.shared(BLEND_LANES, a, b, Some(0xf0)),
            (low, high) => self.shared(PERMUTE_HALVES, a, b, Some(((2 + high) << 4 | low) as u8)),
        }
    }

    /// A shuffle in which no byte changes sides.
    fn within_halves(&mut self, [a, b]: [Vreg; 2], bytes: Bytes) -> Vreg {
        if (0..32).all(|place| bytes[place].is_none_or(|byte| byte % 32 == place)) {
            return self.blend([a, b], bytes);
        }
        for (first, second, flip) in [(a, b, 0), (b, a, 32)] {
            let bytes = bytes.map(|byte| byte.map(|byte| byte ^ flip));
            for (half, level) in (0..2).flat_map(|half| (0..4).map(move |level| (half, level))) {
                let zipped = |place: usize| {
                    let size = 1 << level;
                    let unit = (place % 16) >> level;
                    32 * (unit % 2) + (place & 16) + 8 * half + unit / 2 * size + place % size
                };
                if matches(&bytes, zipped) {
                    return self.shared(UNPACK[half][level], first, second, None);
                }
            }
        }
        if let Some(words) = units(&bytes, 4) {
            // Two words from one register, and two from one register, the same on both sides.
            let four: [_; 4] = from_fn(|k| words[k].or(words[k + 4].map(|word| word - 4)));
            let registers = [0, 2].map(|k| four[k].or(four[k + 1]).unwrap_or(0) / 8);
            let four: [_; 4] = from_fn(|k| 8 * registers[k / 2] + four[k].unwrap_or(0) % 4);
            if matches(&bytes, |place| 4 * four[place / 4 % 4] + (place & 16) + place % 4) {
                let [first, second] = registers.map(|register| [a, b][register]);
                return self.shared(
                    SHUFFLE_TWO,
                    first,
                    second,
                    Some(two_bit_fields(four.into_iter())),
                );
            }
        }
        self.bytes_of_each(&[a, b], bytes)
    }

    /// A shuffle in which no byte moves.
    fn blend(&mut self, [a, b]: [Vreg; 2], bytes: Bytes) -> Vreg {
        let mut registers = bytes.iter().flatten().map(|byte| byte / 32);
        let first = registers.next().unwrap_or(0);
        if registers.all(|register| register == first) {
            return [a, b][first];
        }
        if let Some(words) = units(&bytes, 4) {
            let from_b =
                words.iter().rev().fold(0, |bits, word| bits << 1 | u8::from(*word >= Some(8)));
            return self.shared(BLEND_LANES, a, b, Some(from_b));
        }
        let mask =
            self.pooled(Width::W8, &bytes.map(|byte| if byte >= Some(32) { 0xff } else { 0 }));
        self.select(Width::W8, mask, b, a)
    }

    /// The most general shuffle within halves: a `vpshufb` of each register, which clears the bytes
    /// that come from the others.
    fn bytes_of_each(&mut self, from: &[Vreg], bytes: Bytes) -> Vreg {
        const CLEAR: u64 = 0x80;
        let mut all = None;
        for (number, &register) in from.iter().enumerate() {
            let picks = bytes.map(|byte| byte.filter(|byte| byte / 32 == number));
            if picks.iter().any(Option::is_some) {
                let order = self.pooled(
                    Width::W8,
                    &picks.map(|byte| byte.map_or(CLEAR, |byte| byte as u64 % 16)),
                );
                let moved = self.shared(SHUFFLE_BYTES, register, order, None);
                all =
                    Some(all.map_or(moved, |all| self.binary(Binary::Or, Width::W32, all, moved)));
            }
        }
        all.unwrap_or(from[0])
    }

    /// An instruction that other shuffles of the block may have asked for too.
    fn shared(&mut self, opcode: Opcode, a: Vreg, b: Vreg, number: Option<u8>) -> Vreg {
        let key = (opcode.vex, a, b, number);
        let result = self.shuffles.get(&key).copied().unwrap_or_else(|| match number {
            Some(number) => self.with_immediate(opcode, a, b, number),
            None => self.ordered(opcode, a, b),
        });
        self.shuffles.insert(key, result);
        result
    }
}
