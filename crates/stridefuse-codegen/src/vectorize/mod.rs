//! Turns a leaf into operations on the registers of an [`Assembler`], for every back end.
//!
//! | Module | Job |
//! |---|---|
//! | `schedule` | Decides what is computed where, and how wide each step is |
//! | `control` | Lays out the loops around the steps |
//! | this one, `access`, `shuffle`, `fold`, `mask`, `strip`, `sums` | Spell out one step |
//! | `assembler` | What a back end provides for that |

mod access;
mod assembler;
mod control;
mod fold;
mod mask;
mod schedule;
mod shuffle;
mod strip;
mod sums;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stridefuse_lanes::{Inst, Unary, Value, Width};

use access::Source;
pub(crate) use assembler::{Address, Arithmetic, Assembler, Lane, Memory, Pick, Scalar};
pub(crate) use control::{
    Control, Distance, Label, Outer, RARE, STREAM_ALIGNMENT, Test, control_flow,
};
use mask::Masks;
use schedule::{Coverage, operands, registers_per_vector, results};
pub(crate) use schedule::{Schedule, Step, scatters, transfers};

/// A value over the elements of a [`Group`], in order. One register stands for all if they agree.
type Registers<R> = SmallVec<[R; 4]>;

/// The elements that advance through the body together.
#[derive(Clone, Copy)]
enum Group {
    /// One element, which is in every lane.
    Element,
    /// `count` vectors, after the `first` that the step has done.
    Vectors { first: usize, count: usize },
    /// A whole strip of sums, in vectors of so many `lanes`. One of 64-bit lanes may end with half a vector.
    Strip { length: usize, lanes: usize },
}

impl Group {
    /// The positions within the step of the registers that hold a value.
    fn registers(self, width: Width) -> std::ops::Range<usize> {
        let per_vector = registers_per_vector(width);
        match self {
            Self::Element => 0..1,
            Self::Vectors { first, count } => first * per_vector..(first + count) * per_vector,
            Self::Strip { length, lanes } => 0..length * per_vector / lanes,
        }
    }
}

/// Emits the parts of a row on request, and remembers which registers hold the invariants.
pub(crate) struct Vectorizer<'a, A: Assembler> {
    schedule: &'a Schedule<'a>,
    /// The elements in a vector of the current step.
    lanes: usize,
    /// Set in a step that has lanes past the end of the row.
    masks: Option<Masks<A::Reg>>,
    values: Vec<Registers<A::Reg>>,
    /// The number of the current strip within its step.
    strip: usize,
    /// The registers of memory that the group has loaded, by their first part and their first element.
    loaded: FxHashMap<(Source, isize), A::Reg>,
    /// The shuffles that the group has made.
    collected: FxHashMap<shuffle::Sources<A::Reg>, A::Reg>,
    /// For each of those and its number of lanes, where the lanes were before any shuffle.
    origins: FxHashMap<(A::Reg, usize), shuffle::Sources<A::Reg>>,
}

impl<'a, A: Assembler> Vectorizer<'a, A> {
    pub fn new(schedule: &'a Schedule<'a>) -> Self {
        let values = vec![Registers::new(); schedule.leaf.insts.len()];
        Self {
            schedule,
            lanes: 0,
            masks: None,
            values,
            strip: 0,
            loaded: FxHashMap::default(),
            collected: FxHashMap::default(),
            origins: FxHashMap::default(),
        }
    }

    /// Computes the invariants and resets the accumulators.
    pub fn start_row(&mut self, assembler: &mut A) {
        let schedule = self.schedule;
        let leaf = self.schedule.leaf;
        let mut is_read = vec![false; leaf.insts.len()];
        schedule.reads(false).for_each(|v| is_read[v.index()] = true);
        let mut is_offset = vec![false; leaf.insts.len()];
        transfers(leaf).filter_map(|(_, offset)| offset).for_each(|v| is_offset[v.index()] = true);

        self.begin(assembler, schedule.widest_step());
        for &v in &schedule.per_row {
            self.compute(assembler, v, Group::Element, false);
            if is_read[v.index()] {
                assembler.keep(self.register(v, 0), leaf.insts[v.index()].1, is_offset[v.index()]);
            }
        }
        match &leaf.sums {
            Some(sums) => self.load_sums(assembler, sums),
            None => self.reset_accumulators(assembler),
        }
    }

    fn begin(&mut self, assembler: &mut A, step: Step) {
        assembler.use_bytes(step.bytes);
        self.lanes = step.lanes;
        self.masks = (step.coverage == Coverage::Masked).then(|| Masks::new(assembler, step));
    }

    /// Emits one pass through the body. The caller then advances the pointers.
    pub fn step(&mut self, assembler: &mut A, step: Step) {
        let schedule = self.schedule;
        let fast = step.fast;
        self.begin(assembler, step);
        match (schedule.leaf.strip, &schedule.leaf.sums) {
            (Some(length), Some(sums)) => return self.update_sums(assembler, step, sums, length),
            (Some(length), None) => return self.strips(assembler, step, length),
            (None, _) => {}
        }
        let count = schedule.interleave.min(step.vectors);
        let mut accumulators = assembler.accumulators();
        for first in (0..step.vectors).step_by(count) {
            let group = if step.coverage == Coverage::Element {
                Group::Element
            } else {
                Group::Vectors { first, count }
            };
            self.body(assembler, group, fast, |_| true);
            self.stores(assembler, group);
            self.accumulate(assembler, group, &mut accumulators);
        }
        assembler.set_accumulators(&accumulators);
    }

