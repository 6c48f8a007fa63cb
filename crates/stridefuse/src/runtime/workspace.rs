//! The memory that a call needs besides its tensors. It is kept, so a warm call allocates nothing.

use crate::{Error, ErrorKind, Result};

/// Two cache lines, as some CPUs fetch them in pairs. Threads' areas are this far apart.
pub const ALIGNMENT: usize = 128;

#[derive(Default)]
pub struct Workspace {
    /// Only its capacity is used: kernels write each element before they read it.
    block: Vec<u8>,
    /// The address of each home that the threads share.
    pub(super) homes: Vec<usize>,
    /// Room to sort indices in.
    pub(super) sorted: Vec<u64>,
}

pub(super) fn reserve<T>(items: &mut Vec<T>, count: usize) -> Result<()> {
    items.clear();
    if items.capacity() < count {
        *items = Vec::new();
        items.try_reserve_exact(count).map_err(|_| {
            let bytes = count.saturating_mul(size_of::<T>());
            Error::new(
                ErrorKind::Memory,
                format_args!("{bytes} bytes of memory for temporaries"),
                "too little",
            )
        })?;
    }
    Ok(())
}

impl Workspace {
    /// The address of `bytes` of aligned memory, valid until the next request.
    #[inline]
    pub(super) fn room(&mut self, bytes: usize) -> Result<usize> {
        reserve(&mut self.block, bytes.saturating_add(ALIGNMENT))?;
        Ok(self.block.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT))
    }
}
