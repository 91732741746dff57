"""What a program may rely on in every later release."""

import importlib
import inspect
import pkgutil
import re
import typing
from pathlib import Path

import public_api
import pytest
from reference import put, python

import tfrecord_rs as tfr
from tfrecord_rs import tfds


@pytest.mark.heavy
def test_the_interface_is_the_pinned_one():
    """A line may gain optional arguments, and lines may be added. Nothing else may change."""
    assert list(public_api.lines()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()


def test_no_other_module_or_name_looks_public():
    modules = {module.name for module in pkgutil.iter_modules(tfr.__path__) if module.name[0] != "_"}
    assert modules == {name[1:] for name in public_api.MODULES if name} | {"cli"}
    assert {name for name in dir(tfr) if name[0] != "_"} - modules == set(tfr.__all__)


@pytest.mark.parametrize("suffix", public_api.MODULE_CASES)
def test_an_editor_finds_the_source_and_the_types(suffix):
    module = importlib.import_module(tfr.__name__ + suffix)
    for name in module.__all__:
        if public_api.is_alias(value := getattr(module, name)):
            continue
        assert re.search(rf"^(def|class) {name}\b", inspect.getsource(value), re.MULTILINE)
        hints = typing.get_type_hints(value)
        assert isinstance(value, type) or hints.keys() == {*inspect.signature(value).parameters, "return"}
        members = [getattr(member, "fget", member) for _, member in inspect.getmembers(value)]
        for method in filter(inspect.isfunction, members):
            # Python 3.14 makes `__annotate__` itself.
            if method.__code__.co_filename.startswith(tfr.__path__[0]) and method.__name__ != "__annotate__":
                assert "return" in typing.get_type_hints(method), method


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda path: tfr.read_batches(path, batchsize=2),
            "read_batches() @ 'batchsize'; did you mean 'batch_size'?",
        ),
        (lambda path: tfr.scan(path, thread=2), "scan() @ 'thread'; did you mean 'threads'?"),
        (lambda path: tfds.load(path, "train", key=2), "load() @ 'key'; did you mean 'keys'?"),
        (
            lambda path: tfr.RecordWriter(path, compresion=2),
            "RecordWriter() @ 'compresion'; did you mean 'compression'?",
        ),
        (
            lambda path: tfr.RecordWriter(path, shards=2),
            "RecordWriter() @ 'shards'; it is an argument of ShardedWriter",
        ),
        (lambda _: tfr.VarLen("int64", default=2), "VarLen() @ 'default'; it is an argument of Fixed"),
        (
            lambda path: tfr.Dataset(path).map(str, batch=True),
            "Dataset.map() @ 'batch'; did you mean 'batched'?",
        ),
        (lambda path: tfr.read_records(path, colour=2), "read_records() @ 'colour'"),
        (
            lambda path: tfr.read_batches(path, shuffle=True),
            "read_batches() @ 'shuffle'; it is an argument of Loader",
        ),
        (
            lambda path: tfr.read_examples(path, transform=str),
            "read_examples() @ 'transform'; it is an argument of Dataset, Loader",
        ),
        (
            lambda path: tfr.Loader(tfr.Dataset(path), batch_size=2, shufle=True),
            "Loader() @ 'shufle'; did you mean 'shuffle'?",
        ),
        (
            lambda path: tfr.Loader(path, batch_size=2, drop_last=True),
            "Loader() @ 'drop_last'; did you mean 'drop_remainder'? 'drop_last' is for PyTorch's DataLoader",
        ),
        (
            lambda path: tfr.Loader(path, batch_size=2, num_workers=2),
            "Loader() @ 'num_workers'; did you mean 'threads'? 'num_workers' is for PyTorch's DataLoader",
        ),
        (
            lambda path: tfr.Dataset(path, interleave=2),
            "Dataset() @ 'interleave'; it is an argument of "
            "infer_features, read_arrow, read_batches, read_examples, read_records, scan",
        ),
    ],
)
def test_a_wrong_keyword_is_named_as_misspelt_or_misplaced(tmp_path, call, message):
    with pytest.raises(TypeError) as caught:
        call(put(tmp_path / "f", [b""]))
    assert str(caught.value) == message.replace("@", "got an unexpected keyword argument")


def test_importing_loads_no_other_package():
    code = """
        from tfrecord_rs import *
        names = {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
        print(*sorted(name for name in names if name[0] != "_"))"""
    assert python(code).stdout.split() == ["numpy", "tfrecord_rs"]


def test_the_installed_package_is_small():
    files = [file for file in Path(tfr.__file__).parent.rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in files) < 10e6


def test_readers_writers_and_loaders_are_imported_when_they_are_first_used():
    code = """
        print("tfrecord_rs._training.dataset" in sys.modules, hasattr(tfr, "Loadr"))
        from tfrecord_rs import *
        print(Loader is tfr.Loader, "tfrecord_rs._training.dataset" in sys.modules)"""
    assert python(code).stdout.split() == ["False", "False", "True", "True"]
