//! Borrowed memory that calls write.

use super::raw::{Raw, accessors};
use super::{Element, View};
use crate::{DType, Layout, Result};
use std::marker::PhantomData;
use std::ptr;
use stridefuse_ir::layout::row_major;

/// A tensor in mutably borrowed memory, with any strides that keep its elements apart: an output
/// of a call, or an input that the call updates. The gaps between elements are never written.
///
/// ```
/// use stridefuse::{Layout, ViewMut};
///
/// let mut matrix = [0.0f32; 12];
/// let column = Layout::new(&[3], &[4], 1)?;
/// assert_eq!(ViewMut::strided(&mut matrix, column)?.shape(), [3]);
///
/// let repeated = Layout::new(&[3], &[0], 0)?;
/// assert!(ViewMut::strided(&mut matrix, repeated).is_err());
/// # Ok::<(), stridefuse::Error>(())
/// ```
pub struct ViewMut<'a> {
    raw: Raw,
    borrow: PhantomData<&'a mut [u8]>,
}

accessors!(ViewMut<'_>, "ViewMut");

impl<'a> ViewMut<'a> {
    /// All of `data`, in row-major order.
    ///
    /// # Errors
    /// Unless `data` has exactly the elements of `shape`.
    #[inline]
    pub fn new<T: Element>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Ok(Self { raw: Raw::contiguous(data, shape)?, borrow: PhantomData })
    }

    /// The elements of `data` that `layout` names.
    ///
    /// # Errors
    /// If an element would lie outside `data`, or the layout overlaps itself.
    #[inline]
    pub fn strided<T: Element>(data: &'a mut [T], layout: Layout) -> Result<Self> {
        Ok(Self { raw: Raw::strided(data, layout)?.writable()?, borrow: PhantomData })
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
    pub fn scalar<T: Element>(value: &'a mut T) -> Self {
        let raw = Raw::new(ptr::from_mut(value).cast(), T::DTYPE, row_major(&[]));
        Self { raw, borrow: PhantomData }
    }

    /// Another engine's tensor, given as to [`View::from_raw_parts`].
    ///
    /// # Safety
    /// For all of `'a`:
    /// 1. Every element lies in the one live allocation that `origin` may read and write.
    /// 2. Every element holds a valid value of `dtype`. A `bool` is 0 or 1.
    /// 3. Nothing else reads or writes an element.
    ///
    /// The gaps between elements are free: they may belong to another view.
    ///
    /// # Errors
    /// As [`View::from_raw_parts`], and if the strides overlap themselves.
    #[inline]
    pub unsafe fn from_raw_parts(
        origin: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let raw = Raw::foreign(origin, dtype, shape, strides)?.writable()?;
        Ok(Self { raw, borrow: PhantomData })
    }

    /// Makes it a view of other memory, with the same dtype and layout. That is quicker than a new one.
    ///
    /// # Safety
    /// As for [`Self::from_raw_parts`]. Unless there are no elements, `origin` is aligned to their size.
    #[inline]
    pub unsafe fn move_to(&mut self, origin: *mut u8) {
        self.raw.origin = origin;
    }

    /// A view for as long as the holder of `raw`, which may write it, is borrowed.
    #[inline]
    pub(super) fn of(raw: &'a mut Raw) -> Self {
        Self { raw: raw.clone(), borrow: PhantomData }
    }

    /// The same tensor for a shorter time, which leaves this view usable afterwards.
    #[inline]
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut::of(&mut self.raw)
    }

    /// The same tensor, to read.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View::of(&self.raw)
    }

    /// The elements, in logical order.
    ///
    /// # Errors
    /// If they are not `T`s, or there is no memory for them.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// The address of element `[0, 0, ..]`. Whoever writes through it holds `&mut self`.
    #[inline]
    pub(crate) fn origin(&self) -> *mut u8 {
        self.raw.origin
    }

    /// Writes the low bits of each number to an element, in logical order.
    pub(crate) fn write_bits(&mut self, elements: impl Iterator<Item = u64>) {
        let dtype = self.dtype();
        for (address, bits) in self.raw.addresses().zip(elements) {
            // SAFETY: the address is aligned and ours alone (conditions 1 and 3 of `Raw`). Any
            // bits are valid for a number, and a `bool` gets 0 or 1 (condition 2).
            unsafe {
                match dtype.size() {
                    1 if dtype == DType::Bool => address.write((bits != 0).into()),
                    1 => address.write(bits as u8),
                    2 => address.cast::<u16>().write(bits as u16),
                    4 => address.cast::<u32>().write(bits as u32),
                    _ => address.cast::<u64>().write(bits),
                }
            }
        }
    }
}
