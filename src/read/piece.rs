//! What an order is made of.

use crate::error::{Damage, Error};
use crate::framer::Run;
use crate::position::Position;

/// The next thing that a reader comes to.
pub(crate) enum Piece {
    Records(Run),
    /// Damage that is passed over, until it is reported, and where the shard goes on, if it does.
    Skipped {
        shard: usize,
        damage: Option<Damage>,
        resume: Option<Position>,
    },
    /// A fault that is returned to the caller and ends the shard.
    Failed {
        shard: usize,
        damage: Damage,
    },
    ShardEnd {
        shard: usize,
    },
    /// The end of a batch that the order itself has measured out.
    BatchEnd,
    /// A fault that ends all reading.
    Aborted(Error),
}

impl Piece {
    #[inline]
    pub(crate) fn run(&self) -> Option<&Run> {
        match self {
            Self::Records(run) => Some(run),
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
