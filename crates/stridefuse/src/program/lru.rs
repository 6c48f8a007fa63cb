//! A small cache that forgets what was used longest ago.

use std::collections::VecDeque;

pub struct Lru<T> {
    /// The latest first.
    entries: VecDeque<(u64, T)>,
    capacity: usize,
}

impl<T> Lru<T> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: VecDeque::new(), capacity }
    }

    /// The entry used last.
    #[inline]
    pub fn latest(&self) -> Option<&T> {
        self.entries.front().map(|(_, entry)| entry)
    }

    /// The entry with this `hash` that `matches`, which becomes the latest.
    pub fn find(&mut self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&T> {
        let position =
            self.entries.iter().position(|(known, entry)| *known == hash && matches(entry))?;
        let found = self.entries.remove(position)?;
        self.entries.push_front(found);
        self.latest()
    }

    pub fn insert(&mut self, hash: u64, entry: T) {
        self.entries.truncate(self.capacity - 1);
        self.entries.push_front((hash, entry));
    }
}

#[cfg(test)]
mod tests {
    use super::Lru;

    #[test]
    fn forgets_the_entry_used_longest_ago() {
        let mut cache = Lru::new(2);
        cache.insert(7, 'a');
        cache.insert(7, 'b');
        assert_eq!(cache.find(7, |&entry| entry == 'a'), Some(&'a'));
        cache.insert(8, 'c');
        assert_eq!(cache.find(7, |&entry| entry == 'b'), None);
        assert_eq!(cache.find(7, |_| true), Some(&'a'));
    }
}
