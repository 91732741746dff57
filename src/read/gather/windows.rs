//! Brings an assignment's records into memory a window at a time, where they cannot be read one by one.
//!
//! The records that all the spans give are numbered through, and each window is a range of those numbers.
//! So every lane knows where its records belong, and none waits for the one before it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::planner::Planner;
use super::span::Span;
use super::window::{FullWindow, Window};
use crate::error::Error;
use crate::framer::Found;
use crate::memory::{Allocated, budget};
use crate::read::shard::{Access, Caller, Context, Lanes, Request, Unit};

pub(super) struct Windows {
    /// `None` while a task has it, and once it has failed.
    planner: Option<Box<Planner>>,
    /// The first is being filled. It is handed over when it is full and the one before has been used up.
    waiting: VecDeque<Window>,
    /// The number of that window's first record.
    first: u64,
    /// What the waiting windows need and no lane has yet, and the number of its first record.
    spans: VecDeque<Span>,
    unopened: u64,
    pub lanes: Lanes,
    /// By lane: its span, and the numbers of the records that it has yet to give.
    reading: BTreeMap<usize, (Arc<Span>, Range<u64>)>,
    next_lane: usize,
    threads: usize,
    pub failure: Option<Error>,
}

impl Windows {
    pub(super) fn new(context: &Arc<Context>, planner: Planner) -> Self {
        Self {
            planner: Some(Box::new(planner)),
            waiting: VecDeque::new(),
            first: 0,
            spans: VecDeque::new(),
            unopened: 0,
            lanes: Lanes::new(Arc::clone(context), context.threads),
            reading: BTreeMap::new(),
            next_lane: 0,
            threads: context.threads,
            failure: None,
        }
    }

    /// Whether every span has been read to its end.
    pub(super) fn is_finished(&self) -> bool {
        self.reading.is_empty()
            && self.spans.is_empty()
            && self.planner.as_deref().is_some_and(Planner::is_finished)
    }

    pub(super) fn request(&self, caller: Caller) -> Option<Request> {
        let parts =
            || self.reading.iter().map(|(lane, (span, _))| (*lane, span.shard, span.stored())).collect();
        let request = self.lanes.request(*self.reading.first_key_value()?.0, caller)?;
        Some(Request { parts: Some(parts()), ..request })
    }

    /// How far the next window has filled, from 0 to 1.
    pub(super) fn progress(&self) -> f64 {
        self.waiting.front().map_or(1.0, |window| window.filled as f64 / window.len as f64)
    }

    /// The planner, if another window must be planned before the next lane can be opened.
    pub(super) fn lend_planner(&mut self) -> Option<Box<Planner>> {
        let is_due =
            self.failure.is_none() && self.spans.is_empty() && self.reading.len() < self.most_lanes();
        let has_room = self.waiting.len() < budget::MOST_PLANNED_WINDOWS;
        self.planner
            .take_if(|planner| is_due && !planner.is_finished() && (has_room || planner.holds_a_span()))
    }

    pub(super) fn take_plan(&mut self, planner: Box<Planner>, plan: Allocated<(Window, Vec<Span>)>) {
        match plan {
            _ if self.failure.is_some() => {}
            Ok((window, spans)) => {
                (self.planner, self.spans) = (Some(planner), spans.into());
                self.waiting.push_back(window);
            }
            Err(shortage) => self.fail(shortage.into()),
        }
    }

    /// The next window, once it is full and every span that ends inside it has ended well.
    pub(super) fn pop_full(&mut self) -> Option<FullWindow> {
        let end = self.first + self.waiting.front().filter(|window| window.filled == window.len)?.len;
        if self.reached() < end {
            return None;
        }
        self.first = end;
        let full = self.waiting.pop_front()?.into_full();
        full.map_err(|shortage| {
            self.fail(shortage.into());
            self.waiting.clear();
        })
        .ok()
    }

    /// Moves records from the lanes into the next window, and keeps lanes open for what follows.
    pub(super) fn fill(&mut self) {
        while self.failure.is_none() {
            self.open_lanes();
            let Some(lane) = self.lanes.ready_from(0) else { return };
            let is_first = self.reading.first_key_value().is_some_and(|(first, _)| *first == lane);
            let (span, owed) = self.reading.get_mut(&lane).expect("each lane has a span");
            let room =
                self.waiting.front().map_or(0, |window| (self.first + window.len).saturating_sub(owed.start));
            // A fault waits for the lanes before it, which may have an earlier one.
            let can_take = match self.lanes.get(lane).peek().expect("the lane is ready") {
                Found::Records(_) => room > 0,
                Found::End => is_first || owed.is_empty(),
                Found::Fault(..) => is_first,
            };
            let error = match can_take.then(|| self.lanes.take(lane, usize::try_from(room).ok())).flatten() {
                None => return,
                Some(Found::Records(run)) => {
                    let (first, count) = (owed.start - self.first, run.len() as u64);
                    let Err(shortage) = self.waiting[0].put(first, run) else {
                        owed.start += count;
                        continue;
                    };
                    return self.fail(shortage.into());
                }
                Some(Found::End) if owed.is_empty() => {
                    self.lanes.remove(lane);
                    self.reading.remove(&lane);
                    continue;
                }
                Some(Found::End) => span.entry().miscounted("fewer"),
                Some(Found::Fault(damage, _)) => damage.error,
            };
            // A fault in the index file already names that.
            let error = if error.path().is_some() { error } else { error.in_file(&span.entry().shard.name) };
            self.fail(error);
        }
    }

    /// The number of the first record that may yet turn out to come after a fault.
    fn reached(&self) -> u64 {
        self.reading.first_key_value().map_or(self.unopened, |(_, (_, owed))| owed.start)
    }

    fn fail(&mut self, error: Error) {
        (self.unopened, self.failure) = (self.reached(), Some(error));
        std::mem::take(&mut self.reading).into_keys().for_each(|lane| self.lanes.remove(lane));
    }

    fn open_lanes(&mut self) {
        while self.reading.len() < self.most_lanes()
            && let Some(span) = self.spans.pop_front().map(Arc::new)
        {
            let owed = self.unopened..self.unopened + span.len();
            self.unopened = owed.end;
            self.reading.insert(self.next_lane, (Arc::clone(&span), owed));
            self.lanes.add(self.next_lane, span);
            self.next_lane += 1;
        }
    }

    /// A remote span is worth opening long before its turn, so that its request is under way.
    fn most_lanes(&self) -> usize {
        let is_remote =
            self.reading.last_key_value().is_some_and(|(_, (span, _))| span.access() == &Access::Fetched);
        (2 * self.threads).max(if is_remote { budget::MOST_FETCHED_SPANS } else { 0 })
    }
}
