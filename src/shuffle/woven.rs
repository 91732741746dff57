//! Some consecutive samples of a mix whose datasets are all shuffled in full.

use std::sync::Arc;

use super::order_key;
use super::permutation::Permutation;
use super::stretches::Stretches;
use crate::error::{Error, Result};
use crate::memory::{self, TryVec};

/// A dataset whose samples are numbered through with those of the others.
#[derive(Clone)]
pub(crate) struct Strand {
    pub selection: Arc<Stretches>,
    pub first_sample: u64,
    /// Roughly the size of a sample before it is decoded.
    pub sample_len: u64,
}

/// Part of a pass over a dataset: the dataset's seed, the pass's number, and ranges of places in its order.
pub(crate) type PassPart = (u64, u64, Vec<(u64, u64)>);

/// It lists only places. Permuting them takes ten times as long, so that is left to the threads that read.
pub(crate) struct Woven {
    strands: Vec<Strand>,
    /// Each pass's strand and order.
    passes: Vec<(usize, Permutation)>,
    /// Each sample's pass, and its place in that pass's order.
    places: Vec<(usize, u64)>,
    /// The mean size of the samples. It is not zero.
    pub sample_len: u64,
}

impl Woven {
    /// For each of `turns`, the next sample of that strand's `parts`.
    pub(crate) fn new(strands: Vec<Strand>, parts: &[Vec<PassPart>], turns: &[u64]) -> Result<Self> {
        let (mut passes, mut left) = (Vec::new(), Vec::new());
        for (number, (strand, parts)) in strands.iter().zip(parts).enumerate() {
            left.push((passes.len()..).zip(parts).flat_map(|(pass, (.., places))| {
                places.iter().flat_map(|(start, end)| *start..*end).map(move |place| (pass, place))
            }));
            passes.try_extend(parts.iter().map(|(seed, pass, _)| {
                (number, Permutation::new(strand.selection.len(), order_key(*seed, *pass)))
            }))?;
        }
        let (mut places, mut bytes) = (memory::with_capacity(turns.len())?, 0_u64);
        for turn in turns {
            let next = usize::try_from(*turn).ok().and_then(|strand| left.get_mut(strand)?.next());
            let (pass, place) =
                next.ok_or_else(|| Error::invalid("a dataset has more turns than samples"))?;
            places.push((pass, place));
            bytes = bytes.saturating_add(strands[passes[pass].0].sample_len);
        }
        Ok(Self { strands, passes, places, sample_len: (bytes / turns.len().max(1) as u64).max(1) })
    }

    pub(crate) fn len(&self) -> u64 {
        self.places.len() as u64
    }

    #[inline]
    pub(crate) fn get(&self, index: u64) -> u64 {
        let (pass, place) = self.places[usize::try_from(index).expect("it is in memory")];
        let (strand, permutation) = &self.passes[pass];
        let Strand { selection, first_sample, .. } = &self.strands[*strand];
        first_sample + selection.get(permutation.get(place))
    }
}
