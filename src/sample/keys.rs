//! A few keys of each record, so that its other keys need not be read.

use super::{Feature, Piece, Recipe, put_whole};
use crate::cpu::Copying;
use crate::example::units::Units;
use crate::memory::{Allocated, TryVec};

/// Each sample has the number of its record.
pub(crate) struct Keys {
    pub features: Vec<Feature>,
    pub records: u64,
}

impl Recipe for Keys {
    fn features(&self) -> &[Feature] {
        &self.features
    }

    fn len(&self) -> u64 {
        self.records
    }

    fn first_record(&self, sample: u64) -> u64 {
        sample
    }

    fn pieces(&self, record: u64, out: &mut Vec<Piece>) -> Allocated {
        out.try_extend((0..self.features.len()).map(|feature| Piece { record, feature, steps: None }))
    }

    fn assemble(
        &self,
        _: u64,
        _: &[Piece],
        taken: &[Option<Units<'_>>],
        _: Copying,
        out: &mut Vec<u8>,
    ) -> Allocated {
        self.features
            .iter()
            .zip(taken)
            .try_for_each(|(feature, units)| put_whole(out, feature, units.as_ref()))
    }

    fn typical_len(&self, feature_lens: &[u64]) -> u64 {
        feature_lens.iter().sum()
    }
}
