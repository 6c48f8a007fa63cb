//! Moves the windows of a [pick](super) through a reshape.
//!
//! A reshape regroups runs of axes whose sizes have the same product. Slot `s` of a paged cache that
//! is reshaped from `[8192, 16, 128]` to `[131072, 128]` is page `s / 16` and place `s % 16`.

use super::{Picker, Wanted, Window, index_count, picked_shape};
use crate::flow::shaped::Shaped;
use crate::tuning::{FEW_OF_MANY, HUGE_BYTES};
use stridefuse_ir::op::BinaryOp::{Add, Div, Mul, Rem};
use stridefuse_ir::{DType, Extents, NodeId, Result};

impl Picker<'_, '_> {
    /// What `windows` show of the reshape of `source` to `shape`.
    pub(super) fn through_reshape(
        &mut self,
        source: NodeId,
        shape: &[usize],
        windows: &[Window],
    ) -> Result<Option<Shaped>> {
        let from = &self.expander.shapes[source.index()];
        let count = index_count(windows);
        let is_forced = self.by_elements
            && from.iter().filter(|&&size| size > 1).count()
                > shape.iter().filter(|&&size| size > 1).count();
        if !is_forced && let Some(inner) = self.regroup(from, shape, windows)? {
            let picked = self.pick(source, &inner)?;
            return self
                .expander
                .reshape(&picked, &picked_shape(picked.shape()[0], windows))
                .map(Some);
        }
        let whole: usize = shape.iter().product();
        let Ok(wanted) = stridefuse_ir::element_count(&picked_shape(count, windows)) else {
            return Ok(None);
        };
        // Without run-time indices the whole value is as good: only the part will be traced.
        let is_indexed = windows.iter().any(|window| window.index.is_some());
        let is_worth_it =
            wanted <= whole / FEW_OF_MANY / FEW_OF_MANY || whole > HUGE_BYTES as usize;
        let pays = is_forced
            || is_indexed && (is_worth_it || matches!(self.wanted, Wanted::Places { .. }));
        if !pays {
            return Ok(None);
        }
        let flat =
            self.flat_indices(shape, windows, true)?.broadcast(&picked_shape(count, windows))?;
        let flat = self.expander.reshape(&flat, &[wanted])?;
        let inner = self.digits(Window::at(flat), from)?.expect("single elements fit any axes");
        let picked = self.pick(source, &inner)?;
        let picked = picked.broadcast(&picked_shape(wanted, &inner))?;
        self.expander.reshape(&picked, &picked_shape(count, windows)).map(Some)
    }

    /// The windows on the axes `from` that show the same elements, if there are such.
    fn regroup(
        &mut self,
        from: &[usize],
        to: &[usize],
        windows: &[Window],
    ) -> Result<Option<Vec<Window>>> {
        let mut inner = Vec::new();
        let mut done = 0;
        while let Some(&size) = to.get(done) {
            // The shortest runs of axes on both sides that have the same product.
            let mut from_end = inner.len();
            let mut from_product = 1;
            let mut to_end = done + 1;
            let mut to_product = size;
            while from_product != to_product {
                if from_product < to_product {
                    from_product *= from[from_end];
                    from_end += 1;
                } else {
                    to_product *= to[to_end];
                    to_end += 1;
                }
            }
            let source_sizes = &from[inner.len()..from_end];
            let sizes = &to[done..to_end];
            let shown = &windows[done..to_end];
            if source_sizes == sizes {
                inner.extend_from_slice(shown);
            } else {
                let Some(run) = self.as_one_run(sizes, shown)? else { return Ok(None) };
                let Some(digits) = self.digits(run, source_sizes)? else { return Ok(None) };
                inner.extend(digits);
            }
            done = to_end;
        }
        inner.extend(Window::all_of(&from[inner.len()..]));
        Ok(Some(inner))
    }

    /// The same elements as one window on the flattened axes, whose start is then a multiple of its
    /// length. Its run-time index counts such lengths.
    fn as_one_run(&mut self, sizes: &[usize], windows: &[Window]) -> Result<Option<Window>> {
        let whole = windows
            .iter()
            .zip(sizes)
            .rev()
            .take_while(|(window, size)| window.is_whole(**size))
            .count();
        let outer = sizes.len() - whole;
        let length = sizes[sizes.len() - whole..].iter().product();
        if windows[..outer].iter().any(|window| window.length > 1) {
            return Ok(None);
        }
        if windows[..outer].iter().all(|window| window.index.is_none()) {
            let first = windows[..outer]
                .iter()
                .zip(sizes)
                .fold(0, |flat, (window, size)| flat * size + window.first);
            return Ok(Some(Window { first, index: None, length }));
        }
        let flat = self.flat_indices(&sizes[..outer], &windows[..outer], false)?;
        Ok(Some(Window {
            first: 0,
            index: Some(self.expander.reshape(&flat, &[flat.layout.len()])?),
            length,
        }))
    }

    /// The row-major index of each window's start, or of each of its `elements`.
    fn flat_indices(
        &mut self,
        sizes: &[usize],
        windows: &[Window],
        elements: bool,
    ) -> Result<Shaped> {
        let mut flat = self.expander.constant(DType::I64, 0);
        for (axis, (window, &size)) in windows.iter().zip(sizes).enumerate() {
            flat = self.with_number(Mul, &flat, size as i64)?;
            flat = self.with_number(Add, &flat, window.first as i64)?;
            if let Some(index) = &window.index {
                let index = self.expander.cast(index, DType::I64)?;
                let index = self.as_column(&index, sizes.len())?;
                flat = self.expander.binary(Add, &flat, &index)?;
            }
            if elements {
                let mut along = Extents::from_elem(1, sizes.len() + 1);
                along[axis + 1] = window.length;
                let count = self.expander.iota(DType::I64, window.length)?;
                let count = self.expander.reshape(&count, &along)?;
                flat = self.expander.binary(Add, &flat, &count)?;
            }
        }
        Ok(flat)
    }

    /// Windows on axes of these `sizes` for the `run`, whose start counts its own lengths.
    fn digits(&mut self, run: Window, sizes: &[usize]) -> Result<Option<Vec<Window>>> {
        let mut windows = Window::all_of(sizes);
        let Window { mut first, mut index, mut length } = run;
        for (window, &size) in windows.iter_mut().zip(sizes).rev() {
            if length.is_multiple_of(size) {
                length /= size;
                continue;
            }
            if !size.is_multiple_of(length) {
                return Ok(None);
            }
            let runs = size / length;
            *window = Window { first: first % runs * length, index: None, length };
            if let Some(rest) = &index {
                let digit = self.with_number(Rem, rest, runs as i64)?;
                window.index = Some(self.with_number(Mul, &digit, length as i64)?);
                index = Some(self.with_number(Div, rest, runs as i64)?);
            }
            first /= runs;
            length = 1;
        }
        Ok(Some(windows))
    }
}
