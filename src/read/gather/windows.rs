//! Brings an assignment's records into memory a window at a time, where they cannot be read one by one.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::span::Span;
use crate::error::Error;
use crate::framer::{Found, Run};
use crate::memory::buffer::Spares;
use crate::memory::{self, Allocated, TryVec, budget};
use crate::read::shard::{Access, Caller, Context, Lanes, Request, Unit};
use crate::shuffle::{Assignment, Permutation, Stretches};

/// Some records in the order in which they are read, and the order in which the assignment wants them.
pub(super) struct Window {
    /// The assignment's places that it serves.
    pub places: Range<u64>,
    picks: Picks,
    /// How many records it has when it is full.
    len: u64,
    /// Each run with the number of records up to its end.
    runs: Vec<(Run, u64)>,
}

enum Picks {
    InOrder,
    Listed(Vec<u32>),
    /// From this index on.
    Permuted(Permutation, u64),
}

impl Window {
    /// Copies out the records for some of its places.
    pub(super) fn gather(&self, places: Range<u64>, spares: &Spares) -> Allocated<Run> {
        let frames = places.map(|place| {
            let place = place - self.places.start;
            let pick = match &self.picks {
                Picks::InOrder => place,
                Picks::Listed(picks) => picks[usize::try_from(place).expect("an index")].into(),
                Picks::Permuted(permutation, first) => permutation.get(first + place),
            };
            let (run, end) = &self.runs[self.runs.partition_point(|(_, end)| *end <= pick)];
            let index = run.len() - usize::try_from(end - pick).expect("within the run");
            (run.frame(index), run.origin(index))
        });
        Run::copied(&frames.collect::<Vec<_>>(), spares)
    }

    fn filled(&self) -> u64 {
        self.runs.last().map_or(0, |(_, end)| *end)
    }

    /// The window for some places in any order, and its records in file order.
    fn sorting(assignment: &Assignment, places: Range<u64>) -> Allocated<(Self, Vec<Range<u64>>)> {
        let count = u32::try_from(places.end - places.start).expect("few records are sorted at once");
        let mut records = memory::vector(assignment.records(places.clone())?.into_iter().zip(0..count))?;
        let picks = if records.is_sorted_by(|a, b| a.0 < b.0) {
            Picks::InOrder
        } else {
            records.sort_unstable();
            let mut picks = Vec::new();
            picks.try_pad(records.len(), 0)?;
            for (pick, same) in (0..).zip(records.chunk_by(|a, b| a.0 == b.0)) {
                same.iter().for_each(|(_, place)| picks[*place as usize] = pick);
            }
            records.dedup_by_key(|(record, _)| *record);
            Picks::Listed(picks)
        };
        let mut ranges = Vec::new();
        let stretches = Stretches::of(records.iter().map(|(record, _)| *record))?;
        stretches.ranges().try_for_each(|range| ranges.try_push(range))?;
        Ok((Self { places, picks, len: records.len() as u64, runs: Vec::new() }, ranges))
    }
}

pub(super) struct Windows {
    catalog: Arc<Catalog>,
    assignment: Arc<Assignment>,
    /// The most records in a window that is not the assignment's own.
    most_records: u64,
    /// The places up to the end of the last window that was planned.
    planned: u64,
    /// The first is being filled. It is handed over when it is full and the one before has been used up.
    waiting: VecDeque<Window>,
    /// What the waiting windows need and no lane has yet.
    spans: VecDeque<Span>,
    pub lanes: Lanes,
    /// The span of each lane.
    reading: VecDeque<Arc<Span>>,
    /// The records that the first lane has given.
    taken: u64,
    next_lane: usize,
    threads: usize,
    pub failure: Option<Error>,
}

impl Windows {
    pub(super) fn new(
        context: &Arc<Context>,
        catalog: Arc<Catalog>,
        assignment: Arc<Assignment>,
        most_records: u64,
    ) -> Self {
        Self {
            threads: context.threads,
            lanes: Lanes::new(Arc::clone(context), context.threads),
            catalog,
            assignment,
            most_records: most_records.clamp(1, budget::MOST_SORTED_RECORDS),
            planned: 0,
            waiting: VecDeque::new(),
            spans: VecDeque::new(),
            reading: VecDeque::new(),
            taken: 0,
            next_lane: 0,
            failure: None,
        }
    }

    /// Whether every span has been read to its end.
    pub(super) fn is_finished(&self) -> bool {
        self.reading.is_empty() && self.spans.is_empty() && self.planned == self.assignment.len()
    }

