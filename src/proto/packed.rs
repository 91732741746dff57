//! Packed lists of varints, such as token ids.
//!
//! A byte-at-a-time loop mispredicts at nearly every value. Instead, the ends of all the varints in
//! 64 bytes are found at once. A word from the start of each is lined up, and their bits are then
//! gathered several values to an instruction.
//! This avoids `pext`, which is very slow on AMD before Zen 3 and which ARM lacks.
#![allow(unsafe_code)]

use super::{Parsed, gather_varint, padded_varint, put_varint, spread_varint, varint};
use crate::cpu;
use crate::memory::TryVec;

const BLOCK: usize = 64;
/// A block, and room to load a word from anywhere in it.
const WINDOW: usize = BLOCK + 8;
/// How many words are lined up before their bits are gathered.
const STAGE: usize = 256;

/// Appends the values of a packed list.
#[inline]
pub(crate) fn varints(mut bytes: &[u8], out: &mut Vec<u64>) -> Parsed<()> {
    // Each value takes at least a byte, so they need counting only if the room may fall short.
    if bytes.len() > out.capacity() - out.len() {
        out.make_room(count_varints(bytes))?;
    }
    if bytes.len() >= 2 * WINDOW {
        bytes = by_blocks(bytes, out);
    }
    while !bytes.is_empty() {
        out.push(one(&mut bytes)?);
    }
    Ok(())
}

/// Narrow sums let the compiler count many bytes to an instruction.
pub(crate) fn count_varints(bytes: &[u8]) -> usize {
    bytes
        .chunks(128)
        .map(|part| usize::from(part.iter().map(|byte| u8::from(*byte < 0x80)).sum::<u8>()))
        .sum()
}

/// The bytes that the first `count` values of a packed list take, if it has that many.
pub(crate) fn skip_varints(bytes: &[u8], mut count: usize) -> Option<usize> {
    let mut len = 0_usize;
    // Each value takes at least a byte, so this never passes the last one.
    while count > 0 {
        let part = bytes.get(len..len.checked_add(count)?)?;
        (len, count) = (len + count, count - count_varints(part));
    }
    Some(len)
}

#[inline(always)]
fn one(bytes: &mut &[u8]) -> Parsed<u64> {
    match bytes.first_chunk().and_then(padded_varint) {
        Some((value, len)) => {
            *bytes = &bytes[len..];
            Ok(value)
        }
        None => varint(bytes),
    }
}

/// Decodes most of `bytes` and returns the rest, which holds any error.
fn by_blocks<'a>(bytes: &'a [u8], out: &mut Vec<u64>) -> &'a [u8] {
    #[cfg(target_arch = "x86_64")]
    if cpu::has_avx512() {
        // SAFETY: the features have just been detected.
        return unsafe { x86::with_avx512(bytes, out) };
    } else if cpu::has_avx2() {
        // SAFETY: the features have just been detected.
        return unsafe { x86::with_avx2(bytes, out) };
    }
    blocks(bytes, out, portable_continuations, line_up)
}

/// One bit for each byte that is not the last of its varint.
fn portable_continuations(block: &[u8; BLOCK]) -> u64 {
    block.as_chunks().0.iter().rev().fold(0, |mask, word| {
        let high_bits = u64::from_le_bytes(*word) & 0x8080_8080_8080_8080;
        mask << 8 | high_bits.wrapping_mul(0x0002_0408_1020_4081) >> 56
    })
}

/// Copies the word at the start of each varint that ends in a block. It may overwrite later `words` too.
#[inline(always)]
fn line_up<const N: usize>(window: &[u8; WINDOW], ends: u64, words: &mut [[u8; N]; BLOCK]) {
    let mut starts = ends << 1 | 1;
    // Whole groups of eight make the loop's length predictable.
    for group in &mut words.as_chunks_mut::<8>().0[..(ends.count_ones() as usize).div_ceil(8)] {
        for word in group {
            *word = *window[starts.trailing_zeros() as usize..].first_chunk().expect("within the window");
            starts &= starts.wrapping_sub(1);
        }
    }
}

