"""Small datasets whose records carry their own numbers."""

import itertools

import numpy as np

import tfrecord_rs as tfr

ID = {"id": tfr.Fixed("int64")}


def write_ids(folder, counts, codec="none", pad=0, **options):
    """Shards of `counts` Examples, with ids from zero. `codec` may have one name for each."""
    codecs = itertools.cycle([codec] if isinstance(codec, str) else codec)
    paths, start, rng = [], 0, np.random.default_rng(0)
    for number, count in enumerate(counts):
        paths.append(str(folder / f"part-{number}"))
        with tfr.RecordWriter(paths[-1], compression=next(codecs), **options) as writer:
            columns = {"id": np.arange(start, start + count)}
            if pad:
                # Hex digits compress by about half, as real data does.
                columns["pad"] = [rng.bytes(size).hex() for size in rng.integers(pad, size=count)]
            writer.write_batch(columns)
        start += count
    return paths


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def flat(lists):
    return list(itertools.chain.from_iterable(lists))
