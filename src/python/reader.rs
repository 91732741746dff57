//! The native half of every reader: `__next__`, skipping and positions.

use std::path::PathBuf;
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::catalog::{Catalog, Schedule, Selection};
use super::delivery::Delivery;
use super::errors::damage_fields;
use super::guard::{Guarded, is_exiting, stranded};
use super::inputs::with_indexes;
use super::polling::{PATIENCE, fetch};
use super::values::{blank, bytes};
use crate::error::{Damage, Error};
use crate::position::Position;
use crate::read::{Cursor, Decoded, JobSpec, Keep, Pipeline, Poll, ReadOptions, Request, Shard};
use crate::shuffle::Epoch;
use crate::sys::keep_freed_memory;

/// Slots as (file, record, offset), the turn, the next file, and the errors skipped.
type CursorFields = (Vec<(usize, u64, u64)>, usize, usize, u64);

/// The package's subclass provides `_supplier`, `_note_damage` and `_release`.
#[pyclass(frozen, subclass, module = "tfrecord_rs._native")]
pub(super) struct Reader(Guarded<ReaderState>);

#[derive(Default)]
struct ReaderState {
    /// `None` at the end and once closed, when no thread or buffer is left.
    pipeline: Option<Box<Pipeline<Decoded>>>,
    /// `None` if records are delivered as they are.
    delivery: Option<Py<Delivery>>,
    /// Where the reader stood when its pipeline went.
    last_cursor: Option<Cursor>,
    /// An error that waits for the damage before it to be reported.
    error: Option<Error>,
    is_closed: bool,
    /// The thread that has let go of the lock to run Python code, and will come back to finish its action.
    away: Option<ThreadId>,
}

/// What a call is after.
enum Goal<'a> {
    Next,
    Skip(&'a mut usize),
    Peek(&'a Py<Delivery>),
}

/// What to do next, once the lock is let go.
enum Action<'py> {
    Give(Bound<'py, PyAny>),
    /// A decoded job, the row of it, and how many records that delivers.
    Convert(Py<Delivery>, Decoded, usize, usize),
    Fetch(Request),
    Report(Damage),
    Raise(PyResult<Error>),
    Again,
    Yield,
    End,
}

impl ReaderState {
    fn new(pipeline: Pipeline<Decoded>, delivery: Option<Py<Delivery>>) -> Self {
        Self { pipeline: Some(Box::new(pipeline)), delivery, ..Self::default() }
    }

    fn stop(&mut self) {
        if let Some(pipeline) = self.pipeline.take() {
            self.last_cursor = pipeline.cursor();
        }
    }

    fn next_action<'py>(&mut self, py: Python<'py>, goal: &mut Goal<'_>) -> Action<'py> {
        match self.away {
            _ if self.is_closed => return Action::Raise(Err(PyValueError::new_err("the reader is closed"))),
            Some(away) if away == thread::current().id() => {
                return Action::Raise(Err(PyRuntimeError::new_err(
                    "the reader was advanced from inside its own call",
                )));
            }
            Some(_) if is_exiting() => return Action::Raise(Err(stranded())),
            Some(_) => return Action::Yield,
            None => {}
        }
        let Some(pipeline) = &mut self.pipeline else { return Action::End };
        if let Some((_, damage)) = pipeline.damage.pop_front() {
            return Action::Report(damage);
        }
        if let Some(error) = self.error.take() {
            return Action::Raise(Ok(error));
        }
        let delivery = match goal {
            Goal::Next => self.delivery.as_ref(),
            Goal::Skip(_) => None,
            Goal::Peek(delivery) => Some(*delivery),
        };
        pipeline.set_spec(delivery.map_or(&JobSpec::RAW, |delivery| &delivery.get().spec));
        let action = take(py, pipeline, goal, delivery).unwrap_or_else(|| {
            // Getting the GIL back can take milliseconds, so keep it if the next job is ready.
            let poll = match pipeline.poll(Duration::ZERO) {
                Poll::Pending if pipeline.damage.is_empty() => py.detach(|| pipeline.poll(PATIENCE)),
                poll => poll,
            };
            match poll {
                Poll::Ready | Poll::Pending => {}
                Poll::Failed(_, damage) if !pipeline.damage.is_empty() => self.error = Some(damage.error),
                Poll::Failed(_, Damage { error, .. }) | Poll::Aborted(error) => {
                    return Action::Raise(Ok(error));
                }
                Poll::Hungry(request) => return Action::Fetch(request),
                Poll::Homeless(values) => {
                    keep_freed_memory(values.bytes());
                    pipeline.house(values, |len| blank(py, len));
                }
                Poll::End => return Action::End,
            }
            Action::Again
        });
        match action {
            Action::Convert(..) | Action::Fetch(_) => self.away = Some(thread::current().id()),
            Action::End => self.stop(),
            _ => {}
        }
        action
    }

    /// Ends the current thread's absence. `None` if the reader was closed or restarted meanwhile.
    fn come_back(&mut self) -> Option<&mut Pipeline<Decoded>> {
        self.away.take_if(|away| *away == thread::current().id())?;
        self.pipeline.as_deref_mut()
    }
}

/// Takes what the goal needs from the current job, if it has any.
fn take<'py>(
    py: Python<'py>,
    pipeline: &mut Pipeline<Decoded>,
    goal: &mut Goal<'_>,
    delivery: Option<&Py<Delivery>>,
) -> Option<Action<'py>> {
    if let Goal::Skip(left) = goal {
        **left -= pipeline.consume(**left);
        return (**left == 0).then(|| Action::Give(py.None().into_bound(py)));
    }
    let Some(delivery) = delivery else {
        return Some(
            bytes(py, pipeline.pop_record()?).map_or_else(|error| Action::Raise(Err(error)), Action::Give),
        );
    };
    let (decoded, records) = match pipeline.output.as_ref()?.share() {
        Some(decoded) => (decoded, 1),
        None => (pipeline.output.take()?, usize::MAX),
    };
    Some(Action::Convert(delivery.clone_ref(py), decoded, pipeline.consumed, records))
}

