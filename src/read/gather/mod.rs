//! Chosen records in any order, found by index.

mod batch_end;
mod catalog;
mod gatherer;
mod planner;
mod point_reads;
mod span;
mod window;
mod windows;

pub(crate) use catalog::Catalog;
pub(crate) use gatherer::Gathering;
pub(super) use gatherer::{GatherTask, Gathered, Gatherer};
pub(crate) use point_reads::read_one;
