//! The fastest path: all the records of a tile take each expected entry together.
//!
//! Within one record, an entry's place depends on the entry before it. Different records do not wait for
//! each other, so the processor fetches from all at once, and their checks become a few vector instructions.

use std::array::from_fn;

use super::Padded;
use super::expected::{Differences, Expected, HEAD};
use super::spot::{ROWS, Spot};
use crate::proto::{self, FieldValue};
use crate::{cpu, frame};

/// An expected entry's head, and room to load its value's length.
const WINDOW: usize = HEAD + 5;
/// The rows in one turn of the loop.
const UNROLLED: usize = 4;

/// How far a tile's records have got, each in the map with which it starts.
pub(super) struct Lockstep {
    /// How many entries each has had.
    pub taken: usize,
    /// Where in each record the next one starts.
    pub next: [u32; ROWS],
}

impl Lockstep {
    /// Takes entries of the plain form while all the records have the ones expected.
    #[inline(always)]
    #[expect(clippy::cast_possible_truncation, reason = "an expected key is short")]
    pub(super) fn walk(
        records: &[Padded<'_>; ROWS],
        layout: &[Expected],
        spots: &mut [[Spot; ROWS]],
    ) -> Option<Self> {
        let (mut starts, mut ends) = ([0; ROWS], [0; ROWS]);
        for (row, record) in records.iter().enumerate() {
            (starts[row], ends[row]) = first_map(record)?;
        }
        prefetch_next_tile(records);
        let mut taken = 0;
        for expected in layout {
            let Some((entry_lens, value_lens)) = lengths(records, &starts, *expected) else { break };
            let key_len = expected.key_len() as u32;
            let next: [u32; ROWS] = from_fn(|row| starts[row] + 2 + entry_lens[row]);
            let flaws = |row: usize| {
                let is_empty_or_cut = (value_lens[row] == 0) | (next[row] > ends[row]);
                (entry_lens[row] ^ (key_len + value_lens[row] + 4)) | u32::from(is_empty_or_cut)
            };
            if (0..ROWS).fold(0, |bits, row| bits | flaws(row)) != 0 {
                break;
            }
            spots[expected.slot as usize] =
                from_fn(|row| Spot { start: starts[row] + key_len + 6, len: value_lens[row] });
            (starts, taken) = (next, taken + 1);
        }
        (taken > 0).then_some(Self { taken, next: starts })
    }
}

/// The next tile's records most likely follow these in memory, and have like lengths.
#[inline(always)]
fn prefetch_next_tile(records: &[Padded<'_>; ROWS]) {
    let span: usize = records.iter().map(|record| record.len + frame::OVERHEAD).sum();
    for record in records {
        [span, span + 64]
            .into_iter()
            .for_each(|ahead| cpu::prefetch_line(record.bytes.as_ptr().wrapping_add(ahead)));
    }
}

/// Where the context's map starts and ends, if the record begins with it.
#[inline(always)]
fn first_map(record: &Padded<'_>) -> Option<(u32, u32)> {
    let mut rest = &record.bytes[..record.len];
    let Ok((1, FieldValue::Bytes(map))) = proto::field(&mut rest) else { return None };
    let end = record.len - rest.len();
    Some((u32::try_from(end - map.len()).ok()?, u32::try_from(end).ok()?))
}

/// The length bytes of each row's entry and of its value, if all the entries start as expected.
#[inline(always)]
fn lengths(
    records: &[Padded<'_>; ROWS],
    starts: &[u32; ROWS],
    expected: Expected,
) -> Option<([u32; ROWS], [u32; ROWS])> {
    let (mut differences, mut entry_lens, mut value_lens) = (Differences::default(), [0; ROWS], [0; ROWS]);
    for group in 0..ROWS / UNROLLED {
        for row in (0..UNROLLED).map(|row| group * UNROLLED + row) {
            let start = starts[row] as usize;
            let window = records[row].bytes.get(start..start + WINDOW)?;
            cpu::prefetch_line(window.as_ptr().wrapping_add(128));
            differences = expected.compare(window, differences);
            // Asked for one byte, the compiler would take it out of the vector register, which is slower.
            entry_lens[row] = u32::from_le(bytemuck::pod_read_unaligned(&window[1..5]));
            value_lens[row] = window[expected.key_len() + 5].into();
        }
    }
    expected.allows(differences).then(|| (entry_lens.map(|word| word & 0xff), value_lens))
}
