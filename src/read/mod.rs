//! Reading: files, threads and positions. `docs/architecture.md` has the whole picture.

mod batch;
mod gather;
mod options;
mod order;
mod parallel;
mod piece;
mod pipeline;
mod plan;
mod reader;
mod scalars;
mod scan;
mod shard;
mod stream;
mod sweep;

pub(crate) use batch::{Cut, JobSpec};
#[cfg(feature = "python")]
pub(crate) use batch::{DecodeStep, Decoded};
pub(crate) use gather::{Catalog, Gathering, read_one};
pub use options::{OnError, ReadOptions};
pub use parallel::ParallelReader;
pub(crate) use pipeline::{Pipeline, Poll};
pub use reader::Reader;
pub(crate) use scalars::ScalarLog;
pub(crate) use scan::Scan;
pub use scan::{FileReport, scan};
pub(crate) use shard::{Keep, Request, Shard};
pub use stream::Cursor;
pub(crate) use sweep::{Collector, sweep};
