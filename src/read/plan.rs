//! Decides what the reader's threads do next, and so how much memory is in use.

use std::ops::Range;
use std::sync::Arc;

use super::batch::jobs::{Jobs, StepTask, Stepped};
use super::gather::gatherer::{GatherTask, Gathered};
use super::order::Feed;
use super::shard::context::Context;
use super::shard::lane::{self, Lane};
use super::shard::source::Access;
use crate::pool::{Plan, Ticket};

use crate::memory::budget;

/// How many chunks a decompressor gets ahead before anything else is more urgent.
const HEAD_START: usize = 4;
/// Starting a thread costs about as much as reading this many bytes.
const THREADS_FROM: usize = 1 << 20;
/// What the smallest fetch counts as towards that.
const LEAST_FETCH: usize = 32 << 10;

pub(super) struct ReadPlan<T> {
    pub feed: Box<dyn Feed>,
    pub jobs: Jobs<T>,
    /// The stored bytes that have been fetched.
    pub progress: u64,
    context: Arc<Context>,
    threads: usize,
    /// The unit of the last task to finish, whose chunk is in the asking thread's cache.
    warm_unit: usize,
    effort: usize,
}

pub(super) enum Task<T> {
    Lane(Arc<Context>, usize, lane::Task),
    Gather(Arc<Context>, GatherTask),
    Step(StepTask<T>),
}

pub(super) enum Done<T> {
    Lane(usize, lane::Done),
    Gather(Ticket, Gathered),
    Step(Ticket, Stepped<T>),
}

/// A call for a unit's stored bytes from an offset on.
pub(crate) struct Request {
    pub unit: usize,
    pub offset: u64,
    /// All the units that are being read, in order. Earlier ones are done with.
    pub active: Vec<usize>,
    /// If the units are spans: the shard and stored bytes of each from the first active one on.
    pub spans: Vec<(usize, Range<u64>)>,
}

impl<T> ReadPlan<T> {
    pub(super) fn new(context: Arc<Context>, feed: Box<dyn Feed>, jobs: Jobs<T>, threads: usize) -> Self {
        Self { feed, jobs, progress: 0, context, threads, warm_unit: 0, effort: 0 }
    }

    pub(super) fn cut_jobs(&mut self) {
        self.feed.absorb();
        self.jobs.fill(&mut *self.feed);
    }

    /// The bytes that the caller should supply now, if any.
    pub(super) fn request(&self, stalled: bool) -> Option<Request> {
        let active = &self.feed.lanes()[..self.feed.active()];
        self.feed.awaited().into_iter().chain(active).find_map(|lane| {
            let offset = lane.hunger()?;
            let is_cheap = lane.access(&self.context) == &Access::Fetched;
            let is_due = stalled || (is_cheap && lane.backlog(&self.context) < self.window(lane, true, true));
            is_due.then(|| Request {
                unit: lane.unit,
                spans: self
                    .feed
                    .lanes()
                    .iter()
                    .filter_map(|lane| lane.span.as_ref())
                    .map(|span| (span.shard, span.stored()))
                    .collect(),
                offset,
                active: active.iter().map(|lane| lane.unit).collect(),
            })
        })
    }

    /// How large a lane's backlog may grow.
    fn window(&self, lane: &Lane, is_active: bool, is_sequential: bool) -> usize {
        let chunk_len = lane.chunk_len(&self.context);
        let active = self.feed.active();
        let peers = if is_active { active } else { self.feed.lanes().len() - active }.max(1);
        let share = budget::LANES / peers;
        let wanted = match (is_sequential, is_active) {
            // Whatever a decompressor gets done early is time saved later.
            (true, _) if self.threads > 1 => share.min(chunk_len * budget::MOST_DECOMPRESSED_CHUNKS),
            // A plain file can always be read fast enough, and is best used while still in cache.
            (_, true) => chunk_len * (2 * self.threads).min(budget::MOST_PLAIN_CHUNKS).div_ceil(peers),
            (_, false) => chunk_len,
        };
        wanted.min(share).max(1)
    }

