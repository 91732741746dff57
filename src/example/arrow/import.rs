//! Arrow arrays as columns to encode: their structs become names, and their lists become levels.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};

use super::IS_LIST;
use super::leaves::leaves;
use crate::error::{Error, Problem, Result};
use crate::example::encode::{Bounds, Input, Leaves, Level, Refusal, refuse};
use crate::example::spec::Spec;
use crate::memory::{self, Allocated};

/// What the way down to an array has shown.
#[derive(Default)]
struct Path {
    name: Option<String>,
    is_list: Option<bool>,
    levels: Vec<Level>,
    /// Whether it is a field of the structs in a list.
    is_item_field: bool,
}

/// Calls `add` with each column in an array: itself, or for a struct each field, as `outer/inner`.
pub(crate) fn columns_of<'a>(
    name: Option<&str>,
    field: &Field,
    array: &ArrayRef,
    spec_of: &impl Fn(&str) -> Option<&'a Spec>,
    add: &mut impl FnMut(&str, Input) -> Result<()>,
) -> Result<()> {
    let mut found = Vec::new();
    descend(Path { name: name.map(str::to_owned), ..Path::default() }, field, array, None, &mut found)?;
    found.into_iter().try_for_each(|(mut path, array)| {
        let name = path.name.take().ok_or_else(|| {
            Error::invalid("an Arrow batch must have named columns").with_hint("put a single array in a dict")
        })?;
        add(&name, input_of(path, &array, spec_of(&name)).map_err(|refusal| refuse(&name, refusal))?)
    })
}

fn input_of(mut path: Path, array: &ArrayRef, spec: Option<&Spec>) -> std::result::Result<Input, Refusal> {
    let is_list = spec.map(Spec::is_list).or(path.is_list);
    if let [rows, items] = &mut path.levels[..]
        && path.is_item_field
        && is_list != Some(true)
        && items.present.is_some()
    {
        // A field that none of a row's structs has is left out of that row, as any null is.
        let has_field = |row| rows.range(row).is_empty() || rows.range(row).any(|item| items.has(item));
        rows.present = Some(memory::vector((0..rows.len).map(|row| rows.has(row) && has_field(row)))?);
    }
    let mut input = Input::from_levels(Leaves::Untyped, path.levels, is_list)?;
    input.leaves = leaves(array, spec, &|leaf| input.row_of_leaf(leaf))?;
    Ok(input)
}

fn hint(field: &Field) -> Option<bool> {
    field.metadata().get(IS_LIST)?.parse().ok()
}

/// `inherited` are the nulls of the structs around the array.
fn descend(
    mut path: Path,
    field: &Field,
    array: &ArrayRef,
    inherited: Option<&NullBuffer>,
    found: &mut Vec<(Path, ArrayRef)>,
) -> Result<()> {
    path.is_list = hint(field).or(path.is_list);
    // The library works out a bit for each item, and for a category an index too.
    memory::probe(if array.as_any_dictionary_opt().is_some() { 9 * array.len() } else { array.len() / 4 })?;
    let nulls = NullBuffer::union(inherited, array.logical_nulls().as_ref());
    if let Some(fields) = array.as_struct_opt() {
        let columns = fields.fields().iter().zip(fields.columns());
        return columns.filter(|(field, _)| !is_unnamed_pandas_index(field)).try_for_each(
            |(field, column)| descend(path.to_field(field.name())?, field, column, nulls.as_ref(), found),
        );
    }
    let (bounds, items) = match array.data_type() {
        DataType::List(_) => items_of(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())?,
        DataType::LargeList(_) => {
            items_of(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())?
        }
        DataType::Map(..) => items_of(array.as_map().offsets(), array.as_map().entries())?,
        DataType::FixedSizeList(_, size) => (
            Bounds::Stride(size.unsigned_abs() as usize),
            Some(Arc::clone(array.as_fixed_size_list().values())),
        ),
        _ => (Bounds::Stride(1), None),
    };
    let present =
        nulls.filter(|nulls| nulls.null_count() > 0).map(|nulls| memory::vector(nulls.iter())).transpose()?;
    path.levels.push(Level { len: array.len(), bounds, present });
    match (items, array.data_type()) {
        // Libraries differ in what they call the two fields.
        (Some(entries), DataType::Map(..)) => {
            let entries = entries.as_struct();
            (["key", "value"].into_iter().zip(entries.fields()).zip(entries.columns())).try_for_each(
                |((name, field), column)| descend(path.to_field(name)?, field, column, None, found),
            )
        }
        (
            Some(items),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
        ) => {
            if field.extension_type_name() == Some("arrow.fixed_shape_tensor") {
                unfold_tensor(field, &mut path.levels)
                    .map_err(|reason| refuse(path.name.as_deref().unwrap_or_default(), reason))?;
            }
            descend(path, item, &items, None, found)
        }
        _ => {
            found.push((path, Arc::clone(array)));
            Ok(())
        }
    }
}

impl Path {
    fn to_field(&self, name: &str) -> Allocated<Self> {
        Ok(Self {
            name: Some(self.name.as_ref().map_or_else(|| name.to_owned(), |outer| format!("{outer}/{name}"))),
            is_list: self.is_list,
            levels: memory::collect(self.levels.iter().map(Level::try_clone))?,
            is_item_field: !self.levels.is_empty(),
        })
    }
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

/// Only the items that the lists use, since they may be a small slice of many.
fn items_of<O: OffsetSizeTrait>(offsets: &[O], items: &dyn Array) -> Allocated<(Bounds, Option<ArrayRef>)> {
    let first = offsets[0].as_usize();
    let offsets = memory::vector(offsets.iter().map(|offset| offset.as_usize() - first))?;
    let items = items.slice(first, offsets[offsets.len() - 1]);
    Ok((Bounds::Offsets(offsets), Some(items)))
}
