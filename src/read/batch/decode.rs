//! The step that decodes a job of Examples, in each form that a reader can deliver.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use self_cell::self_cell;

use super::copies::{Copied, LARGE_VALUE};
use super::decoder::{Decoder, OwnedColumns, Painting, Sources, padded};
use super::step::{Chores, Step, Stepped, halve};
use crate::example::arrow;
use crate::example::decode::{self, Values};
use crate::example::dtype::DType;
use crate::example::survey::{Seen, survey};
use crate::example::untyped::{TextKeys, Untyped};
use crate::framer::{Excerpt, Run};
use crate::memory::{self, Allocated, TryVec, budget};
use crate::read::shard::Slim;

self_cell!(
    pub(crate) struct OwnedUntyped {
        owner: Vec<Run>,
        #[covariant]
        dependent: Untyped,
    }
);

/// A step's output.
pub(crate) enum Decoded {
    Batch(OwnedColumns),
    Arrow(RecordBatch),
    Survey {
        records: usize,
        bytes: usize,
        keys: Vec<Seen>,
    },
    /// A list of payloads, or of one dict a record.
    Payloads(Vec<Run>),
    Rows(OwnedColumns),
    /// These two are delivered one record at a time.
    Records(Arc<OwnedColumns>),
    Untyped(Arc<OwnedUntyped>),
    /// It never reaches the caller.
    Unfinished(Arc<Painting>),
    /// Another output, with copies of its large values.
    WithCopies(Box<Decoded>, Vec<Copied>),
}

pub(crate) enum DecodeStep {
    Columns(Decoder, Form),
    Survey,
    Payloads,
    Untyped(TextKeys),
}

/// How columns are delivered. Each but Arrow is named after its variant of [`Decoded`].
pub(crate) enum Form {
    Batch,
    Arrow { schema: SchemaRef, has_given_size: bool },
    Rows,
    Records,
}

impl Form {
    /// Whether the caller has left it open where jobs end.
    fn is_loose(&self) -> bool {
        matches!(self, Self::Records | Self::Arrow { has_given_size: false, .. })
    }

    fn deliver(&self, mut columns: OwnedColumns) -> Stepped<Decoded> {
        Ok(match self {
            Self::Batch => Decoded::Batch(columns),
            Self::Rows => Decoded::Rows(columns),
            Self::Records => Decoded::Records(Arc::new(columns)),
            Self::Arrow { schema, .. } => {
                let rows = columns.rows();
                let batch = columns.with_dependent_mut(|sources, columns| {
                    arrow::record_batch(schema, &sources.schema.specs, std::mem::take(columns), rows)
                });
                Decoded::Arrow(batch.map_err(halve(rows))?)
            }
        })
    }
}

fn untyped(runs: &[Run]) -> Stepped<Untyped<'_>> {
    Untyped::decode(padded(runs).map(|record| &record.bytes[..record.len]))
}

impl Step<Decoded> for DecodeStep {
    fn run(&self, runs: Vec<Run>) -> Stepped<Decoded> {
        Ok(match self {
            Self::Columns(decoder, form) => {
                let columns = decoder.columns(runs)?;
                let Some(pictures) = &decoder.pictures else { return form.deliver(columns) };
                let most_bytes = if form.is_loose() { budget::LARGEST_JOB } else { usize::MAX };
                match Painting::new(pictures, columns, most_bytes)? {
                    painting if painting.count() == 0 => form.deliver(painting.finish())?,
                    painting => Decoded::Unfinished(Arc::new(painting)),
                }
            }
            Self::Payloads => Decoded::Payloads(runs),
            Self::Untyped(texts) => Decoded::Untyped(Arc::new(OwnedUntyped::try_new(runs, |runs| {
                untyped(runs)?.with_texts(texts)
            })?)),
            Self::Survey => {
                let records = runs.iter().map(Run::len).sum();
                let keys = survey(&untyped(&runs)?).map_err(halve(records))?;
                Decoded::Survey { records, bytes: runs.iter().map(Run::framed_len).sum(), keys }
            }
        })
    }

