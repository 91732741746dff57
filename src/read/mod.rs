//! Reading: files, threads and positions. `docs/architecture.md` has the whole picture.

mod batch;
mod gather;
mod options;
mod order;
mod parallel;
mod pipeline;
mod plan;
mod reader;
mod scan;
mod shard;
mod stream;

#[cfg(feature = "python")]
pub(crate) use batch::decode::{DecodeStep, Decoded};
pub(crate) use batch::jobs::{Cut, JobSpec, Step, Stepped};
pub(crate) use gather::catalog::Catalog;
pub(crate) use gather::gatherer::Gathering;
pub use options::{OnError, ReadOptions};
pub use parallel::ParallelReader;
pub(crate) use pipeline::{Pipeline, Poll};
pub(crate) use plan::Request;
pub use reader::Reader;
pub(crate) use scan::Scanner;
pub use scan::{FileReport, scan};
pub(crate) use shard::source::Shard;
pub use stream::cursor::Cursor;
