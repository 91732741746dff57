//! A Python function that another library calls, and releases, through a C interface.
//!
//! The call may come on any thread, with or without the GIL. PyO3 cannot be asked which: it counts a
//! thread as attached while any call into this module is under way on it, even if a library further
//! down the stack has released the GIL. DuckDB does that when `write_batch` starts one of its queries.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::ffi;
use pyo3::prelude::*;

/// `None` only while being dropped.
pub(super) struct Callback(Option<Py<PyAny>>);

impl Callback {
    pub(super) fn new(function: Py<PyAny>) -> Self {
        Self(Some(function))
    }

    /// Calls the function and converts its result. A failure comes as text, which is all that C can carry.
    pub(super) fn call<T>(&self, convert: impl FnOnce(Bound<'_, PyAny>) -> PyResult<T>) -> Result<T, String> {
        let function = self.0.as_ref().expect("it is not being dropped");
        let _gil = RestoredGil::new();
        let call =
            |py: Python<'_>| function.bind(py).call0().and_then(convert).map_err(|error| error.to_string());
        // A panic that reached the C caller would abort the process.
        match catch_unwind(AssertUnwindSafe(|| Python::try_attach(call))) {
            Ok(Some(outcome)) => outcome,
            Ok(None) => Err("Python is shutting down".to_owned()),
            Err(_) => Err("the reader failed with an internal error".to_owned()),
        }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        let _gil = RestoredGil::new();
        drop(self.0.take());
    }
}

/// Holds the GIL on a thread that Python knows. On any other, PyO3's count is zero and so is right.
struct RestoredGil(ffi::PyGILState_STATE);

impl RestoredGil {
    fn new() -> Option<Self> {
        // SAFETY: any thread may ask for its state at any time, and one that has a state may take
        // the GIL, whether or not it holds it already.
        unsafe { (!ffi::PyGILState_GetThisThreadState().is_null()).then(|| Self(ffi::PyGILState_Ensure())) }
    }
}

impl Drop for RestoredGil {
    fn drop(&mut self) {
        // SAFETY: this undoes the call that made the value, on the same thread.
        unsafe { ffi::PyGILState_Release(self.0) };
    }
}
