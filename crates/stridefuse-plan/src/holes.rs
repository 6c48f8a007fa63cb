//! Hands out the room in a block of memory, and takes it back.

use std::collections::BTreeMap;
use std::ops::Range;

/// The start and the end of each free range. The last has no end to speak of.
pub struct Holes(BTreeMap<i128, i128>);

impl Holes {
    pub fn new() -> Self {
        Self(BTreeMap::from([(0, i128::MAX)]))
    }

    /// The lowest free range of this many `bytes`.
    pub fn take(&mut self, bytes: i128) -> Range<i128> {
        self.take_if(bytes, |_| true)
    }

    /// The same, but it leaves a much larger hole for a larger value. In a softmax, the sums of the rows would otherwise
    /// take the start of the room that the quotients need.
    pub fn take_snugly(&mut self, bytes: i128) -> Range<i128> {
        self.take_if(bytes, |hole| hole.end == i128::MAX || hole.end - hole.start <= 8 * bytes)
    }

    fn take_if(&mut self, bytes: i128, suits: impl Fn(Range<i128>) -> bool) -> Range<i128> {
        let fits = |&(&start, &end): &(&i128, &i128)| end - start >= bytes && suits(start..end);
        let (&start, &end) = self.0.iter().find(fits).expect("the last hole fits anything");
        self.0.remove(&start);
        if start + bytes < end {
            self.0.insert(start + bytes, end);
        }
        start..start + bytes
    }

    pub fn give_back(&mut self, room: Range<i128>) {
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
