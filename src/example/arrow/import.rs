//! Arrow arrays as columns to encode. Numbers and strings are used where they lie.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, GenericListArray, OffsetSizeTrait};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::{DataType, Field};

use super::{IS_LIST, PLAIN_TYPES};
use crate::error::{Error, Problem, Result};
use crate::example::dtype::DType;
use crate::example::encode::{Bounds, Input, Leaves, Level, Strings, refuse};
use crate::example::spec::Spec;
use crate::memory::{self, Allocated};

/// Calls `add` with each column in an array: itself, or for a struct each field, as `outer/inner`.
pub(crate) fn columns_of<'a>(
    name: Option<&str>,
    field: &Field,
    array: &ArrayRef,
    spec_of: &impl Fn(&str) -> Option<&'a Spec>,
    add: &mut impl FnMut(&str, Input) -> Result<()>,
) -> Result<()> {
    let mut found = Vec::new();
    descend(name.map(str::to_owned), None, field, array, Vec::new(), None, &mut found)?;
    found.into_iter().try_for_each(|(name, hint, leaves, levels)| {
        let is_list = spec_of(&name).map(Spec::is_list).or(hint);
        add(&name, Input::from_levels(leaves, levels, is_list).map_err(|refusal| refuse(&name, refusal))?)
    })
}

fn hint(field: &Field) -> Option<bool> {
    field.metadata().get(IS_LIST)?.parse().ok()
}

/// `inherited` are the nulls of the structs around the array.
fn descend(
    name: Option<String>,
    is_list: Option<bool>,
    field: &Field,
    array: &ArrayRef,
    mut levels: Vec<Level>,
    inherited: Option<&NullBuffer>,
    found: &mut Vec<(String, Option<bool>, Leaves, Vec<Level>)>,
) -> Result<()> {
    let is_list = hint(field).or(is_list);
    // The library works out a bit for each item, and for a category an index too.
    memory::probe(if array.as_any_dictionary_opt().is_some() { 9 * array.len() } else { array.len() / 4 })?;
    let nulls = NullBuffer::union(inherited, array.logical_nulls().as_ref());
    if let Some(fields) = array.as_struct_opt() {
        return fields
            .fields()
            .iter()
            .zip(fields.columns())
            .filter(|(field, _)| !is_unnamed_pandas_index(field))
            .try_for_each(|(field, column)| {
                let name = name
                    .as_ref()
                    .map_or_else(|| field.name().clone(), |outer| format!("{outer}/{}", field.name()));
                let levels = memory::collect(levels.iter().map(Level::try_clone))?;
                descend(Some(name), is_list, field, column, levels, nulls.as_ref(), found)
            });
    }
    let (bounds, items) = match array.data_type() {
        DataType::List(_) => items_of(array.as_list::<i32>())?,
        DataType::LargeList(_) => items_of(array.as_list::<i64>())?,
        DataType::FixedSizeList(_, size) => (
            Bounds::Stride(size.unsigned_abs() as usize),
            Some(Arc::clone(array.as_fixed_size_list().values())),
        ),
        _ => (Bounds::Stride(1), None),
    };
    let present =
        nulls.filter(|nulls| nulls.null_count() > 0).map(|nulls| memory::vector(nulls.iter())).transpose()?;
    levels.push(Level { len: array.len(), bounds, present });
    if let (
        Some(items),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
    ) = (items, array.data_type())
    {
        if field.extension_type_name() == Some("arrow.fixed_shape_tensor") {
            unfold_tensor(field, &mut levels)
                .map_err(|reason| refuse(name.as_deref().unwrap_or_default(), reason))?;
        }
        return descend(name, is_list, item, &items, levels, None, found);
    }
    let name = name.ok_or_else(|| {
        Error::invalid("an Arrow batch must have named columns").with_hint("put a single array in a dict")
    })?;
    let leaves = leaves(array)?.ok_or_else(|| {
        refuse(&name, format!("an Example cannot hold the Arrow type {}", array.data_type()))
            .with_hint("cast the column first")
    })?;
    found.push((name, is_list, leaves, levels));
    Ok(())
}

fn is_unnamed_pandas_index(field: &Field) -> bool {
    field.name().starts_with("__index_level_") && field.name().ends_with("__")
}

