//! The plan of a call: all that running it takes, short of machine code and addresses.

mod buffer;
mod check;
mod dot;
mod figures;
mod names;
mod nest;
mod print;
mod summary;
mod verify;

pub use buffer::{Buffer, BufferId, Home, Reason};
pub use check::{Check, Limit};
pub use names::Listing;
pub(crate) use names::{buffer_name, op_counts};
pub use nest::{LeafSource, Loop, Nest, Pointer, Work};

use crate::tuning::{NANOSECONDS_PER_SHARE, NANOSECONDS_PER_THREAD};
use smallvec::SmallVec;
use stridefuse_lanes::Machine;

/// What one call does, for given shapes and strides.
#[derive(Debug)]
pub struct Plan {
    /// What it is for.
    pub machine: Machine,
    /// Every buffer. The ports come first.
    pub buffers: Vec<Buffer>,
    /// The contents of [`Home::Constants`].
    pub constants: Vec<u64>,
    /// What to do, in order. Every check comes before the first write to a port.
    pub tasks: Vec<Task>,
    /// The size of [`Home::Temporaries`].
    pub temporary_bytes: usize,
    /// The size of [`Home::Scratch`].
    pub scratch_bytes: usize,
}

/// One thing that a call does.
#[derive(Debug)]
pub enum Task {
    /// Fails the call unless some indices are in range.
    Check(Check),
    /// One pass over memory. It has several sweeps if its pieces have no loop in common.
    Kernel(Vec<Sweep>),
}

impl Task {
    /// Its sweeps, of which a check has none.
    #[inline]
    pub fn sweeps(&self) -> &[Sweep] {
        if let Self::Kernel(sweeps) = self { sweeps } else { &[] }
    }
}

/// Nests that run one after another on each tile. Tiles are independent, so threads share them out.
#[derive(Debug)]
pub struct Sweep {
    /// The axes that are cut into tiles. The first changes fastest.
    pub axes: SmallVec<[TileAxis; 3]>,
    /// What runs on each tile.
    pub nests: Vec<Nest>,
    /// A rough time for the whole sweep on one thread.
    pub nanoseconds: f64,
    /// How many threads it can keep busy.
    pub threads: usize,
}

impl Sweep {
    /// The nest that the product with this `number` runs as its epilogue.
    #[inline]
    pub fn epilogue_of(&self, number: usize) -> Option<&Nest> {
        self.nests.get(number + 1).filter(|next| next.is_epilogue)
    }

    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        self.axes.iter().map(TileAxis::tiles).product()
    }

    /// The iterations of one of its loops in a full tile.
    pub fn length(&self, each: &Loop) -> usize {
        each.length(|axis| self.axes[axis].tile)
    }

    /// The iterations of all loops of one of its nests in a full tile.
    pub fn iterations_in_tile(&self, nest: &Nest) -> usize {
        nest.loops.iter().map(|each| self.length(each)).fold(1, usize::saturating_mul)
    }

    /// The same, with each element of a strip counted.
    pub fn elements_in_tile(&self, nest: &Nest) -> usize {
        self.iterations_in_tile(nest).saturating_mul(nest.strip().unwrap_or(1))
    }
}

/// An axis that is cut into tiles. The last tile may be shorter.
#[derive(Clone, Copy, Debug)]
pub struct TileAxis {
    /// The whole length.
    pub extent: usize,
    /// The length of a tile.
    pub tile: usize,
}

impl TileAxis {
    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        self.extent.div_ceil(self.tile)
    }

    /// The length of the last one.
    pub fn last_tile(&self) -> usize {
        self.extent - (self.tiles() - 1) * self.tile
    }
}

/// Each nest of a kernel, with its sweep.
fn nests_of(kernel: &[Sweep]) -> impl Iterator<Item = (&Sweep, &Nest)> {
    kernel.iter().flat_map(|sweep| sweep.nests.iter().map(move |nest| (sweep, nest)))
}

impl Plan {
    /// The sweeps of each kernel.
    pub fn kernels(&self) -> impl Iterator<Item = &[Sweep]> {
        self.tasks.iter().filter_map(|task| {
            if let Task::Kernel(sweeps) = task { Some(&sweeps[..]) } else { None }
        })
    }

    /// The numbers of the checks and of the kernels that compute their indices, in order. There are none
    /// if those would write a port, or read one that is not `ready`.
    pub fn checking_tasks(&self, is_ready: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let mut needed = vec![false; self.buffers.len()];
        let mut numbers = Vec::new();
        for (number, task) in self.tasks.iter().enumerate().rev() {
            let nests = || nests_of(task.sweeps()).map(|(_, nest)| nest);
            let stored = || nests().flat_map(Nest::stored);
            if let Task::Check(check) = task {
                needed[check.buffer] = true;
            } else if !stored().any(|pointer| needed[pointer.buffer]) {
                continue;
            } else if stored().any(|pointer| matches!(pointer.home, Home::Port(_))) {
                return None;
            }
            nests().flat_map(Nest::touched).for_each(|pointer| needed[pointer.buffer] = true);
            numbers.push(number);
        }
        numbers.reverse();
        let waits = |(buffer, is_needed): (&Buffer, bool)| {
            is_needed && matches!(buffer.home, Home::Port(port) if !is_ready(port))
        };
        (!self.buffers.iter().zip(needed).any(waits)).then_some(numbers)
    }

    /// Says how many threads each sweep is for, in a call that has `other_nanoseconds` of work beside this
    /// plan. A thread that is awake for the whole call is worth a small share.
    pub fn assign_threads(&mut self, other_nanoseconds: f64) {
        let mut tiled: Vec<&mut Sweep> = Vec::new();
        for task in &mut self.tasks {
            if let Task::Kernel(sweeps) = task {
                tiled.extend(sweeps.iter_mut().filter(|sweep| sweep.tiles() > 1));
            }
        }
        let nanoseconds =
            other_nanoseconds + tiled.iter().map(|sweep| sweep.nanoseconds).sum::<f64>();
        let worth_waking = nanoseconds / NANOSECONDS_PER_THREAD;
        for sweep in tiled {
            let useful = (sweep.nanoseconds / NANOSECONDS_PER_SHARE).min(worth_waking) as usize;
            sweep.threads = useful.clamp(1, sweep.tiles());
        }
    }

    /// Every nest, in the order of the tasks.
    pub fn nests(&self) -> impl Iterator<Item = &Nest> {
        self.kernels().flatten().flat_map(|sweep| &sweep.nests)
    }
}
