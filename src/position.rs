//! Where a record lies in its file.

/// A record boundary in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    /// How many records come before it.
    pub record: u64,
    /// How many bytes come before it, in the uncompressed stream.
    pub offset: u64,
}

impl Position {
    /// The boundary that lies `records` records and `bytes` bytes further on.
    pub(crate) fn after(self, records: usize, bytes: usize) -> Self {
        Self {
            record: self.record.saturating_add(records as u64),
            offset: self.offset.saturating_add(bytes as u64),
        }
    }
}
