//! Index files, for the package to judge and to build in turn with other processes.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use crate::{Error, index};

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Index(pub index::Index);

#[pymethods]
impl Index {
    /// The path must be absolute, since seek points are read from it later.
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self(py.detach(|| index::Index::open(&path))?))
    }

    #[getter]
    fn codec(&self) -> &'static str {
        self.0.codec.name()
    }

    #[getter]
    fn records(&self) -> u64 {
        self.0.entries.count
    }

    #[getter]
    fn bytes(&self) -> u64 {
        self.0.entries.bytes
    }

    /// The shard's size, sample and stamp, or `None` for DALI's format.
    #[getter]
    fn identity(&self) -> Option<(u64, u64, u64)> {
        self.0.identity.map(|identity| (identity.size, identity.sample, identity.stamp))
    }

    /// Where a record starts in the uncompressed stream.
    fn offset_of(&self, record: usize) -> Option<u64> {
        self.0.entries.extents().nth(record).map(|extent| extent.start)
    }

    /// Where every `step`th frame starts and ends, counting back from the last.
    fn extents(&self, step: usize) -> Vec<(u64, u64)> {
        let first =
            usize::try_from(self.0.entries.count.saturating_sub(1) % step as u64).expect("below the step");
        self.0.entries.extents().skip(first).step_by(step).map(|extent| (extent.start, extent.end)).collect()
    }
}

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct ValueIndex(pub Arc<index::values::ValueIndex>);

#[pymethods]
impl ValueIndex {
    /// The path must be absolute, since most of the file is read later.
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self(Arc::new(py.detach(|| index::values::ValueIndex::open(&path))?)))
    }

    #[getter]
    fn codec(&self) -> &'static str {
        self.0.codec.name()
    }

    #[getter]
    fn records(&self) -> u64 {
        self.0.records
    }

    /// The shard's size, sample and stamp.
    #[getter]
    fn identity(&self) -> (u64, u64, u64) {
        let index::Identity { size, sample, stamp } = self.0.identity;
        (size, sample, stamp)
    }
}

/// A lock that the operating system lets go of when its holder dies.
#[pyclass(module = "tfrecord_rs._native")]
pub(super) struct FileLock(Option<File>);

#[pymethods]
impl FileLock {
    /// `None` if another has it. Locks only save work, so a file system without any grants them all.
    #[staticmethod]
    fn attempt(path: PathBuf) -> PyResult<Option<Self>> {
        let file = File::options()
            // Windows cannot lock a file that is open only for appending.
            .write(true)
            .truncate(false)
            .create(true)
            .open(&path)
            .map_err(|error| Error::from(error).in_file(&path))?;
        Ok((!matches!(file.try_lock(), Err(TryLockError::WouldBlock))).then(|| Self(Some(file))))
    }

    fn release(&mut self) {
        if let Some(file) = self.0.take() {
            // Closing is not enough if a forked child has the file too, and is all that can be done on failure.
            let _ = file.unlock();
        }
    }
}
