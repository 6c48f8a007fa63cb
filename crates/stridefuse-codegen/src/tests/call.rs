//! Random arguments for a leaf, and a way to run its code between guard pages.

use fastrand::Rng;
use region::Protection;
use stridefuse_lanes::{Access, Element, Inst, Leaf, Width};

use super::random::{MAX_OFFSET, OFFSETS_BELOW, bits, holds_indices};

#[derive(Clone)]
pub struct Call {
    /// For each access, exactly the bytes that it spans. A counter has none.
    pub buffers: Vec<Vec<u8>>,
    /// Where in its buffer each access starts.
    pub starts: Vec<isize>,
    pub steps: Vec<[isize; 3]>,
    pub counts: [usize; 3],
}

impl Call {
    pub fn random(rng: &mut Rng, leaf: &Leaf, counts: [usize; 3]) -> Self {
        let mut is_counter = vec![false; leaf.accesses.len()];
        let mut has_offset = is_counter.clone();
        let mut displacements = vec![0; leaf.accesses.len()];
        for &(inst, _) in &leaf.insts {
            match inst {
                Inst::Address(access) => is_counter[access] = true,
                Inst::Load { access, offset, displacement, .. } => {
                    has_offset[access] |= offset.is_some();
                    displacements[access] = displacement.max(displacements[access]);
                }
                _ => {}
            }
        }
        for store in &leaf.stores {
            has_offset[store.access] |= store.offset.is_some();
            displacements[store.access] = store.displacement.max(displacements[store.access]);
        }

        let mut call = Self { buffers: vec![], starts: vec![], steps: vec![], counts };
        let [n, rows, planes] = counts.map(|count| count as isize);
        for (index, &Access { element, class, spans_strip }) in leaf.accesses.iter().enumerate() {
            let parts = match &leaf.sums {
                Some(sums) if sums.from == index => sums.count,
                _ => class.parts(),
            };
            let run = (leaf.strip.filter(|_| spans_strip).unwrap_or(1) * parts) as isize;
            let reach = run
                + isize::from(has_offset[index]) * MAX_OFFSET as isize
                + displacements[index] as isize;
            let apart = if spans_strip { reach } else { 1 };
            let stride = class.stride().unwrap_or_else(|| apart * [-5, -2, 1, 3][rng.usize(..4)]);
            let row_span = (n - 1) * stride.abs() + reach;
            let row = row_span + rng.isize(0..3);
            let plane = rows * row + rng.isize(0..3);
            let size = element.size() as isize;
            call.steps.push([stride, row - n * stride, plane - rows * row].map(|step| step * size));
            if is_counter[index] {
                call.starts.push(rng.i64(-1 << 40..1 << 40) as isize);
                call.buffers.push(vec![]);
            } else {
                let below = isize::from(has_offset[index]) * OFFSETS_BELOW as isize;
                call.starts.push(((n - 1) * (-stride).max(0) + below) * size);
                let elements = (planes - 1) * plane + (rows - 1) * row + row_span;
                let are_indices = holds_indices(leaf, index);
                let random = |_| random_element(rng, element, are_indices);
                call.buffers.push((0..elements).flat_map(random).collect());
            }
        }
        call
    }

    /// Calls `run` with each buffer flush against a page that faults, and copies the buffers back.
    pub fn run_guarded(
        &mut self,
        rng: &mut Rng,
        run: impl FnOnce(*const usize, *const [isize; 3], *const [usize; 3]),
    ) {
        let page = region::page::size();
        let mut place = |buffer: &Vec<u8>| {
            let room = buffer.len().max(1).next_multiple_of(page);
            let mut pages = region::alloc(room + 2 * page, Protection::NONE).unwrap();
            let usable = pages.as_mut_ptr::<u8>().wrapping_add(page);
            let start = usable.wrapping_add(if rng.bool() { 0 } else { room - buffer.len() });
            // SAFETY: `room` bytes from `usable` are in the new mapping, and hold the buffer.
            unsafe {
                region::protect(usable, room, Protection::READ_WRITE).unwrap();
                start.copy_from(buffer.as_ptr(), buffer.len());
            }
            (pages, start)
        };
        let placed: Vec<_> = self.buffers.iter().map(&mut place).collect();
        let pointers: Vec<usize> = (0..placed.len())
            .map(|i| {
                let base = if self.buffers[i].is_empty() { 0 } else { placed[i].1 as usize };
                base.wrapping_add_signed(self.starts[i])
            })
            .collect();
        run(pointers.as_ptr(), self.steps.as_ptr(), &self.counts);
        for (buffer, (_, start)) in self.buffers.iter_mut().zip(&placed) {
            // SAFETY: the same bytes as above, and `placed` still owns the mapping.
            unsafe { start.copy_to(buffer.as_mut_ptr(), buffer.len()) };
        }
    }
}

fn random_element(
    rng: &mut Rng,
    element: Element,
    is_index: bool,
) -> impl Iterator<Item = u8> + use<> {
    let bits = match (is_index, element.size() < 4) {
        (true, true) => rng.u64(..=MAX_OFFSET - OFFSETS_BELOW),
        (true, false) => rng.u64(..=MAX_OFFSET).wrapping_sub(OFFSETS_BELOW),
        (false, true) => rng.u64(..),
        (false, false) => bits(rng, element.width(Width::W32)),
    };
    bits.to_le_bytes().into_iter().take(element.size())
}
