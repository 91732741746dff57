//! Shards whose records are numbered through, and found by index.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use once_cell::race::OnceBox;

use crate::codec::Codec;
use crate::error::{Error, Result};
use crate::file::LocalFile;
use crate::frame::{self, OVERHEAD};
use crate::framer::Origin;
use crate::index::{self, Offsets};
use crate::position::Position;
use crate::read::shard::{Access, Shard};
use crate::shuffle::{Outline, Stretches};

/// It takes no lock, so it stays usable in a forked child whatever other threads were doing.
pub(crate) struct Catalog {
    pub(super) entries: Vec<Arc<CatalogEntry>>,
    /// The records up to the end of each shard.
    ends: Vec<u64>,
    /// Whether the counts come from a listing of plain files, which may be read without an index.
    is_listed: bool,
}

pub(super) struct CatalogEntry {
    pub shard: Shard,
    /// The stored size.
    pub size: u64,
    pub records: u64,
    offsets: OnceBox<Offsets>,
    file: OnceBox<Arc<LocalFile>>,
}

impl Catalog {
    /// From each shard with its stored size and its number of records.
    pub(crate) fn new(shards: impl IntoIterator<Item = (Shard, u64, u64)>, is_listed: bool) -> Self {
        let entry = |(shard, size, records)| CatalogEntry {
            shard,
            size,
            records,
            offsets: OnceBox::new(),
            file: OnceBox::new(),
        };
        Self::of(shards.into_iter().map(entry).map(Arc::new).collect(), is_listed)
    }

    /// The shards of several catalogs, one after another. It shares their indexes and open files.
    pub(super) fn joined<'a>(catalogs: impl Iterator<Item = &'a Self>) -> Self {
        Self::of(catalogs.flat_map(|catalog| &catalog.entries).cloned().collect(), false)
    }

    fn of(entries: Vec<Arc<CatalogEntry>>, is_listed: bool) -> Self {
        let ends = entries.iter().scan(0, |end, entry| {
            *end += entry.records;
            Some(*end)
        });
        Self { ends: ends.collect(), entries, is_listed }
    }

    pub(crate) fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub(crate) fn offsets(&self, shard: usize) -> Option<&Offsets> {
        self.entries[shard].offsets()
    }

    /// Gives a shard its index, which must have the shard's number of records.
    pub(crate) fn set_offsets(&self, shard: usize, offsets: Offsets) {
        // Another thread may have got there first, with an equal one.
        let _ = self.entries[shard].offsets.set(Box::new(offsets));
    }

    /// A record's shard, and its number there.
    #[inline]
    pub(crate) fn locate(&self, record: u64) -> (usize, u64) {
        let shard = self.ends.partition_point(|end| *end <= record);
        (shard, record - (self.ends[shard] - self.entries[shard].records))
    }

    /// Where a record starts, and its framed size. Its shard must have its index.
    #[inline]
    pub(super) fn extent(&self, record: u64) -> (Origin, u64) {
        let (shard, record) = self.locate(record);
        let extent = self.offsets(shard).expect("the shard has its index").extent(record);
        (Origin { shard, position: Position { record, offset: extent.start } }, extent.end - extent.start)
    }

    /// Starts to load what [`Catalog::extent`] will need.
    pub(super) fn prefetch(&self, record: u64) {
        let (shard, record) = self.locate(record);
        self.offsets(shard).into_iter().for_each(|offsets| offsets.prefetch(record));
    }

    /// Cuts records at the ends of shards, and numbers them within those.
    pub(super) fn split(&self, mut records: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        std::iter::from_fn(move || {
            let (shard, first) = (!records.is_empty()).then(|| self.locate(records.start))?;
            let count = records.end.min(self.ends[shard]) - records.start;
            records.start += count;
            Some((shard, first..first + count))
        })
    }

    /// The uncompressed size of some records. For a shard without its index, that goes by their mean size.
    pub(super) fn framed_len(&self, records: Range<u64>) -> u64 {
        let bytes = |(shard, records): (usize, Range<u64>)| match self.offsets(shard) {
            Some(offsets) => offsets.start(records.end) - offsets.start(records.start),
            None => (records.end - records.start) * self.entries[shard].record_len(),
        };
        self.split(records).map(bytes).sum()
    }

    /// A record's uncompressed size, or in a listed shard the mean stored one. So it does not depend on
    /// which indexes have been loaded.
    pub(crate) fn likely_len(&self, record: u64) -> u64 {
        let entry = &self.entries[self.locate(record).0];
        if self.is_listed { entry.size / entry.records } else { self.framed_len(record..record + 1) }
    }

    /// The shards that hold any of `records`, in order.
    pub(crate) fn shards_of(&self, records: &Stretches) -> Vec<usize> {
        let mut holds_any = vec![false; self.entries.len()];
        records.ranges().flat_map(|range| self.split(range)).for_each(|(shard, _)| holds_any[shard] = true);
        (0..holds_any.len()).filter(|shard| holds_any[*shard]).collect()
    }

    pub(crate) fn shard(&self, shard: usize) -> &Shard {
        &self.entries[shard].shard
    }

    /// Places an error at a record that was gathered from here.
    pub(crate) fn blame(&self, origin: Origin, error: Error) -> Error {
        error.at(origin.position).in_file(&self.shard(origin.shard).name)
    }

    /// The same, unless the error names a file already, as one in an index does.
    pub(super) fn blame_unless_placed(&self, origin: Origin, error: Error) -> Error {
        if error.path().is_some() { error } else { self.blame(origin, error) }
    }

    /// The largest mean size of the records of any of these shards.
    pub(crate) fn record_len(&self, shards: &[usize]) -> u64 {
        shards.iter().map(|shard| self.entries[*shard].record_len()).max().unwrap_or(1)
    }

    /// What the block shuffle goes by. It does not depend on which indexes are loaded, or on their format.
    pub(crate) fn outlines(&self) -> Vec<Outline> {
        let outline = |entry: &CatalogEntry| Outline {
            records: entry.records,
            record_len: entry.record_len(),
            is_divisible: !self.is_listed && entry.is_seekable(),
        };
        self.entries.iter().map(|entry| outline(entry)).collect()
    }
}

