//! Our own format for the index of a shard's records.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::sections::{damaged, expect_version, read_length, read_section};
use super::{Draft, Entries, Identity, Index, Overview, PackedWindow, SeekPoints};
use crate::codec::{Codec, Entrance, SeekPoint, WINDOW_LEN};
use crate::error::Result;
use crate::file::LocalFile;
use crate::frame::{self, FOOTER_LEN, OVERHEAD};
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::proto::{LONGEST_VARINT, put_varint, varint};

pub(super) const MAGIC: &[u8] = b"TFRINDEX";
const VERSION: u32 = 1;

impl PackedWindow {
    pub(crate) fn new((point, window): Entrance) -> Allocated<Self> {
        // The level is valid, so nothing else can fail.
        Ok(Self(point, zstd::bulk::compress(&window, 1).map_err(|_| NoMemory)?))
    }
}

pub(super) fn write(draft: &Draft, codec: Codec, identity: Identity) -> Allocated<Vec<u8>> {
    let Draft { entries, windows, .. } = draft;
    let mut summary = Vec::new();
    for number in [identity.size, identity.sample, identity.stamp, entries.count, entries.bytes] {
        summary.extend(number.to_le_bytes());
    }
    summary.extend(codec.name().as_bytes());
    let mut points = memory::with_capacity(windows.len() * 5 * LONGEST_VARINT)?;
    for PackedWindow(point, window) in windows {
        for number in
            [point.offset, point.stored_offset, point.byte.into(), point.bits.into(), window.len() as u64]
        {
            put_varint(&mut points, number);
        }
    }
    let mut out = [MAGIC, &VERSION.to_le_bytes()].concat();
    let sections = [&summary, &entries.lengths, &entries.tags, &points].into_iter();
    let sections = sections.chain(windows.iter().map(|window| &window.1));
    out.make_room(sections.clone().map(|section| section.len() + OVERHEAD).sum())?;
    sections.for_each(|section| frame::put_record(&mut out, section));
    Ok(out)
}

/// Reads on from the magic number, as far as the windows.
pub(super) fn read(mut file: BufReader<File>, path: &Path) -> Result<Index> {
    let (codec, identity, count, bytes) = read_summary(&mut file)?;
    let entries = Entries { count, bytes, lengths: read_section(&mut file)?, tags: read_section(&mut file)? };
    let found = entries.extents().fold((0, 0), |(count, _), extent| (count + 1, extent.end));
    if found != (count, bytes) || entries.tags.len() as u64 != count * 2 {
        return Err(damaged());
    }
    let seek_points = Arc::new(read_points(file, path, codec, identity.size, bytes)?);
    Ok(Index { codec, identity: Some(identity), entries, seek_points })
}

/// As [`read`], but passes over the records' lengths and tags.
pub(super) fn read_overview(mut file: BufReader<File>, path: &Path) -> Result<Overview> {
    let (codec, Identity { size, .. }, _, bytes) = read_summary(&mut file)?;
    for _ in 0..2 {
        let rest = read_length(&mut file)?.saturating_add(FOOTER_LEN as u64);
        file.seek_relative(rest.try_into().map_err(|_| damaged())?)?;
    }
    Ok(Overview { codec, size, bytes, points: read_points(file, path, codec, size, bytes)? })
}

/// The shard's codec and identity, its records and its uncompressed size.
fn read_summary(file: &mut impl Read) -> Result<(Codec, Identity, u64, u64)> {
    expect_version(file, VERSION)?;
    let summary = read_section(file)?;
    let (numbers, codec) = summary.split_first_chunk::<40>().ok_or_else(damaged)?;
    let [size, sample, stamp, count, bytes] =
        std::array::from_fn(|index| u64::from_le_bytes(numbers.as_chunks().0[index]));
    let codec: Codec = str::from_utf8(codec).ok().and_then(|name| name.parse().ok()).ok_or_else(damaged)?;
    let fits = if codec == Codec::None {
        bytes == size
    } else {
        bytes <= size.saturating_mul(codec.most_expansion())
    };
    if fits { Ok((codec, Identity { size, sample, stamp }, count, bytes)) } else { Err(damaged()) }
}

fn read_points(
    mut file: BufReader<File>,
    path: &Path,
    codec: Codec,
    size: u64,
    bytes: u64,
) -> Result<SeekPoints> {
    let (listed, metadata) = (read_section(&mut file)?, file.get_ref().metadata()?);
    let points = parse_points(&listed, file.stream_position()?..metadata.len())?;
    let are_inside = |(last, _): &(SeekPoint, _)| last.offset <= bytes && last.stored_offset <= size;
    if points.last().is_some_and(|last| !codec.has_seek_points() || !are_inside(last)) {
        return Err(damaged());
    }
    let file = (!points.is_empty()).then(|| LocalFile::new(path, file.into_inner(), &metadata));
    Ok(SeekPoints { file, points })
}

pub(super) fn read_window(file: &LocalFile, place: &Range<u64>) -> Result<Vec<u8>> {
    let mut section = memory::zeroed(usize::try_from(place.end - place.start).map_err(|_| NoMemory)?)?;
    if let (_, Some(error)) = file.fill(&mut section, place.start) {
        return Err(error);
    }
    let mut rest = &section[..];
    let packed = frame::get_header(&mut rest).and_then(|length| frame::get_payload(&mut rest, length));
    zstd::bulk::decompress(packed.map_err(|_| damaged())?, WINDOW_LEN).map_err(|_| damaged())
}

/// The points in ascending order, each with its window's place. Those must fill `windows` exactly.
fn parse_points(mut listed: &[u8], mut windows: Range<u64>) -> Result<Vec<(SeekPoint, Range<u64>)>> {
    let (mut points, mut last) = (Vec::new(), SeekPoint::default());
    while !listed.is_empty() {
        let (point, len) = parse_point(&mut listed).ok_or_else(damaged)?;
        let end = windows.start.saturating_add(len).saturating_add(OVERHEAD as u64);
        if point.offset < last.offset || point.stored_offset < last.stored_offset {
            return Err(damaged());
        }
        points.try_push((point, std::mem::replace(&mut windows.start, end)..end))?;
        last = point;
    }
    if windows.start == windows.end { Ok(points) } else { Err(damaged()) }
}

/// A point, and the length of its window.
fn parse_point(listed: &mut &[u8]) -> Option<(SeekPoint, u64)> {
    let mut next = || varint(listed).ok();
    let (offset, stored_offset) = (next()?, next()?);
    let (byte, bits) = (next()?.try_into().ok()?, next()?.try_into().ok().filter(|bits| *bits < 8)?);
    Some((SeekPoint { offset, stored_offset, byte, bits }, next()?))
}
