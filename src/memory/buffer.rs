//! Buffers that go back to their owner when dropped.
//!
//! A fresh buffer costs a page fault every 4 KiB, which is more than filling it does. Without
//! reuse, batches of token ids are a third slower.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::{Allocated, budget};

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

/// A store of idle buffers. The last one returned is the first one lent, being the warmest.
#[derive(Clone, Default)]
pub(crate) struct Spares<T = Vec<u8>>(Arc<Mutex<Idle<T>>>);

#[derive(Default)]
struct Idle<T> {
    buffers: VecDeque<T>,
    capacity: usize,
}

/// It soon gives up, because a thread that held the lock at a fork holds it for good.
fn lock<T>(idle: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..64).find_map(|_| idle.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

impl<T: Reusable> Spares<T> {
    pub(crate) fn take(&self, fits: impl Fn(&T) -> bool) -> Option<T> {
        let mut idle = lock(&self.0)?;
        let spare = idle.buffers.iter().rposition(fits).and_then(|index| idle.buffers.remove(index))?;
        idle.capacity -= spare.capacity();
        Some(spare)
    }

    /// A buffer that comes here when it is dropped, unless the store has gone by then.
    pub(crate) fn adopt(&self, contents: T) -> Buffer<T> {
        Buffer { contents, home: Arc::downgrade(&self.0) }
    }
}

impl Spares {
    /// An empty buffer to append to.
    pub(crate) fn empty(&self) -> Buffer {
        let mut buffer = self.lend();
        buffer.clear();
        buffer
    }

    /// A buffer of `len` bytes to overwrite.
    pub(crate) fn scratch(&self, len: usize) -> Allocated<Buffer> {
        super::check()?;
        let mut buffer = if len < LEAST_SCRATCH { Buffer::default() } else { self.lend() };
        if buffer.capacity() < len {
            // Whole pages, so that a buffer first used for a shortened chunk also fits a full one.
            *buffer = super::zeroed(if len < LEAST_SCRATCH { len } else { len.next_multiple_of(4096) })?;
        }
        buffer.resize(len, 0);
        Ok(buffer)
    }

    fn lend(&self) -> Buffer {
        self.adopt(self.take(|_| true).unwrap_or_default())
    }
}

#[derive(Default)]
pub(crate) struct Buffer<T: Reusable = Vec<u8>> {
    contents: T,
    home: Weak<Mutex<Idle<T>>>,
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
        Self { contents, home: Weak::new() }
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
            idle.buffers.push_back(std::mem::take(&mut self.contents));
            while idle.buffers.len() > budget::MOST_SPARES || idle.capacity > budget::SPARES {
                idle.capacity -= idle.buffers.pop_front().map_or(0, |oldest| oldest.capacity());
            }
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
