//! Chooses the constants and invariants that keep a register throughout.

use rustc_hash::FxHashMap;

use super::ops::{Block, Field, Op, Vreg};
use super::recorder::Recorder;
use crate::vectorize::Schedule;

/// Three operands and a result.
const NEVER_PINNED: usize = 4;

/// Gives the spare registers to those that the hottest block reads most.
pub(super) fn pin_lasting_values(schedule: &Schedule, hottest: &Block, recorder: &mut Recorder) {
    let mut gains: FxHashMap<Vreg, usize> = FxHashMap::default();
    let mut count = |value: Vreg, gain| {
        if recorder.facts[value.index()].lasting && !recorder.is_mask(value) {
            *gains.entry(value).or_default() += gain;
        }
    };
    for op in &hottest.ops {
        match op {
            Op::Fma { operands, .. } => operands.iter().for_each(|&value| count(value, 1)),
            Op::Plain { operands, commutes, .. } => {
                for &operand in operands {
                    match operand {
                        // It cannot be a memory operand, so a register saves an instruction.
                        Field::Reg(value, _) if !commutes => count(value, 2),
                        Field::Reg(value, _) | Field::Any(value, _) => count(value, 1),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    let mut ranked: Vec<_> = gains.into_iter().collect();
    ranked.sort_by_key(|&(value, gain)| (std::cmp::Reverse(gain), value));
    let last = recorder.isa.machine().registers - NEVER_PINNED;
    let registers = (schedule.accumulators..last).take(schedule.spare_registers);
    for ((value, _), register) in ranked.into_iter().zip(registers) {
        recorder.facts[value.index()].pinned = Some(register);
    }
}
