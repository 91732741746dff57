//! What our index files have in common: a version, and sections that are framed like records.

use std::io::Read;

use super::invalid;
use crate::error::{Error, Result};
use crate::frame::{self, FOOTER_LEN, HEADER_LEN};
use crate::memory;

/// Reads the version that follows the magic number.
pub(super) fn expect_version(file: &mut impl Read, known: u32) -> Result<()> {
    match u32::from_le_bytes(read_exactly(file, 4)?.try_into().expect("four bytes")) {
        version if version == known => Ok(()),
        version => {
            Err(invalid(format!("the index has version {version}, and this release reads version {known}")))
        }
    }
}

pub(super) fn read_length(file: &mut impl Read) -> Result<u64> {
    frame::peek_length(&read_exactly(file, HEADER_LEN as u64)?).ok_or_else(damaged)
}

pub(super) fn read_section(file: &mut impl Read) -> Result<Vec<u8>> {
    let length = read_length(file)?;
    let mut section = read_exactly(file, length.saturating_add(FOOTER_LEN as u64))?;
    let len = frame::get_payload(&mut &section[..], length).map_err(|_| damaged())?.len();
    section.truncate(len);
    Ok(section)
}

/// Memory grows with what is really there, whatever length was promised.
fn read_exactly(file: &mut impl Read, len: u64) -> Result<Vec<u8>> {
    let mut bytes = memory::with_capacity(usize::try_from(len.min(1 << 20)).expect("small"))?;
    if file.take(len).read_to_end(&mut bytes)? as u64 == len { Ok(bytes) } else { Err(damaged()) }
}

pub(super) fn damaged() -> Error {
    invalid("the index is damaged or cut short").with_hint("build it again")
}
