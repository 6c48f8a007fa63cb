//! Outputs and stores, in groups that share their loops.

use super::expand::{Expander, View, view_layout};
use super::{Root, RootGroup};
use crate::plan::{BufferId, Limit};
use crate::ports::{Direction, Port};
use stridefuse_ir::graph::{Place, Store};
use stridefuse_ir::{Error, ErrorKind, Extents, Layout, List, Op, Result};

impl Expander<'_> {
    /// `memory` has the layout of each port in its buffer.
    pub(super) fn roots(&mut self, ports: &[Port], memory: &[Layout]) -> Result<()> {
        for (buffer, port) in
            ports.iter().enumerate().filter(|(_, port)| port.direction == Direction::Write)
        {
            self.node = port.node;
            let value = self.views[port.node.index()].clone();
            self.root(&value, buffer, &memory[buffer], None)?;
        }
        let graph = self.graph;
        for (number, store) in graph.stores().iter().enumerate() {
            let input = graph.viewed(store.target);
            let buffer = ports
                .iter()
                .rposition(|port| port.node == input)
                .expect("an updated input is a port");
            self.node = store.value;
            self.store(store, number, buffer, &memory[buffer])
                .map_err(|error| graph.blame_store(store, error))?;
        }
        // What reads an input goes before what overwrites it.
        let updates = |root: &Root| ports[root.buffer].direction == Direction::Update;
        self.flow.groups.sort_by_key(|group| group.roots.iter().any(updates));
        Ok(())
    }

    fn store(
        &mut self,
        store: &Store,
        number: usize,
        buffer: BufferId,
        memory: &Layout,
    ) -> Result<()> {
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
            return Ok(());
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

    fn root(
        &mut self,
        value: &View,
        buffer: BufferId,
        target: &Layout,
        offset: Option<(View, i64)>,
    ) -> Result<()> {
        if target.is_empty() {
            return Ok(());
        }
        // Each copy is a place to materialise, should a store overwrite what the root reads.
        let mut edge = |view: &View| match self.graph.stores() {
            [] => view.broadcast_edge(target.shape()),
            _ => self.copy(view).broadcast_edge(target.shape()),
        };
        let value = edge(value)?;
        let offset =
            offset.map(|(offsets, reach)| edge(&offsets).map(|edge| (edge, reach))).transpose()?;
        let root = Root { value, buffer, target: target.into(), offset };

        let shape: Extents = target.shape().iter().copied().filter(|&size| size != 1).collect();
        let groups = &mut self.flow.groups;
        let is_first_store =
            !groups.iter().flat_map(|group| &group.roots).any(|other| other.buffer == buffer);
        match groups.iter_mut().find(|group| is_first_store && group.shape == shape) {
            Some(group) => group.roots.push(root),
            None => groups.push(RootGroup { shape, roots: vec![root] }),
        }
        Ok(())
    }
}
