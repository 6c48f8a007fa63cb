//! The memory of one array, for the time of a call.

use crate::{dlpack, exception, ndarray};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::ops::Range;
use stridefuse::{DType, Error, ErrorKind, Layout, Result, View, ViewMut};

/// An array as its owner describes it. Strides count elements.
pub struct Loan<'a> {
    /// The borrow of the array, which keeps the memory alive.
    pub owner: PhantomData<&'a ()>,
    pub origin: *mut u8,
    pub dtype: DType,
    pub shape: SmallVec<[usize; 6]>,
    pub strides: SmallVec<[isize; 6]>,
    pub is_writable: bool,
}

impl<'a> Loan<'a> {
    /// Of a NumPy array or a DLPack capsule.
    #[inline(always)]
    pub fn of(object: &'a Bound<PyAny>) -> Result<Self> {
        if let Ok(array) = object.cast::<PyUntypedArray>() {
            ndarray::lend(array)
        } else if let Ok(capsule) = object.cast::<PyCapsule>() {
            dlpack::lend(capsule)
        } else {
            Err(Error::new(ErrorKind::Call, "an array", object.get_type()))
        }
    }

    #[inline(always)]
    pub fn view(&self) -> Result<View<'a>> {
        let view = self.unchecked()?;
        if self.dtype == DType::Bool {
            self.check_bools(view.layout())?;
        }
        Ok(view)
    }

    #[inline(always)]
    fn unchecked(&self) -> Result<View<'a>> {
        // SAFETY: the owner keeps its elements alive. As in NumPy's own loops, it is for the user not
        // to write them from another thread meanwhile. Bools are checked before a view of them is used.
        unsafe { View::from_raw_parts(self.origin, self.dtype, &self.shape, &self.strides) }
    }

    /// # Safety
    /// No other view of its elements is used meanwhile. If they are to be read, [`Self::view`] has passed.
    #[inline(always)]
    pub unsafe fn view_mut(&self) -> Result<ViewMut<'a>> {
        if !self.is_writable {
            return Err(Error::new(ErrorKind::Layout, "an array to write to", "a read-only one"));
        }
        // SAFETY: as in `unchecked`, and the caller's promise.
        unsafe { ViewMut::from_raw_parts(self.origin, self.dtype, &self.shape, &self.strides) }
    }

    /// A view of other bytes as bool may hold a 2, and kernels rely on 0 or 1.
    fn check_bools(&self, layout: &Layout) -> Result<()> {
        // Axes that repeat are left out, and a run of neighbours is read as one slice.
        let axes = self.shape.iter().copied().zip(self.strides.iter().map(|stride| stride.abs()));
        let mut axes: Vec<_> = axes.filter(|&(size, stride)| size == 0 || stride != 0).collect();
        axes.sort_by_key(|&(_, stride)| -stride);
        let mut run = 1;
        while let Some((size, _)) =
            axes.pop_if(|&mut (size, stride)| size > 0 && stride == run as isize)
        {
            run *= size;
        }
        let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let lowest = self.origin.wrapping_sub(layout.offset());
        let bits = Layout::new(&shape, &strides, 0)?.positions().fold(0, |bits, position| {
            // SAFETY: each of those bytes is an element.
            let bytes = unsafe { std::slice::from_raw_parts(lowest.add(position), run) };
            bytes.iter().fold(bits, |bits, byte| bits | byte)
        });
        if bits > 1 {
            let error = Error::new(ErrorKind::DType, "bools that are 0 or 1", "other bytes");
            return Err(error.with_help("compare the bytes with 0, rather than view them as bool"));
        }
        Ok(())
    }

    /// The addresses from its lowest byte to its highest.
    pub fn span(&self) -> Result<Range<usize>> {
        Ok(self.span_of(self.unchecked()?.layout()))
    }

    /// The same, from the layout of a view of it.
    pub fn span_of(&self, layout: &Layout) -> Range<usize> {
        let size = self.dtype.size();
        let lowest = self.origin.addr().wrapping_sub(layout.offset() * size);
        lowest..lowest.saturating_add(layout.span().len() * size)
    }
}

pub fn meet(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

#[pyfunction]
pub fn describe(array: &Bound<PyAny>) -> PyResult<(&'static str, Vec<usize>, Vec<isize>)> {
    let loan = Loan::of(array).map_err(exception)?;
    Ok((loan.dtype.name(), loan.shape.to_vec(), loan.strides.to_vec()))
}

#[pyfunction]
pub fn may_overlap(a: &Bound<PyAny>, b: &Bound<PyAny>) -> PyResult<bool> {
    let span = |array| Loan::of(array).and_then(|loan| loan.span()).map_err(exception);
    Ok(meet(&span(a)?, &span(b)?))
}

#[pyfunction]
pub fn address(array: &Bound<PyAny>) -> PyResult<usize> {
    Loan::of(array).map(|loan| loan.origin.addr()).map_err(exception)
}

#[pyfunction]
pub fn overlaps_itself(array: &Bound<PyAny>) -> PyResult<bool> {
    let loan = Loan::of(array).map_err(exception)?;
    loan.unchecked().map(|view| view.layout().overlaps_itself()).map_err(exception)
}
