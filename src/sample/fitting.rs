//! Decides which segments of a shard's records make each packed row. The results must never change.

use crate::memory::{Allocated, TryVec};
use crate::proto::{LONGEST_VARINT, put_varint, varint};

/// Records are fitted among this many neighbours.
const GROUP: usize = 4096;
/// Rows that are cut from records laid end to end make bundles of this many.
const SPLIT_BUNDLE: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Packing {
    /// The values in a row. It is not zero.
    pub length: u32,
    pub split: bool,
    pub truncate: bool,
}

/// Some consecutive values of a record.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub record: u64,
    pub start: u64,
    pub len: u32,
}

/// The segments that [`ShardRows::push`] has stored for one row.
pub(super) fn segments(mut row: &[u8]) -> impl Iterator<Item = Segment> {
    let mut record = 0_u64;
    std::iter::from_fn(move || {
        let (distance, len) = (varint(&mut row).ok()?, varint(&mut row).ok()?);
        record = record.wrapping_add(distance >> 1 ^ (distance & 1).wrapping_neg());
        let start = if len & 1 == 1 { varint(&mut row).ok()? } else { 0 };
        Some(Segment { record, start, len: u32::try_from(len >> 1).ok()? })
    })
}

/// The rows of one shard, at about four bytes for each segment.
#[derive(Default)]
pub(crate) struct ShardRows {
    pub(super) bytes: Vec<u8>,
    /// Where each row ends in `bytes`.
    pub(super) ends: Vec<u64>,
    /// For each bundle: the rows up to its end, its first record, and the one after its last.
    pub(super) bundles: Vec<[u64; 3]>,
    /// The first and last record of the rows that are in no bundle yet.
    unbundled: Option<(u64, u64)>,
}

impl ShardRows {
    /// From each record with its number of values.
    pub(crate) fn fit(records: impl Iterator<Item = (u64, u64)>, packing: Packing) -> Allocated<Self> {
        let most = if packing.truncate { packing.length.into() } else { u64::MAX };
        let (mut rows, mut records) =
            (Self::default(), records.map(|(record, len)| (record, len.min(most))).peekable());
        if packing.split {
            rows.lay_end_to_end(&mut records, packing.length)?;
        }
        while records.peek().is_some() {
            rows.fit_group(records.by_ref().take(GROUP), packing.length)?;
        }
        Ok(rows)
    }

    fn lay_end_to_end(&mut self, records: impl Iterator<Item = (u64, u64)>, length: u32) -> Allocated {
        let (mut row, mut room) = (Vec::new(), length);
        for (record, total) in records {
            let mut start = 0;
            while start < total {
                let len = at_most(total - start, room);
                row.try_push(Segment { record, start, len })?;
                (start, room) = (start + u64::from(len), room - len);
                if room == 0 {
                    self.push(row.drain(..))?;
                    room = length;
                    if self.ends.len().is_multiple_of(SPLIT_BUNDLE) {
                        self.end_bundle()?;
                    }
                }
            }
        }
        if !row.is_empty() {
            self.push(row.into_iter())?;
        }
        self.end_bundle()
    }

    /// Rows come in the order of their first segments, and have their segments in the records' order.
    fn fit_group(&mut self, records: impl Iterator<Item = (u64, u64)>, length: u32) -> Allocated {
        let mut segments = Vec::new();
        for (record, total) in records {
            for start in (0..total).step_by(length as usize) {
                segments.try_push(Segment { record, start, len: at_most(total - start, length) })?;
            }
        }
        let mut followers = best_fit(&segments, length)?;
        for first in 0..segments.len() {
            if followers[first] != TAKEN {
                let mut next = first;
                self.push(std::iter::from_fn(|| {
                    let segment = segments.get(next)?;
                    next = std::mem::replace(&mut followers[next], TAKEN);
                    Some(*segment)
                }))?;
            }
        }
        self.end_bundle()
    }

    fn push(&mut self, segments: impl Iterator<Item = Segment>) -> Allocated {
        let mut before = 0;
        for Segment { record, start, len } in segments {
            self.bytes.make_room(3 * LONGEST_VARINT)?;
            let distance = record.wrapping_sub(std::mem::replace(&mut before, record)).cast_signed();
            put_varint(&mut self.bytes, (distance << 1 ^ distance >> 63).cast_unsigned());
            put_varint(&mut self.bytes, u64::from(len) << 1 | u64::from(start > 0));
            if start > 0 {
                put_varint(&mut self.bytes, start);
            }
            let (first, last) = self.unbundled.unwrap_or((record, record));
            self.unbundled = Some((first.min(record), last.max(record)));
        }
        self.ends.try_push(self.bytes.len() as u64)
    }

    fn end_bundle(&mut self) -> Allocated {
        let rows = self.ends.len() as u64;
        self.unbundled.take().map_or(Ok(()), |(first, last)| self.bundles.try_push([rows, first, last + 1]))
    }
}

/// In place of a follower: the row has no more segments, or the segment has been stored.
const LAST: usize = usize::MAX - 1;
const TAKEN: usize = usize::MAX;

/// For each segment, the next one in its row.
///
/// Longest first, and of equal ones the earlier, each goes into the row with the least room that holds
/// it. Of equal rows that is the one that was begun first.
fn best_fit(segments: &[Segment], length: u32) -> Allocated<Vec<usize>> {
    // A record has one short segment at most, so these are no more than a group.
    let short: Vec<usize> = (0..segments.len()).filter(|at| segments[*at].len < length).collect();
    let pair = |high: u32, low: usize| u64::from(high) << 32 | low as u64;
    let low = |pair: u64| usize::try_from(pair & u64::from(u32::MAX)).expect("it has 32 bits");
    let mut by_length: Vec<u64> =
        short.iter().enumerate().map(|(number, at)| pair(!segments[*at].len, number)).collect();
    by_length.sort_unstable();
    // Each row that has room, as that room and its number, in ascending order.
    let (mut open, mut row_of, mut rows) = (Vec::<u64>::new(), vec![0; short.len()], 0);
    for number in by_length.into_iter().map(low) {
        let needed = pair(segments[short[number]].len, 0);
        let found = open.partition_point(|row| *row < needed);
        if found == open.len() {
            open.push(pair(length, rows));
            rows += 1;
        }
        let row = open[found] - needed;
        let place = open[..found].partition_point(|other| *other < row);
        open.copy_within(place..found, place + 1);
        (open[place], row_of[number]) = (row, low(row));
        if row < pair(1, 0) {
            open.remove(place);
        }
    }
    let (mut followers, mut firsts) = (Vec::new(), vec![LAST; rows]);
    followers.try_pad(segments.len(), LAST)?;
    for (at, row) in short.into_iter().zip(row_of).rev() {
        followers[at] = std::mem::replace(&mut firsts[row], at);
    }
    Ok(followers)
}

fn at_most(count: u64, most: u32) -> u32 {
    u32::try_from(count).map_or(most, |count| count.min(most))
}
