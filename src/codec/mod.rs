//! Compression. A codec wraps the whole framed stream, never single records.

mod decode;
mod detect;
mod encode;
pub(crate) mod foreign;
mod inflate;
mod interface;
mod segment;
mod snappy;
mod stream;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Printable};
pub(crate) use detect::{Detected, HEAD_LEN, detect};
pub(crate) use encode::{Container, Encoding, Packed};
pub(crate) use inflate::WINDOW_LEN;
pub(crate) use interface::{Entrance, SeekPoint};
pub(crate) use segment::{Seam, Seams, inflate_segment};
pub(crate) use stream::{Flow, Stream};

/// How a file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Codec {
    /// Not at all.
    None,
    /// gzip, TensorFlow's `GZIP`.
    Gzip,
    /// zlib, TensorFlow's `ZLIB` and Hadoop's `.deflate`.
    Zlib,
    /// Snappy blocks in TensorFlow's framing.
    Snappy,
    /// Snappy blocks in Hadoop's framing.
    HadoopSnappy,
    /// Zstandard.
    Zstd,
    /// bzip2.
    Bzip2,
    /// xz.
    Xz,
}

impl Codec {
    const ALL: [Self; 8] = [
        Self::None,
        Self::Gzip,
        Self::Zlib,
        Self::Snappy,
        Self::HadoopSnappy,
        Self::Zstd,
        Self::Bzip2,
        Self::Xz,
    ];

    /// The name that [`FromStr`] takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Snappy => "snappy",
            Self::HadoopSnappy => "hadoop-snappy",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }

    pub(crate) fn has_seek_points(self) -> bool {
        matches!(self, Self::Gzip | Self::Zlib)
    }

    /// About the memory that a decompressor takes with its input, for a stream of the default level.
    pub(crate) fn decoder_weight(self) -> usize {
        match self {
            Self::None => 0,
            Self::Gzip | Self::Zlib | Self::Snappy | Self::HadoopSnappy => 1 << 19,
            Self::Zstd => 3 << 20,
            Self::Bzip2 => 4 << 20,
            Self::Xz => 9 << 20,
        }
    }

    /// No stream of this codec holds more bytes than this for each that it stores.
    pub(crate) fn most_expansion(self) -> u64 {
        match self {
            Self::None => 1,
            // The densest element makes 64 bytes from three.
            Self::Snappy | Self::HadoopSnappy => 22,
            // Two bits can repeat 258 bytes.
            Self::Gzip | Self::Zlib => 1032,
            // A block of four bytes can repeat one 2^17 times.
            Self::Zstd => 1 << 15,
            // A chunk of at least six bytes holds up to 2 MiB.
            Self::Xz => 1 << 19,
            // A block of at least ten bytes holds up to 46 MB.
            Self::Bzip2 => 1 << 23,
        }
    }

    /// The codec that a file name's extension asks for. Readers ignore names and go by content.
    pub fn for_file_name(path: impl AsRef<Path>) -> Self {
        let extension = path.as_ref().extension().unwrap_or_default().to_ascii_lowercase();
        // Some shard names carry their number after the extension: `x.gz-00000-of-00002`.
        match extension.to_str().and_then(|extension| extension.split('-').next()) {
            Some("gz" | "gzip") => Self::Gzip,
            Some("zlib" | "zz" | "deflate") => Self::Zlib,
            Some("snappy") => Self::Snappy,
            Some("zst" | "zstd") => Self::Zstd,
            Some("bz2") => Self::Bzip2,
            Some("xz") => Self::Xz,
            _ => Self::None,
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Takes a [name](Codec::name) in any letter case, and TensorFlow's `""` for none.
impl FromStr for Codec {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let named = Self::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name));
        named.or(name.is_empty().then_some(Self::None)).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::invalid(format!("unknown compression \"{}\"; the codecs are {names}", Printable(name)))
        })
    }
}
