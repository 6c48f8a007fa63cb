//! How closely a layout's elements are packed.

use super::Layout;
use crate::Result;

/// A summary of a [`Layout`]: the first of these that holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LayoutKind {
    /// Row-major without gaps.
    Contiguous,
    /// Contiguous once its axes are put in [`Layout::dense_order`].
    Permuted,
    /// Contiguous or permuted once its [`Layout::reversed_axes`] are flipped.
    Reversed,
    /// It has [`Layout::broadcast_axes`].
    Broadcast,
    /// It has [`Layout::blocks`] of more than one element.
    Blocks,
    /// None of the others.
    Strided,
}

/// A layout's elements, in logical order, as stretches of consecutive positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    /// The elements in each block.
    pub length: usize,
    /// The number of blocks.
    pub count: usize,
}

impl Layout {
    /// The number, size and stride of each axis whose stride matters.
    pub(super) fn moving_axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize, isize)> {
        let rank = if self.is_empty() { 0 } else { self.rank() };
        (0..rank).map(|axis| (axis, self.shape[axis], self.strides[axis])).filter(|axis| axis.1 > 1)
    }

    /// Whether the elements are at consecutive positions in logical order, from any offset. That
    /// holds for an empty layout.
    ///
    /// ```
    /// # use stridefuse_ir::Layout;
    /// assert!(Layout::new(&[2, 1, 3], &[3, 99, 1], 10)?.is_contiguous());
    /// assert!(!Layout::new(&[2, 3], &[4, 1], 0)?.is_contiguous());
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn is_contiguous(&self) -> bool {
        self.blocks().count <= 1
    }

    /// The order of axes, outermost first, in which the layout is contiguous, if there is one.
    /// A reversed axis rules that out. Axes of size 1 keep their places.
    ///
    /// ```
    /// # use stridefuse_ir::Layout;
    /// let channels_last = Layout::new(&[3, 4, 5], &[1, 15, 3], 0)?;
    /// assert_eq!(channels_last.dense_order(), Some(vec![1, 2, 0]));
    /// assert_eq!(channels_last.flip(0)?.dense_order(), None);
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn dense_order(&self) -> Option<Vec<usize>> {
        if !self.fills_its_span() || self.reversed_axes().next().is_some() {
            return None;
        }
        let mut sorted: Vec<_> = self.moving_axes().collect();
        sorted.sort_by_key(|&(_, _, stride)| -stride);
        let mut order: Vec<_> = (0..self.rank()).collect();
        for ((place, ..), (axis, ..)) in self.moving_axes().zip(sorted) {
            order[place] = axis;
        }
        Some(order)
    }

    /// Whether each position of the span holds exactly one element.
    fn fills_its_span(&self) -> bool {
        // Each axis must step over all that the axes found so far cover.
        let next = |covered: usize, _| {
            let mut axes = self.moving_axes();
            axes.find(|axis| axis.2.unsigned_abs() == covered).map(|(_, size, _)| covered * size)
        };
        self.moving_axes().try_fold(1, next).is_some()
    }

    /// The axes that run toward lower positions, in ascending order.
    ///
    /// ```
    /// # use stridefuse_ir::Layout;
    /// assert!(Layout::contiguous(&[2, 3])?.flip(1)?.reversed_axes().eq([1]));
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn reversed_axes(&self) -> impl Iterator<Item = usize> {
        self.moving_axes().filter_map(|(axis, _, stride)| (stride < 0).then_some(axis))
    }

    /// The axes that repeat one position, in ascending order.
    ///
    /// ```
    /// # use stridefuse_ir::Layout;
    /// assert!(Layout::contiguous(&[3])?.broadcast(&[4, 1, 3])?.broadcast_axes().eq([0]));
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn broadcast_axes(&self) -> impl Iterator<Item = usize> {
        self.moving_axes().filter_map(|(axis, _, stride)| (stride == 0).then_some(axis))
    }

    /// The blocks that the most trailing axes that are contiguous together form. Each can be
    /// copied in one piece. An empty layout has 0 blocks of length 0.
    ///
    /// ```
    /// # use stridefuse_ir::layout::{Blocks, Layout};
    /// let queries = Layout::contiguous(&[7, 96])?.slice(1, None, Some(64), 1)?;
    /// assert_eq!(queries.blocks(), Blocks { length: 64, count: 7 });
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn blocks(&self) -> Blocks {
        if self.is_empty() {
            return Blocks { length: 0, count: 0 };
        }
        let mut length = 1;
        for (_, size, stride) in self.moving_axes().rev() {
            if stride != length as isize {
                break;
            }
            length *= size;
        }
        Blocks { length, count: self.len() / length }
    }

    /// The layout in one word.
    ///
    /// ```
    /// # use stridefuse_ir::layout::{Layout, LayoutKind};
    /// let matrix = Layout::contiguous(&[4, 6])?;
    /// assert_eq!(matrix.permute(&[1, 0])?.kind(), LayoutKind::Permuted);
    /// assert_eq!(matrix.slice(1, None, None, 2)?.kind(), LayoutKind::Strided);
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn kind(&self) -> LayoutKind {
        match self.fills_its_span() {
            true if self.is_contiguous() => LayoutKind::Contiguous,
            true if self.reversed_axes().next().is_none() => LayoutKind::Permuted,
            true => LayoutKind::Reversed,
            false if self.broadcast_axes().next().is_some() => LayoutKind::Broadcast,
            false if self.blocks().length > 1 => LayoutKind::Blocks,
            false => LayoutKind::Strided,
        }
    }

    /// Whether no strides give these elements, in logical order, the new `shape`.
    ///
    /// ```
    /// # use stridefuse_ir::Layout;
    /// let transposed = Layout::contiguous(&[4, 6])?.permute(&[1, 0])?;
    /// assert!(transposed.reshape_needs_copy(&[24])?);
    /// assert!(!transposed.reshape_needs_copy(&[2, 3, 4])?);
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `shape` has another number of elements.
    pub fn reshape_needs_copy(&self, shape: &[usize]) -> Result<bool> {
        Ok(self.reshape(shape)?.is_none())
    }
}
