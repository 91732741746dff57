//! Encodes columns as records. Every value is checked first, so a refusal writes nothing.

mod cast;
mod conform;
mod input;
mod record;

use std::collections::HashSet;
use std::ops::Range;

use super::dtype::DType;
use super::spec::{LIST_PREFIX, Place, Spec};
use crate::checksum::MaskedCrc;
use crate::error::{Counted, Error, ErrorKind, Result};
use crate::frame;
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::proto;
pub(crate) use cast::{Number, is_large_and_rounded, join};
pub(crate) use input::{Bounds, INNER_NULL, Input, Leaves, Level, Refusal, Shapes, UNEVEN};
use record::ScalarHead;
pub(crate) use record::{Payload, Record, Strings};

/// Columns that are ready to encode, sorted by key so that equal data gives equal bytes.
#[derive(Default)]
pub(crate) struct Table {
    columns: Vec<(String, Input)>,
    rows: usize,
    /// The features of which float32 rounds a large number, though no spec asked for that.
    pub rounded: Vec<String>,
}

/// Builds a [`Table`].
#[derive(Default)]
pub(crate) struct TableBuilder {
    table: Table,
    /// The names that had specs.
    specified: HashSet<String>,
    first_name: Option<String>,
    is_one_record: bool,
}

#[cold]
pub(crate) fn refuse(name: &str, refusal: impl Into<Refusal>) -> Error {
    let Refusal::Unfit(row, problem) = refusal.into() else { return NoMemory.into() };
    let error =
        problem.into_error(|reason| ErrorKind::ExampleEncode { feature: Some(name.to_owned()), reason });
    match row {
        Some(row) => error.in_record(row as u64),
        None => error,
    }
}

/// For a key that may come with no value at all.
pub(crate) fn check_bare_key(name: &str, key: &str) -> Result<()> {
    let reason = "with no value, a key that holds control characters would read as another type of record";
    if key.bytes().any(|byte| byte.is_ascii_control()) { Err(refuse(name, reason)) } else { Ok(()) }
}

impl TableBuilder {
    /// For one record, whose errors then name no row, and which exists even with no feature.
    pub(crate) fn for_one_record() -> Self {
        Self { table: Table { rows: 1, ..Table::default() }, is_one_record: true, ..Self::default() }
    }

    pub(crate) fn refuse(&self, name: &str, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Unfit(_, problem) if self.is_one_record => refuse(name, problem),
            refusal => refuse(name, refusal),
        }
    }

    pub(crate) fn add(&mut self, name: &str, input: Input, spec: Option<&Spec>) -> Result<()> {
        let first_name = self.first_name.get_or_insert_with(|| {
            self.table.rows = input.rows();
            name.to_owned()
        });
        if input.rows() != self.table.rows {
            let other = crate::error::Printable(first_name);
            return Err(refuse(
                name,
                format!("it has {}, but \"{other}\" has {}", Counted(input.rows(), "row"), self.table.rows),
            ));
        }
        let key = match spec {
            Some(spec) => &spec.key,
            None => name.strip_prefix(LIST_PREFIX).filter(|_| input.lists.is_some()).unwrap_or(name),
        };
        if conform::rounds_large_numbers(&input, spec) {
            self.table.rounded.try_push(memory::copy_text(name)?)?;
        }
        let input = conform::conform(input, spec).map_err(|refusal| self.refuse(name, refusal))?;
        if input.lists.is_some() || matches!(input.leaves, Leaves::Untyped) {
            check_bare_key(name, key)?;
        }
        self.specified.extend(spec.map(|spec| spec.name.clone()));
        Ok(self.table.columns.try_push((memory::copy_text(key)?, input))?)
    }

    /// Checks that every spec that needs a column has one.
    pub(crate) fn finish(self, specs: &[Spec]) -> Result<Table> {
        let mut table = self.table;
        let is_needed = |spec: &&Spec| match spec.place {
            Place::Context => !spec.is_optional(),
            Place::List { required } => required,
        };
        if let Some(spec) =
            specs.iter().filter(is_needed).find(|spec| table.rows > 0 && !self.specified.contains(&spec.name))
        {
            return Err(refuse(&spec.name, "it is missing, and its spec has no default and is not nullable"));
        }
        fn identity((key, input): &(String, Input)) -> (&str, bool) {
            (key, input.lists.is_some())
        }
        table.columns.sort_unstable_by(|a, b| identity(a).cmp(&identity(b)));
        match table.columns.windows(2).find(|pair| identity(&pair[0]) == identity(&pair[1])) {
            Some(pair) => Err(refuse(&pair[0].0, "two values have this key, and one would be lost")),
            None => Ok(table),
        }
    }
}

