//! Examples and batches from Python, as tables to encode.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyMapping, PyTuple};

use super::arrow::ForeignArray;
use super::errors::warn_of_rounding;
use super::schema::Schema;
use super::values::{ArrayView, bytes, column_of};
use crate::error::{Error, ErrorKind};
use crate::example::arrow::columns_of;
use crate::example::encode::{Bounds, Input, Leaves, Level, Table, TableBuilder, refuse};
use crate::example::spec::{LIST_PREFIX, Spec};
use crate::memory;

const DEEPEST_DICT: usize = 32;

/// Returns `values` as a serialized Example, or with feature lists as a SequenceExample.
#[pyfunction]
pub(super) fn encode_example<'py>(
    values: &Bound<'py, PyAny>,
    feature_lists: Option<&Bound<'_, PyAny>>,
    schema: Option<&Schema>,
) -> PyResult<Bound<'py, PyAny>> {
    let table = one_row(values, feature_lists, schema)?;
    table.rounded.iter().try_for_each(|feature| warn_of_rounding(values.py(), feature))?;
    bytes(values.py(), &table.record(0)?)
}

pub(super) fn one_row(
    values: &Bound<'_, PyAny>,
    feature_lists: Option<&Bound<'_, PyAny>>,
    schema: Option<&Schema>,
) -> PyResult<Table> {
    let mut example = OneExample { table: TableBuilder::for_one_record(), schema };
    example.add_all(None, values, false, 0)?;
    feature_lists.map(|lists| example.add_all(None, lists, true, 0)).transpose()?;
    Ok(example.table.finish(schema.map_or(&[], Schema::specs))?)
}

struct OneExample<'a> {
    table: TableBuilder,
    schema: Option<&'a Schema>,
}

impl OneExample<'_> {
    fn add_all(
        &mut self,
        outer: Option<&str>,
        values: &Bound<'_, PyAny>,
        are_lists: bool,
        depth: usize,
    ) -> PyResult<()> {
        let Some(values) = values.cast::<PyMapping>().ok().filter(|_| depth < DEEPEST_DICT) else {
            let reason =
                format!("an Example is made from a dict of values, not from {}", values.get_type().name()?);
            return Err(
                Error::from(ErrorKind::ExampleEncode { feature: outer.map(str::to_owned), reason }).into()
            );
        };
        for item in values.items()? {
            let (key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
            let key = feature_name(&key)?;
            let name = outer.map_or(key.clone(), |outer| format!("{outer}/{key}"));
            if value.is_instance_of::<PyDict>() {
                self.add_all(Some(&name), &value, are_lists, depth + 1)?;
                continue;
            }
            if holds_dicts(&value) {
                self.add_all(Some(&name), &fields_of(&name, &value)?, are_lists, depth + 1)?;
                continue;
            }
            let spec_of = |name: &str| self.schema?.spec(name).filter(|spec| !are_lists || spec.is_list());
            let spec =
                spec_of(&name).or_else(|| spec_of(&are_lists.then(|| format!("{LIST_PREFIX}{name}"))?));
            let input = column_of(&self.table, &name, &[value], spec, are_lists.then_some(true))?;
            self.table.add(&name, input, spec)?;
        }
        Ok(())
    }
}

/// Whether it is a list of dicts, or of lists of them.
fn holds_dicts(value: &Bound<'_, PyAny>) -> bool {
    /// `None` if it holds nothing but nulls and empty lists.
    fn first_is_dict(value: &Bound<'_, PyAny>, depth: usize) -> Option<bool> {
        if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            let Some(depth) = depth.checked_sub(1) else { return Some(false) };
            return value.try_iter().ok()?.flatten().find_map(|item| first_is_dict(&item, depth));
        }
        (!value.is_none()).then(|| value.is_instance_of::<PyDict>())
    }
    first_is_dict(value, DEEPEST_DICT) == Some(true)
}

