"""Writes two made-up robot datasets as TFDS folders in the RLDS layout. It needs Pillow.

    python examples/robot_episodes.py FOLDER

In both, an arm moves towards the middle of the table. They differ as real ones do: in their keys, the size
of their pictures, and the number and the units of their actions.
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import tfrecord_rs as tfr


def photo(position: Any, side: int) -> bytes:
    image = Image.new("RGB", (side, side), "white")
    ImageDraw.Draw(image).circle((position + 1) * side / 2, side / 6, "red")
    image.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def path_of_arm(rng: np.random.Generator) -> Any:
    """Its position at each step."""
    return rng.uniform(-0.9, 0.9, 2) * 0.95 ** np.arange(rng.integers(8, 20))[:, None]


def kitchen_episode(rng: np.random.Generator) -> dict[str, Any]:
    """Actions are in metres, and their last column is the gripper."""
    path = path_of_arm(rng)
    return {
        "steps/observation/image": [photo(position, 48) for position in path],
        "steps/action": np.column_stack([-0.05 * path, np.ones(len(path))]).astype(np.float32),
    }


def workshop_episode(rng: np.random.Generator) -> dict[str, Any]:
    """Actions are in millimetres, and there is no gripper."""
    path = path_of_arm(rng)
    return {
        "steps/observation/front": [photo(position, 64) for position in path],
        "steps/action/move": (-50 * path).astype(np.float32),
    }


def tensor(size: int) -> dict[str, Any]:
    return {"tensor": {"dtype": "float32", "shape": {"dimensions": [size]}}}


def image(side: int) -> dict[str, Any]:
    return {"image": {"dtype": "uint8", "shape": {"dimensions": [side, side, 3]}}}


def group(**features: Any) -> dict[str, Any]:
    return {"featuresDict": {"features": features}}


def write_folder(folder: Path, step: dict[str, Any], episodes: list[dict[str, Any]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tfr.RecordWriter(folder / f"{folder.name}-train.tfrecord-00000-of-00001") as writer:
        for episode in episodes:
            writer.write_example(episode)
    info = {"name": folder.name, "splits": [{"name": "train", "shardLengths": [len(episodes)]}]}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_text(json.dumps(group(steps={"sequence": {"feature": step}})))


def write_robot_sets(folder: Path) -> None:
    rng = np.random.default_rng(0)
    kitchen = group(observation=group(image=image(48)), action=tensor(3))
    write_folder(folder / "kitchen", kitchen, [kitchen_episode(rng) for _ in range(60)])
    workshop = group(observation=group(front=image(64)), action=group(move=tensor(2)))
    write_folder(folder / "workshop", workshop, [workshop_episode(rng) for _ in range(30)])


if __name__ == "__main__":
    write_robot_sets(Path(sys.argv[1]))
