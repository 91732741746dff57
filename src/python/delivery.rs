//! What each kind of reader delivers, and the Python values that decoded jobs become.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;

use super::arrow::ArrowBatch;
use super::polling::signal_watch;
use super::schema::Schema;
use super::values::{
    Copies, KeyCache, as_bytes, batch_dict, list, prepare_for, record_dict, text, untyped_dict,
};
use crate::example::decode::Padded;
use crate::example::survey::Seen;
use crate::example::untyped::Untyped;
use crate::framer::Run;
use crate::memory::{self, budget, buffer::Spares};
use crate::read::{Cut, DecodeStep, Decoded, Form, JobSpec};

/// What a reader delivers.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Delivery {
    pub spec: JobSpec<Decoded>,
    schema: Option<Py<Schema>>,
    keys: Mutex<KeyCache>,
}

impl Delivery {
    fn new(cut: Cut, work: DecodeStep, schema: Option<Py<Schema>>) -> Self {
        Self { spec: JobSpec { cut, step: Some(Arc::new(work)) }, schema, keys: Mutex::default() }
    }

    /// Columns of records that come in file order, and so have no seeds.
    fn streamed(cut: Cut, schema: Py<Schema>, form: Form) -> PyResult<Self> {
        Ok(Self::new(cut, DecodeStep::Columns(schema.get().decoder.unseeded()?.clone(), form), Some(schema)))
    }

    pub(super) fn needs_seeds(&self) -> bool {
        self.schema.as_ref().is_some_and(|schema| schema.get().decoder.random_feature().is_some())
    }

    /// Makes the Python value of a decoded job, or of record `row` of it.
    pub(super) fn convert<'py>(
        &self,
        py: Python<'py>,
        decoded: Decoded,
        row: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let schema = || self.schema.as_ref().expect("typed columns come from a schema").get();
        let (decoded, copies) = match decoded {
            Decoded::WithCopies(decoded, copies) => (*decoded, Copies::new(copies)),
            decoded => (decoded, Copies::default()),
        };
        match decoded {
            Decoded::WithCopies(..) | Decoded::Unfinished(_) => unreachable!("the step has finished"),
            Decoded::Batch(mut decoded) => decoded.with_dependent_mut(|_, columns| {
                batch_dict(py, schema(), std::mem::take(columns), &schema().decoder.schema.spares, &copies)
            }),
            Decoded::Payloads(runs) => {
                let (copying, copies) = (prepare_for(runs.iter().map(Run::framed_len).sum()), &copies);
                let payloads =
                    |mut run: Run| std::iter::from_fn(move || Some(copies.bytes(py, run.pop()?, copying)));
                list(py, runs.into_iter().flat_map(payloads))
            }
            Decoded::Rows(decoded) => {
                let rows = 0..decoded.rows();
                list(py, rows.map(|row| record_dict(py, schema(), decoded.borrow_dependent(), row)))
            }
            Decoded::Records(decoded) => record_dict(py, schema(), decoded.borrow_dependent(), row),
            Decoded::Untyped(decoded) => {
                // The cache is out of its lock while Python runs, in case that switches threads.
                let lock = || self.keys.lock().unwrap_or_else(PoisonError::into_inner);
                let mut keys = std::mem::take(&mut *lock());
                let dict = untyped_dict(py, decoded.borrow_dependent(), row, &mut keys);
                *lock() = keys;
                dict
            }
            Decoded::Arrow(batch) => Bound::new(py, ArrowBatch(batch)).map(Bound::into_any),
            Decoded::Survey { records, bytes, keys } => stretch(py, records, bytes, keys),
        }
    }
}

/// What some records hold, as the package takes it.
pub(super) fn stretch(
    py: Python<'_>,
    records: usize,
    bytes: usize,
    keys: Vec<Seen>,
) -> PyResult<Bound<'_, PyAny>> {
    let fields = |Seen { key, is_list, kinds, is_binary, records, shortest, longest, bytes, .. }| {
        Ok((text(py, &key)?, is_list, kinds, is_binary, records, shortest, longest, bytes))
    };
    (records, bytes, list(py, keys.into_iter().map(fields))?).into_pyobject(py).map(Bound::into_any)
}

#[pymethods]
impl Delivery {
    /// Each record as a dict.
    #[staticmethod]
    fn examples(schema: Py<Schema>) -> PyResult<Self> {
        Self::streamed(Cut::Loose, schema, Form::Records)
    }

    /// The same with every key as it is stored, except for the features and the feature lists that are text.
    #[staticmethod]
    fn untyped(features: HashSet<String>, lists: HashSet<String>) -> Self {
        Self::new(Cut::Loose, DecodeStep::Untyped([features, lists]), None)
    }

    #[staticmethod]
    fn batches(schema: Py<Schema>, size: usize, drop_remainder: bool) -> PyResult<Self> {
        Self::streamed(Cut::Batch { size, drop_remainder }, schema, Form::Batch)
    }

    /// Arrow batches of `size` records, or else of the default size.
    #[staticmethod]
    fn arrow(schema: Py<Schema>, size: Option<usize>) -> PyResult<Self> {
        let cut =
            size.map_or(Cut::Bytes(budget::DEFAULT_BATCH), |size| Cut::Batch { size, drop_remainder: false });
        let form =
            Form::Arrow { schema: schema.get().decoder.arrow_schema()?, has_given_size: size.is_some() };
        Self::streamed(cut, schema, form)
    }

    /// Lists of payloads, of the default size.
    #[staticmethod]
    fn payloads() -> Self {
        Self::new(Cut::Bytes(budget::DEFAULT_BATCH), DecodeStep::Payloads, None)
    }

    /// Gathered batches: as `"columns"`, `"rows"` or `"arrow"`, or with no schema as lists of payloads.
    #[staticmethod]
    fn gathered(schema: Option<Py<Schema>>, form: &str) -> PyResult<Self> {
        let Some(decoder) = schema.as_ref().map(|schema| schema.get().decoder.clone()) else {
            return Ok(Self::new(Cut::Marked, DecodeStep::Payloads, None));
        };
        let form = match form {
            "arrow" => Form::Arrow { schema: decoder.arrow_schema()?, has_given_size: true },
            "rows" => Form::Rows,
            _ => Form::Batch,
        };
        Ok(Self::new(Cut::Marked, DecodeStep::Columns(decoder, form), schema))
    }

    /// What each stretch of about `bytes` holds, or with `None` each that is ready, within one file.
    #[staticmethod]
    fn surveys(bytes: Option<usize>) -> Self {
        Self::new(bytes.map_or(Cut::Loose, Cut::Bytes), DecodeStep::Survey, None)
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
    schema.decoder.unseeded()?;
    decode_one(py, Padded { bytes, len: bytes.len() }, schema)?
}

/// The outer error is the record's, and has no location yet.
pub(super) fn decode_one<'py>(
    py: Python<'py>,
    record: Padded<'_>,
    schema: &Schema,
) -> crate::Result<PyResult<Bound<'py, PyAny>>> {
    let decode =
        || schema.decoder.decode([record].into_iter(), 1, signal_watch()).map_err(|(_, error)| error);
    // Only pictures take long enough to be worth letting go of the GIL.
    let columns = if schema.decoder.pictures.is_some() { py.detach(decode) } else { decode() }?;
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
    let decoder = schema.decoder.unseeded()?;
    let columns = py.detach(|| decoder.decode(records.iter().copied(), records.len(), signal_watch()));
    batch_dict(
        py,
        schema,
        columns.map_err(|(index, error)| error.in_record(index as u64))?,
        &Spares::default(),
        &Copies::default(),
    )
}
