//! A regular file that many threads read by position.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::descriptors::Permit;
use crate::error::{Error, ErrorKind};
use crate::sys;

pub(crate) struct LocalFile {
    path: PathBuf,
    /// The size when it was opened. What is appended later is not read.
    size: u64,
    identity: (u64, Option<SystemTime>),
    kept: Option<(File, Permit)>,
}

impl LocalFile {
    pub(crate) fn new(path: &Path, file: File, metadata: &Metadata) -> Self {
        Self {
            path: path.to_owned(),
            size: metadata.len(),
            identity: sys::identity(metadata),
            kept: Permit::request().map(|permit| (file, permit)),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// How many of `most` bytes lie between `offset` and the end.
    pub(crate) fn available(&self, offset: u64, most: usize) -> usize {
        usize::try_from(self.size.saturating_sub(offset)).map_or(most, |left| left.min(most))
    }

    /// Fills `buffer`, which must end within the file, and counts the bytes read even on failure.
    pub(crate) fn fill(&self, buffer: &mut [u8], offset: u64) -> (usize, Option<Error>) {
        let mut filled = 0;
        let outcome = self.with_file(|file| {
            while filled < buffer.len() {
                match sys::read_at(file, &mut buffer[filled..], offset + filled as u64) {
                    Ok(0) => return Err(self.shrank()),
                    Ok(count) => filled += count,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(())
        });
        (filled, outcome.err())
    }

    /// Gets the disk started on bytes that will be read soon.
    pub(crate) fn read_soon(&self, offset: u64, len: usize) {
        // A failure comes again with the read itself.
        let _ = self.with_file(|file| {
            sys::read_soon(file, offset, len as u64);
            Ok(())
        });
    }

    fn with_file(&self, action: impl FnOnce(&File) -> Result<(), Error>) -> Result<(), Error> {
        if let Some((file, _)) = &self.kept {
            return action(file);
        }
        let file = File::open(&self.path)?;
        if sys::identity(&file.metadata()?) != self.identity {
            return Err(io::Error::other("the file was replaced while it was being read").into());
        }
        action(&file)
    }

    fn shrank(&self) -> Error {
        ErrorKind::UnexpectedEof(format!("the file shrank from {} bytes while it was being read", self.size))
            .into()
    }
}
