//! Tells threads apart, so that bytes can stay with the thread in whose cache they lie.
//!
//! On a processor with several large caches, bytes move between those about as slowly as they come from memory.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

/// It is only a hint, so nothing but speed may depend on it. The default belongs to no thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ThreadTag(usize);

thread_local! {
    static CURRENT: Cell<ThreadTag> = Cell::new(ThreadTag::unused());
}

impl ThreadTag {
    pub(crate) fn current() -> Self {
        CURRENT.get()
    }

    pub(crate) fn unused() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Runs `work` as if on the thread with this tag.
    #[cfg(any(test, feature = "simulation"))]
    pub(crate) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        let own = CURRENT.replace(self);
        let value = work();
        CURRENT.set(own);
        value
    }
}
