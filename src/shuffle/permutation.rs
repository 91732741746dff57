//! A keyed permutation that takes no memory. Saved states rely on it, so it must never change.

const ROUNDS: usize = 6;
/// A Feistel network over fewer bits mixes badly.
const LEAST_BITS: u32 = 8;

/// SplitMix64's step, which gives a new key for each `index`.
pub(crate) fn derive(key: u64, index: u64) -> u64 {
    let mut bits = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// A Feistel network over the next power of two, applied again until the result is in range.
#[derive(Clone, Copy)]
pub(crate) struct Permutation {
    len: u64,
    bits: u32,
    keys: [u64; ROUNDS],
}

impl Permutation {
    pub(super) fn new(len: u64, key: u64) -> Self {
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(LEAST_BITS);
        Self { len, bits, keys: std::array::from_fn(|round| derive(key, round as u64)) }
    }

    #[inline]
    pub(crate) fn get(&self, index: u64) -> u64 {
        debug_assert!(index < self.len);
        let mut value = self.scramble(index);
        while value >= self.len {
            value = self.scramble(value);
        }
        value
    }

    #[inline]
    fn scramble(&self, value: u64) -> u64 {
        let (low_bits, high_bits) = (self.bits / 2, self.bits - self.bits / 2);
        let (mut low, mut high) = (value & ((1 << low_bits) - 1), value >> low_bits);
        for [first, second] in self.keys.as_chunks().0 {
            high ^= derive(*first, low) >> (64 - high_bits);
            low ^= derive(*second, high) >> (64 - low_bits);
        }
        high << low_bits | low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_index_comes_once() {
        for len in (0..70).chain([255, 256, 257, 5000]) {
            let permutation = Permutation::new(len, len);
            let mut seen: Vec<_> = (0..len).map(|index| permutation.get(index)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len));
        }
    }

    #[test]
    fn all_orders_of_four_are_about_as_likely() {
        let mut counts = std::collections::HashMap::new();
        for key in 0..24_000 {
            let permutation = Permutation::new(4, derive(7, key));
            *counts.entry([0, 1, 2, 3].map(|index| permutation.get(index))).or_insert(0) += 1;
        }
        assert!(counts.len() == 24 && counts.values().all(|count| (880..1120).contains(count)), "{counts:?}");
    }
}
