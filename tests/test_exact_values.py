"""A value is kept, refused, or changed with a warning. It is never changed in silence."""

import io
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from shards import ID, write_ids

import tfrecord_rs as tfr
from tfrecord_rs import FeatureList, Fixed, Raw, Tensor, VarLen

TIME = 1709294400.123
WAYS = {
    "float": lambda writer, value: writer.write_example({"t": value}),
    "list": lambda writer, value: writer.write_example({"t": [1, value]}),
    "steps": lambda writer, value: writer.write_example({}, {"t": [[0.5], [value]]}),
    "array": lambda writer, value: writer.write_batch({"t": np.array([0.5, value])}),
    "objects": lambda writer, value: writer.write_batch({"t": [None, value]}),
    "ragged": lambda writer, value: writer.write_batch({"t": tfr.Ragged([value], [0, 0, 1])}),
    "arrow": lambda writer, value: writer.write_batch(pa.table({"t": [[value], None]})),
    "pandas": lambda writer, value: writer.write_batch(pd.DataFrame({"t": [np.nan, value]})),
}


def warnings_from(write, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with tfr.RecordWriter(io.BytesIO(), **options) as writer:
            write(writer)
            write(writer)
    assert all(each.category is tfr.TFRecordWarning and each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("value", [TIME, -TIME, 2**24 + 0.5, float(2**60 + 1024), 1e20])
def test_a_large_float_that_changes_warns_once(way, value):
    (message,) = warnings_from(lambda writer: WAYS[way](writer, value))
    assert all(word in message for word in ('"t"', 'Raw("float64"', 'Tensor("float64")'))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("value", [0.1, 2**24 - 0.3, 2.0**24, 2.0**100, float("inf"), float("nan")])
def test_a_small_or_unchanged_float_does_not_warn(way, value):
    assert warnings_from(lambda writer: WAYS[way](writer, value)) == []


@pytest.mark.parametrize(
    ("spec", "count"),
    [(Fixed("float32"), 0), (VarLen("float32"), 0), (Fixed("float64"), 1), (VarLen("float64"), 1)],
)
def test_only_a_float32_spec_asks_for_rounding(spec, count):
    assert len(warnings_from(lambda writer: WAYS["float"](writer, TIME), features={"t": spec})) == count


@pytest.mark.parametrize("spec", [Raw("float64", ()), Tensor("float64")])
def test_the_specs_that_the_warning_names_keep_the_value(spec):
    assert tfr.parse_example(tfr.encode_example({"t": TIME}, {"t": spec}), {"t": spec})["t"] == TIME


def test_each_feature_has_its_warning_and_a_null_has_none():
    hidden = np.ma.masked_array([TIME], [True])
    messages = warnings_from(lambda writer: writer.write_batch({"a": [TIME], "b": [TIME], "c": hidden}))
    assert [message[:11] for message in messages] == ['feature "a"', 'feature "b"']
    steps = {"t": FeatureList(VarLen("float32"))}
    assert warnings_from(lambda writer: WAYS["steps"](writer, TIME), features=steps) == []


def test_a_warning_that_is_raised_writes_nothing():
    with tfr.RecordWriter(file := io.BytesIO()) as writer:
        for _ in range(2):
            with pytest.raises(tfr.TFRecordWarning):
                writer.write_example({"t": TIME})
    assert file.getvalue() == b""


@pytest.mark.parametrize(
    ("results", "dtype"),
    [
        ([2**63 + 1, 2**60 + 1], np.uint64),
        ([np.uint64(2**60 + 1), np.int64(-1)], np.int64),
        ([2**63 + 1, -1], object),
        ([2**60 + 1, 0.5], object),
        ([2**70 + 1, 1], object),
        ([1, 0.5], np.float64),
        ([[np.float32("inf"), np.float32(2**60)]], np.float32),
        ([[np.float16(1), np.float16(2)]], np.float16),
        ([[1, 1e300]], np.float64),
        ([[2**63 + 1, 1], [2, 3]], np.uint64),
        ([[2**60 + 1, 0.5], [2, 3]], object),
        ([[2**63 + 1], [2**60 + 1, 1], []], np.uint64),
        ([2**63 + 1, None, 1], np.uint64),
    ],
    ids=str,
)
def test_a_transforms_integers_stay_exact(tmp_path, results, dtype):
    dataset = tfr.Dataset(write_ids(tmp_path, [len(results)]), ID, transform=lambda row: results[row["id"]])
    batch = dataset.get_batch(range(len(results)))
    assert (batch.tolist(), getattr(batch, "values", batch).dtype) == (results, dtype)


def test_integer_tensors_beside_float_ones_stay_exact(tmp_path, torch):
    results = [torch.tensor(2**24 + 1), torch.tensor(0.5)]
    dataset = tfr.Dataset(write_ids(tmp_path, [2]), ID, transform=lambda row: results[row["id"]])
    assert dataset.get_batch([0, 1]).tolist() == [2**24 + 1, 0.5]
