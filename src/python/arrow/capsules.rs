//! Hands batches and streams out through the PyCapsule interface.

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, RecordBatch, RecordBatchIterator, StructArray};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::callback::Callback;
use crate::error::{Error, ErrorKind, Printable};
use crate::python::schema::Schema;

pub(super) fn failed(error: ArrowError) -> PyErr {
    if let ArrowError::IoError(text, cause) = &error {
        return PyOSError::new_err((
            cause.raw_os_error(),
            format!("the Arrow stream failed: {}", Printable(text)),
        ));
    }
    let reason = format!("the Arrow data could not be exchanged: {}", Printable(&error.to_string()));
    Error::from(ErrorKind::ExampleEncode { feature: None, reason }).into()
}

/// One Arrow record batch, which pyarrow, Polars and others take as it is.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(crate) struct ArrowBatch(pub RecordBatch);

#[pymethods]
impl ArrowBatch {
    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    /// The interface lets a producer ignore the schema that is requested.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        let _ = requested_schema;
        let array = FFI_ArrowArray::new(&StructArray::from(self.0.clone()).into_data());
        Ok((schema_capsule(py, self.0.schema_ref())?, PyCapsule::new_with_value(py, array, c"arrow_array")?))
    }
}

fn schema_capsule<'py>(py: Python<'py>, schema: &SchemaRef) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(&**schema).map_err(failed)?, c"arrow_schema")
}

#[pyfunction]
pub(crate) fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    schema_capsule(py, &schema.decoder.arrow_schema()?)
}

/// A C stream of the batches that `next_batch` returns until it returns `None`.
///
/// The consumer may call from any thread. A C stream carries only the text of an exception.
#[pyfunction]
pub(crate) fn export_stream<'py>(
    py: Python<'py>,
    schema: &Schema,
    next_batch: Py<PyAny>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let next_batch = Callback::new(next_batch);
    let batches = std::iter::from_fn(move || {
        let next = next_batch
            .call(|batch| Ok(batch.extract::<Option<Py<ArrowBatch>>>()?.map(|batch| batch.get().0.clone())));
        // A NUL in the text would abort the process.
        next.map_err(|text| ArrowError::ExternalError(Printable(&text).to_string().into())).transpose()
    });
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(
        batches,
        schema.decoder.arrow_schema()?,
    )));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}
