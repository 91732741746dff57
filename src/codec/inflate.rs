//! gzip and zlib, which can also be entered between two deflate blocks.
//!
//! That needs calls which only zlib's C interface has.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_uint};

use libz_rs_sys as z;

use super::Codec;
use super::interface::{Decoder, Entrance, Failure, Progress, SeekPoint};

/// The uncompressed bytes between seek points. Reaching a record inflates half of that on average,
/// and the points' windows come to about 3% of the file.
const SPACING: u64 = 1 << 20;
pub(crate) const WINDOW_LEN: usize = 32 << 10;

/// Where a call that stops at the end of a block has got to.
pub(super) enum Stop {
    /// With this many high bits of the last byte read belonging to the next block.
    BeforeBlock {
        bits: u8,
    },
    StreamEnd,
    Elsewhere,
}

pub(super) struct Inflate {
    /// Boxed, so that the library's state never sees it move.
    stream: Box<z::z_stream>,
    codec: Codec,
    /// How much of the trailer is yet to pass, in a stream that was entered in the middle.
    trailer: Option<usize>,
    is_in_trailer: bool,
    /// The running totals.
    here: SeekPoint,
    next_point: u64,
    entrances: Vec<Entrance>,
}

// SAFETY: the stream's state is its own, and its other pointers are set anew before each call.
unsafe impl Send for Inflate {}

impl Inflate {
    pub(super) fn new(codec: Codec, notes_seek_points: bool) -> Self {
        let mut stream = Box::<z::z_stream>::default();
        let size = c_int::try_from(size_of::<z::z_stream>()).expect("a small struct");
        // SAFETY: the stream is fresh, and comes with the library's own version and size.
        let status =
            unsafe { z::inflateInit2_(&raw mut *stream, window_bits(codec), z::zlibVersion(), size) };
        assert_eq!(status, z::Z_OK, "there is memory for a decompressor");
        Self {
            stream,
            codec,
            trailer: None,
            is_in_trailer: false,
            here: SeekPoint::default(),
            next_point: if notes_seek_points { SPACING } else { u64::MAX },
            entrances: Vec::new(),
        }
    }

    /// Starts at a seek point. That stream's own checksum cannot be verified, unlike its records'.
    pub(super) fn enter(codec: Codec, (point, window): &Entrance) -> Self {
        let mut inflate = Self::new(codec, false);
        inflate.trailer = Some(if codec == Codec::Gzip { 8 } else { 4 });
        let (stream, bits) = (&raw mut *inflate.stream, c_int::from(point.bits & 7));
        let window = &window[window.len().saturating_sub(WINDOW_LEN)..];
        // SAFETY: the stream is initialised, and the window is copied during the call.
        unsafe {
            z::inflateReset2(stream, -15);
            z::inflatePrime(stream, bits, c_int::from(point.byte) >> (8 - bits));
            z::inflateSetDictionary(stream, window.as_ptr(), clamp(window.len()));
        }
        inflate
    }

    /// Returns the library's status, and the bytes consumed and produced.
    fn call(&mut self, input: &[u8], output: &mut [u8], flush: c_int) -> (c_int, usize, usize) {
        let stream = &mut *self.stream;
        let (given, room) = (clamp(input.len()), clamp(output.len()));
        (stream.next_in, stream.avail_in) = (input.as_ptr(), given);
        (stream.next_out, stream.avail_out) = (output.as_mut_ptr(), room);
        // SAFETY: the stream is initialised, and points into two slices that outlive the call.
        let status = unsafe { z::inflate(stream, flush) };
        let (consumed, produced) = ((given - stream.avail_in) as usize, (room - stream.avail_out) as usize);
        self.here.stored_offset += consumed as u64;
        self.here.offset += produced as u64;
        self.here.byte = input[..consumed].last().copied().unwrap_or(self.here.byte);
        (status, consumed, produced)
    }

    /// Inflates up to the end of a block, and returns the bytes consumed and produced. `None` if it cannot go on.
    pub(super) fn block(&mut self, input: &[u8], output: &mut [u8]) -> Option<(usize, usize, Stop)> {
        let before = self.stream.data_type;
        let (status, consumed, produced) = self.call(input, output, z::Z_BLOCK);
        // The library complains of a call that moves no byte, even if it has used some bits that it held.
        let has_moved = status == z::Z_OK || (status == z::Z_BUF_ERROR && self.stream.data_type != before);
        let stop = match self.bits_before_block() {
            _ if status == z::Z_STREAM_END => Stop::StreamEnd,
            _ if !has_moved => return None,
            Some(bits) => Stop::BeforeBlock { bits },
            None => Stop::Elsewhere,
        };
        Some((consumed, produced, stop))
    }

