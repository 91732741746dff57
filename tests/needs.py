"""What some machines and Pythons cannot have. Tests that need it are skipped there, but never in CI."""

import importlib.util
import os
import shutil
import sys

import pytest

linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses forks, signals, limits or /proc")
posix = pytest.mark.skipif(os.name != "posix", reason="it uses POSIX file names, links, pipes or exit codes")


def lacking(what):
    if os.environ.get("CI"):
        pytest.fail(f"this needs {what}")
    pytest.skip(f"this needs {what}", allow_module_level=True)


def package(name):
    """Imports a package that lags behind new Pythons."""
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        lacking(name)
    return importlib.import_module(name)


def java():
    if not shutil.which("java"):
        lacking("Java")
