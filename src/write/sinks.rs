//! Where a Python writer's bytes go: to a local file from any thread, or back to the caller.

use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::plan::Sink;
use crate::codec::{Container, Encoding};
use crate::descriptors::Permit;
use crate::error::{Error, Result};
use crate::memory;
use crate::sys;

pub(crate) enum AnySink {
    File(FileSink),
    Caller(usize, Outbox),
}

impl Sink for AnySink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::File(file) => file.with_file(|file| file.write_all(bytes)),
            Self::Caller(shard, outbox) => outbox.push(*shard, Some(memory::copy(bytes)?)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::File(file) if file.sync => file.with_file(|file| file.sync_data()),
            _ => Ok(()),
        }
    }

    fn close(&mut self) -> io::Result<()> {
        self.flush()?;
        match self {
            // Opening it once more makes sure that even an empty shard exists.
            Self::File(file) => {
                file.with_file(|_| Ok(())).and(file.kept.take().map_or(Ok(()), |(file, _)| sys::close(file)))
            }
            Self::Caller(shard, outbox) => outbox.push(*shard, None),
        }
    }
}

/// Appends to a file, which stays open only if descriptors are plentiful.
pub(crate) struct FileSink {
    path: PathBuf,
    sync: bool,
    /// Once the file exists, its disappearance is an error.
    exists: bool,
    kept: Option<(File, Permit)>,
}

impl FileSink {
    pub(crate) fn new(path: PathBuf, sync: bool) -> Self {
        Self { path, sync, exists: false, kept: None }
    }

    fn with_file(&mut self, action: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        if let Some((file, _)) = &mut self.kept {
            return action(file);
        }
        let mut file = OpenOptions::new().append(true).create(!self.exists).open(&self.path)?;
        self.exists = true;
        action(&mut file)?;
        match Permit::request() {
            Some(permit) => self.kept = Some((file, permit)),
            None => sys::close(file)?,
        }
        Ok(())
    }
}

/// Readies a whole file of this encoding for more records.
pub(crate) fn reopen(path: &Path, encoding: Encoding) -> Result<Container> {
    let reopen = || -> Result<Container> {
        let mut file = OpenOptions::new().read(true).write(true).open(path)?;
        let size = file.metadata()?.len();
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(size.saturating_sub(16)))?;
        file.read_to_end(&mut tail)?;
        let (container, replaced) = Container::continuing(encoding, &tail)?;
        if replaced > 0 {
            file.set_len(size - replaced)?;
        }
        Ok(container)
    };
    reopen().map_err(|error: Error| error.in_file(path))
}

/// A shard's next bytes, or `None` for its end.
pub(crate) type Parcel = (usize, Option<Vec<u8>>);

/// Output that waits for the caller to pass it to a Python file object, which our threads never call.
#[derive(Clone, Default)]
pub(crate) struct Outbox(Arc<Mutex<VecDeque<Parcel>>>);

impl Outbox {
    pub(crate) fn parcels(&self) -> MutexGuard<'_, VecDeque<Parcel>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&self, shard: usize, bytes: Option<Vec<u8>>) -> io::Result<()> {
        self.parcels().push_back((shard, bytes));
        Ok(())
    }
}
