"""Random specs, values and wire forms, against TensorFlow's parsers and protobuf."""

import math
import struct

import needs
import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import by_protobuf, exact, example, nested, rows_of, varint
from reference import put

import tfrecord_rs as tfr

tf = needs.package("tensorflow")

INTS = st.integers(0, 63).flatmap(lambda bits: st.integers(-(2**bits), 2**bits - 1))
VALUES = {"int64": INTS, "float32": st.floats(width=32), "bytes": st.binary(max_size=20)}
TF_TYPES = {"int64": tf.int64, "float32": tf.float32, "bytes": tf.string}
KEYS = ["a", "b", "a_key_of_some_length", "a_key_of_more_length", "é" * 20, "k" * 130]
dtypes = st.sampled_from(list(VALUES))
shapes = st.sampled_from([(), (), (1,), (2,), (2, 2)])


def lists_of(dtype, count=None):
    return st.lists(VALUES[dtype], min_size=count or 0, max_size=5 if count is None else count)


@st.composite
def features_for(draw, dtype, count):
    """Mostly what the spec wants, so that whole batches parse, and sometimes anything."""
    if draw(st.integers(0, 14)) < 14:
        return dtype, draw(lists_of(dtype, count))
    return draw(st.none() | dtypes.flatmap(lambda other: st.tuples(st.just(other), lists_of(other))))


def agree(theirs, ours):
    """Both results, or None if both sides refuse."""
    try:
        want = theirs()
    except tf.errors.InvalidArgumentError:
        with pytest.raises(tfr.ConversionError):
            ours()
        return None
    return want, ours()


@settings(max_examples=300)
@given(st.data())
def test_against_parse_example(tmp_path, data):
    specs, cells = {}, {}
    for key in data.draw(st.sets(st.sampled_from(KEYS), min_size=1)):
        dtype, shape, form = data.draw(
            st.tuples(dtypes, shapes, st.sampled_from(["fixed", "default", "ragged"]))
        )
        count = None if form == "ragged" else math.prod(shape)
        default = data.draw(lists_of(dtype, count)) if form == "default" else None
        fixed = tf.io.FixedLenFeature(shape, TF_TYPES[dtype], default)
        specs[key] = tf.io.RaggedFeature(TF_TYPES[dtype]) if form == "ragged" else fixed
        cells[key] = (form == "fixed", features_for(dtype, count))
    needed, optional = (
        {key: cell for key, (must, cell) in cells.items() if must == side} for side in (True, False)
    )
    contexts = st.fixed_dictionaries(needed, optional=optional | {"unasked": features_for("bytes", None)})
    # Repeats take the batch past one tile, and through the paths that learn from earlier records.
    records = [example(context) for context in data.draw(st.lists(contexts, min_size=1, max_size=4))] * 18

    if results := agree(lambda: tf.io.parse_example(records, specs), lambda: tfr.parse_batch(records, specs)):
        want = {
            key: value.to_list() if isinstance(value, tf.RaggedTensor) else value.numpy()
            for key, value in results[0].items()
        }
        assert exact(results[1]) == exact(want)
        path = put(tmp_path / "f", records)
        assert rows_of(tfr.read_batches(path, specs, batch_size=35)) == rows_of([want])
        assert exact(list(tfr.read_examples(path, specs))) == rows_of([want])


@settings(max_examples=200)
@given(st.data())
def test_against_parse_sequence_example(data):
    specs, lists = {}, {}
    for key in data.draw(st.sets(st.sampled_from(KEYS), min_size=1, max_size=3)):
        dtype, shape, is_ragged, allow_missing = data.draw(
            st.tuples(dtypes, shapes, st.booleans(), st.booleans())
        )
        dense = tf.io.FixedLenSequenceFeature(shape, TF_TYPES[dtype], allow_missing)
        specs[key] = tf.io.RaggedFeature(TF_TYPES[dtype]) if is_ragged else dense
        lists[key] = st.lists(features_for(dtype, None if is_ragged else math.prod(shape)), max_size=3)
    drawn = data.draw(
        st.lists(
            st.fixed_dictionaries(lists) | st.fixed_dictionaries({}, optional=lists), min_size=1, max_size=3
        )
    )
    records = [example({"id": ("int64", [index])}, steps) for index, steps in enumerate(drawn)]
    context = {"id": tf.io.FixedLenFeature((), tf.int64)}
    ours = context | {key: tfr.FeatureList(spec) for key, spec in specs.items()}

    if results := agree(
        lambda: tf.io.parse_sequence_example(records, context, specs), lambda: tfr.parse_batch(records, ours)
    ):
        (_, sequences, lengths), batch = results
        assert batch["id"].tolist() == list(range(len(records)))
        for key, want in sequences.items():
            if key in lengths:
                assert batch[key].lengths.tolist() == lengths[key].numpy().tolist()
                assert exact(batch[key].to_dense()) == exact(want.numpy())
            else:
                assert exact(batch[key]) == exact(want.to_list())
        assert exact([tfr.parse_example(record, ours) for record in records]) == rows_of([batch])


