//! Cuts records into steps, in each of which every rank gets a batch.

use std::ops::Range;

use crate::error::{Counted, Error, Result};

/// Only the last two steps can be short: the last, and the one that it borrows from to reach every rank.
/// If the records are too few for that, nothing is borrowed, and some batches of the last step are empty.
#[derive(Clone, Copy)]
pub(crate) struct Batching {
    pub count: u64,
    /// The records in all steps together.
    pub(super) records: u64,
    ranks: u64,
    /// The records in a full step.
    full: u64,
}

impl Batching {
    pub(crate) fn new(records: u64, ranks: u64, batch_size: u64, drop_remainder: bool) -> Self {
        let full = ranks.saturating_mul(batch_size);
        let count = if drop_remainder { records / full } else { records.div_ceil(full) };
        Self { count, records: records.min(count.saturating_mul(full)), ranks, full }
    }

    /// Refuses empty batches, unless they will be padded.
    pub(crate) fn checked(self, is_padded: bool) -> Result<Self> {
        if is_padded || !self.has_empty_batches() {
            return Ok(self);
        }
        let (Self { records, ranks, .. }, batch_size) = (self, self.batch_size());
        Err(Error::invalid(format!(
            "{} cannot give {ranks} ranks the same number of batches with \
             batch_size={batch_size} and none empty",
            Counted(records, "record")
        ))
        .with_hint("use fewer ranks, or pass pad_remainder=True or drop_remainder=True"))
    }

    fn has_empty_batches(&self) -> bool {
        self.count.saturating_mul(self.ranks) > self.records
    }

    pub(super) fn batch_size(&self) -> u64 {
        self.full / self.ranks
    }

    /// The records in the steps before `step`.
    pub(super) fn start(&self, step: u64) -> u64 {
        let kept_back = if self.has_empty_batches() { 0 } else { (self.count - step) * self.ranks };
        step.saturating_mul(self.full).min(self.records - kept_back)
    }

    /// Where a rank's batch lies among all the records.
    pub(super) fn batch(&self, step: u64, rank: u64) -> Range<u64> {
        let (start, len) = (self.start(step), self.start(step + 1) - self.start(step));
        let before = |rank: u64| start + len / self.ranks * rank + rank.min(len % self.ranks);
        before(rank)..before(rank + 1)
    }

    /// Whether a rank that is at `step` has an empty batch to come.
    pub(super) fn ends_empty(&self, step: u64, rank: u64) -> bool {
        step < self.count && self.batch(self.count - 1, rank).is_empty()
    }

    /// The records that a rank has had before `step`.
    pub(super) fn had(&self, step: u64, rank: u64) -> u64 {
        let whole = step.min(self.count.saturating_sub(2));
        let short = (whole..step).map(|step| self.batch(step, rank)).map(|batch| batch.end - batch.start);
        whole * self.batch_size() + short.sum::<u64>()
    }

    /// The step in which a rank gets the record that follows `had` others.
    pub(super) fn step_of(&self, had: u64, rank: u64) -> u64 {
        let last = self.count - 1;
        if had >= self.had(last, rank) { last } else { had / self.batch_size() }
    }

    /// The records in every `workers`th step from step `worker` on. There must be at least two workers.
    pub(super) fn worker_records(&self, worker: u64, workers: u64) -> u64 {
        let Some(later) = self.count.checked_sub(worker + 1) else { return 0 };
        let last = worker + later / workers * workers;
        later / workers * self.full + self.start(last + 1) - self.start(last)
    }

    /// Where one of those records lies among all.
    pub(super) fn worker_place(&self, worker: u64, workers: u64, place: u64) -> u64 {
        self.start(worker + place / self.full * workers) + place % self.full
    }
}
