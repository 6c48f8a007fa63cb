//! Turns addresses into memory operands, with `rax` and `rdx` as scratch.

use iced_x86::Code::{Imul_r64_rm64_imm32, Lea_r64_m};
use iced_x86::Register::{RAX, RDX};

use super::frame::Frame;
use super::ops::Vreg;
use super::program::{Arg, Mem, Program};
use crate::vectorize::Address;

/// What the scratch registers hold, so that neighbouring addresses share the work.
#[derive(Default)]
pub(super) struct Scratch {
    /// The address in `rax`, without its constant bytes.
    rax: Option<Address<Vreg>>,
    /// The access whose stride is in `rdx`.
    rdx: Option<usize>,
}

impl Scratch {
    /// `offset` is where the address's offset lies in memory.
    pub fn resolve(
        &mut self,
        at: Address<Vreg>,
        offset: Option<Mem>,
        frame: &Frame,
        out: &mut Program,
    ) -> Mem {
        let pointer = frame.pointers[at.access];
        let stride = frame.step(at.access, 0);
        let plain = at.strides == 0 && offset.is_none();
        if let (Arg::Reg(pointer), true) = (pointer, plain) {
            return Mem::at(pointer, at.bytes);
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

        // An offset that is read straight from another access may itself be addressed by `rax`.
        let offset = offset.map(|place| {
            if place.base != RAX {
                return Arg::Mem(place);
            }
            out.copy(Arg::Reg(RDX), Arg::Mem(place));
            self.rdx = None;
            Arg::Reg(RDX)
        });
        if at.strides == 0 {
            out.copy(Arg::Reg(RAX), pointer);
        } else {
            out.push(Imul_r64_rm64_imm32, &[Arg::Reg(RAX), stride, Arg::Long(at.strides as i32)]);
            out.add_word(Arg::Reg(RAX), pointer);
        }
        if let Some(offset) = offset {
            out.add_word(Arg::Reg(RAX), offset);
        }
        self.rax = Some(at);
        Mem::at(RAX, at.bytes)
    }
}
