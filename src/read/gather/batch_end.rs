//! What follows a batch's last record: the repeats that pad it, if any, and then its end.

use std::collections::VecDeque;

use crate::framer::Run;
use crate::memory::{self, Allocated};
use crate::read::piece::Piece;
use crate::read::records::Records;

pub(super) struct BatchEnd {
    /// The size that batches are padded to.
    size: Option<usize>,
    /// If there is such a size, the records of the open batch and their number so far.
    runs: VecDeque<Run>,
    len: usize,
    is_due: bool,
}

impl BatchEnd {
    pub(super) fn new(size: Option<usize>) -> Self {
        Self { size, runs: VecDeque::new(), len: 0, is_due: false }
    }

    /// Fails if the repeats would not fit in memory. Each is a piece of its own, in a queue that may double.
    pub(super) fn note(&mut self, run: &Run, is_last: bool) -> Allocated {
        self.runs.extend(self.size.map(|_| run.clone()));
        (self.len, self.is_due) = (self.len + run.len(), is_last);
        let rounds = self.size.filter(|_| is_last).map_or(0, |size| size.div_ceil(self.len) - 1);
        if rounds == 0 {
            return Ok(());
        }
        memory::probe(rounds.saturating_mul(self.runs.len()).saturating_mul(4 * size_of::<Piece>()))
    }

    /// The batch's records come again in turn, from its first, until it is full.
    pub(super) fn next_piece(&mut self) -> Option<Piece> {
        if !self.is_due {
            return None;
        }
        let missing = self.size.map_or(0, |size| size - self.len);
        if missing == 0 {
            *self = Self::new(self.size);
            return Some(Piece::BatchEnd);
        }
        let repeated = self.runs[0].slice(0..missing.min(self.runs[0].len()));
        self.runs.rotate_left(1);
        self.len += repeated.len();
        Some(Piece::Records(Records::Run(repeated)))
    }
}
