//! Decides which records each window holds, and which spans read them. It runs outside the pool's lock.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::cutter::Cutter;
use super::span::Span;
use super::window::{Picks, Window};
use crate::memory::{self, Allocated, NoMemory, TryVec, budget};
use crate::sample::Recipe;
use crate::shuffle::{Assignment, MixedWindow, Stretches};

/// A window may pass its size by a quarter and by this much, since that is cheaper than to read twice.
const LEEWAY: u64 = 4 << 20;
/// The memory that a record takes while it is sorted into file order.
const SORTING_WEIGHT: u64 = 32;

pub(super) struct Planner {
    catalog: Arc<Catalog>,
    assignment: Arc<Assignment>,
    /// If there is one, the assignment's numbers are those of its samples.
    cutter: Option<Arc<Cutter>>,
    window_bytes: u64,
    /// The most records in a window that is not the assignment's own.
    most_records: u64,
    /// The places up to the end of the last window.
    planned: u64,
    /// Without seek points, the last span must take in all that it leads to before it is opened.
    growing: Option<Span>,
}

impl Planner {
    pub(super) fn new(
        catalog: Arc<Catalog>,
        assignment: Arc<Assignment>,
        cutter: Option<Arc<Cutter>>,
        window_bytes: u64,
        record_len: u64,
    ) -> Self {
        let most_records = (window_bytes / record_len).clamp(1, budget::MOST_SORTED_RECORDS);
        Self { catalog, assignment, cutter, window_bytes, most_records, planned: 0, growing: None }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.planned == self.assignment.len()
    }

    /// Whether the windows so far need a span that only further planning can complete.
    pub(super) fn holds_a_span(&self) -> bool {
        self.growing.is_some()
    }

    /// The next window, and the spans that are complete with it.
    pub(super) fn plan(&mut self) -> Allocated<(Window, Vec<Span>)> {
        let (window, records) = match (self.assignment.window(self.planned).transpose()?, &self.cutter) {
            (Some(mixed), None) => self.mixed(mixed)?,
            (None, None) => self.listed()?,
            (Some(mixed), Some(cutter)) => self.mixed_samples(&*cutter.recipe, mixed)?,
            (None, Some(cutter)) => self.listed_samples(&*cutter.recipe)?,
        };
        let mut spans = Vec::from_iter(self.growing.take());
        records.into_iter().try_for_each(|records| Span::add(&mut spans, &self.catalog, records))?;
        self.planned = window.places.end;
        let has_more = !self.is_finished();
        self.growing = spans.pop_if(|span| has_more && !span.entry().is_seekable());
        Ok((window, spans))
    }

    fn most_bytes(&self) -> u64 {
        self.window_bytes.saturating_add(self.window_bytes / 4 + LEEWAY)
    }

    /// The order goes by each shard's mean record size, so a window can turn out far too large. Its
    /// places are then served a part at a time, and each part reads just its own records.
    fn mixed(&self, mixed: MixedWindow) -> Allocated<(Window, Vec<Range<u64>>)> {
        let MixedWindow { records, permutation, wanted } = mixed;
        if records.iter().map(|range| self.catalog.framed_len(range.clone())).sum::<u64>()
            <= self.most_bytes()
        {
            let places = self.planned..self.planned + (wanted.end - wanted.start);
            let len = records.iter().map(|range| range.end - range.start).sum();
            return Ok((Window::new(places, Picks::Permuted(permutation, wanted.start), len), records));
        }
        let records = Stretches::joining(records)?;
        self.sorted(wanted.map(|index| records.get(permutation.get(index))), 1)
    }

    /// The first batch comes soon. Windows then double, so that more records share each read.
    fn listed(&self) -> Allocated<(Window, Vec<Range<u64>>)> {
        let (start, batch_end) = (self.planned, self.assignment.batch_end(self.planned));
        let end = batch_end.max(start + start.min(self.most_records));
        let end = end.min(start + budget::MOST_SORTED_RECORDS).min(self.assignment.len());
        self.sorted(self.assignment.records(start..end)?.into_iter(), batch_end - start)
    }

