"""Learns how heat spreads over a mesh, from made-up simulations that are stored as one record each.

    python examples/mesh_simulation.py FOLDER

A sample has two consecutive states and the whole mesh. Meshes differ in size, so a batch's columns are
ragged, and their rows are joined into one graph.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tfrecord_rs as tfr
from tfrecord_rs.torch import BatchDataset

STEPS, RATE = 50, 0.1


def inflow(heat: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
    """For each node, how much warmer its neighbours are in all."""
    start, end = edges.long().T
    flow = heat[end] - heat[start]
    return torch.zeros_like(heat).index_add(0, start, flow).index_add(0, end, -flow)


def simulation(rng: np.random.Generator) -> dict[str, bytes]:
    nodes = np.arange(rng.integers(100, 300), dtype=np.int32)
    edges = np.concatenate([np.column_stack([nodes, np.roll(nodes, reach)]) for reach in (1, 7)])
    states = [torch.from_numpy(rng.normal(size=len(nodes)).astype(np.float32))]
    while len(states) < STEPS:
        states.append(states[-1] + RATE * inflow(states[-1], torch.from_numpy(edges)))
    return {"heat": torch.stack(states).numpy().tobytes(), "edges": edges.tobytes()}


def as_one_graph(batch: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The heat of all the batch's nodes now and a step later, and the edges between them."""
    now, later, edges = batch["now"], batch["later"], batch["edges"]
    first_nodes = now.offsets[:-1].repeat_interleave(edges.lengths)
    return now.values, later.values, edges.values + first_nodes[:, None]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    with tfr.RecordWriter(folder / "runs.tfrecord") as writer:
        for _ in range(20):
            writer.write_example(simulation(rng))

    heat = tfr.Raw("float32", (STEPS, -1), key="heat")
    runs = tfr.Dataset(
        folder / "runs.tfrecord", {"now": heat, "later": heat, "edges": tfr.Raw("int32", (-1, 2))}
    )
    pairs = runs.steps({"now": 0, "later": 1, "edges": None}, edges="drop")
    batches = BatchDataset(pairs, batch_size=16)

    rate = torch.zeros((), requires_grad=True)
    optimizer = torch.optim.Adam([rate], lr=0.002)
    for epoch in range(4):
        total = 0.0
        for batch in batches:
            now, later, edges = as_one_graph(batch)
            loss = (now + rate * inflow(now, edges) - later).square().mean()
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(batches):.6f}")
    print(f"learnt a diffusion rate of {rate.item():.3f}, and the true one is {RATE:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
