//! Decoded columns as the values that their specs promise.

use std::ops::Range;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

use super::large::{Copies, prepare_for};
use super::{arrays, builtins};
use crate::cpu::Copying;
use crate::example::decode::{Column, Values, within};
use crate::example::dtype::{DType, Numbers};
use crate::example::spec::{Extent, Spec};
use crate::memory;
use crate::memory::buffer::{Buffer, Spares};
use crate::python::schema::Schema;

/// A whole batch. Its numbers are handed over without a copy, and go to `spares` afterwards.
pub(crate) fn batch_dict<'py>(
    py: Python<'py>,
    schema: &Schema,
    mut columns: Vec<Column<'_>>,
    spares: &Spares<Numbers>,
    copies: &Copies,
) -> PyResult<Bound<'py, PyAny>> {
    let dict = builtins::dict(py)?;
    let groups = columns.split_off(schema.names.len());
    let copying = prepare_for_strings(columns.iter().flat_map(|column| match &column.values {
        Values::Strings(strings) => &strings[..],
        _ => &[],
    }));
    for ((name, spec, fill), column) in outputs(schema).zip(columns) {
        dict.set_item(name, whole_column(py, spec, fill, column, spares, copies, copying)?)?;
    }
    add_crops(&dict, &groups, |view| view.cells(0..view.column.cells, None))?;
    Ok(dict.into_any())
}

fn prepare_for_strings<'a>(strings: impl Iterator<Item = &'a &'a [u8]>) -> Copying {
    prepare_for(strings.map(|bytes| bytes.len()).sum())
}

fn whole_column<'py>(
    py: Python<'py>,
    spec: &Spec,
    fill: Option<&Py<PyAny>>,
    mut column: Column<'_>,
    spares: &Spares<Numbers>,
    copies: &Copies,
    copying: Copying,
) -> PyResult<Bound<'py, PyAny>> {
    let numbers = take_numbers(spec, &mut column).map(|numbers| spares.adopt(numbers));
    let view = View { py, spec, fill, column: &column, copies, copying: Some(copying) };
    let value = view.cells(0..column.cells, numbers)?;
    match &column.steps {
        Some(steps) => view.ragged(value, steps, true),
        None => Ok(value),
    }
}

/// The numbers of a column that becomes one array of them.
fn take_numbers(spec: &Spec, column: &mut Column<'_>) -> Option<Numbers> {
    match &mut column.values {
        Values::Numbers(numbers) if spec.extent != Extent::Any => Some(std::mem::take(numbers)),
        Values::Decoded(spec, decoded) => take_numbers(spec, decoded),
        _ => None,
    }
}

/// One record of a batch. Its values are copied, so that keeping them does not keep the batch.
pub(crate) fn record_dict<'py>(
    py: Python<'py>,
    schema: &Schema,
    columns: &[Column<'_>],
    row: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let (dict, copies) = (builtins::dict(py)?, &Copies::default());
    for ((name, spec, fill), column) in outputs(schema).zip(columns) {
        let view = View { py, spec, fill, column, copies, copying: None };
        let value = match &column.steps {
            Some(steps) => view.cells(within(Some(steps), row..row + 1), None)?,
            None => view.cell(row)?,
        };
        dict.set_item(name, value)?;
    }
    add_crops(&dict, &columns[schema.names.len()..], |view| view.cell(row))?;
    Ok(dict.into_any())
}

