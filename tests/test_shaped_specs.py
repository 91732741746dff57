"""Specs with partitions, padding or open dimensions, compared with TensorFlow."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import example, floats, ints, strings
from reference import put

import tfrecord_rs as tfr

FORMS = {
    "RowLengths": "row_lengths",
    "RowSplits": "row_splits",
    "RowStarts": "row_starts",
    "RowLimits": "row_limits",
    "ValueRowIds": "value_rowids",
}
ROWS = st.lists(st.lists(st.lists(st.integers(-5, 5), max_size=3), max_size=3), max_size=3)


@pytest.mark.parametrize("form", FORMS)
@given(st.lists(ROWS, min_size=1, max_size=3))
def test_ragged_features(tf, tmp_path_factory, form, nested):
    records = []
    for rows in nested:
        tensor = tf.ragged.constant(rows, tf.int64, ragged_rank=2)
        outer, inner = getattr(tensor._row_partition, FORMS[form])(), tensor.values.row_lengths()
        keys = {"values": tensor.flat_values, "outer": outer, "inner": inner}
        records.append(example({key: ints(*values.numpy().tolist()) for key, values in keys.items()}))
    partitions = [getattr(tf.io.RaggedFeature, form)("outer"), tf.io.RaggedFeature.RowLengths("inner")]
    specs = {"x": tf.io.RaggedFeature(tf.int64, "values", partitions)}
    # Row ids cannot tell of empty rows at the end, so TensorFlow is the measure and `nested` is not.
    expected = [tf.io.parse_single_example(record, specs)["x"].to_list() for record in records]
    path = put(tmp_path_factory.mktemp("ragged") / "f", records)
    assert tfr.parse_batch(records, specs)["x"].tolist() == expected
    assert [row["x"].tolist() for row in tfr.read_examples(path, specs)] == expected
    assert pa.table(tfr.read_arrow(path, specs))["x"].to_pylist() == expected


def test_uniform_partitions_and_feature_lists(tf):
    ragged = tf.io.RaggedFeature
    partitions = [ragged.UniformRowLength(2), ragged.RowLengths("n"), ragged.UniformRowLength(2)]
    spec = ragged(tf.string, "v", partitions)
    values, lengths = strings(*(b"%d" % number for number in range(6))), ints(2, 0, 0, 1)
    record = example({"v": values, "n": lengths}, {"v": [values, strings()], "n": [lengths, ints()]})
    context, steps = tf.io.parse_single_sequence_example(record, {"x": spec}, {"x": spec})
    ours = tfr.parse_example(record, {"context": spec, "steps": tfr.FeatureList(spec)})
    assert ours["context"].tolist() == context["x"].to_list()
    assert ours["steps"].tolist() == steps["x"].to_list()


@pytest.mark.parametrize(
    ("form", "numbers"),
    [
        ("RowLengths", [1, 1]),
        ("RowLengths", [4, -1]),
        ("RowLengths", []),
        ("RowSplits", [1, 3]),
        ("RowStarts", [0, 4]),
        ("RowLimits", [2, 1, 3]),
        ("ValueRowIds", [1, 0, 0]),
    ],
)
def test_rows_that_do_not_fit_the_values(tf, form, numbers):
    specs = {"x": tf.io.RaggedFeature(tf.float32, "v", [getattr(tf.io.RaggedFeature, form)("n")])}
    with pytest.raises(tfr.ConversionError, match='under "n"'):
        tfr.parse_example(example({"v": floats(1, 2, 3), "n": ints(*numbers)}), specs)
    with pytest.raises(tfr.TFRecordError, match="reading"):
        tfr.encode_example({"x": [[1.0]]}, specs)


def test_a_row_id_cannot_ask_for_any_amount_of_memory(tf):
    specs = {"x": tf.io.RaggedFeature(tf.float32, "v", [tf.io.RaggedFeature.ValueRowIds("n")])}
    with pytest.raises(tfr.TFRecordError, match="256 MiB"):
        tfr.parse_example(example({"v": floats(1), "n": ints(2**50)}), specs)


@pytest.mark.parametrize(("values", "fill"), [([1, 2], -1), ([0.5, 1.5], -0.25), ([b"a", b"b"], b"<pad>")])
def test_the_padding_value(tf, tmp_path, values, fill):
    records = [tfr.encode_example({"x": values}), tfr.encode_example({"x": values[:1]}), b""]
    dtype = {int: tf.int64, float: tf.float32, bytes: tf.string}[type(fill)]
    specs = {"x": tf.io.FixedLenSequenceFeature((), dtype, allow_missing=True, default_value=fill)}
    expected = tf.io.parse_example(records, specs)["x"].numpy().tolist()
    path = put(tmp_path / "f", records)
    column = next(tfr.read_batches(path, specs))["x"]
    gathered = pickle.loads(pickle.dumps(tfr.Dataset(path, specs))).get_batch(range(3))["x"]
    for same in (column, gathered, column[:], column[[0, 1, 2]], pickle.loads(pickle.dumps(column))):
        assert same.to_dense().tolist() == expected
    assert not column.to_dense(0)[2, 0]


@pytest.mark.parametrize(("values", "fill"), [([1, 2], -1), ([0.5, 1.5], -0.25)])
def test_the_padding_value_comes_through_workers(tf, torch, tmp_path, values, fill):
    from tfrecord_rs.torch import BatchDataset

    records = [tfr.encode_example({"x": values}), tfr.encode_example({"x": values[:1]}), b""]
    dtype = tf.int64 if isinstance(fill, int) else tf.float32
    specs = {"x": tf.io.FixedLenSequenceFeature((), dtype, allow_missing=True, default_value=fill)}
    dataset = BatchDataset(put(tmp_path / "f", records), specs, batch_size=3, shuffle=False)
    (batch,) = torch.utils.data.DataLoader(dataset, None, num_workers=1)
    assert batch["x"].to_dense().tolist() == tf.io.parse_example(records, specs)["x"].numpy().tolist()


def test_a_padding_value_that_tensorflow_would_refuse(tf):
    specs = {"x": tf.io.FixedLenSequenceFeature([2], tf.int64, True, [8, 9])}
    with pytest.warns(tfr.TFRecordWarning, match="default_value"):
        assert tfr.parse_example(example({"x": ints(1, 2)}), specs)["x"].tolist() == [[1, 2]]


@pytest.mark.parametrize("spec", [tfr.Raw("int16", (2, -1, 3)), tfr.Tensor("int16", (-1, -1, 3))])
def test_an_open_later_dimension(tmp_path, spec):
    arrays = [np.arange(6 * size, dtype=np.int16).reshape(2, size, 3) for size in (2, 2, 0, 1)]
    with tfr.RecordWriter(tmp_path / "f", features={"x": spec}) as writer:
        writer.write_batch({"x": arrays})
        with pytest.raises(tfr.ExampleEncodeError, match="shape"):
            writer.write_example({"x": np.zeros((2, 3, 2), np.int16)})
    assert pa.table(tfr.read_arrow(tmp_path / "f", {"x": spec}))["x"].to_pylist() == [
        {"data": array.ravel().tolist(), "shape": list(array.shape)} for array in arrays
    ]
    columns = [batch["x"] for batch in tfr.read_batches(tmp_path / "f", {"x": spec}, batch_size=2)]
    assert [(column.dtype, column.shape) for column in columns] == [(object, (2,))] * 2
    assert all(map(np.array_equal, np.concatenate(columns), arrays))
    with pytest.raises(tfr.ConversionError):
        tfr.parse_example(tfr.encode_example({"x": bytes(14)}), {"x": tfr.Raw("int16", (2, -1, 3))})