    /// Also makes the constants that the folds read.
    fn stores(&mut self, assembler: &mut A, group: Group) {
        let leaf = self.schedule.leaf;
        self.make_constants(assembler, results(leaf));
        leaf.stores.iter().for_each(|store| self.store(assembler, store, group));
    }

    /// Computes the values that are `wanted` of those that vary along a row.
    fn body(
        &mut self,
        assembler: &mut A,
        group: Group,
        fast: bool,
        wanted: impl Fn(Value) -> bool,
    ) {
        let schedule = self.schedule;
        self.loaded.clear();
        self.collected.clear();
        self.origins.clear();
        let mut rare = Vec::new();
        let order = if fast { &schedule.fast } else { &schedule.full };
        for v in order.iter().copied().filter(|&v| wanted(v)) {
            self.compute(assembler, v, group, fast);
            if let (Inst::Rare(mask, ..), width) = schedule.leaf.insts[v.index()]
                && fast
            {
                for (i, position) in group.registers(width).enumerate() {
                    let mask = self.within_row(assembler, width, position, self.register(mask, i));
                    rare.push((width, mask));
                }
            }
        }
        if !rare.is_empty() {
            assembler.exit_if_any(&rare);
        }
    }

    fn compute(&mut self, assembler: &mut A, value: Value, group: Group, fast: bool) {
        let (inst, width) = self.schedule.leaf.insts[value.index()];
        self.make_constants(assembler, operands(&inst, fast));
        let registers = group.registers(width).enumerate().map(|(i, position)| {
            let at = |v| self.register(v, i);
            match inst {
                Inst::Const(_) => unreachable!("constants are made where they are read"),
                Inst::Load { access, .. } if self.schedule.is_bare_offset[value.index()] => {
                    assembler.load_offset(self.start(access, None))
                }
                Inst::Load { access, part, offset, displacement } => self.load(
                    assembler,
                    Source { access, part, offset, displacement },
                    group,
                    position,
                ),
                Inst::Sum(number) => {
                    assembler.accumulators()[number * group.registers(width).len() + i]
                }
                Inst::Address(access) => self.counter(assembler, access, width, group, position),
                Inst::Unary(op @ (Unary::Promote | Unary::SignExtend | Unary::ZeroExtend), a) => {
                    assembler.widen(op, self.register(a, i / 2), i % 2)
                }
                Inst::Unary(op @ (Unary::Demote | Unary::Narrow), a) => {
                    assembler.narrow(op, [self.register(a, 2 * i), self.register(a, 2 * i + 1)])
                }
                Inst::Unary(op, a) => assembler.unary(op, width, at(a)),
                Inst::Binary(op, a, b) => assembler.binary(op, width, at(a), at(b)),
                Inst::Shift(op, a, bits) => assembler.shift(op, width, at(a), bits),
                Inst::Fma(op, a, b, c) => assembler.fma(op, width, [a, b, c].map(at)),
                Inst::Dot(bits, a, b, c) => assembler.dot(bits, [a, b, c].map(at)),
                Inst::Rare(_, _, usual) if fast => at(usual),
                Inst::Select(mask, a, b) | Inst::Rare(mask, a, b) => {
                    assembler.select(width, at(mask), at(a), at(b))
                }
            }
        });
        self.values[value.index()] = registers.collect();
    }

    /// Asks for the constants among these values anew, so that none is held for long.
    fn make_constants(&mut self, assembler: &mut A, values: impl IntoIterator<Item = Value>) {
        for v in values {
            if let (Inst::Const(bits), width) = self.schedule.leaf.insts[v.index()] {
                self.values[v.index()] = smallvec::smallvec![assembler.constant(width, &[bits])];
            }
        }
    }

    /// The register at this place in the current group.
    fn register(&self, value: Value, index: usize) -> A::Reg {
        match self.values[value.index()][..] {
            [uniform] => uniform,
            ref registers => registers[index],
        }
    }

    fn lanes_per_register(&self, width: Width) -> usize {
        self.lanes / registers_per_vector(width)
    }

    /// For each lane of the register at this position, its element's place in the step.
    fn lane_numbers(&self, assembler: &mut A, width: Width, position: usize) -> A::Reg {
        let lanes = self.lanes_per_register(width);
        let numbers: Vec<u64> = (0..lanes).map(|lane| (position * lanes + lane) as u64).collect();
        assembler.constant(width, &numbers)
    }
}

/// A register's bytes, with these lanes repeated until it is full.
pub(crate) fn constant_bytes<const N: usize>(width: Width, lanes: &[u64]) -> [u8; N] {
    let size = width.bytes();
    std::array::from_fn(|i| lanes[i / size % lanes.len()].to_le_bytes()[i % size])
}
