//! Python's own objects. PyO3's constructors panic when memory runs out, and these raise `MemoryError`.
#![allow(unsafe_code)]

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyMemoryView, PyString};

#[inline]
pub(crate) fn dict(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    // SAFETY: Python returns a new reference to a dict, or null with an exception.
    unsafe { Ok(Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyDict_New())?.cast_into_unchecked()) }
}

/// A list of items, up to the first error.
#[inline]
pub(crate) fn list<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    items: impl IntoIterator<Item = PyResult<T>>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: Python returns a new reference to an empty list, or null with an exception.
    let list: Bound<'_, PyList> =
        unsafe { Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyList_New(0))?.cast_into_unchecked() };
    items.into_iter().try_for_each(|item| list.append(item?))?;
    Ok(list.into_any())
}

#[inline]
pub(crate) fn text<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyString>> {
    PyString::from_bytes(py, text.as_bytes())
}

#[inline]
pub(crate) fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: Python copies the slice, and returns a new reference or null with an exception.
    unsafe {
        let object = pyo3::ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len().cast_signed());
        Bound::from_owned_ptr_or_err(py, object)
    }
}

/// Any bytes-like object as `bytes`. Others are copied, since they could change while being read.
#[inline]
pub(crate) fn as_bytes<'py>(data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    if let Ok(bytes) = data.cast::<PyBytes>() {
        return Ok(bytes.clone());
    }
    // An array of objects has a buffer too, but it holds addresses.
    let holds_values = |view: &Bound<'_, PyMemoryView>| {
        view.getattr("format").is_ok_and(|format| !format.to_string().contains('O'))
    };
    match PyMemoryView::from(data).ok().filter(holds_values) {
        Some(view) => Ok(view.call_method0("tobytes")?.cast_into()?),
        None => Err(PyTypeError::new_err(format!(
            "a record must be bytes-like, not {}; encode text, serialize a protobuf message, \
             and write a dict with write_example",
            data.get_type().name()?
        ))),
    }
}
