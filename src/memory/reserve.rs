//! Memory that is set aside, so that small allocations still succeed once the process has run out.
//!
//! Reporting a shortage takes memory too, and a small allocation may be the first to meet it. It
//! then gets a piece of the reserve, and [`check`] fails until that piece can be set aside again.
//! A library that cannot report a shortage gets a reserve of its own, through [`backed`].
//! A reserve is never written to, so it takes address space but no physical memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::{Allocated, NoMemory};

/// Pieces are given up one at a time, since Python may take whatever is left of one.
pub(super) const PIECE: usize = 1 << 20;
const PIECE_LAYOUT: Layout = Layout::new::<[u8; PIECE]>();
/// A larger allocation is one that can fail.
const LARGEST_COVERED: usize = 4 * PIECE;

static PIECES: [AtomicPtr<u8>; 16] = [const { AtomicPtr::new(null_mut()) }; 16];
static IS_SHORT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What [`backed`] holds for this thread.
    static BACKING: Cell<Option<(*mut u8, Layout)>> = const { Cell::new(None) };
}

/// Fails if memory has run out and is still short. Otherwise it costs one load.
#[inline(always)]
pub(crate) fn check() -> Allocated {
    if IS_SHORT.load(Ordering::Relaxed) { set_aside() } else { Ok(()) }
}

/// Fills the reserve. It is of use only with [`Reserving`] as the global allocator.
#[cold]
pub(crate) fn set_aside() -> Allocated {
    for slot in PIECES.iter().filter(|slot| slot.load(Ordering::Relaxed).is_null()) {
        // SAFETY: the layout is not empty.
        let piece = unsafe { System.alloc(PIECE_LAYOUT) };
        if piece.is_null() {
            return Err(NoMemory);
        }
        // Another thread may have filled the slot meanwhile.
        free(slot.swap(piece, Ordering::AcqRel));
    }
    IS_SHORT.store(false, Ordering::Relaxed);
    Ok(())
}

/// Frees a piece that has been taken out of its slot, if there was one.
fn free(piece: *mut u8) {
    if !piece.is_null() {
        // SAFETY: slots hold only pieces of this layout, and the swap has made this thread its owner.
        unsafe { System.dealloc(piece, PIECE_LAYOUT) };
    }
}

/// Runs code that takes up to `bytes` and would abort without them. Calls must not be nested.
///
/// A probe would not do, since other threads may take the memory while this code runs.
pub(crate) fn backed<T>(bytes: usize, action: impl FnOnce() -> T) -> Allocated<T> {
    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {
            release_backing();
        }
    }

    check()?;
    if bytes > LARGEST_COVERED && !hold_backing(bytes) {
        return Err(NoMemory);
    }
    let _guard = Guard;
    Ok(action())
}

fn hold_backing(bytes: usize) -> bool {
    let layout = Layout::array::<u8>(bytes).ok().filter(|_| bytes > 0);
    // SAFETY: the layout is not empty.
    let held = layout.map(|layout| (unsafe { System.alloc(layout) }, layout));
    let held = held.filter(|(block, _)| !block.is_null());
    BACKING.set(held);
    held.is_some()
}

/// Returns how much there was.
fn release_backing() -> usize {
    let Some((block, layout)) = BACKING.take() else { return 0 };
    // SAFETY: `hold_backing` allocated it with this layout, and it has now left the cell.
    unsafe { System.dealloc(block, layout) };
    layout.size()
}

/// The system's allocator, which falls back on the reserve.
pub(crate) struct Reserving;

#[inline(always)]
fn or_from_reserve(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if block.is_null() { from_reserve(size, &allocate) } else { block }
}

#[cold]
fn from_reserve(size: usize, allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    let held = release_backing();
    let block = if held > 0 { allocate() } else { null_mut() };
    // The allocator's own rounding may have taken a little more than `size`.
    hold_backing(held.saturating_sub(size.saturating_add(PIECE / 4)));
    if !block.is_null() || size > LARGEST_COVERED {
        return block;
    }
    let attempts = PIECES.iter().map(|slot| {
        free(slot.swap(null_mut(), Ordering::AcqRel));
        IS_SHORT.store(true, Ordering::Relaxed);
        allocate()
    });
    attempts.into_iter().find(|block| !block.is_null()).unwrap_or(null_mut())
}

// SAFETY: every block is the system allocator's. A call that fails changes nothing, so it can be repeated.
unsafe impl GlobalAlloc for Reserving {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises.
        or_from_reserve(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises.
        or_from_reserve(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as the caller promises.
        or_from_reserve(new_size, || unsafe { System.realloc(block, layout, new_size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(block, layout) };
    }
}
