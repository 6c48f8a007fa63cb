//! The memory that a call needs besides its tensors. It is kept, so a warm call allocates nothing.
//!
//! All programs of a process borrow from one pool, so sixteen that run in turn keep one workspace between
//! them, as large as the largest needs. It is freed with the program that made it that large.

use crate::Result;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use stridefuse_ir::memory::reserve;

/// Two cache lines, as some CPUs fetch them in pairs. Threads' areas are this far apart.
pub const ALIGNMENT: usize = 128;

/// Beside the workspace that was used last, the pool keeps at most so many bytes.
const MOST_SPARE_BYTES: usize = 256 << 20;

/// One of this size outlives its program, so that others need not allocate it again.
const SMALL_BYTES: usize = 256 << 10;

/// The idle workspaces, with the latest last. There are several after calls that ran at the same time.
static POOL: Mutex<Vec<Workspace>> = Mutex::new(Vec::new());

fn pool() -> MutexGuard<'static, Vec<Workspace>> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The unit that a workspace is allocated in.
#[repr(align(128))]
struct Lines(#[expect(dead_code, reason = "it only gives the size")] [u8; ALIGNMENT]);

#[derive(Default)]
pub struct Workspace {
    /// Only its capacity is used: kernels write each element before they read it.
    block: Vec<Lines>,
    /// The address of each port of each plan.
    pub(super) ports: Vec<usize>,
    /// Room to sort indices in.
    pub(super) sorted: Vec<u64>,
    /// The [`Borrower`] for which it last grew.
    grown_by: usize,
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

/// A program's access to the pool.
pub struct Borrower(usize);

impl Borrower {
    pub fn new() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        Self(MADE.fetch_add(1, Relaxed) + 1)
    }

    /// Gives `work` a workspace from the pool if it `is_needed`, and else an empty one.
    #[inline]
    pub fn with_workspace<T>(&self, is_needed: bool, work: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut workspace =
            if is_needed { pool().pop().unwrap_or_default() } else { Workspace::default() };
        let bytes_before = workspace.bytes();
        let result = work(&mut workspace);
        if is_needed {
            if workspace.bytes() != bytes_before {
                workspace.grown_by = self.0;
            }
            give_back(workspace);
        }
        result
    }
}

fn give_back(workspace: Workspace) {
    let mut pool = pool();
    while pool.iter().map(Workspace::bytes).sum::<usize>() > MOST_SPARE_BYTES {
        pool.remove(0);
    }
    pool.push(workspace);
}

impl Drop for Borrower {
    fn drop(&mut self) {
        pool().retain(|workspace| workspace.grown_by != self.0 || workspace.bytes() <= SMALL_BYTES);
    }
}

impl Workspace {
    fn bytes(&self) -> usize {
        self.block.capacity() * ALIGNMENT
            + size_of::<u64>() * (self.ports.capacity() + self.sorted.capacity())
    }

    /// The address of `bytes` of aligned memory, valid until the next request. They are the end of the
    /// block, however large that is.
    #[inline]
    pub(super) fn room(&mut self, bytes: usize) -> Result<usize> {
        let count = bytes.div_ceil(ALIGNMENT);
        make_room(&mut self.block, count)?;
        let unused = self.block.capacity() - count;
        Ok(self.block.as_mut_ptr().wrapping_add(unused).expose_provenance())
    }
}
