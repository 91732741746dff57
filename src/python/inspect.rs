//! What the command shows of records that come with no description.

use imagesize::ImageType;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::values::bytes;
use crate::example::json_lines;
use crate::proto::{self, FieldValue};

type Field<'py> = (u64, Bound<'py, PyAny>);

#[pyclass(module = "tfrecord_rs._native")]
pub(super) struct JsonLines(json_lines::JsonLines);

#[pymethods]
impl JsonLines {
    #[new]
    fn new() -> Self {
        Self(json_lines::JsonLines::default())
    }

    fn encode<'py>(&mut self, py: Python<'py>, records: Vec<PyBackedBytes>) -> PyResult<Bound<'py, PyAny>> {
        let mut out = String::new();
        py.detach(|| records.iter().try_for_each(|record| self.0.put_line(&mut out, record)))?;
        bytes(py, out.as_bytes())
    }
}

/// Returns an image file's format, width and height.
#[pyfunction]
pub(super) fn image_info(data: &[u8]) -> Option<(&'static str, usize, usize)> {
    let format = match imagesize::image_type(data).ok()? {
        // Two letters alone would take some text for a bitmap, so its stated size must be right too.
        ImageType::Bmp if data.get(2..6) == Some(&data.len().to_le_bytes()[..4]) => "BMP",
        ImageType::Gif => "GIF",
        ImageType::Jpeg => "JPEG",
        ImageType::Png => "PNG",
        ImageType::Tiff => "TIFF",
        ImageType::Webp => "WebP",
        _ => return None,
    };
    imagesize::blob_size(data).ok().map(|size| (format, size.width, size.height))
}

/// Returns the first `most` fields of a protobuf message by number, or `None` if it is not one.
/// Fixed-width ones are taken for floats.
#[pyfunction]
pub(super) fn message_fields<'py>(
    py: Python<'py>,
    mut message: &[u8],
    most: usize,
) -> PyResult<Option<Vec<Field<'py>>>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let (number, value) = match proto::field(&mut message) {
            Ok((_, FieldValue::Group)) | Err(_) => return Ok(None),
            Ok(_) if fields.len() == most => continue,
            Ok((number, FieldValue::Varint(int))) => (number, int.cast_signed().into_bound_py_any(py)),
            Ok((number, FieldValue::Fixed32(bits))) => {
                (number, f32::from_le_bytes(*bits).into_bound_py_any(py))
            }
            Ok((number, FieldValue::Fixed64(bits))) => {
                (number, f64::from_le_bytes(*bits).into_bound_py_any(py))
            }
            Ok((number, FieldValue::Bytes(content))) => (number, bytes(py, content)),
        };
        fields.push((number, value?));
    }
    Ok(Some(fields))
}
