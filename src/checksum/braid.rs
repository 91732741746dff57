//! CRC-32C for inputs of a few hundred bytes and more, on x86-64.
//!
//! The instruction takes three cycles but can start every cycle. So an input is cut into three
//! strands that run side by side, and a carry-less multiplication moves each strand's state past the
//! bytes that follow it. `crc-fast` derives such multipliers anew in each call, which at a
//! kilobyte takes as long as the checksum.
#![allow(unsafe_code)]

use std::arch::x86_64::{_mm_clmulepi64_si128, _mm_cvtsi64_si128, _mm_cvtsi128_si64};

use super::instruction::{Instruction, finish};
use super::multipliers::{MOST_WORDS, past_words};

/// The most words in a strand.
const LONGEST: usize = MOST_WORDS / 2;

/// `None` if the processor cannot do it.
#[inline]
pub(super) fn checksum(instruction: Instruction, data: &[u8]) -> Option<u32> {
    let (state, words) = instruction.start(data);
    // SAFETY: the feature has just been detected.
    std::arch::is_x86_feature_detected!("pclmulqdq").then(|| unsafe { braid(instruction, state, words) })
}

/// Whether `crc-fast` can fold 512 bits at a time here, which beats the instruction on long inputs.
pub(super) fn has_wide_folding() -> bool {
    std::arch::is_x86_feature_detected!("avx512vl") && std::arch::is_x86_feature_detected!("vpclmulqdq")
}

/// A word that gives, from a state of zero, what `state` becomes after so many words of zeros.
#[target_feature(enable = "pclmulqdq")]
#[inline]
pub(super) fn moved(state: u64, words: usize) -> u64 {
    let factors = [state, past_words(words)].map(|factor| _mm_cvtsi64_si128(factor.cast_signed()));
    _mm_cvtsi128_si64(_mm_clmulepi64_si128(factors[0], factors[1], 0)).cast_unsigned()
}

/// The checksum of an input that has reached `state` and ends with `words`.
#[target_feature(enable = "pclmulqdq")]
#[inline]
pub(super) fn braid(instruction: Instruction, mut state: u64, mut words: &[[u8; 8]]) -> u32 {
    while words.len() >= 12 {
        let pairs = (words.len() / 6).min(LONGEST / 2);
        let (now, later) = words.split_at(6 * pairs);
        let (a, rest) = now.as_chunks::<2>().0.split_at(pairs);
        let (b, c) = rest.split_at(pairs);
        let mut states = [state, 0, 0];
        for ((a, b), c) in a.iter().zip(b).zip(c) {
            for (state, pair) in states.iter_mut().zip([a, b, c]) {
                *state = pair
                    .iter()
                    .fold(*state, |state, word| instruction.step(state, u64::from_le_bytes(*word)));
            }
        }
        state = instruction.step(0, moved(states[0], 4 * pairs) ^ moved(states[1], 2 * pairs)) ^ states[2];
        words = later;
    }
    finish(instruction.words(state, words))
}
