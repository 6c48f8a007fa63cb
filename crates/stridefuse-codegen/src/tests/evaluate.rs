//! Runs a leaf one element at a time, as its documentation says.

use half::{bf16, f16};
use stridefuse_lanes::order::FOLD_BYTES;
use stridefuse_lanes::*;

use super::call::Call;

/// Runs the call on its own buffers.
pub fn evaluate(leaf: &Leaf, call: &mut Call) {
    let mut at = call.starts.clone();
    let advance = |at: &mut [isize], call: &Call, level: usize| {
        at.iter_mut().zip(&call.steps).for_each(|(at, steps)| *at += steps[level]);
    };
    for _ in 0..call.counts[2] {
        for _ in 0..call.counts[1] {
            let mut accumulators = fresh_accumulators(leaf);
            let places = 0..leaf.strip.unwrap_or(1);
            let mut sums: Vec<_> = places
                .clone()
                .map(|place| first_sums(leaf, call, &along_strip(leaf, &at, place)))
                .collect();
            for k in 0..call.counts[0] {
                for place in places.clone() {
                    let at = along_strip(leaf, &at, place);
                    let values = body(leaf, call, &at, Moment::InTheRow);
                    match &leaf.sums {
                        Some(all) => update(leaf, all, &values, &mut sums[place]),
                        None => store(leaf, call, &at, &values),
                    }
                    accumulate(leaf, &values, leaf.strip.map_or(k, |_| place), &mut accumulators);
                }
                if leaf.strip.is_some() {
                    store_folds(
                        leaf,
                        call,
                        &at,
                        std::mem::replace(&mut accumulators, fresh_accumulators(leaf)),
                    );
                }
                advance(&mut at, call, 0);
            }
            if leaf.strip.is_none() {
                store_folds(leaf, call, &at, accumulators);
            }
            for place in places.filter(|_| leaf.sums.is_some()) {
                let at = along_strip(leaf, &at, place);
                let values = body(leaf, call, &at, Moment::AfterTheRow(&sums[place]));
                store(leaf, call, &at, &values);
            }
            advance(&mut at, call, 1);
        }
        advance(&mut at, call, 2);
    }
}

/// When a body is evaluated.
#[derive(Clone, Copy)]
enum Moment<'a> {
    InTheRow,
    /// With each sum of one place in the strip.
    AfterTheRow(&'a [u64]),
}

/// The pointers for one `place` in the strip.
fn along_strip(leaf: &Leaf, at: &[isize], place: usize) -> Vec<isize> {
    let moved = |(access, at): (&Access, &isize)| {
        at + (usize::from(access.spans_strip) * place * access.element.size()) as isize
    };
    leaf.accesses.iter().zip(at).map(moved).collect()
}

fn first_sums(leaf: &Leaf, call: &Call, at: &[isize]) -> Vec<u64> {
    let Some(Sums { count, from, .. }) = leaf.sums else { return Vec::new() };
    let start = |sum: usize| at[from] as usize + part_start(leaf, from, sum);
    (0..count)
        .map(|sum| read(leaf.accesses[from].element, &call.buffers[from][start(sum)..]))
        .collect()
}

fn update(leaf: &Leaf, all: &Sums, values: &[u64], sums: &mut [u64]) {
    for update in &all.updates {
        let [a, b] = update.factors.map(|v| values[v.index()]);
        let sum = &mut sums[update.sum];
        *sum = match all.multiplication {
            Multiplication::Floats => fused(leaf.width_of(all.from), a, b, *sum),
            Multiplication::Bytes => dot(a, b, *sum),
            Multiplication::Bf16Pairs => bf16_dot(a, b, *sum),
        };
    }
}

fn bf16_dot(a: u64, b: u64, c: u64) -> u64 {
    let flushed = |x: f32| if x.is_subnormal() { 0_f32.copysign(x) } else { x };
    let half = |pair: u64, shift: u32| flushed(bf16::from_bits((pair >> shift) as u16).to_f32());
    let add = |sum: f32, shift: u32| flushed(half(a, shift).mul_add(half(b, shift), sum));
    [16, 0].into_iter().fold(flushed(f32::from_bits(c as u32)), add).to_bits().into()
}

/// The bytes from an access's pointer to one of its parts.
fn part_start(leaf: &Leaf, access: usize, part: usize) -> usize {
    let Access { element, spans_strip, .. } = leaf.accesses[access];
    part * leaf.strip.filter(|_| spans_strip).unwrap_or(1) * element.size()
}

