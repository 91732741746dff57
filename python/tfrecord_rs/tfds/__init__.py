"""Datasets that TensorFlow Datasets has prepared, read without TensorFlow."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Unpack

from .._errors import InvalidArgumentsError
from .._features.images import Image
from .._index.files import indexable_shards
from .._index.lookup import IndexArgument
from .._options import AccessOptions, access_options
from .._read.inference import infer_features
from .._storage.sources import Path, Shard
from .._training.catalog import Catalog
from .._training.dataset import Dataset, construct
from .._training.keys import reading_only
from .._training.samples import Samples
from ._assembly import nested_decoding
from ._folder import Folder
from ._images import chosen_images
from ._leaves import Leaf, leaves_of
from ._splits import names_in, pieces_of

__all__ = ["FeatureInfo", "PreparedDataset", "load"]

_MODEST_VALUES = 1 << 24
_DEFLATE_EXPANSION = 1032


class FeatureInfo(NamedTuple):
    """Describes one feature of a TFDS dataset, as one record has it.

    Attributes:
        dtype: NumPy's name for the type of its values, or `"bytes"`.
        shape: Its shape, in which the sequences around the feature come first. `None` stands for any size.
        is_image: Whether it holds pictures. They stay encoded bytes unless `decode_images` asks for them.

    Examples:
        This uses the folder that `python examples/robot_episodes.py data` writes.

        >>> from tfrecord_rs import tfds
        >>> tfds.load("data/kitchen", "train").features["steps/action"]
        FeatureInfo(dtype='float32', shape=(None, 3), is_image=False)
    """

    dtype: str
    shape: tuple[int | None, ...]
    is_image: bool


class PreparedDataset(Dataset):
    """A `Dataset` whose samples are nested dicts, as in TFDS. `load` makes it.

    Attributes:
        features: A `FeatureInfo` for each loaded feature, under the path that `keys`, `decode_images` and
            `steps` take.
        label_names: The class names of each label feature that has them, under its path, such as
            `"objects/label"`.

    Examples:
        This uses the folder that `python examples/robot_episodes.py data` writes.

        >>> from tfrecord_rs import tfds
        >>> list(tfds.load("data/kitchen", "train").features)
        ['steps/observation/image', 'steps/action']
    """

    features: dict[str, FeatureInfo]
    label_names: dict[str, list[str]]

    def __init__(self) -> None:
        raise TypeError("a PreparedDataset comes from tfds.load")


def load(
    folder: Path,
    split: str,
    *,
    keys: Iterable[str] | None = None,
    decode_images: bool | Mapping[str, Image] = False,
    transform: Callable[[Any], Any] | None = None,
    index: IndexArgument = "auto",
    **options: Unpack[AccessOptions],
) -> PreparedDataset:
    """Open a split of a prepared TFDS dataset as a `Dataset` of nested dicts, without TensorFlow.

    The records are in file order. No shard is read or indexed until it is needed. The exception is a dataset
    with feature classes of its own, from which a sample is read at once.

    Args:
        folder: The path or URL that holds `dataset_info.json`. A folder above that one stands for the default
            configuration and the newest version.
        split: The split as TFDS writes it: `"train"`, `"train[:10%]"`, `"train[2shard]"`, `"train+test"` or
            `"all"`.
        keys: The features to decode, by path: `"steps/action"`, or `"steps"` for all those below it. By
            default all are decoded.
        decode_images: `True` gives all images and video frames as arrays, instead of as encoded bytes. A dict
            gives an `Image` spec for some of their paths, and leaves the others as bytes.
        transform: A function that is applied to each sample. It is short for calling `map`.
        index: Where the indexes are. `"auto"` looks beside each shard. You can also give a folder, or a list
            with one file for each shard that `split` touches. A missing or stale index is built in your cache
            folder.
        **options: How the files are read: `compression` (detected by default), `threads` (one for each core),
            `verify` (check payload checksums), `max_record_size` in bytes, and `storage_options` for a URL.
            `AccessOptions` has the details.

    Examples:
        This uses the folder that `python examples/robot_episodes.py data` writes.

        >>> from tfrecord_rs import tfds
        >>> episodes = tfds.load("data/kitchen", "train[:2]", keys=["steps/action"])
        >>> len(episodes), episodes[0]["steps"]["action"].shape
        (2, (11, 3))
    """
    checked = access_options(options)
    prepared = Folder(folder, checked.storage_options)
    with prepared.blaming("dataset_info.json"):
        splits = prepared.splits()
        pieces = pieces_of(split, splits)
        hidden = prepared.hidden_shards(sorted(names_in(split, splits)))
    if hidden:
        # This raises unless they are empty.
        Catalog(indexable_shards(hidden, checked), "auto", checked, [0] * len(hidden))
    counts = {piece.name: piece.records for piece in pieces}
    with prepared.blaming("features.json"):
        described = leaves_of(prepared.read_json("features.json"))
    leaves, images = _chosen(described, keys), chosen_images(decode_images, described)
    shards = indexable_shards(list(counts), checked) if counts else []
    with prepared.blaming("features.json"):
        _check_nulls(leaves, shards)
    if shards and any(leaf.is_opaque for leaf in leaves):
        stored = infer_features(shards[0].name, **options)
        leaves = [
            found for leaf in leaves for found in (leaf.as_stored(stored) if leaf.is_opaque else [leaf])
        ]

    leaves = [leaf for leaf in leaves if not leaf.is_opaque]
    decoding = nested_decoding(leaves, images).transformed(transform)
    starts = dict(zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False))
    ranges = [range(starts[piece.name] + piece.start, starts[piece.name] + piece.stop) for piece in pieces]
    samples = Samples(Catalog(shards, index, checked, list(counts.values())), ranges)
    dataset = construct(object.__new__(PreparedDataset), reading_only(decoding.columns, samples), decoding)
    dataset.features = {leaf.key: _info_of(leaf) for leaf in leaves}
    named = ((leaf.key, prepared.label_names(leaf.path)) for leaf in leaves if leaf.has_labels)
    dataset.label_names = {key: names for key, names in named if names}
    return dataset


def _info_of(leaf: Leaf) -> FeatureInfo:
    shape = tuple(None if size == -1 else size for size in leaf.lengths + leaf.shape)
    return FeatureInfo(leaf.dtype, shape, leaf.encoding == "image")


def _chosen(leaves: list[Leaf], keys: Iterable[str] | None) -> list[Leaf]:
    if keys is None:
        return leaves
    wanted = [keys] if isinstance(keys, str) else list(keys)
    for key in wanted:
        if not any(leaf.is_under(key) for leaf in leaves):
            raise InvalidArgumentsError(f"there is no feature {key!r} among {[leaf.key for leaf in leaves]}")
    return [leaf for leaf in leaves if any(map(leaf.is_under, wanted))]


def _check_nulls(leaves: list[Leaf], shards: list[Shard]) -> None:
    """A null takes the memory of a whole value, and no stored bytes vouch for its shape."""
    largest = max((shard.size or 0 for shard in shards), default=0)
    for leaf in leaves:
        shape = leaf.lengths + leaf.shape
        most = max(_MODEST_VALUES, largest * (_DEFLATE_EXPANSION if leaf.encoding == "zlib" else 1))
        if shards and leaf.is_optional and -1 not in shape and math.prod(shape) > most:
            raise ValueError(f"no shard is large enough to hold {leaf.key!r}, of the shape {shape}")