    /// The lane that most needs fetching, of those that `wanted` accepts by their backlog.
    fn neediest(&self, wanted: impl Fn(&Lane, usize) -> bool) -> Option<usize> {
        let lanes = self.feed.lanes()[..self.feed.active()].iter().enumerate();
        let open = lanes
            .filter(|(_, lane)| lane.can_fetch())
            .map(|(index, lane)| (lane.backlog(&self.context), index, lane));
        let admitted = open.filter(|(backlog, _, lane)| {
            *backlog < self.window(lane, true, lane.is_sequential()) && wanted(lane, *backlog)
        });
        admitted
            .min_by_key(|(backlog, _, lane)| (*backlog, lane.unit != self.warm_unit))
            .map(|(_, index, _)| index)
    }

    fn fetch_ahead(&self) -> Option<usize> {
        (self.feed.active()..self.feed.lanes().len()).find(|index| {
            let lane = &self.feed.lanes()[*index];
            lane.can_fetch()
                && lane.backlog(&self.context) + lane.partial()
                    < self.window(lane, false, lane.is_sequential())
        })
    }

    fn fetch_task(&mut self, index: usize) -> Task<T> {
        let lane = &mut self.feed.lanes_mut()[index];
        let before = lane.stored_offset;
        let task = lane.fetch_task(&self.context);
        self.progress += lane.stored_offset - before;
        self.effort = self.effort.saturating_add(task.effort(&self.context).max(LEAST_FETCH));
        Task::Lane(Arc::clone(&self.context), lane.unit, task)
    }

    fn gather_task(&mut self) -> Option<Task<T>> {
        let task = self.feed.gather_task()?;
        self.effort = self.effort.max(task.effort);
        Some(Task::Gather(Arc::clone(&self.context), task))
    }

    fn refine_task(&mut self) -> Option<Task<T>> {
        let refine = |lane: &mut Lane| Some((lane.unit, lane.refine_task()?));
        let warm = self.feed.lane_mut(self.warm_unit).and_then(refine);
        let (unit, task) = warm.or_else(|| self.feed.lanes_mut().iter_mut().find_map(refine))?;
        Some(Task::Lane(Arc::clone(&self.context), unit, task))
    }
}

impl<T: Send + 'static> Plan for ReadPlan<T> {
    type Task = Task<T>;
    type Done = Done<T>;

    fn next_task(&mut self) -> Option<Task<T>> {
        // With fewer decompressors than threads they set the pace, so none may wait.
        if self.feed.active() < self.threads {
            let head_start = HEAD_START * self.context.chunk_len;
            if let Some(index) = self.neediest(|lane, backlog| lane.is_sequential() && backlog < head_start) {
                return Some(self.fetch_task(index));
            }
        }
        self.refine_task()
            .or_else(|| self.jobs.next_task().map(Task::Step))
            .or_else(|| self.gather_task())
            .or_else(|| {
                let index = self.neediest(|_, _| true).or_else(|| self.fetch_ahead())?;
                Some(self.fetch_task(index))
            })
    }

    fn run(task: Task<T>) -> Done<T> {
        match task {
            Task::Lane(context, unit, task) => Done::Lane(unit, task.run(&context, unit)),
            Task::Gather(context, task) => Done::Gather(task.ticket, task.run(&context)),
            Task::Step(StepTask { step, runs, ticket }) => Done::Step(ticket, step.run(runs)),
        }
    }

    fn finish(&mut self, done: Done<T>) {
        match done {
            Done::Lane(unit, done) => {
                self.warm_unit = unit;
                // A lane that met a fault is gone, though some of its tasks were still running.
                if let Some(lane) = self.feed.lane_mut(unit) {
                    let before = lane.stored_offset;
                    lane.finish(&self.context, done);
                    self.progress = self.progress.saturating_add(lane.stored_offset - before);
                    self.cut_jobs();
                }
            }
            Done::Gather(ticket, gathered) => {
                self.feed.finish_gathering(ticket, gathered);
                self.cut_jobs();
            }
            Done::Step(ticket, output) => self.jobs.finish(ticket, output),
        }
    }

    fn is_worth_threads(&self) -> bool {
        self.effort >= THREADS_FROM
    }
}
