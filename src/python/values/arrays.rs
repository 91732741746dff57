//! NumPy arrays of any dtype, through its C interface.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::example::dtype::{DType, Numbers, with_vector};
use crate::memory::{self, buffer::Buffer};

/// Keeps a decoded column's memory for the array that uses it.
#[pyclass(frozen, module = "tfrecord_rs._native")]
struct ColumnMemory(#[expect(dead_code, reason = "it is only dropped")] Buffer<Numbers>);

fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    static ALL: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let numeric = DType::TABLE.iter().filter(|(.., size)| *size > 0);
    let all = ALL.get_or_try_init(py, || {
        numeric.map(|(_, name, _)| Ok::<_, PyErr>(PyArrayDescr::new(py, name)?.unbind())).collect()
    })?;
    Ok(all[dtype as usize].bind(py))
}

/// Loads NumPy's C interface. Done on first use instead, a Ctrl-C at that moment would be a panic.
pub(crate) fn load_numpy(py: Python<'_>) -> PyResult<()> {
    py.import("numpy")?;
    descriptor(py, DType::Bool).map(drop)
}

/// A new array over `data`, or over memory of its own if that is null. It checks that `len` bytes fit the shape.
///
/// # Safety
///
/// `data` must be null, or aligned and valid for `len` bytes for as long as the array lives.
unsafe fn new_array<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    data: *mut c_void,
    len: usize,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    assert_eq!(shape.iter().product::<usize>() * dtype.size(), len);
    // SAFETY: as the caller promises.
    unsafe { array_of(descriptor(py, dtype)?, shape, data) }
}

/// # Safety
///
/// `data` must be null, or aligned and valid for the whole shape for as long as the array lives.
#[inline(always)]
unsafe fn array_of<'py>(
    descriptor: &Bound<'py, PyArrayDescr>,
    shape: &[usize],
    data: *mut c_void,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = descriptor.py();
    let rank = c_int::try_from(shape.len())?;
    let flags = if data.is_null() { 0 } else { NPY_ARRAY_WRITEABLE };
    let descriptor = descriptor.clone().into_dtype_ptr();
    // SAFETY: NumPy takes over the descriptor's reference, and only reads the dimensions, which have
    // the layout of `npy_intp`. It returns a new reference to an array, or null with an exception.
    unsafe {
        let class = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let dimensions = shape.as_ptr().cast::<npy_intp>().cast_mut();
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            descriptor,
            rank,
            dimensions,
            ptr::null_mut(),
            data,
            flags,
            ptr::null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

/// An array with its own copy of `bytes`.
#[inline]
pub(crate) fn copied<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    bytes: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: NumPy allocates room for exactly these bytes, and nothing else has seen the array yet.
    unsafe {
        let array = new_array(py, dtype, shape, ptr::null_mut(), bytes.len())?;
        ptr::copy_nonoverlapping(bytes.as_ptr(), (*array.as_array_ptr()).fields.data.cast(), bytes.len());
        Ok(array.into_any())
    }
}

/// An array that takes over `numbers` without a copy.
pub(crate) fn moved<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    mut numbers: Buffer<Numbers>,
) -> PyResult<Bound<'py, PyAny>> {
    let len = numbers.bytes().len();
    let data = with_vector!(&mut *numbers, vector => vector.as_mut_ptr().cast::<c_void>());
    let memory = Bound::new(py, ColumnMemory(numbers))?;
    // SAFETY: moving a vector leaves its buffer in place, aligned for its dtype. The buffer's owner
    // becomes the array's base, whose reference NumPy takes over, and leaves it alone until then.
    unsafe {
        let array = new_array(py, dtype, shape, data, len)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), memory.into_ptr()) {
            0 => Ok(array.into_any()),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// A NumPy scalar.
#[inline]
pub(super) fn scalar<'py>(py: Python<'py>, dtype: DType, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    assert_eq!(bytes.len(), dtype.size());
    let descriptor = descriptor(py, dtype)?.as_dtype_ptr();
    // SAFETY: NumPy copies one value of this dtype, borrows the descriptor and returns a new reference.
    unsafe {
        let scalar =
            PY_ARRAY_API.PyArray_Scalar(py, bytes.as_ptr().cast_mut().cast(), descriptor, ptr::null_mut());
        Bound::from_owned_ptr_or_err(py, scalar)
    }
}

pub(crate) fn objects<'py>(
    py: Python<'py>,
    shape: &[usize],
    objects: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
) -> PyResult<Bound<'py, PyAny>> {
    let objects = memory::collect(objects.map(|object| object.map(Bound::unbind)))?;
    assert_eq!(shape.iter().product::<usize>(), objects.len());
    // SAFETY: NumPy allocates a null for each object, which takes its place with no reference lost.
    // Nothing else has seen the array yet.
    unsafe {
        let array = array_of(&PyArrayDescr::object(py), shape, ptr::null_mut())?;
        let places = (*array.as_array_ptr()).fields.data.cast::<*mut pyo3::ffi::PyObject>();
        objects
            .into_iter()
            .enumerate()
            .for_each(|(index, object)| places.add(index).write(object.into_ptr()));
        Ok(array.into_any())
    }
}

/// The memory of a row-major, native-endian array of numbers.
///
/// It is borrowed as NumPy's own functions borrow it when they release the GIL. If another thread
/// writes to the array meanwhile, old or new values are read.
pub(crate) struct ArrayView {
    pub dtype: DType,
    pub shape: Vec<usize>,
    data: *const u8,
    len: usize,
    _array: Py<PyUntypedArray>,
}

// SAFETY: the pointer is only read, and stays valid while the array is referenced.
unsafe impl Send for ArrayView {}
// SAFETY: as above.
unsafe impl Sync for ArrayView {}

impl ArrayView {
    /// `None` for anything else, and for subclasses, which may hide a mask.
    pub(crate) fn of(value: &Bound<'_, PyAny>) -> Option<Self> {
        let array = value.cast_exact::<PyUntypedArray>().ok().filter(|array| array.is_c_contiguous())?;
        let descriptor = array.dtype();
        let initial = match descriptor.kind() {
            _ if descriptor.is_native_byteorder() == Some(false) => return None,
            kind @ (b'b' | b'i' | b'u' | b'f' | b'c') => kind,
            _ => return None,
        };
        let is_it = |(_, name, size): &&(DType, &str, usize)| {
            name.as_bytes()[0] == initial && *size == descriptor.itemsize()
        };
        let dtype = DType::TABLE.iter().find(is_it)?.0;
        // SAFETY: this is a live array.
        let data = unsafe { (*array.as_array_ptr()).fields.data.cast_const().cast() };
        Some(Self {
            dtype,
            shape: array.shape().to_vec(),
            data,
            len: array.len() * dtype.size(),
            _array: array.clone().unbind(),
        })
    }
}

impl AsRef<[u8]> for ArrayView {
    fn as_ref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the array is contiguous, and NumPy refuses to resize one that is referenced.
        unsafe { std::slice::from_raw_parts(self.data, self.len) }
    }
}
