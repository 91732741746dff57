//! The step that decodes a job of Examples, in each form that a reader can deliver.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use self_cell::self_cell;

use super::jobs::{Step, Stepped};
use crate::example::arrow;
use crate::example::decode::{self, Column, Padded};
use crate::example::survey::{Seen, survey};
use crate::example::untyped::Untyped;
use crate::framer::Run;
use crate::memory::NoMemory;

type ColumnList<'a> = Vec<Column<'a>>;

self_cell!(
    /// Columns, with the records that their strings point into.
    pub(crate) struct OwnedColumns {
        owner: (Arc<decode::Schema>, Vec<Run>),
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
            OwnedColumns::try_new((Arc::clone(schema), runs), |(schema, runs)| {
                schema.decode(padded(runs), rows)
            })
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
        let of_columns = |decoded: &OwnedColumns| decoded.borrow_dependent().iter().map(Column::weight).sum();
        match output {
            Decoded::Batch(decoded) | Decoded::Rows(decoded) => of_columns(decoded),
            Decoded::Records(decoded) => of_columns(decoded),
            Decoded::Untyped(decoded) => decoded.borrow_dependent().weight(),
            Decoded::Arrow(batch) => batch.get_array_memory_size(),
            Decoded::Survey { keys, .. } => size_of_val(&**keys),
            Decoded::Payloads(_) => 0,
        }
    }

    fn least_record_weight(&self) -> usize {
        match self {
            Self::Arrow(schema, _) | Self::Records(schema) => schema.least_record_weight,
            _ => 0,
        }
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
