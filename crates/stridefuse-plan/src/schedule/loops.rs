//! A draft's loops within one tile, ordered and merged. Distances are in elements.

use crate::affine::{Affine, PerLoop};
use crate::fuse::{Draft, Region};
use crate::group::Tiling;
use crate::plan::{Buffer, BufferId, Loop, Nest, Pointer, Work};
use smallvec::SmallVec;
use stridefuse_ir::NodeId;

/// One loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub extent: i64,
    /// The tile whose length multiplies the extent.
    pub tile: Option<Tile>,
    /// Whether a reduction runs along it.
    pub is_fold: bool,
}

/// A full tile of one of the sweep's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub axis: usize,
    pub length: i64,
}

impl Level {
    /// One that only stands in for a loop that its nest must have.
    pub const SINGLE: Self = Self { extent: 1, tile: None, is_fold: false };

    pub fn to_loop(self) -> Loop {
        Loop { extent: self.extent as usize, axis: self.tile.map(|tile| tile.axis) }
    }

    /// The iterations in a full tile.
    pub fn length(&self) -> i64 {
        self.extent * self.tile.map_or(1, |tile| tile.length)
    }
}

/// How a region moves through its buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Walk {
    pub buffer: BufferId,
    pub is_store: bool,
    pub is_indexed: bool,
    pub offset: i64,
    /// For each level.
    pub strides: PerLoop,
    /// For each tile axis.
    pub tile_strides: SmallVec<[i64; 3]>,
}

impl Walk {
    /// Whether it has whole vectors along this level.
    pub fn is_plain(&self, at: usize) -> bool {
        self.strides[at].abs() <= 1
    }

    /// Whether it stores where indices say.
    pub fn scatters(&self) -> bool {
        self.is_store && self.is_indexed
    }

    /// The same in bytes, for the levels from `first_level` on.
    pub fn to_pointer(&self, first_level: usize, buffers: &[Buffer]) -> Pointer {
        let buffer = &buffers[self.buffer];
        let bytes = |&elements: &i64| elements as isize * buffer.dtype.size() as isize;
        Pointer {
            buffer: self.buffer,
            home: buffer.home,
            dtype: buffer.dtype,
            offset: (buffer.start as isize).saturating_add(bytes(&self.offset)),
            strides: self.strides[first_level..].iter().map(bytes).collect(),
            tile_strides: self.tile_strides.iter().map(bytes).collect(),
            is_indexed: self.is_indexed,
        }
    }
}

#[derive(Clone)]
pub struct Loops {
    /// The innermost is first.
    pub levels: SmallVec<[Level; 6]>,
    /// One for each region.
    pub walks: Vec<Walk>,
    /// The walk whose memory order the levels follow.
    pub lead: usize,
}

/// A lone draft with its lead running forward, and as few loops as will do, the innermost first.
pub fn simplify(mut draft: Draft, buffers: &[Buffer]) -> Draft {
    let mut loops = Loops::new(&draft, 0, &[], buffers);
    for (at, level) in loops.levels.iter().enumerate() {
        if !level.is_fold && loops.walks[loops.lead].strides[at] < 0 {
            for walk in &mut loops.walks {
                walk.offset += walk.strides[at] * (level.extent - 1);
                walk.strides[at] *= -1;
            }
        }
    }
    loops.sort_and_merge();
    draft.space.extents = loops.levels.iter().map(|level| level.extent).collect();
    draft.space.fold = loops.levels.iter().position(|level| level.is_fold);
    for (region, walk) in draft.regions.iter_mut().zip(loops.walks) {
        region.position = Affine { offset: walk.offset, strides: walk.strides };
    }
    draft
}

/// A level as a digit of one of the draft's loops.
struct Digit {
    level: Level,
    /// The draft's loop.
    at: usize,
    /// The iterations of that loop in one of the level.
    unit: i64,
}

