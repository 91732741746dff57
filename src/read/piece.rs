//! What an order is made of.

use super::records::Records;
use crate::error::{Damage, Error};
use crate::position::Position;

/// The next thing that a reader comes to.
pub(crate) enum Piece {
    Records(Records),
    /// A shard, its damage until that is reported, and where the shard goes on, if it does.
    Skipped(usize, Option<Damage>, Option<Position>),
    /// A fault that is returned to the caller and ends this shard.
    Failed(usize, Damage),
    ShardEnd(usize),
    /// The end of a batch that the order itself has measured out.
    BatchEnd,
    /// A fault that ends all reading.
    Aborted(Error),
}

impl Piece {
    #[inline]
    pub(crate) fn records(&self) -> Option<&Records> {
        match self {
            Self::Records(records) => Some(records),
            _ => None,
        }
    }
}

/// An order's answer when it is asked for a piece.
pub(crate) enum Next {
    Piece(Piece),
    NotYet,
    Finished,
}
