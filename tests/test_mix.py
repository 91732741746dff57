"""`Mix`: its shares, its passes, its states, and the batches that it puts together."""

import collections
import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuts import CODECS, SHUFFLES, numbered, plain, plain_rows, write_shards
from hypothesis import given, settings
from hypothesis import strategies as st
from shards import ID, flat, ids

import tfrecord_rs as tfr
from tfrecord_rs._training.mix.passes import Remainder
from tfrecord_rs._training.sampler import Consumer

EACH = 1000


def source(folder, number, size, codecs=("none",), kind="records"):
    """A dataset whose samples have the ids from `number * EACH` on."""
    own = np.arange(size) + number * EACH
    if kind == "records":
        shards = [[{"id": value} for value in part] for part in np.array_split(own, 2)]
        return tfr.Dataset(write_shards(folder, shards, codecs, str(number)), ID)
    shards = [[{"id": part} for part in np.array_split(half, 3)] for half in np.array_split(own, 2)]
    records = tfr.Dataset(write_shards(folder, shards, codecs, str(number)), {"id": tfr.VarLen("int64")})
    return records.steps({"id": 0}) if kind == "steps" else records.pack(1).map(only_id, batched=True)


def only_id(batch):
    return {"id": batch["id"][:, 0]}


def take(batches, steps):
    return list(itertools.islice(batches, steps))


def with_pass(sample, rng):
    """Draws differ from pass to pass, so they tell which one a sample is of."""
    return sample | {"draw": rng.integers(2**62)}


kinds = st.sampled_from(["records", "steps", "pack"])
sources = st.lists(st.tuples(st.integers(1, 25), st.integers(1, 9), CODECS, kinds), min_size=1, max_size=3)
legs = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 7), st.integers(0, 5)), max_size=4)


def mix_of(folder, sources):
    datasets = [source(folder, number, size, *rest) for number, (size, _, *rest) in enumerate(sources)]
    return tfr.Mix(datasets, [weight for _, weight, *_ in sources])


@settings(max_examples=120)
@given(sources, SHUFFLES, st.sampled_from([1, 10**6]), st.integers(1, 3), legs)
def test_each_sample_once_a_pass_through_any_chain_of_resumes(
    tmp_path_factory, sources, shuffle, window, workers, legs
):
    """Workers are played through the private course. test_torch.py has real ones."""
    mix, seen = mix_of(tmp_path_factory.mktemp("data"), sources), []
    for worker in range(workers):
        state = None
        for ranks, batch_size, steps in [*legs, (2, 20, 3)]:
            loader = tfr.Loader(mix, batch_size=batch_size, shuffle=shuffle, shuffle_bytes=window)
            course, states = loader._course, set()
            for rank in range(ranks):
                position = course.load(json.loads(state)) if state else course.start(0)
                batches = course.iterate(position, Consumer(rank, ranks, worker, workers), None)
                seen += flat(ids(take(batches, steps)))
                states.add(json.dumps(course.save(batches.progress.position)))
            (state,) = states
    counts = collections.Counter(seen)
    for number, (size, *_) in enumerate(sources):
        own = [counts.pop(number * EACH + sample, 0) for sample in range(size)]
        # Consumers stop up to a few samples apart, and the passes of those samples are unfinished.
        assert max(own) - min(own) <= 1 + -(-4 * 4 * workers // size)
    assert not counts


@settings(max_examples=200)
@given(
    st.integers(1, 12),
    st.integers(1, 4),
    st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=5), max_size=4),
)
def test_the_places_of_every_pass_are_dealt_exactly_once(size, workers, legs):
    """Here ranks may be any number of samples apart."""

    def places(shares):
        for share, done in shares:
            yield from (
                (share.number, place) for pair in share.between(done, share.size) for place in range(*pair)
            )

    dealt = []
    for worker in range(workers):
        left = Remainder(size, worker, workers)
        for counts in legs:
            for rank, count in enumerate(counts):
                own = take(places(left.shares(rank, len(counts), 0)), count + 1)
                assert next(places(left.shares(rank, len(counts), count))) == own.pop()
                dealt += own
            left = left.after(counts)
        dealt += itertools.takewhile(lambda pair: pair[0] < 250, places(left.shares(0, 1, 0)))
    assert sorted(dealt) == list(itertools.product(range(250), range(size)))


