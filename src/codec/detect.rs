//! Tells a file's codec from its first bytes.
//!
//! A valid header outranks any magic: a plain file whose first record has 376 bytes starts like
//! zlib, and one of 559,903 bytes like gzip.

use super::decode::decoder;
use super::interface::{Failure, Progress};
use super::{Codec, snappy};
use crate::frame::{HEADER_LEN, peek_length};

/// How much of a file's start is enough to tell its format.
pub(crate) const HEAD_LEN: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detected {
    Codec(Codec),
    /// Neither a valid header nor a known codec: a damaged plain file, or another format.
    Unknown,
    NeedsMore,
}

/// The codec whose magic bytes `head` starts with.
pub(super) fn by_signature(head: &[u8]) -> Option<Codec> {
    match head {
        [0x1f, 0x8b, 8, ..] => Some(Codec::Gzip),
        // The second is a skippable frame, with which parallel compressors begin.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Codec::Zstd),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Codec::Bzip2),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
        _ if starts_as_zlib(head) => Some(Codec::Zlib),
        _ => None,
    }
}

/// Judges a stream that starts with `head`, which is all of it if `at_end`.
///
/// The codec that the caller has `named` wins over any other if it decodes `head` to a valid header.
pub(crate) fn detect(head: &[u8], at_end: bool, named: Option<Codec>) -> Detected {
    let found = by_content(head, at_end);
    match named {
        Some(named) if found != Detected::Codec(named) && opening(named, head) == Opening::Valid => {
            Detected::Codec(named)
        }
        _ => found,
    }
}

fn by_content(head: &[u8], at_end: bool) -> Detected {
    if head.len() < HEADER_LEN && !at_end {
        return Detected::NeedsMore;
    }
    if head.is_empty() || peek_length(head).is_some() {
        return Detected::Codec(Codec::None);
    }
    let has_seen_enough = at_end || head.len() >= HEAD_LEN;
    let snappy = [Codec::Snappy, Codec::HadoopSnappy]
        .into_iter()
        .find(|codec| opening(*codec, head) == Opening::Valid);
    match (by_signature(head), snappy) {
        (Some(Codec::Zlib), _) if !has_seen_enough && opening(Codec::Zlib, head) == Opening::Undecided => {
            Detected::NeedsMore
        }
        // Other codecs store incompressible bytes as they are, which can read as a Snappy literal.
        // Their signatures would stand for a first Snappy block of over 100 MB, so they get the doubt.
        (Some(codec), Some(snappy)) if opening(codec, head) == Opening::Invalid => Detected::Codec(snappy),
        (Some(codec), _) | (None, Some(codec)) => Detected::Codec(codec),
        (None, None) if has_seen_enough => Detected::Unknown,
        (None, None) => Detected::NeedsMore,
    }
}

/// Whether the start of a stream decodes to a record's header.
#[derive(PartialEq, Eq)]
enum Opening {
    Valid,
    Invalid,
    /// It takes more of the stream to decode twelve bytes.
    Undecided,
}

fn opening(codec: Codec, head: &[u8]) -> Opening {
    let peeked = match codec {
        Codec::Snappy => snappy::peek(head),
        Codec::HadoopSnappy => head.get(4..).and_then(snappy::peek),
        _ => None,
    };
    let (start, is_sound) = peeked.map_or_else(|| decode_start(codec, head), |start| (start, true));
    match peek_length(&start) {
        Some(_) => Opening::Valid,
        None if is_sound && start.len() < HEADER_LEN => Opening::Undecided,
        None => Opening::Invalid,
    }
}

/// zlib's two header bytes fit one file in 500 by chance, so its start must inflate as well.
fn starts_as_zlib(head: &[u8]) -> bool {
    let [method, flags, ..] = *head else { return false };
    if method & 0x0f != 8 || u16::from_be_bytes([method, flags]) % 31 != 0 {
        return false;
    }
    let (start, is_sound) = decode_start(Codec::Zlib, head);
    is_sound || peek_length(&start).is_some()
}

/// The first bytes that `head` decodes to, and whether that went without finding damage.
fn decode_start(codec: Codec, head: &[u8]) -> (Vec<u8>, bool) {
    let mut input = &head[..head.len().min(HEAD_LEN)];
    let Some(mut decoder) = decoder(codec, false) else { return (input.to_vec(), true) };
    let (mut start, mut filled) = (vec![0; HEAD_LEN], 0);
    loop {
        let Progress { consumed, produced, ended } = decoder.decode(input, &mut start[filled..]);
        (input, filled) = (&input[consumed..], filled + produced);
        if ended.is_err() || consumed + produced == 0 || filled >= HEADER_LEN {
            start.truncate(filled);
            return (start, !matches!(ended, Err(Failure::Damaged(_))));
        }
    }
}
