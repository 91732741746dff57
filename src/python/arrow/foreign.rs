//! Takes other libraries' arrays and streams in through the PyCapsule interface.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::sync::{Mutex, PoisonError};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, make_array};
use arrow_schema::{ArrowError, Field};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::capsules::failed;

/// One array or batch of another library's.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(crate) struct ForeignArray {
    pub field: Field,
    pub array: ArrayRef,
}

impl ForeignArray {
    /// # Safety
    ///
    /// The array must follow the C data interface, and be of this schema.
    unsafe fn import(mut array: FFI_ArrowArray, schema: &FFI_ArrowSchema) -> Result<Self, ArrowError> {
        // SAFETY: as the caller promises.
        let data = unsafe {
            forget_null_buffers((&raw mut array).cast(), schema);
            from_ffi(array, schema)?
        };
        Ok(Self { field: Field::try_from(schema)?, array: make_array(data) })
    }
}

#[pymethods]
impl ForeignArray {
    /// From an object with `__arrow_c_array__`.
    #[new]
    fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
            source.call_method0("__arrow_c_array__")?.extract()?;
        let pointers =
            (schema.pointer_checked(Some(c"arrow_schema"))?, array.pointer_checked(Some(c"arrow_array"))?);
        // SAFETY: capsules of these names hold a schema and an array that belong together. The schema
        // is borrowed while its capsule lives, and the interface lets us move the array out.
        unsafe {
            Self::import(FFI_ArrowArray::from_raw(pointers.1.as_ptr().cast()), pointers.0.cast().as_ref())
        }
        .map_err(failed)
    }
}

/// The start of the C data interface's `ArrowArray`, whose fields the library keeps private.
#[repr(C)]
struct ArrayHead {
    length_nulls_and_offset: [i64; 3],
    n_buffers: i64,
    n_children: i64,
    buffers: *mut c_void,
    children: *mut *mut ArrayHead,
}

/// Polars gives a column of nothing but nulls one empty buffer, where the library insists on none.
///
/// # Safety
///
/// `array` must be a live `ArrowArray` that nothing else is using.
unsafe fn forget_null_buffers(array: *mut ArrayHead, schema: &FFI_ArrowSchema) {
    // SAFETY: such an array has `n_children` live children.
    unsafe {
        if schema.format() == "n" {
            (*array).n_buffers = 0;
        }
        for (index, child) in (0..usize::try_from((*array).n_children).unwrap_or(0)).zip(schema.children()) {
            forget_null_buffers(*(*array).children.add(index), child);
        }
    }
}

/// The arrays or batches of an object with `__arrow_c_stream__`.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(crate) struct ForeignStream(Mutex<FFI_ArrowArrayStream>);

impl Drop for ForeignStream {
    /// The producer may wait for threads of its own, which may be waiting for the GIL.
    fn drop(&mut self) {
        let stream = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        let stream = std::mem::replace(stream, FFI_ArrowArrayStream::empty());
        Python::try_attach(|py| py.detach(|| drop(stream)));
    }
}

type Getter<T> = unsafe extern "C" fn(*mut FFI_ArrowArrayStream, *mut T) -> c_int;

/// Has one of the stream's own callbacks fill `out`.
fn ask<T>(
    stream: &mut FFI_ArrowArrayStream,
    callback: Option<Getter<T>>,
    mut out: T,
) -> Result<T, ArrowError> {
    let callback = callback.filter(|_| stream.release().is_some());
    let callback =
        callback.ok_or_else(|| ArrowError::CDataInterface("the stream has been used up".to_owned()))?;
    // SAFETY: the stream is live, and the text of its error stays valid until its next call.
    unsafe {
        let code = callback(stream, &raw mut out);
        if code == 0 {
            return Ok(out);
        }
        let text = stream.get_last_error().map(|describe| describe(stream)).filter(|text| !text.is_null());
        let text = text.map_or(c"no reason", |text| CStr::from_ptr(text)).to_string_lossy().into_owned();
        Err(ArrowError::IoError(text, std::io::Error::from_raw_os_error(code)))
    }
}

#[pymethods]
impl ForeignStream {
    #[new]
    fn new(source: &Bound<'_, PyAny>) -> PyResult<Self> {
        let capsule = source.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds a stream, which the interface lets us move out.
        Ok(Self(Mutex::new(unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) })))
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<ForeignArray>> {
        // The producer may need the GIL on threads of its own.
        let next = py.detach(|| {
            let stream = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let (get_schema, get_next) = (stream.get_schema(), stream.get_next());
            let schema = ask(stream, get_schema, FFI_ArrowSchema::empty())?;
            let array = ask(stream, get_next, FFI_ArrowArray::empty())?;
            // SAFETY: a stream's arrays are of its schema.
            (!array.is_released()).then(|| unsafe { ForeignArray::import(array, &schema) }).transpose()
        });
        next.map_err(failed)
    }
}
