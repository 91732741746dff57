//! PNG, through the png crate. Of an animation it gives the still picture.

use std::io::{Cursor, ErrorKind};
use std::ops::Range;

use png::{BitDepth, ColorType, DecodingError, Limits, Transformations};

use super::{Decoder, Fault, Format};
use crate::memory;

pub(super) struct Png<'a> {
    reader: png::Reader<Cursor<&'a [u8]>>,
}

impl From<DecodingError> for Fault {
    fn from(error: DecodingError) -> Self {
        match error {
            DecodingError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => Self::Cut,
            error => Self::other(error),
        }
    }
}

impl<'a> Png<'a> {
    pub(super) fn open(data: &'a [u8], as_stored: bool) -> Result<Self, Fault> {
        // The library buffers whole chunks of metadata. What could expand beyond the file's size is ignored.
        memory::backed(3 * data.len(), || Self::read_header(data, as_stored)).unwrap_or(Err(Fault::NoMemory))
    }

    fn read_header(data: &'a [u8], as_stored: bool) -> Result<Self, Fault> {
        let mut decoder = png::Decoder::new_with_limits(Cursor::new(data), Limits { bytes: usize::MAX });
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let colors = decoder.read_header_info()?.color_type;
        if !(as_stored && matches!(colors, ColorType::Grayscale | ColorType::Indexed)) {
            decoder.set_transformations(Transformations::EXPAND);
        }
        Ok(Self { reader: decoder.read_info()? })
    }
}

impl Decoder for Png<'_> {
    fn dimensions(&self) -> (u32, u32) {
        (self.reader.info().height, self.reader.info().width)
    }

    fn format(&self) -> Format {
        let (colors, depth) = self.reader.output_color_type();
        Format { channels: colors.samples(), is_deep: depth == BitDepth::Sixteen }
    }

    fn has_color_key(&self) -> bool {
        let stored = self.reader.info().color_type;
        stored != ColorType::Indexed && stored != self.reader.output_color_type().0
    }

    fn working_memory(&self) -> usize {
        let (height, width) = self.dimensions();
        self.format().bytes() * width as usize * (height as usize + 2).min(12)
    }

    fn read(&mut self, _: Range<u32>, pixels: &mut [u8]) -> Result<(), Fault> {
        let (height, width) = self.dimensions();
        if self.reader.info().interlaced {
            // Values of under eight bits are merged into what is there.
            pixels.fill(0);
        }
        let frame = self.reader.next_frame(pixels)?;
        if (frame.height, frame.width) != (height, width) {
            return Err(Fault::other("its first frame does not cover it"));
        }
        match frame.bit_depth {
            BitDepth::Eight => {}
            BitDepth::Sixteen => pixels.as_chunks_mut::<2>().0.iter_mut().for_each(|value| value.reverse()),
            bits => unpack(pixels, width as usize, frame.line_size, bits as usize),
        }
        Ok(())
    }
}

/// Gives each value a byte of its own. It works backwards, so nothing is overwritten before it is read.
fn unpack(pixels: &mut [u8], width: usize, packed_width: usize, bits: usize) {
    for row in (0..pixels.len() / width).rev() {
        for column in (0..width).rev() {
            let packed = pixels[row * packed_width + column * bits / 8];
            pixels[row * width + column] = packed << (column * bits % 8) >> (8 - bits);
        }
    }
}
