//! The views that gradients use, as plain views and concats with zeros.

use super::expand::Expander;
use super::shaped::Shaped;
use smallvec::SmallVec;
use stridefuse_ir::op::{Like, Slice};
use stridefuse_ir::{Extents, Result};

impl Expander<'_> {
    pub(super) fn like(
        &mut self,
        like: &Like,
        x: &Shaped,
        models: &[&Shaped],
        shape: &[usize],
    ) -> Result<Shaped> {
        match like {
            Like::Reshape => self.reshape(x, shape),
            Like::Broadcast => Ok(x.with(x.layout.broadcast(shape)?)),
            Like::Repeats => {
                let rank = x.layout.rank() as isize;
                let model = models[0].shape();
                let own_size = |axis: isize| model.iter().rev().nth((rank - 1 - axis) as usize);
                let mut order: SmallVec<[isize; 6]> = (0..rank).collect();
                order.sort_by_key(|&axis| own_size(axis).is_some_and(|&size| size != 1));
                self.reshape(&x.with(x.layout.permute(&order)?), shape)
            }
            Like::Unslice(slice) => self.unslice(slice, x, shape),
            Like::Part(axis) => {
                let axis = axis.index(shape.len());
                let end: usize = models.iter().map(|model| model.shape()[axis]).sum();
                Ok(x.narrow(axis, end - shape[axis], shape[axis]))
            }
        }
    }

    fn unslice(&mut self, slice: &Slice, x: &Shaped, shape: &[usize]) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let axis = slice.axis.index(shape.len());
        let (mut first, length) = slice.resolve(shape[axis], self.bindings)?;
        let step = if length > 1 { slice.step.unsigned_abs() } else { 1 };
        let with = |sizes: &[usize]| -> Extents {
            [&shape[..axis], sizes, &shape[axis + 1..]].concat().into()
        };
        let mut body = x.clone();
        if length > 1 && slice.step < 0 {
            body = x.with(x.layout.flip(slice.axis.0)?);
            first -= (length - 1) * step;
        }
        if step > 1 {
            let column = self.reshape(&body, &with(&[length, 1]))?;
            let gaps = self.filled(dtype, 0, &with(&[length, step - 1]))?;
            let spaced = self.concat(&[&column, &gaps], axis + 1);
            body = self.reshape(&spaced, &with(&[length * step]))?.narrow(
                axis,
                0,
                (length * step).min(shape[axis] - first),
            );
        }
        let before = self.filled(dtype, 0, &with(&[first]))?;
        let after = self.filled(dtype, 0, &with(&[shape[axis] - first - body.shape()[axis]]))?;
        Ok(self.concat(&[&before, &body, &after], axis))
    }
}
