//! Loads and stores of each class, from consecutive accesses and shuffles where possible.

use stridefuse_lanes::{Access, Binary, Element, Shift, Store, Value, Width};

use super::assembler::Lane;
use super::{Address, Assembler, Group, Registers, Scalar, Vectorizer};

/// What an [`Inst::Load`](stridefuse_lanes::Inst::Load) reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Source {
    pub access: usize,
    pub part: u8,
    pub offset: Option<Value>,
    pub displacement: u32,
}

/// An access as whole registers see it. Where neighbouring parts fit one lane, they count as one
/// element, and shifts part them in place of shuffles: RGBA bytes are one `B32` at a stride of 1.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub element: Element,
    pub stride: isize,
    pub parts: usize,
    /// How many of the access's own parts are in one of these.
    together: usize,
}

impl Packed {
    fn new(Access { element, class, .. }: Access, width: Width) -> Self {
        let stride = class.stride().unwrap_or(0);
        let parts = class.parts();
        let fits = |&together: &usize| {
            matches!(element, Element::U8 | Element::U16)
                && together * element.size() <= width.bytes()
                && stride % together as isize == 0
                && parts.is_multiple_of(together)
        };
        let together = [4, 2].into_iter().find(fits).unwrap_or(1);
        let element = match together * element.size() {
            _ if together == 1 => element,
            2 => Element::U16,
            _ => Element::B32,
        };
        Self { element, stride: stride / together as isize, parts: parts / together, together }
    }

    /// Consecutive elements.
    pub fn plain(element: Element) -> Self {
        Self { element, stride: 1, parts: 1, together: 1 }
    }

    /// The lowest element of `lanes` lanes from lane `first`.
    fn lowest(self, first: usize, lanes: usize) -> isize {
        self.stride * (if self.stride < 0 { first + lanes - 1 } else { first }) as isize
    }
}

