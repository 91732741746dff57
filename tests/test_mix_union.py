"""A mix of alike datasets is read in one pipeline. Its twin reads them apart and merges the rows."""

import itertools
import json
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from cuts import numbered, plain, write_shards
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import encoded, scene
from shards import ID, ids

import tfrecord_rs as tfr
from tfrecord_rs import tfds
from tfrecord_rs._training.mix import union
from tfrecord_rs._training.sampler import Consumer

TOKENS = {"tokens": tfr.VarLen("int64")}


def described(value):
    """The values of a batch, with the type, dtype and shape of each column."""
    if isinstance(value, dict):
        return [(key, described(column)) for key, column in value.items()]
    if isinstance(value, tfr.Ragged):
        return "ragged", value.offsets.tolist(), described(value.values)
    # As text, NaN equals itself.
    return type(value), getattr(value, "dtype", None), getattr(value, "shape", None), repr(plain(value))


def take(batches, steps):
    return [described(batch) for batch in itertools.islice(batches, steps)]


def apart():
    return mock.patch.object(union.Union, "of", return_value=None)


def is_united(batches):
    return isinstance(batches._reader, union.UnionReader)


def assert_twins_agree(datasets, *, united, steps=12, batch_size=5):
    def start():
        return iter(tfr.Loader(tfr.Mix(datasets), batch_size=batch_size))

    with apart():
        expected = take(start(), steps)
    batches = start()
    assert take(batches, steps) == expected
    assert is_united(batches) == united


def documents(folder, number, lengths):
    """Each number has its own tokens, and another key in its value index."""
    shards = [
        [{f"key {number}": [1], "tokens": example["tokens"] + 1000 * number} for example in shard]
        for shard in numbered(lengths)
    ]
    return tfr.Dataset(write_shards(folder, shards, name=str(number)), TOKENS)


CUTS = {
    "records": lambda dataset, number: dataset,
    "steps": lambda dataset, number: dataset.steps({"tokens": [-1, 0, 2]}),
    "whole steps": lambda dataset, number: dataset.steps({"tokens": [0, number]}, edges="drop"),
    "pack": lambda dataset, number: dataset.pack(4, split=number == 1, fill=-number),
}
shard_lengths = st.lists(st.lists(st.integers(0, 7), max_size=4), max_size=2).map(lambda own: [*own, [4]])
members = st.lists(
    st.tuples(shard_lengths, st.integers(1, 9), st.sampled_from([1, 2, -1])), min_size=1, max_size=3
)
legs = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 7), st.integers(0, 25)), min_size=1, max_size=3)


