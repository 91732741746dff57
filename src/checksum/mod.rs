//! TFRecord's masked CRC-32C.

#[cfg(target_arch = "x86_64")]
mod braid;
#[cfg(target_arch = "x86_64")]
mod fold;
#[cfg(target_arch = "x86_64")]
mod hybrid;
mod instruction;
#[cfg(target_arch = "x86_64")]
mod multipliers;

use std::fmt;

use instruction::Instruction;

/// Castagnoli's, bit-reflected.
const POLYNOMIAL: u32 = 0x82f6_3b78;

// Where each way to compute it takes over. `benches/checksum.rs` measures both sides of each line.
const LONG_FROM: usize = 192;
#[cfg(target_arch = "x86_64")]
const HYBRID_FROM: usize = 384;
#[cfg(target_arch = "x86_64")]
const WIDE_FOLDING_FROM: usize = 4096;

/// A CRC-32C in the masked form that TFRecord files store.
///
/// ```
/// assert_eq!(tfrecord_rs::MaskedCrc::of(b"123456789").get(), 0xc78a_b0e5);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MaskedCrc(u32);

impl MaskedCrc {
    /// Computes the checksum of `data`, by the fastest means that this processor has.
    #[inline(always)]
    pub fn of(data: &[u8]) -> Self {
        Self::mask(match Instruction::detect() {
            Some(instruction) if data.len() < LONG_FROM => instruction.checksum(data),
            instruction => long_checksum(instruction, data),
        })
    }

    /// The value as it is stored.
    pub fn get(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) fn from_bytes(stored: [u8; 4]) -> Self {
        Self(u32::from_le_bytes(stored))
    }

    #[inline]
    pub(crate) fn to_bytes(self) -> [u8; 4] {
        self.0.to_le_bytes()
    }

    #[inline]
    fn mask(crc: u32) -> Self {
        Self(crc.rotate_right(15).wrapping_add(0xa282_ead8))
    }
}

/// Whether three inputs have the checksums beside them. Short ones run side by side, because the
/// instruction takes three cycles but can start every cycle. Scans of 100-byte records gain 6%.
#[inline(always)]
pub(crate) fn all_match([a, b, c]: [(&[u8], MaskedCrc); 3]) -> bool {
    let found = match Instruction::detect() {
        Some(instruction) if a.0.len().max(b.0.len()).max(c.0.len()) < LONG_FROM => {
            let [a, b, c] = instruction.three_checksums(a.0, b.0, c.0);
            [MaskedCrc::mask(a), MaskedCrc::mask(b), MaskedCrc::mask(c)]
        }
        _ => [MaskedCrc::of(a.0), MaskedCrc::of(b.0), MaskedCrc::of(c.0)],
    };
    (found[0] == a.1) & (found[1] == b.1) & (found[2] == c.1)
}

#[inline(never)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn long_checksum(instruction: Option<Instruction>, data: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if let Some(crc) = instruction.and_then(|instruction| by_own_code(instruction, data)) {
        return crc;
    }
    crc_fast::crc32_iscsi(data)
}

/// `None` where `crc-fast` is faster.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn by_own_code(instruction: Instruction, data: &[u8]) -> Option<u32> {
    if braid::has_wide_folding() {
        (data.len() < WIDE_FOLDING_FROM).then(|| braid::checksum(instruction, data))?
    } else if fold::is_fastest() {
        fold::checksum(instruction, data)
    } else if data.len() < HYBRID_FROM {
        braid::checksum(instruction, data)
    } else {
        hybrid::checksum(instruction, data).or_else(|| braid::checksum(instruction, data))
    }
}

impl fmt::Display for MaskedCrc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#010x}", self.0)
    }
}

/// A checksum over bytes that arrive in pieces.
pub(crate) struct RunningCrc(Box<crc_fast::Digest>);

impl RunningCrc {
    pub(crate) fn new() -> Self {
        Self(Box::new(crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi)))
    }

    pub(crate) fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    pub(crate) fn so_far(&self) -> MaskedCrc {
        MaskedCrc::mask(u32::try_from(self.0.finalize()).expect("a CRC-32 has 32 bits"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_equals_the_reference_at_every_length_and_alignment() {
        let data: Vec<u8> = (0..70_000u32).map(|i| i.wrapping_mul(2_654_435_761).to_be_bytes()[0]).collect();
        // Around the end of the longest block of `braid`, and that of `hybrid`.
        let block_ends = (24_560..24_700).chain(32_620..32_860);
        for length in (0..1100).chain(block_ends).chain([4095, 4096, 65_537]) {
            for start in 0..8 {
                let piece = &data[start..start + length];
                let want = crc32c::crc32c(piece);
                assert_eq!(MaskedCrc::of(piece), MaskedCrc::mask(want));
                assert_eq!(crc_fast::crc32_iscsi(piece), want);
                if let Some(instruction) = Instruction::detect() {
                    assert_eq!(instruction.checksum(piece), want);
                    #[cfg(target_arch = "x86_64")]
                    for checksum in [braid::checksum, fold::checksum, hybrid::checksum] {
                        assert!(checksum(instruction, piece).is_none_or(|crc| crc == want));
                    }
                }
                let others = [&data[..length / 2], &data[9..9 + length.min(100)]]
                    .map(|other| (other, MaskedCrc::of(other)));
                for (at, flip) in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)] {
                    let mut three = [(piece, MaskedCrc::mask(want ^ flip)), others[0], others[1]];
                    three.rotate_right(at);
                    assert_eq!(all_match(three), flip == 0);
                }
                let mut running = RunningCrc::new();
                piece.chunks(100).for_each(|part| running.update(part));
                assert_eq!(running.so_far(), MaskedCrc::mask(want));
            }
        }
    }

    #[test]
    fn masks_as_tensorflow_does() {
        assert_eq!(MaskedCrc::of(b"").to_bytes(), [0xd8, 0xea, 0x82, 0xa2]);
        assert_eq!(MaskedCrc::of(b"hello").to_bytes(), [0xbb, 0x1f, 0x1c, 0x19]);
    }
}
