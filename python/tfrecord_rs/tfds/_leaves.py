"""Flattens `features.json`, in any of its three forms, into the values that an Example holds."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

# The proto form's key for each class, or message, that the two older forms name instead.
_KINDS = {
    "featuresDict": ("FeaturesDict",),
    "sequence": ("Sequence", "Dataset"),
    "tensor": ("Tensor", "Scalar", "TensorFeature"),
    "audio": ("Audio", "AudioFeature"),
    "classLabel": ("ClassLabel",),
    "image": ("Image", "LabeledImage", "ImageFeature"),
    "video": ("Video", "VideoFeature"),
    "text": ("Text", "TextFeature"),
    "translation": ("Translation", "TranslationVariableLanguages", "TranslationFeature"),
    "boundingBox": ("BBoxFeature", "BoundingBoxFeature"),
}
_KIND_OF_CLASS = {name: kind for kind, names in _KINDS.items() for name in names}


@dataclass(frozen=True)
class Leaf:
    path: tuple[str, ...] = ()
    lengths: tuple[int, ...] = ()
    """Those of the sequences around it, outermost first. Here and in `shape`, -1 stands for any."""
    dtype: str = "bytes"
    shape: tuple[int, ...] = ()
    encoding: str = "none"
    """Or `"bytes"`, `"zlib"` or `"image"`, each of which stores one string for the whole shape."""
    is_optional: bool = False
    default: bytes | None = None
    is_bfloat16: bool = False
    """Whether its encoded values are the upper halves of float32s."""
    has_labels: bool = False
    is_opaque: bool = False
    """Whether its class is one that only the dataset's own code knows."""

    @property
    def key(self) -> str:
        return "/".join(self.path)

    def is_under(self, key: str) -> bool:
        return self.key == key or self.key.startswith(f"{key}/")

    def as_stored(self, stored: Mapping[str, Any]) -> list["Leaf"]:
        """An opaque leaf as the flat lists that are stored under its name."""
        keys = (key for key in stored if Leaf((key,)).is_under(self.key))
        return [
            Leaf((*self.path, *key[len(self.key) :].split("/")[1:]), (-1,), stored[key].dtype) for key in keys
        ]


def leaves_of(node: Mapping[str, Any]) -> list[Leaf]:
    leaves = list(_walk(node, Leaf()))
    if not all(leaf.path for leaf in leaves):
        raise ValueError("a feature has no name")
    return leaves


def _walk(node: Mapping[str, Any], leaf: Leaf) -> Iterator[Leaf]:
    kind, name, content, is_proto = _unwrap(node)
    if kind == "featuresDict":
        for child_name, child in (content.get("features", {}) if is_proto else content).items():
            yield from _walk(child, replace(leaf, path=(*leaf.path, child_name)))
        return
    # The forms spell the same fields in camel case and in snake case.
    fields = {key.replace("_", "").lower(): value for key, value in content.items()} if kind else {}
    match kind:
        case "sequence":
            yield from _walk(
                fields["feature"], replace(leaf, lengths=(*leaf.lengths, _size(fields.get("length") or -1)))
            )
        case "audio" if fields.get("lazydecode"):
            yield leaf
        case "tensor" | "audio":
            encoding = (fields.get("encoding") or "none").lower()
            if encoding not in ("none", "bytes", "zlib"):
                raise ValueError(f"unknown encoding {encoding!r}")
            yield replace(
                leaf,
                dtype=_dtype(fields["dtype"]),
                shape=_shape(fields.get("shape")),
                encoding=encoding,
                is_optional=bool(fields.get("optional")),
                is_bfloat16=fields["dtype"].endswith("bfloat16"),
            )
        case "image" | "video":
            dtype, shape = _dtype(fields.get("dtype", "uint8")), _shape(fields.get("shape")) or (-1, -1, 3)
            if kind == "video":
                leaf, shape = replace(leaf, lengths=(*leaf.lengths, shape[0])), shape[1:]
            yield replace(leaf, dtype=dtype, shape=shape, encoding="image", has_labels=name == "LabeledImage")
        case "classLabel":
            yield replace(leaf, dtype="int64", has_labels=True)
        case "boundingBox":
            yield replace(leaf, dtype="float32", shape=(4,))
        case "text":
            # The file does not say whether a text is optional. TFDS gives a missing one as empty.
            yield replace(
                leaf, default=None if leaf.lengths else b"", is_opaque=bool(fields.get("useencoder"))
            )
        case "translation" if (
            fields.get("variablelanguagesperexample") or name == "TranslationVariableLanguages"
        ):
            for part in ("language", "translation"):
                yield replace(leaf, path=(*leaf.path, part), lengths=(*leaf.lengths, -1))
        case "translation":
            yield from (replace(leaf, path=(*leaf.path, language)) for language in fields["languages"])
        case _:
            yield replace(leaf, is_opaque=True)


def _unwrap(node: Mapping[str, Any]) -> tuple[str | None, str, Any, bool]:
    """A node's kind, its class name, its content, and whether that is in the proto form."""
    name = node.get("type", node.get("pythonClassName", "")).rpartition(".")[2]
    if "type" in node:
        content = json.loads(node["content"]) if isinstance(node["content"], str) else node["content"]
        message = node.get("proto_cls", "").rpartition(".")[2]
        return _KIND_OF_CLASS.get(message or name), name, content, bool(message)
    if "jsonFeature" in node:
        return _KIND_OF_CLASS.get(name), name, json.loads(node["jsonFeature"].get("json") or "{}"), False
    kind = next((kind for kind in _KINDS if kind in node), None)
    return kind, name, node[kind] if kind else {}, True


def _shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(_size, shape.get("dimensions", []) if isinstance(shape, Mapping) else shape or []))


def _size(size: int | str | None) -> int:
    return -1 if size is None else max(int(size), -1)


def _dtype(name: str) -> str:
    name = name.rpartition(".")[2]
    # NumPy has no bfloat16, and every such value is a float32 too.
    return {"string": "bytes", "object": "bytes", "str": "bytes", "bfloat16": "float32"}.get(name, name)
