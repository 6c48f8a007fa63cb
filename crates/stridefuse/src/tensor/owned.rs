//! Tensors that own their memory.

use super::buffer::Buffer;
use super::element::{check_bytes, check_element};
use super::raw::{Raw, accessors};
use super::{Element, View, ViewMut};
use crate::{DType, Layout, Result};
use std::slice;

/// A tensor that owns its memory, which is aligned to 64 bytes.
///
/// It is row-major, unless it is the result of a program that was asked to keep its input's
/// layout. Running out of memory is an error, never an abort; so there is no `Clone`, and
/// [`View::to_tensor`] makes copies.
///
/// ```
/// use stridefuse::{DType, Tensor};
///
/// let tensor = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
/// assert_eq!((tensor.dtype(), tensor.shape()), (DType::F32, &[2, 2][..]));
/// assert_eq!(tensor.as_slice::<f32>()?[3], 4.0);
/// # Ok::<(), stridefuse::Error>(())
/// ```
pub struct Tensor {
    raw: Raw,
    /// Covers the layout's span, and holds valid values of the dtype throughout.
    buffer: Buffer,
}

accessors!(Tensor, "Tensor");

impl Tensor {
    /// A tensor of zeros.
    ///
    /// # Errors
    /// If the shape is past the limits, or there is no memory for it.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::allocate(dtype, Layout::contiguous(shape)?)
    }

    /// One in any layout that does not overlap itself. Clearing it would be one more pass over an output.
    ///
    /// # Safety
    /// The layout has no gaps. Nothing reads the tensor before all its elements have been written.
    pub(crate) unsafe fn unwritten(dtype: DType, layout: Layout) -> Result<Self> {
        let buffer = Buffer::unwritten(layout.span().end, dtype)?;
        Ok(Self { raw: Raw::new(buffer.start(), dtype, layout).writable()?, buffer })
    }

    fn allocate(dtype: DType, layout: Layout) -> Result<Self> {
        let buffer = Buffer::zeroed(layout.span().end, dtype)?;
        Ok(Self { raw: Raw::new(buffer.start(), dtype, layout), buffer })
    }

    /// A copy of `data`, in row-major order.
    ///
    /// # Errors
    /// Unless `data` has exactly the elements of `shape`, or if there is no memory for them.
    pub fn from_slice<T: Element>(data: &[T], shape: &[usize]) -> Result<Self> {
        let mut tensor = Self::allocate(T::DTYPE, View::new(data, shape)?.layout().clone())?;
        tensor.as_mut_slice()?.copy_from_slice(data);
        Ok(tensor)
    }

    /// A copy of `bytes`, which hold the elements in row-major order and the machine's byte
    /// order, at any alignment.
    ///
    /// # Errors
    /// If their number does not fit the shape, a `bool` is neither 0 nor 1, or there is no memory.
    pub fn from_bytes(bytes: &[u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        check_bytes(bytes, dtype, shape)?;
        let tensor = Self::zeros(dtype, shape)?;
        // SAFETY: the new buffer has as many bytes, and those copied are valid for the dtype.
        unsafe { tensor.buffer.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(tensor)
    }

    /// The same memory as a row-major tensor of another `dtype` and `shape`, with no copy.
    ///
    /// # Errors
    /// As for [`Self::from_bytes`].
    pub fn reinterpret(self, dtype: DType, shape: &[usize]) -> Result<Self> {
        check_bytes(self.as_bytes(), dtype, shape)?;
        Ok(Self {
            raw: Raw::new(self.buffer.start(), dtype, Layout::contiguous(shape)?),
            buffer: self.buffer,
        })
    }

    /// The address of its memory, for another library to read and write. Moving the tensor does not change it.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.buffer.start()
    }

    /// The memory, in the order of storage that [`Self::layout`] describes.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the buffer is initialised, and nothing writes it while `self` is borrowed.
        unsafe { slice::from_raw_parts(self.buffer.start(), self.buffer.bytes()) }
    }

    /// The elements, in the order of storage that [`Self::layout`] describes.
    ///
    /// # Errors
    /// If they are not `T`s.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: nothing writes the elements while `self` is borrowed.
        self.elements().map(|elements| unsafe { &*elements })
    }

    /// [`Self::as_slice`], to write.
    ///
    /// # Errors
    /// If the elements are not `T`s.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: nothing else reaches the elements while `self` is mutably borrowed.
        self.elements().map(|elements| unsafe { &mut *elements })
    }

    /// The whole buffer, as aligned and valid `T`s.
    fn elements<T: Element>(&self) -> Result<*mut [T]> {
        check_element::<T>(self.dtype())?;
        let count = self.buffer.bytes() / size_of::<T>();
        Ok(std::ptr::slice_from_raw_parts_mut(self.buffer.start().cast(), count))
    }

    /// The elements, in logical order.
    ///
    /// # Errors
    /// If they are not `T`s, or there is no memory for them.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// The tensor as an input.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View::of(&self.raw)
    }

    /// The tensor as an output.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::of(&mut self.raw)
    }
}
