//! Where a shard's chunks come from: a plain file, a decompressor, or the caller.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::codec::{Codec, Entrance, Flow, Stream};
use crate::error::Result;
use crate::file::LocalFile;
use crate::frame::{self, HEADER_LEN};
use crate::memory::NoMemory;
use crate::memory::buffer::{Buffer, Spares};

/// One file to read.
#[derive(Clone, Debug)]
pub(crate) struct Shard {
    /// What errors call it.
    pub name: PathBuf,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Local(PathBuf),
    /// The caller supplies the bytes, which are there to be had.
    Fetched,
    /// The caller supplies the bytes, which may not exist yet. So they are asked for only when
    /// nothing else can be done.
    Live,
}

impl Shard {
    pub(crate) fn local(path: impl Into<PathBuf>) -> Self {
        let name = path.into();
        // The file is opened later, when the working directory may have changed.
        let path = std::path::absolute(&name).unwrap_or_else(|_| name.clone());
        Self { name, access: Access::Local(path) }
    }

    pub(crate) fn supplied(name: PathBuf, is_live: bool) -> Self {
        Self { name, access: if is_live { Access::Live } else { Access::Fetched } }
    }
}

/// Some uncompressed bytes, and how the shard stands after them.
pub(super) struct Chunk {
    pub bytes: Buffer,
    pub flow: Flow,
}

impl Chunk {
    /// Ends the shard because memory has run out.
    pub(super) fn shortage() -> Self {
        Self { bytes: Buffer::default(), flow: Flow::Failed(NoMemory.into()) }
    }
}

pub(crate) enum Source {
    /// An uncompressed file, whose chunks can be read in parallel.
    Plain {
        file: Arc<LocalFile>,
        unread: Range<u64>,
    },
    Sequential(Box<Sequential>),
}

impl Source {
    /// Opens a shard, to be read from an uncompressed offset to its end.
    pub(crate) fn whole(access: &Access, named: Option<Codec>, start: u64, chunk_len: usize) -> Result<Self> {
        let Access::Local(path) = access else {
            return Ok(Self::sequential(StoredBytes::Supplied(None), named, start, chunk_len));
        };
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(Self::sequential(StoredBytes::Pipe(file), named, start, chunk_len));
        }
        let file = Arc::new(LocalFile::new(path, file, &metadata));
        let mut head = [0; HEADER_LEN];
        let head = &mut head[..file.available(0, HEADER_LEN)];
        if let (_, Some(error)) = file.fill(head, 0) {
            return Err(error);
        }
        if named.map_or_else(|| frame::peek_length(head).is_some(), |codec| codec == Codec::None) {
            return Ok(Self::Plain { unread: start..file.size(), file });
        }
        let read_len = file.available(0, chunk_len).max(1);
        Ok(Self::sequential(StoredBytes::File(file), named, start, read_len))
    }

    /// A part of a shard's uncompressed stream, reached from a seek point if there is one before it.
    /// With no file, the caller supplies the bytes.
    pub(crate) fn part(
        file: Option<Arc<LocalFile>>,
        codec: Option<Codec>,
        entrance: Option<Entrance>,
        part: Range<u64>,
        read_len: usize,
    ) -> Self {
        let input = match file {
            Some(file) if codec == Some(Codec::None) => {
                return Self::Plain { unread: part.start..part.end.min(file.size()), file };
            }
            Some(file) => StoredBytes::File(file),
            None => StoredBytes::Supplied(None),
        };
        let point = entrance.as_ref().map(|(point, _)| *point).unwrap_or_default();
        let mut stream = Stream::new(Counted { input, offset: point.stored_offset }, codec, read_len);
        if let Some((codec, entrance)) = codec.zip(entrance) {
            stream.enter(codec, &entrance);
        }
        Self::Sequential(Box::new(Sequential {
            stream,
            to_discard: part.start - point.offset,
            to_give: part.end - part.start,
        }))
    }

    fn sequential(input: StoredBytes, named: Option<Codec>, start: u64, read_len: usize) -> Self {
        let stream = Stream::new(Counted { input, offset: 0 }, named, read_len);
        Self::Sequential(Box::new(Sequential { stream, to_discard: start, to_give: u64::MAX }))
    }
}

