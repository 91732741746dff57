//! Samples that are not records: which pieces of which records each one is.
//!
//! A [`Recipe`] names the pieces of a sample, and puts them together as an Example once they have been
//! read. So the rest of the pipeline decodes, batches and pads a sample as it does a record. Saved states
//! rely on the numbering of samples, which `docs/formats.md` specifies.

mod feature;
mod fitting;
mod joined;
mod keys;
mod pack;
mod steps;

use std::ops::Range;

use crate::cpu::Copying;
use crate::example::units::{self, Units};
use crate::memory::{Allocated, TryVec};
pub(crate) use feature::{Axis, Feature, count_steps};
pub(crate) use fitting::{Packing, ShardRows};
pub(crate) use joined::{Joined, JoinedRecipe};
pub(crate) use keys::Keys;
pub(crate) use pack::Pack;
pub(crate) use steps::{Offsets, Steps};

/// Some of one feature of one record.
#[derive(Clone)]
pub(crate) struct Piece {
    /// Its number through all the shards.
    pub record: u64,
    /// Its place among the recipe's features.
    pub feature: usize,
    /// A range along the feature's first axis, or `None` for all of it.
    pub steps: Option<Range<u64>>,
}

/// Consecutive samples that draw on the same records, all of one shard, and so are best read together.
pub(crate) struct Bundle {
    pub samples: u64,
    pub records: Range<u64>,
}

pub(crate) trait Recipe: Send + Sync {
    fn features(&self) -> &[Feature];

    /// How many samples there are.
    fn len(&self) -> u64;

    /// The record that a sample starts in.
    fn first_record(&self, sample: u64) -> u64;

    /// Passes the records of these samples to `prefetch`. That pays only if a sample has many scattered ones.
    fn foresee(&self, _samples: &[u64], _prefetch: &dyn Fn(u64)) {}

    /// Appends a sample's pieces. Those of one record follow each other.
    fn pieces(&self, sample: u64, out: &mut Vec<Piece>) -> Allocated;

    /// Appends the sample as an Example. `taken` has the units of each piece, or `None` for an absent feature.
    ///
    /// It must not go by the pieces' record numbers, which [`Joined`] shifts.
    fn assemble(
        &self,
        sample: u64,
        pieces: &[Piece],
        taken: &[Option<Units<'_>>],
        copying: Copying,
        out: &mut Vec<u8>,
    ) -> Allocated;

    /// All the samples, in order. It is `None` if each is best read by itself.
    fn bundles(&self) -> Option<Box<dyn Iterator<Item = Bundle> + '_>> {
        None
    }

    /// A number that the samples of one bundle share.
    fn bundle_of(&self, sample: u64) -> u64 {
        sample
    }

    /// The end of the samples, from this one on, that are known to draw on just the same records.
    fn end_of_alike(&self, sample: u64) -> u64 {
        sample + 1
    }

    /// Roughly a sample's size, given the bytes that each feature has in a typical record.
    fn typical_len(&self, feature_lens: &[u64]) -> u64;
}

/// Appends a feature as it was stored, if it was there.
fn put_whole(out: &mut Vec<u8>, feature: &Feature, taken: Option<&Units<'_>>) -> Allocated {
    let Some(Units { measure, bytes }) = taken else { return Ok(()) };
    units::put_head(out, feature.name.as_bytes(), measure.form, bytes.len())?;
    out.try_extend_from_slice(bytes)
}
