//! Records from JSON Lines, as `tfrecord cat` or anything else writes them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::bad_line;
use super::names::{Name, Names, typed};
use super::value::{self, Json, Members, excerpt, member};
use crate::error::{Error, Result};
use crate::example::Kind;
use crate::example::encode::{Number, Payload, Record, check_bare_key, is_large_and_rounded, refuse};
use crate::example::key_choice::KeyChoice;
use crate::memory::{self, TryVec};

/// Takes the input twice, in pieces of whole lines. An error has the line's index in its piece as the record.
pub(crate) struct JsonReader {
    names: Names,
    record: Record,
    /// The names of which float32 has rounded a large number, though the user did not ask for that.
    pub rounded: Vec<String>,
}

impl JsonReader {
    /// `floats` are the names whose numbers become float32 even if that rounds them.
    pub(crate) fn new(floats: Vec<String>, choice: Arc<KeyChoice>) -> Self {
        Self { names: Names::new(floats, choice), record: Record::default(), rounded: Vec::new() }
    }

    /// The first pass.
    pub(crate) fn note(&mut self, lines: &str) -> Result<()> {
        for_each_line(lines, |line| {
            if self.names.payload(&line).is_some() {
                return Ok(());
            }
            self.names.entries(line)?.iter().try_for_each(|entry| self.names.all[entry.name].note(entry))
        })
    }

    /// Whether the first pass, which has ended, must be made again.
    pub(crate) fn start_over(&mut self) -> bool {
        self.names.start_over()
    }

    /// The second pass.
    pub(crate) fn records(&mut self, lines: &str) -> Result<Vec<Vec<u8>>> {
        let mut records = Vec::new();
        for_each_line(lines, |line| {
            let record = match self.names.payload(&line) {
                Some((text, true)) => from_base64(text)?,
                Some((text, false)) => memory::copy(text.as_bytes())?,
                None => self.example(line)?,
            };
            Ok(records.try_push(record)?)
        })?;
        Ok(records)
    }

    fn example(&mut self, line: Members<'_>) -> Result<Vec<u8>> {
        let entries = self.names.entries(line)?;
        let mut keyed = memory::vector(entries.iter().map(|entry| {
            let (name, value) = (&self.names.all[entry.name], &entry.value);
            let key = match value {
                Json::Object(form) => member(form, "key"),
                _ => None,
            };
            let key = if let Some(Json::Text(key)) = key { key } else { &*name.text };
            let steps = name.steps(value);
            ((key, steps.is_some()), name, steps.unwrap_or(std::slice::from_ref(value)))
        }))?;
        keyed.sort_unstable_by_key(|(identity, ..)| *identity);
        if let Some(pair) = keyed.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(value::comes_twice(pair[0].0.0));
        }
        let mut values = Values::default();
        for ((key, is_list), name, cells) in keyed {
            let kind = values.fill(name, cells)?;
            if values.has_rounded && !self.rounded.contains(&name.text) {
                self.rounded.try_push(memory::copy_text(&name.text)?)?;
            }
            if is_list || kind.is_none() {
                check_bare_key(&name.text, key)?;
            }
            let mut payloads = values.cells.iter().map(|cell| values.payload(kind, cell.clone()));
            if is_list {
                self.record.put_list(key.as_bytes(), payloads)?;
            } else {
                payloads.try_for_each(|payload| self.record.put_feature(key.as_bytes(), payload))?;
            }
        }
        let mut record = memory::with_capacity(self.record.len())?;
        self.record.finish(&mut record);
        Ok(record)
    }
}

fn for_each_line(lines: &str, mut visit: impl FnMut(Members<'_>) -> Result<()>) -> Result<()> {
    for (index, line) in (0..).zip(lines.lines()) {
        // Files that were joined have a byte-order mark each.
        let line = line.trim_matches(|char: char| char.is_whitespace() || char == '\u{feff}');
        if !line.is_empty() {
            value::parse(line).and_then(&mut visit).map_err(|error| error.in_record(index))?;
        }
    }
    Ok(())
}

fn from_base64(text: &str) -> Result<Vec<u8>> {
    let mut bytes = memory::with_capacity(base64::decoded_len_estimate(text.len()))?;
    let failed = |cause| bad_line(format!("'{}' is not base64 ({cause})", excerpt(text)));
    BASE64_STANDARD.decode_vec(text, &mut bytes).map_err(failed)?;
    Ok(bytes)
}

/// The values of one feature or feature list, in the wire's types.
#[derive(Default)]
struct Values<'v> {
    ints: Vec<[u8; 8]>,
    floats: Vec<[u8; 4]>,
    strings: Vec<Cow<'v, [u8]>>,
    /// Each cell's values, or `None` for a null.
    cells: Vec<Option<Range<usize>>>,
    has_rounded: bool,
}

