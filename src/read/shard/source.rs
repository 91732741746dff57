//! Where a shard's chunks come from: a plain file, a decompressor, or the caller.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::context::Context;
use super::segments::Segments;
use super::supply::Supply;
use crate::codec::{Codec, Entrance, Flow, Seam, Stream};
use crate::error::Result;
use crate::file::LocalFile;
use crate::frame::{self, HEADER_LEN};
use crate::framer::Guess;
use crate::memory::NoMemory;
use crate::memory::buffer::{Buffer, Spares};

/// One file to read.
#[derive(Clone, Debug)]
pub(crate) struct Shard {
    /// What errors call it.
    pub name: PathBuf,
    pub access: Access,
    /// Where an index of it may be, other than beside it.
    pub cached_index: Option<PathBuf>,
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
        Self { name, access: Access::Local(path), cached_index: None }
    }

    pub(crate) fn supplied(name: PathBuf, is_live: bool) -> Self {
        Self { name, access: if is_live { Access::Live } else { Access::Fetched }, cached_index: None }
    }
}

/// Some uncompressed bytes, and how the shard stands after them.
pub(super) struct Chunk {
    pub bytes: Buffer,
    pub flow: Flow,
    pub guess: Option<Guess>,
    /// What proves the bytes of a segment, unless inflating it went wrong.
    pub seam: Option<Seam>,
}

impl Chunk {
    pub(super) fn new(bytes: Buffer, flow: Flow) -> Self {
        Self { bytes, flow, guess: None, seam: None }
    }

    /// Ends the shard because memory has run out.
    pub(super) fn shortage() -> Self {
        Self::new(Buffer::default(), Flow::Failed(NoMemory.into()))
    }
}

pub(crate) enum Source {
    /// An uncompressed file, whose chunks can be read in parallel.
    Plain {
        file: Arc<LocalFile>,
        unread: Range<u64>,
    },
    Segments(Box<Segments>),
    Sequential(Box<Sequential>),
}

impl Source {
    /// Opens a shard, to be read from an uncompressed offset to its end.
    pub(crate) fn whole(shard: &Shard, start: u64, context: &Context) -> Result<Self> {
        let (named, chunk_len) = (context.compression, context.chunk_len);
        let Access::Local(path) = &shard.access else {
            return Ok(Self::Sequential(Sequential::new(
                StoredBytes::Supplied(None),
                named,
                start,
                chunk_len,
            )));
        };
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(Self::Sequential(Sequential::new(StoredBytes::Pipe(file), named, start, chunk_len)));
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
        let cached = shard.cached_index.as_deref();
        Ok(match context.uses_indexes.then(|| Segments::find(&file, cached, named, start)).flatten() {
            Some(segments) => Self::Segments(Box::new(segments)),
            None => Self::Sequential(Sequential::of_file(file, start, context)),
        })
    }

    /// A part of a shard's uncompressed stream, reached from a seek point if there is one before it.
    /// It is expected to take the bytes `stored`. With no file, the caller supplies the bytes.
    pub(crate) fn part(
        file: Option<Arc<LocalFile>>,
        codec: Option<Codec>,
        entrance: Option<Entrance>,
        part: Range<u64>,
        stored: Range<u64>,
        chunk_len: usize,
    ) -> Self {
        let input = match file {
            Some(file) if codec == Some(Codec::None) => {
                return Self::Plain { unread: part.start..part.end.min(file.size()), file };
            }
            Some(file) => StoredBytes::File(file),
            None => StoredBytes::Supplied(None),
        };
        let point = entrance.as_ref().map(|(point, _)| *point).unwrap_or_default();
        let read_len = usize::try_from(stored.end.saturating_sub(stored.start))
            .unwrap_or(usize::MAX)
            .clamp(1, chunk_len);
        let mut stream = Stream::new(Counted { input, offset: point.stored_offset }, codec, read_len);
        if let Some((codec, entrance)) = codec.zip(entrance) {
            stream.enter(codec, &entrance);
        }
        Self::Sequential(Box::new(Sequential {
            stream,
            to_discard: part.start - point.offset,
            to_give: part.end - part.start,
            stored_end: stored.end,
        }))
    }
}

/// A shard that can only be read from front to back.
pub(crate) struct Sequential {
    stream: Stream<Counted>,
    /// Uncompressed bytes that lie before the starting offset.
    to_discard: u64,
    /// The most that is wanted after those.
    to_give: u64,
    /// No stored bytes beyond this are expected to be needed.
    stored_end: u64,
}

impl Sequential {
    /// A whole file, from an uncompressed offset on.
    pub(super) fn of_file(file: Arc<LocalFile>, start: u64, context: &Context) -> Box<Self> {
        let read_len = file.available(0, context.chunk_len).max(1);
        Self::new(StoredBytes::File(file), context.compression, start, read_len)
    }

    fn new(input: StoredBytes, named: Option<Codec>, start: u64, read_len: usize) -> Box<Self> {
        let stream = Stream::new(Counted { input, offset: 0 }, named, read_len);
        Box::new(Self { stream, to_discard: start, to_give: u64::MAX, stored_end: u64::MAX })
    }

    /// If it decompresses a file, returns the stored bytes that it will from now on wait to be given.
    pub(super) fn leave_reading_to_others(&mut self) -> Option<(Arc<LocalFile>, Range<u64>)> {
        self.codec().filter(|codec| *codec != Codec::None)?;
        let Counted { input, offset } = self.stream.input_mut();
        let StoredBytes::File(file) = input else { return None };
        let (file, end) = (Arc::clone(file), self.stored_end.min(file.size()));
        *input = StoredBytes::ReadAhead { file: Arc::clone(&file), chunks: VecDeque::new(), end };
        Some((file, *offset..end))
    }

    /// Takes the next of those. After a read that failed it reads by itself again, and so meets the failure.
    pub(super) fn take_stored(&mut self, chunk: Chunk) {
        if let StoredBytes::ReadAhead { chunks, end, .. } = &mut self.stream.input_mut().input {
            match chunk.flow {
                Flow::Failed(_) => *end = 0,
                _ if *end > 0 => chunks.push_back((chunk.bytes, 0)),
                _ => {}
            }
        }
    }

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
        Chunk::new(bytes.cut_to(filled), flow)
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
    pub(super) fn supply(&mut self, bytes: io::Result<Supply>) {
        self.stream.input_mut().input = StoredBytes::Supplied(Some(bytes));
    }
}

struct Counted {
    input: StoredBytes,
    offset: u64,
}

enum StoredBytes {
    File(Arc<LocalFile>),
    /// A file whose bytes up to `end` come in chunks, each with how much of it has been used.
    ReadAhead {
        file: Arc<LocalFile>,
        chunks: VecDeque<(Buffer, usize)>,
        end: u64,
    },
    Pipe(File),
    /// The caller's last delivery, until it is used up.
    Supplied(Option<io::Result<Supply>>),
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
            StoredBytes::ReadAhead { chunks, end, .. } if !chunks.is_empty() || self.offset < *end => {
                let (bytes, used) = chunks.front_mut().ok_or(io::ErrorKind::WouldBlock)?;
                let count = (&bytes[*used..]).read(buffer)?;
                *used += count;
                if *used == bytes.len() {
                    chunks.pop_front();
                }
                count
            }
            StoredBytes::File(file) | StoredBytes::ReadAhead { file, .. } => {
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
                if !bytes.is_empty() {
                    *supply = Some(Ok(bytes));
                }
                count
            }
        };
        self.offset += count as u64;
        Ok(count)
    }
}
