//! Framing in memory.

use pyo3::prelude::*;

use super::values::{as_bytes, bytes, list};
use crate::codec::{Detected, detect};
use crate::error::Printable;
use crate::{Codec, MaskedCrc, ReadOptions, frame, memory};

/// Shorter work is not worth letting go of the GIL for.
const DETACH_FROM: usize = 1 << 20;

#[pyfunction]
pub(super) fn masked_crc32c(py: Python<'_>, data: &Bound<'_, PyAny>) -> PyResult<u32> {
    let data = as_bytes(data)?;
    let data = data.as_bytes();
    Ok(if data.len() < DETACH_FROM { MaskedCrc::of(data) } else { py.detach(|| MaskedCrc::of(data)) }.get())
}

#[pyfunction]
pub(super) fn encode_record<'py>(payload: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let payload = as_bytes(payload)?;
    let mut record = memory::with_capacity(payload.as_bytes().len() + frame::OVERHEAD)?;
    frame::put_record(&mut record, payload.as_bytes());
    bytes(payload.py(), &record)
}

#[pyfunction]
pub(super) fn decode_records<'py>(
    py: Python<'py>,
    buffer: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let buffer = as_bytes(buffer)?;
    let buffer = buffer.as_bytes();
    let options = ReadOptions::new().compression(Some(Codec::None)).max_record_size(u64::MAX);
    let mut reader = crate::Reader::with_options(
        buffer,
        &options.buffer_size(buffer.len().clamp(1, 256 << 10).try_into().ok()),
    );
    list(py, std::iter::from_fn(|| reader.next_record().transpose().map(|record| bytes(py, record?))))
}

/// The codec of a file that begins with `head`, or `None` if it does not begin as a TFRecord file.
#[pyfunction]
pub(super) fn detect_codec(head: &[u8]) -> Option<&'static str> {
    match detect(head, true, None) {
        Detected::Codec(codec) if !head.is_empty() => Some(codec.name()),
        _ => None,
    }
}

/// Returns `text` with everything escaped that could steer a terminal.
#[pyfunction]
pub(super) fn printable(text: &Bound<'_, pyo3::types::PyString>) -> PyResult<String> {
    // A character is copied a few times, and may become an escape of ten bytes.
    memory::probe(text.len()?.saturating_mul(32))?;
    Ok(Printable(&text.to_string_lossy()).to_string())
}

/// A codec's own name, for any spelling that is accepted.
#[pyfunction]
pub(super) fn codec_name(name: &str) -> PyResult<&'static str> {
    Ok(name.parse::<crate::Codec>()?.name())
}