impl CatalogEntry {
    #[inline]
    pub(super) fn offsets(&self) -> Option<&Offsets> {
        self.offsets.get()
    }

    /// The mean framed size, rounded up.
    pub(super) fn record_len(&self) -> u64 {
        let bytes = self.offsets().map_or(self.size, |offsets| offsets.bytes);
        bytes.div_ceil(self.records.max(1)).max(OVERHEAD as u64)
    }

    pub(super) fn is_seekable(&self) -> bool {
        self.offsets().is_some_and(|offsets| offsets.codec == Codec::None || offsets.codec.has_seek_points())
    }

    /// Whether one read gives any one record.
    pub(super) fn is_direct(&self) -> bool {
        matches!(self.shard.access, Access::Local(_)) && self.is_plain()
    }

    /// Whether its index is there, and says that it is not compressed.
    pub(super) fn is_plain(&self) -> bool {
        self.offsets().is_some_and(|offsets| offsets.codec == Codec::None)
    }

    /// The open file, or `None` if the caller supplies the bytes.
    #[inline]
    pub(super) fn file(&self) -> Result<Option<&Arc<LocalFile>>> {
        let Access::Local(path) = &self.shard.access else { return Ok(None) };
        let open = || {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.len() != self.size {
                return Err(index::invalid(format!(
                    "the file has gone from {} to {} bytes since the dataset was opened",
                    self.size,
                    metadata.len()
                ))
                .with_hint("open it again"));
            }
            Ok(Box::new(Arc::new(LocalFile::new(path, file, &metadata))))
        };
        self.file.get_or_try_init(open).map(Some)
    }

    /// Checks that a frame with a valid header is the one that was indexed under its number.
    #[inline]
    pub(super) fn confirm(&self, frame: &[u8], length: u64, at: Position) -> Result<()> {
        let Some(offsets) = self.offsets() else { return Ok(()) };
        let is_same = offsets.extent(at.record) == (at.offset..at.offset + frame.len() as u64)
            && length == (frame.len() - OVERHEAD) as u64
            && offsets.has_tag(at.record, frame::tag(frame));
        if is_same { Ok(()) } else { Err(changed()) }
    }

    /// The error for a file that turns out to have other than its number of records.
    pub(super) fn miscounted(&self, fewer_or_more: &str) -> Error {
        index::invalid(format!(
            "the file has {fewer_or_more} than the {} records listed for it",
            self.records
        ))
    }
}

#[cold]
fn changed() -> Error {
    index::invalid("the record is not the one that was indexed")
        .with_hint("if the file has changed, build its index again")
}
