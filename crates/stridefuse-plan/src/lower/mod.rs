//! Lowers a body to Lanes.
//!
//! A float is its carrier's bits. An integer narrower than its lane is extended by its own
//! signedness. A `bool` is a mask of whichever width produced it.

mod cast;
mod divide;
mod float;
mod half;
mod int;
mod narrow;
pub(crate) mod small;

pub(crate) use narrow::narrowest_lanes;

use crate::body::{Body, Calc, Join, Slot, Term, TermId, TypedAccess};
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_lanes::{
    Abilities, Access, Binary, Builder, Element, Fold, Inst, Int, Lane, Leaf, Mask, Store, Value,
    Width, math,
};

pub(crate) fn width(dtype: DType) -> Width {
    if dtype.size() == 8 { Width::W64 } else { Width::W32 }
}

impl Body {
    /// Its Lanes, for a back end that has these `abilities`.
    pub fn lower(&self, abilities: Abilities) -> Leaf {
        lower(self, abilities)
    }

    /// What converts its values on such a back end.
    pub(crate) fn converter(&self, mut abilities: Abilities) -> Converter {
        // The CPU's own conversion would set a bit in a signalling NaN, which a bitcast shows.
        abilities.f16 &= !self
            .terms
            .iter()
            .any(|(term, _)| matches!(term, Term::Calc(Calc::ToBits(DType::F16), _)));
        Converter { has: abilities }
    }

    /// Writes a copy of it into another leaf, where `fetch` gives the bits of each access that it loads. Returns the
    /// bits of each of its stores.
    pub(crate) fn lower_into<'b>(
        &'b self,
        builder: &'b Builder,
        abilities: Abilities,
        fetch: &dyn Fn(usize) -> Int<'b>,
    ) -> Vec<Value> {
        let mut lowering = Lowering::new(self, builder, abilities, Some(fetch));
        self.stores.iter().map(|store| lowering.stored(store.slot, store.value).value()).collect()
    }
}

fn lower(body: &Body, abilities: Abilities) -> Leaf {
    let builder = Builder::default();
    let mut lowering = Lowering::new(body, &builder, abilities, None);
    let access = |&TypedAccess { dtype, class, spans_strip }| Access {
        element: if lowering.is_narrow() && dtype == DType::F16 {
            Element::U16
        } else {
            lowering.converter.element(dtype)
        },
        class,
        spans_strip,
    };
    let mut leaf = Leaf {
        accesses: body.accesses.iter().map(access).collect(),
        narrowest: body.narrowest,
        strip: body.strip,
        idempotent: !body.in_place,
        is_serial: body.is_serial,
        prefetches: body.prefetches.clone(),
        streams: body.streams,
        ..Leaf::default()
    };
    for store in body.stores.iter().filter(|store| store.slot.part == 0) {
        let Slot { access, offset, .. } = store.slot;
        let value = lowering.stored(store.slot, store.value).value();
        let TypedAccess { dtype, class, .. } = body.accesses[access];
        if let Some(join) = store.fold {
            let identity = join.identity(dtype) & (u64::MAX >> (64 - width(dtype).bits()));
            leaf.folds.push(Fold { access, value, op: join_op(join, dtype), identity });
            continue;
        }
        let mut parts = smallvec::smallvec![value; class.parts()];
        for other in
            body.stores.iter().filter(|other| class.parts() > 1 && other.slot.access == access)
        {
            parts[usize::from(other.slot.part)] = lowering.stored(other.slot, other.value).value();
        }
        leaf.stores.push(Store {
            access,
            parts,
            offset: offset.map(|offset| lowering.value(offset).value()),
            displacement: 0,
        });
    }
    leaf.insts = builder.insts();
    leaf.prune();
    debug_assert_eq!(leaf.verify(), Ok(()));
    leaf
}

pub(crate) fn join_op(join: Join, dtype: DType) -> Binary {
    match (join, dtype.is_float()) {
        (Join::Sum, true) => Binary::FAdd,
        (Join::Sum, false) => Binary::Add,
        (Join::Product, true) => Binary::FMul,
        (Join::Product, false) => Binary::Mul,
        (Join::Max, true) => Binary::FMax,
        (Join::Max, false) => Binary::SMax,
    }
}

