//! Chooses instructions for operations on registers.

use iced_x86::Code::{self, *};
use stridefuse_plan::lanes::{Binary, Fused, Shift, Unary, Width};

use super::ops::Operand::{Any, Imm, Reg};
use super::ops::Size::{Xmm, Ymm};
use super::ops::{Facts, Op, Recorder, Vreg};
use crate::vectorize::Arithmetic;

/// The immediate of `vcvtps2ph` for rounding to nearest, ties to even.
pub(super) const TO_NEAREST: u8 = 0;

fn by_width<T>(width: Width, w32: T, w64: T) -> T {
    if width == Width::W32 { w32 } else { w64 }
}

impl Recorder {
    pub(super) fn upper_half(&mut self, a: Vreg) -> Vreg {
        self.op(VEX_Vextracti128_xmmm128_ymm_imm8, Xmm, &[Reg(a, Ymm), Imm(1)])
    }

    /// Puts 64-bit quarters in order after an instruction that worked on each half by itself.
    pub(super) fn swap_middle_quarters(&mut self, a: Vreg) -> Vreg {
        self.op(VEX_Vpermq_ymm_ymmm256_imm8, Ymm, &[Any(a, Ymm), Imm(0b11_01_10_00)])
    }

    pub(super) fn ordered(&mut self, code: Code, a: Vreg, b: Vreg) -> Vreg {
        self.op(code, Ymm, &[Reg(a, Ymm), Any(b, Ymm)])
    }

    fn commutative(&mut self, code: Code, a: Vreg, b: Vreg) -> Vreg {
        self.define(code, Ymm, &[Reg(a, Ymm), Any(b, Ymm)], true)
    }

    pub(super) fn with_immediate(&mut self, code: Code, a: Vreg, b: Vreg, immediate: u8) -> Vreg {
        self.op(code, Ymm, &[Reg(a, Ymm), Any(b, Ymm), Imm(immediate)])
    }

    /// From three products of 32-bit halves.
    fn multiply_64(&mut self, a: Vreg, b: Vreg) -> Vreg {
        let [a_high, b_high] = [a, b].map(|v| self.shift(Shift::Right, Width::W64, v, 32));
        let [low, left, right] = [(a, b), (a_high, b), (a, b_high)]
            .map(|(x, y)| self.commutative(VEX_Vpmuludq_ymm_ymm_ymmm256, x, y));
        let cross = self.binary(Binary::Add, Width::W64, left, right);
        let high = self.shift(Shift::Left, Width::W64, cross, 32);
        self.binary(Binary::Add, Width::W64, low, high)
    }
}

impl Arithmetic for Recorder {
    type Reg = Vreg;

    fn constant(&mut self, width: Width, lanes: &[u64]) -> Vreg {
        self.pooled(width, lanes)
    }

    fn unary(&mut self, op: Unary, width: Width, a: Vreg) -> Vreg {
        const NO_INEXACT_FLAG: u8 = 8;
        let mut round = |mode| {
            let code =
                by_width(width, VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8);
            self.op(code, Ymm, &[Any(a, Ymm), Imm(mode | NO_INEXACT_FLAG)])
        };
        let code = match op {
            Unary::Nearest => return round(0),
            Unary::Floor => return round(1),
            Unary::Ceil => return round(2),
            Unary::Trunc => return round(3),
            Unary::RoundToHalf => {
                let half =
                    self.op(VEX_Vcvtps2ph_xmmm128_ymm_imm8, Xmm, &[Reg(a, Ymm), Imm(TO_NEAREST)]);
                return self.op(VEX_Vcvtph2ps_ymm_xmmm128, Ymm, &[Any(half, Xmm)]);
            }
            Unary::Sqrt => by_width(width, VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256),
            Unary::IntToFloat => VEX_Vcvtdq2ps_ymm_ymmm256,
            Unary::FloatToInt => VEX_Vcvttps2dq_ymm_ymmm256,
            _ => unreachable!("{op:?} changes the width"),
        };
        self.op(code, Ymm, &[Any(a, Ymm)])
    }

    fn widen(&mut self, op: Unary, a: Vreg, half: usize) -> Vreg {
        let a = if half == 0 { a } else { self.upper_half(a) };
        let code = match op {
            Unary::Promote => VEX_Vcvtps2pd_ymm_xmmm128,
            Unary::SignExtend => VEX_Vpmovsxdq_ymm_xmmm128,
            _ => VEX_Vpmovzxdq_ymm_xmmm128,
        };
        self.op(code, Ymm, &[Any(a, Xmm)])
    }

