//! A loop nest before it is scheduled: its loops are still in logical order.

use crate::affine::{Affine, Space};
use crate::body::Body;
use crate::plan::{Buffer, BufferId};
use crate::product::Product;
use crate::routine::Routine;
use crate::tuning;
use stridefuse_ir::NodeId;
use stridefuse_lanes::Machine;

/// The elements of a buffer that a draft loads or stores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub buffer: BufferId,
    pub position: Affine,
    /// The consecutive elements that one iteration has from there.
    pub run: usize,
    /// Whether a run-time offset moves it.
    pub is_indexed: bool,
    pub is_store: bool,
}

impl Region {
    pub fn load(buffer: BufferId, position: Affine) -> Self {
        Self { buffer, position, run: 1, is_indexed: false, is_store: false }
    }

    pub fn store(buffer: BufferId, position: Affine) -> Self {
        Self { is_store: true, ..Self::load(buffer, position) }
    }
}

/// What a draft does with its regions.
pub enum DraftWork {
    /// The slots of the body count regions, and it has no accesses yet.
    Loop(Body),
    /// The regions are its source and its target.
    Routine(Routine),
    /// The regions are its [operands](Product::operands).
    Product(Box<Product>),
}

pub struct Draft {
    pub space: Space,
    pub regions: Vec<Region>,
    pub work: DraftWork,
    /// The nodes of the graph that it computes at least a part of.
    pub nodes: Vec<NodeId>,
}

impl Draft {
    /// Whether it is a matrix product.
    pub fn is_product(&self) -> bool {
        matches!(self.work, DraftWork::Product(_))
    }

    /// The bytes that `region` touches.
    pub fn footprint(&self, region: &Region, buffers: &[Buffer]) -> f64 {
        let loops = region.position.strides.iter().zip(&self.space.extents);
        let moving = loops.filter(|&(&stride, _)| stride != 0 || region.is_indexed);
        let iterations: f64 = moving.map(|(_, &extent)| extent as f64).product();
        iterations * (region.run * buffers[region.buffer].element_bytes()) as f64
    }

    /// The bytes that all regions touch.
    pub fn bytes(&self, buffers: &[Buffer]) -> f64 {
        let plain = self.regions.iter().filter(|region| !region.is_indexed);
        let plain_bytes: f64 = plain.map(|region| self.footprint(region, buffers)).sum();
        let DraftWork::Loop(body) = &self.work else { return plain_bytes };
        // One region stands for all the rows that are gathered through it.
        let indexed = body.slots().filter(|slot| slot.offset.is_some());
        indexed.fold(plain_bytes, |all, slot| {
            all + self.footprint(&self.regions[slot.access], buffers)
        })
    }

    /// Roughly how long it takes on one thread.
    pub fn nanoseconds(&self, buffers: &[Buffer], machine: &Machine) -> f64 {
        /// A load and a store.
        const MOVING: u32 = 2;
        let cost = match &self.work {
            DraftWork::Loop(body) => body.cost(),
            DraftWork::Routine(routine) => routine.arithmetic() + MOVING,
            DraftWork::Product(product) => product.cost(),
        };
        tuning::nanoseconds(machine, self.bytes(buffers), self.space.len() as f64 * f64::from(cost))
    }

    /// The region whose memory order the loops follow: the store, or in a reduction the largest.
    pub fn lead(&self, buffers: &[Buffer]) -> usize {
        if self.space.fold.is_none() || self.is_product() {
            return self.first_store();
        }
        let footprint = |number: &usize| self.footprint(&self.regions[*number], buffers);
        // Of equals, the first.
        (0..self.regions.len())
            .rev()
            .max_by(|a, b| footprint(a).total_cmp(&footprint(b)))
            .unwrap_or(0)
    }

    fn first_store(&self) -> usize {
        self.regions.iter().position(|region| region.is_store).expect("a draft has a result")
    }

    /// The first region that it stores to.
    pub fn store(&self) -> &Region {
        &self.regions[self.first_store()]
    }
}
