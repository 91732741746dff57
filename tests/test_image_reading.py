"""Pictures in every reader and loader, and the random draws for them."""

import itertools
import pickle

import needs
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import assert_equal, by_pillow, encoded, ruler, scene, write_examples
from reference import python
from shards import ID, flat

import tfrecord_rs as tfr
from tfrecord_rs import CenterCrop, FeatureList, Image, RandomCrop, VarLen, decode_image
from tfrecord_rs.polars import scan_tfrecords

FILES = [encoded(scene(20 + n, 40 - n, seed=n), ["JPEG", "PNG", "WEBP"][n % 3]) for n in range(12)]
SIZED = Image((6, 8), crop=CenterCrop(0.9))
RANDOM = Image(6, crop=RandomCrop(), flip=True)


@pytest.fixture(params=["none", "gzip"])
def path(tmp_path, request):
    return write_examples(tmp_path / "f", ({"image": data} for data in FILES), compression=request.param)


def column(batches):
    return flat(batch["image"] for batch in batches)


READERS = {
    "read_examples": lambda *source: [record["image"] for record in tfr.read_examples(*source)],
    "read_batches": lambda *source: column(tfr.read_batches(*source, batch_size=5)),
    "one thread": lambda *source: column(tfr.read_batches(*source, threads=1)),
    "parse_example": lambda path, specs: [
        tfr.parse_example(r, specs)["image"] for r in tfr.read_records(path)
    ],
    "parse_batch": lambda path, specs: column([tfr.parse_batch(tfr.read_records(path), specs)]),
    "getitem": lambda *source: [tfr.Dataset(*source)[n]["image"] for n in range(len(FILES))],
    "getitems": lambda *source: [
        row["image"] for row in tfr.Dataset(*source).__getitems__(range(len(FILES)))
    ],
    "iter": lambda *source: [row["image"] for row in pickle.loads(pickle.dumps(tfr.Dataset(*source)))],
    "get_batch": lambda *source: column([tfr.Dataset(*source).get_batch(slice(None))]),
    "Loader": lambda *source: column(tfr.Loader(*source, batch_size=5, shuffle=False, threads=4)),
    "transform": lambda *source: column(tfr.Loader(*source, batch_size=12, shuffle=False, transform=dict)),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("spec", [Image(), SIZED], ids=["own", "sized"])
def test_every_reader_gives_what_decode_image_gives(path, reader, spec):
    for found, data in zip(READERS[reader](path, {"image": spec}), FILES, strict=True):
        assert_equal(found, decode_image(data, spec))
        assert found.flags.writeable


def test_the_kind_of_column_follows_from_the_spec(path):
    dataset = tfr.Dataset(path, {"image": Image(), "small": Image((6, 8), channels=1, key="image")})
    for picks in ([], [3], [3, 3], [1, 2]):
        batch = dataset.get_batch(picks)
        assert (batch["image"].shape, batch["image"].dtype) == ((len(picks),), object)
        assert (batch["small"].shape, batch["small"].dtype) == ((len(picks), 6, 8, 1), np.uint8)


def test_arrow_has_nested_lists_or_the_data_and_its_shape(path):
    features = {"image": SIZED, "own": Image(key="image", group="g")}
    table = pa.table(tfr.read_arrow(path, features))
    table.validate(full=True)
    assert table["image"].to_pylist() == [decode_image(data, SIZED).tolist() for data in FILES]
    for cell, data in zip(table["own"].to_pylist(), FILES, strict=True):
        assert np.reshape(cell["data"], cell["shape"]).tolist() == by_pillow(data).tolist()
    assert scan_tfrecords(path, features).collect().equals(pl.from_arrow(table))


@pytest.mark.parametrize("image", [Image(), SIZED], ids=["own", "sized"])
@pytest.mark.parametrize("kind", [VarLen, FeatureList])
def test_lists_of_pictures(tmp_path, kind, image):
    clips, features = [FILES[:3], [], FILES[3:]], {"clip": kind(image)}
    with tfr.RecordWriter(tmp_path / "f", features=features) as writer:
        for clip in clips:
            writer.write_example({"clip": clip})
    expected = [[decode_image(data, image).tolist() for data in clip] for clip in clips]
    dataset = tfr.Dataset(tmp_path / "f", features)
    batch = next(tfr.read_batches(tmp_path / "f", features))["clip"]
    assert (type(batch), batch.lengths.tolist()) == (tfr.Ragged, [3, 0, 9])
    for rows in (batch, [row["clip"] for row in dataset], [dataset[n]["clip"] for n in range(3)]):
        assert [[frame.tolist() for frame in row] for row in rows] == expected
    assert dataset[1]["clip"].shape == ((0, 6, 8, 3) if image.size else (0,))
    table = pa.table(tfr.read_arrow(tmp_path / "f", features))
    table.validate(full=True)
    assert list(map(len, table["clip"].to_pylist())) == [3, 0, 9]


def test_absent_and_empty_pictures_are_masked_zeros(tmp_path):
    path = write_examples(tmp_path / "f", [{"image": FILES[1]}, {}, {"image": b""}] * 20)
    features = {"image": Image(4, nullable=True), "own": Image(nullable=True, key="image")}
    # Later batches get the arrays of earlier ones, in which other rows had pixels.
    for batch in tfr.Loader(path, features | ID, batch_size=4):
        is_null = (batch["id"] % 3 > 0).tolist()
        assert (
            batch["image"].mask.all((1, 2, 3)).tolist()
            == batch["image"].mask.any((1, 2, 3)).tolist()
            == is_null
        )
        assert not batch["image"].data[is_null].any()
        assert [own is None for own in batch["own"]] == is_null
    assert [record["image"].mask.all() for record in tfr.read_examples(path, features)][:3] == [
        False,
        True,
        True,
    ]
    table = pa.table(tfr.read_arrow(path, features))
    assert (table["image"].null_count, table["own"].null_count) == (40, 40)
    with pytest.raises(tfr.ConversionError, match=r'record 1 .*feature "image"'):
        list(tfr.read_batches(path, {"image": Image(4)}))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "bad", [b"", b"text", FILES[0][:700], FILES[1][:700]], ids=["empty", "foreign", "JPEG", "PNG"]
)
@pytest.mark.parametrize("spec", [Image(), SIZED], ids=["own", "sized"])
def test_a_bad_picture_is_placed(tmp_path, reader, bad, spec):
    path = write_examples(tmp_path / "f", ({"image": data} for data in [*FILES[:7], bad, *FILES[7:11]]))
    with pytest.raises(tfr.ConversionError) as caught:
        READERS[reader](path, {"image": spec})
    assert caught.value.feature == "image"
    if not reader.startswith("parse"):
        assert (caught.value.path, caught.value.record) == (path, 7)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("spec", [Image(), Image(200)], ids=["own", "sized"])
