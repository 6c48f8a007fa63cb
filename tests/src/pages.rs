//! Memory between two pages that fault when they are touched.

use region::{Allocation, Protection};

/// Whole pages, with a guard page before the first and after the last.
pub struct Pages {
    mapping: Allocation,
    is_writable: bool,
}

// SAFETY: it owns its mapping as a `Vec` owns its buffer, and lends it by the same rules.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// At least this many bytes, each of them `fill`.
    pub fn new(bytes: usize, fill: u8) -> Self {
        let page = region::page::size();
        let room = bytes.max(1).next_multiple_of(page);
        let mapping = region::alloc(room + 2 * page, Protection::NONE).unwrap();
        let mut pages = Self { mapping, is_writable: false };
        pages.bytes_mut().fill(fill);
        pages
    }

    fn usable(&self) -> *mut [u8] {
        let page = region::page::size();
        let start = self.mapping.as_ptr::<u8>().cast_mut().wrapping_add(page);
        std::ptr::slice_from_raw_parts_mut(start, self.mapping.len() - 2 * page)
    }

    /// With `false`, a write faults until the next [`Self::bytes_mut`].
    pub fn set_writable(&mut self, is_writable: bool) {
        if self.is_writable != is_writable {
            let protection = if is_writable { Protection::READ_WRITE } else { Protection::READ };
            let usable = self.usable();
            // SAFETY: the pages are in the mapping, and nothing borrows them.
            unsafe { region::protect(usable.cast::<u8>(), usable.len(), protection) }.unwrap();
            self.is_writable = is_writable;
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages have been readable and filled since `new`.
        unsafe { &*self.usable() }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.set_writable(true);
        // SAFETY: the pages are writable, and borrowed with `self`.
        unsafe { &mut *self.usable() }
    }
}
