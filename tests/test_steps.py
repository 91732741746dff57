"""`Dataset.steps`, compared with NumPy and with tf.data."""

import json
import pickle

import numpy as np
import pytest
from cuts import (
    CODECS,
    SHUFFLES,
    assert_reads_as,
    numbered,
    plain,
    plain_rows,
    plain_steps,
    through_resumes,
    write_shards,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import example, floats, ints, strings
from pictures import assert_equal, encoded, scene
from servers import WebServer
from shards import flat

import tfrecord_rs as tfr
from tfrecord_rs import tfds

FEATURES = {
    "int": tfr.VarLen("int64"),
    "pair": tfr.VarLen("int32", 2),
    "float": tfr.VarLen("float32", 3),
    "text": tfr.VarLen("bytes"),
    "same text": tfr.VarLen("bytes", key="text"),
    "raw": tfr.Raw("int16", (-1, 2)),
    "list": tfr.FeatureList(tfr.Fixed("int64", 2)),
    "ragged list": tfr.FeatureList(tfr.VarLen("float32")),
    "text list": tfr.FeatureList(tfr.Fixed("bytes")),
    "name": tfr.Fixed("str"),
}
STEPPED = list(FEATURES)[:-1]
TOKENS = {"tokens": tfr.VarLen("int64")}


def episode(number, steps, text_size):
    """Its record, and its values as lists."""
    rng = np.random.default_rng(number)
    values = {
        "int": (rng.integers(-(2**63), 2**63, steps) >> rng.integers(64, size=steps)).tolist(),
        "pair": rng.integers(-300, 300, (steps, 2)).tolist(),
        "float": rng.random((steps, 3), np.float32).tolist(),
        "text": [rng.bytes(size) for size in rng.integers(text_size, size=steps)],
        "raw": rng.integers(-300, 300, (steps, 2)).tolist(),
        "list": rng.integers(-300, 300, (steps, 2)).tolist(),
        "ragged list": [rng.random(size, np.float32).tolist() for size in rng.integers(3, size=steps)],
        "text list": [rng.bytes(size) for size in rng.integers(text_size, size=steps)],
        "name": f"episode {number}",
    }
    context = {
        "int": ints(*values["int"]),
        "pair": ints(*flat(values["pair"])),
        "float": floats(*flat(values["float"])),
        "text": strings(*values["text"]),
        "raw": strings(np.int16(values["raw"]).tobytes()),
        "name": strings(values["name"].encode()),
    }
    lists = {
        "list": [ints(*step) for step in values["list"]],
        "ragged list": [floats(*step) for step in values["ragged list"]],
        "text list": list(map(strings, values["text list"])),
    }
    return example(context, lists), values | {"same text": values["text"]}


def write_episodes(folder, lengths, codecs=("none",), text_size=5):
    numbers = iter(range(10**6))
    shards = [[episode(next(numbers), steps, text_size) for steps in shard] for shard in lengths]
    paths = write_shards(folder, [[record for record, _ in shard] for shard in shards], codecs)
    return paths, [values for _, values in flat(shards)]


lengths = st.lists(st.lists(st.integers(0, 9), max_size=4), min_size=1, max_size=3)
offsets = st.integers(-3, 3) | st.lists(st.integers(-4, 4), min_size=1, max_size=4)
trims = st.tuples(st.integers(0, 2), st.integers(0, 2))
legs = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 6), st.integers(0, 4)), max_size=3)


@settings(max_examples=250)
@given(lengths, CODECS, st.sampled_from([5, 9000]), st.sampled_from(["repeat", "drop"]), trims, st.data())
def test_steps_are_those_of_numpy(tmp_path_factory, lengths, codecs, text_size, edges, trim, data):
    paths, episodes = write_episodes(tmp_path_factory.mktemp("data"), lengths, codecs, text_size)
    dataset = tfr.Dataset(paths, FEATURES)
    if episodes and data.draw(st.booleans()):
        chosen = data.draw(st.lists(st.integers(0, len(episodes) - 1), max_size=6))
        dataset, episodes = dataset.select(chosen), [episodes[number] for number in chosen]
    windows = dict.fromkeys(data.draw(st.sets(st.sampled_from(list(FEATURES)), max_size=2)))
    names = st.sampled_from([*STEPPED, "given"])
    windows |= data.draw(st.dictionaries(names, offsets, min_size=1, max_size=4))
    episodes = [
        own | {"given": [row + step / 16 for step in range(len(own["int"]))]}
        for row, own in enumerate(episodes)
    ]
    given = [own["given"] for own in episodes]
    values = {"given": tfr.Ragged(np.array(flat(given)), np.cumsum([0, *map(len, given)]))}
    steps = dataset.steps(windows, edges=edges, trim=trim, values=values)
    expected = list(plain_steps(episodes, windows, edges, trim))
    assert_reads_as(steps, expected)
    assert_reads_as(pickle.loads(pickle.dumps(steps.select(slice(1, None, 2)))), expected[1::2])


