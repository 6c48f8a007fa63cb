//! The last line of defence before generated code touches memory.
//!
//! [`Plan::verify`] checks, in arithmetic that cannot overflow, that:
//! 1. Each buffer that is used lies within its home, which for a port is the caller's tensor.
//! 2. Every address of every pointer, in every tile and at every offset that can reach it, is that of
//!    a whole element of the pointer's buffer.
//! 3. A pointer's step along the vector loop is the one that its class has compiled in.
//! 4. The range of an offset follows from the checks of the very buffers that it is computed from,
//!    and from dtypes and constants. See [`offsets`].
//! 5. Only outputs, updated inputs, temporaries and scratch are stored to, and the last two are
//!    not read before that.
//! 6. No port is written before the last check.
//! 7. No tile of a sweep touches an element that another tile writes. See [`overlap`]. Where a run-time
//!    offset moves a store, that rests on the check that its rows differ, or for a scatter on its indices
//!    staying in one tile.
//! 8. The driver of a product stays within its operands and its work area, in every size of tile. It is
//!    [rehearsed](crate::product::rehearse) for that.

mod offsets;
mod overlap;
#[cfg(test)]
mod tests;
mod work;

use super::{BufferId, Check, Home, Nest, Plan, Pointer, Sweep, Task, Work};
use crate::bounds::Bounds;
use crate::ports::{Direction, Port};
use crate::product::driver::Job;
use crate::product::{Gemm, rehearse};
use overlap::{Footprint, may_meet_across_tiles};
use rustc_hash::FxHashSet;
use std::ops::Range;
use stridefuse_ir::{DType, Layout};
use work::{Transfer, transfers};

type Verdict = Result<(), String>;

impl Plan {
    /// Says which of the module's invariants the plan breaks on these `tensors`, if any.
    pub fn verify(&self, ports: &[Port], tensors: &[(DType, &Layout)]) -> Verdict {
        let mut verifier = Verifier {
            plan: self,
            ports,
            tensors,
            is_written: vec![false; self.buffers.len()],
            known: offsets::Known::default(),
            has_written_a_port: false,
            rehearsed: FxHashSet::default(),
        };
        self.tasks.iter().try_for_each(|task| match task {
            Task::Check(check) => verifier.check(check),
            Task::Kernel(sweeps) => sweeps.iter().try_for_each(|sweep| verifier.sweep(sweep)),
        })
    }
}

