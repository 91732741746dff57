//! Decides what a reader's threads do next: later stages first, so that data is used while it is in
//! cache and memory stays bounded.

use std::time::Duration;

use super::batch::{Job, Jobs, StepDone, StepTask, Stepped};
use super::order::{Order, OrderDone, OrderTask};
use super::shard::{Caller, Request};
use crate::framer::Excerpt;
use crate::pool::{Plan, Ticket};

/// Starting a thread costs about as much as reading this many bytes.
const THREADS_FROM: u64 = 1 << 20;

pub(super) struct ReadPlan<T> {
    pub order: Order,
    pub jobs: Jobs<T>,
    /// Roughly the bytes that the tasks so far have shown there are to read.
    effort: u64,
}

pub(super) enum ReadTask<T> {
    Order(OrderTask),
    Step(StepTask<T>),
}

pub(super) enum ReadDone<T> {
    Order(OrderDone),
    Step(StepDone<T>),
}

/// What the plan has for the caller.
pub(super) enum Arrival<T> {
    /// With its step's output, if it has one.
    Job(Job, Option<Stepped<T>>),
    Hungry(Request),
    Homeless(Ticket, Vec<Excerpt>),
    End,
}

impl<T> ReadPlan<T> {
    pub(super) fn new(order: Order, jobs: Jobs<T>) -> Self {
        Self { order, jobs, effort: 0 }
    }

    pub(super) fn arrival(&mut self, stalled: bool) -> Option<Arrival<T>> {
        if let Some(request) = self.order.request(Caller::Busy) {
            return Some(Arrival::Hungry(request));
        }
        if let Some((ticket, values)) = self.jobs.steps.take_homeless() {
            return Some(Arrival::Homeless(ticket, values));
        }
        let job = self.jobs.pop();
        self.cut_jobs();
        match job.or_else(|| self.jobs.pop()) {
            Some((job, output)) => Some(Arrival::Job(job, output)),
            None if self.jobs.is_finished() => Some(Arrival::End),
            None if stalled => self.order.request(Caller::Stalled).map(Arrival::Hungry),
            None => self.order.request(Caller::Waiting).map(Arrival::Hungry),
        }
    }

    fn cut_jobs(&mut self) {
        self.jobs.fill(|most| self.order.next_piece(most));
    }
}

impl<T: Send + 'static> Plan for ReadPlan<T> {
    type Task = ReadTask<T>;
    type Done = ReadDone<T>;
    /// A read from a stalled mount may never return, and must not hold up whoever closes the reader.
    const PATIENCE_AT_END: Duration = Duration::from_millis(50);

    fn next_task(&mut self) -> Option<ReadTask<T>> {
        let task = match self.order.lanes().and_then(|lanes| lanes.urgent_task()) {
            Some(task) => OrderTask::Lane(task),
            None => match self.jobs.next_task() {
                Some(task) => return Some(ReadTask::Step(task)),
                None => match self.order.next_task() {
                    Some(task) => task,
                    None => return self.jobs.steps.spare_task().map(ReadTask::Step),
                },
            },
        };
        self.effort = match &task {
            OrderTask::Lane(task) => self.effort.saturating_add(task.effort()),
            OrderTask::Gather(task) => self.effort.max(task.effort),
        };
        Some(ReadTask::Order(task))
    }

    fn run(task: ReadTask<T>) -> ReadDone<T> {
        match task {
            ReadTask::Order(OrderTask::Lane(task)) => ReadDone::Order(OrderDone::Lane(task.run())),
            ReadTask::Order(OrderTask::Gather(task)) => ReadDone::Order(OrderDone::Gather(task.run())),
            ReadTask::Step(task) => ReadDone::Step(task.run()),
        }
    }

    fn finish(&mut self, done: ReadDone<T>) {
        match done {
            ReadDone::Order(done) => {
                self.order.finish(done);
                self.cut_jobs();
            }
            ReadDone::Step(done) => self.jobs.steps.finish(done),
        }
    }

    fn is_worth_threads(&self) -> bool {
        self.effort >= THREADS_FROM || self.jobs.steps.has_shared_chores
    }

    fn is_one_of_many(&self) -> bool {
        match &self.order {
            Order::Streamed(sequencer) => sequencer.is_scan_of_one_file(),
            Order::Gathered(gatherer) => gatherer.is_one_batch(),
        }
    }
}
