//! The structure of Example and SequenceExample, in every form that protobuf allows.
//!
//! An Example is a SequenceExample with no feature lists, so one walk serves both.

use std::fmt;

use crate::codec::foreign;
use crate::error::{Error, ErrorKind, Result, excerpt};
use crate::memory::{self, Allocated, TryVec};
use crate::proto::{self, FieldValue, Malformed, Parsed, Unparsed};

/// What a Feature holds, as its field number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bytes = 1,
    Float = 2,
    Int64 = 3,
}

impl Kind {
    #[inline(always)]
    pub(super) fn of_field(number: u64) -> Option<Self> {
        match number {
            1 => Some(Self::Bytes),
            2 => Some(Self::Float),
            3 => Some(Self::Int64),
            _ => None,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bytes => "bytes",
            Self::Float => "float32",
            Self::Int64 => "int64",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One message. Protobuf lets it come in several parts, which merge.
#[derive(Default)]
pub(super) struct Parts<'a> {
    first: Option<&'a [u8]>,
    more: Vec<&'a [u8]>,
}

impl<'a> Parts<'a> {
    #[inline]
    pub(super) fn one(bytes: &'a [u8]) -> Self {
        Self { first: Some(bytes), more: Vec::new() }
    }

    /// The bytes, if they come in one part.
    #[inline]
    pub(super) fn whole(&self) -> Option<&'a [u8]> {
        self.first.filter(|_| self.more.is_empty())
    }

    pub(super) fn len(&self) -> usize {
        self.iter().map(<[u8]>::len).sum()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'a [u8]> {
        self.first.iter().chain(&self.more).copied()
    }

    pub(super) fn try_clone(&self) -> Allocated<Self> {
        Ok(Self { first: self.first, more: memory::copy(&self.more)? })
    }

    #[inline(always)]
    fn push(&mut self, bytes: &'a [u8]) -> Allocated {
        match self.first {
            None => self.first = Some(bytes),
            Some(_) => self.more.try_push(bytes)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn fields<E: From<Unparsed>>(
        &self,
        mut visit: impl FnMut(u64, FieldValue<'a>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (mut part, mut more) = (self.first, self.more.iter());
        while let Some(bytes) = part {
            proto::fields(bytes, &mut visit)?;
            part = more.next().copied();
        }
        Ok(())
    }

    /// Takes this as a FeatureList, and calls `visit` with each step's Feature.
    pub(super) fn steps<E: From<Unparsed>>(
        &self,
        mut visit: impl FnMut(Parts<'a>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.fields(|number, value| match (number, value) {
            (1, FieldValue::Bytes(step)) => visit(Parts::one(step)),
            _ => Ok(()),
        })
    }

    /// Takes this as a Feature and returns its kind. The values are appended unless another kind is `wanted`.
    #[inline(always)]
    pub(super) fn decode(&self, wanted: Option<Kind>, out: &mut WireValues<'a>) -> Parsed<Option<Kind>> {
        let is_wanted = |kind| wanted.is_none() || wanted == kind;
        // Nearly every Feature is one list, which needs no `List` in memory.
        if let Some(mut rest) = self.whole()
            && let Ok((number, FieldValue::Bytes(body))) = proto::field(&mut rest)
            && let (kind @ Some(_), []) = (Kind::of_field(number), rest)
            && is_wanted(kind)
        {
            return proto::fields(body, |number, value| out.add(kind, number, value)).map(|()| kind);
        }
        let list = self.list()?;
        if is_wanted(list.kind) {
            list.decode(out)?;
        }
        Ok(list.kind)
    }

    /// Takes this as a Feature. Of several kinds the last wins, and lists of one kind join.
    pub(super) fn list(&self) -> Parsed<List<'a>> {
        let mut list = List { kind: None, parts: Parts::default() };
        self.fields(|number, value| {
            let (Some(kind), FieldValue::Bytes(body)) = (Kind::of_field(number), value) else {
                return Ok(());
            };
            if list.kind.replace(kind) != Some(kind) {
                list.parts = Parts::default();
            }
            list.parts.push(body)?;
            Ok::<_, Unparsed>(())
        })?;
        Ok(list)
    }
}

/// A Feature's values, not yet decoded.
pub(super) struct List<'a> {
    pub kind: Option<Kind>,
    parts: Parts<'a>,
}

/// Values of each kind. Numbers are kept as their bits, so that every NaN stays as it is.
#[derive(Default)]
pub(crate) struct WireValues<'a> {
    pub ints: Vec<u64>,
    pub floats: Vec<u32>,
    pub strings: Vec<&'a [u8]>,
}

impl<'a> WireValues<'a> {
    /// The memory that they take.
    pub(super) fn weight(&self) -> usize {
        size_of_val(&*self.ints) + size_of_val(&*self.floats) + size_of_val(&*self.strings)
    }

    #[inline]
    pub(super) fn len(&self, kind: Kind) -> usize {
        match kind {
            Kind::Bytes => self.strings.len(),
            Kind::Float => self.floats.len(),
            Kind::Int64 => self.ints.len(),
        }
    }

    /// Appends the values in one field of a list, packed or not.
    #[inline(always)]
    fn add(&mut self, kind: Option<Kind>, number: u64, value: FieldValue<'a>) -> Parsed<()> {
        match (number, kind, value) {
            (1, Some(Kind::Int64), FieldValue::Bytes(packed)) => proto::varints(packed, &mut self.ints)?,
            (1, Some(Kind::Int64), FieldValue::Varint(value)) => self.ints.try_push(value)?,
            (1, Some(Kind::Float), FieldValue::Bytes(packed)) => self
                .floats
                .try_extend(proto::packed_fixed(packed)?.iter().map(|bits| u32::from_le_bytes(*bits)))?,
            (1, Some(Kind::Float), FieldValue::Fixed32(bits)) => {
                self.floats.try_push(u32::from_le_bytes(*bits))?
            }
            (1, Some(Kind::Bytes), FieldValue::Bytes(bytes)) => self.strings.try_push(bytes)?,
            _ => {}
        }
        Ok(())
    }
}

