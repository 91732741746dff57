//! Allocation that fails as an error, where Rust's own would abort the process.
//!
//! Every allocation whose size comes from input goes through here. Small ones of a fixed size do not,
//! since the Python module's [`reserve`] covers those. A loop that makes one for each value calls [`check`].

pub(crate) mod budget;
pub(crate) mod buffer;
pub(crate) mod reserve;
mod thread_tag;

use std::collections::TryReserveError;
use std::hint::black_box;

pub(crate) use reserve::{backed, check};
pub(crate) use thread_tag::ThreadTag;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NoMemory;

pub(crate) type Allocated<T = ()> = Result<T, NoMemory>;

impl From<TryReserveError> for NoMemory {
    fn from(_: TryReserveError) -> Self {
        Self
    }
}

impl From<NoMemory> for std::io::Error {
    fn from(_: NoMemory) -> Self {
        std::io::ErrorKind::OutOfMemory.into()
    }
}

/// The ways to grow a vector. After an error it is as it was.
pub(crate) trait TryVec<T> {
    /// Makes sure that `count` more items fit without allocating.
    fn make_room(&mut self, count: usize) -> Allocated;
    fn try_push(&mut self, item: T) -> Allocated;
    fn try_extend(&mut self, items: impl ExactSizeIterator<Item = T>) -> Allocated;
    fn try_extend_from_slice(&mut self, items: &[T]) -> Allocated
    where
        T: Copy;
    /// Appends `count` copies of `item`.
    fn try_pad(&mut self, count: usize, item: T) -> Allocated
    where
        T: Copy;
}

impl<T> TryVec<T> for Vec<T> {
    #[inline(always)]
    fn make_room(&mut self, count: usize) -> Allocated {
        if count > self.capacity() - self.len() { grow(self, count) } else { Ok(()) }
    }

    #[inline(always)]
    fn try_push(&mut self, item: T) -> Allocated {
        self.make_room(1).map(|()| self.push(item))
    }

    #[inline(always)]
    fn try_extend(&mut self, items: impl ExactSizeIterator<Item = T>) -> Allocated {
        self.make_room(items.len()).map(|()| self.extend(items))
    }

    #[inline(always)]
    fn try_extend_from_slice(&mut self, items: &[T]) -> Allocated
    where
        T: Copy,
    {
        self.make_room(items.len()).map(|()| self.extend_from_slice(items))
    }

    #[inline]
    fn try_pad(&mut self, count: usize, item: T) -> Allocated
    where
        T: Copy,
    {
        self.make_room(count).map(|()| self.resize(self.len() + count, item))
    }
}

#[cold]
#[inline(never)]
fn grow<T>(vector: &mut Vec<T>, count: usize) -> Allocated {
    check()?;
    // Doubling may not fit where a smaller step does, which is still large enough to keep growth linear.
    Ok(vector.try_reserve(count).or_else(|_| vector.try_reserve_exact(count.max(vector.len() / 16)))?)
}

pub(crate) fn with_capacity<T>(count: usize) -> Allocated<Vec<T>> {
    let mut vector = Vec::new();
    check()?;
    vector.try_reserve_exact(count)?;
    Ok(vector)
}

pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Allocated<Vec<T>> {
    check()?;
    bytemuck::try_zeroed_vec(len).map_err(|()| NoMemory)
}

pub(crate) fn copy<T: Copy>(items: &[T]) -> Allocated<Vec<T>> {
    let mut vector = with_capacity(items.len())?;
    vector.extend_from_slice(items);
    Ok(vector)
}

#[inline]
pub(crate) fn vector<T>(items: impl ExactSizeIterator<Item = T>) -> Allocated<Vec<T>> {
    let mut vector = with_capacity(items.len())?;
    vector.extend(items);
    Ok(vector)
}

pub(crate) fn copy_text(text: &str) -> Allocated<String> {
    let mut copy = String::new();
    check()?;
    copy.try_reserve_exact(text.len())?;
    Ok(copy + text)
}

/// Collects items up to the first error. Each item may hold small allocations of its own.
#[inline]
pub(crate) fn collect<T, E: From<NoMemory>>(items: impl Iterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    let mut vector = with_capacity(items.size_hint().0)?;
    for item in items {
        check()?;
        vector.try_push(item?)?;
    }
    Ok(vector)
}

/// Checks that `bytes` could be had now, before code that cannot report a failure takes about that much.
pub(crate) fn probe(bytes: usize) -> Allocated {
    if bytes < reserve::PIECE {
        check()
    } else {
        with_capacity::<u8>(bytes).map(|block| drop(black_box(block)))
    }
}
