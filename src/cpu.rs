//! Help from the processor that a portable build does not get by itself.
#![allow(unsafe_code)]

use std::ops::Range;

/// Whether this x86-64 processor has the vector and bit instructions of 2013.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn has_avx2() -> bool {
    use std::arch::is_x86_feature_detected as has;
    static HAS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
    });
    *HAS
}

/// Runs portable code compiled a second time for those instructions, where they exist. That takes
/// effect only for what is inlined, so `work` should be marked `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if has_avx2() {
            // SAFETY: the features have just been detected.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// Tells the processor that a range of `bytes` is being read, so that it fetches as much from a
/// little further on. That hides the wait for data in another core's cache.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8], range: Range<usize>) {
    #[cfg(target_arch = "x86_64")]
    // Beyond a kilobyte the processor sees the pattern by itself.
    for at in (range.start..range.end.min(range.start + 1024)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch accepts any address and changes nothing.
        unsafe { _mm_prefetch(bytes.as_ptr().wrapping_add(at + 2048).cast(), _MM_HINT_T0) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (bytes, range);
}
