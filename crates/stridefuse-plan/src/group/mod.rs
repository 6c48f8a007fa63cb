//! Gathers passes into kernels that run tile by tile.
//!
//! A pass joins a kernel when both can be cut along the same axes, and that spares a trip to memory:
//!
//! | The pass | Gains |
//! |---|---|
//! | Computes what the kernel reads | Its result is scratch, one tile large, unless a later kernel reads it too |
//! | Reads what the kernel reads | The tile is fetched once |
//!
//! That is how a reduction, the row before it and the row after it run while the row is in cache.

mod axes;
mod join;
mod products;
mod tiles;

pub use axes::SharedAxis;
pub use tiles::Tiling;

use crate::flow::{Flow, Kind};
use crate::fuse::{Draft, Pass};
use crate::plan::{Buffer, BufferId, Home, Reason};
use crate::tuning::{CHEAPER_THAN_MEMORY, HUGE_BYTES, LINE_BYTES, MOST_NESTS};
use axes::{Side, common, keeps_tiles_apart};
use join::{Link, joint_axes};
use stridefuse_lanes::Machine;
use tiles::most_tiles;

pub struct Kernel {
    /// In the order in which they run on each tile.
    pub drafts: Vec<Draft>,
    pub axes: Vec<SharedAxis>,
    /// The materialised values that live for one tile.
    pub scratch: Vec<BufferId>,
}

/// The first and the last to run of the kernels that read a buffer. Kernels are made from the last
/// to run, so the first has the higher number.
#[derive(Clone, Copy)]
struct Readers {
    first: usize,
    /// The next to run after the first, or else the first.
    second: usize,
    last: usize,
}

impl Readers {
    fn only(kernel: usize) -> Self {
        Self { first: kernel, second: kernel, last: kernel }
    }

    fn with(self, kernel: usize) -> Self {
        let second = if kernel > self.first { self.first } else { self.second };
        Self { first: self.first.max(kernel), second, last: self.last.min(kernel) }
    }
}

/// The kernels, in the order in which they run.
pub fn group(flow: &Flow, passes: Vec<Pass>) -> Vec<Kernel> {
    let mut readers: Vec<Option<Readers>> = vec![None; flow.buffers.len()];
    let mut is_checked = vec![false; flow.buffers.len()];
    flow.checks.iter().for_each(|check| is_checked[check.buffer] = true);
    // The first kernel to run that writes each buffer.
    let mut written_by = vec![0; flow.buffers.len()];
    let mut kernels: Vec<Kernel> = Vec::new();

    for pass in passes.into_iter().rev() {
        // A pass must run before its result is read, and before what it reads is overwritten.
        let consumers = pass.temporary.and_then(|buffer| readers[buffer]);
        let overwriters = pass.regions().map(|region| written_by[region.buffer]);
        let latest = overwriters.chain(consumers.map(|readers| readers.first)).max().unwrap_or(0);
        let stays_alone = pass.updates || pass.temporary.is_some_and(|buffer| is_checked[buffer]);
        let mut links =
            if stays_alone { Vec::new() } else { links(&pass, &readers, &flow.buffers) };
        links.retain(|link| link.kernel >= latest);

        let temporary = pass.temporary;
        let mut alone = Kernel::new(pass, &flow.buffers);
        let joined = links.iter().find_map(|link| {
            Some((link.kernel, joint_axes(&alone, &kernels[link.kernel], link, flow)?))
        });
        if joined.is_none() && !stays_alone {
            kernels.extend(alone.take_border(flow));
        }
        let number = joined.as_ref().map_or(kernels.len(), |(number, _)| *number);
        for region in alone.drafts.iter().flat_map(|draft| &draft.regions) {
            if region.is_store {
                written_by[region.buffer] = number;
            } else {
                let known = readers[region.buffer].get_or_insert(Readers::only(number));
                *known = known.with(number);
            }
        }
        match joined {
            Some((_, axes)) => {
                let kernel = &mut kernels[number];
                kernel.drafts.splice(..0, alone.drafts);
                kernel.axes = axes;
                let ends_here = consumers.is_some_and(|readers| readers.last == number);
                kernel.scratch.extend(
                    temporary.filter(|&id| ends_here && flow.buffers[id].home == Home::Temporaries),
                );
            }
            None => kernels.push(alone),
        }
    }
    kernels.reverse();
    kernels
}

/// The few most promising links of a pass, the best first.
fn links(pass: &Pass, readers: &[Option<Readers>], buffers: &[Buffer]) -> Vec<Link> {
    const MOST: usize = 3;
    let mut links: Vec<Link> = Vec::new();
    for draft in &pass.drafts {
        for region in draft.regions.iter().filter(|region| !region.is_indexed) {
            let buffer = region.buffer;
            let feeds = Some(region.buffer) == pass.temporary;
            let spared_bytes = if feeds {
                2.0 * buffers[buffer].bytes() as f64
            } else {
                draft.footprint(region, buffers)
            };
            let counts =
                feeds || spared_bytes > LINE_BYTES as f64 || buffers[buffer].reason.is_some();
            let Some(readers) = readers[buffer].filter(|_| counts) else { continue };
            add_link(&mut links, Link { kernel: readers.first, buffer, feeds, spared_bytes });
            // A long reduction is two passes, for its whole blocks and for the rest. So its like is the second reader.
            if !feeds && draft.space.fold.is_some() {
                add_link(&mut links, Link { kernel: readers.second, buffer, feeds, spared_bytes });
            }
        }
    }
    links.sort_by(|a, b| b.spared_bytes.total_cmp(&a.spared_bytes));
    links.truncate(MOST);
    links
}

