//! Runs of records that share one buffer.

use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::checksum;
use crate::cpu;
use crate::error::Error;
use crate::frame::{self, FOOTER_LEN, HEADER_LEN};
use crate::memory::buffer::{Buffer, Spares};
use crate::memory::{self, Allocated, ThreadTag, TryVec};
use crate::position::Position;

/// Whole frames whose headers are valid, back to back in one buffer.
struct Block {
    bytes: Buffer,
    /// Where each frame starts in `bytes`, and where the last one ends.
    bounds: Vec<usize>,
    /// The same for the frames as they were stored, if they have been slimmed.
    stored_bounds: Option<Vec<usize>>,
    /// The end of its one frame, until that has been copied from the next chunk.
    missing: Option<Excerpt>,
    /// Whether the payloads are known to match their checksums.
    is_checked: bool,
    /// Where the first frame comes from.
    first: Origin,
    /// Where each frame comes from, if they were gathered from here and there.
    origins: Vec<Origin>,
    /// Each frame's seed for random draws, if it was gathered for a step that makes any.
    seeds: Vec<u64>,
    /// The frames' tags, if those were kept when the payloads were dropped.
    tags: Vec<[u8; 2]>,
    /// The memory that the block holds for each of its records.
    record_weight: usize,
}

impl Block {
    fn stored_bounds(&self) -> &[usize] {
        self.stored_bounds.as_ref().unwrap_or(&self.bounds)
    }
}

/// Some bytes of a record, which keep their buffer alive.
pub(crate) struct Excerpt(Arc<Block>, Range<usize>);

impl Excerpt {
    /// The thread in whose cache the bytes are likely to be.
    pub(crate) fn filler(&self) -> ThreadTag {
        self.0.bytes.filler
    }
}

impl Deref for Excerpt {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.bytes[self.1.clone()]
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub shard: usize,
    pub position: Position,
}

/// Some consecutive records of one file, or some that were gathered. Cloning and splitting copy no payload.
#[derive(Clone)]
pub(crate) struct Run {
    block: Arc<Block>,
    records: Range<usize>,
}

impl Run {
    pub(crate) fn new(bytes: Buffer, bounds: Vec<usize>, first: Origin) -> Self {
        Self::with_origins(bytes, bounds, first, Vec::new())
    }

    /// Frames from anywhere. Only [`Run::origin`] tells their positions.
    pub(crate) fn gathered(bytes: Buffer, bounds: Vec<usize>, origins: Vec<Origin>) -> Self {
        Self::with_origins(bytes, bounds, origins[0], origins)
    }

    /// Gathers frames that are in memory.
    pub(crate) fn copied(frames: &[(&[u8], Origin)], spares: &Spares) -> Allocated<Self> {
        let mut bounds = vec![0];
        bounds.extend(frames.iter().scan(0, |end, (frame, _)| {
            *end += frame.len();
            Some(*end)
        }));
        let mut bytes = spares.scratch(bounds[frames.len()])?;
        for (index, (frame, _)) in frames.iter().enumerate() {
            bytes[bounds[index]..bounds[index + 1]].copy_from_slice(frame);
        }
        Ok(Self::gathered(bytes, bounds, frames.iter().map(|(_, origin)| *origin).collect()))
    }

    fn with_origins(bytes: Buffer, bounds: Vec<usize>, first: Origin, origins: Vec<Origin>) -> Self {
        let count = bounds.len() - 1;
        let record_weight = (bytes.capacity() + size_of_val(&*bounds) + size_of::<Block>()).div_ceil(count);
        let (stored_bounds, missing, is_checked, seeds, tags) = Default::default();
        let block = Block {
            bytes,
            bounds,
            stored_bounds,
            missing,
            is_checked,
            first,
            origins,
            seeds,
            tags,
            record_weight,
        };
        Self { records: 0..count, block: Arc::new(block) }
    }

    /// Notes that the payloads of a run that has not been split need no check.
    pub(super) fn checked(mut self) -> Self {
        Arc::get_mut(&mut self.block).into_iter().for_each(|block| block.is_checked = true);
        self
    }