    fn narrow(&mut self, op: Unary, halves: [Vreg; 2]) -> Vreg {
        if op == Unary::Narrow {
            return self.alternate(Width::W32, halves, [0, 0]);
        }
        let [low, high] = halves.map(|v| self.op(VEX_Vcvtpd2ps_xmm_ymmm256, Xmm, &[Any(v, Ymm)]));
        self.op(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, Ymm, &[Reg(low, Ymm), Any(high, Xmm), Imm(1)])
    }

    fn binary(&mut self, op: Binary, width: Width, a: Vreg, b: Vreg) -> Vreg {
        use Binary::*;
        let pick = |w32, w64| by_width(width, w32, w64);
        let mut compare = |predicate| {
            let code = pick(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8);
            self.with_immediate(code, a, b, predicate)
        };
        let code = match (op, width) {
            (FEq, _) => return compare(0),
            (FLt, _) => return compare(1),
            (FLe, _) => return compare(2),
            (FNe, _) => return compare(4),
            (AndNot, _) => return self.ordered(VEX_Vpandn_ymm_ymm_ymmm256, b, a),
            (Mul, Width::W64) => return self.multiply_64(a, b),
            (SMin | SMax, Width::W64) => {
                let greater = self.binary(SGt, width, a, b);
                let (then, otherwise) = if op == SMax { (a, b) } else { (b, a) };
                return self.select(width, greater, then, otherwise);
            }
            (UDiv, _) => unreachable!("declined"),
            (FAdd, _) => pick(VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256),
            (FSub, _) => pick(VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256),
            (FMul, _) => pick(VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256),
            (FDiv, _) => pick(VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256),
            (FMin, _) => pick(VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256),
            (FMax, _) => pick(VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256),
            (Add, _) => pick(VEX_Vpaddd_ymm_ymm_ymmm256, VEX_Vpaddq_ymm_ymm_ymmm256),
            (Sub, _) => pick(VEX_Vpsubd_ymm_ymm_ymmm256, VEX_Vpsubq_ymm_ymm_ymmm256),
            (Eq, _) => pick(VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpeqq_ymm_ymm_ymmm256),
            (SGt, _) => pick(VEX_Vpcmpgtd_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256),
            (Shl, _) => pick(VEX_Vpsllvd_ymm_ymm_ymmm256, VEX_Vpsllvq_ymm_ymm_ymmm256),
            (Shr, _) => pick(VEX_Vpsrlvd_ymm_ymm_ymmm256, VEX_Vpsrlvq_ymm_ymm_ymmm256),
            (Mul, Width::W32) => VEX_Vpmulld_ymm_ymm_ymmm256,
            (SMin, Width::W32) => VEX_Vpminsd_ymm_ymm_ymmm256,
            (SMax, Width::W32) => VEX_Vpmaxsd_ymm_ymm_ymmm256,
            (And, _) => VEX_Vpand_ymm_ymm_ymmm256,
            (Or, _) => VEX_Vpor_ymm_ymm_ymmm256,
            (Xor, _) => VEX_Vpxor_ymm_ymm_ymmm256,
        };
        if matches!(op, FAdd | FMul | Add | Mul | SMin | SMax | Eq | And | Or | Xor) {
            self.commutative(code, a, b)
        } else {
            self.ordered(code, a, b)
        }
    }

    fn shift(&mut self, op: Shift, width: Width, a: Vreg, bits: u8) -> Vreg {
        let code = match (op, width) {
            (Shift::Left, _) => by_width(width, VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsllq_ymm_ymm_imm8),
            (Shift::Right, _) => by_width(width, VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrlq_ymm_ymm_imm8),
            (Shift::RightSigned, Width::W32) => VEX_Vpsrad_ymm_ymm_imm8,
            // There is no such instruction. Flipping the moved sign and subtracting it spreads it.
            (Shift::RightSigned, Width::W64) => {
                let shifted = self.shift(Shift::Right, width, a, bits);
                let sign = self.constant(width, &[1 << (63 - bits)]);
                let flipped = self.binary(Binary::Xor, width, shifted, sign);
                return self.binary(Binary::Sub, width, flipped, sign);
            }
        };
        self.op(code, Ymm, &[Reg(a, Ymm), Imm(bits)])
    }

