//! Byte buffers that go back to their owner when dropped.
//!
//! A fresh buffer costs a page fault every 4 KiB, which is more than filling it does.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::memory::{self, Allocated};

/// Shorter buffers come cheaply from the allocator, and must not pin a long one.
const RECYCLE_FROM: usize = 16 << 10;
/// The most that one [`Spares`] keeps idle.
const MOST_IDLE: usize = 64 << 20;

/// A store of idle buffers. The last one returned is the first one lent, being the warmest.
#[derive(Clone, Default)]
pub(crate) struct Spares(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    buffers: Vec<Vec<u8>>,
    capacity: usize,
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
        memory::check()?;
        let mut buffer = if len < RECYCLE_FROM { Buffer::default() } else { self.lend() };
        if buffer.capacity() < len {
            // Whole pages, so that a buffer first used for a shortened chunk also fits a full one.
            *buffer = memory::zeroed(if len < RECYCLE_FROM { len } else { len.next_multiple_of(4096) })?;
        }
        buffer.resize(len, 0);
        Ok(buffer)
    }

    fn lend(&self) -> Buffer {
        let mut idle = self.idle();
        let bytes = idle.buffers.pop().unwrap_or_default();
        idle.capacity -= bytes.capacity();
        Buffer { bytes, home: Some(self.clone()) }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    home: Option<Spares>,
}

impl Buffer {
    /// The first `len` bytes, moved to a buffer of their own if they would leave this one mostly unused.
    pub(crate) fn cut_to(mut self, len: usize) -> Self {
        if len < self.len() / 4
            && let Ok(copy) = memory::copy(&self[..len])
        {
            return copy.into();
        }
        self.truncate(len);
        self
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, home: None }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(home) = &self.home else { return };
        let mut idle = home.idle();
        if idle.capacity + self.bytes.capacity() <= MOST_IDLE {
            idle.capacity += self.bytes.capacity();
            idle.buffers.push(std::mem::take(&mut self.bytes));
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
