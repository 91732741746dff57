"""Trains a small model on two processes, and goes on from its checkpoint if it is run again.

    python examples/train_distributed.py FOLDER

Kill it at any time. The batches after a restart are exactly those that an unbroken run would have
had. It needs `torch` and `torchdata`, and also runs under `torchrun`.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn
from torchdata.stateful_dataloader import StatefulDataLoader

import tfrecord_rs as tfr
from tfrecord_rs.torch import BatchDataset

FEATURES = {"id": tfr.Fixed("int64"), "x": tfr.Fixed("float32", 8), "y": tfr.Fixed("float32", 1)}
RECORDS, EPOCHS, SAVE_EVERY = 10_000, 3, 25


def write_data(folder: Path) -> None:
    x = np.random.default_rng(0).normal(size=(RECORDS, 8)).astype(np.float32)
    with tfr.ShardedWriter(folder / "train", shards=3, index=True) as writer:
        writer.write_batch({"id": np.arange(RECORDS), "x": x, "y": x @ np.arange(8, dtype=np.float32)})


def train(folder: Path) -> None:
    rank = dist.get_rank()
    if rank == 0 and not (folder / "checkpoint.pt").exists():
        write_data(folder)
    dist.barrier()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    dataset = BatchDataset(folder / "train@3.tfrecord", FEATURES, batch_size=32, seed=1)
    loader = StatefulDataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True)
    first_epoch = step = 0
    if (folder / "checkpoint.pt").exists():
        saved = torch.load(folder / "checkpoint.pt")
        first_epoch, step = saved["epoch"], saved["step"]
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])  # Rank 0's state serves every rank.

    for epoch in range(first_epoch, EPOCHS):
        dataset.set_epoch(epoch)
        for batch in loader:
            loss = torch.nn.functional.mse_loss(model(batch["x"]), batch["y"])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            step += 1
            with open(folder / f"rank-{rank}.jsonl", "a") as log:
                print(json.dumps({"step": step, "loss": loss.item(), "ids": batch["id"].tolist()}), file=log)
            if step % SAVE_EVERY == 0:
                dist.barrier()
                if rank == 0:
                    state = {"model": model.state_dict(), "loader": loader.state_dict()}
                    torch.save(state | {"epoch": epoch, "step": step}, folder / "checkpoint.new")
                    os.replace(folder / "checkpoint.new", folder / "checkpoint.pt")
        if rank == 0:
            print(f"epoch {epoch} ended at step {step}", flush=True)
    dist.destroy_process_group()


def run_rank(rank: int, folder: Path, run: int) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if os.uname().sysname == "Darwin" else "lo")
    dist.init_process_group(
        "gloo", init_method=(folder / f"meeting-{run}").absolute().as_uri(), rank=rank, world_size=2
    )
    train(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        train(folder)
    else:
        spawn(run_rank, (folder, os.getpid()), nprocs=2)  # type: ignore[no-untyped-call]
