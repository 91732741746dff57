//! Chosen records in any order, found by index.

mod batch_end;
mod catalog;
mod cutter;
mod errand;
mod fetches;
mod gatherer;
mod parts;
mod planner;
mod point_reads;
mod sample_reads;
mod span;
mod union;
mod window;
mod windows;

pub(crate) use catalog::Catalog;
pub(crate) use cutter::Cutter;
pub(super) use errand::{GatherTask, Gathered};
pub(super) use gatherer::Gatherer;
pub(crate) use gatherer::Gathering;
pub(crate) use point_reads::read_one;
pub(crate) use union::{Member, Union};
