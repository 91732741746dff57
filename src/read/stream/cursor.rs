//! A place in the whole ordered stream of records, and how pieces move it along.

use std::sync::Arc;

use crate::error::{Counted, Error, Result};
use crate::framer::Run;
use crate::position::Position;
use crate::read::piece::Piece;
use crate::read::records::{Records, Weave};

/// Where a reader stands. A reader over the same files with the same options can resume from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// The files that are under way, each by index and position, in the order they are visited.
    pub(crate) slots: Vec<(usize, Position)>,
    /// The slot that gives the next record.
    pub(crate) turn: usize,
    /// The first file that has not been started.
    pub(crate) next_file: usize,
    /// How many stretches of damage have been skipped.
    pub(crate) errors: u64,
}

/// A cursor that can move, because it knows where each file starts.
#[derive(Clone)]
pub(crate) struct Bookmark {
    pub cursor: Cursor,
    pub starts: Arc<[Position]>,
}

impl Bookmark {
    /// At `cursor`, or else at the start, of `files` that are read `width` at a time from `offsets` on.
    pub(crate) fn new(files: usize, width: usize, offsets: &[u64], cursor: Option<Cursor>) -> Result<Self> {
        if !offsets.is_empty() && offsets.len() != files {
            return Err(Error::invalid(format!(
                "byte_offsets has {} for {}",
                Counted(offsets.len(), "offset"),
                Counted(files, "file")
            )));
        }
        let start = |file| Position { record: 0, offset: offsets.get(file).copied().unwrap_or(0) };
        let starts: Arc<[Position]> = (0..files).map(start).collect();
        let cursor = cursor.unwrap_or_else(|| {
            let slots: Vec<_> = starts.iter().copied().enumerate().take(width).collect();
            Cursor { next_file: slots.len(), slots, turn: 0, errors: 0 }
        });
        let mut open: Vec<_> = cursor.slots.iter().map(|(file, _)| *file).collect();
        open.sort_unstable();
        let is_sound = cursor.next_file <= files
            && cursor.turn < open.len().max(1)
            && (open.len() == width || (open.len() < width && cursor.next_file == files))
            && open.windows(2).all(|pair| pair[0] < pair[1])
            && open.last().is_none_or(|last| *last < cursor.next_file);
        is_sound
            .then_some(Self { cursor, starts })
            .ok_or_else(|| Error::invalid("the saved state does not fit these files and options"))
    }

    /// Moves up to what is left of some records.
    pub(crate) fn approach(&mut self, records: &Records) {
        match records {
            Records::Run(run) => {
                let slot = self.slot_of(run.shard());
                self.cursor.slots[slot].1 = run.position(0);
            }
            Records::Woven(weave) => self.follow(weave, weave.turn, |_| 0),
        }
    }

    /// Moves past a piece. As in TensorFlow, a visit that finds its file at an end gives nothing,
    /// and puts the next file in that slot.
    pub(crate) fn advance(&mut self, piece: &Piece) {
        let (shard, resume) = match piece {
            Piece::Records(all @ Records::Woven(weave)) => {
                return self.follow(weave, weave.turn_after(all.len()), Run::len);
            }
            Piece::Records(Records::Run(run)) => (run.shard(), Some(run.position(run.len()))),
            Piece::Skipped(shard, _, resume) => (*shard, *resume),
            Piece::Failed(shard, _) | Piece::ShardEnd(shard) => (*shard, None),
            Piece::BatchEnd | Piece::Aborted(_) => return,
        };
        let (slot, cursor) = (self.slot_of(shard), &mut self.cursor);
        cursor.errors += u64::from(matches!(piece, Piece::Skipped(..)));
        cursor.turn = if let Some(resume) = resume {
            cursor.slots[slot].1 = resume;
            slot + usize::from(piece.records().is_some())
        } else if let Some(start) = self.starts.get(cursor.next_file) {
            cursor.slots[slot] = (cursor.next_file, *start);
            cursor.next_file += 1;
            slot + 1
        } else {
            cursor.slots.remove(slot);
            slot
        };
        if cursor.turn >= cursor.slots.len() {
            cursor.turn = 0;
        }
    }

    /// Moves each slot past so many of its strand's records.
    fn follow(&mut self, weave: &Weave, turn: usize, passed: impl Fn(&Run) -> usize) {
        self.cursor.turn = turn;
        for ((_, position), strand) in self.cursor.slots.iter_mut().zip(&weave.strands) {
            *position = strand.position(passed(strand));
        }
    }

    fn slot_of(&self, shard: usize) -> usize {
        let Cursor { slots, turn, .. } = &self.cursor;
        (*turn..slots.len())
            .chain(0..*turn)
            .find(|slot| slots[*slot].0 == shard)
            .expect("the shard is under way")
    }
}
