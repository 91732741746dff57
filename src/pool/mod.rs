//! The only threads in the crate. Readers and writers each own a pool, which runs their [`Plan`].
//!
//! The caller counts as one of the threads and runs tasks while it waits. So one thread means no
//! worker at all, small inputs never start one, and a busy machine switches between fewer threads.

#[cfg(any(test, feature = "simulation"))]
pub(crate) mod simulated;
mod spawning;
mod threaded;

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

pub(crate) use spawning::dismiss_lingerers;
use threaded::Threaded;

/// A state machine that hands out tasks and takes back their results, all under one lock.
///
/// The plan bounds its own memory by handing out nothing while too much is under way, and must
/// always admit the work that the caller waits for. Tasks must be short and must never block on
/// one another.
pub(crate) trait Plan: Send + 'static {
    type Task: Send;
    type Done: Send;
    /// How long a pool that is dropped waits for the running tasks. After that they end by themselves.
    const PATIENCE_AT_END: Duration = Duration::MAX;

    /// The most urgent task. A thread asks right after it finishes one, so work on data that is
    /// still in its cache should come first.
    fn next_task(&mut self) -> Option<Self::Task>;
    /// Runs a task, outside the lock.
    fn run(task: Self::Task) -> Self::Done;
    fn finish(&mut self, done: Self::Done);
    /// Whether there has been enough work to pay for starting threads.
    fn is_worth_threads(&self) -> bool;
    /// Whether it is one of many short plans in a row, so that its threads had better wait for the next.
    fn is_one_of_many(&self) -> bool {
        false
    }
}

/// The thread count for an option that may be unset.
pub(crate) fn thread_count(option: Option<NonZeroUsize>) -> usize {
    option.or_else(|| thread::available_parallelism().ok()).map_or(1, |count| count.get().min(1024))
}

pub(crate) enum Pool<P: Plan> {
    Threaded(Threaded<P>),
    #[cfg(any(test, feature = "simulation"))]
    Simulated(simulated::Simulated<P>),
}

impl<P: Plan> Pool<P> {
    pub(crate) fn new(plan: P, threads: usize) -> Self {
        #[cfg(any(test, feature = "simulation"))]
        if simulated::is_on() {
            return Self::Simulated(simulated::Simulated::new(plan, threads));
        }
        Self::Threaded(Threaded::new(plan, threads))
    }

    /// Changes the plan, and sets the workers to any tasks that result.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut P) -> T) -> T {
        match self {
            Self::Threaded(pool) => pool.update(change),
            #[cfg(any(test, feature = "simulation"))]
            Self::Simulated(pool) => pool.update(change),
        }
    }

    /// Runs tasks until `ready` gives a value, or until `patience` has run out between two tasks.
    ///
    /// `ready` is also told whether the plan has stalled, with no task running and none to run. It
    /// must then give a value.
    pub(crate) fn wait<T>(
        &self,
        patience: Duration,
        ready: impl FnMut(&mut P, bool) -> Option<T>,
    ) -> Option<T> {
        match self {
            Self::Threaded(pool) => pool.wait(patience, ready),
            #[cfg(any(test, feature = "simulation"))]
            Self::Simulated(pool) => pool.wait(patience, ready),
        }
    }
}

/// Puts results that finish in any order back into the order of their tickets.
pub(crate) struct InOrder<T> {
    first: u64,
    slots: VecDeque<Option<T>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self { first: 0, slots: VecDeque::new() }
    }
}

impl<T> InOrder<T> {
    /// Reserves the next place.
    pub(crate) fn ticket(&mut self) -> Ticket {
        self.slots.push_back(None);
        Ticket(self.first + self.slots.len() as u64 - 1)
    }

    /// Fills a place, unless the ticket is from before [`InOrder::clear`].
    pub(crate) fn put(&mut self, ticket: Ticket, value: T) {
        if ticket.0 >= self.first {
            let place = self.place_of(ticket);
            self.slots[place] = Some(value);
        }
    }

    /// How many places come before one that is still reserved.
    pub(crate) fn place_of(&self, ticket: Ticket) -> usize {
        usize::try_from(ticket.0 - self.first).expect("bounded by the queue")
    }

    /// The oldest result, if it has arrived.
    pub(crate) fn front(&self) -> Option<&T> {
        self.slots.front()?.as_ref()
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let value = self.slots.front_mut()?.take()?;
        self.slots.pop_front();
        self.first += 1;
        Some(value)
    }

    /// The places reserved, filled or not.
    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn clear(&mut self) {
        self.first += self.slots.len() as u64;
        self.slots.clear();
    }
}

#[cfg(test)]
mod tests;