def test_reading_goes_on_after_each_bad_picture(tmp_path, threads, spec):
    """Damage in the pixels is found by another thread, and later, than damage in a header."""
    hollow, bad = FILES[0][:-200] + b"\xff\xd9", [0, 13, 14, 30, 59]
    files = [[b"?", hollow][n % 2] if n in bad else FILES[n % 12] for n in range(60)]
    path = write_examples(tmp_path / "f", ({"image": data} for data in files))
    reader, seen = tfr.read_batches(path, {"image": spec} | ID, batch_size=16, threads=threads), []
    while len(seen) < len(files):
        try:
            batch = next(reader)
        except tfr.ConversionError as error:
            seen.append(~error.record)
            continue
        seen += batch["id"].tolist()
        for number, pixels in zip(batch["id"], batch["image"], strict=True):
            assert_equal(pixels, decode_image(files[number], spec))
    assert seen == [~n if n in bad else n for n in range(60)]


@pytest.mark.parametrize("reader", sorted(READERS.keys() - {"Loader", "transform"}))
def test_a_random_spec_needs_a_loader(path, reader):
    with pytest.raises(tfr.InvalidArgumentsError, match=r'"image" has a random .* has an epoch.*; .* Loader'):
        READERS[reader](path, {"image": RANDOM})


@pytest.mark.parametrize("bad", [b"?", FILES[0][:-200] + b"\xff\xd9"], ids=["header", "pixels"])
def test_a_bad_frame_is_counted_within_its_record(bad):
    records = [tfr.encode_example({"clip": clip}) for clip in (FILES[:2], [*FILES[:3], bad, FILES[0]])]
    with pytest.raises(tfr.ConversionError, match=r'record 1: feature "clip": frame 3: '):
        tfr.parse_batch(records, {"clip": VarLen(Image())})


