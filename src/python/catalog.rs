//! Random access: a dataset's shards, a choice of their records, and one worker's share of those.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyRange, PyRangeMethods};

use super::delivery::{Delivery, decode_one};
use super::index::Index;
use super::schema::Schema;
use super::values::{bytes, moved};
use crate::example::decode::Padded;
use crate::example::dtype::{DType, Numbers};
use crate::framer::Run;
use crate::index::Offsets;
use crate::memory::{self, budget};
use crate::read::{self, Decoded, Gathering, Pipeline, ReadOptions, Shard};
use crate::shuffle::{self, Assignment, Batching, Epoch, Shuffle, Stretches, Woven};

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Catalog {
    pub shards: Arc<read::Catalog>,
    pub options: ReadOptions,
}

#[pymethods]
impl Catalog {
    #[new]
    fn new(
        files: Vec<Shard>,
        sizes: Vec<u64>,
        counts: Vec<u64>,
        is_listed: bool,
        options: ReadOptions,
    ) -> PyResult<Self> {
        let entries = files.into_iter().zip(sizes).zip(counts);
        let catalog =
            read::Catalog::new(entries.map(|((shard, size), count)| (shard, size, count)), is_listed);
        Ok(Self { shards: Arc::new(catalog), options })
    }

    /// Gives shards their indexes, and returns where another process may find them in memory.
    fn load(
        &self,
        py: Python<'_>,
        shards: Vec<usize>,
        indexes: Vec<Py<Index>>,
        address: Option<&str>,
    ) -> PyResult<Option<String>> {
        let indexes: Vec<_> = indexes.iter().map(|index| &index.get().0).collect();
        let expanded = py.detach(|| Offsets::expand(&indexes, address))?;
        let address = expanded.first().and_then(Offsets::address);
        shards.into_iter().zip(expanded).for_each(|(shard, offsets)| self.shards.set_offsets(shard, offsets));
        Ok(address)
    }

    /// `None` until the shard has its index.
    fn codec(&self, shard: usize) -> Option<&'static str> {
        self.shards.offsets(shard).map(|offsets| offsets.codec.name())
    }

    /// A record's shard, its number there, and its offset if the shard has its index.
    fn locate(&self, record: u64) -> PyResult<(usize, u64, Option<u64>)> {
        let (shard, record) = self.shards.locate(self.check(record)?);
        Ok((shard, record, self.shards.offsets(shard).map(|offsets| offsets.start(record))))
    }

    /// One record, or `None` if it takes a pipeline to get it.
    fn read<'py>(
        &self,
        py: Python<'py>,
        record: u64,
        schema: Option<&Schema>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let record = self.check(record)?;
        let run = py.detach(|| read::read_one(&self.shards, record, &self.options)).transpose()?;
        run.map(|run| self.deliver(py, &run, schema)).transpose()
    }

    fn select(&self, records: &Bound<'_, PyAny>) -> PyResult<Selection> {
        let records = stretches(records)?;
        records.ranges().try_for_each(|range| self.check(range.end - 1).map(drop))?;
        Ok(Selection {
            shards: self.shards.shards_of(&records),
            records: Arc::new(records),
            cutter: None,
            woven: None,
        })
    }

    /// About the uncompressed bytes of some records.
    fn size_of(&self, records: PyReadonlyArray1<'_, i64>) -> PyResult<u64> {
        let size = |record: &i64| Ok(self.shards.likely_len(self.check(record.cast_unsigned())?));
        records.as_array().iter().map(size).sum()
    }

    /// The largest mean size of the records of any of these shards.
    fn record_size(&self, shards: Vec<usize>) -> u64 {
        self.shards.record_len(&shards)
    }
}

/// `numbers` is a range that counts up by one, or an array.
pub(super) fn stretches(numbers: &Bound<'_, PyAny>) -> PyResult<Stretches> {
    if let Ok(range) = numbers.cast::<PyRange>() {
        return Ok((range.start()?.cast_unsigned() as u64..range.stop()?.cast_unsigned() as u64).into());
    }
    let array = numbers.extract::<PyReadonlyArray1<'_, i64>>()?;
    Ok(Stretches::of(array.as_array().iter().map(|number| number.cast_unsigned()))?)
}

