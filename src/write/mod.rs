//! Writing: blocks of framed records, compressed in parallel and written in order.

mod engine;
mod parallel;
mod plan;
mod writer;

pub(crate) use engine::{Engine, Sharding};
pub use parallel::{ParallelWriter, WriteOptions};
pub(crate) use plan::{Encode, Sink};
pub use writer::Writer;
