//! The first half of decoding: where each wanted Feature lies, in a few records at a time.
//!
//! The second half then works down one column of the tile, so its branches on the column's type are
//! taken once and its branches on the data see like values.

use super::expected::{Expected, LONGEST_LAYOUT};
use super::keys::Fingerprint;
use super::lockstep::Lockstep;
use super::plain::EntryWalk;
use super::spot::{ROWS, Spot};
use super::{Padded, Schema};
use crate::cpu;
use crate::error::{Error, ErrorKind, Problem, Result, excerpt};
use crate::example::message::{self, Parts, Visitor};
use crate::example::spec::misplacement;
use crate::memory::{Allocated, TryVec};

/// Every so many records the order of keys is learnt anew, in case it has changed.
const RELEARN_EVERY: usize = 256;

pub(super) struct Tile<'a> {
    schema: &'a Schema,
    /// Each record, with whatever follows it in memory.
    pub records: Vec<&'a [u8]>,
    /// By slot and row. The context's keys have the first slots, the lists' keys the next, and all others the last.
    spots: Vec<[Spot; ROWS]>,
    /// Values that do not lie in one piece.
    scattered: Vec<Parts<'a>>,
    /// Slots whose keys the current record has in the other place: as a list, or in the context.
    misplaced: Vec<usize>,
    /// The context's entries in an earlier record, and how many the current one has had.
    layout: Vec<Expected>,
    place: usize,
    added: usize,
    /// Where the current record's first map goes on, if its first entries were taken in lockstep.
    head_start: Option<usize>,
}

impl<'a> Tile<'a> {
    pub(super) fn new(schema: &'a Schema) -> Allocated<Self> {
        let mut spots = Vec::new();
        spots.try_pad(schema.context.len() + schema.lists.len() + 1, [Spot::ABSENT; ROWS])?;
        Ok(Self {
            schema,
            records: Vec::with_capacity(ROWS),
            spots,
            scattered: Vec::new(),
            misplaced: Vec::new(),
            layout: Vec::new(),
            place: 0,
            added: 0,
            head_start: None,
        })
    }

    /// Replaces its records by the next ones, up to the first that gives an error.
    pub(super) fn fill(&mut self, records: impl Iterator<Item = Padded<'a>>) -> Result<()> {
        let (mut next, mut count) = ([Padded { bytes: &[], len: 0 }; ROWS], 0);
        records.take(ROWS).for_each(|record| (next[count], count) = (record, count + 1));
        if count == ROWS && self.added == 0 {
            // This only learns the order of keys. An error comes again below.
            drop(self.add(next[0], None));
        }
        if self.added > 0 {
            self.records.clear();
            self.spots.fill([Spot::ABSENT; ROWS]);
            self.scattered.clear();
        }
        let lockstep = (count == ROWS).then(|| {
            cpu::vectorized(
                #[inline(always)]
                || Lockstep::walk(&next, &self.layout, &mut self.spots),
            )
        });
        let lockstep = lockstep.flatten();
        next[..count].iter().try_for_each(|record| self.add(*record, lockstep.as_ref()))
    }

    /// Adds a record. After an error it is not part of the tile.
    #[inline]
    fn add(&mut self, record: Padded<'a>, lockstep: Option<&Lockstep>) -> Result<()> {
        self.head_start = lockstep.map(|lockstep| lockstep.next[self.records.len()] as usize);
        (self.place, self.added) = (lockstep.map_or(0, |lockstep| lockstep.taken), self.added + 1);
        self.records.push(record.bytes);
        if self.head_start == Some(record.len) {
            return Ok(());
        }
        self.walk(record).inspect_err(|_| self.records.truncate(self.records.len() - 1))
    }

    #[inline(never)]
    fn walk(&mut self, record: Padded<'a>) -> Result<()> {
        if record.len >= Spot::SCATTERED as usize {
            return Err(message::not_an_example(&[], "it is larger than protobuf allows"));
        }
        // Another core has likely read these bytes, so ask early for those of the records to come.
        cpu::prefetch(record.bytes, 0..record.len);
        self.misplaced.clear();
        message::walk(&record.bytes[..record.len], self)?;
        self.check_places()
    }

    #[inline]
    pub(super) fn spots(&self, slot: usize) -> &[Spot] {
        &self.spots[slot][..self.records.len()]
    }

