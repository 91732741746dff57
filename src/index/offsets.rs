//! An index, expanded so that any record is found at once.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use super::sharing::SharedTable;
use super::{Index, SeekPoints};
use crate::checksum::MaskedCrc;
use crate::codec::Codec;
use crate::cpu;
use crate::error::Result;
use crate::memory::{self, Allocated, TryVec};

/// The low half of the offset at which a record ends, and its tag.
const ROW_LEN: usize = 6;

pub(crate) struct Offsets {
    pub codec: Codec,
    /// The shard's uncompressed size.
    pub bytes: u64,
    pub seek_points: Arc<SeekPoints>,
    table: Arc<SharedTable>,
    /// This shard's part of the table.
    rows: Range<usize>,
    /// Each record at whose end the high half of the offset changes, with that half.
    wraps: Vec<(u64, u64)>,
    has_tags: bool,
}

impl Offsets {
    /// Expands indexes into one table. If another process has done just that, and `shared` is the
    /// [address](Offsets::address) it got, its table is used instead.
    pub(crate) fn expand(indexes: &[&Index], shared: Option<&str>) -> Result<Vec<Self>> {
        let counts =
            indexes.iter().map(|index| usize::try_from(index.entries.count).expect("entries are in memory"));
        let sections = indexes.iter().flat_map(|index| [&index.entries.lengths, &index.entries.tags]);
        let digests: Vec<u8> = sections.flat_map(|section| MaskedCrc::of(section).to_bytes()).collect();
        let name = format!("tfrecord-index-{:08x}", MaskedCrc::of(&digests).get());
        let table =
            Arc::new(SharedTable::new(&name, counts.clone().sum::<usize>() * ROW_LEN, shared, |out| {
                indexes.iter().try_for_each(|index| write_rows(index, out))
            })?);
        let mut end = 0;
        let expanded = indexes.iter().zip(counts).map(|(index, count)| {
            end += count * ROW_LEN;
            Ok(Self {
                codec: index.codec,
                bytes: index.entries.bytes,
                seek_points: Arc::clone(&index.seek_points),
                table: Arc::clone(&table),
                rows: end - count * ROW_LEN..end,
                wraps: wraps(index)?,
                has_tags: index.identity.is_some(),
            })
        });
        memory::collect(expanded)
    }

    /// Where another process on this machine finds the table, if it can.
    pub(crate) fn address(&self) -> Option<String> {
        self.table.address()
    }

    /// Where a record starts. The number of records gives the shard's end.
    #[inline]
    pub(crate) fn start(&self, record: u64) -> u64 {
        let Some(before) = record.checked_sub(1) else { return 0 };
        let [low @ .., _, _] = *self.row(before);
        let passed = &self.wraps[..self.wraps.partition_point(|(wrap, _)| *wrap <= before)];
        let high = passed.last().map_or(0, |(_, high)| *high);
        high << 32 | u64::from(u32::from_le_bytes(low))
    }

    #[inline]
    pub(crate) fn extent(&self, record: u64) -> Range<u64> {
        self.start(record)..self.start(record + 1)
    }

    #[inline]
    pub(crate) fn prefetch(&self, record: u64) {
        cpu::prefetch_line(self.row(record));
    }

    /// Whether a record's tag is the one that it had when it was indexed, as far as the index knows.
    #[inline]
    pub(crate) fn has_tag(&self, record: u64, tag: [u8; 2]) -> bool {
        !self.has_tags || self.row(record)[4..] == tag
    }

    #[inline]
    fn row(&self, record: u64) -> &[u8; ROW_LEN] {
        &self.table.bytes()[self.rows.clone()].as_chunks().0[usize::try_from(record).expect("it is listed")]
    }
}

fn write_rows(index: &Index, out: &mut dyn Write) -> io::Result<()> {
    let tags = index.entries.tags.as_chunks().0.iter().chain(std::iter::repeat(&[0, 0]));
    let mut rows = index.entries.extents().zip(tags);
    let mut chunk = vec![[0; ROW_LEN]; usize::try_from(index.entries.count.min(8192)).expect("small")];
    loop {
        let mut count = 0;
        for (row, (extent, tag)) in chunk.iter_mut().zip(&mut rows) {
            row[..4].copy_from_slice(&extent.end.to_le_bytes()[..4]);
            row[4..].copy_from_slice(tag);
            count += 1;
        }
        if count == 0 {
            return Ok(());
        }
        out.write_all(chunk[..count].as_flattened())?;
    }
}

fn wraps(index: &Index) -> Allocated<Vec<(u64, u64)>> {
    let mut wraps = Vec::new();
    if index.entries.bytes >> 32 > 0 {
        for (record, extent) in (0..).zip(index.entries.extents()) {
            if extent.end >> 32 != extent.start >> 32 {
                wraps.try_push((record, extent.end >> 32))?;
            }
        }
    }
    Ok(wraps)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Entries;

    #[test]
    fn offsets_go_past_four_gibibytes() {
        let sizes = [20, (1 << 32) - 20, 16, 9 << 30, 17, 1 << 32];
        let mut entries = Entries::default();
        sizes.iter().for_each(|size| entries.push(*size, None).unwrap());
        let index = Index { codec: Codec::None, identity: None, entries, seek_points: Arc::default() };
        let offsets = Offsets::expand(&[&index, &index], None).unwrap().pop().unwrap();
        assert!((0..6).map(|record| offsets.extent(record)).eq(index.entries.extents()));
    }
}
