//! The writer over any [`Write`], on the caller's thread.

use std::io::Write;

use crate::checksum::MaskedCrc;
use crate::error::Result;
use crate::frame;

/// Writes uncompressed records to any [`Write`].
///
/// It does no buffering, so give it a [`BufWriter`](std::io::BufWriter) around a file. For
/// compression, see [`ParallelWriter`](super::ParallelWriter).
#[derive(Debug)]
pub struct Writer<W>(W);

impl<W: Write> Writer<W> {
    /// A writer that appends to `output`.
    pub fn new(output: W) -> Self {
        Self(output)
    }

    /// Writes one record. After an error the output may end in part of it.
    pub fn write(&mut self, payload: &[u8]) -> Result<()> {
        self.0.write_all(&frame::header(payload.len() as u64))?;
        self.0.write_all(payload)?;
        Ok(self.0.write_all(&MaskedCrc::of(payload).to_bytes())?)
    }

    /// Flushes the output.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }

    /// Returns the output, without flushing it.
    pub fn into_inner(self) -> W {
        self.0
    }
}
