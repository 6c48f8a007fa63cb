//! Gathers passes into kernels that run tile by tile.
//!
//! A pass joins the kernel of its consumers when both can be cut along the same axes, so that a
//! tile of the consumer needs only that tile of the producer. The producer's result then never
//! exists as a whole: it is scratch, one tile large. That is how a reduction, the row before it and
//! the row after it run while the row is in cache.

use crate::affine::Affine;
use crate::flow::Flow;
use crate::fuse::{Draft, Pass};
use crate::plan::{Buffer, BufferId, Home};
use crate::tuning::MOST_NESTS;
use smallvec::SmallVec;

/// A digit of a loop counter: `(counter / unit) % extent`, with the extent of its [`SharedAxis`].
#[derive(Clone, Copy, Debug)]
pub struct Digit {
    pub at: usize,
    pub unit: i64,
}

/// An axis that all drafts of a kernel can be cut along.
#[derive(Clone, Debug)]
pub struct SharedAxis {
    pub extent: i64,
    /// Where each draft has it.
    pub digits: SmallVec<[Digit; 4]>,
}

impl SharedAxis {
    /// Each loop of a lone draft but the one that it reduces.
    pub fn all_of(draft: &Draft) -> Vec<Self> {
        let loops =
            draft.space.extents.iter().enumerate().filter(|&(at, _)| Some(at) != draft.space.fold);
        loops
            .map(|(at, &extent)| Self {
                extent,
                digits: smallvec::smallvec![Digit { at, unit: 1 }],
            })
            .collect()
    }

    /// How far `position`, an index in draft number `draft`, moves with one step along the axis.
    pub fn stride(&self, draft: usize, position: &Affine) -> i64 {
        position.strides[self.digits[draft].at] * self.digits[draft].unit
    }
}

pub struct Kernel {
    /// The last to run comes first.
    pub drafts: Vec<Draft>,
    pub axes: Vec<SharedAxis>,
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
        pass.drafts.reverse();
        let consumer = pass.temporary.and_then(|buffer| match readers[buffer] {
            Readers::Kernel(number) => Some((number, buffer)),
            _ => None,
        });
        let joined = consumer
            .filter(|&(number, _)| {
                pass.regions().all(|access| overwritten_by[access.buffer] <= number)
            })
            .and_then(|(number, buffer)| {
                Some((number, buffer, kernels[number].axes_with(&pass, buffer, flow)?))
            });
        let number = joined.as_ref().map_or(kernels.len(), |(number, ..)| *number);
        for access in pass.regions() {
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
                kernels[number].drafts.extend(pass.drafts);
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
        let link = |draft: &'_ Draft| {
            if pass.temporary.is_some() {
                draft.store().position.clone()
            } else {
                draft.space.index.clone()
            }
        };
        let mut axes = if pass.drafts.len() > MOST_NESTS {
            Vec::new()
        } else {
            SharedAxis::all_of(&pass.drafts[0])
        };
        for draft in &pass.drafts[1..] {
            axes = extend(&axes, (0, &link(&pass.drafts[0])), draft, &link(draft));
        }
        if pass.drafts.len() > 1 {
            let drafts: Vec<_> = pass.drafts.iter().collect();
            axes.retain(|axis| keeps_tiles_apart(axis, &drafts, buffers));
        }
        Self { drafts: pass.drafts, axes, scratch: Vec::new() }
    }

    /// The axes that are left if the `pass` that produces `buffer` joins, if that is a gain.
    fn axes_with(&self, pass: &Pass, buffer: BufferId, flow: &Flow) -> Option<Vec<SharedAxis>> {
        let buffers = &flow.buffers;
        let drafts: Vec<_> = self.drafts.iter().chain(&pass.drafts).collect();
        if drafts.len() > MOST_NESTS {
            return None;
        }
        let read = self.drafts.iter().enumerate().find_map(|(number, draft)| {
            draft
                .regions
                .iter()
                .find(|access| access.buffer == buffer)
                .map(|access| (number, &access.position))
        })?;
        let mut axes = self.axes.clone();
        for draft in &pass.drafts {
            axes = extend(&axes, read, draft, &draft.store().position);
        }
        axes.retain(|axis| keeps_tiles_apart(axis, &drafts, buffers));

        let rows = |axes: &[SharedAxis]| axes.iter().map(|axis| axis.extent).product::<i64>();
        let row_bytes = drafts.iter().map(|draft| draft.bytes(buffers)).fold(0.0, f64::max)
            / rows(&axes) as f64;
        let costs_nothing =
            rows(&axes) > 1 && rows(&axes) == rows(&self.axes) && !self.scratch.is_empty();
        (row_bytes <= flow.machine.largest_row_bytes() || costs_nothing).then_some(axes)
    }
}

/// The parts of `axes` that `draft` has too. The two indices say which elements correspond: `known`
/// in one of the drafts that have the axes, and `own` in the new one.
fn extend(
    axes: &[SharedAxis],
    (number, known): (usize, &Affine),
    draft: &Draft,
    own: &Affine,
) -> Vec<SharedAxis> {
    let mut parts = Vec::new();
    for axis in axes {
        let stride = axis.stride(number, known);
        for (at, (&own_stride, &own_extent)) in
            own.strides.iter().zip(&draft.space.extents).enumerate()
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
                parts.push(SharedAxis {
                    extent: high / low,
                    digits: digits.chain([Digit { at, unit: low / own_stride }]).collect(),
                });
            }
        }
    }
    parts
}

/// Whether, in each buffer that the drafts both write and read, the position of an element tells
/// its index on `axis`, and every access agrees on it. Two tiles then share no element.
fn keeps_tiles_apart(axis: &SharedAxis, drafts: &[&Draft], buffers: &[Buffer]) -> bool {
    let all = || {
        drafts.iter().enumerate().flat_map(|(number, draft)| {
            draft.regions.iter().map(move |access| (number, *draft, access))
        })
    };
    all().filter(|(.., access)| access.is_store).all(|(writer, _, store)| {
        let sharers = || all().filter(|(.., access)| access.buffer == store.buffer);
        if sharers().all(|(.., access)| access.is_store) {
            return true;
        }
        let base = match buffers[store.buffer].home {
            Home::Port(_) => sharers()
                .map(|(_, draft, access)| access.position.range(&draft.space.extents).0)
                .min()
                .unwrap_or(0),
            _ => 0,
        };
        let stride = axis.stride(writer, &store.position);
        sharers().all(|(number, draft, access)| {
            if stride == 0
                || access.reach.is_some()
                || axis.stride(number, &access.position) != stride
            {
                return false;
            }
            // What is left without the digit must neither reach into it nor borrow from it.
            let Digit { at, unit } = axis.digits[number];
            let mut extents = draft.space.extents.clone();
            extents[at] = unit;
            let mut rest = access.position.clone();
            rest.offset += (stride * (axis.extent - 1)).min(0) - base;
            let (low, high) = rest.reduced(stride.abs() * axis.extent).range(&extents);
            low >= 0 && high < stride.abs()
        })
    })
}