@given(lengths, CODECS, SHUFFLES, st.sampled_from([1, 150, 10**6]), legs, st.data())
def test_each_step_once_through_any_chain_of_resumes(
    tmp_path_factory, lengths, codecs, shuffle, window, legs, data
):
    dataset = tfr.Dataset(write_shards(tmp_path_factory.mktemp("data"), numbered(lengths), codecs), TOKENS)
    if len(dataset) and data.draw(st.booleans()):
        dataset = dataset.select(data.draw(st.lists(st.integers(0, len(dataset) - 1), max_size=6)))
    steps = dataset.steps({"tokens": [0, 1]})
    if len(steps) and data.draw(st.booleans()):
        steps = steps.select(data.draw(st.lists(st.integers(0, len(steps) - 1), max_size=20)))
    if len(steps):
        seen = through_resumes(steps, legs, shuffle=shuffle, shuffle_bytes=window)
        assert sorted(seen, key=str) == sorted(map(plain, steps), key=str)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_long_features_are_entered_in_the_middle(tmp_path, codec):
    paths, episodes = write_episodes(tmp_path, [[3000, 1, 2500]], [codec], text_size=40)
    windows = {name: [-700, 0, 1, 1, 400] for name in STEPPED}
    steps, expected = tfr.Dataset(paths, FEATURES).steps(windows), list(plain_steps(episodes, windows))
    some = np.random.default_rng(0).permutation(len(expected))[:600]
    assert plain_rows(steps.get_batch(some)) == [expected[index] for index in some]


def test_columns_have_the_shapes_and_dtypes_of_their_windows(tmp_path):
    dataset = tfr.Dataset(write_episodes(tmp_path, [[4, 3]])[0], FEATURES)
    windows = {"int": 1, "pair": [0], "text": [0, 1], "raw": 0, "list": range(3), "text list": (0, 1)}
    steps = dataset.steps(windows | {"ragged list": [0, 1], "name": None})
    for rows in (0, 5):
        batch = steps.get_batch(range(rows))
        valid = batch.pop("_valid")
        assert batch.pop("ragged list").lengths.tolist() == [2] * rows
        assert {name: (str(column.dtype), column.shape[1:]) for name, column in batch.items()} == {
            "int": ("int64", ()),
            "pair": ("int32", (1, 2)),
            "text": ("object", (2,)),
            "raw": ("int16", (2,)),
            "list": ("int64", (3, 2)),
            "text list": ("object", (2,)),
            "name": ("object", ()),
        }
        shapes = {"int": (), "pair": (1,), "text": (2,), "list": (3,), "text list": (2,), "ragged list": (2,)}
        assert {name: column.shape for name, column in valid.items()} == {
            name: (rows, *shape) for name, shape in shapes.items()
        }
    assert steps.locate(4) == dataset.locate(1)
    with pytest.raises(IndexError, match="no sample 7 in a dataset of 7"):
        steps[7]


def test_features_with_a_fixed_number_of_steps(tmp_path):
    runs = [np.arange(5 * nodes * 2, dtype=np.float32).reshape(5, nodes, 2) for nodes in (3, 0, 4000)]
    examples = [
        {"run": run.tobytes(), "times": np.arange(5.0, dtype=np.float32), "cells": [7, 8]} for run in runs
    ]
    examples[0]["maybe"] = [5, 4, 3, 2, 1]
    features = {
        "run": tfr.Raw("float32", (5, -1, 2)),
        "times": tfr.Fixed("float32", 5),
        "cells": tfr.VarLen("int32"),
        "default": tfr.Fixed("int64", 5, default=[0, 1, 2, 3, 4], key="maybe"),
        "nullable": tfr.Fixed("int64", 5, nullable=True, key="maybe"),
    }
    dataset = tfr.Dataset(write_shards(tmp_path, [examples]), features)
    episodes = [plain(record) for record in dataset]
    for own in (0, [-1, 0, 1]):
        windows = {"run": own, "times": own, "cells": None, "default": own}
        assert_reads_as(dataset.steps(windows, edges="drop"), list(plain_steps(episodes, windows, "drop")))
    nullable = dataset.steps({"nullable": 1})
    assert nullable.get_batch([0, 4, 5])["nullable"].tolist() == [4, 1, None]
    assert [plain(nullable[index]["nullable"]) for index in (0, 4, 5)] == [4, 1, None]


