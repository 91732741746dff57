//! A gzip or zlib file with an index, whose segments are inflated on all threads.
//!
//! At the first doubt about a segment, the file is inflated from its start instead. So a stale or damaged
//! index costs only time, and damage in the file is reported just as it is without an index.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::codec::{self, Codec, Seam, Seams, SeekPoint};
use crate::file::LocalFile;
use crate::index::{Overview, SeekPoints};
use crate::memory::buffer::{Buffer, Spares};
use crate::memory::{self, budget};

pub(crate) struct Segments {
    pub(super) file: Arc<LocalFile>,
    pub(super) codec: Codec,
    points: SeekPoints,
    /// The file's start, the seek points, and its end.
    bounds: Vec<SeekPoint>,
    /// The uncompressed offset from which bytes are wanted. Those before it are inflated for their checksum.
    start: u64,
}

impl Segments {
    /// By the index beside the file or else the cached one, if it could be this file's and has seek points
    /// close enough together.
    pub(super) fn find(
        file: &Arc<LocalFile>,
        cached: Option<&Path>,
        named: Option<Codec>,
        start: u64,
    ) -> Option<Self> {
        let mut beside = file.path().as_os_str().to_owned();
        beside.push(".tfrindex");
        [&*PathBuf::from(beside)].into_iter().chain(cached).find_map(|path| {
            let Overview { codec, size, bytes, points } = Overview::open(path).ok()?;
            let end = SeekPoint { offset: bytes, stored_offset: size, ..SeekPoint::default() };
            let mut bounds = memory::with_capacity(points.all().len() + 2).ok()?;
            bounds.extend([SeekPoint::default()].into_iter().chain(points.all()).chain([end]));
            let is_short = |pair: &[SeekPoint]| {
                let stored = pair[1].stored_offset - pair[0].stored_offset;
                (1..=budget::LONGEST_SEGMENT).contains(&stored.max(pair[1].offset - pair[0].offset))
            };
            let fits = size == file.size() && named.is_none_or(|named| named == codec);
            (fits && bounds.len() > 2 && bounds.windows(2).all(is_short)).then(|| Self {
                file: Arc::clone(file),
                codec,
                points,
                bounds,
                start,
            })
        })
    }

    pub(super) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Where a segment starts. Their number gives the file's end.
    pub(super) fn bound(&self, segment: usize) -> SeekPoint {
        self.bounds[segment]
    }

    /// The memory that it takes to inflate a segment.
    pub(super) fn weight(&self, segment: usize) -> usize {
        self.sizes(segment).iter().sum()
    }

    /// A segment's uncompressed size, and its stored size.
    fn sizes(&self, segment: usize) -> [usize; 2] {
        let (from, to) = (self.bounds[segment], self.bounds[segment + 1]);
        [to.offset - from.offset, to.stored_offset - from.stored_offset]
            .map(|len| usize::try_from(len).expect("segments are short"))
    }

    /// The wanted bytes of a segment, unless anything at all goes wrong.
    pub(super) fn inflate(&self, segment: usize, stored: &Spares, chunks: &Spares) -> Option<(Buffer, Seam)> {
        let (from, [len, stored_len]) = (self.bounds[segment], self.sizes(segment));
        let entrance = match segment {
            0 => None,
            _ => Some(self.points.entrance(from.offset).ok()?.filter(|(point, _)| *point == from)?),
        };
        let (mut input, mut bytes) = (stored.scratch(stored_len).ok()?, chunks.scratch(len).ok()?);
        if self.file.fill(&mut input, from.stored_offset).1.is_some() {
            return None;
        }
        let to = (segment + 1 < self.len()).then(|| &self.bounds[segment + 1]);
        let seam = codec::inflate_segment(self.codec, entrance.as_ref(), to, &input, &mut bytes)?;
        let unwanted =
            usize::try_from(self.start.saturating_sub(from.offset)).map_or(len, |left| left.min(len));
        bytes.drain(..unwanted);
        Some((bytes, seam))
    }
}

/// How far a lane has got with a file's segments.
pub(super) struct Segmented {
    pub segments: Arc<Segments>,
    /// How many have been given to tasks, and how many have been proved.
    pub started: usize,
    pub joined: usize,
    seams: Seams,
}

impl Segmented {
    pub(super) fn new(segments: Segments) -> Self {
        Self { seams: Seams::new(segments.codec), segments: Arc::new(segments), started: 0, joined: 0 }
    }

    /// Takes the next segment's seam, and returns whether its bytes are proved to be the file's.
    pub(super) fn join(&mut self, seam: Option<Seam>) -> bool {
        let holds = seam.is_some_and(|seam| self.seams.join(seam));
        self.joined += usize::from(holds);
        holds
    }

    /// The uncompressed offset of the first wanted byte that has not been proved.
    pub(super) fn unproved(&self) -> u64 {
        self.segments.bound(self.joined).offset.max(self.segments.start)
    }
}
