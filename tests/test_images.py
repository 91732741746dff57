"""The pixels of one picture, against Pillow and TensorFlow, and pictures that give none."""

import copy
import itertools
import pickle
import struct
import zlib

import needs
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import assert_equal, by_pillow, encoded, opened, png_of, ruler, scene, values_of

import tfrecord_rs as tfr
from tfrecord_rs import CenterCrop, Image, RandomCrop, decode_image

SIZES = [(1, 1), (2, 3), (5, 4), (16, 16), (17, 33), (77, 131)]
FILTERS = {
    "nearest": PIL.Image.NEAREST,
    "bilinear": PIL.Image.BILINEAR,
    "bicubic": PIL.Image.BICUBIC,
    "lanczos3": PIL.Image.LANCZOS,
}


def assert_as_pillow(data):
    for channels in (1, 3, 4):
        assert_equal(decode_image(data, Image(channels=channels)), by_pillow(data, channels))


def mean_error(found, expected):
    assert found.shape == np.shape(expected)
    return np.abs(found.astype(float) - expected).mean()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_a_jpeg_equals_pillows(mode, subsampling, options):
    for size in SIZES:
        assert_as_pillow(encoded(scene(*size), "JPEG", mode, subsampling=subsampling, **options))


@pytest.mark.parametrize("colors", ["RGB", "CMYK"])
@pytest.mark.parametrize("subsampling", ["444", "422", "420", "440", "411"])
def test_the_jpegs_that_pillow_reads_but_cannot_write(colors, subsampling):
    """This encoder stores CMYK as YCCK."""
    encode = needs.package("simplejpeg").encode_jpeg
    for size in SIZES:
        assert_as_pillow(encode(scene(*size, len(colors)), colorspace=colors, colorsubsampling=subsampling))


def test_jpegs_as_cameras_and_tools_leave_them():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    turned = encoded(scene(20, 30), "JPEG", exif=exif, comment=encoded(scene(4, 4), "JPEG"))
    progressive = encoded(scene(20, 30), "JPEG", progressive=True, comment=b"\xff\xd9\xff\xda")
    for data in (turned, progressive):
        with_stray_bytes = b"\0\0\0\xff\xdb".join(data.rsplit(b"\xff\xdb", 1))
        for variant in (data, data + bytes(100), data + data, with_stray_bytes):
            assert_equal(decode_image(variant), by_pillow(data))
    assert decode_image(turned).shape == (20, 30, 3)


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(("channels", "depth"), [(1, 1), (1, 2), (1, 4), (1, 8), (2, 8), (3, 8), (4, 8)])
def test_a_png_equals_pillows(channels, depth, interlace):
    for size in SIZES:
        data = png_of(values := values_of(size, channels, depth), depth, interlace=interlace)
        assert_as_pillow(data)
        assert_equal(decode_image(data, Image(dtype="uint16")), by_pillow(data).astype(np.uint16) * 257)
        if channels == 1:
            assert_equal(decode_image(data, Image(channels="index")), values.astype(np.uint8))


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize("entry_size", [3, 4])
@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_palette_is_applied_or_left_as_numbers(depth, entry_size, interlace):
    palette = list(map(tuple, values_of((1, 2**depth), entry_size, 8)[0].tolist()))
    for size in SIZES:
        data = png_of(values := values_of(size, 1, depth), depth, palette=palette, interlace=interlace)
        assert_equal(decode_image(data, Image(channels=4)), by_pillow(data, 4))
        assert_equal(decode_image(data), by_pillow(data, 4)[..., :3])
        for dtype in ("uint8", "uint16"):
            assert_equal(decode_image(data, Image(channels="index", dtype=dtype)), values.astype(dtype))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_transparent_colour_becomes_alpha(channels):
    values = values_of((9, 9), channels, 1)
    assert_as_pillow(png_of(values, 8, transparent=(1,) * channels))


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_are_kept_or_refused(channels, interlace):
    """Pillow cuts most of these to eight bits, so the values that were stored are the oracle."""
    values = values_of((17, 33), channels, 16).astype(np.uint16)
    data = png_of(values, 16, interlace=interlace)
    colors = values[..., :3] if channels > 2 else values[..., [0, 0, 0]]
    alpha = values[..., -1:] if channels % 2 == 0 else np.full_like(values[..., :1], 65535)
    assert_equal(decode_image(data, Image(channels=4, dtype="uint16")), np.concatenate([colors, alpha], -1))
    assert_equal(decode_image(data, Image(dtype="uint16")), colors)
    grey = decode_image(data, Image(channels=1, dtype="uint16"))
    assert mean_error(grey, colors @ [[0.299], [0.587], [0.114]]) < 0.5
    with pytest.raises(tfr.ConversionError, match='16 bits, which uint8 cannot hold; pass dtype="uint16"'):
        decode_image(data)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("lossless", [False, True])
