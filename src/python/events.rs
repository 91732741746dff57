//! Events: one at a time as plain values, and all scalars at once through the pipeline.

use std::collections::HashSet;
use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::errors::damage_fields;
use super::polling::run_to_end;
use super::values::{bytes, copied, list, objects, text};
use crate::event::scalars::ScalarColumns;
use crate::event::{
    Audio, Data, Event, EventWriter, FILE_VERSION, Histogram, Image, Plugin, Tensor, TensorValues, Value,
    What,
};
use crate::example::filling::Filling;
use crate::memory;
use crate::read::{Keep, Pipeline, ReadOptions, ScalarLog, Shard};

/// Returns the tags' names, and columns of run, tag, step, time and value. `runs` has each file's.
///
/// `judge` gets each fault as its file, whether it was skipped, and the fields of a `Damage`, and may raise.
#[pyfunction]
pub(super) fn read_scalars<'py>(
    files: Vec<Shard>,
    runs: Vec<u32>,
    tags: Option<HashSet<String>>,
    options: ReadOptions,
    supplier: &Bound<'py, PyAny>,
    judge: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = supplier.py();
    let mut pipeline = Pipeline::streaming(files, &options, Keep::Payloads, ScalarLog::job_spec(tags), None)?;
    let mut log = ScalarLog { run_of_file: runs, ..ScalarLog::default() };
    run_to_end(&mut pipeline, &mut log, supplier, |log, _| {
        log.faults.drain(..).try_for_each(|(file, was_skipped, damage)| {
            judge.call1((file, was_skipped, damage_fields(py, &damage)?)).map(drop)
        })
    })?;
    let ScalarColumns { tag_names, runs, tags, steps, wall_times, values, .. } = log.columns;
    let (runs, tags, steps) =
        (PyArray1::from_vec(py, runs), PyArray1::from_vec(py, tags), PyArray1::from_vec(py, steps));
    let tag_names = list(py, tag_names.names.iter().map(|name| text(py, name)))?;
    (tag_names, runs, tags, steps, PyArray1::from_vec(py, wall_times), PyArray1::from_vec(py, values))
        .into_bound_py_any(py)
}

/// Returns an event's time, its step, and each value's tag, plugin, form and content.
#[pyfunction]
pub(super) fn decode_event<'py>(py: Python<'py>, record: &[u8]) -> PyResult<(f64, i64, Bound<'py, PyAny>)> {
    let (event, mut filling) = (Event::decode(record)?, Filling::default());
    let value_fields = |Value { tag, plugin, data }: Value<'_>| {
        let (form, content) = data_fields(py, data, &mut filling)?;
        Ok((
            text(py, tag)?,
            plugin.map(|plugin| text(py, plugin.name)).transpose()?,
            text(py, form)?,
            content,
        ))
    };
    let values = match event.what {
        What::Summary(values) if !values.is_empty() => list(py, values.into_iter().map(value_fields))?,
        What::FileVersion(version) => {
            list(py, [Ok((py.None(), py.None(), "file_version", text(py, version)?))])?
        }
        _ => list(py, [Ok((py.None(), py.None(), "other", py.None()))])?,
    };
    Ok((event.wall_time, event.step, values))
}

fn data_fields<'py>(
    py: Python<'py>,
    data: Data<'_>,
    filling: &mut Filling,
) -> PyResult<(&'static str, Bound<'py, PyAny>)> {
    let other = || ("other", py.None().into_bound(py));
    Ok(match data {
        Data::Nothing => other(),
        Data::Scalar(value) => ("scalar", value.into_bound_py_any(py)?),
        Data::Histogram(Histogram { min, max, sum, sum_squares, limits, counts, .. }) => {
            let (limits, counts) = (PyArray1::from_vec(py, limits), PyArray1::from_vec(py, counts));
            ("histogram", (min, max, sum, sum_squares, limits, counts).into_bound_py_any(py)?)
        }
        Data::Image(image) => {
            ("image", (image.width, image.height, bytes(py, &image.encoded)?).into_bound_py_any(py)?)
        }
        Data::Audio(audio) => {
            ("audio", (bytes(py, audio.encoded)?, text(py, audio.content_type)?).into_bound_py_any(py)?)
        }
        Data::Tensor(tensor) => match tensor.values(filling)? {
            None => other(),
            Some(TensorValues::Numbers(dtype, numbers)) => {
                ("tensor", copied(py, dtype, &tensor.shape()?, numbers.bytes())?)
            }
            Some(TensorValues::Strings(strings)) => (
                "tensor",
                objects(py, &tensor.shape()?, strings.into_iter().map(|string| bytes(py, string)))?,
            ),
        },
    })
}

