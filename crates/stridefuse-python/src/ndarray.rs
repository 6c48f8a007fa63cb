//! NumPy's arrays, through its C interface.

use crate::loan::Loan;
use crate::{dlpack, exception, recycling};
use numpy::npyffi::{
    self, NPY_ARRAY_ALIGNED, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, npy_intp,
};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::ptr::null_mut;
use stridefuse::{DType, Error, ErrorKind, Layout, Result};

/// NumPy's own dtypes have lower numbers than this.
const FIRST_USER_DTYPE: i32 = 256;

fn dtype_of(descr: &Bound<PyArrayDescr>) -> Option<DType> {
    // Those of ml_dtypes, and the records that stand for them where that is not installed.
    let named = |name: &str| match (name, descr.itemsize()) {
        ("bfloat16", 2) => Some(DType::BF16),
        ("float8_e4m3fn", 1) => Some(DType::F8E4M3),
        ("float8_e5m2", 1) => Some(DType::F8E5M2),
        _ => None,
    };
    if descr.num() >= FIRST_USER_DTYPE {
        return named(descr.typeobj().name().ok()?.to_str().ok()?);
    }
    if descr.kind() == b'V' {
        return named(descr.names()?.first()?);
    }
    Some(match (descr.kind(), descr.itemsize()) {
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'u', 1) => DType::U8,
        (b'u', 2) => DType::U16,
        (b'u', 4) => DType::U32,
        (b'u', 8) => DType::U64,
        (b'b', 1) => DType::Bool,
        _ => return None,
    })
}

#[inline(always)]
pub fn lend<'a>(array: &'a Bound<PyUntypedArray>) -> Result<Loan<'a>> {
    let descr = array.dtype();
    let dtype = dtype_of(&descr).ok_or_else(|| {
        Error::new(ErrorKind::DType, "floats, integers or bools of at most 64 bits", &descr)
    })?;
    if descr.is_native_byteorder() == Some(false) {
        return Err(Error::new(ErrorKind::DType, "this machine's byte order", &descr));
    }
    if !array.is_aligned() {
        let expected = format_args!("elements at multiples of {} bytes", dtype.size());
        return Err(Error::new(ErrorKind::Layout, expected, "a misaligned array"));
    }
    let shift = dtype.size().trailing_zeros();
    let mut shape = SmallVec::new();
    let mut strides = SmallVec::new();
    for (&size, bytes) in array.shape().iter().zip(array.strides()) {
        shape.push(size);
        strides.push(bytes >> shift);
    }
    Ok(Loan {
        owner: PhantomData,
        origin: origin_of(array),
        dtype,
        shape,
        strides,
        is_writable: flags_of(array) & NPY_ARRAY_WRITEABLE != 0,
    })
}

/// The memory of a DLPack capsule as an array of `descr`, which keeps the capsule alive.
#[pyfunction]
pub fn view_in_numpy<'py>(
    capsule: &Bound<'py, PyCapsule>,
    descr: Bound<'py, PyArrayDescr>,
) -> PyResult<Bound<'py, PyAny>> {
    let loan = dlpack::lend(capsule).map_err(exception)?;
    // SAFETY: those are the capsule's own elements.
    unsafe { array_over(&loan, descr, capsule.as_any()) }
}

/// The elements of `loan` as an array of `descr`, which keeps `owner` alive.
///
/// # Safety
/// The elements live as long as `owner` does.
pub unsafe fn array_over<'py>(
    loan: &Loan,
    descr: Bound<'py, PyArrayDescr>,
    owner: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = owner.py();
    // This holds the shape and the strides to the limits, so that no product below overflows.
    loan.span().map_err(exception)?;
    if dtype_of(&descr) != Some(loan.dtype) {
        return Err(exception(Error::new(ErrorKind::DType, loan.dtype, &descr)));
    }
    let item_bytes = loan.dtype.size() as npy_intp;
    let mut shape: Vec<_> = loan.shape.iter().map(|&size| size as npy_intp).collect();
    let mut strides: Vec<_> =
        loan.strides.iter().map(|stride| stride.wrapping_mul(item_bytes)).collect();
    // SAFETY: the array describes those elements, and holds on to their owner.
    // NumPy takes over the references to the dtype and to the base.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as _,
            shape.as_mut_ptr(),
            strides.as_mut_ptr(),
            loan.origin.cast(),
            if loan.is_writable { NPY_ARRAY_WRITEABLE } else { 0 },
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        let base = owner.clone().into_ptr();
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// All of an array that a function can see without reading an element, but for its address.
pub struct Description {
    kind: Py<PyType>,
    descr: Py<PyArrayDescr>,
    shape: Vec<usize>,
    strides: Vec<isize>,
    flags: i32,
}

