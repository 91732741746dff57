//! The caller's end of the one read pipeline. It hands out jobs and counts what was delivered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::batch::{Blank, Cut, Job, JobSpec, Jobs, Stepped};
use super::gather::{Gatherer, Gathering};
use super::options::ReadOptions;
use super::order::Order;
use super::piece::Piece;
use super::plan::{Arrival, ReadPlan};
use super::records::Records;
use super::shard::{Context, Keep, Notes, Request, Shard, Supply};
use super::stream::{Bookmark, Cursor, Sequencer};
use crate::error::{Damage, Error, Result};
use crate::framer::{Excerpt, Run};
use crate::pool::{Pool, Ticket, thread_count};

pub(crate) enum Poll {
    /// There are records to take, and their output if there is a step.
    Ready,
    /// Nothing yet. Ask again.
    Pending,
    /// Nothing more can be done until the caller supplies these bytes.
    Hungry(Request),
    /// The caller must answer with [`Pipeline::house`]. Only a step that has large values brings this about.
    Homeless(Homeless),
    /// A fault in this shard. Every record before it has been delivered, and reading can go on.
    Failed(usize, Damage),
    /// A fault after which there is nothing more.
    Aborted(Error),
    End,
}

/// Large values of a later job, which the threads will copy once the caller has made room for them.
pub(crate) struct Homeless(Ticket, Vec<Excerpt>);

impl Homeless {
    pub(crate) fn bytes(&self) -> usize {
        self.1.iter().map(|value| value.len()).sum()
    }
}

pub(crate) struct Pipeline<T: Send + 'static> {
    pool: Pool<ReadPlan<T>>,
    context: Arc<Context>,
    spec: JobSpec<T>,
    /// In a stream, it stands before the current job's remaining pieces.
    delivered: Option<Bookmark>,
    current: VecDeque<Piece>,
    /// The current job's output, and how many of its records have been delivered.
    pub output: Option<T>,
    pub consumed: usize,
    /// Damage that has been skipped, by shard. The caller may drain it.
    pub damage: VecDeque<(usize, Damage)>,
    /// Why the next batch is short, with its shard. It is reported once that batch has been delivered.
    shortage: Option<(usize, Damage)>,
    /// The records that the last error has cost. They are passed only when the caller goes on.
    lost: Option<usize>,
}

