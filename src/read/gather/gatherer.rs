//! Gives the records of an [`Assignment`] in its order, batch by batch.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::batch_end::BatchEnd;
use super::catalog::Catalog;
use super::cutter::Cutter;
use super::errand::{Brief, Errand, GatherTask, Gathered, Holder, Outcome, Work};
use super::fetches::Fetches;
use super::planner::Planner;
use super::window::FullWindow;
use super::windows::Windows;
use crate::cpu::Copying;
use crate::error::{Error, Result};
use crate::framer::Run;
use crate::memory::{budget, buffer::Spares};
use crate::read::piece::{Next, Piece};
use crate::read::records::Records;
use crate::read::shard::{Caller, Context, LaneDone, Lanes, Request, Supply};
use crate::shuffle::Assignment;

const TASK_RECORDS: u64 = 256;
/// Finding and reading a record takes about as long as reading this many more bytes in a row.
const SEEK_EFFORT: u64 = 4 << 10;

/// What to gather.
pub(crate) struct Gathering<'a> {
    pub catalog: Arc<Catalog>,
    pub assignment: Arc<Assignment>,
    /// If there is one, the assignment's numbers are those of its samples, which stand in for records.
    pub cutter: Option<Arc<Cutter>>,
    /// The shards that the assignment may draw on.
    pub shards: &'a [usize],
    /// The memory for records that are read before their turn.
    pub window_bytes: u64,
    /// The epoch's seed for random draws, if the records need theirs.
    pub draw_seed: Option<u64>,
}

pub(crate) struct Gatherer {
    brief: Arc<Brief>,
    pub catalog: Arc<Catalog>,
    assignment: Arc<Assignment>,
    /// It has one of these two at most. With neither, each record is read by itself when its turn comes.
    windows: Option<Windows>,
    fetches: Option<Fetches>,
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
    batch_end: BatchEnd,
}

impl Gatherer {
    pub(crate) fn new(context: Arc<Context>, gathering: Gathering<'_>) -> Self {
        let Gathering { catalog, assignment, cutter, shards, window_bytes, draw_seed } = gathering;
        let entries = || shards.iter().map(|shard| &catalog.entries[*shard]);
        let (record_len, is_direct) = (catalog.record_len(shards), entries().all(|entry| entry.is_direct()));
        let needs_windows = match &cutter {
            None => assignment.is_mixed() || !is_direct,
            // A few keys of large records are quicker to read by themselves, in any order.
            Some(cutter) => {
                (assignment.is_mixed() && cutter.recipe.bundles().is_some())
                    || !entries().all(|entry| entry.is_plain())
            }
        };
        let windows = needs_windows.then(|| {
            // A window is freed all at once, and the next but one then needs as many buffers.
            context.chunks.keep_more(usize::try_from(window_bytes).unwrap_or(usize::MAX));
            let (catalog, assignment) = (Arc::clone(&catalog), Arc::clone(&assignment));
            Windows::new(
                &context,
                Planner::new(catalog, assignment, cutter.clone(), window_bytes, record_len),
            )
        });
        let record_len = match &assignment.woven {
            Some(woven) => woven.sample_len,
            None => cutter.as_ref().map_or(record_len, |cutter| cutter.typical_len()),
        };
        let batch_bytes = record_len.saturating_mul(assignment.batch_size() as u64);
        // If no lane reads chunks, the records use the chunks' buffers, which the next epoch inherits.
        let spares =
            if needs_windows || cutter.is_some() { Spares::default() } else { context.chunks.clone() };
        Self {
            batch_end: BatchEnd::new(assignment.is_padded.then(|| assignment.batch_size())),
            windows,
            fetches: (!needs_windows && !is_direct)
                .then(|| Fetches::new(Arc::clone(&catalog), assignment.len())),
            current: None,
            next: 0,
            given: 0,
            record_len,
            handed_back: BTreeMap::new(),
            gathered: BTreeMap::new(),
            running: 0,
            held: 0,
            catalog: Arc::clone(&catalog),
            assignment: Arc::clone(&assignment),
            brief: Arc::new(Brief {
                context,
                catalog,
                assignment,
                cutter,
                draw_seed,
                copying: Copying::for_samples(usize::try_from(batch_bytes).unwrap_or(usize::MAX)),
                spares,
            }),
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
        if let Some(places) = self.fetches.as_mut().and_then(Fetches::lend_places) {
            return Some(GatherTask { work: Work::Locate(places, Arc::clone(&self.brief)), effort: 0 });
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
        Some(GatherTask { work: Work::Records(errand, Arc::clone(&self.brief)), effort })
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
            Outcome::Located(located, error) => {
                if let Some(fetches) = &mut self.fetches {
                    fetches.take_located(located, error);
                }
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
            None => match self.take_failure() {
                Some(error) => self.abort(error),
                None if self.is_all_read() => Next::Finished,
                None => Next::NotYet,
            },
        }
    }

    pub(crate) fn request(&self, caller: Caller) -> Option<Request> {
        if let Some(fetches) = &self.fetches {
            return fetches.request(self.errand_len()).filter(|_| caller != Caller::Busy);
        }
        self.windows.as_ref().filter(|_| caller != Caller::Busy || self.is_behind())?.request(caller)
    }

    /// Answers a request.
    pub(crate) fn supply(&mut self, lane: usize, bytes: io::Result<Supply>) {
        match (&mut self.fetches, &mut self.windows) {
            (Some(fetches), _) => fetches.supply(lane, bytes),
            (_, Some(windows)) => windows.lanes.supply(lane, bytes),
            _ => {}
        }
    }

    fn take_failure(&mut self) -> Option<Error> {
        let in_windows = self.windows.as_mut().and_then(|windows| windows.failure.take());
        in_windows.or_else(|| self.fetches.as_mut()?.take_failure())
    }

    fn errand_len(&self) -> usize {
        usize::try_from(task_records(self.record_len)).expect("it is small")
    }

    /// However large the records are, two tasks may be under way.
    fn has_room(&self) -> bool {
        let (context, tasks) = (&self.brief.context, self.running + self.gathered.len());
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
        } else if let Some(fetches) = &mut self.fetches {
            let fetched = fetches.take(self.next, usize::try_from(end - self.next).expect("it is small"))?;
            end = self.next + fetched.located.len() as u64;
            Holder::Fetched(Arc::new(fetched))
        } else {
            Holder::Files
        };
        Some(Errand {
            from,
            places: std::mem::replace(&mut self.next, end)..end,
            record_len: self.record_len,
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
        (self.windows, self.fetches, self.current, self.handed_back, self.gathered) = Default::default();
        self.batch_end = BatchEnd::new(None);
        Next::Piece(Piece::Aborted(error))
    }
}

fn task_records(record_len: u64) -> u64 {
    (budget::GATHER_TASK / record_len).clamp(1, TASK_RECORDS)
}