def test_tensorflows_ragged_features_and_tensors_come_whole(tf, tmp_path):
    record = {
        "tokens": [5, 6],
        "values": [1, 2, 3],
        "rows": [1, 2],
        "grid": tf.io.serialize_tensor([[1, 2]]).numpy(),
    }
    ragged = tf.io.RaggedFeature(tf.int64, "values", [tf.io.RaggedFeature.RowLengths("rows")])
    dataset = tfr.Dataset(
        write_shards(tmp_path, [[record]]), TOKENS | {"r": ragged, "grid": tfr.Tensor("int32")}
    )
    expected = [{"tokens": token, "r": [[1], [2, 3]], "grid": [[1, 2]]} for token in (5, 6)]
    assert_reads_as(dataset.steps({"tokens": 0, "r": None, "grid": None}), expected)
    for name in ("r", "grid"):
        with pytest.raises(tfr.InvalidArgumentsError, match=f"'{name}' has no steps.*None"):
            dataset.steps({name: 0})


def test_the_frames_of_a_sample_share_one_crop(tmp_path):
    frames = [encoded(scene(24, 32, seed=seed // 3)) for seed in range(6)]
    lists = {"list": list(map(strings, frames))}
    path = write_shards(tmp_path, [[example({"bytes": strings(*frames)}, lists)]])
    image = tfr.Image(8)
    features = {
        "bytes": tfr.VarLen(image),
        "list": tfr.FeatureList(image),
        "one": tfr.VarLen(image, key="bytes"),
    }
    batch = tfr.Dataset(path, features).steps({"bytes": [-1, 0], "list": [-1, 0], "one": 0}).get_batch([0, 3])
    decoded = np.stack([tfr.decode_image(frame, image) for frame in frames])
    assert_equal(batch["bytes"], decoded[[[0, 0], [2, 3]]])
    assert_equal(batch["list"], batch["bytes"])
    assert_equal(batch["one"], decoded[[0, 3]])

    cropped = tfr.Dataset(path, {"bytes": tfr.VarLen(tfr.Image(8, crop=tfr.RandomCrop()))})
    steps = cropped.steps({"bytes": [0, 1]}).select([0, 1, 0])
    (first, *others), again = (
        next(iter(tfr.Loader(steps, batch_size=3, shuffle=False)))["bytes"] for _ in range(2)
    )
    assert_equal(first[0], first[1])
    assert all((first != other).any() for other in others)
    assert_equal(again, np.stack([first, *others]))


def test_a_map_cannot_change_the_values_that_were_given(tmp_path):
    def doubled(sample):
        sample["given"] *= 2
        return sample

    dataset = tfr.Dataset(write_shards(tmp_path, numbered([[2]])), TOKENS)
    values = {"given": tfr.Ragged(np.ones((2, 1)), [0, 2]), "tokens": tfr.Ragged([7, 8], [0, 2])}
    for own in (0, None):
        assert [
            sample["tokens"]
            for sample in dataset.steps({"given": own, "tokens": 0}, values=values).map(doubled)
        ] == [7, 8]
    assert values["given"].tolist() == [[[1], [1]]]


def test_unequal_step_counts_name_the_record_and_both_features(tmp_path):
    examples = [{"a": [1, 2], "b": [3, 4]}, {"a": [1, 2, 3], "b": [4]}]
    paths = write_shards(tmp_path, [examples[:1], examples])
    dataset = tfr.Dataset(
        paths, {"a": tfr.VarLen("int64"), "b": tfr.VarLen("int64"), "c": tfr.VarLen("int64", 2, key="a")}
    )
    given = {"v": tfr.Ragged(np.arange(6), [0, 2, 4, 6])}
    for windows, feature, reason in [
        ({"a": 0, "b": 0}, "b", 'it has 1 step, but "a" has 3'),
        ({"a": 0, "v": 0}, "v", 'it has 2 steps, but "a" has 3'),
        ({"c": 0}, "c", "a multiple of 2 values, but the record has 3"),
    ]:
        with pytest.raises(tfr.ConversionError, match=reason) as caught:
            dataset.steps(windows, values=given)
        assert (caught.value.path, caught.value.record, caught.value.feature) == (paths[1], 1, feature)
    assert len(dataset.steps({"a": 0, "b": None})) == 7
    assert len(dataset.select([0, 1]).steps({"a": 0, "b": 0})) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"windows": ["int"]}, "windows must be a dict"),
        ({"windows": {}}, "at least one feature"),
        ({"windows": {"int": None}}, "at least one feature"),
        ({"windows": {"in": 0}}, r"no feature 'in' among \['int'"),
        ({"windows": {"name": 0}}, "'name' has no steps, since it is a single value"),
        *(
            ({"windows": {"int": own}}, "offsets of 'int'")
            for own in ([], 0.5, "0", {0, 1}, [[0]], True, range(2**40))
        ),
        ({"windows": {"int": 0}, "edges": "pad"}, "edges must be"),
        ({"windows": {"int": 0}, "trim": 1}, "trim must be"),
        ({"windows": {"int": 0}, "trim": (-1, 0)}, "trim must be"),
        ({"windows": {"v": 0}, "values": {"v": [[1, 2]]}}, "a Ragged for each name"),
        (
            {"windows": {"v": 0}, "values": {"v": tfr.Ragged([1], [0, 1, 1])}},
            "2 rows for 'v', but the dataset has 1",
        ),
        ({"windows": {"_valid": 0}, "values": {"_valid": tfr.Ragged([1], [0, 1])}}, "adds the key '_valid'"),
    ],
)
def test_bad_arguments(tmp_path, arguments, message):
    with pytest.raises(tfr.InvalidArgumentsError, match=message):
        tfr.Dataset(write_episodes(tmp_path, [[2]])[0], FEATURES).steps(**arguments)