/// Writes conversions, with the instructions that the back end `has` or else as arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Converter {
    pub has: Abilities,
}

impl Converter {
    /// How memory of this `dtype` is loaded and stored.
    pub(crate) fn element(self, dtype: DType) -> Element {
        match dtype {
            DType::U8 | DType::Bool | DType::F8E4M3 | DType::F8E5M2 => Element::U8,
            DType::I8 => Element::I8,
            DType::U16 | DType::BF16 => Element::U16,
            DType::I16 => Element::I16,
            DType::F16 => self.f16_element(),
            _ if dtype.size() == 8 => Element::B64,
            _ => Element::B32,
        }
    }
}

/// See [`Body::lower_into`].
type Fetch<'f, 'b> = &'f dyn Fn(usize) -> Int<'b>;

struct Lowering<'f, 'b> {
    builder: &'b Builder,
    body: &'b Body,
    converter: Converter,
    fetch: Option<Fetch<'f, 'b>>,
    values: Vec<Option<Int<'b>>>,
}

impl<'f, 'b> Lowering<'f, 'b> {
    /// Lowers the operations. Loads wait for their first use, which keeps few of them in registers at once.
    fn new(
        body: &'b Body,
        builder: &'b Builder,
        abilities: Abilities,
        fetch: Option<Fetch<'f, 'b>>,
    ) -> Self {
        let converter = body.converter(abilities);
        let mut lowering =
            Self { builder, body, converter, fetch, values: vec![None; body.terms.len()] };
        for (id, _) in
            body.terms.iter().enumerate().filter(|(_, (term, _))| matches!(term, Term::Calc(..)))
        {
            lowering.value(id as TermId);
        }
        lowering
    }

    /// In narrow lanes a narrow float is only moved, and stays as it is.
    fn is_narrow(&self) -> bool {
        self.body.narrowest < Width::W32
    }

    fn width(&self, dtype: DType) -> Width {
        if self.is_narrow() { self.body.narrowest } else { width(dtype) }
    }

