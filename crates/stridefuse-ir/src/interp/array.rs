//! Dense values.

use super::convert::{float, integer, narrow, widen};
use crate::memory::collect;
use crate::{DType, Error, ErrorKind, Extents, List, Result, element_count};
use std::borrow::Cow;

/// A dense tensor in row-major order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// The dtype.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Extents,
    /// Each element as carrier bits: see [`Literal::bits`](crate::Literal::bits).
    pub bits: Vec<u64>,
}

/// `element` of each index of `shape`, in row-major order.
pub(super) fn tabulate<T>(
    shape: &[usize],
    mut element: impl FnMut(&[usize]) -> T,
) -> Result<Vec<T>> {
    let mut index = vec![0; shape.len()];
    collect((0..shape.iter().product()).map(|_: usize| {
        let value = element(&index);
        for (coordinate, &size) in index.iter_mut().zip(shape).rev() {
            *coordinate += 1;
            if *coordinate < size {
                break;
            }
            *coordinate = 0;
        }
        value
    }))
}

impl Array {
    /// Checks that the array has `dtype`, and as many elements as its shape says.
    pub(super) fn check(&self, dtype: DType) -> Result<()> {
        if self.dtype != dtype {
            return Err(Error::new(ErrorKind::DType, dtype, self.dtype));
        }
        if self.bits.len() != element_count(&self.shape)? {
            let expected = format!("the elements of shape {}", List(&self.shape));
            return Err(Error::new(ErrorKind::Shape, expected, self.bits.len()));
        }
        Ok(())
    }

    /// The element whose coordinate on each axis is `coordinate(axis)`.
    pub(super) fn pick(&self, coordinate: impl Fn(usize) -> usize) -> u64 {
        let axes = self.shape.iter().enumerate();
        self.bits[axes.fold(0, |position, (axis, size)| position * size + coordinate(axis))]
    }

    /// The elements, broadcast to `shape`.
    pub(super) fn spread(&self, shape: &[usize]) -> Result<Cow<'_, [u64]>> {
        if self.shape[..] == *shape {
            return Ok(Cow::Borrowed(&self.bits));
        }
        let added = shape.len() - self.shape.len();
        let element = |index: &[usize]| {
            self.pick(|axis| if self.shape[axis] == 1 { 0 } else { index[added + axis] })
        };
        tabulate(shape, element).map(Cow::Owned)
    }

    /// A copy as memory would hold it, with 16-bit floats rounded.
    pub(super) fn rounded(&self) -> Result<Self> {
        let bits = self.bits.iter().map(|&bits| widen(self.dtype, narrow(self.dtype, bits)));
        Ok(Self { dtype: self.dtype, shape: self.shape.clone(), bits: collect(bits)? })
    }

    /// A copy that has its carrier as its dtype.
    pub(super) fn carried(&self) -> Result<Self> {
        let bits = collect(self.bits.iter().copied())?;
        Ok(Self { dtype: self.dtype.carrier(), shape: self.shape.clone(), bits })
    }

    pub(super) fn float(&self, position: usize) -> f64 {
        float(self.dtype, self.bits[position])
    }

    /// The elements as indices, which must be below `size`.
    pub(super) fn indices(&self, size: usize) -> Result<Vec<usize>> {
        let outside = |&bits: &u64| !(0..size as i128).contains(&integer(self.dtype, bits));
        if let Some(position) = self.bits.iter().position(outside) {
            let index = integer(self.dtype, self.bits[position]);
            let found = format!("{index} at {}", super::coordinates(&self.shape, position));
            return Err(Error::new(ErrorKind::Index, format_args!("an index in 0..{size}"), found));
        }
        collect(self.bits.iter().map(|&bits| bits as usize))
    }
}
