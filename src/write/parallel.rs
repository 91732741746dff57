//! The writer that compresses on many threads.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use super::engine::{Engine, Sharding};
use super::plan::Sink;
use crate::codec::{Codec, Container, Encoding};
use crate::error::Result;
use crate::pool::thread_count;

/// How to write. The default is no compression.
#[derive(Clone, Debug)]
#[must_use]
pub struct WriteOptions {
    compression: Codec,
    level: Option<i32>,
    threads: Option<NonZeroUsize>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { compression: Codec::None, level: None, threads: None }
    }
}

impl WriteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The codec. [`Codec::for_file_name`] picks one by extension.
    pub fn compression(mut self, codec: Codec) -> Self {
        self.compression = codec;
        self
    }

    /// The codec's own level, such as 0 to 9 for gzip (default 6) or -7 to 22 for zstd (default 3).
    pub fn level(mut self, level: Option<i32>) -> Self {
        self.level = level;
        self
    }

    /// How many threads may work, the caller's included. `None`, the default, is one for each core.
    pub fn threads(mut self, threads: Option<NonZeroUsize>) -> Self {
        self.threads = threads;
        self
    }
}

/// Writes records while other threads compress and write the earlier ones.
///
/// The same calls give the same bytes at any thread count. The output is whole only after
/// [`finish`](Self::finish).
///
/// ```
/// use tfrecord_rs::{Codec, ParallelWriter, Reader, WriteOptions};
///
/// let mut writer = ParallelWriter::new(Vec::new(), &WriteOptions::new().compression(Codec::Gzip))?;
/// writer.write(b"hello")?;
/// let file = writer.finish()?;
///
/// assert_eq!(Reader::new(&file[..]).next_record()?, Some(&b"hello"[..]));
/// # Ok::<(), tfrecord_rs::Error>(())
/// ```
pub struct ParallelWriter<W: Write + Send + 'static>(Engine<AnyWrite<W>>);

impl<W: Write + Send + 'static> ParallelWriter<W> {
    /// A writer that appends to `output`, in large blocks. It fails if the options do not fit together.
    pub fn new(output: W, options: &WriteOptions) -> Result<Self> {
        let encoding = Encoding::new(options.compression, options.level)?;
        let mut output = Some(output);
        let open =
            move |_| (AnyWrite(output.take().expect("there is one shard")), Container::new(encoding), None);
        Ok(Self(Engine::new(encoding, Sharding::Dealt(1), thread_count(options.threads), Box::new(open))))
    }

    /// Copies one record in. An error may stem from an earlier record, and is final.
    pub fn write(&mut self, payload: &[u8]) -> Result<()> {
        self.0.write(payload)
    }

    /// Waits until every record so far can be read from the output.
    pub fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    /// Ends the stream, flushes the output and returns it.
    pub fn finish(mut self) -> Result<W> {
        Ok(self.0.close()?.pop().expect("there is one shard").0)
    }
}

struct AnyWrite<W>(W);

impl<W: Write + Send + 'static> Sink for AnyWrite<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn close(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
