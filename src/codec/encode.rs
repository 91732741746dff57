//! Compresses blocks independently, so on any thread, into what reads as one stream.
//!
//! For gzip and zlib each block is raw deflate, primed with the 32 KiB before it and ended on a
//! byte boundary. Their checksums combine, which gives a single member: TensorFlow reads only the
//! first zlib stream of a file, and older releases only the first gzip member.

use std::io::Write;

use zlib_rs::{Deflate, DeflateConfig, DeflateFlush};

use super::segment::Sum;
use super::{Codec, snappy};
use crate::error::{Error, Result};
use crate::memory::buffer::Buffer;
use crate::memory::{self, Allocated, NoMemory};

/// An empty deflate block that is marked as the last.
const FINAL_BLOCK: [u8; 2] = [3, 0];
/// No name and no time, so that equal data gives equal files.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
const ZLIB_HEADER: [u8; 2] = [0x78, 0x9c];

/// A codec and its level.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    codec: Codec,
    level: i32,
}

/// One compressed block.
pub(crate) struct Packed {
    pub bytes: Buffer,
    /// Of the uncompressed block alone.
    sum: Sum,
}

impl Encoding {
    pub(crate) fn new(codec: Codec, level: Option<i32>) -> Result<Self> {
        let (levels, default) = match codec {
            Codec::Gzip | Codec::Zlib => (Some(0..=9), 6),
            Codec::Zstd => (Some(-7..=22), 3),
            Codec::Bzip2 => (Some(1..=9), 9),
            Codec::Xz => (Some(0..=9), 6),
            Codec::None | Codec::Snappy | Codec::HadoopSnappy => (None, 0),
        };
        let level = match (level, levels) {
            (None, _) => default,
            // zlib's own way to ask for the default.
            (Some(-1), _) if codec != Codec::Zstd => default,
            (Some(level), Some(levels)) if levels.contains(&level) => level,
            (Some(level), Some(levels)) => {
                let (least, most) = levels.into_inner();
                return Err(Error::invalid(format!(
                    "{codec} takes a level from {least} to {most}, not {level}"
                )));
            }
            (Some(_), None) => return Err(Error::invalid(format!("compression \"{codec}\" takes no level"))),
        };
        Ok(Self { codec, level })
    }

    pub(crate) fn compresses(self) -> bool {
        self.codec != Codec::None
    }

    /// The uncompressed bytes in a full block.
    pub(crate) fn block_len(self) -> usize {
        match self.codec {
            // TensorFlow and Hadoop reject a block above 256 KiB, before or after compression.
            Codec::Snappy | Codec::HadoopSnappy => 128 << 10,
            // Blocks share no history, so they should fill the window of zstd's default level.
            Codec::Zstd | Codec::Bzip2 | Codec::Xz => 2 << 20,
            _ => 256 << 10,
        }
    }

    /// How many of the bytes before a block help to compress it.
    pub(crate) fn history_len(self) -> usize {
        if matches!(self.codec, Codec::Gzip | Codec::Zlib) { 32 << 10 } else { 0 }
    }

    pub(crate) fn compress(self, history: &[u8], data: Buffer) -> Allocated<Packed> {
        memory::check()?;
        let sum = Sum::of(self.codec, &data);
        let bytes = match self.codec {
            _ if data.is_empty() => data,
            Codec::Gzip | Codec::Zlib => self.deflate(history, &data).into(),
            Codec::Zstd | Codec::Bzip2 | Codec::Xz => self.whole_stream(&data)?.into(),
            Codec::Snappy => snappy::block(&data).into(),
            Codec::HadoopSnappy => snappy::group(&data).into(),
            Codec::None => data,
        };
        Ok(Packed { bytes, sum })
    }

    /// A block that hardly shrinks, as with JPEGs, is stored as it is. Inflating it is then many times as fast.
    fn deflate(self, history: &[u8], data: &[u8]) -> Vec<u8> {
        let deflated = self.deflate_at_level(history, data);
        let saving = data.len().saturating_sub(deflated.len());
        if self.level > 0 && saving < data.len() / 128 {
            return Self { level: 0, ..self }.deflate_at_level(&[], data);
        }
        deflated
    }