    /// Gives each record of a new run its seed.
    pub(crate) fn set_seeds(&mut self, seeds: Vec<u64>) {
        Arc::get_mut(&mut self.block).expect("the run is new").seeds = seeds;
    }

    /// Each record's seed, or zero if none was set.
    pub(crate) fn seeds(&self) -> impl ExactSizeIterator<Item = u64> {
        self.records.clone().map(|index| self.block.seeds.get(index).copied().unwrap_or(0))
    }

    /// Notes that a new run's one frame lacks the bytes that come before `next` in its chunk.
    pub(super) fn ends_at_start_of(&mut self, next: &Self) {
        let missing = Excerpt(Arc::clone(&next.block), 0..next.block.bounds[0]);
        Arc::get_mut(&mut self.block).expect("the run is new").missing = Some(missing);
    }

    /// Appends those bytes, for which its buffer has room.
    pub(super) fn complete(&mut self) {
        if self.block.missing.is_some() {
            let block = Arc::get_mut(&mut self.block).expect("an unchecked run is not shared");
            block.missing.take().into_iter().for_each(|missing| block.bytes.extend_from_slice(&missing));
        }
    }

    pub(super) fn is_checked(&self) -> bool {
        self.block.is_checked
    }

    /// The same records with the payloads that `slim` appends for them, unless it fails for any.
    ///
    /// Their positions and sizes stay those of the stored records.
    pub(crate) fn slimmed(&self, mut slim: impl FnMut(&[u8], &mut Vec<u8>) -> bool) -> Option<Self> {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for (payload, len) in self.padded_payloads() {
            bytes.try_pad(HEADER_LEN, 0).ok().filter(|()| slim(&payload[..len], &mut bytes))?;
            bytes.try_pad(FOOTER_LEN, 0).and_then(|()| bounds.try_push(bytes.len())).ok()?;
        }
        let origins = memory::copy(self.block.origins.get(self.records.clone()).unwrap_or_default()).ok()?;
        let stored_bounds =
            memory::copy(&self.block.stored_bounds()[self.records.start..=self.records.end]).ok()?;
        let mut run = Self::with_origins(bytes.into(), bounds, self.origin(0), origins);
        Arc::get_mut(&mut run.block)?.stored_bounds = Some(stored_bounds);
        Some(run)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The bytes that the records take up in the uncompressed stream.
    pub(crate) fn framed_len(&self) -> usize {
        let bounds = self.block.stored_bounds();
        bounds[self.records.end] - bounds[self.records.start]
    }

    /// The same for record `index` of the run.
    pub(crate) fn frame_len(&self, index: usize) -> usize {
        let bounds = &self.block.stored_bounds()[self.records.start + index..];
        bounds[1] - bounds[0]
    }

    /// How many records it takes to reach `bytes` of the stream, or all of them.
    pub(crate) fn count_to_reach(&self, bytes: usize) -> usize {
        let starts = &self.block.stored_bounds()[self.records.clone()];
        starts.partition_point(|start| start - starts[0] < bytes)
    }

    /// This run's share of the memory that its buffer holds.
    pub(crate) fn weight(&self) -> usize {
        self.block.record_weight * self.len()
    }

    /// Where record `index` of the run starts. `len()` gives the boundary after the last.
    pub(crate) fn position(&self, index: usize) -> Position {
        let (bounds, index) = (self.block.stored_bounds(), self.records.start + index);
        self.block.first.position.after(index, bounds[index] - bounds[0])
    }

    /// The shard of the first record, and of all unless they were gathered.
    #[inline]
    pub(crate) fn shard(&self) -> usize {
        self.block.first.shard
    }

    /// Where record `index` of the run comes from.
    #[inline]
    pub(crate) fn origin(&self, index: usize) -> Origin {
        let gathered = self.block.origins.get(self.records.start + index);
        gathered.copied().unwrap_or_else(|| Origin { shard: self.shard(), position: self.position(index) })
    }

    #[inline]
    pub(crate) fn frame(&self, index: usize) -> &[u8] {
        let (block, index) = (&*self.block, self.records.start + index);
        &block.bytes[block.bounds[index]..block.bounds[index + 1]]
    }

    /// Each frame's length and tag. If the payloads were dropped, the tags must have been kept.
    pub(crate) fn index_entries(&self) -> impl Iterator<Item = (usize, [u8; 2])> {
        let block = &*self.block;
        self.records.clone().map(|index| {
            let frame = block.bounds[index]..block.bounds[index + 1];
            (frame.len(), block.tags.get(index).copied().unwrap_or_else(|| frame::tag(&block.bytes[frame])))
        })
    }

    /// Takes the first record off the run and returns its payload.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<&[u8]> {
        let index = self.records.next()?;
        let block = &*self.block;
        cpu::prefetch(&block.bytes, block.bounds[index]..block.bounds[index + 1]);
        Some(&block.bytes[block.bounds[index] + HEADER_LEN..block.bounds[index + 1] - FOOTER_LEN])
    }

