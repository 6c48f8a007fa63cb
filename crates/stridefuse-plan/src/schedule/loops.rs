//! Orders and merges the loops of one nest, and classifies its accesses.

use crate::affine::Affine;
use crate::body::{Slot, Term};
use crate::fuse::{Draft, Region};
use crate::group::SharedAxis;
use crate::plan::{Buffer, Home, Loop, Nest, Pointer};
use crate::tuning::SHORTEST_VECTOR_LOOP;
use smallvec::SmallVec;
use stridefuse_lanes::Class;

/// One number for each access.
type PerAccess = SmallVec<[i64; 8]>;

#[derive(Clone)]
struct Level {
    extent: i64,
    /// The tile axis whose length multiplies the extent, and the length of its full tiles.
    tile: Option<(usize, i64)>,
    is_fold: bool,
    strides: PerAccess,
}

impl Level {
    fn scaled(&self, factor: i64, extent: i64) -> Self {
        Self {
            extent,
            strides: self.strides.iter().map(|stride| stride * factor).collect(),
            ..*self
        }
    }

    fn length(&self) -> i64 {
        self.extent * self.tile.map_or(1, |(_, tile)| tile)
    }
}

/// A nest's loops within one tile. Distances are in elements.
pub struct Loops {
    levels: Vec<Level>,
    offsets: PerAccess,
    /// For each tile axis.
    tile_strides: SmallVec<[PerAccess; 3]>,
}

/// The access whose memory order the loops follow: the store, or in a reduction what it reads.
pub fn lead(nest: &Draft, buffers: &[Buffer]) -> usize {
    if nest.space.fold.is_none() {
        return nest.body.stores[0].0.access;
    }
    let footprint = |access: usize| nest.footprint(&nest.regions[access], buffers);
    (0..nest.regions.len())
        .rev()
        .max_by(|&a, &b| footprint(a).total_cmp(&footprint(b)))
        .unwrap_or(0)
}

/// A lone nest with its lead running forward, and as few loops as will do.
pub fn simplify(mut nest: Draft, buffers: &[Buffer]) -> Draft {
    let lead = lead(&nest, buffers);
    let mut loops = Loops::new(&nest, 0, &[]);
    for level in loops.levels.iter_mut().filter(|level| !level.is_fold && level.strides[lead] < 0) {
        loops
            .offsets
            .iter_mut()
            .zip(&level.strides)
            .for_each(|(offset, stride)| *offset += stride * (level.extent - 1));
        *level = level.scaled(-1, level.extent);
    }
    loops.sort_and_merge(lead);
    nest.space.extents = loops.levels.iter().map(|level| level.extent).collect();
    nest.space.fold = loops.levels.iter().position(|level| level.is_fold);
    for (number, access) in nest.regions.iter_mut().enumerate() {
        let strides = loops.levels.iter().map(|level| level.strides[number]).collect();
        access.position = Affine { offset: loops.offsets[number], strides };
    }
    nest
}

impl Loops {
    /// The loops of `nest`, which is number `number` of its kernel, within a tile of these `tilings`.
    pub fn new(nest: &Draft, number: usize, tilings: &[(SharedAxis, i64)]) -> Self {
        let per_access = |of: &dyn Fn(&Affine) -> i64| {
            nest.regions.iter().map(|access| of(&access.position)).collect()
        };
        let mut levels = Vec::with_capacity(nest.space.extents.len() + 2);
        for (at, &extent) in nest.space.extents.iter().enumerate() {
            let strides = per_access(&|position| position.strides[at]);
            let whole = Level { extent, tile: None, is_fold: nest.space.fold == Some(at), strides };
            let mut own: SmallVec<[_; 3]> = tilings
                .iter()
                .enumerate()
                .filter(|(_, (axis, _))| axis.digits[number].at == at)
                .collect();
            own.sort_by_key(|(_, (axis, _))| axis.digits[number].unit);
            let mut done = 1;
            for (tiling, (axis, tile)) in own {
                let unit = axis.digits[number].unit;
                levels.push(whole.scaled(done, unit / done));
                levels.push(Level { tile: Some((tiling, *tile)), ..whole.scaled(unit, 1) });
                done = unit * axis.extent;
            }
            levels.push(whole.scaled(done, extent / done));
        }
        levels.retain(|level| level.length() > 1);
        let tile_strides = tilings
            .iter()
            .map(|(axis, _)| per_access(&|position| axis.stride(number, position)))
            .collect();
        Self { levels, offsets: per_access(&|position| position.offset), tile_strides }
    }

    /// Points `access` at a buffer that holds one tile, where `shrink` says where a position goes.
    pub fn move_to_scratch(&mut self, access: usize, shrink: impl Fn(i64) -> i64) {
        self.offsets[access] = shrink(self.offsets[access]);
        self.levels
            .iter_mut()
            .for_each(|level| level.strides[access] = shrink(level.strides[access]));
        self.tile_strides.iter_mut().for_each(|strides| strides[access] = 0);
    }