def test_a_webp_equals_pillows(channels, lossless):
    for size in SIZES:
        assert_as_pillow(encoded(scene(*size, channels), "WEBP", lossless=lossless))


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_an_animation_gives_its_first_frame(kind):
    later = [PIL.Image.fromarray(scene(9, 7, seed=1))]
    data = encoded(scene(9, 7), kind, save_all=True, append_images=later, lossless=True)
    assert_equal(decode_image(data), scene(9, 7))


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", [(32, 32), (50, 200), (200, 211), (1, 1), (77, 64)], ids=str)
def test_resizing_with_antialias_is_pillows(name, channels, size):
    data = encoded(scene(77, 131, channels))
    expected = np.atleast_3d(opened(data).resize(size[::-1], FILTERS[name]))
    assert mean_error(decode_image(data, Image(size, channels=channels, filter=name)), expected) < 1


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", [(32, 32), (50, 200), (200, 211), (1, 1), (77, 64)], ids=str)
def test_resizing_without_antialias_is_tensorflows(tf, name, channels, size):
    pixels = scene(77, 131, channels)
    expected = tf.image.resize(pixels, size, name).numpy().clip(0, 255)
    spec = Image(size, channels=channels, filter=name, antialias=False)
    assert mean_error(decode_image(encoded(pixels), spec), expected) < 1


@pytest.mark.parametrize(("own", "side"), [(512, 224), (512, 96), (640, 224), (1024, 192), (30, 45), (7, 1)])
def test_nearest_breaks_ties_as_its_oracle_does(tf, own, side):
    data = encoded(pixels := values_of((own, own), 1, 8).astype(np.uint8))
    ours = [decode_image(data, Image(side, channels="index", filter="nearest", antialias=a)) for a in (1, 0)]
    assert_equal(ours[0], np.atleast_3d(opened(data).resize((side, side), PIL.Image.NEAREST)))
    assert_equal(ours[1], tf.image.resize(pixels, (side, side), "nearest").numpy())


def test_sixteen_bits_are_resized_in_full(tf):
    values = values_of((40, 50), 3, 16)
    expected = tf.image.resize(values, (21, 17), antialias=True)
    assert mean_error(decode_image(png_of(values, 16), Image((21, 17), dtype="uint16")), expected) < 1


@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}], ids=str)
def test_a_jpeg_that_skips_rows_equals_one_that_is_decoded_whole(options):
    data = encoded(scene(150, 131), "JPEG", **options)
    whole, spec = encoded(by_pillow(data)), Image(40, crop=RandomCrop(area=(0.001, 1)), flip=True)
    for seed in range(200):
        assert_equal(decode_image(data, spec, seed=seed), decode_image(whole, spec, seed=seed))