/// Reads one chunk of a plain file.
pub(super) fn read_plain(file: &LocalFile, offset: u64, len: usize, is_last: bool, spares: &Spares) -> Chunk {
    let Ok(mut bytes) = spares.scratch(len) else { return Chunk::shortage() };
    let (filled, failure) = file.fill(&mut bytes, offset);
    let flow = failure.map_or(if is_last { Flow::End } else { Flow::More }, Flow::Failed);
    Chunk { bytes: bytes.cut_to(filled), flow }
}

/// A shard that can only be read from front to back.
pub(crate) struct Sequential {
    stream: Stream<Counted>,
    /// Uncompressed bytes that lie before the starting offset.
    to_discard: u64,
    /// The most that is wanted after those.
    to_give: u64,
}

impl Sequential {
    pub(super) fn read(&mut self, len: usize, spares: &Spares) -> Chunk {
        if self.to_discard > 0
            && self.stream.is_transparent()
            && self.stream.input_mut().skip(self.to_discard)
        {
            self.to_discard = 0;
        }
        let Ok(mut bytes) = spares.scratch(len) else { return Chunk::shortage() };
        let left = if self.to_discard > 0 { self.to_discard } else { self.to_give };
        let (mut filled, mut flow) =
            self.stream.fill(&mut bytes[..usize::try_from(left).map_or(len, |left| left.min(len))]);
        if self.to_discard > 0 {
            self.to_discard -= std::mem::take(&mut filled) as u64;
        }
        self.to_give -= filled as u64;
        if self.to_give == 0 {
            flow = Flow::End;
        }
        Chunk { bytes: bytes.cut_to(filled), flow }
    }

    pub(super) fn note_seek_points(&mut self) {
        self.stream.notes_seek_points = true;
    }

    pub(super) fn take_entrances(&mut self) -> Vec<Entrance> {
        self.stream.take_entrances()
    }

    pub(super) fn codec(&self) -> Option<Codec> {
        self.stream.codec()
    }

    /// How far into the stored, perhaps compressed, bytes it has got.
    pub(super) fn stored_offset(&self) -> u64 {
        self.stream.input().offset
    }

    /// Takes the stored bytes that follow [`Sequential::stored_offset`]. No bytes mean the end.
    pub(super) fn supply(&mut self, bytes: io::Result<Vec<u8>>) {
        self.stream.input_mut().input = StoredBytes::Supplied(Some(bytes.map(io::Cursor::new)));
    }
}

struct Counted {
    input: StoredBytes,
    offset: u64,
}

enum StoredBytes {
    File(Arc<LocalFile>),
    Pipe(File),
    /// The caller's last delivery, until it is used up.
    Supplied(Option<io::Result<io::Cursor<Vec<u8>>>>),
}

impl Counted {
    /// Passes over bytes without reading them, if the input allows it.
    fn skip(&mut self, bytes: u64) -> bool {
        let can_skip = matches!(self.input, StoredBytes::File(_) | StoredBytes::Supplied(None));
        if can_skip {
            self.offset = self.offset.saturating_add(bytes);
        }
        can_skip
    }
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &mut self.input {
            StoredBytes::File(file) => {
                let len = file.available(self.offset, buffer.len());
                match file.fill(&mut buffer[..len], self.offset) {
                    (0, Some(error)) => return Err(io::Error::other(error)),
                    // The next read meets any failure again.
                    (count, _) => count,
                }
            }
            StoredBytes::Pipe(file) => file.read(buffer)?,
            StoredBytes::Supplied(supply) => {
                let mut bytes = supply.take().ok_or(io::ErrorKind::WouldBlock)??;
                let count = bytes.read(buffer)?;
                if bytes.position() < bytes.get_ref().len() as u64 {
                    *supply = Some(Ok(bytes));
                }
                count
            }
        };
        self.offset += count as u64;
        Ok(count)
    }
}
