//! Walks a chunk before its turn, so that the threads share all the work on one file.
//!
//! A payload can hold valid frames, so where the walk starts is only a guess. It counts for nothing
//! until the framer arrives at that very byte from the chunk before.

use memchr::memmem;

use super::{Rules, run};
use crate::memory::buffer::{Buffer, Spares};

/// After this many places that only look like a header, the framer is left to walk by itself.
const MOST_TRIES: usize = 512;

pub(crate) struct Guess {
    /// Of flawless frames, whose payloads have been checked if the rules ask for that.
    bounds: Vec<usize>,
    /// A copy of what follows them, made while it was in cache.
    tail: Buffer,
}

impl Guess {
    pub(crate) fn new(rules: Rules, bytes: &[u8], spares: &Spares) -> Option<Self> {
        // The high half of a length is zero, and searching for that is far faster than trying each byte.
        let (zeros, mut start) = (memmem::Finder::new(&[0; 4]), 0);
        for _ in 0..MOST_TRIES {
            start += zeros.find(bytes.get(start + 4..)?)?;
            if rules.frame_len(&bytes[start..]).is_some() {
                let (bounds, mut tail) =
                    Rules { salvage: false, ..rules }.split(bytes, start, spares).ok()?;
                // Room for the whole frame spares a second copy, unless a header promises too much to believe.
                let whole = rules.frame_len(&tail).filter(|len| *len <= bytes.len()).unwrap_or(0);
                let missing = whole.saturating_sub(tail.len());
                tail.try_reserve_exact(missing).ok()?;
                let is_flawless = !rules.verify || run::first_bad_payload(bytes, &bounds).is_none();
                return is_flawless.then_some(Self { bounds, tail });
            }
            start += 1;
        }
        None
    }

    /// Whether it has found frames, and the first of them at `start`.
    pub(super) fn has_frames_from(&self, start: usize) -> bool {
        self.bounds.len() > 1 && self.bounds[0] == start
    }

    /// The bounds and the tail, if the chunk's first frame really starts where it was guessed to.
    pub(super) fn confirmed_by(self, start: usize) -> Option<(Vec<usize>, Buffer)> {
        (self.bounds[0] == start).then_some((self.bounds, self.tail))
    }
}