/// Keeps one link for each kernel.
fn add_link(links: &mut Vec<Link>, new: Link) {
    let Some(known) = links.iter_mut().find(|link| link.kernel == new.kernel) else {
        return links.push(new);
    };
    // What it feeds can become scratch, so that buffer has the say among those of one kernel.
    if new.feeds || !known.feeds && new.spared_bytes > known.spared_bytes {
        known.buffer = new.buffer;
        known.feeds = new.feeds;
    }
    known.spared_bytes = known.spared_bytes.max(new.spared_bytes);
}

impl Kernel {
    fn new(pass: Pass, buffers: &[Buffer]) -> Self {
        // What all pieces of the pass count their elements by.
        let index_of = |draft: &'_ Draft| {
            if pass.temporary.is_some() {
                draft.store().position.clone()
            } else {
                draft.space.index.clone()
            }
        };
        let drafts = &pass.drafts;
        let mut axes =
            if drafts.len() > MOST_NESTS { Vec::new() } else { SharedAxis::all_of(&drafts[0]) };
        for draft in &drafts[1..] {
            let so_far = Side { axes: &axes, draft: 0, index: &index_of(&drafts[0]) };
            let next = Side { axes: &SharedAxis::all_of(draft), draft: 0, index: &index_of(draft) };
            axes = common(so_far, next);
        }
        if drafts.len() > 1 {
            let drafts = Vec::from_iter(drafts);
            axes.retain(|axis| keeps_tiles_apart(axis, &drafts, buffers));
        }
        // A part of a row would be dealt to parts of cache lines.
        if let Some(Reason::Dealt(row)) = pass.temporary.and_then(|id| buffers[id].reason) {
            axes.retain(|axis| axis.stride(0, &drafts[0].store().position) >= row as i64);
        }
        Self { drafts: pass.drafts, axes, scratch: Vec::new() }
    }

    /// If it pads the result of a product, this makes a kernel of the drafts that only write the padding. They have no
    /// axis in common with the middle, which without them can run in the product's tiles.
    fn take_border(&mut self, flow: &Flow) -> Option<Self> {
        let kind_of =
            |buffer: BufferId| flow.buffers[buffer].prim.map(|prim| &flow.prims[prim].kind);
        let only_writes = |draft: &Draft| draft.regions.iter().all(|region| region.is_store);
        let mut others = self.drafts.iter().filter(|draft| !only_writes(draft));
        let middle = others.next().filter(|_| others.next().is_none() && self.drafts.len() > 1)?;
        let pads = kind_of(middle.store().buffer).is_some_and(|kind| !kind.has_own_loops());
        let reads_a_product = middle
            .regions
            .iter()
            .any(|region| matches!(kind_of(region.buffer), Some(Kind::Product(..))));
        if !pads || !reads_a_product {
            return None;
        }
        let border = self.drafts.extract_if(.., |draft| only_writes(draft)).collect();
        self.axes = SharedAxis::all_of(&self.drafts[0]);
        Some(Self { drafts: border, axes: Vec::new(), scratch: Vec::new() })
    }

    /// The bytes that its heaviest draft moves. The others mostly pass over the same.
    pub fn bytes(&self, buffers: &[Buffer]) -> f64 {
        self.drafts.iter().map(|draft| draft.bytes(buffers)).fold(0.0, f64::max)
    }

    /// Roughly how long it takes on one thread.
    pub fn nanoseconds(&self, buffers: &[Buffer], machine: &Machine) -> f64 {
        self.drafts.iter().map(|draft| draft.nanoseconds(buffers, machine)).sum()
    }

    fn most_tiles(&self, buffers: &[Buffer]) -> f64 {
        if self.axes.is_empty() && self.scratch.is_empty() {
            // Each draft is then cut on its own.
            let alone = |draft| most_tiles([draft], &SharedAxis::all_of(draft), buffers);
            return self.drafts.iter().map(alone).fold(1.0, f64::max);
        }
        most_tiles(&self.drafts, &self.axes, buffers)
    }
}

/// The fewest elements of a huge temporary that need not exist, if there is one.
pub fn needless_temporary(flow: &Flow, kernels: &[Kernel]) -> Option<i64> {
    let needless = |kernel: &Kernel, id: BufferId| {
        let buffer = &flow.buffers[id];
        let is_by_choice = matches!(buffer.reason?, Reason::Shared | Reason::Table);
        let prim = buffer.prim.filter(|_| is_by_choice)?;
        let is_cheap = buffer.bytes() > HUGE_BYTES
            && flow.prims[prim].cost < CHEAPER_THAN_MEMORY
            && !flow.reads_many_arrays(prim);
        let tiles = || kernel.most_tiles(&flow.buffers);
        let is_held =
            || !kernel.scratch.contains(&id) || buffer.bytes() as f64 / tiles() > HUGE_BYTES as f64;
        ((is_cheap || flow.outgrows_the_tensors(buffer.bytes())) && is_held()).then_some(buffer.len)
    };
    let each = kernels
        .iter()
        .flat_map(|kernel| kernel.drafts.iter().map(move |draft| (kernel, draft.store().buffer)));
    each.filter_map(|(kernel, buffer)| needless(kernel, buffer)).min()
}
