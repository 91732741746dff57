import gc
import json
import pickle
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import exact, example, floats, ints, rows_of, strings
from reference import flip, frame, interleaved, put, until_error

import tfrecord_rs as tfr
from tfrecord_rs import FeatureList, Fixed, Ragged, Raw, Tensor, VarLen

ID = {"id": Fixed("int64")}


def numbered(numbers):
    return [example({"id": ints(number), "pad": strings(bytes(150))}) for number in numbers]


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


@pytest.fixture(params=["in memory", "from a file"])
def parse(request, tmp_path):
    """Only records in a file have bytes after them, which the fastest paths need."""
    if request.param == "in memory":
        return tfr.parse_batch

    def from_file(records, features):
        reader = tfr.read_batches(
            put(tmp_path / "f", [*records, bytes(200)]), features, batch_size=len(records)
        )
        return next(reader)

    return from_file


def test_filled_empty_kindless_and_absent(parse):
    records = [example({"k": ints(7)}), example({"k": ints()}), example({"k": None}), example()]
    assert exact([tfr.parse_example(record) for record in records]) == [
        {"k": [7]},
        {"k": []},
        {"k": None},
        {},
    ]
    batch = parse(records, {"null": Fixed("int64", nullable=True, key="k"), "k": VarLen("int64")})
    assert exact(batch) == {"null": [7, None, None, None], "k": [[7], [], [], []]}
    assert isinstance(batch["null"], np.ma.MaskedArray)
    assert parse(records[:1] + records[2:], {"k": Fixed("int64", default=-1)})["k"].tolist() == [7, -1, -1]
    with pytest.raises(tfr.ConversionError, match="takes 1 value, but there are 0"):
        parse(records[1:], {"k": Fixed("int64", default=-1)})
    with pytest.raises(tfr.ConversionError, match=r"no such key.*default or nullable"):
        parse(records[3:], {"k": Fixed("int64")})


def test_strings_have_one_type_and_keep_their_zeros(parse):
    values = [[], [b"a\0\0"], [b"", b"\0"]]
    records = [example({"s": strings(*row)}) for row in values]
    assert [tfr.parse_example(record)["s"] for record in records] == values
    column = parse(records, {"s": VarLen("bytes")})["s"]
    assert (column.values.dtype, column.tolist()) == (object, values)


def test_extreme_numbers_are_exact(parse):
    whole, real = (
        [-1, 2**31, -(2**63), 2**63 - 1, 2**56, 0],
        [float("nan"), -0.0, float("inf"), 1e-45, 0.5, 0.0],
    )
    records = [example({"i": ints(i), "f": floats(f)}) for i, f in zip(whole, real, strict=True)]
    batch = parse(records, {"i": Fixed("int64"), "u": Fixed("uint64", key="i"), "f": Fixed("float32")})
    assert (batch["i"].tolist(), batch["u"].tolist()) == (whole, [value % 2**64 for value in whole])
    assert batch["f"].tobytes() == np.array(real, np.float32).tobytes()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"])
@pytest.mark.parametrize("spec", [Fixed, VarLen])
def test_narrowing_is_checked(parse, dtype, spec):
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    records = [example({"k": ints(value)}) for value in (least, most)] * 20
    column = parse(records, {"k": spec(dtype)})["k"]
    np.testing.assert_array_equal(
        getattr(column, "values", column), np.array([least, most] * 20, dtype), strict=True
    )
    for value in (least - 1, most + 1):
        with pytest.raises(tfr.ConversionError, match=f"holds {value}, which {dtype} cannot"):
            parse([example({"k": ints(value)}), *records], {"k": spec(dtype)})


@pytest.mark.parametrize(("dtype", "stored"), [("int32", ints), ("uint8", ints), ("float64", floats)])
def test_long_and_short_lists_are_narrowed_in_order(parse, dtype, stored):
    rows = [
        [(row + at) % 251 for at in range(size)] for row, size in enumerate([3, 1500, 0, 700, 700, 1] * 7)
    ]
    column = parse([example({"k": stored(*row)}) for row in rows], {"k": VarLen(dtype)})["k"]
    assert (column.values.dtype, [row.tolist() for row in column]) == (dtype, rows)


