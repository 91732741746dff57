//! Reads all the scalars of some event files into one table.

use std::collections::HashSet;
use std::sync::Arc;

use super::batch::{Cut, JobSpec, Step, Stepped};
use super::sweep::Collector;
use crate::error::{Damage, Result};
use crate::event::scalars::{Points, ScalarColumns};
use crate::framer::Run;
use crate::memory::{Allocated, TryVec};

/// Keeps only these tags, if there is such a choice.
struct DecodeScalars(Option<HashSet<String>>);

impl Step<Points> for DecodeScalars {
    fn run(&self, runs: Vec<Run>) -> Stepped<Points> {
        let records = runs.iter().flat_map(Run::padded_payloads).map(|(bytes, len)| &bytes[..len]);
        Points::decode(records, self.0.as_ref())
    }
}

#[derive(Default)]
pub(crate) struct ScalarLog {
    /// The training run that each file belongs to.
    pub run_of_file: Vec<u32>,
    pub columns: ScalarColumns,
    /// For the caller to judge: each with its file, and whether it was skipped.
    pub faults: Vec<(usize, bool, Damage)>,
}

impl ScalarLog {
    pub(crate) fn job_spec(tags: Option<HashSet<String>>) -> JobSpec<Points> {
        JobSpec { cut: Cut::Loose, step: Some(Arc::new(DecodeScalars(tags))) }
    }
}

impl Collector<Points> for ScalarLog {
    fn add<'a>(&mut self, mut runs: impl Iterator<Item = &'a Run>, points: Option<Points>) -> Allocated {
        // A loose job lies within one file.
        let (first, points) = runs.next().zip(points).expect("the job has records");
        self.columns.add(self.run_of_file[first.shard()], points)
    }

    fn note(&mut self, shard: usize, damage: Damage, was_skipped: bool) -> Result<()> {
        Ok(self.faults.try_push((shard, was_skipped, damage))?)
    }
}