impl<'a> List<'a> {
    /// Appends the values to those of their kind.
    pub(super) fn decode(&self, out: &mut WireValues<'a>) -> Parsed<()> {
        self.parts.fields(|number, value| out.add(self.kind, number, value))
    }
}

/// Receives the map entries of one record. A later entry replaces an earlier one of the same key.
pub(super) trait Visitor<'a> {
    /// Whether the feature lists matter. If not, a field 2 that is malformed counts as unknown.
    fn wants_lists(&self) -> bool;

    /// A fast path: takes any entries that it can off the front of the context's map.
    fn take_plain_entries(&mut self, _map: &mut &'a [u8]) {}

    fn entry(&mut self, key: &'a [u8], is_list: bool, value: Parts<'a>) -> Result<()>;
}

enum Stop {
    Unparsed(Unparsed),
    Refused(Error),
}

impl From<Unparsed> for Stop {
    fn from(cause: Unparsed) -> Self {
        Self::Unparsed(cause)
    }
}

/// Walks a record.
///
/// Protobuf would read many other messages as an empty Example, or as one with garbage for keys.
/// Both are errors here.
#[inline(always)]
pub(super) fn walk<'a>(record: &'a [u8], visitor: &mut impl Visitor<'a>) -> Result<()> {
    let (mut has_entries, mut has_unknown) = (false, false);
    let walked = proto::fields(record, |number, value| {
        let (1 | 2, FieldValue::Bytes(map)) = (number, value) else {
            has_unknown = true;
            return Ok(());
        };
        match walk_map(map, number == 2, visitor, &mut has_unknown) {
            Ok(found) => has_entries |= found,
            Err(Stop::Unparsed(Malformed(_))) if number == 2 && !visitor.wants_lists() => has_unknown = true,
            Err(stop) => return Err(stop),
        }
        Ok(())
    });
    match walked {
        Ok(()) if has_unknown && !has_entries => {
            Err(not_an_example(record, "it has other fields and no features"))
        }
        Ok(()) => Ok(()),
        Err(Stop::Unparsed(cause)) => Err(cause.into_error(|why| not_an_example(record, why))),
        Err(Stop::Refused(error)) => Err(error),
    }
}

/// Returns whether the map has an entry.
#[inline(always)]
fn walk_map<'a>(
    mut map: &'a [u8],
    is_list: bool,
    visitor: &mut impl Visitor<'a>,
    has_unknown: &mut bool,
) -> std::result::Result<bool, Stop> {
    let mut has_entries = false;
    loop {
        if !is_list {
            let before = map.len();
            visitor.take_plain_entries(&mut map);
            has_entries |= map.len() < before;
        }
        if map.is_empty() {
            return Ok(has_entries);
        }
        let (1, FieldValue::Bytes(entry)) = proto::field(&mut map)? else {
            *has_unknown = true;
            continue;
        };
        let (mut key, mut value, mut is_foreign) = (None, Parts::default(), false);
        proto::fields(entry, |number, field| {
            match (number, field) {
                (1, FieldValue::Bytes(bytes)) => key = Some(bytes),
                (2, FieldValue::Bytes(bytes)) => value.push(bytes)?,
                _ => is_foreign = true,
            }
            Ok::<_, Unparsed>(())
        })?;
        if is_foreign && key.is_none() && value.first.is_none() {
            *has_unknown = true;
            continue;
        }
        let key = key.unwrap_or_default();
        if value.len() == 0 && key.iter().any(u8::is_ascii_control) {
            return Err(Malformed("a key without a value holds binary data").into());
        }
        has_entries = true;
        visitor.entry(key, is_list, value).map_err(Stop::Refused)?;
    }
}

/// Appends a record of some entries that [`walk`] gave. `out` should have room for it.
pub(super) fn put_entries(out: &mut Vec<u8>, entries: &[(&[u8], bool, Parts<'_>)]) {
    for (number, are_lists) in [(1, false), (2, true)] {
        let entries = || entries.iter().filter(|(_, is_list, _)| *is_list == are_lists);
        let len = entries().map(|(key, _, value)| proto::field_len(entry_len(key, value))).sum();
        if len > 0 || !are_lists {
            proto::put_prefix(out, number, len);
        }
        for (key, _, value) in entries() {
            proto::put_prefix(out, 1, entry_len(key, value));
            proto::put_bytes(out, 1, key);
            value.iter().for_each(|part| proto::put_bytes(out, 2, part));
        }
    }
}

pub(super) fn entry_len(key: &[u8], value: &Parts<'_>) -> usize {
    value.iter().chain([key]).map(|bytes| proto::field_len(bytes.len())).sum()
}

#[cold]
pub(super) fn not_an_example(record: &[u8], why: &str) -> Error {
    let why = foreign::kind_of_text(record).map_or_else(|| why.to_owned(), |text| format!("it is {text}"));
    let reason = format!("it is not an Example or SequenceExample ({why})");
    Error::from(ErrorKind::ExampleDecode { feature: None, reason }).with_hint("read such records as bytes")
}

#[cold]
pub(super) fn unparsed_feature(feature: &str, cause: Unparsed) -> Error {
    cause.into_error(|why| {
        let reason = format!("its value is malformed ({why}), so the record is damaged or is not an Example");
        ErrorKind::ExampleDecode { feature: Some(excerpt(feature)), reason }.into()
    })
}
