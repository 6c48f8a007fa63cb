//! Aligned memory whose allocation may fail.

use crate::{DType, Result};
use std::alloc::{self, Layout};
use std::ptr::NonNull;
use stridefuse_ir::memory::out_of_memory;

/// A cache line, which is also the widest vector.
const ALIGNMENT: usize = 64;

/// An allocation of its own.
pub(super) struct Buffer {
    block: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the buffer owns its block, as a `Box<[u8]>` would.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Room for `count` elements, all zero.
    pub fn zeroed(count: usize, dtype: DType) -> Result<Self> {
        Self::allocate(count, dtype, alloc::alloc_zeroed)
    }

    /// The same with no values yet.
    pub fn unwritten(count: usize, dtype: DType) -> Result<Self> {
        let buffer = Self::allocate(count, dtype, alloc::alloc)?;
        #[cfg(target_os = "linux")]
        buffer.ask_for_huge_pages();
        Ok(buffer)
    }

    /// A huge page takes one page fault where small ones take 512. Only those that lie wholly in the buffer are asked for,
    /// so a buffer that is written in full takes no more memory.
    #[cfg(target_os = "linux")]
    fn ask_for_huge_pages(&self) {
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        let first_page = self.start().map_addr(|address| address.next_multiple_of(HUGE_PAGE_BYTES));
        let end = self.start().addr() + self.bytes();
        let pages = end.saturating_sub(first_page.addr()) / HUGE_PAGE_BYTES;
        if pages > 0 {
            // SAFETY: the pages are within the buffer, and the advice changes none of their bytes. A kernel
            // without huge pages refuses it, which does no harm.
            unsafe {
                libc::madvise(first_page.cast(), pages * HUGE_PAGE_BYTES, libc::MADV_HUGEPAGE)
            };
        }
    }

    fn allocate(
        count: usize,
        dtype: DType,
        allocator: unsafe fn(Layout) -> *mut u8,
    ) -> Result<Self> {
        // Aligned by hand: asked for a large alignment, the system allocator clears the block
        // itself, where otherwise it hands out untouched pages.
        let bytes = count.saturating_mul(dtype.size()).saturating_add(ALIGNMENT);
        let layout = Layout::array::<u8>(bytes).map_err(|_| out_of_memory(count, dtype.size()))?;
        // SAFETY: the size is at least `ALIGNMENT`, so not zero.
        let block = NonNull::new(unsafe { allocator(layout) });
        Ok(Self { block: block.ok_or_else(|| out_of_memory(count, dtype.size()))?, layout })
    }

    /// The address of the first element.
    pub fn start(&self) -> *mut u8 {
        self.block.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }

    /// The bytes that the elements take.
    pub fn bytes(&self) -> usize {
        self.layout.size() - ALIGNMENT
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `allocate` got the block with this layout.
        unsafe { alloc::dealloc(self.block.as_ptr(), self.layout) }
    }
}
