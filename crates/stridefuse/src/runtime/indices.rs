//! Checks indices and offsets before a kernel adds them to an address.

use super::tile::Memory;
use super::workspace::make_room;
use crate::{DType, Error, ErrorKind, Layout, Result};
use smallvec::SmallVec;
use std::ptr::with_exposed_provenance;
use stridefuse_ir::layout::{runs, without_repeats};
use stridefuse_ir::{Extents, Graph};
use stridefuse_plan::plan::{Check, Limit, Plan};

/// The way through the indices of one check, which is worked out once for all calls.
pub struct IndexWalk {
    /// Their layout, without the axes that they are broadcast along.
    distinct: Layout,
    /// The same in memory order, as runs of `length` neighbours from each of these positions.
    starts: Layout,
    length: usize,
}

impl IndexWalk {
    pub fn new(check: &Check) -> Self {
        let distinct = without_repeats(&check.layout);
        let mut runs = runs(&distinct);
        runs.sort_unstable_by_key(|&(_, stride)| std::cmp::Reverse(stride.unsigned_abs()));
        let is_contiguous = runs.last().is_some_and(|&(_, stride)| stride == 1);
        let length = if is_contiguous { runs.pop().map_or(1, |(length, _)| length) } else { 1 };
        let (shape, strides): (Extents, SmallVec<[_; 6]>) = runs.into_iter().unzip();
        let starts =
            Layout::new(&shape, &strides, distinct.offset()).expect("it is a part of a layout");
        Self { distinct, starts, length }
    }
}

/// Indices in memory.
struct Indices<'a, T> {
    start: *const T,
    walk: &'a IndexWalk,
}

impl<'a, T: Copy + Into<i128>> Indices<'a, T> {
    /// # Safety
    /// Each position of `walk` from `start` is a valid `T` for as long as the result lives.
    unsafe fn new(start: usize, walk: &'a IndexWalk) -> Self {
        Self { start: with_exposed_provenance(start), walk }
    }

    fn iter(&self) -> impl Iterator<Item = i128> {
        // SAFETY: the promise of `new`.
        self.walk.distinct.positions().map(|at| unsafe { self.start.add(at).read() }.into())
    }

    /// The first that is not below `end`, and its number. `suspect` must flag each run that has one.
    fn first_outside(&self, end: usize, suspect: impl Fn(&[T]) -> bool) -> Option<(usize, i128)> {
        // SAFETY: the promise of `new`, as each run is `length` positions of the walk.
        let run = |at| unsafe { std::slice::from_raw_parts(self.start.add(at), self.walk.length) };
        self.walk.starts.positions().any(|at| suspect(run(at))).then_some(())?;
        self.iter().enumerate().find(|(_, index)| !(0..end as i128).contains(index))
    }
}

/// Element `number` of `layout` without its broadcast axes, as an element of all of it.
fn place_in(layout: &Layout, mut number: usize) -> usize {
    let mut place = 0;
    let mut unit = 1;
    for (&size, &stride) in layout.shape().iter().zip(layout.strides()).rev() {
        if stride != 0 {
            place += number % size * unit;
            number /= size;
        }
        unit *= size;
    }
    place
}

/// # Safety
/// Conditions 1 to 3 of [`super`] hold, `walk` is the check's own, and its buffer has been written.
pub unsafe fn check(
    plan: &Plan,
    check: &Check,
    walk: &IndexWalk,
    graph: &Graph,
    memory: &Memory,
    sorted: &mut Vec<u64>,
) -> Result<()> {
    let buffer = &plan.buffers[check.buffer];
    let start = memory.address(buffer.home, 0).wrapping_add_signed(buffer.start as isize);
    let end = check.limit.end();
    let must_differ = matches!(check.limit, Limit::Rows { .. });
    macro_rules! first_outside {
        ($type:ty, $signed:ty) => {{
            // SAFETY: the verifier has checked that the layout stays within the buffer.
            let indices = unsafe { Indices::<$type>::new(start, walk) };
            // A sign bit turns up if an index is negative or past the highest. So written, the
            // loop is vectorized even where the CPU cannot compare 64 bits.
            let highest = (end as i128 - 1).min(<$signed>::MAX.into()) as $signed;
            let flag = |all, &index: &$type| {
                all | index as $signed | highest.wrapping_sub(index as $signed)
            };
            let outside = indices.first_outside(end, |run| run.iter().fold(0, flag) < 0);
            if must_differ {
                // An index that is broadcast repeats, which two of it show.
                let again = indices.iter().take(check.layout.broadcast_axes().count().min(1));
                make_room(sorted, walk.distinct.len() + 1)?;
                sorted.extend(indices.iter().chain(again).map(|index| index as u64));
            }
            outside
        }};
    }
    let outside = match buffer.dtype {
        DType::I8 => first_outside!(i8, i8),
        DType::I16 => first_outside!(i16, i16),
        DType::I32 => first_outside!(i32, i32),
        DType::I64 => first_outside!(i64, i64),
        DType::U16 => first_outside!(u16, i32),
        DType::U32 => first_outside!(u32, i64),
        DType::U64 => first_outside!(u64, i64),
        _ => first_outside!(u8, i16),
    };
    let blame = |error| match check.limit {
        Limit::Gather { .. } => graph.blame(check.node, error),
        Limit::Offset { store, .. } | Limit::Rows { store, .. } => {
            graph.blame_store(&graph.stores()[store], error)
        }
    };

    if let Some((number, index)) = outside {
        let place = if check.is_extreme {
            String::new()
        } else {
            format!(" as element {}", place_in(&check.layout, number))
        };
        return Err(blame(match check.limit {
            Limit::Offset { length, room, .. } => Error::new(
                ErrorKind::Index,
                format_args!("an offset at which {length} of {room} indices fit"),
                index,
            ),
            _ => Error::new(
                ErrorKind::Index,
                format_args!("an index in 0..{end}"),
                format_args!("{index}{place}"),
            ),
        }));
    }
    if must_differ {
        sorted.sort_unstable();
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(blame(Error::new(
                ErrorKind::Index,
                "each row once",
                format_args!("{} again", twice[0]),
            )));
        }
    }
    Ok(())
}
