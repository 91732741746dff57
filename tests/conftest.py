import json
import os
import signal
import sys
import uuid
from pathlib import Path

import forked
import fsspec
import needs
import pytest
from hypothesis import HealthCheck, settings
from servers import NO_METADATA, s3_server

from tfrecord_rs._storage.remote import retries

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Its idle threads would take a third of the time of each short child process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.update(NO_METADATA, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)

# A shell starts background jobs with Ctrl-C ignored, and the tests' child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Seeded and quick by default. HYPOTHESIS_PROFILE=thorough searches afresh, for much longer.
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=5000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

CORPUS = os.environ.get("TFRECORD_CORPUS")


# These files import PyTorch, Spark or a browser as they are collected.
HEAVY_FILES = ("test_report.py", "test_spark.py", "test_spark_failures.py", "test_torch.py")


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out what needs PyTorch, JAX, Spark, a browser or a cloud's client",
    )


def pytest_configure(config):
    if config.getoption("quick") and sys.platform == "linux":
        forked.enable()


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold a time, and the test processes must all arrive at the same names."""
    return argname if isinstance(val, bytes) else None


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "test_memory.py" and sys.platform != "linux":
        return True
    return (config.getoption("quick") and collection_path.name in HEAVY_FILES) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        heavy = {
            item
            for item in items
            if item.get_closest_marker("heavy") or {"s3", "torch"} & {*item.fixturenames}
        }
        config.hook.pytest_deselected(items=list(heavy))
        items[:] = [item for item in items if item not in heavy]


@pytest.fixture(scope="session")
def torch():
    return needs.package("torch")


@pytest.fixture(scope="session")
def tf():
    return needs.package("tensorflow")


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS:
        pytest.skip("TFRECORD_CORPUS is not set")
    return Path(CORPUS)


def pytest_generate_tests(metafunc):
    """A test that takes `corpus_entry` runs for each file of the kinds in its `corpus_kinds` mark."""
    if "corpus_entry" in metafunc.fixturenames:
        kinds = metafunc.definition.get_closest_marker("corpus_kinds").args
        manifest = json.loads(Path(CORPUS, "manifest.json").read_text()) if CORPUS else []
        entries = [entry for entry in manifest if entry["kind"] in kinds and entry["records"] is not None]
        metafunc.parametrize("corpus_entry", entries, ids=[entry["file"] for entry in entries])


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Each test has an index cache of its own, which its child processes inherit."""
    folder = tmp_path_factory.getbasetemp() / "caches" / os.urandom(8).hex()
    monkeypatch.setenv("TFRECORD_CACHE", str(folder))
    return folder


@pytest.fixture
def quick_retries(monkeypatch):
    """Pauses are a hundredth of their length, and a request is given up after a second."""
    monkeypatch.setattr(retries, "FIRST_PAUSE", retries.FIRST_PAUSE / 100)
    monkeypatch.setattr(retries, "LONGEST_PAUSE", retries.LONGEST_PAUSE / 100)
    monkeypatch.setenv("TFRECORD_RETRY_SECONDS", "1")


@pytest.fixture(scope="session")
def s3():
    with s3_server() as options:
        yield options


@pytest.fixture(params=[pytest.param("s3", marks=pytest.mark.heavy), "memory"])
def bucket(request):
    """A new bucket's URL, the keywords that reach it, and its file system."""
    options = request.getfixturevalue("s3") if request.param == "s3" else {}
    url = f"{request.param}://b{uuid.uuid4().hex}"
    fs = fsspec.filesystem(request.param, use_listings_cache=False, **options)
    fs.mkdir(url)
    return url, {"storage_options": options}, fs
