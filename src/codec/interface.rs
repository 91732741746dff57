//! What every codec's decoder offers: it takes input and gives output in any pieces.

use crate::memory::NoMemory;

/// What one call to a [`Decoder`] did. Output counts even when an error follows it.
pub(super) struct Progress {
    pub consumed: usize,
    pub produced: usize,
    /// Whether a stream has just ended cleanly, or why it cannot go on.
    pub ended: Result<bool, Failure>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Failure {
    Damaged(String),
    /// This says nothing about the stream, so salvage must not pass over it.
    NoMemory,
}

impl Failure {
    pub(super) fn damaged(reason: impl ToString) -> Self {
        Self::Damaged(reason.to_string())
    }
}

impl From<NoMemory> for Failure {
    fn from(_: NoMemory) -> Self {
        Self::NoMemory
    }
}

pub(super) trait Decoder: Send {
    /// Decodes what it can. After a stream's end, further input starts the next stream.
    fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Progress;

    /// The seek points noted since the last call.
    fn take_entrances(&mut self) -> Vec<Entrance> {
        Vec::new()
    }
}

/// A boundary between two deflate blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SeekPoint {
    /// The uncompressed bytes before it.
    pub offset: u64,
    /// The first stored byte that lies wholly after it.
    pub stored_offset: u64,
    /// The byte before that, and how many of its high bits belong to the next block.
    pub byte: u8,
    pub bits: u8,
}

/// A seek point, with the uncompressed bytes before it that later blocks may refer to.
pub(crate) type Entrance = (SeekPoint, Vec<u8>);
