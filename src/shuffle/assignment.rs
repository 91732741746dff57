//! What is left of an epoch for one worker of one rank.

use std::ops::Range;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::batching::Batching;
use super::blocks::{Blocks, MixedWindow};
use super::permutation::{Permutation, derive};
use super::stretches::Stretches;
use super::woven::Woven;
use crate::memory::{self, Allocated};

/// The records that one worker of one rank is yet to get, by their place from zero.
///
/// A record's *index* is where it stands in the selection, and so in the user's dataset.
pub(crate) struct Assignment {
    selection: Arc<Stretches>,
    /// If there is one, it gives the record for each index, in place of the selection.
    pub woven: Option<Arc<Woven>>,
    order: Arrangement,
    steps: Batching,
    rank: u64,
    /// The records of the current part that were delivered before.
    had: u64,
    pub batches: u64,
    /// Whether short batches are filled up by repeating their records.
    pub is_padded: bool,
    /// Whether its last batch would be empty, and so has one more place, with the first record of its part.
    has_filler: bool,
    /// The indexes of the selected records in file order, once a mixed assignment is asked for any.
    sorted_indexes: OnceBox<Stretches>,
}

pub(super) enum Arrangement {
    /// Each step takes the next run of a sequence.
    Stepped(Sequence),
    /// The rank takes these places of the mixed stream.
    Mixed(Blocks, Stretches),
}

/// What is left of the selection, in a permuted order or its own.
#[derive(Default)]
pub(super) struct Sequence {
    pub permutation: Option<Permutation>,
    /// The steps that workers take turns at, with what had gone before them, the worker and their number.
    pub turns: Option<(Batching, u64, u64, u64)>,
    pub gone: u64,
    /// The places that it is made of, if those were given outright.
    pub places: Option<Stretches>,
}

impl Sequence {
    #[inline]
    fn index(&self, place: u64) -> u64 {
        let place = match self.turns {
            Some((steps, gone, worker, workers)) => {
                gone + steps.worker_place(worker, workers, self.gone + place)
            }
            None => self.places.as_ref().map_or(self.gone + place, |places| places.get(place)),
        };
        self.permutation.map_or(place, |permutation| permutation.get(place))
    }
}

impl Arrangement {
    /// Keeps one worker's part of `steps`, and counts it.
    pub(super) fn divide(&mut self, steps: Batching, worker: u64, workers: u64) -> Allocated<u64> {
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
    /// What `rank` gets of `steps` after the first `done`. A mixed order must hold just the places of those.
    pub(super) fn new(
        selection: Arc<Stretches>,
        order: Arrangement,
        steps: Batching,
        rank: u64,
        done: u64,
        is_padded: bool,
    ) -> Self {
        let (had, batches) = (steps.had(done, rank), steps.count - done);
        let has_filler = steps.ends_empty(done, rank);
        Self {
            selection,
            woven: None,
            order,
            steps,
            rank,
            had,
            batches,
            is_padded,
            has_filler,
            sorted_indexes: OnceBox::new(),
        }
    }

    /// Some records in their own order, as one batch.
    pub(crate) fn listed(selection: Arc<Stretches>) -> Self {
        let steps = Batching::new(selection.len(), 1, selection.len().max(1), false);
        Self::new(selection, Arrangement::Stepped(Sequence::default()), steps, 0, 0, false)
    }

    pub(crate) fn len(&self) -> u64 {
        self.steps.had(self.steps.count, self.rank) - self.had + u64::from(self.has_filler)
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
        if self.has_filler && place + 1 == self.len() {
            return self.len();
        }
        self.steps.had(self.steps.step_of(self.had + place, self.rank) + 1, self.rank) - self.had
    }

    /// The places of one of its batches, and how many of them count. A filler does not.
    pub(crate) fn batch(&self, number: u64) -> (Range<u64>, u64) {
        let start = |number| self.steps.had(self.steps.count - self.batches + number, self.rank) - self.had;
        let (start, end) = (start(number), start(number + 1));
        (start..end.max(start + 1), end - start)
    }

    /// The records at some places. A mixed assignment gives them faster by [window](Assignment::window).
    pub(crate) fn records(&self, places: Range<u64>) -> Allocated<Vec<u64>> {
        match &self.woven {
            Some(woven) => self.map_indexes(places, |index| woven.get(index)),
            None => self.map_indexes(places, |index| self.selection.get(index)),
        }
    }

    pub(crate) fn indexes(&self, places: Range<u64>) -> Allocated<Vec<u64>> {
        self.map_indexes(places, |index| index)
    }

    /// The seeds for the random draws of the records at some places, given the epoch's own.
    pub(crate) fn seeds(&self, places: Range<u64>, epoch_seed: u64) -> Allocated<Vec<u64>> {
        self.map_indexes(places, |index| derive(epoch_seed, index))
    }

    #[inline]
    fn map_indexes(&self, places: Range<u64>, map: impl Fn(u64) -> u64) -> Allocated<Vec<u64>> {
        let mut all =
            memory::with_capacity(usize::try_from(places.end - places.start).unwrap_or(usize::MAX))?;
        let sequence = match &self.order {
            Arrangement::Stepped(sequence) => sequence,
            Arrangement::Mixed(blocks, mixed) => {
                let sorted =
                    self.sorted_indexes.get_or_try_init(|| self.selection.sorting_places().map(Box::new))?;
                all.extend(
                    mixed.slice(places).flatten().map(|place| map(sorted.get(blocks.sorted_place(place)))),
                );
                return Ok(all);
            }
        };
        let takes_filler = self.has_filler && places.contains(&(self.len() - 1));
        let (mut had, end) = (self.had + places.start, self.had + places.end - u64::from(takes_filler));
        while had < end {
            let step = self.steps.step_of(had, self.rank);
            let batch = self.steps.batch(step, self.rank);
            let start = batch.start + (had - self.steps.had(step, self.rank));
            let count = (batch.end - start).min(end - had);
            all.extend((start..start + count).map(|place| map(sequence.index(place))));
            had += count;
        }
        all.extend(takes_filler.then(|| map(sequence.index(0))));
        Ok(all)
    }

    /// The window that gives the records from `place` on, if the assignment is mixed.
    pub(crate) fn window(&self, place: u64) -> Option<Allocated<MixedWindow>> {
        let Arrangement::Mixed(blocks, places) = &self.order else { return None };
        Some(blocks.window(places.slice(place..places.len()).next()?))
    }
}
