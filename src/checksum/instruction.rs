//! The processor's CRC-32C instruction, for short inputs.
//!
//! This is inline assembly because the intrinsics cannot be inlined into a portable build, and for
//! a record's eight length bytes the call would cost more than the checksum.
#![allow(unsafe_code)]

use super::POLYNOMIAL;

/// For each count of zero bytes, the state that they turn into the CRC's initial one. So an input
/// can be padded at the front to whole words, with no branch on its length.
const BEFORE_ZEROS: [u32; 9] = {
    let mut states = [!0; 9];
    let mut bit = 0;
    while bit < 64 {
        let state = states[bit / 8 + if bit % 8 == 0 { 0 } else { 1 }];
        states[bit / 8 + 1] = if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
        bit += 1;
    }
    states
};

/// Proof that the processor has the instruction.
#[derive(Clone, Copy)]
pub(super) struct Instruction(());

impl Instruction {
    #[inline(always)]
    pub(super) fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        let present = std::arch::is_x86_feature_detected!("sse4.2");
        #[cfg(target_arch = "aarch64")]
        let present = std::arch::is_aarch64_feature_detected!("crc");
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let present = false;
        present.then_some(Self(()))
    }

    #[inline(always)]
    pub(super) fn checksum(self, data: &[u8]) -> u32 {
        let (state, words) = self.start(data);
        finish(self.words(state, words))
    }

    #[inline(always)]
    pub(super) fn three_checksums(self, a: &[u8], b: &[u8], c: &[u8]) -> [u32; 3] {
        let ((mut x, a), (mut y, b), (mut z, c)) = (self.start(a), self.start(b), self.start(c));
        let common = a.len().min(b.len()).min(c.len());
        for ((a, b), c) in a.iter().zip(b).zip(c) {
            x = self.step(x, u64::from_le_bytes(*a));
            y = self.step(y, u64::from_le_bytes(*b));
            z = self.step(z, u64::from_le_bytes(*c));
        }
        if a.len() + b.len() + c.len() > 3 * common {
            (x, y, z) =
                (self.words(x, &a[common..]), self.words(y, &b[common..]), self.words(z, &c[common..]));
        }
        [finish(x), finish(y), finish(z)]
    }

    /// The state after the first eight bytes or fewer, and the whole words that are left.
    #[inline(always)]
    pub(super) fn start(self, data: &[u8]) -> (u64, &[[u8; 8]]) {
        let Some(first) = data.first_chunk() else {
            let padded = data.iter().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56);
            return (self.step(BEFORE_ZEROS[8 - data.len()].into(), padded), &[]);
        };
        let zeros = data.len().wrapping_neg() % 8;
        let padded = u64::from_le_bytes(*first) << (8 * zeros);
        (self.step(BEFORE_ZEROS[zeros].into(), padded), data[8 - zeros..].as_chunks().0)
    }

    #[inline(always)]
    pub(super) fn words(self, state: u64, words: &[[u8; 8]]) -> u64 {
        let step = |state, word: &[u8; 8]| self.step(state, u64::from_le_bytes(*word));
        // The compiler does not unroll around assembly.
        let (groups, rest) = words.as_chunks::<4>();
        let state = groups.iter().fold(state, |state, group| group.iter().fold(state, step));
        rest.iter().fold(state, step)
    }

    #[inline(always)]
    pub(super) fn step(self, mut state: u64, word: u64) -> u64 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `self` proves that the instruction exists, and it touches registers only.
        unsafe {
            std::arch::asm!("crc32 {}, {}", inout(reg) state, in(reg) word,
                options(pure, nomem, nostack, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: as above.
        unsafe {
            std::arch::asm!(".arch_extension crc", "crc32cx {0:w}, {0:w}, {1:x}", inout(reg) state, in(reg) word,
                options(pure, nomem, nostack, preserves_flags));
        }
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        // Never reached: `detect` gives no proof here.
        let _ = (&mut state, word);
        state
    }
}

#[inline(always)]
#[expect(clippy::cast_possible_truncation, reason = "the instruction clears the upper half")]
pub(super) fn finish(state: u64) -> u32 {
    !(state as u32)
}
