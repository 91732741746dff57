//! Copies large values into memory that only the caller can allocate, such as Python's `bytes`.
//!
//! The caller makes the objects and the threads fill them, so the caller's time does not grow with their size.

use std::any::Any;

use crate::framer::Excerpt;
use crate::memory::budget;

/// A value below this size costs less to copy than to hand to another thread.
pub(crate) const LARGE_VALUE: usize = 16 << 10;

/// Room for one value.
pub(crate) trait Blank: Any + Send {
    fn fill(&mut self, value: &[u8]);
}

/// A blank that has been filled, and where its value lies.
pub(crate) struct Copied {
    pub address: usize,
    pub blank: Box<dyn Blank>,
}

pub(super) struct CopyTask(Vec<(Excerpt, Box<dyn Blank>)>);

impl CopyTask {
    pub(super) fn run(self) -> Vec<Copied> {
        let copy = |(value, mut blank): (Excerpt, Box<dyn Blank>)| {
            blank.fill(&value);
            Copied { address: value.as_ptr().addr(), blank }
        };
        self.0.into_iter().map(copy).collect()
    }
}

/// Each task copies a little more than two chunks.
pub(super) fn tasks(blanks: Vec<(Excerpt, Box<dyn Blank>)>) -> Vec<CopyTask> {
    let (mut tasks, mut room) = (Vec::new(), 0);
    for (value, blank) in blanks {
        if room == 0 {
            tasks.push(CopyTask(Vec::new()));
            room = 2 * budget::CHUNK;
        }
        room = room.saturating_sub(value.len());
        tasks.last_mut().expect("a task is open").0.push((value, blank));
    }
    tasks
}
