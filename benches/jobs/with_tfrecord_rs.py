"""Each job shuffles all its samples, and yields one column of each batch for ever."""

from collections.abc import Iterator
from typing import Any

import tfrecord_rs as tfr

from . import data


def column(dataset: tfr.Dataset, batch_size: int, name: str) -> Iterator[Any]:
    loader = tfr.Loader(dataset, batch_size=batch_size, drop_remainder=True)
    while True:
        yield from (batch[name] for batch in loader)


def train(paths: list[str]) -> Iterator[Any]:
    spec = tfr.Image(data.SIZE, crop=tfr.RandomCrop(), flip=True)
    return column(tfr.Dataset(paths, {"image": spec}), data.PHOTO_BATCH, "image")


def evaluate(paths: list[str]) -> Iterator[Any]:
    spec = tfr.Image(data.SIZE, crop=tfr.CenterCrop(data.CENTRE_FRACTION))
    return column(tfr.Dataset(paths, {"image": spec}), data.PHOTO_BATCH, "image")


def steps(paths: list[str], frame: str | tfr.Image = "bytes") -> Iterator[Any]:
    features = {"action": tfr.VarLen("float32", 7), **dict.fromkeys(data.CAMERAS, tfr.VarLen(frame))}
    windows = {"action": data.CHUNK, **dict.fromkeys(data.CAMERAS, data.HISTORY)}
    return column(tfr.Dataset(paths, features).steps(windows), data.STEP_BATCH, "front")


def frames(paths: list[str]) -> Iterator[Any]:
    return steps(paths, tfr.Image(data.SIZE, filter="lanczos3"))


def states(paths: list[str]) -> Iterator[Any]:
    meshes = tfr.Dataset(paths, {"state": tfr.Raw("float32", (data.MESH_STEPS, data.NODES, 2))})
    return column(meshes.steps({"state": [0, 1, 2]}, edges="drop"), 1, "state")


def packed(paths: list[str]) -> Iterator[Any]:
    return column(
        tfr.Dataset(paths, {"tokens": tfr.VarLen("int32")}).pack(data.ROW), data.ROW_BATCH, "tokens"
    )
