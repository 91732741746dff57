//! The block shuffle: stretches of files in a permuted order, mixed within windows.

use std::ops::Range;

use super::permutation::{Permutation, derive};
use super::stretches::Stretches;
use crate::memory::{self, Allocated, TryVec};

/// How many blocks a window should mix, and the least that a small dataset is cut into.
const BLOCKS: u64 = 64;
/// Smaller blocks spend much of their time on getting there, so a small window mixes fewer.
const THRIFTY_BLOCK: u64 = 2 << 20;
const FEWEST_BLOCKS: u64 = 8;

/// What the order depends on, of one shard.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    pub records: u64,
    /// The mean framed size, rounded up.
    pub record_len: u64,
    /// Whether it is cut into blocks, or is one.
    pub is_divisible: bool,
}

/// The size that blocks should have, if all of them together have `total` bytes.
pub(crate) fn block_bytes(window_bytes: u64, total: u64) -> u64 {
    (window_bytes / BLOCKS).max(THRIFTY_BLOCK).min(window_bytes / FEWEST_BLOCKS).min(total / BLOCKS)
}

pub(super) struct Blocks {
    /// The selected records in file order.
    records: Stretches,
    /// Each block's places in `records` and its mean record size, in permuted order.
    blocks: Vec<(Range<u64>, u64)>,
    /// Those places as one sequence, the stream.
    stream: Stretches,
    window_bytes: u64,
    /// Where the windows meet in the stream. They cover only the part that this worker can get.
    bounds: Vec<u64>,
    key: u64,
}

/// A stretch of the stream, and how it is mixed.
pub(crate) struct MixedWindow {
    /// Its records, in the order to read them.
    pub records: Vec<Range<u64>>,
    pub permutation: Permutation,
    /// The permutation's indexes that are wanted.
    pub wanted: Range<u64>,
}

impl Blocks {
    pub(super) fn new(
        selection: &Stretches,
        shards: &[Outline],
        window_bytes: u64,
        key: u64,
    ) -> Allocated<Self> {
        let records = selection.sorted()?;
        let mut end = 0;
        let by_shard = shards.iter().map(|shard| {
            end += shard.records;
            (records.count_below(end - shard.records)..records.count_below(end), shard)
        });
        let by_shard: Vec<_> = by_shard.filter(|(places, _)| !places.is_empty()).collect();
        let total: u64 =
            by_shard.iter().map(|(places, shard)| (places.end - places.start) * shard.record_len).sum();
        let block_bytes = block_bytes(window_bytes, total);
        let mut blocks = Vec::new();
        for (mut places, shard) in by_shard {
            let most = if shard.is_divisible { (block_bytes / shard.record_len).max(1) } else { u64::MAX };
            while !places.is_empty() {
                let end = places.end.min(places.start.saturating_add(most));
                blocks.try_push((std::mem::replace(&mut places.start, end)..end, shard.record_len))?;
            }
        }
        let permutation = Permutation::new(blocks.len() as u64, derive(key, 0));
        let pick =
            |index: usize| blocks[usize::try_from(permutation.get(index as u64)).expect("an index")].clone();
        let blocks = memory::vector((0..blocks.len()).map(pick))?;
        let stream = Stretches::joining(blocks.iter().map(|(places, _)| places.clone()))?;
        Ok(Self { records, blocks, stream, window_bytes, bounds: Vec::new(), key: derive(key, 1) })
    }

    /// Cuts the stream between the first and the last of `shares` into windows, none of which crosses one.
    pub(super) fn cut_windows(&mut self, shares: &[u64]) -> Allocated {
        let (mut place, mut room) = (shares[0], self.window_bytes);
        let (mut shares, mut block_end) = (&shares[1..], 0);
        self.bounds = vec![place];
        for (places, record_len) in std::mem::take(&mut self.blocks) {
            block_end += places.end - places.start;
            while let Some(share_end) = shares.first().filter(|_| place < block_end) {
                let count = (block_end.min(*share_end) - place).min(room.div_ceil(record_len));
                (place, room) = (place + count, room.saturating_sub(count * record_len));
                if room == 0 || place == *share_end {
                    self.bounds.try_push(place)?;
                    room = self.window_bytes;
                    shares = &shares[usize::from(place == *share_end)..];
                }
            }
        }
        Ok(())
    }

    /// The window in which `places` of the mixed stream begin.
    pub(super) fn window(&self, places: Range<u64>) -> Allocated<MixedWindow> {
        let (Range { start, end }, permutation) = self.window_at(places.start);
        let mut records = Vec::new();
        let mut ranges = self.stream.slice(start..end).flat_map(|places| self.records.slice(places));
        ranges.try_for_each(|range| records.try_push(range))?;
        Ok(MixedWindow { records, permutation, wanted: places.start - start..places.end.min(end) - start })
    }

    /// How many of the selected records, in file order, come before the one at a place of the mixed stream.
    pub(super) fn sorted_place(&self, place: u64) -> u64 {
        let (Range { start, .. }, permutation) = self.window_at(place);
        self.stream.get(start + permutation.get(place - start))
    }

    fn window_at(&self, place: u64) -> (Range<u64>, Permutation) {
        let index = self.bounds.partition_point(|bound| *bound <= place);
        let (start, end) = (self.bounds[index - 1], self.bounds[index]);
        (start..end, Permutation::new(end - start, derive(self.key, start)))
    }
}
