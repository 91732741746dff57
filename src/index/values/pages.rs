//! Bytes that are stored in pages with a checksum each, so that any part can be read and verified alone.

use std::ops::Range;

use crate::checksum::MaskedCrc;
use crate::error::{ErrorKind, Result};
use crate::file::LocalFile;
use crate::index::sections::damaged;
use crate::memory::{Allocated, NoMemory, TryVec};

const CONTENT: usize = 1020;
const PAGE: usize = CONTENT + 4;

/// The page's number is part of it, so that a page in the wrong place is found out.
fn checksum(content: &[u8], page: u64) -> [u8; 4] {
    let [a, b, c, d, ..] = (u64::from(MaskedCrc::of(content).get()) ^ page).to_le_bytes();
    [a, b, c, d]
}

/// Appends `content` as pages. The last one may be shorter.
pub(super) fn put_pages(out: &mut Vec<u8>, content: &[u8]) -> Allocated {
    out.make_room(content.len().div_ceil(CONTENT) * PAGE)?;
    for (page, content) in (0..).zip(content.chunks(CONTENT)) {
        out.extend_from_slice(content);
        out.extend(checksum(content, page));
    }
    Ok(())
}

/// The pages that fill a file from some offset to its end.
pub(super) struct Pages {
    file: LocalFile,
    start: u64,
    /// The bytes of content.
    pub len: u64,
}

impl Pages {
    pub(super) fn new(file: LocalFile, start: u64, len: u64) -> Result<Self> {
        let end =
            len.checked_add(len.div_ceil(CONTENT as u64) * 4).and_then(|stored| stored.checked_add(start));
        if end == Some(file.size()) { Ok(Self { file, start, len }) } else { Err(damaged()) }
    }

    pub(super) fn file(&self) -> &LocalFile {
        &self.file
    }

    pub(super) fn reader(&self) -> PageReader<'_> {
        PageReader { pages: self, start: 0, content: Vec::new() }
    }
}

/// Reads content, and keeps the pages that it read last.
pub(super) struct PageReader<'a> {
    pages: &'a Pages,
    start: u64,
    content: Vec<u8>,
}

impl PageReader<'_> {
    pub(super) fn get(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.start > range.end || range.end > self.pages.len {
            return Err(damaged());
        }
        if range.start < self.start || range.end > self.start + self.content.len() as u64 {
            self.load(&range).inspect_err(|_| self.content.clear())?;
        }
        let place = |offset: u64| usize::try_from(offset - self.start).expect("it is in memory");
        Ok(&self.content[place(range.start)..place(range.end)])
    }

    /// The `N` bytes of item `number` in a table that starts at `table`.
    pub(super) fn item<const N: usize>(&mut self, table: u64, number: u64) -> Result<[u8; N]> {
        let start = table.saturating_add(number.saturating_mul(N as u64));
        Ok(*self.get(start..start.saturating_add(N as u64))?.first_chunk().expect("as many as asked for"))
    }

    fn load(&mut self, range: &Range<u64>) -> Result<()> {
        let Pages { file, start, .. } = self.pages;
        let first = range.start / CONTENT as u64;
        let offset = start + first * PAGE as u64;
        let end = (start + range.end.div_ceil(CONTENT as u64) * PAGE as u64).min(file.size());
        let stored = usize::try_from(end - offset).map_err(|_| NoMemory)?;
        self.content.clear();
        self.content.try_pad(stored, 0)?;
        if let (_, Some(error)) = file.fill(&mut self.content, offset) {
            let has_shrunk = matches!(error.kind(), ErrorKind::UnexpectedEof(_));
            return Err(if has_shrunk { damaged() } else { error });
        }
        let mut len = 0;
        for (page, at) in (first..).zip((0..stored).step_by(PAGE)) {
            let end = stored.min(at + PAGE) - 4;
            if self.content[end..end + 4] != checksum(&self.content[at..end], page) {
                return Err(damaged());
            }
            self.content.copy_within(at..end, len);
            len += end - at;
        }
        self.content.truncate(len);
        self.start = first * CONTENT as u64;
        Ok(())
    }
}