/// One column, with its choices made once for many rows.
enum Encoder<'a> {
    Int(ScalarHead, &'a [[u8; 8]]),
    Float(ScalarHead, &'a [[u8; 4]]),
    Any(&'a [u8], &'a Input, Payload<'a>),
}

impl Table {
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// About how many bytes a row gives.
    fn estimate(&self, row: usize) -> usize {
        let size = |(key, input): &(String, Input)| {
            let cells = input.lists.as_ref().map_or(row..row + 1, |lists| lists.range(row));
            let leaves = input.cells.start(cells.start)..input.cells.start(cells.end);
            let values = match &input.leaves {
                Leaves::Strings(strings) => leaves.map(|leaf| 2 + strings.get(leaf).len()).sum(),
                _ => 3 * leaves.len(),
            };
            key.len() + 6 + 4 * cells.len() + values
        };
        frame::OVERHEAD + self.columns.iter().map(size).sum::<usize>()
    }

    /// The end of the rows from `start` on that give about `bytes`, judging by a few of them.
    pub(crate) fn end_of_rows(&self, start: usize, bytes: usize) -> usize {
        let (mut end, mut total) = (start, 0);
        while total < bytes && end < self.rows {
            let size = self.estimate(end);
            let alike = ((32 << 10) / size).clamp(1, 64);
            (end, total) = (end + alike, total + alike * size);
        }
        end.min(self.rows)
    }

    /// Encodes one row, unframed.
    pub(crate) fn record(&self, row: usize) -> Allocated<Vec<u8>> {
        let mut record = Record::default();
        self.columns.iter().try_for_each(|(key, input)| Encoder::any(key, input).put(&mut record, row, 0))?;
        record.into_bytes()
    }

    /// Appends some rows as framed records.
    pub(crate) fn put_frames(&self, rows: Range<usize>, out: &mut Vec<u8>) -> Allocated {
        let encoders = memory::vector(self.columns.iter().map(|(key, input)| Encoder::fastest(key, input)))?;
        let scalars = encoders.iter().filter(|encoder| !matches!(encoder, Encoder::Any(..))).count();
        let mut record = Record::default();
        for row in rows {
            record.expect_scalars(scalars)?;
            encoders.iter().try_for_each(|encoder| encoder.put(&mut record, row, scalars))?;
            out.make_room(record.len() + frame::OVERHEAD)?;
            frame::put_header(out, record.len() as u64);
            let start = out.len();
            record.finish(out);
            out.extend_from_slice(&MaskedCrc::of(&out[start..]).to_bytes());
        }
        Ok(())
    }
}

impl<'a> Encoder<'a> {
    fn any(key: &'a str, input: &'a Input) -> Self {
        let all = match &input.leaves {
            Leaves::Untyped => Payload::NoKind,
            Leaves::Strings(strings) => Payload::Strings(&**strings, 0..0),
            Leaves::Numbers(DType::F32, bytes) => Payload::Floats((**bytes).as_ref().as_chunks().0),
            Leaves::Numbers(_, bytes) => Payload::Ints((**bytes).as_ref().as_chunks().0),
        };
        Self::Any(key.as_bytes(), input, all)
    }

    fn fastest(key: &'a str, input: &'a Input) -> Self {
        let is_scalar = input.lists.is_none()
            && input.cells.present.is_none()
            && matches!(input.cells.bounds, Bounds::Stride(1));
        let any = Self::any(key, input);
        let scalar = match (&any, is_scalar) {
            (Self::Any(key, _, Payload::Ints(ints)), true) => {
                ScalarHead::new(key, super::Kind::Int64).map(|head| Self::Int(head, ints))
            }
            (Self::Any(key, _, Payload::Floats(floats)), true) => {
                ScalarHead::new(key, super::Kind::Float).map(|head| Self::Float(head, floats))
            }
            _ => None,
        };
        scalar.unwrap_or(any)
    }

    /// For speed a scalar does not ask for memory, so any other value leaves room for all the `scalars`.
    #[inline(always)]
    #[expect(clippy::cast_possible_truncation, reason = "a varint has at most ten bytes")]
    fn put(&self, record: &mut Record, row: usize, scalars: usize) -> Allocated {
        match self {
            Self::Int(head, ints) => {
                let (bytes, len) = proto::spread_varint(u64::from_ne_bytes(ints[row]));
                record.put_scalar(head, bytes, len as u8)
            }
            Self::Float(head, floats) => {
                record.put_scalar(head, u128::from(u32::from_ne_bytes(floats[row])).to_le_bytes(), 4)
            }
            Self::Any(key, input, all) => {
                put_any(record, key, input, all, row)?;
                record.expect_scalars(scalars)?;
            }
        }
        Ok(())
    }
}

fn put_any(record: &mut Record, key: &[u8], input: &Input, all: &Payload<'_>, row: usize) -> Allocated {
    let payload = |cell: usize| match all {
        _ if !input.cells.has(cell) => Payload::NoKind,
        Payload::NoKind => Payload::NoKind,
        Payload::Strings(strings, _) => Payload::Strings(*strings, input.cells.range(cell)),
        Payload::Floats(floats) => Payload::Floats(&floats[input.cells.range(cell)]),
        Payload::Ints(ints) => Payload::Ints(&ints[input.cells.range(cell)]),
    };
    match &input.lists {
        Some(lists) if lists.has(row) => record.put_list(key, lists.range(row).map(payload)),
        None if input.cells.has(row) => record.put_feature(key, payload(row)),
        _ => Ok(()),
    }
}
