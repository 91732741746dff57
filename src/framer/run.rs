//! Runs of records that share one buffer.

use std::ops::Range;
use std::sync::Arc;

use crate::checksum;
use crate::cpu;
use crate::error::Error;
use crate::frame::{self, FOOTER_LEN, HEADER_LEN};
use crate::memory::Allocated;
use crate::memory::buffer::{Buffer, Spares};
use crate::position::Position;

/// Whole frames whose headers are valid, back to back in one buffer.
struct Block {
    bytes: Buffer,
    /// Where each frame starts in `bytes`, and where the last one ends.
    bounds: Vec<usize>,
    /// Where the first frame comes from.
    first: Origin,
    /// Where each frame comes from, if they were gathered from here and there.
    origins: Vec<Origin>,
    /// The frames' tags, if those were kept when the payloads were dropped.
    tags: Vec<[u8; 2]>,
    /// The memory that the block holds for each of its records.
    record_weight: usize,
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
        let block = Block { bytes, bounds, first, origins, tags: Vec::new(), record_weight };
        Self { records: 0..count, block: Arc::new(block) }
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
        self.block.bounds[self.records.end] - self.block.bounds[self.records.start]
    }

    /// How many records it takes to reach `bytes` of the stream, or all of them.
    pub(crate) fn count_to_reach(&self, bytes: usize) -> usize {
        let starts = &self.block.bounds[self.records.clone()];
        starts.partition_point(|start| start - starts[0] < bytes)
    }

    /// This run's share of the memory that its buffer holds.
    pub(crate) fn weight(&self) -> usize {
        self.block.record_weight * self.len()
    }

    /// Where record `index` of the run starts. `len()` gives the boundary after the last.
    pub(crate) fn position(&self, index: usize) -> Position {
        let (block, index) = (&*self.block, self.records.start + index);
        block.first.position.after(index, block.bounds[index] - block.bounds[0])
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

    /// Each frame's length and tag, once the payloads were dropped and the tags kept.
    pub(crate) fn index_entries(&self) -> impl Iterator<Item = (usize, [u8; 2])> {
        let block = &*self.block;
        self.records.clone().map(|index| (block.bounds[index + 1] - block.bounds[index], block.tags[index]))
    }

    /// Takes the first record off the run and returns its payload.
    #[inline]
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

    /// The first record whose payload fails its checksum, by index in the run.
    pub(crate) fn first_bad_payload(&self) -> Option<(usize, Error)> {
        let (bytes, bounds) =
            (&self.block.bytes[..], &self.block.bounds[self.records.start..=self.records.end]);
        let part = |start, end| frame::payload_and_checksum(&bytes[start..end]);
        let mut intact = 0;
        while let Some(&[a, b, c, d]) = bounds[intact..].first_chunk()
            && checksum::all_match([part(a, b), part(b, c), part(c, d)])
        {
            intact += 3;
        }
        (intact..self.len()).find_map(|index| Some((index, frame::check_payload(self.frame(index)).err()?)))
    }

    /// Frees the payloads of a run that has not been split, leaving its counts and positions.
    pub(crate) fn drop_payloads(&mut self, keep_tags: bool) {
        let tags = if keep_tags { self.frames().map(frame::tag).collect() } else { Vec::new() };
        if let Some(block) = Arc::get_mut(&mut self.block) {
            (block.bytes, block.tags) = (Buffer::default(), tags);
        }
    }

    #[inline]
    fn frames(&self) -> impl Iterator<Item = &[u8]> {
        let bytes = &self.block.bytes[..];
        let bounds = &self.block.bounds[self.records.start..=self.records.end];
        bounds.windows(2).map(move |pair| &bytes[pair[0]..pair[1]])
    }
}
