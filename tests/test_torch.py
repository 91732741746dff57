"""PyTorch's DataLoader, torchdata's StatefulDataLoader, torch.distributed and Grain, all real."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import needs
import numpy as np
import pytest
import torch
from cuts import numbered, write_shards
from reference import flip, python
from shards import ID, flat, ids, write_ids
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tfrecord_rs as tfr
from tfrecord_rs.torch import BatchDataset

EXAMPLES = Path(__file__).parent.parent / "examples"
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*set_vital")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataset_in_a_dataloader(tmp_path, method):
    dataset = tfr.Dataset(write_ids(tmp_path, [30, 20], ["none", "gzip"]), ID)
    assert dataset[0] == {"id": 0}
    loader = DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2, multiprocessing_context=method)
    assert sorted(flat(ids(loader))) == list(range(50))


def test_a_workers_error_keeps_its_type_and_place(tmp_path):
    path = Path(write_ids(tmp_path, [10])[0])
    dataset = tfr.Dataset(path, ID)
    path.write_bytes(flip(path.read_bytes(), dataset.locate(7).offset + 14))
    batches = BatchDataset(dataset, batch_size=2)
    for loader in (DataLoader(dataset, 2, num_workers=1), DataLoader(batches, None, num_workers=1)):
        with pytest.raises(tfr.ChecksumMismatch, match="part-0: record 7"):
            list(loader)


@pytest.mark.filterwarnings("ignore:the epoch has no batches")
@pytest.mark.parametrize("shuffle", ["full", "blocks", False])
@pytest.mark.parametrize(("records", "ranks", "workers"), [(46, 1, 3), (46, 2, 4), (2, 1, 4), (0, 1, 2)])
def test_workers_give_each_record_once_and_a_true_len(tmp_path, shuffle, records, ranks, workers):
    paths, seen = write_ids(tmp_path, [records]), []
    for rank in range(ranks):
        options = {"batch_size": 8, "shuffle": shuffle, "rank": rank, "world_size": ranks}
        loader = DataLoader(BatchDataset(paths, ID, **options), batch_size=None, num_workers=workers)
        seen += (batches := ids(loader))
        assert len(batches) == len(loader) == -(-records // (8 * ranks))
        if shuffle != "blocks":
            assert batches == ids(tfr.Loader(paths, ID, **options))
    assert sorted(flat(seen)) == list(range(records))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 3},
        {"num_workers": 3, "persistent_workers": True},
        {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
    ids=str,
)
def test_epochs_reach_the_workers(tmp_path, options):
    paths = write_ids(tmp_path, [46])
    reference = tfr.Loader(paths, ID, batch_size=8)
    epochs = [ids(reference) for _ in range(6)]
    dataset = BatchDataset(paths, ID, batch_size=8)
    loader = DataLoader(dataset, batch_size=None, **options)
    assert [ids(loader), ids(loader)] == epochs[:2]
    for epoch in (4, 4, 1):
        dataset.set_epoch(epoch)
        assert ids(loader) == epochs[epoch]
    assert dataset.epoch == 2


def stateful(paths, workers, batch_size=4, **options):
    dataset = BatchDataset(paths, ID, batch_size=batch_size, shuffle_bytes=600, **options)
    return StatefulDataLoader(dataset, batch_size=None, num_workers=workers)


@pytest.mark.parametrize("shuffle", ["full", "blocks"])
@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_stateful_dataloader_resumes_at_any_step(tmp_path, shuffle, workers, sets_epoch):
    paths = write_ids(tmp_path, [11, 15])

    def run(first_epoch, state=None):
        """Yields each batch, and `None` after each epoch, with the epoch to go on in and the state."""
        loader = stateful(paths, workers, shuffle=shuffle)
        loader.load_state_dict(state or {})
        for epoch in range(first_epoch, 3):
            if sets_epoch:
                loader.dataset.set_epoch(epoch)
            for batch in loader:
                yield batch["id"].tolist(), epoch, loader.state_dict()
            yield None, epoch + 1, loader.state_dict()

    unbroken = list(run(0))
    assert len({str(batch) for batch, _, _ in unbroken}) == 3 * 7 + 1
    for stop in (0, 4, 5, 6, 7, 10):
        _, epoch, state = unbroken[stop]
        assert [step[0] for step in run(epoch, state)] == [step[0] for step in unbroken[stop + 1 :]]


@pytest.mark.parametrize("shuffle", ["full", "blocks"])
def test_workers_resume_at_other_world_sizes(tmp_path, shuffle):
    paths, seen, state = write_ids(tmp_path, [90, 110]), [], {}
    for ranks, batch_size, steps in [(2, 4, 5), (3, 5, 3), (1, 7, None)]:
        loaders = [
            stateful(paths, 2, batch_size, shuffle=shuffle, rank=r, world_size=ranks) for r in range(ranks)
        ]
        for loader in loaders:
            loader.load_state_dict(state)
            seen += ids(itertools.islice(loader, steps))
        state = loaders[-1].state_dict()
    assert sorted(flat(seen)) == list(range(200))


def test_a_loaders_state_is_dealt_out_to_workers_once(tmp_path):
    paths = write_ids(tmp_path, [100])
    reference = tfr.Loader(paths, ID, batch_size=8)
    for _ in itertools.islice(batches := iter(reference), 5):
        pass
    dataset = BatchDataset(paths, ID, batch_size=8)
    dataset.load_state_dict(reference.state_dict())
    dataset.set_epoch(0)
    loader = DataLoader(dataset, batch_size=None, num_workers=3)
    assert ids(loader) == ids(batches)
    assert ids(loader) == ids(reference)


def test_the_rank_comes_from_the_environment(tmp_path, monkeypatch):
    dataset = BatchDataset(write_ids(tmp_path, [5, 3]), ID, batch_size=2, shuffle=False)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (len(dataset), ids(dataset)) == (2, [[2, 3], [6, 7]])


def test_every_kind_of_column_crosses_to_the_main_process(tmp_path):
    with tfr.RecordWriter(tmp_path / "data") as writer:
        writer.write_example({"n": 1, "tokens": [1, 2, 3], "name": "a"}, {"steps": [[1], [2, 3]]})
        writer.write_example({"tokens": [4], "name": "b"})
    features = {
        "n": tfr.Fixed("uint8", nullable=True),
        "tokens": tfr.VarLen("int32"),
        "name": tfr.Fixed("str"),
        "steps": tfr.FeatureList(tfr.VarLen("int64")),
    }
    (batch,) = DataLoader(BatchDataset(tmp_path, features, batch_size=2, shuffle=False), None, num_workers=1)
    assert (batch["n"].values.dtype, batch["n"].mask.tolist()) == (torch.uint8, [False, True])
    assert batch["tokens"].to_dense(-1, length=2).tolist() == [[1, 2], [4, -1]]
    assert batch["steps"].to_dense().tolist() == [[[1, 0], [2, 3]], [[0, 0], [0, 0]]]
    assert batch["name"] == ["a", "b"]


def test_a_transform_may_give_tensors(tmp_path):
    def transform(record):
        return torch.full((2,), record["id"].item(), dtype=torch.bfloat16), np.float32(0.5)

    ((pairs, halves),) = BatchDataset(
        write_ids(tmp_path, [2]), ID, batch_size=2, shuffle=False, transform=transform
    )
    assert (pairs.tolist(), halves.dtype) == ([[0, 0], [1, 1]], torch.float32)


def test_a_batch_that_makes_no_tensor_is_not_counted(tmp_path):
    dtypes = [np.float32, np.longdouble]
    dataset = BatchDataset(write_ids(tmp_path, [1]), batch_size=1, transform=lambda _: dtypes.pop()(1))
    batches = iter(dataset)
    with pytest.raises(TypeError):
        next(batches)
    assert [(batch.item(), dataset.epoch) for batch in batches] == [(1, 0)]
    assert dataset.epoch == 1


def test_the_main_process_has_no_state_while_workers_run(tmp_path):
    dataset = BatchDataset(write_ids(tmp_path, [99]), batch_size=1)
    next(batches := iter(DataLoader(dataset, None, num_workers=1)))
    with pytest.raises(tfr.InvalidArgumentsError, match="StatefulDataLoader"):
        dataset.state_dict()
    assert len(list(batches)) == 98
    assert dataset.state_dict()["epoch"] == 1


def test_the_lightning_recipe_resumes_exactly(tmp_path):
    guide = (EXAMPLES.parent / "docs/frameworks.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    wanted = [
        blocks[0],
        *(block for block in blocks if "import torch" in block or "import lightning" in block),
    ]
    check = """
