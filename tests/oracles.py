"""What protobuf makes of a record, and our values in the same plain form."""

import needs
import numpy as np

import tfrecord_rs as tfr

example_pb2 = needs.package("tensorflow.core.example.example_pb2")


def exact(value):
    """Nested lists in which floats are their bits, so that NaN and -0.0 compare."""
    if isinstance(value, np.ndarray | np.generic | tfr.Ragged):
        return exact(value.tolist())
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [exact(item) for item in value]
    return ("float", value.hex()) if isinstance(value, float) else value


def _values(feature):
    kind = feature.WhichOneof("kind")
    return kind and list(getattr(feature, kind).value)


def by_protobuf(record):
    message = example_pb2.SequenceExample.FromString(record)
    found = {key: _values(feature) for key, feature in message.context.feature.items()}
    for key, steps in message.feature_lists.feature_list.items():
        found[f"feature_lists/{key}" if key in message.context.feature else key] = list(
            map(_values, steps.feature)
        )
    return exact(found)


def as_lists(value):
    """A column's row as protobuf has it, but that nothing tells absent from empty."""
    if isinstance(value, list):
        return [[] if item is None else item for item in value]
    return [] if value is None else [value]


def rows_of(batches):
    rows = []
    for batch in batches:
        rows += [dict(zip(batch, row, strict=True)) for row in zip(*map(exact, batch.values()), strict=True)]
    return rows


def example(context=(), lists=None):
    """Serializes `{key: (kind, values) or None}` with protobuf."""

    def fill(feature, value):
        feature.SetInParent()
        if value is not None:
            values = getattr(
                feature, {"int64": "int64_list", "float32": "float_list", "bytes": "bytes_list"}[value[0]]
            )
            values.SetInParent()
            values.value.extend(value[1])

    message = example_pb2.SequenceExample()
    for key, value in dict(context).items():
        fill(message.context.feature[key], value)
    for key, steps in (lists or {}).items():
        message.feature_lists.feature_list[key].SetInParent()
        for step in steps:
            fill(message.feature_lists.feature_list[key].feature.add(), step)
    return message.SerializeToString()


def ints(*values):
    return "int64", values


def floats(*values):
    return "float32", values


def strings(*values):
    return "bytes", values


def varint(value, padding=0):
    value &= 2**64 - 1
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    groups = (groups + [0] * padding)[:10]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def nested(number, *parts, padding=0):
    return varint(number << 3 | 2) + varint(len(b"".join(parts)), padding) + b"".join(parts)
