//! The limits on the records that one reader or writer holds, in bytes unless the name says otherwise.
//!
//! The user's `shuffle_bytes` comes on top, and so do the ranges that the Python package fetches ahead.

/// One read. It is small enough to stay in a core's cache from the read to the decode.
pub(crate) const CHUNK: usize = 512 << 10;
/// One chunk of each of the files that are read side by side. Larger reads gain nothing.
pub(crate) const CHUNKS_SIDE_BY_SIDE: usize = 16 << 20;
/// What the lanes in use share. Those that are read ahead get as much again.
pub(crate) const LANES: usize = 20 << 20;
/// With many threads, this keeps a reader of plain files well under 128 MB.
pub(crate) const MOST_PLAIN_CHUNKS: usize = 32;
/// How far one decompressor may get ahead.
pub(crate) const MOST_DECOMPRESSED_CHUNKS: usize = 48;
/// How many files are opened before their turn.
pub(crate) const MOST_FILES_AHEAD: usize = 16;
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
/// How many records are sorted into file order at once, which happens under the pool's lock.
pub(crate) const MOST_SORTED_RECORDS: u64 = 1 << 17;

/// A batch of no given size. It is large enough that a query engine's cost for each batch is small.
pub(crate) const DEFAULT_BATCH: usize = 4 << 20;
/// What may wait for the caller beyond the first job. It holds once for their records and once for
/// their outputs, since a few bytes can decode to many.
pub(crate) const WAITING_JOBS: usize = 64 << 20;
pub(crate) const MOST_WAITING_JOBS: usize = 256;
/// The repeated values that are filled into the tensors of records that are decoded together.
pub(crate) const FILLED_VALUES: usize = 256 << 20;

/// A writer's unfinished blocks. Those under way get as much again.
pub(crate) const WRITER_BLOCKS: usize = 32 << 20;

/// What one store of spare buffers keeps.
pub(crate) const SPARES: usize = 64 << 20;
pub(crate) const MOST_SPARES: usize = 128;
