//! Which records a rank gets in an epoch, and in what order. `docs/formats.md` specifies it.
//!
//! Everything here is a pure function of record counts, sizes and settings. Saved states rely on it,
//! so its results must never change.

mod assignment;
mod batching;
mod blocks;
mod permutation;
mod quota;
mod stretches;
mod woven;

use std::sync::Arc;

use crate::error::{Error, Result};
pub(crate) use assignment::Assignment;
use assignment::{Arrangement, Sequence};
pub(crate) use batching::Batching;
use blocks::Blocks;
pub(crate) use blocks::{MixedWindow, Outline, block_bytes};
pub(crate) use permutation::{Permutation, derive};
pub(crate) use quota::take_turns;
pub(crate) use stretches::Stretches;
pub(crate) use woven::{PassPart, Strand, Woven};

#[derive(Clone, Copy)]
pub(crate) enum Shuffle {
    None,
    Full,
    Blocks,
}

/// A part of an epoch that ran with one set of ranks.
#[derive(Clone, Copy)]
pub(crate) struct EpochPart {
    pub ranks: u64,
    pub workers: u64,
    pub batch_size: u64,
    pub drop_remainder: bool,
    /// How many batches this worker has delivered on each rank.
    pub steps: u64,
}

pub(crate) struct Epoch {
    pub shuffle: Shuffle,
    /// The memory for records that are read before their turn. Only the order of blocks depends on it.
    pub window_bytes: u64,
    pub seed: u64,
    pub number: u64,
    /// The last is the one that goes on.
    pub parts: Vec<EpochPart>,
    pub rank: u64,
    pub worker: u64,
    /// Whether short batches are filled up. The order is the same either way.
    pub is_padded: bool,
    /// What to take of the epoch's order, in place of what the parts would leave.
    pub share: Option<Share>,
}

/// A consumer's part of one pass over a dataset of a mix.
pub(crate) struct Share {
    pub places: Vec<(u64, u64)>,
    /// Places that no window crosses, in ascending order. The first and the last enclose the share.
    pub cuts: Vec<u64>,
}

impl Epoch {
    /// The seed from which the random draws of each record follow. It is independent of the order's key.
    pub(crate) fn draw_seed(&self) -> u64 {
        derive(derive(self.seed, 1), self.number)
    }

    /// Replays the parts by arithmetic alone. Each deals out what the one before it left.
    ///
    /// The first part with several workers divides what is left among them for good. So a worker needs
    /// no other worker's state to go on, even with other ranks.
    pub(crate) fn assignment(&self, selection: &Arc<Stretches>, shards: &[Outline]) -> Result<Assignment> {
        let key = order_key(self.seed, self.number);
        let mut left = selection.len();
        let mut order = match self.shuffle {
            Shuffle::Blocks => {
                Arrangement::Mixed(Blocks::new(selection, shards, self.window_bytes, key)?, (0..left).into())
            }
            shuffle => Arrangement::Stepped(Sequence {
                permutation: matches!(shuffle, Shuffle::Full).then(|| Permutation::new(left, key)),
                ..Sequence::default()
            }),
        };
        if let (Some(share), Some(part)) = (&self.share, self.parts.last()) {
            let places = Stretches::joining(share.places.iter().map(|(start, end)| *start..*end))?;
            let steps = Batching::new(places.len(), 1, part.batch_size, false);
            match &mut order {
                Arrangement::Stepped(sequence) => sequence.places = Some(places),
                Arrangement::Mixed(blocks, all) => *all = blocks.cut_windows(&share.cuts).map(|()| places)?,
            }
            return Ok(Assignment::new(Arc::clone(selection), order, steps, 0, 0, false));
        }
        let mut is_divided = false;
        for (index, part) in self.parts.iter().enumerate() {
            if part.workers > 1 && self.worker >= part.workers {
                return Err(Error::invalid("the state is damaged: it names a worker that did not exist"));
            }
            let is_current = index + 1 == self.parts.len();
            let steps_for = |records| {
                // An earlier part may have run with padding.
                Batching::new(records, part.ranks, part.batch_size, part.drop_remainder)
                    .checked(self.is_padded || !is_current)
            };
            if part.workers > 1 && !std::mem::replace(&mut is_divided, true) {
                left = order.divide(steps_for(left)?, self.worker, part.workers)?;
            }
            let steps = steps_for(left)?;
            if part.steps > steps.count {
                return Err(Error::invalid("the state is damaged: it counts more steps than the epoch has"));
            }
            match &mut order {
                Arrangement::Stepped(_) if is_current => {}
                Arrangement::Stepped(sequence) => sequence.gone += steps.start(part.steps),
                Arrangement::Mixed(blocks, places) => {
                    let bounds = rank_bounds(&steps, part.ranks, left);
                    if index == 0 {
                        let start = places.ranges().next().map_or(0, |range| range.start);
                        blocks.cut_windows(&bounds.iter().map(|bound| start + bound).collect::<Vec<_>>())?;
                    }
                    let rests =
                        (0..).zip(bounds.windows(2)).filter(|(rank, _)| !is_current || *rank == self.rank);
                    let had = |rank| if rank < part.ranks { steps.had(part.steps, rank) } else { 0 };
                    let rests = rests.flat_map(|(rank, pair)| places.slice(pair[0] + had(rank)..pair[1]));
                    let filler = u64::from(is_current && steps.ends_empty(part.steps, self.rank));
                    *places = Stretches::joining(rests.chain(places.slice(0..filler)))?;
                }
            }
            if is_current {
                let selection = Arc::clone(selection);
                return Ok(Assignment::new(selection, order, steps, self.rank, part.steps, self.is_padded));
            }
            left -= steps.start(part.steps);
        }
        Err(Error::invalid("the state is damaged: it has no legs"))
    }
}

fn order_key(seed: u64, epoch: u64) -> u64 {
    derive(derive(seed, 0), epoch)
}

/// Where each rank's contiguous share starts, where the dropped remainder does, and where that ends.
fn rank_bounds(steps: &Batching, ranks: u64, records: u64) -> Vec<u64> {
    let ends = (0..ranks).scan(0, |end, rank| {
        *end += steps.had(steps.count, rank);
        Some(*end)
    });
    [0].into_iter().chain(ends).chain([records]).collect()
}