    pub(super) fn request(&self, caller: Caller) -> Option<Request> {
        let parts = || self.reading.iter().map(|span| (span.shard, span.stored())).collect();
        self.lanes.request(0, caller).map(|request| Request { parts: Some(parts()), ..request })
    }

    /// How far the next window has filled, from 0 to 1.
    pub(super) fn progress(&self) -> f64 {
        self.waiting.front().map_or(1.0, |window| window.filled() as f64 / window.len as f64)
    }

    pub(super) fn pop_full(&mut self) -> Option<Window> {
        self.waiting.front().filter(|window| window.filled() == window.len)?;
        self.waiting.pop_front()
    }

    /// Moves records from the lanes into the next window, and keeps lanes open for what follows.
    pub(super) fn fill(&mut self) {
        while self.failure.is_none() {
            if let Err(shortage) = self.open_lanes() {
                return self.fail(shortage.into());
            }
            let Some((lane, span)) = self.lanes.open.first_mut().zip(self.reading.front().cloned()) else {
                return;
            };
            // A span's end can be taken with no room for more, and must be for the next to get its turn.
            let room = self.waiting.front().map_or(0, |window| window.len - window.filled());
            if room == 0 && lane.has_records() {
                return;
            }
            let error = match lane.take(usize::try_from(room).ok()) {
                None => return,
                Some(Found::Records(run)) => {
                    let (window, count) = (&mut self.waiting[0], run.len() as u64);
                    if let Err(shortage) = window.runs.try_push((run, window.filled() + count)) {
                        return self.fail(shortage.into());
                    }
                    self.taken += count;
                    continue;
                }
                Some(Found::End) if std::mem::take(&mut self.taken) == span.len() => {
                    self.lanes.open.remove(0);
                    self.reading.pop_front();
                    continue;
                }
                Some(Found::End) => span.entry().miscounted("fewer"),
                Some(Found::Fault(damage, _)) => damage.error,
            };
            // A fault in the index file already names that.
            self.fail(if error.path().is_some() { error } else { error.in_file(&span.entry().shard.name) });
        }
    }

    fn fail(&mut self, error: Error) {
        self.failure = Some(error);
        self.lanes.open.clear();
        self.reading.clear();
    }

    fn open_lanes(&mut self) -> Allocated {
        while self.reading.len() < self.most_lanes() {
            while self.planned < self.assignment.len() && self.needs_more_spans() {
                self.plan_window()?;
            }
            let Some(span) = self.spans.pop_front().map(Arc::new) else { break };
            self.reading.push_back(Arc::clone(&span));
            self.lanes.add(self.next_lane, span);
            self.next_lane += 1;
        }
        Ok(())
    }

    /// A remote span is worth opening long before its turn, so that its request is under way.
    fn most_lanes(&self) -> usize {
        let is_remote = self.reading.back().is_some_and(|span| span.access() == &Access::Fetched);
        (2 * self.threads).max(if is_remote { budget::MOST_FETCHED_SPANS } else { 0 })
    }

    /// Whether another window must be planned before the next lane can be opened.
    fn needs_more_spans(&self) -> bool {
        match self.spans.len() {
            0 => self.waiting.len() < budget::MOST_PLANNED_WINDOWS,
            // Without seek points, the last span must take in all that it leads to before it is opened.
            1 => !self.spans[0].entry().is_seekable(),
            _ => false,
        }
    }

    fn plan_window(&mut self) -> Allocated {
        let start = self.planned;
        let (window, records) = match self.assignment.window(start).transpose()? {
            Some(mixed) => {
                let places = start..start + (mixed.wanted.end - mixed.wanted.start);
                let len = mixed.records.iter().map(|range| range.end - range.start).sum();
                let picks = Picks::Permuted(mixed.permutation, mixed.wanted.start);
                (Window { places, picks, len, runs: Vec::new() }, mixed.records)
            }
            // The first batch comes soon. Windows then double, so that more records share each read.
            None => {
                let end = self.assignment.batch_end(start).max(start + start.min(self.most_records));
                Window::sorting(
                    &self.assignment,
                    start..end.min(start + budget::MOST_SORTED_RECORDS).min(self.assignment.len()),
                )?
            }
        };
        let mut spans = Vec::from(std::mem::take(&mut self.spans));
        records.into_iter().try_for_each(|records| Span::add(&mut spans, &self.catalog, records))?;
        (self.spans, self.planned) = (spans.into(), window.places.end);
        self.waiting.push_back(window);
        Ok(())
    }
}
