//! The indices that sort a row of integer keys. Equal keys keep their order.
//!
//! A key and its index are sorted as one word, with the index in the low bits. If the two do not fit, the key loses its
//! last bits, and the few words that then tie are put in order afterwards.

#[cfg(target_arch = "x86_64")]
mod network;
mod select;

/// Sorts one row after another.
pub struct Sorter {
    /// Narrower vectors have no instruction for the lesser of two words.
    #[cfg(target_arch = "x86_64")]
    network: Option<network::Network>,
}

impl Sorter {
    /// # Safety
    /// This CPU has vectors of so many bytes, as a [`Machine`](stridefuse_lanes::Machine) counts them.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub unsafe fn new(vector_bytes: usize) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            network: (vector_bytes == 64).then(network::Network::default),
        }
    }

    /// Puts the indices of the `count` least `keys` at the start of `words`, the rest of which is room to work in.
    pub fn order<K: Copy + Ord + Into<i64>>(
        &mut self,
        keys: &[K],
        count: usize,
        words: &mut [i64],
    ) {
        let Some(words) = words.get_mut(..keys.len()) else {
            return select::least(keys, count, words);
        };
        #[cfg(target_arch = "x86_64")]
        if let Some(network) = &mut self.network {
            // SAFETY: whoever made this sorter has promised that the CPU has AVX-512.
            return unsafe { order_in_wide_vectors(keys, words, network) };
        }
        order_all(keys, words, <[i64]>::sort_unstable);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn order_in_wide_vectors<K: Copy + Ord + Into<i64>>(
    keys: &[K],
    words: &mut [i64],
    network: &mut network::Network,
) {
    order_all(keys, words, |words| network.sort(words));
}

/// There are as many `words` as `keys`.
#[inline(always)]
fn order_all<K: Copy + Ord + Into<i64>>(
    keys: &[K],
    words: &mut [i64],
    sort: impl FnOnce(&mut [i64]),
) {
    let index_bits = keys.len().next_power_of_two().ilog2();
    let index_of = |word: i64| word & ((1 << index_bits) - 1);
    let mut lowest = i64::from(i32::MIN);
    let mut highest = i64::from(i32::MAX);
    if size_of::<K>() > 4 {
        (lowest, highest) = (i64::MAX, i64::MIN);
        for &key in keys {
            lowest = lowest.min(key.into());
            highest = highest.max(key.into());
        }
    }
    let key_bits = u64::BITS - highest.abs_diff(lowest).leading_zeros();
    let lost_bits = (key_bits + index_bits).saturating_sub(i64::BITS - 1);
    for (index, (word, &key)) in words.iter_mut().zip(keys).enumerate() {
        let kept = key.into().wrapping_sub(lowest) as u64 >> lost_bits;
        *word = (kept << index_bits) as i64 | index as i64;
    }
    sort(words);
    let ties = |a: &i64, b: &i64| a >> index_bits == b >> index_bits;
    let mut has_ties = false;
    for (a, b) in words.iter().zip(&words[1..]) {
        has_ties |= ties(a, b);
    }
    if lost_bits > 0 && has_ties {
        for tied in words.chunk_by_mut(ties).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|&word| (keys[index_of(word) as usize], word));
        }
    }
    for word in words {
        *word = index_of(*word);
    }
}
