//! Where the features of one large record lie, and the checksums of its blocks.

use std::borrow::Cow;
use std::ops::Range;

use super::pages::PageReader;
use super::{ValueIndex, number, pack, unpack};
use crate::checksum::MaskedCrc;
use crate::error::Result;
use crate::example::units::{Form, Measure, Units};
use crate::index::sections::damaged;
use crate::memory::{self, Allocated, TryVec};
use crate::proto::{self, LONGEST_VARINT, put_varint};

/// A payload has a checksum for each block of this many bytes.
pub(crate) const BLOCK: u64 = BLOCK_LEN as u64;
const BLOCK_LEN: usize = 4096;
/// Units of varying size have a mark about this often, at which they can be entered.
const MARK_EVERY: usize = 2048;
/// A layout up to this size is fetched with one read.
const READ_AHEAD: u64 = 8192;

/// One feature of a large record.
#[derive(Clone)]
pub(crate) struct Placed {
    key: usize,
    pub measure: Measure,
    /// Where its units lie in the payload. It is `None` if they do not lie there back to back.
    bytes: Option<Range<u64>>,
    /// Which of the record's marks are its own.
    marks: Range<u64>,
}

/// Bytes of a payload that start with the unit `first`.
pub(crate) struct Stretch {
    pub first: u64,
    pub bytes: Range<u64>,
}

/// A layout that is being built. Its keys are numbered anew when it joins a shard's draft.
pub(super) struct LayoutDraft {
    features: Vec<Placed>,
    checksums: Vec<u8>,
    marks: Vec<u8>,
}

impl LayoutDraft {
    pub(super) fn new(payload: &[u8]) -> Allocated<Self> {
        let (mut checksums, blocks) = (Vec::new(), payload.chunks(BLOCK_LEN));
        checksums.make_room(blocks.len() * 4)?;
        blocks.for_each(|block| checksums.extend(MaskedCrc::of(block).to_bytes()));
        Ok(Self { features: Vec::new(), checksums, marks: Vec::new() })
    }

    pub(super) fn add(&mut self, key: usize, units: &Units<'_>, payload: &[u8]) -> Allocated {
        let bytes = match units.bytes {
            _ if units.bytes.is_empty() => Some(0..0),
            // A mark has 32 bits, which is more than protobuf allows a message.
            Cow::Borrowed(bytes) if u32::try_from(bytes.len()).is_ok() => {
                let start = (bytes.as_ptr().addr() - payload.as_ptr().addr()) as u64;
                Some(start..start + bytes.len() as u64)
            }
            _ => None,
        };
        let first_mark = self.marks.len() as u64 / 8;
        if bytes.is_some() && units.measure.form.width().is_none() {
            self.mark(units)?;
        }
        let marks = first_mark..self.marks.len() as u64 / 8;
        self.features.try_push(Placed { key, measure: units.measure, bytes, marks })
    }

    fn mark(&mut self, units: &Units<'_>) -> Allocated {
        let (bytes, form) = (&*units.bytes, units.measure.form);
        let (mut unit, mut offset, mut marked) = (0, 0, 0);
        while offset < bytes.len() {
            let rest = &bytes[offset..];
            let (count, len) = if form == Form::Ints {
                let last = MARK_EVERY.min(rest.len()) - 1;
                let len = last + form.skip(&rest[last..], 1).expect("the list ends with a whole number");
                (proto::count_varints(&rest[..len]), len)
            } else {
                (1, form.skip(rest, 1).expect("the units were counted"))
            };
            // With a mark before each long unit, a short one before it is read without it.
            if offset - marked >= MARK_EVERY || (len >= MARK_EVERY && offset > 0) {
                let mark = (unit as u64) | (offset as u64) << 32;
                self.marks.try_extend_from_slice(&mark.to_le_bytes())?;
                marked = offset;
            }
            (unit, offset) = (unit + count, offset + len);
        }
        Ok(())
    }

    /// Appends the layout, with each key numbered as `keys` says.
    pub(super) fn put(&self, out: &mut Vec<u8>, keys: &[usize]) -> Allocated {
        let mut directory = Vec::new();
        directory.make_room(self.features.len() * 5 * LONGEST_VARINT)?;
        for Placed { key, measure, bytes, marks } in &self.features {
            let (place, len) =
                bytes.as_ref().map_or((0, 0), |bytes| (bytes.start + 1, bytes.end - bytes.start));
            for number in [keys[*key] as u64, pack(*measure), place, len, marks.end - marks.start] {
                put_varint(&mut directory, number);
            }
        }
        out.make_room(LONGEST_VARINT + directory.len() + self.checksums.len() + self.marks.len())?;
        put_varint(out, directory.len() as u64);
        [&directory, &self.checksums, &self.marks].into_iter().for_each(|part| out.extend_from_slice(part));
        Ok(())
    }
}

/// The layout of one record. Its marks and checksums are read as they are needed.
pub(crate) struct Layout<'a> {
    index: &'a ValueIndex,
    reader: PageReader<'a>,
    features: Vec<Placed>,
    /// Where the checksums and the marks start in the pages.
    checksums: u64,
    marks: u64,
}

