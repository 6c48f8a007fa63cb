//! The one description of the machine that a call runs on.

use crate::Abilities;

/// What the planner, the vectorizer and the runtime know of a back end on a CPU. The back end makes
/// it, and everything else is given it.
///
/// The caches are those that most CPUs have at least. They are not detected, so that a graph has the
/// same plan wherever the back end is the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The bytes in the widest vector.
    pub vector_bytes: usize,
    /// How many vector registers there are.
    pub registers: usize,
    /// Whether loads and stores can skip lanes, so that a row ends with one masked vector. Such a back
    /// end can also work at half its width.
    pub has_masks: bool,
    /// Whether stores can bypass the caches.
    pub has_streaming_stores: bool,
    /// Whether a [far](crate::Prefetch::is_far) prefetch brings its line only as near as L2.
    pub far_prefetches_stop_at_l2: bool,
    /// The instructions that leaves may use, beyond those that every back end has.
    pub abilities: Abilities,
    /// The data cache nearest to a core.
    pub l1_bytes: usize,
    /// The next cache, which a core still has to itself.
    pub l2_bytes: usize,
    /// The cache that cores share.
    pub l3_bytes: usize,
}

/// The least that any supported machine has.
impl Default for Machine {
    fn default() -> Self {
        Self {
            vector_bytes: 16,
            registers: 16,
            has_masks: false,
            has_streaming_stores: false,
            far_prefetches_stop_at_l2: true,
            abilities: Abilities::default(),
            l1_bytes: 32 << 10,
            l2_bytes: 512 << 10,
            l3_bytes: 32 << 20,
        }
    }
}
