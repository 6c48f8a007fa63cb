//! Applies stores to a copy of an input, so that every read sees the input as it was.

use super::array::{Array, tabulate};
use super::convert::{integer, narrow, widen};
use super::{Values, views};
use crate::graph::{Place, Store};
use crate::memory::collect;
use crate::{Bindings, DType, Error, ErrorKind, Extents, Graph, NodeId, Result};

/// The contents of `input` after every store to it.
pub(super) fn update(
    graph: &Graph,
    input: NodeId,
    values: &Values,
    shapes: &[Extents],
    bindings: &Bindings,
) -> Result<Array> {
    let mut updated = Array { dtype: graph[input].dtype, ..values[input].carried()? };
    for store in graph.stores().iter().filter(|store| graph.viewed(store.target) == input) {
        target_positions(graph, store.target, shapes, bindings)
            .and_then(|target| region(store, target, values))
            .and_then(|region| {
                let value = values[store.value].spread(&region.shape)?;
                for (&at, &bits) in region.bits.iter().zip(&*value) {
                    updated.bits[at as usize] = widen(updated.dtype, narrow(updated.dtype, bits));
                }
                Ok(())
            })
            .map_err(|error| graph.blame_store(store, error))?;
    }
    Ok(updated)
}

/// Where in its input each element of `target` is: the target's views, applied to 0, 1, 2, ...
fn target_positions(
    graph: &Graph,
    target: NodeId,
    shapes: &[Extents],
    bindings: &Bindings,
) -> Result<Array> {
    let chain = std::iter::successors(Some(target), |&id| graph[id].operands.first().copied());
    let chain: Vec<NodeId> = chain.collect();
    let shape = shapes[graph.viewed(target).index()].clone();
    let bits = collect((0..shape.iter().product()).map(|at: usize| at as u64))?;
    chain.iter().rev().skip(1).try_fold(Array { dtype: DType::U64, shape, bits }, |below, &id| {
        let shape = shapes[id.index()].clone();
        Ok(Array { bits: views::view(&graph[id].op, &below, &shape, bindings)?, shape, ..below })
    })
}

/// The part of `target` that the store writes.
fn region(store: &Store, target: Array, values: &Values) -> Result<Array> {
    let Some((axis, index)) = store.index() else { return Ok(target) };
    let along = axis.index(target.shape.len());
    let index = &values[index];
    let size = target.shape[along];
    let part = |length, moved: &dyn Fn(usize) -> usize| {
        let mut shape = target.shape.clone();
        shape[along] = length;
        let bits = tabulate(&shape, |index| {
            target.pick(|axis| if axis == along { moved(index[axis]) } else { index[axis] })
        })?;
        Ok(Array { dtype: target.dtype, shape, bits })
    };
    if let Place::Offset(..) = store.place {
        let offset = integer(index.dtype, index.bits[0]);
        let length = values[store.value].shape[along];
        if !(0..=(size - length) as i128).contains(&offset) {
            let expected = format!("an offset at which {length} of {size} indices fit");
            return Err(Error::new(ErrorKind::Index, expected, offset));
        }
        return part(length, &|k| offset as usize + k);
    }
    let rows = index.indices(size)?;
    let mut sorted = collect(rows.iter())?;
    sorted.sort_unstable();
    if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Error::new(
            ErrorKind::Index,
            "each row once",
            format_args!("{} again", twice[0]),
        ));
    }
    part(rows.len(), &|k| rows[k])
}
