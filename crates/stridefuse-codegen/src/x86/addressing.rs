//! Turns addresses into memory operands, with `rax` and `rdx` as scratch.

use iced_x86::Code::*;
use iced_x86::Register::{self, RAX, RDX};
use stridefuse_lanes::Width;

use super::frame::Frame;
use super::ops::Vreg;
use super::program::{Arg, Mem, Program};
use crate::vectorize::{Address, Lane};

/// What the scratch registers hold, so that neighbouring addresses share the work.
#[derive(Default)]
pub(super) struct Scratch {
    /// The address in `rax`, without its constant bytes.
    rax: Option<Address<Vreg>>,
    /// The offset that `rax` holds instead.
    index: Option<Lane<Vreg>>,
    /// The access whose stride is in `rdx`.
    rdx: Option<usize>,
}

impl Scratch {
    /// `offset` is where the address's offset lies in memory. One of 8 or 16 bits has no sign.
    pub fn resolve(
        &mut self,
        at: Address<Vreg>,
        offset: Option<Mem>,
        frame: &Frame,
        out: &mut Program,
    ) -> Mem {
        let pointer = frame.pointers[at.access];
        let stride = frame.step(at.access, 0);
        let scale = frame.element_bytes[at.access];
        let load_offset = |to: Register, out: &mut Program| {
            let Some((lane, place)) = at.offset.zip(offset) else { return };
            let code = match lane.width {
                Width::W8 => Movzx_r64_rm8,
                Width::W16 => Movzx_r64_rm16,
                Width::W32 => Movsxd_r64_rm32,
                Width::W64 => Mov_r64_rm64,
            };
            out.push(code, &[Arg::Reg(to), Arg::Mem(place)]);
        };
        if let (Arg::Reg(base), 0) = (pointer, at.strides) {
            if offset.is_none() {
                return Mem::at(base, at.bytes);
            }
            if self.index != at.offset {
                load_offset(RAX, out);
                self.rax = None;
                self.index = at.offset;
            }
            return Mem { index: RAX, scale, ..Mem::at(base, at.bytes) };
        }

        let held = self.rax.filter(|held| (held.access, held.offset) == (at.access, at.offset));
        if let Some(ahead @ 0..=3) = held.and_then(|held| at.strides.checked_sub(held.strides)) {
            if ahead == 0 {
                return Mem::at(RAX, at.bytes);
            }
            if self.rdx.replace(at.access) != Some(at.access) {
                out.copy(Arg::Reg(RDX), stride);
            }
            let indexed = |scale, displacement| Mem { base: RAX, index: RDX, scale, displacement };
            if ahead < 3 {
                return indexed(ahead as u32, at.bytes);
            }
            out.push(Lea_r64_m, &[Arg::Reg(RAX), Arg::Mem(indexed(2, 0))]);
            self.rax = Some(Address { strides: at.strides - 1, ..at });
            return indexed(1, at.bytes);
        }

        // The offset comes first, as it may itself be addressed by `rax`.
        load_offset(RDX, out);
        if at.strides == 0 {
            out.copy(Arg::Reg(RAX), pointer);
        } else {
            out.push(Imul_r64_rm64_imm32, &[Arg::Reg(RAX), stride, Arg::Long(at.strides as i32)]);
            out.add_word(Arg::Reg(RAX), pointer);
        }
        if offset.is_some() {
            let moved = Mem { index: RDX, scale, ..Mem::at(RAX, 0) };
            out.push(Lea_r64_m, &[Arg::Reg(RAX), Arg::Mem(moved)]);
            self.rdx = None;
        }
        self.rax = Some(at);
        self.index = None;
        Mem::at(RAX, at.bytes)
    }
}
