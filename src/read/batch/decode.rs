//! The step that decodes a job of Examples, in each form that a reader can deliver.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use self_cell::self_cell;

use super::copies::{Copied, LARGE_VALUE};
use super::steps::{Step, Stepped};
use crate::example::arrow;
use crate::example::decode::{self, Column, Padded, Values};
use crate::example::dtype::DType;
use crate::example::survey::{Seen, survey};
use crate::example::untyped::Untyped;
use crate::framer::{Excerpt, Run};
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::read::shard::Slim;

type ColumnList<'a> = Vec<Column<'a>>;

/// What the strings of columns may point into.
pub(crate) struct Sources {
    schema: Arc<decode::Schema>,
    pub runs: Vec<Run>,
    /// The columns that these were joined from.
    parts: Vec<OwnedColumns>,
}

self_cell!(
    /// Columns, with the records that their strings point into.
    pub(crate) struct OwnedColumns {
        owner: Sources,
        #[covariant]
        dependent: ColumnList,
    }
);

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
    /// Another output, with copies of its large values.
    WithCopies(Box<Decoded>, Vec<Copied>),
}

pub(crate) enum DecodeStep {
    Batch(Arc<decode::Schema>),
    Arrow(Arc<decode::Schema>, SchemaRef),
    Survey,
    Payloads,
    Rows(Arc<decode::Schema>),
    Records(Arc<decode::Schema>),
    Untyped,
}

impl DecodeStep {
    pub(crate) fn arrow(schema: &Arc<decode::Schema>) -> crate::error::Result<Self> {
        Ok(Self::Arrow(Arc::clone(schema), arrow::schema_of(schema)?))
    }
}

fn padded(runs: &[Run]) -> impl Iterator<Item = Padded<'_>> + Clone {
    runs.iter().flat_map(Run::padded_payloads).map(|(bytes, len)| Padded { bytes, len })
}

fn untyped(runs: &[Run]) -> Stepped<Untyped<'_>> {
    Untyped::decode(padded(runs).map(|record| &record.bytes[..record.len]))
}

impl Step<Decoded> for DecodeStep {
    fn run(&self, runs: Vec<Run>) -> Stepped<Decoded> {
        let rows: usize = runs.iter().map(Run::len).sum();
        // No one record is at fault, so half of them are tried next.
        let halve = |shortage: NoMemory| (rows / 2, shortage.into());
        let decoded = |schema, runs| {
            let sources = Sources { schema: Arc::clone(schema), runs, parts: Vec::new() };
            OwnedColumns::try_new(sources, |sources| sources.schema.decode(padded(&sources.runs), rows))
        };
        Ok(match self {
            Self::Batch(schema) => Decoded::Batch(decoded(schema, runs)?),
            Self::Payloads => Decoded::Payloads(runs),
            Self::Rows(schema) => Decoded::Rows(decoded(schema, runs)?),
            Self::Records(schema) => Decoded::Records(Arc::new(decoded(schema, runs)?)),
            Self::Untyped => Decoded::Untyped(Arc::new(OwnedUntyped::try_new(runs, |runs| untyped(runs))?)),
            Self::Arrow(schema, arrow_schema) => Decoded::Arrow(
                arrow::record_batch(arrow_schema, &schema.specs, schema.decode(padded(&runs), rows)?, rows)
                    .map_err(halve)?,
            ),
            Self::Survey => Decoded::Survey {
                records: rows,
                bytes: runs.iter().map(Run::framed_len).sum(),
                keys: survey(&untyped(&runs)?).map_err(halve)?,
            },
        })
    }

    fn weight(&self, output: &Decoded) -> usize {
        let of_columns = |decoded: &OwnedColumns| {
            let all = decoded.borrow_owner().parts.iter().chain([decoded]);
            all.flat_map(OwnedColumns::borrow_dependent).map(Column::weight).sum()
        };
        match output {
            Decoded::Batch(decoded) | Decoded::Rows(decoded) => of_columns(decoded),
            Decoded::Records(decoded) => of_columns(decoded),
            Decoded::Untyped(decoded) => decoded.borrow_dependent().weight(),
            Decoded::Arrow(batch) => batch.get_array_memory_size(),
            Decoded::Survey { keys, .. } => size_of_val(&**keys),
            Decoded::Payloads(_) => 0,
            Decoded::WithCopies(output, _) => self.weight(output),
        }
    }

    fn least_record_weight(&self) -> usize {
        match self {
            Self::Arrow(schema, _) | Self::Records(schema) => schema.least_record_weight,
            _ => 0,
        }
    }

    fn slim(&self) -> Option<Arc<dyn Slim>> {
        match self {
            Self::Batch(schema) | Self::Arrow(schema, _) | Self::Rows(schema) => {
                Some(Arc::clone(schema) as _)
            }
            _ => None,
        }
    }

    fn can_join(&self) -> bool {
        matches!(self, Self::Batch(schema) if schema.can_join())
    }

    fn join(&self, parts: Vec<Decoded>) -> Allocated<Decoded> {
        let parts = memory::vector(parts.into_iter().map(|part| match part {
            Decoded::Batch(columns) => columns,
            _ => unreachable!("only batches are run in parts"),
        }))?;
        let mut runs = Vec::new();
        parts.iter().try_for_each(|part| runs.try_extend(part.borrow_owner().runs.iter().cloned()))?;
        let sources = Sources { schema: Arc::clone(&parts[0].borrow_owner().schema), runs, parts };
        let joined = OwnedColumns::try_new(sources, |Sources { schema, parts, .. }| {
            schema.join(&memory::vector(parts.iter().map(|part| &part.borrow_dependent()[..]))?)
        });
        joined.map(Decoded::Batch)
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
