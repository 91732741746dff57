//! Buffers that go back to their owner when dropped.
//!
//! A fresh buffer costs a page fault every 4 KiB, which is more than filling it does. Without
//! reuse, batches of token ids are a third slower.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use super::{Allocated, ThreadTag, budget};
use crate::sys::lock_briefly as lock;

/// Shorter chunks come cheaply from the allocator, and must not pin a long buffer.
const LEAST_SCRATCH: usize = 16 << 10;

pub(crate) trait Reusable: Default {
    /// The least capacity that is worth keeping.
    const LEAST: usize;
    /// In bytes.
    fn capacity(&self) -> usize;
}

impl Reusable for Vec<u8> {
    const LEAST: usize = 1;

    fn capacity(&self) -> usize {
        self.capacity()
    }
}

/// A store of idle buffers. The last one returned is the first one lent, being the warmest, but a thread
/// gets those that it has filled before any others.
#[derive(Clone, Default)]
pub(crate) struct Spares<T = Vec<u8>>(Arc<Mutex<Idle<T>>>);

#[derive(Default)]
struct Idle<T> {
    /// Each with the thread that has filled it.
    buffers: VecDeque<(T, ThreadTag)>,
    capacity: usize,
    /// How much it keeps beyond [`budget::SPARES`].
    extra: usize,
}

impl<T: Reusable> Idle<T> {
    fn shrink_to(&mut self, most: usize) {
        while self.buffers.len() > most / LEAST_SCRATCH || self.capacity > most {
            self.capacity -= self.buffers.pop_front().map_or(0, |(oldest, _)| oldest.capacity());
        }
    }
}

impl<T: Reusable> Spares<T> {
    pub(crate) fn take(&self, fits: impl Fn(&T) -> bool) -> Option<T> {
        let (own, mut idle) = (ThreadTag::current(), lock(&self.0)?);
        let index = idle.buffers.iter().rposition(|(spare, filler)| *filler == own && fits(spare));
        let index = index.or_else(|| idle.buffers.iter().rposition(|(spare, _)| fits(spare)))?;
        let (spare, _) = idle.buffers.remove(index)?;
        idle.capacity -= spare.capacity();
        Some(spare)
    }

    /// Lets the store keep so many bytes more than usual.
    pub(crate) fn keep_more(&self, bytes: usize) {
        lock(&self.0).into_iter().for_each(|mut idle| idle.extra = bytes);
    }

    /// A buffer that comes here when it is dropped, unless the store has gone by then.
    pub(crate) fn adopt(&self, contents: T) -> Buffer<T> {
        Buffer { contents, home: Arc::downgrade(&self.0), filler: ThreadTag::current() }
    }
}

/// The chunks of the last reader to end. Faulting in new ones would take a short pass a tenth of its time.
static BEQUEST: Mutex<VecDeque<(Vec<u8>, ThreadTag)>> = Mutex::new(VecDeque::new());

impl Spares {
    /// A store that starts with what another has bequeathed.
    pub(crate) fn inherited() -> Self {
        let buffers = lock(&BEQUEST).map(|mut left| std::mem::take(&mut *left)).unwrap_or_default();
        Self(Arc::new(Mutex::new(Idle {
            capacity: buffers.iter().map(|(spare, _)| spare.capacity()).sum(),
            buffers,
            extra: 0,
        })))
    }

    pub(crate) fn bequeath(&self) {
        let Some(mut idle) = lock(&self.0) else { return };
        idle.shrink_to(budget::BEQUEATHED_SPARES);
        if let Some(mut left) = lock(&BEQUEST).filter(|left| left.len() < idle.buffers.len()) {
            std::mem::swap(&mut *left, &mut idle.buffers);
        }
        *idle = Idle::default();
    }

    /// An empty buffer to append to.
    pub(crate) fn empty(&self) -> Buffer {
        let mut buffer = self.adopt(self.take(|_| true).unwrap_or_default());
        buffer.clear();
        buffer
    }

    /// A buffer of `len` bytes to overwrite.
    pub(crate) fn scratch(&self, len: usize) -> Allocated<Buffer> {
        super::check()?;
        let fits = |spare: &Vec<u8>| (len..=len.saturating_mul(3)).contains(&spare.capacity());
        let mut buffer = match len {
            ..LEAST_SCRATCH => Buffer::default(),
            // If none fits, one that does not is freed, so the store follows the sizes that are in use.
            _ => self.adopt(self.take(fits).or_else(|| self.take(|_| true).and(None)).unwrap_or_default()),
        };
        if buffer.capacity() < len {
            // Up to an eighth more, so that it also fits the next chunk if that is a little longer.
            let step = if len < LEAST_SCRATCH { 1 } else { 1 << (len.ilog2() - 3).min(18) };
            *buffer = super::zeroed(len.checked_next_multiple_of(step).unwrap_or(len))?;
        }
        buffer.resize(len, 0);
        Ok(buffer)
    }
}

#[derive(Default)]
pub(crate) struct Buffer<T: Reusable = Vec<u8>> {
    contents: T,
    home: Weak<Mutex<Idle<T>>>,
    /// The thread that has taken it to fill it.
    pub filler: ThreadTag,
}

impl Buffer {
    /// The first `len` bytes, moved to a buffer of their own if they would leave this one mostly unused.
    pub(crate) fn cut_to(mut self, len: usize) -> Self {
        if len < self.len() / 4
            && let Ok(copy) = super::copy(&self[..len])
        {
            return copy.into();
        }
        self.truncate(len);
        self
    }
}

impl<T: Reusable> From<T> for Buffer<T> {
    fn from(contents: T) -> Self {
        Self { contents, home: Weak::new(), filler: ThreadTag::current() }
    }
}

impl<T: Reusable> Deref for Buffer<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.contents
    }
}

impl<T: Reusable> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.contents
    }
}

impl<T: Reusable> Drop for Buffer<T> {
    fn drop(&mut self) {
        if (T::LEAST..=budget::SPARES).contains(&self.capacity())
            && let Some(home) = self.home.upgrade()
            && let Some(mut idle) = lock(&home)
        {
            idle.capacity += self.capacity();
            idle.buffers.push_back((std::mem::take(&mut self.contents), self.filler));
            let most = budget::SPARES.saturating_add(idle.extra);
            idle.shrink_to(most);
        }
    }
}

/// Appends to a buffer that will hold at most `most` bytes. It grows with the bytes that arrive,
/// never with what a header promises.
pub(crate) fn grow(buffer: &mut Vec<u8>, more: &[u8], most: usize) -> Allocated {
    let needed = buffer.len() + more.len();
    if needed > buffer.capacity() {
        let doubled = needed.saturating_mul(2).min(most).max(needed);
        buffer.try_reserve_exact(doubled - buffer.len())?;
    }
    buffer.extend_from_slice(more);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_gets_its_own_buffer_back_before_a_later_one() {
        let (spares, threads) = (Spares::<Vec<u8>>::default(), [(); 3].map(|()| ThreadTag::unused()));
        (0..).zip(threads).for_each(|(mark, thread)| drop(thread.run(|| spares.adopt(vec![mark]))));
        let marks = [(); 4].map(|()| threads[0].run(|| spares.take(|_| true)).map(|spare| spare[0]));
        assert_eq!(marks, [Some(0), Some(2), Some(1), None]);
    }
}
