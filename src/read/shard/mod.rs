//! One file's bytes on their way to verified records. Nothing here knows in what order those are wanted.

mod context;
mod lane;
mod lanes;
mod source;
mod throttle;

pub(crate) use context::Keep;
pub(super) use context::{Context, Notes};
pub(super) use lane::{Lane, Unit};
pub(crate) use lanes::Request;
pub(super) use lanes::{Caller, LaneDone, LaneTask, Lanes};
pub(crate) use source::Shard;
pub(super) use source::{Access, Source};
pub(super) use throttle::waited_for_disk;
