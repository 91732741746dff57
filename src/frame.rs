//! The framing of one record, as a header half and a payload half.
//!
//! A record is its length as a little-endian `u64`, the masked CRC of those eight bytes, the
//! payload, and the masked CRC of the payload. A file is records back to back.
//!
//! ```
//! use tfrecord_rs::frame;
//!
//! let mut file = Vec::new();
//! frame::put_header(&mut file, 5);
//! frame::put_payload(&mut file, b"hello");
//!
//! let mut rest = &file[..];
//! let length = frame::get_header(&mut rest)?;
//! assert_eq!(frame::get_payload(&mut rest, length)?, b"hello");
//! assert!(rest.is_empty());
//! # Ok::<(), tfrecord_rs::Error>(())
//! ```

use crate::checksum::MaskedCrc;
use crate::error::{Counted, Error, ErrorKind, Part, Result};

/// Bytes before a payload.
pub const HEADER_LEN: usize = 12;
/// Bytes after a payload.
pub const FOOTER_LEN: usize = 4;
/// Bytes around a payload.
pub(crate) const OVERHEAD: usize = HEADER_LEN + FOOTER_LEN;

/// Appends the header of a record whose payload has `length` bytes.
#[inline]
pub fn put_header(out: &mut Vec<u8>, length: u64) {
    out.extend_from_slice(&header(length));
}

/// Appends a payload and its checksum.
#[inline]
pub fn put_payload(out: &mut Vec<u8>, payload: &[u8]) {
    out.extend_from_slice(payload);
    out.extend_from_slice(&MaskedCrc::of(payload).to_bytes());
}

/// Appends a whole record.
#[inline]
pub fn put_record(out: &mut Vec<u8>, payload: &[u8]) {
    put_header(out, payload.len() as u64);
    put_payload(out, payload);
}

/// Checks the header at the start of `input`, moves past it and returns the payload's length.
///
/// After an error `input` is as it was.
#[inline]
pub fn get_header(input: &mut &[u8]) -> Result<u64> {
    let Some((header, rest)) = input.split_first_chunk() else {
        return Err(cut_header(input.len()));
    };
    let (length, stored) = split_header(header);
    check(Part::Length, &length, stored)?;
    *input = rest;
    Ok(u64::from_le_bytes(length))
}

/// Checks the payload of `length` bytes at the start of `input`, moves past its checksum and
/// returns it without a copy.
///
/// After an error `input` is as it was.
#[inline]
pub fn get_payload<'a>(input: &mut &'a [u8], length: u64) -> Result<&'a [u8]> {
    let parts = usize::try_from(length).ok().and_then(|length| {
        let (payload, rest) = input.split_at_checked(length)?;
        Some((payload, rest.split_first_chunk()?))
    });
    let Some((payload, (stored, rest))) = parts else {
        return Err(cut_payload(length, input.len() as u64));
    };
    check(Part::Data, payload, MaskedCrc::from_bytes(*stored))?;
    *input = rest;
    Ok(payload)
}

#[inline]
pub(crate) fn header(length: u64) -> [u8; HEADER_LEN] {
    let length = length.to_le_bytes();
    let mut header = [0; HEADER_LEN];
    header[..8].copy_from_slice(&length);
    header[8..].copy_from_slice(&MaskedCrc::of(&length).to_bytes());
    header
}

/// The payload length, if `bytes` start with a whole and valid header. Unlike [`get_header`], this
/// builds no error, so it suits a search.
#[inline(always)]
pub(crate) fn peek_length(bytes: &[u8]) -> Option<u64> {
    let (length, stored) = split_header(bytes.first_chunk()?);
    (MaskedCrc::of(&length) == stored).then(|| u64::from_le_bytes(length))
}

/// Checks the payload of one whole frame, header and all.
#[inline(always)]
pub(crate) fn check_payload(frame: &[u8]) -> Result<()> {
    let (payload, stored) = payload_and_checksum(frame);
    check(Part::Data, payload, stored)
}

#[inline(always)]
pub(crate) fn payload_and_checksum(frame: &[u8]) -> (&[u8], MaskedCrc) {
    let (payload, stored) = frame[HEADER_LEN..].split_last_chunk().expect("a frame has a footer");
    (payload, MaskedCrc::from_bytes(*stored))
}

/// Half of a whole frame's stored payload checksum, by which an index recognises the record.
#[inline]
pub(crate) fn tag(frame: &[u8]) -> [u8; 2] {
    *frame.last_chunk().expect("a frame has a footer")
}

#[inline]
fn split_header(header: &[u8; HEADER_LEN]) -> ([u8; 8], MaskedCrc) {
    let [length @ .., a, b, c, d] = *header;
    (length, MaskedCrc::from_bytes([a, b, c, d]))
}

#[inline(always)]
fn check(part: Part, data: &[u8], expected: MaskedCrc) -> Result<()> {
    let found = MaskedCrc::of(data);
    if found == expected { Ok(()) } else { Err(mismatch(part, expected, found)) }
}

#[cold]
fn mismatch(part: Part, expected: MaskedCrc, found: MaskedCrc) -> Error {
    ErrorKind::ChecksumMismatch { part, expected, found }.into()
}

#[cold]
fn cut_header(present: usize) -> Error {
    ErrorKind::UnexpectedEof(format!("the file ends {} into a 12-byte header", Counted(present, "byte")))
        .into()
}

/// The error for a record of which only `present` bytes follow the header.
#[cold]
pub(crate) fn cut_payload(length: u64, present: u64) -> Error {
    let missing = length.saturating_add(FOOTER_LEN as u64) - present;
    ErrorKind::UnexpectedEof(format!(
        "the file ends {} before the end of a record of {}",
        Counted(missing, "byte"),
        Counted(length, "byte")
    ))
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELLO: &[u8] = b"\x05\0\0\0\0\0\0\0\xea\xb2\x04\x3ehello\xbb\x1f\x1c\x19";

    #[test]
    fn writes_the_bytes_that_tensorflow_writes() {
        let mut out = Vec::new();
        put_record(&mut out, b"hello");
        assert_eq!(out, HELLO);
    }

    #[test]
    fn a_failed_get_does_not_move() {
        let mut input = &HELLO[..11];
        assert!(matches!(get_header(&mut input).unwrap_err().kind(), ErrorKind::UnexpectedEof(_)));
        assert_eq!(input.len(), 11);

        let mut input = &HELLO[HEADER_LEN..];
        for length in [6, u64::MAX] {
            let error = get_payload(&mut input, length).unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::UnexpectedEof(_)));
        }
        let error = get_payload(&mut input, 4).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::ChecksumMismatch { part: Part::Data, .. }));
        assert_eq!(get_payload(&mut input, 5).unwrap(), b"hello");
    }
}
