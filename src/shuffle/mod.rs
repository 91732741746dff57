//! Which records a rank gets in an epoch, and in what order. `docs/formats.md` specifies it.
//!
//! Everything here is a pure function of record counts, sizes and settings. Saved states rely on it,
//! so its results must never change.

mod batching;
mod blocks;
mod permutation;
mod stretches;

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::memory::{self, Allocated};
pub(crate) use batching::Batching;
use blocks::Blocks;
pub(crate) use blocks::{MixedWindow, Outline};
pub(crate) use permutation::Permutation;
use permutation::derive;
pub(crate) use stretches::Stretches;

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
}

/// The records that one worker of one rank is yet to get, by their place from zero.
pub(crate) struct Assignment {
    order: Arrangement,
    steps: Batching,
    rank: u64,
    /// The records of the current part that were delivered before.
    had: u64,
    pub batches: u64,
}

enum Arrangement {
    /// Each step takes the next run of a sequence.
    Stepped(Sequence),
    /// The rank takes these places of the mixed stream.
    Mixed(Blocks, Stretches),
}

/// What is left of the selection, in a permuted order or its own.
struct Sequence {
    selection: Arc<Stretches>,
    permutation: Option<Permutation>,
    /// The steps that workers take turns at, with what had gone before them, the worker and their number.
    turns: Option<(Batching, u64, u64, u64)>,
    gone: u64,
}

impl Sequence {
    #[inline]
    fn get(&self, place: u64) -> u64 {
        let place = match self.turns {
            Some((steps, gone, worker, workers)) => {
                gone + steps.worker_place(worker, workers, self.gone + place)
            }
            None => self.gone + place,
        };
        self.selection.get(self.permutation.map_or(place, |permutation| permutation.get(place)))
    }
}

impl Epoch {
    /// Replays the parts by arithmetic alone. Each deals out what the one before it left.
    ///
    /// The first part with several workers divides what is left among them for good. So a worker needs
    /// no other worker's state to go on, even with other ranks.
    pub(crate) fn assignment(&self, selection: &Arc<Stretches>, shards: &[Outline]) -> Result<Assignment> {
        let key = derive(derive(self.seed, 0), self.number);
        let mut left = selection.len();
        let mut order = match self.shuffle {
            Shuffle::Blocks => {
                Arrangement::Mixed(Blocks::new(selection, shards, self.window_bytes, key)?, (0..left).into())
            }
            shuffle => Arrangement::Stepped(Sequence {
                selection: Arc::clone(selection),
                permutation: matches!(shuffle, Shuffle::Full).then(|| Permutation::new(left, key)),
                turns: None,
                gone: 0,
            }),
        };
        let mut is_divided = false;
        for (index, part) in self.parts.iter().enumerate() {
            if part.workers > 1 && self.worker >= part.workers {
                return Err(Error::invalid("the state is damaged: it names a worker that there was not"));
            }
            let steps_for =
                |records| Batching::new(records, part.ranks, part.batch_size, part.drop_remainder);
            if part.workers > 1 && !std::mem::replace(&mut is_divided, true) {
                left = order.divide(steps_for(left)?, self.worker, part.workers)?;
            }
            let steps = steps_for(left)?;
            if part.steps > steps.count {
                return Err(Error::invalid("the state is damaged: it counts more steps than the epoch has"));
            }
            let is_current = index + 1 == self.parts.len();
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
                    *places = Stretches::joining(
                        rests.flat_map(|(rank, pair)| places.slice(pair[0] + had(rank)..pair[1])),
                    )?;
                }
            }
            if is_current {
                let (had, batches) = (steps.had(part.steps, self.rank), steps.count - part.steps);
                return Ok(Assignment { order, steps, rank: self.rank, had, batches });
            }
            left -= steps.start(part.steps);
        }
        Err(Error::invalid("an epoch needs a part"))
    }
}

/// Where each rank's contiguous share starts, where the dropped remainder does, and where that ends.
fn rank_bounds(steps: &Batching, ranks: u64, records: u64) -> Vec<u64> {
    let ends = (0..ranks).scan(0, |end, rank| {
        *end += steps.had(steps.count, rank);
        Some(*end)
    });
    [0].into_iter().chain(ends).chain([records]).collect()
}

impl Arrangement {
    /// Keeps one worker's part of `steps`, and counts it.
    fn divide(&mut self, steps: Batching, worker: u64, workers: u64) -> Allocated<u64> {
        let count = steps.worker_records(worker, workers);
        match self {
            Self::Stepped(sequence) => {
                sequence.turns = Some((steps, std::mem::take(&mut sequence.gone), worker, workers));
            }
            Self::Mixed(_, places) => {
                let start = (0..worker).map(|other| steps.worker_records(other, workers)).sum::<u64>();
                *places = Stretches::joining(places.slice(start..start + count))?;
            }
        }
        Ok(count)
    }
}

impl Assignment {
    /// Some records in their own order, as one batch.
    pub(crate) fn listed(selection: Arc<Stretches>) -> Self {
        let steps = Batching::new(selection.len(), 1, selection.len().max(1), false)
            .expect("one rank can take anything");
        let sequence = Sequence { selection, permutation: None, turns: None, gone: 0 };
        Self { order: Arrangement::Stepped(sequence), steps, rank: 0, had: 0, batches: steps.count }
    }

    pub(crate) fn len(&self) -> u64 {
        self.steps.had(self.steps.count, self.rank) - self.had
    }

    /// The records in a full batch.
    pub(crate) fn batch_size(&self) -> usize {
        usize::try_from(self.steps.batch_size()).unwrap_or(usize::MAX)
    }

    pub(crate) fn is_mixed(&self) -> bool {
        matches!(self.order, Arrangement::Mixed(..))
    }

    /// The place at which the batch that holds `place` ends.
    pub(crate) fn batch_end(&self, place: u64) -> u64 {
        self.steps.had(self.steps.step_of(self.had + place, self.rank) + 1, self.rank) - self.had
    }

    /// The records at some places. An assignment that is mixed gives them only by [window](Assignment::window).
    pub(crate) fn records(&self, places: Range<u64>) -> Allocated<Vec<u64>> {
        let Arrangement::Stepped(sequence) = &self.order else { unreachable!("the assignment is mixed") };
        let (mut had, end) = (self.had + places.start, self.had + places.end);
        let mut records = memory::with_capacity(usize::try_from(end - had).unwrap_or(usize::MAX))?;
        while had < end {
            let step = self.steps.step_of(had, self.rank);
            let batch = self.steps.batch(step, self.rank);
            let start = batch.start + (had - self.steps.had(step, self.rank));
            let count = (batch.end - start).min(end - had);
            records.extend((start..start + count).map(|place| sequence.get(place)));
            had += count;
        }
        Ok(records)
    }

    /// The window that gives the records from `place` on, if the assignment is mixed.
    pub(crate) fn window(&self, place: u64) -> Option<Allocated<MixedWindow>> {
        let Arrangement::Mixed(blocks, places) = &self.order else { return None };
        Some(blocks.window(places.slice(place..places.len()).next()?))
    }
}
