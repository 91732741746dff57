//! CRC-32C by the instruction and by 256-bit carry-less multiplication at once, on x86-64.
//!
//! The two run on different units of the processor, and each takes eight bytes a cycle on Zen 3. So half of
//! a block is folded as in `fold.rs`, while the other half is cut into three strands as in `braid.rs`.
//! `crc-fast` multiplies more than 128 bits at a time only with AVX-512.
#![allow(unsafe_code)]

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::{__m256i, _mm_crc32_u64, _mm256_clmulepi64_epi128, _mm256_xor_si256};

use super::braid::{braid, moved};
use super::instruction::Instruction;
use super::multipliers::{MOST_WORDS, past_words};

/// The most rounds in a block. In one round, each of the three lanes and three strands takes four words.
const MOST_ROUNDS: usize = MOST_WORDS / 12;

/// `None` if the processor cannot do it.
#[inline]
pub(super) fn checksum(instruction: Instruction, data: &[u8]) -> Option<u32> {
    // SAFETY: the features have just been detected, and they imply the older ones.
    (has!("vpclmulqdq") && has!("avx2")).then(|| unsafe { hybrid(instruction, data) })
}

#[target_feature(enable = "avx2,vpclmulqdq")]
fn hybrid(instruction: Instruction, data: &[u8]) -> u32 {
    // Adds 32 bytes to those that lie so many words after them, which leaves the checksum as it is.
    let onto = |earlier: __m256i, words: usize, later: __m256i| {
        let factors = bytemuck::cast([[past_words(words + 1), past_words(words)]; 2]);
        let low = _mm256_clmulepi64_epi128(earlier, factors, 0x00);
        let high = _mm256_clmulepi64_epi128(earlier, factors, 0x11);
        _mm256_xor_si256(_mm256_xor_si256(low, later), high)
    };
    // Unlike `Instruction`'s assembly, the intrinsic takes its word straight from memory.
    let advance = |state: u64, words: &[[u8; 8]; 4]| {
        words.iter().fold(state, |state, word| _mm_crc32_u64(state, u64::from_le_bytes(*word)))
    };
    let (mut state, mut words) = instruction.start(data);
    while let rounds @ 1.. = (words.len() / 24).min(MOST_ROUNDS) {
        let folded = &words.as_chunks::<12>().0[..rounds];
        let strand = |part: usize| &words.as_chunks::<4>().0[part * rounds..][..rounds];
        let (a, b, c) = (strand(3), strand(4), strand(5));
        let mut lanes: [__m256i; 3] = bytemuck::cast(folded[0]);
        lanes[0] = _mm256_xor_si256(lanes[0], bytemuck::cast([state, 0, 0, 0]));
        let mut states = [advance(0, &a[0]), advance(0, &b[0]), advance(0, &c[0])];
        for round in 1..rounds {
            let block: [__m256i; 3] = bytemuck::cast(folded[round]);
            // Taking the two kinds of work in turns gains a seventh.
            for (at, strand) in [a, b, c].into_iter().enumerate() {
                lanes[at] = onto(lanes[at], 12, block[at]);
                states[at] = advance(states[at], &strand[round]);
            }
        }
        let last: [[u8; 8]; 4] = bytemuck::cast(onto(lanes[0], 8, onto(lanes[1], 4, lanes[2])));
        let before = moved(advance(0, &last), 12 * rounds)
            ^ moved(states[0], 8 * rounds)
            ^ moved(states[1], 4 * rounds);
        state = instruction.step(0, before) ^ states[2];
        words = &words[24 * rounds..];
    }
    braid(instruction, state, words)
}
