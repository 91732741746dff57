//! Several datasets as one, so that a single gatherer can read their mix.

use std::sync::Arc;

use super::catalog::Catalog;
use super::cutter::Cutter;
use crate::read::ReadOptions;
use crate::shuffle::{Strand, Stretches};

/// One of the datasets.
pub(crate) struct Member<'a> {
    pub catalog: &'a Catalog,
    pub options: &'a ReadOptions,
    pub cutter: Option<&'a Cutter>,
    pub selection: &'a Arc<Stretches>,
    /// The shards that its samples may draw on.
    pub shards: &'a [usize],
}

/// It numbers the shards, the records and the samples of its members through.
pub(crate) struct Union {
    pub catalog: Arc<Catalog>,
    pub cutter: Option<Arc<Cutter>>,
    pub shards: Vec<usize>,
    pub strands: Vec<Strand>,
}

impl Union {
    /// `None` unless all samples can be read one by one and by the same rules, and are either all records
    /// or all cut from the same features.
    pub(crate) fn of(members: &[Member<'_>]) -> Option<Self> {
        let rules = members.first()?.options.rules;
        let (mut shards, mut strands, mut first_shard, mut first_sample) = (Vec::new(), Vec::new(), 0, 0);
        for Member { catalog, options, cutter, selection, shards: own } in members {
            if options.rules != rules || !own.iter().all(|shard| catalog.entries[*shard].is_direct()) {
                return None;
            }
            let sample_len = cutter.map_or_else(|| catalog.record_len(own), Cutter::typical_len);
            strands.push(Strand { selection: Arc::clone(selection), first_sample, sample_len });
            shards.extend(own.iter().map(|shard| first_shard + shard));
            first_shard += catalog.entries.len();
            first_sample += cutter.map_or(catalog.len(), |cutter| cutter.recipe.len());
        }
        let catalog = Arc::new(Catalog::joined(members.iter().map(|member| member.catalog)));
        let cutters: Vec<_> = members.iter().filter_map(|member| member.cutter).collect();
        let cutter = match cutters.len() {
            0 => None,
            count if count < members.len() => return None,
            _ => Some(Arc::new(Cutter::joined(Arc::clone(&catalog), &cutters)?)),
        };
        Some(Self { catalog, cutter, shards, strands })
    }
}
