//! What is computed where, in which order, and how far the loop is unrolled.

use smallvec::SmallVec;
use stridefuse_lanes::order::FOLD_BYTES;
use stridefuse_lanes::{Access, Class, Element, Fold, Inst, Leaf, Machine, Sums, Value, Width};

/// Which lanes of a step hold elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    Whole,
    /// As many as the row has left.
    Masked,
    /// One element is in every lane.
    Element,
    /// Each "vector" is a whole strip.
    Strips,
}

/// One pass through the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    /// The elements in a vector: one register of the narrowest lanes, or two of 64-bit lanes.
    pub lanes: usize,
    /// The bytes that it uses of each register.
    pub bytes: usize,
    pub vectors: usize,
    pub coverage: Coverage,
    /// Whether it skips the costly side of each `Rare`, and exits if a lane needs that.
    pub fast: bool,
    /// Whether its stores bypass the cache.
    pub streams: bool,
}

impl Step {
    /// The iterations of the row that it covers when no lane is masked.
    pub fn elements(self) -> usize {
        if self.coverage == Coverage::Strips { self.vectors } else { self.lanes * self.vectors }
    }
}

/// How a row ends once less than a vector is left. [`super::control`] has an example of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    Masked,
    Overlapping,
    Elements,
    /// A row of strips has nothing left.
    None,
}

/// A leaf, and the decisions about it that every back end shares.
pub(crate) struct Schedule<'a> {
    pub leaf: &'a Leaf,
    /// The bytes that the widest step uses of each register.
    pub bytes: usize,
    pub tail: Tail,
    /// Whether the widest step has a twin whose stores bypass the cache.
    pub streams: bool,
    pub invariant: Vec<bool>,
    pub strip_invariant: Vec<bool>,
    /// For each value, whether it goes from memory straight into addresses.
    pub is_bare_offset: Vec<bool>,
    /// The invariants to compute before each row. Constants are not among them.
    pub per_row: Vec<Value>,
    /// The other values, without those that only the costly side of a `Rare` needs.
    pub fast: Vec<Value>,
    /// The other values.
    pub full: Vec<Value>,
    /// Whether the fast variant may exit to [`RARE`](super::RARE).
    pub has_rare: bool,
    /// The vectors in the widest step.
    unroll: usize,
    /// The bytes in a step of a single vector.
    single_bytes: usize,
    /// How many of those vectors advance together, an instruction at a time.
    pub interleave: usize,
    /// The registers that hold the accumulators of all folds, or the sums.
    pub accumulators: usize,
    /// The registers that the hottest loop leaves for constants and invariants.
    pub spare_registers: usize,
}

/// A step has at most about this many instructions, unless one vector needs more.
const MAX_UNROLLED_INSTRUCTIONS: usize = 640;

/// How many vectors to interleave, given the instructions in the body, the registers that one
/// vector needs at its peak, and the registers there are. A few spills cost less than idle units.
fn choose_interleave(instructions: usize, pressure: usize, registers: usize) -> usize {
    let fits = |copies: &usize| {
        copies * instructions <= MAX_UNROLLED_INSTRUCTIONS && copies * pressure <= 2 * registers
    };
    [4, 2].into_iter().find(fits).unwrap_or(1)
}

/// The most vectors that may advance together. Shuffles keep the registers of memory beside the
/// parts that they take from them, which `pressure` does not see: two RGBA inputs hold 8 for each vector.
fn most_interleaved(leaf: &Leaf) -> usize {
    let is_shuffled = |access: &Access| matches!(access.class, Class::Grouped { .. });
    if leaf.strip.is_none() && leaf.accesses.iter().any(is_shuffled) { 2 } else { usize::MAX }
}

/// Whether some access needs an address for each lane.
pub(crate) fn scatters(leaf: &Leaf) -> bool {
    scattered_transfers(leaf, &leaf.row_invariants()) > 0
}

/// How many loads and stores do.
fn scattered_transfers(leaf: &Leaf, invariant: &[bool]) -> usize {
    let is_scattered = |&(access, offset): &(usize, Option<Value>)| {
        leaf.accesses[access].class.stride().is_none()
            || offset.is_some_and(|v| !invariant[v.index()])
    };
    if leaf.strip.is_some() { 0 } else { transfers(leaf).filter(is_scattered).count() }
}

/// The bytes that steps use of each register, and how a row ends.
struct Widths {
    widest: usize,
    single: usize,
    tail: Tail,
}

