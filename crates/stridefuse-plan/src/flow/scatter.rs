//! Scatters.
//!
//! The result starts as a copy of `x`. The values then reach it as a reduction's do: the loop over
//! the indices is the one that is never tiled, turned or vectorized. So they arrive in their order
//! on any number of threads, and the lanes of a vector never meet in one element.

use super::expand::Expander;
use super::reductions::accumulator;
use super::shaped::Shaped;
use super::{Destination, Kind, Write};
use crate::affine::Around;
use crate::body::Join;
use crate::plan::Limit;
use stridefuse_ir::Result;
use stridefuse_ir::op::ScatterOp;

impl Expander<'_> {
    pub(super) fn scatter(
        &mut self,
        op: ScatterOp,
        operands: &[Shaped],
        axis: usize,
    ) -> Result<Shaped> {
        let [x, indices, values] = operands else { unreachable!("a scatter has three operands") };
        let Around { before, length: rows, after } = Around::new(x.shape(), axis);
        let indices = self.checked(indices, Limit::Gather { rows })?;
        if x.layout.is_empty() || indices.layout.is_empty() {
            return Ok(x.clone());
        }
        // Single elements go one by one, and gain nothing from narrower offsets.
        let stays_wide = before * after == 1 && self.dtype(&indices).size() == 8;
        let reach = if stays_wide { i64::MAX } else { x.layout.len() as i64 };
        let mut offsets = self.offsets(&indices, after as isize, reach)?;
        let named =
            if op == ScatterOp::IndexAdd { indices.shape() } else { &indices.shape()[axis..=axis] };
        let region = [&x.shape()[..axis], named, &x.shape()[axis + 1..]].concat();
        let extents = Around { before, length: named.iter().product(), after };
        offsets = match op {
            ScatterOp::IndexAdd => {
                self.reshape(&offsets, &[extents.length, 1])?.broadcast(&extents.shape())?
            }
            ScatterOp::Add | ScatterOp::Replace => offsets.broadcast(&region)?,
        };
        let is_sum = op != ScatterOp::Replace;
        let dtype = if is_sum { accumulator(self.dtype(x)) } else { self.dtype(x) };
        let start = self.cast(x, dtype)?;
        let values = self.cast(values, dtype)?.broadcast(&region)?;
        // Maps of more axes than the loops have could split the loop over the indices.
        let edges = [
            start.edge(),
            self.reshape(&values, &extents.shape())?.edge(),
            self.reshape(&offsets, &extents.shape())?.edge(),
        ];
        let all = Around { before: 1, length: 1, after: x.layout.len() };
        let scatter = Kind::Scatter {
            copy: Some(Destination::new(all, [0, 0, 1])?),
            update: Destination::new(extents, [rows * after, 0, 1])?,
            write: if is_sum { Write::Accumulate(Join::Sum) } else { Write::Replace },
        };
        let result = self.push_materialised(scatter, dtype, x.shape(), edges);
        self.cast(&result, self.dtype(x))
    }
}
