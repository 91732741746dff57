//! Records decoded without a spec: every key, as it is stored.

use std::ops::Range;

pub(crate) use super::message::WireValues;
use super::message::{self, Kind, Parts, Visitor};
use crate::error::Result;
use crate::memory::TryVec;
use crate::proto::Parsed;

/// Some records, flat, so that decoding them allocates next to nothing.
#[derive(Default)]
pub(crate) struct Untyped<'a> {
    pub values: WireValues<'a>,
    cells: Vec<Cell>,
    entries: Vec<Entry<'a>>,
    /// Where each record's entries end.
    ends: Vec<usize>,
}

pub(crate) struct Entry<'a> {
    pub key: &'a str,
    pub is_list: bool,
    /// The bytes of its key and value.
    pub size: usize,
    cells: Range<usize>,
}

/// One Feature: its kind, and its place among the values of that kind.
pub(crate) type Cell = Option<(Kind, Range<usize>)>;

impl<'a> Untyped<'a> {
    /// Decodes records. An error comes with the index of its record.
    pub(crate) fn decode(
        records: impl IntoIterator<Item = &'a [u8]>,
    ) -> std::result::Result<Self, (usize, crate::error::Error)> {
        let mut untyped = Self::default();
        for (index, record) in records.into_iter().enumerate() {
            let walked = message::walk(record, &mut untyped);
            walked
                .and_then(|()| Ok(untyped.ends.try_push(untyped.entries.len())?))
                .map_err(|error| (index, error))?;
        }
        Ok(untyped)
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The memory that it takes beyond its records.
    pub(crate) fn weight(&self) -> usize {
        self.values.weight() + size_of_val(&*self.cells) + size_of_val(&*self.entries)
    }

    /// A record's entries in wire order. Of two with the same key, the later counts.
    pub(crate) fn entries(&self, record: usize) -> &[Entry<'a>] {
        &self.entries[record.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[record]]
    }

    /// A context entry's one Feature, or a feature list's steps.
    pub(crate) fn cells(&self, entry: &Entry<'_>) -> &[Cell] {
        &self.cells[entry.cells.clone()]
    }

    #[inline]
    fn push_cell(&mut self, feature: &Parts<'a>) -> Parsed<()> {
        let before = [Kind::Bytes, Kind::Float, Kind::Int64].map(|kind| self.values.len(kind));
        let kind = feature.decode(None, &mut self.values)?;
        self.cells.make_room(1)?;
        self.cells.push(kind.map(|kind| (kind, before[kind as usize - 1]..self.values.len(kind))));
        Ok(())
    }
}

impl<'a> Visitor<'a> for Untyped<'a> {
    fn wants_lists(&self) -> bool {
        true
    }

    #[inline]
    fn entry(&mut self, key: &'a [u8], is_list: bool, value: Parts<'a>) -> Result<()> {
        let key = str::from_utf8(key).map_err(|_| message::not_an_example(&[], "a key is not UTF-8"))?;
        let start = self.cells.len();
        let pushed = if is_list { value.steps(|step| self.push_cell(&step)) } else { self.push_cell(&value) };
        pushed.map_err(|cause| message::unparsed_feature(key, cause))?;
        Ok(self.entries.try_push(Entry {
            key,
            is_list,
            size: key.len() + value.len(),
            cells: start..self.cells.len(),
        })?)
    }
}
