//! Records in the order of their files.

pub(super) mod cursor;
pub(super) mod sequencer;
