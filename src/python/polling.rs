//! Waits on a pipeline from Python: without the GIL, with an eye on Ctrl-C, and fetching what it asks for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::errors::carry;
use super::waiting;
use crate::read::{Collector, Pipeline, Poll, Request, Supply, sweep};

/// The longest that a wait goes without looking for Ctrl-C.
pub(super) const PATIENCE: Duration = Duration::from_millis(30);

/// For long work without the GIL to call often. It fails with whatever a signal handler raises.
pub(super) fn signal_watch() -> impl FnMut() -> crate::Result<()> {
    let mut since = None;
    move || {
        if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            Python::attach(|py| py.check_signals()).map_err(carry)?;
            since = None;
        }
        Ok(())
    }
}

/// Sweeps to the end. Now and then, and at the end, `report` gets the collector and the stored bytes read.
pub(super) fn run_to_end<T: Send, C: Collector<T>>(
    pipeline: &mut Pipeline<T>,
    collector: &mut C,
    supplier: &Bound<'_, PyAny>,
    mut report: impl FnMut(&mut C, u64) -> PyResult<()>,
) -> PyResult<()> {
    loop {
        let poll = supplier.py().detach(|| sweep(pipeline, collector, PATIENCE))?;
        report(collector, pipeline.progress())?;
        match poll {
            Poll::End => return Ok(()),
            Poll::Hungry(request) => pipeline.supply(request.lane, fetch(supplier, &request)?),
            _ => {}
        }
        supplier.py().check_signals()?;
    }
}

/// Asks the package's supplier for bytes, on the caller's thread.
///
/// An exception is the lane's failure. An interrupt is not: the request is made again next time.
pub(super) fn fetch(supplier: &Bound<'_, PyAny>, request: &Request) -> PyResult<std::io::Result<Supply>> {
    let bounds =
        |(lane, shard, stored): &(usize, usize, Range<u64>)| (*lane, (*shard, stored.start, stored.end));
    let parts: Option<BTreeMap<_, _>> =
        request.parts.as_ref().map(|parts| parts.iter().map(bounds).collect());
    let answer =
        waiting::call(&supplier.getattr("read")?, (request.lane, request.offset, &request.active, parts));
    match answer.and_then(|pieces| pieces.extract::<Vec<PyBackedBytes>>()) {
        Ok(pieces) => Ok(Ok(Supply::new(pieces))),
        Err(error) if error.is_instance_of::<PyException>(supplier.py()) => Ok(Err(carry(error))),
        Err(interrupt) => Err(interrupt),
    }
}
