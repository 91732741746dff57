"""Batches as JAX takes them. JAX runs in child processes, since its threads would upset tests that fork."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import needs
import pytest

pytestmark = pytest.mark.heavy

PUT_ON_DEVICE = """
record = tfr.encode_example({"id": 7, "tokens": [1, 2, 3]}, feature_lists={"steps": [[4], [5, 6]]})
numbers = tfr.VarLen("int32")
features = {"id": tfr.Fixed("int32"), "tokens": numbers, "steps": tfr.FeatureList(numbers)}
batch = tfr.parse_batch([record] * 2, features)
print("jax" in sys.modules)
import importlib.util
importlib.util.find_spec("jax")
importlib.reload(tfr)
import jax
importlib.reload(tfr)
moved = jax.device_put(batch)
print(all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(moved)), len(jax.tree.leaves(moved)))
print(*jax.jit(lambda batch: (batch["tokens"].lengths, batch["steps"].values.values.sum()))(moved))
print(jax.device_get(moved)["steps"].tolist()[0])
print([type(finder).__module__ for finder in [*sys.meta_path, jax.__loader__] if "tfrecord" in repr(finder)])
"""


@pytest.fixture(autouse=True)
def jax_is_installed():
    if importlib.util.find_spec("jax") is None:
        needs.lacking("jax")


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_device_put_takes_a_whole_batch(is_imported_first):
    code = "import jax\n" * is_imported_first + "import sys, tfrecord_rs as tfr\n" + PUT_ON_DEVICE
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.splitlines() == [str(is_imported_first), "True 6", "[3 3] 30", "[[4], [5, 6]]", "[]"]


def test_the_example_learns_and_evaluates_each_picture_once(tmp_path):
    example = Path(__file__).parent.parent / "examples/classify_jax.py"
    lines = subprocess.check_output([sys.executable, example, tmp_path], text=True).splitlines()
    correct, total = map(int, lines[-1].split()[-4:-1:2])
    assert (total, correct > 0.9 * total) == (301, True)
