"""`Loader`: every record once, equal steps, a fixed order, and exact resumes."""

import itertools
import json
import os
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import needs
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from reference import python
from shards import ID, flat, ids, write_ids

import tfrecord_rs as tfr
from tfrecord_rs._training.sampler import Consumer, Position

SHUFFLES = ["full", "blocks", False]


def through_json(state):
    return json.loads(json.dumps(state))


def counted(batches):
    yield from itertools.islice(batches, batches.progress.total)
    assert batches.progress.steps == batches.progress.total
    assert next(batches, None) is None


def can_deal(records, ranks, batch_size):
    return -(-records // (ranks * batch_size)) * ranks <= records


datasets = st.tuples(
    st.lists(st.integers(0, 40), min_size=1, max_size=5),
    st.lists(st.sampled_from(["none", "none", "gzip", "zlib", "zstd", "snappy"]), min_size=1, max_size=3),
)
orders = st.fixed_dictionaries(
    {
        "shuffle": st.sampled_from(SHUFFLES),
        "seed": st.integers(-5, 2**70),
        "drop_remainder": st.booleans(),
        "shuffle_bytes": st.sampled_from([1, 200, 1000, 10**9]),
        "threads": st.sampled_from([1, 3]),
    }
)


@pytest.mark.filterwarnings("ignore:the epoch has no batches")
@settings(max_examples=300)
@given(datasets, orders, st.integers(1, 4), st.data())
def test_each_record_once_through_any_chain_of_resumes(tmp_path_factory, shards, order, most_workers, data):
    """Workers are played through the private course. test_torch.py has real ones."""
    dataset = tfr.Dataset(write_ids(tmp_path_factory.mktemp("data"), *shards), ID)
    wanted = list(range(len(dataset)))
    if wanted and data.draw(st.booleans()):
        wanted = data.draw(st.lists(st.sampled_from(wanted), max_size=80))
        dataset = dataset.select(wanted)
    seen, states, workers, dropped = [], None, 1, 0
    for is_last in [False] * data.draw(st.integers(0, 3)) + [True]:
        ranks, batch_size = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 9))
        loader = tfr.Loader(dataset, batch_size=batch_size, **order)
        course = loader._course
        if workers == 1:
            workers = data.draw(st.sampled_from([1, most_workers]))
            states = (states or [course.save(Position(3))]) * workers
        for worker in range(workers):
            consumers = [Consumer(rank, ranks, worker, workers) for rank in range(ranks)]
            try:
                position = course.load(states[worker])
                passes = [course.iterate(position, one, order["threads"]) for one in consumers]
            except tfr.InvalidArgumentsError as error:
                assume("drop_remainder" not in str(error))
                raise
            steps = None if is_last else data.draw(st.integers(0, 6))
            batches = [ids(itertools.islice(counted(each), steps)) for each in passes]
            assert len(set(map(len, batches))) == 1
            for sizes in (list(map(len, each)) for each in batches):
                assert all(0 < size <= batch_size for size in sizes)
                assert all(size == batch_size for size in sizes[: None if order["drop_remainder"] else -2])
            seen += flat(flat(batches))
            (state,) = {json.dumps(course.save(each.progress.position)) for each in passes}
            states[worker] = json.loads(state)
        dropped = max(dropped, ranks * batch_size)
    if order["drop_remainder"]:
        assert all(seen.count(number) <= wanted.count(number) for number in seen)
        assert len(wanted) - len(seen) < dropped * (workers + (workers > 1))
    else:
        assert sorted(seen) == sorted(wanted)


