//! What the first half of decoding finds, for the second half to work from.

/// The records in a tile: few enough that tabular records are still in the first-level cache for the second half.
pub(super) const ROWS: usize = 16;

/// Where a Feature or FeatureList lies in its record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Spot {
    pub start: u32,
    pub len: u32,
}

impl Spot {
    pub(super) const ABSENT: Self = Self { start: 0, len: u32::MAX };
    /// The length that makes `start` an index into a tile's scattered values.
    pub(super) const SCATTERED: u32 = u32::MAX - 1;
}
