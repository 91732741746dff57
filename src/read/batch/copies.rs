//! Copies large values into memory that only the caller can allocate, such as Python's `bytes`.
//!
//! The caller makes the objects and the threads fill them, so the caller's time does not grow with their size.
//! Each thread copies first the values that it has read itself, which gains a fifth where cores share no cache.

use std::any::Any;
use std::collections::VecDeque;

use crate::cpu::Copying;
use crate::framer::Excerpt;
use crate::memory::{ThreadTag, budget};
use crate::pool::Ticket;

/// A value below this size costs less to copy than to hand to another thread.
pub(crate) const LARGE_VALUE: usize = 16 << 10;
/// A task ends with the value that reaches this many bytes.
const TASK_BYTES: usize = 2 * budget::CHUNK;

/// Whether the threads copy the large values of a job whose records take so many bytes.
pub(super) fn is_left_to_threads(bytes: usize, threads: usize) -> bool {
    // With only one other thread, the caller is faster at a job that stays in its cache.
    threads > 2 || (threads == 2 && Copying::for_batch(bytes) == Copying::PastCache)
}

/// How many jobs of this size, from the next to be delivered, get room for copies. More would only take memory.
pub(super) fn most_jobs(bytes: usize, threads: usize) -> usize {
    threads * TASK_BYTES.div_ceil(bytes)
}

/// Room for one value.
pub(crate) trait Blank: Any + Send {
    fn fill(&mut self, value: &[u8]);
}

/// A blank that has been filled, and where its value lies.
pub(crate) struct Copied {
    pub address: usize,
    pub blank: Box<dyn Blank>,
    /// Its place among the large values of its job.
    pub(super) place: usize,
}

/// Values of one job that one thread has read, each with its place.
pub(super) struct CopyTask(Vec<(usize, Excerpt, Box<dyn Blank>)>);

impl CopyTask {
    pub(super) fn run(self) -> Vec<Copied> {
        let copies = self.0.into_iter().map(|(place, value, mut blank)| {
            blank.fill(&value);
            Copied { address: value.as_ptr().addr(), blank, place }
        });
        copies.collect()
    }
}

/// The tasks that no thread has taken, from the oldest on, each with the thread that has read its values.
#[derive(Default)]
pub(super) struct CopyQueue(VecDeque<(ThreadTag, Ticket, CopyTask)>);

impl CopyQueue {
    /// Adds the tasks for a job's values.
    pub(super) fn add(&mut self, ticket: Ticket, blanks: Vec<(Excerpt, Box<dyn Blank>)>) {
        let mut values: Vec<_> = blanks.into_iter().enumerate().collect();
        values.sort_by_key(|(_, (value, _))| value.filler());
        let mut room = 0;
        for (place, (value, blank)) in values {
            if room == 0 || self.0.back().is_some_and(|(filler, ..)| *filler != value.filler()) {
                self.0.push_back((value.filler(), ticket, CopyTask(Vec::new())));
                room = TASK_BYTES;
            }
            room = room.saturating_sub(value.len());
            let (.., CopyTask(open)) = self.0.back_mut().expect("a task is open");
            open.push((place, value, blank));
        }
    }

    /// The oldest task whose values the current thread has read.
    pub(super) fn take_own(&mut self) -> Option<(Ticket, CopyTask)> {
        let own = ThreadTag::current();
        self.take(self.0.iter().position(|(filler, ..)| *filler == own)?)
    }

    pub(super) fn take_oldest_if(
        &mut self,
        is_due: impl FnOnce(Ticket) -> bool,
    ) -> Option<(Ticket, CopyTask)> {
        is_due(self.0.front()?.1).then(|| self.take(0))?
    }

    fn take(&mut self, index: usize) -> Option<(Ticket, CopyTask)> {
        self.0.remove(index).map(|(_, ticket, task)| (ticket, task))
    }
}
