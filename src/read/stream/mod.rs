//! Records in the order of their files, and the position that a reader can resume from.

mod cursor;
mod sequencer;

pub(super) use cursor::Bookmark;
pub use cursor::Cursor;
pub(super) use sequencer::Sequencer;
