//! The file formats, behind one interface: a header first, and then rows of pixels.

mod jpeg;
mod jpeg_input;
mod png;
mod webp;

use std::fmt::Display;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use super::{Failure, Format, Size};
use crate::error::{Printable, Problem};
use crate::memory;

const MOST_PIXELS: u64 = 1 << 28;

/// A picture whose header has been read. Its size is within bounds, and nothing of that size is allocated yet.
pub(super) struct Source<'a> {
    pub size: Size,
    pub format: Format,
    /// The channels that the file stores. `format` may add alpha to them.
    pub own_channels: usize,
    kind: Kind,
    decoder: Box<dyn Decoder + 'a>,
}

trait Decoder {
    /// The height and the width.
    fn dimensions(&self) -> (u32, u32);
    fn format(&self) -> Format;
    /// Whether the last channel of its format only marks the pixels of one colour as transparent.
    fn has_color_key(&self) -> bool {
        false
    }
    /// Roughly the most that [`Decoder::read`] allocates.
    fn working_memory(&self) -> usize;
    /// Whether it can give some rows without the others.
    fn can_skip_rows(&self) -> bool {
        false
    }
    /// Switches from RGB to opaque RGBA, if that costs it nothing.
    fn prefer_rgba(&mut self) {}
    /// Fills `pixels`, which has exactly the room for `rows`.
    fn read(&mut self, rows: Range<u32>, pixels: &mut [u8]) -> Result<(), Fault>;
}

/// What a decoder has to say.
enum Fault {
    Cut,
    Other(String),
    NoMemory,
}

impl Fault {
    fn other(error: impl Display) -> Self {
        Self::Other(error.to_string())
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Jpeg,
    Png,
    WebP,
}

impl Kind {
    fn of(data: &[u8]) -> Option<Self> {
        match data {
            [0xff, 0xd8, ..] => Some(Self::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::WebP),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        ["JPEG", "PNG", "WebP"][self as usize]
    }

    /// Runs a decoder. Should it panic on some strange file, that is an error of the file like any other.
    fn guard<T>(self, action: impl FnOnce() -> Result<T, Fault>) -> Result<T, Failure> {
        let outcome = panic::catch_unwind(AssertUnwindSafe(action));
        outcome.unwrap_or_else(|_| Err(Fault::other("the decoder failed"))).map_err(|fault| match fault {
            Fault::Cut => format!("the {} picture is cut short", self.name()).into(),
            Fault::Other(cause) => format!(
                "the {} picture cannot be decoded ({})",
                self.name(),
                Printable(cause.trim().trim_matches('"'))
            )
            .into(),
            Fault::NoMemory => Failure::NoMemory,
        })
    }
}

pub(super) fn is_known(data: &[u8]) -> bool {
    Kind::of(data).is_some()
}

impl<'a> Source<'a> {
    /// With `as_stored`, a palette is not applied, and grey values of under eight bits are not scaled up.
    pub(super) fn open(data: &'a [u8], as_stored: bool) -> Result<Self, Failure> {
        let kind = Kind::of(data).ok_or_else(|| foreign(data))?;
        let decoder = kind.guard(|| -> Result<Box<dyn Decoder>, Fault> {
            Ok(match kind {
                Kind::Jpeg => Box::new(jpeg::Jpeg::open(data)?),
                Kind::Png => Box::new(png::Png::open(data, as_stored)?),
                Kind::WebP => Box::new(webp::WebP::open(data)?),
            })
        })?;
        let (height, width) = decoder.dimensions();
        if !(1..=MOST_PIXELS).contains(&(u64::from(height) * u64::from(width))) {
            let name = kind.name();
            return Err(format!(
                "the {name} picture is {width} pixels wide and {height} high, but it must have between 1 and \
                 2^28 pixels"
            )
            .into());
        }
        let format = decoder.format();
        let own_channels = format.channels - usize::from(decoder.has_color_key());
        Ok(Self { size: Size { height, width }, format, own_channels, kind, decoder })
    }

    /// Adds opaque alpha to `format` if the decoder gives that for nothing, and says whether it has.
    pub(super) fn pad_pixels(&mut self) -> bool {
        self.decoder.prefer_rgba();
        std::mem::replace(&mut self.format, self.decoder.format()) != self.format
    }

    /// The rows that must be read in order to get `wanted`.
    pub(super) fn rows_for(&self, wanted: Range<u32>) -> Range<u32> {
        if self.decoder.can_skip_rows() { wanted } else { 0..self.size.height }
    }

    /// Overwrites `pixels` with rows that [`Source::rows_for`] has given.
    pub(super) fn read(mut self, rows: Range<u32>, pixels: &mut [u8]) -> Result<(), Failure> {
        let needed = self.decoder.working_memory();
        let outcome = memory::backed(needed, || self.kind.guard(|| self.decoder.read(rows, pixels)))?;
        // A decoder reports a shortage like damage, and other threads may have taken the memory since.
        outcome.or_else(|failure| memory::probe(needed).map_err(Failure::from).and(Err(failure)))
    }
}

#[cold]
fn foreign(data: &[u8]) -> Problem {
    if data.is_empty() {
        return Problem::hinted("the picture is empty", "pass nullable=True if some records have none");
    }
    Problem::hinted(
        format!(
            "it is not a JPEG, PNG or WebP picture: its {} bytes start with \"{}\"",
            data.len(),
            data[..data.len().min(8)].escape_ascii()
        ),
        "read plain pixels with Raw, and other formats as bytes",
    )
}
