"""What a release stores for later ones to open. `python tests/stored.py` adds this one's to `fixtures/`."""

import io
import itertools
import json
import pickle
from pathlib import Path

import numpy as np
from shards import ID, ids

import tfrecord_rs as tfr
from tfrecord_rs import events, tfds

FIXTURES = Path(__file__).parent / "fixtures"
# The compressed shards are long enough to have seek points.
SHARDS = {"a.tfrecord": 0, "b.tfrecord.gz": 60_000, "c.tfrecord.zlib": 60_000, "d.tfrecord.zst": 0}
RECORDS_EACH = 40

READERS = {"in order": {}, "interleaved": {"interleave": 3}}
LOADERS = {
    "unshuffled": {"shuffle": False},
    "full": {"shuffle": "full", "seed": 7},
    "blocks": {"shuffle": "blocks", "seed": 7, "shuffle_bytes": 1 << 20},
}
CUT_SHARDS = ["episodes.tfrecord", "episodes.tfrecord.gz"]
CUT_LOADERS = [f"{kind} {shuffle}" for kind in ("steps", "pack", "mix") for shuffle in ("full", "blocks")]
CUT_STEPS = 12


def reader(folder, name):
    return tfr.read_batches([folder / shard for shard in SHARDS], ID, batch_size=7, **READERS[name])


def loader(folder, name, **seat):
    return tfr.Loader([folder / shard for shard in SHARDS], ID, batch_size=7, **LOADERS[name], **seat)


def cut_loader(folder, name, **seat):
    """A loader of steps, of packed rows, or of a mix of both."""
    episodes = tfr.Dataset([folder / shard for shard in CUT_SHARDS], {"id": tfr.VarLen("int64")})
    steps, rows = episodes.steps({"id": [-1, 0, 1]}, edges="drop", trim=(1, 0)), episodes.pack(3)
    mix = tfr.Mix([steps, rows.map(lambda row: {"id": row["id"]})], [0.7, 0.3])
    kind, shuffle = name.split()
    source = {"steps": steps, "pack": rows, "mix": mix}[kind]
    return tfr.Loader(source, batch_size=3, shuffle=shuffle, seed=7, shuffle_bytes=1 << 16, **seat)


def values():
    """One of each kind of value that users may keep as a pickle."""
    report = tfr.scan(io.BytesIO(tfr.encode_record(b"a") + tfr.encode_record(b"b")[:-1] + b"?"))
    image = events.Image(width=1, height=2, data=b"png")
    return [
        tfr.Fixed("int64", 2, default=[1, 2], key="k"),
        tfr.FeatureList(tfr.VarLen("str"), allow_missing=False),
        tfr.Raw("float64", (-1, 3)),
        tfr.Tensor("uint8"),
        tfr.Ragged(tfr.Ragged([1, 2, 3], [0, 1, 3]), [0, 0, 2]),
        tfr.Location("f", 1, 17),
        report,
        report.damage[0].error,
        tfr.InvalidArgumentsError("wrong"),
        events.Event(
            run=".", tag="t", step=1, wall_time=2.0, kind="image", value=[image], plugin=None, record=b""
        ),
    ]


def picture_values():
    """The specs of pictures, which have a pickle of their own."""
    return [
        tfr.Image((8, 6), crop=tfr.CenterCrop(0.5), channels="index", filter="nearest", key="k"),
        tfr.VarLen(tfr.Image(4, crop=tfr.RandomCrop((0.5, 1), None), flip=True, group="g")),
        tfds.FeatureInfo("uint8", (None, 4, 4, 3), True),
    ]


def store_states(path, saved):
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in saved.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def store_cuts(folder):
    folder.mkdir(parents=True)
    numbers = itertools.count(1)
    for name in CUT_SHARDS:
        with tfr.RecordWriter(folder / name) as writer:
            for steps in (5, 0, 9, 1, 2, 14, 4, 7):
                # One record of each shard is large enough to have a layout, with marks.
                frames = [bytes([step]) * (1300 if steps == 14 else 1) for step in range(steps)]
                example = {"id": np.fromiter(numbers, np.int64, steps), "frames": np.array(frames, object)}
                writer.write_example(example if steps else {})
    tfr.build_index(folder, values=True)
    saved = {}
    for name in CUT_LOADERS:
        ranked, alone = cut_loader(folder, name, rank=1, world_size=2), cut_loader(folder, name)
        list(zip(range(3), ranked, strict=False))
        alone.load_state_dict(ranked.state_dict())
        saved[name] = {"state": ranked.state_dict(), "rest": ids(itertools.islice(alone, CUT_STEPS))}
    store_states(folder / "states.json", saved)


def store(folder):
    folder.mkdir(parents=True)
    for number, (name, pad) in enumerate(SHARDS.items()):
        with tfr.RecordWriter(folder / name, index=True) as writer:
            first = number * RECORDS_EACH
            writer.write_batch(
                {"id": np.arange(first, first + RECORDS_EACH), "pad": [bytes(pad)] * RECORDS_EACH}
            )
    tfr.build_index(folder / "a.tfrecord", format="dali")
    (folder / "values.pickle").write_bytes(pickle.dumps(values()))
    (folder / "pictures.pickle").write_bytes(pickle.dumps(picture_values()))
    saved = {}
    for name in READERS:
        batches = reader(folder, name).skip(65)
        saved[name] = {"state": batches.state_dict(), "rest": ids(batches)}
    for name in LOADERS:
        # Two ranks take three steps of epoch 2, and one goes on.
        ranked, alone = loader(folder, name, rank=1, world_size=2), loader(folder, name)
        ranked.set_epoch(2)
        list(zip(range(3), ranked, strict=False))
        alone.load_state_dict(ranked.state_dict())
        saved[name] = {"state": ranked.state_dict(), "rest": ids(alone)}
    store_states(folder / "states.json", saved)
    store_cuts(folder / "cuts")


if __name__ == "__main__":
    store(FIXTURES / tfr.__version__)
