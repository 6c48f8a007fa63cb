//! Writes into the caller's inputs.

use super::operand::Term;
use super::{Graph, Operand, Value};
use crate::{DType, Origin, Result};
use stridefuse_ir::graph::{Place, Store};
use stridefuse_ir::{self as ir, Axis};

/// Stores. The `target` of each is an input, or a `slice`, `permute`, `flip` or `reshape` of one,
/// and calls pass that input as a [`ViewMut`](crate::ViewMut). A call reads every input as it was
/// before the call. Where two stores write one element, the later one wins.
impl Graph {
    /// Writes `value`, which broadcasts, to all of `target`.
    ///
    /// ```
    /// let graph = stridefuse::Graph::new();
    /// let residual = graph.input::<f32>("residual", ("tokens", 576));
    /// let update = graph.input::<f32>("update", ("tokens", 576));
    /// graph.store(residual, residual + update);
    /// graph.check()?;
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn store<'g>(&'g self, target: Value<'g>, value: impl Operand<'g>) {
        self.add_store(target, value.term(), |_, _| Ok(Place::Whole));
    }

    /// Writes `value` to as many indices of `axis` as it has, from the one integer `offset`. This
    /// is how a KV cache grows.
    ///
    /// ```
    /// let graph = stridefuse::Graph::new();
    /// let cache = graph.input::<f32>("cache", (3, 8192, 64));
    /// let keys = graph.input::<f32>("keys", (3, "tokens", 64));
    /// graph.store_at(cache, 1, graph.scalar::<u32>("position"), keys);
    /// graph.check()?;
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn store_at<'g>(
        &'g self,
        target: Value<'g>,
        axis: isize,
        offset: impl Operand<'g>,
        value: Value<'g>,
    ) {
        self.add_store(target, Term::Value(value), |nodes, origin| {
            Ok(Place::Offset(Axis(axis), self.node_of(offset.term(), DType::I64, nodes, origin)?))
        });
    }

    /// Writes `value` to the indices of `axis` that the integer vector `rows` lists, none twice.
    #[track_caller]
    pub fn store_rows<'g>(
        &'g self,
        target: Value<'g>,
        axis: isize,
        rows: Value<'g>,
        value: impl Operand<'g>,
    ) {
        self.add_store(target, value.term(), |_, _| Ok(Place::Rows(Axis(axis), self.node(rows)?)));
    }

    /// What the stores so far leave of their `target`, which itself always reads as it was before the
    /// call. Nothing is copied: each element comes from the old memory or from the stored value.
    ///
    /// ```
    /// let graph = stridefuse::Graph::new();
    /// let cache = graph.input::<f32>("cache", (4096, 64));
    /// graph.store_at(cache, 0, graph.scalar::<i64>("past"), graph.input::<f32>("key", (1, 64)));
    /// let query = graph.input::<f32>("query", [64]);
    /// graph.output("scores", (graph.stored(cache) * query).over(-1).sum());
    /// graph.check()?;
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn stored<'g>(&'g self, target: Value<'g>) -> Value<'g> {
        self.value(|nodes, origin| nodes.stored(self.node(target)?, origin))
    }

    #[track_caller]
    fn add_store(
        &self,
        target: Value<'_>,
        value: Term<'_>,
        place: impl FnOnce(&mut ir::Graph, Origin) -> Result<Place>,
    ) {
        self.edit(|nodes, origin| {
            let add = || {
                let target = self.node(target)?;
                let value = self.node_of(value, nodes[target].dtype, nodes, origin)?;
                let place = place(nodes, origin)?;
                nodes.add_store(Store { target, value, place, origin })
            };
            add().map_err(|error| error.about("a store"))
        });
    }
}