/// Has the package turn a list of dicts into a dict of lists.
fn fields_of<'py>(name: &str, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static FIELDS_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    FIELDS_OF.import(value.py(), "tfrecord_rs._features.arrays", "fields_of")?.call1((name, value))
}

fn feature_name(key: &Bound<'_, PyAny>) -> PyResult<String> {
    key.extract().or_else(|_| {
        let reason =
            format!("a key must be text that has a UTF-8 form, which this {} is not", key.get_type().name()?);
        Err(refuse(&key.repr()?.to_string(), reason).into())
    })
}

/// The columns of one batch. The package sorts them into the three kinds taken here.
#[pyclass(module = "tfrecord_rs._native")]
pub(super) struct Columns {
    table: TableBuilder,
    schema: Option<Py<Schema>>,
}

fn spec_of<'a>(schema: Option<&'a Py<Schema>>, name: &str) -> Option<&'a Spec> {
    schema?.get().spec(name)
}

impl Columns {
    pub(super) fn finish(&mut self) -> crate::Result<Table> {
        std::mem::take(&mut self.table)
            .finish(self.schema.as_ref().map_or(&[], |schema| schema.get().specs()))
    }
}

#[pymethods]
impl Columns {
    #[new]
    fn new(schema: Option<Py<Schema>>) -> Self {
        Self { table: TableBuilder::default(), schema }
    }

    /// A plain array of numbers, which of them are not null, and any ragged offsets around it, outermost first.
    fn add_array(
        &mut self,
        name: &Bound<'_, PyAny>,
        array: &Bound<'_, PyAny>,
        present: Option<&[u8]>,
        offsets: Vec<PyReadonlyArray1<'_, usize>>,
        is_list: bool,
    ) -> PyResult<()> {
        let name = feature_name(name)?;
        let array = ArrayView::of(array).filter(|array| !array.shape.is_empty());
        let array = array.ok_or_else(|| refuse(&name, "a column needs a value for each row"))?;
        let ragged = offsets.iter().map(|offsets| {
            let offsets = memory::copy(offsets.as_slice()?)?;
            Ok::<_, PyErr>(Level { len: offsets.len() - 1, bounds: Bounds::Offsets(offsets), present: None })
        });
        let mut levels = memory::collect(ragged)?;
        let mut len = array.shape[0];
        for stride in &array.shape[1..] {
            levels.push(Level { len, bounds: Bounds::Stride(*stride), present: None });
            len *= stride;
        }
        levels.push(Level {
            len,
            bounds: Bounds::Stride(1),
            present: present.map(|bytes| memory::vector(bytes.iter().map(|byte| *byte != 0))).transpose()?,
        });
        let spec = spec_of(self.schema.as_ref(), &name);
        let input = Input::from_levels(
            Leaves::Numbers(array.dtype, Arc::new(array)),
            levels,
            Some(spec.map_or(is_list, Spec::is_list)),
        );
        Ok(self.table.add(&name, input.map_err(|refusal| refuse(&name, refusal))?, spec)?)
    }

    fn add_objects(
        &mut self,
        name: &Bound<'_, PyAny>,
        rows: &Bound<'_, PyList>,
        is_list: Option<bool>,
    ) -> PyResult<()> {
        let name = feature_name(name)?;
        let spec = spec_of(self.schema.as_ref(), &name);
        let input = column_of(&self.table, &name, &memory::vector(rows.iter())?, spec, is_list)?;
        Ok(self.table.add(&name, input, spec)?)
    }

    /// An Arrow array, or with no name the columns of a batch.
    fn add_arrow(&mut self, name: Option<&Bound<'_, PyAny>>, source: &ForeignArray) -> PyResult<()> {
        let name = name.map(feature_name).transpose()?;
        let spec_of = |name: &str| spec_of(self.schema.as_ref(), name);
        let mut add = |name: &str, input| self.table.add(name, input, spec_of(name));
        Ok(columns_of(name.as_deref(), &source.field, &source.array, &spec_of, &mut add)?)
    }
}
