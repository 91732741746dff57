"""Feeds Grain, as a JAX program would: a global shuffle, worker processes, and a checkpoint.

python examples/grain_pipeline.py
"""

import tempfile
from typing import Any

import grain
import numpy as np

import tfrecord_rs as tfr

FEATURES = {"id": tfr.Fixed("int64"), "image": tfr.Raw("uint8", (8, 8))}


def normalise(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"image": record["image"] / np.float32(255)}


def pipeline(pattern: str) -> Any:
    source = tfr.Dataset(pattern, FEATURES)
    batches = grain.MapDataset.source(source).shuffle(seed=0).map(normalise).batch(50)
    return batches.to_iter_dataset().mp_prefetch(grain.MultiprocessingOptions(num_workers=2))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        images = np.random.default_rng(0).integers(256, size=(1000, 8, 8), dtype=np.uint8)
        with tfr.ShardedWriter(f"{folder}/train", shards=4, features=FEATURES, index=True) as writer:
            writer.write_batch({"id": np.arange(1000), "image": images})

        first = iter(pipeline(f"{folder}/train-*"))
        seen = [next(first)["id"] for _ in range(7)]
        state = first.get_state()
        first.close()

        second = iter(pipeline(f"{folder}/train-*"))
        second.set_state(state)
        seen += [batch["id"] for batch in second]
        print(f"{len(seen)} batches, with {len(np.unique(seen))} different records")


if __name__ == "__main__":
    from absl import flags

    flags.FLAGS.mark_as_parsed()  # Grain's workers read absl's flags.
    main()
