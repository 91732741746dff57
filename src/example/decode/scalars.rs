//! The fast path for one number a record, packed as every writer packs it.

use super::spot::{ROWS, Spot};
use crate::{cpu, proto};

/// The rows of one slot in a tile, from some row on.
pub(super) struct SlotRows<'a, 'b> {
    pub records: &'b [&'a [u8]],
    pub spots: &'b [Spot],
    /// Where to note an absent Feature, which is then a zero, and the number of the first cell.
    pub blanks: Option<(&'b mut Vec<usize>, usize)>,
}

impl SlotRows<'_, '_> {
    /// Appends floats up to the first Feature of another form, and returns how many.
    #[inline(always)]
    pub(super) fn floats(self, out: &mut Vec<u32>) -> usize {
        let mut values = [0; ROWS];
        let count = self.each(
            #[inline(always)]
            |row, len, bytes| {
                let [0x12, 6, 0x0a, 4, a, b, c, d, ..] = *bytes else { return false };
                values[row] = u32::from_le_bytes([a, b, c, d]);
                len == 8
            },
        );
        append(out, &values, count)
    }

    /// The same for integers within a range.
    #[inline(always)]
    pub(super) fn ints(self, (least, most): (i64, i64), out: &mut Vec<u64>) -> usize {
        const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
        /// For a varint of each length: its Feature's first four bytes, which bytes of a word are
        /// its own, and which of those say that more follow.
        const FORMS: [(u32, u64, u64); 8] = {
            let mut forms = [(0x010a_031a, 0xff, 0); 8];
            let mut index = 1;
            while index < 8 {
                let (head, own, _) = forms[index - 1];
                forms[index] = (head + 0x0100_0100, own << 8 | 0xff, own & HIGH_BITS);
                index += 1;
            }
            forms
        };
        let (mut words, mut values) = ([0; ROWS], [0; ROWS]);
        let mut count = self.each(
            #[inline(always)]
            |row, len, bytes| {
                let [a, b, c, d, varint @ ..] = *bytes;
                let [word @ .., _, _] = varint;
                let (head, word) = (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(word));
                if let Some((expected, own, more)) = FORMS.get((len as usize).wrapping_sub(5)) {
                    words[row] = word & own;
                    return head == *expected && words[row] & HIGH_BITS == *more;
                }
                let Some((value, size @ 9..)) = proto::padded_varint(&varint) else { return false };
                values[row] = value;
                u64::from(head) == 0x000a_021a + 0x0100_0100 * size as u64 && len as usize == size + 4
            },
        );
        // Apart from the checks, the bits can be gathered several values to an instruction.
        for (value, word) in values.iter_mut().zip(words) {
            *value |= proto::squeeze_varint(word);
        }
        if least != i64::MIN {
            count = values[..count]
                .iter()
                .take_while(|value| (least..=most).contains(&value.cast_signed()))
                .count();
        }
        append(out, &values, count)
    }

    /// Offers each row's number, length and first bytes until one is refused, and counts the others.
    #[inline(always)]
    fn each(mut self, mut take: impl FnMut(usize, u32, &[u8; 14]) -> bool) -> usize {
        let count = self.records.len().min(self.spots.len()).min(ROWS);
        for row in 0..count {
            let spot = self.spots[row];
            let is_taken = if spot.len == Spot::ABSENT.len {
                self.blanks.as_mut().map(|(blanks, first)| blanks.push(*first + row)).is_some()
            } else {
                let bytes = self.records[row].get(spot.start as usize..spot.start as usize + 14);
                bytes.and_then(<[u8]>::first_chunk).is_some_and(|bytes| take(row, spot.len, bytes))
            };
            if !is_taken {
                return row;
            }
        }
        count
    }
}

#[inline(always)]
fn append<T: Copy>(out: &mut Vec<T>, values: &[T; ROWS], count: usize) -> usize {
    // Dozens of columns grow at once, which is more than the processor follows by itself.
    // The line in which this tile ends is in the cache already, so the next tile's are counted from its end.
    let (end, line) = (out.as_ptr().wrapping_add(out.len() + 2 * ROWS - 1), 64 / size_of::<T>());
    (0..ROWS).step_by(line).for_each(|back| cpu::prefetch_line(end.wrapping_sub(back)));
    // Copying a fixed length needs no call.
    let len = out.len() + count;
    out.extend_from_slice(values);
    out.truncate(len);
    count
}
