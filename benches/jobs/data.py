"""The data of the pipelines, which is made once from a fixed seed, and the sizes that all sides use."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tfrecord_rs as tfr

SIZE, CENTRE_FRACTION, PHOTO_BATCH = (224, 224), 0.875, 64
CAMERAS, HISTORY, CHUNK, STEP_BATCH = ("front", "wrist"), [-1, 0], [0, 1, 2, 3], 32
MESH_STEPS, NODES = 400, 2000
ROW, ROW_BATCH = 2048, 64

Rows = Iterator[dict[str, Any]]


def jpegs(rng: np.random.Generator, size: tuple[int, int], quality: int, subsampling: str) -> list[bytes]:
    """Random parts of scikit-image's sample photos."""
    import PIL.Image
    import skimage.data

    files = []
    for name in ["astronaut", "chelsea", "coffee", "immunohistochemistry", "rocket"]:
        photo = PIL.Image.fromarray(getattr(skimage.data, name)())
        for margins in rng.uniform(0, 0.1, (40, 4)):
            box = tuple(abs([0, 0, 1, 1] - margins) * (photo.size * 2))
            photo.resize(size, box=box).save(
                file := io.BytesIO(), "JPEG", quality=quality, subsampling=subsampling
            )
            files.append(file.getvalue())
    return files


def photos(rng: np.random.Generator) -> Rows:
    files = jpegs(rng, (500, 375), 96, "4:4:4")
    return ({"image": files[pick]} for pick in rng.integers(len(files), size=4096))


def episodes(rng: np.random.Generator) -> Rows:
    files = jpegs(rng, (256, 256), 95, "4:2:0")
    for steps in rng.integers(50, 150, 64):
        row = {camera: [files[pick] for pick in rng.integers(len(files), size=steps)] for camera in CAMERAS}
        yield {**row, "action": rng.standard_normal((steps, 7), np.float32)}


def meshes(rng: np.random.Generator) -> Rows:
    return ({"state": rng.standard_normal((MESH_STEPS, NODES, 2), np.float32).tobytes()} for _ in range(32))


def documents(rng: np.random.Generator) -> Rows:
    lengths = np.minimum(1 + rng.exponential(450, 80_000).astype(int), ROW)
    return ({"tokens": (128_000 ** rng.random(length)).astype(np.int64)} for length in lengths)


def shards(name: str, folder: Path) -> list[str]:
    if not list(folder.glob(f"{name}-*")):
        folder.mkdir(parents=True, exist_ok=True)
        make = {"photos": photos, "episodes": episodes, "meshes": meshes, "documents": documents}[name]
        with tfr.ShardedWriter(folder / name, shards=4) as writer:
            for row in make(np.random.default_rng(0)):
                writer.write_example(row)
        tfr.build_index(writer.paths, values=True)
    return tfr.list_files(folder / f"{name}-*")