    /// The latest uncompressed bytes, which the next block may refer to.
    pub(super) fn window(&self) -> Vec<u8> {
        let (mut window, mut len) = (vec![0; WINDOW_LEN], 0);
        // SAFETY: the stream is initialised, and no window is larger than the buffer.
        unsafe { z::inflateGetDictionary(&raw const *self.stream, window.as_mut_ptr(), &raw mut len) };
        window.truncate(len as usize);
        window
    }

    /// If the last call stopped before a block: how many bits of the last byte read belong to that.
    fn bits_before_block(&self) -> Option<u8> {
        const BEFORE_BLOCK: c_int = 128;
        u8::try_from(self.stream.data_type - BEFORE_BLOCK).ok().filter(|bits| *bits < 8)
    }

    /// Notes a seek point if the last call stopped before a block.
    fn note_seek_point(&mut self) {
        let Some(bits) = self.bits_before_block() else { return };
        self.entrances.push((SeekPoint { bits, ..self.here }, self.window()));
        self.next_point = self.here.offset + SPACING;
    }

    /// Readies it for the next stream.
    pub(super) fn restart(&mut self) {
        (self.trailer, self.is_in_trailer) = (None, false);
        // SAFETY: the stream is initialised.
        unsafe { z::inflateReset2(&raw mut *self.stream, window_bits(self.codec)) };
    }

    fn complaint(&self) -> String {
        // SAFETY: a message is one of the library's static C strings.
        let message = (!self.stream.msg.is_null()).then(|| unsafe { CStr::from_ptr(self.stream.msg) });
        message.map_or("it needs a dictionary".into(), CStr::to_string_lossy).into_owned()
    }
}

impl Decoder for Inflate {
    fn decode(&mut self, input: &[u8], output: &mut [u8]) -> Progress {
        let (mut status, mut consumed, mut produced) = (z::Z_OK, 0, 0);
        if self.is_in_trailer {
            status = z::Z_STREAM_END;
        } else if self.here.offset >= self.next_point {
            (status, consumed, produced) = self.call(input, output, z::Z_BLOCK);
            if status == z::Z_OK {
                self.note_seek_point();
            }
        }
        if matches!(status, z::Z_OK | z::Z_BUF_ERROR) {
            // Stopping where the next point is due keeps the points evenly spaced.
            let due =
                usize::try_from(self.next_point.saturating_sub(self.here.offset)).ok().filter(|due| *due > 0);
            let room = due.unwrap_or(usize::MAX).min(output.len() - produced);
            let more = self.call(&input[consumed..], &mut output[produced..][..room], z::Z_NO_FLUSH);
            (status, consumed, produced) = (more.0, consumed + more.1, produced + more.2);
        }
        let ended = match (status, &mut self.trailer) {
            (z::Z_OK | z::Z_BUF_ERROR, _) => Ok(false),
            (z::Z_STREAM_END, None) => Ok(true),
            (z::Z_STREAM_END, Some(left)) => {
                let passed = (input.len() - consumed).min(*left);
                (*left, consumed, self.is_in_trailer) = (*left - passed, consumed + passed, true);
                Ok(*left == 0)
            }
            (z::Z_MEM_ERROR, _) => Err(Failure::NoMemory),
            _ => Err(Failure::Damaged(self.complaint())),
        };
        if ended == Ok(true) {
            self.restart();
        }
        Progress { consumed, produced, ended }
    }

    fn take_entrances(&mut self) -> Vec<Entrance> {
        std::mem::take(&mut self.entrances)
    }
}

impl Drop for Inflate {
    fn drop(&mut self) {
        // SAFETY: the stream is initialised, and is not used again.
        unsafe { z::inflateEnd(&raw mut *self.stream) };
    }
}

fn window_bits(codec: Codec) -> c_int {
    if codec == Codec::Gzip { 16 + 15 } else { 15 }
}

fn clamp(len: usize) -> c_uint {
    len.try_into().unwrap_or(c_uint::MAX)
}