/// A value, as the package hands it over once it has checked it.
#[derive(FromPyObject)]
pub(super) enum DataArg {
    Scalar(f32),
    /// A shape, and strings.
    Strings(Vec<usize>, Vec<PyBackedBytes>),
    /// A dtype, a shape, and the numbers' bytes.
    Numbers(String, Vec<usize>, PyBackedBytes),
    /// Height, width, channels, and a PNG.
    Image(u32, u32, u32, PyBackedBytes),
    /// Sample rate, channels, frames, a file and its media type.
    Audio(f32, u64, u64, PyBackedBytes, String),
    /// In the order of the fields.
    Histogram(f64, f64, f64, f64, f64, Vec<f64>, Vec<f64>),
}

#[pyfunction]
pub(super) fn encode_event<'py>(
    py: Python<'py>,
    wall_time: f64,
    step: i64,
    tag: &str,
    plugin: Option<&str>,
    data: DataArg,
) -> PyResult<Bound<'py, PyAny>> {
    let data = match &data {
        DataArg::Scalar(value) => Data::Scalar(*value),
        DataArg::Strings(shape, strings) => Data::Tensor(Tensor::from_strings(shape, strings)?),
        DataArg::Numbers(dtype, shape, content) => {
            Data::Tensor(Tensor::from_content(dtype.parse()?, shape, content)?)
        }
        &DataArg::Image(height, width, colorspace, ref file) => {
            Data::Image(Image { height, width, colorspace, encoded: file[..].into() })
        }
        &DataArg::Audio(sample_rate, channels, frames, ref encoded, ref content_type) => {
            Data::Audio(Audio { sample_rate, channels, frames, encoded, content_type })
        }
        &DataArg::Histogram(min, max, count, sum, sum_squares, ref limits, ref counts) => {
            Data::Histogram(Histogram {
                min,
                max,
                count,
                sum,
                sum_squares,
                limits: limits.clone(),
                counts: counts.clone(),
            })
        }
    };
    let content_len = match &data {
        Data::Tensor(tensor) => tensor.as_bytes().len(),
        Data::Image(image) => image.encoded.len(),
        Data::Audio(audio) => audio.encoded.len(),
        Data::Histogram(histogram) => 2 * size_of_val(&*histogram.counts),
        _ => 0,
    };
    // The content is copied into each message around it, and one of those may double as it grows.
    memory::probe((content_len + tag.len()).saturating_mul(4))?;
    let value = Value { tag, plugin: plugin.map(|name| Plugin { name, content: &[] }), data };
    bytes(py, &Event { wall_time, step, what: What::Summary(vec![value]) }.encode())
}

/// Returns the name of a new event file, and its first record.
#[pyfunction]
pub(super) fn start_event_file(wall_time: f64) -> (PathBuf, Vec<u8>) {
    (
        EventWriter::new_file_name(),
        Event { wall_time, step: 0, what: What::FileVersion(FILE_VERSION) }.encode(),
    )
}

#[pyfunction]
pub(super) fn encode_png<'py>(
    py: Python<'py>,
    height: u32,
    width: u32,
    channels: u32,
    pixels: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    // The library compresses into one vector and copies that into another, and both may double.
    memory::probe(pixels.len().saturating_mul(4))?;
    bytes(py, &py.detach(|| Image::from_pixels(height, width, channels, pixels))?.encoded)
}
