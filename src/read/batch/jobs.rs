//! Cuts the ordered stream into jobs, and keeps each with its step's output until it is delivered.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::Error;
use crate::framer::Run;
use crate::pool::{InOrder, Ticket};
use crate::read::order::Feed;
use crate::read::stream::cursor::{Content, Piece};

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
    /// At the feed's breaks. A job that an error cuts short is left out.
    Breaks,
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
        matches!(self.cut, Cut::Batch { drop_remainder: true, .. } | Cut::Breaks)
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
    /// A lower limit on the next job's records.
    next_limit: usize,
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
            spec,
            next_limit: usize::MAX,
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

    /// Takes in what the feed has ready, as far as there is room.
    pub(crate) fn fill(&mut self, feed: &mut dyn Feed) {
        let is_loose = self.spec.cut == Cut::Loose;
        let least_weight = self.spec.step.as_ref().map_or(0, |step| step.least_record_weight());
        let affordable = (budget::WAITING_JOBS / least_weight.max(1)).max(1);
        while self.has_room() {
            let (most_records, most_bytes, most_weight) = match self.spec.cut {
                Cut::Loose => (affordable, usize::MAX, self.chunk_len),
                Cut::Batch { size, .. } => (size, usize::MAX, usize::MAX),
                // A pipe that trickles can fill a whole buffer with one record.
                Cut::Bytes(bytes) => (affordable, bytes, budget::WAITING_JOBS),
                Cut::Breaks => (usize::MAX, usize::MAX, usize::MAX),
            };
            let limit = most_records.min(self.next_limit);
            let Some(piece) = self.next_piece(feed, limit - self.open.records, most_bytes - self.open.bytes)
            else {
                if is_loose || feed.is_finished() {
                    self.seal();
                }
                return;
            };
            let has_failed = matches!(piece.content, Content::Failed(_));
            let is_break = matches!(piece.content, Content::Break);
            if self.open.records > 0 && (has_failed || (is_loose && piece.run().is_none())) {
                self.seal();
            }
            self.open.records += piece.run().map_or(0, Run::len);
            self.open.bytes += piece.run().map_or(0, Run::framed_len);
            self.open.weight += size_of::<Piece>() + piece.run().map_or(0, Run::weight);
            self.open.pieces.push_back(piece);
            let is_full = self.open.records == limit
                || self.open.bytes >= most_bytes
                || self.open.weight >= most_weight;
            if has_failed || is_break || is_full {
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

    pub(crate) fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.returned.is_empty()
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
    /// and the first of them at most `next_limit` records.
    pub(crate) fn reset(&mut self, mut undelivered: VecDeque<Piece>, spec: JobSpec<T>, next_limit: usize) {
        (self.spec, self.next_limit, self.sealed_weight, self.output_weight) = (spec, next_limit, 0, 0);
        self.outputs.clear();
        self.tasks.clear();
        undelivered
            .extend(self.sealed.drain(..).chain([std::mem::take(&mut self.open)]).flat_map(|job| job.pieces));
        undelivered.append(&mut self.returned);
        self.returned = undelivered;
    }

    /// It has at most `records`, and none that starts beyond `bytes`.
    fn next_piece(&mut self, feed: &mut dyn Feed, records: usize, bytes: usize) -> Option<Piece> {
        let mut piece = self.returned.pop_front().or_else(|| feed.next(records))?;
        if let Content::Records(run) = &mut piece.content
            && let count = run.count_to_reach(bytes).min(records)
            && count < run.len()
        {
            let first = Piece {
                slot: piece.slot,
                shard: piece.shard,
                content: Content::Records(run.split_to(count)),
            };
            self.returned.push_front(piece);
            return Some(first);
        }
        Some(piece)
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
            Cut::Breaks => !job.pieces.back().is_some_and(|piece| matches!(piece.content, Content::Break)),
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
            self.next_limit = usize::MAX;
        }
        self.sealed_weight += job.weight;
        self.sealed.push_back(job);
    }
}
