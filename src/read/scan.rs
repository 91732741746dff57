//! Counts and verifies records without keeping them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::batch::{Cut, JobSpec, Step, Stepped};
use super::options::ReadOptions;
use super::pipeline::{Pipeline, Poll};
use super::shard::{Keep, Shard};
use super::sweep::{Collector, sweep};
use crate::codec::Codec;
use crate::error::{Damage, Result};
use crate::framer::Run;
use crate::index::Draft;
use crate::index::values::ValueDraft;
use crate::memory::{Allocated, TryVec};

/// What a scan found in one file.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct FileReport {
    /// The intact records.
    pub records: u64,
    /// Their uncompressed size, framing included.
    pub bytes: u64,
    /// The file's codec, if reading got far enough to tell.
    pub codec: Option<Codec>,
    /// The first fault, or with [`OnError::Skip`](super::OnError::Skip) every one.
    pub damage: Vec<Damage>,
}

/// Verifies files in parallel and reports on each, in the order given. Damage is reported, and only
/// a failure to read is an error.
pub fn scan(paths: impl IntoIterator<Item: Into<PathBuf>>, options: &ReadOptions) -> Result<Vec<FileReport>> {
    let (mut pipeline, mut scan) =
        Scan::start(paths.into_iter().map(Shard::local).collect(), options, Keep::Counts)?;
    while !matches!(sweep(&mut pipeline, &mut scan, Duration::MAX)?, Poll::End) {}
    Ok(scan.finish(&pipeline).0)
}

/// The value index of each stretch of a job that lies in one shard, with that shard.
pub(crate) type Drafted = Vec<(usize, ValueDraft)>;

struct DraftValues;

impl Step<Drafted> for DraftValues {
    /// An unordered scan puts the records of several files into one job.
    fn run(&self, runs: Vec<Run>) -> Stepped<Drafted> {
        let (mut drafted, mut before) = (Vec::new(), 0);
        for runs in runs.chunk_by(|a, b| a.shard() == b.shard()) {
            let payloads = runs.iter().flat_map(Run::padded_payloads).map(|(bytes, len)| &bytes[..len]);
            let draft = ValueDraft::of(payloads).map_err(|(index, error)| (before + index, error))?;
            drafted.push((runs[0].shard(), draft));
            before += runs.iter().map(Run::len).sum::<usize>();
        }
        Ok(drafted)
    }
}

pub(crate) struct Scan {
    reports: Vec<FileReport>,
    /// An index for each shard, or none at all.
    drafts: Vec<Draft>,
}

impl Scan {
    pub(crate) fn start(
        shards: Vec<Shard>,
        options: &ReadOptions,
        keep: Keep,
    ) -> Result<(Pipeline<Drafted>, Self)> {
        let drafts = shards.iter().filter(|_| keep.is_for_index()).map(|_| Draft::default()).collect();
        let reports = shards.iter().map(|_| FileReport::default()).collect();
        // Which damage exceeds `max_errors` must not depend on timing.
        let options = options.clone().ordered(options.max_errors.is_some());
        let step = (keep == Keep::ValueIndex).then(|| Arc::new(DraftValues) as Arc<dyn Step<_>>);
        let spec = JobSpec { cut: Cut::Loose, step };
        Ok((Pipeline::streaming(shards, &options, keep, spec, None)?, Self { reports, drafts }))
    }

    pub(crate) fn finish(mut self, pipeline: &Pipeline<Drafted>) -> (Vec<FileReport>, Vec<Draft>) {
        let notes = pipeline.take_notes();
        notes.codecs.into_iter().for_each(|(shard, codec)| self.reports[shard].codec = Some(codec));
        notes.windows.into_iter().for_each(|(shard, window)| self.drafts[shard].windows.push(window));
        (self.reports, self.drafts)
    }
}

impl Collector<Drafted> for Scan {
    fn add<'a>(&mut self, runs: impl Iterator<Item = &'a Run>, values: Option<Drafted>) -> Allocated {
        for run in runs {
            self.reports[run.shard()].records += run.len() as u64;
            self.reports[run.shard()].bytes += run.framed_len() as u64;
            if let Some(draft) = self.drafts.get_mut(run.shard()) {
                run.index_entries().try_for_each(|(len, tag)| draft.entries.push(len as u64, Some(tag)))?;
            }
        }
        values.into_iter().flatten().try_for_each(|(shard, draft)| self.drafts[shard].values.join(draft))
    }

    /// A failure of I/O or memory says nothing about the file, so it is not reported as damage.
    fn note(&mut self, shard: usize, damage: Damage, _: bool) -> Result<()> {
        if damage.error.may_pass() {
            Err(damage.error)
        } else {
            Ok(self.reports[shard].damage.try_push(damage)?)
        }
    }
}
