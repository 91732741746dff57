//! The factors by which a carry-less multiplication moves a CRC-32C's state along its input.

use super::POLYNOMIAL;

pub(super) const MOST_WORDS: usize = 2048;

/// At `n - 1`, x^(64n - 33), bit-reflected.
const MULTIPLIERS: [u32; MOST_WORDS] = {
    let mut table = [0; MOST_WORDS];
    let (mut power, mut bit) = (1, 0);
    while bit < 64 * table.len() {
        if bit % 64 == 0 {
            table[bit / 64] = power;
        }
        power = power >> 1 ^ if power & 1 == 1 { POLYNOMIAL } else { 0 };
        bit += 1;
    }
    table
};

/// The factor that moves a state past so many words of eight bytes.
#[inline(always)]
pub(super) fn past_words(words: usize) -> u64 {
    MULTIPLIERS[words - 1].into()
}