def test_other_floats_and_defaults(parse):
    features = {
        "half": Fixed("float16", key="f", default=2),
        "double": Fixed(np.float64, key="f", default=0.1),
        "grid": Fixed("uint8", (2, 2), default=[1, 2, 3, 4]),
        "text": Fixed("str", 2, default="é"),
    }
    batch = parse([example({"f": floats(0.5)}), example()], features)
    assert [column.dtype for column in batch.values()] == [np.float16, np.float64, np.uint8, object]
    assert [column.tolist() for column in batch.values()] == [
        [0.5, 2],
        [0.5, 0.1],
        [[[1, 2], [3, 4]]] * 2,
        [["é", "é"]] * 2,
    ]


def test_one_records_values():
    record = example({"i": ints(1), "s": strings(b"a"), "v": ints(1, 2, 3, 4)}, {"l": [ints(1), ints(2)]})
    found = tfr.parse_example(
        record,
        {
            "i": Fixed("int32"),
            "s": Fixed("bytes"),
            "t": Fixed(str, key="s"),
            "null": Fixed("int64", 2, nullable=True),
            "v": VarLen("int64", 2),
            "l": FeatureList(Fixed("int64")),
            "r": FeatureList(VarLen("int64"), key="l"),
        },
    )
    assert [type(value) for value in found.values()] == [
        np.int32,
        bytes,
        str,
        type(None),
        np.ndarray,
        np.ndarray,
        Ragged,
    ]
    assert list(exact(found).values()) == [1, b"a", "a", None, [[1, 2], [3, 4]], [1, 2], [[1], [2]]]


def test_a_list_and_a_context_key_may_share_a_name():
    record = example({"a": ints(1)}, {"a": [ints(2), None], "b": []})
    assert exact(tfr.parse_example(record)) == {"a": [1], "feature_lists/a": [[2], None], "b": []}


@pytest.mark.parametrize(
    ("record", "spec", "message"),
    [
        (example({"k": floats()}), VarLen("int64"), "int64 was asked for, but it is stored as float32"),
        (example({"k": ints(1)}), Fixed("float32", nullable=True), "stored as int64"),
        (example({"k": ints(1, 2, 3)}), VarLen("int64", 2), "a multiple of 2 values, but there are 3"),
        (example({"k": floats(1e9)}), Fixed("float16"), "which float16 cannot"),
        (example({"k": strings(b"\xff")}), Fixed("str"), "not valid UTF-8"),
        (example({"k": strings(b"abc")}), Raw("int16", -1), "3 bytes"),
        (example({"k": strings(b"\2")}), Raw("bool", ()), "neither 0 nor 1"),
        (example({"k": strings(b"a", b"b")}), Raw("uint8", -1), "one bytes value"),
        (tfr.encode_example({"k": [1.0]}, {"k": Tensor("float32")}), Tensor("int32"), "holds float32"),
        (tfr.encode_example({"k": [1.0]}, {"k": Tensor("float32")}), Tensor("float32", ()), r"has \[1\]"),
        (
            example({"k": strings(bytes.fromhex("0801120912070880808080802a"))}),
            Tensor("float32"),
            "too few to fill",
        ),
        (example({}, {"k": [ints(1)]}), VarLen("int64"), "FeatureList"),
        (example({"j": ints(1)}), FeatureList(VarLen("int64"), allow_missing=False), "no such feature list"),
    ],
)
def test_what_does_not_fit(parse, record, spec, message):
    with pytest.raises(tfr.ConversionError, match=message) as caught:
        parse([record], {"k": spec})
    assert (caught.value.feature, caught.value.record) == ("k", 0)


