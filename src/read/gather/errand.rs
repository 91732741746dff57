//! The tasks of a gatherer, which run outside the pool's lock.

use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::cutter::Cutter;
use super::fetches::Fetched;
use super::parts::Parts;
use super::planner::Planner;
use super::point_reads;
use super::span::Span;
use super::window::{FullWindow, Window};
use crate::cpu::Copying;
use crate::error::{Error, Result};
use crate::framer::{Rules, Run};
use crate::memory::{Allocated, budget, buffer::Spares};
use crate::read::shard::Context;
use crate::shuffle::Assignment;

/// A task whose records prove larger than expected stops after this many bytes, and hands back the rest.
const MOST_TASK_BYTES: usize = 2 * budget::CHUNK;

/// What all the errands of a gatherer go by.
pub(super) struct Brief {
    pub context: Arc<Context>,
    pub catalog: Arc<Catalog>,
    pub assignment: Arc<Assignment>,
    pub cutter: Option<Arc<Cutter>>,
    pub draw_seed: Option<u64>,
    pub copying: Copying,
    pub spares: Spares,
}

/// Some places of one batch that have no records yet.
#[derive(Clone)]
pub(super) struct Errand {
    pub from: Holder,
    pub places: Range<u64>,
    /// The size that each record is expected to have.
    pub record_len: u64,
}

/// Where a task finds its records.
#[derive(Clone)]
pub(super) enum Holder {
    Files,
    Window(Arc<FullWindow>),
    Fetched(Arc<Fetched>),
}

pub(crate) struct GatherTask {
    pub(super) work: Work,
    /// Roughly the bytes that are left to read.
    pub effort: u64,
}

pub(super) enum Work {
    Records(Errand, Arc<Brief>),
    Plan(Box<Planner>),
    /// Finds where the parts of the samples at some places lie.
    Locate(Range<u64>, Arc<Brief>),
}

pub(crate) struct Gathered(pub(super) Outcome);

pub(super) enum Outcome {
    /// The first place and the bytes that were expected, the records, and what is left of the errand.
    Records(u64, u64, Result<Run>, Option<Errand>),
    Planned(Box<Planner>, Allocated<(Window, Vec<Span>)>),
    /// The first of the samples, and the error of the next if it has one.
    Located(Vec<Parts>, Option<Error>),
}

impl GatherTask {
    pub(crate) fn run(self) -> Gathered {
        Gathered(match self.work {
            Work::Records(errand, brief) => errand.run(&brief),
            Work::Plan(mut planner) => {
                let plan = planner.plan();
                Outcome::Planned(planner, plan)
            }
            Work::Locate(places, brief) => {
                let mut located = Vec::new();
                let error = locate(places, budget::FETCHED_PARTS / 4, &brief, &mut located).err();
                Outcome::Located(located, error)
            }
        })
    }
}

fn locate(places: Range<u64>, most: u64, brief: &Brief, located: &mut Vec<Parts>) -> Result<()> {
    let cutter = brief.cutter.as_ref().expect("only samples have parts");
    cutter.locate(&brief.assignment.records(places)?, most, brief.context.rules, located)
}

impl Errand {
    pub(super) fn expected_bytes(&self) -> u64 {
        (self.places.end - self.places.start).saturating_mul(self.record_len)
    }

    fn run(mut self, brief: &Brief) -> Outcome {
        let (places, expected, rules) = (self.places.clone(), self.expected_bytes(), brief.context.rules);
        let mut run = match &brief.cutter {
            Some(cutter) => self.samples(cutter, brief, rules),
            None => self.records(brief, rules),
        };
        self.places.start = run.as_ref().map_or(places.end, |run| places.start + run.len() as u64);
        if let Ok(run) = &mut run {
            self.record_len = (run.framed_len() / run.len()) as u64;
            if matches!(self.from, Holder::Files) {
                brief.context.slim(run);
            }
        }
        if let Some(seed) = brief.draw_seed {
            run = run.and_then(|mut run| {
                run.set_seeds(brief.assignment.seeds(places.start..self.places.start, seed)?);
                Ok(run)
            });
        }
        // The last task of a window frees it here, outside the lock.
        Outcome::Records(places.start, expected, run, (!self.places.is_empty()).then_some(self))
    }

    fn records(&self, brief: &Brief, rules: Rules) -> Result<Run> {
        if let Holder::Window(window) = &self.from {
            return Ok(window.gather(self.places.clone(), MOST_TASK_BYTES, &brief.spares)?);
        }
        let records = brief.assignment.records(self.places.clone())?;
        point_reads::read(&brief.catalog, &records, MOST_TASK_BYTES, rules, &brief.spares)
    }

    fn samples(&self, cutter: &Cutter, brief: &Brief, rules: Rules) -> Result<Run> {
        let located = || {
            let mut located = Vec::new();
            locate(self.places.clone(), MOST_TASK_BYTES as u64, brief, &mut located).map(|()| located)
        };
        match &self.from {
            Holder::Files => cutter.read(&located()?, |_| &[], rules, brief.copying, &brief.spares),
            Holder::Window(window) => cutter.take(&located()?, window, rules, brief.copying, &brief.spares),
            Holder::Fetched(fetched) => {
                let index =
                    |place: u64| usize::try_from(place - fetched.first_place).expect("it is in memory");
                let (first, end) = (index(self.places.start), index(self.places.end));
                let supplied = |number: usize| &*fetched.supplied[first + number];
                cutter.read(&fetched.located[first..end], supplied, rules, brief.copying, &brief.spares)
            }
        }
    }
}
