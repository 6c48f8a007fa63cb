//! Checks indices and offsets before a kernel adds them to an address.

use super::tile::Memory;
use super::workspace::make_room;
use crate::{DType, Error, ErrorKind, Result};
use std::ptr::with_exposed_provenance;
use stridefuse_ir::Graph;
use stridefuse_plan::plan::{Check, Limit, Plan};

/// # Safety
/// `address` is that of a valid element of the integer `dtype`.
unsafe fn read(address: usize, dtype: DType) -> i128 {
    let element = with_exposed_provenance::<u8>(address);
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            DType::I8 => element.cast::<i8>().read().into(),
            DType::I16 => element.cast::<i16>().read().into(),
            DType::I32 => element.cast::<i32>().read().into(),
            DType::I64 => element.cast::<i64>().read().into(),
            DType::U16 => element.cast::<u16>().read().into(),
            DType::U32 => element.cast::<u32>().read().into(),
            DType::U64 => element.cast::<u64>().read().into(),
            _ => element.read().into(),
        }
    }
}

/// # Safety
/// Conditions 1 to 3 of [`super`] hold, and the check's buffer has been written.
pub unsafe fn check(
    plan: &Plan,
    check: &Check,
    graph: &Graph,
    memory: &Memory,
    sorted: &mut Vec<u64>,
) -> Result<()> {
    let buffer = &plan.buffers[check.buffer];
    let start = memory.address(buffer.home, 0).wrapping_add_signed(buffer.start as isize);
    // SAFETY: the verifier has checked that the layout stays within the buffer.
    let element = |at: usize| unsafe { read(start + at * buffer.dtype.size(), buffer.dtype) };
    let indices = || check.layout.positions().map(element);
    let blame = |error| match check.limit {
        Limit::Gather { .. } => graph.blame(check.node, error),
        Limit::Offset { store, .. } | Limit::Rows { store, .. } => {
            graph.blame_store(&graph.stores()[store], error)
        }
    };

    let end = check.limit.end();
    if let Some((place, index)) =
        indices().enumerate().find(|(_, index)| !(0..end as i128).contains(index))
    {
        return Err(blame(match check.limit {
            Limit::Offset { length, room, .. } => Error::new(
                ErrorKind::Index,
                format_args!("an offset at which {length} of {room} indices fit"),
                index,
            ),
            _ => Error::new(
                ErrorKind::Index,
                format_args!("an index in 0..{end}"),
                format_args!("{index} as element {place}"),
            ),
        }));
    }
    if let Limit::Rows { .. } = check.limit {
        make_room(sorted, check.layout.len())?;
        sorted.extend(indices().map(|index| index as u64));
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