fn dot(a: u64, b: u64, c: u64) -> u64 {
    let product =
        |byte: u32| i64::from((a >> (8 * byte)) as u8) * i64::from((b >> (8 * byte)) as i8);
    cut(Width::W32, c.wrapping_add_signed((0..4).map(product).sum()))
}

fn fresh_accumulators(leaf: &Leaf) -> Vec<Vec<u64>> {
    let accumulators =
        |fold: &Fold| vec![fold.identity; FOLD_BYTES / leaf.width_of(fold.access).bytes()];
    leaf.folds.iter().map(accumulators).collect()
}

fn store(leaf: &Leaf, call: &mut Call, at: &[isize], values: &[u64]) {
    for store in &leaf.stores {
        let element = leaf.accesses[store.access].element;
        let moved = offset(leaf, values, store.offset) + store.displacement as isize;
        let start = at[store.access] + moved * element.size() as isize;
        for (part, value) in store.parts.iter().enumerate() {
            let bytes = &mut call.buffers[store.access]
                [start as usize + part_start(leaf, store.access, part)..];
            write(element, bytes, values[value.index()]);
        }
    }
}

/// Adds element `k` of a row or a strip to the folds.
fn accumulate(leaf: &Leaf, values: &[u64], k: usize, sums: &mut [Vec<u64>]) {
    for (fold, sums) in leaf.folds.iter().zip(sums) {
        let k = k % sums.len();
        sums[k] = binary(fold.op, leaf.width_of(fold.access), values[fold.value.index()], sums[k]);
    }
}

fn offset(leaf: &Leaf, values: &[u64], offset: Option<Value>) -> isize {
    offset.map_or(0, |v| signed(leaf.insts[v.index()].1, values[v.index()]) as isize)
}

fn store_folds(leaf: &Leaf, call: &mut Call, at: &[isize], sums: Vec<Vec<u64>>) {
    for (fold, mut sums) in leaf.folds.iter().zip(sums) {
        while sums.len() > 1 {
            let upper = sums.split_off(sums.len() / 2);
            for (lower, upper) in sums.iter_mut().zip(upper) {
                *lower = binary(fold.op, leaf.width_of(fold.access), upper, *lower);
            }
        }
        let bytes = &mut call.buffers[fold.access][at[fold.access] as usize..];
        write(leaf.accesses[fold.access].element, bytes, sums[0]);
    }
}

/// Evaluates an expression of `f32`s or `f64`s, given as bits, to bits.
macro_rules! float {
    ($width:expr, $($name:ident),+ => $result:expr) => {
        match $width {
            Width::W32 => {
                $(let $name = f32::from_bits($name as u32);)+
                u64::from($result.to_bits())
            }
            _ => {
                $(let $name = f64::from_bits($name);)+
                $result.to_bits()
            }
        }
    };
}

fn fused(width: Width, a: u64, b: u64, c: u64) -> u64 {
    float!(width, a, b, c => a.mul_add(b, c))
}

fn body(leaf: &Leaf, call: &Call, at: &[isize], moment: Moment) -> Vec<u64> {
    let mut values: Vec<u64> = Vec::with_capacity(leaf.insts.len());
    for &(inst, width) in &leaf.insts {
        let get = |v: Value| values[v.index()];
        let bits = match inst {
            Inst::Const(bits) => bits,
            Inst::Sum(number) => match moment {
                Moment::InTheRow => 0,
                Moment::AfterTheRow(sums) => sums[number],
            },
            // Its pointer has left the row, and no store depends on it.
            Inst::Load { access, offset, .. }
                if matches!(moment, Moment::AfterTheRow(_))
                    && (leaf.accesses[access].class != Class::Splat || offset.is_some()) =>
            {
                0
            }
            Inst::Load { access, part, offset: moved, displacement } => {
                let element = leaf.accesses[access].element;
                let moved = offset(leaf, &values, moved) + displacement as isize;
                let start = (at[access] + moved * element.size() as isize) as usize;
                read(
                    element,
                    &call.buffers[access][start + part_start(leaf, access, part.into())..],
                )
            }
            Inst::Address(access) => at[access] as u64,
            Inst::Unary(op, a) => unary(op, width, get(a)),
            Inst::Binary(op, a, b) => binary(op, width, get(a), get(b)),
            Inst::Shift(Shift::Left, a, bits) => get(a) << bits,
            Inst::Shift(Shift::Right, a, bits) => get(a) >> bits,
            Inst::Shift(Shift::RightSigned, a, bits) => (signed(width, get(a)) >> bits) as u64,
            Inst::Fma(op, a, b, c) => {
                let [a, b, c] = [a, b, c].map(get);
                match op {
                    Fused::MulAdd => fused(width, a, b, c),
                    Fused::MulSub => float!(width, a, b, c => a.mul_add(b, -c)),
                    Fused::NegMulAdd => float!(width, a, b, c => (-a).mul_add(b, c)),
                }
            }
            Inst::Dot(_, a, b, c) => dot(get(a), get(b), get(c)),
            Inst::Select(mask, a, b) | Inst::Rare(mask, a, b) => {
                get(if get(mask) != 0 { a } else { b })
            }
        };
        values.push(cut(width, bits));
    }
    values
}

