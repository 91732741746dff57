//! JPEG, through zune-jpeg.

use std::io::Cursor;
use std::ops::Range;

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

use super::jpeg_input::Input;
use super::{Decoder, Fault, Format};

const START_OF_SCAN: u8 = 0xda;
const END_OF_IMAGE: &[u8] = &[0xff, 0xd9];

pub(super) struct Jpeg<'a> {
    decoder: JpegDecoder<Input<'a>>,
    height: u16,
    width: u16,
    channels: usize,
}

impl From<DecodeErrors> for Fault {
    fn from(error: DecodeErrors) -> Self {
        if error.is_recoverable_eof() { Self::Cut } else { Self::other(error) }
    }
}

impl<'a> Jpeg<'a> {
    pub(super) fn open(data: &'a [u8]) -> Result<Self, Fault> {
        let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
        // Stray bytes between headers are common and harmless. In the pixels, only strictness prevents grey.
        let mut decoder =
            JpegDecoder::new_with_options(Input(Cursor::new(data)), options.set_strict_mode(false));
        decoder.decode_headers()?;
        let info = decoder.info().ok_or(Fault::Cut)?;
        let colors = if info.components == 1 { ColorSpace::Luma } else { ColorSpace::RGB };
        // A cut would go unnoticed whenever a crop ends above it. The headers may hold a thumbnail's end.
        let scans = decoder.inner_reader().position().map_err(DecodeErrors::from)?;
        let scans = usize::try_from(scans).ok().and_then(|start| data.get(start..)).unwrap_or_default();
        if !scans.ends_with(END_OF_IMAGE) && memchr::memmem::rfind(scans, END_OF_IMAGE).is_none() {
            return Err(Fault::Cut);
        }
        let has_several_scans = decoder.buffers_all_coefficients() != Some(false);
        if has_several_scans
            && count_complete_components(data, info.sof.is_progressive()) < info.components.into()
        {
            return Err(Fault::Cut);
        }
        decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colors));
        Ok(Self { decoder, height: info.height, width: info.width, channels: colors.num_components() })
    }
}

/// The components for which some scan brings the last bit of each coefficient.
///
/// The library takes an end marker at its word, even if a tool has put it after a file that was cut.
fn count_complete_components(mut data: &[u8], is_progressive: bool) -> usize {
    let mut finished = [0_u64; 256];
    while let Some(at) = memchr::memchr(0xff, data) {
        data = &data[at + 1..];
        let (marker, length) = match *data {
            [0xd9, ..] => break,
            [marker @ (0xc0..=0xcf | 0xda..=0xfe), high, low, ..] => {
                (marker, u16::from_be_bytes([high, low]))
            }
            _ => continue,
        };
        let Some((segment, rest)) = data[1..].split_at_checked(length.into()) else { break };
        if let (START_OF_SCAN, [_, _, _, components @ .., first, last, bits]) = (marker, segment) {
            let band = match (is_progressive, bits & 15) {
                (false, _) => u64::MAX,
                (true, 0) => (u64::MAX << (first & 63)) & (u64::MAX >> (63 - (last & 63))),
                (true, _) => 0,
            };
            components.iter().step_by(2).for_each(|id| finished[usize::from(*id)] |= band);
        }
        data = rest;
    }
    finished.iter().filter(|band| **band == u64::MAX).count()
}

impl Decoder for Jpeg<'_> {
    fn dimensions(&self) -> (u32, u32) {
        (self.height.into(), self.width.into())
    }

    fn format(&self) -> Format {
        Format { channels: self.channels, is_deep: false }
    }

    fn working_memory(&self) -> usize {
        let rows = if self.decoder.buffers_all_coefficients() == Some(false) { 32 } else { self.height };
        (usize::from(rows) + 32) * (usize::from(self.width) + 32) * 8
    }

    fn can_skip_rows(&self) -> bool {
        true
    }

    fn prefer_rgba(&mut self) {
        if self.channels == 3 && self.decoder.input_colorspace() == Some(ColorSpace::YCbCr) {
            self.decoder.set_options(self.decoder.options().jpeg_set_out_colorspace(ColorSpace::RGBA));
            self.channels = 4;
        }
    }

    fn read(&mut self, rows: Range<u32>, pixels: &mut [u8]) -> Result<(), Fault> {
        let (rows, stride) =
            (rows.start as usize..rows.end as usize, usize::from(self.width) * self.channels);
        let mut lines = self.decoder.scanline_output();
        lines.start()?;
        while lines.output_scanline() < rows.end {
            let status = match lines.output_scanline().checked_sub(rows.start) {
                Some(done) => lines.read_scanlines(&mut pixels[done * stride..], stride)?,
                None => lines.skip_scanlines(rows.start - lines.output_scanline())?,
            };
            if !matches!(status, ScanlineReadStatus::RowsProcessed { rows: 1.. }) {
                return Err(Fault::Cut);
            }
        }
        Ok(())
    }
}
