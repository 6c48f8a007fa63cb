//! An allocator that puts a guard page right behind each workspace of a call.
//!
//! A workspace ends with the scratch of the last thread, so whatever runs past that faults. It is known by
//! its alignment.

use region::Protection;
use std::alloc::{GlobalAlloc, Layout, System};

const WORKSPACE_ALIGNMENT: usize = 128;

/// For `#[global_allocator]`.
pub struct GuardedWorkspaces;

/// ```text
/// | spare | workspace | guard page |
/// '--- whole pages ---'
/// ```
struct Mapping {
    layout: Layout,
    spare_bytes: usize,
}

impl Mapping {
    fn around(workspace: Layout) -> Option<Self> {
        if workspace.align() != WORKSPACE_ALIGNMENT
            || !workspace.size().is_multiple_of(WORKSPACE_ALIGNMENT)
        {
            return None;
        }
        let page = region::page::size();
        let room = workspace.size().checked_next_multiple_of(page)?;
        let layout = Layout::from_size_align(room.checked_add(page)?, page).ok()?;
        Some(Self { layout, spare_bytes: room - workspace.size() })
    }
}

// SAFETY: a workspace lies within a block of the system's, and its size is a multiple of its alignment.
unsafe impl GlobalAlloc for GuardedWorkspaces {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise. The guard page is the last one of the block that was just allocated.
        unsafe {
            let Some(mapping) = Mapping::around(layout) else { return System.alloc(layout) };
            let block = System.alloc(mapping.layout);
            if block.is_null() {
                return block;
            }
            let workspace = block.add(mapping.spare_bytes);
            match region::protect(workspace.add(layout.size()), 1, Protection::NONE) {
                Ok(()) => workspace,
                Err(_) => std::process::abort(),
            }
        }
    }

    unsafe fn dealloc(&self, workspace: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise, and this undoes `alloc`.
        unsafe {
            let Some(mapping) = Mapping::around(layout) else {
                return System.dealloc(workspace, layout);
            };
            if region::protect(workspace.add(layout.size()), 1, Protection::READ_WRITE).is_err() {
                std::process::abort();
            }
            System.dealloc(workspace.sub(mapping.spare_bytes), mapping.layout);
        }
    }
}
