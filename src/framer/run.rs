//! Runs of consecutive records that share one buffer.

use std::ops::Range;
use std::sync::Arc;

use crate::buffer::Buffer;
use crate::cpu;
use crate::error::Error;
use crate::frame::{self, FOOTER_LEN, HEADER_LEN, Position};

/// Whole frames whose headers are valid, back to back in one buffer.
struct Block {
    bytes: Buffer,
    /// Where each frame starts in `bytes`, and where the last one ends.
    bounds: Vec<usize>,
    /// Where the first frame lies in its file.
    first: Position,
    /// The memory that the block holds for each of its records.
    record_weight: usize,
}

/// Some consecutive records of one file. Cloning and splitting copy no payload.
#[derive(Clone)]
pub(crate) struct Run {
    block: Arc<Block>,
    records: Range<usize>,
}

impl Run {
    pub(crate) fn new(bytes: Buffer, bounds: Vec<usize>, first: Position) -> Self {
        let count = bounds.len() - 1;
        let record_weight = (bytes.capacity() + size_of_val(&*bounds) + size_of::<Block>()).div_ceil(count);
        Self { records: 0..count, block: Arc::new(Block { bytes, bounds, first, record_weight }) }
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

    /// This run's share of the memory that its buffer holds.
    pub(crate) fn weight(&self) -> usize {
        self.block.record_weight * self.len()
    }

    /// Where record `index` of the run starts. `len()` gives the boundary after the last.
    pub(crate) fn position(&self, index: usize) -> Position {
        let (block, index) = (&*self.block, self.records.start + index);
        block.first.after(index, block.bounds[index] - block.bounds[0])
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
    pub(crate) fn padded_payloads(&self) -> impl Iterator<Item = (&[u8], usize)> {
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
        self.frames().enumerate().find_map(|(index, frame)| Some((index, frame::check_payload(frame).err()?)))
    }

    /// Frees the payloads of a run that has not been split, leaving its counts and positions.
    pub(crate) fn drop_payloads(&mut self) {
        if let Some(block) = Arc::get_mut(&mut self.block) {
            block.bytes = Buffer::default();
        }
    }

    #[inline]
    fn frames(&self) -> impl Iterator<Item = &[u8]> {
        let bytes = &self.block.bytes[..];
        let bounds = &self.block.bounds[self.records.start..=self.records.end];
        bounds.windows(2).map(move |pair| &bytes[pair[0]..pair[1]])
    }
}
