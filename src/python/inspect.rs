//! What the command shows of records that come with no description.

use imagesize::ImageType;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::delivery::stretch;
use super::values::bytes;
use crate::example::survey::survey;
use crate::example::untyped::Untyped;
use crate::proto::{self, FieldValue};

type Field<'py> = (u64, Bound<'py, PyAny>);

/// Returns what the Examples among `records` hold under each key.
#[pyfunction]
pub(super) fn survey_records(py: Python<'_>, mut records: Vec<PyBackedBytes>) -> PyResult<Bound<'_, PyAny>> {
    records
        .retain(|record| Untyped::decode([&**record]).map_or_else(|(_, error)| error.may_pass(), |_| true));
    let examples = Untyped::decode(records.iter().map(|record| &**record)).map_err(|(_, error)| error)?;
    stretch(py, records.len(), records.iter().map(|record| record.len()).sum(), survey(&examples)?)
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
