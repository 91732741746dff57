//! The native half of both writers: `write`, and the engine's life.

use std::collections::HashSet;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::encoding::{Columns, one_row};
use super::errors::warn_of_rounding;
use super::guard::{Guarded, live_lock, stranded};
use super::schema::Schema;
use super::values::{as_bytes, bytes};
use crate::codec::{Codec, Container, Encoding};
use crate::example::encode::Table;
use crate::pool::thread_count;
use crate::write::sinks::{AnySink, FileSink, Outbox, reopen};
use crate::write::{Encode, Engine, Sharding};

/// The package's subclass names the files, and provides `_deliver` to empty the outbox and a `_lock` for that.
#[pyclass(frozen, subclass, module = "tfrecord_rs._native")]
pub(super) struct Writer {
    /// `None` before the start and after the end.
    engine: Guarded<Option<Engine<AnySink>>>,
    outbox: Outbox,
    schema: OnceLock<Option<Py<Schema>>>,
    /// The features whose rounding has been warned of.
    rounded: Guarded<HashSet<String>>,
}

/// About how much one thread encodes at a time, and how many rounds of such jobs run between looks for Ctrl-C.
const JOB_BYTES: usize = 256 << 10;
const ROUNDS_AT_ONCE: usize = 16;

#[derive(FromPyObject)]
pub(super) struct Layout {
    codec: String,
    level: Option<i32>,
    threads: Option<NonZeroUsize>,
    /// How many shards records are dealt to. With `None` they fill one shard after another.
    shards: Option<NonZeroUsize>,
    max_records: Option<u64>,
    max_bytes: Option<u64>,
    append: bool,
    sync: bool,
}

/// Checks a writer's compression and level, and returns the codec's name. `None` goes by file name.
#[pyfunction]
pub(super) fn writing_codec(
    compression: Option<&str>,
    level: Option<i32>,
    file_name: PathBuf,
) -> PyResult<&'static str> {
    let codec = compression.map_or_else(|| Ok(Codec::for_file_name(file_name)), str::parse)?;
    Encoding::new(codec, level)?;
    Ok(codec.name())
}

fn closed() -> PyErr {
    PyValueError::new_err("the writer is closed")
}

impl Writer {
    /// Runs something that may wait, without the GIL, and then passes on any output.
    fn work<R: Send>(
        slf: &Bound<'_, Self>,
        work: impl FnOnce(&mut Engine<AnySink>) -> crate::Result<R> + Send,
    ) -> PyResult<R> {
        let (py, this) = (slf.py(), slf.get());
        let mut state = this.engine.lock(py)?;
        let engine = state.as_mut().ok_or_else(closed)?;
        let outcome = py.detach(|| work(engine));
        drop(state);
        let value = outcome?;
        if !this.outbox.parcels().is_empty() {
            super::waiting::call(&slf.getattr("_deliver")?, ())?;
        }
        Ok(value)
    }