@pytest.mark.parametrize("shuffle", [False, "full", "blocks"])
@pytest.mark.parametrize("kind", ["records", "steps", "pack"])
def test_no_sample_of_any_pass_is_replayed_or_lost_at_other_world_sizes(tmp_path, shuffle, kind):
    datasets = [source(tmp_path, number, size, ["gzip"], kind) for number, size in enumerate([90, 31, 2])]
    mix = tfr.Mix([dataset.map(with_pass, with_rng=True) for dataset in datasets], [5, 3, 2])

    def run(legs):
        state, seen = None, []
        for ranks, batch_size, steps in legs:
            for rank in range(ranks):
                seat = {"rank": rank, "world_size": ranks, "shuffle": shuffle, "shuffle_bytes": 900}
                loader = tfr.Loader(mix, batch_size=batch_size, **seat)
                if state:
                    loader.load_state_dict(state)
                seen += [(row["id"], row["draw"]) for row in flat(map(plain_rows, take(loader, steps)))]
            state = loader.state_dict()
        return seen

    broken, unbroken = run([(4, 5, 3), (3, 7, 2), (3, 2, 4), (8, 3, 5), (1, 50, 12)]), run([(1, 50, 24)])
    assert len(set(broken)) == len(broken)
    assert set(unbroken[:600]) <= set(broken) <= set(unbroken)


