//! One file's bytes on their way to verified records.

pub(super) mod context;
pub(super) mod lane;
pub(super) mod source;
pub(super) mod throttle;
