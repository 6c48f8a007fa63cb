//! Outputs and stores, in groups that share their loops.

use super::expand::Expander;
use super::view::{View, view_layout};
use super::{Root, RootGroup};
use crate::plan::{BufferId, Limit};
use crate::ports::{Direction, Port};
use rustc_hash::{FxHashMap, FxHashSet};
use stridefuse_ir::graph::{Place, Store};
use stridefuse_ir::{Error, ErrorKind, Extents, Layout, List, Op, Result};

/// A body holds the value of each of its roots until it has done all its loads, so this bounds the
/// stack that it needs.
const MOST_ROOTS: usize = 64;

impl Expander<'_> {
    /// `memory` has the layout of each port in its buffer.
    pub(super) fn roots(&mut self, ports: &[Port], memory: &[Layout]) -> Result<()> {
        let mut roots = Vec::new();
        for (buffer, port) in
            ports.iter().enumerate().filter(|(_, port)| port.direction == Direction::Write)
        {
            self.node = port.node;
            let value = self.views[port.node.index()].clone();
            roots.extend(self.root(&value, buffer, &memory[buffer], None)?);
        }
        let graph = self.graph;
        for (number, store) in graph.stores().iter().enumerate() {
            // The updated inputs are the last ports, in the order of their nodes.
            let input = graph.viewed(store.target);
            let buffer = ports
                .partition_point(|port| port.direction != Direction::Update || port.node < input);
            self.node = store.value;
            let root = self.store(store, number, buffer, &memory[buffer]);
            roots.extend(root.map_err(|error| graph.blame_store(store, error))?);
        }
        self.flow.groups = group_by_shape(roots, ports);
        Ok(())
    }

    fn store(
        &mut self,
        store: &Store,
        number: usize,
        buffer: BufferId,
        memory: &Layout,
    ) -> Result<Option<(Extents, Root)>> {
        let graph = self.graph;
        let mut value = self.views[store.value.index()].clone();
        let mut chain: Vec<_> =
            std::iter::successors(Some(store.target), |&id| graph[id].operands.first().copied())
                .collect();
        chain.pop();
        // A reshape of the value works with any strides, which one of the target does not.
        while let Some(&id) = chain.first()
            && matches!((store.place, &graph[id].op), (Place::Whole, Op::Reshape(_)))
        {
            let whole = value.with(value.layout.broadcast(&self.shapes[id.index()])?);
            let shapes = self.shapes;
            value = self.reshape(&whole, &shapes[graph[id].operands[0].index()])?;
            chain.remove(0);
        }
        let mut target = memory.clone();
        for id in chain.into_iter().rev() {
            let shape = &self.shapes[id.index()];
            target = view_layout(&graph[id].op, &target, shape)?.ok_or_else(|| {
                let expected =
                    format!("a target whose strides let it be viewed as {}", List(shape));
                Error::new(ErrorKind::Layout, expected, &target)
            })?;
        }

        let Some((axis, index)) = store.index() else {
            return self.root(&value, buffer, &target, None);
        };
        let (axis, index) = (axis.index(target.rank()), self.views[index.index()].clone());
        let room = target.shape()[axis];
        let stride = if room > 1 && !target.is_empty() { target.strides()[axis] } else { 0 };
        let (mut region, mut strides) =
            (Extents::from_slice(target.shape()), target.strides().to_vec());
        let mut column = Extents::from_elem(1, region.len());
        let limit = if matches!(store.place, Place::Offset(..)) {
            region[axis] = value.shape()[axis];
            Limit::Offset { store: number, length: region[axis], room }
        } else {
            (region[axis], column[axis], strides[axis]) =
                (index.layout.len(), index.layout.len(), 0);
            Limit::Rows { store: number, room }
        };
        let offsets = self.checked_offsets(
            &index,
            limit,
            stride * self.flow.buffers[buffer].dtype.size() as isize,
        )?;
        if target.is_empty() {
            return Ok(None);
        }
        let offsets = self.reshape(&offsets, &column)?;
        let reach = stride as i64 * (limit.end() as i64 - 1);
        self.root(
            &value,
            buffer,
            &Layout::new(&region, &strides, target.offset())?,
            Some((offsets, reach)),
        )
    }

    /// A root and the sizes of its loops, unless it has no elements.
    fn root(
        &mut self,
        value: &View,
        buffer: BufferId,
        target: &Layout,
        offset: Option<(View, i64)>,
    ) -> Result<Option<(Extents, Root)>> {
        if target.is_empty() {
            return Ok(None);
        }
        // Each copy is a place to materialise, should a store overwrite what the root reads.
        let mut edge = |view: &View| match self.graph.stores() {
            [] => view.broadcast_edge(target.shape()),
            _ => self.copy(view).broadcast_edge(target.shape()),
        };
        let value = edge(value)?;
        let offset =
            offset.map(|(offsets, reach)| edge(&offsets).map(|edge| (edge, reach))).transpose()?;
        let shape = target.shape().iter().copied().filter(|&size| size != 1).collect();
        Ok(Some((shape, Root { value, buffer, target: target.into(), offset })))
    }
}

/// Only the first store to a buffer may join an earlier group, as the later store must win.
fn group_by_shape(roots: Vec<(Extents, Root)>, ports: &[Port]) -> Vec<RootGroup> {
    let mut groups: Vec<RootGroup> = Vec::new();
    let (mut with_room, mut written) = (FxHashMap::default(), FxHashSet::default());
    for (shape, root) in roots {
        let updates = ports[root.buffer].direction == Direction::Update;
        let may_join = !updates || written.insert(root.buffer);
        let open = *with_room.entry(shape.clone()).or_insert(groups.len());
        if let Some(group) = groups.get_mut(open).filter(|_| may_join) {
            group.roots.push(root);
            group.updates |= updates;
            if group.roots.len() == MOST_ROOTS {
                with_room.remove(&shape);
            }
        } else {
            groups.push(RootGroup { shape, roots: vec![root], updates });
        }
    }
    // What reads an input goes before what overwrites it.
    groups.sort_by_key(|group| group.updates);
    groups
}
