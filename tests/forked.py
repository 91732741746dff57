"""Runs the command in a child of a process that has its imports done, since those take most of a short run.

Only the quick tier does this, on Linux. The full tier starts each run afresh,
and so also sees how it starts and exits.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

is_enabled = False


def enable():
    global is_enabled
    is_enabled = True
    multiprocessing.set_forkserver_preload(
        [__name__, "pandas", "pyarrow.compute", "pyarrow.csv", "pyarrow.parquet", "tfrecord_rs.cli"]
    )


def _be_the_command(arguments, streams, cwd, environment):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, (path, flags) in enumerate(
        zip(streams, [os.O_RDONLY, os.O_WRONLY, os.O_WRONLY], strict=True)
    ):
        os.dup2(os.open(path, flags), number)
    sys.argv[1:] = arguments
    runpy.run_module("tfrecord_rs", run_name="__main__")


def run(arguments, timeout, cwd=None):
    """Like `subprocess.run` with text and captured output."""
    with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as errors:
        streams = os.devnull, output.name, errors.name
        child = multiprocessing.get_context("forkserver").Process(
            target=_be_the_command, args=(arguments, streams, cwd or os.getcwd(), {**os.environ})
        )
        child.start()
        child.join(timeout)
        if child.exitcode is None:
            child.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        return subprocess.CompletedProcess(
            arguments, child.exitcode, *(Path(path).read_text() for path in streams[1:])
        )