#[inline(always)]
fn blocks<'a>(
    mut bytes: &'a [u8],
    out: &mut Vec<u64>,
    continuations: impl Fn(&[u8; BLOCK]) -> u64 + Copy,
    line_up_short: impl Fn(&[u8; WINDOW], u64, &mut [[u8; 4]; BLOCK]),
) -> &'a [u8] {
    // Token ids fit four bytes, and twice as many of those fit an instruction.
    bytes = short_blocks(bytes, out, continuations, line_up_short, |word| {
        gather_short_varint(u32::from_le_bytes(word)).into()
    });
    loop {
        bytes =
            short_blocks(bytes, out, continuations, line_up, |word| gather_varint(u64::from_le_bytes(word)));
        while let Some(window) = bytes.first_chunk::<WINDOW>() {
            let stop = bytes.len() - BLOCK;
            if !has_longer::<8>(continuations(window.first_chunk().expect("a window holds a block"))) {
                break;
            }
            while bytes.len() > stop {
                let Ok(value) = one(&mut bytes) else { return bytes };
                out.push(value);
            }
        }
        if bytes.len() < WINDOW {
            return bytes;
        }
    }
}

/// Whether a block with these continuations has a varint of more than `N` bytes, a power of two.
#[inline(always)]
fn has_longer<const N: usize>(more: u64) -> bool {
    (0..N.ilog2()).fold(more, |run, doubling| run & run >> (1 << doubling)) != 0
}

/// Decodes blocks up to the first that has a varint of more than `N` bytes, and returns the rest.
#[inline(always)]
fn short_blocks<'a, const N: usize>(
    mut bytes: &'a [u8],
    out: &mut Vec<u64>,
    continuations: impl Fn(&[u8; BLOCK]) -> u64,
    stage_block: impl Fn(&[u8; WINDOW], u64, &mut [[u8; N]; BLOCK]),
    gather: impl Fn([u8; N]) -> u64,
) -> &'a [u8] {
    let mut stage = [[0; N]; STAGE + BLOCK];
    let mut staged = 0;
    while let Some(window) = bytes.first_chunk::<WINDOW>() {
        let more = continuations(window.first_chunk().expect("a window holds a block"));
        if has_longer::<N>(more) {
            break;
        }
        if staged >= STAGE {
            out.extend(stage[..staged].iter().map(|word| gather(*word)));
            staged = 0;
        }
        let ends = !more;
        stage_block(window, ends, stage[staged..].first_chunk_mut().expect("the stage has room for a block"));
        staged += ends.count_ones() as usize;
        bytes = &bytes[BLOCK - ends.leading_zeros() as usize..];
    }
    out.extend(stage[..staged].iter().map(|word| gather(*word)));
    bytes
}

/// What [`gather_varint`] does, for a varint of at most four bytes.
#[inline(always)]
fn gather_short_varint(word: u32) -> u32 {
    let ends = !word & 0x8080_8080;
    let bits = word & (ends ^ ends.wrapping_sub(1));
    let bits = (bits & 0x007f_007f) | (bits & 0x7f00_7f00) >> 1;
    (bits & 0x3fff) | (bits & 0x3fff_0000) >> 2
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m512i, _mm256_movemask_epi8, _mm512_add_epi8, _mm512_maskz_compress_epi8, _mm512_movepi8_mask,
        _mm512_permutexvar_epi8,
    };
    use std::array;

    use super::{BLOCK, WINDOW, blocks, line_up};

    #[target_feature(enable = "avx2,bmi1,lzcnt,popcnt")]
    pub(super) fn with_avx2<'a>(bytes: &'a [u8], out: &mut Vec<u64>) -> &'a [u8] {
        let continuations = |block: &[u8; BLOCK]| {
            let halves: [[u8; 32]; 2] = bytemuck::cast(*block);
            let mask = |half| u64::from(_mm256_movemask_epi8(bytemuck::cast(half)).cast_unsigned());
            mask(halves[0]) | mask(halves[1]) << 32
        };
        blocks(bytes, out, continuations, line_up)
    }

    /// Lines up sixteen words with each shuffle, where the other paths take them one by one.
    #[target_feature(enable = "avx512vbmi2,avx512vbmi,avx512bw,bmi1,lzcnt,popcnt")]
    pub(super) fn with_avx512<'a>(bytes: &'a [u8], out: &mut Vec<u64>) -> &'a [u8] {
        let by_shuffles = |window: &[u8; WINDOW], ends: u64, words: &mut [[u8; 4]; BLOCK]| {
            let block = bytemuck::pod_read_unaligned(&window[..BLOCK]);
            let starts = _mm512_maskz_compress_epi8(ends << 1 | 1, lanes(|lane| lane));
            for (first, words) in (0..).step_by(16).zip(words.as_chunks_mut::<16>().0) {
                let starts = _mm512_permutexvar_epi8(lanes(|lane| first + lane / 4), starts);
                // A place beyond the block wraps around, but it also lies beyond its varint's end.
                let places = _mm512_add_epi8(starts, lanes(|lane| lane % 4));
                *words = bytemuck::cast(_mm512_permutexvar_epi8(places, block));
            }
        };
        blocks(bytes, out, |block| _mm512_movepi8_mask(bytemuck::cast(*block)), by_shuffles)
    }

    #[inline(always)]
    #[expect(clippy::cast_possible_truncation, reason = "there are 64 lanes")]
    fn lanes(value: impl Fn(u8) -> u8) -> __m512i {
        bytemuck::cast::<[u8; 64], _>(array::from_fn(|lane| value(lane as u8)))
    }
}