def test_iterating_gives_every_record_before_a_bad_picture(tmp_path):
    path, seen = write_examples(tmp_path / "f", ({"image": data} for data in [*FILES[:7], b"?"])), []
    with pytest.raises(tfr.ConversionError, match="record 7"):
        seen.extend(record["id"] for record in tfr.Dataset(path, {"image": SIZED} | ID))
    assert seen == list(range(7))


def test_advice_suits_a_picture():
    with pytest.raises(tfr.ConversionError, match=r"there are 2; use VarLen\(Image"):
        tfr.parse_example(tfr.encode_example({"a": FILES[:2]}), {"a": Image()})
    with pytest.raises(tfr.ConversionError, match="no such key; give its spec nullable=True"):
        tfr.parse_example(b"", {"a": Image()})
    with pytest.raises(tfr.ExampleEncodeError, match="encode pixels before you write them"):
        tfr.encode_example({"a": scene(2, 2)}, {"a": Image()})


@needs.linux
@pytest.mark.parametrize("parse", ["tfr.parse_example(record, specs)", "tfr.parse_batch([record], specs)"])
def test_a_signal_stops_a_long_parse(tmp_path, parse):
    """If the parse went on to its last frame, that would raise first."""
    (tmp_path / "f").write_bytes(encoded(np.zeros((2000, 2000, 3), np.uint8)))
    code = f"""
        import signal
        record = tfr.encode_example({{"clip": [open(sys.argv[1], "rb").read()] * 5000 + [b"?"]}})
        specs = {{"clip": tfr.VarLen(tfr.Image(8))}}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        {parse}"""
    errors = python(code, tmp_path / "f", check=False).stderr
    assert (errors.endswith("KeyboardInterrupt\n"), "ConversionError" in errors) == (True, False)


