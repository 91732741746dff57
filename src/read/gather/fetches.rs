//! Asks the caller for the parts of samples that lie in plain remote shards, ahead of their turn.
//!
//! Each remote read has a number, and to the caller it looks like a lane that reads those bytes.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::parts::{Parts, Read};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{TryVec, budget};
use crate::read::shard::{Request, Supply};

/// The most samples that one task locates.
const LOCATED_AT_ONCE: u64 = 64;

/// Consecutive samples, each with the bytes of its remote reads.
pub(super) struct Fetched {
    pub first_place: u64,
    pub located: Vec<Parts>,
    pub supplied: Vec<Vec<Vec<u8>>>,
}

pub(super) struct Fetches {
    catalog: Arc<Catalog>,
    /// The places that have yet to be located, and whether a task is at the first of them.
    unlocated: Range<u64>,
    is_locating: bool,
    /// The samples that have been located and not taken. The first `ready` have all their bytes.
    waiting: VecDeque<(Parts, Vec<Vec<u8>>)>,
    ready: usize,
    /// The bytes that they take once they have them.
    bytes: u64,
    /// The number of the first read that lacks bytes, and those that it has so far.
    lane: usize,
    partial: Vec<u8>,
    /// It comes after all the waiting samples.
    failure: Option<Error>,
}

impl Fetches {
    pub(super) fn new(catalog: Arc<Catalog>, places: u64) -> Self {
        let (is_locating, waiting, ready, bytes, lane, partial, failure) = Default::default();
        Self { catalog, unlocated: 0..places, is_locating, waiting, ready, bytes, lane, partial, failure }
    }

    /// The places that a task should locate now, if any.
    pub(super) fn lend_places(&mut self) -> Option<Range<u64>> {
        let has_room =
            self.waiting.len() < 2 * budget::MOST_FETCHED_SPANS && self.bytes < budget::FETCHED_PARTS;
        if self.is_locating || self.unlocated.is_empty() || !has_room {
            return None;
        }
        self.is_locating = true;
        Some(self.unlocated.start..self.unlocated.end.min(self.unlocated.start + LOCATED_AT_ONCE))
    }

    /// Takes the first of the places that were lent, and the error that the next one gave.
    pub(super) fn take_located(&mut self, located: Vec<Parts>, error: Option<Error>) {
        if std::mem::take(&mut self.is_locating) {
            self.unlocated.start += located.len() as u64;
            self.bytes += located.iter().map(Parts::bytes).sum::<u64>();
            self.waiting.extend(located.into_iter().map(|parts| (parts, Vec::new())));
            error.into_iter().for_each(|error| self.fail(self.waiting.len(), error));
            self.count_ready();
        }
    }

    /// The next `most` samples, or fewer if no more are waiting, once they have their bytes.
    pub(super) fn take(&mut self, first_place: u64, most: usize) -> Option<Fetched> {
        let count = Some(most.min(self.waiting.len())).filter(|count| (1..=self.ready).contains(count))?;
        let (located, supplied): (Vec<_>, _) = self.waiting.drain(..count).unzip();
        self.ready -= count;
        self.bytes -= located.iter().map(Parts::bytes).sum::<u64>();
        Some(Fetched { first_place, located, supplied })
    }

    /// The failure, once every sample before it has been taken.
    pub(super) fn take_failure(&mut self) -> Option<Error> {
        self.failure.take_if(|_| self.waiting.is_empty())
    }

    /// A request for the next bytes, unless `enough` samples are ready. It lists the reads that follow.
    pub(super) fn request(&self, enough: usize) -> Option<Request> {
        let offset =
            self.lacking().next().filter(|_| self.ready < enough)?.stored().start + self.partial.len() as u64;
        let reads = (self.lane..).zip(self.lacking()).take(budget::MOST_FETCHED_SPANS + 1);
        let parts = reads.map(|(lane, read)| (lane, read.origin.shard, read.stored())).collect();
        Some(Request { lane: self.lane, offset, active: vec![self.lane], parts: Some(parts) })
    }

    /// Answers a request. The bytes may be fewer or more than the read lacks.
    pub(super) fn supply(&mut self, lane: usize, bytes: io::Result<Supply>) {
        let Some(read) = self.lacking().next().filter(|_| lane == self.lane) else { return };
        let (origin, len) = (read.origin, usize::try_from(read.len()).unwrap_or(usize::MAX));
        match self.add(bytes, len) {
            Err(error) => self.fail(self.ready, self.catalog.blame(origin, error)),
            Ok(()) if self.partial.len() < len => {}
            Ok(()) => {
                self.waiting[self.ready].1.push(std::mem::take(&mut self.partial));
                self.lane += 1;
                self.count_ready();
            }
        }
    }

    fn add(&mut self, bytes: io::Result<Supply>, len: usize) -> Result<()> {
        let mut bytes = bytes?;
        if bytes.is_empty() {
            return Err(ErrorKind::UnexpectedEof("the file ends inside the record".to_owned()).into());
        }
        let lacking = len - self.partial.len();
        self.partial.make_room(lacking)?;
        Ok(bytes.drain(lacking, |piece| self.partial.try_extend_from_slice(piece)).map(drop)?)
    }

    /// The remote reads that do not have all their bytes, in order.
    fn lacking(&self) -> impl Iterator<Item = &Read> {
        self.waiting.range(self.ready..).flat_map(|(parts, supplied)| remote(parts).skip(supplied.len()))
    }

    fn count_ready(&mut self) {
        let is_ready = |(parts, supplied): &&(Parts, Vec<Vec<u8>>)| remote(parts).count() == supplied.len();
        self.ready += self.waiting.range(self.ready..).take_while(is_ready).count();
    }

    /// Gives up all but the first `kept` waiting samples.
    fn fail(&mut self, kept: usize, error: Error) {
        self.waiting.truncate(kept);
        (self.unlocated, self.is_locating, self.failure) = (0..0, false, Some(error));
    }
}

fn remote(parts: &Parts) -> impl Iterator<Item = &Read> {
    parts.reads.iter().filter(|read| !read.is_local)
}
