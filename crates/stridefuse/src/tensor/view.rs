//! Borrowed memory that calls read.

use super::element::{check_bytes, check_element};
use super::raw::{Raw, accessors};
use super::{Element, Tensor};
use crate::{DType, Error, ErrorKind, Layout, Result};
use std::marker::PhantomData;
use std::ptr;
use stridefuse_ir::layout::row_major;
use stridefuse_ir::memory::collect;

/// A tensor in borrowed memory, with any strides: an input of a call.
///
/// A view is checked when it is made, which is cheap and allocates nothing up to rank 6.
///
/// ```
/// use stridefuse::{Layout, View};
///
/// let data = [1, 2, 3, 4, 5, 6];
/// let transposed = Layout::contiguous(&[2, 3])?.permute(&[1, 0])?;
/// let view = View::strided(&data, transposed)?;
/// assert_eq!(view.shape(), [3, 2]);
/// assert_eq!(view.to_vec::<i32>()?, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), stridefuse::Error>(())
/// ```
#[derive(Clone)]
pub struct View<'a> {
    raw: Raw,
    borrow: PhantomData<&'a [u8]>,
}

accessors!(View<'_>, "View");

impl<'a> View<'a> {
    /// All of `data`, in row-major order.
    ///
    /// # Errors
    /// Unless `data` has exactly the elements of `shape`.
    #[inline]
    pub fn new<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        let raw = Raw::contiguous(ptr::from_ref(data).cast_mut(), shape)?;
        Ok(Self { raw, borrow: PhantomData })
    }

    /// The elements of `data` that `layout` names. They may repeat, as in a broadcast.
    ///
    /// # Errors
    /// If an element would lie outside `data`.
    #[inline]
    pub fn strided<T: Element>(data: &'a [T], layout: Layout) -> Result<Self> {
        let raw = Raw::strided(ptr::from_ref(data).cast_mut(), layout)?;
        Ok(Self { raw, borrow: PhantomData })
    }

    /// The elements that `bytes` hold, in row-major order and the machine's byte order, with no
    /// copy. This is how a tensor of a mapped safetensors or GGUF file is lent.
    ///
    /// ```
    /// use stridefuse::{DType, Tensor, View};
    ///
    /// let file = Tensor::from_slice(&[0.0f32, 1.5, -2.0], &[3])?;
    /// let view = View::from_bytes(&file.as_bytes()[4..], DType::F32, &[2])?;
    /// assert_eq!(view.to_vec::<f32>()?, [1.5, -2.0]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// If their number does not fit the shape, a `bool` is neither 0 nor 1, or they do not start at
    /// a multiple of the element's size. [`Tensor::from_bytes`] copies from any address.
    pub fn from_bytes(bytes: &'a [u8], dtype: DType, shape: &[usize]) -> Result<Self> {
        check_bytes(bytes, dtype, shape)?;
        let size = dtype.size();
        let past = bytes.as_ptr().addr() % dtype.size();
        if past != 0 && !bytes.is_empty() {
            let expected = format!("{dtype} data that starts at a multiple of {size} bytes");
            let error = Error::new(ErrorKind::Layout, expected, format_args!("{past} past one"));
            return Err(error.with_help("copy it once with `Tensor::from_bytes`, and lend that"));
        }
        // The checks above are conditions 1 and 2 of `Raw`, and the borrow is condition 3.
        let raw = Raw::new(bytes.as_ptr().cast_mut(), dtype, Layout::contiguous(shape)?);
        Ok(Self { raw, borrow: PhantomData })
    }

    /// The same memory as elements of `dtype`. This is how `u8`s are lent as 8-bit floats.
    ///
    /// # Errors
    /// If the two dtypes differ in size, or one is `bool`.
    pub fn bitcast(self, dtype: DType) -> Result<Self> {
        Ok(Self { raw: self.raw.bitcast(dtype)?, borrow: PhantomData })
    }

    /// One number, as a tensor of rank 0.
    #[inline]
    pub fn scalar<T: Element>(value: &'a T) -> Self {
        let base = ptr::from_ref(value).cast_mut().cast();
        Self { raw: Raw::new(base, T::DTYPE, row_major(&[])), borrow: PhantomData }
    }

    /// Another engine's tensor. `origin` points to element `[0, 0, ..]`, which under negative
    /// strides is not the lowest address. Strides count elements.
    ///
    /// # Safety
    /// For all of `'a`:
    /// 1. Every element lies in the one live allocation that `origin` may read.
    /// 2. Every element holds a valid value of `dtype`. A `bool` is 0 or 1.
    /// 3. Nothing writes to an element.
    ///
    /// The gaps between elements are free: they may belong to another view, even a mutable one.
    ///
    /// # Errors
    /// If the shape or the strides are malformed or past the limits, or if there are elements and
    /// `origin` is null or not aligned to their size.
    #[inline]
    pub unsafe fn from_raw_parts(
        origin: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let raw = Raw::foreign(origin.cast_mut(), dtype, shape, strides)?;
        Ok(Self { raw, borrow: PhantomData })
    }

    /// Makes it a view of other memory, with the same dtype and layout. That is quicker than a new one.
    ///
    /// # Safety
    /// As for [`Self::from_raw_parts`]. Unless there are no elements, `origin` is aligned to their size.
    #[inline]
    pub unsafe fn move_to(&mut self, origin: *const u8) {
        self.raw.origin = origin.cast_mut();
    }

    /// A view for as long as the holder of `raw` is borrowed.
    #[inline]
    pub(super) fn of(raw: &'a Raw) -> Self {
        Self { raw: raw.clone(), borrow: PhantomData }
    }

    /// The elements, in logical order.
    ///
    /// # Errors
    /// If they are not `T`s, or there is no memory for them.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        check_element::<T>(self.dtype())?;
        // SAFETY: each address holds a `T` that nobody writes (conditions 1 to 3 of `Raw`).
        collect(self.raw.addresses().map(|address| unsafe { address.cast::<T>().read() }))
    }

    /// A row-major copy.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn to_tensor(&self) -> Result<Tensor> {
        let mut copy = Tensor::zeros(self.dtype(), self.shape())?;
        copy.view_mut().write_bits(self.stored_bits());
        Ok(copy)
    }

    /// The address of element `[0, 0, ..]`.
    #[inline]
    pub(crate) fn origin(&self) -> *const u8 {
        self.raw.origin
    }

    /// The memory of each element, zero-extended, in logical order.
    pub(crate) fn stored_bits(&self) -> impl ExactSizeIterator<Item = u64> + '_ {
        let size = self.dtype().size();
        // SAFETY: each address holds `size` aligned, initialised bytes that nobody writes
        // (conditions 1 to 3 of `Raw`).
        self.raw.addresses().map(move |address| unsafe {
            match size {
                1 => address.read().into(),
                2 => address.cast::<u16>().read().into(),
                4 => address.cast::<u32>().read().into(),
                _ => address.cast::<u64>().read(),
            }
        })
    }
}