def test_a_group_shares_its_box_and_tells_it(tmp_path):
    mask = encoded(np.arange(100, dtype=np.uint8)[None].repeat(60, 0))
    example = {"image": ruler(120, 200), "mask": mask, "clip": [ruler(120, 200)] * 2}
    path = write_examples(tmp_path / "f", [example] * 50)
    framing = {"crop": RandomCrop(), "flip": True, "filter": "nearest"}
    features = {
        "image": Image(200, group="g", **framing),
        "mask": Image(200, channels="index", group="g", **framing),
        "other": Image(200, key="image", **framing),
        "clip": VarLen(Image(200, **framing)),
    }
    (batch,) = tfr.Loader(path, features, batch_size=50)
    assert (list(batch["_crop"]), batch["_crop"]["g"].dtype) == (["g"], np.float32)
    for image, mask, (top, left, height, width, flipped) in zip(
        batch["image"], batch["mask"], batch["_crop"]["g"], strict=True
    ):
        corners = (image[:, ::-1] if flipped else image)[[0, -1], [0, -1], :2].astype(int)
        np.testing.assert_allclose(
            (corners + np.c_[0:2]) / (120, 200), [[top, left], [top + height, left + width]], 1e-5
        )
        assert np.abs(mask[..., 0].astype(int) - image[..., 1] // 2).max() <= 1
    assert set(batch["_crop"]["g"][:, 4]) == {0, 1}
    assert (batch["image"] != batch["other"]).any((1, 2, 3)).all()
    assert all((first == second).all() for first, second in batch["clip"])
    record = tfr.Dataset(path, {"image": Image(9, crop=CenterCrop(0.5), group="g")})[0]
    np.testing.assert_allclose(record["_crop"]["g"], [0.25, 0.35, 0.5, 0.3, 0])


def test_groups_that_cannot_be(path):
    with pytest.raises(tfr.InvalidArgumentsError, match="'a' and 'b' are in the group 'g', but differ"):
        tfr.Dataset(path, {"a": Image(4, flip=True, group="g"), "b": Image(4, group="g")})
    centred = {"crop": CenterCrop(), "group": "g"}
    with pytest.raises(tfr.InvalidArgumentsError, match="sizes of one shape"):
        tfr.Dataset(path, {"a": Image(4, **centred), "b": Image((4, 8), **centred)})
    with pytest.raises(tfr.InvalidArgumentsError, match="'_crop' is taken"):
        tfr.Dataset(path, {"a": Image(4, group="g"), "_crop": tfr.Fixed("int64")})


@pytest.fixture(scope="module")
def rulers(tmp_path_factory):
    """The same records in plain and in compressed shards."""
    folder, examples = tmp_path_factory.mktemp("rulers"), [{"image": ruler(250, 250)}] * 9
    return {
        codec: [write_examples(folder / f"{codec}{n}", examples, compression=codec) for n in range(3)]
        for codec in ("none", "gzip")
    }


def drawing(paths, picks, parallel=False):
    def draw(sample, rng):
        return {"drawn": sample["image"].tobytes() + rng.bytes(8)}

    return tfr.Dataset(paths, {"image": RANDOM}).select(picks).map(draw, with_rng=True, parallel=parallel)


def draws(batches):
    return flat(batch["drawn"][batch.get("_mask", slice(None))] for batch in batches)


@settings(max_examples=60)
@given(
    st.lists(st.integers(0, 26), min_size=1, max_size=40), st.integers(0, 2**64), st.integers(0, 3), st.data()
)
def test_draws_depend_only_on_seed_epoch_and_sample(rulers, picks, seed, epoch, data):
    def loader(**options):
        made = tfr.Loader(dataset, seed=seed, **options)
        made.set_epoch(epoch)
        return made

    dataset = drawing(rulers["none"], picks)
    plain = loader(batch_size=1, shuffle=False, threads=1)
    expected, later = draws(plain), draws(plain)
    for part in (slice(-8), slice(-8, None)):
        assert len({drawn[part] for drawn in expected + later}) == 2 * len(picks)

    dataset = drawing(rulers[data.draw(st.sampled_from(list(rulers)))], picks, data.draw(st.booleans()))
    order = {"shuffle": data.draw(st.sampled_from([False, "full", "blocks"])), "shuffle_bytes": 5000}
    found, state = [], None
    for steps in (data.draw(st.integers(0, 3)), None):
        ranks, size, threads = (data.draw(st.integers(1, 5)) for _ in range(3))
        for rank in range(ranks):
            one = loader(
                batch_size=size, rank=rank, world_size=ranks, threads=threads, pad_remainder=True, **order
            )
            if state:
                one.load_state_dict(state)
            found += draws(itertools.islice(one, steps and min(steps, len(one))))
        state = one.state_dict()
    assert sorted(found) == sorted(expected)


def test_another_seed_gives_other_draws(rulers):
    dataset = drawing(rulers["none"], [0])
    first, second = (draws(tfr.Loader(dataset, batch_size=1, seed=seed))[0] for seed in (0, 1))
    assert first[:-8] != second[:-8]
    assert first[-8:] != second[-8:]


@pytest.mark.parametrize("shuffle", [False, "full", "blocks"])
def test_draws_are_the_same_with_any_workers(torch, rulers, shuffle):
    from tfrecord_rs.torch import BatchDataset

    dataset = drawing(rulers["gzip"], slice(None, None, -1), parallel=True)
    expected = sorted(draws(tfr.Loader(dataset, batch_size=4)))
    for workers in (0, 2):
        batches = BatchDataset(dataset, batch_size=5, shuffle=shuffle)
        loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=workers)
        assert sorted(flat(batch["drawn"] for batch in loader)) == expected


@needs.linux
@pytest.mark.parametrize(
    "read",
    [
        "tfr.read_examples(path, features, threads=8)",
        "tfr.read_batches(path, features, batch_size=4, threads=8)",
        "tfr.read_arrow(path, features, threads=8)",
        "tfr.Loader(path, features, batch_size=4, threads=8)",
        "iter(tfr.Dataset(path, features, threads=8))",
    ],
)
@pytest.mark.parametrize("spec", ["Image()", "Image(1000, filter='nearest')"])
def test_the_memory_budget_counts_decoded_bytes(tmp_path, read, spec):
    """A file of 1 MB decodes to 900 MB, and a slow caller lets the threads run as far ahead as they may."""
    path = write_examples(tmp_path / "f", [{"image": encoded(np.zeros((1000, 1000, 3), np.uint8))}] * 300)
    code = f"""
        import re, time
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
        path, features, before = sys.argv[1], {{"image": tfr.{spec}}}, peak()
        for number, _ in enumerate({read}):
            time.sleep(0.3 * (number == 1))
        print(peak() - before)"""
    assert int(python(code, path).stdout) < 300
