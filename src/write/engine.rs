//! Deals records out to shards and cuts each shard's stream into blocks.
//!
//! Blocks end at fixed offsets and at flushes, so the bytes never depend on the thread count.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::block::{Block, Frames, each_frame};
use super::plan::{Address, Encode, Output, Sink, Then, WritePlan};
use crate::checksum::MaskedCrc;
use crate::codec::{Container, Encoding};
use crate::error::{Error, Result};
use crate::frame::{self, OVERHEAD};
use crate::memory::budget::{self, Budget};
use crate::memory::buffer::{Buffer, Spares};
use crate::memory::{Allocated, TryVec};
use crate::pool::Pool;

const LEAST_BLOCK: usize = 16 << 10;
/// Fewer bytes are cheaper to copy into a block than to share with it. Nor may a few bytes pin a large buffer.
const LEAST_SHARED: usize = 1 << 10;

/// Which shard a record goes to.
#[derive(Clone, Copy)]
pub(crate) enum Sharding {
    /// To each of this many in turn.
    Dealt(usize),
    /// To the last, unless that would take it past a limit. Bytes are uncompressed, framing included.
    Filled { max_records: u64, max_bytes: u64 },
}

/// Makes the sink for a shard number, with its container and its name in errors.
pub(crate) type Opener<S> = Box<dyn FnMut(usize) -> (S, Container, Option<PathBuf>) + Send>;

struct OpenShard {
    name: Option<PathBuf>,
    block: Block,
    /// The end of what came before `block`.
    history: Vec<u8>,
    records: u64,
    bytes: u64,
}

pub(crate) struct Engine<S: Sink> {
    pool: Pool<WritePlan<S>>,
    encoding: Encoding,
    sharding: Sharding,
    open: Opener<S>,
    shards: Vec<OpenShard>,
    /// The shard that the next record goes to, if it has room.
    turn: usize,
    block_len: usize,
    most_backlog: usize,
    spares: Spares,
}

impl<S: Sink> Engine<S> {
    pub(crate) fn new(encoding: Encoding, sharding: Sharding, threads: usize, open: Opener<S>) -> Self {
        let width = match sharding {
            Sharding::Dealt(count) => count,
            Sharding::Filled { .. } => 1,
        };
        let block_len = encoding.block_len().min((budget::WRITER_BLOCKS / width).max(LEAST_BLOCK));
        let (spares, fitting) = (Spares::default(), Budget::for_threads(threads).transfers() / block_len);
        let mut engine = Self {
            pool: Pool::new(WritePlan::new(encoding, width, spares.clone()), threads),
            encoding,
            sharding,
            open,
            shards: Vec::new(),
            turn: 0,
            block_len,
            most_backlog: if threads == 1 { 0 } else { (2 * threads).min(fitting) },
            spares,
        };
        (0..width).for_each(|_| engine.add_shard());
        engine
    }

    /// Takes a record if that means no more than a copy into the current block.
    #[inline(always)]
    pub(crate) fn try_write(&mut self, payload: &[u8]) -> bool {
        let len = payload.len() + OVERHEAD;
        let block = &self.shards[self.turn].block;
        let fits = block.len() + len < self.block_len
            && block.tail.len() + len <= block.tail.capacity()
            && self.has_room(1, len);
        if fits {
            frame::put_record(&mut self.shards[self.turn].block.tail, payload);
            self.count(1, len);
        }
        fits
    }

    /// Takes a record, waiting for earlier blocks if too many are under way.
    ///
    /// The error may stem from an earlier record. It is final, and every later wait returns it too.
    pub(crate) fn write(&mut self, payload: &[u8]) -> Result<()> {
        if self.try_write(payload) {
            return Ok(());
        }
        let parts = [&frame::header(payload.len() as u64)[..], payload, &MaskedCrc::of(payload).to_bytes()];
        self.write_frame(&parts)
    }

    /// Takes the records that `jobs` encode, in order, running the jobs in parallel.
    ///
    /// No job is left by the time it returns, so what they hold is never dropped on a worker.
    pub(crate) fn write_encoded(&mut self, jobs: impl Iterator<Item = Encode>) -> Result<()> {
        let outcome = self.run_encoding(jobs);
        self.pool.wait(Duration::MAX, |plan, _| plan.abandon_encoding().then_some(()));
        outcome
    }

