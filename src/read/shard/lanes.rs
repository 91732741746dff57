//! The lanes that are open at once, and which of them to work on next.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::context::Context;
use super::lane::{Lane, Stage, Staged, Unit};
use super::source::Access;
use crate::memory::budget;

/// How many chunks a decompressor gets ahead before anything else is more urgent.
const HEAD_START: usize = 4;

pub(crate) struct Lanes {
    context: Arc<Context>,
    /// By number. The first `width` are active, and the others are read ahead.
    pub open: Vec<Lane>,
    width: usize,
    /// The lane of the last task to finish, whose chunk is in the asking thread's cache.
    warm: usize,
    /// The stored bytes that have been fetched.
    pub progress: u64,
}

pub(crate) struct LaneTask {
    context: Arc<Context>,
    lane: usize,
    stage: Stage,
}

pub(crate) struct LaneDone(usize, Staged);

impl LaneTask {
    pub(crate) fn effort(&self) -> u64 {
        self.stage.effort(&self.context)
    }

    pub(crate) fn run(self) -> LaneDone {
        LaneDone(self.lane, self.stage.run(&self.context, self.lane))
    }
}

/// How things stand with the caller, who supplies the bytes of some lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// It may have a job to take.
    Busy,
    Waiting,
    /// It waits, and no task can go on.
    Stalled,
}

/// A call for a lane's stored bytes from an offset on.
pub(crate) struct Request {
    pub lane: usize,
    pub offset: u64,
    /// The active lanes, in order. Earlier ones are done with.
    pub active: Vec<usize>,
    /// If lanes read parts of shards: the shard and stored bytes of each from the first active one on.
    pub parts: Option<Vec<(usize, Range<u64>)>>,
}

impl Lanes {
    pub(crate) fn new(context: Arc<Context>, width: usize) -> Self {
        Self { context, open: Vec::new(), width, warm: 0, progress: 0 }
    }

    /// Its number must be higher than any before.
    pub(crate) fn add(&mut self, number: usize, unit: Arc<dyn Unit>) {
        self.open.push(Lane::new(number, unit));
    }

    pub(crate) fn index_of(&self, number: usize) -> Option<usize> {
        self.open.binary_search_by_key(&number, |lane| lane.number).ok()
    }

    /// Work on bytes that are in a cache now, or that all other work waits for.
    pub(crate) fn urgent_task(&mut self) -> Option<LaneTask> {
        // With fewer decompressors than threads they set the pace, so none may wait.
        let head_start = HEAD_START * self.context.chunk_len;
        if self.active().len() < self.context.threads
            && let Some(index) = self.neediest(|lane, backlog| lane.is_sequential() && backlog < head_start)
        {
            return Some(self.fetch_in(index));
        }
        let refine = |lane: &mut Lane| Some((lane.number, lane.refine_task()?));
        let warm = self.index_of(self.warm).and_then(|index| refine(&mut self.open[index]));
        let (lane, stage) = warm.or_else(|| self.open.iter_mut().find_map(refine))?;
        Some(LaneTask { context: Arc::clone(&self.context), lane, stage })
    }

    /// A read for an active lane, or else for one that is read ahead.
    pub(crate) fn fetch_task(&mut self) -> Option<LaneTask> {
        let has_room = |index: &usize| {
            let lane = &self.open[*index];
            lane.can_fetch() && lane.backlog(&self.context) + lane.partial() < self.most_backlog(*index)
        };
        let ahead = || (self.active().len()..self.open.len()).find(has_room);
        self.neediest(|_, _| true).or_else(ahead).map(|index| self.fetch_in(index))
    }

    pub(crate) fn finish(&mut self, LaneDone(number, staged): LaneDone) {
        self.warm = number;
        // A lane that met a fault is gone, though some of its tasks were still running.
        if let Some(index) = self.index_of(number) {
            let (before, lane) = (self.open[index].stored_offset, &mut self.open[index]);
            lane.finish(&self.context, staged);
            self.progress = self.progress.saturating_add(lane.stored_offset - before);
        }
    }

    /// The bytes that the caller should supply now, if any. The lane at `awaited` comes first.
    pub(crate) fn request(&self, awaited: usize, caller: Caller) -> Option<Request> {
        [awaited].into_iter().chain(0..self.active().len()).find_map(|index| {
            let lane = self.open.get(index)?;
            let offset = lane.hunger()?;
            let is_cheap = lane.access() == &Access::Fetched;
            let is_due = caller == Caller::Stalled
                || (is_cheap && lane.backlog(&self.context) < self.most_backlog(index));
            let active = || self.active().iter().map(|lane| lane.number).collect();
            is_due.then(|| Request { lane: lane.number, offset, active: active(), parts: None })
        })
    }

    pub(crate) fn supply(&mut self, number: usize, bytes: io::Result<Vec<u8>>) {
        if let Some(index) = self.index_of(number) {
            self.open[index].supply(bytes);
        }
    }

    fn active(&self) -> &[Lane] {
        &self.open[..self.open.len().min(self.width)]
    }

    /// How much memory a lane may hold before it stops fetching.
    fn most_backlog(&self, index: usize) -> usize {
        let (lane, active, threads) = (&self.open[index], self.active().len(), self.context.threads);
        let peers = if index < active { active } else { self.open.len() - active };
        let chunks = if lane.is_sequential() && threads > 1 {
            // Whatever a decompressor gets done early is time saved later.
            budget::MOST_DECOMPRESSED_CHUNKS
        } else if index < active {
            // A plain file can always be read fast enough, and is best used while still in cache.
            (2 * threads).min(budget::MOST_PLAIN_CHUNKS).div_ceil(peers)
        } else {
            1
        };
        (chunks * lane.chunk_len(&self.context)).min(budget::LANES / peers).max(1)
    }

    /// The active lane that most needs fetching, of those that `wanted` accepts by their backlog.
    fn neediest(&self, wanted: impl Fn(&Lane, usize) -> bool) -> Option<usize> {
        let able = self.active().iter().enumerate().filter(|(_, lane)| lane.can_fetch());
        able.map(|(index, lane)| (lane.backlog(&self.context), index, lane))
            .filter(|(backlog, index, lane)| *backlog < self.most_backlog(*index) && wanted(lane, *backlog))
            .min_by_key(|(backlog, _, lane)| (*backlog, lane.number != self.warm))
            .map(|(_, index, _)| index)
    }

    fn fetch_in(&mut self, index: usize) -> LaneTask {
        let (before, lane) = (self.open[index].stored_offset, &mut self.open[index]);
        let stage = lane.fetch_task(&self.context);
        self.progress += lane.stored_offset - before;
        LaneTask { context: Arc::clone(&self.context), lane: lane.number, stage }
    }
}
