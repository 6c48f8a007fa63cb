//! Computes a part of a node without the rest: the rows that a gather or a slice takes, or the
//! places that a store writes.
//!
//! The part is a [`Window`] on each axis. Windows move down through the graph, and the ops are then
//! applied to what they show. `gather(cast(table) * scale, ids)` becomes
//! `cast(gather(table, ids)) * gather(scale, ids)`.
//!
//! A picked value has one more axis in front, for the list of run-time indices, which has size 1 if
//! the value depends on none.

mod reshape;
mod through;

use super::expand::Expander;
use super::shaped::Shaped;
use super::{Kind, PrimId};
use crate::plan::{BufferId, Reason};
use crate::tuning::{FEW_OF_MANY, FEW_PIECES, MOST_PICKED, WORTH_PICKING};
use stridefuse_ir::op::{BinaryOp, Slice};
use stridefuse_ir::{DType, Extents, NodeId, Result, limits};

/// `length` consecutive indices of an axis, from `first` plus each of a list of run-time indices.
#[derive(Clone)]
pub(super) struct Window {
    pub first: usize,
    pub index: Option<Shaped>,
    pub length: usize,
}

/// A window, with the primitive of its index in place of that.
type WindowKey = (usize, Option<PrimId>, usize);

impl Window {
    pub fn all_of(shape: &[usize]) -> Vec<Self> {
        shape.iter().map(|&length| Self { first: 0, index: None, length }).collect()
    }

    pub fn at(index: Shaped) -> Self {
        Self { first: 0, index: Some(index), length: 1 }
    }

    pub fn is_whole(&self, size: usize) -> bool {
        self.length == size
    }

    fn key(&self) -> WindowKey {
        (self.first, self.index.as_ref().map(|index| index.prim), self.length)
    }
}

/// The shape of what `windows` show, for a list of `count` indices.
pub(super) fn picked_shape(count: usize, windows: &[Window]) -> Extents {
    [count].into_iter().chain(windows.iter().map(|window| window.length)).collect()
}

/// The length of the list of run-time indices, which is the same in each window that has one.
fn index_count(windows: &[Window]) -> usize {
    windows.iter().find_map(|window| Some(window.index.as_ref()?.layout.len())).unwrap_or(1)
}

/// What is wanted of each element.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'p> {
    Values,
    /// For a chain of views of an input, whose elements have these `positions` in `buffer`: the
    /// position that each would have if all run-time indices were 0, or else what those add to it.
    Places {
        positions: &'p [(NodeId, Shaped)],
        buffer: BufferId,
        offsets: bool,
    },
}

pub(super) struct Picker<'p, 'a> {
    pub expander: &'p mut Expander<'a>,
    pub wanted: Wanted<'p>,
    /// Whether a reshape may be followed element by element, whatever its size.
    pub by_elements: bool,
    /// How many more nodes may be computed anew.
    budget: usize,
    known: Vec<(NodeId, Vec<WindowKey>, Shaped)>,
}

impl Expander<'_> {
    /// The `slice` of `node`, if that is a small part of something large that is computed.
    pub(super) fn pick_slice(&mut self, node: NodeId, slice: &Slice) -> Result<Option<Shaped>> {
        let whole = self.values[node.index()].clone();
        let axis = slice.axis.index(whole.layout.rank());
        let (first, length) = slice.resolve(whole.shape()[axis], self.bindings)?;
        // The pieces of a short axis are mostly all used, and then share their work.
        let pays = (slice.step == 1 || length == 1)
            && (1..=whole.shape()[axis] / FEW_OF_MANY / FEW_PIECES).contains(&length)
            && whole.layout.len() >= WORTH_PICKING
            && !matches!(self.flow.prims[whole.prim].kind, Kind::Load(_));
        if !pays {
            return Ok(None);
        }
        Picker::values(self, true)
            .pick_along(node, axis, Window { first, index: None, length })
            .map(Some)
    }

    /// All of `node`, with each reshape in it done by computing every element's index.
    pub(super) fn pick_elements(&mut self, node: NodeId) -> Result<Shaped> {
        let windows = Window::all_of(&self.shapes[node.index()]);
        let picked =
            Picker { by_elements: true, ..Picker::values(self, true) }.pick(node, &windows)?;
        self.reshape(&picked, &picked.shape()[1..])
    }
}

impl<'p, 'a> Picker<'p, 'a> {
    /// One that `computes` the part anew, or else takes it from the whole.
    pub fn values(expander: &'p mut Expander<'a>, computes: bool) -> Self {
        let budget = if computes { MOST_PICKED } else { 0 };
        Self { expander, wanted: Wanted::Values, by_elements: false, budget, known: Vec::new() }
    }

