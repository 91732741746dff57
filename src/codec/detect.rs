//! Tells a file's codec from its first bytes.
//!
//! A valid header outranks any magic: a plain file whose first record has 376 bytes starts like
//! zlib, and one of 559,903 bytes like gzip.

use super::decode::decoder;
use super::{Codec, snappy};
use crate::foreign::HEAD_LEN;
use crate::frame::{HEADER_LEN, peek_length};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detected {
    Codec(Codec),
    /// Neither a valid header nor a known codec: a damaged plain file, or another format.
    Unknown,
    NeedsMore,
}

impl Codec {
    /// The codec whose magic bytes `head` starts with.
    pub(crate) fn by_signature(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which parallel compressors begin.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ if starts_as_zlib(head) => Some(Self::Zlib),
            _ => None,
        }
    }
}

/// Judges a stream that starts with `head`, which is all of it if `at_end`.
pub(crate) fn detect(head: &[u8], at_end: bool) -> Detected {
    if head.len() < HEADER_LEN && !at_end {
        return Detected::NeedsMore;
    }
    if head.is_empty() || peek_length(head).is_some() {
        return Detected::Codec(Codec::None);
    }
    for (codec, prefix) in [(Codec::Snappy, 4), (Codec::HadoopSnappy, 8)] {
        if head.get(prefix..).and_then(snappy::peek).is_some_and(|header| peek_length(&header).is_some()) {
            return Detected::Codec(codec);
        }
    }
    let has_seen_enough = at_end || head.len() >= HEAD_LEN;
    match Codec::by_signature(head) {
        Some(Codec::Zlib) if !has_seen_enough && inflate_start(head).0.len() < HEADER_LEN => {
            Detected::NeedsMore
        }
        Some(codec) => Detected::Codec(codec),
        None if has_seen_enough => Detected::Unknown,
        None => Detected::NeedsMore,
    }
}

/// zlib's two header bytes fit one file in 500 by chance, so its start must inflate as well.
fn starts_as_zlib(head: &[u8]) -> bool {
    let [method, flags, ..] = *head else { return false };
    if method & 0x0f != 8 || u16::from_be_bytes([method, flags]) % 31 != 0 {
        return false;
    }
    let (start, is_sound) = inflate_start(&head[..head.len().min(HEAD_LEN)]);
    is_sound || peek_length(&start).is_some()
}

/// The first bytes that `head` inflates to, and whether that went without error.
fn inflate_start(head: &[u8]) -> (Vec<u8>, bool) {
    let mut start = vec![0; HEAD_LEN];
    let progress = decoder(Codec::Zlib, false).expect("zlib has a decoder").decode(head, &mut start);
    start.truncate(progress.produced);
    (start, progress.ended.is_ok())
}
