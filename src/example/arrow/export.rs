//! Decoded columns as Arrow arrays. Numbers and offsets move in without a copy.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, Int64Array, LargeListArray, LargeStringArray, RecordBatch,
    RecordBatchOptions, StructArray, make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, bit_util};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};

use super::{IS_LIST, PLAIN_TYPES};
use crate::error::{Error, Printable, Result};
use crate::example::decode::{Column, Values};
use crate::example::dtype::{DType, Numbers, with_vector};
use crate::example::spec::{Extent, Spec};
use crate::memory::{self, Allocated, NoMemory};

impl From<NoMemory> for ArrowError {
    fn from(_: NoMemory) -> Self {
        Self::MemoryError("there is not enough memory".to_owned())
    }
}

/// The Arrow schema, found by converting the columns of a batch of no records.
pub(crate) fn schema_of(specs: &[Spec], columns: Vec<Column<'_>>) -> Result<SchemaRef> {
    let field = |(spec, column): (&Spec, Column<'_>)| {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("feature \"{}\": {why}", Printable(&spec.name)))
        };
        if spec.name.contains('\0') {
            return Err(refuse(&"Arrow does not allow this column name")
                .with_hint("choose another name, and pass the stored one to the spec as key="));
        }
        let field = Field::new(
            &spec.name,
            array(spec, column).map_err(|error| refuse(&error))?.data_type().clone(),
            true,
        );
        let depth = spec.shape.len() + usize::from(spec.extent == Extent::Many);
        let is_misleading = if spec.is_list() {
            depth == 0
        } else {
            depth > 1 && spec.extent == Extent::Many && spec.partitions.is_empty()
        };
        Ok(if is_misleading { field.with_metadata([(IS_LIST, spec.is_list().to_string())]) } else { field })
    };
    Ok(Arc::new(Schema::new(specs.iter().zip(columns).map(field).collect::<Result<Vec<_>>>()?)))
}

pub(crate) fn record_batch(
    schema: &SchemaRef,
    specs: &[Spec],
    columns: Vec<Column<'_>>,
    rows: usize,
) -> Allocated<RecordBatch> {
    let arrays = specs
        .iter()
        .zip(columns)
        .map(|(spec, column)| array(spec, column))
        .collect::<std::result::Result<_, _>>();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch =
        arrays.and_then(|arrays| RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options));
    match batch {
        Err(ArrowError::MemoryError(_)) => Err(NoMemory),
        batch => Ok(batch.expect("the schema was made the same way")),
    }
}

fn array(spec: &Spec, column: Column<'_>) -> std::result::Result<ArrayRef, ArrowError> {
    memory::check()?;
    let present = || bits(column.cells, true, column.nulls.iter().copied()).map(NullBuffer::new);
    let mut nulls = (!column.nulls.is_empty()).then(present).transpose()?;
    let struct_nulls = nulls.take_if(|_| spec.extent == Extent::Any);
    let list_nulls = nulls.take_if(|_| column.offsets.is_some());
    let mut array = leaves(spec.dtype, column.values, nulls.take_if(|_| spec.shape.is_empty()))?;
    for (axis, size) in spec.shape.iter().enumerate().rev() {
        let size = i32::try_from(*size).map_err(|error| ArrowError::ExternalError(error.into()))?;
        array =
            Arc::new(FixedSizeListArray::try_new(item(&array), size, array, nulls.take_if(|_| axis == 0))?);
    }
    for offsets in column.rows.into_iter().rev() {
        array = list(array, offsets, None)?;
    }
    if let Some(offsets) = column.offsets {
        array = list(array, offsets, list_nulls)?;
    }
    if spec.extent == Extent::Any {
        let (offsets, sizes) = joined(&column.shapes)?;
        let sizes = Int64Array::from(memory::vector(sizes.into_iter().map(|size| size as i64))?);
        let shapes = list(Arc::new(sizes), offsets, None)?;
        let (fields, arrays, _) =
            StructArray::try_from(vec![("data", array), ("shape", shapes)])?.into_parts();
        array = Arc::new(StructArray::try_new(fields, arrays, struct_nulls)?);
    }
    column.steps.map_or(Ok(Arc::clone(&array)), |steps| list(array, steps, None))
}

fn leaves(
    dtype: DType,
    values: Values<'_>,
    nulls: Option<NullBuffer>,
) -> std::result::Result<ArrayRef, ArrowError> {
    match values {
        Values::Numbers(Numbers::Of8(bytes)) if dtype == DType::Bool => {
            let true_ones = (0..bytes.len()).filter(|index| bytes[*index] != 0);
            Ok(Arc::new(BooleanArray::new(bits(bytes.len(), false, true_ones)?, nulls)))
        }
        Values::Numbers(numbers) => {
            let Some((_, data_type)) = PLAIN_TYPES.into_iter().find(|(plain, _)| *plain == dtype) else {
                return Err(ArrowError::NotYetImplemented(format!("Arrow has no {dtype}")));
            };
            let (len, buffer) = with_vector!(numbers, vector => (vector.len(), Buffer::from_vec(vector)));
            ArrayData::builder(data_type).len(len).add_buffer(buffer).nulls(nulls).build().map(make_array)
        }
        Values::Decoded(spec, decoded) => array(&spec, *decoded),
        Values::Strings(strings) => {
            let (offsets, data) = joined(&strings)?;
            let (offsets, data) = (OffsetBuffer::new(offsets.into()), Buffer::from_vec(data));
            Ok(match dtype {
                DType::Str => Arc::new(LargeStringArray::try_new(offsets, data, nulls)?),
                _ => Arc::new(arrow_array::LargeBinaryArray::try_new(offsets, data, nulls)?),
            })
        }
    }
}

/// `len` bits that are all `usual`, except those at `others`. The library's builders cannot report a shortage.
fn bits(len: usize, usual: bool, others: impl Iterator<Item = usize>) -> Allocated<BooleanBuffer> {
    let mut bytes = memory::zeroed(len.div_ceil(8))?;
    others.for_each(|index| bit_util::set_bit(&mut bytes, index));
    if usual {
        bytes.iter_mut().for_each(|byte| *byte = !*byte);
    }
    Ok(BooleanBuffer::new(Buffer::from_vec(bytes), 0, len))
}

/// Where each part starts and the last one ends, and all their items.
fn joined<T: Copy>(parts: &[impl AsRef<[T]>]) -> Allocated<(Vec<i64>, Vec<T>)> {
    let mut items = memory::with_capacity(parts.iter().map(|part| part.as_ref().len()).sum())?;
    let mut offsets = memory::with_capacity(parts.len() + 1)?;
    offsets.push(0);
    for part in parts {
        items.extend_from_slice(part.as_ref());
        offsets.push(items.len() as i64);
    }
    Ok((offsets, items))
}

fn list(
    items: ArrayRef,
    offsets: Vec<i64>,
    nulls: Option<NullBuffer>,
) -> std::result::Result<ArrayRef, ArrowError> {
    Ok(Arc::new(LargeListArray::try_new(item(&items), OffsetBuffer::new(offsets.into()), items, nulls)?))
}

fn item(items: &ArrayRef) -> Arc<Field> {
    Arc::new(Field::new_list_field(items.data_type().clone(), true))
}