    /// The window for as many of `wanted` as fit, and at least `fewest`, with its records in file order.
    fn sorted(&self, wanted: impl Iterator<Item = u64>, fewest: u64) -> Allocated<(Window, Vec<Range<u64>>)> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        for (record, place) in wanted.zip(0..u32::MAX) {
            bytes += self.catalog.framed_len(record..record + 1).max(SORTING_WEIGHT);
            if bytes > self.most_bytes() && u64::from(place) >= fewest {
                break;
            }
            records.try_push((record, place))?;
        }
        let places = self.planned..self.planned + records.len() as u64;
        let picks = if records.is_sorted_by(|a, b| a.0 < b.0) {
            Picks::InOrder
        } else {
            records.sort_unstable();
            let mut picks = memory::vector(records.iter().map(|_| 0))?;
            for (pick, same) in (0..).zip(records.chunk_by(|a, b| a.0 == b.0)) {
                same.iter().for_each(|(_, place)| picks[*place as usize] = pick);
            }
            records.dedup_by_key(|(record, _)| *record);
            Picks::Listed(picks)
        };
        let mut ranges = Vec::new();
        let stretches = Stretches::of(records.iter().map(|(record, _)| *record))?;
        stretches.ranges().try_for_each(|range| ranges.try_push(range))?;
        Ok((Window::new(places, picks, records.len() as u64), ranges))
    }

    fn mixed_samples(&self, recipe: &dyn Recipe, mixed: MixedWindow) -> Allocated<(Window, Vec<Range<u64>>)> {
        let mut needed = Needed::default();
        for mut samples in mixed.records {
            while !samples.is_empty() {
                needed.add(recipe, &self.catalog, samples.start)?;
                samples.start = recipe.end_of_alike(samples.start);
            }
        }
        self.holding(needed, mixed.wanted.end - mixed.wanted.start)
    }

    /// As [`Planner::listed`]. A window ends with a bundle if it can, so that no record is read twice.
    fn listed_samples(&self, recipe: &dyn Recipe) -> Allocated<(Window, Vec<Range<u64>>)> {
        let (start, mut needed, mut bundle) = (self.planned, Needed::default(), None);
        let enough = self.assignment.batch_end(start).max(2 * start);
        let (mut place, end) = (start, self.assignment.len().min(start + budget::MOST_SORTED_RECORDS));
        while place < end {
            for sample in self.assignment.records(place..end.min(place + 1024))? {
                let is_new = bundle.replace(recipe.bundle_of(sample)) != bundle;
                let is_full = needed.bytes >= self.window_bytes || place >= enough;
                if place > start && ((is_new && is_full) || needed.is_overfull(self.most_bytes())) {
                    return self.holding(needed, place - start);
                }
                needed.add(recipe, &self.catalog, sample)?;
                place += 1;
            }
        }
        self.holding(needed, place - start)
    }

    /// The window for the next `count` places, whose samples need these records.
    fn holding(&self, needed: Needed, count: u64) -> Allocated<(Window, Vec<Range<u64>>)> {
        // A shard without seek points can be read on from one window to the next only if it comes last
        // in the one and first in the other.
        let shard = |record: u64| self.catalog.locate(record).0;
        let (first, last) = (needed.first.map(shard), needed.last.map(shard));
        let mut records = memory::vector(needed.records.into_iter())?;
        records.sort_unstable();
        for (wanted, is_first) in [(last, false), (first, true)] {
            if let Some(at) = records.iter().position(|record| Some(shard(*record)) == wanted) {
                let end = at + records[at..].partition_point(|record| Some(shard(*record)) == wanted);
                if is_first { records[..end].rotate_left(at) } else { records[at..].rotate_left(end - at) }
            }
        }
        let (mut ranges, mut picks, mut len) = (Vec::new(), Vec::new(), 0);
        for range in Stretches::of(records)?.ranges() {
            picks.try_push((range.start, len))?;
            len += range.end - range.start;
            ranges.try_push(range)?;
        }
        picks.sort_unstable();
        Ok((Window::new(self.planned..self.planned + count, Picks::ByRecord(picks), len), ranges))
    }
}

/// The records that some samples draw on.
#[derive(Default)]
struct Needed {
    records: HashSet<u64>,
    bytes: u64,
    /// The first record of the first sample, and of the last.
    first: Option<u64>,
    last: Option<u64>,
    pieces: Vec<crate::sample::Piece>,
}

impl Needed {
    fn add(&mut self, recipe: &dyn Recipe, catalog: &Catalog, sample: u64) -> Allocated {
        let record = recipe.first_record(sample);
        (self.first, self.last) = (self.first.or(Some(record)), Some(record));
        self.pieces.clear();
        recipe.pieces(sample, &mut self.pieces)?;
        let others = self.pieces.chunk_by(|a, b| a.record == b.record).skip(1).map(|pieces| pieces[0].record);
        for record in [record].into_iter().chain(others) {
            self.records.try_reserve(1).map_err(|_| NoMemory)?;
            if self.records.insert(record) {
                self.bytes += catalog.framed_len(record..record + 1).max(SORTING_WEIGHT);
            }
        }
        Ok(())
    }

    /// One record is never too much, since its samples cannot do with less.
    fn is_overfull(&self, most_bytes: u64) -> bool {
        self.bytes > most_bytes && self.first != self.last && self.records.len() > 1
    }
}
