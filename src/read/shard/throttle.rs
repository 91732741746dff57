//! Makes the reads of a plain file take turns while they wait for a disk.
//!
//! Reads that overtake each other stop the system from reading ahead. With a cold page cache, turns
//! are 1.6 times as fast.

use std::time::Duration;

/// How many fast reads in a row show that the file is in the page cache.
const FAST_READS: usize = 16;

#[derive(Default)]
pub(crate) struct Throttle {
    running: usize,
    /// How many more reads must run one at a time.
    left: usize,
}

impl Throttle {
    pub(crate) fn admits(&self) -> bool {
        self.left == 0 || self.running == 0
    }

    pub(crate) fn start(&mut self) {
        self.running += 1;
    }

    pub(crate) fn finish(&mut self, len: usize, took: Duration) {
        // The page cache gives far more than two bytes a nanosecond.
        let was_slow = took > Duration::from_nanos(100_000 + len as u64 / 2);
        self.running -= 1;
        self.left = if was_slow { FAST_READS } else { self.left.saturating_sub(1) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_take_turns_only_after_a_slow_one() {
        let mut turns = Throttle::default();
        let mut read = |took| {
            turns.start();
            let had_company = turns.admits();
            turns.finish(1 << 20, Duration::from_micros(took));
            assert!(turns.admits());
            had_company
        };
        assert!(read(100) && read(2000));
        assert!((0..FAST_READS).all(|_| !read(100)) && read(100));
    }
}
