//! The last line of defence before generated code touches memory.
//!
//! [`Plan::verify`] checks, in arithmetic that cannot overflow, that:
//! 1. Each buffer of the plan's own lies within its home.
//! 2. Every address of every operand, in every tile and at every offset that passes its check, is
//!    within the operand's buffer.
//! 3. An operand's step along the vector loop is the one that its class has compiled in.
//! 4. Only outputs, updated inputs, temporaries and scratch are stored to.
//! 5. No port is written before the last check.

use super::{Home, Nest, Operand, Plan, Step, Sweep};
use crate::lanes::Class;
use crate::ports::{Direction, Port};

impl Plan {
    /// Says which of the module's invariants the plan breaks, if any.
    pub fn verify(&self, ports: &[Port]) -> Result<(), String> {
        let mut has_written = false;
        for step in &self.steps {
            match step {
                Step::Check(_) if has_written => return Err("a check comes after a write".into()),
                Step::Check(check) => {
                    if check.layout.span().end as i64 > self.buffers[check.buffer].len
                        || !self.is_at_home(check.buffer)
                    {
                        return Err(format!("{check:?} leaves its buffer"));
                    }
                }
                Step::Kernel(sweeps) => {
                    for (sweep, nest) in sweeps
                        .iter()
                        .flat_map(|sweep| sweep.nests.iter().map(move |nest| (sweep, nest)))
                    {
                        self.verify_nest(sweep, nest)?;
                        for (slot, _) in &nest.body.stores {
                            match nest.operands[slot.access].home {
                                Home::Port(port) if ports[port].direction != Direction::Read => {
                                    has_written = true
                                }
                                Home::Temporaries | Home::Scratch => {}
                                home => return Err(format!("a store to {home:?}")),
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn is_at_home(&self, buffer: usize) -> bool {
        let buffer = &self.buffers[buffer];
        let room = match buffer.home {
            Home::Port(_) | Home::Nowhere => return true,
            Home::Constants => 8 * self.constants.len(),
            Home::Temporaries => self.temporary_bytes,
            Home::Scratch => self.scratch_bytes,
        };
        buffer.start >= 0
            && i128::from(buffer.start) + i128::from(buffer.len) * buffer.dtype.size() as i128
                <= room as i128
    }

    fn verify_nest(&self, sweep: &Sweep, nest: &Nest) -> Result<(), String> {
        // A transposing copy takes these strides for granted.
        let is_block = || matches!(&nest.operands[..], [from, to] if nest.loops.len() == 2 && from.strides[1] == to.strides[0] && nest.body.accesses[1].1 == Class::Unit);
        if (nest.body.transposes && !is_block())
            || nest.operands.len() != nest.body.accesses.len()
            || nest.loops.iter().any(|each| each.extent == 0)
        {
            return Err(format!("a nest is malformed: {:?}", nest.loops));
        }
        for (operand, &(dtype, class)) in nest.touched().iter().zip(&nest.body.accesses) {
            let (buffer, size) = (&self.buffers[operand.buffer], dtype.size() as i128);
            let (low, high) = reach(sweep, nest, operand);
            let end = high + if class == Class::Paired { 2 * size } else { size };
            let sound = dtype == buffer.dtype
                && operand.home == buffer.home
                && self.is_at_home(operand.buffer)
                && class
                    .stride()
                    .is_none_or(|stride| stride as i128 * size == operand.strides[0] as i128)
                && low >= i128::from(buffer.start)
                && end <= i128::from(buffer.start) + i128::from(buffer.len) * size;
            if !sound {
                return Err(format!(
                    "{operand:?} in {:?} and {:?} does not fit {buffer:?}",
                    nest.loops, sweep.axes
                ));
            }
        }
        Ok(())
    }
}

/// The lowest and the highest address of `operand`, from its home's.
fn reach(sweep: &Sweep, nest: &Nest, operand: &Operand) -> (i128, i128) {
    let (mut low, mut high) = (operand.offset as i128, operand.offset as i128);
    let mut widen = |reaches: &[i128]| {
        low = low.saturating_add(reaches.iter().copied().fold(0, i128::min));
        high = high.saturating_add(reaches.iter().copied().fold(0, i128::max));
    };
    widen(&[operand.reach as i128]);
    let loops = || nest.loops.iter().zip(operand.strides.iter().map(|&stride| stride as i128));
    for (each, stride) in loops().filter(|(each, _)| each.axis.is_none()) {
        widen(&[(each.extent as i128 - 1) * stride]);
    }
    for (number, (axis, &tile_stride)) in sweep.axes.iter().zip(&operand.tile_strides).enumerate() {
        let own = loops().find(|(each, _)| each.axis == Some(number));
        let within = |length: usize| {
            own.map_or(0, |(each, stride)| {
                (each.extent as i128 * length as i128 - 1).saturating_mul(stride)
            })
        };
        let last = (axis.tiles() - 1) * axis.tile;
        let (last_start, full_start) =
            (last as i128 * tile_stride as i128, (last - axis.tile) as i128 * tile_stride as i128);
        // The extremes are at the ends of the first, the last full and the last tile.
        let (full, rest) = (within(axis.tile), within(axis.extent - last));
        widen(&[
            full,
            full_start.saturating_add(full),
            last_start,
            last_start.saturating_add(rest),
        ]);
    }
    (low, high)
}
