//! Reading: files, threads and positions. `docs/architecture.md` has the whole picture.

mod batch;
#[cfg(feature = "python")]
mod even_sample;
mod gather;
mod options;
mod order;
mod parallel;
mod piece;
mod pipeline;
mod plan;
mod reader;
mod records;
mod scalars;
mod scan;
mod shard;
mod stream;
mod sweep;
// They count allocations with an allocator of their own, and the Python module has one too.
#[cfg(all(test, not(feature = "python")))]
mod tests;

pub(crate) use batch::{Blank, Copied, Cut, JobSpec, LARGE_VALUE};
#[cfg(feature = "python")]
pub(crate) use batch::{DecodeStep, Decoded, Decoder, Form};
#[cfg(feature = "python")]
pub(crate) use even_sample::SamplingScan;
pub(crate) use gather::{Catalog, Cutter, Gathering, Member, Union, read_one};
pub use options::{OnError, ReadOptions};
pub use parallel::ParallelReader;
pub(crate) use pipeline::{Pipeline, Poll};
pub use reader::Reader;
pub(crate) use scalars::ScalarLog;
pub(crate) use scan::Scan;
pub use scan::{FileReport, scan};
pub(crate) use shard::{Keep, Request, Shard, Supply};
pub use stream::Cursor;
pub(crate) use sweep::{Collector, sweep};
