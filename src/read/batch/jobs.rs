//! Cuts the ordered stream into jobs, and keeps each with its step's output until it is delivered.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::Error;
use crate::framer::Run;
use crate::pool::{InOrder, Ticket};
use crate::read::piece::{Next, Piece};

use crate::memory::budget;

/// What a job's records become. It runs on the pool, soon after they were verified.
pub(crate) trait Step<T>: Send + Sync {
    fn run(&self, runs: Vec<Run>) -> Stepped<T>;

    /// The memory that an output holds beyond its records.
    fn weight(&self, _output: &T) -> usize {
        0
    }

    /// The output that even an empty record gives, in bytes.
    fn least_record_weight(&self) -> usize {
        0
    }
}

/// An output, or the index in the job of the first record that has none, and why.
pub(crate) type Stepped<T> = Result<T, (usize, Error)>;

/// Where jobs end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    /// After whatever is ready. Anything but records comes only at a job's start.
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
                Some((budget::WAITING_JOBS / least_weight.max(1)).max(1))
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

pub(crate) struct StepTask<T> {
    pub step: Arc<dyn Step<T>>,
    pub runs: Vec<Run>,
    pub ticket: Ticket,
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
    /// Each with its weight.
    outputs: InOrder<(Option<Stepped<T>>, usize)>,
    output_weight: usize,
    tasks: VecDeque<StepTask<T>>,
    chunk_len: usize,
    threads: usize,
}

impl<T> Jobs<T> {
    pub(crate) fn new(spec: JobSpec<T>, chunk_len: usize, threads: usize) -> Self {
        Self {
            most_records: spec.most_records(),
            has_all_pieces: false,
            spec,
            returned: VecDeque::new(),
            open: Job::default(),
            sealed: VecDeque::new(),
            sealed_weight: 0,
            outputs: InOrder::default(),
            output_weight: 0,
            tasks: VecDeque::new(),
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
                Next::NotYet if is_loose => return self.seal(),
                Next::NotYet => return,
                Next::Finished => {
                    self.has_all_pieces = true;
                    return self.seal();
                }
            };
            let has_failed = matches!(piece, Piece::Failed(..) | Piece::Aborted(_));
            if self.open.records > 0 && (has_failed || (is_loose && piece.run().is_none())) {
                self.seal();
            }
            let is_last = has_failed || matches!(piece, Piece::BatchEnd);
            self.open.records += piece.run().map_or(0, Run::len);
            self.open.bytes += piece.run().map_or(0, Run::framed_len);
            self.open.weight += size_of::<Piece>() + piece.run().map_or(0, Run::weight);
            self.open.pieces.push_back(piece);
            if is_last || self.is_open_job_full() {
                self.seal();
            }
        }
    }

    /// Tasks start in order, so none that is held back here comes before an output that is waiting.
    pub(crate) fn next_task(&mut self) -> Option<StepTask<T>> {
        if self.output_weight < budget::WAITING_JOBS { self.tasks.pop_front() } else { None }
    }

    pub(crate) fn finish(&mut self, ticket: Ticket, output: Stepped<T>) {
        if self.outputs.is_valid(ticket) {
            let weight = self.spec.step.as_ref().zip(output.as_ref().ok());
            let weight = weight.map_or(0, |(step, output)| step.weight(output));
            self.output_weight += weight;
            self.outputs.put(ticket, (Some(output), weight));
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.has_all_pieces && self.sealed.is_empty() && self.returned.is_empty()
    }

    /// The oldest job, once its step has run.
    pub(crate) fn pop(&mut self) -> Option<(Job, Option<Stepped<T>>)> {
        let (output, weight) = self.outputs.pop()?;
        self.output_weight -= weight;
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
        (self.spec, self.sealed_weight, self.output_weight) = (spec, 0, 0);
        self.outputs.clear();
        self.tasks.clear();
        undelivered
            .extend(self.sealed.drain(..).chain([std::mem::take(&mut self.open)]).flat_map(|job| job.pieces));
        undelivered.append(&mut self.returned);
        self.returned = undelivered;
    }

    /// The part of a piece that fits the open job. The rest comes next.
    fn trim(&mut self, mut piece: Piece, room: Option<usize>) -> Piece {
        let Piece::Records(run) = &mut piece else { return piece };
        let mut count = run.len().min(room.unwrap_or(run.len()));
        if let Cut::Bytes(bytes) = self.spec.cut {
            count = count.min(run.count_to_reach(bytes - self.open.bytes));
        }
        if count == run.len() {
            return piece;
        }
        let first = run.split_to(count);
        self.returned.push_front(piece);
        Piece::Records(first)
    }

    fn is_open_job_full(&self) -> bool {
        self.most_records == Some(self.open.records)
            || match self.spec.cut {
                Cut::Loose => self.open.weight >= self.chunk_len,
                // A pipe that trickles can fill a whole buffer with one record.
                Cut::Bytes(bytes) => self.open.bytes >= bytes || self.open.weight >= budget::WAITING_JOBS,
                Cut::Batch { .. } | Cut::Marked => false,
            }
    }

    fn has_room(&self) -> bool {
        let (count, weight) = (self.sealed.len(), self.sealed_weight);
        let (most_jobs, most_weight) = match self.threads {
            1 => (budget::MOST_WAITING_JOBS, self.chunk_len),
            threads if count < 2 * threads => (2 * threads, budget::WAITING_JOBS),
            threads => (budget::MOST_WAITING_JOBS, budget::WAITING_JOBS.min(2 * threads * self.chunk_len)),
        };
        count < most_jobs && weight < most_weight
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
        let ticket = self.outputs.ticket();
        match &self.spec.step {
            Some(step) if job.records > 0 && !job.is_dropped => {
                let runs = job.pieces.iter().filter_map(Piece::run).cloned().collect();
                self.tasks.push_back(StepTask { step: Arc::clone(step), runs, ticket });
            }
            _ => self.outputs.put(ticket, (None, 0)),
        }
        if job.records > 0 {
            self.most_records = self.spec.most_records();
        }
        self.sealed_weight += job.weight;
        self.sealed.push_back(job);
    }
}
