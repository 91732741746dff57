"""Every public name explains its parameters, has an example that works, and is in the API reference."""

import contextlib
import doctest
import inspect
import io
import os
import re
import subprocess
import sys

import needs
import numpy as np
import public_api
import pytest
from pages import ROOT
from reference import python

import tfrecord_rs as tfr

pytestmark = pytest.mark.parametrize("suffix", public_api.MODULE_CASES)


def documented(suffix):
    """A module's functions and classes, each followed by its public methods and properties."""
    for name, value in public_api.names_in(suffix):
        if public_api.is_alias(value):
            continue
        yield name, value
        for member in dir(value) if isinstance(value, type) else ():
            owner = next((base for base in value.__mro__ if member in vars(base)), object)
            is_ours = owner.__module__.startswith("tfrecord_rs") and not member.startswith("_")
            found = vars(owner).get(member)
            if is_ours and (inspect.isroutine(found) or isinstance(found, property)):
                yield f"{name}.{member}", found


def parameters(value):
    if not isinstance(value, type):
        return set(inspect.signature(value).parameters) - {"self"} if callable(value) else set()
    fields = {name for name in inspect.get_annotations(value) if not name.startswith("_")}
    if value is tfr.ReadOptions:
        return fields - set(tfr.AccessOptions.__annotations__)
    return fields | (parameters(value.__init__) if inspect.isfunction(vars(value).get("__init__")) else set())


def test_every_parameter_is_explained(suffix):
    for name, value in documented(suffix):
        assert value.__doc__, name
        explained = set(re.findall(r"^    \**(\w+): ", inspect.cleandoc(value.__doc__), re.MULTILINE))
        assert parameters(value) <= explained, name


def run_examples(suffix):
    """Each docstring gets a folder of its own, below the working directory."""
    top_level = dict(public_api.names_in(suffix))
    for name, value in documented(suffix):
        names = {"io": io, "np": np, "tfr": tfr}
        test = doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, None)
        assert test.examples or name not in top_level, name
        os.mkdir(name)
        with contextlib.chdir(name):
            if suffix == ".tfds" and name in top_level:
                subprocess.run([sys.executable, ROOT / "examples/robot_episodes.py", "data"], check=True)
            assert not doctest.DocTestRunner(verbose=False).run(test, out=sys.stderr.write).failed


def test_every_function_and_class_has_an_example_that_works(suffix, tmp_path):
    if suffix == ".spark":
        needs.java()
    # A fresh process, since an example's Spark session would stay for other tests.
    code = "sys.path.insert(0, sys.argv[1]); import test_docstrings as own; own.run_examples(sys.argv[2])"
    python(code, ROOT / "tests", suffix, cwd=tmp_path)
    assert len(os.listdir(tmp_path)) == len(list(documented(suffix)))


def test_the_reference_has_every_name(suffix):
    listed = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    for name, value in public_api.names_in(suffix):
        assert public_api.is_alias(value) or f"::: tfrecord_rs.{name}\n" in listed
