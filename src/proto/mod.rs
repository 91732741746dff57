//! The protobuf wire format. Generated code would allocate for every feature and could not skip keys.

mod packed;

pub(crate) use Unparsed::Malformed;
pub(crate) use packed::{count_varints, put_varints, skip_varints, varints};

use crate::error::Error;
use crate::memory::NoMemory;

/// Why a message could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unparsed {
    /// The bytes are not a protobuf message, for this reason.
    Malformed(&'static str),
    NoMemory,
}

impl Unparsed {
    /// `describe` words the error for a malformed message.
    #[cold]
    pub(crate) fn into_error(self, describe: impl FnOnce(&str) -> Error) -> Error {
        match self {
            Self::Malformed(why) => describe(why),
            Self::NoMemory => NoMemory.into(),
        }
    }
}

impl From<NoMemory> for Unparsed {
    fn from(_: NoMemory) -> Self {
        Self::NoMemory
    }
}

pub(crate) type Parsed<T> = Result<T, Unparsed>;

const CUT: Unparsed = Malformed("a field runs past the end of its message");
/// The most bytes that a varint takes.
pub(crate) const LONGEST_VARINT: usize = 10;
/// As deep as protobuf itself goes.
const DEEPEST_GROUP: usize = 100;

#[derive(Clone, Copy)]
pub(crate) enum FieldValue<'a> {
    Varint(u64),
    Fixed64(&'a [u8; 8]),
    Bytes(&'a [u8]),
    Fixed32(&'a [u8; 4]),
    /// A long-deprecated nesting, which is only ever skipped.
    Group,
}

#[inline(always)]
pub(crate) fn varint(input: &mut &[u8]) -> Parsed<u64> {
    let mut value = 0;
    for (index, byte) in input.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            *input = &input[index + 1..];
            return Ok(value);
        }
    }
    Err(if input.len() < 10 { CUT } else { Malformed("a number is longer than ten bytes") })
}

/// Takes one field, as its number and value, off the front of a message.
#[inline(always)]
pub(crate) fn field<'a>(input: &mut &'a [u8]) -> Parsed<(u64, FieldValue<'a>)> {
    // Nearly every field of the messages read here is a short run of bytes with a small number.
    if let [tag @ 8..0x80, len @ ..0x80, rest @ ..] = *input
        && tag & 7 == 2
        && let Some((bytes, rest)) = rest.split_at_checked(usize::from(*len))
    {
        *input = rest;
        return Ok((u64::from(tag >> 3), FieldValue::Bytes(bytes)));
    }
    any_field(input, 0)
}

fn any_field<'a>(input: &mut &'a [u8], depth: usize) -> Parsed<(u64, FieldValue<'a>)> {
    fn array<'a, const N: usize>(input: &mut &'a [u8]) -> Parsed<&'a [u8; N]> {
        let (array, rest) = input.split_first_chunk().ok_or(CUT)?;
        *input = rest;
        Ok(array)
    }
    let tag = varint(input)?;
    if tag < 8 || tag > u64::from(u32::MAX) {
        return Err(Malformed("a field has an impossible number"));
    }
    let value = match tag & 7 {
        0 => FieldValue::Varint(varint(input)?),
        1 => FieldValue::Fixed64(array(input)?),
        2 => {
            let len = usize::try_from(varint(input)?).map_err(|_| CUT)?;
            FieldValue::Bytes(input.split_off(..len).ok_or(CUT)?)
        }
        3 if depth < DEEPEST_GROUP => loop {
            let mut after = *input;
            if varint(&mut after)? == tag + 1 {
                *input = after;
                break FieldValue::Group;
            }
            any_field(input, depth + 1)?;
        },
        5 => FieldValue::Fixed32(array(input)?),
        _ => return Err(Malformed("a field has an impossible wire type")),
    };
    Ok((tag >> 3, value))
}