    /// Wide records have left the nearest cache by now, and their values would be waited for one by one.
    #[inline]
    pub(super) fn prefetch(&self, slot: usize) {
        for (record, spot) in self.records.iter().zip(&self.spots[slot]) {
            if let Some(first) = record.get(spot.start as usize) {
                cpu::prefetch_line(first);
            }
        }
    }

    #[inline(always)]
    pub(super) fn value(&self, slot: usize, row: usize) -> Allocated<Option<Parts<'a>>> {
        Ok(match self.spots[slot][row] {
            Spot::ABSENT => None,
            Spot { start, len: Spot::SCATTERED } => Some(self.scattered[start as usize].try_clone()?),
            Spot { start, len } => Some(Parts::one(&self.records[row][start as usize..][..len as usize])),
        })
    }

    fn check_places(&self) -> Result<()> {
        let row = self.records.len() - 1;
        for slot in self.misplaced.iter().filter(|slot| self.spots[**slot][row] == Spot::ABSENT) {
            let index =
                self.schema.slots.iter().position(|own| own.contains(slot)).expect("every slot has a spec");
            let spec = &self.schema.specs[index];
            if let Some((reason, hint)) = misplacement(&spec.name, spec.is_list()) {
                return Err(self.schema.unfit(spec, Problem::hinted(reason, hint)));
            }
        }
        Ok(())
    }

    /// Where part of the current record starts in it.
    #[inline]
    fn offset_of(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.records[self.records.len() - 1].as_ptr().addr()
    }
}

#[expect(clippy::cast_possible_truncation, reason = "a record's length was checked")]
impl<'a> Visitor<'a> for Tile<'a> {
    fn wants_lists(&self) -> bool {
        self.schema.lists.len() > 0 || self.schema.is_exhaustive
    }

    #[inline]
    fn take_plain_entries(&mut self, map: &mut &'a [u8]) {
        let (row, start) = (self.records.len() - 1, self.offset_of(map));
        // Then an unknown key is an error, or may be a list's.
        let (keys, minds_unknown) = (&self.schema.context, self.wants_lists());
        let mut entries = EntryWalk {
            record: self.records[row],
            left: self.head_start.take().unwrap_or(start)..start + map.len(),
            spots: &mut self.spots,
            row,
        };
        let (layout, place) = (&mut self.layout, &mut self.place);
        *place += cpu::vectorized(
            #[inline(always)]
            || entries.follow(layout.get(*place..).unwrap_or_default()),
        );
        if self.added % RELEARN_EVERY == 1 && !entries.left.is_empty() && *place < LONGEST_LAYOUT {
            layout.resize(*place, Expected::NOTHING);
            *place += entries.look_up(keys, minds_unknown, Some(layout));
        } else if !entries.left.is_empty() {
            *place += cpu::vectorized(
                #[inline(always)]
                || entries.look_up(keys, minds_unknown, None),
            );
        }
        *map = &map[entries.left.start - start..];
    }

    fn entry(&mut self, key: &'a [u8], is_list: bool, value: Parts<'a>) -> Result<()> {
        let (schema, fingerprint) = (self.schema, Fingerprint::of(key));
        self.place += usize::from(!is_list);
        let in_context = schema.context.find(fingerprint, key);
        let in_lists = || schema.lists.find(fingerprint, key).map(|index| schema.context.len() + index);
        let found = if is_list { in_lists() } else { in_context };
        let Some(slot) = found else {
            if let Some(slot) = in_context.or_else(in_lists) {
                self.misplaced.try_push(slot)?;
            }
            if !schema.is_exhaustive {
                return Ok(());
            }
            let key = str::from_utf8(key).map_err(|_| message::not_an_example(&[], "a key is not UTF-8"))?;
            let kind = ErrorKind::Conversion {
                feature: excerpt(key),
                reason: "this key was not in the sample".to_owned(),
            };
            return Err(Error::from(kind).with_hint(super::INFERRED));
        };
        let spot = match value.whole() {
            Some(bytes) => Spot { start: self.offset_of(bytes) as u32, len: bytes.len() as u32 },
            None => {
                self.scattered.try_push(value)?;
                Spot { start: self.scattered.len() as u32 - 1, len: Spot::SCATTERED }
            }
        };
        self.spots[slot][self.records.len() - 1] = spot;
        Ok(())
    }
}
