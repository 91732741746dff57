//! What all of a reader's tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::source::Shard;
use crate::codec::Codec;
use crate::framer::Rules;
use crate::index::PackedWindow;
use crate::memory::budget;
use crate::memory::buffer::Spares;
use crate::read::options::ReadOptions;

pub(crate) struct Context {
    /// Empty if the units are spans, which know their own shards.
    pub shards: Vec<Shard>,
    pub compression: Option<Codec>,
    pub rules: Rules,
    pub chunk_len: usize,
    /// Whether long records may get chunks of twice that length.
    pub may_double: bool,
    pub keep: Keep,
    pub chunks: Spares,
    pub carries: Spares,
    pub gathered: Spares,
    notes: Mutex<Notes>,
}

/// What is kept of verified records. Without payloads, a chunk's buffer is reused while still in cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    Payloads,
    Counts,
    /// What an index needs: tags and seek points.
    Index,
}

/// What a scan learns about shards besides their records, by shard and in order.
#[derive(Default)]
pub(crate) struct Notes {
    pub codecs: Vec<(usize, Codec)>,
    pub windows: Vec<(usize, PackedWindow)>,
}

impl Context {
    pub(crate) fn new(
        keep: Keep,
        chunk_len: usize,
        threads: usize,
        shards: Vec<Shard>,
        options: &ReadOptions,
    ) -> Arc<Self> {
        Arc::new(Self {
            shards,
            compression: options.compression,
            rules: options.rules,
            chunk_len,
            // Many threads already fill the memory that reading may take.
            may_double: chunk_len == budget::CHUNK && threads <= 8,
            keep,
            chunks: Spares::default(),
            carries: Spares::default(),
            gathered: Spares::default(),
            notes: Mutex::default(),
        })
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
