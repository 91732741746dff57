"""`Dataset.map` in all its forms, and `transform=`."""

import collections
import dataclasses
import itertools
import pickle
import threading
import time

import needs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import python
from shards import ID, flat, ids, write_ids

import tfrecord_rs as tfr

FORMS = [
    {"batched": batched, "parallel": parallel} for batched in (False, True) for parallel in (False, True)
]
Pair = collections.namedtuple("Pair", ["left", "right"])


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_ids(tmp_path_factory.mktemp("ids"), [10, 13], index=True)


@pytest.fixture(scope="module")
def dataset(paths):
    return tfr.Dataset(paths, ID)


def twice_and_one(sample):
    return {"id": sample["id"] * 2 + 1}


@given(st.lists(st.sampled_from(FORMS), max_size=4), st.integers(1, 9), st.integers(1, 4))
def test_any_chain_gives_the_same_by_every_way_of_reading(dataset, forms, batch_size, threads):
    mapped, expected = dataset, np.arange(23)
    for number, form in enumerate(forms):
        mapped = mapped.map(lambda sample, number=number: {"id": sample["id"] * 10 + number}, **form)
        expected = expected * 10 + number
    expected = expected.tolist()
    assert [sample["id"] for sample in mapped] == [mapped[n - 23]["id"] for n in range(23)] == expected
    assert mapped.get_batch(slice(None))["id"].tolist() == expected
    assert [sample["id"] for sample in mapped.select([5, 2]).__getitems__([1, 0])] == [
        expected[2],
        expected[5],
    ]
    assert flat(ids(tfr.Loader(mapped, batch_size=batch_size, shuffle=False, threads=threads))) == expected
    assert mapped.__getitems__([]) == []
    assert dataset[4] == {"id": 4}
    with pytest.raises(IndexError, match="no record 23"):
        mapped[23]


def test_a_transform_is_the_last_map(paths):
    dataset = pickle.loads(pickle.dumps(tfr.Dataset(paths, ID, transform=twice_and_one)))
    options = {"batch_size": 2, "shuffle": False, "transform": lambda sample: -sample["id"]}
    assert next(iter(tfr.Loader(dataset, **options))).tolist() == [-1, -3]
    assert next(iter(tfr.Loader(paths, ID, **options))).tolist() == [0, -1]
    with pytest.raises(tfr.InvalidArgumentsError, match="callable"):
        dataset.map(None)


def test_a_batched_map_sees_the_columns_of_the_specs(paths):
    def split(batch):
        assert isinstance(batch["list"], tfr.Ragged)
        return Pair(batch["list"], {"none": batch["none"], "text": ["a"] * len(batch["none"])})

    features = {"list": tfr.VarLen("int64", key="id"), "none": tfr.Fixed("int64", nullable=True)}
    sample = tfr.Dataset(paths, features).map(split, batched=True)[3]
    assert (sample.left.tolist(), sample.right) == ([3], {"none": None, "text": "a"})
    assert tfr.Dataset(paths).map(lambda records: list(map(len, records)), batched=True)[0] == 15


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda batch: {"a": {"b": batch["id"][1:]}}, r"result\['a'\]\['b'\] has 3"),
        (lambda batch: (batch["id"], batch["id"].sum()), r"result\[1\] is a single int64"),
        (lambda batch: None, "result is a single NoneType"),
        (lambda batch: "four", "result is a single str"),
    ],
)
def test_a_batched_map_must_keep_its_rows(dataset, function, problem):
    with pytest.raises(tfr.InvalidArgumentsError, match=f"must keep the 4 rows of its batch, but {problem}"):
        next(iter(tfr.Loader(dataset.map(function, batched=True), batch_size=4)))


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("later", FORMS, ids=str)
def test_an_exception_names_its_record_and_loses_nothing(dataset, paths, form, later):
    def fail_once(sample):
        if 14 in np.ravel(sample["id"]) and failures:
            raise failures.pop()
        return sample

    failures = [KeyError("mine")]
    loader = tfr.Loader(dataset.map(fail_once, **form).map(dict, **later), batch_size=4, shuffle=False)
    batches = iter(loader)
    seen = ids(itertools.islice(batches, 3))
    with pytest.raises(KeyError, match="mine") as caught:
        next(batches)
    given = "a batch that starts with record 2" if form["batched"] else "record 4"
    assert caught.value.__notes__ == [f"The map 'fail_once' was given {given} of {paths[1]}."]
    assert loader.state_dict()["legs"][0]["steps"] == 3
    assert flat(seen + ids(batches)) == list(range(23))


