//! Chosen records, in any order.

pub(super) mod catalog;
pub(super) mod gatherer;
pub(super) mod point_reads;
pub(super) mod span;
pub(super) mod windows;