/// Calls `visit` with each field of a message.
#[inline(always)]
pub(crate) fn fields<'a, E: From<Unparsed>>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, FieldValue<'a>) -> Result<(), E>,
) -> Result<(), E> {
    while !message.is_empty() {
        let (number, value) = field(&mut message)?;
        visit(number, value)?;
    }
    Ok(())
}

/// The fixed-width numbers of a packed field.
#[inline]
pub(crate) fn packed_fixed<const N: usize>(bytes: &[u8]) -> Parsed<&[[u8; N]]> {
    match bytes.as_chunks() {
        (numbers, []) => Ok(numbers),
        _ => Err(Malformed("a packed list ends inside a number")),
    }
}

#[inline]
pub(crate) fn varint_len(value: u64) -> usize {
    // Sevenths of the bit length, rounded up, without a division.
    (((value | 1).ilog2() * 9 + 73) / 64) as usize
}

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value.to_le_bytes()[0] | 0x80);
        value >>= 7;
    }
    out.push(value.to_le_bytes()[0]);
}

/// Starts a field, numbered below 16, of `len` bytes.
#[inline]
pub(crate) fn put_prefix(out: &mut Vec<u8>, number: u8, len: usize) {
    out.push(number << 3 | 2);
    put_varint(out, len as u64);
}

#[inline]
pub(crate) fn put_bytes(out: &mut Vec<u8>, number: u8, bytes: &[u8]) {
    put_prefix(out, number, bytes.len());
    out.extend_from_slice(bytes);
}

/// The size of such a field.
#[inline]
pub(crate) fn field_len(len: usize) -> usize {
    1 + varint_len(len as u64) + len
}

/// The value of a varint of at most eight bytes, from a word that starts with it. It has no branch.
#[inline(always)]
pub(crate) fn gather_varint(word: u64) -> u64 {
    let ends = !word & 0x8080_8080_8080_8080;
    squeeze_varint(word & (ends ^ ends.wrapping_sub(1)))
}

/// The same for a word that holds nothing else.
#[inline(always)]
pub(crate) fn squeeze_varint(bits: u64) -> u64 {
    let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
    let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x3fff_0000_3fff_0000) >> 2;
    (bits & 0x0fff_ffff) | (bits & 0x0fff_ffff_0000_0000) >> 4
}

/// The varint at the start of `bytes`, and its length, with a branch only on whether it is long.
#[inline(always)]
pub(crate) fn padded_varint(bytes: &[u8; 10]) -> Option<(u64, usize)> {
    let [word @ .., ninth, tenth] = *bytes;
    let word = u64::from_le_bytes(word);
    let (low, ends) = (gather_varint(word), !word & 0x8080_8080_8080_8080);
    if ends != 0 {
        return Some((low, ends.trailing_zeros() as usize / 8 + 1));
    }
    let has_tenth = ninth >> 7;
    let value = low | u64::from(ninth & 0x7f) << 56 | u64::from(tenth & has_tenth) << 63;
    (ninth & tenth < 0x80).then_some((value, 9 + usize::from(has_tenth)))
}

/// A varint in the first bytes of an array, and its length. The inverse of [`padded_varint`].
#[inline(always)]
pub(crate) fn spread_varint(value: u64) -> ([u8; 16], usize) {
    const CONTINUATIONS: [u128; 11] = {
        let mut table = [0; 11];
        let mut len = 2;
        while len <= 10 {
            table[len] = table[len - 1] << 8 | 0x80;
            len += 1;
        }
        table
    };
    let bits = (value & 0x0fff_ffff) | (value << 4 & 0x0fff_ffff_0000_0000);
    let bits = (bits & 0x0000_3fff_0000_3fff) | (bits << 2 & 0x3fff_0000_3fff_0000);
    let low = (bits & 0x007f_007f_007f_007f) | (bits << 1 & 0x7f00_7f00_7f00_7f00);
    let high = (value >> 56 & 0x7f) | (value >> 63) << 8;
    let len = varint_len(value);
    ((u128::from(high) << 64 | u128::from(low) | CONTINUATIONS[len]).to_le_bytes(), len)
}
