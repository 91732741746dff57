//! Gives the records of an [`Assignment`] in its order, batch by batch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::batch_end::BatchEnd;
use super::catalog::Catalog;
use super::planner::Planner;
use super::point_reads;
use super::span::Span;
use super::window::{FullWindow, Window};
use super::windows::Windows;
use crate::error::{Error, Result};
use crate::framer::Run;
use crate::memory::{Allocated, budget, buffer::Spares};
use crate::read::piece::{Next, Piece};
use crate::read::records::Records;
use crate::read::shard::{Caller, Context, LaneDone, Lanes, Request};
use crate::shuffle::Assignment;

const TASK_RECORDS: u64 = 256;
/// A task whose records prove larger than expected stops after this many bytes, and hands back the rest.
const MOST_TASK_BYTES: usize = 2 * budget::CHUNK;
/// Finding and reading a record takes about as long as reading this many more bytes in a row.
const SEEK_EFFORT: u64 = 4 << 10;

/// What to gather.
pub(crate) struct Gathering<'a> {
    pub catalog: Arc<Catalog>,
    pub assignment: Arc<Assignment>,
    /// The shards that the assignment may draw on.
    pub shards: &'a [usize],
    /// The memory for records that are read before their turn.
    pub window_bytes: u64,
    /// The epoch's seed for random draws, if the records need theirs.
    pub draw_seed: Option<u64>,
}

/// Some places of one batch that have no records yet.
#[derive(Clone)]
struct Errand {
    from: Holder,
    places: Range<u64>,
    /// The size that each record is expected to have.
    record_len: u64,
    assignment: Arc<Assignment>,
    draw_seed: Option<u64>,
}

impl Errand {
    fn expected_bytes(&self) -> u64 {
        (self.places.end - self.places.start).saturating_mul(self.record_len)
    }
}

/// Where a task finds its records.
#[derive(Clone)]
enum Holder {
    Files(Arc<Catalog>),
    Window(Arc<FullWindow>),
}

pub(crate) struct GatherTask {
    work: Work,
    /// Roughly the bytes that are left to read.
    pub effort: u64,
}

enum Work {
    Records(Errand, Arc<Context>, Spares),
    Plan(Box<Planner>),
}

pub(crate) struct Gathered(Outcome);

enum Outcome {
    /// The first place and the bytes that were expected, the records, and what is left of the errand.
    Records(u64, u64, Result<Run>, Option<Errand>),
    Planned(Box<Planner>, Allocated<(Window, Vec<Span>)>),
}

impl GatherTask {
    pub(crate) fn run(self) -> Gathered {
        let (mut errand, context, spares) = match self.work {
            Work::Records(errand, context, spares) => (errand, context, spares),
            Work::Plan(mut planner) => {
                let plan = planner.plan();
                return Gathered(Outcome::Planned(planner, plan));
            }
        };
        let (places, expected) = (errand.places.clone(), errand.expected_bytes());
        let mut run = match &errand.from {
            Holder::Files(catalog) => {
                errand.assignment.records(places.clone()).map_err(Error::from).and_then(|records| {
                    point_reads::read(catalog, &records, MOST_TASK_BYTES, context.rules, &spares)
                })
            }
            Holder::Window(window) => {
                window.gather(places.clone(), MOST_TASK_BYTES, &spares).map_err(Error::from)
            }
        };
        errand.places.start = run.as_ref().map_or(places.end, |run| places.start + run.len() as u64);
        if let Ok(run) = &mut run {
            errand.record_len = (run.framed_len() / run.len()) as u64;
            if matches!(errand.from, Holder::Files(..)) {
                context.slim(run);
            }
        }
        if let Some(seed) = errand.draw_seed {
            run = run.and_then(|mut run| {
                run.set_seeds(errand.assignment.seeds(places.start..errand.places.start, seed)?);
                Ok(run)
            });
        }
        // The last task of a window frees it here, outside the lock.
        Gathered(Outcome::Records(places.start, expected, run, (!errand.places.is_empty()).then_some(errand)))
    }
}

pub(crate) struct Gatherer {
    context: Arc<Context>,
    pub catalog: Arc<Catalog>,
    assignment: Arc<Assignment>,
    /// `None` if each record is read by itself, when its turn comes.
    windows: Option<Windows>,
    current: Option<Arc<FullWindow>>,
    /// The first place that no errand has.
    next: u64,
    /// The first place whose record has not been given out.
    given: u64,
    record_len: u64,
    /// These two are by first place.
    handed_back: BTreeMap<u64, Errand>,
    gathered: BTreeMap<u64, Result<Run>>,
    running: usize,
    /// The memory of what is gathered, and what the running tasks are expected to take.
    held: u64,
    spares: Spares,
    draw_seed: Option<u64>,
    batch_end: BatchEnd,
}

