//! What all of a reader's lanes share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::codec::Codec;
use crate::framer::Rules;
use crate::index::PackedWindow;
use crate::memory::budget;
use crate::memory::buffer::Spares;
use crate::read::options::ReadOptions;

pub(crate) struct Context {
    pub compression: Option<Codec>,
    pub rules: Rules,
    pub threads: usize,
    pub chunk_len: usize,
    pub keep: Keep,
    pub chunks: Spares,
    pub carries: Spares,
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
    /// For reading `width` files side by side.
    pub(crate) fn new(options: &ReadOptions, threads: usize, width: usize, keep: Keep) -> Arc<Self> {
        Arc::new(Self {
            threads,
            compression: options.compression,
            rules: options.rules,
            chunk_len: options.chunk_len(width),
            keep,
            chunks: Spares::default(),
            carries: Spares::default(),
            notes: Mutex::default(),
        })
    }

    /// Whether long records may get chunks of twice the length. Many threads already fill the memory.
    pub(super) fn may_double(&self) -> bool {
        self.chunk_len == budget::CHUNK && self.threads <= 8
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
