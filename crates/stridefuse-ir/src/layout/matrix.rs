//! A layout as a batch of matrices, for matmul dispatchers.

use super::Layout;

/// How the axes of a batch of matrices are ordered in memory. The last two axes are the rows and
/// the columns, and the others are batch axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixClass {
    /// The axes are in row-major order. There may be gaps.
    Contiguous,
    /// The batch axes lie outside the matrices, and at least one of these holds.
    MildlyPermuted {
        /// The columns are further apart than the rows.
        transposed: bool,
        /// The batch axes are out of order, or one is broadcast.
        batch_swap: bool,
    },
    /// A batch axis lies inside the matrices, the rows or the columns are broadcast, or an axis is
    /// reversed.
    HighlyPermuted,
}

impl Layout {
    /// The class of the layout as a batch of matrices. A rank of 1 or less is always
    /// [`MatrixClass::Contiguous`].
    ///
    /// For quantized data, `packing_axis` is the axis along which values are packed, counted from
    /// the end. It decides `transposed` in place of the strides: 0 is no, 1 is yes, and any other
    /// is [`MatrixClass::HighlyPermuted`].
    ///
    /// The class is about the order of axes alone. **Ask [`Self::dense_order`] before you assume
    /// that there are no gaps.**
    ///
    /// ```
    /// # use stridefuse_ir::layout::{Layout, MatrixClass};
    /// let keys = Layout::contiguous(&[8, 16, 64])?.permute(&[0, 2, 1])?;
    /// let class = MatrixClass::MildlyPermuted { transposed: true, batch_swap: false };
    /// assert_eq!(keys.matrix_class(None), class);
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn matrix_class(&self, packing_axis: Option<usize>) -> MatrixClass {
        let Some(row_axis) = self.rank().checked_sub(2) else { return MatrixClass::Contiguous };
        let batch = || self.moving_axes().filter(|axis| axis.0 < row_axis).map(|axis| axis.2);
        let matrix = || self.moving_axes().filter(|axis| axis.0 >= row_axis).map(|axis| axis.2);
        let widest = matrix().max().unwrap_or(0);
        if packing_axis.is_some_and(|axis| axis > 1)
            || matrix().any(|stride| stride <= 0)
            || batch().any(|stride| stride != 0 && stride < widest)
        {
            return MatrixClass::HighlyPermuted;
        }
        let transposed = packing_axis.map_or(!matrix().rev().is_sorted(), |axis| axis == 1);
        let batch_swap = batch().any(|stride| stride == 0) || !batch().rev().is_sorted();
        if transposed || batch_swap {
            MatrixClass::MildlyPermuted { transposed, batch_swap }
        } else {
            MatrixClass::Contiguous
        }
    }
}