seen = []
class Watched(Model):
    def training_step(self, batch):
        seen.append(batch["y"].tolist())
        return super().training_step(batch)
def fit(start=None, **options):
    seen.clear()
    trainer = lightning.Trainer(max_epochs=3, reload_dataloaders_every_n_epochs=1, logger=False, **options)
    trainer.fit(Watched(), ckpt_path=start)
    return list(seen)
saver = lightning.pytorch.callbacks.ModelCheckpoint("saved", every_n_train_steps=4, save_top_k=-1)
unbroken = fit(callbacks=[saver])
assert len({str(batch) for batch in unbroken}) == 48
assert fit("saved/epoch=0-step=16.ckpt", enable_checkpointing=False) == unbroken[16:]
assert fit("saved/epoch=1-step=20.ckpt", enable_checkpointing=False) == unbroken[20:]
assert fit("checkpoints/epoch=1-step=32.ckpt", enable_checkpointing=False) == unbroken[32:]
"""
    python("\n".join([*wanted, check]), cwd=tmp_path)


def logged(folder, rank):
    """Each step's entry. A step that is run again after a restart must repeat it exactly."""
    entries = {}
    for line in (folder / f"rank-{rank}.jsonl").read_text().splitlines():
        entry = json.loads(line)
        assert entries.setdefault(entry["step"], entry) == entry
    return list(entries.values())