def test_a_key_in_the_other_place_is_an_error_as_it_is_for_a_record(tmp_path):
    records = [example({"t": ints(1), "n": ints(1)}), example({"n": ints(1)}, {"t": [ints(4)]})]
    paths = write_shards(tmp_path, [records])
    context = tfr.Dataset(paths, dict.fromkeys("tn", tfr.VarLen("int64")))
    for read in (
        lambda: context.steps({"t": 0}),
        lambda: context.steps({"n": 0, "t": None})[1],
        lambda: tfr.Dataset(paths, {"t": tfr.VarLen("int64")}).pack(4),
    ):
        with pytest.raises(tfr.ConversionError, match=r"record 1.*wrap its spec in FeatureList"):
            read()
    with pytest.raises(tfr.ConversionError, match=r"record 0.*take its spec out of FeatureList"):
        tfr.Dataset(paths, {"t": tfr.FeatureList(tfr.Fixed("int64"))}).steps({"t": 0})
    assert len(context.select([0]).steps({"t": 0})) == 1


def test_errors_name_the_records_own_frame_and_the_sample(tmp_path):
    frames = [encoded(scene(8, 8))] * 5
    frames[3] = frames[3][:50]
    paths = write_shards(tmp_path, [[{"frames": frames[:2]}, {"frames": frames}]])
    dataset = tfr.Dataset(paths, {"frames": tfr.VarLen(tfr.Image(4, flip=True))})
    for own in (0, [-1, 0]):
        with pytest.raises(tfr.ConversionError, match=r"record 1.*frame 3"):
            list(tfr.Loader(dataset.steps({"frames": own}), batch_size=2))
    with pytest.raises(KeyError) as caught:
        tfr.Dataset(paths, {"frames": tfr.VarLen("bytes")}).steps({"frames": 0}).map(lambda own: own["x"])[4]
    assert f"sample 4, from record 1 of {paths[0]}" in caught.value.__notes__[0]


def test_only_decoded_records_without_maps_are_cut(tmp_path):
    paths = write_shards(tmp_path, numbered([[3]]))
    dataset = tfr.Dataset(paths, TOKENS)
    for source, message in [
        (tfr.Dataset(paths), "needs a dataset with features"),
        (dataset.map(dict), "before any map"),
        (dataset.steps({"tokens": 0}), "a dataset of records"),
        (dataset.pack(4), "a dataset of records"),
    ]:
        with pytest.raises(tfr.InvalidArgumentsError, match=message):
            source.steps({"tokens": 0})
        with pytest.raises(tfr.InvalidArgumentsError, match=message):
            source.pack(4)
    far = dataset.steps({"tokens": [-(10**30), 10**30]})
    assert plain(far[1]) == {"tokens": [1, 3], "_valid": {"tokens": [False, False]}}
    assert len(dataset.steps({"tokens": 10**30}, edges="drop", trim=(10**30, 10**30))) == 0


