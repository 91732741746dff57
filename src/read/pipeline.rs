//! The caller's end of the one read pipeline. It hands out jobs and counts what was delivered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::batch::jobs::{Cut, Job, JobSpec, Jobs, Stepped};
use super::gather::catalog::Catalog;
use super::gather::gatherer::{Gatherer, Gathering};
use super::options::ReadOptions;
use super::order::Feed;
use super::plan::{ReadPlan, Request};
use super::shard::context::{Context, Keep, Notes};
use super::shard::source::Shard;
use super::stream::cursor::{Content, Cursor, Piece};
use super::stream::sequencer::Sequencer;
use crate::error::{Damage, Error, Result};
use crate::frame::Position;
use crate::framer::Run;
use crate::pool::{Pool, thread_count};

pub(crate) enum Poll {
    /// There are records to take, and their output if there is a step.
    Ready,
    /// Nothing yet. Ask again.
    Pending,
    /// Nothing more can be done until the caller supplies these bytes.
    Hungry(Request),
    /// A fault in this shard. Every record before it has been delivered, and reading can go on.
    Failed(usize, Damage),
    End,
}

pub(crate) struct Pipeline<T: Send + 'static> {
    pool: Pool<ReadPlan<T>>,
    context: Arc<Context>,
    /// Where gathered records come from.
    catalog: Option<Arc<Catalog>>,
    starts: Arc<[Position]>,
    spec: JobSpec<T>,
    /// Stands before the current job's remaining pieces.
    delivered: Cursor,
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
    pub(crate) fn new(
        shards: Vec<Shard>,
        options: &ReadOptions,
        spec: JobSpec<T>,
        cursor: Option<Cursor>,
    ) -> Result<Self> {
        Self::keeping(Keep::Payloads, shards, options, spec, cursor)
    }

    pub(super) fn keeping(
        keep: Keep,
        shards: Vec<Shard>,
        options: &ReadOptions,
        spec: JobSpec<T>,
        cursor: Option<Cursor>,
    ) -> Result<Self> {
        let starts: Arc<[Position]> = match options.byte_offsets.len() {
            0 => vec![Position::default(); shards.len()].into(),
            count if count == shards.len() => {
                options.byte_offsets.iter().map(|&offset| Position { record: 0, offset }).collect()
            }
            count => {
                return Err(Error::invalid(format!(
                    "byte_offsets has {count} offsets for {} files",
                    shards.len()
                )));
            }
        };
        let threads = thread_count(options.threads);
        let width = options.interleave.get().max(if options.ordered { 1 } else { threads });
        let cursor = cursor.unwrap_or_else(|| Cursor::start(&starts, width));
        cursor.validate(shards.len(), width)?;
        let context =
            Context::new(keep, options.chunk_len(width.min(shards.len())), threads, shards, options);
        let lookahead = if options.ordered { (threads - 1).min(16) } else { 0 };
        let feed =
            Sequencer::new(Arc::clone(&context), Arc::clone(&starts), cursor.clone(), options, lookahead);
        Ok(Self::over(Box::new(feed), context, spec, threads, starts, cursor))
    }

    /// Gives a share's records, for [`Cut::Breaks`]. It ends at the first fault in
    /// a file, and its cursor means nothing.
    pub(crate) fn gathering(gathering: Gathering, options: &ReadOptions, spec: JobSpec<T>) -> Self {
        let threads = thread_count(options.threads);
        let context = Context::new(Keep::Payloads, options.chunk_len(threads), threads, Vec::new(), options);
        let (catalog, starts) = (Some(Arc::clone(&gathering.catalog)), [Position::default()]);
        let feed = Box::new(Gatherer::new(&context, gathering, threads));
        Self { catalog, ..Self::over(feed, context, spec, threads, starts.into(), Cursor::start(&starts, 1)) }
    }

    fn over(
        feed: Box<dyn Feed>,
        context: Arc<Context>,
        spec: JobSpec<T>,
        threads: usize,
        starts: Arc<[Position]>,
        cursor: Cursor,
    ) -> Self {
        let jobs = Jobs::new(spec.clone(), context.chunk_len, threads);
        Self {
            pool: Pool::new(ReadPlan::new(Arc::clone(&context), feed, jobs, threads), threads),
            context,
            catalog: None,
            starts,
            spec,
            delivered: cursor,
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
        let arrival = self.pool.wait(patience, |plan, stalled| {
            if let Some(request) = plan.feed.is_behind().then(|| plan.request(false)).flatten() {
                return Some(Err(Poll::Hungry(request)));
            }
            let job = plan.jobs.pop();
            plan.cut_jobs();
            match job.or_else(|| plan.jobs.pop()) {
                Some(job) => Some(Ok(job)),
                None if plan.jobs.is_empty() && plan.feed.is_finished() => Some(Err(Poll::End)),
                None => plan.request(stalled).map(|request| Err(Poll::Hungry(request))),
            }
        });
        match arrival {
            Some(Ok((job, output))) => self.accept(job, output),
            Some(Err(poll)) => poll,
            None => Poll::Pending,
        }
    }

    /// Takes the current job's next record.
    #[inline(always)]
    pub(crate) fn pop_record(&mut self) -> Option<&[u8]> {
        while self.current.front()?.run()?.is_empty() {
            self.retire_front();
        }
        match &mut self.current.front_mut()?.content {
            Content::Records(run) => run.pop(),
            _ => None,
        }
    }

    /// The current job's remaining records, by shard.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (usize, &Run)> {
        self.current.iter().filter_map(|piece| Some((piece.shard, piece.run()?)))
    }

    /// Counts up to `most` of the current job's records as delivered, and returns how many.
    pub(crate) fn consume(&mut self, most: usize) -> usize {
        let mut count = 0;
        while count < most
            && let Some(piece) = self.current.front_mut()
        {
            if let Content::Records(run) = &mut piece.content {
                count += run.split_to(run.len().min(most - count)).len();
                if !run.is_empty() {
                    break;
                }
            }
            self.retire_front();
        }
        self.consumed += count;
        if self.current.is_empty() {
            self.output = None;
        }
        count
    }

    /// Where the caller stands, however much has been read ahead.
    pub(crate) fn cursor(&self) -> Cursor {
        let mut cursor = self.delivered.clone();
        match self.current.front().and_then(|piece| Some((piece, piece.run()?))) {
            Some((piece, run)) if run.is_empty() => cursor.advance(piece, &self.starts),
            Some((piece, run)) => cursor.slots[piece.slot].1 = run.position(0),
            None => {}
        }
        cursor
    }

    /// Answers a [`Poll::Hungry`]. No bytes mean the unit's end.
    pub(crate) fn supply(&self, unit: usize, bytes: std::io::Result<Vec<u8>>) {
        self.pool.update(|plan| plan.feed.lane_mut(unit).map(|lane| lane.supply(bytes)));
    }

    /// The stored bytes fetched so far.
    pub(crate) fn progress(&self) -> u64 {
        self.pool.update(|plan| plan.progress)
    }

    pub(super) fn take_notes(&self) -> Notes {
        std::mem::take(&mut self.context.notes())
    }

    /// Makes jobs of another spec from the next undelivered record on.
    pub(crate) fn set_spec(&mut self, spec: &JobSpec<T>) {
        if !self.spec.is(spec) {
            self.pass_lost();
            self.spec = spec.clone();
            self.redo();
        }
    }

    /// Makes the current job again, when its output was taken but could not be delivered.
    pub(crate) fn redo(&mut self) {
        self.shortage = None;
        self.recut(usize::MAX);
    }

    fn pass_lost(&mut self) {
        if let Some(count) = self.lost.take() {
            self.consume(count);
            self.redo();
        }
    }

    /// Gives back all that is undelivered, to be cut again with at most `first_limit` records in the first job.
    fn recut(&mut self, first_limit: usize) {
        if self.current.front().and_then(Piece::run).is_some_and(Run::is_empty) {
            self.retire_front();
        }
        self.delivered = self.cursor();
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
            if let Content::Skipped(damage, _) = &mut piece.content {
                self.damage.extend(damage.take().map(|damage| (piece.shard, damage)));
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
            self.recut(index);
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
        let holder =
            self.runs().find(|(_, run)| index.checked_sub(run.len()).map(|rest| index = rest).is_none());
        let (shard, run) = holder.expect("the step named one of its records");
        let length = Some(run.position(index + 1).offset - run.position(index).offset);
        let error = match &self.catalog {
            Some(catalog) => catalog.blame(run.origin(index, shard), error),
            None => error.at(run.position(index)).in_file(&self.context.shards[shard].name),
        };
        (shard, Damage { error, length, guessed: false })
    }

    /// Passes whatever lies before the current job's next record or fault. `None` if the job is over.
    fn settle(&mut self) -> Option<Poll> {
        loop {
            let piece = self.current.front_mut()?;
            match &piece.content {
                Content::Records(run) if !run.is_empty() => return Some(Poll::Ready),
                Content::Failed(_) => {
                    let shard = piece.shard;
                    let Content::Failed(damage) = std::mem::replace(&mut piece.content, Content::End) else {
                        unreachable!("matched above");
                    };
                    // A cursor saved now stays at a failure that may pass, so a restart loses nothing.
                    if !damage.error.may_pass() {
                        self.retire_front();
                    }
                    return Some(Poll::Failed(shard, damage));
                }
                _ => self.retire_front(),
            }
        }
    }

    fn retire_front(&mut self) {
        let Some(piece) = self.current.pop_front() else { return };
        self.delivered.advance(&piece, &self.starts);
        if let Content::Skipped(Some(damage), _) = piece.content {
            self.damage.push_back((piece.shard, damage));
        }
    }
}
