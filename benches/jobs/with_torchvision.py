"""PyTorch's DataLoader, with a worker for each core. Our Dataset gives it the JPEGs from the TFRecords."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import v2

import tfrecord_rs as tfr

from . import data


def batches(paths: list[str], transform: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[Any]:
    def picture(sample: dict[str, bytes]) -> torch.Tensor:
        file = torch.frombuffer(bytearray(sample["image"]), dtype=torch.uint8)
        return transform(decode_jpeg(file, ImageReadMode.RGB)).permute(1, 2, 0)

    loader = torch.utils.data.DataLoader(
        tfr.Dataset(paths, {"image": tfr.Fixed("bytes")}, transform=picture, threads=1),
        data.PHOTO_BATCH,
        shuffle=True,
        num_workers=len(os.sched_getaffinity(0)),
        multiprocessing_context="fork",
        persistent_workers=True,
    )
    while True:
        yield from loader


def train(paths: list[str]) -> Iterator[Any]:
    return batches(paths, v2.Compose([v2.RandomResizedCrop(data.SIZE), v2.RandomHorizontalFlip()]))


def evaluate(paths: list[str]) -> Iterator[Any]:
    def centre(image: torch.Tensor) -> torch.Tensor:
        box = v2.functional.center_crop(image, [int(min(image.shape[1:]) * data.CENTRE_FRACTION)])
        return v2.functional.resize(box, list(data.SIZE))

    return batches(paths, centre)
