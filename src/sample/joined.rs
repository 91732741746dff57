//! The samples of several recipes, whose records are numbered through.

use std::sync::Arc;

use super::{Feature, Piece, Recipe};
use crate::cpu::Copying;
use crate::example::units::Units;
use crate::memory::Allocated;

/// There is at least one member, and all have the same features.
pub(crate) struct Joined(pub Vec<JoinedRecipe>);

pub(crate) struct JoinedRecipe {
    pub recipe: Arc<dyn Recipe>,
    /// The samples and the records of the members before it.
    pub first_sample: u64,
    pub first_record: u64,
}

impl Joined {
    /// A sample's member, and its number there.
    fn locate(&self, sample: u64) -> (&JoinedRecipe, u64) {
        let member = &self.0[self.0.partition_point(|member| member.first_sample <= sample) - 1];
        (member, sample - member.first_sample)
    }
}

impl Recipe for Joined {
    fn features(&self) -> &[Feature] {
        self.0[0].recipe.features()
    }

    fn len(&self) -> u64 {
        self.0.iter().map(|member| member.recipe.len()).sum()
    }

    fn first_record(&self, sample: u64) -> u64 {
        let (member, sample) = self.locate(sample);
        member.first_record + member.recipe.first_record(sample)
    }

    fn foresee(&self, samples: &[u64], prefetch: &dyn Fn(u64)) {
        for (member, sample) in samples.iter().map(|sample| self.locate(*sample)) {
            member.recipe.foresee(&[sample], &|record| prefetch(member.first_record + record));
        }
    }

    fn pieces(&self, sample: u64, out: &mut Vec<Piece>) -> Allocated {
        let ((member, sample), start) = (self.locate(sample), out.len());
        member.recipe.pieces(sample, out)?;
        out[start..].iter_mut().for_each(|piece| piece.record += member.first_record);
        Ok(())
    }

    fn assemble(
        &self,
        sample: u64,
        pieces: &[Piece],
        taken: &[Option<Units<'_>>],
        copying: Copying,
        out: &mut Vec<u8>,
    ) -> Allocated {
        let (member, sample) = self.locate(sample);
        member.recipe.assemble(sample, pieces, taken, copying, out)
    }

    fn typical_len(&self, feature_lens: &[u64]) -> u64 {
        self.0.iter().map(|member| member.recipe.typical_len(feature_lens)).max().unwrap_or(1)
    }
}