@pytest.mark.parametrize("shuffle", ["full", "blocks"])
def test_the_note_names_the_right_record_in_any_order(dataset, paths, shuffle):
    mapped = dataset.select([20, 3, 11, 3, 0, 7]).map(lambda sample: 1 // int(sample["id"] - 11))
    loader = tfr.Loader(mapped, batch_size=4, shuffle=shuffle)
    for read in (lambda: list(loader), lambda: list(mapped), lambda: mapped[2], lambda: mapped[[4, 2]]):
        with pytest.raises(ZeroDivisionError) as caught:
            read()
        assert caught.value.__notes__ == [f"The map '<lambda>' was given record 1 of {paths[1]}."]


def test_an_exception_that_takes_no_note_comes_as_it_is(dataset):
    @dataclasses.dataclass(frozen=True)
    class Refusal(Exception):
        pass

    def refuse(_):
        raise Refusal

    with pytest.raises(Refusal):
        dataset.map(refuse)[0]


def test_a_closed_iterator_gives_nothing_that_was_made_ahead(dataset):
    next(batches := iter(tfr.Loader(dataset.map(dict, parallel=True), batch_size=2)))
    batches.close()
    with pytest.raises(ValueError, match="closed"):
        next(batches)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_stop_iteration_does_not_end_the_epoch(dataset, form):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(tfr.Loader(dataset.map(lambda _: next(iter([])), **form), batch_size=4))


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_each_map_and_batch_has_draws_of_its_own_that_a_resume_repeats(dataset, form):
    def draw(sample, rng):
        return sample | {len(sample): rng.random(np.shape(sample["id"]))}

    def drawn(batches):
        return flat([*batch[1], *batch[2]] for batch in batches)

    mapped = dataset.map(draw, with_rng=True, **form).map(draw, with_rng=True, **form)
    loader, resumed = (tfr.Loader(mapped, batch_size=4, shuffle=False, threads=n) for n in (1, 3))
    first_epoch, batches = drawn(loader), iter(loader)
    start = drawn(itertools.islice(batches, 2))
    resumed.load_state_dict(loader.state_dict())
    rest = drawn(batches)
    assert drawn(resumed) == rest
    assert len({*first_epoch, *start, *rest}) == 4 * 23
    for read in (lambda: mapped[0], lambda: mapped.get_batch([0]), lambda: list(mapped)):
        with pytest.raises(
            tfr.InvalidArgumentsError, match="'draw' takes a random generator, but only a loader has an epoch"
        ):
            read()


@pytest.mark.parametrize("batched", [False, True])
def test_only_a_parallel_map_leaves_the_callers_thread(dataset, batched):
    meeting, threads = threading.Barrier(3, timeout=60), set()

    def meet(sample):
        meeting.wait()
        return sample

    def note(sample):
        threads.add(threading.current_thread())
        return sample

    mapped = dataset.select(range(18)).map(note).map(meet, batched=batched, parallel=True).map(note)
    assert sorted(flat(ids(tfr.Loader(mapped, batch_size=3, threads=3)))) == list(range(18))
    assert threads == {threading.current_thread()}


def test_a_parallel_map_runs_only_a_little_ahead_and_stops_with_its_iterator(dataset):
    calls, before = [], set(threading.enumerate())
    batches = iter(tfr.Loader(dataset.map(calls.append, parallel=True), batch_size=2, threads=2))
    next(batches)
    while len(calls) <= 2:
        time.sleep(0.001)
    del batches
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(calls) <= 6


def test_a_parallel_map_leaves_its_batch_when_the_iterator_goes(dataset):
    calls, may_go_on, before = [], threading.Event(), set(threading.enumerate())

    def wait_in_the_second_batch(sample):
        calls.append(sample)
        return sample["id"] < 10 or may_go_on.wait(60)

    mapped = dataset.map(wait_in_the_second_batch, parallel=True)
    next(iter(tfr.Loader(mapped, batch_size=10, shuffle=False, threads=1)))
    may_go_on.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(calls) <= 11


@needs.linux
def test_a_parallel_map_after_a_fork_and_after_the_main_thread_has_ended(paths):
    code = """
        import threading, time
        def slow(record):
            time.sleep(0.01)
            return 1
        loader = tfr.Loader(tfr.Dataset(sys.argv[1:]).map(slow, parallel=True), batch_size=2, threads=2)
        next(batches := iter(loader))
        if not os.fork():
            try:
                next(batches)
            except RuntimeError as error:
                print("fork" in str(error), sum(map(sum, loader)), flush=True)
            os._exit(0)
        os.wait()
        def finish():
            threading.main_thread().join()
            print(sum(map(sum, batches)), sum(map(sum, loader)))
        threading.Thread(target=finish).start()"""
    assert python(code, *paths).stdout == "True 23\n21 23\n"


def test_a_column_that_changes_its_kind_is_warned_of_once(dataset):
    def tokens(sample):
        return {"id": sample["id"] or None, "text": {"tokens": [1] * (1 + (sample["id"] in (9, 17)))}}

    loader = tfr.Loader(dataset.map(tokens), batch_size=4, shuffle=False)
    with pytest.warns(tfr.TFRecordWarning) as caught:
        assert len([*loader, *loader]) == 12
    (warning,) = caught
    assert str(warning.message).startswith(
        "a map's result['text']['tokens'] was stacked as an array in earlier batches, but as a Ragged in this"
    )
    assert warning.filename == __file__