def test_what_is_malformed():
    with pytest.raises(tfr.ExampleDecodeError, match=r"not an Example.*JSON"):
        tfr.parse_example(b'["hash", 108, "0100"]')
    cut_number = bytes.fromhex("0a0c0a0a0a016112051a030a0181")
    with pytest.raises(tfr.ExampleDecodeError, match="malformed") as caught:
        tfr.parse_example(cut_number)
    assert caught.value.feature == "a"
    assert tfr.parse_example(cut_number, {"b": Fixed("int64", default=0)}) == {"b": 0}
    assert tfr.parse_example(b"") == tfr.parse_example(b"\n\0") == {}


def test_keys_in_any_order_and_any_number(parse):
    rng = np.random.default_rng(0)
    keys = [
        f"{prefix}{n:03}{suffix}"
        for n in range(150)
        for prefix, suffix in [("", ""), ("feature_", "_embedding")]
    ]
    orders = [keys] * 20 + [keys[::-1]] * 300 + [rng.permutation(keys)[:200].tolist() for _ in range(20)]
    entries = {key: example({key: ints(index)}) for index, key in enumerate(keys)}
    # Example and BytesList both hold one field of bytes numbered 1.
    from tensorflow.core.example.feature_pb2 import BytesList

    records = [
        BytesList(value=[b"".join(entries[key][2:] for key in order)]).SerializeToString() for order in orders
    ]
    batch = parse(records, {key: Fixed("int64", default=-1) for key in keys[::3]})
    for index, key in list(enumerate(keys))[::3]:
        assert batch[key].tolist() == [index if key in order else -1 for order in orders]


@pytest.mark.parametrize("length", [1, 4, 5, 12, 13, 20, 21, 27, 28, 40])
def test_a_key_is_not_taken_for_an_earlier_one_that_differs_in_one_byte(parse, length):
    key = "a" * length
    others = [f"{key[:at]}b{key[at + 1 :]}" for at in range(length)]
    order = [key, *others, key] * 3
    records = [example({own: ints(row)}) for row, own in enumerate(order)]
    batch = parse(records, {own: Fixed("int64", default=-1) for own in order})
    for wanted, column in batch.items():
        assert column.tolist() == [row if own == wanted else -1 for row, own in enumerate(order)]


def test_what_is_handed_out_is_the_callers(tmp_path):
    with tfr.RecordWriter(tmp_path / "f") as writer:
        writer.write_batch({"t": np.arange(4000 * 512).reshape(4000, 512)})
    with tfr.read_batches(tmp_path / "f", batch_size=100) as reader:
        # Dropping some batches lets their memory be reused, which must not touch the others.
        kept = [batch["t"] for batch in islice(reader, 0, None, 3)]
    del reader
    gc.collect()
    for index, column in enumerate(kept):
        column += 1
        np.testing.assert_array_equal(column.ravel(), np.arange(100 * 512) + index * 300 * 512 + 1)
    assert next(tfr.read_examples(tmp_path / "f"))["t"].flags.owndata


@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=4),
    st.integers(1, 3),
    st.integers(1, 40),
    st.booleans(),
    st.data(),
)
def test_batches_across_files_with_skips_and_resumes(tmp_path, counts, width, size, drop, data):
    files = [list(range(100 * file, 100 * file + count)) for file, count in enumerate(counts)]
    paths = [
        put(tmp_path / str(file), numbered(numbers), ["none", "gzip"][file % 2])
        for file, numbers in enumerate(files)
    ]
    left = interleaved(files, width)

    def reader():
        options = {
            "threads": data.draw(st.integers(1, 3)),
            "buffer_size": data.draw(st.sampled_from([None, 50])),
        }
        return tfr.read_batches(paths, ID, batch_size=size, drop_remainder=drop, interleave=width, **options)

    current = reader()
    for skip in data.draw(st.lists(st.integers(0, 9), max_size=3)):
        del left[:skip]
        if (batch := next(current.skip(skip), None)) is not None:
            assert batch["id"].tolist() == left[:size]
        else:
            assert len(left) < (size if drop else 1)
        del left[:size]
        if data.draw(st.booleans()):
            state, current = json.loads(json.dumps(current.state_dict())), reader()
            current.load_state_dict(state)
    want = [left[start : start + size] for start in range(0, len(left), size)]
    assert ids(current) == [batch for batch in want if len(batch) == size or not drop]


