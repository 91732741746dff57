//! A feature as a row of units, of which any range can be cut out and written as a feature again.
//!
//! A unit is a number, a string, a step of a feature list, or one byte of a feature's only string.
//! Units stay as protobuf encodes them, so cutting decodes nothing.

use std::borrow::Cow;
use std::ops::Range;

use super::message::{self, Kind, Parts, Visitor, WireValues};
use crate::error::{Error, Result};
use crate::memory::{Allocated, NoMemory, TryVec};
use crate::proto::{self, FieldValue, LONGEST_VARINT, Malformed, Parsed, Unparsed, field_len, put_prefix};

/// What the units of a feature are. The numbers are stored in value indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// A Feature of no kind, which has no units.
    Empty = 0,
    Ints = 1,
    Floats = 2,
    /// Any number of strings but one.
    Strings = 3,
    /// The bytes of one string.
    Bytes = 4,
    Steps = 5,
    /// It cannot be parsed, which is an error only for those who ask for it.
    Malformed = 6,
}

impl Form {
    pub(crate) fn of_number(number: u64) -> Option<Self> {
        use Form::{Bytes, Empty, Floats, Ints, Malformed, Steps, Strings};
        [Empty, Ints, Floats, Strings, Bytes, Steps, Malformed].get(usize::try_from(number).ok()?).copied()
    }

    pub(crate) fn kind(self) -> Option<Kind> {
        match self {
            Self::Ints => Some(Kind::Int64),
            Self::Floats => Some(Kind::Float),
            Self::Strings | Self::Bytes => Some(Kind::Bytes),
            Self::Empty | Self::Steps | Self::Malformed => None,
        }
    }

    /// The bytes of each unit, if all have the same number.
    pub(crate) fn width(self) -> Option<u64> {
        match self {
            Self::Floats => Some(4),
            Self::Bytes | Self::Empty | Self::Malformed => Some(1),
            Self::Ints | Self::Strings | Self::Steps => None,
        }
    }

    /// The bytes that the first `count` units take, if there are that many.
    pub(crate) fn skip(self, bytes: &[u8], count: u64) -> Option<usize> {
        if let Some(width) = self.width() {
            return usize::try_from(count.checked_mul(width)?).ok().filter(|len| *len <= bytes.len());
        }
        if self == Self::Ints {
            return proto::skip_varints(bytes, usize::try_from(count).ok()?);
        }
        let mut rest = bytes;
        (0..count).try_for_each(|_| proto::field(&mut rest).map(drop)).ok()?;
        Some(bytes.len() - rest.len())
    }
}

/// What a feature holds, and how many of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Measure {
    pub form: Form,
    pub count: u64,
}

/// A feature's units, back to back.
pub(crate) struct Units<'a> {
    pub measure: Measure,
    /// They are a copy only if the record has them in an unusual encoding, such as unpacked numbers.
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Units<'a> {
    fn new(form: Form, count: usize, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { measure: Measure { form, count: count as u64 }, bytes: bytes.into() }
    }

    /// Some of the units that `bytes` start with, if there are that many.
    pub(crate) fn within(form: Form, bytes: Cow<'a, [u8]>, units: Range<u64>) -> Option<Self> {
        let (start, count) = (form.skip(&bytes, units.start)?, units.end - units.start);
        let end = start + form.skip(&bytes[start..], count)?;
        let bytes = match bytes {
            Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[start..end]),
            Cow::Owned(mut bytes) => {
                bytes.truncate(end);
                bytes.drain(..start);
                Cow::Owned(bytes)
            }
        };
        Some(Self { measure: Measure { form, count }, bytes })
    }
}

/// A feature's name. The same name may stand for a feature and for a feature list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key<'a> {
    pub name: &'a [u8],
    pub is_list: bool,
}

/// A feature's value in a record, not yet looked into.
pub(crate) struct Stored<'a> {
    value: Parts<'a>,
    is_list: bool,
}

/// Calls `visit` with each feature and feature list. A later one replaces an earlier one of its key.
pub(crate) fn features<'a>(
    record: &'a [u8],
    visit: impl FnMut(Key<'a>, Stored<'a>) -> Allocated,
) -> Result<()> {
    struct Each<F>(F);
    impl<'a, F: FnMut(Key<'a>, Stored<'a>) -> Allocated> Visitor<'a> for Each<F> {
        fn wants_lists(&self) -> bool {
            true
        }

        fn entry(&mut self, name: &'a [u8], is_list: bool, value: Parts<'a>) -> Result<()> {
            Ok(self.0(Key { name, is_list }, Stored { value, is_list })?)
        }
    }
    message::walk(record, &mut Each(visit))
}

