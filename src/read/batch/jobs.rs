//! Cuts the ordered stream into jobs, and keeps each with its step's output until it is delivered.

use std::collections::VecDeque;
use std::sync::Arc;

use super::step::{Step, StepTask, Stepped};
use super::steps::Steps;
use crate::memory::budget::{self, Budget};
use crate::read::piece::{Next, Piece};
use crate::read::records::Records;

/// How many steps may run before any has shown that it succeeds, and how large its output is.
const FIRST_STEPS: usize = 4;
/// The least that a part of a job has.
const PART_RECORDS: usize = 64;

/// Where jobs end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    /// After whatever is ready. Anything but records comes only at a job's start. So a job lies within one
    /// file if the files are read one after another, but not if they are unordered or interleaved.
    Loose,
    /// After this many records, across files. A job before an error or the end is shorter.
    Batch { size: usize, drop_remainder: bool },
    /// After the record that reaches this many bytes, across files, or before an error or the end.
    Bytes(usize),
    /// Where the order itself ends a batch. A job that an error cuts short is left out.
    Marked,
}

/// How jobs are made.
pub(crate) struct JobSpec<T> {
    pub cut: Cut,
    pub step: Option<Arc<dyn Step<T>>>,
}

impl<T> JobSpec<T> {
    /// Records as they are.
    pub(crate) const RAW: Self = Self { cut: Cut::Loose, step: None };

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.cut == other.cut
            && self.step.as_ref().map(Arc::as_ptr).map(<*const _>::addr)
                == other.step.as_ref().map(Arc::as_ptr).map(<*const _>::addr)
    }

    pub(crate) fn drops_remainder(&self) -> bool {
        matches!(self.cut, Cut::Batch { drop_remainder: true, .. } | Cut::Marked)
    }

    fn most_records(&self) -> Option<usize> {
        match self.cut {
            Cut::Batch { size, .. } => Some(size),
            Cut::Marked => None,
            Cut::Loose | Cut::Bytes(_) => {
                let least_weight = self.step.as_ref().map_or(0, |step| step.least_record_weight());
                Some((budget::LARGEST_JOB / least_weight.max(1)).max(1))
            }
        }
    }
}

impl<T> Clone for JobSpec<T> {
    fn clone(&self) -> Self {
        Self { cut: self.cut, step: self.step.clone() }
    }
}

#[derive(Default)]
pub(crate) struct Job {
    pub pieces: VecDeque<Piece>,
    pub records: usize,
    /// Whether it is a short batch that the caller does not want.
    pub is_dropped: bool,
    bytes: usize,
    weight: usize,
}

pub(crate) struct Jobs<T> {
    spec: JobSpec<T>,
    /// The most records in the open job, if there is such a limit.
    most_records: Option<usize>,
    has_all_pieces: bool,
    /// Pieces that were taken and given back. They come first.
    returned: VecDeque<Piece>,
    open: Job,
    sealed: VecDeque<Job>,
    sealed_weight: usize,
    pub steps: Steps<T>,
    budget: usize,
    chunk_len: usize,
    threads: usize,
}

impl<T> Jobs<T> {
    pub(crate) fn new(spec: JobSpec<T>, chunk_len: usize, threads: usize) -> Self {
        Self {
            most_records: spec.most_records(),
            has_all_pieces: false,
            steps: Steps::new(spec.step.clone(), threads, FIRST_STEPS),
            spec,
            returned: VecDeque::new(),
            open: Job::default(),
            sealed: VecDeque::new(),
            sealed_weight: 0,
            budget: Budget::for_threads(threads).jobs(),
            chunk_len,
            threads,
        }
    }

    /// Takes in what an order has ready, as far as there is room. It is told the most records that fit.
    pub(crate) fn fill(&mut self, mut next_piece: impl FnMut(Option<usize>) -> Next) {
        let is_loose = self.spec.cut == Cut::Loose;
        while self.has_room() {
            let room = self.most_records.map(|most| most - self.open.records);
            let piece = match self.returned.pop_front().map_or_else(|| next_piece(room), Next::Piece) {
                Next::Piece(piece) => self.trim(piece, room),
                // While the caller has a job to take, one that needs no step may as well grow.
                Next::NotYet if is_loose && (self.spec.step.is_some() || self.sealed.is_empty()) => {
                    return self.seal();
                }
                Next::NotYet => return,
                Next::Finished => {
                    self.has_all_pieces = true;
                    return self.seal();
                }
            };
            let has_failed = matches!(piece, Piece::Failed(..) | Piece::Aborted(_));
            if self.open.records > 0 && (has_failed || (is_loose && piece.records().is_none())) {
                self.seal();
            }
            let is_last = has_failed || matches!(piece, Piece::BatchEnd);
            self.open.records += piece.records().map_or(0, Records::len);
            self.open.bytes += piece.records().map_or(0, Records::framed_len);
            self.open.weight += size_of::<Piece>() + piece.records().map_or(0, Records::weight);
            self.open.pieces.push_back(piece);
            if is_last || self.is_open_job_full() {
                self.seal();
            }
        }
    }

