//! The reader over any [`Read`], on the caller's thread.

use std::collections::VecDeque;
use std::io::{self, Read};

use super::options::ReadOptions;
use crate::codec::{Flow, Stream};
use crate::error::{Damage, Result};
use crate::framer::{Found, Framer, Origin};
use crate::memory;
use crate::memory::buffer::Spares;

/// Reads records from any [`Read`]. It does its own buffering and starts no thread.
///
/// ```
/// use tfrecord_rs::{Reader, Writer};
///
/// let mut writer = Writer::new(Vec::new());
/// writer.write(b"hello")?;
/// let file = writer.into_inner();
///
/// let mut reader = Reader::new(&file[..]);
/// assert_eq!(reader.next_record()?, Some(&b"hello"[..]));
/// assert_eq!(reader.next_record()?, None);
/// # Ok::<(), tfrecord_rs::Error>(())
/// ```
pub struct Reader<R> {
    stream: Stream<R>,
    framer: Framer,
    options: ReadOptions,
    chunks: Spares,
    found: VecDeque<Found>,
    damage: Vec<Damage>,
}

impl<R: Read> Reader<R> {
    /// A reader that detects compression and verifies everything.
    pub fn new(input: R) -> Self {
        Self::with_options(input, &ReadOptions::new())
    }

    /// A reader with options. Those about threads and several files, `byte_offsets` among them, have no effect.
    pub fn with_options(input: R, options: &ReadOptions) -> Self {
        Self {
            stream: Stream::new(input, options.compression, options.chunk_len(1)),
            framer: Framer::new(options.rules, Origin::default(), None, Spares::default()),
            options: options.clone(),
            chunks: Spares::default(),
            found: VecDeque::new(),
            damage: Vec::new(),
        }
    }

    /// The next record, borrowed from the reader's buffer, or `None` at the end.
    ///
    /// An error comes after every intact record before it and ends the reading. The exception is
    /// [`io::ErrorKind::WouldBlock`], after which the call can be repeated.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        while !matches!(self.found.front(), Some(Found::Records(run)) if !run.is_empty()) {
            match self.found.pop_front() {
                Some(Found::Fault(damage, _)) if self.options.skips(&damage, self.damage.len() as u64) => {
                    self.damage.push(damage);
                }
                Some(Found::Fault(damage, _)) => {
                    self.found = [Found::End].into();
                    return Err(damage.error);
                }
                Some(Found::End) => {
                    self.found = [Found::End].into();
                    return Ok(None);
                }
                Some(Found::Records(_)) => {}
                None if self.framer.is_done() => return Ok(None),
                None => self.refill()?,
            }
        }
        Ok(match self.found.front_mut() {
            Some(Found::Records(run)) => run.pop(),
            _ => None,
        })
    }

    /// What [`OnError::Skip`](super::OnError::Skip) has passed over so far.
    pub fn damage(&self) -> impl Iterator<Item = &Damage> {
        self.damage.iter()
    }

    fn refill(&mut self) -> Result<()> {
        let mut bytes = self.chunks.scratch(self.options.chunk_len(1))?;
        let (filled, flow) = self.stream.fill(&mut bytes);
        if filled == 0 && matches!(flow, Flow::Starved) {
            return Err(io::Error::from(io::ErrorKind::WouldBlock).into());
        }
        let mut found = self.framer.take(bytes.cut_to(filled), flow);
        self.options.rules.check(&mut found);
        self.found = found.into();
        Ok(())
    }
}

/// Copies each record.
impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_record().transpose().map(|record| Ok(memory::copy(record?)?))
    }
}