    /// Puts the loops in the memory order of `lead`, innermost first, and merges those that follow
    /// on from each other in every access.
    fn sort_and_merge(&mut self, lead: usize) {
        self.levels.sort_by_key(|level| level.strides[lead].unsigned_abs().wrapping_sub(1));
        self.levels.dedup_by(|outer, inner| {
            let follows = inner
                .strides
                .iter()
                .zip(&outer.strides)
                .all(|(step, next)| step * inner.extent == *next);
            let merges = follows && inner.tile.is_none() && !inner.is_fold && !outer.is_fold;
            if merges {
                (inner.extent, inner.tile) = (inner.extent * outer.extent, outer.tile);
            }
            merges
        });
    }

    /// Moves the loop to vectorize to the front.
    fn choose_vector_loop(&mut self, nest: &Draft) {
        // Every lane of a store needs an element of its own, and a fold runs along its own loop.
        let fits = |level: &Level| level.is_fold == nest.body.fold.is_some();
        let long = self
            .levels
            .iter()
            .position(|level| fits(level) && level.length() >= SHORTEST_VECTOR_LOOP as i64);
        match long.or_else(|| self.levels.iter().position(fits)) {
            Some(chosen) => self.levels[..=chosen].rotate_right(1),
            None => {
                // One element, with the classes that a longer row would most likely have.
                let stride =
                    |access: &Region| i64::from(!(access.is_store && nest.body.fold.is_some()));
                let strides = nest.regions.iter().map(stride).collect();
                self.levels.insert(0, Level { extent: 1, tile: None, is_fold: false, strides });
            }
        }
    }

    /// The scheduled nest.
    pub fn finish(mut self, nest: Draft, buffers: &[Buffer]) -> Nest {
        self.sort_and_merge(lead(&nest, buffers));
        self.choose_vector_loop(&nest);
        let Draft { regions: accesses, mut body, nodes, .. } = nest;

        // An access with stride 2 and its neighbour one element on become the parts of one.
        let step = |access: usize| self.levels[0].strides[access];
        let mut first_part: SmallVec<[Option<usize>; 8]> =
            SmallVec::from_elem(None, accesses.len());
        let candidates = || {
            (0..accesses.len())
                .filter(|&access| step(access) == 2 && accesses[access].reach.is_none())
        };
        let mut is_paired: SmallVec<[bool; 8]> = SmallVec::from_elem(false, accesses.len());
        for first in
            candidates().filter(|&access| buffers[accesses[access].buffer].home != Home::Nowhere)
        {
            let mut next = accesses[first].clone();
            next.position.offset += 1;
            let second = candidates().find(|&other| accesses[other] == next);
            if let Some(second) = second.filter(|&second| !is_paired[first] && !is_paired[second]) {
                (is_paired[first], is_paired[second], first_part[second]) =
                    (true, true, Some(first));
            }
        }

        let mut pointers = Vec::with_capacity(accesses.len());
        let mut renumbered: SmallVec<[usize; 8]> = SmallVec::new();
        for (number, access) in accesses.iter().enumerate() {
            renumbered.push(pointers.len());
            if first_part[number].is_some() {
                continue;
            }
            let buffer = &buffers[access.buffer];
            let class = match step(number) {
                _ if is_paired[number] => Class::Paired,
                1 => Class::Unit,
                0 if !access.is_store || body.fold.is_some() => Class::Splat,
                _ if buffer.home == Home::Nowhere => Class::Strided,
                -1 => Class::Reversed,
                2 if !access.is_store => Class::EveryOther,
                _ => Class::Strided,
            };
            body.accesses.push((buffer.dtype, class));
            let bytes = |elements: i64| elements as isize * buffer.dtype.size() as isize;
            pointers.push(Pointer {
                buffer: access.buffer,
                home: buffer.home,
                offset: (buffer.start as isize).saturating_add(bytes(self.offsets[number])),
                strides: self.levels.iter().map(|level| bytes(level.strides[number])).collect(),
                tile_strides: self
                    .tile_strides
                    .iter()
                    .map(|strides| bytes(strides[number]))
                    .collect(),
                reach: bytes(access.reach.unwrap_or(0)),
            });
        }

        let renumber = |slot: &mut Slot| {
            let first = first_part[slot.access];
            (slot.access, slot.part) =
                (renumbered[first.unwrap_or(slot.access)], first.is_some().into());
        };
        body.stores.iter_mut().for_each(|(slot, _)| renumber(slot));
        for (term, _) in &mut body.terms {
            match term {
                Term::Load(slot) => renumber(slot),
                Term::Counter(access) => *access = renumbered[*access],
                Term::Constant(_) | Term::Calc(..) => {}
            }
        }
        let loops = self.levels.iter().map(|level| Loop {
            extent: level.extent as usize,
            axis: level.tile.map(|(axis, _)| axis),
        });
        Nest { loops: loops.collect(), pointers, body, hints: 0, nodes }
    }
}