impl<T: Send + 'static> Pipeline<T> {
    /// Starts at `cursor`, or else at the beginning. Nothing is read until the first poll.
    pub(crate) fn streaming(
        shards: Vec<Shard>,
        options: &ReadOptions,
        keep: Keep,
        spec: JobSpec<T>,
        cursor: Option<Cursor>,
    ) -> Result<Self> {
        let threads = thread_count(options.threads);
        let width = options.interleave.get().max(if options.ordered { 1 } else { threads });
        let bookmark = Bookmark::new(shards.len(), width, &options.byte_offsets, cursor)?;
        let context = Context::new(options, threads, width.min(shards.len()), keep);
        let sequencer = Sequencer::new(Arc::clone(&context), shards, options, bookmark.clone());
        Ok(Self::over(Order::Streamed(sequencer), context, spec, Some(bookmark)))
    }

    /// Gives an assignment's records, for [`Cut::Marked`]. It ends at the first fault in a file.
    pub(crate) fn gathering(gathering: Gathering<'_>, options: &ReadOptions, spec: JobSpec<T>) -> Self {
        let threads = thread_count(options.threads);
        let context = Context::new(options, threads, threads, Keep::Payloads);
        // Samples are cut from records as they are stored, and have nothing to spare.
        if let Some(slim) =
            spec.step.as_ref().filter(|_| gathering.cutter.is_none()).and_then(|step| step.slim())
        {
            context.start_slimming(slim, gathering.assignment.batch_size());
        }
        Self::over(Order::Gathered(Gatherer::new(Arc::clone(&context), gathering)), context, spec, None)
    }

    fn over(order: Order, context: Arc<Context>, spec: JobSpec<T>, delivered: Option<Bookmark>) -> Self {
        let jobs = Jobs::new(spec.clone(), context.chunk_len, context.threads);
        Self {
            pool: Pool::new(ReadPlan::new(order, jobs), context.threads),
            context,
            spec,
            delivered,
            current: VecDeque::new(),
            output: None,
            consumed: 0,
            damage: VecDeque::new(),
            shortage: None,
            lost: None,
        }
    }

    /// Works towards the next records for about `patience` at most. With none, it only looks.
    pub(crate) fn poll(&mut self, patience: Duration) -> Poll {
        self.pass_lost();
        if let Some(poll) = self.settle() {
            return poll;
        }
        if let Some((shard, damage)) = self.shortage.take_if(|_| self.consumed > 0) {
            return Poll::Failed(shard, damage);
        }
        match self.pool.wait(patience, ReadPlan::arrival) {
            Some(Arrival::Job(job, output)) => self.accept(job, output),
            Some(Arrival::Hungry(request)) => Poll::Hungry(request),
            Some(Arrival::Homeless(ticket, values)) => Poll::Homeless(Homeless(ticket, values)),
            Some(Arrival::End) => Poll::End,
            None => Poll::Pending,
        }
    }

    /// Takes the current job's next record.
    #[inline(always)]
    pub(crate) fn pop_record(&mut self) -> Option<&[u8]> {
        if !matches!(self.current.front()?, Piece::Records(Records::Run(run)) if !run.is_empty()) {
            return self.pop_record_slowly();
        }
        match self.current.front_mut()? {
            Piece::Records(Records::Run(run)) => run.pop(),
            _ => None,
        }
    }

    #[inline(never)]
    fn pop_record_slowly(&mut self) -> Option<&[u8]> {
        while self.current.front()?.records()?.is_empty() {
            self.retire_front();
        }
        match self.current.front_mut()? {
            Piece::Records(records) => records.pop(),
            _ => None,
        }
    }

    /// The current job's remaining records, in the order of each shard.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.current.iter().filter_map(Piece::records).flat_map(Records::runs).filter(|run| !run.is_empty())
    }

    /// Counts up to `most` of the current job's records as delivered, and returns how many.
    pub(crate) fn consume(&mut self, most: usize) -> usize {
        let mut count = 0;
        while count < most
            && let Some(piece) = self.current.front_mut()
        {
            let left = piece.records().map_or(0, Records::len);
            if let Piece::Records(records) = piece
                && left > most - count
            {
                count += records.split_to(most - count).len();
                break;
            }
            count += left;
            self.retire_front();
        }
        self.consumed += count;
        if self.current.is_empty() {
            self.output = None;
        }
        count
    }

    /// Where the caller stands in a stream, however much has been read ahead.
    pub(crate) fn cursor(&self) -> Option<Cursor> {
        self.bookmark().map(|bookmark| bookmark.cursor)
    }

    /// Answers a [`Poll::Hungry`]. No bytes mean the lane's end.
    pub(crate) fn supply(&self, lane: usize, bytes: std::io::Result<Supply>) {
        self.pool.update(|plan| plan.order.supply(lane, bytes));
    }

    /// Answers a [`Poll::Homeless`] with a blank of each length. Values that get none are left to the caller.
    pub(crate) fn house(
        &self,
        Homeless(ticket, values): Homeless,
        blank: impl Fn(usize) -> Option<Box<dyn Blank>>,
    ) {
        let blanks =
            values.into_iter().map_while(|value| blank(value.len()).map(|blank| (value, blank))).collect();
        self.pool.update(|plan| plan.jobs.steps.copy(ticket, blanks));
    }

    /// The stored bytes that lanes have fetched so far.
    pub(crate) fn progress(&self) -> u64 {
        self.pool.update(|plan| plan.order.lanes().map_or(0, |lanes| lanes.progress))
    }

    pub(super) fn take_notes(&self) -> Notes {
        std::mem::take(&mut self.context.notes())
    }

    /// Makes jobs of another spec from the next undelivered record on.
    ///
    /// Batches of a given size may have their records slimmed for their step. So after such a spec, any other
    /// may only count records.
    pub(crate) fn set_spec(&mut self, spec: &JobSpec<T>) {
        if !self.spec.is(spec) {
            self.pass_lost();
            if let (Cut::Batch { size, .. }, Some(slim)) =
                (spec.cut, spec.step.as_ref().and_then(|step| step.slim()))
            {
                self.context.start_slimming(slim, size);
            }
            self.spec = spec.clone();
            self.redo();
        }
    }

    /// Makes the current job again, when its output was taken but could not be delivered.
    pub(crate) fn redo(&mut self) {
        self.shortage = None;
        self.recut(None);
    }

    fn bookmark(&self) -> Option<Bookmark> {
        let mut bookmark = self.delivered.clone()?;
        match self.current.front() {
            Some(piece @ Piece::Records(records)) if records.is_empty() => bookmark.advance(piece),
            Some(Piece::Records(records)) => bookmark.approach(records),
            _ => {}
        }
        Some(bookmark)
    }

    fn pass_lost(&mut self) {
        if let Some(count) = self.lost.take() {
            self.consume(count);
            self.redo();
        }
    }

    /// Gives back all that is undelivered, to be cut again. The first job has at most `first_limit` records, if that is given.
    fn recut(&mut self, first_limit: Option<usize>) {
        if self.current.front().and_then(Piece::records).is_some_and(Records::is_empty) {
            self.retire_front();
        }
        self.delivered = self.bookmark();
        self.output = None;
        let (pieces, spec) = (std::mem::take(&mut self.current), self.spec.clone());
        self.pool.update(|plan| plan.jobs.reset(pieces, spec, first_limit));
    }

    fn accept(&mut self, job: Job, output: Option<Stepped<T>>) -> Poll {
        (self.current, self.consumed) = (job.pieces, 0);
        self.output = match output.transpose() {
            Ok(output) => output,
            Err((index, error)) => return self.reject(index, job.records, error),
        };
        if job.is_dropped {
            self.consume(job.records);
        }
        // The damage inside a batch is known before the batch is handed out.
        for piece in &mut self.current {
            if let Piece::Skipped(shard, damage, _) = piece {
                self.damage.extend(damage.take().map(|damage| (*shard, damage)));
            }
        }
        self.settle().unwrap_or(Poll::Pending)
    }

    /// Deals with a record that the step could not take. Those before it come first, as a job of
    /// their own. Then it is reported, and jobs are cut anew from the record after it.
    ///
    /// A shortage of memory is no fault of that record, unless it was alone. So it is tried again in
    /// the next job, and the caller is told only if that makes a batch short.
    fn reject(&mut self, index: usize, records: usize, error: Error) -> Poll {
        let is_shared_shortage = error.is_out_of_memory() && records > 1;
        let index = if is_shared_shortage { index.clamp(1, records - 1) } else { index };
        if index > 0 && !self.spec.drops_remainder() {
            let is_reported = is_shared_shortage && matches!(self.spec.cut, Cut::Batch { .. });
            self.shortage = is_reported.then(|| self.blame(index, error));
            self.recut(Some(index));
            return Poll::Pending;
        }
        let (shard, damage) = self.blame(index, error);
        (self.lost, self.output) = (Some(index + usize::from(!is_shared_shortage)), None);
        // A cursor saved now stays before a failure that may pass, so a restart loses nothing.
        if !damage.error.may_pass() {
            self.pass_lost();
        }
        Poll::Failed(shard, damage)
    }

    /// Places an error at one of the current job's records.
    fn blame(&self, mut index: usize, error: Error) -> (usize, Damage) {
        let mut all = self.current.iter().filter_map(Piece::records);
        let holder = all.find(|records| index.checked_sub(records.len()).map(|rest| index = rest).is_none());
        let (run, index) = holder.expect("the step named one of its records").locate(index);
        let (origin, length) = (run.origin(index), Some(run.frame_len(index) as u64));
        let error = self.pool.update(|plan| error.in_file(&plan.order.shard(origin.shard).name));
        (origin.shard, Damage { error: error.at(origin.position), length, guessed: false })
    }

    /// Passes whatever lies before the current job's next record or fault. `None` if the job is over.
    fn settle(&mut self) -> Option<Poll> {
        while self.current.front()?.records().is_none_or(Records::is_empty) {
            match self.current.pop_front()? {
                Piece::Failed(shard, damage) => {
                    self.current.push_front(Piece::ShardEnd(shard));
                    // A cursor saved now stays at a failure that may pass, so a restart loses nothing.
                    if !damage.error.may_pass() {
                        self.retire_front();
                    }
                    return Some(Poll::Failed(shard, damage));
                }
                Piece::Aborted(error) => return Some(Poll::Aborted(error)),
                piece => self.retire(piece),
            }
        }
        Some(Poll::Ready)
    }

    fn retire_front(&mut self) {
        if let Some(piece) = self.current.pop_front() {
            self.retire(piece);
        }
    }

    fn retire(&mut self, piece: Piece) {
        if let Some(bookmark) = &mut self.delivered {
            bookmark.advance(&piece);
        }
        if let Piece::Skipped(shard, Some(damage), _) = piece {
            self.damage.push_back((shard, damage));
        }
    }
}
