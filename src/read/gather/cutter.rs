//! The samples of a catalog's records, by a recipe and the shards' value indexes.

use std::sync::Arc;

use super::catalog::Catalog;
use crate::index::values::ValueIndex;
use crate::memory::{Allocated, TryVec};
use crate::sample::{Joined, JoinedRecipe, Recipe};
use crate::shuffle::{Outline, Stretches, block_bytes};

pub(crate) struct Cutter {
    pub catalog: Arc<Catalog>,
    pub recipe: Arc<dyn Recipe>,
    /// By shard. Those that samples draw on have one, and have their offsets in the catalog.
    indexes: Vec<Option<Indexed>>,
}

#[derive(Clone)]
pub(super) struct Indexed {
    pub index: Arc<ValueIndex>,
    /// The index's number for each of the recipe's features.
    pub keys: Vec<Option<usize>>,
}

impl Cutter {
    pub(crate) fn new(
        catalog: Arc<Catalog>,
        recipe: Arc<dyn Recipe>,
        indexes: Vec<Option<Arc<ValueIndex>>>,
    ) -> Self {
        let indexed = |index: Arc<ValueIndex>| Indexed {
            keys: recipe.features().iter().map(|feature| index.find(feature.key())).collect(),
            index,
        };
        Self { indexes: indexes.into_iter().map(|index| index.map(indexed)).collect(), catalog, recipe }
    }

    /// The samples of several cutters, if they have the same features. `catalog` joins their catalogs.
    pub(super) fn joined(catalog: Arc<Catalog>, cutters: &[&Self]) -> Option<Self> {
        let features = cutters.first()?.recipe.features();
        let (mut members, mut indexes) = (Vec::new(), Vec::new());
        let (mut first_sample, mut first_record) = (0, 0);
        for cutter in cutters {
            if cutter.recipe.features() != features {
                return None;
            }
            members.push(JoinedRecipe { recipe: Arc::clone(&cutter.recipe), first_sample, first_record });
            indexes.extend_from_slice(&cutter.indexes);
            first_sample += cutter.recipe.len();
            first_record += cutter.catalog.len();
        }
        Some(Self { catalog, recipe: Arc::new(Joined(members)), indexes })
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
}
