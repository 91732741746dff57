//! What all of a reader's lanes share.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::codec::Codec;
use crate::framer::{Rules, Run};
use crate::index::PackedWindow;
use crate::memory::budget::{self, Budget};
use crate::memory::buffer::Spares;
use crate::read::options::ReadOptions;

pub(crate) struct Context {
    pub compression: Option<Codec>,
    pub rules: Rules,
    pub threads: usize,
    pub budget: Budget,
    pub chunk_len: usize,
    pub keep: Keep,
    /// Whether a compressed file is inflated from its seek points, if it has an index.
    pub(super) uses_indexes: bool,
    /// How many chunks in a row one task may take through all stages.
    pub(super) chunks_a_task: usize,
    /// With the mean record size from which it applies.
    slim: OnceLock<(Arc<dyn Slim>, usize)>,
    pub chunks: Spares,
    pub(super) carries: Spares,
    pub(super) stored: Spares,
    notes: Mutex<Notes>,
}

/// Cuts records down to what a reader's step looks at.
pub(crate) trait Slim: Send + Sync {
    /// Appends what is left of a payload, unless that is over `most` bytes or the step might notice.
    fn slim(&self, payload: &[u8], most: usize, out: &mut Vec<u8>) -> bool;
}

/// Shorter records are decoded in about the time that slimming them would take.
const LEAST_SLIMMED: usize = 4 << 10;

/// What is kept of verified records. Without payloads, a chunk's buffer is reused while still in cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    Payloads,
    Counts,
    /// What an index needs: tags and seek points.
    Index,
    /// The payloads and seek points, for both indexes at once.
    ValueIndex,
}

impl Keep {
    pub(crate) fn is_for_index(self) -> bool {
        matches!(self, Self::Index | Self::ValueIndex)
    }

    pub(super) fn has_payloads(self) -> bool {
        matches!(self, Self::Payloads | Self::ValueIndex)
    }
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
        let budget = Budget::for_threads(threads);
        Arc::new(Self {
            threads,
            compression: options.compression,
            rules: options.rules,
            budget,
            chunk_len: options.chunk_len(budget.transfers() / 2 / width.max(1)),
            keep,
            // Segments are longer than chunks, and with more files than threads they gain nothing.
            uses_indexes: threads > 1 && width <= threads && !keep.is_for_index(),
            // A scan with a file for each of many threads would otherwise spend its time waiting for the lock.
            chunks_a_task: if !keep.has_payloads() && threads > 8 && width >= threads { 4 } else { 1 },
            slim: OnceLock::new(),
            chunks: Spares::inherited(),
            carries: Spares::default(),
            stored: Spares::default(),
            notes: Mutex::default(),
        })
    }

    /// Whether long records may get chunks of twice the length. Many threads already fill the memory.
    pub(super) fn may_double(&self) -> bool {
        self.chunk_len == budget::CHUNK && self.threads <= 4
    }

    /// From now on, slims the records of which a batch would take all the memory for jobs.
    pub(crate) fn start_slimming(&self, slim: Arc<dyn Slim>, batch_size: usize) {
        self.slim.get_or_init(|| (slim, (self.budget.jobs() / batch_size.max(1)).max(LEAST_SLIMMED)));
    }

    /// Whether verified records of this size take more work each, to be slimmed or indexed.
    pub(super) fn visits_each_record(&self, record_len: usize) -> bool {
        self.keep == Keep::Index || self.slim.get().is_some_and(|(_, least)| record_len >= *least)
    }

    /// Slims some verified records, if that is on and frees most of their memory.
    pub(crate) fn slim(&self, run: &mut Run) {
        if let Some((slim, least)) = self.slim.get()
            && run.framed_len() >= least * run.len()
            && let Some(slimmed) =
                run.slimmed(|payload, out| slim.slim(payload, payload.len().max(LEAST_SLIMMED / 2) / 2, out))
        {
            *run = slimmed;
        }
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.chunks.bequeath();
    }
}
