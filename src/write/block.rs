//! A shard's bytes between two block boundaries. Frames that a thread has encoded join it without a copy.

use std::ops::Range;
use std::sync::Arc;

use crate::frame::{self, OVERHEAD};
use crate::memory::buffer::{Buffer, Spares};
use crate::memory::{self, Allocated, TryVec};

/// Whole frames for one shard.
#[derive(Default)]
pub(super) struct Frames {
    pub bytes: Buffer,
    pub count: u64,
}

impl Frames {
    /// Deals whole frames out in turn to `width` shards, or to as many as there are frames.
    pub(super) fn deal(bytes: Buffer, width: usize) -> Allocated<Vec<Self>> {
        let all = memory::collect(each_frame(&bytes).map(Ok::<_, memory::NoMemory>))?;
        if width == 1 {
            let count = all.len() as u64;
            return Ok(vec![Self { bytes, count }]);
        }
        memory::collect((0..width.min(all.len())).map(|first| {
            let own = || all[first..].iter().step_by(width);
            let mut bytes = memory::with_capacity(own().map(|frame| frame.len()).sum())?;
            own().for_each(|frame| bytes.extend_from_slice(frame));
            Ok(Self { bytes: bytes.into(), count: own().count() as u64 })
        }))
    }
}

/// The frames that `bytes` consist of.
pub(super) fn each_frame(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = usize::try_from(frame::peek_length(bytes)?).expect("the frame is in memory") + OVERHEAD;
        bytes.split_off(..len)
    })
}

#[derive(Default)]
pub(super) struct Block {
    shared: Vec<(Arc<Buffer>, Range<usize>)>,
    shared_len: usize,
    /// What follows those.
    pub tail: Buffer,
}

impl Block {
    pub(super) fn new(tail: Buffer) -> Self {
        Self { tail, ..Self::default() }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.shared_len + self.tail.len()
    }

    pub(super) fn is_in_one_piece(&self) -> bool {
        self.shared.is_empty()
    }

    pub(super) fn share(&mut self, bytes: &Arc<Buffer>, range: Range<usize>) -> Allocated {
        self.shared.make_room(2)?;
        if !self.tail.is_empty() {
            self.shared.push((Arc::new(memory::copy(&self.tail)?.into()), 0..self.tail.len()));
        }
        self.shared_len = self.len() + range.len();
        self.tail.clear();
        self.shared.push((Arc::clone(bytes), range));
        Ok(())
    }

    /// The last `len` bytes of the stream, given those that came `before` the block.
    pub(super) fn last_bytes(&self, before: &[u8], len: usize) -> Vec<u8> {
        let mut excess = (before.len() + self.len()).saturating_sub(len);
        let mut last = Vec::with_capacity(len);
        for piece in [before].into_iter().chain(self.pieces()) {
            last.extend_from_slice(piece.get(excess..).unwrap_or_default());
            excess = excess.saturating_sub(piece.len());
        }
        last
    }

    pub(super) fn join(self, spares: &Spares) -> Allocated<Buffer> {
        if self.is_in_one_piece() {
            return Ok(self.tail);
        }
        let mut whole = spares.empty();
        whole.make_room(self.len())?;
        self.pieces().for_each(|piece| whole.extend_from_slice(piece));
        Ok(whole)
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.shared.iter().map(|(bytes, range)| &bytes[range.clone()]).chain([&self.tail[..]])
    }
}
