//! Makes a column to encode of Python's own values, one a row.

use std::sync::Arc;

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyUnicodeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyByteArray, PyBytes, PyFloat, PyInt, PyList, PyMapping, PyMemoryView, PyRange, PyString, PyTuple,
};

use super::arrays::ArrayView;
use super::builtins::as_bytes;
use crate::error::Problem;
use crate::example::dtype::DType;
use crate::example::encode::{
    Bounds, INNER_NULL, Input, Leaves, Level, Refusal, Shapes, TableBuilder, UNEVEN, join,
};
use crate::example::spec::{Spec, Storage};
use crate::memory::{self, Allocated, NoMemory, TryVec};
use crate::python::errors::problem_of;

/// NumPy's own limit. It also ends the descent into a list that holds itself.
const DEEPEST: usize = 32;

enum Rejection {
    Refused(Refusal),
    Raised(PyErr),
}

impl From<PyErr> for Rejection {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl From<String> for Rejection {
    fn from(reason: String) -> Self {
        Self::Refused(reason.into())
    }
}

impl From<NoMemory> for Rejection {
    fn from(shortage: NoMemory) -> Self {
        Self::Refused(shortage.into())
    }
}

/// Unless the spec or `is_list` says otherwise, lists of lists are feature lists.
pub(crate) fn column_of(
    table: &TableBuilder,
    name: &str,
    rows: &[Bound<'_, PyAny>],
    spec: Option<&Spec>,
    is_list: Option<bool>,
) -> PyResult<Input> {
    let is_list = spec.map(Spec::is_list).or(is_list).unwrap_or_else(|| rows.iter().any(is_list_of_lists));
    let needs_shapes =
        spec.is_some_and(|spec| spec.storage == Storage::Tensor || spec.rank() > 1 || !spec.shape.is_empty());
    let mut builder = ColumnBuilder { shapes: needs_shapes.then(Vec::new), ..ColumnBuilder::default() };
    let mut lists = Divider::default();
    for (row, value) in rows.iter().enumerate() {
        let pushed = if is_list { builder.push_steps(value, &mut lists) } else { builder.push_cell(value) };
        pushed.map_err(|stop| match stop {
            Rejection::Refused(cause) => table.refuse(name, Refusal::in_row(row, cause)).into(),
            Rejection::Raised(error) => error,
        })?;
    }
    let leaves = match builder.leaves {
        LeafBuffer::Untyped => Leaves::Untyped,
        LeafBuffer::Numbers(dtype, bytes) => Leaves::Numbers(dtype, Arc::new(bytes)),
        LeafBuffer::Strings(strings) => Leaves::Strings(Arc::new(strings)),
    };
    let shapes = builder.shapes.map_or(Shapes::Unknown, Shapes::Each);
    Ok(Input { leaves, cells: builder.cells.finish(), lists: is_list.then(|| lists.finish()), shapes })
}

fn is_sequence(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyRange>()
}

fn is_list_of_lists(row: &Bound<'_, PyAny>) -> bool {
    let first = || row.try_iter().ok()?.flatten().find(|item| !item.is_none());
    let has_dimensions = |item: &Bound<'_, PyAny>| {
        let is_simple = item.is_instance_of::<PyInt>()
            || item.is_instance_of::<PyFloat>()
            || item.is_instance_of::<PyBytes>()
            || item.is_instance_of::<PyString>()
            || item.is_instance_of::<PyMemoryView>();
        !is_simple && item.getattr("ndim").and_then(|ndim| ndim.is_truthy()).unwrap_or(false)
    };
    is_sequence(row) && first().is_some_and(|item| is_sequence(&item) || has_dimensions(&item))
}

/// Builds a [`Level`], and allocates nothing while all its items are alike.
#[derive(Default)]
struct Divider {
    len: usize,
    stride: usize,
    offsets: Vec<usize>,
    present: Option<Vec<bool>>,
}

impl Divider {
    /// Adds an item that ends at `end` of the level below.
    fn push(&mut self, end: usize, is_present: bool) -> Allocated {
        if self.len == 0 {
            self.stride = end;
        }
        if self.offsets.is_empty() && end != (self.len + 1) * self.stride {
            self.offsets.try_extend((0..self.len + 1).map(|item| item * self.stride))?;
        }
        if !self.offsets.is_empty() {
            self.offsets.try_push(end)?;
        }
        if !is_present || self.present.is_some() {
            let present = self.present.get_or_insert_default();
            present.try_pad(self.len - present.len(), true)?;
            present.try_push(is_present)?;
        }
        self.len += 1;
        Ok(())
    }

    fn finish(self) -> Level {
        let bounds =
            if self.offsets.is_empty() { Bounds::Stride(self.stride) } else { Bounds::Offsets(self.offsets) };
        Level { len: self.len, bounds, present: self.present }
    }
}

#[derive(Default)]
enum LeafBuffer {
    #[default]
    Untyped,
    Numbers(DType, Vec<u8>),
    Strings(Vec<PyBackedBytes>),
}

#[derive(Default)]
struct ColumnBuilder {
    leaves: LeafBuffer,
    count: usize,
    cells: Divider,
    shapes: Option<Vec<Vec<usize>>>,
    time_unit: Option<String>,
}

impl ColumnBuilder {
    fn push_steps(&mut self, value: &Bound<'_, PyAny>, lists: &mut Divider) -> Result<(), Rejection> {
        if !value.is_none() {
            let is_single = value.is_instance_of::<PyBytes>()
                || value.is_instance_of::<PyString>()
                || value.cast::<PyMapping>().is_ok();
            let Some(steps) = value.try_iter().ok().filter(|_| !is_single) else {
                return Err(format!(
                    "a feature list needs a list of steps, not {}",
                    value.get_type().name()?
                )
                .into());
            };
            for step in steps {
                self.push_cell(&step?)?;
            }
        }
        Ok(lists.push(self.cells.len, !value.is_none())?)
    }