/// Follows the tasks in their order.
struct Verifier<'a> {
    plan: &'a Plan,
    ports: &'a [Port],
    tensors: &'a [(DType, &'a Layout)],
    is_written: Vec<bool>,
    known: offsets::Known,
    has_written_a_port: bool,
    /// The layers of a model have the same few.
    rehearsed: FxHashSet<Job>,
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Verifier<'_> {
    /// The bytes of a buffer, from its home's address.
    fn bytes(&self, id: BufferId) -> Result<Range<i128>, String> {
        let plan = self.plan;
        let buffer = &self.plan.buffers[id];
        let start = i128::from(buffer.start);
        let size = buffer.dtype.size() as i128;
        let bytes = start..start + i128::from(buffer.len) * size;
        let room = match buffer.home {
            Home::Port(port) if self.tensors[port].0 != buffer.dtype => 0..0,
            Home::Port(port) => {
                let span = self.tensors[port].1.span();
                let origin = self.tensors[port].1.offset();
                let from_origin = |position: usize| (position as i128 - origin as i128) * size;
                from_origin(span.start)..from_origin(span.end)
            }
            Home::Constants => 0..size_of_val(&plan.constants[..]) as i128,
            Home::Temporaries => 0..plan.temporary_bytes as i128,
            Home::Scratch => 0..plan.scratch_bytes as i128,
            Home::Nowhere => bytes.clone(),
        };
        let fits = room.start <= start && bytes.end <= room.end && is_whole(start, size);
        require(fits, || format!("{buffer:?} leaves its home")).map(|()| bytes)
    }

    fn read(&self, id: BufferId) -> Verdict {
        let holds_values = match self.plan.buffers[id].home {
            Home::Port(_) | Home::Constants => true,
            Home::Temporaries | Home::Scratch => self.is_written[id],
            Home::Nowhere => false,
        };
        require(holds_values, || format!("buffer {id} is read before it is written"))
    }

    fn write(&mut self, id: BufferId) -> Verdict {
        match self.plan.buffers[id].home {
            Home::Port(port) if self.ports[port].direction != Direction::Read => {
                self.has_written_a_port = true
            }
            Home::Temporaries | Home::Scratch => self.is_written[id] = true,
            home => return Err(format!("a store to {home:?}")),
        }
        Ok(())
    }

    fn check(&mut self, check: &Check) -> Verdict {
        require(!self.has_written_a_port, || "a check comes after a write".into())?;
        let buffer = &self.plan.buffers[check.buffer];
        self.bytes(check.buffer)?;
        let fits = check.layout.span().end as i128 <= buffer.len.into()
            && buffer.dtype.is_integer()
            && buffer.home != Home::Scratch;
        require(fits, || format!("{check:?} leaves its buffer"))?;
        self.known.check(check, buffer);
        self.read(check.buffer)
    }

    fn sweep(&mut self, sweep: &Sweep) -> Verdict {
        sweep.nests.iter().try_for_each(|nest| self.nest(sweep, nest))?;
        for (number, nest) in sweep.nests.iter().enumerate() {
            work::check_epilogue(sweep, number)?;
            if let Work::Product { gemm, work_start, .. } = &nest.work {
                self.product(sweep, number, gemm, *work_start)?;
            }
        }
        if sweep.axes.is_empty() { Ok(()) } else { check_tiles_are_apart(sweep) }
    }

    fn nest(&mut self, sweep: &Sweep, nest: &Nest) -> Verdict {
        work::check_form(sweep, nest)?;
        for pointer in nest.touched() {
            let buffer = &self.plan.buffers[pointer.buffer];
            let distances = pointer.strides.iter().chain(&pointer.tile_strides);
            let all_bits = distances.fold(pointer.offset, |all, each| all | each);
            let fits = pointer.dtype == buffer.dtype
                && pointer.home == buffer.home
                && is_whole(all_bits as i128, buffer.dtype.size() as i128);
            require(fits, || format!("{pointer:?} does not fit {buffer:?}"))?;
        }
        let reaches: Vec<_> =
            nest.touched().iter().map(|pointer| extremes(sweep, nest, pointer)).collect();
        let term_bounds = self.known.follow(self.plan, nest, &reaches);
        let transfers = transfers(nest);
        for &Transfer { access, offset, displacement, .. } in &transfers {
            let pointer = &nest.pointers[access];
            let size = pointer.dtype.size() as i128;
            let moved =
                offset.map_or(Bounds::only(displacement as i128), |id| term_bounds[id as usize]);
            // A vector load passes over all parts of a group.
            let run = nest.work.run(access) as i128;
            let lowest = reaches[access].low.saturating_add(moved.low * size);
            let end = reaches[access].high.saturating_add((moved.high + run) * size);
            let bytes = self.bytes(pointer.buffer)?;
            require(bytes.start <= lowest && end <= bytes.end, || {
                let buffer = &self.plan.buffers[pointer.buffer];
                let loops = format!("{:?} and {:?}", nest.loops, sweep.axes);
                format!("{pointer:?} moved by {moved:?} in {loops} does not fit {buffer:?}")
            })?;
        }
        transfers.iter().try_for_each(|transfer| {
            let buffer = nest.pointers[transfer.access].buffer;
            if transfer.is_store { self.write(buffer) } else { self.read(buffer) }
        })
    }

    fn product(&mut self, sweep: &Sweep, number: usize, gemm: &Gemm, work_start: usize) -> Verdict {
        let work_end = work_start as i128 + gemm.work_area().bytes() as i128;
        let fits = work_end <= self.plan.scratch_bytes as i128 && work_start.is_multiple_of(8);
        require(fits, || format!("the work area of {gemm:?} leaves its home"))?;
        let values = sweep.nests.iter().flat_map(Nest::touched);
        for value in values.filter(|pointer| pointer.home == Home::Scratch) {
            let is_before = self.bytes(value.buffer)?.end <= work_start as i128;
            require(is_before, || format!("the work area of {gemm:?} overlaps {value:?}"))?;
        }
        for job in work::jobs(sweep, number, gemm) {
            if self.rehearsed.insert(job) {
                rehearse(&job).map_err(|fault| format!("in the product {job:?}, {fault}"))?;
            }
        }
        Ok(())
    }
}

