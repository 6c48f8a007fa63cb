//! Chooses instructions for loads and stores.

use iced_x86::Code::{self, *};
use stridefuse_plan::lanes::{Element, Width};

use super::arithmetic::TO_NEAREST;
use super::ops::Operand::{self, Any, Imm, Reg};
use super::ops::Size::{Xmm, Ymm};
use super::ops::{Recorder, Vreg};
use crate::vectorize::{Address, Arithmetic, Memory};

/// What turns eight narrow elements into 32-bit lanes.
fn extension(element: Element) -> Option<Code> {
    match element {
        Element::U8 => Some(VEX_Vpmovzxbd_ymm_xmmm64),
        Element::I8 => Some(VEX_Vpmovsxbd_ymm_xmmm64),
        Element::U16 => Some(VEX_Vpmovzxwd_ymm_xmmm128),
        Element::I16 => Some(VEX_Vpmovsxwd_ymm_xmmm128),
        Element::F16 => Some(VEX_Vcvtph2ps_ymm_xmmm128),
        Element::B32 | Element::B64 => None,
    }
}

impl Recorder {
    /// Repeats an element without extending it.
    fn broadcast(&mut self, element: Element, at: Address<Vreg>) -> Vreg {
        let (code, size) = match element.size() {
            1 => (VEX_Vpbroadcastb_xmm_xmmm8, Xmm),
            2 => (VEX_Vpbroadcastw_xmm_xmmm16, Xmm),
            4 => (VEX_Vbroadcastss_ymm_m32, Ymm),
            _ => (VEX_Vbroadcastsd_ymm_m64, Ymm),
        };
        self.op(code, size, &[Operand::Memory(at)])
    }

    fn extend(&mut self, element: Element, raw: Vreg) -> Vreg {
        extension(element).map_or(raw, |code| self.op(code, Ymm, &[Any(raw, Xmm)]))
    }

    /// Packs a register's upper half behind its lower half.
    fn pack_halves(&mut self, code: Code, a: Vreg) -> Vreg {
        let upper = self.upper_half(a);
        self.op(code, Xmm, &[Reg(a, Xmm), Any(upper, Xmm)])
    }

    fn store_narrow(&mut self, element: Element, at: Address<Vreg>, from: &[Vreg]) {
        let (to_words_xmm, to_words_ymm) = match element {
            Element::U16 => (VEX_Vpackusdw_xmm_xmm_xmmm128, VEX_Vpackusdw_ymm_ymm_ymmm256),
            _ => (VEX_Vpackssdw_xmm_xmm_xmmm128, VEX_Vpackssdw_ymm_ymm_ymmm256),
        };
        let mut packed = if let &[a, b] = from {
            let within_halves = self.ordered(to_words_ymm, a, b);
            self.swap_middle_quarters(within_halves)
        } else {
            self.pack_halves(to_words_xmm, from[0])
        };
        if element.size() == 1 {
            let to_bytes = match element {
                Element::U8 => VEX_Vpackuswb_xmm_xmm_xmmm128,
                _ => VEX_Vpacksswb_xmm_xmm_xmmm128,
            };
            packed = match from {
                [_] => self.op(to_bytes, Xmm, &[Reg(packed, Xmm); 2]),
                _ => self.pack_halves(to_bytes, packed),
            };
        }
        let (code, size) = match 8 * from.len() * element.size() {
            8 => (VEX_Vmovq_xmmm64_xmm, Xmm),
            16 => (VEX_Vmovdqu_xmmm128_xmm, Xmm),
            _ => (VEX_Vmovdqu_ymmm256_ymm, Ymm),
        };
        self.write(code, at, &[Reg(packed, size)]);
    }
}

impl Memory for Recorder {
    fn load(&mut self, element: Element, at: Address<Vreg>) -> Vreg {
        match extension(element) {
            Some(code) => self.op(code, Ymm, &[Operand::Memory(at)]),
            None => self.attach(at),
        }
    }

    fn load_splat(&mut self, element: Element, at: Address<Vreg>) -> Vreg {
        let raw = self.broadcast(element, at);
        self.extend(element, raw)
    }

    // Not `vgather`, which is slow on AMD, and on Intel with its microcode fixes.
    fn load_lanes(&mut self, element: Element, at: &[Address<Vreg>]) -> Vreg {
        let mut raw = self.broadcast(element, at[0]);
        for (lane, &at) in (0..).zip(at).skip(1) {
            let insert = [Reg(raw, Xmm), Operand::Memory(at), Imm(lane)];
            raw = match element.size() {
                1 => self.op(VEX_Vpinsrb_xmm_xmm_r32m8_imm8, Xmm, &insert),
                2 => self.op(VEX_Vpinsrw_xmm_xmm_r32m16_imm8, Xmm, &insert),
                // A broadcast and a blend keep off the shuffle unit.
                size => {
                    let next = self.broadcast(element, at);
                    let words = if size == 4 { 1 << lane } else { 3 << (2 * lane) };
                    self.with_immediate(VEX_Vpblendd_ymm_ymm_ymmm256_imm8, raw, next, words)
                }
            };
        }
        self.extend(element, raw)
    }

    fn store(&mut self, element: Element, at: Address<Vreg>, from: &[Vreg]) {
        let whole = Reg(from[0], Ymm);
        match element {
            // In halves, as allocators align to 16 bytes and seldom to 32.
            Element::B32 | Element::B64 if self.streams => {
                let halves = [from[0], self.upper_half(from[0])];
                for (half, bytes) in halves.into_iter().zip([at.bytes, at.bytes + 16]) {
                    self.write(VEX_Vmovntps_m128_xmm, Address { bytes, ..at }, &[Reg(half, Xmm)]);
                }
            }
            Element::B32 | Element::B64 => self.write(VEX_Vmovups_ymmm256_ymm, at, &[whole]),
            Element::F16 => {
                self.write(VEX_Vcvtps2ph_xmmm128_ymm_imm8, at, &[whole, Imm(TO_NEAREST)])
            }
            _ => self.store_narrow(element, at, from),
        }
    }

    fn store_lanes(&mut self, element: Element, at: &[Address<Vreg>], mut from: Vreg) {
        let mut lane_bytes = if element.width() == Width::W32 { 4 } else { 8 };
        if element == Element::F16 {
            from = self.op(VEX_Vcvtps2ph_xmmm128_ymm_imm8, Xmm, &[Reg(from, Ymm), Imm(TO_NEAREST)]);
            lane_bytes = 2;
        }
        let code = match element.size() {
            1 => VEX_Vpextrb_r32m8_xmm_imm8,
            2 => VEX_Vpextrw_r32m16_xmm_imm8,
            4 => VEX_Vpextrd_rm32_xmm_imm8,
            _ => VEX_Vpextrq_rm64_xmm_imm8,
        };
        for (lane, &at) in at.iter().enumerate() {
            let byte = lane * lane_bytes;
            if byte == 16 {
                from = self.move_down(from, 16);
            }
            match (byte % 16 / element.size(), element) {
                (0, Element::B32) => self.write(VEX_Vmovd_rm32_xmm, at, &[Reg(from, Xmm)]),
                (0, Element::B64) => self.write(VEX_Vmovq_xmmm64_xmm, at, &[Reg(from, Xmm)]),
                (index, _) => self.write(code, at, &[Reg(from, Xmm), Imm(index as u8)]),
            }
        }
    }
}
