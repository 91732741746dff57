//! Arrow arrays from decoded columns, and columns to encode from Arrow arrays.

mod export;
mod import;
mod leaves;

pub(crate) use export::{record_batch, schema_of};
pub(crate) use import::columns_of;

use arrow_schema::DataType;

use crate::example::dtype::DType;

/// The field metadata that says whether a column is a feature list, where its type would mislead.
const IS_LIST: &str = "tfrecord_rs.feature_list";

/// The types whose values lie in memory as NumPy's do.
const PLAIN_TYPES: [(DType, DataType); 11] = [
    (DType::I8, DataType::Int8),
    (DType::I16, DataType::Int16),
    (DType::I32, DataType::Int32),
    (DType::I64, DataType::Int64),
    (DType::U8, DataType::UInt8),
    (DType::U16, DataType::UInt16),
    (DType::U32, DataType::UInt32),
    (DType::U64, DataType::UInt64),
    (DType::F16, DataType::Float16),
    (DType::F32, DataType::Float32),
    (DType::F64, DataType::Float64),
];
