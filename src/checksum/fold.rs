//! CRC-32C by carry-less multiplication alone, for AMD's Zen 1 and Zen 2.
//!
//! Their CRC instruction can start only every third cycle, so strands gain nothing there. Folding is
//! half as fast again as the instruction, and a quarter faster than `crc-fast`, which mixes the two.
#![allow(unsafe_code)]

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::{__m128i, _mm_clmulepi64_si128, _mm_xor_si128};

use super::instruction::{Instruction, finish};
use super::multipliers::past_words;

/// Whether it is the fastest way here. Only AMD has SSE4a. It added SHA with Zen 1, and VPCLMULQDQ with Zen 3.
#[inline]
pub(super) fn is_fastest() -> bool {
    has!("sse4a") && has!("sha") && !has!("vpclmulqdq")
}

/// `None` if the processor cannot do it.
#[inline]
pub(super) fn checksum(instruction: Instruction, data: &[u8]) -> Option<u32> {
    // SAFETY: the feature has just been detected.
    has!("pclmulqdq").then(|| unsafe { fold(instruction, data) })
}

#[target_feature(enable = "pclmulqdq")]
fn fold(instruction: Instruction, data: &[u8]) -> u32 {
    // Adds 16 bytes to those that lie so many words after them, which leaves the checksum as it is.
    let onto = |earlier: __m128i, words: usize, later: __m128i| {
        let factors = bytemuck::cast([past_words(words + 1), past_words(words)]);
        let (low, high) =
            (_mm_clmulepi64_si128(earlier, factors, 0x00), _mm_clmulepi64_si128(earlier, factors, 0x11));
        _mm_xor_si128(_mm_xor_si128(low, later), high)
    };
    let (state, words) = instruction.start(data);
    let ([first, blocks @ ..], rest) = words.as_chunks::<8>() else {
        return finish(instruction.words(state, words));
    };
    let mut lanes: [__m128i; 4] = bytemuck::cast(*first);
    lanes[0] = _mm_xor_si128(lanes[0], bytemuck::cast([state, 0]));
    for block in blocks {
        let block: [__m128i; 4] = bytemuck::cast(*block);
        lanes.iter_mut().zip(block).for_each(|(lane, later)| *lane = onto(*lane, 8, later));
    }
    let [a, b, c, d] = lanes;
    let last: [[u8; 8]; 2] = bytemuck::cast(onto(a, 6, onto(b, 4, onto(c, 2, d))));
    finish(instruction.words(instruction.words(0, &last), rest))
}
