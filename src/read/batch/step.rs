//! What a step is, and the tasks that run one outside the pool's lock.

use std::sync::Arc;

use super::copies::{Copied, CopyTask};
use crate::error::Error;
use crate::framer::{Excerpt, Run};
use crate::memory::{Allocated, NoMemory, TryVec};
use crate::pool::Ticket;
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

    /// What is left to do on an output that [`Step::run`] has given, if it is not complete yet.
    fn chores(&self, _output: &T) -> Option<Arc<dyn Chores>> {
        None
    }

    /// Completes an output whose chores are all done and dropped.
    fn after_chores(&self, _output: T) -> Stepped<T> {
        unreachable!("the step has no chores")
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

/// Work on one output that any threads can share. A chore concerns no earlier record than the one before it.
pub(crate) trait Chores: Send + Sync {
    /// At least one.
    fn count(&self) -> usize;
    fn run(&self, number: usize) -> Stepped<()>;
}

/// An output, or the index in the job of the first record that has none, and why.
pub(crate) type Stepped<T> = Result<T, (usize, Error)>;

/// No one record is at fault for a shortage, so half of them are tried next.
pub(super) fn halve(rows: usize) -> impl Fn(NoMemory) -> (usize, Error) {
    move |shortage| (rows / 2, shortage.into())
}

pub(crate) struct StepTask<T> {
    pub(super) step: Arc<dyn Step<T>>,
    pub(super) ticket: Ticket,
    pub(super) work: Work<T>,
    pub(super) finds_large_values: bool,
}

pub(super) enum Work<T> {
    Whole(Vec<Records>),
    /// From this record of the job on.
    Part(usize, Vec<Records>),
    /// The parts' outputs, and the job's number of records.
    Join(Vec<T>, usize),
    Chore(usize, Arc<dyn Chores>),
    AfterChores(T),
    Copy(CopyTask),
}

pub(crate) struct StepDone<T>(pub(super) Ticket, pub(super) Outcome<T>);

pub(super) enum Outcome<T> {
    /// With its weight and its large values.
    Output(Stepped<T>, usize, Vec<Excerpt>),
    /// With its weight.
    Begun(T, usize, Arc<dyn Chores>),
    Part(usize, Stepped<T>),
    Chore(usize, Stepped<()>),
    Copied(Vec<Copied>),
}

impl<T> StepTask<T> {
    pub(crate) fn run(self) -> StepDone<T> {
        let Self { step, ticket, work, finds_large_values } = self;
        let run = |all: Vec<Records>| {
            let (rows, mut runs) = (all.iter().map(Records::len).sum::<usize>(), Vec::new());
            let listed =
                all.into_iter().flat_map(Records::into_ordered).try_for_each(|run| runs.try_push(run));
            listed.map_err(halve(rows)).and_then(|()| step.run(runs))
        };
        let output = match work {
            Work::Whole(records) => run(records),
            Work::Join(parts, rows) => step.join(parts).map_err(halve(rows)),
            Work::Part(first, records) => return StepDone(ticket, Outcome::Part(first, run(records))),
            Work::Chore(number, chores) => {
                return StepDone(ticket, Outcome::Chore(number, chores.run(number)));
            }
            Work::AfterChores(output) => step.after_chores(output),
            Work::Copy(task) => return StepDone(ticket, Outcome::Copied(task.run())),
        };
        let weight = output.as_ref().map_or(0, |output| step.weight(output));
        let output = match output.map(|output| (step.chores(&output), output)) {
            Ok((Some(chores), output)) => return StepDone(ticket, Outcome::Begun(output, weight, chores)),
            output => output.map(|(_, output)| output),
        };
        let large =
            output.as_ref().ok().filter(|_| finds_large_values).map(|output| step.large_values(output));
        StepDone(ticket, Outcome::Output(output, weight, large.unwrap_or_default()))
    }
}
