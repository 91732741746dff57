//! The numbers that say which segment each place of a packed row belongs to.
//!
//! They would take several times the bytes of the row's encoded tokens. So an encoded row has the lengths
//! of its segments instead, from which the decoder writes the marks straight into the batch.

use super::dtype::Numbers;
use crate::cpu;
use crate::memory::{Allocated, TryVec};

/// The key of a row's bytes value that has the length of each segment, as a little-endian `u32`.
///
/// It borrows the name of a mark, since no feature may have that name.
pub(crate) const LENGTHS_KEY: &str = "_segment_ids";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    /// The segment's number, from 1.
    Segment,
    /// The place within the segment, from 0.
    Position,
}

impl Mark {
    /// Appends an int32 for each of a row's `places`. Those after the last segment get zero.
    pub(super) fn append(self, lengths: &[u8], places: usize, out: &mut Numbers) -> Allocated {
        let Numbers::Of32(out) = out else { unreachable!("marks are int32") };
        out.make_room(places)?;
        let end = out.len() + places;
        cpu::vectorized(
            #[inline(always)]
            || {
                for (number, len) in (1..).zip(lengths.as_chunks().0) {
                    let positions = 0..u32::from_le_bytes(*len);
                    match self {
                        Self::Segment => out.extend(positions.map(|_| number)),
                        Self::Position => out.extend(positions),
                    }
                }
            },
        );
        out.resize(end, 0);
        Ok(())
    }
}
