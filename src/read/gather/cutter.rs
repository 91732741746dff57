//! Makes samples of a catalog's records, by a recipe and the shards' value indexes.

use std::sync::Arc;
use std::time::Instant;

use super::catalog::Catalog;
use super::parts::{Parts, Trust};
use super::window::FullWindow;
use crate::error::Result;
use crate::frame::{FOOTER_LEN, HEADER_LEN};
use crate::framer::{Rules, Run};
use crate::index::values::ValueIndex;
use crate::memory::buffer::Spares;
use crate::memory::{Allocated, NoMemory, TryVec};
use crate::read::ReadOptions;
use crate::read::shard::waited_for_disk;
use crate::sample::Recipe;
use crate::shuffle::{Outline, Stretches, block_bytes};

pub(crate) struct Cutter {
    pub catalog: Arc<Catalog>,
    pub recipe: Box<dyn Recipe>,
    /// By shard. Those that samples draw on have one, and have their offsets in the catalog.
    indexes: Vec<Option<Indexed>>,
}

pub(super) struct Indexed {
    pub index: Arc<ValueIndex>,
    /// The index's number for each of the recipe's features.
    pub keys: Vec<Option<usize>>,
}

impl Cutter {
    pub(crate) fn new(
        catalog: Arc<Catalog>,
        recipe: Box<dyn Recipe>,
        indexes: Vec<Option<Arc<ValueIndex>>>,
    ) -> Self {
        let indexed = |index: Arc<ValueIndex>| Indexed {
            keys: recipe.features().iter().map(|feature| index.find(feature.key())).collect(),
            index,
        };
        Self { indexes: indexes.into_iter().map(|index| index.map(indexed)).collect(), catalog, recipe }
    }

    pub(super) fn indexed(&self, shard: usize) -> &Indexed {
        self.indexes[shard].as_ref().expect("a shard that samples draw on has its value index")
    }

    /// Roughly the size of a sample before it is decoded. It is not zero.
    pub(crate) fn typical_len(&self) -> u64 {
        let all = || self.indexes.iter().flatten();
        let records = all().map(|indexed| indexed.index.records).sum::<u64>().max(1);
        let mean = |feature: usize| {
            let bytes = all().filter_map(|indexed| Some(indexed.index.bytes_of(indexed.keys[feature]?)));
            bytes.fold(0, u64::saturating_add) / records
        };
        let lens: Vec<_> = (0..self.recipe.features().len()).map(mean).collect();
        self.recipe.typical_len(&lens).clamp(1, u32::MAX.into())
    }

    /// The blocks of the block shuffle, each as if it were a shard that cannot be divided.
    pub(crate) fn outlines(&self, selection: &Stretches, window_bytes: u64) -> Allocated<Vec<Outline>> {
        let (catalog, recipe) = (&self.catalog, &self.recipe);
        let Some((sized, bundles)) = recipe.bundles().zip(recipe.bundles()) else {
            return Ok(catalog.outlines());
        };
        let least = block_bytes(window_bytes, sized.map(|bundle| catalog.framed_len(bundle.records)).sum());
        // Each block's shard, samples and bytes.
        let mut blocks = Vec::<(usize, u64, u64)>::new();
        for bundle in bundles {
            let (shard, len) = (catalog.locate(bundle.records.start).0, catalog.framed_len(bundle.records));
            match blocks.last_mut() {
                Some((last, samples, bytes))
                    if *last == shard && (*bytes < least || !catalog.entries[shard].is_seekable()) =>
                {
                    (*samples, *bytes) = (*samples + bundle.samples, *bytes + len);
                }
                _ => blocks.try_push((shard, bundle.samples, len))?,
            }
        }
        let (chosen, mut end, mut outlines) = (selection.sorted()?, 0, Vec::new());
        outlines.try_extend(blocks.into_iter().map(|(_, samples, bytes)| {
            end += samples;
            // However few of its samples are chosen, they bring the block's records into the window.
            let count = chosen.count_below(end) - chosen.count_below(end - samples);
            Outline { records: samples, record_len: bytes.div_ceil(count.max(1)), is_divisible: false }
        }))?;
        Ok(outlines)
    }

    /// Where the parts of `samples` lie, or of the first of them whose reads reach `most` bytes.
    pub(super) fn locate(&self, samples: &[u64], most: usize, rules: Rules) -> Result<Vec<Parts>> {
        let (mut located, mut bytes) = (Vec::with_capacity(samples.len()), 0);
        for sample in samples {
            let parts = Parts::locate(self, *sample, rules)?;
            bytes += parts.bytes();
            located.push(parts);
            if bytes >= most as u64 {
                break;
            }
        }
        Ok(located)
    }

    /// Cuts samples from plain shards. `supplied` gives the bytes of each sample's remote reads, in order.
    pub(super) fn read<'a>(
        &self,
        located: &[Parts],
        supplied: impl Fn(usize) -> &'a [Vec<u8>],
        rules: Rules,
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
            parts.cut(self, &bytes, Trust::Unverified, rules, out)
        })
    }

    /// Cuts samples from the whole records in a window.
    pub(super) fn take(
        &self,
        located: &[Parts],
        window: &FullWindow,
        rules: Rules,
        spares: &Spares,
    ) -> Result<Run> {
        self.gathered(located, spares, |_, parts, out| {
            let mut bytes = Vec::new();
            bytes.try_extend(parts.reads.iter().map(|read| read.within(window.frame_of(read.record))))?;
            parts.cut(self, &bytes, Trust::VerifiedRecords, rules, out)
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
        let read = || self.read(&self.locate(&[sample], 1, rules)?, |_| &[], rules, &Spares::default());
        self.catalog.entries[shard].is_direct().then(read)
    }
}