@pytest.mark.parametrize(
    ("size", "fraction", "box"),
    [(30, 1, (30, 0, 110, 80)), (30, 0.875, (35, 5, 105, 75)), ((10, 35), 0.5, (35, 30, 105, 50))],
)
def test_the_centre_crop(size, fraction, box):
    data, spec = encoded(scene(80, 140)), Image(size, crop=CenterCrop(fraction))
    expected = opened(data).crop(box).resize(spec.size[::-1], PIL.Image.BILINEAR)
    assert mean_error(decode_image(data, spec), expected) < 0.5


def test_a_centre_crop_that_needs_no_resizing_is_not_blurred():
    pixels = scene(32, 41)
    assert_equal(decode_image(encoded(pixels), Image(32, crop=CenterCrop())), pixels[:, 4:36])


def drawn_boxes(height, width, crop, count=3000):
    """Enlarging keeps a box's outermost pixels, which tell where it was."""
    data, spec = ruler(height, width), Image((height, width), crop=crop, filter="nearest")
    corners = np.array([decode_image(data, spec, seed=seed)[[0, -1], [0, -1], :2] for seed in range(count)])
    return np.concatenate([corners[:, 0], corners[:, 1].astype(int) - corners[:, 0] + 1], 1)


def test_random_boxes_are_distributed_as_torchvisions():
    """Its rule: draw an area and a logarithmic ratio until the box fits, then a place where it does."""
    rng, (height, width) = np.random.default_rng(0), (60, 90)
    area, ratio = height * width * rng.uniform(0.08, 1, 50_000), (4 / 3) ** rng.uniform(-1, 1, 50_000)
    sides = np.sqrt([area / ratio, area * ratio]).T.round().astype(int)
    sides = sides[(sides <= (height, width)).all(1)]
    expected = np.concatenate([rng.integers((height + 1, width + 1) - sides), sides], 1)
    found = drawn_boxes(height, width, RandomCrop())
    for column, limit in itertools.product(range(4), range(width)):
        assert abs((found[:, column] <= limit).mean() - (expected[:, column] <= limit).mean()) < 0.04


def test_random_boxes_keep_the_ratio_or_fall_back_to_the_centre():
    boxes = drawn_boxes(40, 160, RandomCrop((0.25, 0.25), None), 200)
    assert (boxes[:, 2:] == (20, 80)).all()
    assert len(np.unique(boxes[:, :2], axis=0)) > 150
    assert (drawn_boxes(12, 200, RandomCrop((0.9, 1)), 20) == (0, 92, 12, 16)).all()


def test_four_deep_channels_are_resized_as_pillow_resizes_each():
    values = values_of((40, 30), 4, 16).astype(np.uint16)
    values[..., 3] = 65535
    planes = [PIL.Image.fromarray(values[..., at].astype(np.float32)) for at in range(4)]
    expected = np.stack([plane.resize((17, 21), PIL.Image.BILINEAR) for plane in planes], -1)
    found = decode_image(png_of(values, 16), Image((21, 17), channels=4, dtype="uint16"))
    assert np.abs(found - expected).max() <= 1


@pytest.mark.parametrize(("channels", "dtype"), list(itertools.product([1, 3, 4], ["uint8", "uint16"])))
def test_half_of_the_flips_mirror(channels, dtype):
    data = encoded(scene(5, 7, 4))
    plain = decode_image(data, Image(channels=channels, dtype=dtype))
    spec = Image(flip=True, channels=channels, dtype=dtype)
    drawn = [decode_image(data, spec, seed=seed).tolist() for seed in range(400)]
    assert drawn.count(plain.tolist()) + drawn.count(plain[:, ::-1].tolist()) == 400
    assert 160 < drawn.count(plain.tolist()) < 240


@given(
    st.tuples(*[st.integers(1, 40)] * 4), st.floats(1e-9, 1), st.sampled_from(list(FILTERS)), st.booleans()
)
def test_any_box_of_a_plain_picture_is_plain(sides, fraction, name, antialias):
    data = encoded(np.full((*sides[:2], 3), 77, np.uint8))
    for crop in (CenterCrop(fraction), RandomCrop((fraction, 1), (fraction, 1 / fraction))):
        pixels = decode_image(data, Image(sides[2:], crop=crop, filter=name, antialias=antialias), seed=-1)
        assert_equal(pixels, np.full((*sides[2:], 3), 77, np.uint8))


