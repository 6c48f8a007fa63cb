//! Operations on registers. A value keeps the type that made it, and is cast where it is read.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32X4, F64X2, I8X16, I32, I32X4};
use cranelift_codegen::ir::{ConstantData, InstBuilder, Value};
use stridefuse_lanes::{Binary, Fused, Shift, Unary, Width};
use target_lexicon::Architecture;

use super::translator::{Translator, float_type, int_type};
use crate::vectorize::{Arithmetic, Pick};

impl Translator<'_> {
    fn is_x86(&self) -> bool {
        self.isa.triple().architecture == Architecture::X86_64
    }

    /// Picks 32-bit lanes from the eight of `a` and `b`.
    fn pick_words(&mut self, a: Value, b: Value, lanes: [u8; 4]) -> Value {
        self.shuffle(Width::W32, [a, b], &lanes.map(Some))
    }

    /// For what CLIF has no vector instruction.
    fn by_lane(&mut self, op: Binary, width: Width, a: Value, b: Value) -> Value {
        self.build_vector(width, |this, lane| {
            let a = this.lane(width, a, lane);
            let b = this.lane(width, b, lane);
            match op {
                Binary::Shl => this.builder.ins().ishl(a, b),
                Binary::Shr => this.builder.ins().ushr(a, b),
                Binary::MulHigh => this.builder.ins().umulhi(a, b),
                _ => this.builder.ins().udiv(a, b),
            }
        })
    }
}

