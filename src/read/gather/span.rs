//! A unit that is part of a shard: some of its records, read front to back by one lane.

use std::ops::Range;
use std::sync::Arc;

use super::catalog::{Catalog, CatalogEntry};
use crate::codec::Codec;
use crate::error::Result;
use crate::frame::OVERHEAD;
use crate::framer::{Found, Origin, Run};
use crate::memory::buffer::Spares;
use crate::memory::{self, Allocated, TryVec, budget};
use crate::position::Position;
use crate::read::shard::{Access, Context, Source, Unit};

/// The most unwanted bytes that are cheaper to read than a second read or request is.
const LOCAL_GAP: u64 = 16 << 10;
const REMOTE_GAP: u64 = 256 << 10;

pub(super) struct Span {
    catalog: Arc<Catalog>,
    pub shard: usize,
    /// Record numbers in the shard, of which there is at least one. They ascend, but a range may begin with
    /// the record that the one before it ends with.
    wanted: Vec<Range<u64>>,
}

impl Span {
    /// Adds `records`, numbered through the catalog, to a list of spans.
    pub(super) fn add(spans: &mut Vec<Self>, catalog: &Arc<Catalog>, records: Range<u64>) -> Allocated {
        for (shard, mut records) in catalog.split(records) {
            let entry = &catalog.entries[shard];
            let most = if entry.is_seekable() { budget::SPAN.div_ceil(entry.record_len()) } else { u64::MAX };
            while !records.is_empty() {
                let end = records.end.min(records.start.saturating_add(most));
                let wanted = std::mem::replace(&mut records.start, end)..end;
                match spans.last_mut().filter(|span| span.shard == shard && span.leads_to(wanted.start)) {
                    Some(span) => span.wanted.try_push(wanted)?,
                    None => {
                        memory::check()?;
                        spans.try_push(Self { catalog: Arc::clone(catalog), shard, wanted: vec![wanted] })?;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn entry(&self) -> &CatalogEntry {
        &self.catalog.entries[self.shard]
    }

    /// Where framing begins.
    fn first(&self) -> Position {
        let record = self.wanted[0].start;
        self.entry()
            .offsets()
            .map_or_else(Position::default, |offsets| Position { record, offset: offsets.start(record) })
    }

    /// The stored bytes that it may need.
    pub(super) fn stored(&self) -> Range<u64> {
        let (entry, start, end) = (self.entry(), self.first().offset, self.end_offset());
        match entry.offsets() {
            Some(offsets) if offsets.codec == Codec::None => start..end.unwrap_or(entry.size),
            Some(offsets) => {
                let (first, last) =
                    (offsets.seek_points.before(start), end.and_then(|end| offsets.seek_points.after(end)));
                first.map_or(0, |point| point.stored_offset)
                    ..last.map_or(entry.size, |point| point.stored_offset)
            }
            None => 0..entry.size,
        }
    }

    /// How many records it gives.
    pub(super) fn len(&self) -> u64 {
        self.wanted.iter().map(|range| range.end - range.start).sum()
    }

    /// Appends the wanted records of a run, and returns what ends the span after them, if anything does.
    fn sift_run(&self, run: &Run, out: &mut Vec<Found>) -> Result<Option<Found>> {
        let (entry, first, end) = (self.entry(), run.position(0).record, run.position(run.len()).record);
        let ranges = &self.wanted[self.wanted.partition_point(|range| range.end <= first)..];
        let wanted = ranges.iter().take_while(|range| range.start < end);
        let (mut frames, mut repeats) = (Vec::<(_, Origin)>::new(), Vec::new());
        for record in wanted.flat_map(|range| range.start.max(first)..range.end.min(end)) {
            if frames.last().is_some_and(|(_, last)| last.position.record == record) {
                repeats.try_push(frames.len() - 1)?;
                continue;
            }
            let index = usize::try_from(record - first).expect("the run is in memory");
            let (frame, position) = (run.frame(index), run.position(index));
            entry
                .confirm(frame, (frame.len() - OVERHEAD) as u64, position)
                .map_err(|error| error.at(position))?;
            frames.push((frame, Origin { shard: self.shard, position }));
        }
        if !frames.is_empty() {
            // A few records must not hold on to their whole chunk.
            let kept = if frames.len() == run.len() {
                run.clone()
            } else {
                Run::copied(&frames, &Spares::default())?
            };
            // A repeat is not copied: one run ends with the record, and the next begins with it.
            let (starts, lasts) = ([0].into_iter().chain(repeats.iter().copied()), repeats.iter().copied());
            for (start, last) in starts.zip(lasts.chain([kept.len() - 1])) {
                out.try_push(Found::Records(kept.slice(start..last + 1)))?;
            }
        }
        let ending = match self.runs_to_the_end() {
            true if end > entry.records => Some(Found::fatal(entry.miscounted("more"), None)),
            true => None,
            false => (end >= self.end_record()).then_some(Found::End),
        };
        Ok(ending)
    }

    /// Whether reading on is the cheapest way to a later record.
    fn leads_to(&self, record: u64) -> bool {
        let entry = self.entry();
        let Some(offsets) = entry.offsets().filter(|_| entry.is_seekable()) else {
            return record + 1 >= self.end_record();
        };
        let (end, next) = (offsets.start(self.end_record()), offsets.start(record));
        let landing = if offsets.codec == Codec::None {
            next
        } else {
            offsets.seek_points.before(next).map_or(0, |point| point.offset)
        };
        let gap = if entry.shard.access == Access::Fetched { REMOTE_GAP } else { LOCAL_GAP };
        record + 1 >= self.end_record() && landing <= end + gap && end - self.first().offset < budget::SPAN
    }

    fn end_record(&self) -> u64 {
        self.wanted[self.wanted.len() - 1].end
    }

    /// If so it reads to the file's real end, which shows any records that were not counted.
    fn runs_to_the_end(&self) -> bool {
        self.end_record() == self.entry().records
    }

    fn end_offset(&self) -> Option<u64> {
        self.entry()
            .offsets()
            .filter(|_| !self.runs_to_the_end())
            .map(|offsets| offsets.start(self.end_record()))
    }
}

impl Unit for Span {
    fn start(&self) -> Origin {
        Origin { shard: self.shard, position: self.first() }
    }

    fn access(&self) -> &Access {
        &self.entry().shard.access
    }

    /// The codec that the caller named counts only where no index gives the codec.
    fn open(&self, context: &Context) -> Result<Source> {
        let (entry, start) = (self.entry(), self.first().offset);
        let entrance =
            entry.offsets().map(|offsets| offsets.seek_points.entrance(start)).transpose()?.flatten();
        let codec = entry.offsets().map(|offsets| offsets.codec).or(context.compression);
        let (file, part) = (entry.file()?.cloned(), start..self.end_offset().unwrap_or(u64::MAX));
        Ok(Source::part(file, codec, entrance, part, self.stored(), context.chunk_len))
    }

    fn sifts(&self) -> bool {
        true
    }

    /// Keeps only the wanted records, confirmed against the index, and ends `found` after the last.
    fn sift(&self, found: &mut Vec<Found>) {
        for item in std::mem::take(found) {
            let Found::Records(run) = item else {
                found.push(item);
                continue;
            };
            if let Some(ending) =
                self.sift_run(&run, found).unwrap_or_else(|error| Some(Found::fatal(error, None)))
            {
                return found.push(ending);
            }
        }
    }
}