def test_a_state_is_refused_for_other_samples(tmp_path):
    dataset = tfr.Dataset(write_shards(tmp_path, numbered([[4, 4, 4]])), TOKENS)
    some = dataset.select([0, 1])
    others = [
        dataset,
        some.steps({"tokens": [0, 1]}),
        some.steps({"tokens": [0, 2]}),
        some.steps({"tokens": [0, 1]}, trim=(1, 0)),
        some.steps({"tokens": [0, 1]}, trim=(0, 1)),
        some.steps({"tokens": [0, 1]}, edges="drop"),
        some.steps({"tokens": [0, 1]}).select(slice(7)),
        dataset.select([0, 2]).steps({"tokens": [0, 1]}),
        dataset.pack(4),
        dataset.pack(5),
        dataset.pack(5, split=True),
    ]
    states = [json.loads(json.dumps(tfr.Loader(own, batch_size=2).state_dict())) for own in others]
    assert len(set(map(repr, others))) == len(others)
    for own, own_state in zip(others, states, strict=True):
        tfr.Loader(own, batch_size=2).load_state_dict(own_state)
        for state in (state for state in states if state is not own_state):
            with pytest.raises(tfr.InvalidArgumentsError, match="the state was saved for"):
                tfr.Loader(own, batch_size=2).load_state_dict(state)


@pytest.mark.parametrize(("codec", "shuffle"), [("none", "full"), ("gzip", "blocks")])
def test_remote_steps_come_in_the_order_of_local_ones(tmp_path, codec, shuffle):
    paths, _ = write_episodes(tmp_path, [[30, 0, 20], [], [25]], [codec], text_size=9000)
    with WebServer() as server:
        server.files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        server.fault = lambda number: "drop" if number % 23 == 0 else None
        epochs = []
        for source in (paths, [f"{server.url}/part-{number}" for number in range(3)]):
            steps = tfr.Dataset(source, FEATURES).steps({"text": [-9, 0], "float": range(3), "name": None})
            loader = tfr.Loader(steps, batch_size=8)
            assert loader.state_dict()["shuffle"] == shuffle
            epochs.append([*map(plain, loader), plain(steps[33])])
    assert epochs[0] == epochs[1]


def test_bridge_frames_are_those_of_tf_data(tf, corpus):
    import tensorflow_datasets

    tensorflow_datasets.core.utils.gcs_utils._is_gcs_disabled = True
    folder, camera = corpus / "tfds-rlds-bridge", "steps/observation/image_0"

    def frames(episode):
        steps = episode["steps"].batch(10**6).get_single_element()
        last = tf.shape(steps["action"])[0] - 1
        around = tf.range(last + 1)[:, None]
        history, chunk = around + [-1, 0], around + [0, 1, 2, 3]  # noqa: RUF005
        steps["observation"]["image_0"] = tf.gather(steps["observation"]["image_0"], tf.maximum(history, 0))
        steps["action"] = tf.gather(steps["action"], tf.minimum(chunk, last))
        valid = {camera: history >= 0, "steps/action": chunk <= last}
        whole = {"episode_metadata": episode["episode_metadata"]}
        return tf.data.Dataset.from_tensor_slices({"steps": steps, "_valid": valid}).map(
            lambda step: step | whole
        )

    skip = tensorflow_datasets.decode.SkipDecoding()
    episodes = tfds.load(folder, "train")
    pictures = [path.rpartition("/")[2] for path, info in episodes.features.items() if info.is_image]
    theirs = tensorflow_datasets.builder_from_directory(folder).as_dataset(
        split="train", decoders={"steps": {"observation": dict.fromkeys(pictures, skip)}}
    )
    expected = list(map(plain, theirs.flat_map(frames).as_numpy_iterator()))
    assert len(expected) > 50
    windows = {"steps": 0, camera: [-1, 0], "steps/action": range(4), "episode_metadata": None}
    assert_reads_as(episodes.steps(windows), expected)
    image = tfr.Image(64, filter="lanczos3")
    decoded = tfds.load(folder, "train", decode_images={camera: image}).steps(windows)[40]
    files = expected[40]["steps"]["observation"]["image_0"]
    assert_equal(
        decoded["steps"]["observation"]["image_0"], np.stack([tfr.decode_image(own, image) for own in files])
    )
