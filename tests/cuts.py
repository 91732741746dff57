"""Steps and packed rows, made plainly with NumPy."""

import itertools

import numpy as np
from hypothesis import strategies as st

import tfrecord_rs as tfr

CODECS = st.lists(st.sampled_from(["none", "none", "gzip", "zlib", "zstd"]), min_size=1, max_size=2)
SHUFFLES = st.sampled_from([False, True, "full", "blocks"])


def write_shards(folder, shards, codecs=("none",), name="part"):
    """`shards` has a list of examples, or of encoded records, for each file."""
    paths = [str(folder / f"{name}-{number}") for number in range(len(shards))]
    for path, examples, codec in zip(paths, shards, itertools.cycle(codecs)):
        with tfr.RecordWriter(path, compression=codec) as writer:
            for example in examples:
                writer.write(example if isinstance(example, bytes) else tfr.encode_example(example))
    return paths


def numbered(lengths, key="tokens"):
    """For each shard's lengths, records whose values count through all of them from 1."""
    values = itertools.count(1)
    return [[{key: np.fromiter(values, np.int64, length)} for length in shard] for shard in lengths]


def plain(value):
    """Nested dicts and lists of Python's own values."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if value is np.ma.masked:
        return None
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def plain_rows(batch):
    if not isinstance(batch, dict):
        return plain(batch)
    columns = {key: plain_rows(column) for key, column in batch.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def plain_steps(episodes, windows, edges="repeat", trim=(0, 0)):
    """`episodes` are dicts of lists."""
    offsets = {name: np.array(own) for name, own in windows.items() if own is not None}
    for episode in episodes:
        (length,) = {len(episode[name]) for name in offsets}
        kept = np.arange(length)[trim[0] : max(length - trim[1], 0)]
        for step in kept:
            valid = {name: np.isin(step + own, kept) for name, own in offsets.items()}
            if edges == "drop" and not all(own.all() for own in valid.values()):
                continue
            sample = {name: episode[name] for name in windows}
            for name, own in offsets.items():
                picked = [episode[name][at] for at in np.clip(step + own, kept[0], kept[-1]).flat]
                sample[name] = picked if own.ndim else picked[0]
            valid = {name: own for name, own in valid.items() if offsets[name].ndim or offsets[name]}
            yield plain(sample | ({"_valid": valid} if valid and edges == "repeat" else {}))


def plain_segments(documents, length, split=False, truncate=False):
    """The rows of one shard's documents, each as a list of its segments."""
    documents = [document[:length] if truncate else document for document in documents]
    if split:
        tagged = [(number, value) for number, document in enumerate(documents) for value in document]
        return [
            [[value for _, value in run] for _, run in itertools.groupby(row, lambda pair: pair[0])]
            for row in (tagged[start : start + length] for start in range(0, len(tagged), length))
        ]
    all_rows = []
    for start in range(0, len(documents), 4096):
        group = documents[start : start + 4096]
        pieces = [own[at : at + length] for own in group for at in range(0, len(own), length)]
        rows, rooms = [], []
        for number in sorted(range(len(pieces)), key=lambda number: -len(pieces[number])):
            fitting = [(room, row) for row, room in enumerate(rooms) if room >= len(pieces[number])]
            row = min(fitting)[1] if fitting else len(rows)
            if not fitting:
                rows.append([])
                rooms.append(length)
            rows[row].append(number)
            rooms[row] -= len(pieces[number])
        all_rows += [[pieces[number] for number in row] for row in sorted(map(sorted, rows))]
    return all_rows


def plain_row(segments, length, fill=0):
    def padded(values, fill=0):
        return [*values, *[fill] * (length - len(values))]

    return {
        "tokens": padded([value for segment in segments for value in segment], fill),
        "_segment_ids": padded([number for number, own in enumerate(segments, 1) for _ in own]),
        "_positions": padded([position for segment in segments for position in range(len(segment))]),
    }


def assert_reads_as(dataset, expected):
    """Every way to read a dataset gives these samples."""
    assert len(dataset) == len(expected)
    assert list(map(plain, dataset)) == expected
    some = list(range(len(expected)))[::-3]
    assert [plain(dataset[index]) for index in some[:8]] == [expected[index] for index in some[:8]]
    assert plain_rows(dataset.get_batch(some)) == [expected[index] for index in some]
    assert plain(dataset.__getitems__(some)) == [expected[index] for index in some]


def through_resumes(dataset, legs, **order):
    """All the samples of an epoch that goes through legs of (ranks, batch size, steps), and then one more."""
    samples, state = [], None
    for ranks, batch_size, steps in [*legs, (1, 5, None)]:
        states = []
        for rank in range(ranks):
            loader = tfr.Loader(
                dataset, batch_size=batch_size, rank=rank, world_size=ranks, pad_remainder=True, **order
            )
            if state:
                loader.load_state_dict(state)
            for batch in itertools.islice(loader, steps):
                samples += [row for row in plain_rows(batch) if row.pop("_mask")]
            states.append(loader.state_dict())
        state = states[0]
        assert states == [state] * ranks
        if state["epoch"]:
            break
    return samples