    fn push_cell(&mut self, value: &Bound<'_, PyAny>) -> Result<(), Rejection> {
        let shape = self.push(value, 0)?;
        self.cells.push(self.count, shape.is_some())?;
        if let Some(shapes) = &mut self.shapes {
            memory::check()?;
            shapes.try_push(shape.unwrap_or_default())?;
        }
        Ok(())
    }

    /// Appends a value's leaves, and returns its shape, or `None` for a null.
    fn push(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> Result<Option<Vec<usize>>, Rejection> {
        if value.is_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(int) => self.push_numbers(DType::I64, &int.to_ne_bytes())?,
                Err(_) => {
                    let int: u64 =
                        value.extract().map_err(|_| "an integer does not fit in 64 bits".to_owned())?;
                    self.push_numbers(DType::U64, &int.to_ne_bytes())?;
                }
            }
        } else if let Ok(float) = value.cast::<PyFloat>() {
            self.push_numbers(DType::F64, &float.value().to_ne_bytes())?;
        } else if let Ok(text) = value.cast::<PyString>() {
            self.push_string(text.encode_utf8().map_err(|error| {
                if error.is_instance_of::<PyUnicodeError>(value.py()) {
                    "the text holds a lone surrogate, so it has no UTF-8".to_owned().into()
                } else {
                    Rejection::Raised(error)
                }
            })?)?;
        } else if value.is_instance_of::<PyBytes>()
            || value.is_instance_of::<PyByteArray>()
            || value.is_instance_of::<PyMemoryView>()
        {
            self.push_string(as_bytes(value)?)?;
        } else if value.is_none() {
            return Ok(None);
        } else if depth == DEEPEST {
            return Err("its lists are nested too deeply".to_owned().into());
        } else if is_sequence(value) {
            return self.push_items(value, depth).map(Some);
        } else if let Some(array) = ArrayView::of(value) {
            self.push_numbers(array.dtype, array.as_ref())?;
            return Ok(Some(array.shape));
        } else {
            return self.push_foreign(value, depth);
        }
        Ok(Some(Vec::new()))
    }

    fn push_items(&mut self, items: &Bound<'_, PyAny>, depth: usize) -> Result<Vec<usize>, Rejection> {
        let (mut len, mut inner) = (0, None);
        for item in items.try_iter()? {
            let shape = self.push(&item?, depth + 1)?.ok_or_else(|| INNER_NULL.to_owned())?;
            if *inner.get_or_insert_with(|| shape.clone()) != shape {
                return Err(UNEVEN.to_owned().into());
            }
            len += 1;
        }
        Ok([vec![len], inner.unwrap_or_default()].concat())
    }

    /// Has the package make a plain array of a scalar, a tensor, or an array in another layout.
    fn push_foreign(
        &mut self,
        value: &Bound<'_, PyAny>,
        depth: usize,
    ) -> Result<Option<Vec<usize>>, Rejection> {
        static PLAIN_VALUE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = value.py();
        let plain =
            match PLAIN_VALUE.import(py, "tfrecord_rs._features.arrays", "plain_value")?.call1((value,)) {
                Err(error)
                    if error.is_instance_of::<PyTypeError>(py)
                        || error.is_instance_of::<PyValueError>(py) =>
                {
                    return Err(Rejection::Refused(problem_of(error.value(py)).into()));
                }
                plain => plain?,
            };
        let (plain, time_unit): (Bound<'_, PyAny>, Option<String>) = plain.extract()?;
        if let Some(unit) = time_unit
            && *self.time_unit.get_or_insert_with(|| unit.clone()) != unit
        {
            return Err(Rejection::Refused(
                Problem::hinted("its times have different units", "cast them to one").into(),
            ));
        }
        let Some(objects) = plain.cast::<PyUntypedArray>().ok().filter(|_| ArrayView::of(&plain).is_none())
        else {
            return self.push(&plain, depth + 1);
        };
        // An empty array of objects is what an empty list of bytes is decoded to.
        if objects.is_empty() {
            if self.count == 0 {
                self.leaves = LeafBuffer::Strings(Vec::new());
            }
            return Ok(Some(objects.shape().to_vec()));
        }
        self.push(&objects.call_method0("tolist")?, depth + 1)
    }

    fn push_numbers(&mut self, dtype: DType, bytes: &[u8]) -> Result<(), Rejection> {
        match &mut self.leaves {
            LeafBuffer::Numbers(known, all) if *known == dtype => all.try_extend_from_slice(bytes)?,
            // An empty array gives the kind only if nothing else does.
            LeafBuffer::Numbers(..) | LeafBuffer::Strings(_) if bytes.is_empty() => {}
            _ if self.count == 0 => self.leaves = LeafBuffer::Numbers(dtype, memory::copy(bytes)?),
            LeafBuffer::Numbers(known, all) => join(known, all, dtype, bytes).map_err(Rejection::Refused)?,
            _ => return Err(MIXED.to_owned().into()),
        }
        self.count += bytes.len() / dtype.size();
        Ok(())
    }

    fn push_string(&mut self, string: Bound<'_, PyBytes>) -> Result<(), Rejection> {
        match &mut self.leaves {
            LeafBuffer::Strings(strings) => strings.try_push(string.into())?,
            _ if self.count == 0 => self.leaves = LeafBuffer::Strings(vec![string.into()]),
            _ => return Err(MIXED.to_owned().into()),
        }
        self.count += 1;
        Ok(())
    }
}

const MIXED: &str = "it mixes numbers with bytes or text";
