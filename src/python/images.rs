//! Decoding one picture that is in memory.

use pyo3::prelude::*;

use super::values::{as_bytes, moved};
use crate::image::{ImageSpec, render_alone};

#[pyfunction]
pub(super) fn decode_image<'py>(
    py: Python<'py>,
    data: &Bound<'py, PyAny>,
    spec: ImageSpec,
    seed: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let data = as_bytes(data)?;
    let data = data.as_bytes();
    let (shape, pixels) =
        py.detach(|| render_alone(&spec, data, seed)).map_err(|failure| failure.into_error(""))?;
    moved(py, spec.dtype(), &shape, pixels.into())
}
