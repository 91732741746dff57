//! The lanes that are open at once, and which of them to work on next.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::context::Context;
use super::lane::Lane;
use super::queues::{Fetch, Queues, Standing};
use super::source::Access;
use super::stage::{Stage, Staged, Unit};
use super::supply::Supply;
use super::throttle::Pace;
use crate::framer::Found;

/// How many chunks a decompressor gets ahead before anything else is more urgent.
const HEAD_START: usize = 4;
/// For each thread, a read that may be under way and one whose chunk waits to be used. That keeps slow
/// storage busy. With more, chunks from the page cache would leave the processor's cache before their turn.
const READS_A_THREAD: usize = 2;

/// Lanes are numbered in the order in which they are opened. A whole shard's lane has the shard's number.
pub(crate) struct Lanes {
    context: Arc<Context>,
    open: BTreeMap<usize, Box<OpenLane>>,
    /// How many lanes are active: the first ones, up to `width`. The others are read ahead.
    active: usize,
    width: usize,
    /// No lane before this one is read ahead.
    first_ahead: usize,
    queues: Queues,
    pace: Pace,
    /// The lane of the last task to finish, whose chunk is in the asking thread's cache.
    warm: usize,
    /// The stored bytes that have been fetched.
    pub progress: u64,
}

struct OpenLane {
    lane: Lane,
    /// What it is filed under.
    standing: Standing,
    /// The furthest that its stored offset has been.
    progress: u64,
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
    /// The active lanes, in order. Any other before the last of them is done with.
    pub active: Vec<usize>,
    /// If lanes read parts of shards: each open lane, with its shard and its stored bytes.
    pub parts: Option<Vec<(usize, usize, Range<u64>)>>,
}