    fn fma(&mut self, op: Fused, width: Width, operands: [Vreg; 3]) -> Vreg {
        #[rustfmt::skip]
        let forms = match (op, width) {
            (Fused::MulAdd, Width::W32) => [VEX_Vfmadd132ps_ymm_ymm_ymmm256, VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd231ps_ymm_ymm_ymmm256],
            (Fused::MulAdd, Width::W64) => [VEX_Vfmadd132pd_ymm_ymm_ymmm256, VEX_Vfmadd213pd_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
            (Fused::MulSub, Width::W32) => [VEX_Vfmsub132ps_ymm_ymm_ymmm256, VEX_Vfmsub213ps_ymm_ymm_ymmm256, VEX_Vfmsub231ps_ymm_ymm_ymmm256],
            (Fused::MulSub, Width::W64) => [VEX_Vfmsub132pd_ymm_ymm_ymmm256, VEX_Vfmsub213pd_ymm_ymm_ymmm256, VEX_Vfmsub231pd_ymm_ymm_ymmm256],
            (Fused::NegMulAdd, Width::W32) => [VEX_Vfnmadd132ps_ymm_ymm_ymmm256, VEX_Vfnmadd213ps_ymm_ymm_ymmm256, VEX_Vfnmadd231ps_ymm_ymm_ymmm256],
            (Fused::NegMulAdd, Width::W64) => [VEX_Vfnmadd132pd_ymm_ymm_ymmm256, VEX_Vfnmadd213pd_ymm_ymm_ymmm256, VEX_Vfnmadd231pd_ymm_ymm_ymmm256],
        };
        let result = self.fresh(Facts::default());
        self.ops.push(Op::Fma { forms, result, operands });
        result
    }

    fn select(&mut self, _: Width, mask: Vreg, a: Vreg, b: Vreg) -> Vreg {
        self.op(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, Ymm, &[Reg(b, Ymm), Any(a, Ymm), Reg(mask, Ymm)])
    }

    fn reverse(&mut self, width: Width, a: Vreg) -> Vreg {
        if width == Width::W64 {
            return self.op(VEX_Vpermq_ymm_ymmm256_imm8, Ymm, &[Any(a, Ymm), Imm(0b00_01_10_11)]);
        }
        let order = self.constant(width, &[7, 6, 5, 4, 3, 2, 1, 0]);
        self.ordered(VEX_Vpermd_ymm_ymm_ymmm256, order, a)
    }

    fn alternate(&mut self, width: Width, [a, b]: [Vreg; 2], [i, j]: [u8; 2]) -> Vreg {
        let (code, lanes) = by_width(
            width,
            (VEX_Vshufps_ymm_ymm_ymmm256_imm8, i | (i + 2) << 2 | j << 4 | (j + 2) << 6),
            (VEX_Vshufpd_ymm_ymm_ymmm256_imm8, i | j << 1 | i << 2 | j << 3),
        );
        let within_halves = self.with_immediate(code, a, b, lanes);
        self.swap_middle_quarters(within_halves)
    }

    fn interleave(&mut self, width: Width, a: Vreg, b: Vreg) -> [Vreg; 2] {
        let unpacks = by_width(
            width,
            [VEX_Vunpcklps_ymm_ymm_ymmm256, VEX_Vunpckhps_ymm_ymm_ymmm256],
            [VEX_Vunpcklpd_ymm_ymm_ymmm256, VEX_Vunpckhpd_ymm_ymm_ymmm256],
        );
        let [low, high] = unpacks.map(|code| self.ordered(code, a, b));
        [
            self.op(
                VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
                Ymm,
                &[Reg(low, Ymm), Any(high, Xmm), Imm(1)],
            ),
            self.with_immediate(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, low, high, 0x31),
        ]
    }

    fn move_down(&mut self, a: Vreg, bytes: usize) -> Vreg {
        let lanes = match bytes {
            16 => return self.upper_half(a),
            8 => 0b11_10_11_10,
            _ => 0b01_01_01_01,
        };
        self.op(VEX_Vpshufd_xmm_xmmm128_imm8, Xmm, &[Any(a, Xmm), Imm(lanes)])
    }
}