    /// What a `window` on one axis shows of `node`, with its list of indices along that axis.
    pub fn pick_along(&mut self, node: NodeId, axis: usize, window: Window) -> Result<Shaped> {
        let mut shape = self.expander.shapes[node.index()].clone();
        let mut windows = Window::all_of(&shape);
        let count = index_count(std::slice::from_ref(&window));
        shape[axis] = count * window.length;
        windows[axis] = window;
        let mut place = axis;
        let picked = if windows.len() < limits::RANK {
            self.pick(node, &windows)?
        } else {
            // There is no room for one more axis, so those of size 1 go.
            let whole = self.whole(node);
            let stays = |&(other, &size): &(usize, &usize)| size > 1 || other == axis;
            let kept: Extents =
                whole.shape().iter().enumerate().filter(stays).map(|(axis, _)| axis).collect();
            let sizes: Extents = kept.iter().map(|&axis| whole.shape()[axis]).collect();
            windows = kept.iter().map(|&axis| windows[axis].clone()).collect();
            place = kept.partition_point(|&other| other < axis);
            let whole = self.expander.reshape(&whole, &sizes)?;
            self.take_from_whole(&whole, &windows)?
        };
        let order: Extents = (1..=place).chain([0]).chain(place + 1..=windows.len()).collect();
        let picked = picked.broadcast(&picked_shape(count, &windows))?.permute(&order)?;
        self.expander.reshape(&picked, &shape)
    }

    fn whole(&self, node: NodeId) -> Shaped {
        match self.wanted {
            Wanted::Values => self.expander.values[node.index()].clone(),
            Wanted::Places { positions, .. } => positions
                .iter()
                .find(|(view, _)| *view == node)
                .expect("it is in the chain")
                .1
                .clone(),
        }
    }

    /// What `windows` show of `node`.
    pub fn pick(&mut self, node: NodeId, windows: &[Window]) -> Result<Shaped> {
        let key: Vec<_> = windows.iter().map(Window::key).collect();
        if let Some((.., known)) =
            self.known.iter().find(|known| (known.0, &known.1) == (node, &key))
        {
            return Ok(known.clone());
        }
        let whole = &self.expander.values[node.index()];
        let is_whole =
            windows.iter().zip(whole.shape()).all(|(window, &size)| window.is_whole(size));
        let is_memory = matches!(self.expander.flow.prims[whole.prim].kind, Kind::Load(_));
        let goes_on = self.budget > 0 && !is_memory && (!is_whole || self.by_elements);
        self.budget = self.budget.saturating_sub(1);
        let computed = if goes_on { self.through(node, windows)? } else { None };
        let picked =
            computed.map_or_else(|| self.take_from_whole(&self.whole(node), windows), Ok)?;
        self.known.push((node, key, picked.clone()));
        Ok(picked)
    }

    pub fn with_number(&mut self, op: BinaryOp, x: &Shaped, number: i64) -> Result<Shaped> {
        let number = self.expander.constant(self.expander.dtype(x), number as u64);
        self.expander.binary(op, x, &number)
    }

    /// A list, with `rank` more axes of size 1.
    pub fn as_column(&mut self, list: &Shaped, rank: usize) -> Result<Shaped> {
        let mut column = Extents::from_elem(1, rank + 1);
        column[0] = list.layout.len();
        self.expander.reshape(list, &column)
    }

    /// Takes the part from the whole value. For run-time indices that must be in memory.
    fn take_from_whole(&mut self, whole: &Shaped, windows: &[Window]) -> Result<Shaped> {
        // Positions that no strides give are gathered like any other value.
        let has_no_strides = matches!(
            self.wanted,
            Wanted::Places { positions, .. } if whole.prim != positions[0].1.prim
        );
        let wants_offsets = matches!(self.wanted, Wanted::Places { offsets: true, .. });
        let wanted = if has_no_strides && !wants_offsets { Wanted::Values } else { self.wanted };
        let is_strided = !(has_no_strides && wants_offsets);
        let narrow = |part: Shaped, (axis, window): (usize, &Window)| {
            part.narrow(axis, window.first, window.length)
        };
        let part = windows.iter().enumerate().fold(whole.clone(), narrow);
        let mut offsets = None;
        for (axis, window) in
            windows.iter().enumerate().filter(|&(axis, _)| whole.step(axis) > 0 && is_strided)
        {
            let Some(index) = &window.index else { continue };
            let buffer = match wanted {
                Wanted::Values => self.expander.flow.materialise(whole.prim, Reason::Gathered),
                Wanted::Places { buffer, .. } => buffer,
            };
            let len = self.expander.flow.buffers[buffer].len;
            let along_axis = self.expander.offsets(index, whole.layout.strides()[axis], len)?;
            offsets = Some(match offsets {
                Some(others) => self.expander.binary(BinaryOp::Add, &others, &along_axis)?,
                None => along_axis,
            });
        }
        let count = index_count(windows);
        let shape = picked_shape(count, windows);
        match (wanted, offsets) {
            (Wanted::Places { offsets: false, .. }, _) => part.broadcast(&shape),
            (Wanted::Places { .. }, None) => self.expander.filled(DType::I32, 0, &shape),
            (Wanted::Places { .. }, Some(offsets)) => {
                self.as_column(&offsets, windows.len())?.broadcast(&shape)
            }
            (Wanted::Values, None) => part.broadcast(&picked_shape(1, windows)),
            (Wanted::Values, Some(offsets)) => {
                let distinct = part.without_repeats();
                let gathered = [&[count], distinct.shape()].concat();
                let offsets = self.as_column(&offsets, windows.len())?;
                let edges =
                    [distinct.broadcast(&gathered)?.edge(), offsets.broadcast(&gathered)?.edge()];
                self.expander
                    .push(Kind::Gather, self.expander.dtype(&part), &gathered, edges)
                    .broadcast(&shape)
            }
        }
    }
}