    /// Each payload with all that follows it in the buffer, and its length.
    #[inline]
    pub(crate) fn padded_payloads(&self) -> impl Iterator<Item = (&[u8], usize)> + Clone {
        let bytes = &self.block.bytes[..];
        let bounds = &self.block.bounds[self.records.start..=self.records.end];
        bounds
            .windows(2)
            .map(move |pair| (&bytes[pair[0] + HEADER_LEN..], pair[1] - pair[0] - frame::OVERHEAD))
    }

    /// Takes the first `count` records off the run.
    pub(crate) fn split_to(&mut self, count: usize) -> Self {
        let records = self.records.start..self.records.start + count;
        self.records.start = records.end;
        Self { block: Arc::clone(&self.block), records }
    }

    /// Some of its records, by index.
    pub(crate) fn slice(&self, records: Range<usize>) -> Self {
        let start = self.records.start;
        Self { block: Arc::clone(&self.block), records: start + records.start..start + records.end }
    }

    /// Where its buffer starts in memory.
    pub(crate) fn address(&self) -> usize {
        self.block.bytes.as_ptr().addr()
    }

    /// A hold on `bytes`, if they lie in its buffer.
    pub(crate) fn excerpt(&self, bytes: &[u8]) -> Option<Excerpt> {
        let start = bytes.as_ptr().addr().checked_sub(self.address())?;
        let range = start..start + bytes.len();
        (range.end <= self.block.bytes.len()).then(|| Excerpt(Arc::clone(&self.block), range))
    }

    /// The first record whose payload fails its checksum, by index in the run.
    pub(crate) fn first_bad_payload(&self) -> Option<(usize, Error)> {
        let block = Some(&*self.block).filter(|block| !block.is_checked)?;
        first_bad_payload(&block.bytes, &block.bounds[self.records.start..=self.records.end])
    }

    /// Frees the payloads of a run that has not been split, leaving its counts and positions.
    pub(crate) fn drop_payloads(&mut self, keep_tags: bool) {
        let tags = if keep_tags { self.frames().map(frame::tag).collect() } else { Vec::new() };
        if let Some(block) = Arc::get_mut(&mut self.block) {
            (block.bytes, block.tags) = (Buffer::default(), tags);
            block.record_weight =
                (size_of_val(&*block.bounds) + size_of::<Block>()).div_ceil(block.bounds.len() - 1) + 2;
        }
    }

    #[inline]
    fn frames(&self) -> impl Iterator<Item = &[u8]> {
        let bytes = &self.block.bytes[..];
        let bounds = &self.block.bounds[self.records.start..=self.records.end];
        bounds.windows(2).map(move |pair| &bytes[pair[0]..pair[1]])
    }
}

/// The first of the frames between `bounds` whose payload fails its checksum.
pub(super) fn first_bad_payload(bytes: &[u8], bounds: &[usize]) -> Option<(usize, Error)> {
    let part = |start, end| frame::payload_and_checksum(&bytes[start..end]);
    let mut intact = 0;
    while let Some(&[a, b, c, d]) = bounds[intact..].first_chunk()
        && checksum::all_match([part(a, b), part(b, c), part(c, d)])
    {
        intact += 3;
    }
    let check = |index: usize| frame::check_payload(&bytes[bounds[index]..bounds[index + 1]]);
    (intact..bounds.len() - 1).find_map(|index| Some((index, check(index).err()?)))
}
