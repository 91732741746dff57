//! Inflates the segments between the seek points of a gzip or zlib file in any order, and proves
//! afterwards that they are what one pass from the start would have given.
//!
//! Nothing is taken on trust from the index. A segment must end on the very bit, and with the very
//! window, that the next one started from, and the segments' checksums must add up to the stream's own.

use super::Codec;
use super::inflate::{Inflate, Stop};
use super::interface::{Entrance, SeekPoint};
use crate::checksum::MaskedCrc;

/// A stream's own kind of checksum over some of its uncompressed bytes, and their number.
#[derive(Clone, Copy)]
pub(super) struct Sum {
    pub checksum: u32,
    pub len: u64,
}

impl Sum {
    /// It is zero for a codec whose library keeps the checksum.
    pub(super) fn of(codec: Codec, bytes: &[u8]) -> Self {
        let checksum = match codec {
            Codec::Gzip => zlib_rs::crc32::crc32(0, bytes),
            Codec::Zlib => zlib_rs::adler32::adler32(1, bytes),
            _ => 0,
        };
        Self { checksum, len: bytes.len() as u64 }
    }

    pub(super) fn followed_by(self, codec: Codec, next: Self) -> Self {
        let checksum = match codec {
            Codec::Gzip => zlib_rs::crc32::crc32_combine(self.checksum, next.checksum, next.len),
            Codec::Zlib => zlib_rs::adler32::adler32_combine(self.checksum, next.checksum, next.len),
            _ => 0,
        };
        Self { checksum, len: self.len + next.len }
    }

    /// What follows the last block of a gzip or zlib stream that has this sum.
    pub(super) fn trailer(self, codec: Codec) -> Vec<u8> {
        if codec == Codec::Gzip {
            [&self.checksum.to_le_bytes(), &self.len.to_le_bytes()[..4]].concat()
        } else {
            self.checksum.to_be_bytes().to_vec()
        }
    }
}

/// What ties a segment to its neighbours.
pub(crate) struct Seam {
    /// Checksums of the windows that it started and ended with.
    windows: [MaskedCrc; 2],
    /// If the stream that it was entered in ends here: its last bytes, and its stored trailer.
    closed: Option<(Sum, Vec<u8>)>,
    /// The bytes of the stream that goes on into the next segment.
    open: Sum,
}

/// Inflates `stored` into all of `out`, from a seek point or the file's start, to another or the file's end.
///
/// `None` means that the bytes are not as the index has them, for whatever reason.
pub(crate) fn inflate_segment(
    codec: Codec,
    from: Option<&Entrance>,
    to: Option<&SeekPoint>,
    stored: &[u8],
    out: &mut [u8],
) -> Option<Seam> {
    let mut inflate = from.map_or_else(|| Inflate::new(codec, false), |from| Inflate::enter(codec, from));
    let first_window = MaskedCrc::of(&inflate.window());
    let (mut read, mut written, mut stream_start, mut closed) = (0, 0, 0, None);
    loop {
        let (consumed, produced, stop) = inflate.block(&stored[read..], &mut out[written..])?;
        (read, written) = (read + consumed, written + produced);
        let is_at_end = match stop {
            Stop::BeforeBlock { bits } => {
                to.is_some_and(|to| to.bits == bits && (bits == 0 || stored.last() == Some(&to.byte)))
            }
            Stop::StreamEnd => {
                // The library checks the trailer of every stream whose start it has seen.
                if from.is_some() && closed.is_none() {
                    let sum = Sum::of(codec, &out[..written]);
                    let trailer = stored[read..].get(..sum.trailer(codec).len())?;
                    (closed, read) = (Some((sum, trailer.to_vec())), read + trailer.len());
                }
                inflate.restart();
                stream_start = written;
                to.is_none()
            }
            Stop::Elsewhere => false,
        };
        if is_at_end && (read, written) == (stored.len(), out.len()) {
            let windows = [first_window, MaskedCrc::of(&inflate.window())];
            return Some(Seam { windows, closed, open: Sum::of(codec, &out[stream_start..]) });
        }
    }
}

/// Follows a file's segments in order.
pub(crate) struct Seams {
    codec: Codec,
    window: MaskedCrc,
    sum: Sum,
}

impl Seams {
    pub(crate) fn new(codec: Codec) -> Self {
        Self { codec, window: MaskedCrc::of(&[]), sum: Sum::of(codec, &[]) }
    }

    /// Whether the next segment follows from all before it. If not, nothing after it can be trusted either.
    pub(crate) fn join(&mut self, Seam { windows, closed, open }: Seam) -> bool {
        let mut holds = std::mem::replace(&mut self.window, windows[1]) == windows[0];
        if let Some((last, trailer)) = closed {
            holds &= self.sum.followed_by(self.codec, last).trailer(self.codec) == trailer;
            self.sum = Sum::of(self.codec, &[]);
        }
        self.sum = self.sum.followed_by(self.codec, open);
        holds
    }
}
