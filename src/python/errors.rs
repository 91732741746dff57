//! The one place where errors become exceptions.
//!
//! The classes are defined in Python, because under the stable ABI a native class cannot extend
//! `Exception`.

use std::io;
use std::path::Path;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::error::{Damage, Error, ErrorKind, Problem};
use crate::memory::NoMemory;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        Python::attach(|py| exception(py, &error).map_or_else(|failure| failure, PyErr::from_value))
    }
}

impl From<NoMemory> for PyErr {
    #[cold]
    fn from(shortage: NoMemory) -> Self {
        Error::from(shortage).into()
    }
}

/// The arguments of the package's `Damage`.
pub(super) fn damage_fields<'py>(
    py: Python<'py>,
    damage: &Damage,
) -> PyResult<(Bound<'py, PyAny>, Option<u64>, bool)> {
    Ok((exception(py, &damage.error)?, damage.length, damage.guessed))
}

/// Warns that float32 rounds large numbers of a feature. It raises if warnings are errors.
pub(super) fn warn_of_rounding(py: Python<'_>, feature: &str) -> PyResult<()> {
    py.import("tfrecord_rs._errors")?.call_method1("warn_of_rounding", (feature,)).map(drop)
}

fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let name = match error.kind() {
        ErrorKind::Io(cause) => return os_error(py, error, cause),
        ErrorKind::ChecksumMismatch { .. } => "ChecksumMismatch",
        ErrorKind::UnexpectedEof(_) => "UnexpectedEof",
        ErrorKind::Decompression(_) => "DecompressionError",
        ErrorKind::NotTfRecord(_) => "NotTFRecord",
        ErrorKind::InvalidIndex(_) => "InvalidIndex",
        ErrorKind::RecordTooLarge { .. } => "RecordTooLarge",
        ErrorKind::OutOfMemory(_) => "OutOfMemory",
        ErrorKind::ExampleDecode { .. } => "ExampleDecodeError",
        ErrorKind::ExampleEncode { .. } => "ExampleEncodeError",
        ErrorKind::Conversion { .. } => "ConversionError",
        ErrorKind::InvalidArguments(_) => "InvalidArgumentsError",
    };
    let exception = py.import("tfrecord_rs._errors")?.getattr(name)?.call1((error.to_string(),))?;
    exception.setattr("path", error.path().map(Path::as_os_str))?;
    exception.setattr("record", error.record())?;
    exception.setattr("offset", error.offset())?;
    exception.setattr("reason", error.kind().reason())?;
    exception.setattr("hint", error.hint())?;
    error.kind().feature().map_or(Ok(()), |feature| exception.setattr("feature", feature))?;
    match error.kind() {
        ErrorKind::ChecksumMismatch { part, expected, found } => {
            exception.setattr("part", part.to_string())?;
            exception.setattr("expected", expected.get())?;
            exception.setattr("found", found.get())?;
        }
        ErrorKind::RecordTooLarge { length, limit } => {
            exception.setattr("length", length)?;
            exception.setattr("limit", limit)?;
        }
        _ if error.offers_rounding() => exception.setattr("_offers_rounding", true)?,
        _ => {}
    }
    Ok(exception)
}

/// The reason and hint of one of the package's exceptions, or the message of any other.
pub(super) fn problem_of(exception: &Bound<'_, PyAny>) -> Problem {
    let fields = || {
        (exception.getattr("reason").ok()?.extract().ok()).zip(exception.getattr("hint").ok()?.extract().ok())
    };
    let (reason, hint) = fields().unwrap_or_else(|| (exception.to_string(), None));
    Problem { reason, hint, offers_rounding: false }
}

fn os_error<'py>(py: Python<'py>, error: &Error, cause: &io::Error) -> PyResult<Bound<'py, PyAny>> {
    if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Carried>()) {
        return Ok(own.0.value(py).clone().into_any());
    }
    let path = error.path().map(Path::as_os_str);
    let class = py.get_type::<PyOSError>();
    match cause.raw_os_error() {
        // Windows has codes of its own, from which `OSError` derives the errno.
        Some(code) if cfg!(windows) => class.call1((0, cause.to_string(), path, code)),
        Some(code) => class.call1((code, py.import("os")?.call_method1("strerror", (code,))?, path)),
        None => class.call1((py.import("errno")?.getattr("EIO")?, cause.to_string(), path)),
    }
}

/// A file object's own exception, on its way through the pipeline to come out behind the intact
/// records. Dropping it on a worker is safe: PyO3 defers the release and takes no lock of Python's.
#[derive(Debug)]
struct Carried(PyErr);

impl std::error::Error for Carried {}

impl std::fmt::Display for Carried {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the source raised an exception")
    }
}

pub(super) fn carry(exception: PyErr) -> io::Error {
    io::Error::other(Carried(exception))
}