    fn weight(&self, output: &Decoded) -> usize {
        match output {
            Decoded::Batch(decoded) | Decoded::Rows(decoded) => decoded.weight(),
            Decoded::Records(decoded) => decoded.weight(),
            Decoded::Unfinished(painting) => painting.weight(),
            Decoded::Untyped(decoded) => decoded.borrow_dependent().weight(),
            Decoded::Arrow(batch) => batch.get_array_memory_size(),
            Decoded::Survey { keys, .. } => size_of_val(&**keys),
            Decoded::Payloads(_) => 0,
            Decoded::WithCopies(output, _) => self.weight(output),
        }
    }

    fn least_record_weight(&self) -> usize {
        let Self::Columns(Decoder { schema, pictures }, _) = self else { return 0 };
        schema.least_record_weight.saturating_add(pictures.as_ref().map_or(0, |all| all.least_record_weight))
    }

    fn slim(&self) -> Option<Arc<dyn Slim>> {
        match self {
            Self::Columns(decoder, Form::Batch | Form::Arrow { .. } | Form::Rows) => {
                Some(Arc::clone(&decoder.schema) as _)
            }
            _ => None,
        }
    }

    fn can_join(&self) -> bool {
        matches!(self, Self::Columns(Decoder { schema, pictures: None }, Form::Batch) if schema.can_join())
    }

    fn join(&self, parts: Vec<Decoded>) -> Allocated<Decoded> {
        let parts = memory::vector(parts.into_iter().map(|part| match part {
            Decoded::Batch(columns) => columns,
            _ => unreachable!("only batches are run in parts"),
        }))?;
        OwnedColumns::join(parts).map(Decoded::Batch)
    }

    fn chores(&self, output: &Decoded) -> Option<Arc<dyn Chores>> {
        let Decoded::Unfinished(painting) = output else { return None };
        Some(Arc::clone(painting) as _)
    }

    fn after_chores(&self, output: Decoded) -> Stepped<Decoded> {
        let (Self::Columns(_, form), Decoded::Unfinished(painting)) = (self, output) else {
            unreachable!("only pictures are chores")
        };
        form.deliver(Arc::into_inner(painting).expect("no chore is left").finish())
    }

    fn large_values(&self, output: &Decoded) -> Vec<Excerpt> {
        match output {
            Decoded::Payloads(runs) => excerpts(runs, padded(runs).map(|record| &record.bytes[..record.len])),
            Decoded::Batch(decoded) => {
                let Sources { schema, runs, .. } = decoded.borrow_owner();
                let columns = decoded.borrow_dependent().iter().zip(&schema.specs);
                let strings = columns.flat_map(|(column, spec)| match &column.values {
                    Values::Strings(strings) if spec.dtype == DType::Bytes => &strings[..],
                    _ => &[],
                });
                excerpts(runs, strings.copied())
            }
            _ => Ok(Vec::new()),
        }
        .unwrap_or_default()
    }

    fn with_copies(&self, output: Decoded, copies: Vec<Copied>) -> Decoded {
        Decoded::WithCopies(Box::new(output), copies)
    }
}

/// The large ones among `values` that lie in `runs`. A default does not.
fn excerpts<'a>(runs: &[Run], values: impl Iterator<Item = &'a [u8]>) -> Allocated<Vec<Excerpt>> {
    let (mut large, mut found) = (values.filter(|value| value.len() >= LARGE_VALUE).peekable(), Vec::new());
    if large.peek().is_some() {
        let mut runs = memory::vector(runs.iter())?;
        runs.sort_unstable_by_key(|run| run.address());
        let holder =
            |value: &[u8]| runs[..runs.partition_point(|run| run.address() <= value.as_ptr().addr())].last();
        large
            .filter_map(|value| holder(value)?.excerpt(value))
            .try_for_each(|value| found.try_push(value))?;
    }
    Ok(found)
}

impl Slim for decode::Schema {
    fn slim(&self, payload: &[u8], most: usize, out: &mut Vec<u8>) -> bool {
        Self::slim(self, payload, most, out)
    }
}

impl Decoded {
    /// Another handle on an output that is delivered one record at a time.
    pub(crate) fn share(&self) -> Option<Self> {
        match self {
            Self::Records(decoded) => Some(Self::Records(Arc::clone(decoded))),
            Self::Untyped(decoded) => Some(Self::Untyped(Arc::clone(decoded))),
            _ => None,
        }
    }
}
