//! The multithreaded reader of raw records.

use std::path::PathBuf;
use std::time::Duration;

use super::batch::JobSpec;
use super::options::ReadOptions;
use super::pipeline::{Pipeline, Poll};
use super::shard::{Keep, Shard};
use super::stream::Cursor;
use crate::error::{Damage, Result};
use crate::memory;

/// Reads many files on many threads, and one plain file on all of them.
///
/// Threads start once there is enough to do, and stop when the reader is dropped.
///
/// ```
/// use tfrecord_rs::{ParallelReader, ReadOptions, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("data.tfrecord");
/// Writer::new(std::fs::File::create(&path)?).write(b"hello")?;
///
/// let mut reader = ParallelReader::open([&path], &ReadOptions::new())?;
/// while let Some(record) = reader.next_record()? {
///     assert_eq!(record, b"hello");
/// }
/// # Ok::<(), tfrecord_rs::Error>(())
/// ```
pub struct ParallelReader(Pipeline<()>);

impl ParallelReader {
    /// Prepares to read `paths` in order. A file is opened only when it is needed.
    pub fn open(paths: impl IntoIterator<Item: Into<PathBuf>>, options: &ReadOptions) -> Result<Self> {
        let shards = paths.into_iter().map(Shard::local).collect();
        Pipeline::streaming(shards, options, Keep::Payloads, JobSpec::RAW, None).map(Self)
    }

    /// Goes on from the [cursor](Self::cursor) of a reader with the same paths and options.
    pub fn resume(
        paths: impl IntoIterator<Item: Into<PathBuf>>,
        options: &ReadOptions,
        cursor: Cursor,
    ) -> Result<Self> {
        let shards = paths.into_iter().map(Shard::local).collect();
        Pipeline::streaming(shards, options, Keep::Payloads, JobSpec::RAW, Some(cursor)).map(Self)
    }

    /// The next record, borrowed from the reader's buffer, or `None` at the end.
    ///
    /// An error comes after every intact record before it, and the next call goes on with the next file.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        loop {
            match self.0.poll(Duration::MAX) {
                Poll::Ready => return Ok(self.0.pop_record()),
                Poll::Pending | Poll::Hungry(_) | Poll::Homeless(_) => {}
                Poll::Failed(_, Damage { error, .. }) | Poll::Aborted(error) => return Err(error),
                Poll::End => return Ok(None),
            }
        }
    }

    /// The place after the last record returned.
    pub fn cursor(&self) -> Cursor {
        self.0.cursor().expect("it reads a stream")
    }

    /// What [`OnError::Skip`](super::OnError::Skip) has passed over so far.
    pub fn damage(&self) -> impl Iterator<Item = &Damage> {
        self.0.damage.iter().map(|(_, damage)| damage)
    }
}

/// Copies each record.
impl Iterator for ParallelReader {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_record().transpose().map(|record| Ok(memory::copy(record?)?))
    }
}
