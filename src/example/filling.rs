//! Limits the values that records call for without storing them.
//!
//! A short list of values stands for a tensor filled with its last one, so a few bytes can ask for
//! any amount of memory.

use super::flaw::Flaw;
use crate::memory::budget;

#[derive(Default)]
pub(crate) struct Filling {
    added: usize,
    is_trial: bool,
}

impl Filling {
    /// Counts without filling, so that no memory is taken for records that turn out to pass the limit.
    pub(super) fn trial() -> Self {
        Self { added: 0, is_trial: true }
    }

    /// Whether values were counted and left out.
    pub(super) fn has_left_out(&self) -> bool {
        self.is_trial && self.added > 0
    }

    /// Counts `count` values of `size` bytes, and returns how many to add.
    pub(super) fn admit(&mut self, count: usize, size: usize) -> Result<usize, Flaw> {
        self.added = self.added.saturating_add(count.saturating_mul(size));
        if self.added > budget::FILLED_VALUES {
            Err(Flaw::Overfilled)
        } else {
            Ok(if self.is_trial { 0 } else { count })
        }
    }
}
