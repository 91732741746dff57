//! Decides whether the reads of a plain file take turns.
//!
//! On a fast local disk they should: reads that overtake each other stop the system from reading ahead,
//! and lose a third of the speed. Everywhere else, the more that are under way the better.

use std::time::{Duration, Instant};

use crate::sys;

/// How many reads in a row must find their bytes in the page cache before turns end.
const FAST_READS: usize = 16;
/// How far reads that take turns may fall behind a byte a nanosecond. Storage that is slower gains from company.
const MOST_DELAY: Duration = Duration::from_millis(8);
/// After so many reads in company, turns get another try.
const READS_IN_COMPANY: usize = 2048;

/// How one read went.
#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    len: usize,
    took: Duration,
    /// On a busy machine a copy from the page cache can be slow too, but it does not put the thread to sleep.
    has_slept: bool,
}

impl Timing {
    pub(super) fn of<T>(len: usize, read: impl FnOnce() -> T) -> (T, Self) {
        let (start, sleeps) = (Instant::now(), sys::times_asleep());
        let (value, took) = (read(), start.elapsed());
        (value, Self { len, took, has_slept: waited_for_disk(len, took) && sys::times_asleep() != sleeps })
    }
}

pub(crate) fn waited_for_disk(len: usize, took: Duration) -> bool {
    // A disk takes 100 microseconds or more. The page cache gives far more than two bytes a nanosecond.
    took > Duration::from_nanos(100_000 + len as u64 / 2)
}

/// What a reader has learnt about its storage.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    delay: Duration,
    reads_in_company: usize,
}

/// One file's reads.
#[derive(Default)]
pub(super) struct Throttle {
    running: usize,
    /// How many more must run one at a time.
    turns: usize,
    is_alone: bool,
}

impl Throttle {
    pub(super) fn admits(&self) -> bool {
        self.turns == 0 || self.running == 0
    }

    pub(super) fn start(&mut self) {
        (self.running, self.is_alone) = (self.running + 1, self.turns > 0);
    }

    pub(super) fn finish(&mut self, read: Timing, pace: &mut Pace) {
        self.running -= 1;
        pace.reads_in_company = pace.reads_in_company.saturating_sub(1);
        if self.is_alone {
            pace.delay = (pace.delay + read.took).saturating_sub(Duration::from_nanos(read.len as u64));
            if pace.delay > MOST_DELAY {
                *pace = Pace { delay: Duration::ZERO, reads_in_company: READS_IN_COMPANY };
            }
        }
        self.turns = match read.has_slept {
            _ if pace.reads_in_company > 0 => 0,
            true => FAST_READS,
            false => self.turns.saturating_sub(1),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each read of a mebibyte, which takes so many microseconds, could have had company.
    fn company(times: impl IntoIterator<Item = u64>) -> Vec<bool> {
        let (mut throttle, mut pace) = (Throttle::default(), Pace::default());
        let read = |micros| {
            throttle.start();
            let has_company = throttle.admits();
            let timing =
                Timing { len: 1 << 20, took: Duration::from_micros(micros), has_slept: micros > 500 };
            throttle.finish(timing, &mut pace);
            has_company
        };
        times.into_iter().map(read).collect()
    }

    #[test]
    fn reads_take_turns_while_they_wait_for_a_fast_disk() {
        let expected = [vec![true; 2], vec![false; 99 + FAST_READS], vec![true]].concat();
        assert_eq!(company([[100].as_slice(), &[900; 100], &[100; FAST_READS + 1]].concat()), expected);
    }

    #[test]
    fn slow_storage_gets_one_turn_now_and_then() {
        let turns = company([20_000; 2 * READS_IN_COMPANY]).into_iter().filter(|has_company| !has_company);
        assert_eq!(turns.count(), 2);
    }
}
