//! Runs the step of each job, on several threads if the job is large, and keeps the outputs in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::copies::{self, Blank, Copied, CopyQueue};
use super::step::{Chores, Outcome, Step, StepDone, StepTask, Stepped, Work};
use crate::error::Error;
use crate::framer::Excerpt;
use crate::pool::{InOrder, Ticket};
use crate::read::records::Records;

/// A job whose output is not ready.
struct Unfinished<T> {
    rows: usize,
    /// What its records take in their streams.
    bytes: usize,
    /// The memory that is counted for the output. It is `None` until the step starts.
    weight: Option<usize>,
    /// How many parts, chores or copies it waits for.
    awaited: usize,
    parts: BTreeMap<usize, Stepped<T>>,
    /// The first of its chores that has failed so far, with that one's number.
    failed_chore: Option<(usize, (usize, Error))>,
    output: Option<T>,
    copies: Vec<Copied>,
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
    /// The jobs that have chores to hand out, with the number of the next.
    chores: BTreeMap<Ticket, (usize, Arc<dyn Chores>)>,
    /// Whether a job has had several chores. Those take long, however few bytes were read for them.
    pub has_shared_chores: bool,
    /// The large values for which the caller has yet to make room.
    homeless: BTreeMap<Ticket, Vec<Excerpt>>,
    copies: CopyQueue,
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
            chores: BTreeMap::new(),
            has_shared_chores: false,
            homeless: BTreeMap::new(),
            copies: CopyQueue::default(),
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
    pub(super) fn add<'a>(
        &mut self,
        records: impl Iterator<Item = &'a Records>,
        rows: usize,
        bytes: usize,
        parts: usize,
    ) {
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
        let (awaited, parts, copies) = (self.starts.len() - queued, BTreeMap::new(), Vec::new());
        let job = Unfinished {
            rows,
            bytes,
            weight: None,
            awaited,
            parts,
            failed_chore: None,
            output: None,
            copies,
        };
        self.unfinished.insert(ticket, job);
    }

    /// Jobs begin in order, so none that is held back here comes before an output that is waiting.
    pub(super) fn next_task(&mut self, most_weight: usize) -> Option<StepTask<T>> {
        let (ticket, work) = self.next_sequel().or_else(|| self.next_chore()).or_else(|| {
            let (ticket, _) = self.starts.front()?;
            let job = self.unfinished.get_mut(ticket).expect("the job has not finished");
            if job.weight.is_none() {
                let is_void = self.first_failure.is_some_and(|failed| failed < *ticket);
                self.credit = self.credit.checked_sub(1).filter(|_| !is_void && self.weight < most_weight)?;
                let least = self.step.as_ref().map_or(0, |step| step.least_record_weight());
                self.weight += *job
                    .weight
                    .insert(self.latest.unwrap_or(job.rows.saturating_mul(least).min(most_weight)));
            }
            self.starts.pop_front()
        })?;
        Some(self.task(ticket, work))
    }

    /// A task that another thread would do faster, for a thread that has no other.
    pub(crate) fn spare_task(&mut self) -> Option<StepTask<T>> {
        self.copies.take_oldest_if(|_| true).map(|(ticket, task)| self.task(ticket, Work::Copy(task)))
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
                        self.homeless.insert(ticket, large);
                    }
                    output => self.complete(ticket, output),
                }
            }
            Outcome::Begun(output, weight, chores) => {
                self.weight = self.weight + weight - job.weight.replace(weight).unwrap_or(0);
                (self.latest, job.output, job.awaited) = (Some(weight), Some(output), chores.count());
                self.has_shared_chores |= chores.count() > 1;
                self.chores.insert(ticket, (0, chores));
            }
            Outcome::Chore(number, outcome) => {
                job.awaited -= 1;
                if let Err(failure) = outcome {
                    job.awaited -=
                        self.chores.remove(&ticket).map_or(0, |(next, chores)| chores.count() - next);
                    let failures = job.failed_chore.take().into_iter().chain([(number, failure)]);
                    job.failed_chore = failures.min_by_key(|(number, _)| *number);
                }
                if job.awaited > 0 {
                    return;
                }
                let output = job.output.take().expect("the chores are for an output");
                match job.failed_chore.take() {
                    None => self.sequels.push_back((ticket, Work::AfterChores(output))),
                    Some((_, failure)) => self.fail(ticket, failure),
                }
            }
            Outcome::Part(first, output) => {
                job.parts.insert(first, output);
                if job.parts.len() == job.awaited {
                    let parts = std::mem::take(&mut job.parts).into_iter();
                    match parts.map(|(first, part)| part.map_err(|(at, error)| (first + at, error))).collect()
                    {
                        Ok(parts) => self.sequels.push_back((ticket, Work::Join(parts, job.rows))),
                        Err(failure) => self.fail(ticket, failure),
                    }
                }
            }
            Outcome::Copied(copied) => {
                job.copies.extend(copied);
                if job.copies.len() == job.awaited {
                    let mut copies = std::mem::take(&mut job.copies);
                    copies.sort_by_key(|copy| copy.place);
                    let (step, output) = self.step.as_ref().zip(job.output.take()).expect("the step has run");
                    self.complete(ticket, Ok(step.with_copies(output, copies)));
                }
            }
        }
    }

    /// Large values for which the caller must make room, and then call [`Steps::copy`].
    pub(crate) fn take_homeless(&mut self) -> Option<(Ticket, Vec<Excerpt>)> {
        let first = self.homeless.first_entry()?;
        let most = copies::most_jobs(self.unfinished[first.key()].bytes, self.threads);
        (self.outputs.place_of(*first.key()) < most).then(|| first.remove_entry())
    }

    /// With no blanks, the output goes without copies.
    pub(crate) fn copy(&mut self, ticket: Ticket, blanks: Vec<(Excerpt, Box<dyn Blank>)>) {
        let Some(job) = self.unfinished.get_mut(&ticket) else { return };
        job.awaited = blanks.len();
        self.copies.add(ticket, blanks);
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

    fn task(&self, ticket: Ticket, work: Work<T>) -> StepTask<T> {
        let step = Arc::clone(self.step.as_ref().expect("there is a step"));
        let finds_large_values = copies::is_left_to_threads(self.unfinished[&ticket].bytes, self.threads);
        StepTask { step, ticket, work, finds_large_values }
    }

    fn next_sequel(&mut self) -> Option<(Ticket, Work<T>)> {
        let sequel = self.sequels.pop_front();
        sequel.or_else(|| {
            // Once each thread has a job from this one on, reading further would only fill the memory.
            let is_overdue = |ticket| self.outputs.len() - self.outputs.place_of(ticket) >= self.threads;
            self.copies
                .take_own()
                .or_else(|| self.copies.take_oldest_if(is_overdue))
                .map(|(ticket, task)| (ticket, Work::Copy(task)))
        })
    }

    fn next_chore(&mut self) -> Option<(Ticket, Work<T>)> {
        let mut first = self.chores.first_entry()?;
        let (ticket, (number, chores)) = (*first.key(), first.get().clone());
        first.get_mut().0 += 1;
        if number + 1 == chores.count() {
            first.remove();
        }
        Some((ticket, Work::Chore(number, chores)))
    }

    fn fail(&mut self, ticket: Ticket, failure: (usize, Error)) {
        self.finish(StepDone(ticket, Outcome::Output(Err(failure), 0, Vec::new())));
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