@pytest.mark.parametrize("drop", [False, True])
def test_damage_comes_after_a_short_batch(tmp_path, drop):
    data = frame(*numbered(range(10)))
    (tmp_path / "a").write_bytes(flip(data, len(data) * 65 // 100))
    reader = tfr.read_batches(
        [tmp_path / "a", put(tmp_path / "b", numbered(range(20, 24)))], batch_size=4, drop_remainder=drop
    )
    batches, error = until_error(reader)
    assert (ids(batches), type(error)) == ([[0, 1, 2, 3], [4, 5]][: 2 - drop], tfr.ChecksumMismatch)
    assert ids(reader) == [[20, 21, 22, 23]]


@pytest.mark.parametrize("drop", [False, True])
def test_a_bad_record_costs_only_itself(tmp_path, drop):
    records = numbered(range(9000))
    records[5002], records[5003] = example({"id": floats(1)}), b"junk"
    path = put(tmp_path / "f", records)
    reader = tfr.read_batches(path, ID, batch_size=1000, drop_remainder=drop, threads=3)
    batches, error = until_error(reader)
    assert np.concatenate(ids(batches)).tolist() == list(range(5000 if drop else 5002))
    assert (type(error), error.path, error.record, error.offset) == (
        tfr.ConversionError,
        path,
        5002,
        len(frame(*records[:5002])),
    )
    batches, error = until_error(reader)
    assert (batches, type(error), error.record) == ([], tfr.ExampleDecodeError, 5003)
    assert np.concatenate(ids(reader)).tolist() == list(range(5004, 8004 if drop else 9000))

    reader = tfr.read_examples(path, ID)
    assert [row["id"] for row in until_error(reader)[0]] == list(range(5002))
    assert next(reader.skip(1)) == {"id": 5004}


@pytest.mark.parametrize(
    "make",
    [
        lambda: Fixed("int"[::-1]),
        lambda: Fixed("complex64"),
        lambda: Fixed(None),
        lambda: Fixed("S5"),
        lambda: Raw(">i4", 1),
        lambda: Raw("bytes", 1),
        lambda: Raw("int8", (-1, 2, -1)),
        lambda: Fixed("int64", (0,)),
        lambda: Fixed("int64", (None,)),
        lambda: Fixed("int64", (2**40,)),
        lambda: Fixed("int64", "ab"),
        lambda: Fixed("int64", 3, default=[1, 2]),
        lambda: Fixed("int64", default=0.5),
        lambda: Fixed("int8", default=300),
        lambda: Fixed("float32", default=1e300),
        lambda: Fixed("bytes", default=0),
        lambda: Fixed("int64", key=3),
        lambda: FeatureList(FeatureList(Fixed("int64"))),
        lambda: tfr.parse_example(b"", {"a": "int64"}),
        lambda: tfr.parse_example(b"", {1: Fixed("int64")}),
        lambda: tfr.parse_batch([], None),
    ],
)
def test_wrong_specs(make):
    with pytest.raises(tfr.InvalidArgumentsError):
        make()


def test_specs_are_values():
    specs = [
        Fixed("float32", (2,), default=(float("inf"), 0.1), key="k"),
        Fixed(bytes, default=b"", nullable=True),
        Fixed("int64", default=0),
        Raw("uint8", ()),
        Tensor("str", ()),
        Tensor("int8"),
        FeatureList(VarLen(np.int32, [3]), allow_missing=False),
    ]
    assert eval(repr(specs), vars(tfr)) == pickle.loads(pickle.dumps(specs)) == specs
    assert (len(set(specs)), repr(specs[2])) == (len(specs), "Fixed('int64', default=0)")


def test_tensorflows_other_specs(tf):
    features = {
        "sparse": tf.io.VarLenFeature(tf.int64),
        "k": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True),
        "pairs": tf.io.RaggedFeature(tf.int64, "k", [tf.io.RaggedFeature.UniformRowLength(2)]),
    }
    batch = tfr.parse_batch([example({"k": ints(1, 2)})], features)
    assert exact(batch) == {"sparse": [[]], "k": [[[1, 2]]], "pairs": [[[1, 2]]]}
    with pytest.raises(tfr.InvalidArgumentsError, match="several keys"):
        tfr.parse_example(b"", {"s": tf.io.SparseFeature("i", "v", tf.int64, 5)})


def test_ragged():
    rows = Ragged([1, 2, 3, 4], [0, 3, 3, 4])
    assert (len(rows), rows.lengths.tolist(), rows[0].tolist(), rows[-1].tolist()) == (
        3,
        [3, 0, 1],
        [1, 2, 3],
        [4],
    )
    assert exact([rows[1:], rows[::-2], rows[[2, 2]], rows[3:1]]) == [
        [[], [4]],
        [[4], [1, 2, 3]],
        [[4], [4]],
        [],
    ]
    assert rows.to_dense(-1).tolist() == [[1, 2, 3], [-1, -1, -1], [4, -1, -1]]
    assert rows.to_dense(length=2).tolist() == [[1, 2], [0, 0], [4, 0]]
    assert Ragged(rows, [0, 1, 3]).to_dense().tolist() == [[[1, 2, 3], [0, 0, 0]], [[0, 0, 0], [4, 0, 0]]]
    assert Ragged([b"a\0"], [0, 0, 1]).to_dense().tolist() == [[b""], [b"a\0"]]
    assert exact(list(pickle.loads(pickle.dumps(rows)))) == rows.tolist()
    assert rows[-3].tolist() == [1, 2, 3]
    for outside in (3, -4):
        with pytest.raises(IndexError, match=f"no row {outside} in a Ragged of 3"):
            rows[outside]
    for offsets in ([1, 4], [0, 3], [0, 5, 4], [], [0.0, 4.0]):
        with pytest.raises(tfr.InvalidArgumentsError):
            Ragged([1, 2, 3, 4], offsets)


def test_rows_of_an_empty_batch():
    assert rows_of([tfr.parse_batch([], {"a": Fixed("int64", 2), "b": FeatureList(VarLen("str"))})]) == []


def test_a_batch_of_large_values():
    values = [np.random.default_rng(n).bytes(100_000 + n) for n in range(70)] + [b"", b"small"]
    batch = tfr.parse_batch(
        [example({"image": strings(value)}) for value in values], {"image": Fixed("bytes")}
    )
    assert batch["image"].tolist() == values


def test_a_context_key_is_not_taken_for_an_absent_feature_list():
    spec = {"k": tfr.FeatureList(tfr.VarLen("int64"))}
    records = [example({"k": ints(1), "pad": strings(bytes(300))}, lists) for lists in ({"k": [ints(2)]}, {})]
    assert tfr.parse_batch(records[:1] * 20, spec)["k"].tolist() == [[[2]]] * 20
    with pytest.raises(tfr.ConversionError, match=r"record 20.*not a feature list"):
        tfr.parse_batch(records[:1] * 20 + records[1:], spec)


def test_keys_without_a_spec_may_differ_from_those_of_the_first_record(tmp_path):
    keys = [["ab", "cd"], ["cd", "ab"], [], ["ab"], ["ab", "ce", "é"], ["a", "cd"]]
    records = [example({key: ints(row) for key in own}) for row, own in enumerate(keys)]
    path = put(tmp_path / "f", [*records, records[0].replace(b"cd", b"c\xff")])
    rows, error = until_error(tfr.read_examples(path))
    assert [{key: value.tolist() for key, value in row.items()} for row in rows] == [
        {key: [row] for key in own} for row, own in enumerate(keys)
    ]
    assert (error.record, "a key is not UTF-8" in str(error)) == (6, True)
