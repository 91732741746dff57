//! A place in the whole ordered stream of records, and the pieces that move it along.

use crate::error::{Damage, Error, Result};
use crate::frame::Position;
use crate::framer::Run;

/// The next thing in the ordered stream, and the slot and shard that it comes from.
pub(crate) struct Piece {
    pub slot: usize,
    pub shard: usize,
    pub content: Content,
}

pub(crate) enum Content {
    Records(Run),
    /// Damage that is passed over, until it is reported, and where the shard goes on, if it does.
    Skipped(Option<Damage>, Option<Position>),
    /// A fault that is returned to the caller and ends the shard.
    Failed(Damage),
    End,
    /// The end of a batch that the feed itself has measured out.
    Break,
}

impl Piece {
    pub(crate) fn run(&self) -> Option<&Run> {
        match &self.content {
            Content::Records(run) => Some(run),
            _ => None,
        }
    }
}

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

impl Cursor {
    /// The start of files that begin at `starts`, read `width` at a time.
    pub(crate) fn start(starts: &[Position], width: usize) -> Self {
        let slots: Vec<_> = starts.iter().copied().enumerate().take(width).collect();
        Self { next_file: slots.len(), slots, turn: 0, errors: 0 }
    }

    pub(crate) fn validate(&self, files: usize, width: usize) -> Result<()> {
        let mut open: Vec<_> = self.slots.iter().map(|(file, _)| *file).collect();
        open.sort_unstable();
        let is_sound = self.next_file <= files
            && self.turn < open.len().max(1)
            && (open.len() == width || (open.len() < width && self.next_file == files))
            && open.windows(2).all(|pair| pair[0] < pair[1])
            && open.last().is_none_or(|last| *last < self.next_file);
        is_sound
            .then_some(())
            .ok_or_else(|| Error::invalid("the saved state does not fit these files and options"))
    }

    /// Moves past a piece. As in TensorFlow, a visit that finds its file at an end gives nothing,
    /// and puts the next file in that slot.
    pub(crate) fn advance(&mut self, piece: &Piece, starts: &[Position]) {
        let slot = piece.slot;
        self.errors += u64::from(matches!(piece.content, Content::Skipped(..)));
        self.turn = match &piece.content {
            Content::Records(run) => {
                self.slots[slot].1 = run.position(run.len());
                slot + 1
            }
            Content::Skipped(_, Some(resume)) => {
                self.slots[slot].1 = *resume;
                slot
            }
            Content::Break => slot,
            _ if self.next_file < starts.len() => {
                self.slots[slot] = (self.next_file, starts[self.next_file]);
                self.next_file += 1;
                slot + 1
            }
            _ => {
                self.slots.remove(slot);
                slot
            }
        };
        if self.turn >= self.slots.len() {
            self.turn = 0;
        }
    }
}
