//! Lets a benchmark run any call of the package on virtual cores.

use pyo3::prelude::*;

use crate::pool::simulated::{self, Times};

/// Returns the result, and the virtual seconds in all, on the caller's thread, under the lock and in tasks.
#[pyfunction]
pub(super) fn simulate<'py>(work: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyAny>, [f64; 4])> {
    let (value, Times { elapsed, caller, lock, tasks }) = simulated::simulate(None, || work.call0());
    Ok((value?, [elapsed, caller, lock, tasks].map(|time| time.as_secs_f64())))
}
