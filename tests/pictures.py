"""Pictures to test with, and what Pillow makes of them."""

import io

import numpy as np
import PIL.Image
import png

import tfrecord_rs as tfr


def scene(height, width, channels=3, seed=0):
    """Waves with some noise. Like a photo it has both slopes and detail, and it has no symmetry."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:height, :width][..., None]
    waves = np.sin(rows / rng.uniform(3, 9, channels) + 1) * np.cos(columns / rng.uniform(3, 9, channels) + 2)
    return (128 + 100 * waves + rng.normal(0, 8, waves.shape)).clip(0, 255).astype(np.uint8)


def encoded(pixels, kind="PNG", mode=None, **options):
    image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.convert(mode or image.mode).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png_of(values, depth, **options):
    height, width, channels = values.shape
    if "palette" not in options:
        options |= {"greyscale": channels < 3, "alpha": channels % 2 == 0}
    rows = values.reshape(height, -1).tolist()
    png.Writer(width, height, bitdepth=depth, **options).write(file := io.BytesIO(), rows)
    return file.getvalue()


def values_of(size, channels, depth):
    return np.random.default_rng(0).integers(2**depth, size=(*size, channels))


def opened(data):
    return PIL.Image.open(io.BytesIO(data))


def by_pillow(data, channels=3):
    return np.atleast_3d(opened(data).convert({1: "L", 3: "RGB", 4: "RGBA"}[channels]))


def ruler(height, width):
    """A PNG whose red is the row and whose green is the column, so a crop shows where it came from."""
    rows, columns = np.mgrid[:height, :width]
    return encoded(np.stack([rows, columns, 0 * rows], -1).astype(np.uint8))


def write_examples(path, examples, **options):
    """Each example gets its number as `id`."""
    with tfr.RecordWriter(path, **options) as writer:
        for number, example in enumerate(examples):
            writer.write_example({"id": number} | example)
    return str(path)


def assert_equal(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