impl<'a> Stored<'a> {
    pub(crate) fn units(&self) -> Allocated<Units<'a>> {
        match self.in_place().map_or_else(|| self.copied(), Ok) {
            Ok(units) => Ok(units),
            Err(Malformed(_)) => Ok(Units::new(Form::Malformed, 0, &[][..])),
            Err(Unparsed::NoMemory) => Err(NoMemory),
        }
    }

    /// The units where they lie, if they are encoded as TensorFlow encodes them.
    fn in_place(&self) -> Option<Units<'a>> {
        let value = self.value.whole()?;
        if self.is_list {
            return Some(Units::new(Form::Steps, count_fields(value)?, value));
        }
        let (kind, list) = only_field(value)?;
        match (Kind::of_field(kind)?, only_field(list)) {
            (Kind::Bytes, Some((1, string))) => Some(Units::new(Form::Bytes, string.len(), string)),
            (Kind::Bytes, _) => Some(Units::new(Form::Strings, count_fields(list)?, list)),
            (Kind::Float, Some((1, packed))) if packed.len().is_multiple_of(4) => {
                Some(Units::new(Form::Floats, packed.len() / 4, packed))
            }
            (Kind::Int64, Some((1, packed))) if packed.last().is_none_or(|last| *last < 0x80) => {
                Some(Units::new(Form::Ints, proto::count_varints(packed), packed))
            }
            _ => None,
        }
    }

    /// The units of any encoding, written out again.
    #[cold]
    fn copied(&self) -> Parsed<Units<'a>> {
        let (mut bytes, mut values) = (Vec::new(), WireValues::default());
        let mut put_field = |part: &[u8]| {
            bytes.make_room(field_len(part.len())).map(|()| proto::put_bytes(&mut bytes, 1, part))
        };
        if self.is_list {
            let mut count = 0;
            self.value.steps(|step| {
                count += 1;
                Ok::<_, Unparsed>(put_field(step.whole().unwrap_or_default())?)
            })?;
            return Ok(Units::new(Form::Steps, count, bytes));
        }
        Ok(match self.value.decode(None, &mut values)? {
            None => Units::new(Form::Empty, 0, bytes),
            Some(Kind::Bytes) if values.strings.len() == 1 => {
                Units::new(Form::Bytes, values.strings[0].len(), values.strings[0])
            }
            Some(Kind::Bytes) => {
                values.strings.iter().copied().try_for_each(put_field)?;
                Units::new(Form::Strings, values.strings.len(), bytes)
            }
            Some(Kind::Float) => {
                bytes.make_room(values.floats.len() * 4)?;
                bytes.extend(values.floats.iter().flat_map(|bits| bits.to_le_bytes()));
                Units::new(Form::Floats, values.floats.len(), bytes)
            }
            Some(Kind::Int64) => {
                bytes.make_room(values.ints.len() * LONGEST_VARINT)?;
                values.ints.iter().for_each(|value| proto::put_varint(&mut bytes, *value));
                Units::new(Form::Ints, values.ints.len(), bytes)
            }
        })
    }
}

/// The number and bytes of a message's field, if it has just one.
fn only_field(mut message: &[u8]) -> Option<(u64, &[u8])> {
    match proto::field(&mut message) {
        Ok((number, FieldValue::Bytes(bytes))) if message.is_empty() => Some((number, bytes)),
        _ => None,
    }
}

/// How many fields a message has, if all are bytes with the number 1.
fn count_fields(mut message: &[u8]) -> Option<usize> {
    let mut count = 0;
    while !message.is_empty() {
        let Ok((1, FieldValue::Bytes(_))) = proto::field(&mut message) else { return None };
        count += 1;
    }
    Some(count)
}

/// Appends all that comes before `len` bytes of units, to make them a feature of a record.
///
/// It makes room for the units too. Each feature gets a map of its own, and protobuf merges those. With
/// [`Form::Empty`] the bytes are a whole Feature.
pub(crate) fn put_head(out: &mut Vec<u8>, name: &[u8], form: Form, len: usize) -> Allocated {
    // The fields that hold the units, from the map entry's value inwards.
    let wrappers: &[u8] = match form {
        Form::Ints => &[2, Kind::Int64 as u8, 1],
        Form::Floats => &[2, Kind::Float as u8, 1],
        Form::Bytes => &[2, Kind::Bytes as u8, 1],
        Form::Strings => &[2, Kind::Bytes as u8],
        Form::Steps | Form::Empty | Form::Malformed => &[2],
    };
    let wrapped = |depth: usize| (0..depth).fold(len, |len, _| field_len(len));
    let entry = field_len(name.len()) + wrapped(wrappers.len());
    out.make_room(field_len(field_len(entry)))?;
    put_prefix(out, if form == Form::Steps { 2 } else { 1 }, field_len(entry));
    put_prefix(out, 1, entry);
    proto::put_bytes(out, 1, name);
    for (depth, number) in (0..wrappers.len()).rev().zip(wrappers) {
        put_prefix(out, *number, wrapped(depth));
    }
    Ok(())
}

/// The error for a feature of [`Form::Malformed`].
#[cold]
pub(crate) fn malformed(feature: &str) -> Error {
    message::unparsed_feature(feature, Malformed("it is not a list of values"))
}