PADDING = st.sampled_from([0, 0, 0, 1, 2])
UNKNOWN = st.sampled_from(
    [b"\x48\x05", b"\x51" + bytes(8), nested(11, b"xy"), b"\x65" + bytes(4), b"\x6b\x08\x01\x6c"]
)


def message(number, fields, most=3, unknown=UNKNOWN):
    parts = st.lists(st.one_of(fields, fields.map(bytes), fields.map(bytes), unknown), max_size=most)
    return st.builds(lambda parts, padding: nested(number, *parts, padding=padding), parts, PADDING)


NUMBERS = st.builds(varint, INTS, PADDING)
FLOATS = st.floats(width=32).map(struct.Struct("<f").pack)
KINDS = [
    message(1, st.binary(max_size=5).map(lambda value: nested(1, value))),
    message(2, FLOATS.map(b"\x0d".__add__) | message(1, FLOATS, unknown=st.nothing())),
    message(3, NUMBERS.map(b"\x08".__add__) | message(1, NUMBERS, 40, st.nothing())),
]


def entries(value):
    key = st.sampled_from([b"a", b"b", b"c" * 30]).map(lambda key: nested(1, key))
    return st.tuples(key, value).map(lambda pair: nested(1, *pair)) | message(
        1, key | value, unknown=st.nothing()
    )


WIRE = st.lists(
    message(1, entries(message(2, st.one_of(KINDS))), 4)
    | message(2, entries(message(2, message(1, st.one_of(KINDS)))))
    | UNKNOWN,
    max_size=3,
).map(b"".join)


@settings(max_examples=600)
@given(WIRE)
def test_unusual_wire_forms_against_protobuf(tmp_path, record):
    record = example({"first": ("int64", [1])}) + record
    want, found = by_protobuf(record), tfr.parse_example(record)
    assert exact(found) == want
    # The same through compiled specs, with enough after each record for the fast paths to run.
    context = tf.train.SequenceExample.FromString(record).context.feature
    specs = {key: tfr.VarLen(getattr(found[key], "dtype", "bytes")) for key in context}
    specs |= {
        f"{key}!": tfr.Fixed(spec.dtype, key=key) for key, spec in specs.items() if len(want[key] or ()) == 1
    }
    row = {key: want[key[:-1]][0] if key.endswith("!") else want[key] or [] for key in specs}
    assert rows_of(tfr.read_batches(put(tmp_path / "f", [record] * 70), specs)) == [row] * 70


@settings(max_examples=600)
@given(WIRE, st.data())
def test_mangled_records_are_refused_or_read_as_protobuf_reads_them(record, data):
    at = data.draw(st.integers(0, len(record)))
    record = (
        record[:at]
        + data.draw(st.binary(max_size=1))
        + record[at + data.draw(st.sampled_from([0, 1, 999])) :]
    )
    try:
        found = exact(tfr.parse_example(record))
    except tfr.ExampleDecodeError:
        return
    try:
        want = by_protobuf(record)
    except DecodeError:
        # Protobuf also checks a list that a later one of another kind replaces.
        return
    # Python's protobuf drops a map entry that has an unknown field, and we keep it.
    message = tf.train.SequenceExample.FromString(record)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert found == want or message.ByteSize() < size


DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]


@pytest.mark.parametrize("dtype", [*DTYPES, "bytes"])
@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (0, 2)])
def test_tensors_against_tensorflow(dtype, shape):
    numbers = np.arange(math.prod(shape)).reshape(shape) * 37 - 50
    array = (
        np.array(np.char.mod(b"%d", numbers) if numbers.size else numbers, object)
        if dtype == "bytes"
        else numbers.astype(dtype)
    )
    array = np.asarray(array)
    tensor = tf.constant(array, tf.string if dtype == "bytes" else dtype)
    serialized = tf.io.serialize_tensor(tensor).numpy()
    specs = {"t": tfr.Tensor(dtype)}
    assert tfr.parse_example(tfr.encode_example({"t": array}, specs))["t"] == [serialized]
    one = array.ravel()[:1].tolist() or [b"" if dtype == "bytes" else np.zeros((), dtype).item()]
    short = tf.make_tensor_proto(one if array.size else [], tensor.dtype, shape).SerializeToString()
    for proto in (serialized, tf.make_tensor_proto(tensor).SerializeToString(), short):
        found = np.asarray(tfr.parse_example(example({"t": ("bytes", [proto])}), specs)["t"], array.dtype)
        np.testing.assert_array_equal(
            found, np.asarray(tf.io.parse_tensor(proto, tensor.dtype).numpy(), array.dtype), strict=True
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_raw_is_the_arrays_bytes(dtype):
    array = (np.arange(12).reshape(2, 3, 2) % 5).astype(dtype)
    records = [example({"r": ("bytes", [row.tobytes()])}) for row in array]
    batch = tfr.parse_batch(records, {"r": tfr.Raw(dtype, (3, 2)), "rows": tfr.Raw(dtype, (-1, 2), key="r")})
    np.testing.assert_array_equal(batch["r"], array, strict=True)
    np.testing.assert_array_equal(batch["rows"].to_dense(), array, strict=True)
    assert tfr.encode_example({"r": array[0]}, {"r": tfr.Raw(dtype, (3, 2))}) == records[0]
