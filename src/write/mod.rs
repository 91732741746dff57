//! Writing: blocks of framed records, compressed in parallel and written in order.

mod block;
mod engine;
mod parallel;
mod plan;
pub(crate) mod sinks;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use engine::{Engine, Sharding};
pub use parallel::{ParallelWriter, WriteOptions};
pub(crate) use plan::Encode;
pub use writer::Writer;