/// How a step is made of vectors, or of strips.
struct Unrolling {
    /// The vectors that advance together.
    interleave: usize,
    /// The vectors, or the strips, in the widest step.
    unroll: usize,
}

/// The width of the narrowest lanes that go along the strip of these `sums`.
fn narrowest_of_sums(leaf: &Leaf, sums: &Sums) -> Width {
    leaf.insts.iter().map(|&(_, width)| width).fold(leaf.width_of(sums.from), Width::min)
}

fn choose_widths(leaf: &Leaf, scatters: bool, machine: &Machine) -> Widths {
    let full = machine.vector_bytes;
    if let Some(length) = leaf.strip {
        let fitting = match &leaf.sums {
            // Sums are whole registers, and no vector overlaps another.
            Some(sums) => 1 << (length * narrowest_of_sums(leaf, sums).bytes()).trailing_zeros(),
            None => 1 << (length * leaf.narrowest.bytes()).ilog2(),
        };
        let bytes = full.min(fitting);
        return Widths { widest: bytes, single: bytes, tail: Tail::None };
    }
    if machine.has_masks && !scatters {
        return Widths { widest: full, single: full, tail: Tail::Masked };
    }
    // No mask holds back an access that goes lane by lane. Half the width leaves it fewer elements
    // to end on. A fold has one width throughout, which its accumulators fix.
    let single = machine.vector_bytes / if machine.has_masks { 2 } else { 1 };
    match (leaf.folds.is_empty() && !leaf.is_serial, leaf.idempotent) {
        (true, true) => Widths { widest: full, single, tail: Tail::Overlapping },
        (true, false) => Widths { widest: full, single, tail: Tail::Elements },
        (false, _) => Widths { widest: single, single, tail: Tail::Elements },
    }
}

impl<'a> Schedule<'a> {
    pub fn new(leaf: &'a Leaf, machine: &Machine) -> Self {
        /// For the temporaries within one instruction's expansion.
        const SCRATCH_REGISTERS: usize = 2;

        let invariant = leaf.row_invariants();
        let needed = live(leaf, false);
        let fast = step_order(leaf, &invariant, &live(leaf, true), true);
        let full = step_order(leaf, &invariant, &needed, false);
        let per_row = values(leaf)
            .filter(|v| needed[v.index()] && invariant[v.index()])
            .filter(|v| !matches!(leaf.insts[v.index()].0, Inst::Const(_)))
            .collect();
        let has_rare = !leaf.is_serial
            && fast.iter().any(|v| matches!(leaf.insts[v.index()].0, Inst::Rare(..)));
        let scattered = scattered_transfers(leaf, &invariant);
        let Widths { widest: bytes, single: single_bytes, tail } =
            choose_widths(leaf, scattered > 0, machine);
        // About so many for one vector. An access that goes lane by lane takes two for each lane, so
        // a body of 30 strided loads has a thousand before it is unrolled.
        let instructions = fast.len() + 2 * scattered * bytes / leaf.narrowest.bytes();
        let pressure = pressure(leaf, &invariant, &fast);
        let mut schedule = Self {
            leaf,
            bytes,
            tail,
            streams: false,
            is_bare_offset: bare_offsets(leaf),
            invariant,
            strip_invariant: leaf.strip_invariants(),
            per_row,
            fast,
            full,
            has_rare,
            unroll: 1,
            single_bytes,
            interleave: 1,
            accumulators: 0,
            spare_registers: 0,
        };
        schedule.accumulators = match (&leaf.sums, leaf.strip) {
            (Some(sums), Some(length)) => {
                sums.count * length * leaf.width_of(sums.from).bytes() / bytes
            }
            _ => schedule.row_folds().len() * schedule.accumulators_each(),
        };
        let available = machine.registers.saturating_sub(schedule.accumulators);
        let interleave =
            choose_interleave(instructions, pressure, available).min(most_interleaved(leaf));
        let unrolling = match leaf.strip {
            None if leaf.is_serial => Unrolling { interleave: 1, unroll: 1 },
            Some(length) => schedule.unroll_strips(length, interleave),
            None => schedule.unroll_vectors(interleave, instructions),
        };
        schedule.interleave = unrolling.interleave;
        schedule.unroll = unrolling.unroll;
        schedule.streams = machine.has_streaming_stores && leaf.streams && schedule.unroll > 1;
        let busy = schedule.interleave * pressure + SCRATCH_REGISTERS;
        Self { spare_registers: available.saturating_sub(busy), ..schedule }
    }

