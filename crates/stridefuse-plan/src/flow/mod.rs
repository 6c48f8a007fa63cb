//! The graph of one call in few primitives, with every size a number.
//!
//! Views are not nodes here. They are maps on the edges, and those over an input start from the
//! caller's strides. RoPE is spelt out in the primitives, so it fuses exactly as a user's own version would.

mod bits;
mod build;
mod convolution;
mod expand;
mod fixed;
mod gather;
mod in_place;
mod like;
mod order;
mod pad;
mod pick;
mod products;
mod reduce;
mod reductions;
mod roots;
mod rope;
mod scatter;
mod shaped;
mod store;

pub use convolution::convolves_by_a_product;
pub use expand::{expand, output_orders};
pub use fixed::FixedLengths;

use crate::affine::{Around, Map};
use crate::body::{Calc, Join};
use crate::plan::{Buffer, BufferId, Check, Home, Reason};
use crate::product::Product;
use crate::routine::Routine;
use crate::tuning::{HUGE_BYTES, MANY_ARRAYS};
use smallvec::SmallVec;
use stridefuse_ir::{DType, Error, ErrorKind, Layout, NodeId, Result, limits};
use stridefuse_lanes::Machine;

/// A position in [`Flow::prims`]. Operands come before their users.
pub type PrimId = usize;

/// A view of a primitive's elements.
#[derive(Clone, Debug)]
pub struct Edge {
    pub prim: PrimId,
    pub map: Map,
}

/// What a primitive's element `i` is.
#[derive(Clone, Debug)]
pub enum Kind {
    /// The element at position `i` of a buffer.
    Load(BufferId),
    Constant(u64),
    /// `i` itself.
    Counter(BufferId),
    /// A function of element `i` of each operand.
    Calc(Calc),
    /// Element `i` of the operand.
    Copy,
    /// Each block of `seams.last()` elements takes `seams[k]..seams[k + 1]` from operand `k`.
    Concat {
        seams: Vec<i64>,
    },
    /// Element `i` of operand 0, which is in memory, moved by as many elements as operand 1 says.
    Gather,
    /// A reduction. Its steps run in turn, each on the next few operands.
    Reduce(Vec<ReduceStep>),
    /// A copy of operand 0, into which operand 1 is then written, moved by as many elements as operand 2
    /// says. A scatter that is built in place has no copy, and only the last two operands.
    Scatter {
        copy: Option<Destination>,
        update: Destination,
        write: Write,
    },
    /// What a routine makes of each row of the operand.
    Routine(Routine, Destination),
    /// A matrix product. Its operands are `x`, the weights and any side words, each broadcast to
    /// `[rows, inner, columns]`.
    Product(Box<Product>, Destination),
}

impl Kind {
    /// Whether it has loops of its own, and so is always materialised.
    pub fn has_own_loops(&self) -> bool {
        matches!(
            self,
            Self::Reduce(_) | Self::Scatter { .. } | Self::Routine(..) | Self::Product(..)
        )
    }
}

/// The loops of a primitive that has its own, and where each iteration writes.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The shape of the operands. The middle axis keeps its order, and is never split or cut.
    pub extents: Around,
    /// From an element of that shape to one of the result.
    pub target: Map,
}

impl Destination {
    /// With these `strides` in the result, along the three axes of `extents`.
    fn new(extents: Around, strides: [usize; 3]) -> Result<Self> {
        let layout = Layout::new(&extents.shape(), &strides.map(|stride| stride as isize), 0)?;
        Ok(Self { extents, target: Map::from(&layout) })
    }
}

/// How some operands of a reduction reach the result.
#[derive(Clone, Debug)]
pub struct ReduceStep {
    /// How many they are. Each element of the result takes them in their order.
    pub operands: usize,
    pub destination: Destination,
    pub write: Write,
}

/// What a store does with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Replace,
    /// Joins it to what is there.
    Accumulate(Join),
    /// Reduces it over the vector loop.
    Fold(Join),
}

#[derive(Debug)]
pub struct Prim {
    pub kind: Kind,
    pub operands: SmallVec<[Edge; 2]>,
    /// A carrier.
    pub dtype: DType,
    /// The number of elements.
    pub len: i64,
    /// The graph node that it is a part of.
    pub node: NodeId,
    /// Vector instructions for it and all that it is computed from.
    pub cost: u32,
    /// The buffer that holds it, once it is decided that one does.
    pub buffer: Option<BufferId>,
}

