"""Every release opens what the earlier ones stored. The fixtures are never changed."""

import itertools
import json
import pickle

import pytest
import stored
from shards import ID, flat, ids

import tfrecord_rs as tfr

pytestmark = pytest.mark.parametrize("folder", sorted(stored.FIXTURES.iterdir()), ids=lambda path: path.name)
COUNT = stored.RECORDS_EACH * len(stored.SHARDS)


def test_records_and_indexes(folder, cache):
    paths = [folder / name for name in stored.SHARDS]
    assert flat(ids(tfr.read_batches(paths, ID))) == list(range(COUNT))
    dataset = tfr.Dataset(paths, ID)
    assert [dataset[number]["id"] for number in reversed(range(COUNT))] == list(reversed(range(COUNT)))
    assert tfr.Dataset(paths[0], ID, index=[f"{paths[0]}.idx"])[-1]["id"] == stored.RECORDS_EACH - 1
    assert not cache.exists(), "an index was built anew"


@pytest.mark.parametrize("name", [*stored.READERS, *stored.LOADERS])
def test_states(folder, name):
    saved = json.loads((folder / "states.json").read_text())[name]
    resumed = (stored.reader if name in stored.READERS else stored.loader)(folder, name)
    resumed.load_state_dict(saved["state"])
    assert ids(resumed) == saved["rest"]
    assert len(set(flat(saved["rest"]))) == COUNT - (65 if name in stored.READERS else 42)


def test_value_indexes(folder, cache):
    for name in stored.CUT_SHARDS:
        episodes = tfr.Dataset(folder / "cuts" / name, {"frames": tfr.VarLen("bytes")})
        expected = episodes.get_batch(slice(None))["frames"].values.tolist()
        assert [step["frames"] for step in episodes.steps({"frames": 0})] == expected
    assert not cache.exists(), "an index was built anew"


@pytest.mark.parametrize("name", stored.CUT_LOADERS)
def test_states_of_steps_rows_and_mixes(folder, name):
    saved = json.loads((folder / "cuts/states.json").read_text())[name]
    resumed = stored.cut_loader(folder / "cuts", name)
    resumed.load_state_dict(saved["state"])
    assert ids(itertools.islice(resumed, stored.CUT_STEPS)) == saved["rest"]


def test_pickles(folder):
    def described(values):
        report, error = values[6:8]
        fields = error.path, error.record, error.offset, error.part, error.expected, error.found
        return list(map(type, values)), repr(values), repr(report.files), fields

    expected, fresh = described(stored.values()), pickle.dumps(stored.values())
    assert described(pickle.loads((folder / "values.pickle").read_bytes())) == expected
    assert described(pickle.loads(fresh)) == expected
    assert b"tfrecord_rs._" not in fresh, "a later release could not move the module that this names"
    assert b"tfrecord_rs.events._" not in fresh


def test_pickles_of_picture_specs(folder):
    assert pickle.loads((folder / "pictures.pickle").read_bytes()) == stored.picture_values()
    assert b"tfrecord_rs._" not in pickle.dumps(stored.picture_values())
