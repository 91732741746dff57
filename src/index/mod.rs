//! Where a shard's records lie, and their values. `docs/formats.md` specifies the files.

mod dali;
mod format;
mod offsets;
mod sections;
mod sharing;
pub(crate) mod values;

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::codec::{Codec, Entrance, SeekPoint};
use crate::error::{Error, ErrorKind, Result};
use crate::file::LocalFile;
use crate::frame::OVERHEAD;
use crate::memory::{Allocated, TryVec};
use crate::proto;
pub(crate) use offsets::Offsets;
pub(crate) use sharing::SharedTable;

/// What tells a shard from most others without reading it all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    pub size: u64,
    /// A checksum of its two ends.
    pub sample: u64,
    /// Its version when it was indexed, such as its modification time.
    pub stamp: u64,
}

/// Each record's payload length, and its [tag](crate::frame::tag) if the index has those.
#[derive(Default)]
pub(crate) struct Entries {
    pub count: u64,
    /// The records' uncompressed size, framing included.
    pub bytes: u64,
    lengths: Vec<u8>,
    tags: Vec<u8>,
}

impl Entries {
    #[inline]
    pub(crate) fn push(&mut self, frame_len: u64, tag: Option<[u8; 2]>) -> Allocated {
        self.lengths.make_room(proto::LONGEST_VARINT)?;
        self.tags.try_extend_from_slice(tag.as_ref().map_or(&[], |tag| tag))?;
        self.count += 1;
        self.bytes += frame_len;
        proto::put_varint(&mut self.lengths, frame_len - OVERHEAD as u64);
        Ok(())
    }

    /// Where each frame lies. It ends early at a length that is malformed or overflows.
    pub(crate) fn extents(&self) -> impl Iterator<Item = Range<u64>> {
        let (mut lengths, mut offset) = (&self.lengths[..], 0_u64);
        std::iter::from_fn(move || {
            let end = offset.checked_add(proto::varint(&mut lengths).ok()?)?.checked_add(OVERHEAD as u64)?;
            Some(std::mem::replace(&mut offset, end)..end)
        })
    }
}

/// The seek points of a gzip or zlib shard. Their windows stay in the index file until they are needed.
#[derive(Default)]
pub(crate) struct SeekPoints {
    /// Kept open where descriptors allow, since another process may clean up the cache.
    file: Option<LocalFile>,
    points: Vec<(SeekPoint, Range<u64>)>,
}

impl SeekPoints {
    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = SeekPoint> {
        self.points.iter().map(|(point, _)| *point)
    }

    /// The last point at or before an uncompressed offset.
    pub(crate) fn before(&self, offset: u64) -> Option<&SeekPoint> {
        self.entry_before(offset).map(|(point, _)| point)
    }

    /// The first point at or after an uncompressed offset.
    pub(crate) fn after(&self, offset: u64) -> Option<&SeekPoint> {
        self.points
            .get(self.points.partition_point(|(point, _)| point.offset < offset))
            .map(|(point, _)| point)
    }

    /// The point that [`SeekPoints::before`] gives, with its window.
    ///
    /// There is none if the index has gone or been replaced. The shard is then read from its start,
    /// which is slower but gives the same records.
    pub(crate) fn entrance(&self, offset: u64) -> Result<Option<Entrance>> {
        let Some(((point, place), file)) = self.entry_before(offset).zip(self.file.as_ref()) else {
            return Ok(None);
        };
        match format::read_window(file, place) {
            Ok(window) => Ok(Some((*point, window))),
            Err(error) if matches!(error.kind(), ErrorKind::Io(_) | ErrorKind::UnexpectedEof(_)) => Ok(None),
            Err(error) => Err(error.in_file(file.path())),
        }
    }

    fn entry_before(&self, offset: u64) -> Option<&(SeekPoint, Range<u64>)> {
        self.points[..self.points.partition_point(|(point, _)| point.offset <= offset)].last()
    }
}

/// An index file, checked but not yet expanded for random access.
pub(crate) struct Index {
    pub codec: Codec,
    /// `None` for DALI's format, which records nothing about its shard.
    pub identity: Option<Identity>,
    pub entries: Entries,
    seek_points: Arc<SeekPoints>,
}

impl Index {
    /// Reads an index of either format.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let read = || {
            let (head, file) = open_head(path)?;
            if head == format::MAGIC {
                return format::read(file, path);
            }
            let entries = dali::read(head.chain(file))?;
            Ok(Self { codec: Codec::None, identity: None, entries, seek_points: Arc::default() })
        };
        read().map_err(|error: Error| error.in_file(path))
    }
}

/// All that an index tells, except for its records. It is quick to read however many those are.
pub(crate) struct Overview {
    pub codec: Codec,
    /// The shard's stored size, and its uncompressed size.
    pub size: u64,
    pub bytes: u64,
    pub points: SeekPoints,
}

impl Overview {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // Opening a pipe of that name would wait for good.
        let opened = path.is_file().then(|| open_head(path)).transpose()?;
        let (_, file) =
            opened.filter(|(head, _)| head == format::MAGIC).ok_or_else(|| invalid("it is not an index"))?;
        format::read_overview(file, path)
    }
}

/// Reads as much as the magic number takes. The rest comes in few reads, since each may be a slow request.
fn open_head(path: &Path) -> Result<(Vec<u8>, BufReader<File>)> {
    let (mut head, mut file) = (Vec::new(), BufReader::with_capacity(32 << 10, File::open(path)?));
    (&mut file).take(format::MAGIC.len() as u64).read_to_end(&mut head)?;
    Ok((head, file))
}

/// Collects an index while its shard is scanned.
#[derive(Default)]
pub(crate) struct Draft {
    pub entries: Entries,
    pub windows: Vec<PackedWindow>,
    /// It stays empty unless the scan is for a value index too.
    pub values: values::ValueDraft,
}

/// A seek point with its window compressed.
pub(crate) struct PackedWindow(SeekPoint, Vec<u8>);

impl Draft {
    pub(crate) fn to_native(&self, codec: Codec, identity: Identity) -> Allocated<Vec<u8>> {
        format::write(self, codec, identity)
    }

    pub(crate) fn to_dali(&self) -> Allocated<Vec<u8>> {
        dali::write(&self.entries)
    }
}

pub(crate) fn invalid(reason: impl Into<String>) -> Error {
    ErrorKind::InvalidIndex(reason.into()).into()
}
