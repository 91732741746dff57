//! Reads the parts of samples, or takes them from a window, and makes runs of the samples.

use std::time::Instant;

use super::cutter::Cutter;
use super::parts::{Parts, Trust};
use super::window::FullWindow;
use crate::cpu::Copying;
use crate::error::Result;
use crate::frame::{FOOTER_LEN, HEADER_LEN};
use crate::framer::{Rules, Run};
use crate::memory::buffer::Spares;
use crate::memory::{NoMemory, TryVec};
use crate::read::ReadOptions;
use crate::read::shard::waited_for_disk;

impl Cutter {
    /// Appends where the parts of `samples` lie, or of the first of them whose reads reach `most` bytes.
    ///
    /// After an error, `located` has the samples before the one that failed.
    pub(super) fn locate(
        &self,
        samples: &[u64],
        most: u64,
        rules: Rules,
        located: &mut Vec<Parts>,
    ) -> Result<()> {
        // A loop of its own lets the processor wait for many of the index's rows at once.
        self.recipe.foresee(samples, &|record| self.catalog.prefetch(record));
        let mut bytes = 0;
        for sample in samples {
            let parts = Parts::locate(self, *sample, rules)?;
            bytes += parts.bytes();
            located.push(parts);
            if bytes >= most {
                break;
            }
        }
        Ok(())
    }

    /// Cuts samples from plain shards. `supplied` gives the bytes of each sample's remote reads, in order.
    pub(super) fn read<'a>(
        &self,
        located: &[Parts],
        supplied: impl Fn(usize) -> &'a [Vec<u8>],
        rules: Rules,
        copying: Copying,
        spares: &Spares,
    ) -> Result<Run> {
        let most = located.iter().map(Parts::local_bytes).max().unwrap_or(0);
        let mut scratch = spares.scratch(usize::try_from(most).map_err(|_| NoMemory)?)?;
        let mut is_timed = located.len() > 1;
        self.gathered(located, spares, |number, parts, out| {
            let (start, mut supplied) = (is_timed.then(Instant::now), supplied(number).iter());
            let (mut room, mut bytes) = (&mut scratch[..], Vec::new());
            for read in &parts.reads {
                bytes.try_push(if read.is_local {
                    read.fill(&self.catalog, &mut room)?
                } else {
                    &**supplied.next().expect("it has been supplied")
                })?;
            }
            let len = bytes.iter().map(|bytes| bytes.len()).sum();
            if start.is_some_and(|start| waited_for_disk(len, start.elapsed())) {
                // One read at a time would leave the disk mostly idle.
                is_timed = false;
                located[number + 1..]
                    .iter()
                    .flat_map(|parts| &parts.reads)
                    .for_each(|read| read.soon(&self.catalog));
            }
            parts.cut(self, &bytes, Trust::Unverified, rules, copying, out)
        })
    }

    /// Cuts samples from the whole records in a window.
    pub(super) fn take(
        &self,
        located: &[Parts],
        window: &FullWindow,
        rules: Rules,
        copying: Copying,
        spares: &Spares,
    ) -> Result<Run> {
        self.gathered(located, spares, |_, parts, out| {
            let mut bytes = Vec::new();
            bytes.try_extend(parts.reads.iter().map(|read| read.within(window.frame_of(read.record))))?;
            parts.cut(self, &bytes, Trust::VerifiedRecords, rules, copying, out)
        })
    }

    /// A run of the payloads that `cut` appends. Nothing looks at the framing of a gathered run.
    fn gathered(
        &self,
        located: &[Parts],
        spares: &Spares,
        mut cut: impl FnMut(usize, &Parts, &mut Vec<u8>) -> Result<()>,
    ) -> Result<Run> {
        let (mut bytes, mut bounds) = (spares.empty(), vec![0]);
        for (number, parts) in located.iter().enumerate() {
            bytes.try_pad(HEADER_LEN, 0)?;
            cut(number, parts, &mut bytes)?;
            bytes.try_pad(FOOTER_LEN, 0)?;
            bounds.push(bytes.len());
        }
        Ok(Run::gathered(bytes, bounds, located.iter().map(|parts| parts.origin).collect()))
    }

    /// Cuts one sample on the caller's thread, if all its records are in plain local shards.
    pub(crate) fn read_one(&self, sample: u64, options: &ReadOptions) -> Option<Result<Run>> {
        let rules = options.rules;
        // A sample's records are all of one shard.
        let shard = self.catalog.locate(self.recipe.first_record(sample)).0;
        let read = || {
            self.read(
                &[Parts::locate(self, sample, rules)?],
                |_| &[],
                rules,
                Copying::Plain,
                &Spares::default(),
            )
        };
        self.catalog.entries[shard].is_direct().then(read)
    }
}
