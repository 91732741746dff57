//! Calls Python code that may wait for long, and so may still be running when the process exits.
#![allow(unsafe_code)]

use std::{hint, mem, thread};

use pyo3::IntoPyObjectExt;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

type Call = unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;
type UnwindingCall = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;

/// Holds its thread for good if it is dropped.
struct Halt;

impl Drop for Halt {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

/// Calls `function` with `arguments`.
///
/// Before 3.14, Python ends a daemon thread that wakes during the exit by unwinding its stack, and that
/// aborts the process once it reaches Rust. This stops the thread instead, as later versions do.
pub(super) fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Target = PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = function.py();
    let arguments = arguments.into_bound_py_any(py)?;
    // SAFETY: The two types differ only in whether the function may unwind.
    let call = unsafe { mem::transmute::<Call, UnwindingCall>(ffi::PyObject_CallObject) };
    let halt = Halt;
    // SAFETY: The thread is attached, and both objects are alive. `black_box` keeps the compiler from
    // going by the function's declaration, which says that it never unwinds.
    let result = unsafe { hint::black_box(call)(function.as_ptr(), arguments.as_ptr()) };
    mem::forget(halt);
    // SAFETY: The call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}