@pytest.mark.filterwarnings("ignore:the epoch has no batches")
@given(datasets, orders, st.integers(1, 4), st.integers(1, 9), st.lists(st.integers(0, 5), max_size=4))
def test_resumes_give_exactly_the_unbroken_run(tmp_path_factory, shards, order, ranks, batch_size, stops):
    paths = write_ids(tmp_path_factory.mktemp("data"), *shards)

    def loader(**more):
        return tfr.Loader(paths, ID, batch_size=batch_size, rank=ranks // 2, world_size=ranks, **order | more)

    if not order["drop_remainder"] and not can_deal(sum(shards[0]), ranks, batch_size):
        with pytest.raises(tfr.InvalidArgumentsError, match="drop_remainder"):
            loader()
        return
    unbroken = loader(threads=1)
    expected = ids(unbroken) + ids(unbroken)
    assert len(expected) == 2 * len(unbroken)
    seen, state = [], loader().state_dict()
    for stop in [*stops, None]:
        resumed = loader()
        resumed.load_state_dict(through_json(state))
        seen += ids(itertools.islice((batch for _ in range(resumed.epoch, 2) for batch in resumed), stop))
        state = resumed.state_dict()
    assert seen == expected


def by_rank(source, ranks, **options):
    return [ids(tfr.Loader(source, ID, rank=rank, world_size=ranks, **options)) for rank in range(ranks)]


def test_uneven_shards_and_short_last_steps(tmp_path):
    paths = write_ids(tmp_path, [5, 3])
    assert by_rank(paths, 2, batch_size=3, shuffle=False) == [[[0, 1, 2], [6]], [[3, 4, 5], [7]]]
    # Two records are left for three ranks, so the last step borrows one.
    assert by_rank(paths, 3, batch_size=2, shuffle=False) == [[[0, 1], [5]], [[2, 3], [6]], [[4], [7]]]
    assert by_rank(paths, 3, batch_size=2, shuffle=False, drop_remainder=True) == [
        [[0, 1]],
        [[2, 3]],
        [[4, 5]],
    ]
    with pytest.warns(tfr.TFRecordWarning, match="8 records cannot fill .* drop_remainder leaves out"):
        assert by_rank(paths, 9, batch_size=2, drop_remainder=True) == [[]] * 9


def test_one_global_batch_size_gives_the_same_steps_at_any_world_size(tmp_path):
    paths = write_ids(tmp_path, [50, 51])
    alone = ids(tfr.Loader(paths, ID, batch_size=12))
    for ranks in (2, 3, 4):
        assert list(map(flat, zip(*by_rank(paths, ranks, batch_size=12 // ranks), strict=True))) == alone
    state = (loader := tfr.Loader(paths, ID, batch_size=4, rank=2, world_size=3)).state_dict()
    for _ in itertools.islice(loader, 3):
        state = loader.state_dict()
    (loader := tfr.Loader(paths, ID, batch_size=12)).load_state_dict(state)
    assert ids(loader) == alone[3:]


def derive(key, index):
    bits = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def permutation(count, key):
    """As docs/formats.md has it."""
    bits = max((count - 1).bit_length(), 8)
    low_bits, high_bits = bits // 2, bits - bits // 2

    def scramble(value):
        high, low = divmod(value, 2**low_bits)
        for turn in (0, 2, 4):
            high ^= derive(derive(key, turn), low) >> 64 - high_bits
            low ^= derive(derive(key, turn + 1), high) >> 64 - low_bits
        value = high << low_bits | low
        return value if value < count else scramble(value)

    return [scramble(index) for index in range(count)]


def test_the_full_order_is_as_documented(tmp_path):
    loader = tfr.Loader(write_ids(tmp_path, [700, 400]), ID, batch_size=64, seed=-1)
    for epoch in range(2):
        assert flat(ids(loader)) == permutation(1100, derive(derive(2**64 - 1, 0), epoch))


VECTORS = [
    ("full", "none", [[371, 384, 92, 21], [142, 132, 26, 42], [136, 177, 395, 64], [159, 352, 293, 108]]),
    ("blocks", "none", [[49, 171, 110, 32], [99, 81, 282, 196], [82, 280, 374, 375], [63, 64, 312, 65]]),
    (
        "blocks",
        "zstd",
        [[185, 195, 206, 198], [241, 269, 228, 214], [270, 226, 260, 261], [344, 345, 341, 348]],
    ),
]


@pytest.mark.parametrize(("shuffle", "codec", "expected"), VECTORS)
def test_the_order_never_changes(tmp_path, shuffle, codec, expected):
    """Users' saved states depend on these. Never update them."""
    paths = write_ids(tmp_path, [100, 0, 250, 50], codec)
    options = {"shuffle": shuffle, "seed": 7, "shuffle_bytes": 2000}
    loader = tfr.Loader(paths, ID, batch_size=4, rank=1, world_size=2, **options)
    loader.set_epoch(2)
    seen = ids(itertools.islice(loader, 20))
    (resumed := tfr.Loader(paths, ID, batch_size=4, rank=2, world_size=3, **options)).load_state_dict(
        loader.state_dict()
    )
    rest = ids(resumed)
    assert [seen[0], seen[-1], rest[0], rest[-1]] == expected


def test_the_block_order_does_not_depend_on_the_index_or_on_deflate(tmp_path):
    orders = []
    for name, codec, format in [("a", "none", "native"), ("b", "none", "dali"), ("c", "gzip", "native")]:
        (tmp_path / name).mkdir()
        tfr.build_index(write_ids(tmp_path / name, [300, 200], codec, pad=50), format=format)
        orders.append(by_rank(tmp_path / name, 2, batch_size=9, shuffle="blocks", shuffle_bytes=5000))
    assert orders[0] == orders[1] == orders[2]


@pytest.mark.parametrize("codec", ["none", "gzip", "zstd"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_many_chunks_and_windows(tmp_path, codec, shuffle):
    paths = write_ids(tmp_path, [9000, 5000, 1], codec, pad=1000, **({} if codec == "none" else {"level": 1}))
    records = list(tfr.read_records(paths))
    runs = [
        flat(tfr.Loader(paths, batch_size=500, shuffle=shuffle, shuffle_bytes=3 << 20, threads=threads))
        for threads in (1, 2, 7)
    ]
    assert runs[0] == runs[1] == runs[2]
    assert (runs[0] == records) == (not shuffle)
    assert sorted(runs[0]) == sorted(records)


def test_blocks_mix_far_records_and_keep_ranks_apart(tmp_path):
    ranks = by_rank(write_ids(tmp_path, [6400]), 2, batch_size=100, shuffle="blocks", shuffle_bytes=32_000)
    assert len({number // 100 for number in ranks[0][0]}) >= 8
    # A rank's records lie in a few dozen stretches, which no other reads.
    assert (np.diff(sorted(flat(ranks[0]))) > 1).sum() < 40


@pytest.mark.parametrize(("codec", "mode"), [("none", "full"), ("gzip", "blocks")])
def test_true_picks_the_mode_and_a_state_keeps_it(tmp_path, codec, mode):
    paths = write_ids(tmp_path, [50], codec)
    assert tfr.Loader(paths, batch_size=4).state_dict()["shuffle"] == mode
    other = tfr.Loader(paths, ID, batch_size=4, shuffle="full" if mode == "blocks" else "blocks")
    (loader := tfr.Loader(paths, ID, batch_size=4)).load_state_dict(other.state_dict())
    assert ids(loader) == ids(other)


def test_epochs(tmp_path):
    paths = write_ids(tmp_path, [40])
    loader = tfr.Loader(paths, ID, batch_size=8)
    first, second = ids(loader), ids(loader)
    assert first != second
    assert loader.epoch == 2
    loader.set_epoch(1)
    assert ids(itertools.islice(loader, 2)) == second[:2]
    state = loader.state_dict()
    assert ids(loader) == second, "an iteration that was left starts again"
    for epoch, expected in [(1, second[2:]), (0, first)]:
        loader.load_state_dict(state)
        loader.set_epoch(epoch)
        assert len(loader) == 5
        assert ids(pickle.loads(pickle.dumps(loader))) == ids(loader) == expected
    left = iter(loader)
    loader.set_epoch(9)
    assert ids(left) == second
    assert loader.epoch == 9


def test_a_state_follows_the_data_and_fits_nothing_else(tmp_path):
    (tmp_path / "a").mkdir()
    paths = write_ids(tmp_path / "a", [20, 20])
    loader = tfr.Loader(paths, ID, batch_size=8, shuffle="blocks")
    next(batches := iter(loader))
    state = through_json(loader.state_dict())
    assert len(json.dumps(state)) < 400

    def load(source=paths, state=state, **options):
        resumed = tfr.Loader(source, ID, **{"batch_size": 8, "shuffle": "blocks"} | options)
        resumed.load_state_dict(state)
        return resumed

    assert ids(load(shutil.copytree(tmp_path / "a", tmp_path / "b"))) == ids(batches)
    assert len(ids(load(world_size=5, batch_size=1, drop_remainder=True))) == 32 // 5
    leg = state["legs"][0]
    refusals = [
        ({"source": paths[::-1]}, "other files"),
        ({"source": tfr.Dataset(paths).select(range(39))}, "another selection"),
        ({"seed": 1}, "seed=0"),
        ({"shuffle": "full"}, "shuffle='blocks'"),
        ({"shuffle_bytes": 99}, "shuffle_bytes="),
        ({"world_size": 5, "batch_size": 1}, "drop_remainder"),
        ({"state": tfr.read_records(paths).state_dict()}, "not a saved state"),
        ({"state": state | {"version": 2}}, "upgrade"),
        ({"state": state | {"legs": [{}]}}, "incomplete"),
        ({"state": state | {"epoch": -1}}, "damaged"),
        ({"state": state | {"legs": [leg | {"steps": 6}]}}, "damaged"),
        ({"state": state | {"legs": [leg | {"ranks": 0}]}}, "damaged"),
        ({"state": state | {"legs": [leg | {"workers": 2}]}}, "StatefulDataLoader"),
    ]
    for options, why in refusals:
        with pytest.raises(tfr.InvalidArgumentsError, match=why):
            load(**options)


def test_wrong_calls(tmp_path):
    dataset = tfr.Dataset(write_ids(tmp_path, [4]), ID)
    for options in (
        {"batch_size": 0},
        {"shuffle": "yes"},
        {"seed": None},
        {"rank": 1},
        {"world_size": 0},
        {"features": ID},
        {"verify": False},
    ):
        with pytest.raises(tfr.InvalidArgumentsError):
            tfr.Loader(dataset, **{"batch_size": 2} | options)
    assert len(tfr.Loader(dataset, batch_size=2**80, world_size=2)) == 1


@pytest.mark.parametrize("kind", [KeyboardInterrupt, ValueError, StopIteration])
def test_a_failed_batch_is_tried_again(tmp_path, kind):
    failures = [kind]

    def transform(record):
        if record["id"] == 17 and failures:
            raise failures.pop()
        return record

    loader = tfr.Loader(
        tfr.Dataset(write_ids(tmp_path, [40]), ID, transform=transform), batch_size=8, shuffle=False
    )
    batches = iter(loader)
    seen = ids(itertools.islice(batches, 2))
    with pytest.raises(RuntimeError if kind is StopIteration else kind):
        next(batches)
    assert loader.state_dict()["legs"][0]["steps"] == 2
    assert flat(seen + ids(batches)) == list(range(40))


@needs.linux
def test_ctrl_c_inside_the_loader_loses_no_batch(tmp_path):
    code = """
    import signal
    def interrupt(number, frame):
        if "tfrecord_rs" in frame.f_code.co_filename:
            raise KeyboardInterrupt
    loader = tfr.Loader(sys.argv[1], {"id": tfr.Fixed("int64")}, batch_size=2, shuffle=False)
    batches, seen, interrupts = iter(loader), [], 0
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    while len(seen) < 40_000:
        try:
            seen += next(batches)["id"].tolist()
        except KeyboardInterrupt:
            interrupts += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert seen == list(range(40_000)) and interrupts
    """
    python(code, *write_ids(tmp_path, [40_000]))


def test_resuming_reads_nothing_that_was_delivered(tmp_path):
    (path,) = write_ids(tmp_path, [1000])
    dataset = tfr.Dataset(path, ID)
    loader = tfr.Loader(dataset, batch_size=10)
    expected = ids(loader)
    loader.set_epoch(0)
    with open(path, "r+b") as file:
        for number in flat(ids(itertools.islice(loader, 20))):
            file.seek(dataset.locate(number).offset)
            file.write(b"ruined")
    (resumed := tfr.Loader(dataset, batch_size=10)).load_state_dict(loader.state_dict())
    assert ids(resumed) == expected[20:]


@needs.linux
@pytest.mark.parametrize(("shuffle", "buffers"), [("full", 0), ("blocks", 2)])
def test_megabyte_records_keep_memory_flat_over_epochs(tmp_path, shuffle, buffers):
    """The manual's limit is a reader's 128 MB, with the shuffle buffers on top."""
    with tfr.RecordWriter(tmp_path / "data", index=True) as writer:
        writer.write_many(bytes(2**20 + number * 1000) for number in range(60))
    code = """
    import re
    def peak():
        return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024
    before = peak()
    loader = tfr.Loader([sys.argv[1]] * 4, batch_size=4, shuffle=sys.argv[2], shuffle_bytes=2**24, threads=2)
    for epoch in range(12):
        assert sum(map(len, loader)) == 240
    print(peak() - before)
    """
    # What glibc keeps in each thread's own arena varies by 25 MiB from run to run.
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"}
    assert int(python(code, tmp_path / "data", shuffle, env=environment).stdout) < 128 + buffers * 16


def test_naming_the_epoch_under_way_keeps_its_position(tmp_path):
    paths = write_ids(tmp_path, [40])
    loader, resumed = (tfr.Loader(paths, ID, batch_size=8) for _ in range(2))
    next(batches := iter(loader))
    loader.set_epoch(0)
    resumed.load_state_dict(loader.state_dict())
    assert ids(resumed) == ids(batches)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_threads_share_an_iterator(tmp_path, shuffle):
    def yielding(record):
        time.sleep(0)
        return record

    dataset = tfr.Dataset(write_ids(tmp_path, [700, 300]), ID, transform=yielding)
    loader = tfr.Loader(dataset, batch_size=7, shuffle=shuffle)
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(ids, [iter(loader)] * 4))
    assert (sorted(flat(flat(shares))), loader.epoch) == (list(range(1000)), 1)


@pytest.mark.parametrize("kind", ["dataset", "alike mix", "other mix"])
def test_closing_from_another_thread_gives_no_wrong_batch_and_loses_none(tmp_path, kind):
    dataset = tfr.Dataset(write_ids(tmp_path, [10**6]), ID)
    other = dataset if kind == "alike mix" else dataset.map(dict, batched=True)
    source = dataset if kind == "dataset" else tfr.Mix([dataset, other])

    def read(batches, seen, is_closed):
        steps = itertools.chain(iter(is_closed.is_set, True), ["one more"])
        with pytest.raises(ValueError, match="closed"):
            seen.extend(next(batches) for _ in steps)

    with ThreadPoolExecutor(1) as pool:
        for least in range(1, 40):
            loader, seen, is_closed = tfr.Loader(source, batch_size=2), [], threading.Event()
            reading = pool.submit(read, batches := iter(loader), seen, is_closed)
            while len(seen) < least and not reading.done():
                time.sleep(0)
            batches.close()
            is_closed.set()
            reading.result()
            read(batches, seen, is_closed)
            resumed = tfr.Loader(source, batch_size=2)
            resumed.load_state_dict(loader.state_dict())
            seen.append(next(iter(resumed)))
            assert ids(seen) == ids(itertools.islice(tfr.Loader(source, batch_size=2), len(seen)))


def test_an_epoch_of_no_records_warns(tmp_path):
    with pytest.warns(tfr.TFRecordWarning, match="no records"):
        assert list(tfr.Loader(write_ids(tmp_path, [0]), batch_size=1)) == []


@needs.linux
@pytest.mark.parametrize("spare_descriptors", [True, False])
def test_a_loader_outlives_its_cached_index(tmp_path, cache, spare_descriptors):
    code = f"""
        import resource, shutil
        resource.setrlimit(resource.RLIMIT_NOFILE, ({1000 if spare_descriptors else 30},) * 2)
        features = {{"id": tfr.Fixed("int64")}}
        batches = iter(tfr.Loader(sys.argv[2:], features, batch_size=50, shuffle_bytes=2**21, threads=2))
        seen = next(batches)["id"].tolist()
        shutil.rmtree(sys.argv[1])
        print(sorted(seen + [id for batch in batches for id in batch["id"].tolist()]) == list(range(4200)))"""
    paths = write_ids(tmp_path, [300] * 14, "gzip", pad=10_000, level=1)
    assert python(code, cache, *paths).stdout == "True\n"


def test_an_epoch_that_restarts_by_accident_is_logged_once(tmp_path, caplog):
    with tfr.RecordWriter(tmp_path / "f", index=True) as writer:
        writer.write_many([b"a"] * 10)

    def messages(*takes, state=None, sets_epoch=False, shuffle=True):
        caplog.clear()
        loader = tfr.Loader(tmp_path / "f", batch_size=2, shuffle=shuffle)
        if state:
            loader.load_state_dict(state)
        for count in takes:
            if sets_epoch:
                loader.set_epoch(0)
            list(zip(range(count), loader, strict=False))
        return len(caplog.records), loader.state_dict()

    assert messages(5, 5, 5)[0] == 1
    assert "epoch 0 starts again" in caplog.text
    assert messages(1, 9, state=messages(2)[1])[0] == 1
    assert messages(1, 9, 9)[0] == messages(3, 3, sets_epoch=True)[0] == messages(3, 3, shuffle=False)[0] == 0
