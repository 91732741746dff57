//! The limits on the records that one reader or writer holds, in bytes unless the name says otherwise.
//!
//! The user's `shuffle_bytes` comes on top, and so do the ranges that the Python package fetches ahead.

/// What a reader or a writer may hold. Every limit that depends on the threads is a share of it.
#[derive(Clone, Copy)]
pub(crate) struct Budget(usize);

impl Budget {
    /// This keeps a Python process under 128 MB with up to eight threads, and adds under 4 MB for each further one.
    /// The rest of that is left for spare buffers, the reads that pass a limit, and the allocator's slack.
    pub(crate) fn for_threads(threads: usize) -> Self {
        Self((64 << 20) + threads.saturating_sub(8) * (2560 << 10))
    }

    /// For bytes on their way in from files, or on their way out to them.
    pub(crate) fn transfers(self) -> usize {
        self.0 / 2
    }

    /// For the jobs that wait for the caller, with their outputs.
    pub(crate) fn jobs(self) -> usize {
        self.0 / 2
    }
}

/// One read. It is small enough to stay in a core's cache from the read to the decode.
pub(crate) const CHUNK: usize = 512 << 10;
/// Larger reads gain nothing.
pub(crate) const LONGEST_CHUNK: usize = 16 << 20;
/// A compressed file whose seek points lie further apart than this is inflated by one thread.
pub(crate) const LONGEST_SEGMENT: u64 = 8 << 20;
/// How far past an intact frame salvage looks for a confirmed boundary.
pub(crate) const SALVAGE_LOOKAHEAD: usize = 32 << 20;

/// What one task gathers: little enough that threads share a batch, and that it stays in cache.
pub(crate) const GATHER_TASK: u64 = 256 << 10;
pub(crate) const GATHER_TASKS_A_WORKER: usize = 4;
/// How many windows may have lanes open. Only the first of them holds records.
pub(crate) const MOST_PLANNED_WINDOWS: usize = 3;
/// A longer span is cut, so that several threads can decompress one shard.
pub(crate) const SPAN: u64 = 8 << 20;
/// How many spans the caller may be fetching at once.
pub(crate) const MOST_FETCHED_SPANS: usize = 96;
/// The parts of remote records that are asked for before their samples' turn.
pub(crate) const FETCHED_PARTS: u64 = 64 << 20;
/// The window of whole records from which the samples of a lone batch are cut.
pub(crate) const LONE_WINDOW: u64 = 256 << 20;
/// How many records are sorted into file order at once. Nothing of them is read meanwhile.
pub(crate) const MOST_SORTED_RECORDS: u64 = 1 << 17;

/// A batch of no given size. It is large enough that a query engine's cost for each batch is small.
pub(crate) const DEFAULT_BATCH: usize = 4 << 20;
/// Where a job of no given size ends in any case. It holds once for its records and once for its
/// output, since a few bytes can decode to many.
pub(crate) const LARGEST_JOB: usize = 64 << 20;
pub(crate) const MOST_WAITING_JOBS: usize = 256;
/// The repeated values that are filled into the tensors of records that are decoded together.
pub(crate) const FILLED_VALUES: usize = 256 << 20;

/// A writer's unfinished blocks. It decides where they end, so it must not depend on the threads.
pub(crate) const WRITER_BLOCKS: usize = 32 << 20;

/// What one store of spare buffers keeps, unless it is given a limit of its own.
pub(crate) const SPARES: usize = 64 << 20;
/// What stays of a reader's spare chunks when it ends, for the next reader in the process.
/// Tests measure each reader by itself.
pub(crate) const BEQUEATHED_SPARES: usize = if cfg!(test) { 0 } else { 32 << 20 };
