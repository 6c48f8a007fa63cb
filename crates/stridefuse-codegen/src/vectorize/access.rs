//! Loads and stores of each class, from consecutive accesses and shuffles where possible.

use stridefuse_lanes::{Access, Binary, Class, Element, Shift, Store, Value, Width};

use super::{Address, Group, Machine, Registers, Scalar, Vectorizer};

/// The element that holds a pair of these in one lane, which spares the shuffles.
fn pair_element(element: Element) -> Option<Element> {
    match element {
        Element::U8 => Some(Element::U16),
        Element::U16 => Some(Element::B32),
        _ => None,
    }
}

impl<M: Machine> Vectorizer<'_, M> {
    /// Loads the register at this position in the step.
    pub(super) fn load(
        &mut self,
        machine: &mut M,
        access: usize,
        part: u8,
        offset: Option<Value>,
        group: Group,
        position: usize,
    ) -> M::Reg {
        let Access { element, class } = self.schedule.leaf.accesses[access];
        let width = element.width();
        let start = self.start(access, offset);
        let at = |elements: isize| displaced(start, element, elements);
        if let Group::Element = group {
            return machine.load_splat(element, at(part.into()));
        }
        if self.is_scattered(access, offset) {
            let addresses = self.lane_addresses(access, offset, group, position);
            return machine.load_lanes(element, &addresses);
        }
        let lanes = self.lanes_per_register(width) as isize;
        let first = position as isize * lanes;
        let mut load = |this: &mut Self, element, from: isize| {
            let mask = this.memory_mask(machine, class, element, from);
            machine.load(element, displaced(start, element, from), mask)
        };
        match class {
            Class::Unit => load(self, element, first),
            Class::Reversed => {
                let backwards = load(self, element, 1 - first - lanes);
                machine.reverse(width, backwards)
            }
            Class::EveryOther => {
                // The loads overlap by one, as the element after the last may not exist.
                let halves = [0, lanes - 1].map(|k| load(self, element, 2 * first + k));
                machine.alternate(width, halves, [0, 1])
            }
            Class::Paired => {
                let both = pair_element(element);
                let loaded = match (self.pairs.get(&(access, position)), both) {
                    (Some(&loaded), _) => loaded,
                    (None, Some(both)) => {
                        let mask = self.row_mask(machine, width, position);
                        [machine.load(both, at(2 * first), mask); 2]
                    }
                    (None, None) => [0, lanes].map(|k| load(self, element, 2 * first + k)),
                };
                self.pairs.insert((access, position), loaded);
                let bits = 8 * element.size() as u8;
                match (both, part) {
                    (None, _) => machine.alternate(width, loaded, [part; 2]),
                    (Some(_), 0) => {
                        let low = machine.constant(width, &[(1 << bits) - 1]);
                        machine.binary(Binary::And, width, loaded[0], low)
                    }
                    (Some(_), _) => machine.shift(Shift::Right, width, loaded[0], bits),
                }
            }
            Class::Splat | Class::Strided => unreachable!("invariant or scattered"),
        }
    }

    /// Stores the whole group.
    pub(super) fn store(&mut self, machine: &mut M, store: &Store, group: Group) {
        let &Store { access, value, second, offset } = store;
        let Access { element, class } = self.schedule.leaf.accesses[access];
        let width = element.width();
        let start = self.start(access, offset);
        let at = |elements: isize| displaced(start, element, elements);
        if let Group::Element = group {
            for (part, value) in (0..).zip([value].into_iter().chain(second)) {
                machine.store_lanes(element, &[at(part)], self.register(value, 0));
            }
            return;
        }
        let positions = group.registers(width);
        if self.is_scattered(access, offset) {
            for (i, position) in positions.enumerate() {
                let addresses = self.lane_addresses(access, offset, group, position);
                machine.store_lanes(element, &addresses, self.register(value, i));
            }
            return;
        }

        let lanes = self.lanes_per_register(width) as isize;
        let (first, end) = (positions.start as isize * lanes, positions.end as isize * lanes);
        let registers = |value| (0..positions.len()).map(|i| self.register(value, i)).collect();
        let (run, second): (Registers<_>, _) = (registers(value), second.map(registers));
        if let Some(second) = second {
            for (position, (a, b)) in positions.zip(run.into_iter().zip(second)) {
                let from = 2 * position as isize * lanes;
                if let Some(both) = pair_element(element) {
                    let high = machine.shift(Shift::Left, width, b, 8 * element.size() as u8);
                    let pairs = machine.binary(Binary::Or, width, a, high);
                    let mask = self.row_mask(machine, width, position);
                    machine.store(both, at(from), &[pairs], mask);
                } else {
                    let pairs = machine.interleave(width, a, b);
                    self.store_run(machine, start, from, &pairs);
                }
            }
        } else if class == Class::Reversed {
            let run: Registers<_> = run.iter().rev().map(|&r| machine.reverse(width, r)).collect();
            self.store_run(machine, start, 1 - end, &run);
        } else {
            self.store_run(machine, start, first, &run);
        }
    }

    /// Stores consecutive registers from `first` elements past `start`, two at a time where they
    /// pack into one.
    fn store_run(&mut self, machine: &mut M, start: Address<M::Reg>, first: isize, run: &[M::Reg]) {
        let Access { element, class } = self.schedule.leaf.accesses[start.access];
        let packs = !matches!(element, Element::F16 | Element::B32 | Element::B64);
        let together = if packs && self.masks.is_none() { 2 } else { 1 };
        let elements = together * self.lanes_per_register(element.width());
        for (from, registers) in (first..).step_by(elements).zip(run.chunks(together)) {
            let mask = self.memory_mask(machine, class, element, from);
            machine.store(element, displaced(start, element, from), registers, mask);
        }
    }

    /// Each lane's address in a counter.
    pub(super) fn counter(
        &self,
        machine: &mut M,
        access: usize,
        width: Width,
        group: Group,
        position: usize,
    ) -> M::Reg {
        let start = machine.splat(width, Scalar::Pointer(access));
        if let Group::Element = group {
            return start;
        }
        let mut distances = self.lane_numbers(machine, width, position);
        if self.schedule.stride(access) != Some(1) {
            let stride = machine.splat(width, Scalar::Stride(access));
            distances = machine.binary(Binary::Mul, width, stride, distances);
        }
        machine.binary(Binary::Add, width, start, distances)
    }

    /// The address of the step's first element, if the offset is the same in every lane.
    pub(super) fn start(&self, access: usize, offset: Option<Value>) -> Address<M::Reg> {
        Address { access, strides: 0, bytes: 0, offset: offset.map(|v| (self.register(v, 0), 0)) }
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
    ) -> Vec<Address<M::Reg>> {
        let width = self.schedule.leaf.accesses[access].element.width();
        let lanes = self.lanes_per_register(width);
        let group_start = group.registers(width).start * lanes;
        let offsets_per_register = self.lanes_per_register(Width::W64);
        let address = |element: usize| {
            let mut address = self.start(access, offset);
            match self.schedule.stride(access) {
                Some(stride) => address.bytes = element as i32 * stride,
                None => address.strides = element,
            }
            if let Some(offset) = offset.filter(|&v| self.varies(v)) {
                let lane = element - group_start;
                let register = self.register(offset, lane / offsets_per_register);
                address.offset = Some((register, lane % offsets_per_register));
            }
            address
        };
        (position * lanes..(position + 1) * lanes).map(address).collect()
    }
}

fn displaced<R>(address: Address<R>, element: Element, elements: isize) -> Address<R> {
    Address { bytes: address.bytes + elements as i32 * element.size() as i32, ..address }
}
