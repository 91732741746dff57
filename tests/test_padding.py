"""`pad_remainder`: full batches on every rank, with each sample counted once."""

import itertools

import needs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import python
from shards import ID, flat, ids, write_ids

import tfrecord_rs as tfr
from tfrecord_rs._training.sampler import Consumer, Position

SHUFFLES = [False, "full", "blocks"]


def real_ids(batches):
    return [batch["id"][batch["_mask"]].tolist() for batch in batches]


@pytest.mark.filterwarnings("ignore:the epoch has no batches")
@settings(max_examples=300)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=3), st.sampled_from(SHUFFLES), st.data())
def test_each_sample_counts_once_through_any_chain_of_resumes(tmp_path_factory, counts, shuffle, data):
    """Workers are played through the private course."""
    codec = data.draw(st.sampled_from(["none", "gzip"]))
    dataset = tfr.Dataset(write_ids(tmp_path_factory.mktemp("data"), counts, codec), ID)
    wanted = list(range(len(dataset)))
    if wanted and data.draw(st.booleans()):
        dataset = dataset.select(wanted := data.draw(st.lists(st.sampled_from(wanted), max_size=30)))
    if data.draw(st.booleans()):
        dataset = dataset.map(dict, batched=data.draw(st.booleans()), parallel=data.draw(st.booleans()))
    workers, seen = data.draw(st.integers(1, 3)), []
    positions = [Position()] * workers
    for is_last in [False] * data.draw(st.integers(0, 2)) + [True]:
        ranks, size, threads = (
            data.draw(st.integers(1, 9)),
            data.draw(st.integers(1, 6)),
            data.draw(st.integers(1, 3)),
        )
        loader = tfr.Loader(
            dataset, batch_size=size, shuffle=shuffle, shuffle_bytes=200, world_size=ranks, pad_remainder=True
        )
        is_whole_epoch, total = is_last and positions[0] == Position(), 0
        for worker in range(workers):
            consumers = [Consumer(rank, ranks, worker, workers) for rank in range(ranks)]
            passes = [loader._course.iterate(positions[worker], one, threads) for one in consumers]
            steps = None if is_last else data.draw(st.integers(0, 4))
            batches = [list(itertools.islice(each, steps)) for each in passes]
            assert len(set(map(len, batches))) == 1
            for batch in flat(batches):
                assert (batch["id"].shape, batch["_mask"].shape, batch["_mask"].dtype) == (
                    (size,),
                    (size,),
                    bool,
                )
                assert set(batch["id"].tolist()) <= set(wanted)
            seen += flat(real_ids(flat(batches)))
            positions[worker], total = passes[0].progress.position, total + len(batches[0])
        assert not is_whole_epoch or total == len(loader) == -(-len(wanted) // (ranks * size))
    assert sorted(seen) == sorted(wanted)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_padding_changes_neither_the_order_nor_the_state(tmp_path, shuffle):
    options = {"batch_size": 4, "shuffle": shuffle, "rank": 1, "world_size": 3}
    plain = tfr.Loader(paths := write_ids(tmp_path, [20, 17]), ID, **options)
    padded = tfr.Loader(paths, ID, pad_remainder=True, **options)
    assert real_ids(padded) == ids(plain)
    next(batches := iter(plain))
    padded.load_state_dict(plain.state_dict())
    assert real_ids(padded) == ids(batches)


def test_the_mask_is_added_after_the_maps(tmp_path):
    def keys(batch):
        assert (list(batch), len(batch["id"])) == (["id"], 4)
        return {"twice": 2 * batch["id"]}

    dataset = tfr.Dataset(write_ids(tmp_path, [3]), ID).map(keys, batched=True)
    (batch,) = tfr.Loader(dataset, batch_size=4, shuffle=False, pad_remainder=True)
    assert {key: column.tolist() for key, column in batch.items()} == {
        "twice": [0, 2, 4, 0],
        "_mask": [True, True, True, False],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ID, "drop_remainder": True}, "not both"),
        ({}, "must be a dict, not list"),
        ({"features": ID, "transform": lambda sample: (sample["id"],)}, "must be a dict, not tuple"),
        ({"features": {"_mask": tfr.Fixed("int64", key="id")}}, "has it already"),
    ],
)
def test_what_cannot_be_padded(tmp_path, options, message):
    with pytest.raises(tfr.InvalidArgumentsError, match=message):
        list(tfr.Loader(write_ids(tmp_path, [3]), batch_size=2, pad_remainder=True, **options))


@needs.linux
@pytest.mark.parametrize("size", [10**8, 2**80])
def test_padding_beyond_memory_is_an_error(tmp_path, size):
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000, 1_500_000_000))
        try:
            list(tfr.Loader(sys.argv[1], ["id"], batch_size={size}, pad_remainder=True, threads=2))
        except MemoryError as error:
            print(isinstance(error, tfr.TFRecordError))"""
    assert python(code, *write_ids(tmp_path, [1])).stdout == "True\n"


def test_padding_with_real_workers(torch, tmp_path):
    from tfrecord_rs.torch import BatchDataset

    paths, seen = write_ids(tmp_path, [4, 3]), []
    for rank in range(3):
        dataset = BatchDataset(paths, ID, batch_size=1, rank=rank, world_size=3, pad_remainder=True)
        batches = list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2))
        assert (len(batches), len(dataset), batches[0]["_mask"].dtype) == (3, 3, torch.bool)
        seen += flat(real_ids(batches))
    assert np.sort(seen).tolist() == list(range(7))