def test_a_distributed_run_is_killed_and_resumes(tmp_path):
    def command(name):
        return [sys.executable, EXAMPLES / "train_distributed.py", tmp_path / name]

    subprocess.run(command("unbroken"), check=True)
    with subprocess.Popen(command("broken"), start_new_session=True) as job:
        log = tmp_path / "broken/rank-0.jsonl"
        while job.poll() is None and not (log.exists() and log.read_text().count("\n") > 210):
            time.sleep(0.01)
        os.killpg(job.pid, signal.SIGKILL)
    assert 210 < len(logged(tmp_path / "broken", 0)) < 471
    assert "epoch 0" not in subprocess.check_output(command("broken"), text=True)
    ranks = [logged(tmp_path / "unbroken", rank) for rank in (0, 1)]
    assert [logged(tmp_path / "broken", rank) for rank in (0, 1)] == ranks
    assert sorted(flat(entry["ids"] for entries in ranks for entry in entries[:157])) == list(range(10_000))
    assert ranks[0][-1]["loss"] < ranks[0][0]["loss"] / 1000


def test_the_classifier_learns_and_evaluates_each_picture_once(tmp_path):
    output = subprocess.check_output([sys.executable, EXAMPLES / "classify_torch.py", tmp_path], text=True)
    correct, total = map(int, output.split()[-4:-1:2])
    assert (total, correct > 0.9 * total) == (301, True)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_each_step_and_row_once(tmp_path, method):
    paths = write_shards(tmp_path, numbered([[5, 9000, 0, 12], [30, 3]]), ["none", "gzip"])
    dataset = tfr.Dataset(paths, {"tokens": tfr.VarLen("int64")})
    for cut in (dataset.steps({"tokens": [0]}), dataset.pack(64)):
        batches = BatchDataset(cut, batch_size=50, pad_remainder=True)
        loader = DataLoader(batches, None, num_workers=2, multiprocessing_context=method)
        seen = torch.cat([batch["tokens"][batch["_mask"]].flatten() for batch in loader])
        assert sorted(seen[seen > 0].tolist()) == list(range(1, 9051))


