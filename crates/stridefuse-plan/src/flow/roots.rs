//! Outputs and stores, in groups that share their loops.

use super::expand::Expander;
use super::shaped::Shaped;
use super::{Edge, Root, RootGroup};
use crate::plan::BufferId;
use crate::ports::{Direction, Port};
use crate::tuning::{MOST_ROOTS, WORTH_OWN_LOOPS};
use rustc_hash::{FxHashMap, FxHashSet};
use stridefuse_ir::{Extents, Layout, Result};

impl Expander<'_> {
    /// `memory` has the layout of each port in its buffer.
    pub(super) fn roots(&mut self, ports: &[Port], memory: &[Layout]) -> Result<()> {
        let mut roots = Vec::new();
        for (buffer, port) in
            ports.iter().enumerate().filter(|(_, port)| port.direction == Direction::Write)
        {
            self.node = port.node;
            let value = self.values[port.node.index()].clone();
            roots.extend(self.root(&value, buffer, &memory[buffer], None)?);
        }
        let graph = self.graph;
        for (number, store) in graph.stores().iter().enumerate() {
            // The updated inputs are the last ports, in the order of their nodes.
            let input = graph.viewed(store.target);
            let buffer = ports
                .partition_point(|port| port.direction != Direction::Update || port.node < input);
            self.node = store.value;
            let root = self.store(number, buffer, &memory[buffer]);
            roots.extend(root.map_err(|error| graph.blame_store(store, error))?);
        }
        self.flow.build_in_place(&mut roots, ports);
        self.flow.groups = group_by_shape(roots, ports);
        Ok(())
    }

    /// A root and the sizes of its loops, unless it has no elements.
    pub(super) fn root(
        &mut self,
        value: &Shaped,
        buffer: BufferId,
        target: &Layout,
        offset: Option<Shaped>,
    ) -> Result<Option<(Extents, Root)>> {
        if target.is_empty() {
            return Ok(None);
        }
        // Each copy is a place to materialise, should a store overwrite what the root reads.
        let mut edge = |x: &Shaped| -> Result<Edge> {
            let copied = if self.graph.stores().is_empty() { x.clone() } else { self.copy(x)? };
            Ok(copied.broadcast(target.shape())?.edge())
        };
        let value = edge(value)?;
        let offset = offset.as_ref().map(edge).transpose()?;
        let shape = target.shape().iter().copied().filter(|&size| size != 1).collect();
        Ok(Some((shape, Root { value, buffer, target: target.into(), offset })))
    }
}

/// Only the first store to a buffer may join an earlier group, as the later store must win.
fn group_by_shape(roots: Vec<(Extents, Root)>, ports: &[Port]) -> Vec<RootGroup> {
    let mut groups: Vec<RootGroup> = Vec::new();
    let mut with_room = FxHashMap::default();
    let mut written = FxHashSet::default();
    for (shape, root) in roots {
        let updates = ports[root.buffer].direction == Direction::Update;
        let may_join = !updates || written.insert(root.buffer);
        // Loops can follow only one order of memory, and the other targets would go lane by lane.
        // Updates stay together all the same, as each may read what another overwrites.
        let is_large = !updates && shape.iter().product::<usize>() >= WORTH_OWN_LOOPS;
        let key = (shape.clone(), if is_large { root.target.fastest() } else { 1 });
        let open = *with_room.entry(key.clone()).or_insert(groups.len());
        if let Some(group) = groups.get_mut(open).filter(|_| may_join) {
            group.roots.push(root);
            group.updates |= updates;
            if group.roots.len() == MOST_ROOTS {
                with_room.remove(&key);
            }
        } else {
            groups.push(RootGroup { shape, roots: vec![root], updates });
        }
    }
    // What reads an input goes before what overwrites it. Large outputs go first, so that the
    // reductions behind small ones can join their kernels.
    let size = |group: &RootGroup| if group.updates { 0 } else { group.shape.iter().product() };
    groups.sort_by_key(|group| std::cmp::Reverse::<usize>(size(group)));
    groups
}
