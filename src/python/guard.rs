//! Makes a reader's or writer's state safe to share between threads, and harmless after a fork.
//!
//! A mutex would slow the reading of small records by an eighth. So the state has a flag, which the
//! GIL lets a thread set without an atomic exchange, and the mutex only makes threads wait their turn.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

/// How many forks lie between this process and the one that imported the module.
static GENERATION: AtomicU64 = AtomicU64::new(0);

const FREE: u8 = 0;
const HELD: u8 = 1;
/// A thread has panicked while it held the state.
const POISONED: u8 = 2;

/// Called before each fork. From 3.12 on, Python warns about a fork in a process that has other threads.
#[pyfunction]
pub(super) fn prepare_fork() {
    crate::pool::dismiss_lingerers();
}

/// Called in the child after each fork. Asking for the process id would cost a system call a record.
#[pyfunction]
pub(super) fn note_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// Whether Python has stopped its daemon threads, so that a wait for one of them would never end.
pub(super) fn is_exiting() -> bool {
    // SAFETY: this may be called at any time. It gives zero from the moment when those threads stop.
    unsafe { pyo3::ffi::Py_IsInitialized() == 0 }
}

pub(super) fn stranded() -> PyErr {
    PyRuntimeError::new_err(
        "Python is exiting, and has stopped a daemon thread that was using this reader, writer or loader; \
         join that thread before the program ends",
    )
}

/// Returns one of the package's `RLock`s, or raises if the exit has stopped the thread that holds it.
#[pyfunction]
pub(super) fn live_lock(lock: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    // No other thread runs during the exit, so the lock need not be released.
    if is_exiting() && !lock.call_method1("acquire", (false,))?.is_truthy()? {
        return Err(stranded());
    }
    Ok(lock)
}

/// No Python code may run while the state is held, so that a signal handler can use the same object.
pub(super) struct Guarded<T> {
    generation: u64,
    flag: AtomicU8,
    turn: Mutex<()>,
    /// `None` only while being dropped.
    state: Option<UnsafeCell<T>>,
}

// SAFETY: the state is reached only through a `Held`, and the flag allows one of those at a time.
unsafe impl<T: Send> Sync for Guarded<T> {}

/// The state, for as long as one thread has it.
pub(super) struct Held<'a, T> {
    state: &'a UnsafeCell<T>,
    flag: &'a AtomicU8,
    /// A panic that began before the state was taken has done it no harm.
    was_panicking: bool,
    /// `None` after `try_lock`. It is let go after the flag, so the next in turn finds the state free.
    turn: Option<MutexGuard<'a, ()>>,
}

impl<T> Guarded<T> {
    pub(super) fn new(state: T) -> Self {
        Self {
            generation: GENERATION.load(Ordering::Relaxed),
            flag: AtomicU8::new(FREE),
            turn: Mutex::new(()),
            state: Some(UnsafeCell::new(state)),
        }
    }

    #[inline]
    pub(super) fn is_inherited(&self) -> bool {
        self.generation != GENERATION.load(Ordering::Relaxed)
    }

    /// Whether the exit has stopped a daemon thread that holds the state.
    pub(super) fn is_stranded(&self) -> bool {
        is_exiting() && self.flag.load(Ordering::Relaxed) == HELD
    }

    /// Waits for the state. Its holder may let go of the GIL, and take long.
    pub(super) fn lock(&self, py: Python<'_>) -> PyResult<Held<'_, T>> {
        if self.is_inherited() {
            return Err(PyRuntimeError::new_err(
                "this reader or writer was opened before a fork and belongs to the parent process; \
                 open a new one in the child",
            ));
        }
        if is_exiting() {
            return self.try_lock(py).ok_or_else(stranded);
        }
        let turn = self.turn.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        while self.flag.load(Ordering::Relaxed) != POISONED {
            if let Some(mut held) = self.try_lock(py) {
                held.turn = Some(turn);
                return Ok(held);
            }
            py.detach(thread::yield_now);
        }
        Err(PyRuntimeError::new_err("an earlier call failed with an internal error"))
    }

    /// Takes the state if it is free and usable. This is for brief work only, since others spin meanwhile.
    // It runs for every record, and as a call it would add a tenth to the time of writing a small one.
    #[inline(always)]
    pub(super) fn try_lock(&self, _attached: Python<'_>) -> Option<Held<'_, T>> {
        let (state, flag) = (self.state.as_ref().filter(|_| !self.is_inherited())?, &self.flag);
        if cfg!(Py_GIL_DISABLED) {
            flag.compare_exchange(FREE, HELD, Ordering::Acquire, Ordering::Relaxed).ok()?;
        } else if flag.load(Ordering::Acquire) == FREE {
            // Only the thread with the GIL changes a flag that is free.
            flag.store(HELD, Ordering::Relaxed);
        } else {
            return None;
        }
        Some(Held { state, flag, was_panicking: thread::panicking(), turn: None })
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The threads did not come along, so joining them, or taking a lock they held, would hang.
            std::mem::forget(self.state.take());
        }
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: no other `Held` has this state.
        unsafe { &*self.state.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: no other `Held` has this state, and this one is borrowed exclusively.
        unsafe { &mut *self.state.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let is_harmed = thread::panicking() && !self.was_panicking;
        self.flag.store(if is_harmed { POISONED } else { FREE }, Ordering::Release);
    }
}
