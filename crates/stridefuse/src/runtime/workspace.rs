//! The memory that a call needs besides its tensors. It is kept, so a warm call allocates nothing.

use crate::Result;
use stridefuse_ir::memory::reserve;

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

/// Empties `items`, and makes room for `count`.
pub(super) fn make_room<T>(items: &mut Vec<T>, count: usize) -> Result<()> {
    items.clear();
    if items.capacity() < count {
        // The old block goes first, so that the two never have to fit together.
        *items = Vec::new();
        *items = reserve(count).map_err(|error| error.about("temporaries"))?;
    }
    Ok(())
}

impl Workspace {
    /// The address of `bytes` of aligned memory, valid until the next request.
    #[inline]
    pub(super) fn room(&mut self, bytes: usize) -> Result<usize> {
        make_room(&mut self.block, bytes.saturating_add(ALIGNMENT))?;
        Ok(self.block.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT))
    }
}
