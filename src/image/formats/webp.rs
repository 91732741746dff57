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
        Ok(Self(WebPDecoder::new(Cursor::new(data))?))
    }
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
