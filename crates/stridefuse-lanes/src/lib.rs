//! Lanes: the body of a loop as straight-line SSA, for a vector of any length.
//!
//! **Internal.** This crate has no stable API. Depend on `stridefuse`.
//!
//! A value is 8 to 64 bits in each lane, with no type: each instruction says how it reads them.
//! No instruction looks at another lane, so the vector length cannot change a result. A *mask* has
//! all bits set or all clear in each lane.
//!
//! # The loops around a body
//!
//! A back end turns a [`Leaf`] into `extern "C" fn(pointers, steps, counts)`, where
//! `pointers: *const usize` has the first address of each access, `steps: *const [isize; 3]` has
//! three byte distances for each access, and `counts: *const [usize; 3]` has no zero. It runs:
//!
//! ```text
//! repeat counts[2]:
//!     repeat counts[1]:                       # one row
//!         repeat counts[0]:                   # vectorized
//!             the body: every load, then every store
//!             pointer[a] += steps[a][0]       # equals what the access's class says
//!         store the folds
//!         pointer[a] += steps[a][1]
//!     pointer[a] += steps[a][2]
//! ```
//!
//! It writes no byte but those of the elements it stores. It reads no byte outside the span from
//! the first to the last element that an access has in the row. Addresses have only the element's
//! alignment. Within a row, no element is loaded after an earlier iteration has stored it, unless
//! the leaf [is serial](Leaf::is_serial).
//!
//! In a leaf with a [strip](Leaf::strip), "the body" above runs for each element of the strip, and
//! the folds are stored after each strip. Its [`Sums`] are loaded before each row.

#![forbid(unsafe_code)]

mod abilities;
mod access;
mod builder;
mod inst;
mod machine;
pub mod math;
pub mod order;
mod print;
mod prune;
mod verify;

pub use abilities::Abilities;
pub use access::{Access, Class, Element};
pub use builder::{Builder, Float, Int, Lane, Mask, Splat};
pub use inst::{Binary, Fused, Inst, Shift, Unary, Value, Width};
pub use machine::Machine;

#[cfg(doc)]
use crate::order::FOLD_BYTES;
use smallvec::SmallVec;

/// The shortest [`Leaf::strip`] of 32-bit lanes. It has this many times four bytes in any width.
pub const SHORTEST_STRIP: usize = 8;

/// Writes each lane's elements. Its access is never `Splat`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    /// The position in [`Leaf::accesses`]. Loads may use the same access.
    pub access: usize,
    /// What is written to each part.
    pub parts: SmallVec<[Value; 2]>,
    /// Signed elements to add to each lane's address. Only if the access has one part.
    pub offset: Option<Value>,
    /// As in [`Inst::Load`]. Only beside [`Sums`].
    pub displacement: u32,
}

impl Store {
    /// The store of `parts` where the pointer of `access` is.
    pub fn new(access: usize, parts: &[Value]) -> Self {
        Self { access, parts: parts.into(), offset: None, displacement: 0 }
    }
}

/// Reduces each row, or each strip, to one element, in an order that is the same on every machine.
///
/// There are `n` accumulators, [`FOLD_BYTES`] in all, which start as `identity`. Element `k` of the
/// row joins accumulator `k % n` as `op(element, accumulator)`. At the end the upper half of the
/// accumulators joins the lower half, until one is left. `op` commutes and leaves an accumulator as
/// it is when given `identity`, so rotating the accumulators does not change the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// Where the result goes: an access of `B32` or `B64`, which is `Splat` unless there is a strip.
    pub access: usize,
    /// What is reduced.
    pub value: Value,
    /// `FAdd`, `FMul`, `FMax`, `Add`, `Mul` or `SMax`.
    pub op: Binary,
    /// The bits that accumulators start with.
    pub identity: u64,
}

/// Sums of products that stay in registers along a row of strips, one for each element of the strip.
/// This is the register tile of a matrix product.
///
/// The stores of such a leaf are made once, after the row, each in its turn. They take the sums through [`Inst::Sum`],
/// and all that they load or store is `Splat`. So a bias or an activation follows while the sums are in registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sums {
    /// How many strips of sums there are.
    pub count: usize,
    /// The access that they start from, one strip after another. It is a `Splat` of `B32` or `B64`
    /// that spans the strip.
    pub from: usize,
    /// What a product is.
    pub multiplication: Multiplication,
    /// What each iteration adds, in this order.
    pub updates: Vec<Update>,
}

/// How the factors of an [`Update`] join a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Multiplication {
    /// As [`Inst::Fma`].
    Floats,
    /// As an [`Inst::Dot`] of any bytes.
    Bytes,
    /// Each factor is two bfloat16s. The upper ones are multiplied and added, and then the lower ones, with one
    /// rounding each. Subnormal factors and sums count as zeros. Only with [`Abilities::bf16_dots`].
    Bf16Pairs,
}

/// Adds a product to one of the [`Sums`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Update {
    /// Which strip of sums.
    pub sum: usize,
    /// What is multiplied.
    pub factors: [Value; 2],
}

