//! Gives the records of an [`Assignment`] in its order, batch by batch.

use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::point_reads;
use super::windows::{Window, Windows};
use crate::error::{Error, Result};
use crate::framer::{Rules, Run};
use crate::memory::{budget, buffer::Spares};
use crate::pool::{InOrder, Ticket};
use crate::read::piece::{Next, Piece};
use crate::read::shard::{Caller, Context, LaneDone, Lanes, Request};
use crate::shuffle::Assignment;

const TASK_RECORDS: u64 = 128;
/// Finding and reading a record takes about as long as reading this many more bytes in a row.
const SEEK_EFFORT: u64 = 4 << 10;

/// What to gather.
pub(crate) struct Gathering<'a> {
    pub catalog: Arc<Catalog>,
    pub assignment: Assignment,
    /// The shards that the assignment may draw on.
    pub shards: &'a [usize],
    /// The memory for records that are read before their turn, unless the assignment has its own windows.
    pub window_bytes: u64,
}

pub(crate) struct GatherTask {
    from: Holder,
    places: Range<u64>,
    ends_batch: bool,
    spares: Spares,
    ticket: Ticket,
    /// Roughly the bytes that are left to read.
    pub effort: u64,
}

/// Where a task finds its records.
enum Holder {
    Files(Arc<Catalog>, Arc<Assignment>, Rules),
    Window(Arc<Window>),
}

/// Records, and whether a batch ends with them.
pub(crate) struct Gathered(Ticket, Result<(Run, bool)>);

impl GatherTask {
    pub(crate) fn run(self) -> Gathered {
        let read = || match &self.from {
            Holder::Files(catalog, assignment, rules) => {
                point_reads::read(catalog, &assignment.records(self.places)?, *rules, &self.spares)
            }
            Holder::Window(window) => Ok(window.gather(self.places, &self.spares)?),
        };
        Gathered(self.ticket, read().map(|run| (run, self.ends_batch)))
    }
}

pub(crate) struct Gatherer {
    context: Arc<Context>,
    pub catalog: Arc<Catalog>,
    assignment: Arc<Assignment>,
    /// `None` if each record is read by itself, when its turn comes.
    windows: Option<Windows>,
    current: Option<Arc<Window>>,
    /// The first place that no task has.
    next: u64,
    record_len: u64,
    gathered: InOrder<Result<(Run, bool)>>,
    spares: Spares,
    owes_batch_end: bool,
}

impl Gatherer {
    pub(crate) fn new(context: Arc<Context>, gathering: Gathering<'_>) -> Self {
        let Gathering { catalog, assignment, shards, window_bytes } = gathering;
        let entries = || shards.iter().map(|shard| &catalog.entries[*shard]);
        let record_len = entries().map(|entry| entry.record_len()).max().unwrap_or(1);
        let assignment = Arc::new(assignment);
        let windows = (assignment.is_mixed() || !entries().all(|entry| entry.is_direct())).then(|| {
            Windows::new(&context, Arc::clone(&catalog), Arc::clone(&assignment), window_bytes / record_len)
        });
        let (gathered, spares) = Default::default();
        let mut gatherer = Self {
            context,
            catalog,
            assignment,
            windows,
            current: None,
            next: 0,
            record_len,
            gathered,
            spares,
            owes_batch_end: false,
        };
        gatherer.fill_windows();
        gatherer
    }

    pub(crate) fn lanes(&mut self) -> Option<&mut Lanes> {
        self.windows.as_mut().map(|windows| &mut windows.lanes)
    }

    pub(crate) fn next_task(&mut self) -> Option<GatherTask> {
        let most_ahead = budget::GATHER_TASKS_A_WORKER * (self.context.threads - 1);
        if self.next == self.assignment.len() || self.gathered.len() > most_ahead {
            return None;
        }
        let batch_end = self.assignment.batch_end(self.next);
        let mut end =
            batch_end.min(self.next + (budget::GATHER_TASK / self.record_len).clamp(1, TASK_RECORDS));
        let from = if self.windows.is_some() {
            let window = Arc::clone(self.current.as_ref()?);
            if end >= window.places.end {
                (end, self.current) = (window.places.end, None);
                self.fill_windows();
            }
            Holder::Window(window)
        } else {
            Holder::Files(Arc::clone(&self.catalog), Arc::clone(&self.assignment), self.context.rules)
        };
        // All that is left can be gathered in parallel, so a large assignment starts the threads at once.
        let effort = (self.assignment.len() - self.next).saturating_mul(self.record_len + SEEK_EFFORT);
        let (places, spares) = (std::mem::replace(&mut self.next, end)..end, self.spares.clone());
        Some(GatherTask {
            from,
            places,
            ends_batch: end == batch_end,
            spares,
            ticket: self.gathered.ticket(),
            effort,
        })
    }

    pub(crate) fn finish(&mut self, Gathered(ticket, records): Gathered) {
        self.gathered.put(ticket, records);
    }

    pub(crate) fn finish_lane(&mut self, done: LaneDone) {
        if let Some(lanes) = self.lanes() {
            lanes.finish(done);
            self.fill_windows();
        }
    }

    /// Takes whatever the lanes have ready, even while no job has room for more.
    fn fill_windows(&mut self) {
        let Some(windows) = &mut self.windows else { return };
        windows.fill();
        if self.current.is_none() {
            self.current = windows.pop_full().map(Arc::new);
            windows.fill();
        }
    }

    pub(crate) fn next_piece(&mut self) -> Next {
        if std::mem::take(&mut self.owes_batch_end) {
            return Next::Piece(Piece::BatchEnd);
        }
        match self.gathered.pop() {
            Some(Ok((run, ends_batch))) => {
                self.owes_batch_end = ends_batch;
                Next::Piece(Piece::Records(run))
            }
            Some(Err(error)) => self.abort(error),
            None if self.gathered.len() > 0 || self.current.is_some() => Next::NotYet,
            None => match self.windows.as_mut().and_then(|windows| windows.failure.take()) {
                Some(error) => self.abort(error),
                None if self.is_all_read() => Next::Finished,
                None => Next::NotYet,
            },
        }
    }

    pub(crate) fn request(&self, caller: Caller) -> Option<Request> {
        self.windows.as_ref().filter(|_| caller != Caller::Busy || self.is_behind())?.request(caller)
    }

    /// The next window should fill as fast as the current one is used up, or the caller will wait for all of it.
    fn is_behind(&self) -> bool {
        let (Some(windows), Some(current)) = (&self.windows, &self.current) else { return false };
        let Range { start, end } = current.places;
        self.next - start > (end - start) / 8
            && windows.progress() < (self.next - start) as f64 / (end - start) as f64
    }

    fn is_all_read(&self) -> bool {
        self.next == self.assignment.len() && self.windows.as_ref().is_none_or(Windows::is_finished)
    }

    fn abort(&mut self, error: Error) -> Next {
        (self.next, self.windows, self.current) = (self.assignment.len(), None, None);
        self.gathered.clear();
        Next::Piece(Piece::Aborted(error))
    }
}
