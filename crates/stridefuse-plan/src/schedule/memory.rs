//! Places temporaries in one block, where those that are never alive together share room.

use crate::group::Kernel;
use crate::plan::Buffer;
use crate::tuning::LINE_BYTES;
use std::collections::BTreeMap;
use std::ops::Range;

/// The room that `buffer` takes, so that the next one is aligned too.
pub fn padded_bytes(buffer: &Buffer) -> i64 {
    (buffer.len * buffer.dtype.size() as i64 + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES
}

/// Sets the start of each temporary, and returns the size of the block.
pub fn place_temporaries(kernels: &[Kernel], buffers: &mut [Buffer]) -> usize {
    let mut last_use = vec![0; buffers.len()];
    for (number, kernel) in kernels.iter().enumerate() {
        kernel
            .drafts
            .iter()
            .flat_map(|draft| &draft.regions)
            .for_each(|access| last_use[access.buffer] = number);
    }

    let mut expiring = vec![Vec::new(); kernels.len()];
    let (mut holes, mut size) = (Holes::new(), 0);
    for (number, kernel) in kernels.iter().enumerate() {
        let result = kernel.drafts[0].store().buffer;
        let buffer = &mut buffers[result];
        if buffer.materialised.is_some() {
            let room = holes.take(padded_bytes(buffer).into());
            // No allocation of a size that saturates can succeed.
            buffer.start = i64::try_from(room.start).unwrap_or(i64::MAX);
            size = size.max(room.start + i128::from(buffer.len) * buffer.dtype.size() as i128);
            expiring[last_use[result]].push(room);
        }
        std::mem::take(&mut expiring[number]).into_iter().for_each(|room| holes.give_back(room));
    }
    usize::try_from(size).unwrap_or(usize::MAX)
}

/// The start and the end of each free range. The last has no end to speak of.
struct Holes(BTreeMap<i128, i128>);

impl Holes {
    fn new() -> Self {
        Self(BTreeMap::from([(0, i128::MAX)]))
    }

    /// The lowest free range of this many `bytes`.
    fn take(&mut self, bytes: i128) -> Range<i128> {
        let fits = |(start, end): &(&i128, &i128)| *end - *start >= bytes;
        let (&start, &end) = self.0.iter().find(fits).expect("the last hole fits anything");
        self.0.remove(&start);
        if start + bytes < end {
            self.0.insert(start + bytes, end);
        }
        start..start + bytes
    }

    fn give_back(&mut self, room: Range<i128>) {
        let end = self.0.remove(&room.end).unwrap_or(room.end);
        let before = self.0.range(..room.start).next_back().filter(|(_, end)| **end == room.start);
        self.0.insert(before.map_or(room.start, |(&start, _)| start), end);
    }
}

#[test]
fn neighbouring_holes_become_one() {
    let mut holes = Holes::new();
    let [a, b, c, d] = [64, 128, 64, 64].map(|bytes| holes.take(bytes));
    assert_eq!(d, 256..320);
    holes.give_back(a);
    holes.give_back(c);
    assert_eq!(holes.take(128), 320..448);
    holes.give_back(b);
    assert_eq!([holes.take(192), holes.take(64), holes.take(64)], [0..192, 192..256, 448..512]);
}
