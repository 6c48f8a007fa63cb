//! A small cache that forgets what was used longest ago.

use std::collections::VecDeque;

struct Entry<T> {
    hash: u64,
    weight: usize,
    value: T,
}

pub struct Lru<T> {
    /// The latest first.
    entries: VecDeque<Entry<T>>,
    /// The most that they may weigh together. The latest stays, whatever it weighs.
    capacity: usize,
    weight: usize,
}

impl<T> Lru<T> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: VecDeque::new(), capacity, weight: 0 }
    }

    /// The value used last.
    #[inline]
    pub fn latest(&self) -> Option<&T> {
        self.entries.front().map(|entry| &entry.value)
    }

    /// The value with this `hash` that `matches`.
    pub fn peek(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&T> {
        let entry =
            self.entries.iter().find(|entry| entry.hash == hash && matches(&entry.value))?;
        Some(&entry.value)
    }

    /// The value with this `hash` that `matches`, which becomes the latest.
    pub fn find(&mut self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&T> {
        let position =
            self.entries.iter().position(|entry| entry.hash == hash && matches(&entry.value))?;
        let found = self.entries.remove(position)?;
        self.entries.push_front(found);
        self.latest()
    }

    pub fn insert(&mut self, hash: u64, weight: usize, value: T) {
        self.weight += weight;
        while self.weight > self.capacity
            && let Some(oldest) = self.entries.pop_back()
        {
            self.weight -= oldest.weight;
        }
        self.entries.push_front(Entry { hash, weight, value });
    }
}

#[cfg(test)]
mod tests {
    use super::Lru;

    #[test]
    fn forgets_the_entry_used_longest_ago() {
        let mut cache = Lru::new(2);
        cache.insert(7, 1, 'a');
        cache.insert(7, 1, 'b');
        assert_eq!(cache.find(7, |&entry| entry == 'a'), Some(&'a'));
        cache.insert(8, 1, 'c');
        assert_eq!(cache.find(7, |&entry| entry == 'b'), None);
        assert_eq!(cache.find(7, |_| true), Some(&'a'));
    }

    #[test]
    fn an_entry_that_is_too_heavy_stays_alone_until_the_next() {
        let mut cache = Lru::new(2);
        cache.insert(1, 1, 'a');
        cache.insert(2, 9, 'b');
        assert_eq!(cache.find(1, |_| true), None);
        assert_eq!(cache.find(2, |_| true), Some(&'b'));
        cache.insert(3, 1, 'c');
        cache.insert(4, 1, 'd');
        assert_eq!(cache.find(2, |_| true), None);
        assert_eq!(cache.find(3, |_| true), Some(&'c'));
    }
}
