"""Trains and evaluates a small image classifier in PyTorch, on two processes.

    python examples/classify_torch.py FOLDER

The reader's own threads decode, crop and flip the pictures, so no DataLoader is needed.
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from shape_photos import CLASSES, EVALUATION, TRAINING, write_photos
from torch import nn
from torch.multiprocessing.spawn import spawn

from tfrecord_rs.torch import BatchDataset


def as_input(pictures: torch.Tensor) -> torch.Tensor:
    """Pictures come as uint8 with the channels last. With a GPU, move them there before this step."""
    return pictures.permute(0, 3, 1, 2) / 127.5 - 1


def count_correct(model: nn.Module, batches: BatchDataset) -> list[int]:
    """The right answers and the pictures, on all ranks together. The mask leaves out the padding."""
    counts = torch.zeros(2, dtype=torch.int64)
    with torch.no_grad():
        for batch in batches:
            is_correct = model(as_input(batch["image"])).argmax(1) == batch["label"]
            counts += torch.stack([(is_correct & batch["_mask"]).sum(), batch["_mask"].sum()])
    dist.all_reduce(counts)
    return counts.tolist()


def train(folder: Path) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers = [nn.Conv2d(3, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten()]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers, nn.Linear(16 * 6 * 6, len(CLASSES))))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    training = BatchDataset(folder / "train-*", TRAINING, batch_size=32, drop_remainder=True)
    test = BatchDataset(folder / "test-*", EVALUATION, batch_size=32, shuffle=False, pad_remainder=True)

    for epoch in range(3):
        for batch in training:
            loss = nn.functional.cross_entropy(model(as_input(batch["image"])), batch["label"].long())
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
        correct, total = count_correct(model, test)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {correct} of {total} correct", flush=True)


def run_rank(rank: int, folder: Path, run: int) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if os.uname().sysname == "Darwin" else "lo")
    meeting = (folder / f"meeting-{run}").absolute().as_uri()
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2)
    train(folder)
    dist.destroy_process_group()


if __name__ == "__main__":
    write_photos(folder := Path(sys.argv[1]))
    spawn(run_rank, (folder, os.getpid()), nprocs=2)  # type: ignore[no-untyped-call]
