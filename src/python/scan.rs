//! `scan` and the building of indexes, with Ctrl-C and progress.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::errors::damage_fields;
use super::inputs::with_indexes;
use super::polling::run_to_end;
use super::values::{bytes, list};
use crate::codec::Codec;
use crate::index::{Draft, Identity};
use crate::memory::Allocated;
use crate::read::{FileReport, Keep, ReadOptions, SamplingScan, Scan, Shard};

type FileFields<'py> = (u64, u64, Option<&'static str>, Bound<'py, PyAny>);

/// Returns each file's records, bytes, codec and damage. `progress` gets the stored bytes read so far.
///
/// With them come about `room` bytes of records from all over the files, each with its file and its number.
#[pyfunction]
pub(super) fn scan<'py>(
    files: Vec<Shard>,
    indexes: Vec<Option<PathBuf>>,
    options: ReadOptions,
    supplier: &Bound<'py, PyAny>,
    progress: &Bound<'py, PyAny>,
    room: usize,
) -> PyResult<(Vec<FileFields<'py>>, Bound<'py, PyAny>)> {
    let py = supplier.py();
    let (mut pipeline, mut sampling) = SamplingScan::start(with_indexes(files, indexes), &options, room)?;
    run_to_end(&mut pipeline, &mut sampling, supplier, |_, done| show(progress, done))?;
    let (scan, sample) = sampling.finish();
    let reports =
        scan.finish(&pipeline).0.iter().map(|report| fields(py, report)).collect::<PyResult<_>>()?;
    let sample = sample.into_iter().map(|each| Ok((each.shard, each.record, bytes(py, &each.payload)?)));
    Ok((reports, list(py, sample)?))
}

fn fields<'py>(py: Python<'py>, report: &FileReport) -> PyResult<FileFields<'py>> {
    let damage = report.damage.iter().map(|damage| damage_fields(py, damage));
    Ok((report.records, report.bytes, report.codec.map(Codec::name), list(py, damage)?))
}

/// Returns each file's index, and with `values` its value index after that, or else its first fault.
///
/// Without identities the format is DALI's.
#[pyfunction]
pub(super) fn build_indexes<'py>(
    files: Vec<Shard>,
    identities: Option<Vec<(u64, u64, u64)>>,
    values: bool,
    options: ReadOptions,
    supplier: &Bound<'py, PyAny>,
    progress: &Bound<'py, PyAny>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let py = supplier.py();
    let keep = if values { Keep::ValueIndex } else { Keep::Index };
    let (mut pipeline, mut scan) = Scan::start(files, &options, keep)?;
    run_to_end(&mut pipeline, &mut scan, supplier, |_, done| show(progress, done))?;
    let (reports, drafts) = scan.finish(&pipeline);
    drop(pipeline);
    let finish = |(shard, (report, draft)): (usize, (FileReport, Draft))| {
        if let Some(damage) = report.damage.first() {
            return Ok(damage_fields(py, damage)?.0);
        }
        let files = py.detach(|| -> Allocated<_> {
            let Some((size, sample, stamp)) = identities.as_ref().map(|identities| identities[shard]) else {
                return Ok(vec![draft.to_dali()?]);
            };
            let (codec, identity) = (report.codec.unwrap_or(Codec::None), Identity { size, sample, stamp });
            let mut files = vec![draft.to_native(codec, identity)?];
            files.extend(values.then(|| draft.values.into_file(codec, identity)).transpose()?);
            Ok(files)
        })?;
        list(py, files.iter().map(|file| bytes(py, file)))
    };
    reports.into_iter().zip(drafts).enumerate().map(finish).collect()
}

fn show(progress: &Bound<'_, PyAny>, done: u64) -> PyResult<()> {
    super::waiting::call(progress, (done,)).map(drop)
}
