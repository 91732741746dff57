//! Runs the step of each job, on several threads if the job is large, and keeps the outputs in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::copies::{self, Blank, Copied, CopyTask};
use crate::error::Error;
use crate::framer::{Excerpt, Run};
use crate::memory::{Allocated, NoMemory, TryVec};
use crate::pool::{InOrder, Ticket};
use crate::read::records::Records;
use crate::read::shard::Slim;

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

    /// What leaves of a record only the parts that this step looks at.
    fn slim(&self) -> Option<Arc<dyn Slim>> {
        None
    }

    /// Whether a job may be run in parts, whose outputs are then joined.
    fn can_join(&self) -> bool {
        false
    }

    fn join(&self, _parts: Vec<T>) -> Allocated<T> {
        unreachable!("the step cannot join")
    }

    /// The large values that the caller would copy out of an output, in that order.
    fn large_values(&self, _output: &T) -> Vec<Excerpt> {
        Vec::new()
    }

    /// An output together with the copies of its large values.
    fn with_copies(&self, _output: T, _copies: Vec<Copied>) -> T {
        unreachable!("the step has no large values")
    }
}

/// An output, or the index in the job of the first record that has none, and why.
pub(crate) type Stepped<T> = Result<T, (usize, Error)>;

/// With fewer threads, the caller's own copy costs less than another trip through memory.
const COPYING_THREADS: usize = 3;

pub(crate) struct StepTask<T> {
    step: Arc<dyn Step<T>>,
    ticket: Ticket,
    work: Work<T>,
    finds_large_values: bool,
}

enum Work<T> {
    Whole(Vec<Records>),
    /// From this record of the job on.
    Part(usize, Vec<Records>),
    /// The parts' outputs, and the job's number of records.
    Join(Vec<T>, usize),
    Copy(usize, CopyTask),
}

pub(crate) struct StepDone<T>(Ticket, Outcome<T>);

enum Outcome<T> {
    /// With its weight and its large values.
    Output(Stepped<T>, usize, Vec<Excerpt>),
    Part(usize, Stepped<T>),
    Copied(usize, Vec<Copied>),
}

impl<T> StepTask<T> {
    pub(crate) fn run(self) -> StepDone<T> {
        let Self { step, ticket, work, finds_large_values } = self;
        let run = |all: Vec<Records>| {
            let (rows, mut runs) = (all.iter().map(Records::len).sum::<usize>(), Vec::new());
            let listed =
                all.into_iter().flat_map(Records::into_ordered).try_for_each(|run| runs.try_push(run));
            listed.map_err(|shortage| (rows / 2, shortage.into())).and_then(|()| step.run(runs))
        };
        let output = match work {
            Work::Whole(records) => run(records),
            Work::Join(parts, rows) => step.join(parts).map_err(|NoMemory| (rows / 2, NoMemory.into())),
            Work::Part(first, records) => return StepDone(ticket, Outcome::Part(first, run(records))),
            Work::Copy(number, task) => return StepDone(ticket, Outcome::Copied(number, task.run())),
        };
        let weight = output.as_ref().map_or(0, |output| step.weight(output));
        let large =
            output.as_ref().ok().filter(|_| finds_large_values).map(|output| step.large_values(output));
        StepDone(ticket, Outcome::Output(output, weight, large.unwrap_or_default()))
    }
}

/// A job whose output is not ready.
struct Unfinished<T> {
    rows: usize,
    /// The memory that is counted for the output. It is `None` until the step starts.
    weight: Option<usize>,
    /// How many parts or copy tasks it waits for.
    awaited: usize,
    parts: BTreeMap<usize, Stepped<T>>,
    output: Option<T>,
    copies: BTreeMap<usize, Vec<Copied>>,
}

pub(crate) struct Steps<T> {
    step: Option<Arc<dyn Step<T>>>,
    threads: usize,
    /// Each with its weight.
    outputs: InOrder<(Option<Stepped<T>>, usize)>,
    unfinished: BTreeMap<Ticket, Unfinished<T>>,
    /// The first tasks of jobs, in order, and the later tasks of jobs that have begun.
    starts: VecDeque<(Ticket, Work<T>)>,
    sequels: VecDeque<(Ticket, Work<T>)>,
    /// The large values for which the caller has yet to make room.
    homeless: VecDeque<(Ticket, Vec<Excerpt>)>,
    /// The memory of the outputs, and what is expected of those under way.
    weight: usize,
    /// The weight of the latest output.
    latest: Option<usize>,
    /// How many more jobs may begin. It grows with each that succeeds, so the work that an error makes
    /// void is never much more than the work that was of use since the last one.
    credit: usize,
    first_failure: Option<Ticket>,
}

impl<T> Steps<T> {
    pub(super) fn new(step: Option<Arc<dyn Step<T>>>, threads: usize, credit: usize) -> Self {
        Self {
            step,
            threads,
            outputs: InOrder::default(),
            unfinished: BTreeMap::new(),
            starts: VecDeque::new(),
            sequels: VecDeque::new(),
            homeless: VecDeque::new(),
            weight: 0,
            latest: None,
            credit,
            first_failure: None,
        }
    }

    /// Forgets every job. The results of their tasks will be dropped.
    pub(super) fn restart(&mut self, step: Option<Arc<dyn Step<T>>>, credit: usize) {
        self.outputs.clear();
        *self = Self { outputs: std::mem::take(&mut self.outputs), ..Self::new(step, self.threads, credit) };
    }

    /// What the outputs of so many jobs are likely to take. Until one is known, that is as much as their records.
    pub(super) fn expected(&self, jobs: usize, records_weight: usize) -> usize {
        self.step.as_ref().map_or(0, |_| self.latest.map_or(records_weight, |latest| jobs * latest))
    }