    /// Waits until every record so far is in its sink, and the sinks are flushed.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.drain(Then::Flush)
    }

    /// Ends every stream and closes the sinks, which it returns. The engine is of no use afterwards.
    pub(crate) fn close(&mut self) -> Result<Vec<S>> {
        self.drain(Then::Close)?;
        Ok(self.pool.update(|plan| plan.outputs.drain(..).flatten().map(|output| output.sink).collect()))
    }

    /// How many jobs of encoding are worth having under way at once.
    pub(crate) fn most_jobs(&self) -> usize {
        self.most_backlog.max(1)
    }

    /// How many shards and records there are so far.
    pub(crate) fn counts(&self) -> (usize, u64) {
        (self.shards.len(), self.shards.iter().map(|shard| shard.records).sum())
    }

    fn run_encoding(&mut self, mut jobs: impl Iterator<Item = Encode>) -> Result<()> {
        let mut under_way = 0;
        loop {
            for job in jobs.by_ref().take(self.most_jobs() - under_way) {
                self.pool.update(|plan| plan.submit_encode(job));
                under_way += 1;
            }
            if under_way == 0 {
                return Ok(());
            }
            let dealt = self.wait_for(|plan| plan.encoded.pop())??;
            under_way -= 1;
            let (first, total) = (self.turn, dealt.iter().map(|frames| frames.count).sum::<u64>());
            dealt.into_iter().try_for_each(|frames| self.write_frames(frames))?;
            if let Sharding::Dealt(count) = self.sharding {
                self.turn = (first + usize::try_from(total).expect("the frames are in memory")) % count;
            }
        }
    }

    /// Takes the frames of the shard whose turn it is, or of as many shards as they fill.
    fn write_frames(&mut self, Frames { bytes, count }: Frames) -> Result<()> {
        let len = bytes.len();
        if !self.has_room(count, len) {
            return each_frame(&bytes).try_for_each(|frame| self.write_frame(&[frame]));
        } else if len < LEAST_SHARED.max(bytes.capacity() / 4) {
            self.append(len, |block, range| block.tail.try_extend_from_slice(&bytes[range]))?;
        } else {
            let bytes = Arc::new(bytes);
            self.append(len, |block, range| block.share(&bytes, range))?;
        }
        self.count(count, len);
        Ok(())
    }

    /// Takes one whole frame, given in parts.
    fn write_frame(&mut self, parts: &[&[u8]]) -> Result<()> {
        let len = parts.iter().map(|part| part.len()).sum();
        if self.shards[self.turn].records > 0 && !self.has_room(1, len) {
            self.submit(self.turn, Then::Close)?;
            self.add_shard();
            self.turn += 1;
        }
        for part in parts {
            self.append(part.len(), |block, range| block.tail.try_extend_from_slice(&part[range]))?;
        }
        self.count(1, len);
        Ok(())
    }

    /// Has `put` add each range of `len` bytes to the block that it belongs in.
    fn append(&mut self, len: usize, put: impl Fn(&mut Block, Range<usize>) -> Allocated) -> Result<()> {
        let mut start = 0;
        while start < len {
            let block = &mut self.shards[self.turn].block;
            let end = len.min(start + self.block_len - block.len());
            if let Err(shortage) = put(block, start..end) {
                // Part of the record may have gone out, so this is as final as a failed write.
                self.pool
                    .update(|plan| plan.failure = plan.failure.take().or(Some((self.turn, shortage.into()))));
                return self.wait(0);
            }
            start = end;
            if block.len() == self.block_len {
                self.submit(self.turn, Then::Continue)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn has_room(&self, records: u64, len: usize) -> bool {
        let shard = &self.shards[self.turn];
        match self.sharding {
            Sharding::Dealt(_) => true,
            Sharding::Filled { max_records, max_bytes } => {
                shard.records + records <= max_records && shard.bytes + len as u64 <= max_bytes
            }
        }
    }

    #[inline]
    fn count(&mut self, records: u64, len: usize) {
        let shard = &mut self.shards[self.turn];
        shard.records += records;
        shard.bytes += len as u64;
        if let Sharding::Dealt(count) = self.sharding {
            self.turn = if self.turn + 1 == count { 0 } else { self.turn + 1 };
        }
    }

    fn add_shard(&mut self) {
        let (sink, container, name) = (self.open)(self.shards.len());
        self.pool.update(|plan| plan.outputs.push(Some(Output { sink, container })));
        self.shards.push(OpenShard {
            name,
            block: Block::new(self.spares.empty()),
            history: Vec::new(),
            records: 0,
            bytes: 0,
        });
    }

    fn drain(&mut self, then: Then) -> Result<()> {
        let first_open = if matches!(self.sharding, Sharding::Dealt(_)) { 0 } else { self.turn };
        (first_open..self.shards.len()).try_for_each(|shard| self.submit(shard, then))?;
        self.wait(0)
    }

    fn submit(&mut self, index: usize, then: Then) -> Result<()> {
        let shard = &mut self.shards[index];
        let is_last = then == Then::Close;
        // A shard that is given shared frames would only keep a spare buffer from others.
        let tail =
            if is_last || !shard.block.is_in_one_piece() { Buffer::default() } else { self.spares.empty() };
        let block = std::mem::replace(&mut shard.block, Block::new(tail));
        let next_history =
            block.last_bytes(&shard.history, if is_last { 0 } else { self.encoding.history_len() });
        let history = std::mem::replace(&mut shard.history, next_history);
        self.pool.update(|plan| {
            if plan.failure.is_none() {
                plan.submit(Address { shard: index, then }, history, block);
            }
        });
        self.wait(self.most_backlog)
    }

    fn wait(&self, backlog: usize) -> Result<()> {
        self.wait_for(|plan| (plan.backlog <= backlog).then_some(()))
    }

    fn wait_for<T>(&self, mut ready: impl FnMut(&mut WritePlan<S>) -> Option<T>) -> Result<T> {
        let outcome = self.pool.wait(Duration::MAX, |plan, _| match &plan.failure {
            Some((shard, error)) => Some(Err(self.describe(*shard, error))),
            None => ready(plan).map(Ok),
        });
        outcome.expect("the wait has no time limit")
    }

    /// A copy of the failure, which stays in the plan for later calls.
    fn describe(&self, shard: usize, error: &io::Error) -> Error {
        let copy = error
            .raw_os_error()
            .map_or_else(|| io::Error::new(error.kind(), error.to_string()), io::Error::from_raw_os_error);
        match &self.shards[shard].name {
            Some(name) => Error::from(copy).in_file(name),
            None => copy.into(),
        }
    }
}