/// Appends native-endian 64-bit integers as varints.
pub(crate) fn put_varints(out: &mut Vec<u8>, values: &[[u8; 8]]) {
    if values.len() < 8 {
        return values.iter().for_each(|value| put_varint(out, u64::from_ne_bytes(*value)));
    }
    cpu::vectorized(
        #[inline(always)]
        || put_groups(out, values),
    );
}

#[inline(always)]
fn put_groups(out: &mut Vec<u8>, values: &[[u8; 8]]) {
    const GROUP: usize = 32;
    let mut stage = [0; 10 * GROUP + 16];
    for group in values.chunks(GROUP) {
        let mut staged = 0;
        if group.iter().fold(0, |bits, value| bits | u64::from_ne_bytes(*value)) < 1 << 28 {
            // Values that fit four bytes are spread several to an instruction.
            let (mut words, mut lens) = ([0; GROUP], [0; GROUP]);
            for ((word, len), value) in words.iter_mut().zip(&mut lens).zip(group) {
                #[expect(clippy::cast_possible_truncation, reason = "checked above")]
                let value = i64::from_ne_bytes(*value) as i32;
                let more = [7, 14, 21].map(|bits| i32::from(value >= 1 << bits));
                let bits = (value & 0x3fff) | (value << 2 & 0x3fff_0000);
                *word = (bits & 0x007f_007f)
                    | (bits << 1 & 0x7f00_7f00)
                    | more[0] << 7
                    | more[1] << 15
                    | more[2] << 23;
                *len = (1 + more[0] + more[1] + more[2]).cast_unsigned();
            }
            for (word, len) in words.iter().zip(lens).take(group.len()) {
                stage[staged % 256..][..4].copy_from_slice(&word.to_le_bytes());
                staged += len as usize;
            }
        } else {
            for value in group {
                let (bytes, len) = spread_varint(u64::from_ne_bytes(*value));
                stage[staged..staged + 16].copy_from_slice(&bytes);
                staged += len;
            }
        }
        out.extend_from_slice(&stage[..staged]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(mut bytes: &[u8]) -> Parsed<Vec<u64>> {
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| varint(&mut bytes))).collect()
    }

    fn assert_all_paths_agree(bytes: &[u8]) {
        let mut out = Vec::new();
        assert_eq!(varints(bytes, &mut out).map(|()| out), plain(bytes));
        let agrees = |path: for<'a> fn(&'a [u8], &mut Vec<u64>) -> &'a [u8]| {
            let mut out = Vec::new();
            let rest = path(bytes, &mut out);
            assert_eq!(plain(rest).map(|rest| [out, rest].concat()), plain(bytes));
        };
        agrees(|bytes, out| blocks(bytes, out, portable_continuations, line_up));
        #[cfg(target_arch = "x86_64")]
        if cpu::has_avx2() {
            // SAFETY: the features have just been detected.
            agrees(|bytes, out| unsafe { x86::with_avx2(bytes, out) });
        }
    }

    #[test]
    fn fast_paths_equal_the_plain_loops() {
        let mut state = 1u64;
        let mut random = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            state.rotate_left(32)
        };
        for widest in 1..=64 {
            for count in [0, 1, 15, 70, 150, 1500] {
                let values: Vec<u64> = (0..count).map(|_| random() >> (63 - random() % widest)).collect();
                let (mut bytes, mut fast) = (Vec::new(), Vec::new());
                values.iter().for_each(|value| put_varint(&mut bytes, *value));
                put_varints(&mut fast, bytemuck::cast_slice(&values));
                assert_eq!(fast, bytes);
                assert_eq!(plain(&bytes), Ok(values));
                assert_all_paths_agree(&bytes);

                for run in [1, 3, 4, 7, 8, 9, 10, 70] {
                    let at = usize::try_from(random() % (bytes.len() as u64 + 1)).unwrap();
                    assert_all_paths_agree(&[&bytes[..at], &vec![0xff; run], &bytes[at..]].concat());
                }
            }
        }
    }
}