impl<A: Assembler> Vectorizer<'_, A> {
    /// Loads the register at this position in the step.
    pub(super) fn load(
        &mut self,
        assembler: &mut A,
        source: Source,
        group: Group,
        position: usize,
    ) -> A::Reg {
        let Source { access, part, offset, displacement } = source;
        let described = self.schedule.leaf.accesses[access];
        let width = self.schedule.leaf.width_of(access);
        let start = displaced(self.start(access, offset), described.element, displacement as isize);
        if let Group::Element = group {
            return assembler
                .load_splat(described.element, displaced(start, described.element, part.into()));
        }
        if described.spans_strip {
            let first = self.start_of_part(part.into()) + self.place_in_strip(width, position);
            return assembler.load(
                described.element,
                displaced(start, described.element, first),
                None,
            );
        }
        if self.is_scattered(access, offset) {
            let addresses = self.lane_addresses(access, offset, group, position);
            return assembler.load_lanes(described.element, &addresses);
        }

        let packed = Packed::new(described, width);
        let lanes = self.lanes_per_register(width);
        let stride = packed.stride.unsigned_abs();
        let lowest = packed.lowest(position * lanes, lanes);
        // The elements after the last part may not exist, so the last load is moved back.
        let span = (lanes - 1) * stride + packed.parts;
        let mut memory = vec![None; lanes * stride];
        for (number, sources) in memory[..span].chunks_mut(lanes).enumerate() {
            let first = (number * lanes).min(span - lanes);
            let from = lowest + first as isize;
            let key = (Source { part: 0, ..source }, from);
            let known = self.loaded.get(&key).copied();
            let register = known.unwrap_or_else(|| {
                let mask = self.memory_mask(assembler, packed, width, from);
                assembler.load(packed.element, displaced(start, packed.element, from), mask)
            });
            self.loaded.insert(key, register);
            for (lane, source) in (number * lanes - first..).zip(sources) {
                *source = Some((register, lane as u8));
            }
        }
        let outer = usize::from(part) / packed.together;
        let inner = part % packed.together as u8;
        let mut lanes =
            self.take_part(assembler, width, memory, [outer, stride], packed.stride < 0);
        let bits = 8 * described.element.size() as u8;
        if inner > 0 {
            lanes = assembler.shift(Shift::Right, width, lanes, inner * bits);
        }
        if usize::from(inner) + 1 < packed.together {
            let low = assembler.constant(width, &[(1 << bits) - 1]);
            lanes = assembler.binary(Binary::And, width, lanes, low);
        }
        lanes
    }

    /// Stores the whole group.
    pub(super) fn store(&mut self, assembler: &mut A, store: &Store, group: Group) {
        let &Store { access, ref parts, offset, displacement } = store;
        let described = self.schedule.leaf.accesses[access];
        let width = self.schedule.leaf.width_of(access);
        let start = displaced(self.start(access, offset), described.element, displacement as isize);
        let positions = group.registers(width);
        let lanes = self.lanes_per_register(width);
        if let Group::Element = group {
            for (part, &value) in (0..).zip(parts) {
                let at = displaced(start, described.element, part);
                assembler.store_lanes(described.element, &[at], self.register(value, 0));
            }
        } else if described.spans_strip {
            for (part, &value) in parts.iter().enumerate() {
                let placed = positions.clone().enumerate().map(|(i, position)| {
                    let first = self.start_of_part(part) + self.place_in_strip(width, position);
                    (first, self.register(value, i))
                });
                let placed: Vec<_> = placed.collect();
                for run in placed.chunk_by(|a, b| a.0 + lanes as isize == b.0) {
                    let registers: Registers<_> =
                        run.iter().map(|&(_, register)| register).collect();
                    self.store_run(
                        assembler,
                        Packed::plain(described.element),
                        start,
                        run[0].0,
                        &registers,
                    );
                }
            }
        } else if self.is_scattered(access, offset) {
            for (i, position) in positions.enumerate() {
                let addresses = self.lane_addresses(access, offset, group, position);
                assembler.store_lanes(described.element, &addresses, self.register(parts[0], i));
            }
        } else {
            let packed = Packed::new(described, width);
            let mut runs = Vec::new();
            for i in 0..positions.len() {
                let mut registers = Registers::new();
                for neighbours in parts.chunks(packed.together) {
                    let joined = self.pack(assembler, described.element, neighbours, i);
                    let backwards = packed.stride < 0;
                    registers.push(if backwards {
                        self.reverse(assembler, width, joined)
                    } else {
                        joined
                    });
                }
                runs.push(self.interleave(assembler, width, &registers));
            }
            if packed.stride < 0 {
                runs.reverse();
            }
            let lowest = packed.lowest(positions.start * lanes, positions.len() * lanes);
            self.store_run(assembler, packed, start, lowest, &runs.concat());
        }
    }

    /// Register `i` of each of these values, side by side within each lane.
    fn pack(&self, assembler: &mut A, element: Element, values: &[Value], i: usize) -> A::Reg {
        let width = self.schedule.leaf.narrowest;
        let bits = 8 * element.size() as u8;
        (1..).zip(&values[1..]).fold(self.register(values[0], i), |lower, (number, &value)| {
            let upper = assembler.shift(Shift::Left, width, self.register(value, i), number * bits);
            assembler.binary(Binary::Or, width, lower, upper)
        })
    }

    /// Stores consecutive registers from `first` elements past `start`, two at a time where they
    /// pack into one.
    fn store_run(
        &mut self,
        assembler: &mut A,
        packed: Packed,
        start: Address<A::Reg>,
        first: isize,
        run: &[A::Reg],
    ) {
        let element = packed.element;
        let width = self.schedule.leaf.width_of(start.access);
        let packs = width == Width::W32 && !matches!(element, Element::F16 | Element::B32);
        let together = if packs && self.masks.is_none() { 2 } else { 1 };
        let elements = together * self.lanes_per_register(width);
        for (from, registers) in (first..).step_by(elements).zip(run.chunks(together)) {
            let mask = self.memory_mask(assembler, packed, width, from);
            assembler.store(element, displaced(start, element, from), registers, mask);
        }
    }

    /// Each lane's address in a counter.
    pub(super) fn counter(
        &self,
        assembler: &mut A,
        access: usize,
        width: Width,
        group: Group,
        position: usize,
    ) -> A::Reg {
        let start = assembler.splat(width, Scalar::Pointer(access));
        if let Group::Element = group {
            return start;
        }
        let mut distances = self.lane_numbers(assembler, width, position);
        if self.schedule.stride(access) != Some(1) {
            let stride = assembler.splat(width, Scalar::Stride(access));
            distances = assembler.binary(Binary::Mul, width, stride, distances);
        }
        assembler.binary(Binary::Add, width, start, distances)
    }

    /// The address of the first element of the step or of its current strip, if the offset is the
    /// same in every lane.
    pub(super) fn start(&self, access: usize, offset: Option<Value>) -> Address<A::Reg> {
        self.address(access, self.strip, offset.map(|v| self.lane(v, 0)))
    }

    fn address(
        &self,
        access: usize,
        iteration: usize,
        offset: Option<Lane<A::Reg>>,
    ) -> Address<A::Reg> {
        match self.schedule.stride(access) {
            Some(stride) => {
                Address { access, strides: 0, bytes: iteration as i32 * stride, offset }
            }
            None => Address { access, strides: iteration, bytes: 0, offset },
        }
    }

    /// Where a value has this element of the group.
    fn lane(&self, value: Value, element: usize) -> Lane<A::Reg> {
        let width = self.schedule.leaf.insts[value.index()].1;
        let lanes = self.lanes_per_register(width);
        Lane { register: self.register(value, element / lanes), width, number: element % lanes }
    }

    /// Whether each lane needs an address of its own.
    fn is_scattered(&self, access: usize, offset: Option<Value>) -> bool {
        self.schedule.stride(access).is_none() || offset.is_some_and(|v| self.varies(v))
    }

    fn varies(&self, value: Value) -> bool {
        !self.schedule.invariant[value.index()]
    }

    fn lane_addresses(
        &self,
        access: usize,
        offset: Option<Value>,
        group: Group,
        position: usize,
    ) -> Vec<Address<A::Reg>> {
        let width = self.schedule.leaf.width_of(access);
        let lanes = self.lanes_per_register(width);
        let group_start = group.registers(width).start * lanes;
        let address = |element: usize| {
            let lane = |v| self.lane(v, if self.varies(v) { element - group_start } else { 0 });
            self.address(access, element, offset.map(lane))
        };
        (position * lanes..(position + 1) * lanes).map(address).collect()
    }
}

pub(super) fn displaced<R>(address: Address<R>, element: Element, elements: isize) -> Address<R> {
    Address { bytes: address.bytes + elements as i32 * element.size() as i32, ..address }
}
