//! Makes a reader's or writer's state safe to share between threads, and harmless after a fork.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

/// How many forks lie between this process and the one that imported the module.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Called in the child after each fork. Asking for the process id would cost a system call a record.
#[pyfunction]
pub(super) fn note_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// No Python code may run while the lock is held, so that a signal handler can use the same object.
pub(super) struct Guarded<T> {
    generation: u64,
    /// `None` only while being dropped.
    state: Option<Mutex<T>>,
}

impl<T> Guarded<T> {
    pub(super) fn new(state: T) -> Self {
        Self { generation: GENERATION.load(Ordering::Relaxed), state: Some(Mutex::new(state)) }
    }

    #[inline]
    pub(super) fn is_inherited(&self) -> bool {
        self.generation != GENERATION.load(Ordering::Relaxed)
    }

    // It runs for every record, and as a call it would add a tenth to the time of writing a small one.
    #[inline(always)]
    pub(super) fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, T>> {
        let Some(state) = self.state.as_ref().filter(|_| !self.is_inherited()) else {
            return Err(unusable(
                "this reader or writer was opened before a fork and belongs to the parent process; \
                 open a new one in the child",
            ));
        };
        match state.try_lock() {
            Ok(guard) => Ok(guard),
            Err(_) => wait_for(state, py),
        }
    }
}

#[cold]
fn wait_for<'a, T>(state: &'a Mutex<T>, py: Python<'_>) -> PyResult<MutexGuard<'a, T>> {
    state.lock_py_attached(py).map_err(|_| unusable("an earlier call failed with an internal error"))
}

#[cold]
fn unusable(reason: &'static str) -> PyErr {
    PyRuntimeError::new_err(reason)
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The threads did not come along, so joining them, or taking a lock they held, would hang.
            std::mem::forget(self.state.take());
        }
    }
}