    /// Operands that are operations have been lowered before, so this recurses two deep at most.
    fn value(&mut self, id: TermId) -> Int<'b> {
        if let Some(value) = self.values[id as usize] {
            return value;
        }
        let (term, dtype) = &self.body.terms[id as usize];
        let value = match term {
            Term::Constant(bits) if *dtype == DType::Bool => {
                self.builder.constant(bits.wrapping_neg(), self.width(*dtype))
            }
            Term::Constant(bits) => self.builder.constant(*bits, self.width(*dtype)),
            Term::Counter(access) => self.builder.push(Inst::Address(*access), self.width(*dtype)),
            Term::Load(slot) => {
                let Slot { access, part, offset, displacement } = *slot;
                let offset = offset.map(|offset| self.value(offset).value());
                let bits = match self.fetch {
                    Some(fetch) => fetch(access),
                    None => self.builder.push(
                        Inst::Load { access, part, offset, displacement },
                        self.width(*dtype),
                    ),
                };
                match self.body.accesses[access].dtype {
                    DType::Bool => bits.gt(0).bits(),
                    stored if stored != stored.carrier() && !self.is_narrow() => {
                        self.converter.decode(stored, bits).bits()
                    }
                    _ => bits,
                }
            }
            Term::Calc(calc, operands) => {
                let (ref source, from) = self.body.terms[operands[0] as usize];
                let operands: smallvec::SmallVec<[_; 3]> =
                    operands.iter().map(|&operand| self.value(operand)).collect();
                match (calc, source) {
                    // Magnitudes are in the order of their bits as they are, with NaN on top.
                    (Calc::Rank, Term::Calc(Calc::Unary(UnaryOp::Abs), _)) if from.is_float() => {
                        operands[0]
                    }
                    // The opposite order, so that a minimum shares its work with a maximum.
                    (Calc::Rank, Term::Calc(Calc::Unary(UnaryOp::Neg), x)) if from.is_float() => {
                        let x = self.value(x[0]);
                        with_nan_on_top(x, flip_negatives(x) ^ -1)
                    }
                    _ => self.calc(*calc, &operands, from, *dtype),
                }
            }
        };
        self.values[id as usize] = Some(value);
        value
    }

    /// The term as the bits that go to memory.
    fn stored(&mut self, slot: Slot, mut term: TermId) -> Int<'b> {
        let dtype = self.body.accesses[slot.access].dtype;
        // The store rounds, so a cast that rounds the same way just before it has nothing to do.
        if let (Term::Calc(Calc::Cast(to), operands), DType::F32) = &self.body.terms[term as usize]
            && *to == dtype
            && self.body.terms[operands[0] as usize].1 == DType::F32
        {
            term = operands[0];
        }
        let value = self.value(term);
        match dtype {
            DType::Bool => value.resize(self.body.narrowest) & 1,
            _ if dtype != dtype.carrier() && !self.is_narrow() => {
                self.converter.encode(dtype, value.as_float())
            }
            _ => value,
        }
    }

    fn calc(&self, calc: Calc, operands: &[Int<'b>], from: DType, to: DType) -> Int<'b> {
        let a = operands[0];
        match calc {
            Calc::Unary(op) if from.is_float() => float::unary(op, a.as_float()),
            Calc::Unary(UnaryOp::Not) if from == DType::Bool => (!Mask::from_bits(a)).bits(),
            Calc::Unary(op) => int::unary(op, a, from),
            Calc::Binary(op) if from.is_float() => {
                float::binary(op, a.as_float(), operands[1].as_float())
            }
            Calc::Binary(op) if from == DType::Bool => {
                logic(op, Mask::from_bits(a), Mask::from_bits(operands[1])).bits()
            }
            Calc::Binary(op) => int::binary(op, a, operands[1], from, self.converter),
            Calc::LiteralPower => {
                let x = a.as_float();
                let y = operands[1].as_float();
                math::small_power(x, y).unwrap_or_else(|| math::pow(x, y)).bits()
            }
            Calc::Select => {
                Mask::from_bits(a).select(operands[1], operands[2].resize(operands[1].width()))
            }
            Calc::Fma if from.is_float() => {
                a.as_float().mul_add(operands[1].as_float(), operands[2].as_float()).bits()
            }
            Calc::Fma => int::wrap(a * operands[1] + operands[2], from),
            Calc::Cast(to) if self.is_narrow() => narrow::cast(a, from, to),
            Calc::Cast(to) => cast::cast(a, from, to, self.converter),
            Calc::ToBits(stored) | Calc::FromBits(stored) if stored == stored.carrier() => a,
            Calc::ToBits(stored) => small::Format::of(stored).encode(a.as_float()),
            Calc::FromBits(stored) => small::Format::of(stored).decode(a).bits(),
            Calc::Join(join) => a.binary(join_op(join, from), operands[1]),
            Calc::Rank if from.is_float() => with_nan_on_top(a, flip_negatives(a)),
            Calc::Unrank if to.is_float() => flip_negatives(a),
            Calc::Rank if from == DType::Bool => a.resize(Width::W32) & 1,
            Calc::Unrank if to == DType::Bool => a.gt(0).bits(),
            Calc::Rank => int::signed_order(a, from),
            Calc::Unrank => int::signed_order(a, to),
        }
    }
}

/// Turns sign and magnitude into two's complement order, and back.
fn flip_negatives(bits: Int) -> Int {
    bits ^ (bits.sar(bits.width().bits() - 1) & highest(bits))
}

/// The largest signed integer of this width.
fn highest(like: Int) -> Int {
    like.like(i64::MAX >> (64 - like.width().bits()))
}

/// The `rank` of the float `x`, or the highest of all if that is NaN.
fn with_nan_on_top<'b>(x: Int<'b>, rank: Int<'b>) -> Int<'b> {
    x.as_float().is_nan().select(highest(x), rank)
}

fn logic<'b>(op: BinaryOp, a: Mask<'b>, b: Mask<'b>) -> Mask<'b> {
    let b = b.resize(a.width());
    match op {
        BinaryOp::And | BinaryOp::Min => a & b,
        BinaryOp::Or | BinaryOp::Max => a | b,
        BinaryOp::Xor | BinaryOp::Ne => a ^ b,
        BinaryOp::Eq => !(a ^ b),
        BinaryOp::Lt => b.and_not(a),
        BinaryOp::Gt => a.and_not(b),
        BinaryOp::Le => !a | b,
        BinaryOp::Ge => a | !b,
        _ => unreachable!("`{op}` does not take bool"),
    }
}
