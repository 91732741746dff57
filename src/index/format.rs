//! Our own index format: a magic number, a version, and sections that are framed like records.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use super::{Draft, Entries, Identity, Index, PackedWindow, SeekPoints, invalid};
use crate::codec::{Codec, Entrance, SeekPoint, WINDOW_LEN};
use crate::error::{Error, Result};
use crate::frame::{self, FOOTER_LEN, HEADER_LEN, OVERHEAD};
use crate::proto::{put_varint, varint};

pub(super) const MAGIC: &[u8] = b"TFRINDEX";
const VERSION: u32 = 1;

impl PackedWindow {
    pub(crate) fn new((point, window): Entrance) -> Self {
        Self(point, zstd::bulk::compress(&window, 1).expect("the level is valid"))
    }
}

pub(super) fn write(draft: &Draft, codec: Codec, identity: Identity) -> Vec<u8> {
    let Draft { entries, windows } = draft;
    let mut summary = Vec::new();
    for number in [identity.size, identity.sample, identity.stamp, entries.count, entries.bytes] {
        summary.extend(number.to_le_bytes());
    }
    summary.extend(codec.name().as_bytes());
    let mut points = Vec::new();
    for PackedWindow(point, window) in windows {
        for number in
            [point.offset, point.stored_offset, point.byte.into(), point.bits.into(), window.len() as u64]
        {
            put_varint(&mut points, number);
        }
    }
    let mut out = [MAGIC, &VERSION.to_le_bytes()].concat();
    let sections = [&summary, &entries.lengths, &entries.tags, &points].into_iter();
    sections
        .chain(windows.iter().map(|window| &window.1))
        .for_each(|section| frame::put_record(&mut out, section));
    out
}

/// Reads on from the magic number, as far as the windows.
pub(super) fn read(file: &mut File, path: &Path) -> Result<Index> {
    let version = u32::from_le_bytes(read_exactly(file, 4)?.try_into().expect("four bytes"));
    if version != VERSION {
        return Err(invalid(format!(
            "the index has version {version}, and this release reads version {VERSION}"
        )));
    }
    let summary = read_section(file)?;
    let (numbers, codec) = summary.split_first_chunk::<40>().ok_or_else(damaged)?;
    let [size, sample, stamp, count, bytes] =
        std::array::from_fn(|index| u64::from_le_bytes(numbers.as_chunks().0[index]));
    let codec = str::from_utf8(codec).ok().and_then(|name| name.parse().ok()).ok_or_else(damaged)?;
    let entries = Entries { count, bytes, lengths: read_section(file)?, tags: read_section(file)? };
    let found = entries.extents().fold((0, 0), |(count, _), extent| (count + 1, extent.end));
    let is_plain_size = codec != Codec::None || bytes == size;
    if found != (count, bytes) || entries.tags.len() as u64 != count * 2 || !is_plain_size {
        return Err(damaged());
    }
    let listed = read_section(file)?;
    let start = file.stream_position()?;
    let points = parse_points(&listed, start).ok_or_else(damaged)?;
    if points.last().map_or(start, |(_, window)| window.end) != file.metadata()?.len() {
        return Err(damaged());
    }
    let seek_points = SeekPoints { path: path.to_owned(), points };
    Ok(Index { codec, identity: Some(Identity { size, sample, stamp }), entries, seek_points })
}

pub(super) fn read_window(path: &Path, place: &Range<u64>) -> Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(place.start))?;
    zstd::bulk::decompress(&read_section(&mut file)?, WINDOW_LEN).map_err(|_| damaged())
}

/// The points, each with its window's place in a file whose windows begin at `end`.
fn parse_points(mut listed: &[u8], mut end: u64) -> Option<Vec<(SeekPoint, Range<u64>)>> {
    let mut points = Vec::new();
    while !listed.is_empty() {
        let mut next = || varint(&mut listed).ok();
        let (offset, stored_offset) = (next()?, next()?);
        let point = SeekPoint {
            offset,
            stored_offset,
            byte: next()?.try_into().ok()?,
            bits: next()?.try_into().ok()?,
        };
        let start = end;
        end = start.checked_add(next()?)?.checked_add(OVERHEAD as u64)?;
        points.push((point, start..end));
    }
    points.is_sorted_by_key(|(point, _)| point.offset).then_some(points)
}

fn read_section(file: &mut File) -> Result<Vec<u8>> {
    let length = frame::peek_length(&read_exactly(file, HEADER_LEN as u64)?).ok_or_else(damaged)?;
    let mut section = read_exactly(file, length.saturating_add(FOOTER_LEN as u64))?;
    let len = frame::get_payload(&mut &section[..], length).map_err(|_| damaged())?.len();
    section.truncate(len);
    Ok(section)
}

/// Memory grows with what is really there, whatever length was promised.
fn read_exactly(file: &mut File, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(usize::try_from(len.min(1 << 20)).expect("small"));
    if file.take(len).read_to_end(&mut bytes)? as u64 == len { Ok(bytes) } else { Err(damaged()) }
}

fn damaged() -> Error {
    invalid("the index is damaged or cut short; build it again")
}
