//! Loops, the pointers that they move, and the work that they do.

use super::{BufferId, Home};
use crate::body::Body;
use crate::product::driver::Job;
use crate::product::{Gemm, Microkernel, Operand, PerAxis, Shape, Strides};
use crate::routine::{Routine, TARGET};
use smallvec::SmallVec;
use stridefuse_ir::{DType, NodeId};
use stridefuse_lanes::{Abilities, Leaf};

/// Loops around some work.
#[derive(Debug)]
pub struct Nest {
    /// The innermost first. There is at least one.
    pub loops: SmallVec<[Loop; 4]>,
    /// What the work reads and writes, and then any `hints`.
    pub pointers: Vec<Pointer>,
    /// What is done.
    pub work: Work,
    /// How many pointers, the last ones, are only prefetched.
    pub hints: usize,
    /// Whether the product before it does its work. It is a loop that has the product's levels but for the first.
    pub is_epilogue: bool,
    /// The nodes of the graph that it computes at least a part of.
    pub nodes: Vec<NodeId>,
}

/// What a nest does in its first three loops.
#[derive(Debug)]
pub enum Work {
    /// Generated code, with one pointer for each of the body's accesses. Loop 0 is the vector loop, or the
    /// loop over strips.
    Loop(Body),
    /// Code in Rust, with a source and a target.
    Routine(Routine),
    /// A matrix product, with one pointer for each [`Operand`]. The loops are the inner axis, the columns
    /// and the rows.
    Product {
        /// How it runs.
        gemm: Box<Gemm>,
        /// Where its [work area](Gemm::work_area) starts in scratch.
        work_start: usize,
        /// The body of the next nest, if that is its [epilogue](Gemm::epilogue).
        epilogue: Option<Box<Body>>,
    },
}

/// What a piece of machine code is made from.
#[derive(Clone, Copy)]
pub enum LeafSource<'a> {
    /// The body of a loop.
    Body(&'a Body),
    /// One of the leaves of a product, with the body of the epilogue if it has that.
    Microkernel(Microkernel, Option<&'a Body>),
}

impl LeafSource<'_> {
    /// Its Lanes, for a back end that has these `abilities`.
    pub fn lower(self, abilities: Abilities) -> Leaf {
        match self {
            Self::Body(body) => body.lower(abilities),
            Self::Microkernel(microkernel, epilogue) => microkernel.lower(epilogue, abilities),
        }
    }
}

impl Work {
    fn leaves(&self) -> SmallVec<[LeafSource<'_>; 2]> {
        match self {
            Self::Loop(body) => smallvec::smallvec![LeafSource::Body(body)],
            Self::Routine(_) => SmallVec::new(),
            Self::Product { gemm, epilogue, .. } => {
                let source = |microkernel: Microkernel| {
                    LeafSource::Microkernel(
                        microkernel,
                        epilogue.as_deref().filter(|_| microkernel.has_epilogue()),
                    )
                };
                gemm.microkernels().map(source).collect()
            }
        }
    }

    /// Whether it is a product that runs the next nest too.
    pub fn has_epilogue(&self) -> bool {
        matches!(self, Self::Product { epilogue: Some(_), .. })
    }

    /// What listings call it, unless it is a loop.
    pub fn built_in_name(&self) -> Option<&'static str> {
        match self {
            Self::Loop(_) => None,
            Self::Routine(routine) => Some(routine.name()),
            Self::Product { .. } => Some("a product along the last"),
        }
    }

    /// The consecutive elements that a pointer has in one iteration.
    pub(crate) fn run(&self, access: usize) -> usize {
        match self {
            Self::Loop(body) => body.run(access),
            Self::Routine(routine) => routine.run(access),
            Self::Product { gemm, .. } => gemm.product.run(gemm.product.operands()[access]),
        }
    }

    /// The scratch that it needs for itself.
    pub(crate) fn work_area_bytes(&self) -> usize {
        match self {
            Self::Product { gemm, .. } => gemm.work_area().bytes(),
            Self::Loop(_) | Self::Routine(_) => 0,
        }
    }
}