    fn unroll_vectors(&self, interleave: usize, instructions: usize) -> Unrolling {
        /// A fold's loop is unrolled over all accumulators, so that none has to move, up to this.
        const MAX_FOLD_INSTRUCTIONS: usize = 100;
        let narrowest = self.leaf.folds.iter().map(|fold| self.leaf.width_of(fold.access)).min();
        let Some(width) = narrowest else { return Unrolling { interleave, unroll: interleave } };
        let round = self.accumulators_each() / registers_per_vector(width);
        // A side exit must come before every update, so it allows one group only.
        let is_short = !self.has_rare && instructions <= MAX_FOLD_INSTRUCTIONS;
        Unrolling { interleave, unroll: if is_short { round.max(interleave) } else { interleave } }
    }

    fn unroll_strips(&self, length: usize, interleave: usize) -> Unrolling {
        let leaf = self.leaf;
        let vectors = length.div_ceil(self.single_step().lanes);
        if let Some(sums) = &leaf.sums {
            /// Enough instructions in a step that moving the pointers does not count.
            const ENOUGH: usize = 160;
            let instructions = vectors * (self.fast.len() + sums.updates.len());
            let unroll = (ENOUGH / instructions.max(1)).next_power_of_two().min(8);
            return Unrolling { interleave: vectors, unroll };
        }
        // An update in place loads the whole strip first, as its last vector may overlap.
        let interleave = if leaf.idempotent { interleave.min(vectors) } else { vectors };
        let counts = leaf.insts.iter().any(|(inst, _)| matches!(inst, Inst::Address(_)));
        let shares_a_tree = |strips: &usize| {
            let fills = |fold: &Fold| {
                let access = leaf.accesses[fold.access];
                access.class == Class::Unit
                    && (16..=self.bytes).contains(&(strips * access.element.size()))
            };
            leaf.folds.iter().all(fills)
                && strips * vectors * self.fast.len() <= MAX_UNROLLED_INSTRUCTIONS
        };
        let may_unroll = !leaf.folds.is_empty() && !self.has_rare && !counts;
        let unroll = [8, 4, 2].into_iter().find(shares_a_tree).filter(|_| may_unroll).unwrap_or(1);
        Unrolling { interleave, unroll }
    }

    /// The folds whose accumulators last from one step to the next.
    pub fn row_folds(&self) -> &'a [Fold] {
        if self.leaf.strip.is_some() { &[] } else { &self.leaf.folds }
    }

    /// The registers that hold one fold's accumulators.
    pub fn accumulators_each(&self) -> usize {
        FOLD_BYTES / self.bytes
    }

    /// The step of the hottest loop.
    pub fn widest_step(&self) -> Step {
        Step { vectors: self.unroll, ..self.step_of(self.bytes) }
    }

    /// The step that takes over when too little is left for the widest. It may be the same.
    pub fn single_step(&self) -> Step {
        self.step_of(self.single_bytes)
    }

    /// One vector, or one strip, in registers of this many `bytes`.
    pub fn step_of(&self, bytes: usize) -> Step {
        let lanes = bytes / self.leaf.narrowest.bytes();
        let coverage = match self.leaf.strip {
            Some(_) => Coverage::Strips,
            None if self.leaf.is_serial => Coverage::Element,
            None => Coverage::Whole,
        };
        Step { lanes, bytes, vectors: 1, coverage, fast: !self.leaf.is_serial, streams: false }
    }

    /// The bytes from one element of an access to the next, if its class fixes that.
    pub fn stride(&self, access: usize) -> Option<i32> {
        let access = self.leaf.accesses[access];
        access.class.stride().map(|stride| stride as i32 * access.element.size() as i32)
    }

    /// The accesses, starting with those that gain most from a register.
    pub fn accesses_by_heat(&self) -> Vec<usize> {
        let mut accesses: Vec<usize> = (0..self.leaf.accesses.len()).collect();
        let mut is_hot: Vec<_> =
            accesses.iter().map(|&access| self.stride(access) != Some(0)).collect();
        for (access, offset) in transfers(self.leaf) {
            is_hot[access] |= offset.is_some_and(|v| self.is_bare_offset[v.index()]);
        }
        accesses.sort_by_key(|&access| !is_hot[access]);
        accesses
    }

    /// The values that a variant reads, once for each use.
    pub fn reads(&self, fast: bool) -> impl Iterator<Item = Value> {
        let order = if fast { &self.fast } else { &self.full };
        let operands = move |v: &Value| operands(&self.leaf.insts[v.index()].0, fast);
        order.iter().flat_map(operands).chain(results(self.leaf))
    }
}