    pub(crate) fn next_task(&mut self) -> Option<StepTask<T>> {
        self.steps.next_task(self.budget)
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.has_all_pieces && self.sealed.is_empty() && self.returned.is_empty()
    }

    /// The oldest job, once its step has run.
    pub(crate) fn pop(&mut self) -> Option<(Job, Option<Stepped<T>>)> {
        let output = self.steps.pop()?;
        let job = self.sealed.pop_front()?;
        self.sealed_weight -= job.weight;
        Some((job, output))
    }

    /// Undoes every cut, and takes back `undelivered` pieces that came before. Later jobs have `spec`,
    /// and the first of them at most `first_limit` records, if that is given.
    pub(crate) fn reset(
        &mut self,
        mut undelivered: VecDeque<Piece>,
        spec: JobSpec<T>,
        first_limit: Option<usize>,
    ) {
        self.most_records = spec.most_records().into_iter().chain(first_limit).min();
        // The same spec again means that a job has failed, as the next may well do too.
        self.steps.restart(spec.step.clone(), if self.spec.is(&spec) { 1 } else { FIRST_STEPS });
        (self.spec, self.sealed_weight) = (spec, 0);
        undelivered
            .extend(self.sealed.drain(..).chain([std::mem::take(&mut self.open)]).flat_map(|job| job.pieces));
        undelivered.append(&mut self.returned);
        self.returned = undelivered;
    }

    /// The part of a piece that fits the open job. The rest comes next.
    fn trim(&mut self, mut piece: Piece, room: Option<usize>) -> Piece {
        let Piece::Records(records) = &mut piece else { return piece };
        let mut count = records.len().min(room.unwrap_or(records.len()));
        if let Cut::Bytes(bytes) = self.spec.cut {
            count = count.min(records.count_to_reach(bytes - self.open.bytes));
        }
        if count == records.len() {
            return piece;
        }
        let first = records.split_to(count);
        self.returned.push_front(piece);
        Piece::Records(first)
    }

    fn is_open_job_full(&self) -> bool {
        self.most_records == Some(self.open.records)
            || match self.spec.cut {
                Cut::Loose => self.open.weight >= self.chunk_len,
                // A pipe that trickles can fill a whole buffer with one record.
                Cut::Bytes(bytes) => self.open.bytes >= bytes || self.open.weight >= budget::LARGEST_JOB,
                Cut::Batch { .. } | Cut::Marked => false,
            }
    }

    /// Each thread needs a job to work on, and one that waits for the caller. Small ones come in greater numbers.
    fn has_room(&self) -> bool {
        let (count, weight, threads) = (self.sealed.len(), self.sealed_weight, self.threads);
        let is_wanted = match threads {
            1 => count < budget::MOST_WAITING_JOBS && weight < self.chunk_len,
            _ => {
                count < 2 * threads
                    || (count < budget::MOST_WAITING_JOBS && weight < 2 * threads * self.chunk_len)
            }
        };
        // The job that is cut next must fit too, and is likely to be like the others.
        let taken = weight + self.steps.expected(count, weight);
        is_wanted && (count == 0 || taken + taken / count / 2 < self.budget)
    }

    /// A job is run in parts if too few of its size fit the budget to keep the threads busy.
    fn parts_of(&self, job: &Job) -> usize {
        let fitting = self.budget / (job.weight + self.steps.expected(1, job.weight)).max(1);
        if fitting < (self.threads / 4).max(2) { self.threads.min(job.records / PART_RECORDS) } else { 1 }
    }

    fn seal(&mut self) {
        if self.open.pieces.is_empty() {
            return;
        }
        let mut job = std::mem::take(&mut self.open);
        job.is_dropped = match self.spec.cut {
            Cut::Batch { size, drop_remainder } => drop_remainder && job.records < size,
            Cut::Marked => !job.pieces.back().is_some_and(|piece| matches!(piece, Piece::BatchEnd)),
            Cut::Loose | Cut::Bytes(_) => false,
        };
        let rows = if job.is_dropped { 0 } else { job.records };
        self.steps.add(job.pieces.iter().filter_map(Piece::records), rows, job.bytes, self.parts_of(&job));
        if job.records > 0 {
            self.most_records = self.spec.most_records();
        }
        self.sealed_weight += job.weight;
        self.sealed.push_back(job);
    }
}