impl<'v> Values<'v> {
    /// Takes the cells in place of any earlier ones, and returns their kind.
    fn fill(&mut self, name: &Name, cells: &'v [Json<'_>]) -> Result<Option<Kind>> {
        self.ints.clear();
        self.floats.clear();
        self.strings.clear();
        self.cells.clear();
        self.has_rounded = false;
        let (kind, mut count) = (kind_of(name, cells)?, 0);
        for cell in cells {
            let (form, items) = match cell {
                Json::Object(form) => {
                    typed(form).map_or((None, &[][..]), |(form, items)| (Some(form), items))
                }
                Json::List(items) => (None, &**items),
                Json::Null => (None, &[][..]),
                single => (None, std::slice::from_ref(single)),
            };
            items.iter().try_for_each(|item| self.push(name, kind, form, item))?;
            self.cells.try_push((!matches!(cell, Json::Null)).then_some(count..count + items.len()))?;
            count += items.len();
        }
        Ok(kind)
    }

    /// `form` is the type that the item's list names, if it does.
    fn push(
        &mut self,
        name: &Name,
        kind: Option<Kind>,
        form: Option<&str>,
        item: &'v Json<'_>,
    ) -> Result<()> {
        let misfit = || misfit(name, form, item);
        let number = match (form, item) {
            (None | Some("text"), Json::Text(text)) if kind == Some(Kind::Bytes) => {
                return Ok(self.strings.try_push(text.as_bytes().into())?);
            }
            (Some("base64"), Json::Text(text)) if kind == Some(Kind::Bytes) => {
                return Ok(self.strings.try_push(from_base64(text)?.into())?);
            }
            (None | Some("int64"), Json::Int(int)) => Number::Int((*int).into()),
            (None | Some("int64"), Json::Large(digits)) => match digits.parse() {
                Ok(int) => Number::Int(int),
                Err(_) if kind == Some(Kind::Float) && name.is_rounded => {
                    Number::Float(value::float(digits)?)
                }
                Err(_) => return Err(refuse(&name.text, "an integer does not fit in 64 bits")),
            },
            (Some("int64"), Json::Text(digits)) => Number::Int(digits.parse().map_err(|_| misfit())?),
            (None | Some("float32"), Json::Float(float)) => Number::Float(*float),
            (Some("float32"), Json::Int(int)) => Number::Float(*int as f64),
            (Some("float32"), Json::Large(digits)) => Number::Float(value::float(digits)?),
            (Some("float32"), Json::Text(text)) if ["NaN", "Infinity", "-Infinity"].contains(&&**text) => {
                Number::Float(value::float(text)?)
            }
            _ => return Err(misfit()),
        };
        let refused = |problem| refuse(&name.text, problem);
        match kind {
            Some(Kind::Int64) => self.ints.try_push(number.to_int64().map_err(refused)?.to_ne_bytes())?,
            Some(Kind::Float) => {
                self.floats.try_push(number.to_float32(name.is_rounded).map_err(refused)?.to_ne_bytes())?;
                self.has_rounded |=
                    !name.is_rounded && matches!(number, Number::Float(float) if is_large_and_rounded(float));
            }
            _ => return Err(misfit()),
        }
        Ok(())
    }

    fn payload(&self, kind: Option<Kind>, cell: Option<Range<usize>>) -> Payload<'_> {
        match kind.zip(cell) {
            None => Payload::NoKind,
            Some((Kind::Bytes, cell)) => Payload::Strings(&self.strings, cell),
            Some((Kind::Float, cell)) => Payload::Floats(&self.floats[cell]),
            Some((Kind::Int64, cell)) => Payload::Ints(&self.ints[cell]),
        }
    }
}

/// The one kind of a feature, or of all the steps of a feature list.
fn kind_of(name: &Name, cells: &[Json<'_>]) -> Result<Option<Kind>> {
    let mut kinds = cells.iter().filter_map(|cell| match cell {
        Json::Object(form) => typed(form).map(|(form, _)| match form {
            "int64" => Kind::Int64,
            "float32" => Kind::Float,
            _ => Kind::Bytes,
        }),
        Json::List(items) if items.is_empty() => None,
        Json::Null => None,
        _ => name.kind,
    });
    let first = kinds.next();
    if name.is_rounded {
        return Ok(Some(Kind::Float));
    }
    if kinds.any(|kind| Some(kind) != first) {
        return Err(refuse(&name.text, "its steps are of different kinds, which TensorFlow cannot parse"));
    }
    Ok(first.or(name.kind.filter(|_| cells.iter().any(|cell| matches!(cell, Json::List(_))))))
}

#[cold]
fn misfit(name: &Name, form: Option<&str>, item: &Json<'_>) -> Error {
    let shown = match item {
        Json::Int(int) => int.to_string(),
        Json::Large(digits) => excerpt(digits),
        Json::Float(float) => format!("{float:?}"),
        Json::Text(text) => format!("'{}'", excerpt(text)),
        Json::Null => "null".to_owned(),
        Json::List(_) | Json::Object(_) => "a list or an object".to_owned(),
    };
    match form.or(name.kind.map(Kind::name)) {
        Some(form) => {
            let form = if name.is_rounded { "float32" } else { form };
            refuse(&name.text, format!("{shown} cannot be in a list of {form}"))
        }
        None => bad_line("the file has changed since it was checked"),
    }
}
