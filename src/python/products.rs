//! What each kind of reader makes of a job, on the workers, and then of that, with the GIL.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use self_cell::self_cell;

use super::arrow::{self, ArrowBatch};
use super::framing::as_bytes;
use super::schema::Schema;
use super::values::{KeyCache, batch_dict, bytes, list, record_dict, text, untyped_dict};
use crate::example::decode::{self, Column, Padded};
use crate::example::survey::{Seen, survey};
use crate::example::untyped::Untyped;
use crate::framer::Run;
use crate::memory::{self, NoMemory};
use crate::read::{Cut, Shape, Step, Stepped};
use crate::sys::keep_freed_memory;

/// Enough records that a query engine's cost for each batch is small, however large they are.
const BATCH_BYTES: usize = 4 << 20;

type Columns<'a> = Vec<Column<'a>>;

self_cell!(
    /// Columns, with the records that their strings point into.
    pub(super) struct Decoded {
        owner: (Arc<decode::Schema>, Vec<Run>),
        #[covariant]
        dependent: Columns,
    }
);

self_cell!(
    pub(super) struct DecodedUntyped {
        owner: Vec<Run>,
        #[covariant]
        dependent: Untyped,
    }
);

/// A step's output.
pub(super) enum Product {
    Batch(Decoded),
    Arrow(RecordBatch),
    Survey {
        records: usize,
        bytes: usize,
        keys: Vec<Seen>,
    },
    /// A list of payloads, or of one dict a record.
    Payloads(Vec<Run>),
    Rows(Decoded),
    /// These two are delivered one record at a time.
    Records(Arc<Decoded>),
    Untyped(Arc<DecodedUntyped>),
}

enum Work {
    Batch(Arc<decode::Schema>),
    Arrow(Arc<decode::Schema>, SchemaRef),
    Survey,
    Payloads,
    Rows(Arc<decode::Schema>),
    Records(Arc<decode::Schema>),
    Untyped,
}

impl Work {
    fn arrow(schema: &Schema) -> crate::Result<Self> {
        Ok(Self::Arrow(Arc::clone(&schema.compiled), arrow::schema_of(&schema.compiled)?))
    }
}

fn padded(runs: &[Run]) -> impl Iterator<Item = Padded<'_>> + Clone {
    runs.iter().flat_map(Run::padded_payloads).map(|(bytes, len)| Padded { bytes, len })
}

fn untyped(runs: &[Run]) -> Stepped<Untyped<'_>> {
    Untyped::decode(padded(runs).map(|record| &record.bytes[..record.len]))
}

impl Step<Product> for Work {
    fn run(&self, runs: Vec<Run>) -> Stepped<Product> {
        let rows: usize = runs.iter().map(Run::len).sum();
        // No one record is at fault, so half of them are tried next.
        let halve = |shortage: NoMemory| (rows / 2, shortage.into());
        let decoded = |schema, runs| {
            Decoded::try_new((Arc::clone(schema), runs), |(schema, runs)| schema.decode(padded(runs), rows))
        };
        Ok(match self {
            Self::Batch(schema) => Product::Batch(decoded(schema, runs)?),
            Self::Payloads => Product::Payloads(runs),
            Self::Rows(schema) => Product::Rows(decoded(schema, runs)?),
            Self::Records(schema) => Product::Records(Arc::new(decoded(schema, runs)?)),
            Self::Untyped => Product::Untyped(Arc::new(DecodedUntyped::try_new(runs, |runs| untyped(runs))?)),
            Self::Arrow(schema, arrow_schema) => Product::Arrow(
                arrow::record_batch(arrow_schema, &schema.specs, schema.decode(padded(&runs), rows)?, rows)
                    .map_err(halve)?,
            ),
            Self::Survey => Product::Survey {
                records: rows,
                bytes: runs.iter().map(Run::framed_len).sum(),
                keys: survey(&untyped(&runs)?).map_err(halve)?,
            },
        })
    }