/// The columns after those of the specs tell the crops of groups of pictures.
#[inline]
fn add_crops<'py>(
    dict: &Bound<'py, PyDict>,
    groups: &[Column<'_>],
    value: impl Fn(View<'py, '_>) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<()> {
    if groups.is_empty() {
        return Ok(());
    }
    let (py, crops) = (dict.py(), builtins::dict(dict.py())?);
    for group in groups {
        if let Values::Decoded(spec, column) = &group.values {
            let view = View { py, spec, fill: None, column, copies: &Copies::default(), copying: None };
            crops.set_item(builtins::text(py, &spec.name)?, value(view)?)?;
        }
    }
    dict.set_item(intern!(py, "_crop"), crops)
}

/// Each column's name, spec and fill.
fn outputs(schema: &Schema) -> impl Iterator<Item = (&Py<PyString>, &Spec, Option<&Py<PyAny>>)> {
    let named = schema.names.iter().zip(schema.specs());
    named.zip(&schema.fills).map(|((name, spec), fill)| (name, spec, fill.as_ref()))
}

struct View<'py, 'a> {
    py: Python<'py>,
    spec: &'a Spec,
    fill: Option<&'a Py<PyAny>>,
    column: &'a Column<'a>,
    copies: &'a Copies,
    /// How strings are copied, if that has been decided for a whole batch.
    copying: Option<Copying>,
}

impl<'py> View<'py, '_> {
    /// One cell by itself.
    fn cell(&self, cell: usize) -> PyResult<Bound<'py, PyAny>> {
        let items = self.column.items(cell..cell + 1);
        match self.spec.extent {
            _ if self.column.nulls.binary_search(&cell).is_ok() => Ok(self.py.None().into_bound(self.py)),
            Extent::One => self.array(&self.spec.shape, items),
            Extent::Many => self.rows(0, items, None),
            Extent::Any => self.array(&self.column.shapes[cell], items),
        }
    }

    /// Some cells as a column. `numbers` are the values of exactly those, if they can be had.
    fn cells(&self, cells: Range<usize>, numbers: Option<Buffer<Numbers>>) -> PyResult<Bound<'py, PyAny>> {
        if self.spec.extent == Extent::Any {
            return arrays::objects(self.py, &[cells.len()], cells.map(|cell| self.cell(cell)));
        }
        let items = self.column.items(cells.clone());
        let values = self.rows(0, items, numbers)?;
        match &self.column.offsets {
            Some(offsets) => {
                self.ragged(values, &offsets[cells.start..=cells.end], !self.column.rows.is_empty())
            }
            None if self.spec.nullable && self.decoded().is_none() => {
                self.masked(values, &self.stacked(cells.len()), cells)
            }
            None => Ok(values),
        }
    }

    /// Some rows of one level of partitions as a `Ragged`, or below the last level some items as an array.
    fn rows(
        &self,
        level: usize,
        rows: Range<usize>,
        numbers: Option<Buffer<Numbers>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let Some(offsets) = self.column.rows.get(level) {
            let inner = self.rows(level + 1, within(Some(offsets), rows.clone()), numbers)?;
            return self.ragged(inner, &offsets[rows.start..=rows.end], level + 1 < self.column.rows.len());
        }
        if let Some(decoded) = self.decoded() {
            return decoded.cells(rows, numbers);
        }
        let shape = self.stacked(rows.len());
        match numbers {
            Some(numbers) => arrays::moved(self.py, self.spec.dtype, &shape, numbers),
            None => self.array(&shape, rows),
        }
    }

    /// The items as the cells of a column of their own, if they have been decoded further.
    fn decoded(&self) -> Option<View<'py, '_>> {
        let Values::Decoded(spec, column) = &self.column.values else { return None };
        Some(View { spec, column, ..*self })
    }

    fn stacked(&self, items: usize) -> Vec<usize> {
        [&[items], &self.spec.shape[..]].concat()
    }

    /// A copy of some items. With no dimensions it is a scalar.
    fn array(&self, shape: &[usize], items: Range<usize>) -> PyResult<Bound<'py, PyAny>> {
        let (py, dtype, width) = (self.py, self.spec.dtype, self.spec.width());
        let values = items.start * width..items.end * width;
        match &self.column.values {
            Values::Numbers(numbers) => {
                let bytes = &numbers.bytes()[values.start * dtype.size()..values.end * dtype.size()];
                if shape.is_empty() {
                    arrays::scalar(py, dtype, bytes)
                } else {
                    arrays::copied(py, dtype, shape, bytes)
                }
            }
            Values::Decoded(spec, column) => {
                let decoded = View { spec, column, ..*self };
                // A picture of a known size is masked where other values would be `None`.
                if spec.nullable && spec.extent == Extent::One {
                    return decoded.cells(items, None)?.get_item(0);
                }
                decoded.cell(items.start)
            }
            Values::Strings(strings) => {
                let copying =
                    self.copying.unwrap_or_else(|| prepare_for_strings(strings[values.clone()].iter()));
                let string = |bytes: &&[u8]| match dtype {
                    DType::Str => PyString::from_bytes(py, bytes).map(Bound::into_any),
                    _ => self.copies.bytes(py, bytes, copying),
                };
                if shape.is_empty() {
                    return string(&strings[values.start]);
                }
                arrays::objects(py, shape, strings[values].iter().map(string))
            }
        }
    }

    fn masked(
        &self,
        values: Bound<'py, PyAny>,
        shape: &[usize],
        cells: Range<usize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static MASKED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (nulls, width) = (&self.column.nulls, self.spec.width());
        let mut mask = memory::zeroed(cells.len() * width)?;
        for cell in nulls[nulls.partition_point(|cell| *cell < cells.start)..]
            .iter()
            .take_while(|cell| **cell < cells.end)
        {
            mask[(cell - cells.start) * width..][..width].fill(1);
        }
        let mask = arrays::moved(self.py, DType::Bool, shape, Numbers::Of8(mask).into())?;
        MASKED.import(self.py, "numpy.ma", "MaskedArray")?.call1((values, mask))
    }

    fn ragged(
        &self,
        values: Bound<'py, PyAny>,
        offsets: &[i64],
        is_list: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        static RAGGED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = values.py();
        let from_zero = Numbers::Of64(memory::vector(
            offsets.iter().map(|offset| (offset - offsets[0]).cast_unsigned()),
        )?);
        let offsets = arrays::moved(py, DType::I64, &[offsets.len()], from_zero.into())?;
        RAGGED
            .import(py, "tfrecord_rs._features.ragged", "unchecked")?
            .call1((values, offsets, is_list, self.fill))
    }
}