impl Gatherer {
    pub(crate) fn new(context: Arc<Context>, gathering: Gathering<'_>) -> Self {
        let Gathering { catalog, assignment, shards, window_bytes, draw_seed } = gathering;
        let entries = || shards.iter().map(|shard| &catalog.entries[*shard]);
        let record_len = entries().map(|entry| entry.record_len()).max().unwrap_or(1);
        let windows = (assignment.is_mixed() || !entries().all(|entry| entry.is_direct())).then(|| {
            // A window is freed all at once, and the next but one then needs as many buffers.
            context.chunks.keep_more(usize::try_from(window_bytes).unwrap_or(usize::MAX));
            let planner =
                Planner::new(Arc::clone(&catalog), Arc::clone(&assignment), window_bytes, record_len);
            Windows::new(&context, planner)
        });
        Self {
            batch_end: BatchEnd::new(assignment.is_padded.then(|| assignment.batch_size())),
            context,
            catalog,
            assignment,
            windows,
            current: None,
            next: 0,
            given: 0,
            record_len,
            handed_back: BTreeMap::new(),
            gathered: BTreeMap::new(),
            running: 0,
            held: 0,
            spares: Spares::default(),
            draw_seed,
        }
    }

    /// Whether it serves one call for one batch, of which more are likely to follow.
    pub(crate) fn is_one_batch(&self) -> bool {
        self.assignment.batches == 1
    }

    pub(crate) fn lanes(&mut self) -> Option<&mut Lanes> {
        self.windows.as_mut().map(|windows| &mut windows.lanes)
    }

    pub(crate) fn next_task(&mut self) -> Option<GatherTask> {
        if let Some(planner) = self.windows.as_mut().and_then(Windows::lend_planner) {
            return Some(GatherTask { work: Work::Plan(planner), effort: 0 });
        }
        let first = self.handed_back.first_key_value().map_or(self.next, |(first, _)| *first);
        if first == self.assignment.len() || !(first == self.given || self.has_room()) {
            return None;
        }
        let mut errand =
            self.handed_back.pop_first().map(|(_, errand)| errand).or_else(|| self.next_errand())?;
        let end = first + task_records(errand.record_len);
        if end < errand.places.end {
            self.handed_back.insert(end, Errand { places: end..errand.places.end, ..errand.clone() });
            errand.places.end = end;
        }
        (self.running, self.held) = (self.running + 1, self.held + errand.expected_bytes());
        // All that is left can be gathered in parallel, so a large assignment starts the threads at once.
        let effort = (self.assignment.len() - first).saturating_mul(self.record_len + SEEK_EFFORT);
        Some(GatherTask {
            work: Work::Records(errand, Arc::clone(&self.context), self.spares.clone()),
            effort,
        })
    }

    pub(crate) fn finish(&mut self, Gathered(outcome): Gathered) {
        match outcome {
            Outcome::Records(first, ..) if first < self.given => {}
            Outcome::Records(first, expected, run, rest) => {
                self.running -= 1;
                self.held = self.held + run.as_ref().map_or(0, Run::weight) as u64 - expected;
                self.gathered.insert(first, run);
                self.handed_back.extend(rest.map(|rest| (rest.places.start, rest)));
            }
            Outcome::Planned(planner, plan) => {
                if let Some(windows) = &mut self.windows {
                    windows.take_plan(planner, plan);
                    self.fill_windows();
                }
            }
        }
    }

    pub(crate) fn finish_lane(&mut self, done: LaneDone) {
        if let Some(lanes) = self.lanes() {
            lanes.finish(done);
            self.fill_windows();
        }
    }

    pub(crate) fn next_piece(&mut self) -> Next {
        if let Some(piece) = self.batch_end.next_piece() {
            return Next::Piece(piece);
        }
        match self.gathered.remove(&self.given) {
            Some(Ok(run)) => {
                let batch_end = self.assignment.batch_end(self.given);
                (self.given, self.held) = (self.given + run.len() as u64, self.held - run.weight() as u64);
                match self.batch_end.note(&run, self.given == batch_end) {
                    Ok(()) => Next::Piece(Piece::Records(Records::Run(run))),
                    Err(shortage) => self.abort(shortage.into()),
                }
            }
            Some(Err(error)) => self.abort(error),
            None if self.given < self.next || self.current.is_some() => Next::NotYet,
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

    /// However large the records are, two tasks may be under way.
    fn has_room(&self) -> bool {
        let (context, tasks) = (&self.context, self.running + self.gathered.len());
        let bytes = context.budget.transfers() / if self.windows.is_some() { 2 } else { 1 };
        tasks <= budget::GATHER_TASKS_A_WORKER * (context.threads - 1)
            && (tasks < 2 || self.held < bytes as u64)
    }

    fn next_errand(&mut self) -> Option<Errand> {
        let mut end = self.assignment.batch_end(self.next).min(self.next + task_records(self.record_len));
        let from = if self.windows.is_some() {
            let window = Arc::clone(self.current.as_ref()?);
            if end >= window.places.end {
                (end, self.current) = (window.places.end, None);
                self.fill_windows();
            }
            Holder::Window(window)
        } else {
            Holder::Files(Arc::clone(&self.catalog))
        };
        Some(Errand {
            from,
            places: std::mem::replace(&mut self.next, end)..end,
            record_len: self.record_len,
            assignment: Arc::clone(&self.assignment),
            draw_seed: self.draw_seed,
        })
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
        (self.next, self.given) = (self.assignment.len(), self.assignment.len());
        (self.windows, self.current, self.handed_back, self.gathered) = Default::default();
        self.batch_end = BatchEnd::new(None);
        Next::Piece(Piece::Aborted(error))
    }
}

fn task_records(record_len: u64) -> u64 {
    (budget::GATHER_TASK / record_len).clamp(1, TASK_RECORDS)
}