impl Arithmetic for Translator<'_> {
    type Reg = Value;

    fn constant(&mut self, width: Width, lanes: &[u64]) -> Value {
        if let &[bits] = lanes
            && let Some(&hoisted) = self.hoisted.get(&(width, bits))
        {
            return hoisted;
        }
        let bytes = crate::vectorize::constant_bytes::<16>(width, lanes);
        let constant = self.builder.func.dfg.constants.insert(ConstantData::from(&bytes[..]));
        self.builder.ins().vconst(int_type(width), constant)
    }

    fn unary(&mut self, op: Unary, width: Width, a: Value) -> Value {
        let a = self.cast(if op == Unary::IntToFloat { I32X4 } else { float_type(width) }, a);
        let is_x86 = self.is_x86();
        let ins = self.builder.ins();
        match op {
            Unary::Sqrt => ins.sqrt(a),
            Unary::Nearest => ins.nearest(a),
            Unary::Floor => ins.floor(a),
            Unary::Ceil => ins.ceil(a),
            Unary::Trunc => ins.trunc(a),
            Unary::IntToFloat => ins.fcvt_from_sint(F32X4, a),
            // Saturating takes seven instructions on x86.
            Unary::FloatToInt if is_x86 => ins.x86_cvtt2dq(I32X4, a),
            Unary::FloatToInt => ins.fcvt_to_sint_sat(I32X4, a),
            _ => unreachable!("{op:?} changes the width or is declined"),
        }
    }

    fn widen(&mut self, op: Unary, a: Value, half: usize) -> Value {
        if op == Unary::Promote {
            let a = if half == 0 { a } else { self.move_down(a, 8) };
            let a = self.cast(F32X4, a);
            return self.builder.ins().fvpromote_low(a);
        }
        let a = self.cast(I32X4, a);
        let ins = self.builder.ins();
        match (op, half) {
            (Unary::SignExtend, 0) => ins.swiden_low(a),
            (Unary::SignExtend, _) => ins.swiden_high(a),
            (_, 0) => ins.uwiden_low(a),
            (_, _) => ins.uwiden_high(a),
        }
    }

    fn narrow(&mut self, op: Unary, halves: [Value; 2]) -> Value {
        if op == Unary::Narrow {
            return self.pick_words(halves[0], halves[1], [0, 2, 4, 6]);
        }
        let [low, high] = halves.map(|half| {
            let half = self.cast(F64X2, half);
            self.builder.ins().fvdemote(half)
        });
        self.pick_words(low, high, [0, 1, 4, 5])
    }

    fn binary(&mut self, op: Binary, width: Width, a: Value, b: Value) -> Value {
        use Binary::*;
        let ty = match op {
            FAdd | FSub | FMul | FDiv | FMin | FMax | FEq | FNe | FLt | FLe => float_type(width),
            And | AndNot | Or | Xor => self.type_of(a),
            _ => int_type(width),
        };
        // Cranelift would fold a load into SSE's `cmpps`, which faults unless it is aligned. A cast
        // in between keeps the two apart, and takes no instruction.
        let is_at_risk = matches!(op, FEq | FNe | FLt | FLe) && self.is_x86();
        let b = if is_at_risk { self.cast(int_type(width), b) } else { b };
        let a = self.cast(ty, a);
        let b = self.cast(ty, b);
        let ins = self.builder.ins();
        match op {
            FAdd => ins.fadd(a, b),
            FSub => ins.fsub(a, b),
            FMul => ins.fmul(a, b),
            FDiv => ins.fdiv(a, b),
            // Exactly this shape becomes one `minps` or `maxps`.
            FMin | FMax => {
                let (lesser, greater) = if op == FMin { (a, b) } else { (b, a) };
                let mask = ins.fcmp(FloatCC::LessThan, lesser, greater);
                let mask = self.cast(ty, mask);
                self.builder.ins().bitselect(mask, a, b)
            }
            FEq => ins.fcmp(FloatCC::Equal, a, b),
            FNe => ins.fcmp(FloatCC::NotEqual, a, b),
            FLt => ins.fcmp(FloatCC::LessThan, a, b),
            FLe => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            Add => ins.iadd(a, b),
            Sub => ins.isub(a, b),
            Mul => ins.imul(a, b),
            SMin => ins.smin(a, b),
            SMax => ins.smax(a, b),
            Eq => ins.icmp(IntCC::Equal, a, b),
            SGt => ins.icmp(IntCC::SignedGreaterThan, a, b),
            And => ins.band(a, b),
            AndNot => ins.band_not(a, b),
            Or => ins.bor(a, b),
            Xor => ins.bxor(a, b),
            MulHigh if width == Width::W32 => {
                // Exactly this shape becomes two widening multiplications.
                let [low, high] = [0, 1].map(|half| {
                    let [a, b] = [a, b].map(|v| self.widen(Unary::ZeroExtend, v, half));
                    self.builder.ins().imul(a, b)
                });
                self.pick_words(low, high, [1, 3, 5, 7])
            }
            MulHigh | UDiv => self.by_lane(op, width, a, b),
            // CLIF takes the amount modulo the width.
            Shl | Shr => {
                let shifted = self.by_lane(op, width, a, b);
                let excess = self.shift(Shift::Right, width, b, width.bits().ilog2() as u8);
                let zero = self.constant(width, &[0]);
                let in_range = self.binary(Eq, width, excess, zero);
                self.binary(And, width, shifted, in_range)
            }
        }
    }

    fn shift(&mut self, op: Shift, width: Width, a: Value, bits: u8) -> Value {
        let a = self.cast(int_type(width), a);
        let bits = self.builder.ins().iconst(I32, i64::from(bits));
        match op {
            Shift::Left => self.builder.ins().ishl(a, bits),
            Shift::Right => self.builder.ins().ushr(a, bits),
            Shift::RightSigned => self.builder.ins().sshr(a, bits),
        }
    }

    fn fma(&mut self, op: Fused, width: Width, operands: [Value; 3]) -> Value {
        let [mut a, b, mut c] = operands.map(|v| self.cast(float_type(width), v));
        match op {
            Fused::MulAdd => {}
            Fused::MulSub => c = self.builder.ins().fneg(c),
            Fused::NegMulAdd => a = self.builder.ins().fneg(a),
        }
        self.builder.ins().fma(a, b, c)
    }

    fn dot(&mut self, bits: u8, operands: [Value; 3]) -> Value {
        self.dot_of_bytes(bits, operands)
    }

    fn select(&mut self, width: Width, mask: Value, a: Value, b: Value) -> Value {
        let ty = int_type(width);
        let [mask, a, b] = [mask, a, b].map(|v| self.cast(ty, v));
        if self.isa.has_blendv_lowering(ty) {
            self.builder.ins().blendv(mask, a, b)
        } else {
            self.builder.ins().bitselect(mask, a, b)
        }
    }

    fn shuffle(&mut self, width: Width, from: [Value; 2], picks: &[Pick]) -> Value {
        let lanes = picks.len();
        let size = width.bytes();
        let picks: Vec<usize> =
            (0..lanes).map(|lane| picks[lane].map_or(lane, usize::from)).collect();
        if self.is_x86() && !self.isa.has_x86_pshufb_lowering() {
            return self.build_vector(width, |this, lane| {
                this.lane(width, from[picks[lane] / lanes], picks[lane] % lanes)
            });
        }
        let bytes: Vec<u8> =
            (0..16).map(|at| (picks[at / size] * size + at % size) as u8).collect();
        let mask = self.builder.func.dfg.immediates.push(ConstantData::from(bytes));
        let [a, b] = from.map(|v| self.cast(I8X16, v));
        self.builder.ins().shuffle(a, b, mask)
    }

    fn move_down(&mut self, a: Value, bytes: usize) -> Value {
        self.pick_words(a, a, if bytes == 8 { [2, 3, 2, 3] } else { [1, 1, 1, 1] })
    }
}