impl Loops {
    /// The loops of `draft`, which is number `number` of its kernel, within one tile.
    ///
    /// A loop of 6,000 that has a tiled axis of 20 at a unit of 100 becomes three levels: 100, the
    /// tile, and 3.
    pub fn new(draft: &Draft, number: usize, tilings: &[Tiling], buffers: &[Buffer]) -> Self {
        let mut digits = SmallVec::<[Digit; 6]>::new();
        let place_of = |axis: usize| tilings[axis].axis.digits[number];
        for (at, &extent) in draft.space.extents.iter().enumerate() {
            let is_fold = draft.space.fold == Some(at);
            let mut add = |extent, tile, unit| {
                digits.push(Digit { level: Level { extent, tile, is_fold }, at, unit });
            };
            let mut tiled: SmallVec<[usize; 3]> =
                (0..tilings.len()).filter(|&axis| place_of(axis).at == at).collect();
            tiled.sort_by_key(|&axis| place_of(axis).unit);
            let mut covered = 1;
            for axis in tiled {
                let unit = place_of(axis).unit;
                add(unit / covered, None, covered);
                add(1, Some(Tile { axis, length: tilings[axis].length }), unit);
                covered = unit * tilings[axis].axis.extent;
            }
            add(extent / covered, None, covered);
        }
        digits.retain(|digit| digit.level.length() > 1);
        let walk = |&Region { buffer, ref position, is_indexed, is_store, .. }: &Region| Walk {
            buffer,
            is_store,
            is_indexed,
            offset: position.offset,
            strides: digits.iter().map(|digit| position.strides[digit.at] * digit.unit).collect(),
            tile_strides: tilings
                .iter()
                .map(|tiling| tiling.axis.stride(number, position))
                .collect(),
        };
        Self {
            levels: digits.iter().map(|digit| digit.level).collect(),
            walks: draft.regions.iter().map(walk).collect(),
            lead: draft.lead(buffers),
        }
    }

    /// Puts the levels in the memory order of the lead, and merges those that follow on from each
    /// other in every walk.
    pub fn sort_and_merge(&mut self) {
        let mut order: SmallVec<[usize; 6]> = (0..self.levels.len()).collect();
        // A stride of 0 wraps, and so goes last.
        order.sort_by_key(|&at| self.walks[self.lead].strides[at].unsigned_abs().wrapping_sub(1));
        self.keep_levels(&order);
        let mut at = 1;
        while let Some(&[inner, outer]) = self.levels.get(at - 1..=at) {
            let follows = |walk: &Walk| walk.strides[at - 1] * inner.extent == walk.strides[at];
            if self.walks.iter().all(follows)
                && inner.tile.is_none()
                && !inner.is_fold
                && !outer.is_fold
            {
                self.levels[at - 1] = Level { extent: inner.extent * outer.extent, ..outer };
                self.remove_level(at);
            } else {
                at += 1;
            }
        }
    }

    /// The levels at these places become the only ones, in this order.
    fn keep_levels(&mut self, order: &[usize]) {
        self.levels = order.iter().map(|&at| self.levels[at]).collect();
        for walk in &mut self.walks {
            walk.strides = order.iter().map(|&at| walk.strides[at]).collect();
        }
    }

    /// Adds a [`Level::SINGLE`] at `at`, along which each walk has one of these `strides`.
    pub fn insert_single_level(&mut self, at: usize, strides: impl IntoIterator<Item = i64>) {
        self.walks
            .iter_mut()
            .zip(strides)
            .for_each(|(walk, stride)| walk.strides.insert(at, stride));
        self.levels.insert(at, Level::SINGLE);
    }

    /// Makes two levels of the one `at`, of which the first has so many iterations. The second keeps any tile.
    pub fn split_level(&mut self, at: usize, inner: i64) {
        let whole = self.levels[at];
        self.levels[at].extent /= inner;
        self.levels.insert(at, Level { extent: inner, tile: None, ..whole });
        for walk in &mut self.walks {
            walk.strides.insert(at + 1, walk.strides[at] * inner);
        }
    }

    pub fn remove_level(&mut self, at: usize) {
        self.levels.remove(at);
        self.walks.iter_mut().for_each(|walk| _ = walk.strides.remove(at));
    }

    /// The nest that has one pointer for each walk.
    pub fn into_nest(self, work: Work, nodes: Vec<NodeId>, buffers: &[Buffer]) -> Nest {
        let loops = self.levels.iter().map(|level| level.to_loop()).collect();
        let pointers = self.walks.iter().map(|walk| walk.to_pointer(0, buffers)).collect();
        Nest { loops, pointers, work, hints: 0, is_epilogue: false, nodes }
    }

    /// Moves level `from` inward to `to`.
    pub fn move_level(&mut self, from: usize, to: usize) {
        self.levels[to..=from].rotate_right(1);
        self.walks.iter_mut().for_each(|walk| walk.strides[to..=from].rotate_right(1));
    }
}