    /// Takes the next job, to be run in about so many parts if the step allows it.
    pub(super) fn add<'a>(&mut self, records: impl Iterator<Item = &'a Records>, rows: usize, parts: usize) {
        let ticket = self.outputs.ticket();
        let Some(step) = self.step.as_ref().filter(|_| rows > 0) else {
            return self.outputs.put(ticket, (None, 0));
        };
        let (mut records, queued) = (records.cloned().collect::<VecDeque<_>>(), self.starts.len());
        if parts > 1 && step.can_join() {
            let part_len = rows.div_ceil(parts);
            let firsts = (0..rows).step_by(part_len);
            self.starts
                .extend(firsts.map(|first| (ticket, Work::Part(first, take_first(&mut records, part_len)))));
        } else {
            self.starts.push_back((ticket, Work::Whole(records.into())));
        }
        let (awaited, parts, copies) = (self.starts.len() - queued, BTreeMap::new(), BTreeMap::new());
        self.unfinished
            .insert(ticket, Unfinished { rows, weight: None, awaited, parts, output: None, copies });
    }

    /// Jobs begin in order, so none that is held back here comes before an output that is waiting.
    pub(super) fn next_task(&mut self, most_weight: usize) -> Option<StepTask<T>> {
        let (ticket, work) = self.sequels.pop_front().or_else(|| {
            let (ticket, _) = self.starts.front()?;
            let job = self.unfinished.get_mut(ticket).expect("the job has not finished");
            if job.weight.is_none() {
                let is_void = self.first_failure.is_some_and(|failed| failed < *ticket);
                self.credit = self.credit.checked_sub(1).filter(|_| !is_void && self.weight < most_weight)?;
                job.weight = Some(self.latest.unwrap_or(0));
                self.weight += self.latest.unwrap_or(0);
            }
            self.starts.pop_front()
        })?;
        let step = Arc::clone(self.step.as_ref().expect("there is a step"));
        Some(StepTask { step, ticket, work, finds_large_values: self.threads >= COPYING_THREADS })
    }

    pub(crate) fn finish(&mut self, StepDone(ticket, outcome): StepDone<T>) {
        let Some(job) = self.unfinished.get_mut(&ticket) else { return };
        match outcome {
            Outcome::Output(output, weight, large) => {
                let weight =
                    *self.latest.insert(weight + large.iter().map(|value| value.len()).sum::<usize>());
                self.weight = self.weight + weight - job.weight.replace(weight).unwrap_or(0);
                self.credit += if output.is_ok() { 2 } else { 1 };
                match output {
                    Ok(output) if !large.is_empty() => {
                        job.output = Some(output);
                        self.homeless.push_back((ticket, large));
                    }
                    output => self.complete(ticket, output),
                }
            }
            Outcome::Part(first, output) => {
                job.parts.insert(first, output);
                if job.parts.len() == job.awaited {
                    let parts = std::mem::take(&mut job.parts).into_iter();
                    match parts.map(|(first, part)| part.map_err(|(at, error)| (first + at, error))).collect()
                    {
                        Ok(parts) => self.sequels.push_back((ticket, Work::Join(parts, job.rows))),
                        Err(failure) => {
                            self.finish(StepDone(ticket, Outcome::Output(Err(failure), 0, Vec::new())))
                        }
                    }
                }
            }
            Outcome::Copied(number, copied) => {
                job.copies.insert(number, copied);
                if job.copies.len() == job.awaited {
                    let copies = std::mem::take(&mut job.copies).into_values().flatten().collect();
                    let (step, output) = self.step.as_ref().zip(job.output.take()).expect("the step has run");
                    self.complete(ticket, Ok(step.with_copies(output, copies)));
                }
            }
        }
    }

    /// Large values for which the caller must make room, and then call [`Steps::copy`].
    pub(crate) fn take_homeless(&mut self) -> Option<(Ticket, Vec<Excerpt>)> {
        self.homeless.pop_front()
    }

    /// With no blanks, the output goes without copies.
    pub(crate) fn copy(&mut self, ticket: Ticket, blanks: Vec<(Excerpt, Box<dyn Blank>)>) {
        let Some(job) = self.unfinished.get_mut(&ticket) else { return };
        let tasks = copies::tasks(blanks);
        job.awaited = tasks.len();
        self.sequels
            .extend(tasks.into_iter().enumerate().map(|(number, task)| (ticket, Work::Copy(number, task))));
        if let Some(output) = job.output.take_if(|_| job.awaited == 0) {
            self.complete(ticket, Ok(output));
        }
    }

    /// The oldest job's output, once it is ready. A job without a step or without records has none.
    pub(super) fn pop(&mut self) -> Option<Option<Stepped<T>>> {
        let (output, weight) = self.outputs.pop()?;
        self.weight -= weight;
        Some(output)
    }

    fn complete(&mut self, ticket: Ticket, output: Stepped<T>) {
        if output.is_err() {
            self.first_failure = self.first_failure.into_iter().chain([ticket]).min();
        }
        let weight = self.unfinished.remove(&ticket).and_then(|job| job.weight).unwrap_or(0);
        self.outputs.put(ticket, (Some(output), weight));
    }
}

/// Takes up to `count` records off the front.
fn take_first(all: &mut VecDeque<Records>, mut count: usize) -> Vec<Records> {
    let mut first = Vec::new();
    while let Some(records) = all.front_mut().filter(|_| count > 0) {
        let taken = if records.len() > count { Some(records.split_to(count)) } else { all.pop_front() };
        count -= taken.as_ref().map_or(0, Records::len);
        first.extend(taken);
    }
    first
}
