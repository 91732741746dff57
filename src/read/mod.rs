//! Reading: files, threads and positions. `docs/architecture.md` has the whole picture.

mod catalog;
mod context;
mod cursor;
mod extents;
mod feed;
mod gatherer;
mod jobs;
mod lane;
mod options;
mod parallel;
mod pipeline;
mod plan;
mod reader;
mod scan;
mod sequencer;
mod source;
mod span;
mod turns;
mod windows;

pub(crate) use catalog::Catalog;
pub use cursor::Cursor;
pub(crate) use gatherer::Gathering;
pub(crate) use jobs::{Cut, Shape, Step, Stepped};
pub use options::{OnError, ReadOptions};
pub use parallel::ParallelReader;
pub(crate) use pipeline::{Pipeline, Poll};
pub(crate) use plan::Request;
pub use reader::Reader;
pub(crate) use scan::Scanner;
pub use scan::{FileReport, scan};
pub(crate) use source::Shard;
