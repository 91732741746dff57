"""The specs that say how to decode, crop and resize pictures."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias, get_args

from .._errors import InvalidArgumentsError
from .._keywords import explains_keywords
from .._options import integer
from .base import BaseSpec, dtype_name

Filter: TypeAlias = Literal["nearest", "bilinear", "bicubic", "lanczos3"]

CROPS_KEY = "_crop"
_MOST_PIXELS = 2**28


@dataclass(init=False, repr=False, eq=False)
class CenterCrop(BaseSpec):
    """The largest box in the centre of a picture that has the proportions of the `Image`'s size.

    Args:
        fraction: Each side of the box is multiplied by this. ImageNet's evaluation uses 0.875.

    Examples:
        >>> import PIL.Image
        >>> PIL.Image.new("RGB", (500, 375)).save(file := io.BytesIO(), "JPEG")
        >>> tfr.decode_image(file.getvalue(), tfr.Image(224, crop=tfr.CenterCrop(0.875))).shape
        (224, 224, 3)
    """

    fraction: float = 1.0

    @explains_keywords
    def __init__(self, fraction: float = 1.0) -> None:
        if not _is_within(fraction, 1):
            raise InvalidArgumentsError(
                f"fraction must be above 0 and at most 1, not {fraction!r}", hint=_size_hint(fraction)
            )
        self._set(fraction=float(fraction))


@dataclass(init=False, repr=False, eq=False)
class RandomCrop(BaseSpec):
    """A random box in a picture, chosen as torchvision's `RandomResizedCrop` chooses it.

    Args:
        area: The smallest and the largest share of the picture's area that the box may cover.
        ratio: The smallest and the largest ratio of the box's width to its height. `None` keeps the ratio of
            the picture.

    Examples:
        >>> import PIL.Image
        >>> PIL.Image.new("RGB", (500, 375)).save(file := io.BytesIO(), "JPEG")
        >>> spec = tfr.Image(224, crop=tfr.RandomCrop(area=(0.5, 1.0)))
        >>> tfr.decode_image(file.getvalue(), spec, seed=1).shape
        (224, 224, 3)
    """

    # They print with their names, since two bare pairs would be hard to tell apart.
    area: tuple[float, float] = field(default=(0.08, 1.0), kw_only=True)
    ratio: tuple[float, float] | None = field(default=(3 / 4, 4 / 3), kw_only=True)

    @explains_keywords
    def __init__(
        self, area: Iterable[float] = (0.08, 1.0), ratio: Iterable[float] | None = (3 / 4, 4 / 3)
    ) -> None:
        self._set(
            area=_bounds("area", area, 1), ratio=None if ratio is None else _bounds("ratio", ratio, math.inf)
        )


@dataclass(init=False, repr=False, eq=False)
class Image(BaseSpec):
    """The spec of a JPEG, PNG or WebP file, which is decoded to an array of `(height, width, channels)`.

    `VarLen(Image(...))` reads a list of pictures, and `FeatureList(Image(...))` reads a feature list of them.
    Random crops and flips depend on a loader's seed and epoch, so only `Loader` and `BatchDataset`
    read a spec that has them.

    Args:
        size: The size to resize to: one side of a square, or `(height, width)`. With `None` each picture
            keeps its size, and a batch's column is an object array.
        crop: The part of the picture to keep, as a `CenterCrop` or a `RandomCrop`. With `None` the whole
            picture is stretched to `size`.
        flip: Mirror the picture from left to right, half of the time.
        channels: 1 for grey, 3 for RGB or 4 for RGBA, converted as Pillow does. `"index"` gives one channel
            of palette numbers or grey values as they are stored, which suits masks.
        dtype: `"uint8"` or `"uint16"`. A picture of 16 bits needs `"uint16"`.
        filter: How pixels are interpolated: `"bilinear"`, `"nearest"`, `"bicubic"` or `"lanczos3"`.
        antialias: With `True`, resize as Pillow does. With `False`, resize as `tf.image.resize` does by
            default.
        group: Features with the same group name get the same box and flip. `sample["_crop"][group]` then has
            the box's top, left, height and width as fractions of the picture, and 1 if it was flipped.
        nullable: Allow the feature to be absent or empty. It then gives masked zeros, or `None` if there is
            no `size`.
        key: The feature's name in the record, if it differs from its name in `features`.

    Examples:
        >>> import PIL.Image
        >>> PIL.Image.new("RGB", (500, 375)).save(file := io.BytesIO(), "JPEG")
        >>> with tfr.RecordWriter("photos.tfrecord") as writer:
        ...     writer.write_batch({"image": [file.getvalue()] * 4})
        >>> features = {"image": tfr.Image(224, crop=tfr.RandomCrop(), flip=True)}
        >>> next(iter(tfr.Loader("photos.tfrecord", features, batch_size=4)))["image"].shape
        (4, 224, 224, 3)
    """

    size: tuple[int, int] | None = None
    crop: CenterCrop | RandomCrop | None = field(default=None, kw_only=True)
    flip: bool = field(default=False, kw_only=True)
    channels: int | Literal["index"] = field(default=3, kw_only=True)
    dtype: str = field(default="uint8", kw_only=True)
    filter: Filter = field(default="bilinear", kw_only=True)
    antialias: bool = field(default=True, kw_only=True)
    group: str | None = field(default=None, kw_only=True)
    nullable: bool = field(default=False, kw_only=True)
    key: str | None = field(default=None, kw_only=True)

    _is_lenient: ClassVar[bool] = False

    @explains_keywords
    def __init__(
        self,
        size: int | Iterable[int] | None = None,
        *,
        crop: CenterCrop | RandomCrop | None = None,
        flip: bool = False,
        channels: int | Literal["index"] = 3,
        dtype: object = "uint8",
        filter: Filter = "bilinear",
        antialias: bool = True,
        group: str | None = None,
        nullable: bool = False,
        key: str | None = None,
    ) -> None:
        if not isinstance(crop, CenterCrop | RandomCrop | None):
            raise InvalidArgumentsError(f"crop must be CenterCrop(), RandomCrop() or None, not {crop!r}")
        if crop is not None and size is None:
            raise InvalidArgumentsError("a crop needs the size that its box is resized to")
        if channels not in (1, 3, 4, "index"):
            raise InvalidArgumentsError(f'channels must be 1, 3, 4 or "index", not {channels!r}')
        if filter not in (filters := get_args(Filter)):
            raise InvalidArgumentsError(f"filter must be one of {', '.join(filters)}, not {filter!r}")
        if channels == "index" and size is not None and filter != "nearest":
            raise InvalidArgumentsError(
                f'the {filter} filter would blend the numbers of channels="index"',
                hint='pass filter="nearest"',
            )
        if flip not in (False, True):
            raise InvalidArgumentsError(f"flip must be True or False, not {flip!r}")
        if not isinstance(group, str | None):
            raise InvalidArgumentsError(f"group must be text, not {group!r}")
        self._set(
            size=None if size is None else _size(size),
            crop=crop,
            flip=bool(flip),
            channels=channels if channels == "index" else int(channels),
            dtype=dtype_name(dtype, ("uint8", "uint16")),
            filter=filter,
            antialias=bool(antialias),
            group=group,
            nullable=bool(nullable),
            key=key,
        )


class NativeImage(NamedTuple):
    """An `Image`, as the native module takes it."""

    size: tuple[int, int] | None
    fraction: float | None
    area: tuple[float, float] | None
    ratio: tuple[float, float] | None
    flip: bool
    is_index: bool
    channels: int | None
    """`None` stands for as many as the picture has."""
    is_deep: bool
    filter: Filter
    antialias: bool
    group: str | None
    nullable: bool
    is_lenient: bool

    @classmethod
    def of(cls, image: Image) -> "NativeImage":
        return cls(
            size=image.size,
            fraction=getattr(image.crop, "fraction", None),
            area=getattr(image.crop, "area", None),
            ratio=getattr(image.crop, "ratio", None),
            flip=image.flip,
            is_index=image.channels == "index",
            channels=image.channels if isinstance(image.channels, int) else None,
            is_deep=image.dtype == "uint16",
            filter=image.filter,
            antialias=image.antialias,
            group=image.group,
            nullable=image.nullable,
            is_lenient=image._is_lenient,
        )

    @property
    def is_random(self) -> bool:
        return self.flip or self.area is not None


def lenient_image(channels: int | None, dtype: str) -> Image:
    """A spec for what TFDS calls an image. It may have two channels, or with `None` the picture's own.

    It cuts 16 bits to 8 if asked to, and gives the bytes of an unknown format as an array of one dimension.
    """
    image = Image(dtype=dtype)
    image._set(channels=channels, _is_lenient=True)
    return image


def shape_of(image: Image) -> tuple[int, ...]:
    """The shape that one picture takes up in a column. Without a size, it is a single object."""
    return () if image.size is None else (*image.size, 1 if image.channels == "index" else image.channels)


def check_groups(images: Mapping[str, NativeImage]) -> None:
    """One box and one flip are drawn for a group, so its features must ask for the same."""
    leaders: dict[str, str] = {}
    for name, image in images.items():
        if image.group is not None:
            leader = leaders.setdefault(image.group, name)
            if _framing(images[leader]) != _framing(image):
                raise InvalidArgumentsError(
                    f"{leader!r} and {name!r} are in the group {image.group!r}, but differ in crop or flip",
                    hint="give both the same, and with a CenterCrop sizes of one shape",
                )


def _framing(image: NativeImage) -> tuple[object, ...]:
    # A centred box takes its shape from the size.
    shape = image.size[0] / image.size[1] if image.size and image.fraction else None
    return shape, image.fraction, image.area, image.ratio, image.flip


def _size(size: object) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Iterable) else [size, size]
    if len(sides) != 2 or not all(isinstance(side, SupportsIndex) for side in sides):
        raise InvalidArgumentsError(f"size must be an integer or (height, width), not {size!r}")
    height, width = (integer("each side of size", side, 1) for side in sides)
    if height * width > _MOST_PIXELS:
        raise InvalidArgumentsError(f"the size {size!r} has more than 2^28 pixels")
    return height, width


def _bounds(name: str, bounds: object, most: float) -> tuple[float, float]:
    pair = list(bounds) if isinstance(bounds, Iterable) else []
    if len(pair) != 2 or not all(_is_within(bound, most) for bound in pair) or pair[0] > pair[1]:
        limit = "" if math.isinf(most) else f" <= {most}"
        raise InvalidArgumentsError(
            f"{name} must be a pair (least, most) with 0 < least <= most{limit}, not {bounds!r}",
            hint=_size_hint(bounds) if name == "area" else None,
        )
    return float(pair[0]), float(pair[1])


def _size_hint(given: object) -> str | None:
    """torchvision's crops take a size first."""
    sides = given if isinstance(given, tuple | list) else [given]
    is_size = sides and all(isinstance(side, numbers.Integral) and int(side) > 1 for side in sides)
    return f"the size belongs to the Image, as in Image({given}, crop=...)" if is_size else None


def _is_within(number: object, most: float) -> bool:
    return isinstance(number, SupportsFloat) and math.isfinite(number) and 0 < float(number) <= most
