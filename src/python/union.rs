//! The datasets of a mix as one.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::catalog::{Catalog, Selection};
use crate::memory;
use crate::read::{self, Member};
use crate::shuffle::{PassPart, Woven};

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Union {
    #[pyo3(get)]
    catalog: Py<Catalog>,
    union: read::Union,
}

#[pymethods]
impl Union {
    /// `None` if one pipeline cannot read them all.
    #[staticmethod]
    fn of(py: Python<'_>, datasets: Vec<(Py<Catalog>, Py<Selection>)>) -> PyResult<Option<Self>> {
        let datasets = datasets.iter().map(|(catalog, selection)| (catalog.get(), selection.get()));
        let members = datasets.map(|(catalog, selection)| Member {
            catalog: &catalog.shards,
            options: &catalog.options,
            cutter: selection.cutter.as_deref(),
            selection: &selection.records,
            shards: &selection.shards,
        });
        let members: Vec<_> = members.collect();
        let Some(union) = read::Union::of(&members) else { return Ok(None) };
        let catalog = Catalog { shards: Arc::clone(&union.catalog), options: members[0].options.clone() };
        Ok(Some(Self { catalog: Py::new(py, catalog)?, union }))
    }

    /// For each of `turns`, the next sample of that dataset's `passes`.
    fn select(&self, turns: PyReadonlyArray1<'_, i64>, passes: Vec<Vec<PassPart>>) -> PyResult<Selection> {
        let turns = memory::vector(turns.as_array().iter().map(|turn| turn.cast_unsigned()))?;
        let woven = Woven::new(self.union.strands.clone(), &passes, &turns)?;
        Ok(Selection {
            records: Arc::new((0..woven.len()).into()),
            shards: self.union.shards.clone(),
            cutter: self.union.cutter.clone(),
            woven: Some(Arc::new(woven)),
        })
    }
}
