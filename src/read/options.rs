//! The options of every reader.

use std::num::NonZeroUsize;

use crate::codec::Codec;
use crate::error::Damage;
use crate::framer::Rules;
use crate::memory::budget;

/// What a reader does at damage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Return the error, then go on with the next file.
    #[default]
    Raise,
    /// Salvage the intact records and list the losses. This covers
    /// [corrupt data](crate::Error::is_corrupt_data) alone.
    Skip,
}

/// How to read. The defaults detect compression, verify everything and keep file order.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReadOptions {
    pub(super) compression: Option<Codec>,
    pub(super) threads: Option<NonZeroUsize>,
    pub(super) ordered: bool,
    pub(super) interleave: NonZeroUsize,
    pub(super) rules: Rules,
    pub(super) max_errors: Option<u64>,
    pub(super) byte_offsets: Vec<u64>,
    buffer_size: Option<NonZeroUsize>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            compression: None,
            threads: None,
            ordered: true,
            interleave: NonZeroUsize::MIN,
            rules: Rules { max_record_size: 1 << 31, verify: true, salvage: false },
            max_errors: None,
            byte_offsets: Vec::new(),
            buffer_size: None,
        }
    }
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The codec that every file must have. `None`, the default, detects it by content, file by file.
    pub fn compression(mut self, codec: Option<Codec>) -> Self {
        self.compression = codec;
        self
    }

    /// How many threads may work, the caller's included. `None`, the default, is one for each core.
    pub fn threads(mut self, threads: Option<NonZeroUsize>) -> Self {
        self.threads = threads;
        self
    }

    /// With `false`, records come from whichever file is ready. Each file's own order is kept.
    pub fn ordered(mut self, ordered: bool) -> Self {
        self.ordered = ordered;
        self
    }

    /// Takes one record in turn from this many files, as TensorFlow's `num_parallel_reads` does.
    pub fn interleave(mut self, files: NonZeroUsize) -> Self {
        self.interleave = files;
        self
    }

    /// With `false`, payload checksums are not checked. Length checksums always are.
    pub fn verify(mut self, verify: bool) -> Self {
        self.rules.verify = verify;
        self
    }

    /// What to do at damage.
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.rules.salvage = on_error == OnError::Skip;
        self
    }

    /// How many stretches of damage [`OnError::Skip`] may pass. Later ones are returned as errors.
    pub fn max_errors(mut self, most: Option<u64>) -> Self {
        self.max_errors = most;
        self
    }

    /// Where to start in each file's uncompressed stream. Records are numbered from there.
    pub fn byte_offsets(mut self, offsets: Vec<u64>) -> Self {
        self.byte_offsets = offsets;
        self
    }

    /// The longest payload to accept. The default is 2 GiB.
    pub fn max_record_size(mut self, bytes: u64) -> Self {
        self.rules.max_record_size = bytes;
        self
    }

    /// The bytes to ask for in one read, up to 16 MiB. The default is 512 KiB, or twice that for long records.
    pub fn buffer_size(mut self, bytes: Option<NonZeroUsize>) -> Self {
        self.buffer_size = bytes;
        self
    }

    /// Whether to pass over `damage`, when `skipped` stretches have been passed already.
    pub(super) fn skips(&self, damage: &Damage, skipped: u64) -> bool {
        self.rules.salvage
            && damage.error.is_corrupt_data()
            && self.max_errors.is_none_or(|most| skipped < most)
    }

    /// The bytes in one read, given each file's share of the memory.
    pub(super) fn chunk_len(&self, share: usize) -> usize {
        self.buffer_size
            .map_or(budget::CHUNK, NonZeroUsize::get)
            .min(share.clamp(16 << 10, budget::LONGEST_CHUNK))
    }
}
