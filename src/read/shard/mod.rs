//! One file's bytes on their way to verified records. Nothing here knows in what order those are wanted.

mod context;
mod lane;
mod lanes;
mod queues;
mod segments;
mod source;
mod stage;
mod supply;
mod throttle;

pub(super) use context::{Context, Notes};
pub(crate) use context::{Keep, Slim};
pub(crate) use lanes::Request;
pub(super) use lanes::{Caller, LaneDone, LaneTask, Lanes};
pub(crate) use source::Shard;
pub(super) use source::{Access, Source};
pub(super) use stage::Unit;
pub(crate) use supply::Supply;
pub(super) use throttle::waited_for_disk;
