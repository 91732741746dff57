"""Trains and evaluates a small image classifier in JAX.

    python examples/classify_jax.py FOLDER

Every batch has the same shapes, so each step is compiled once: training drops the last few pictures
of an epoch, and evaluation pads them.
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
from shape_photos import CLASSES, EVALUATION, SIDE, TRAINING, write_photos

import tfrecord_rs as tfr

Arrays = dict[str, jax.Array]


def logits(weights: Arrays, pictures: jax.Array) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    hidden = jax.lax.conv_general_dilated(
        pictures / 127.5 - 1, weights["kernel"], (2, 2), "SAME", dimension_numbers=layout
    )
    return jax.nn.relu(hidden).reshape(len(pictures), -1) @ weights["dense"]


def loss(weights: Arrays, batch: Arrays) -> jax.Array:
    scores = jax.nn.log_softmax(logits(weights, batch["image"]))
    return -jnp.take_along_axis(scores, batch["label"][:, None], 1).mean()


@jax.jit
def train_step(weights: Arrays, batch: Arrays) -> Arrays:
    slopes = jax.grad(loss)(weights, batch)
    return {name: weights[name] - 0.02 * slopes[name] for name in weights}


@jax.jit
def count_correct(weights: Arrays, batch: Arrays) -> jax.Array:
    """The right answers and the pictures. The mask leaves out the padding."""
    is_correct = logits(weights, batch["image"]).argmax(1) == batch["label"]
    return jnp.stack([(is_correct & batch["_mask"]).sum(), batch["_mask"].sum()])


if __name__ == "__main__":
    write_photos(folder := Path(sys.argv[1]))
    training = tfr.Loader(folder / "train-*", TRAINING, batch_size=32, drop_remainder=True)
    test = tfr.Loader(folder / "test-*", EVALUATION, batch_size=32, shuffle=False, pad_remainder=True)
    weights = {
        "kernel": 0.1 * jax.random.normal(jax.random.key(0), (5, 5, 3, 16)),
        "dense": jnp.zeros(((SIDE // 2) ** 2 * 16, len(CLASSES))),
    }
    for epoch in range(3):
        for batch in training:
            weights = train_step(weights, jax.device_put(batch))
        correct, total = jnp.stack([count_correct(weights, jax.device_put(batch)) for batch in test]).sum(0)
        print(f"epoch {epoch}: {correct} of {total} correct", flush=True)