pub fn cut(width: Width, bits: u64) -> u64 {
    bits & u64::MAX >> (64 - width.bits())
}

fn signed(width: Width, bits: u64) -> i64 {
    (bits as i64) << (64 - width.bits()) >> (64 - width.bits())
}

fn real(width: Width, bits: u64) -> f64 {
    if width == Width::W32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn unary(op: Unary, width: Width, a: u64) -> u64 {
    let single = f32::from_bits(a as u32);
    match op {
        Unary::Sqrt => float!(width, a => a.sqrt()),
        Unary::Nearest => float!(width, a => a.round_ties_even()),
        Unary::Floor => float!(width, a => a.floor()),
        Unary::Ceil => float!(width, a => a.ceil()),
        Unary::Trunc => float!(width, a => a.trunc()),
        Unary::IntToFloat if width == Width::W32 => (a as i32 as f32).to_bits().into(),
        Unary::IntToFloat => (a as i64 as f64).to_bits(),
        Unary::UnsignedToFloat if width == Width::W32 => (a as f32).to_bits().into(),
        Unary::UnsignedToFloat => (a as f64).to_bits(),
        Unary::FloatToInt => real(width, a) as i64 as u64,
        Unary::FloatToUnsigned => real(width, a) as u64,
        Unary::ToBf16 => bf16::from_f32(single).to_bits().into(),
        Unary::IsSubnormal => u64::from(single.is_subnormal()).wrapping_neg(),
        Unary::Promote => f64::from(single).to_bits(),
        Unary::Demote => (f64::from_bits(a) as f32).to_bits().into(),
        Unary::SignExtend => a as i32 as u64,
        Unary::ZeroExtend | Unary::Narrow => a,
        Unary::RoundToHalf => f16::from_f32(single).to_f32().to_bits().into(),
    }
}

fn binary(op: Binary, width: Width, a: u64, b: u64) -> u64 {
    let real = |bits| real(width, bits);
    let mask = |holds: bool| u64::from(holds).wrapping_neg();
    let either = |first: bool| if first { a } else { b };
    let shifts = b < u64::from(width.bits());
    let bits = match op {
        Binary::FAdd => float!(width, a, b => a + b),
        Binary::FSub => float!(width, a, b => a - b),
        Binary::FMul => float!(width, a, b => a * b),
        Binary::FDiv => float!(width, a, b => a / b),
        Binary::FMin => either(real(a) < real(b)),
        Binary::FMax => either(real(a) > real(b)),
        Binary::FEq => mask(real(a) == real(b)),
        Binary::FNe => mask(real(a) != real(b)),
        Binary::FLt => mask(real(a) < real(b)),
        Binary::FLe => mask(real(a) <= real(b)),
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::MulHigh => ((u128::from(a) * u128::from(b)) >> width.bits()) as u64,
        Binary::SMin => either(signed(width, a) < signed(width, b)),
        Binary::SMax => either(signed(width, a) > signed(width, b)),
        Binary::Eq => mask(a == b),
        Binary::SGt => mask(signed(width, a) > signed(width, b)),
        Binary::And => a & b,
        Binary::AndNot => a & !b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl if shifts => a << b,
        Binary::Shr if shifts => a >> b,
        Binary::Shl | Binary::Shr => 0,
        Binary::UDiv => a.checked_div(b).unwrap_or(0),
    };
    cut(width, bits)
}

fn read(element: Element, bytes: &[u8]) -> u64 {
    let raw = bytes[..element.size()].iter().rev().fold(0, |raw, &byte| raw << 8 | u64::from(byte));
    match element {
        Element::I8 => raw as i8 as u64,
        Element::I16 => raw as i16 as u64,
        Element::F16 => f16::from_bits(raw as u16).to_f32().to_bits().into(),
        _ => raw,
    }
}

fn write(element: Element, bytes: &mut [u8], mut bits: u64) {
    if element == Element::F16 {
        bits = f16::from_f32(f32::from_bits(bits as u32)).to_bits().into();
    }
    bytes[..element.size()].copy_from_slice(&bits.to_le_bytes()[..element.size()]);
}