/// A value on its way to memory.
#[derive(Clone, Debug)]
pub struct Root {
    pub value: Edge,
    pub buffer: BufferId,
    pub target: Map,
    /// Elements to add to each position.
    pub offset: Option<Edge>,
}

impl Root {
    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        std::iter::once(&self.value).chain(&self.offset)
    }
}

/// Outputs and stores of one shape, which are computed in the same loops.
#[derive(Debug)]
pub struct RootGroup {
    pub shape: stridefuse_ir::Extents,
    pub roots: Vec<Root>,
    /// Whether one of them is a store to an input.
    pub updates: bool,
}

#[derive(Debug)]
pub struct Flow {
    pub machine: Machine,
    pub prims: Vec<Prim>,
    /// The ports come first.
    pub buffers: Vec<Buffer>,
    pub constants: Vec<u64>,
    /// In the order in which they must run.
    pub groups: Vec<RootGroup>,
    pub checks: Vec<Check>,
    pub fixed: FixedLengths,
    /// Values of this many elements are computed anew wherever that is a choice.
    pub recomputed_from: i64,
    /// The work that planning has taken so far.
    steps: usize,
}

impl Flow {
    fn new(request: crate::Request, recomputed_from: i64) -> Self {
        Self {
            machine: request.machine,
            fixed: FixedLengths::of(request.graph),
            recomputed_from,
            prims: Vec::with_capacity(request.shapes.len() + 8),
            buffers: Vec::new(),
            constants: Vec::new(),
            groups: Vec::new(),
            checks: Vec::new(),
            steps: 0,
        }
    }

    /// Counts the work on `items` that each have a number for each of `axes`. Up to 6 need no allocation.
    pub fn spend(&mut self, items: usize, axes: usize) {
        self.steps += items * (1 + axes / 6);
    }

    /// Refuses a call whose planning has gone past the limit.
    pub fn check_steps(&self) -> Result<()> {
        if self.steps <= limits::PLANNING_STEPS {
            return Ok(());
        }
        let expected = format!("a graph that is planned in {} steps", limits::PLANNING_STEPS);
        Err(Error::new(ErrorKind::Limit, expected, "a larger one").with_help("split it in two"))
    }

    /// Whether a value of this many `bytes` is huge, and larger than any tensor of the call.
    pub fn outgrows_the_tensors(&self, bytes: i64) -> bool {
        let mut ports =
            self.buffers.iter().take_while(|buffer| matches!(buffer.home, Home::Port(_)));
        bytes > HUGE_BYTES && ports.all(|port| port.bytes() < bytes)
    }

    /// Whether computing `id` passes over [many](MANY_ARRAYS) arrays of its size, which do not fit in L2 together.
    pub fn reads_many_arrays(&self, id: PrimId) -> bool {
        const MOST_LOOKED_AT: usize = 32;
        let Prim { len, dtype, .. } = self.prims[id];
        let bytes = len.saturating_mul((MANY_ARRAYS * dtype.size()) as i64);
        if bytes < self.machine.l2_bytes as i64 {
            return false;
        }
        let mut seen = SmallVec::<[PrimId; MOST_LOOKED_AT]>::from_slice(&[id]);
        let mut arrays = 0;
        for turn in 0..MOST_LOOKED_AT {
            let Some(&next) = seen.get(turn) else { break };
            if next != id && self.buffer_of(next).is_some() {
                arrays += 1;
            } else if matches!(self.prims[next].kind, Kind::Calc(_) | Kind::Copy) {
                for edge in &self.prims[next].operands {
                    if self.prims[edge.prim].len >= len && !seen.contains(&edge.prim) {
                        seen.push(edge.prim);
                    }
                }
            }
        }
        arrays >= MANY_ARRAYS
    }

    /// The buffer that holds `prim`, if one does.
    pub fn buffer_of(&self, id: PrimId) -> Option<BufferId> {
        if let Kind::Load(buffer) = self.prims[id].kind {
            Some(buffer)
        } else {
            self.prims[id].buffer
        }
    }

    /// The buffer that holds `prim`. If it has none, it is materialised for this `reason`.
    pub fn materialise(&mut self, id: PrimId, reason: Reason) -> BufferId {
        self.buffer_of(id).unwrap_or_else(|| {
            let prim = &mut self.prims[id];
            prim.buffer = Some(self.buffers.len());
            self.buffers.push(Buffer {
                home: Home::Temporaries,
                start: 0,
                dtype: prim.dtype,
                len: prim.len,
                node: prim.node,
                reason: Some(reason),
                prim: Some(id),
            });
            self.buffers.len() - 1
        })
    }
}
