//! Deals records out to shards and cuts each shard's stream into blocks.
//!
//! Blocks end at fixed offsets and at flushes, so the bytes never depend on the thread count.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::plan::{Address, Encode, Output, Sink, Then, WritePlan};
use crate::checksum::MaskedCrc;
use crate::codec::{Container, Encoding};
use crate::error::{Error, Result};
use crate::frame::{self, OVERHEAD};
use crate::memory::buffer::{Buffer, Spares};
use crate::memory::{TryVec, budget};
use crate::pool::Pool;

const LEAST_BLOCK: usize = 16 << 10;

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
    block: Buffer,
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
        let mut engine = Self {
            pool: Pool::new(WritePlan::new(encoding), threads),
            encoding,
            sharding,
            open,
            shards: Vec::new(),
            turn: 0,
            block_len,
            most_backlog: if threads == 1 { 0 } else { (2 * threads).min(budget::WRITER_BLOCKS / block_len) },
            spares: Spares::default(),
        };
        (0..width).for_each(|_| engine.add_shard());
        engine
    }

    /// Takes a record if that means no more than a copy into the current block.
    #[inline]
    pub(crate) fn try_write(&mut self, payload: &[u8]) -> bool {
        let len = payload.len() + OVERHEAD;
        let block = &self.shards[self.turn].block;
        let fits = block.len() + len < self.block_len.min(block.capacity()) && self.has_room(len);
        if fits {
            frame::put_record(&mut self.shards[self.turn].block, payload);
            self.count(len);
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

    /// How many shards and records there are so far.
    pub(crate) fn counts(&self) -> (usize, u64) {
        (self.shards.len(), self.shards.iter().map(|shard| shard.records).sum())
    }

    fn run_encoding(&mut self, mut jobs: impl Iterator<Item = Encode>) -> Result<()> {
        let mut under_way = 0;
        loop {
            for job in jobs.by_ref().take(self.most_backlog.max(1) - under_way) {
                let buffer = self.spares.empty();
                self.pool.update(|plan| plan.submit_encode(job, buffer));
                under_way += 1;
            }
            if under_way == 0 {
                return Ok(());
            }
            let frames = self.wait_for(|plan| plan.encoded.pop())??;
            under_way -= 1;
            let mut rest = &frames[..];
            while let Some(length) = frame::peek_length(rest) {
                let len = usize::try_from(length).expect("the frame is in memory") + OVERHEAD;
                self.write_frame(&[rest.split_off(..len).expect("the frames are whole")])?;
            }
        }
    }

    /// Takes one whole frame, given in parts.
    fn write_frame(&mut self, parts: &[&[u8]]) -> Result<()> {
        let len = parts.iter().map(|part| part.len()).sum();
        if !self.has_room(len) {
            self.submit(self.turn, Then::Close)?;
            self.add_shard();
            self.turn += 1;
        }
        parts.iter().try_for_each(|part| self.append(part))?;
        self.count(len);
        Ok(())
    }

    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let block = &mut self.shards[self.turn].block;
            let (now, later) = bytes.split_at(bytes.len().min(self.block_len - block.len()));
            if let Err(shortage) = block.try_extend_from_slice(now) {
                // Part of the record may have gone out, so this is as final as a failed write.
                self.pool
                    .update(|plan| plan.failure = plan.failure.take().or(Some((self.turn, shortage.into()))));
                return self.wait(0);
            }
            bytes = later;
            if block.len() == self.block_len {
                self.submit(self.turn, Then::Continue)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn has_room(&self, len: usize) -> bool {
        let shard = &self.shards[self.turn];
        match self.sharding {
            Sharding::Dealt(_) => true,
            Sharding::Filled { max_records, max_bytes } => {
                shard.records == 0 || (shard.records < max_records && shard.bytes + len as u64 <= max_bytes)
            }
        }
    }

    #[inline]
    fn count(&mut self, len: usize) {
        let shard = &mut self.shards[self.turn];
        shard.records += 1;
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
            block: self.spares.empty(),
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
        let data = std::mem::replace(
            &mut shard.block,
            if is_last { Buffer::default() } else { self.spares.empty() },
        );
        let keep = if is_last { 0 } else { self.encoding.history_len() };
        let newest = &data[data.len().saturating_sub(keep)..];
        let older = &shard.history[shard.history.len().saturating_sub(keep - newest.len())..];
        let next_history = [older, newest].concat();
        let history = std::mem::replace(&mut shard.history, next_history);
        self.pool.update(|plan| {
            if plan.failure.is_none() {
                plan.submit(Address { shard: index, then }, history, data);
            }
        });
        self.wait(self.most_backlog)
    }

    fn wait(&self, backlog: usize) -> Result<()> {
        self.wait_for(|plan| (plan.backlog() <= backlog).then_some(()))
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
