//! What the two kinds of view share: a pointer, a dtype and a layout, checked once.

use super::Element;
use crate::{DType, Error, ErrorKind, Layout, Result};
use std::fmt;
use stridefuse_ir::{List, element_count};

/// Strided memory, without a lifetime. Whoever holds one keeps these conditions:
///
/// 1. Every element of `layout` lies in one live allocation, aligned for `dtype`.
/// 2. Every element holds a valid value of `dtype`. In particular a `bool` is 0 or 1.
/// 3. Nobody else writes to an element. If the holder writes, nobody else reads one either.
/// 4. If the holder writes, no two indices share an element.
///
/// Nothing is promised of the gaps between elements, which may belong to another view. So no
/// slice is ever formed over the span, and elements are reached one by one through pointers.
#[derive(Clone)]
pub(super) struct Raw {
    /// The address of element `[0, 0, ..]`. Without elements it may be anything.
    pub origin: *mut u8,
    pub dtype: DType,
    pub layout: Layout,
}

// SAFETY: elements are plain numbers, and condition 3 is the rule of `&` and `&mut`, which the
// holders carry in their types.
unsafe impl Send for Raw {}
// SAFETY: as for `Send`. Holders write only through `&mut self`.
unsafe impl Sync for Raw {}

impl Raw {
    /// `layout` over a buffer whose position 0 is at `base`.
    #[inline]
    pub fn new(base: *mut u8, dtype: DType, layout: Layout) -> Self {
        let origin = base.wrapping_add(layout.offset().wrapping_mul(dtype.size()));
        Self { origin, dtype, layout }
    }

    /// All of `data`, in row-major order. A slice meets conditions 1 and 2, and the order 4.
    #[inline]
    pub fn contiguous<T: Element>(data: *mut [T], shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        if layout.len() != data.len() {
            let expected = format!("the {} elements of shape {}", layout.len(), List(shape));
            return Err(Error::new(ErrorKind::Shape, expected, data.len()));
        }
        Ok(Self::new(data.cast(), T::DTYPE, layout))
    }

    /// The elements of `data` that `layout` names, once it is known to stay inside (condition 1).
    #[inline]
    pub fn strided<T: Element>(data: *mut [T], layout: Layout) -> Result<Self> {
        let end = layout.span().end;
        if end > data.len() {
            let expected = format!("a buffer of at least {end} elements for {layout}");
            return Err(Error::new(ErrorKind::Layout, expected, data.len()));
        }
        Ok(Self::new(data.cast(), T::DTYPE, layout))
    }

    /// Foreign memory. Positions count from its lowest element.
    #[inline]
    pub fn foreign(
        origin: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let is_empty = element_count(shape)? == 0;
        // An offset that saturates is past the limit on positions, and is refused with it.
        let offset = (shape.iter().zip(strides))
            .filter(|(_, stride)| !is_empty && **stride < 0)
            .map(|(size, stride)| (size - 1).saturating_mul(stride.unsigned_abs()))
            .fold(0, usize::saturating_add);
        let layout = Layout::new(shape, strides, offset)?;
        if !is_empty && (origin.is_null() || !origin.addr().is_multiple_of(dtype.size())) {
            let expected = format!("a pointer that is not null and is aligned for {dtype}");
            return Err(Error::new(ErrorKind::Layout, expected, format_args!("{origin:p}")));
        }
        Ok(Self { origin, dtype, layout })
    }

    /// The same memory as elements of `dtype`. Any bits are a value of every dtype but `bool`, so
    /// condition 2 holds both for it and for the old one.
    pub fn bitcast(self, dtype: DType) -> Result<Self> {
        if dtype.size() != self.dtype.size() || [dtype, self.dtype].contains(&DType::Bool) {
            let found = format_args!("{} and {dtype}", self.dtype);
            return Err(Error::new(ErrorKind::DType, "two dtypes of one size, and no bool", found));
        }
        Ok(Self { dtype, ..self })
    }

    /// Checks condition 4.
    #[inline]
    pub fn writable(self) -> Result<Self> {
        if self.layout.overlaps_itself() {
            let found = format!("{}, which overlaps itself", self.layout);
            return Err(Error::new(ErrorKind::Layout, "an output with distinct elements", found));
        }
        Ok(self)
    }

    /// The address of each element, in logical order.
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = *mut u8> + '_ {
        let size = self.dtype.size();
        let base = self.origin.wrapping_sub(self.layout.offset().wrapping_mul(size));
        self.layout.positions().map(move |position| base.wrapping_add(position * size))
    }

    /// Prints as `holder(f32, shape [..], ..)`.
    pub fn describe(&self, holder: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{holder}({}, {})", self.dtype, self.layout)
    }
}

/// The accessors of a type that has a field `raw`.
macro_rules! accessors {
    ($type:ty, $name:literal) => {
        impl $type {
            /// The type of the elements.
            #[inline]
            pub fn dtype(&self) -> $crate::DType {
                self.raw.dtype
            }

            /// Where each element is.
            #[inline]
            pub fn layout(&self) -> &$crate::Layout {
                &self.raw.layout
            }

            /// The size of each axis.
            #[inline]
            pub fn shape(&self) -> &[usize] {
                self.raw.layout.shape()
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.raw.describe($name, f)
            }
        }
    };
}
pub(super) use accessors;
