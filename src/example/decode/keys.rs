//! Finds a key among those asked for.
//!
//! The table is sparse and its hash is chosen to avoid collisions, so a look-up has one predictable
//! branch. That makes the order of a record's keys irrelevant to speed.

/// What tells keys of up to 16 bytes apart: the first and last eight bytes, and the length.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Fingerprint {
    first: u64,
    last: u64,
    len: usize,
}

impl Fingerprint {
    pub(super) fn of(key: &[u8]) -> Self {
        let mut padded = [0; 8];
        if key.len() >= 8 {
            return Self::of_padded(key, key.len());
        }
        padded[..key.len()].copy_from_slice(key);
        Self::of_padded(&padded, key.len())
    }

    /// For a key of `len` bytes at the start of `bytes`, which has at least eight.
    #[inline(always)]
    pub(super) fn of_padded(bytes: &[u8], len: usize) -> Self {
        const MASKS: [u64; 9] = {
            let mut masks = [0; 9];
            let mut len = 1;
            while len <= 8 {
                masks[len] = u64::MAX >> (64 - 8 * len);
                len += 1;
            }
            masks
        };
        let short = len.min(8);
        Self { first: word(bytes, 0) & MASKS[short], last: word(bytes, len - short) & MASKS[short], len }
    }
}

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("eight bytes follow"))
}

pub(super) struct Keys {
    keys: Vec<(Fingerprint, Box<[u8]>)>,
    /// A key's index plus one, or zero where there is none.
    buckets: Vec<u32>,
    seed: u64,
    shift: u32,
}

impl Keys {
    /// A table of distinct keys.
    pub(super) fn new(keys: &[&str]) -> Self {
        let size = (keys.len() * 16).clamp(256, (keys.len() * 4).max(4096)).next_power_of_two();
        let mut table = Self {
            keys: keys.iter().map(|key| (Fingerprint::of(key.as_bytes()), key.as_bytes().into())).collect(),
            buckets: vec![0; size],
            seed: 0,
            shift: 64 - size.ilog2(),
        };
        let mut best = (usize::MAX, 0);
        for attempt in 1..=16u64 {
            let seed = attempt.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
            best = best.min((table.fill(seed), seed));
            if best.0 == 0 {
                return table;
            }
        }
        table.fill(best.1);
        table
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// The index of the key that `bytes` start with and that has this fingerprint.
    #[inline(always)]
    pub(super) fn find(&self, fingerprint: Fingerprint, bytes: &[u8]) -> Option<usize> {
        let mut place = self.place(fingerprint, bytes);
        loop {
            let index = (self.buckets[place] as usize).checked_sub(1)?;
            let (known, key) = &self.keys[index];
            if *known == fingerprint && (fingerprint.len <= 16 || **key == bytes[..fingerprint.len]) {
                return Some(index);
            }
            place = (place + 1) & (self.buckets.len() - 1);
        }
    }

    #[inline(always)]
    #[expect(clippy::cast_possible_truncation, reason = "the shift leaves an index")]
    fn place(&self, fingerprint: Fingerprint, bytes: &[u8]) -> usize {
        let mut hash = fingerprint.first.wrapping_add(fingerprint.len as u64);
        let mut at = 8;
        while at + 8 < fingerprint.len {
            hash = (hash.rotate_left(23) ^ word(bytes, at)).wrapping_mul(self.seed);
            at += 8;
        }
        ((hash.wrapping_mul(self.seed).rotate_left(29) ^ fingerprint.last).wrapping_mul(self.seed)
            >> self.shift) as usize
    }

    /// Places the keys by a seed, and counts the collisions.
    fn fill(&mut self, seed: u64) -> usize {
        self.seed = seed;
        self.buckets.fill(0);
        let mut collisions = 0;
        for (number, (fingerprint, key)) in (1..).zip(&self.keys) {
            let mut place = self.place(*fingerprint, key);
            while self.buckets[place] != 0 {
                (place, collisions) = ((place + 1) & (self.buckets.len() - 1), collisions + 1);
            }
            self.buckets[place] = number;
        }
        collisions
    }
}
