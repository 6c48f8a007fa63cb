//! Gathers passes into kernels that run tile by tile.
//!
//! A pass joins the kernel of its consumers when both can be cut along the same axes, so that a
//! tile of the consumer needs only that tile of the producer. The producer's result then never
//! exists as a whole: it is scratch, one tile large. That is how a reduction, the row before it and
//! the row after it run while the row is in cache.

use crate::affine::Affine;
use crate::flow::Flow;
use crate::fuse::{Nest, Pass};
use crate::plan::{Buffer, BufferId, Home};
use crate::tuning::MOST_NESTS;
use smallvec::SmallVec;

/// A digit of a loop counter: `(counter / unit) % extent`, with the extent of its [`Axis`].
#[derive(Clone, Copy, Debug)]
pub struct Digit {
    pub at: usize,
    pub unit: i64,
}

/// An axis that all nests of a kernel can be cut along.
#[derive(Clone, Debug)]
pub struct Axis {
    pub extent: i64,
    /// Where each nest has it.
    pub digits: SmallVec<[Digit; 4]>,
}

impl Axis {
    /// Each loop of a lone nest but the one that it reduces.
    pub fn all_of(nest: &Nest) -> Vec<Self> {
        let loops =
            nest.space.extents.iter().enumerate().filter(|&(at, _)| Some(at) != nest.space.fold);
        loops
            .map(|(at, &extent)| Self {
                extent,
                digits: smallvec::smallvec![Digit { at, unit: 1 }],
            })
            .collect()
    }

    /// How far `position`, an index in nest number `nest`, moves with one step along the axis.
    pub fn stride(&self, nest: usize, position: &Affine) -> i64 {
        position.strides[self.digits[nest].at] * self.digits[nest].unit
    }
}

pub struct Kernel {
    /// The last to run comes first.
    pub nests: Vec<Nest>,
    pub axes: Vec<Axis>,
    /// The materialised values that live for one tile.
    pub scratch: Vec<BufferId>,
}

/// The kernels, in the order in which they run.
pub fn group(flow: &Flow, passes: Vec<Pass>) -> Vec<Kernel> {
    #[derive(Clone, Copy, PartialEq)]
    enum Readers {
        None,
        Kernel(usize),
        Several,
    }
    let mut readers = vec![Readers::None; flow.buffers.len()];
    flow.checks.iter().for_each(|check| readers[check.buffer] = Readers::Several);
    // Kernels are numbered from the last to run, so this is the first one that writes each port.
    let mut overwritten_by = vec![0; flow.buffers.len()];
    let mut kernels: Vec<Kernel> = Vec::new();

    for mut pass in passes.into_iter().rev() {
        pass.nests.reverse();
        let consumer = pass.temporary.and_then(|buffer| match readers[buffer] {
            Readers::Kernel(number) => Some((number, buffer)),
            _ => None,
        });
        let joined = consumer
            .filter(|&(number, _)| {
                pass.accesses().all(|access| overwritten_by[access.buffer] <= number)
            })
            .and_then(|(number, buffer)| {
                Some((number, buffer, kernels[number].axes_with(&pass, buffer, flow)?))
            });
        let number = joined.as_ref().map_or(kernels.len(), |(number, ..)| *number);
        for access in pass.accesses() {
            let known = &mut readers[access.buffer];
            match (access.is_store, *known) {
                (true, _) => overwritten_by[access.buffer] = number,
                (false, Readers::None) => *known = Readers::Kernel(number),
                (false, other) if other != Readers::Kernel(number) => *known = Readers::Several,
                (false, _) => {}
            }
        }
        match joined {
            Some((_, buffer, axes)) => {
                kernels[number].nests.extend(pass.nests);
                kernels[number].axes = axes;
                kernels[number].scratch.push(buffer);
            }
            None => kernels.push(Kernel::new(pass, &flow.buffers)),
        }
    }
    kernels.reverse();
    kernels
}

