//! Records decoded without a spec: every key, as it is stored.

use std::collections::HashSet;
use std::ops::Range;

pub(crate) use super::message::WireValues;
use super::message::{self, Kind, Parts, Visitor};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::TryVec;
use crate::proto::Parsed;

pub(crate) const NOT_UTF8: &str = "str was asked for, but it is not valid UTF-8";

/// The keys of features, and then those of feature lists.
pub(crate) type TextKeys = [HashSet<String>; 2];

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
    /// Whether its bytes values are wanted as text, and are known to be UTF-8.
    pub is_text: bool,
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
    ) -> std::result::Result<Self, (usize, Error)> {
        let mut untyped = Self::default();
        for (index, record) in records.into_iter().enumerate() {
            let walked = message::walk(record, &mut untyped);
            walked
                .and_then(|()| Ok(untyped.ends.try_push(untyped.entries.len())?))
                .map_err(|error| (index, error))?;
        }
        Ok(untyped)
    }

    /// Marks the entries under some keys as text.
    pub(crate) fn with_texts(mut self, keys: &TextKeys) -> std::result::Result<Self, (usize, Error)> {
        for at in 0..if keys.iter().all(HashSet::is_empty) { 0 } else { self.entries.len() } {
            let entry = &self.entries[at];
            let is_text = keys[usize::from(entry.is_list)].contains(entry.key);
            if is_text && !self.cells(entry).iter().all(|cell| self.is_utf8(cell)) {
                let kind =
                    ErrorKind::Conversion { feature: entry.key.to_owned(), reason: NOT_UTF8.to_owned() };
                let record = self.ends.partition_point(|end| *end <= at);
                return Err((record, Error::from(kind).with_hint("name the other features in text=")));
            }
            self.entries[at].is_text = is_text;
        }
        Ok(self)
    }

    /// Whether any bytes values in it are.
    pub(crate) fn is_utf8(&self, cell: &Cell) -> bool {
        let Some((Kind::Bytes, range)) = cell else { return true };
        self.values.strings[range.clone()].iter().all(|bytes| str::from_utf8(bytes).is_ok())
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

    /// The key that the first record has at the place of the next entry.
    #[inline]
    fn usual_key(&self) -> Option<&'a str> {
        let (first_end, start) = self.ends.first().zip(self.ends.last())?;
        Some(self.entries[..*first_end].get(self.entries.len() - start)?.key)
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
        let key = match self.usual_key() {
            // This saves the check, and whoever reads the entries then finds their keys in its cache.
            Some(usual) if usual.as_bytes() == key => usual,
            _ => str::from_utf8(key).map_err(|_| message::not_an_example(&[], "a key is not UTF-8"))?,
        };
        let start = self.cells.len();
        let pushed = if is_list { value.steps(|step| self.push_cell(&step)) } else { self.push_cell(&value) };
        pushed.map_err(|cause| message::unparsed_feature(key, cause))?;
        Ok(self.entries.try_push(Entry {
            key,
            is_list,
            is_text: false,
            size: key.len() + value.len(),
            cells: start..self.cells.len(),
        })?)
    }
}
