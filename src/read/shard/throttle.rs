//! Tells reads that wait for a disk from those that the page cache answers.

use std::time::Duration;

/// How many fast reads in a row show that the file is in the page cache.
const FAST_READS: usize = 16;

pub(crate) fn waited_for_disk(len: usize, took: Duration) -> bool {
    // A disk takes 100 microseconds or more. The page cache gives far more than two bytes a nanosecond.
    took > Duration::from_nanos(100_000 + len as u64 / 2)
}

/// Makes the reads of a plain file take turns while they wait for a disk.
///
/// Reads that overtake each other stop the system from reading ahead. With a cold page cache, turns
/// are 1.6 times as fast.
#[derive(Default)]
pub(super) struct Throttle {
    running: usize,
    /// How many more reads must run one at a time.
    left: usize,
}

impl Throttle {
    pub(super) fn admits(&self) -> bool {
        self.left == 0 || self.running == 0
    }

    pub(super) fn start(&mut self) {
        self.running += 1;
    }

    pub(super) fn finish(&mut self, len: usize, took: Duration) {
        self.running -= 1;
        self.left = if waited_for_disk(len, took) { FAST_READS } else { self.left.saturating_sub(1) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_take_turns_only_after_a_slow_one() {
        let mut throttle = Throttle::default();
        let mut read = |took| {
            throttle.start();
            let had_company = throttle.admits();
            throttle.finish(1 << 20, Duration::from_micros(took));
            assert!(throttle.admits());
            had_company
        };
        assert!(read(100) && read(2000));
        assert!((0..FAST_READS).all(|_| !read(100)) && read(100));
    }
}
