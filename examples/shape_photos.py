"""Made-up JPEGs of three shapes, and their specs, for the two classifier examples. It needs Pillow."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import tfrecord_rs as tfr

CLASSES = ["disc", "ring", "bars"]
SIDE = 32
TRAINING = {
    "image": tfr.Image(SIDE, crop=tfr.RandomCrop(area=(0.6, 1.0)), flip=True),
    "label": tfr.Fixed("int32"),
}
EVALUATION = TRAINING | {"image": tfr.Image(SIDE, crop=tfr.CenterCrop(0.875))}


def photo(rng: np.random.Generator) -> dict[str, object]:
    label, (width, height) = int(rng.integers(len(CLASSES))), rng.integers(64, 96, 2).tolist()
    image = Image.new("RGB", (width, height), f"hsl({rng.integers(360)}, 50%, 15%)")
    pen, color = ImageDraw.Draw(image), f"hsl({rng.integers(360)}, 70%, 75%)"
    x, y, radius = rng.normal(width / 2, 2), rng.normal(height / 2, 2), rng.uniform(16, 22)
    box = x - radius, y - radius, x + radius, y + radius
    if CLASSES[label] == "bars":
        for offset in (-radius, 0, radius):
            pen.line((box[0], y + offset, box[2], y + offset), color, 5)
    else:
        pen.ellipse(box, color if CLASSES[label] == "disc" else None, color, 5)
    image.save(file := io.BytesIO(), "JPEG")
    return {"image": file.getvalue(), "label": label}


def write_photos(folder: Path) -> None:
    """The 301 photos of the test split fill no whole number of batches, so evaluation has to pad."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for split, count in [("train", 2000), ("test", 301)]:
        with tfr.ShardedWriter(folder / split, shards=2, index=True) as writer:
            for _ in range(count):
                writer.write_example(photo(rng))
