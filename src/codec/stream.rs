//! A sequential input, decompressed by whatever codec it turns out to have.

use std::io::{self, Read};
use std::ops::Range;

use super::Codec;
use super::decode::decoder;
use super::detect::{Detected, detect};
use super::foreign;
use super::inflate::Inflate;
use super::interface::{Decoder, Entrance, Failure};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{NoMemory, TryVec};

/// How a [`Stream`] stands after a call.
pub(crate) enum Flow {
    More,
    /// The input answered [`io::ErrorKind::WouldBlock`]. Nothing is lost, so ask again later.
    Starved,
    End,
    Failed(Error),
}

pub(crate) struct Stream<R> {
    input: R,
    read_len: usize,
    buffer: Vec<u8>,
    unread: Range<usize>,
    input_ended: bool,
    /// The codec that the caller named, if any.
    named: Option<Codec>,
    /// The codec in use, once enough has been seen.
    codec: Option<Codec>,
    decoder: Option<Box<dyn Decoder>>,
    /// Whether the last compressed stream ended cleanly and no other has begun.
    is_whole: bool,
    /// Whether the decoder has nothing more to give without input. zstd fails if it is asked on regardless.
    is_drained: bool,
    pub notes_seek_points: bool,
}

impl<R: Read> Stream<R> {
    pub(crate) fn new(input: R, named: Option<Codec>, read_len: usize) -> Self {
        Self {
            input,
            read_len,
            buffer: Vec::new(),
            unread: 0..0,
            input_ended: false,
            named,
            codec: named.filter(|codec| *codec == Codec::None),
            decoder: None,
            is_whole: false,
            is_drained: false,
            notes_seek_points: false,
        }
    }

    /// Starts at a seek point of a gzip or zlib stream. The input must stand at its stored offset.
    pub(crate) fn enter(&mut self, codec: Codec, entrance: &Entrance) {
        self.codec = Some(codec);
        self.decoder = Some(Box::new(Inflate::enter(codec, entrance)));
    }

    /// The seek points noted since the last call.
    pub(crate) fn take_entrances(&mut self) -> Vec<Entrance> {
        self.decoder.as_mut().map(|decoder| decoder.take_entrances()).unwrap_or_default()
    }

    pub(crate) fn codec(&self) -> Option<Codec> {
        self.codec
    }

    pub(crate) fn input(&self) -> &R {
        &self.input
    }

    pub(crate) fn input_mut(&mut self) -> &mut R {
        &mut self.input
    }

    /// Whether uncompressed bytes come straight from the input, so that it can be skipped ahead.
    pub(crate) fn is_transparent(&self) -> bool {
        self.codec == Some(Codec::None) && self.unread.is_empty()
    }

    /// Writes uncompressed bytes to the start of `out` and counts them, whatever the flow.
    ///
    /// It reads at most once, and not while it has anything to give. So a live pipe is never waited
    /// on needlessly, and every call is short, but one may give nothing and answer [`Flow::More`].
    pub(crate) fn fill(&mut self, out: &mut [u8]) -> (usize, Flow) {
        let mut filled = 0;
        let flow = self.try_fill(out, &mut filled).unwrap_or_else(|error| match error.kind() {
            ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::WouldBlock => Flow::Starved,
            ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::Interrupted => Flow::More,
            _ => Flow::Failed(error),
        });
        (filled, flow)
    }

    fn try_fill(&mut self, out: &mut [u8], filled: &mut usize) -> Result<Flow> {
        if self.codec.is_none() {
            self.read()?;
            self.settle_codec()?;
            return Ok(Flow::More);
        }
        if self.decoder.is_none() {
            *filled = match &self.buffer[self.unread.clone()] {
                [] if self.input_ended => 0,
                [] => self.input.read(out)?,
                mut unread => unread.read(out).inspect(|count| self.unread.start += count)?,
            };
            return Ok(if *filled == 0 { Flow::End } else { Flow::More });
        }
        self.decode(out, filled)?;
        if *filled == 0 && !self.input_ended {
            self.read()?;
            self.decode(out, filled)?;
        }
        match (*filled == 0 && self.input_ended, self.is_whole) {
            (false, _) => Ok(Flow::More),
            (true, true) => Ok(Flow::End),
            (true, false) => {
                Err(ErrorKind::UnexpectedEof(format!("the file ends inside its {} stream", self.name()))
                    .into())
            }
        }
    }

    /// Decodes until `out` is full or the buffered input is used up.
    fn decode(&mut self, out: &mut [u8], filled: &mut usize) -> Result<()> {
        let name = self.name();
        let decoder = self.decoder.as_mut().expect("the stream is compressed");
        while *filled < out.len() && !((self.is_whole || self.is_drained) && self.unread.is_empty()) {
            let progress = decoder.decode(&self.buffer[self.unread.clone()], &mut out[*filled..]);
            self.unread.start += progress.consumed;
            *filled += progress.produced;
            let failed = |failure| match failure {
                Failure::NoMemory => Error::from(NoMemory),
                Failure::Damaged(reason) => Error::from(ErrorKind::Decompression(format!(
                    "the {name} stream is damaged ({reason}), so nothing from here on can be read"
                ))),
            };
            self.is_whole = progress.ended.map_err(failed)?;
            self.is_drained = progress.consumed + progress.produced == 0;
            if self.is_drained && !self.unread.is_empty() {
                return Err(failed(Failure::damaged("it does not advance")));
            }
        }
        Ok(())
    }

    /// Reads once, after whatever is still unread.
    fn read(&mut self) -> Result<()> {
        if self.unread.is_empty() {
            self.unread = 0..0;
        }
        let end = self.unread.end + self.read_len;
        if self.buffer.len() < end {
            self.buffer.try_pad(end - self.buffer.len(), 0)?;
        }
        let count = self.input.read(&mut self.buffer[self.unread.end..end])?;
        self.unread.end += count;
        self.input_ended = count == 0;
        Ok(())
    }

    fn settle_codec(&mut self) -> Result<()> {
        let head = &self.buffer[self.unread.clone()];
        let codec = match (detect(head, self.input_ended, self.named), self.named) {
            (Detected::NeedsMore, _) => return Ok(()),
            (Detected::Codec(found), Some(named)) if found != named && !head.is_empty() => {
                let found = if found == Codec::None {
                    "not compressed (\"none\")".to_owned()
                } else {
                    found.to_string()
                };
                let reason = format!("compression=\"{named}\" was given, but the file is {found}");
                return Err(Error::from(ErrorKind::Decompression(reason))
                    .with_hint("leave the option out to detect it"));
            }
            (Detected::Codec(found), _) => found,
            (Detected::Unknown, Some(named)) if foreign::identify(head).is_none() => named,
            // The framer will say what is wrong with it.
            (Detected::Unknown, _) => Codec::None,
        };
        self.codec = Some(codec);
        self.decoder = decoder(codec, self.notes_seek_points);
        Ok(())
    }

    fn name(&self) -> &'static str {
        self.codec.unwrap_or(Codec::None).name()
    }
}