    fn deflate_at_level(self, history: &[u8], data: &[u8]) -> Vec<u8> {
        // A fresh compressor for each block: a reused one's output can depend on its past.
        let mut deflate = Deflate::new_with_config(DeflateConfig {
            level: self.level,
            window_bits: -15,
            mem_level: 9,
            ..DeflateConfig::default()
        });
        if !history.is_empty() {
            deflate.set_dictionary(history).expect("raw deflate takes a dictionary at its start");
        }
        let mut out = vec![0; zlib_rs::compress_bound(data.len()) + 64];
        deflate.compress(data, &mut out, DeflateFlush::SyncFlush).expect("the compressor is fresh");
        let written = usize::try_from(deflate.total_out()).expect("bounded by a slice");
        assert!(written < out.len(), "the output has room for the worst case");
        out.truncate(written);
        out
    }

    /// For the codecs whose readers go on from one stream to the next.
    fn whole_stream(self, data: &[u8]) -> Allocated<Vec<u8>> {
        let level = self.level.unsigned_abs();
        let stream = match self.codec {
            Codec::Bzip2 => {
                // The library panics if it cannot have its tables.
                memory::probe(12 << 20)?;
                let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::new(level));
                encoder.write_all(data).and_then(|()| encoder.finish())
            }
            Codec::Xz => {
                let state = liblzma::stream::Stream::new_easy_encoder(level, liblzma::stream::Check::Crc64);
                let mut encoder =
                    liblzma::write::XzEncoder::new_stream(Vec::new(), state.map_err(|_| NoMemory)?);
                encoder.write_all(data).and_then(|()| encoder.finish())
            }
            _ => zstd::bulk::Compressor::new(self.level).and_then(|mut compressor| {
                compressor.include_checksum(true)?;
                compressor.compress(data)
            }),
        };
        // The level was checked, so nothing else can fail.
        stream.map_err(|_| NoMemory)
    }
}

/// The bytes around one stream's blocks.
pub(crate) struct Container {
    encoding: Encoding,
    sum: Sum,
    has_header: bool,
    /// Whether the stream follows earlier ones in its file, and so may be left out if empty.
    is_sequel: bool,
}

impl Container {
    pub(crate) fn new(encoding: Encoding) -> Self {
        Self { encoding, sum: Sum::of(encoding.codec, &[]), has_header: false, is_sequel: false }
    }

    /// A container that adds to a whole file of the same codec, whose last bytes are `tail`, and how
    /// many of those bytes it replaces.
    pub(crate) fn continuing(encoding: Encoding, tail: &[u8]) -> Result<(Self, u64)> {
        let fresh = Self { is_sequel: !tail.is_empty(), ..Self::new(encoding) };
        if encoding.codec != Codec::Zlib || tail.is_empty() {
            return Ok((fresh, 0));
        }
        // A second zlib stream would be invisible to TensorFlow, so the first is reopened. That is
        // possible when its last block stands alone on a byte boundary, as in the files we write.
        match tail {
            [.., 0, 0, 0xff, 0xff, 3, 0, a, b, c, d] | [0x78, _, 3, 0, a, b, c, d] => {
                let sum = Sum { checksum: u32::from_be_bytes([*a, *b, *c, *d]), len: 0 };
                Ok((Self { sum, has_header: true, ..fresh }, 6))
            }
            _ => Err(Error::invalid(
                "cannot append to a zlib file from another writer, because TensorFlow would silently \
                 ignore the new records",
            )
            .with_hint("write them to a new file")),
        }
    }

    /// Accounts for the next block and returns what must be written before it.
    pub(crate) fn before(&mut self, block: &Packed) -> &'static [u8] {
        self.sum = self.sum.followed_by(self.encoding.codec, block.sum);
        if block.sum.len == 0 { &[] } else { self.header() }
    }

    /// What ends the stream.
    pub(crate) fn end(&mut self) -> Allocated<Vec<u8>> {
        Ok(match self.encoding.codec {
            // TensorFlow can stop for good at an empty gzip member.
            _ if self.is_sequel && !self.has_header => Vec::new(),
            codec @ (Codec::Gzip | Codec::Zlib) => {
                [self.header(), &FINAL_BLOCK, &self.sum.trailer(codec)].concat()
            }
            Codec::Zstd | Codec::Bzip2 | Codec::Xz if self.sum.len == 0 => self.encoding.whole_stream(&[])?,
            _ => Vec::new(),
        })
    }

    fn header(&mut self) -> &'static [u8] {
        match (std::mem::replace(&mut self.has_header, true), self.encoding.codec) {
            (false, Codec::Gzip) => &GZIP_HEADER,
            (false, Codec::Zlib) => &ZLIB_HEADER,
            _ => &[],
        }
    }
}
