//! Keeps the files that stay open well under the process's limit.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::sys;

static KEPT: AtomicUsize = AtomicUsize::new(0);

/// Leave to keep one file open. Whoever gets none opens the file anew for each read or write, so
/// any number of shards can be in use at once.
pub(crate) struct Permit(());

impl Permit {
    pub(crate) fn request() -> Option<Self> {
        let share = sys::descriptor_limit() / 3;
        let granted = KEPT
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |kept| (kept < share).then_some(kept + 1));
        granted.is_ok().then(|| Self(()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        KEPT.fetch_sub(1, Ordering::Relaxed);
    }
}
