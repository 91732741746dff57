//! What the command needs to convert records: JSON Lines both ways, and choosing keys.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::errors::warn_of_rounding;
use super::values::{bytes, list};
use crate::example::{json, key_choice};
use crate::memory;

#[pyclass(module = "tfrecord_rs._native")]
pub(super) struct JsonLines(json::JsonLines);

#[pymethods]
impl JsonLines {
    #[new]
    fn new() -> Self {
        Self(json::JsonLines::default())
    }

    fn encode<'py>(&mut self, py: Python<'py>, records: Vec<PyBackedBytes>) -> PyResult<Bound<'py, PyAny>> {
        let mut out = String::new();
        py.detach(|| records.iter().try_for_each(|record| self.0.put_line(&mut out, record)))?;
        bytes(py, out.as_bytes())
    }
}

#[pyclass(module = "tfrecord_rs._native")]
pub(super) struct JsonReader(json::JsonReader);

#[pymethods]
impl JsonReader {
    #[new]
    fn new(floats: Vec<String>, choice: &KeyChoice) -> Self {
        Self(json::JsonReader::new(floats, Arc::clone(&choice.0)))
    }

    fn note(&mut self, py: Python<'_>, lines: &str) -> PyResult<()> {
        Ok(py.detach(|| self.0.note(lines))?)
    }

    fn start_over(&mut self) -> bool {
        self.0.start_over()
    }

    fn records<'py>(&mut self, py: Python<'py>, lines: &str) -> PyResult<Bound<'py, PyAny>> {
        let known = self.0.rounded.len();
        let records = py.detach(|| self.0.records(lines))?;
        self.0.rounded[known..].iter().try_for_each(|name| warn_of_rounding(py, name))?;
        list(py, records.iter().map(|record| bytes(py, record)))
    }
}

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct KeyChoice(Arc<key_choice::KeyChoice>);

#[pymethods]
impl KeyChoice {
    #[new]
    fn new(kept: Vec<String>, dropped: Vec<String>) -> Self {
        Self(Arc::new(key_choice::KeyChoice::new(kept, dropped)))
    }

    fn enter(&self, name: &str, is_inside_kept: bool) -> Option<bool> {
        self.0.enter(name, is_inside_kept)
    }

    fn unmet(&self) -> Vec<&str> {
        self.0.unmet()
    }

    /// An error has the index in `records` as its record.
    fn trim<'py>(&self, py: Python<'py>, records: Vec<PyBackedBytes>) -> PyResult<Bound<'py, PyAny>> {
        let trim = |(index, record): (u64, &PyBackedBytes)| {
            self.0.trim(record).map_err(|error| error.in_record(index))
        };
        let trimmed = py.detach(|| memory::collect((0..).zip(&records).map(trim)))?;
        list(py, trimmed.iter().map(|record| bytes(py, record)))
    }
}
