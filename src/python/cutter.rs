//! Samples that are cut from records: steps, packed rows, and a few keys of each record.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::catalog::{Catalog, Selection, stretches};
use super::index::ValueIndex;
use super::schema::Schema;
use super::values::moved;
use crate::example::dtype::{DType, Numbers};
use crate::index::SharedTable;
use crate::memory::{self, TryVec};
use crate::sample::{self, Feature, Keys, Offsets, Pack, Packing, Recipe, Steps};
use crate::{proto, read};

/// By shard. Those that no sample draws on need none.
type Indexes = Vec<Option<Py<ValueIndex>>>;

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Cutter {
    catalog: Py<Catalog>,
    cutter: Arc<read::Cutter>,
}

#[pymethods]
impl Cutter {
    #[staticmethod]
    fn keys(catalog: Py<Catalog>, indexes: Indexes, features: Vec<Feature>) -> Self {
        let records = catalog.get().shards.len();
        Self::new(catalog, indexes, Keys { features, records })
    }

    /// `layout` has the trim, the margins and the place's key.
    #[staticmethod]
    fn steps(
        catalog: Py<Catalog>,
        indexes: Indexes,
        windows: Vec<(Feature, Offsets)>,
        records: &Bound<'_, PyAny>,
        ends: PyReadonlyArray1<'_, i64>,
        layout: ((u64, u64), (u64, u64), Option<String>),
    ) -> PyResult<Self> {
        let ((features, offsets), (trim, margins, place_key)) = (windows.into_iter().unzip(), layout);
        let ends = memory::vector(ends.as_array().iter().map(|end| end.cast_unsigned()))?;
        let records = Arc::new(stretches(records)?);
        Ok(Self::new(catalog, indexes, Steps { features, offsets, records, ends, trim, margins, place_key }))
    }

    #[staticmethod]
    fn pack(
        catalog: Py<Catalog>,
        indexes: Indexes,
        filled: Vec<(Feature, Fill)>,
        length: usize,
        rows: &RowTable,
    ) -> PyResult<Self> {
        let (mut features, mut fills) = (Vec::new(), Vec::new());
        for (feature, fill) in filled {
            let width = feature.axis.map_or(1, |axis| axis.width);
            let (unit, mut units) = (fill.as_unit(), Vec::new());
            (0..width).try_for_each(|_| units.try_extend_from_slice(&unit))?;
            fills.push(units);
            features.push(feature);
        }
        Ok(Self::new(catalog, indexes, Pack::new(features, fills, length, Arc::clone(&rows.0))))
    }

    fn __len__(&self) -> PyResult<usize> {
        Ok(usize::try_from(self.cutter.recipe.len())?)
    }

    #[getter]
    fn typical_size(&self) -> u64 {
        self.cutter.typical_len()
    }

    fn first_record(&self, sample: u64) -> PyResult<u64> {
        Ok(self.cutter.recipe.first_record(self.check(sample)?))
    }

    /// One sample, or `None` if it takes a pipeline to get it.
    fn read<'py>(
        &self,
        py: Python<'py>,
        sample: u64,
        schema: Option<&Schema>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (sample, catalog) = (self.check(sample)?, self.catalog.get());
        let run = py.detach(|| self.cutter.read_one(sample, &catalog.options)).transpose()?;
        run.map(|run| catalog.deliver(py, &run, schema)).transpose()
    }

    /// `shards` are those that the samples may draw on.
    fn select(&self, samples: &Bound<'_, PyAny>, shards: Vec<usize>) -> PyResult<Selection> {
        let samples = stretches(samples)?;
        samples.ranges().try_for_each(|range| self.check(range.end - 1).map(drop))?;
        Ok(Selection {
            records: Arc::new(samples),
            shards,
            cutter: Some(Arc::clone(&self.cutter)),
            woven: None,
        })
    }
}

impl Cutter {
    fn new(catalog: Py<Catalog>, indexes: Indexes, recipe: impl Recipe + 'static) -> Self {
        let indexes = indexes.iter().map(|index| Some(Arc::clone(&index.as_ref()?.get().0))).collect();
        let cutter = read::Cutter::new(Arc::clone(&catalog.get().shards), Arc::new(recipe), indexes);
        Self { catalog, cutter: Arc::new(cutter) }
    }

    fn check(&self, sample: u64) -> PyResult<u64> {
        if sample < self.cutter.recipe.len() {
            Ok(sample)
        } else {
            Err(PyIndexError::new_err("no such sample"))
        }
    }
}

#[derive(FromPyObject)]
enum Fill {
    Int(i64),
    Float(f32),
}

impl Fill {
    fn as_unit(&self) -> Vec<u8> {
        let mut unit = Vec::new();
        match self {
            Self::Int(value) => proto::put_varint(&mut unit, value.cast_unsigned()),
            Self::Float(value) => unit.extend(value.to_le_bytes()),
        }
        unit
    }
}

/// The steps of some of a shard's records, by their numbers there.
#[pyfunction]
pub(super) fn measure_steps<'py>(
    py: Python<'py>,
    index: &ValueIndex,
    records: &Bound<'_, PyAny>,
    features: Vec<Feature>,
) -> PyResult<Bound<'py, PyAny>> {
    let records = stretches(records)?;
    let counts = py.detach(|| sample::count_steps(&index.0, &records, &features, "step"))?;
    moved(py, DType::I64, &[counts.len()], Numbers::Of64(counts).into())
}

/// The packed rows of one shard.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct ShardRows(sample::ShardRows);

#[pymethods]
impl ShardRows {
    /// `records` are numbers in the shard, whose first record has the number `first` in the catalog.
    #[new]
    fn new(
        py: Python<'_>,
        index: &ValueIndex,
        first: u64,
        records: &Bound<'_, PyAny>,
        features: Vec<Feature>,
        packing: Packing,
    ) -> PyResult<Self> {
        let records = stretches(records)?;
        let fit = || -> crate::Result<_> {
            let counts = sample::count_steps(&index.0, &records, &features, "value")?;
            let numbers = records.ranges().flatten().map(|record| first + record);
            Ok(sample::ShardRows::fit(numbers.zip(counts), packing)?)
        };
        Ok(Self(py.detach(fit)?))
    }
}

/// The packed rows of all shards, in memory that processes can share.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct RowTable(Arc<SharedTable>);

#[pymethods]
impl RowTable {
    /// `name` must stand for the rows.
    #[new]
    fn new(py: Python<'_>, name: &str, shards: Vec<Py<ShardRows>>) -> PyResult<Self> {
        let shards: Vec<_> = shards.iter().map(|rows| &rows.get().0).collect();
        Ok(Self(Arc::new(py.detach(|| Pack::table(name, &shards)).map_err(crate::Error::from)?)))
    }

    /// Another process's table, if it can be reached.
    #[staticmethod]
    fn attach(name: &str, address: &str) -> Option<Self> {
        SharedTable::attach(name, address).map(|table| Self(Arc::new(table)))
    }

    #[getter]
    fn address(&self) -> Option<String> {
        self.0.address()
    }
}