@pytest.mark.parametrize("codec", ["none", "gzip"])
@pytest.mark.parametrize(("method", "workers"), [(None, 0), ("fork", 2), ("spawn", 2)])
def test_a_mix_resumes_through_a_stateful_dataloader(tmp_path, method, workers, codec):
    dataset = tfr.Dataset(write_ids(tmp_path, [60, 40], ["none", codec]), ID)
    mix = tfr.Mix([dataset.select(slice(60)), dataset.select(slice(60, None))], [3, 2])

    def loader():
        batches = BatchDataset(mix, batch_size=5)
        return StatefulDataLoader(batches, None, num_workers=workers, multiprocessing_context=method)

    first, resumed = loader(), loader()
    batches = iter(first)
    before = ids(itertools.islice(batches, 7))
    resumed.load_state_dict(first.state_dict())
    after = ids(itertools.islice(resumed, 13))
    assert after == ids(itertools.islice(batches, 13))
    assert sorted(flat(before + after)) == list(range(100))


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_warn_if_a_mix_is_iterated_again_without_its_state(tmp_path, persistent):
    code = f"""
    from itertools import islice
    from torchdata.stateful_dataloader import StatefulDataLoader
    from tfrecord_rs.torch import BatchDataset
    batches = BatchDataset(tfr.Mix([tfr.Dataset(sys.argv[1], {{"id": tfr.Fixed("int64")}})]), batch_size=5)
    loader = StatefulDataLoader(batches, None, num_workers=2, persistent_workers={persistent})
    seen = list(islice(loader, 7))
    loader.load_state_dict(loader.state_dict())
    seen += islice(loader, 13)
    assert sorted(number for batch in seen for number in batch["id"].tolist()) == list(range(100))
    print("resumed", file=sys.stderr, flush=True)
    next(iter(loader))
    """
    before, after = python(code, *write_ids(tmp_path, [100])).stderr.split("resumed\n")
    assert ("keep one iterator" in before, "keep one iterator" in after) == (False, True)


@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("robot_mixture.py", "the resumed loader goes on with the same batch: True"),
        ("mesh_simulation.py", "learnt a diffusion rate of 0.100, and the true one is 0.100"),
        ("packed_pretraining.py", "two hosts went on from the state of four, and repeated 0 rows"),
    ],
)
def test_the_examples_of_steps_packing_and_mixing(tmp_path, name, last_line):
    lines = subprocess.check_output([sys.executable, EXAMPLES / name, tmp_path], text=True).splitlines()
    first_loss, *_, last_loss = (float(line.split()[-1]) for line in lines if "loss" in line)
    assert last_loss < first_loss / 2
    assert lines[-1] == last_line


def test_the_grain_example():
    needs.package("grain")
    output = subprocess.check_output([sys.executable, EXAMPLES / "grain_pipeline.py"], text=True)
    assert output == "20 batches, with 1000 different records\n"


def test_grains_dataloader_takes_its_checkpoint_in_another_process(tmp_path):
    needs.package("grain")
    code = """
    import grain
    source = tfr.Dataset(sys.argv[1], {"id": tfr.Fixed("int64")})
    sampler = grain.samplers.IndexSampler(len(source), shuffle=True, num_epochs=1, seed=0)
    records = iter(grain.DataLoader(data_source=source, sampler=sampler))
    if state := sys.stdin.read():
        records.set_state(state.encode())
    print([int(next(records)["id"]) for _ in range(5)], records.get_state().decode())
    """
    (path,) = write_ids(tmp_path, [10])
    first, _, state = python(code, path, input="").stdout.partition("] ")
    second = python(code, path, input=state).stdout.partition("] ")[0]
    assert sorted(json.loads(first + "]") + json.loads(second + "]")) == list(range(10))


def test_threads_share_a_batch_datasets_iterator(tmp_path):
    def yielding(record):
        time.sleep(0)
        return record

    batches = iter(BatchDataset(write_ids(tmp_path, [1000]), ["id"], batch_size=7, transform=yielding))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(flat(flat(pool.map(ids, [batches] * 4)))) == list(range(1000))


def test_an_epoch_with_no_batches_warns(tmp_path):
    with pytest.warns(tfr.TFRecordWarning, match="no batches"):
        assert not list(BatchDataset(write_ids(tmp_path, [3]), ID, batch_size=4, drop_remainder=True))