#[inline]
fn fields_of<'a>(array: &'a Bound<PyUntypedArray>) -> &'a npyffi::PyArrayObject_fields {
    // SAFETY: the object is a live array.
    unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) }
}

fn flags_of(array: &Bound<PyUntypedArray>) -> i32 {
    fields_of(array).flags & (NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE)
}

/// The address of element `[0, 0, ..]`.
pub fn origin_of(array: &Bound<PyUntypedArray>) -> *mut u8 {
    fields_of(array).data.cast()
}

impl Description {
    pub fn of(array: &Bound<PyUntypedArray>) -> Self {
        Self {
            kind: array.get_type().unbind(),
            descr: array.dtype().unbind(),
            shape: array.shape().to_vec(),
            strides: array.strides().to_vec(),
            flags: flags_of(array),
        }
    }

    /// The object, if it is such an array.
    #[inline]
    pub fn matched<'a, 'py>(
        &self,
        object: &'a Bound<'py, PyAny>,
    ) -> Option<&'a Bound<'py, PyUntypedArray>> {
        if object.get_type_ptr().cast() != self.kind.as_ptr() {
            return None;
        }
        // SAFETY: it has the type of an array.
        let array = unsafe { object.cast_unchecked::<PyUntypedArray>() };
        let fields = fields_of(array);
        let descr = self.descr.bind(object.py());
        // `long` and `longlong` may be equivalent, but their scalars are of two types.
        let has_dtype = fields.descr.cast() == descr.as_ptr()
            || (array.dtype().num() == descr.num() && array.dtype().is_equiv_to(descr));
        let fits = has_dtype
            && array.shape().iter().eq(&self.shape)
            && array.strides().iter().eq(&self.strides)
            && flags_of(array) == self.flags;
        fits.then_some(array)
    }
}

/// A dtype, a shape and dense strides, from which new arrays are made.
pub struct Template {
    descr: Py<PyArrayDescr>,
    shape: Vec<npy_intp>,
    strides: Vec<npy_intp>,
    bytes: usize,
}

impl Template {
    /// That of an array, if its elements fill their memory.
    pub fn of(array: &Bound<PyUntypedArray>) -> Result<Self> {
        let loan = lend(array)?;
        let layout = Layout::new(&loan.shape, &loan.strides, 0)?;
        if layout.overlaps_itself() || layout.span().len() != layout.len() {
            return Err(Error::new(ErrorKind::Layout, "a dense array", layout));
        }
        let shape = array.shape().iter().map(|&size| size as npy_intp).collect();
        let bytes = layout.len() * loan.dtype.size();
        Ok(Self { descr: array.dtype().unbind(), shape, strides: array.strides().to_vec(), bytes })
    }

    /// As `numpy.empty`.
    pub fn allocate<'py>(&self, py: Python<'py>, recycles: bool) -> PyResult<Bound<'py, PyAny>> {
        if !recycles || self.bytes < recycling::LEAST_BYTES {
            return self.new_array(py);
        }
        recycling::with_recycled_memory(py, || self.new_array(py))
    }

    fn new_array<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: there is a stride for each axis, and they keep within the bytes that NumPy allocates
        // for the shape. It only reads both lists, and takes over the reference to the dtype.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                self.descr.bind(py).clone().into_dtype_ptr(),
                self.shape.len() as _,
                self.shape.as_ptr().cast_mut(),
                self.strides.as_ptr().cast_mut(),
                null_mut(),
                0,
                null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array)
        }
    }
}