def test_the_pictures_of_the_corpus(corpus):
    path = next((corpus / "tfds-rlds-bridge").glob("*-val.tfrecord-*"))
    for episode in itertools.islice(tfr.read_examples(path), 4):
        for data in episode["steps/observation/image_0"]:
            assert_as_pillow(data)
            expected = opened(data).resize((48, 40), PIL.Image.LANCZOS)
            assert mean_error(decode_image(data, Image((40, 48), filter="lanczos3")), expected) < 1


FILES = {
    "baseline": encoded(scene(24, 20), "JPEG"),
    "progressive": encoded(scene(24, 20), "JPEG", progressive=True),
    "png": encoded(scene(12, 10)),
    "lossy": encoded(scene(24, 20, 4), "WEBP"),
    "lossless": encoded(scene(12, 10), "WEBP", lossless=True),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("spec", [Image(), Image(4, crop=CenterCrop(0.1))], ids=["whole", "centre"])
def test_a_cut_never_gives_other_pixels(name, spec):
    data, decoded = FILES[name], []
    for length in range(len(data)):
        try:
            assert_equal(decode_image(data[:length], spec), decode_image(data, spec))
            decoded.append(length)
        except tfr.ConversionError:
            pass
    # A PNG's last chunk holds nothing.
    assert set(decoded) <= set(range(len(data) - 12 * (name == "png"), len(data)))
    with pytest.raises(tfr.ConversionError, match=r"^the (JPEG|PNG|WebP) picture is cut short$"):
        decode_image(data[: len(data) * 3 // 4], spec)


@pytest.mark.parametrize("name", ["baseline", "progressive"])
def test_an_end_marker_does_not_hide_a_cut(name):
    """Only a cut in the last scan of several goes unnoticed. That scan has the lowest bit of the details."""
    data = FILES[name]
    for length in range(len(data) - 2 if name == "baseline" else data.rindex(b"\xff\xda")):
        with pytest.raises(tfr.ConversionError):
            decode_image(data[:length] + b"\xff\xd9")


@given(
    st.sampled_from(list(FILES)), st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 255)), max_size=4)
)
def test_changed_bytes_give_pixels_or_a_typed_error(name, changes):
    data = bytearray(FILES[name])
    for place, value in changes:
        data[place % len(data)] = value
    try:
        shape = decode_image(data, Image(8)).shape
    except tfr.ConversionError:
        return
    assert shape == (8, 8, 3)


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("width", [0, 6, 16383])
def test_a_webp_frame_of_another_size_than_its_container_says(frames, width, capfd):
    later = [PIL.Image.fromarray(scene(9, 7, 4, seed=1))] * (frames - 1)
    data = encoded(scene(9, 7, 4), "WEBP", save_all=True, append_images=later)
    assert_equal(decode_image(data, Image(channels=4)), by_pillow(data, 4))
    at = data.index(b"VP8 ") + 14
    with pytest.raises(tfr.ConversionError, match="another size"):
        decode_image(data[:at] + struct.pack("<H", width) + data[at + 2 :])
    assert capfd.readouterr().err == ""


def test_dimensions_are_checked_before_anything_is_allocated():
    header = b"IHDR" + struct.pack(">II", 2**16, 2**15) + FILES["png"][24:29]
    at = FILES["baseline"].index(b"\xff\xc0") + 5
    for data in (
        FILES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["png"][33:],
        FILES["baseline"][:at] + b"\xff" * 4 + FILES["baseline"][at + 4 :],
    ):
        with pytest.raises(tfr.ConversionError, match=r"6553. pixels wide .* between 1 and 2\^28 pixels"):
            decode_image(data)


