//! Random leaves whose stored bits are fully specified.

use fastrand::Rng;
use stridefuse_lanes::Binary::*;
use stridefuse_lanes::Width::{W8, W16, W32, W64};
use stridefuse_lanes::*;

use super::evaluate::cut;
use crate::Emitter;
use crate::vectorize::transfers;

/// The elements from the lowest offset to the highest. One less than a power of two.
pub const MAX_OFFSET: u64 = 7;
/// How many of those are below zero.
pub const OFFSETS_BELOW: u64 = 3;

fn float_bits(width: Width, value: f64) -> u64 {
    if width == W32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

/// Small integers, ordinary floats, special floats and noise.
pub fn bits(rng: &mut Rng, width: Width) -> u64 {
    let specials = [0.0, -0.0, 0.5, -2.5, 1e-40, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    match rng.u8(..8) {
        0 => cut(width, rng.i64(-3..70) as u64),
        1 => cut(width, rng.u64(..)),
        _ if width < W32 => cut(width, rng.u64(..)),
        2 => float_bits(width, specials[rng.usize(..specials.len())]),
        _ => float_bits(width, rng.f64() * 20.0 - 8.0),
    }
}

/// A leaf of about this many operations, with this many loads and at most this many stores.
pub fn leaf(
    rng: &mut Rng,
    emitter: Emitter,
    operations: usize,
    loads: usize,
    stores: usize,
) -> Leaf {
    let mut maker = Maker { rng, emitter, leaf: Leaf::default(), nans: vec![], unread: vec![] };
    maker.leaf.idempotent = maker.rng.bool();
    maker.leaf.narrowest = maker.choose(&[W8, W16, W32, W32, W32, W32]);
    let is_narrow = maker.leaf.narrowest < W32;
    let shortest = 4 * SHORTEST_STRIP / maker.leaf.narrowest.bytes();
    maker.leaf.strip = (maker.rng.u8(..4) == 0).then(|| maker.rng.usize(shortest..shortest + 66));
    let has_sums = !is_narrow && maker.leaf.strip.is_some() && maker.rng.bool();
    if has_sums {
        maker.leaf.strip = Some(
            (emitter.machine(crate::Target::Host).vector_bytes / maker.choose(&[2, 4, 8]))
                .max(SHORTEST_STRIP),
        );
    }
    for _ in 0..loads {
        maker.load();
    }
    for _ in 0..operations {
        if is_narrow { maker.narrow_operation() } else { maker.operation() }
    }
    let folds = if is_narrow || has_sums { 0 } else { maker.choose(&[0, 0, 0, 0, 1, 1, 2]) };
    (0..folds).for_each(|_| maker.fold());
    if has_sums {
        maker.sums();
    } else if folds == 0 || maker.rng.bool() {
        let stores = maker.rng.usize(1..=stores);
        (1..=stores).for_each(|store| maker.store(store == stores));
    }
    let mut leaf = maker.leaf;
    if rng.bool() {
        let moving = (0..leaf.accesses.len()).filter(|&access| {
            leaf.accesses[access].class.stride().is_some() || leaf.accesses[access].spans_strip
        });
        leaf.prefetches =
            moving.map(|access| Prefetch { access, ahead: 512, is_far: access % 2 == 1 }).collect();
        // The verifier knows which stores may stream.
        leaf.streams = true;
        leaf.streams = leaf.verify().is_ok() && !leaf.stores.is_empty();
    }
    leaf.verify().unwrap();
    leaf
}

/// Whether the elements of this access are used as offsets just as they are.
pub fn holds_indices(leaf: &Leaf, access: usize) -> bool {
    let inst = |value: Value| leaf.insts[value.index()].0;
    transfers(leaf).filter_map(|(_, offset)| offset).any(|offset| {
        let source =
            if let Inst::Unary(Unary::Narrow, wide) = inst(offset) { wide } else { offset };
        matches!(inst(source), Inst::Load { access: loaded, .. } if loaded == access)
    })
}

struct Maker<'a> {
    rng: &'a mut Rng,
    emitter: Emitter,
    leaf: Leaf,
    /// For each value, whether it may be a NaN with an unspecified payload.
    nans: Vec<bool>,
    /// Values that should still reach a result, so that little of the leaf is dead.
    unread: Vec<Value>,
}

impl Maker<'_> {
    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn push(&mut self, inst: Inst, width: Width) -> Value {
        let inherited = inst.operands().iter().any(|v| self.nans[v.index()]);
        self.nans.push(match inst {
            Inst::Load { access, .. } => self.leaf.accesses[access].element == Element::F16,
            Inst::Unary(Unary::SignExtend | Unary::ZeroExtend | Unary::Narrow, _) => false,
            Inst::Unary(Unary::IntToFloat | Unary::FloatToInt, _) => false,
            Inst::Unary(Unary::UnsignedToFloat | Unary::FloatToUnsigned, _) => false,
            Inst::Unary(Unary::ToBf16 | Unary::IsSubnormal, _) => false,
            Inst::Unary(..) | Inst::Fma(..) | Inst::Binary(FAdd | FSub | FMul | FDiv, ..) => true,
            Inst::Binary(FEq | FNe | FLt | FLe, ..) => false,
            _ => inherited,
        });
        self.leaf.insts.push((inst, width));
        Value(self.nans.len() as u32 - 1)
    }

    fn width(&self, value: Value) -> Width {
        self.leaf.insts[value.index()].1
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.push(Inst::Binary(op, a, b), self.width(a))
    }

    fn with_constant(&mut self, op: Binary, a: Value, bits: u64) -> Value {
        let constant = self.push(Inst::Const(bits), self.width(a));
        self.binary(op, a, constant)
    }

    /// Mostly a value that nothing has read, sometimes any earlier one or a constant.
    fn any(&mut self, width: Width) -> Value {
        let value = match self.rng.u8(..8) {
            0..5 if !self.unread.is_empty() => {
                self.unread.swap_remove(self.rng.usize(..self.unread.len()))
            }
            0..7 if !self.nans.is_empty() => {
                let value = Value(self.rng.u32(..self.nans.len() as u32));
                // Its subnormal lanes are unspecified, so only its own `Rare` may read it.
                match self.leaf.insts[value.index()].0 {
                    Inst::Unary(Unary::ToBf16, operand) => operand,
                    _ => value,
                }
            }
            _ => {
                let bits = bits(self.rng, width);
                self.push(Inst::Const(bits), width)
            }
        };
        self.convert(value, width)
    }

    fn convert(&mut self, value: Value, width: Width) -> Value {
        if self.width(value) == width {
            return value;
        }
        let op = match (width, self.nans[value.index()]) {
            (W32, true) => Unary::Demote,
            (_, true) => Unary::Promote,
            (W32, false) => self.choose(&[Unary::Demote, Unary::Narrow]),
            (_, false) => self.choose(&[Unary::Promote, Unary::SignExtend, Unary::ZeroExtend]),
        };
        self.push(Inst::Unary(op, value), width)
    }

    /// Replaces NaNs, so that every bit is specified.
    fn settle(&mut self, value: Value) -> Value {
        if !self.nans[value.index()] {
            return value;
        }
        let is_nan = self.binary(FNe, value, value);
        let other = self.push(Inst::Const(12345), self.width(value));
        let settled = self.push(Inst::Select(is_nan, other, value), self.width(value));
        self.nans[settled.index()] = false;
        settled
    }

    fn exact(&mut self, width: Width) -> Value {
        let value = self.any(width);
        self.settle(value)
    }

    /// Finite, and never NaN.
    fn clamp(&mut self, value: Value) -> Value {
        let width = self.width(value);
        let above = self.with_constant(FMax, value, float_bits(width, -1e3));
        self.with_constant(FMin, above, float_bits(width, 2e9))
    }

    /// Mostly a comparison, and sometimes one that is made of other masks or has changed width.
    fn mask(&mut self, width: Width) -> Value {
        match self.rng.u8(..12) {
            0 | 1 => {
                let op = self.choose(&[And, AndNot, Or, Xor]);
                let a = self.mask(width);
                let b = self.mask(width);
                self.binary(op, a, b)
            }
            2 => {
                let mask = self.mask(width);
                self.with_constant(Xor, mask, cut(width, u64::MAX))
            }
            3 => {
                let (from, op) =
                    if width == W32 { (W64, Unary::Narrow) } else { (W32, Unary::SignExtend) };
                let mask = self.mask(from);
                self.push(Inst::Unary(op, mask), width)
            }
            4 => {
                let noise = self.exact(width);
                let bit = 1 << self.rng.u32(..width.bits());
                let bit = self.with_constant(And, noise, bit);
                self.with_constant(Eq, bit, 0)
            }
            _ => {
                let op = self.choose(&[FEq, FNe, FLt, FLe, Eq, SGt]);
                let is_integer = matches!(op, Eq | SGt);
                let [a, b] =
                    [(); 2].map(|()| if is_integer { self.exact(width) } else { self.any(width) });
                self.binary(op, a, b)
            }
        }
    }

    fn conversion(&mut self, width: Width) -> Value {
        let Abilities { f16, all_integers, .. } =
            self.emitter.machine(crate::Target::Host).abilities;
        let width = if all_integers { width } else { W32 };
        let a = self.exact(width);
        let inst = match self.rng.u8(..5) {
            0 if f16 && width == W32 => Inst::Unary(Unary::RoundToHalf, a),
            1 => Inst::Unary(Unary::FloatToInt, self.clamp(a)),
            2 if all_integers => {
                let finite = self.clamp(a);
                let positive = self.with_constant(FMax, finite, 0);
                Inst::Unary(Unary::FloatToUnsigned, self.binary(FAdd, positive, positive))
            }
            3 if all_integers => Inst::Unary(Unary::UnsignedToFloat, a),
            _ => Inst::Unary(Unary::IntToFloat, a),
        };
        self.push(inst, width)
    }

    /// Any bits as a bfloat16, or 7 for a subnormal.
    fn bf16(&mut self, bits: Value) -> Value {
        self.nans[bits.index()] = true;
        let float = self.settle(bits);
        let [mask, usual] =
            [Unary::IsSubnormal, Unary::ToBf16].map(|op| self.push(Inst::Unary(op, float), W32));
        let other = self.push(Inst::Const(7), W32);
        self.push(Inst::Rare(mask, other, usual), W32)
    }

    fn operation(&mut self) {
        let width = self.choose(&[W32, W32, W32, W64]);
        let value = match self.rng.u8(..15) {
            0..3 => {
                let op = self.choose(&[FAdd, FSub, FMul, FDiv, FMin, FMax]);
                let [a, b] = [(); 2].map(|()| self.any(width));
                self.binary(op, a, b)
            }
            3..5 => {
                let op = self.choose(&[Fused::MulAdd, Fused::MulSub, Fused::NegMulAdd]);
                let [a, b, c] = [(); 3].map(|()| self.any(width));
                self.push(Inst::Fma(op, a, b, c), width)
            }
            5..8 => {
                let op = self.choose(&[
                    Add, Sub, Mul, MulHigh, SMin, SMax, And, AndNot, Or, Xor, Shl, Shr, UDiv,
                ]);
                let [a, mut b] = [(); 2].map(|()| self.exact(width));
                match op {
                    UDiv if width == W32 || self.emitter != Emitter::Cranelift => return,
                    UDiv => b = self.with_constant(Or, b, 1),
                    Shl | Shr if self.rng.bool() => b = self.with_constant(And, b, 127),
                    _ => {}
                }
                self.binary(op, a, b)
            }
            8 => {
                let op = self.choose(&[Shift::Left, Shift::Right, Shift::RightSigned]);
                let a = self.exact(width);
                let bits = self.rng.u8(..width.bits() as u8);
                self.push(Inst::Shift(op, a, bits), width)
            }
            9 => {
                let op = self.choose(&[
                    Unary::Sqrt,
                    Unary::Nearest,
                    Unary::Floor,
                    Unary::Ceil,
                    Unary::Trunc,
                ]);
                let a = self.any(width);
                self.push(Inst::Unary(op, a), width)
            }
            10 => self.conversion(width),
            11 => self.mask(width),
            12 => {
                let mask = self.mask(width);
                let a = self.any(width);
                let b = self.any(width);
                self.push(Inst::Select(mask, a, b), width)
            }
            13 => {
                // A chain, which may or may not fit 16 bits.
                let bits = self.rng.u8(4..=8);
                let start = self.exact(W32);
                (0..self.choose(&[1, 2, 9])).fold(start, |sum, _| {
                    let [a, b] = [(); 2].map(|()| self.exact(W32));
                    let a = self.with_constant(And, a, 0x0101_0101 * ((1 << bits) - 1));
                    self.push(Inst::Dot(bits, a, b, sum), W32)
                })
            }
            _ => {
                let noise = self.exact(width);
                let low_bits = self.with_constant(And, noise, 31);
                let mask = self.with_constant(Eq, low_bits, 5);
                let [a, b] = [(); 2].map(|()| self.any(width));
                self.push(Inst::Rare(mask, a, b), width)
            }
        };
        self.unread.push(value);
    }

    fn narrow_operation(&mut self) {
        let width = self.leaf.narrowest;
        let [a, b] = [(); 2].map(|()| self.any(width));
        let inst = match self.rng.u8(..6) {
            0 => {
                let op = self.choose(&[Shift::Left, Shift::Right, Shift::RightSigned]);
                Inst::Shift(op, a, self.rng.u8(..width.bits() as u8))
            }
            1 => {
                let op = self.choose(&[Eq, SGt]);
                let other = self.any(width);
                Inst::Select(self.binary(op, a, other), a, b)
            }
            2 if width == W16 => Inst::Binary(Mul, a, b),
            _ => Inst::Binary(self.choose(&[Add, Sub, SMin, SMax, And, AndNot, Or, Xor]), a, b),
        };
        let value = self.push(inst, width);
        self.unread.push(value);
    }

    fn access(&mut self, is_store: bool) -> (usize, Access) {
        use {Class::*, Element::*};
        let half = if self.emitter.machine(crate::Target::Host).abilities.f16 { F16 } else { U16 };
        let element = match self.leaf.narrowest {
            W8 => self.choose(&[U8, I8]),
            W16 => self.choose(&[U8, I8, U16, I16]),
            _ => self.choose(&[U8, I8, U16, I16, half, B32, B32, B32, B64, B64]),
        };
        let spans_strip = self.leaf.strip.is_some() && (is_store || self.rng.u8(..4) > 0);
        let size = if self.rng.u8(..3) > 0 { self.rng.u8(2..=4) } else { self.rng.u8(5..=16) };
        let parts = if is_store || self.rng.bool() { size } else { self.rng.u8(1..=size) };
        let grouped = Grouped { stride: i16::from(size) * self.choose(&[1, 1, -1]), parts };
        let class = match self.leaf.strip {
            Some(length) if spans_strip => {
                let dense = Grouped { stride: length as i16, parts: 1 };
                let several = Grouped { stride: 3 * length as i16, parts: 3 };
                self.choose(&[dense, several, Strided, if is_store { dense } else { Splat }])
            }
            _ => {
                let strided = if self.leaf.narrowest < W32 { Unit } else { Strided };
                let splat = if is_store { Unit } else { Splat };
                self.choose(&[Unit, Unit, Reversed, splat, grouped, grouped, strided])
            }
        };
        let access = Access { element, class, spans_strip };
        self.leaf.accesses.push(access);
        (self.leaf.accesses.len() - 1, access)
    }

    fn add_access(&mut self, element: Element, class: Class) -> usize {
        self.leaf.accesses.push(Access { element, class, spans_strip: false });
        self.leaf.accesses.len() - 1
    }

    fn offset(&mut self, access: Access) -> Option<Value> {
        if access.class.parts() > 1 || self.leaf.narrowest < W32 || self.rng.u8(..4) > 0 {
            return None;
        }
        if self.rng.bool() {
            return Some(self.index());
        }
        let (width, element) = self.choose(&[(W32, Element::B32), (W64, Element::B64)]);
        let source = if self.rng.bool() && self.leaf.strip.is_none() {
            self.exact(width)
        } else {
            let class = self.choose(&[Class::Splat, Class::Splat, Class::Unit]);
            let access = self.add_access(element, class);
            self.push(Inst::load(access), width)
        };
        let above = self.with_constant(And, source, MAX_OFFSET);
        Some(self.with_constant(Sub, above, OFFSETS_BELOW))
    }

    /// An offset that comes from memory with no arithmetic. See [`holds_indices`].
    fn index(&mut self) -> Value {
        let element = self.choose(&[Element::U8, Element::U16, Element::B32, Element::B64]);
        let class = self.choose(&[Class::Splat, Class::Unit, Class::Unit, Class::Reversed]);
        let access = self.add_access(element, class);
        let index = self.push(Inst::load(access), element.width(W32));
        if element == Element::B64 && self.rng.bool() {
            return self.push(Inst::Unary(Unary::Narrow, index), W32);
        }
        index
    }

    fn load(&mut self) {
        if self.rng.u8(..10) == 0 && self.leaf.narrowest == W32 {
            let class = self.choose(&[Class::Unit, Class::Splat, Class::Strided]);
            let counter = self.add_access(Element::U8, class);
            let width = self.choose(&[W32, W64]);
            let value = self.push(Inst::Address(counter), width);
            return self.unread.push(value);
        }
        let (index, access) = self.access(false);
        let offset = self.offset(access);
        for part in 0..access.class.parts() as u8 {
            if part == 0 || self.rng.u8(..4) > 0 {
                let load = Inst::Load { access: index, part, offset, displacement: 0 };
                let value = self.push(load, self.leaf.width_of(index));
                self.unread.push(value);
            }
        }
        if offset.is_none() && self.leaf.allows_displacements(index) && self.rng.u8(..4) == 0 {
            let load =
                Inst::Load { access: index, part: 0, offset, displacement: self.rng.u32(1..300) };
            let value = self.push(load, self.leaf.width_of(index));
            self.unread.push(value);
        }
    }

    /// A value with specified bits. The `last` result depends on all that is still unread.
    fn result(&mut self, width: Width, last: bool) -> Value {
        let mut result = self.exact(width);
        while last && let Some(value) = self.unread.pop() {
            let value = self.convert(value, width);
            let value = self.settle(value);
            result = self.binary(Add, result, value);
        }
        result
    }

    fn store(&mut self, last: bool) {
        let is_free = |this: &Self, access: usize| {
            let Access { class, spans_strip, .. } = this.leaf.accesses[access];
            let is_whole = match this.leaf.strip {
                Some(_) => spans_strip && class != Class::Splat,
                None => class.stride().is_none_or(|stride| stride.unsigned_abs() == class.parts()),
            };
            let is_displaced = |(inst, _): &(Inst, Width)| matches!(*inst, Inst::Load { access: loaded, displacement: 1.., .. } if loaded == access);
            is_whole
                && !this.leaf.insts.iter().any(is_displaced)
                && this.leaf.stores.iter().all(|store| store.access != access)
                && !holds_indices(&this.leaf, access)
        };
        let earlier = self.rng.usize(..self.nans.len());
        let (index, access, offset) = match self.leaf.insts[earlier].0 {
            Inst::Load { access, offset: None, .. } if is_free(self, access) => {
                self.leaf.idempotent = false;
                (access, self.leaf.accesses[access], None)
            }
            _ => {
                let (index, access) = self.access(true);
                (index, access, self.offset(access))
            }
        };
        let part = |this: &mut Self| {
            let width = this.leaf.width_of(index);
            let mut value = this.result(width, last);
            let unused = 8 * (width.bytes() - access.element.size()) as u8;
            let shift = match access.element {
                _ if unused == 0 => return value,
                Element::U16
                    if this.emitter.machine(crate::Target::Host).abilities.bf16
                        && this.rng.bool() =>
                {
                    return this.bf16(value);
                }
                Element::U8 | Element::U16 => Shift::Right,
                Element::I8 | Element::I16 => Shift::RightSigned,
                _ => {
                    this.nans[value.index()] = true;
                    return this.settle(value);
                }
            };
            // Mixes the low bits into those that are kept.
            value = this.with_constant(Mul, value, cut(width, 0x9e37_79b1));
            this.push(Inst::Shift(shift, value, unused), width)
        };
        let parts = (0..access.class.parts()).map(|_| part(self)).collect();
        self.leaf.stores.push(Store { access: index, parts, offset, displacement: 0 });
    }

    fn sums(&mut self) {
        for (inst, _) in &mut self.leaf.insts {
            match *inst {
                Inst::Rare(mask, a, b) => *inst = Inst::Select(mask, a, b),
                Inst::Address(_) => *inst = Inst::Const(1),
                _ => {}
            }
        }
        let has_pairs = self.emitter.machine(crate::Target::Host).abilities.bf16_dots;
        let pairs = if has_pairs { Multiplication::Bf16Pairs } else { Multiplication::Floats };
        let multiplication = self.choose(&[Multiplication::Floats, Multiplication::Bytes, pairs]);
        let is_wide = multiplication == Multiplication::Floats && self.rng.bool();
        let element = if is_wide { Element::B64 } else { Element::B32 };
        let width = element.width(W32);
        let count = self.rng.usize(1..4);
        let from = self.still_access(element, true);
        let updates = (0..self.rng.usize(1..6)).rev().map(|left| {
            let factors = [false, left == 0].map(|is_last| {
                let value = self.result(width, is_last);
                match multiplication {
                    Multiplication::Floats => self.clamp(value),
                    Multiplication::Bytes => value,
                    // Each half is below 2, so that no product is infinite.
                    Multiplication::Bf16Pairs => self.with_constant(And, value, 0xbfff_bfff),
                }
            });
            Update { sum: self.rng.usize(..count), factors }
        });
        let updates = updates.collect();
        self.leaf.sums = Some(Sums { count, from, multiplication, updates });

        // All sums go to one access, or each to its own. Some get a strip or a number on the way.
        let strip = self.leaf.strip.expect("sums have a strip");
        let shared_target = self.rng.bool().then(|| self.still_access(element, true));
        for number in 0..count {
            let mut sum = self.push(Inst::Sum(number), width);
            if multiplication != Multiplication::Bytes {
                sum = self.clamp(sum);
            }
            for _ in 0..self.rng.usize(..3) {
                let spans_strip = self.rng.bool();
                let access = self.still_access(element, spans_strip);
                let load =
                    Inst::Load { access, part: 0, offset: None, displacement: self.rng.u32(..40) };
                let added = self.push(load, width);
                sum = self.binary(Add, sum, added);
            }
            let access = shared_target.unwrap_or_else(|| self.still_access(element, true));
            self.leaf.stores.push(Store {
                displacement: (number * strip) as u32,
                ..Store::new(access, &[sum])
            });
        }
    }

    fn still_access(&mut self, element: Element, spans_strip: bool) -> usize {
        self.leaf.accesses.push(Access { element, class: Class::Splat, spans_strip });
        self.leaf.accesses.len() - 1
    }

    fn fold(&mut self) {
        let element = self.choose(&[Element::B32, Element::B64]);
        let width = element.width(W32);
        let op = self.choose(&[FAdd, FAdd, FMax, Add, SMax, FMul, Mul]);
        let mut value = self.result(width, true);
        if matches!(op, FAdd | FMax) {
            // Without NaN and -0, `FMax` commutes.
            value = self.clamp(value);
            value = self.with_constant(FAdd, value, 0);
        } else if op == FMul {
            // Factors near 1 keep the product finite, and odd ones keep it from 0.
            value = self.with_constant(And, value, 0xffff);
            value = self.with_constant(Or, value, float_bits(width, 1.0));
        } else if op == Mul {
            value = self.with_constant(Or, value, 1);
        }
        let identity = match op {
            FAdd => float_bits(width, self.choose(&[0.0, -0.0])),
            FMax => float_bits(width, f64::NEG_INFINITY),
            FMul => float_bits(width, 1.0),
            Add => 0,
            Mul => 1,
            _ => 1 << (width.bits() - 1),
        };
        let in_strips = self.choose(&[Class::Unit, Class::Unit, Class::Reversed, Class::Strided]);
        let access = self.add_access(element, self.leaf.strip.map_or(Class::Splat, |_| in_strips));
        self.leaf.folds.push(Fold { access, value, op, identity });
    }
}