    fn weight(&self, product: &Product) -> usize {
        let of_columns = |decoded: &Decoded| decoded.borrow_dependent().iter().map(Column::weight).sum();
        match product {
            Product::Batch(decoded) | Product::Rows(decoded) => of_columns(decoded),
            Product::Records(decoded) => of_columns(decoded),
            Product::Untyped(decoded) => decoded.borrow_dependent().weight(),
            Product::Arrow(batch) => batch.get_array_memory_size(),
            Product::Survey { keys, .. } => size_of_val(&**keys),
            Product::Payloads(_) => 0,
        }
    }

    fn least_record_weight(&self) -> usize {
        match self {
            Self::Arrow(schema, _) | Self::Records(schema) => schema.least_record_weight,
            _ => 0,
        }
    }
}

impl Product {
    /// Another handle on a product that is delivered one record at a time.
    pub(super) fn share(&self) -> Option<Self> {
        match self {
            Self::Records(decoded) => Some(Self::Records(Arc::clone(decoded))),
            Self::Untyped(decoded) => Some(Self::Untyped(Arc::clone(decoded))),
            _ => None,
        }
    }
}

/// What a reader delivers.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Delivery {
    pub shape: Shape<Product>,
    schema: Option<Py<Schema>>,
    keys: Mutex<KeyCache>,
}

impl Delivery {
    fn new(cut: Cut, work: Work, schema: Option<Py<Schema>>) -> Self {
        Self { shape: Shape { cut, step: Some(Arc::new(work)) }, schema, keys: Mutex::default() }
    }

    /// Makes the Python value of a product, or of record `row` of it.
    pub(super) fn convert<'py>(
        &self,
        py: Python<'py>,
        product: Product,
        row: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let schema = || self.schema.as_ref().expect("typed products come from a schema").get();
        match product {
            Product::Batch(mut decoded) => decoded.with_dependent_mut(|_, columns| {
                batch_dict(
                    py,
                    schema(),
                    std::mem::take(columns),
                    &Arc::downgrade(&schema().compiled.recycler),
                )
            }),
            Product::Payloads(runs) => {
                keep_freed_memory(runs.iter().map(Run::framed_len).sum());
                let payloads = |mut run: Run| std::iter::from_fn(move || Some(bytes(py, run.pop()?)));
                list(py, runs.into_iter().flat_map(payloads))
            }
            Product::Rows(decoded) => {
                let rows = 0..decoded.borrow_owner().1.iter().map(Run::len).sum();
                list(py, rows.map(|row| record_dict(py, schema(), decoded.borrow_dependent(), row)))
            }
            Product::Records(decoded) => record_dict(py, schema(), decoded.borrow_dependent(), row),
            Product::Untyped(decoded) => {
                // The cache is out of its lock while Python runs, in case that switches threads.
                let lock = || self.keys.lock().unwrap_or_else(PoisonError::into_inner);
                let mut keys = std::mem::take(&mut *lock());
                let dict = untyped_dict(py, decoded.borrow_dependent(), row, &mut keys);
                *lock() = keys;
                dict
            }
            Product::Arrow(batch) => Bound::new(py, ArrowBatch(batch)).map(Bound::into_any),
            Product::Survey { records, bytes, keys } => {
                let fields = |seen: Seen| {
                    Ok((
                        text(py, &seen.key)?,
                        seen.is_list,
                        seen.kinds,
                        seen.records,
                        seen.shortest,
                        seen.longest,
                        seen.bytes,
                    ))
                };
                (records, bytes, list(py, keys.into_iter().map(fields))?)
                    .into_pyobject(py)
                    .map(Bound::into_any)
            }
        }
    }
}

