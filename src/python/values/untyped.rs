//! Records without a spec, as dicts.

use std::collections::HashMap;

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::{arrays, builtins};
use crate::example::Kind;
use crate::example::dtype::DType;
use crate::example::spec::LIST_PREFIX;
use crate::example::untyped::{Cell, Untyped, WireValues};
use crate::memory;

/// Beyond this many keys, they are more likely data than names.
const MOST_KEYS: usize = 1 << 14;
/// So is a key of more bytes than this.
const LONGEST_KEY: usize = 1 << 10;

/// Reuses the keys of earlier dicts, which saves making and hashing each.
#[derive(Default)]
pub(crate) struct KeyCache {
    keys: Vec<(Box<str>, Py<PyString>)>,
    places: HashMap<Box<str>, usize>,
    is_disabled: bool,
}

impl KeyCache {
    /// For a single record, where remembering keys would only cost.
    pub(crate) fn disabled() -> Self {
        Self { is_disabled: true, ..Self::default() }
    }

    /// `guess` is where the key would be if the keys came in their usual order. It moves on.
    #[inline]
    fn get<'py>(&mut self, py: Python<'py>, key: &str, guess: &mut usize) -> PyResult<Bound<'py, PyString>> {
        if self.is_disabled || key.len() > LONGEST_KEY {
            return builtins::text(py, key);
        }
        if self.keys.get(*guess).is_none_or(|(known, _)| **known != *key) {
            if self.keys.len() == MOST_KEYS {
                *self = Self::default();
            }
            *guess = self.places.get(key).copied().unwrap_or(self.keys.len());
            if *guess == self.keys.len() {
                memory::check()?;
                self.keys.push((key.into(), builtins::text(py, key)?.unbind()));
                self.places.insert(key.into(), *guess);
            }
        }
        *guess += 1;
        Ok(self.keys[*guess - 1].1.bind(py).clone())
    }
}

pub(crate) fn untyped_dict<'py>(
    py: Python<'py>,
    records: &Untyped<'_>,
    row: usize,
    keys: &mut KeyCache,
) -> PyResult<Bound<'py, PyAny>> {
    let values = &records.values;
    let (dict, entries) = (builtins::dict(py)?, records.entries(row));
    let mut guess = 0;
    for entry in entries.iter().filter(|entry| !entry.is_list) {
        dict.set_item(
            keys.get(py, entry.key, &mut guess)?,
            feature(py, values, &records.cells(entry)[0], entry.is_text)?,
        )?;
    }
    if entries.iter().any(|entry| entry.is_list) {
        let lists = builtins::dict(py)?;
        for entry in entries.iter().filter(|entry| entry.is_list) {
            let steps = builtins::list(
                py,
                records.cells(entry).iter().map(|cell| feature(py, values, cell, entry.is_text)),
            )?;
            lists.set_item(keys.get(py, entry.key, &mut guess)?, steps)?;
        }
        for (mut name, steps) in lists {
            while dict.contains(&name)? {
                name = builtins::text(py, LIST_PREFIX)?.add(name)?;
            }
            dict.set_item(name, steps)?;
        }
    }
    Ok(dict.into_any())
}

#[inline(always)]
fn feature<'py>(
    py: Python<'py>,
    values: &WireValues<'_>,
    cell: &Cell,
    is_text: bool,
) -> PyResult<Bound<'py, PyAny>> {
    match cell.clone() {
        None => Ok(py.None().into_bound(py)),
        Some((Kind::Bytes, range)) if is_text => {
            let text = |bytes| builtins::text(py, &String::from_utf8_lossy(bytes)).map(Bound::into_any);
            builtins::list(py, values.strings[range].iter().copied().map(text))
        }
        Some((Kind::Bytes, range)) => {
            builtins::list(py, values.strings[range].iter().map(|bytes| builtins::bytes(py, bytes)))
        }
        Some((Kind::Float, range)) => {
            arrays::copied(py, DType::F32, &[range.len()], bytemuck::cast_slice(&values.floats[range]))
        }
        Some((Kind::Int64, range)) => {
            arrays::copied(py, DType::I64, &[range.len()], bytemuck::cast_slice(&values.ints[range]))
        }
    }
}