/// A hint to fetch the memory that an access is about to pass. It may point anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Prefetch {
    /// The position in [`Leaf::accesses`] of one whose class has a stride, or that spans the strip.
    pub access: usize,
    /// The bytes from its pointer.
    pub ahead: i32,
    /// Whether the bytes are taken to be in main memory. Then the fetch stops at L2 on
    /// most CPUs, whose L1 can wait for too few lines at a time to keep main memory busy.
    pub is_far: bool,
}

/// The body of a loop nest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Leaf {
    /// The pointers, in the order of the call's `pointers` and `steps`.
    pub accesses: Vec<Access>,
    /// Each instruction and the width of its result, operands first.
    pub insts: Vec<(Inst, Width)>,
    /// The stores.
    pub stores: Vec<Store>,
    /// The reductions.
    pub folds: Vec<Fold>,
    /// Only with a strip that is a whole number of registers, and with no fold or [`Inst::Address`]. No factor
    /// depends on an [`Inst::Rare`].
    pub sums: Option<Sums>,
    /// The width of its lanes, those of 64 bits aside. Below 32 bits it is that of all lanes: every
    /// instruction [fits](Inst::fits) it, no access is `Strided`, and there is no fold.
    pub narrowest: Width,
    /// A short run of this fixed length, which each iteration does whole and with no loop. The
    /// vectors then lie along the strip, and a row is a row of strips.
    pub strip: Option<usize>,
    /// Whether storing an element twice does no harm, so that a row may end with a vector that
    /// overlaps the one before it.
    pub idempotent: bool,
    /// Whether an iteration may load what an earlier one of its row has stored, so that they run one by one. A load
    /// with an offset is then not `Splat`, and there is no strip and no fold.
    pub is_serial: bool,
    /// Hints, which a back end may ignore.
    pub prefetches: Vec<Prefetch>,
    /// A hint that stores should bypass the cache. Only if all are `Unit`, of `B32` or `B64`, and
    /// without an offset.
    pub streams: bool,
}

impl Leaf {
    /// The width of the lanes that hold an access's elements.
    pub fn width_of(&self, access: usize) -> Width {
        self.accesses[access].element.width(self.narrowest)
    }

    /// About how many instructions a vector of 32-bit lanes takes, loads, stores and shuffles included.
    pub fn instructions(&self) -> usize {
        let moving = |access: usize| match self.accesses[access].class {
            Class::Grouped { stride, .. } if self.strip.is_none() => {
                stride.unsigned_abs().min(3).into()
            }
            _ => 1,
        };
        let each =
            self.insts.iter().zip(self.row_invariants()).filter(|(_, is_invariant)| !is_invariant);
        let computed = each.map(|(&(inst, width), _)| {
            let per_register =
                if let Inst::Load { access, .. } = inst { moving(access) } else { 1 };
            per_register * width.bytes().div_ceil(4)
        });
        let stored = self.stores.iter().map(|store| store.parts.len() * moving(store.access));
        computed.chain(stored).sum::<usize>() + self.folds.len()
    }

    /// Whether the loads of `access` may have a displacement.
    pub fn allows_displacements(&self, access: usize) -> bool {
        self.strip.is_some() || matches!(self.accesses[access].class, Class::Unit | Class::Splat)
    }

    /// For each value, whether one of the `roots` is made from it.
    pub fn sources_of(&self, roots: impl IntoIterator<Item = Value>) -> Vec<bool> {
        let mut is_source = vec![false; self.insts.len()];
        roots.into_iter().for_each(|root| is_source[root.index()] = true);
        for (index, (inst, _)) in self.insts.iter().enumerate().rev() {
            if is_source[index] {
                inst.operands().iter().for_each(|operand| is_source[operand.index()] = true);
            }
        }
        is_source
    }

    /// What the updates of its sums multiply.
    pub fn factors(&self) -> impl Iterator<Item = Value> {
        self.sums.iter().flat_map(|sums| &sums.updates).flat_map(|update| update.factors)
    }

    /// For each value, whether it is the same all along a row, and so can be computed before it.
    pub fn row_invariants(&self) -> Vec<bool> {
        self.made_only_from(|access| access.class == Class::Splat && !access.spans_strip)
    }

    /// For each value, whether it is the same all along a strip.
    pub fn strip_invariants(&self) -> Vec<bool> {
        self.made_only_from(|access| !access.spans_strip)
    }

    fn made_only_from(&self, counts: impl Fn(Access) -> bool) -> Vec<bool> {
        let mut all: Vec<bool> = Vec::with_capacity(self.insts.len());
        for (inst, _) in &self.insts {
            let is_from_those = match *inst {
                Inst::Load { access, .. } | Inst::Address(access) => counts(self.accesses[access]),
                Inst::Sum(_) => false,
                _ => true,
            };
            all.push(is_from_those && inst.operands().iter().all(|operand| all[operand.index()]));
        }
        all
    }
}