/// Gives the flat lists of a tensor column, which are the last level, their dimensions back.
fn unfold_tensor(field: &Field, levels: &mut Vec<Level>) -> std::result::Result<(), Problem> {
    // The library's own type for this misspells `permutation`, and so rejects pyarrow's.
    #[derive(serde::Deserialize)]
    struct TensorMetadata {
        shape: Vec<usize>,
        permutation: Option<Vec<usize>>,
    }
    let TensorMetadata { shape, permutation } =
        serde_json::from_str(field.extension_type_metadata().unwrap_or_default())
            .map_err(|error| format!("its tensor type is malformed ({error})"))?;
    let flat = levels.pop().expect("the lists have a level");
    if !permutation.unwrap_or_default().is_sorted() || shape.iter().product::<usize>() != flat.start(1) {
        return Err(Problem::hinted(
            "its tensors are not stored in row-major order",
            "pass the column's to_numpy_ndarray()",
        ));
    }
    let (mut len, mut present) = (flat.len, flat.present);
    for size in if shape.is_empty() { vec![1] } else { shape } {
        levels.push(Level { len, bounds: Bounds::Stride(size), present: present.take() });
        len *= size;
    }
    Ok(())
}

/// Only the items that the list uses, since it may be a small slice of a large one.
fn items_of<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> Allocated<(Bounds, Option<ArrayRef>)> {
    let first = list.value_offsets()[0].as_usize();
    let offsets = memory::vector(list.value_offsets().iter().map(|offset| offset.as_usize() - first))?;
    let items = list.values().slice(first, offsets[list.len()]);
    Ok((Bounds::Offsets(offsets), Some(items)))
}

/// `None` for a type that an Example cannot hold.
fn leaves(array: &ArrayRef) -> Allocated<Option<Leaves>> {
    let strings = |strings: Arc<dyn Strings>| Ok(Some(Leaves::Strings(strings)));
    let dtype = match array.data_type() {
        DataType::Null => return Ok(Some(Leaves::Untyped)),
        DataType::Boolean => {
            let bytes = memory::vector(array.as_boolean().values().iter().map(u8::from))?;
            return Ok(Some(Leaves::Numbers(DType::Bool, Arc::new(bytes))));
        }
        DataType::Binary => return strings(Arc::new(array.as_binary::<i32>().clone())),
        DataType::LargeBinary => return strings(Arc::new(array.as_binary::<i64>().clone())),
        DataType::BinaryView => return strings(Arc::new(array.as_binary_view().clone())),
        DataType::FixedSizeBinary(_) => return strings(Arc::new(array.as_fixed_size_binary().clone())),
        DataType::Utf8 => return strings(Arc::new(array.as_string::<i32>().clone())),
        DataType::LargeUtf8 => return strings(Arc::new(array.as_string::<i64>().clone())),
        DataType::Utf8View => return strings(Arc::new(array.as_string_view().clone())),
        DataType::Dictionary(..) => return categories(array),
        DataType::Timestamp(..) => DType::I64,
        other => match PLAIN_TYPES.into_iter().find(|(_, plain)| plain == other) {
            Some((dtype, _)) => dtype,
            None => return Ok(None),
        },
    };
    let data = array.to_data();
    let values = data.buffers()[0].slice_with_length(data.offset() * dtype.size(), data.len() * dtype.size());
    Ok(Some(Leaves::Numbers(dtype, Arc::new(Memory(values)))))
}

fn categories(array: &ArrayRef) -> Allocated<Option<Leaves>> {
    let dictionary = array.as_any_dictionary();
    let Some(values) = leaves(dictionary.values())? else { return Ok(None) };
    if dictionary.values().is_empty() {
        // Every row is null, and there is no value for their keys to point at.
        return Ok(Some(Leaves::Untyped));
    }
    let keys = dictionary.normalized_keys();
    Ok(Some(match values {
        Leaves::Untyped => Leaves::Untyped,
        Leaves::Strings(values) => Leaves::Strings(Arc::new(Categories { keys, values })),
        Leaves::Numbers(dtype, values) => {
            let values = (*values).as_ref();
            let mut taken = memory::with_capacity(keys.len() * dtype.size())?;
            keys.iter()
                .for_each(|key| taken.extend_from_slice(&values[key * dtype.size()..][..dtype.size()]));
            Leaves::Numbers(dtype, Arc::new(taken))
        }
    }))
}

struct Memory(Buffer);

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

struct Categories {
    keys: Vec<usize>,
    values: Arc<dyn Strings>,
}

impl Strings for Categories {
    fn get(&self, index: usize) -> &[u8] {
        self.values.get(self.keys[index])
    }
}

macro_rules! arrays_of_strings {
    ($($array:ident),*) => {$(
        impl Strings for arrow_array::$array {
            fn get(&self, index: usize) -> &[u8] {
                // What a null points at is undefined.
                if self.is_null(index) { &[] } else { self.value(index).as_ref() }
            }
        }
    )*};
}

arrays_of_strings!(
    BinaryArray,
    LargeBinaryArray,
    BinaryViewArray,
    FixedSizeBinaryArray,
    StringArray,
    LargeStringArray,
    StringViewArray
);
