//! Some records in the order in which they are read, and the order in which an assignment wants them.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::framer::Run;
use crate::memory::buffer::Spares;
use crate::memory::{self, Allocated};
use crate::shuffle::Permutation;

pub(super) enum Picks {
    InOrder,
    Listed(Vec<u32>),
    /// From this index on.
    Permuted(Permutation, u64),
    /// Samples look their records up. For each range of those, in ascending order, this has its first
    /// record and that one's number in the window.
    ByRecord(Vec<(u64, u64)>),
}

/// A window that is filling, in any order.
pub(super) struct Window {
    /// The assignment's places that it serves.
    pub places: Range<u64>,
    picks: Picks,
    /// How many records it has when it is full, and how many it has now.
    pub len: u64,
    pub filled: u64,
    /// Each run under the number of records up to its end.
    runs: BTreeMap<u64, Run>,
}

impl Window {
    pub(super) fn new(places: Range<u64>, picks: Picks, len: u64) -> Self {
        Self { places, picks, len, filled: 0, runs: BTreeMap::new() }
    }

    /// Takes the records from number `first` on.
    pub(super) fn put(&mut self, first: u64, run: Run) -> Allocated {
        memory::check()?;
        self.filled += run.len() as u64;
        self.runs.insert(first + run.len() as u64, run);
        Ok(())
    }

    pub(super) fn into_full(self) -> Allocated<FullWindow> {
        Ok(FullWindow {
            places: self.places,
            picks: self.picks,
            runs: memory::vector(self.runs.into_iter())?,
        })
    }
}

pub(super) struct FullWindow {
    pub places: Range<u64>,
    picks: Picks,
    runs: Vec<(u64, Run)>,
}

impl FullWindow {
    /// Copies out the records for some of its places, or for the first of those that reach `most` bytes.
    pub(super) fn gather(&self, places: Range<u64>, most: usize, spares: &Spares) -> Allocated<Run> {
        let mut bytes = 0;
        let frames = places.map(|place| {
            let place = place - self.places.start;
            let pick = match &self.picks {
                Picks::InOrder => place,
                Picks::Listed(picks) => picks[usize::try_from(place).expect("an index")].into(),
                Picks::Permuted(permutation, first) => permutation.get(first + place),
                Picks::ByRecord(_) => unreachable!("its places are samples"),
            };
            let (run, index) = self.find(pick);
            (run.frame(index), run.origin(index))
        });
        let fitting = frames.take_while(|(frame, _)| {
            bytes += frame.len();
            bytes - frame.len() < most
        });
        Run::copied(&fitting.collect::<Vec<_>>(), spares)
    }

    /// The frame of a record that one of its samples draws on.
    pub(super) fn frame_of(&self, record: u64) -> &[u8] {
        let Picks::ByRecord(ranges) = &self.picks else { unreachable!("its places are records") };
        let (first, pick) = ranges[ranges.partition_point(|(first, _)| *first <= record) - 1];
        let (run, index) = self.find(pick + (record - first));
        run.frame(index)
    }

    fn find(&self, pick: u64) -> (&Run, usize) {
        let (end, run) = &self.runs[self.runs.partition_point(|(end, _)| *end <= pick)];
        (run, run.len() - usize::try_from(end - pick).expect("within the run"))
    }
}
