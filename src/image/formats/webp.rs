//! WebP, through image-webp. Of an animation it gives the first frame.

use std::io::{Cursor, ErrorKind};
use std::ops::Range;

use image_webp::{DecodingError, WebPDecoder};

use super::{Decoder, Fault, Format};

pub(super) struct WebP<'a>(WebPDecoder<Cursor<&'a [u8]>>);

impl From<DecodingError> for Fault {
    fn from(error: DecodingError) -> Self {
        match error {
            DecodingError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => Self::Cut,
            error => Self::other(error),
        }
    }
}

impl<'a> WebP<'a> {
    pub(super) fn open(data: &'a [u8]) -> Result<Self, Fault> {
        let declared = data[4..].first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
        // The decoder would make up the last few bytes.
        if data.len() - 8 < declared as usize {
            return Err(Fault::Cut);
        }
        let decoder = WebPDecoder::new(Cursor::new(data))?;
        if !lossy_frame_fits(&data[12..], decoder.dimensions()) {
            return Err(Fault::other("its frame has another size than its header gives"));
        }
        Ok(Self(decoder))
    }
}

/// Whether the first frame, if it is lossy, has the width and height that its container gives.
///
/// The library allocates for a frame before it compares them, and for an animation with alpha it never does.
fn lossy_frame_fits(mut chunks: &[u8], mut size: (u32, u32)) -> bool {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
    let mut follows_alpha = false;
    while let Some((header, rest)) = chunks.split_first_chunk::<8>() {
        let name = &header[..4];
        if name == b"VP8 " || follows_alpha {
            let sides =
                rest.get(6..10).map(|sides| (number(&sides[..2]) & 0x3fff, number(&sides[2..]) & 0x3fff));
            return sides == Some(size) && rest[0] & 1 == 0;
        }
        chunks = match rest.split_first_chunk::<16>() {
            Some((frame, inner)) if name == b"ANMF" => {
                size = (number(&frame[6..9]) + 1, number(&frame[9..12]) + 1);
                inner
            }
            _ if name == b"VP8L" => break,
            _ => rest.get((number(&header[4..]) as usize).next_multiple_of(2)..).unwrap_or_default(),
        };
        follows_alpha = name == b"ALPH";
    }
    true
}

impl Decoder for WebP<'_> {
    fn dimensions(&self) -> (u32, u32) {
        let (width, height) = self.0.dimensions();
        (height, width)
    }

    fn format(&self) -> Format {
        Format { channels: 3 + usize::from(self.0.has_alpha()), is_deep: false }
    }

    fn working_memory(&self) -> usize {
        let (height, width) = self.dimensions();
        (height as usize + 16) * (width as usize + 16) * if self.0.is_animated() { 16 } else { 8 }
    }

    fn read(&mut self, _: Range<u32>, pixels: &mut [u8]) -> Result<(), Fault> {
        Ok(self.0.read_image(pixels)?)
    }
}
