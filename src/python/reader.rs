//! The native half of every reader: `__next__`, skipping and positions.

use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use super::PATIENCE;
use super::errors::damage_fields;
use super::guard::Guarded;
use super::inputs::{OptionsArg, ShardArg, fetch, shards};
use crate::read::{Pipeline, Poll, Request, Shape};
use crate::{Cursor, Damage, Position};

/// Slots as (file, record, offset), the turn, the next file, and the errors skipped.
type CursorFields = (Vec<(usize, u64, u64)>, usize, usize, u64);

/// The package's subclass provides `_supplier`, `_note_damage` and `_release`.
#[pyclass(frozen, subclass, module = "tfrecord_rs._native")]
pub(super) struct Reader(Guarded<State>);

#[derive(Default)]
struct State {
    /// `None` at the end and once closed, when no thread or buffer is left.
    pipeline: Option<Box<Pipeline<()>>>,
    /// Where the reader stood when its pipeline went.
    last_cursor: Option<Cursor>,
    is_closed: bool,
    /// The thread that has gone to Python for bytes.
    fetcher: Option<ThreadId>,
}

/// What to do next, once the lock is let go.
enum Turn<R> {
    Give(R),
    Again,
    Report(Damage),
    Fetch(Request),
    AwaitFetcher,
    End,
}

impl State {
    fn stop(&mut self) {
        if let Some(pipeline) = self.pipeline.take() {
            self.last_cursor = Some(pipeline.cursor());
        }
    }

    fn turn<R>(
        &mut self,
        py: Python<'_>,
        take: &mut impl FnMut(&mut Pipeline<()>) -> Option<R>,
    ) -> crate::Result<Turn<R>> {
        let Some(pipeline) = &mut self.pipeline else { return Ok(Turn::End) };
        if let Some((_, damage)) = pipeline.damage.pop_front() {
            return Ok(Turn::Report(damage));
        }
        if let Some(value) = take(pipeline) {
            return Ok(Turn::Give(value));
        }
        // Getting the GIL back can take milliseconds, so keep it if the next job is ready.
        let poll = match pipeline.poll(Duration::ZERO) {
            Poll::Pending if pipeline.damage.is_empty() => py.detach(|| pipeline.poll(PATIENCE)),
            poll => poll,
        };
        Ok(match poll {
            Poll::Ready | Poll::Pending => Turn::Again,
            Poll::Failed(_, damage) => return Err(damage.error),
            Poll::Hungry(_) if self.fetcher.is_some() => Turn::AwaitFetcher,
            Poll::Hungry(request) => {
                self.fetcher = Some(thread::current().id());
                Turn::Fetch(request)
            }
            Poll::End => {
                self.stop();
                Turn::End
            }
        })
    }
}

impl Reader {
    /// Drives the pipeline until `take` gets something from it, or to the end.
    ///
    /// Signals are handled only while nothing has been taken, so an interrupt loses no record.
    fn drive<R>(
        slf: &Bound<'_, Self>,
        mut take: impl FnMut(&mut Pipeline<()>) -> Option<R>,
    ) -> PyResult<Option<R>> {
        let (py, guarded) = (slf.py(), &slf.get().0);
        loop {
            let mut state = guarded.lock(py)?;
            if state.is_closed {
                return Err(PyValueError::new_err("the reader is closed"));
            }
            if state.fetcher.is_some_and(|fetcher| fetcher == thread::current().id()) {
                return Err(PyRuntimeError::new_err("the reader was used from inside its own source's read"));
            }
            let turn = state.turn(py, &mut take);
            drop(state);
            match turn {
                Ok(Turn::Give(value)) => return Ok(Some(value)),
                Ok(Turn::Again) => {}
                Ok(Turn::Report(damage)) => {
                    drop(slf.call_method1("_note_damage", damage_fields(py, &damage)?)?)
                }
                Ok(Turn::Fetch(request)) => {
                    let fetched = slf.getattr("_supplier").and_then(|supplier| fetch(&supplier, request));
                    let mut state = guarded.lock(py)?;
                    // A loaded state has replaced the pipeline that asked, if the mark is gone.
                    let is_wanted =
                        state.fetcher.take_if(|fetcher| *fetcher == thread::current().id()).is_some();
                    if let (Some(pipeline), bytes, true) = (&state.pipeline, fetched?, is_wanted) {
                        pipeline.supply(request.shard, bytes);
                    }
                }
                Ok(Turn::AwaitFetcher) => py.detach(|| thread::sleep(Duration::from_millis(1))),
                Ok(Turn::End) => return slf.call_method0("_release").map(|_| None),
                Err(error) => {
                    // Damage that was skipped just before the error is listed before it is raised.
                    while let Some((_, damage)) = Self::pop_damage(slf)? {
                        slf.call_method1("_note_damage", damage_fields(py, &damage)?)?;
                    }
                    return Err(error.into());
                }
            }
            py.check_signals()?;
        }
    }

    fn pop_damage(slf: &Bound<'_, Self>) -> PyResult<Option<(usize, Damage)>> {
        Ok(slf.get().0.lock(slf.py())?.pipeline.as_mut().and_then(|pipeline| pipeline.damage.pop_front()))
    }
}

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(Guarded::new(State::default()))
    }

    /// Starts over, from a cursor if there is one.
    fn _start(
        &self,
        py: Python<'_>,
        files: Vec<ShardArg>,
        options: OptionsArg,
        cursor: Option<CursorFields>,
    ) -> PyResult<()> {
        let cursor = cursor.map(|(slots, turn, next_file, errors)| {
            let slots = slots.into_iter().map(|(file, record, offset)| (file, Position { record, offset }));
            Cursor::new(slots.collect(), turn, next_file, errors)
        });
        let pipeline = Pipeline::new(shards(files), &options.convert()?, Shape::RAW, cursor)?;
        *self.0.lock(py)? = State { pipeline: Some(Box::new(pipeline)), ..State::default() };
        Ok(())
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = slf.py();
        let take = |pipeline: &mut Pipeline<()>| Some(PyBytes::new(py, pipeline.pop_record()?).into_any());
        if let Some(pipeline) = &mut slf.get().0.lock(py)?.pipeline
            && pipeline.damage.is_empty()
            && let Some(record) = take(pipeline)
        {
            return Ok(Some(record));
        }
        Self::drive(slf, take)
    }

    fn _skip(slf: &Bound<'_, Self>, mut count: usize) -> PyResult<()> {
        Self::drive(slf, |pipeline| {
            count -= pipeline.consume(count);
            (count == 0).then_some(())
        })
        .map(drop)
    }

    fn _cursor(&self, py: Python<'_>) -> PyResult<Option<CursorFields>> {
        let state = self.0.lock(py)?;
        let cursor =
            state.pipeline.as_ref().map(|pipeline| pipeline.cursor()).or_else(|| state.last_cursor.clone());
        Ok(cursor.map(|Cursor { slots, turn, next_file, errors }| {
            (
                slots.into_iter().map(|(file, at)| (file, at.record, at.offset)).collect(),
                turn,
                next_file,
                errors,
            )
        }))
    }

    /// Stops the threads. Returns `False`, having done nothing, in a forked child.
    fn _close(&self, py: Python<'_>) -> PyResult<bool> {
        if self.0.is_inherited() {
            return Ok(false);
        }
        let mut state = self.0.lock(py)?;
        state.is_closed = true;
        state.stop();
        Ok(true)
    }
}