    /// Warns once for each feature. If the warning is raised as an error, it comes again the next time.
    fn warn_of_rounding(&self, py: Python<'_>, table: &Table) -> PyResult<()> {
        for feature in &table.rounded {
            let is_new = self.rounded.lock(py)?.insert(feature.clone());
            if is_new && let Err(error) = warn_of_rounding(py, feature) {
                self.rounded.lock(py)?.remove(feature);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Writes one record, and returns whether that took more than a copy.
    #[inline]
    fn write_payload(slf: &Bound<'_, Self>, payload: &[u8]) -> PyResult<bool> {
        if let Some(mut state) = slf.get().engine.try_lock(slf.py())
            && state.as_mut().is_some_and(|engine| engine.try_write(payload))
        {
            return Ok(false);
        }
        Self::work(slf, |engine| engine.write(payload)).map(|()| true)
    }
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self {
            engine: Guarded::new(None),
            outbox: Outbox::default(),
            schema: OnceLock::new(),
            rounded: Guarded::new(HashSet::new()),
        }
    }

    /// Shards go to `paths`, then to `stem` and their number, and with neither to the outbox.
    fn _start(
        &self,
        py: Python<'_>,
        layout: Layout,
        paths: Vec<PathBuf>,
        stem: Option<OsString>,
        schema: Option<Py<Schema>>,
    ) -> PyResult<()> {
        self.schema.get_or_init(|| schema);
        let encoding = Encoding::new(layout.codec.parse()?, layout.level)?;
        let continued = paths.iter().filter(|_| layout.append).map(|path| reopen(path, encoding));
        let mut continued = continued.collect::<crate::Result<Vec<_>>>()?.into_iter();
        let outbox = self.outbox.clone();
        let open = move |shard: usize| {
            let numbered = |stem: &OsString| {
                [stem.clone(), format!("{shard:05}").into()].into_iter().collect::<OsString>().into()
            };
            let path: Option<PathBuf> = paths.get(shard).cloned().or_else(|| stem.as_ref().map(numbered));
            let sink = match &path {
                Some(path) => AnySink::File(FileSink::new(path.clone(), layout.sync)),
                None => AnySink::Caller(shard, outbox.clone()),
            };
            (sink, continued.next().unwrap_or_else(|| Container::new(encoding)), path)
        };
        let sharding = match layout.shards {
            Some(count) => Sharding::Dealt(count.get()),
            None => Sharding::Filled {
                max_records: layout.max_records.unwrap_or(u64::MAX),
                max_bytes: layout.max_bytes.unwrap_or(u64::MAX),
            },
        };
        *self.engine.lock(py)? =
            Some(Engine::new(encoding, sharding, thread_count(layout.threads), Box::new(open)));
        Ok(())
    }

    /// Write one record.
    ///
    /// Args:
    ///     data: The record's payload, as any bytes-like object.
    fn write(slf: &Bound<'_, Self>, data: &Bound<'_, PyAny>) -> PyResult<()> {
        Self::write_payload(slf, as_bytes(data)?.as_bytes()).map(drop)
    }

    /// Write several records.
    ///
    /// Args:
    ///     records: An iterable of payloads, each a bytes-like object.
    fn write_many(slf: &Bound<'_, Self>, records: &Bound<'_, PyAny>) -> PyResult<()> {
        for record in records.try_iter()? {
            if Self::write_payload(slf, as_bytes(&record?)?.as_bytes())? {
                slf.py().check_signals()?;
            }
        }
        Ok(())
    }

    /// Write one Example, or a SequenceExample if there are feature lists.
    ///
    /// Args:
    ///     values: For each name, a number, bytes or text, or a list or array of them. `None` is left out.
    ///     feature_lists: For each name, a list with one such value for each step.
    #[pyo3(signature = (values, feature_lists=None))]
    fn write_example(
        slf: &Bound<'_, Self>,
        values: &Bound<'_, PyAny>,
        feature_lists: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let schema = slf.get().schema.get().and_then(Option::as_ref).map(Py::get);
        let table = one_row(values, feature_lists, schema)?;
        slf.get().warn_of_rounding(slf.py(), &table)?;
        Self::write_payload(slf, &table.record(0)?).map(drop)
    }

    /// Returns the number of rows.
    fn _write_columns(slf: &Bound<'_, Self>, columns: &Bound<'_, Columns>) -> PyResult<usize> {
        let table = Arc::new(columns.borrow_mut().finish()?);
        slf.get().warn_of_rounding(slf.py(), &table)?;
        let (mut row, mut written) = (0, 0);
        loop {
            let jobs = std::iter::from_fn(|| {
                let (rows, table) = (row..table.end_of_rows(row, JOB_BYTES), Arc::clone(&table));
                row = rows.end;
                (!rows.is_empty())
                    .then(|| Box::new(move |out: &mut Vec<u8>| table.put_frames(rows, out)) as Encode)
            });
            let outcome = Self::work(slf, |engine| {
                let before = engine.counts().1;
                let outcome = engine.write_encoded(jobs.take(ROUNDS_AT_ONCE * engine.most_jobs()));
                written += engine.counts().1 - before;
                outcome
            });
            // The writer stays usable, and trying the whole batch again would repeat these rows.
            if let Err(error) = &outcome
                && written > 0
                && error.is_instance_of::<PyMemoryError>(slf.py())
            {
                error.add_note(slf.py(), format!("the first {written} rows of this batch were written"))?;
            }
            outcome?;
            if row == table.rows() {
                return Ok(row);
            }
            slf.py().check_signals()?;
        }
    }

    fn _flush(slf: &Bound<'_, Self>) -> PyResult<()> {
        Self::work(slf, Engine::flush)
    }

    /// Ends every stream and stops the threads, even if that fails. The outbox may hold the last bytes.
    ///
    /// Returns the shards and records, and any failure: the package needs the counts in either case.
    fn _finish(&self, py: Python<'_>) -> PyResult<(usize, u64, Option<PyErr>)> {
        let mut engine = self.engine.lock(py)?.take().ok_or_else(closed)?;
        let (shards, records) = engine.counts();
        let outcome = py.detach(move || engine.close().map(drop));
        Ok((shards, records, outcome.err().map(PyErr::from)))
    }

    fn _next_parcel<'py>(&self, py: Python<'py>) -> PyResult<Option<(usize, Option<Bound<'py, PyAny>>)>> {
        let Some((shard, data)) = self.outbox.parcels().pop_front() else { return Ok(None) };
        Ok(Some((shard, data.map(|data| bytes(py, &data)).transpose()?)))
    }

    /// Returns the package's lock, or raises if the exit has stopped a thread that holds it or the engine.
    fn _live_lock<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        if slf.get().engine.is_stranded() { Err(stranded()) } else { live_lock(slf.getattr("_lock")?) }
    }

    fn _is_inherited(&self) -> bool {
        self.engine.is_inherited()
    }
}
