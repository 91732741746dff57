//! Takes back the large columns that the caller has finished with.
//!
//! The allocator returns such blocks to the system, and faulting them in again made batches of
//! token ids a third slower.

use std::sync::Mutex;

use crate::example::dtype::{Numbers, with_vector};

const LEAST_BYTES: usize = 128 << 10;
const MOST_IDLE_BYTES: usize = 64 << 20;
const MOST_IDLE: usize = 64;

/// It never waits for its lock: a thread that held it at a fork would hold it for good.
#[derive(Default)]
pub(crate) struct Recycler(Mutex<Vec<Numbers>>);

impl Recycler {
    pub(crate) fn give(&self, numbers: Numbers) {
        if numbers.capacity() >= LEAST_BYTES
            && let Ok(mut idle) = self.0.try_lock()
        {
            idle.push(numbers);
            while idle.len() > MOST_IDLE
                || idle.iter().map(Numbers::capacity).sum::<usize>() > MOST_IDLE_BYTES
            {
                idle.remove(0);
            }
        }
    }

    /// Makes room in `vector` for the `total` that follows from its length. That only saves copying
    /// later, so it may fail.
    pub(super) fn reserve<T: bytemuck::Pod>(&self, vector: &mut Vec<T>, total: impl Fn(usize) -> usize) {
        let len = total(vector.len());
        let bytes = len.saturating_mul(size_of::<T>());
        if len > vector.capacity()
            && bytes >= LEAST_BYTES
            && let Some(spare) = self.take(size_of::<T>(), bytes)
            && let Some(mut spare) = with_vector!(spare, spare => bytemuck::try_cast_vec(spare).ok())
        {
            spare.clone_from(vector);
            *vector = spare;
        }
        let _ = vector.try_reserve_exact(len.saturating_sub(vector.len()));
    }

    fn take(&self, width: usize, bytes: usize) -> Option<Numbers> {
        let mut idle = self.0.try_lock().ok()?;
        let fits = |numbers: &Numbers| {
            numbers.width() == width
                && (bytes..=bytes.saturating_add(bytes / 4)).contains(&numbers.capacity())
        };
        let index = idle.iter().rposition(fits)?;
        Some(idle.remove(index))
    }
}
