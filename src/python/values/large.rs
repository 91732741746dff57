//! `bytes` for large values, which are made empty and filled afterwards, perhaps by another thread.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ptr;

use pyo3::prelude::*;

use super::builtins;
use crate::cpu::Copying;
use crate::read::{Blank, Copied, LARGE_VALUE};

/// An object that Python has not seen yet, and its contents.
struct BlankBytes(Py<PyAny>, *mut [MaybeUninit<u8>]);

// SAFETY: the contents belong to the object, to which nothing else refers, and writing them calls no Python.
unsafe impl Send for BlankBytes {}

impl BlankBytes {
    fn new(py: Python<'_>, len: usize) -> PyResult<Self> {
        // SAFETY: given no data, Python allocates an object for the caller to fill before it is shared.
        unsafe {
            let object = pyo3::ffi::PyBytes_FromStringAndSize(ptr::null(), len.cast_signed());
            let object = Bound::from_owned_ptr_or_err(py, object)?;
            let contents =
                ptr::slice_from_raw_parts_mut(pyo3::ffi::PyBytes_AsString(object.as_ptr()).cast(), len);
            Ok(Self(object.unbind(), contents))
        }
    }
}

impl Blank for BlankBytes {
    fn fill(&mut self, value: &[u8]) {
        // SAFETY: the object is alive, and this is the only way to its contents.
        crate::cpu::copy_past_cache(value, unsafe { &mut *self.1 });
    }
}

/// `None` if memory is short. That is reported when the value's turn comes.
pub(crate) fn blank(py: Python<'_>, len: usize) -> Option<Box<dyn Blank>> {
    BlankBytes::new(py, len).ok().map(|blank| Box::new(blank) as _)
}

/// Readies the allocator for values of so many bytes in all, and says how to copy them.
pub(crate) fn prepare_for(bytes: usize) -> Copying {
    crate::sys::keep_freed_memory(bytes);
    Copying::for_batch(bytes)
}

/// The objects that the threads have filled for one job, in the order in which they are needed.
#[derive(Default)]
pub(crate) struct Copies(RefCell<VecDeque<Copied>>);

impl Copies {
    pub(crate) fn new(copies: Vec<Copied>) -> Self {
        Self(RefCell::new(copies.into()))
    }

    /// A value as `bytes`. `copying` is what [`prepare_for`] has given for its batch.
    #[inline]
    pub(crate) fn bytes<'py>(
        &self,
        py: Python<'py>,
        value: &[u8],
        copying: Copying,
    ) -> PyResult<Bound<'py, PyAny>> {
        if value.len() < LARGE_VALUE {
            return builtins::bytes(py, value);
        }
        let mut copies = self.0.borrow_mut();
        let is_next = copies.front().is_some_and(|copy| copy.address == value.as_ptr().addr());
        let copy = is_next.then(|| copies.pop_front()).flatten();
        match copy.and_then(|copy| (copy.blank as Box<dyn Any>).downcast::<BlankBytes>().ok()) {
            Some(filled) => Ok(filled.0.into_bound(py)),
            None if copying.of_value(value) == Copying::Plain => builtins::bytes(py, value),
            None => {
                let mut blank = BlankBytes::new(py, value.len())?;
                blank.fill(value);
                Ok(blank.0.into_bound(py))
            }
        }
    }
}