@pytest.mark.parametrize(
    ("data", "spec", "message"),
    [
        (b"", None, "the picture is empty; pass nullable=True"),
        (
            b"GIF89a\x1b[0m",
            None,
            'it is not a JPEG, PNG or WebP picture: its 10 bytes start with "GIF89a\\x1b["',
        ),
        (FILES["png"], Image(channels="index"), 'channels="index" needs a palette or plain grey'),
    ],
)
def test_what_is_wrong_is_said(data, spec, message):
    with pytest.raises(tfr.ConversionError) as caught:
        decode_image(data, spec)
    assert str(caught.value).startswith(message)


def test_a_nullable_picture_may_be_empty():
    null = decode_image(b"", Image((2, 3), channels=1, nullable=True))
    assert (null.shape, null.dtype, null.mask.all(), null.data.any()) == ((2, 3, 1), np.uint8, True, False)
    assert decode_image(b"", Image(nullable=True)) is None


@pytest.mark.parametrize(
    "call",
    [
        lambda: Image(0),
        lambda: Image(2.5),
        lambda: Image("224"),
        lambda: Image((224, 224, 3)),
        lambda: Image(2**15),
        lambda: Image(crop=CenterCrop()),
        lambda: Image(8, crop=RandomCrop),
        lambda: Image(channels=2),
        lambda: Image(dtype="float32"),
        lambda: Image(filter="cubic"),
        lambda: Image(8, channels="index"),
        lambda: Image(group=1),
        lambda: Image(flip=0.3),
        lambda: CenterCrop(0),
        lambda: CenterCrop(87.5),
        lambda: CenterCrop(float("nan")),
        lambda: RandomCrop(0.5),
        lambda: RandomCrop((0.9, 0.1)),
        lambda: RandomCrop((0, 1)),
        lambda: RandomCrop(ratio=(1, float("inf"))),
        lambda: tfr.VarLen(Image(), 2),
        lambda: decode_image(FILES["png"], 224),
        lambda: decode_image(FILES["png"], Image(flip=True)),
        lambda: decode_image(FILES["png"], Image(flip=True), seed=0.5),
    ],
)
def test_wrong_arguments(call):
    with pytest.raises(tfr.InvalidArgumentsError):
        call()


@pytest.mark.parametrize("crop", [CenterCrop, RandomCrop])
def test_a_crop_that_is_given_a_size_says_where_it_belongs(crop):
    with pytest.raises(tfr.InvalidArgumentsError, match=r"as in Image\(224, crop="):
        crop(224)
    with pytest.raises(tfr.InvalidArgumentsError, match=r"as in Image\(\(224, 160\), crop="):
        crop((224, 160))
    with pytest.raises(TypeError, match=r"it is an argument of Image"):
        crop(size=224)


def test_writing_a_picture_or_its_path_says_to_pass_bytes(tmp_path):
    for value, hint in [(PIL.Image.new("RGB", (2, 2)), "image.save"), (tmp_path / "a.jpg", "read_bytes")]:
        with pytest.raises(tfr.ExampleEncodeError, match=hint):
            tfr.encode_example({"image": value})


@pytest.mark.parametrize(
    "source",
    [
        "Image()",
        "Image((2, 3), crop=CenterCrop(0.875), channels='index', filter='nearest', key='k')",
        "VarLen(Image((4, 4), crop=RandomCrop(area=(0.5, 1.0), ratio=None), flip=True, group='g'))",
        "FeatureList(Image((4, 4), crop=RandomCrop(), dtype='uint16', antialias=False, nullable=True))",
    ],
)
def test_a_spec_is_a_value_that_prints_as_its_source(source):
    spec = eval(source, vars(tfr).copy())
    assert repr(spec) == source
    assert {pickle.loads(pickle.dumps(spec)), copy.deepcopy(spec)} == {spec}