impl Kernel {
    fn new(pass: Pass, buffers: &[Buffer]) -> Self {
        let link = |nest: &'_ Nest| {
            if pass.temporary.is_some() {
                nest.store().position.clone()
            } else {
                nest.space.index.clone()
            }
        };
        let mut axes =
            if pass.nests.len() > MOST_NESTS { Vec::new() } else { Axis::all_of(&pass.nests[0]) };
        for nest in &pass.nests[1..] {
            axes = extend(&axes, (0, &link(&pass.nests[0])), nest, &link(nest));
        }
        if pass.nests.len() > 1 {
            let nests: Vec<_> = pass.nests.iter().collect();
            axes.retain(|axis| keeps_tiles_apart(axis, &nests, buffers));
        }
        Self { nests: pass.nests, axes, scratch: Vec::new() }
    }

    /// The axes that are left if the `pass` that produces `buffer` joins, if that is a gain.
    fn axes_with(&self, pass: &Pass, buffer: BufferId, flow: &Flow) -> Option<Vec<Axis>> {
        let buffers = &flow.buffers;
        let nests: Vec<_> = self.nests.iter().chain(&pass.nests).collect();
        if nests.len() > MOST_NESTS {
            return None;
        }
        let read = self.nests.iter().enumerate().find_map(|(number, nest)| {
            nest.accesses
                .iter()
                .find(|access| access.buffer == buffer)
                .map(|access| (number, &access.position))
        })?;
        let mut axes = self.axes.clone();
        for nest in &pass.nests {
            axes = extend(&axes, read, nest, &nest.store().position);
        }
        axes.retain(|axis| keeps_tiles_apart(axis, &nests, buffers));

        let rows = |axes: &[Axis]| axes.iter().map(|axis| axis.extent).product::<i64>();
        let row_bytes =
            nests.iter().map(|nest| nest.bytes(buffers)).fold(0.0, f64::max) / rows(&axes) as f64;
        let costs_nothing =
            rows(&axes) > 1 && rows(&axes) == rows(&self.axes) && !self.scratch.is_empty();
        (row_bytes <= flow.machine.largest_row_bytes() || costs_nothing).then_some(axes)
    }
}

/// The parts of `axes` that `nest` has too. The two indices say which elements correspond: `known`
/// in one of the nests that have the axes, and `own` in the new one.
fn extend(
    axes: &[Axis],
    (number, known): (usize, &Affine),
    nest: &Nest,
    own: &Affine,
) -> Vec<Axis> {
    let mut parts = Vec::new();
    for axis in axes {
        let stride = axis.stride(number, known);
        for (at, (&own_stride, &own_extent)) in
            own.strides.iter().zip(&nest.space.extents).enumerate()
        {
            let (end, own_end) = (stride * axis.extent, own_stride * own_extent);
            let (low, high) = (stride.max(own_stride), end.min(own_end));
            let divisions =
                [(low, stride), (low, own_stride), (high, low), (end, high), (own_end, high)];
            if stride > 0
                && own_stride > 0
                && low < high
                && divisions.iter().all(|(whole, part)| whole % part == 0)
            {
                let digits = axis
                    .digits
                    .iter()
                    .map(|digit| Digit { unit: digit.unit * (low / stride), ..*digit });
                parts.push(Axis {
                    extent: high / low,
                    digits: digits.chain([Digit { at, unit: low / own_stride }]).collect(),
                });
            }
        }
    }
    parts
}

/// Whether, in each buffer that the nests both write and read, the position of an element tells
/// its index on `axis`, and every access agrees on it. Two tiles then share no element.
fn keeps_tiles_apart(axis: &Axis, nests: &[&Nest], buffers: &[Buffer]) -> bool {
    let all = || {
        nests.iter().enumerate().flat_map(|(number, nest)| {
            nest.accesses.iter().map(move |access| (number, *nest, access))
        })
    };
    all().filter(|(.., access)| access.is_store).all(|(writer, _, store)| {
        let sharers = || all().filter(|(.., access)| access.buffer == store.buffer);
        if sharers().all(|(.., access)| access.is_store) {
            return true;
        }
        let base = match buffers[store.buffer].home {
            Home::Port(_) => sharers()
                .map(|(_, nest, access)| access.position.range(&nest.space.extents).0)
                .min()
                .unwrap_or(0),
            _ => 0,
        };
        let stride = axis.stride(writer, &store.position);
        sharers().all(|(number, nest, access)| {
            if stride == 0
                || access.reach.is_some()
                || axis.stride(number, &access.position) != stride
            {
                return false;
            }
            // What is left without the digit must neither reach into it nor borrow from it.
            let Digit { at, unit } = axis.digits[number];
            let mut extents = nest.space.extents.clone();
            extents[at] = unit;
            let mut rest = access.position.clone();
            rest.offset += (stride * (axis.extent - 1)).min(0) - base;
            let (low, high) = rest.reduced(stride.abs() * axis.extent).range(&extents);
            low >= 0 && high < stride.abs()
        })
    })
}
