//! The text format of DALI and PyPI's `tfrecord`: each record's offset and framed size, on one line.

use std::io::{BufRead, BufReader, Read, Write};

use super::{Entries, invalid};
use crate::error::Result;
use crate::frame::OVERHEAD;
use crate::memory::{Allocated, TryVec};

/// Far longer than two numbers, so that a file of another kind is not read whole.
const LONGEST_LINE: u16 = 256;

pub(super) fn write(entries: &Entries) -> Allocated<Vec<u8>> {
    let mut out = Vec::new();
    for extent in entries.extents() {
        out.make_room(usize::from(LONGEST_LINE))?;
        writeln!(out, "{} {}", extent.start, extent.end - extent.start).expect("a vector takes anything");
    }
    Ok(out)
}

pub(super) fn read(input: impl Read) -> Result<Entries> {
    let (mut input, mut line, mut entries) = (BufReader::new(input), Vec::new(), Entries::default());
    for number in 1_u64.. {
        line.clear();
        if input.by_ref().take(LONGEST_LINE.into()).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = String::from_utf8_lossy(&line);
        let mut words = text.trim_start_matches('\u{feff}').split_ascii_whitespace().map(str::parse::<u64>);
        match (words.next(), words.next(), words.next()) {
            (None, ..) => {}
            (Some(Ok(offset)), Some(Ok(size)), None) => {
                if offset != entries.bytes || size < OVERHEAD as u64 || offset.checked_add(size).is_none() {
                    return Err(invalid(format!(
                        "line {number} of the index is not the record at offset {}",
                        entries.bytes
                    )));
                }
                entries.push(size, None)?;
            }
            _ => return Err(invalid(format!("line {number} of the index is not an offset and a size"))),
        }
    }
    Ok(entries)
}
