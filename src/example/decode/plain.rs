//! The fast paths over map entries of the form that every writer gives a short one:
//! `0a L 0a K key 12 V value`, with one byte for each length.

use std::ops::Range;

use super::expected::{Expected, LONGEST_LAYOUT};
use super::keys::{Fingerprint, Keys};
use super::spot::{ROWS, Spot};
use crate::cpu;

/// The longest such entry, and room to load a word anywhere in it.
const WINDOW: usize = 144;

/// One record's entries, and where to note their values' spots.
pub(super) struct EntryWalk<'a> {
    /// The record, with whatever follows it in memory.
    pub record: &'a [u8],
    /// What is left of its map.
    pub left: Range<usize>,
    /// By slot and row. The last slot takes the keys that nobody asked for.
    pub spots: &'a mut [[Spot; ROWS]],
    pub row: usize,
}

#[expect(clippy::cast_possible_truncation, reason = "a record's length was checked")]
impl EntryWalk<'_> {
    /// Takes entries while they are the ones expected, and returns how many. Most writers keep one
    /// order of keys, and then this does a third of the work of looking each up.
    #[inline(always)]
    pub(super) fn follow(&mut self, layout: &[Expected]) -> usize {
        let (record, row, Range { start: mut at, end }) = (self.record, self.row % ROWS, self.left.clone());
        let spots = &mut *self.spots;
        let Some(last) = record.len().checked_sub(WINDOW) else { return 0 };
        let mut taken = 0;
        for expected in layout {
            if at > last {
                break;
            }
            let window = record[at..].first_chunk::<WINDOW>().expect("a window fits");
            // Each entry's place depends on the one before, so a wait for memory would hold up all the rest.
            [512, 576].into_iter().for_each(|ahead| cpu::prefetch_line(window.as_ptr().wrapping_add(ahead)));
            let key_len = expected.key_len();
            let (entry_len, value_len) = (usize::from(window[1]), usize::from(window[key_len + 5]));
            let (start, next) = (at + key_len + 6, at + 2 + entry_len);
            if !expected.matches(window)
                || entry_len != key_len + value_len + 4
                || value_len == 0
                || next > end
            {
                break;
            }
            spots[expected.slot as usize][row] = Spot { start: start as u32, len: value_len as u32 };
            (at, taken) = (next, taken + 1);
        }
        self.left.start = at;
        taken
    }

    /// Takes entries in any order, and returns how many. With `stop_at_unknown`, it leaves a key that
    /// is not among `keys`. `learn` is told what to expect of each.
    #[inline(always)]
    pub(super) fn look_up(
        &mut self,
        keys: &Keys,
        stop_at_unknown: bool,
        mut learn: Option<&mut Vec<Expected>>,
    ) -> usize {
        let (record, row, Range { start: mut at, end }) = (self.record, self.row % ROWS, self.left.clone());
        let spots = &mut *self.spots;
        let mut taken = 0;
        while let Some(window) = record.get(at..at + WINDOW).and_then(<[u8]>::first_chunk::<WINDOW>) {
            let head = u32::from_le_bytes(*window.first_chunk().expect("a window is longer"));
            let (entry_len, key_len) = (usize::from(window[1]), (head >> 24 & 0x7f) as usize);
            let value_len = usize::from(window[key_len + 5]);
            let next = at + 2 + entry_len;
            let is_plain = head & 0x80ff_80ff == 0x000a_000a
                && window[key_len + 4] == 0x12
                && entry_len == key_len + value_len + 4;
            if !is_plain || value_len == 0 || next > end {
                break;
            }
            let slot = match keys.find(Fingerprint::of_padded(&window[4..], key_len), &window[4..]) {
                Some(slot) => slot,
                None if stop_at_unknown => break,
                None => spots.len() - 1,
            };
            spots[slot][row] = Spot { start: (next - value_len) as u32, len: value_len as u32 };
            if let Some(layout) = learn.as_mut().filter(|layout| layout.len() < LONGEST_LAYOUT) {
                layout.push(Expected::new(window, slot));
            }
            (at, taken) = (next, taken + 1);
        }
        self.left.start = at;
        taken
    }
}