impl Reader {
    /// Acts until the goal is reached, or to the end.
    ///
    /// Records count as delivered only once no more Python code can run, so an interrupt loses none.
    fn drive<'py>(slf: &Bound<'py, Self>, mut goal: Goal<'_>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, guarded) = (slf.py(), &slf.get().0);
        loop {
            let action = guarded.lock(py)?.next_action(py, &mut goal);
            match action {
                Action::Give(value) => return Ok(Some(value)),
                Action::Convert(delivery, decoded, row, records) => {
                    let value = delivery.get().convert(py, decoded, row).and_then(|value| {
                        // A signal that came during a long conversion would strike before the caller has the value.
                        if records > 1 { py.check_signals().map(|()| value) } else { Ok(value) }
                    });
                    match guarded.lock(py)?.come_back() {
                        Some(pipeline) if value.is_ok() && matches!(goal, Goal::Next) => {
                            pipeline.consume(records);
                        }
                        Some(pipeline) => pipeline.redo(),
                        None if value.is_ok() => continue,
                        None => {}
                    }
                    return value.map(Some);
                }
                Action::Fetch(request) => {
                    let fetched = slf.getattr("_supplier").and_then(|supplier| fetch(&supplier, &request));
                    if let (Some(pipeline), bytes) = (guarded.lock(py)?.come_back(), fetched?) {
                        pipeline.supply(request.lane, bytes);
                    }
                }
                Action::Report(damage) => {
                    drop(slf.call_method1("_note_damage", (damage_fields(py, &damage)?,))?)
                }
                Action::Raise(error) => return Err(error?.into()),
                Action::Again => {}
                Action::Yield => py.detach(|| thread::sleep(Duration::from_micros(200))),
                Action::End => return slf.call_method0("_release").map(|_| None),
            }
            py.check_signals()?;
        }
    }
}

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(Guarded::new(ReaderState::default()))
    }

    /// Starts over, from a cursor if there is one.
    fn _start(
        &self,
        py: Python<'_>,
        files: Vec<Shard>,
        indexes: Vec<Option<PathBuf>>,
        options: ReadOptions,
        cursor: Option<CursorFields>,
    ) -> PyResult<()> {
        let cursor = cursor.map(|(slots, turn, next_file, errors)| {
            let slots = slots.into_iter().map(|(file, record, offset)| (file, Position { record, offset }));
            Cursor { slots: slots.collect(), turn, next_file, errors }
        });
        let pipeline = Pipeline::streaming(
            with_indexes(files, indexes),
            &options,
            Keep::Payloads,
            JobSpec::RAW,
            cursor,
        )?;
        let mut state = self.0.lock(py)?;
        *state = ReaderState::new(pipeline, state.delivery.take());
        Ok(())
    }

    /// Starts on a selection, and returns which batches it gives.
    fn _gather(
        &self,
        py: Python<'_>,
        catalog: &Catalog,
        selection: &Selection,
        epoch: Option<Epoch>,
        options: ReadOptions,
        delivery: Py<Delivery>,
    ) -> PyResult<Schedule> {
        let takes_long = epoch.is_some();
        let start = || catalog.pipeline(selection, epoch, &options, delivery.get());
        let (pipeline, schedule) = if takes_long { py.detach(start) } else { start() }?;
        *self.0.lock(py)? = ReaderState::new(pipeline, Some(delivery));
        Ok(schedule)
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(mut state) = slf.get().0.try_lock(slf.py())
            && let ReaderState { pipeline: Some(pipeline), delivery: None, away: None, .. } = &mut *state
            && pipeline.damage.is_empty()
            && let Some(record) = pipeline.pop_record()
        {
            return bytes(slf.py(), record).map(Some);
        }
        Self::drive(slf, Goal::Next)
    }

    fn _skip(slf: &Bound<'_, Self>, mut count: usize) -> PyResult<()> {
        Self::drive(slf, Goal::Skip(&mut count)).map(drop)
    }

    fn _cursor(&self, py: Python<'_>) -> PyResult<Option<CursorFields>> {
        let state = self.0.lock(py)?;
        let cursor =
            state.pipeline.as_deref().and_then(Pipeline::cursor).or_else(|| state.last_cursor.clone());
        Ok(cursor.map(|Cursor { slots, turn, next_file, errors }| {
            (
                slots.into_iter().map(|(file, at)| (file, at.record, at.offset)).collect(),
                turn,
                next_file,
                errors,
            )
        }))
    }

    /// Stops the threads. Returns `False`, having done nothing, in a forked child or if the exit has left it stranded.
    fn _close(&self, py: Python<'_>) -> PyResult<bool> {
        if self.0.is_inherited() || self.0.is_stranded() {
            return Ok(false);
        }
        let mut state = self.0.lock(py)?;
        state.is_closed = true;
        state.stop();
        Ok(true)
    }
}

/// Says what a reader is to deliver instead of bytes, before it has delivered anything.
#[pyfunction]
pub(super) fn deliver_as(py: Python<'_>, reader: &Reader, delivery: Py<Delivery>) -> PyResult<()> {
    reader.0.lock(py).map(|mut state| state.delivery = Some(delivery))
}

/// The next item of another delivery. Its records stay undelivered.
#[pyfunction]
pub(super) fn peek<'py>(
    reader: &Bound<'py, Reader>,
    delivery: Py<Delivery>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    Reader::drive(reader, Goal::Peek(&delivery))
}

/// The stored bytes that a reader has fetched so far, or zero at its end.
#[pyfunction]
pub(super) fn bytes_fetched(py: Python<'_>, reader: &Reader) -> PyResult<u64> {
    Ok(reader.0.lock(py)?.pipeline.as_ref().map_or(0, |pipeline| pipeline.progress()))
}
