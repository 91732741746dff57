//! `scan`, with Ctrl-C and progress.

use pyo3::prelude::*;

use super::PATIENCE;
use super::errors::damage_fields;
use super::inputs::{OptionsArg, ShardArg, fetch, shards};
use crate::Codec;
use crate::read::{Poll, Scanner};

type FileFields<'py> = (u64, u64, Option<&'static str>, Vec<(Bound<'py, PyAny>, Option<u64>, bool)>);

/// Returns each file's records, bytes, codec and damage. `progress` gets the stored bytes read so far.
#[pyfunction]
pub(super) fn scan<'py>(
    py: Python<'py>,
    files: Vec<ShardArg>,
    options: OptionsArg,
    supplier: &Bound<'py, PyAny>,
    progress: &Bound<'py, PyAny>,
) -> PyResult<Vec<FileFields<'py>>> {
    let mut scanner = Scanner::new(shards(files), &options.convert()?)?;
    loop {
        match py.detach(|| scanner.poll(PATIENCE)) {
            Poll::End => break,
            Poll::Failed(_, damage) => return Err(damage.error.into()),
            Poll::Hungry(request) => scanner.pipeline.supply(request.shard, fetch(supplier, &request)?),
            Poll::Ready | Poll::Pending => {}
        }
        py.check_signals()?;
        progress.call1((scanner.progress(),))?;
    }
    let fields = |report: &crate::FileReport| {
        let damage = report.damage.iter().map(|damage| damage_fields(py, damage)).collect::<PyResult<_>>()?;
        Ok((report.records, report.bytes, report.codec.map(Codec::name), damage))
    };
    scanner.finish().iter().map(fields).collect()
}
