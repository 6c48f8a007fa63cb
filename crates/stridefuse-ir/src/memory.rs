//! Allocation that fails with an error. Whatever grows with the size of a tensor goes through it.

use crate::{Error, ErrorKind, Result};

/// The error for a refused request of `count` items of `size` bytes.
pub fn out_of_memory(count: usize, size: usize) -> Error {
    let expected = format!("{} bytes of memory", count as u128 * size as u128);
    Error::new(ErrorKind::Memory, expected, "too little")
}

/// An empty vector with room for `count` items.
pub fn reserve<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| out_of_memory(count, size_of::<T>()))?;
    Ok(items)
}

/// The `items` as a vector.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = reserve(items.len())?;
    all.extend(items);
    Ok(all)
}
