//! Writes into the caller's inputs.

use super::infer::{check_domain, check_same_dtype, check_store};
use super::{Argument, Graph, NodeId};
use crate::op::{Composite, Domain, Like};
use crate::{Axis, Error, ErrorKind, Op, Origin, Result, Shape};

/// Which part of its target a [`Store`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// All of it. The value broadcasts.
    Whole,
    /// As many indices of the axis as the value has, from an offset that a one-element integer
    /// node gives.
    Offset(Axis, NodeId),
    /// The indices of the axis that an integer node of rank 1 lists, none of them twice.
    Rows(Axis, NodeId),
}

/// A write. It takes effect after every read of the call.
#[derive(Clone, Copy, Debug)]
pub struct Store {
    /// An input, or a chain of `slice`, `permute`, `flip` and `reshape` over one.
    pub target: NodeId,
    /// What is written.
    pub value: NodeId,
    /// Where in the target.
    pub place: Place,
    /// Where the store was written.
    pub origin: Origin,
}

impl Store {
    /// The axis and the node of the offset or the rows.
    pub fn index(&self) -> Option<(Axis, NodeId)> {
        match self.place {
            Place::Whole => None,
            Place::Offset(axis, node) | Place::Rows(axis, node) => Some((axis, node)),
        }
    }

    /// The nodes that the store refers to.
    pub fn operands(&self) -> impl Iterator<Item = NodeId> + use<> {
        [self.target, self.value].into_iter().chain(self.index().map(|(_, node)| node))
    }

    /// The same store, of the nodes that these have `moved` to.
    pub fn map(&self, moved: impl Fn(NodeId) -> NodeId) -> Self {
        let place = match self.place {
            Place::Whole => Place::Whole,
            Place::Offset(axis, node) => Place::Offset(axis, moved(node)),
            Place::Rows(axis, node) => Place::Rows(axis, moved(node)),
        };
        Self { target: moved(self.target), value: moved(self.value), place, origin: self.origin }
    }
}

impl Graph {
    /// Adds a store.
    pub fn add_store(&mut self, store: Store) -> Result<()> {
        self.check_store(&store, |id| &self[id].shape)?;
        let views = self.views_under(store.target).count();
        self.make_room(views).map_err(|error| self.blame_store(&store, error))?;
        self.stores.push(store);
        Ok(())
    }

    /// The node that has what the stores so far leave of `target`, which is the target of each of them
    /// that writes to its input.
    pub fn stored(&mut self, target: NodeId, origin: Origin) -> Result<NodeId> {
        let input = self.viewed(target);
        let to_input = self.stores.iter().filter(|store| self.viewed(store.target) == input);
        let stores: Vec<Store> = to_input.copied().collect();
        if stores.is_empty() || stores.iter().any(|store| store.target != target) {
            let found = if stores.is_empty() {
                "no store to it yet"
            } else {
                "a store to another view of it"
            };
            let error = Error::new(ErrorKind::Graph, "the target of earlier stores", found);
            return Err(error.about("`stored`").at(origin));
        }
        stores.iter().try_fold(target, |before, store| {
            let [before, value] = [before, store.value].map(Argument::Node);
            // A store rounds.
            let value =
                Argument::Node(self.add(Op::Cast(self[target].dtype), &[value], None, origin)?);
            let (op, index) = match store.place {
                Place::Whole => {
                    return self.add(Op::Like(Like::Broadcast), &[value, before], None, origin);
                }
                Place::Offset(axis, offset) => (Composite::Updated(axis), offset),
                Place::Rows(axis, rows) => (Composite::UpdatedRows(axis), rows),
            };
            self.add(Op::Composite(op), &[before, value, Argument::Node(index)], None, origin)
        })
    }

    /// The node under the views of a store's `target`. For a store of the graph it is an input.
    pub fn viewed(&self, target: NodeId) -> NodeId {
        self.views_under(target).last().unwrap_or(target)
    }

    /// The operand of `target` if that is a view, then the operand of that, and so on.
    fn views_under(&self, target: NodeId) -> impl Iterator<Item = NodeId> {
        let under = |&id: &NodeId| self[id].op.is_writable_view().then(|| self[id].operands[0]);
        std::iter::successors(under(&target), under)
    }

    /// The inputs that stores write to, in the order declared.
    pub fn updated_inputs(&self) -> Vec<NodeId> {
        let mut updated: Vec<_> =
            self.stores.iter().map(|store| self.viewed(store.target)).collect();
        updated.sort();
        updated.dedup();
        updated
    }

    /// Says of `error` that it is about `store`.
    pub fn blame_store(&self, store: &Store, error: Error) -> Error {
        let base = &self[self.viewed(store.target)];
        let name = base.name.as_deref().unwrap_or(base.op.name());
        error.about(format_args!("the store to `{name}`")).at(store.origin)
    }

    pub(super) fn check_store<'a>(
        &self,
        store: &Store,
        shape: impl Fn(NodeId) -> &'a Shape,
    ) -> Result<()> {
        let is_rows = matches!(store.place, Place::Rows(..));
        let index = store.index().map(|(axis, index)| (axis, &shape(index)[..], is_rows));
        self.check_store_dtypes(store)
            .and_then(|()| check_store(shape(store.target), shape(store.value), index))
            .map_err(|error| self.blame_store(store, error))
    }

    fn check_store_dtypes(&self, store: &Store) -> Result<()> {
        let base = &self[self.viewed(store.target)].op;
        if !matches!(base, Op::Input(..)) {
            let expected =
                "an input, or a `slice`, `permute`, `flip` or `reshape` of one, as the target";
            return Err(Error::new(ErrorKind::Graph, expected, format_args!("`{}`", base.name())));
        }
        check_same_dtype(self[store.target].dtype, self[store.value].dtype)?;
        store.index().map_or(Ok(()), |(_, index)| check_domain(Domain::Integers, self[index].dtype))
    }
}
