"""Writes a small made-up dataset to try the `tfrecord` command on. It needs Pillow.

python examples/sample_data.py shapes
tfrecord report shapes -o shapes.html
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import tfrecord_rs as tfr

CORNERS = {"triangle": 3, "square": 4, "pentagon": 5, "hexagon": 6}


def drawing(rng: np.random.Generator) -> dict[str, object]:
    name = str(rng.choice(list(CORNERS), p=[0.45, 0.3, 0.15, 0.1]))
    radius, hue = float(rng.normal(34, 5)), int(rng.integers(360))
    image = Image.new("RGB", (96, 96), f"hsl({hue}, 60%, 92%)")
    ImageDraw.Draw(image).regular_polygon((48, 48, radius), CORNERS[name], hue, f"hsl({hue}, 60%, 50%)")
    image.save(file := io.BytesIO(), "PNG")
    tokens = rng.geometric(0.002, size=rng.integers(5, 40))
    return {"image": file.getvalue(), "label": name, "radius": radius, "tokens": tokens}


if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    with tfr.ShardedWriter(folder / "train", max_records=750) as writer:
        for _ in range(2000):
            writer.write_example(drawing(rng))
