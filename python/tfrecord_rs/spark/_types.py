"""Spark's column types, and what each is in an Example."""

from typing import Any

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.types import ArrayType, DataType, StructField, StructType

from .._errors import InvalidArgumentsError
from .._features.schema import ColumnSet, NativeSpec, native_spec
from .._features.specs import FeatureList, Fixed, Spec, VarLen
from .._read.inference import LIST_PREFIX
from ._settings import RecordType

RAW_SCHEMA = StructType([StructField("byteArray", types.BinaryType())])

# For each type of single values: the dtype to decode it as, and the Arrow type that Spark takes.
_LEAVES: dict[DataType, tuple[str, Any]] = {
    types.LongType(): ("int64", pa.int64()),
    types.FloatType(): ("float32", pa.float32()),
    types.BinaryType(): ("bytes", pa.binary()),
    types.StringType(): ("str", pa.string()),
    types.BooleanType(): ("bool", pa.bool_()),
    types.ByteType(): ("int8", pa.int8()),
    types.ShortType(): ("int16", pa.int16()),
    types.IntegerType(): ("int32", pa.int32()),
    types.DoubleType(): ("float64", pa.float64()),
    types.TimestampType(): ("int64", pa.timestamp("us", "UTC")),
    types.TimestampNTZType(): ("int64", pa.timestamp("us")),
}
_INFERRED = {"int64": types.LongType(), "float32": types.FloatType(), "bytes": types.BinaryType()}
_ADVICE = {
    "DecimalType": "cast it to float, long or string",
    "StructType": "ask for its fields as columns named `outer/inner`",
    "VectorUDT": "convert it with pyspark.ml.functions.vector_to_array",
}


def type_of(spec: Spec) -> DataType:
    """The type for an inferred spec. Spark's arrays have no fixed length."""
    if isinstance(spec, FeatureList):
        return ArrayType(ArrayType(_INFERRED[str(spec.spec.dtype)]))
    leaf = _INFERRED[str(spec.dtype)]
    return leaf if isinstance(spec, Fixed) and not spec.shape else ArrayType(leaf)


def columns_of(schema: StructType, *, is_inferred: bool) -> ColumnSet:
    names = set(schema.names)
    return ColumnSet([_spec_of(field, names) for field in schema], is_inferred, is_inferred)


def arrow_schema(schema: StructType) -> Any:
    return pa.schema([pa.field(field.name, _arrow_type(field.dataType), field.nullable) for field in schema])


def check_raw(schema: StructType) -> None:
    if [field.dataType for field in schema] != [types.BinaryType()]:
        raise InvalidArgumentsError(
            f"recordType ByteArray needs exactly one binary column, not {schema.simpleString()}"
        )


def check_writable(
    schema: StructType, record_type: RecordType | None, prefix: str = "", outer: int = 0
) -> None:
    """Refuse on the driver what no task could write. The fields are inside `outer` arrays."""
    for field in schema:
        name, (leaf, depth) = prefix + field.name, _unwrap(field.dataType)
        if isinstance(leaf, StructType):
            check_writable(leaf, record_type, f"{name}/", outer + depth)
        elif not isinstance(leaf, types.NullType):
            _check(name, field.dataType, outer)
        if outer + depth == 2 and record_type == "Example":
            raise InvalidArgumentsError(
                f"the column {name!r} holds arrays of arrays, which need recordType SequenceExample"
            )


def _spec_of(field: StructField, names: set[str]) -> NativeSpec:
    leaf, depth = _check(field.name, field.dataType)
    dtype = _LEAVES[leaf][0]
    if depth == 2:
        # A list gets the prefix only if the context has its name too.
        key = field.name.removeprefix(LIST_PREFIX)
        return native_spec(field.name, FeatureList(VarLen(dtype), key=key if key in names else None))
    spec = native_spec(field.name, VarLen(dtype) if depth else Fixed(dtype))
    return spec._replace(nullable=field.nullable)


def _check(name: str, kind: DataType, outer: int = 0) -> tuple[DataType, int]:
    leaf, depth = _unwrap(kind)
    if leaf not in _LEAVES or outer + depth > 2:
        advice = _ADVICE.get(
            type(leaf).__name__, "use numbers, strings or binary, in up to two levels of arrays"
        )
        raise InvalidArgumentsError(
            f"the column {name!r} is {kind.simpleString()}, which a feature cannot store", hint=advice
        )
    return leaf, depth


def _unwrap(kind: DataType) -> tuple[DataType, int]:
    """What is inside all the arrays, and how many there are."""
    depth = 0
    while isinstance(kind, ArrayType):
        kind, depth = kind.elementType, depth + 1
    # A collation changes only how text compares.
    return types.StringType() if isinstance(kind, types.StringType) else kind, depth


def _arrow_type(kind: DataType) -> Any:
    if isinstance(kind, ArrayType):
        return pa.list_(pa.field("element", _arrow_type(kind.elementType), kind.containsNull))
    return _LEAVES[_unwrap(kind)[0]][1]