/// Each thread has its own scratch, so only the other homes count.
fn check_tiles_are_apart(sweep: &Sweep) -> Verdict {
    let mut stores = Vec::new();
    let mut loads = Vec::new();
    for nest in &sweep.nests {
        for Transfer { access, is_store, first, run, offset, displacement } in transfers(nest) {
            let pointer = &nest.pointers[access];
            if pointer.home != Home::Scratch && offset.is_none() {
                let list = if is_store { &mut stores } else { &mut loads };
                list.push(Footprint { nest, pointer, first: first + displacement, run });
            }
        }
    }
    loads.retain(|load| stores.iter().any(|store| store.pointer.buffer == load.pointer.buffer));
    for (number, store) in stores.iter().enumerate() {
        let others = stores[number..].iter().chain(&loads);
        for other in others.filter(|other| other.pointer.buffer == store.pointer.buffer) {
            require(!may_meet_across_tiles(sweep, store, other), || {
                format!(
                    "tiles of {:?} overlap: {:?} and {:?}",
                    sweep.axes, store.pointer, other.pointer
                )
            })?;
        }
    }
    Ok(())
}

/// Whether `bytes` are whole elements of `size`, which is a power of two.
fn is_whole(bytes: i128, size: i128) -> bool {
    bytes & (size - 1) == 0
}

/// The lowest and the highest address of `pointer`, from its home's.
fn extremes(sweep: &Sweep, nest: &Nest, pointer: &Pointer) -> Bounds {
    let mut bounds = Bounds::only(pointer.offset as i128);
    // Adds a loop that moves the pointer by 0 or by one of these `distances`, and by nothing beyond.
    let mut widen = |distances: &[i128]| {
        bounds.low = bounds.low.saturating_add(distances.iter().copied().fold(0, i128::min));
        bounds.high = bounds.high.saturating_add(distances.iter().copied().fold(0, i128::max));
    };
    let loops = || nest.loops.iter().zip(pointer.strides.iter().map(|&stride| stride as i128));
    for (each, stride) in loops().filter(|(each, _)| each.axis.is_none()) {
        widen(&[(each.extent as i128 - 1) * stride]);
    }
    for (number, (axis, &tile_stride)) in sweep.axes.iter().zip(&pointer.tile_strides).enumerate() {
        let within_a_tile =
            |length: usize| match loops().find(|(each, _)| each.axis == Some(number)) {
                Some((each, stride)) => ((each.extent as i128).saturating_mul(length as i128) - 1)
                    .saturating_mul(stride),
                None => 0,
            };
        let start_of = |tile: usize| (tile * axis.tile) as i128 * tile_stride as i128;
        let last = axis.tiles() - 1;
        // The extremes are at the ends of the first, the last full and the last tile.
        widen(&[
            within_a_tile(axis.tile),
            start_of(last - 1).saturating_add(within_a_tile(axis.tile)),
            start_of(last),
            start_of(last).saturating_add(within_a_tile(axis.last_tile())),
        ]);
    }
    bounds
}
