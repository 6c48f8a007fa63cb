//! The ops that put a row in order, or run along it.

use super::array::{Array, tabulate};
use super::convert::{float, float_bits, integer};
use super::exact;
use super::rows::rows;
use crate::Result;
use crate::memory::collect;
use crate::op::ScanOp;
use std::cmp::Ordering;

/// How two elements compare. The zeros are equal, and NaN is the greatest if `nan_is` that.
fn compare(x: &Array, a: usize, b: usize, nan_is: Ordering) -> Ordering {
    if !x.dtype.is_float() {
        return integer(x.dtype, x.bits[a]).cmp(&integer(x.dtype, x.bits[b]));
    }
    match (x.float(a), x.float(b)) {
        (a, b) if a.is_nan() && b.is_nan() => Ordering::Equal,
        (a, b) => a.partial_cmp(&b).unwrap_or(if a.is_nan() { nan_is } else { nan_is.reverse() }),
    }
}

/// The index in each row of the first NaN, or else of the first element that none is more `extreme` than.
pub(super) fn extreme(x: &Array, axis: usize, extreme: Ordering) -> Result<Vec<u64>> {
    let better = |best: (u64, usize), next: (u64, usize)| {
        if compare(x, next.1, best.1, extreme) == extreme { next } else { best }
    };
    collect(rows(&x.shape, axis).map(|row| (0..).zip(row).reduce(better).map_or(0, |best| best.0)))
}

/// As many of the indices that sort each row as `shape` has room for.
pub(super) fn argsort(
    x: &Array,
    axis: usize,
    descending: bool,
    shape: &[usize],
) -> Result<Vec<u64>> {
    let mut bits = tabulate(shape, |_| 0)?;
    for (row, places) in rows(&x.shape, axis).zip(rows(shape, axis)) {
        let mut row = collect(row.enumerate())?;
        row.sort_unstable_by(|a, b| {
            let order = compare(x, a.1, b.1, Ordering::Greater);
            (if descending { order.reverse() } else { order }).then(a.0.cmp(&b.0))
        });
        places.zip(row).for_each(|(at, (index, _))| bits[at] = index as u64);
    }
    Ok(bits)
}

pub(super) fn scan(op: ScanOp, x: &Array, axis: usize) -> Result<Vec<u64>> {
    if op == ScanOp::Sum && x.dtype.is_float() {
        return running_float_sums(x, axis);
    }
    let mut bits = collect(x.bits.iter().copied())?;
    for row in rows(&x.shape, axis) {
        let mut so_far = None;
        for at in row {
            if let Some(so_far) = so_far {
                bits[at] = exact::binary(op.binary(), x.dtype, so_far, bits[at]);
            }
            so_far = Some(bits[at]);
        }
    }
    Ok(bits)
}

/// They add up in `f64`: in turn within each group of four, and then to the total before the group.
fn running_float_sums(x: &Array, axis: usize) -> Result<Vec<u64>> {
    let mut bits = collect(x.bits.iter().copied())?;
    for row in rows(&x.shape, axis) {
        let mut total = -0.0;
        let mut group = -0.0;
        for (index, at) in row.enumerate() {
            if index % 4 == 0 {
                total += group;
                group = -0.0;
            }
            group += float(x.dtype, bits[at]);
            bits[at] = float_bits(x.dtype, total + group);
        }
    }
    Ok(bits)
}