impl ValueIndex {
    /// The layout of a record whose payload is longer than [`super::LARGE`].
    pub(crate) fn layout(&self, record: u64, payload_len: u64) -> Result<Layout<'_>> {
        Layout::read(self, record, payload_len).map_err(|error| self.blame(error))
    }
}

impl<'a> Layout<'a> {
    fn read(index: &'a ValueIndex, record: u64, payload_len: u64) -> Result<Self> {
        let table = index.layouts.filter(|_| record < index.records).ok_or_else(damaged)?;
        let mut reader = index.pages.reader();
        let bounds: [u8; 16] = reader.item(table + record * 8, 0)?;
        let [start, end] = bytemuck::cast::<_, [u64; 2]>(bounds).map(u64::from_le);
        let mut head = reader.get(start..end.min(start.saturating_add(READ_AHEAD)))?;
        let (head_len, directory_len) = (head.len(), number(&mut head)?);
        let directory = start + (head_len - head.len()) as u64;
        let checksums = directory.saturating_add(directory_len);
        let (rest, mut features, mut mark_count) =
            (&mut reader.get(directory..checksums)?, Vec::new(), 0_u64);
        while !rest.is_empty() {
            let key = usize::try_from(number(rest)?).map_err(|_| damaged())?;
            let measure = unpack(number(rest)?).ok_or_else(damaged)?;
            let (place, len) = (number(rest)?, number(rest)?);
            let bytes = place.checked_sub(1).map(|start| start..start.saturating_add(len));
            let marks = mark_count..mark_count.saturating_add(number(rest)?);
            let least_len = measure.count.saturating_mul(measure.form.width().unwrap_or(1));
            if bytes.as_ref().is_some_and(|bytes| bytes.end > payload_len || least_len > len) {
                return Err(damaged());
            }
            mark_count = marks.end;
            features.try_push(Placed { key, measure, bytes, marks })?;
        }
        let marks = checksums + payload_len.div_ceil(BLOCK) * 4;
        if marks.saturating_add(mark_count.saturating_mul(8)) != end {
            return Err(damaged());
        }
        Ok(Self { index, reader, features, checksums, marks })
    }

    /// The feature with the key that [`ValueIndex::find`] gave, if the record has it.
    pub(crate) fn feature(&self, key: usize) -> Option<Placed> {
        self.features.iter().find(|feature| feature.key == key).cloned()
    }

    /// The shortest stretch that is known to hold some units, all of which the feature has.
    ///
    /// There is none if the feature can only be had by walking the whole record.
    pub(crate) fn stretch(&mut self, feature: &Placed, units: Range<u64>) -> Result<Option<Stretch>> {
        let Some(bytes) = &feature.bytes else { return Ok(None) };
        let len = bytes.end - bytes.start;
        let (first, start, end) = if let Some(width) = feature.measure.form.width() {
            (units.start, units.start * width, units.end * width)
        } else {
            let (before, _) = self.marks_around(feature, units.start + 1)?;
            let (_, after) = self.marks_around(feature, units.end)?;
            let (first, start) = before.unwrap_or((0, 0));
            (first, start, after.map_or(len, |(_, offset)| offset))
        };
        if start > end || end > len {
            return Err(self.index.blame(damaged()));
        }
        Ok(Some(Stretch { first, bytes: bytes.start + start..bytes.start + end }))
    }

    /// The last mark before a unit and the first at or after it, each as its unit and offset.
    fn marks_around(&mut self, feature: &Placed, unit: u64) -> Result<(Option<Mark>, Option<Mark>)> {
        let (mut left, mut before, mut after) = (feature.marks.clone(), None, None);
        while !left.is_empty() {
            let middle = left.start.midpoint(left.end);
            let stored = self.reader.item(self.marks, middle).map_err(|error| self.index.blame(error))?;
            let mark = (u64::from_le_bytes(stored) & u64::from(u32::MAX), u64::from_le_bytes(stored) >> 32);
            if mark.0 < unit {
                (left.start, before) = (middle + 1, Some(mark));
            } else {
                (left.end, after) = (middle, Some(mark));
            }
        }
        Ok((before, after))
    }

    /// The checksums of some of the payload's blocks.
    pub(crate) fn checksums(&mut self, blocks: Range<u64>) -> Result<Checksums> {
        let stored = self.reader.get(self.checksums + blocks.start * 4..self.checksums + blocks.end * 4);
        Ok(Checksums(memory::copy(stored.map_err(|error| self.index.blame(error))?.as_chunks().0)?))
    }
}

/// Those of some consecutive blocks.
pub(crate) struct Checksums(Vec<[u8; 4]>);

impl Checksums {
    /// Where the first block that fails starts in `bytes`, with its stored and its computed checksum.
    pub(crate) fn first_mismatch(&self, bytes: &[u8]) -> Option<(usize, MaskedCrc, MaskedCrc)> {
        let blocks = bytes.chunks(BLOCK_LEN).zip(&self.0).enumerate();
        blocks
            .map(|(number, (block, stored))| {
                (number * BLOCK_LEN, MaskedCrc::from_bytes(*stored), MaskedCrc::of(block))
            })
            .find(|(_, stored, found)| stored != found)
    }
}

/// A unit's number, and where it starts among the feature's bytes.
type Mark = (u64, u64);
