//! The routines that run along rows: copies, scans, and the indices that sort.
//!
//! They are called as generated code is. Loop 0 is the row, access 0 the source and access 1 the target.

use super::arguments::{Counts, Steps, Strides, strides_of};
use super::sorting::Sorter;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;
use stridefuse_ir::DType;
use stridefuse_ir::op::ScanOp;
use stridefuse_lanes::order::SCAN_GROUP;
use stridefuse_plan::routine::{SOURCE, TARGET};

/// The rows that a routine is given: planes of them, in the source and in the target.
#[derive(Clone, Copy)]
pub struct Rows {
    source: Side,
    target: Side,
    /// The elements in a row.
    length: usize,
    rows: usize,
    planes: usize,
}

#[derive(Clone, Copy)]
struct Side {
    start: usize,
    element_stride: isize,
    row_stride: isize,
    plane_stride: isize,
}

/// The addresses of one row.
#[derive(Clone, Copy)]
struct Row {
    from: usize,
    to: usize,
}

impl Side {
    fn new(start: usize, [element_stride, row_stride, plane_stride]: Strides) -> Self {
        Self { start, element_stride, row_stride, plane_stride }
    }

    #[inline]
    fn row(&self, row: usize, plane: usize) -> usize {
        self.start.wrapping_add_signed(
            row as isize * self.row_stride + plane as isize * self.plane_stride,
        )
    }
}

impl Rows {
    /// From the arguments of a leaf.
    pub fn new(pointers: [usize; 2], steps: [Steps; 2], counts: Counts) -> Self {
        let side = |access: usize| Side::new(pointers[access], strides_of(steps[access], &counts));
        let [length, rows, planes] = counts;
        Self { source: side(SOURCE), target: side(TARGET), length, rows, planes }
    }

    #[inline]
    fn row(&self, row: usize, plane: usize) -> Row {
        Row { from: self.source.row(row, plane), to: self.target.row(row, plane) }
    }

    fn iter(&self) -> impl Iterator<Item = Row> {
        (0..self.planes).flat_map(move |plane| (0..self.rows).map(move |row| self.row(row, plane)))
    }
}

/// Copies rows of consecutive elements of `dtype`.
///
/// # Safety
/// As for [`scan`].
pub unsafe fn copy(rows: &Rows, dtype: DType) {
    for Row { from, to } in rows.iter() {
        let from = with_exposed_provenance::<u8>(from);
        let to = with_exposed_provenance_mut(to);
        // SAFETY: the caller's promise. The rows of an update in place may overlap.
        unsafe { from.copy_to(to, rows.length * dtype.size()) };
    }
}

/// An element of a scan. `max` and `min` are those of the ops.
trait Scanned: Copy {
    type Sum: Copy;
    /// What leaves any sum as it is.
    const NOTHING: Self::Sum;
    fn add(a: Self::Sum, b: Self::Sum) -> Self::Sum;
    fn widen(self) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> Self;
    fn mul(a: Self, b: Self) -> Self;
    fn max(a: Self, b: Self) -> Self;
    fn min(a: Self, b: Self) -> Self;
}

macro_rules! scanned {
    (floats: $($float:ty),*; integers: $($integer:ty),*) => {
        $(impl Scanned for $float {
            type Sum = f64;
            const NOTHING: f64 = -0.0;
            fn add(a: f64, b: f64) -> f64 { a + b }
            fn widen(self) -> f64 { self.into() }
            fn narrow(sum: f64) -> Self { sum as Self }
            fn mul(a: Self, b: Self) -> Self { a * b }
            fn max(a: Self, b: Self) -> Self { -<Self as Scanned>::min(-a, -b) }
            /// Each comparison gives its second operand for a NaN or for two zeros. So the union of
            /// their bits is a NaN or -0 where either is.
            fn min(a: Self, b: Self) -> Self {
                let one_way = if a < b { a } else { b };
                let other_way = if b < a { b } else { a };
                Self::from_bits(one_way.to_bits() | other_way.to_bits())
            }
        })*
        $(impl Scanned for $integer {
            type Sum = Self;
            const NOTHING: Self = 0;
            fn add(a: Self, b: Self) -> Self { a.wrapping_add(b) }
            fn widen(self) -> Self { self }
            fn narrow(sum: Self) -> Self { sum }
            fn mul(a: Self, b: Self) -> Self { a.wrapping_mul(b) }
            fn max(a: Self, b: Self) -> Self { Ord::max(a, b) }
            fn min(a: Self, b: Self) -> Self { Ord::min(a, b) }
        })*
    };
}

scanned!(floats: f32, f64; integers: i32, i64);

/// A scan of elements of `dtype`, which has 4 or 8 bytes.
///
/// # Safety
/// Every element that `rows` lead to is a valid one, and nobody else touches those of the target.
pub unsafe fn scan(rows: &Rows, op: ScanOp, dtype: DType) {
    // SAFETY: the caller's promise, and each type has the size of `dtype`.
    unsafe {
        match dtype {
            DType::F32 => scan_as::<f32>(rows, op),
            DType::F64 => scan_as::<f64>(rows, op),
            _ if dtype.size() == 4 => scan_as::<i32>(rows, op),
            _ => scan_as::<i64>(rows, op),
        }
    }
}

