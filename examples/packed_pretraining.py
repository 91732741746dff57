"""Pre-trains a tiny language model on packed rows of three made-up corpora.

    python examples/packed_pretraining.py FOLDER

Documents stay whole, and attention does not cross from one into another. At the end, a state that four
hosts have saved is resumed by two.
"""

import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import tfrecord_rs as tfr
from tfrecord_rs.torch import BatchDataset

LENGTH, VOCABULARY, WIDTH = 64, 60, 32
WEIGHTS = {"web.tfrecord.gz": 0.6, "code.tfrecord.zst": 0.3, "books.tfrecord": 0.1}


def write_corpus(path: Path, number: int) -> None:
    """Each corpus has twenty tokens of its own, and a document goes round them from any one."""
    rng = np.random.default_rng(number)
    with tfr.RecordWriter(path) as writer:
        for length in rng.integers(2, 40, 3000):
            writer.write_example({"tokens": 20 * number + (rng.integers(20) + np.arange(length)) % 20})


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.projection, self.head = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """The loss of predicting each token from those before it in its document."""
        tokens, segments = batch["tokens"].long(), batch["_segment_ids"]
        hidden = self.tokens(tokens) + self.positions(batch["_positions"])
        may_see = (segments[:, :, None] == segments[:, None, :]).tril()
        query, key, value = self.projection(hidden).chunk(3, -1)
        logits = self.head(hidden + nn.functional.scaled_dot_product_attention(query, key, value, may_see))
        # Padding and the first token of each document have the position 0.
        is_target = batch["_positions"][:, 1:] > 0
        return nn.functional.cross_entropy(logits[:, :-1][is_target], tokens[:, 1:][is_target])


def run_hosts(mix: tfr.Mix, hosts: int, state: dict[str, Any] | None) -> tuple[set[bytes], dict[str, Any]]:
    """The rows that so many hosts get in five steps, and the state that any one of them then saves."""
    rows: set[bytes] = set()
    for rank in range(hosts):
        loader = tfr.Loader(mix, batch_size=8, rank=rank, world_size=hosts)
        if state:
            loader.load_state_dict(state)
        rows.update(row.tobytes() for batch in itertools.islice(loader, 5) for row in batch["tokens"])
    return rows, loader.state_dict()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(WEIGHTS):
        write_corpus(folder / name, number)
    corpora = [tfr.Dataset(folder / name, {"tokens": tfr.VarLen("int32")}).pack(LENGTH) for name in WEIGHTS]
    mix = tfr.Mix(corpora, WEIGHTS.values())

    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step, batch in enumerate(itertools.islice(BatchDataset(mix, batch_size=16), 61)):
        loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    before, state = run_hosts(mix, 4, None)
    after, _ = run_hosts(mix, 2, state)
    print(f"two hosts went on from the state of four, and repeated {len(before & after)} rows")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