impl Nest {
    /// The machine code that it needs. The product has that of its epilogue.
    pub fn leaves(&self) -> SmallVec<[LeafSource<'_>; 2]> {
        if self.is_epilogue { SmallVec::new() } else { self.work.leaves() }
    }

    /// Its body, if it is a loop.
    pub fn body(&self) -> Option<&Body> {
        if let Work::Loop(body) = &self.work { Some(body) } else { None }
    }

    /// The length of its body's strip, if it has one.
    pub fn strip(&self) -> Option<usize> {
        self.body()?.strip
    }

    /// What the driver is given when the first three loops of this product have so many `iterations`.
    pub fn job(&self, gemm: &Gemm, epilogue: Option<&Self>, iterations: Shape) -> Job {
        let strides_in_epilogue = |number: usize| {
            let pointer = epilogue.and_then(|nest| nest.pointers.get(number));
            pointer.map_or(Strides::default(), |pointer| Strides {
                inner: 0,
                columns: pointer.strides[0],
                rows: pointer.strides[1],
            })
        };
        let strides_of = |operand: Operand| {
            self.pointers.get(operand as usize).map_or(Strides::default(), |pointer| {
                PerAxis::from_loops([0, 1, 2].map(|level| pointer.strides[level]))
            })
        };
        // The driver counts single columns. To it, packed weights are a dense matrix of the same size.
        let columns = gemm.product.columns_at_once() as isize;
        let result = strides_of(Operand::Result);
        let weights = strides_of(Operand::Weights);
        Job {
            gemm: *gemm,
            shape: gemm.shape_of(iterations),
            result: Strides { columns: result.columns / columns, ..result },
            x: strides_of(Operand::X),
            weights: Strides {
                inner: weights.inner / columns,
                columns: weights.columns / columns,
                ..weights
            },
            side: strides_of(Operand::Side),
            epilogue: std::array::from_fn(strides_in_epilogue),
        }
    }

    /// The pointers that are loaded or stored.
    pub fn touched(&self) -> &[Pointer] {
        &self.pointers[..self.pointers.len() - self.hints]
    }

    /// Whether it stores through the pointer with this number.
    pub fn stores(&self, access: usize) -> bool {
        match &self.work {
            Work::Loop(body) => body.stores.iter().any(|store| store.slot.access == access),
            Work::Routine(_) => access == TARGET,
            Work::Product { .. } => access == Operand::Result as usize,
        }
    }

    /// The pointers that it stores through.
    pub fn stored(&self) -> impl Iterator<Item = &Pointer> {
        let numbered = self.touched().iter().enumerate();
        numbered.filter(|&(access, _)| self.stores(access)).map(|(_, pointer)| pointer)
    }
}

/// One loop of a nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The number of iterations, or with `axis` the number for each index of the tile.
    pub extent: usize,
    /// The position in [`Sweep::axes`](super::Sweep::axes) of the axis whose tile length multiplies the extent.
    pub axis: Option<usize>,
}

impl Loop {
    /// The number of iterations in a tile with this `length` on each axis.
    #[inline]
    pub fn length(&self, length: impl Fn(usize) -> usize) -> usize {
        self.extent * self.axis.map_or(1, length)
    }
}

/// The addresses of one access. All distances are in bytes.
#[derive(Clone, Debug)]
pub struct Pointer {
    /// The buffer.
    pub buffer: BufferId,
    /// The buffer's home.
    pub home: Home,
    /// The buffer's dtype.
    pub dtype: DType,
    /// From the home's address to the first element of the first tile.
    pub offset: isize,
    /// The step along each loop.
    pub strides: SmallVec<[isize; 4]>,
    /// The step for each index of each tile axis.
    pub tile_strides: SmallVec<[isize; 3]>,
    /// Whether a run-time offset moves it.
    pub is_indexed: bool,
}
