//! Interleaves the rows of several arrays, for the batches of a mix.

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::values::{ArrayView, moved};
use crate::example::dtype::{DType, Numbers};
use crate::memory;
use crate::sys::keep_freed_memory;

type Interleaved<'py> = (Bound<'py, PyAny>, Option<Bound<'py, PyAny>>);

/// For each of `sources`, the next row of the array with that number.
///
/// With `offsets` for each array, a row is the items between two of them. Returns the values and their
/// offsets, or `None` unless all the arrays are contiguous numbers of one dtype and item shape.
#[pyfunction]
pub(super) fn interleave<'py>(
    arrays: Vec<Bound<'py, PyAny>>,
    offsets: Option<Vec<PyReadonlyArray1<'py, i64>>>,
    sources: PyReadonlyArray1<'py, i64>,
) -> PyResult<Option<Interleaved<'py>>> {
    let views: Option<Vec<_>> =
        arrays.iter().map(|array| ArrayView::of(array).filter(|view| !view.shape.is_empty())).collect();
    let is_alike =
        |pair: &[ArrayView]| pair[0].dtype == pair[1].dtype && pair[0].shape[1..] == pair[1].shape[1..];
    let Some(views) = views.filter(|views| !views.is_empty() && views.windows(2).all(is_alike)) else {
        return Ok(None);
    };
    let (py, dtype, mut shape) = (sources.py(), views[0].dtype, views[0].shape.clone());
    let item_len = shape[1..].iter().product::<usize>() * dtype.size();
    let (mut taken, mut ends) = (vec![0; views.len()], memory::with_capacity(sources.len()? + 1)?);
    let mut rows = memory::with_capacity(sources.len()?)?;
    shape[0] = 0;
    ends.push(0);
    for source in sources.as_array() {
        let mut next_row = || {
            let source = usize::try_from(*source).ok()?;
            let row = *taken.get(source)?;
            taken[source] += 1;
            let bound = |row: usize| match &offsets {
                Some(offsets) => usize::try_from(*offsets.get(source)?.get(row)?).ok(),
                None => Some(row),
            };
            let (start, end) = (bound(row)?, bound(row + 1)?);
            let bytes =
                views[source].as_ref().get(start.checked_mul(item_len)?..end.checked_mul(item_len)?)?;
            Some((bytes, end.checked_sub(start)?))
        };
        let (bytes, items) = next_row().ok_or_else(|| PyIndexError::new_err("a column has too few rows"))?;
        rows.push(bytes);
        shape[0] += items;
        ends.push(shape[0] as u64);
    }
    let (mut values, total) = (Numbers::new(dtype), shape[0] * item_len);
    keep_freed_memory(total);
    let mut copy =
        || values.make_room(total).and_then(|()| rows.iter().try_for_each(|row| values.extend_le(row)));
    // Taking the GIL back can cost more than a small copy does.
    if total < 1 << 20 { copy() } else { py.detach(copy) }?;
    let ends = offsets.map(|_| moved(py, DType::I64, &[ends.len()], Numbers::Of64(ends).into()));
    Ok(Some((moved(py, dtype, &shape, values.into())?, ends.transpose()?)))
}
