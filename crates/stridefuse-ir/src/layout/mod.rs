//! Strided layouts: where each element of a tensor is.

mod density;
mod internal;
mod matrix;
mod overlap;
mod views;

pub use density::{Blocks, LayoutKind};
pub use internal::{narrow, row_major, runs, without_repeats};
pub use matrix::MatrixClass;

use crate::{Error, ErrorKind, Extents, List, Result, element_count, limits};
use smallvec::SmallVec;
use std::fmt;
use std::ops::Range;

/// One signed stride for each axis.
pub type Strides = SmallVec<[isize; 6]>;

/// Where each element of a tensor is: element `[i, j, ..]` is at
/// `offset + i * strides[0] + j * strides[1] + ..`, counted in elements.
///
/// A layout is checked when it is made: no element is at a negative position, and no position
/// overflows. The stride of an axis of size 1 never matters.
// Views trust this for their memory safety, so no function may make a layout without it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Extents,
    strides: Strides,
    offset: usize,
}

impl Layout {
    /// The layout with these strides, whose element `[0, 0, ..]` is at `offset`.
    ///
    /// # Errors
    /// If there is not one stride for each axis, or an element would be at a negative or an
    /// absurdly large position.
    #[inline]
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        let count = element_count(shape)?;
        if shape.len() != strides.len() {
            let expected = format!("one stride for each axis of {}", List(shape));
            return Err(Error::new(ErrorKind::Layout, expected, List(strides)));
        }
        let layout = Self {
            shape: Extents::from_slice(shape),
            strides: Strides::from_slice(strides),
            offset,
        };
        let (first, last) = layout.reach();
        if count != 0 && (first < 0 || last >= limits::ELEMENTS as i128) {
            let expected =
                format!("every element at a position from 0 to 2^{}", limits::ELEMENTS.ilog2());
            let found = format!("positions {first} to {last} with {layout}");
            return Err(Error::new(ErrorKind::Layout, expected, found));
        }
        Ok(layout)
    }

    /// The row-major layout of `shape`, at offset 0.
    ///
    /// # Errors
    /// If the shape is past the limits on rank or elements.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        element_count(shape)?;
        let mut strides = Strides::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Ok(Self { shape: Extents::from_slice(shape), strides, offset: 0 })
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of element `[0, 0, ..]`.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether an axis has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The positions from the lowest element to one past the highest. Empty without elements.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        let (first, last) = self.reach();
        if self.is_empty() { 0..0 } else { first as usize..last as usize + 1 }
    }

    /// The lowest and the highest position. The limit on elements keeps them within an `i128`.
    #[inline]
    fn reach(&self) -> (i128, i128) {
        let mut first = self.offset as i128;
        let mut last = self.offset as i128;
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            let reach = size.saturating_sub(1) as i128 * stride as i128;
            *(if reach < 0 { &mut first } else { &mut last }) += reach;
        }
        (first, last)
    }

    /// The position of each element, in logical order.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        let mut index = Extents::from_elem(0, self.rank());
        let mut next = self.offset;
        (0..self.len()).map(move |_| {
            let position = next;
            for axis in (0..index.len()).rev() {
                if index[axis] + 1 < self.shape[axis] {
                    index[axis] += 1;
                    next = next.wrapping_add_signed(self.strides[axis]);
                    break;
                }
                next = next.wrapping_add_signed(-(index[axis] as isize * self.strides[axis]));
                index[axis] = 0;
            }
            position
        })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "shape {}, strides {}, offset {}",
            List(&self.shape),
            List(&self.strides),
            self.offset
        )
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layout({self})")
    }
}
