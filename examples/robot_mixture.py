"""Trains a small policy on a mixture of two differently shaped RLDS datasets.

    python examples/robot_mixture.py FOLDER

A sample has the last two camera frames and the next four actions. Each dataset's actions are scaled by
their own quantiles, and every frame is shuffled among all the others without a buffer.
"""

import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from robot_episodes import write_robot_sets
from torch import nn

import tfrecord_rs as tfr
from tfrecord_rs import tfds
from tfrecord_rs.torch import BatchDataset

SIDE, HISTORY, CHUNK = 16, [-1, 0], range(4)


def at(nested: Any, path: str) -> Any:
    for key in path.split("/"):
        nested = nested[key]
    return nested


def normalised_moves(folder: Path, path: str) -> tfr.Ragged:
    """Every episode's moves, scaled so that the 1st and the 99th percentile become -1 and 1."""
    actions = at(tfds.load(folder, "train", keys=[path]).get_batch(slice(None)), path)
    moves = actions.values[:, :2]
    low, high = np.quantile(moves, [0.01, 0.99], axis=0).astype(np.float32)
    return tfr.Ragged(np.clip(2 * (moves - low) / (high - low) - 1, -1, 1), actions.offsets)


def frames_of(folder: Path, camera: str, action: str) -> tfr.Dataset:
    def standardise(batch: dict[str, Any]) -> dict[str, Any]:
        return {"frames": at(batch, camera), "moves": batch["moves"], "is_real": batch["_valid"]["moves"]}

    episodes = tfds.load(folder, "train", decode_images={camera: tfr.Image(SIDE, filter="lanczos3")})
    steps = episodes.steps(
        {camera: HISTORY, "moves": CHUNK}, values={"moves": normalised_moves(folder, action)}
    )
    return steps.map(standardise, batched=True)


def main(folder: Path) -> None:
    write_robot_sets(folder)
    kitchen = frames_of(folder / "kitchen", "steps/observation/image", "steps/action")
    workshop = frames_of(folder / "workshop", "steps/observation/front", "steps/action/move")
    mix = tfr.Mix([kitchen, workshop], weights=[0.7, 0.3])
    batches = BatchDataset(mix, batch_size=32)

    torch.manual_seed(0)
    inputs = len(HISTORY) * SIDE * SIDE * 3
    policy = nn.Sequential(nn.Flatten(), nn.Linear(inputs, len(CHUNK) * 2), nn.Unflatten(1, (len(CHUNK), 2)))
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.001)
    # A mix never ends, so training counts steps.
    for step, batch in enumerate(itertools.islice(batches, 151)):
        errors = (policy(1 - batch["frames"] / 255) - batch["moves"]).square()
        # Near an episode's end a chunk repeats the last action, which is nothing to learn from.
        loss = errors[batch["is_real"]].mean()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.4f}")

    resumed = BatchDataset(mix, batch_size=32)
    resumed.load_state_dict(batches.state_dict())
    is_same = torch.equal(next(iter(resumed))["frames"], next(iter(batches))["frames"])
    print(f"the resumed loader goes on with the same batch: {is_same}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
