"""Lists the public interface. `python tests/public_api.py > tests/public_api.txt` pins additions to it."""

import dataclasses
import importlib
import inspect
import typing

import click
import pytest

import tfrecord_rs as tfr
from tfrecord_rs._options import Options
from tfrecord_rs.cli import main

MODULES = ["", ".blobs", ".events", ".polars", ".spark", ".tfds", ".torch"]
MODULE_CASES = [
    pytest.param(name, marks=[pytest.mark.heavy] * (name in (".spark", ".torch"))) for name in MODULES
]
PROTOCOLS = {"__enter__", "__getitem__", "__getitems__", "__iter__", "__len__", "__next__"}
PROTOCOLS |= {"__arrow_c_schema__", "__arrow_c_stream__"}


def signature(function):
    """Without annotations, except for the kind of `**options`."""
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            (options,) = typing.get_args(parameter.annotation)
            parameter = parameter.replace(name=options.__name__)
        if parameter.name != "self":
            shown.append(parameter.replace(annotation=inspect.Parameter.empty))
    return str(inspect.Signature(shown))


def members(name, kind):
    """Those of the class and its private bases."""
    public = [value for _, value in public_names() if isinstance(value, type)]
    bases = [
        base
        for base in kind.__bases__
        if base in public or not base.__module__.startswith(("tfrecord_rs", "typing"))
    ]
    ours = [each for each in kind.__mro__[:-1] if not any(each in base.__mro__ for base in bases)]
    yield f"class {name}({', '.join(base.__name__ for base in bases if base is not object)})"
    if any({"__init__", "_fields"} & vars(base).keys() for base in ours):
        yield name + signature(kind if hasattr(kind, "_fields") else kind.__init__)
    fields = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for member in sorted(fields.union(*(vars(base).keys() | inspect.get_annotations(base) for base in ours))):
        if member in PROTOCOLS:
            yield f"{name}.{member}"
        elif not member.startswith("_"):
            value = getattr(kind, member, None)
            is_method = inspect.isfunction(value) or type(value).__name__ == "method_descriptor"
            yield f"{name}.{member}{signature(value) if is_method else ''}"


def names_in(suffix):
    module = importlib.import_module(tfr.__name__ + suffix)
    return [(f"{suffix}.{name}".lstrip("."), getattr(module, name)) for name in sorted(module.__all__)]


def public_names():
    return [pair for suffix in MODULES for pair in names_in(suffix)]


def is_alias(value):
    return typing.get_origin(value) is not None


def lines():
    for options in (tfr.AccessOptions, tfr.ReadOptions):
        yield f"{options.__name__}: {', '.join(sorted(options.__annotations__))}"
    yield "Options" + signature(Options.__init__)
    for name, value in public_names():
        if is_alias(value) or typing.is_typeddict(value):
            yield f"type {name}"
        else:
            yield from members(name, value) if isinstance(value, type) else [name + signature(value)]
    context = click.Context(main)
    for name in main.list_commands(context):
        flags = [flag for each in main.get_command(context, name).params for flag in each.opts]
        yield f"tfrecord {name} {' '.join(sorted(flags))}"


if __name__ == "__main__":
    print(*lines(), sep="\n")