impl Catalog {
    /// Gathers a selection as one batch, or with an epoch as one worker's batches.
    pub(super) fn pipeline(
        &self,
        selection: &Selection,
        epoch: Option<Epoch>,
        options: &ReadOptions,
        delivery: &Delivery,
    ) -> crate::Result<(Pipeline<Decoded>, Schedule)> {
        let cutter = selection.cutter.clone();
        let lone_window = if cutter.is_some() { budget::LONE_WINDOW } else { 0 };
        let window_bytes = epoch.as_ref().map_or(lone_window, |epoch| epoch.window_bytes);
        let draw_seed = epoch.as_ref().filter(|_| delivery.needs_seeds()).map(Epoch::draw_seed);
        let mut assignment = match epoch {
            Some(epoch) => {
                let outlines = match (&cutter, epoch.shuffle) {
                    (Some(cutter), Shuffle::Blocks) => cutter.outlines(&selection.records, window_bytes)?,
                    _ => self.shards.outlines(),
                };
                epoch.assignment(&selection.records, &outlines)?
            }
            None => Assignment::listed(Arc::clone(&selection.records)),
        };
        assignment.woven.clone_from(&selection.woven);
        let assignment = Arc::new(assignment);
        let (catalog, schedule) = (Arc::clone(&self.shards), Schedule(Arc::clone(&assignment)));
        let gathering =
            Gathering { catalog, assignment, shards: &selection.shards, window_bytes, draw_seed, cutter };
        Ok((Pipeline::gathering(gathering, options, delivery.spec.clone()), schedule))
    }

    /// What Python gets of a run of one sample.
    pub(super) fn deliver<'py>(
        &self,
        py: Python<'py>,
        run: &Run,
        schema: Option<&Schema>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (padded, len) = run.padded_payloads().next().expect("one record was read");
        match schema {
            None => bytes(py, &padded[..len]),
            Some(schema) => decode_one(py, Padded { bytes: padded, len }, schema)
                .map_err(|error| self.shards.blame(run.origin(0), error))?,
        }
    }

    fn check(&self, record: u64) -> PyResult<u64> {
        if record < self.shards.len() { Ok(record) } else { Err(PyIndexError::new_err("no such record")) }
    }
}

#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Selection {
    /// With a cutter, these are the numbers of its samples.
    pub records: Arc<Stretches>,
    #[pyo3(get)]
    pub shards: Vec<usize>,
    pub cutter: Option<Arc<read::Cutter>>,
    /// For samples of a mix. `records` then only counts them.
    pub woven: Option<Arc<Woven>>,
}

#[pymethods]
impl Selection {
    /// The record that one of its samples starts in.
    fn first_record(&self, index: u64) -> PyResult<u64> {
        if index >= self.records.len() {
            return Err(PyIndexError::new_err("no such sample"));
        }
        let number = self.woven.as_ref().map_or_else(|| self.records.get(index), |woven| woven.get(index));
        Ok(self.cutter.as_ref().map_or(number, |cutter| cutter.recipe.first_record(number)))
    }
}

/// Which samples the batches of one gathering have.
#[pyclass(frozen, module = "tfrecord_rs._native")]
pub(super) struct Schedule(Arc<Assignment>);

#[pymethods]
impl Schedule {
    fn __len__(&self) -> PyResult<usize> {
        Ok(usize::try_from(self.0.batches)?)
    }

    fn count_rows(&self, batch: u64) -> usize {
        let (places, _) = self.0.batch(batch);
        if self.0.is_padded { self.0.batch_size() } else { places.count() }
    }

    /// How many rows of a batch are not padding. They come first.
    fn count_real(&self, batch: u64) -> u64 {
        self.0.batch(batch).1
    }

    /// Where each row of a batch stands in the selection.
    fn indexes<'py>(&self, py: Python<'py>, batch: u64) -> PyResult<Bound<'py, PyAny>> {
        let indexes = self.0.indexes(self.0.batch(batch).0)?;
        let rows = self.count_rows(batch);
        let indexes = memory::vector((0..rows).map(|row| indexes[row % indexes.len()]))?;
        moved(py, DType::I64, &[rows], Numbers::Of64(indexes).into())
    }
}

/// The batches that each rank gets in a whole epoch.
#[pyfunction]
pub(super) fn count_steps(
    records: u64,
    ranks: u64,
    batch_size: u64,
    drop_remainder: bool,
    pad_remainder: bool,
) -> PyResult<u64> {
    Ok(Batching::new(records, ranks, batch_size, drop_remainder).checked(pad_remainder)?.count)
}

/// The datasets of a mix's next `len` samples, and how many each has then given.
#[pyfunction]
pub(super) fn take_turns(
    py: Python<'_>,
    weights: Vec<u64>,
    mut counts: Vec<u64>,
    len: usize,
) -> PyResult<(Bound<'_, PyAny>, Vec<u64>)> {
    let turns = shuffle::take_turns(&weights, &mut counts, len)?;
    Ok((moved(py, DType::I64, &[len], Numbers::Of64(turns).into())?, counts))
}

/// A seed of its own for each number.
#[pyfunction]
pub(super) fn derive_seed(seed: u64, number: u64) -> u64 {
    shuffle::derive(seed, number)
}

/// The cores that this process may use.
#[pyfunction]
pub(super) fn count_cores() -> usize {
    crate::pool::thread_count(None)
}
