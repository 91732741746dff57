"""What a program may rely on in every later release."""

import pkgutil
import typing
from pathlib import Path

import public_api
from reference import python

import tfrecord_rs as tfr


def test_the_interface_is_the_pinned_one():
    """A line may gain optional arguments, and lines may be added. Nothing else may change."""
    assert list(public_api.lines()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()


def test_no_other_module_or_name_looks_public():
    modules = {module.name for module in pkgutil.iter_modules(tfr.__path__) if module.name[0] != "_"}
    assert modules == {name[1:] for name in public_api.MODULES if name} | {"cli"}
    assert {name for name in vars(tfr) if name[0] != "_"} - modules == set(tfr.__all__)


def test_annotations_resolve():
    assert typing.get_type_hints(tfr.read_records).keys() == {"source", "options", "return"}


def test_importing_loads_no_other_package():
    code = """
        names = {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
        print(*sorted(name for name in names if name[0] != "_"))"""
    assert python(code).stdout.split() == ["numpy", "tfrecord_rs"]


def test_the_installed_package_is_small():
    files = [file for file in Path(tfr.__file__).parent.rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in files) < 10e6
