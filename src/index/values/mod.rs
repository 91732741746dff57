//! Where the values lie inside a shard's records.
//!
//! For every feature of every record the index has a [`Measure`]. These are kept key by key, so that
//! counting the steps of a dataset reads only the keys that matter. A large record also has a
//! [layout](ValueIndex::layout), with which a part of it can be read and verified alone. Only the summary is read on
//! opening. The rest stays in the file, where the page cache shares it between processes.

mod draft;
mod layout;
mod pages;

use std::io::Seek;
use std::ops::Range;
use std::path::Path;

use super::sections::{damaged, expect_version, read_section};
use super::{Identity, invalid, open_head};
use crate::codec::Codec;
use crate::error::{Error, Result};
use crate::example::units::{Form, Key, Measure};
use crate::file::LocalFile;
use crate::frame::OVERHEAD;
use crate::memory::{self, TryVec};
use crate::proto::varint;
pub(crate) use draft::ValueDraft;
pub(crate) use layout::{BLOCK, Checksums};
use pages::Pages;

const MAGIC: &[u8] = b"TFRVALUE";
const VERSION: u32 = 1;

/// A record with a longer payload has a layout. A shorter one is cheaper to read whole.
pub(crate) const LARGE: u64 = 16 << 10;

/// One key of a shard.
struct Column {
    name: Vec<u8>,
    is_list: bool,
    /// The bytes of its units in all the records.
    bytes: u64,
    /// Where its measures lie in the pages.
    measures: Range<u64>,
}

pub(crate) struct ValueIndex {
    pub codec: Codec,
    pub identity: Identity,
    pub records: u64,
    /// The records' uncompressed size, framing included.
    pub bytes: u64,
    columns: Vec<Column>,
    /// Where the table of layouts starts in the pages, if any record has one.
    layouts: Option<u64>,
    pages: Pages,
}

impl ValueIndex {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::read(path).map_err(|error| error.in_file(path))
    }

    fn read(path: &Path) -> Result<Self> {
        let (head, mut file) = open_head(path)?;
        if head != MAGIC {
            return Err(invalid("it is not a value index"));
        }
        expect_version(&mut file, VERSION)?;
        let summary = read_section(&mut file)?;
        let rest = &mut &summary[..];
        let identity = Identity { size: number(rest)?, sample: number(rest)?, stamp: number(rest)? };
        let (records, bytes, layouts_len) = (number(rest)?, number(rest)?, number(rest)?);
        let codec: Codec =
            str::from_utf8(text(rest)?).ok().and_then(|name| name.parse().ok()).ok_or_else(damaged)?;
        if bytes > identity.size.saturating_mul(codec.most_expansion()) || records > bytes / OVERHEAD as u64 {
            return Err(damaged());
        }
        let table_len = if layouts_len > 0 { (records + 1) * 8 } else { 0 };
        let (mut columns, mut end) = (Vec::new(), layouts_len.saturating_add(table_len));
        while !rest.is_empty() {
            let (name, is_list, bytes) = (memory::copy(text(rest)?)?, number(rest)? == 1, number(rest)?);
            let measures = end..end.saturating_add(number(rest)?);
            end = measures.end;
            columns.try_push(Column { name, is_list, bytes, measures })?;
        }
        let (start, metadata) = (file.stream_position()?, file.get_ref().metadata()?);
        let pages = Pages::new(LocalFile::new(path, file.into_inner(), &metadata), start, end)?;
        let layouts = (layouts_len > 0).then_some(layouts_len);
        Ok(Self { codec, identity, records, bytes, columns, layouts, pages })
    }

    /// The number by which this index knows a key, if any record has it.
    pub(crate) fn find(&self, key: Key<'_>) -> Option<usize> {
        self.columns.iter().position(|column| column.name == key.name && column.is_list == key.is_list)
    }

    /// The bytes that a key's units take in all the records.
    pub(crate) fn bytes_of(&self, key: usize) -> u64 {
        self.columns[key].bytes
    }

    /// Calls `visit` with each record that has a key, in order, and what it holds there.
    pub(crate) fn measures(&self, key: usize, mut visit: impl FnMut(u64, Measure)) -> Result<()> {
        let mut reader = self.pages.reader();
        let mut read = || {
            let mut rest = reader.get(self.columns[key].measures.clone())?;
            let (mut next, mut bytes_left) = (0_u64, self.bytes);
            while !rest.is_empty() {
                let record = next.saturating_add(number(&mut rest)?);
                let measure =
                    unpack(number(&mut rest)?).filter(|_| record < self.records).ok_or_else(damaged)?;
                // Each unit takes a byte at least, which bounds all that is sized by these counts.
                bytes_left = bytes_left.checked_sub(measure.count).ok_or_else(damaged)?;
                visit(record, measure);
                next = record + 1;
            }
            Ok(())
        };
        read().map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.in_file(self.pages.file().path())
    }
}

fn pack(measure: Measure) -> u64 {
    measure.count << 3 | measure.form as u64
}

fn unpack(number: u64) -> Option<Measure> {
    Some(Measure { form: Form::of_number(number & 7)?, count: number >> 3 })
}

fn number(rest: &mut &[u8]) -> Result<u64> {
    varint(rest).map_err(|_| damaged())
}

fn text<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = usize::try_from(number(rest)?).map_err(|_| damaged())?;
    rest.split_off(..len).ok_or_else(damaged)
}
