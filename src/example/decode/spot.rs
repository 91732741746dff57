//! What the first half of decoding finds, for the second half to work from.

/// The records in a tile: enough to share the cost of each step in lockstep, and few enough that tabular
/// records are still in the first-level cache for the second half.
pub(crate) const ROWS: usize = 32;

/// Where a Feature or FeatureList lies in its record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Spot {
    pub start: u32,
    pub len: u32,
}

impl Spot {
    /// All its bytes are the same, so that a tile is cleared quickly.
    pub(super) const ABSENT: Self = Self { start: u32::MAX, len: u32::MAX };
    /// The length that makes `start` an index into a tile's scattered values.
    pub(super) const SCATTERED: u32 = u32::MAX - 1;
}
