//! Counts and verifies records without keeping them.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::shard::context::Keep;
use super::{JobSpec, Pipeline, Poll, ReadOptions, Shard};
use crate::codec::Codec;
use crate::error::{Damage, Result};
use crate::index::Draft;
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
    let mut scanner = Scanner::new(paths.into_iter().map(Shard::local).collect(), options, false)?;
    while !matches!(scanner.poll(Duration::MAX)?, Poll::End) {}
    Ok(scanner.finish().0)
}

pub(crate) struct Scanner {
    pub pipeline: Pipeline<()>,
    reports: Vec<FileReport>,
    /// An index for each shard, or none at all.
    drafts: Vec<Draft>,
}

impl Scanner {
    pub(crate) fn new(shards: Vec<Shard>, options: &ReadOptions, is_indexing: bool) -> Result<Self> {
        let drafts = shards.iter().filter(|_| is_indexing).map(|_| Draft::default()).collect();
        let reports = shards.iter().map(|_| FileReport::default()).collect();
        // Which damage exceeds `max_errors` must not depend on timing.
        let options = options.clone().ordered(options.max_errors.is_some());
        let keep = if is_indexing { Keep::Index } else { Keep::Counts };
        Ok(Self { pipeline: Pipeline::keeping(keep, shards, &options, JobSpec::RAW, None)?, reports, drafts })
    }

    /// Scans for about `patience`. It answers neither ready nor failed, and its error is one of I/O or memory.
    pub(crate) fn poll(&mut self, patience: Duration) -> Result<Poll> {
        let start = Instant::now();
        loop {
            let left = patience.saturating_sub(start.elapsed());
            let poll = self.pipeline.poll(left);
            for (shard, damage) in self.pipeline.damage.drain(..) {
                self.reports[shard].damage.try_push(damage)?;
            }
            match poll {
                Poll::Ready => self.count_records()?,
                Poll::Failed(_, damage) if damage.error.may_pass() => return Err(damage.error),
                Poll::Failed(shard, damage) => self.reports[shard].damage.try_push(damage)?,
                Poll::Pending => {}
                other => return Ok(other),
            }
            if left.is_zero() {
                return Ok(Poll::Pending);
            }
        }
    }

    fn count_records(&mut self) -> Allocated {
        for (shard, run) in self.pipeline.runs() {
            self.reports[shard].records += run.len() as u64;
            self.reports[shard].bytes += run.framed_len() as u64;
            if let Some(draft) = self.drafts.get_mut(shard) {
                run.index_entries().try_for_each(|(len, tag)| draft.entries.push(len as u64, Some(tag)))?;
            }
        }
        self.pipeline.consume(usize::MAX);
        Ok(())
    }

    /// The stored bytes fetched so far.
    pub(crate) fn progress(&self) -> u64 {
        self.pipeline.progress()
    }

    pub(crate) fn finish(mut self) -> (Vec<FileReport>, Vec<Draft>) {
        let notes = self.pipeline.take_notes();
        for (shard, codec) in notes.codecs {
            self.reports[shard].codec = Some(codec);
        }
        for (shard, window) in notes.windows {
            self.drafts[shard].windows.push(window);
        }
        (self.reports, self.drafts)
    }
}
