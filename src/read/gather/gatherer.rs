//! Feeds the pipeline with records in the order of an [`Assignment`], batch by batch.

use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::point_reads;
use super::windows::{Window, Windows};
use crate::error::{Damage, Error, Result};
use crate::framer::Run;
use crate::pool::{InOrder, Ticket};
use crate::read::order::Feed;
use crate::read::shard::context::Context;
use crate::read::shard::lane::Lane;
use crate::read::stream::cursor::{Content, Piece};
use crate::shuffle::Assignment;

use crate::memory::budget;

const TASK_RECORDS: u64 = 128;
/// Finding and reading a record takes about as long as reading this many more bytes in a row.
const SEEK_EFFORT: u64 = 4 << 10;

/// What to gather.
pub(crate) struct Gathering {
    pub catalog: Arc<Catalog>,
    pub assignment: Assignment,
    /// The shards that the assignment may draw on.
    pub shards: Vec<usize>,
    /// The memory for records that are read before their turn, unless the assignment has its own windows.
    pub window_bytes: u64,
}

pub(crate) struct GatherTask {
    supply: Supply,
    places: Range<u64>,
    ends_batch: bool,
    pub effort: usize,
    pub ticket: Ticket,
}

enum Supply {
    Files(Arc<Catalog>, Arc<Assignment>),
    Window(Arc<Window>),
}

/// Records, and whether a batch ends with them.
pub(crate) type Gathered = Result<(Run, bool)>;

impl GatherTask {
    pub(crate) fn run(self, context: &Context) -> Gathered {
        let run = match &self.supply {
            Supply::Files(catalog, assignment) => point_reads::read(
                catalog,
                &assignment.records(self.places)?,
                context.rules,
                &context.gathered,
            )?,
            Supply::Window(window) => window.gather(self.places, &context.gathered)?,
        };
        Ok((run, self.ends_batch))
    }
}

pub(crate) struct Gatherer {
    catalog: Arc<Catalog>,
    assignment: Arc<Assignment>,
    /// `None` if each record is read by itself, when its turn comes.
    windows: Option<Windows>,
    current: Option<Arc<Window>>,
    /// The first place that no task has.
    next: u64,
    record_len: u64,
    gathered: InOrder<Gathered>,
    most_tasks: usize,
    owes_break: bool,
    has_failed: bool,
}

impl Gatherer {
    pub(crate) fn new(context: &Arc<Context>, gathering: Gathering, threads: usize) -> Self {
        let Gathering { catalog, assignment, shards, window_bytes } = gathering;
        let entries = || shards.iter().map(|shard| &catalog.entries[*shard]);
        let record_len = entries().map(|entry| entry.record_len()).max().unwrap_or(1);
        let assignment = Arc::new(assignment);
        let windows = (assignment.is_mixed() || !entries().all(|entry| entry.is_direct())).then(|| {
            Windows::new(
                Arc::clone(context),
                Arc::clone(&catalog),
                Arc::clone(&assignment),
                window_bytes / record_len,
                threads,
            )
        });
        Self {
            catalog,
            assignment,
            windows,
            current: None,
            next: 0,
            record_len,
            gathered: InOrder::default(),
            most_tasks: 4 * threads - 3,
            owes_break: false,
            has_failed: false,
        }
    }

    fn fail(&mut self, error: Error) -> Content {
        (self.has_failed, self.windows, self.current) = (true, None, None);
        self.gathered.clear();
        Content::Failed(Damage { error, length: None, guessed: false })
    }
}

impl Feed for Gatherer {
    /// Batches end at breaks, so `most` is no limit.
    fn next(&mut self, _most: usize) -> Option<Piece> {
        let content = if std::mem::take(&mut self.owes_break) {
            Content::Break
        } else {
            match self.gathered.pop() {
                Some(Ok((run, ends_batch))) => {
                    self.owes_break = ends_batch;
                    Content::Records(run)
                }
                Some(Err(error)) => self.fail(error),
                None if self.gathered.len() > 0 || self.current.is_some() => return None,
                None => {
                    let error = self.windows.as_mut()?.failure.take()?;
                    self.fail(error)
                }
            }
        };
        Some(Piece { slot: 0, shard: 0, content })
    }

    fn is_finished(&self) -> bool {
        let is_drained = self.next == self.assignment.len() && self.gathered.len() == 0 && !self.owes_break;
        let is_read = |windows: &Windows| windows.is_finished() && windows.failure.is_none();
        self.has_failed || (is_drained && self.windows.as_ref().is_none_or(is_read))
    }

    fn lanes(&self) -> &[Lane] {
        self.windows.as_ref().map_or(&[], |windows| &windows.lanes)
    }

    fn lanes_mut(&mut self) -> &mut [Lane] {
        self.windows.as_mut().map_or(&mut [], |windows| &mut windows.lanes)
    }

    fn active(&self) -> usize {
        self.windows.as_ref().map_or(0, Windows::active)
    }

    fn awaited(&self) -> Option<&Lane> {
        self.lanes().first()
    }

    fn absorb(&mut self) {
        let Some(windows) = &mut self.windows else { return };
        windows.fill();
        if self.current.is_none() {
            self.current = windows.pop_full().map(Arc::new);
            windows.fill();
        }
    }

    /// The next window should fill as fast as the current one is used up.
    fn is_behind(&self) -> bool {
        let (Some(windows), Some(current)) = (&self.windows, &self.current) else { return false };
        let Range { start, end } = current.places;
        self.next - start > (end - start) / 8
            && windows.progress() < (self.next - start) as f64 / (end - start) as f64
    }

    fn gather_task(&mut self) -> Option<GatherTask> {
        if self.has_failed || self.next == self.assignment.len() || self.gathered.len() >= self.most_tasks {
            return None;
        }
        let (supply, limit) = match (&self.windows, &self.current) {
            (None, _) => (Supply::Files(Arc::clone(&self.catalog), Arc::clone(&self.assignment)), u64::MAX),
            (Some(_), Some(window)) => (Supply::Window(Arc::clone(window)), window.places.end),
            (Some(_), None) => return None,
        };
        let batch_end = self.assignment.batch_end(self.next);
        let count = (budget::GATHER_TASK / self.record_len).clamp(1, TASK_RECORDS);
        let places = self.next..(self.next + count).min(batch_end).min(limit);
        self.next = places.end;
        if self.next == limit {
            self.current = None;
            self.absorb();
        }
        // All that is left can be gathered in parallel, so a large assignment starts the threads at once.
        let effort = (self.assignment.len() - places.start).saturating_mul(self.record_len + SEEK_EFFORT);
        Some(GatherTask {
            supply,
            ends_batch: places.end == batch_end,
            effort: usize::try_from(effort).unwrap_or(usize::MAX),
            places,
            ticket: self.gathered.ticket(),
        })
    }

    fn finish_gathering(&mut self, ticket: Ticket, gathered: Gathered) {
        self.gathered.put(ticket, gathered);
    }
}
