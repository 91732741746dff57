//! Builds a value index. Threads draft runs of records, and the drafts of a shard are joined in order.

use std::collections::HashMap;

use super::layout::LayoutDraft;
use super::pages::put_pages;
use super::{LARGE, MAGIC, VERSION, pack};
use crate::codec::Codec;
use crate::error::Result;
use crate::example::units::{self, Key, Stored};
use crate::frame::{self, OVERHEAD};
use crate::index::Identity;
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::proto::{LONGEST_VARINT, put_varint};

/// The measures of one key.
#[derive(Default)]
struct Column {
    /// 1 for a feature list or else 0, and then the name.
    key: Vec<u8>,
    /// The first record that has the key, and the one after the last.
    first: u64,
    next: u64,
    /// Each measure, and before all but the first the number of records passed over.
    measures: Vec<u8>,
    bytes: u64,
    /// Where the record that is being drafted has this key among its features.
    slot: usize,
}

impl Column {
    /// Makes ready for the measure of a record.
    fn reach(&mut self, record: u64) -> Allocated {
        self.measures.make_room(2 * LONGEST_VARINT)?;
        if self.measures.is_empty() {
            self.first = record;
        } else {
            put_varint(&mut self.measures, record - self.next);
        }
        Ok(())
    }

    fn has(&self, key: Key<'_>) -> bool {
        self.key[0] == u8::from(key.is_list) && self.key[1..] == *key.name
    }
}

/// The value index of some consecutive records.
#[derive(Default)]
pub(crate) struct ValueDraft {
    records: u64,
    bytes: u64,
    columns: Vec<Column>,
    numbers: HashMap<Vec<u8>, usize>,
    /// The layouts of a run, each with its record.
    drafted: Vec<(u64, LayoutDraft)>,
    /// The layouts of the runs that have been joined, and each one's record and start.
    layouts: Vec<u8>,
    starts: Vec<(u64, u64)>,
}

impl ValueDraft {
    /// An error comes with its record's index.
    pub(crate) fn of<'a>(
        payloads: impl Iterator<Item = &'a [u8]>,
    ) -> std::result::Result<Self, (usize, crate::Error)> {
        let (mut draft, mut found) = (Self::default(), Vec::new());
        for (index, payload) in payloads.enumerate() {
            draft.add(payload, &mut found).map_err(|error| (index, error))?;
        }
        Ok(draft)
    }

    fn add<'a>(&mut self, payload: &'a [u8], found: &mut Vec<(usize, Stored<'a>)>) -> Result<()> {
        units::features(payload, |key, stored| {
            // Records mostly have their keys in one order, which spares the hashing.
            let guess = found.last().map_or(0, |(number, _)| number + 1);
            let number = match self.columns.get(guess) {
                Some(column) if column.has(key) => guess,
                _ => {
                    let mut tagged = vec![u8::from(key.is_list)];
                    tagged.try_extend_from_slice(key.name)?;
                    self.number_of(tagged)?
                }
            };
            match found.get_mut(self.columns[number].slot) {
                Some(earlier) if earlier.0 == number => earlier.1 = stored,
                _ => {
                    self.columns[number].slot = found.len();
                    found.try_push((number, stored))?;
                }
            }
            Ok(())
        })?;
        let mut layout = (payload.len() as u64 > LARGE).then(|| LayoutDraft::new(payload)).transpose()?;
        for (number, stored) in found.drain(..) {
            let (units, column) = (stored.units()?, &mut self.columns[number]);
            column.reach(self.records)?;
            put_varint(&mut column.measures, pack(units.measure));
            column.next = self.records + 1;
            column.bytes += units.bytes.len() as u64;
            layout.iter_mut().try_for_each(|layout| layout.add(number, &units, payload))?;
        }
        layout.into_iter().try_for_each(|layout| self.drafted.try_push((self.records, layout)))?;
        self.records += 1;
        self.bytes += (payload.len() + OVERHEAD) as u64;
        Ok(())
    }

    fn number_of(&mut self, key: Vec<u8>) -> Allocated<usize> {
        if let Some(number) = self.numbers.get(&key) {
            return Ok(*number);
        }
        self.numbers.try_reserve(1).map_err(|_| NoMemory)?;
        self.columns.try_push(Column { key: memory::copy(&key)?, ..Column::default() })?;
        self.numbers.insert(key, self.columns.len() - 1);
        Ok(self.columns.len() - 1)
    }

    /// Adds the run that follows these records.
    pub(crate) fn join(&mut self, run: Self) -> Allocated {
        let mut numbers = memory::with_capacity(run.columns.len())?;
        for added in run.columns {
            let number = self.number_of(added.key)?;
            let column = &mut self.columns[number];
            column.reach(self.records + added.first)?;
            column.measures.try_extend_from_slice(&added.measures)?;
            column.next = self.records + added.next;
            column.bytes += added.bytes;
            numbers.push(number);
        }
        for (record, layout) in run.drafted {
            self.starts.try_push((self.records + record, self.layouts.len() as u64))?;
            layout.put(&mut self.layouts, &numbers)?;
        }
        self.records += run.records;
        self.bytes += run.bytes;
        Ok(())
    }

    /// The file for the runs that have been joined.
    pub(crate) fn into_file(self, codec: Codec, identity: Identity) -> Allocated<Vec<u8>> {
        let Identity { size, sample, stamp } = identity;
        let (mut summary, layouts_len, mut content) = (Vec::new(), self.layouts.len() as u64, self.layouts);
        for number in [size, sample, stamp, self.records, self.bytes, layouts_len, codec.name().len() as u64]
        {
            put_varint(&mut summary, number);
        }
        summary.extend(codec.name().as_bytes());
        // A record without a layout starts where the next one does.
        let mut starts = self.starts.iter().peekable();
        for record in (0..=self.records).take_while(|_| layouts_len > 0) {
            starts.next_if(|(owner, _)| *owner < record);
            content.try_extend_from_slice(
                &starts.peek().map_or(layouts_len, |(_, start)| *start).to_le_bytes(),
            )?;
        }
        for column in &self.columns {
            let (start, name) = (content.len(), &column.key[1..]);
            content.make_room(LONGEST_VARINT + column.measures.len())?;
            put_varint(&mut content, column.first);
            content.extend_from_slice(&column.measures);
            summary.make_room(name.len() + 4 * LONGEST_VARINT)?;
            put_varint(&mut summary, name.len() as u64);
            summary.extend_from_slice(name);
            for number in [column.key[0].into(), column.bytes, (content.len() - start) as u64] {
                put_varint(&mut summary, number);
            }
        }
        let mut file = [MAGIC, &VERSION.to_le_bytes()].concat();
        file.make_room(summary.len() + OVERHEAD)?;
        frame::put_record(&mut file, &summary);
        put_pages(&mut file, &content)?;
        Ok(file)
    }
}
