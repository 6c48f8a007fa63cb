//! Builds the result of a scatter, a scan, a sort or a product, or the operand of a product, in the caller's memory.
//!
//! Such a value is always materialised, and large, so a temporary would double
//! the traffic. `store(table, index_add(table, ..))` then touches only the rows that it adds to.

use super::{Flow, Kind, PrimId, Root};
use crate::plan::{BufferId, Home, Reason};
use crate::ports::{Direction, Port};

impl Flow {
    /// Drops each of the `roots` whose value can be built in its target.
    pub(super) fn build_in_place<T>(&mut self, roots: &mut Vec<(T, Root)>, ports: &[Port]) {
        // Passes run in the order of their primitives, and nothing is written before the last check.
        let last_checked =
            self.checks.iter().filter_map(|check| self.buffers[check.buffer].prim).max();
        let mut uses = vec![0usize; ports.len()];
        let edges = self.prims.iter().flat_map(|prim| &prim.operands);
        for edge in edges.chain(roots.iter().flat_map(|(_, root)| root.edges())) {
            if let Kind::Load(buffer) = self.prims[edge.prim].kind {
                uses.get_mut(buffer).into_iter().for_each(|count| *count += 1);
            }
        }
        let others = self.checks.iter().map(|check| check.buffer);
        for buffer in others.chain(roots.iter().map(|(_, root)| root.buffer)) {
            uses.get_mut(buffer).into_iter().for_each(|count| *count += 1);
        }

        roots.retain(|(_, root)| {
            let Some(id) = self.written_whole(root).filter(|&id| Some(id) > last_checked) else {
                return true;
            };
            if ports[root.buffer].direction == Direction::Update {
                // The old contents must be of no use but to this scatter, and this store the only one.
                if uses[root.buffer] != 2 || !self.scatters_into(id, root.buffer) {
                    return true;
                }
                let prim = &mut self.prims[id];
                prim.operands.remove(0);
                if let Kind::Scatter { copy, .. } = &mut prim.kind {
                    *copy = None;
                }
            }
            let temporary = self.prims[id].buffer.replace(root.buffer).expect("it is materialised");
            self.buffers[root.buffer].reason = self.buffers[temporary].reason.take();
            self.buffers[root.buffer].prim = self.buffers[temporary].prim.take();
            false
        });
    }

    /// The value of that kind which `root` copies, element for element, from its temporary.
    fn written_whole(&self, root: &Root) -> Option<PrimId> {
        // The axes may be in any order, such as channels-last, if it is the same on both sides.
        let id = self.copied_whole(root.value.prim);
        let prim = &self.prims[id];
        let temporary = &self.buffers[prim.buffer?];
        let target = &self.buffers[root.buffer];
        let is_large =
            matches!(prim.kind, Kind::Scatter { .. } | Kind::Routine(..) | Kind::Product(..))
                || matches!(temporary.reason, Some(Reason::Multiplied | Reason::Transposed));
        (is_large
            && temporary.home == Home::Temporaries
            && (target.dtype, target.len) == (prim.dtype, prim.len)
            && root.offset.is_none()
            && root.target == root.value.map
            && root.target.is_permutation(prim.len))
        .then_some(id)
    }

    /// Whether `id` is a scatter that starts as all of `buffer`.
    fn scatters_into(&self, id: PrimId, buffer: BufferId) -> bool {
        let prim = &self.prims[id];
        // A copy on the way could have other users.
        let start = &prim.operands[0];
        matches!(prim.kind, Kind::Scatter { copy: Some(_), .. })
            && self.buffer_of(start.prim) == Some(buffer)
            && start.map.is_identity(prim.len)
    }

    /// Looks through copies that are not in memory, and have all elements in order.
    fn copied_whole(&self, mut id: PrimId) -> PrimId {
        loop {
            let prim = &self.prims[id];
            match (&prim.kind, &prim.operands[..]) {
                (Kind::Copy, [source])
                    if prim.buffer.is_none()
                        && source.map.is_identity(prim.len)
                        && self.prims[source.prim].len == prim.len =>
                {
                    id = source.prim
                }
                _ => return id,
            }
        }
    }
}