@given(sources, SHUFFLES, st.integers(1, 3), st.integers(1, 9), st.lists(st.integers(0, 6), max_size=4))
def test_resumes_give_exactly_the_unbroken_run(tmp_path_factory, sources, shuffle, ranks, batch_size, stops):
    def noisy(batch, rng):
        return batch | {"noise": rng.random(len(batch["id"]))}

    folder = tmp_path_factory.mktemp("data")
    datasets = [source(folder, number, size, *rest) for number, (size, _, *rest) in enumerate(sources)]
    mix = tfr.Mix(
        [own.map(noisy, batched=True, with_rng=True) for own in datasets], [own[1] for own in sources]
    )

    def loader():
        return tfr.Loader(mix, batch_size=batch_size, shuffle=shuffle, rank=ranks // 2, world_size=ranks)

    batches, state = [], loader().state_dict()
    for steps in stops:
        resumed = loader()
        resumed.load_state_dict(json.loads(json.dumps(state)))
        # A second iteration goes on where the first was left.
        batches += take(resumed, steps // 2) + take(resumed, steps - steps // 2)
        state = resumed.state_dict()
    assert plain(batches) == plain(take(loader(), sum(stops)))


@settings(max_examples=40)
@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=6), SHUFFLES, st.integers(0, 4))
def test_running_counts_stay_within_two_of_the_weights(tmp_path_factory, weights, shuffle, rank):
    folder = tmp_path_factory.mktemp("data")
    mix = tfr.Mix([source(folder, number, 200, ["gzip"]) for number in range(len(weights))], weights)
    drawn = np.array(
        flat(ids(take(tfr.Loader(mix, batch_size=50, shuffle=shuffle, rank=rank, world_size=5), 12)))
    )
    counts = np.cumsum(drawn[:, None] // EACH == np.arange(len(weights)), axis=0)
    assert np.abs(counts - np.outer(np.arange(1, 601), weights) / sum(weights)).max() < 2


def test_a_rare_dataset_comes_to_the_ranks_in_different_steps(tmp_path):
    mix = tfr.Mix([source(tmp_path, 0, 900), source(tmp_path, 1, 3)], [63, 1])
    loaders = [tfr.Loader(mix, batch_size=8, rank=rank, world_size=8) for rank in range(8)]
    has_it = np.array([[max(batch) >= EACH for batch in ids(take(loader, 16))] for loader in loaders])
    assert has_it.sum(axis=0).tolist() == [1] * 16


def test_each_pass_has_a_fresh_order(tmp_path):
    dataset = source(tmp_path, 0, 50)
    (drawn,) = ids(
        take(tfr.Loader(tfr.Mix([dataset, source(tmp_path, 1, 0), dataset], [1, 0, 1]), batch_size=200), 1)
    )
    passes = [drawn[start + turn : start + 100 : 2] for start in (0, 100) for turn in (0, 1)]
    assert [sorted(own) for own in passes] == [list(range(50))] * 4
    assert len(set(map(tuple, passes))) == 4


@pytest.mark.parametrize(
    ("shuffle", "expected"),
    [
        (False, [2001, 5, 1006, 6, 1007, 7, 2001, 8, 1008, 4, 2001, 5, 1009, 6]),
        ("full", [2001, 5, 1004, 0, 1006, 1, 2001, 6, 1007, 0, 2001, 4, 1011, 5]),
        ("blocks", [2001, 6, 1004, 1, 1002, 8, 2001, 3, 1010, 3, 2001, 2, 1003, 5]),
    ],
)
def test_the_order_never_changes(tmp_path, shuffle, expected):
    kinds = [(9, "records"), (12, "steps"), (2, "pack")]
    mix = tfr.Mix(
        [source(tmp_path, number, size, kind=kind) for number, (size, kind) in enumerate(kinds)],
        [0.5, 0.3, 0.2],
    )
    loader = tfr.Loader(mix, batch_size=14, shuffle=shuffle, seed=3, rank=1, world_size=2)
    assert ids(take(loader, 1)) == [expected]


def columns_of(tmp_path, *functions, batched=True, steps=3):
    datasets = [source(tmp_path, number, 7).map(own, batched=batched) for number, own in enumerate(functions)]
    return take(tfr.Loader(tfr.Mix(datasets), batch_size=1 if steps > 3 else 4, shuffle=False), steps)


def test_rows_keep_their_structure_in_mixed_order(tmp_path):
    def nested(batch):
        return {"pair": (batch["id"], {"text": np.array([b"%d" % own for own in batch["id"]], object)})}

    first, *_ = columns_of(tmp_path, nested, nested)
    assert plain(first) == {"pair": [[0, 1000, 1, 1001], {"text": [b"0", b"1000", b"1", b"1001"]}]}
    assert type(first["pair"]) is tuple
    paths = [write_shards(tmp_path, [[own] * 3], name=own.decode()) for own in (b"a", b"b")]
    assert take(tfr.Loader(tfr.Mix(list(map(tfr.Dataset, paths))), batch_size=3), 1) == [[b"a", b"b", b"a"]]


def test_a_plain_column_joins_a_masked_or_ragged_one_in_every_batch(tmp_path):
    def square(batch):
        return {"a": batch["id"], "b": np.stack([batch["id"]] * 2, axis=1)}

    def uneven(batch):
        own = batch["id"]
        return {"a": np.ma.masked_array(own, own % 2), "b": tfr.Ragged(own, np.arange(len(own) + 1))}

    batches = columns_of(tmp_path, square, uneven, steps=4)
    assert {(type(batch["a"]), type(batch["b"])) for batch in batches} == {(np.ma.MaskedArray, tfr.Ragged)}
    expected = [[0, [0, 0]], [1000, [1000]], [1, [1, 1]], [None, [1001]]]
    assert [list(row.values()) for row in flat(map(plain_rows, batches))] == expected
    assert [list(row.values()) for row in plain_rows(columns_of(tmp_path, square, uneven)[0])] == expected


def test_samples_are_stacked_once_over_the_mixed_batch(tmp_path):
    def repeated(sample):
        return {
            "id": np.full(1 + sample["id"] // EACH, sample["id"]),
            "name": "x",
            "maybe": sample["id"] or None,
        }

    first, *_ = columns_of(tmp_path, repeated, repeated, batched=False, steps=1)
    assert plain(first) == {
        "id": [[0], [1000] * 2, [1], [1001] * 2],
        "name": ["x"] * 4,
        "maybe": [None, 1000, 1, 1001],
    }
    assert (type(first["id"]), type(first["maybe"])) == (tfr.Ragged, np.ma.MaskedArray)
    mix = tfr.Mix([source(tmp_path, 0, 7), source(tmp_path, 1, 7).map(dict, parallel=True)])
    assert ids(take(tfr.Loader(mix, batch_size=4, shuffle=False), 1)) == [[0, 1000, 1, 1001]]
    negated = tfr.Loader(mix, batch_size=4, shuffle=False, transform=lambda sample: -sample["id"])
    assert plain(take(negated, 1)) == [[0, -1000, -1, -1001]]


@pytest.mark.parametrize(
    ("function", "batched", "message"),
    [
        (
            lambda own: own | {"more": own["id"]},
            True,
            r"dataset 2 of the Mix has sample\['more'\], but dataset 0 does not",
        ),
        (lambda own: {}, False, r"dataset 0 of the Mix has sample\['id'\], but dataset 2 does not"),
        (lambda own: own["id"], True, r"dataset 0 of the Mix has sample\['id'\], but dataset 2 does not"),
        (
            lambda own: {"id": np.int32(own["id"])},
            True,
            "is a single int64 in dataset 0 .* a single int32 in dataset 2",
        ),
        (
            lambda own: {"id": own["id"][:, None]},
            True,
            r"sample\['id'\] .* but int64 of the shape \(1,\) in dataset 2",
        ),
        (lambda own: {"id": [1, 2]}, False, r"but int64 of the shape \(None,\) in dataset 2"),
        (lambda own: {"id": "text"}, False, "but a single str in dataset 2"),
    ],
)
def test_a_disagreement_names_both_datasets_and_the_key_at_the_first_batch(
    tmp_path, function, batched, message
):
    dataset = source(tmp_path, 0, 7)
    mix = tfr.Mix([dataset, dataset, dataset.map(function, batched=batched)], [1, 0, 1e-6])
    with pytest.raises(tfr.InvalidArgumentsError, match=message):
        next(iter(tfr.Loader(mix, batch_size=2)))


def test_rows_of_two_lengths_do_not_mix(tmp_path):
    tokens = tfr.Dataset(write_shards(tmp_path, numbered([[3, 4]])), {"tokens": tfr.VarLen("int32")})
    with pytest.raises(
        tfr.InvalidArgumentsError, match=r"shape \(4,\) in dataset 0 .* shape \(5,\) in dataset 1"
    ):
        next(iter(tfr.Loader(tfr.Mix([tokens.pack(4), tokens.pack(5)]), batch_size=2)))


def test_a_failed_batch_is_made_again_and_threads_share_an_iterator(tmp_path):
    calls = itertools.count()

    def flaky(batch):
        if next(calls) == 4:
            raise KeyboardInterrupt
        return batch

    steady = [source(tmp_path, number, 20) for number in range(2)]
    expected = ids(take(tfr.Loader(tfr.Mix(steady), batch_size=6), 60))
    batches, seen = (
        iter(tfr.Loader(tfr.Mix([steady[0], steady[1].map(flaky, batched=True)]), batch_size=6)),
        [],
    )
    with pytest.raises(KeyboardInterrupt):
        seen.extend(batches)
    assert ids(seen + take(batches, 20 - len(seen))) == expected[:20]
    with ThreadPoolExecutor(4) as pool:
        assert sorted(ids(pool.map(lambda _: next(batches), range(40)))) == sorted(expected[20:])
    batches.close()
    with pytest.raises(ValueError, match="closed"):
        next(batches)


@pytest.mark.parametrize(("pad", "rows"), [(0, 16), (1 << 20, 8)])
def test_a_dataset_reads_more_than_its_share_only_if_the_chosen_records_are_small(tmp_path, pad, rows):
    with tfr.RecordWriter(tmp_path / "f.gz") as writer:
        writer.write_batch({"id": np.arange(5048), "pad": [b""] * 5000 + [bytes(pad)] * 48})
    chosen = tfr.Dataset(tmp_path / "f.gz", ID).select(slice(5000, None))
    dataset = chosen.map(lambda batch: {"rows": np.full_like(batch["id"], len(batch["id"]))}, batched=True)
    (batch,) = take(tfr.Loader(tfr.Mix([dataset, dataset]), batch_size=16), 1)
    assert batch["rows"].tolist() == [rows] * 16


def test_a_mix_has_no_end(tmp_path):
    mix = pickle.loads(pickle.dumps(tfr.Mix([source(tmp_path, 0, 3)])))
    loader = tfr.Loader(mix, batch_size=4, drop_remainder=True)
    assert loader
    assert [len(batch["id"]) for batch in take(loader, 5)] == [4] * 5
    with pytest.raises(TypeError, match="no len"):
        len(loader)
    with pytest.raises(tfr.InvalidArgumentsError, match="no epochs"):
        loader.set_epoch(0)
    with pytest.raises(tfr.InvalidArgumentsError, match="pad_remainder"):
        tfr.Loader(mix, batch_size=4, pad_remainder=True)


def test_bad_arguments(tmp_path):
    dataset = source(tmp_path, 0, 3)
    for arguments, message in [
        (([],), "at least one dataset"),
        ((dataset,), "datasets must be a list"),
        ((["part-0"],), "number 0 is a str"),
        (([dataset, tfr.Mix([dataset])],), "number 1 is a Mix"),
        (([dataset], [1, 1]), "2 weights for 1 dataset$"),
        (([dataset], 1), "weights must be a list"),
        (([dataset], [0]), "more than 0"),
        *((([dataset], [weight]), "a weight must be") for weight in (-1, np.nan, np.inf, "1", None)),
        (([dataset, dataset.select([])],), "dataset 1 of the Mix is empty"),
    ]:
        with pytest.raises(tfr.InvalidArgumentsError, match=message):
            tfr.Mix(*arguments)
    for opener in (tfr.Dataset, tfr.read_records, lambda own: tfr.Loader(own, batch_size=1)):
        with pytest.raises(tfr.InvalidArgumentsError, match=r"give Mix\(datasets, weights\) to a Loader"):
            opener([dataset, dataset])


def test_a_state_is_refused_for_another_mix_or_if_it_is_damaged(tmp_path):
    datasets = [source(tmp_path, number, 9, ["gzip"]) for number in range(2)]

    def loader(datasets=datasets, weights=(0.7, 0.3), **order):
        return tfr.Loader(tfr.Mix(datasets, weights), batch_size=5, **order)

    saved = loader()
    take(saved, 2)
    state = saved.state_dict()
    assert len(json.dumps(state)) < 500
    loader(weights=(7, 3)).load_state_dict(state)
    for other, message in [
        (loader(weights=(0.6, 0.4)), "other weights"),
        (loader(datasets[:1], [1]), "more or fewer datasets"),
        (loader([datasets[0], datasets[1].select([0, 1])]), "other samples in dataset 1"),
        (loader(seed=1), "seed=0"),
        (loader(shuffle="full"), "shuffle='blocks'"),
        (loader(shuffle_bytes=5), "shuffle_bytes=268435456"),
        (tfr.Loader(datasets[0], batch_size=5), "not a saved state"),
    ]:
        with pytest.raises(tfr.InvalidArgumentsError, match=message):
            other.load_state_dict(state)
    for changes, message in [
        ({"version": 2}, "upgrade"),
        ({"workers": 2}, "worker 0 of 2"),
        ({"datasets": None}, "incomplete"),
        ({"legs": [{"ranks": 1}]}, "incomplete"),
        *(({"legs": [{"ranks": 1, "counts": own}]}, "damaged") for own in ([9, 1], [7], [7.0, 3], [-7, -3])),
        ({"legs": [{"ranks": 0, "counts": [7, 3]}]}, "damaged"),
        ({"legs": [{"ranks": 1, "counts": [14, 6]}, {"ranks": 2, "counts": [7, 3]}]}, "damaged"),
    ]:
        with pytest.raises(tfr.InvalidArgumentsError, match=message):
            loader().load_state_dict(state | changes)
