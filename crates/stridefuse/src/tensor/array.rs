//! ndarray's arrays as views, and tensors as arrays. Nothing is copied either way.

use super::{Element, Tensor, View, ViewMut};
use crate::{Error, ErrorKind, Layout, Result};
use ndarray::{ArrayView, ArrayViewMut, Dimension, ShapeBuilder, StrideShape};
use stridefuse_ir::List;

impl<'a> View<'a> {
    /// An ndarray array or view with any strides, as an input. Takes the cargo feature `ndarray`.
    ///
    /// ```
    /// use ndarray::{Array2, array, s};
    /// use stridefuse::{Graph, View, ViewMut};
    ///
    /// let graph = Graph::new();
    /// graph.output("y", graph.input::<f32>("x", ("rows", 2)) * 10.0);
    /// let program = graph.compile()?;
    ///
    /// let x = array![[1.0f32, 2.0], [3.0, 4.0]];
    /// let mut y = Array2::<f32>::zeros((2, 2));
    /// let upside_down = View::from_array(x.slice(s![..;-1, ..]))?;
    /// program.run(&[upside_down], &mut [ViewMut::from_array(&mut y)?])?;
    /// assert_eq!(y, array![[30.0, 40.0], [10.0, 20.0]]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the array is past the limits on rank or elements.
    pub fn from_array<T: Element, D: Dimension>(
        array: impl Into<ArrayView<'a, T, D>>,
    ) -> Result<Self> {
        let array = array.into();
        // SAFETY: an `ArrayView<'a>` lends valid `T`s of one allocation, which nobody writes for
        // `'a`. It says nothing of the gaps, and neither does a `View`.
        unsafe {
            Self::from_raw_parts(array.as_ptr().cast(), T::DTYPE, array.shape(), array.strides())
        }
    }
}

impl<'a> ViewMut<'a> {
    /// An ndarray array or mutable view with any strides, as a target. Other views may lie in its
    /// gaps, as the columns of one array do. Takes the cargo feature `ndarray`.
    ///
    /// # Errors
    /// As for [`View::from_array`].
    pub fn from_array<T: Element, D: Dimension>(
        array: impl Into<ArrayViewMut<'a, T, D>>,
    ) -> Result<Self> {
        let mut array = array.into();
        let origin = array.as_mut_ptr().cast();
        // SAFETY: an `ArrayViewMut<'a>` alone reaches its valid `T`s for `'a`, and it ends here.
        unsafe { Self::from_raw_parts(origin, T::DTYPE, array.shape(), array.strides()) }
    }
}

impl Tensor {
    /// The tensor as an ndarray view. Takes the cargo feature `ndarray`.
    ///
    /// ```
    /// let tensor = stridefuse::Tensor::from_slice(&[1, 2, 3, 4, 5, 6], &[2, 3])?;
    /// let array: ndarray::ArrayView2<i32> = tensor.as_array()?;
    /// assert_eq!(array[[1, 0]], 4);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the elements are not `T`s, or `D` has another rank.
    pub fn as_array<T: Element, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        Ok(ArrayView::from_shape(array_shape(self.layout())?, self.as_slice()?).expect(DENSE))
    }

    /// [`Self::as_array`], to write.
    ///
    /// # Errors
    /// If the elements are not `T`s, or `D` has another rank.
    pub fn as_array_mut<T: Element, D: Dimension>(&mut self) -> Result<ArrayViewMut<'_, T, D>> {
        let shape = array_shape(self.layout())?;
        Ok(ArrayViewMut::from_shape(shape, self.as_mut_slice()?).expect(DENSE))
    }
}

const DENSE: &str = "a tensor fills its buffer in some order of axes";

/// The shape and strides of an owned tensor, in ndarray's terms.
fn array_shape<D: Dimension>(layout: &Layout) -> Result<StrideShape<D>> {
    if let Some(rank) = D::NDIM.filter(|&rank| rank != layout.rank()) {
        let found = format!("shape {}", List(layout.shape()));
        return Err(Error::new(ErrorKind::Shape, format_args!("a tensor of rank {rank}"), found));
    }
    let mut shape = D::zeros(layout.rank());
    let mut strides = D::zeros(layout.rank());
    for (axis, (&size, &stride)) in layout.shape().iter().zip(layout.strides()).enumerate() {
        // Only a stride that no step takes can be negative.
        shape[axis] = size;
        strides[axis] = stride.unsigned_abs();
    }
    // ndarray checks the strides of an empty array against the buffer too.
    Ok(if layout.is_empty() { shape.into() } else { shape.strides(strides) })
}