@settings(max_examples=150)
@given(members, st.sampled_from(list(CUTS)), legs, st.integers(1, 3), st.sampled_from([1, 3]))
def test_batches_and_states_are_the_twins_through_resumes(
    tmp_path_factory, members, cut, legs, workers, least
):
    folder = tmp_path_factory.mktemp("data")
    datasets = [
        CUTS[cut](documents(folder, number, lengths), number).select(slice(None, None, stride))
        for number, (lengths, _, stride) in enumerate(members)
    ]
    mix = tfr.Mix(datasets, [weight for _, weight, _ in members])

    def run(united):
        state, seen = None, []
        for ranks, batch_size, steps in legs:
            course = tfr.Loader(mix, batch_size=batch_size, seed=5)._course
            position = course.load(json.loads(state)) if state else course.start(0)
            batches = course.iterate(position, Consumer(ranks // 2, ranks, workers // 2, workers), None)
            assert is_united(batches) == united
            seen += [take(batches, steps), state := json.dumps(course.save(batches.progress.position))]
        return seen

    with apart():
        expected = run(False)
    with mock.patch.multiple(union, _LEAST_BATCHES=least, _MOST_SAMPLES=20):
        assert run(True) == expected


@pytest.mark.parametrize(
    "features",
    [
        None,
        {"rare": tfr.Fixed("float32", nullable=True), "text": tfr.Fixed("str")},
        {"rare": tfr.Fixed("float32", default=np.nan), "text": tfr.VarLen("bytes")},
        {"picture": tfr.Image(6)},
        {"picture": tfr.Image()},
        {"picture": tfr.VarLen(tfr.Image())},
    ],
    ids=str,
)
def test_every_kind_of_column_is_the_twins(tmp_path, features):
    def example(number, row):
        picture = encoded(scene(8 + number, 8, seed=row))
        rare = {"rare": [row / 2]} if number and row % 2 else {}
        return {"id": 100 * number + row, "text": f"{number}:{row}", "picture": picture} | rare

    paths = [
        write_shards(tmp_path, [[example(own, row) for row in range(7)]], name=str(own)) for own in (0, 1)
    ]
    for batch_size in (1, 5):
        assert_twins_agree([tfr.Dataset(own, features) for own in paths], united=True, batch_size=batch_size)


def test_keys_of_large_records_are_the_twins(tmp_path):
    def dataset(number, has_index):
        examples = [{"id": 100 * number + row, "pad": bytes(1 << 20)} for row in range(3)]
        paths = write_shards(tmp_path, [examples], name=str(number))
        tfr.build_index(paths, values=has_index)
        return tfr.Dataset(paths, ID)

    assert_twins_agree([dataset(0, True), dataset(1, True)], united=True)
    assert_twins_agree([dataset(2, True), dataset(3, False)], united=False)


def test_robot_steps_are_the_twins(corpus):
    keys = ["steps/action", "steps/language_instruction", "steps/observation/image_0"]
    episodes = [tfds.load(corpus / "tfds-rlds-bridge", split, keys=keys) for split in ("train[3:]", "val")]
    windows = dict(zip(keys, [range(4), 0, [-1, 0]], strict=True))
    assert_twins_agree([own.steps(windows) for own in episodes], united=True, steps=4)


def test_datasets_that_differ_are_read_apart(tmp_path):
    one, other = documents(tmp_path, 0, [[3, 4, 5]]), documents(tmp_path, 1, [[6, 2]])
    path, (compressed,) = tmp_path / "1-0", write_shards(tmp_path, numbered([[6, 2]]), ["gzip"])
    given = [
        {"more": tfr.Ragged(np.arange(len(own)) + len(own), np.arange(len(own) + 1))} for own in (one, other)
    ]
    for datasets in [
        [one, other.map(dict)],
        [one, tfr.Dataset(compressed, TOKENS)],
        [one, tfr.Dataset(path, TOKENS, verify=False)],
        [one, tfr.Dataset(path, TOKENS, max_record_size=1000)],
        [one, tfr.Dataset(path, {"tokens": tfr.VarLen("int64", key="key 1")})],
        [tfr.Dataset(path, {"absent": tfr.Fixed("float32", default=zero)}) for zero in (0.0, -0.0)],
        [one.steps({"tokens": [-1, 0]}), other.steps({"tokens": [0, 1]})],
        [one.steps({"tokens": [-1, 0]}), other.steps({"tokens": [-1, 0]}, trim=(1, 0))],
        [one.pack(4), tfr.Dataset(path, {"tokens": tfr.VarLen("int64", key="key 1")}).pack(4)],
        [one.steps({"tokens": 0}), tfr.Dataset(path, {"tokens": tfr.Fixed("int64", key="key 1")})],
        [
            own.steps({"tokens": 0, "more": None}, values=more)
            for own, more in zip((one, other), given, strict=True)
        ],
    ]:
        assert_twins_agree(datasets, united=False)


def test_random_flips_stay_those_of_each_dataset(tmp_path):
    paths = write_shards(tmp_path, [[{"picture": encoded(scene(8, 8, seed=seed))}] * 3 for seed in (0, 1)])
    assert_twins_agree(
        [tfr.Dataset(own, {"picture": tfr.Image(4, flip=True)}) for own in paths], united=False
    )


@pytest.mark.parametrize("cut", ["records", "steps", "pack"])
def test_damage_names_its_file_and_loses_nothing(tmp_path, cut):
    datasets = [CUTS[cut](documents(tmp_path, number, [[4] * 5, [4] * 30]), number) for number in range(2)]
    expected = take(tfr.Loader(tfr.Mix(datasets), batch_size=2), 300)
    path = tmp_path / "1-1"
    intact = path.read_bytes()
    at = intact.index(tfr.encode_example({"tokens": 1000 + np.arange(33, 37)})[-8:])

    def overwrite(byte):
        with path.open("r+b") as file:
            file.seek(at)
            file.write(bytes([byte]))

    overwrite(intact[at] ^ 1)
    batches, seen = iter(tfr.Loader(tfr.Mix(datasets), batch_size=2)), []
    with pytest.raises(tfr.ChecksumMismatch) as caught:
        seen.extend(map(described, batches))
    assert (Path(caught.value.path), caught.value.record, is_united(batches)) == (path, 3, True)
    overwrite(intact[at])
    assert seen + take(batches, 300 - len(seen)) == expected


def test_a_bad_picture_names_its_record_and_frame(tmp_path):
    good, features = [encoded(scene(8, 8))] * 5, {"frames": tfr.VarLen(tfr.Image(4))}
    shards = [[{"frames": good}] * 3, [{"frames": good}, {"frames": [*good[:3], good[3][:50]]}]]
    paths = write_shards(tmp_path, shards)
    mix = tfr.Mix([tfr.Dataset(path, features).steps({"frames": [-1, 0]}) for path in paths])
    with pytest.raises(tfr.ConversionError, match="frame 3") as caught:
        take(batches := iter(tfr.Loader(mix, batch_size=2)), 20)
    assert (caught.value.path, caught.value.record, is_united(batches)) == (paths[1], 1, True)


@pytest.mark.parametrize("steps", [0, 3, 4, 5])
def test_a_closed_iterator_stays_closed_at_the_end_of_a_stretch(tmp_path, steps):
    mix = tfr.Mix([documents(tmp_path, number, [[3, 4]]) for number in range(2)])
    take(batches := iter(tfr.Loader(mix, batch_size=2)), steps)
    batches.close()
    with pytest.raises(ValueError, match="closed"):
        next(batches)


def test_a_loader_that_has_been_read_can_be_pickled(tmp_path):
    paths = write_shards(tmp_path, [[{"id": 10 * shard + row} for row in range(7)] for shard in range(2)])
    loader = tfr.Loader(tfr.Mix([tfr.Dataset(path, ID) for path in paths]), batch_size=3)
    take(loader, 3)
    copy = pickle.loads(pickle.dumps(loader))
    assert ids(itertools.islice(copy, 9)) == ids(itertools.islice(loader, 9))
