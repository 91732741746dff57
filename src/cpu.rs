//! Help from the processor that a portable build does not get by itself.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::ops::Range;

use once_cell::race::OnceNonZeroUsize;

use crate::sys;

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

/// Whether it also has the AVX-512 instructions that rearrange single bytes.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn has_avx512() -> bool {
    use std::arch::is_x86_feature_detected as has;
    static HAS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        has_avx2() && has!("avx512bw") && has!("avx512vbmi") && has!("avx512vbmi2")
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
    // Beyond a kilobyte the processor sees the pattern by itself.
    for at in (range.start..range.end.min(range.start + 1024)).step_by(64) {
        prefetch_line(bytes.as_ptr().wrapping_add(at + 2048));
    }
}

/// Starts fetching the cache line at any address.
#[inline(always)]
pub(crate) fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accepts any address and changes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// How values are copied into a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Copying {
    Plain,
    /// The batch would have left the cache before anyone reads it.
    PastCache,
}

impl Copying {
    /// Several batches are under way at once. With 8 MiB of cache, going past it gains 12% at this size.
    pub(crate) fn for_batch(bytes: usize) -> Self {
        if bytes < 2 << 20 { Self::Plain } else { Self::PastCache }
    }

    /// The same for samples that we will soon copy again. With 32 MiB of cache, batches of 3 MB gain 7% by
    /// staying in it. A larger cache does not count for more, since many cores share it.
    pub(crate) fn for_samples(batch_bytes: usize) -> Self {
        static SCALE: OnceNonZeroUsize = OnceNonZeroUsize::new();
        let times_8_mib = || {
            let times = sys::cache_size().map_or(1, |size| (size >> 23).min(4));
            NonZeroUsize::new(times).unwrap_or(NonZeroUsize::MIN)
        };
        Self::for_batch(batch_bytes / SCALE.get_or_init(times_8_mib))
    }

    /// How one of the batch's values is copied. For a short one, the fence costs more than is saved.
    #[inline]
    pub(crate) fn of_value(self, bytes: &[u8]) -> Self {
        if bytes.len() < 16 << 10 { Self::Plain } else { self }
    }

    /// Appends `bytes`, for which `out` must have room. Batches of a robot's JPEG frames gain a fifth.
    pub(crate) fn append(self, out: &mut Vec<u8>, bytes: &[u8]) {
        if self.of_value(bytes) == Self::Plain {
            return out.extend_from_slice(bytes);
        }
        copy_past_cache(bytes, &mut out.spare_capacity_mut()[..bytes.len()]);
        // SAFETY: these bytes lie within the capacity, and have just been written.
        unsafe { out.set_len(out.len() + bytes.len()) };
    }
}

/// Copies without bringing the target into the cache. That spares reading it first, and evicting
/// other data, when more is written at once than the cache can hold. Batches of images gain a fifth.
pub(crate) fn copy_past_cache(source: &[u8], target: &mut [MaybeUninit<u8>]) {
    assert_eq!(source.len(), target.len());
    let (from, to) = (source.as_ptr(), target.as_mut_ptr().cast::<u8>());
    let start =
        if cfg!(target_arch = "x86_64") { to.align_offset(64).min(source.len()) } else { source.len() };
    let end = start + (source.len() - start) / 64 * 64;
    // SAFETY: all three parts lie within both slices, which cannot overlap. The middle one is
    // aligned, and its stores are fenced before anything can read them.
    unsafe {
        std::ptr::copy_nonoverlapping(from, to, start);
        std::ptr::copy_nonoverlapping(from.add(end), to.add(end), source.len() - end);
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
            for line in (start..end).step_by(64) {
                prefetch_line(from.wrapping_add(line + 1024));
                // On Zen 1, loads between the stores of one line halve the speed if the source is cold.
                let (from, to) = (from.add(line).cast::<__m128i>(), to.add(line).cast::<__m128i>());
                let (a, b) = (_mm_loadu_si128(from), _mm_loadu_si128(from.add(1)));
                let (c, d) = (_mm_loadu_si128(from.add(2)), _mm_loadu_si128(from.add(3)));
                _mm_stream_si128(to, a);
                _mm_stream_si128(to.add(1), b);
                _mm_stream_si128(to.add(2), c);
                _mm_stream_si128(to.add(3), d);
            }
            _mm_sfence();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_append_the_same() {
        let source: Vec<u8> = (0..=250).cycle().take(20_000).collect();
        for (start, len) in (0..64).flat_map(|start| [0, 16_383, 16_384, 19_999].map(|len| (start, len))) {
            for copying in [Copying::Plain, Copying::PastCache] {
                let mut out = vec![255; start];
                out.reserve_exact(len);
                copying.append(&mut out, &source[..len]);
                assert_eq!(out, [&vec![255; start], &source[..len]].concat());
            }
        }
    }

    #[test]
    fn copies_exactly_at_every_length_and_alignment() {
        let source: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..64).flat_map(|start| (0..255).map(move |len| (start, len))) {
            let mut target = [MaybeUninit::new(0); 320];
            copy_past_cache(&source[..len], &mut target[start..start + len]);
            // SAFETY: every byte was initialised.
            let target = target.map(|byte| unsafe { byte.assume_init() });
            assert_eq!(target[..], [&vec![0; start], &source[..len], &vec![0; 320 - start - len]].concat());
        }
    }
}