impl Lanes {
    pub(crate) fn new(context: Arc<Context>, width: usize) -> Self {
        let (open, queues, pace) = Default::default();
        Self { context, open, active: 0, width, first_ahead: 0, queues, pace, warm: 0, progress: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.open.len()
    }

    pub(crate) fn get(&self, number: usize) -> &Lane {
        &self.open[&number].lane
    }

    /// The first lane from `number` on that has something to take.
    pub(crate) fn ready_from(&self, number: usize) -> Option<usize> {
        self.queues.ready.range(number..).next().copied()
    }

    /// Its number must be higher than any before.
    pub(crate) fn add(&mut self, number: usize, unit: Arc<dyn Unit>) {
        let open = OpenLane { lane: Lane::new(unit), standing: Standing::default(), progress: 0 };
        self.open.insert(number, Box::new(open));
        self.change(number, |_, _| ());
        self.activate();
    }

    pub(crate) fn remove(&mut self, number: usize) {
        let (open, is_ahead) =
            (self.open.remove(&number).expect("the lane is open"), number >= self.first_ahead);
        self.queues.refile(number, is_ahead, open.standing, Standing::default());
        self.active -= usize::from(!is_ahead);
        self.activate();
    }

    /// What comes next in a lane, with no more than `most` records if there is such a limit.
    pub(crate) fn take(&mut self, number: usize, most: Option<usize>) -> Option<Found> {
        self.queues.ready.get(&number)?;
        self.change(number, |lane, _| lane.take(most))?
    }

    /// Work on bytes that are in a cache now, or that all other work waits for.
    pub(crate) fn urgent_task(&mut self) -> Option<LaneTask> {
        // With fewer decompressors than threads they set the pace, so none may wait.
        if self.active < self.context.threads {
            let chunk_len = self.context.chunk_len;
            let urgent = [(Fetch::Sequential, HEAD_START * chunk_len), (Fetch::Stored, chunk_len)];
            if let Some(task) = urgent.into_iter().find_map(|(fetch, most)| self.fetch_active(fetch, most)) {
                return Some(task);
            }
        }
        loop {
            let lane = *self.queues.refinable.get(&self.warm).or(self.queues.refinable.first())?;
            if let Some(task) = self.task(lane, Lane::refine_task) {
                return Some(task);
            }
        }
    }

    /// A read for an active lane, or else for one that is read ahead.
    pub(crate) fn fetch_task(&mut self) -> Option<LaneTask> {
        let kinds = [Fetch::Sequential, Fetch::Parallel, Fetch::Stored];
        let active = kinds.into_iter().find_map(|fetch| self.fetch_active(fetch, usize::MAX));
        active.or_else(|| kinds.into_iter().find_map(|fetch| self.fetch_ahead(fetch)))
    }

    pub(crate) fn finish(&mut self, LaneDone(number, staged): LaneDone) {
        self.warm = number;
        // A lane that met a fault is gone, though some of its tasks were still running.
        let mut pace = self.pace;
        self.change(number, |lane, context| lane.finish(context, &mut pace, staged));
        self.pace = pace;
    }

    /// The bytes that the caller should supply now, if any. The lane `awaited` comes first.
    pub(crate) fn request(&self, awaited: usize, caller: Caller) -> Option<Request> {
        let active = || self.open.range(..self.first_ahead).map(|(number, _)| *number);
        let hungry = self.queues.hungry.range(..self.first_ahead);
        self.queues.hungry.get(&awaited).into_iter().chain(hungry).find_map(|number| {
            let OpenLane { lane, standing, .. } = &*self.open[number];
            let is_cheap = lane.access() == &Access::Fetched;
            let is_due = caller == Caller::Stalled
                || (is_cheap && standing.backlog < self.most_in_hand(Fetch::Sequential, lane));
            let offset = lane.stored_offset;
            is_due.then(|| Request { lane: *number, offset, active: active().collect(), parts: None })
        })
    }

    pub(crate) fn supply(&mut self, number: usize, bytes: io::Result<Supply>) {
        self.change(number, |lane, _| lane.supply(bytes));
    }

    /// The only way to change a lane, so that it is always filed rightly. `None` if it is not open.
    fn change<T>(&mut self, number: usize, change: impl FnOnce(&mut Lane, &Context) -> T) -> Option<T> {
        let open = self.open.get_mut(&number)?;
        let result = change(&mut open.lane, &self.context);
        let old = std::mem::replace(&mut open.standing, open.lane.standing());
        self.queues.refile(number, number >= self.first_ahead, old, open.standing);
        let gained = open.lane.stored_offset.saturating_sub(open.progress);
        (open.progress, self.progress) = (open.progress + gained, self.progress.saturating_add(gained));
        Some(result)
    }

    fn activate(&mut self) {
        if self.active < self.width
            && let Some((&number, open)) = self.open.range(self.first_ahead..).next()
        {
            self.queues.refile(number, true, open.standing, Standing::default());
            self.queues.refile(number, false, Standing::default(), open.standing);
            (self.active, self.first_ahead) = (self.active + 1, number + 1);
        }
    }

    /// How much an active lane may have in hand before it stops a kind of fetch.
    fn most_in_hand(&self, fetch: Fetch, lane: &Lane) -> usize {
        let (context, active) = (&self.context, self.active.max(1));
        let share = context.budget.transfers().saturating_sub(self.queues.held_ahead) / active;
        let reads = (READS_A_THREAD * context.threads).div_ceil(active) * lane.chunk_len(context);
        let most = match fetch {
            // Whatever a decompressor gets done early is time saved later.
            Fetch::Sequential if context.threads > 1 => share / 2,
            Fetch::Sequential | Fetch::Parallel => reads.min(share),
            Fetch::Stored => reads.min(share / 2),
        };
        most.max(1)
    }

    fn fetch_active(&mut self, fetch: Fetch, most: usize) -> Option<LaneTask> {
        let (in_hand, lane) = self.queues.neediest(fetch).filter(|(in_hand, _)| *in_hand < most)?;
        (in_hand < self.most_in_hand(fetch, self.get(lane))).then(|| self.fetch(lane, fetch))?
    }

    /// The lanes that are read ahead share most of the memory, and the earlier ones are served first.
    fn fetch_ahead(&mut self, fetch: Fetch) -> Option<LaneTask> {
        let (context, Queues { held_ahead, stored_ahead, .. }) = (&self.context, &self.queues);
        let (lane, share) = (self.queues.first_ahead(fetch)?, context.budget.transfers() / 4 * 3);
        let reads = READS_A_THREAD * context.threads * self.get(lane).chunk_len(context);
        let has_room = match fetch {
            Fetch::Sequential => true,
            Fetch::Parallel => *held_ahead < reads,
            Fetch::Stored => *stored_ahead < reads.min(share / 4),
        };
        (has_room && *held_ahead < share).then(|| self.fetch(lane, fetch))?
    }

    fn fetch(&mut self, lane: usize, fetch: Fetch) -> Option<LaneTask> {
        let stage = if fetch == Fetch::Stored { Lane::stored_task } else { Lane::fetch_task };
        self.task(lane, |lane, context| Some(stage(lane, context)))
    }

    fn task(
        &mut self,
        lane: usize,
        stage: impl FnOnce(&mut Lane, &Context) -> Option<Stage>,
    ) -> Option<LaneTask> {
        let stage = self.change(lane, stage)??;
        Some(LaneTask { context: Arc::clone(&self.context), lane, stage })
    }
}