pub(crate) fn registers_per_vector(width: Width) -> usize {
    width.bytes().div_ceil(4)
}

/// What an instruction reads in the fast or the full variant.
pub(super) fn operands(inst: &Inst, fast: bool) -> SmallVec<[Value; 3]> {
    match *inst {
        Inst::Rare(mask, _, usual) if fast => SmallVec::from_slice(&[mask, usual]),
        _ => inst.operands(),
    }
}

fn values(leaf: &Leaf) -> impl DoubleEndedIterator<Item = Value> {
    (0..leaf.insts.len() as u32).map(Value)
}

/// The access and the offset of each load and store.
pub(crate) fn transfers(leaf: &Leaf) -> impl Iterator<Item = (usize, Option<Value>)> {
    let loads = leaf.insts.iter().filter_map(|(inst, _)| match *inst {
        Inst::Load { access, offset, .. } => Some((access, offset)),
        _ => None,
    });
    loads.chain(leaf.stores.iter().map(|store| (store.access, store.offset)))
}

/// Finds the consecutive 64-bit loads beside sums that are nothing but the offsets of other loads.
fn bare_offsets(leaf: &Leaf) -> Vec<bool> {
    let listing = Access { element: Element::B64, class: Class::Unit, spans_strip: false };
    let is_listed = |&(inst, _): &(Inst, Width)| match inst {
        Inst::Load { access, .. } => inst == Inst::load(access) && leaf.accesses[access] == listing,
        _ => false,
    };
    let mut is_bare: Vec<_> =
        leaf.insts.iter().map(|inst| leaf.sums.is_some() && is_listed(inst)).collect();
    let computed = leaf.insts.iter().filter(|(inst, _)| !matches!(inst, Inst::Load { .. }));
    for value in computed.flat_map(|(inst, _)| inst.operands()).chain(results(leaf)) {
        is_bare[value.index()] = false;
    }
    is_bare
}

/// What a step is for: the factors of the sums, or else what the stores and the folds read.
pub(super) fn results(leaf: &Leaf) -> impl Iterator<Item = Value> {
    let stores = leaf.stores.iter().filter(|_| leaf.sums.is_none());
    let stored = stores.flat_map(|store| store.parts.iter().chain(&store.offset));
    stored.copied().chain(leaf.folds.iter().map(|fold| fold.value)).chain(leaf.factors())
}

fn live(leaf: &Leaf, fast: bool) -> Vec<bool> {
    let mut live = vec![false; leaf.insts.len()];
    results(leaf).for_each(|v| live[v.index()] = true);
    for v in values(leaf).rev() {
        if live[v.index()] {
            operands(&leaf.insts[v.index()].0, fast).iter().for_each(|o| live[o.index()] = true);
        }
    }
    live
}

/// The live varying values in the leaf's order, but with each load put off until its first use.
fn step_order(leaf: &Leaf, invariant: &[bool], live: &[bool], fast: bool) -> Vec<Value> {
    let mut waiting = vec![false; leaf.insts.len()];
    let mut order = Vec::new();
    for v in values(leaf).filter(|v| live[v.index()] && !invariant[v.index()]) {
        let inst = &leaf.insts[v.index()].0;
        let reads = operands(inst, fast);
        if matches!(inst, Inst::Load { .. }) && reads.iter().all(|o| invariant[o.index()]) {
            waiting[v.index()] = true;
        } else {
            order.extend(reads.into_iter().filter(|o| std::mem::take(&mut waiting[o.index()])));
            order.push(v);
        }
    }
    order.extend(results(leaf).filter(|v| std::mem::take(&mut waiting[v.index()])));
    order
}

/// The most registers that one vector of the fast variant holds at once.
fn pressure(leaf: &Leaf, invariant: &[bool], order: &[Value]) -> usize {
    let size = |v: Value| registers_per_vector(leaf.insts[v.index()].1);
    let mut seen = invariant.to_vec();
    let mut newly_live =
        |v: Value| if std::mem::replace(&mut seen[v.index()], true) { 0 } else { size(v) };
    let mut held: usize = results(leaf).map(&mut newly_live).sum();
    let mut peak = held;
    for &v in order.iter().rev() {
        held -= size(v);
        let reads = operands(&leaf.insts[v.index()].0, true);
        held += reads.into_iter().map(&mut newly_live).sum::<usize>();
        peak = peak.max(held);
    }
    peak
}