#[pymethods]
impl Delivery {
    /// Each record as a dict.
    #[staticmethod]
    fn examples(schema: Option<Py<Schema>>) -> Self {
        let work =
            schema.as_ref().map_or(Work::Untyped, |schema| Work::Records(Arc::clone(&schema.get().compiled)));
        Self::new(Cut::Loose, work, schema)
    }

    #[staticmethod]
    fn batches(schema: Py<Schema>, size: usize, drop_remainder: bool) -> Self {
        let work = Work::Batch(Arc::clone(&schema.get().compiled));
        Self::new(Cut::Batch { size, drop_remainder }, work, Some(schema))
    }

    /// Arrow batches of `size` records, or else of about `BATCH_BYTES`.
    #[staticmethod]
    fn arrow(schema: Py<Schema>, size: Option<usize>) -> PyResult<Self> {
        let cut = size.map_or(Cut::Bytes(BATCH_BYTES), |size| Cut::Batch { size, drop_remainder: false });
        Ok(Self::new(cut, Work::arrow(schema.get())?, Some(schema)))
    }

    /// Lists of payloads, of about `BATCH_BYTES`.
    #[staticmethod]
    fn payloads() -> Self {
        Self::new(Cut::Bytes(BATCH_BYTES), Work::Payloads, None)
    }

    /// A share's batches: as `"columns"`, `"rows"` or `"arrow"`, or with no schema as lists of payloads.
    #[staticmethod]
    fn gathered(schema: Option<Py<Schema>>, form: &str) -> PyResult<Self> {
        let work = match (schema.as_ref().map(Py::get), form) {
            (None, _) => Work::Payloads,
            (Some(schema), "arrow") => Work::arrow(schema)?,
            (Some(schema), "rows") => Work::Rows(Arc::clone(&schema.compiled)),
            (Some(schema), _) => Work::Batch(Arc::clone(&schema.compiled)),
        };
        Ok(Self::new(Cut::Breaks, work, schema))
    }

    /// What each stretch of about `bytes` holds, or with `None` each that is ready, within one file.
    #[staticmethod]
    fn surveys(bytes: Option<usize>) -> Self {
        Self::new(bytes.map_or(Cut::Loose, Cut::Bytes), Work::Survey, None)
    }
}

/// Decodes one record as a dict.
#[pyfunction]
pub(super) fn parse_example<'py>(
    py: Python<'py>,
    record: &Bound<'py, PyAny>,
    schema: Option<&Schema>,
) -> PyResult<Bound<'py, PyAny>> {
    let record = as_bytes(record)?;
    let bytes = record.as_bytes();
    let Some(schema) = schema else {
        let untyped = Untyped::decode([bytes]).map_err(|(_, error)| error)?;
        return untyped_dict(py, &untyped, 0, &mut KeyCache::disabled());
    };
    decode_one(py, Padded { bytes, len: bytes.len() }, schema)?
}

/// The outer error is the record's, and has no location yet.
pub(super) fn decode_one<'py>(
    py: Python<'py>,
    record: Padded<'_>,
    schema: &Schema,
) -> crate::Result<PyResult<Bound<'py, PyAny>>> {
    let columns = schema.compiled.decode([record].into_iter(), 1).map_err(|(_, error)| error)?;
    Ok(record_dict(py, schema, &columns, 0))
}

/// Decodes records as one batch.
#[pyfunction]
pub(super) fn parse_batch<'py>(
    py: Python<'py>,
    records: &Bound<'py, PyAny>,
    schema: &Schema,
) -> PyResult<Bound<'py, PyAny>> {
    let records = memory::collect(records.try_iter()?.map(|record| as_bytes(&record?)))?;
    let records = memory::vector(
        records.iter().map(|record| Padded { bytes: record.as_bytes(), len: record.as_bytes().len() }),
    )?;
    let columns = py.detach(|| schema.compiled.decode(records.iter().copied(), records.len()));
    batch_dict(py, schema, columns.map_err(|(index, error)| error.in_record(index as u64))?, &Weak::new())
}