/// Rows that lie side by side advance together, a cache line of them at a time.
///
/// # Safety
/// As for [`scan`].
unsafe fn scan_as<T: Scanned>(rows: &Rows, op: ScanOp) {
    const COLUMNS: usize = 16;
    let size = size_of::<T>() as isize;
    let is_dense = rows.source.element_stride == size && rows.target.element_stride == size;
    let is_side_by_side = rows.source.row_stride == size && rows.target.row_stride == size;
    let together = if is_side_by_side { rows.rows / COLUMNS * COLUMNS } else { 0 };
    for plane in 0..rows.planes {
        for row in (0..together).step_by(COLUMNS) {
            // SAFETY: the caller's promise, and each of the columns is a row of loop 1.
            unsafe { scan_columns::<T, COLUMNS>(rows, rows.row(row, plane), op) };
        }
        for row in together..rows.rows {
            let Row { from, to } = rows.row(row, plane);
            let length = rows.length;
            // SAFETY: the caller's promise. A target shares no element with the source.
            unsafe {
                if is_dense && op == ScanOp::Sum {
                    let from = slice::from_raw_parts(with_exposed_provenance::<T>(from), length);
                    sum_row(
                        from,
                        slice::from_raw_parts_mut(with_exposed_provenance_mut(to), length),
                    )
                } else {
                    scan_columns::<T, 1>(rows, Row { from, to }, op)
                }
            };
        }
    }
}

/// The scans of `N` rows side by side.
///
/// # Safety
/// As for [`scan`], and `N` rows start side by side at these addresses.
#[inline]
unsafe fn scan_columns<T: Scanned, const N: usize>(rows: &Rows, first: Row, op: ScanOp) {
    // SAFETY: the caller's promise.
    unsafe {
        match op {
            ScanOp::Sum => sum_columns::<T, N>(rows, first),
            ScanOp::Product => join_in_turn::<T, N>(rows, first, T::mul),
            ScanOp::Max => join_in_turn::<T, N>(rows, first, T::max),
            ScanOp::Min => join_in_turn::<T, N>(rows, first, T::min),
        }
    }
}

/// # Safety
/// As for [`scan_columns`].
#[inline]
unsafe fn join_in_turn<T: Copy, const N: usize>(
    rows: &Rows,
    Row { mut from, mut to }: Row,
    join: impl Fn(T, T) -> T,
) {
    let mut so_far: Option<[T; N]> = None;
    for _ in 0..rows.length {
        // SAFETY: the caller's promise, as there are `length` steps.
        let elements = unsafe { with_exposed_provenance::<[T; N]>(from).read() };
        let joined = so_far.map_or(elements, |so_far| {
            std::array::from_fn(|column| join(so_far[column], elements[column]))
        });
        // SAFETY: the same.
        unsafe { with_exposed_provenance_mut::<[T; N]>(to).write(joined) };
        so_far = Some(joined);
        from = from.wrapping_add_signed(rows.source.element_stride);
        to = to.wrapping_add_signed(rows.target.element_stride);
    }
}

/// # Safety
/// As for [`scan_columns`].
#[inline]
unsafe fn sum_columns<T: Scanned, const N: usize>(rows: &Rows, Row { mut from, mut to }: Row) {
    let mut totals = [T::NOTHING; N];
    let length = rows.length;
    let mut add_group = |count: usize| {
        let mut group = [T::NOTHING; N];
        for _ in 0..count {
            // SAFETY: the caller's promise, as there are `length` steps in all.
            let elements = unsafe { with_exposed_provenance::<[T; N]>(from).read() };
            group = std::array::from_fn(|column| T::add(group[column], elements[column].widen()));
            let sums =
                std::array::from_fn(|column| T::narrow(T::add(totals[column], group[column])));
            // SAFETY: the same.
            unsafe { with_exposed_provenance_mut::<[T; N]>(to).write(sums) };
            from = from.wrapping_add_signed(rows.source.element_stride);
            to = to.wrapping_add_signed(rows.target.element_stride);
        }
        totals = std::array::from_fn(|column| T::add(totals[column], group[column]));
    };
    (0..length / SCAN_GROUP).for_each(|_| add_group(SCAN_GROUP));
    add_group(length % SCAN_GROUP);
}

/// The sums of one contiguous row, whose groups convert and move as vectors.
fn sum_row<T: Scanned>(from: &[T], to: &mut [T]) {
    let mut total = T::NOTHING;
    let mut add_group = |from: &[T], to: &mut [T]| {
        let mut group = T::NOTHING;
        let mut sums = [T::NOTHING; SCAN_GROUP];
        for (sum, element) in sums.iter_mut().zip(from) {
            group = T::add(group, element.widen());
            *sum = group;
        }
        to.iter_mut().zip(sums).for_each(|(target, sum)| *target = T::narrow(T::add(total, sum)));
        total = T::add(total, group);
    };
    let (groups, rest) = from.as_chunks::<SCAN_GROUP>();
    let (sums, last) = to.as_chunks_mut::<SCAN_GROUP>();
    groups.iter().zip(sums).for_each(|(from, to)| add_group(from, to));
    add_group(rest, last);
}

/// The indices of the `count` least keys of each row, at the start of its `width` words of the target.
///
/// # Safety
/// Each row of the source has consecutive, valid keys of `dtype`, which is `i32` or `i64`. Each row
/// of the target has `width` initialised `i64`s that nobody else touches.
pub unsafe fn order(rows: &Rows, dtype: DType, count: usize, width: usize, mut sorter: Sorter) {
    let length = rows.length;
    for Row { from, to } in rows.iter() {
        // SAFETY: the caller's promise.
        unsafe {
            let words = slice::from_raw_parts_mut(with_exposed_provenance_mut::<i64>(to), width);
            if dtype == DType::I32 {
                let keys = slice::from_raw_parts(with_exposed_provenance::<i32>(from), length);
                sorter.order(keys, count, words);
            } else {
                let keys = slice::from_raw_parts(with_exposed_provenance::<i64>(from), length);
                sorter.order(keys, count, words);
            }
        }
    }
}
