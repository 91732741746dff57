"""Prepared TFDS folders, written by TFDS itself and compared with what it reads."""

import functools
import io
import json
import pickle
import shutil

import cuts
import numpy as np
import pytest
from pictures import assert_equal, encoded, png_of, scene, values_of
from PIL import Image
from reference import python
from servers import WebServer
from shards import flat

import tfrecord_rs as tfr
from tfrecord_rs._features.stacking import keyed_columns
from tfrecord_rs.tfds import load

COUNT = 10


@pytest.fixture(scope="module")
def tfds(tf):
    import tensorflow_datasets

    # It would otherwise look for every dataset's description in a public bucket.
    tensorflow_datasets.core.utils.gcs_utils._is_gcs_disabled = True
    return tensorflow_datasets


def described(tfds):
    f = tfds.features
    return f.FeaturesDict(
        {
            "id": np.int64,
            "flag": np.bool_,
            "huge": np.uint64,
            "half": f.Tensor(shape=(2,), dtype=np.float16),
            "double": f.Scalar(np.float64),
            "text": f.Text(),
            "label": f.ClassLabel(names=["cat", "dog", "naïve eel"]),
            "a/b": {"grid": f.Tensor(shape=(2, 3), dtype=np.uint8), "kind": f.ClassLabel(names=["x", "y"])},
            "rows": f.Tensor(shape=(None, 2), dtype=np.int32),
            "columns": f.Tensor(shape=(2, None), dtype=np.float32),
            "raw": f.Tensor(shape=(None,), dtype=np.float64, encoding="bytes"),
            "zipped": f.Tensor(shape=(2, 2), dtype=np.bool_, encoding="zlib"),
            "open": f.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"),
            "maybe": f.Tensor(shape=(), dtype=np.int32, optional=True),
            "image": f.Image(),
            "mask": f.LabeledImage(labels=["sky", "sea"], shape=(4, 4, 1)),
            "deep": f.Image(shape=(3, 3, 1), dtype=np.uint16),
            "depth": f.Image(shape=(3, 3, 1), dtype=np.float32),
            "video": f.Video(shape=(None, 4, 4, 3)),
            "audio": f.Audio(),
            "pair": f.Translation(languages=["de", "en"]),
            "several": f.TranslationVariableLanguages(languages=["de", "en"]),
            "objects": f.Sequence({"box": f.BBoxFeature(), "label": f.ClassLabel(names=["p", "q"])}),
            "three": f.Sequence(np.int64, length=3),
            "nested": f.Sequence(f.Sequence(np.int32)),
            "deeper": f.Sequence(f.Sequence(f.Sequence(f.Text()))),
            "steps": f.Dataset(
                {
                    "reward": np.float32,
                    "seen": {"state": f.Tensor(shape=(2,), dtype=np.float64, encoding="bytes")},
                }
            ),
        }
    )


def example(tfds, n):
    rng, some = np.random.default_rng(n), n % 3

    def pixels(*shape, dtype=np.uint8):
        return rng.integers(np.iinfo(dtype).max, size=shape, dtype=dtype)

    return {
        "id": n,
        "flag": n % 2 == 0,
        "huge": np.uint64(2**64 - 1 - n),
        "half": np.float16([0.1, n]),
        "double": n / 4,
        "text": f"é{n}",
        "label": some,
        "a/b": {"grid": pixels(2, 3), "kind": n % 2},
        "rows": np.full((some, 2), -n, np.int32),
        "columns": rng.random((2, some + 1), np.float32),
        "raw": rng.random(some + 1),
        "zipped": rng.random((2, 2)) < 0.5,
        "open": pixels(some + 1, n + 1, dtype=np.int16),
        "maybe": n or None,
        "image": pixels(some + 1, n + 1, 3),
        "mask": pixels(4, 4, 1) % 2,
        "deep": pixels(3, 3, 1, dtype=np.uint16),
        "depth": rng.random((3, 3, 1), np.float32),
        "video": list(pixels(some + 1, 4, 4, 3)),
        "audio": np.arange(n + 1),
        "pair": {"de": "ja", "en": "yes"},
        "several": {"de": ["eins", "zwei"][: some + 1], "en": "one"},
        "objects": [{"box": tfds.features.BBox(0.0, 0.25, 0.5, 1.0), "label": 1}] * some,
        "three": [n, 0, -n],
        "nested": [[1, 2], [], [n]][: some + 1],
        "deeper": [[["a"], []], [["b", "c"]] * (some + 1)],
        "steps": [{"reward": step, "seen": {"state": rng.random(2)}} for step in range(some + 1)],
    }


def prepare(tfds, root, features, splits):
    folder = root / "toy" / "1.10.0"
    folder.mkdir(parents=True)
    identity = tfds.core.DatasetIdentity("toy", tfds.core.Version("1.10.0"), str(folder), "toy")
    info = tfds.core.DatasetInfo(builder=identity, features=features)
    writer = tfds.core.SequentialWriter(info, max_examples_per_shard=4)
    writer.initialize_splits(list(splits))
    writer.add_examples(splits)
    writer.close_all()
    return folder


@pytest.fixture(scope="module")
def prepared(tfds, tmp_path_factory):
    splits = {"train": [example(tfds, n) for n in range(COUNT)], "test": [example(tfds, 20)]}
    return prepare(tfds, tmp_path_factory.mktemp("tfds"), described(tfds), splits)


def theirs(tfds, folder, split, **options):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return tfds.builder_from_directory(folder).as_dataset(split=split, read_config=config, **options)


def assert_same(tf, ours, expected, path=""):
    if isinstance(expected, tf.data.Dataset):
        expected = next(iter(expected.batch(10**6)))
    if isinstance(expected, dict):
        assert ours.keys() == expected.keys()
        for key in expected:
            assert_same(tf, ours[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, tf.RaggedTensor):
        assert ours.tolist() == expected.to_list(), path
    elif expected.dtype == tf.string:
        assert np.array(ours, object).tolist() == np.array(expected.numpy(), object).tolist(), path
    elif ours is None:
        assert expected.numpy() == expected.dtype.min
    else:
        np.testing.assert_array_equal(ours, expected.numpy(), path, strict=True)


def test_every_kind_of_feature_has_the_values_that_tfds_gives(tf, tfds, prepared):
    dataset = load(prepared, "train", decode_images=True)
    for ours, expected in zip(dataset, theirs(tfds, prepared, "train"), strict=True):
        assert_same(tf, ours, expected)
    assert dataset.label_names == {
        "label": ["cat", "dog", "naïve eel"],
        "a/b/kind": ["x", "y"],
        "objects/label": ["p", "q"],
        "mask": ["sky", "sea"],
    }
    assert dataset[0]["maybe"] is None
    encoded = load(prepared, "train")[4]["image"]
    np.testing.assert_array_equal(Image.open(io.BytesIO(encoded)), dataset[4]["image"])


@pytest.mark.parametrize("decode_images", [False, True])
@pytest.mark.parametrize("offsets", [1, [-1, 0, 2]])
def test_every_kind_of_sequence_has_the_steps_of_its_records(prepared, decode_images, offsets):
    dataset = load(prepared, "train", decode_images=decode_images)
    whole = [dict(keyed_columns(cuts.plain(record))) for record in dataset]
    single = {"id", "flag", "huge", "double", "text", "label", "a/b/kind", "maybe", "pair/de", "pair/en"}
    for path in dataset.features:
        if path in single | {"image", "mask", "deep", "depth", "open"}:
            with pytest.raises(tfr.InvalidArgumentsError, match="has no steps"):
                dataset.steps({path: offsets})
            continue
        (keys,) = (keys for keys in whole[0] if "/".join(keys) == path)
        expected = list(cuts.plain_steps([{path: record[keys]} for record in whole], {path: offsets}))
        for sample in expected:
            sample |= functools.reduce(lambda value, key: {key: value}, reversed(keys), sample.pop(path))
        cuts.assert_reads_as(dataset.steps({path: offsets}), expected)


def test_a_path_stands_for_all_below_it_and_the_longest_wins(prepared):
    dataset = load(
        prepared, "train[1:3]", keys=["steps", "id", "video"], decode_images={"video": tfr.Image(2)}
    )
    assert dataset.features == {
        "id": ("int64", (), False),
        "steps/reward": ("float32", (None,), False),
        "steps/seen/state": ("float64", (None, 2), False),
        "video": ("uint8", (None, 4, 4, 3), True),
    }
    values = {"steps/return": tfr.Ragged([10, 11, 20, 21, 22], [0, 2, 5])}
    sample = dataset.steps({"steps/seen": None, "steps": [0, 1], "id": None, "video": 0}, values=values)[4]
    assert cuts.plain(sample) == {
        "id": 2,
        "steps": {"reward": [2, 2], "return": [22, 22], "seen": cuts.plain(dataset[1]["steps"]["seen"])},
        "video": dataset[1]["video"][2].tolist(),
        "_valid": {"steps": [True, False]},
    }
    with pytest.raises(tfr.InvalidArgumentsError, match="values cannot have 'steps'"):
        dataset.steps({"steps": 0}, values={"steps": values["steps/return"]})
    rows = load(prepared, "train[:3]", keys=["steps/reward"]).pack(4, fill={"steps/reward": -1})
    assert [cuts.plain(row["steps"]) for row in rows] == [
        {"reward": [0, 0, 1, 2]},
        {"reward": [0, 1, -1, -1]},
    ]


def plain(value, row=None):
    if isinstance(value, dict):
        return {key: plain(item, row) for key, item in value.items()}
    value = value if row is None else value[row]
    return None if value is np.ma.masked else value.tolist() if hasattr(value, "tolist") else value


@pytest.mark.parametrize("decode_images", [False, True])
def test_a_batch_holds_its_records(prepared, decode_images):
    dataset = pickle.loads(pickle.dumps(load(prepared, "train", decode_images=decode_images)))
    kinds = set()
    for picks in ([7, 0, 2], [1, 4], [5]):
        batch = dataset.get_batch(picks)
        assert [plain(batch, row) for row in range(len(picks))] == [
            plain(dataset[number]) for number in picks
        ]
        kinds.add(tuple(type(column) for column in batch.values()))
    assert len(kinds) == 1
    assert isinstance(batch["steps"]["seen"]["state"], tfr.Ragged)


SPLITS = (
    "train test all train+test test+train[:3]+train[2:5] train[3:] train[-3:] train[:-3] train[7:2]+test "
    "train[:1_0] train[5%:] train[15%:] train[25%:35%] train[2:50%] train[12.5%:-20%] train[-5%:] "
    "train[1shard] train[-1shard:] train[:2shard] train[1:3shard]"
)
BAD_SPLITS = "val train[3] train[] train[:11] train[-11:] train[:101%] train[3shard] train[1.5:] all[:1]"


@pytest.mark.parametrize("split", SPLITS.split())
def test_splits_pick_what_tfds_picks(tfds, prepared, split):
    decoders = tfds.decode.PartialDecoding({"id": True})
    expected = [int(record["id"]) for record in theirs(tfds, prepared, split, decoders=decoders)]
    assert [record["id"] for record in load(prepared, split, keys=["id"])] == expected


@pytest.mark.parametrize("split", [*BAD_SPLITS.split(), "", 0])
def test_bad_splits(prepared, split):
    with pytest.raises(tfr.InvalidArgumentsError):
        load(prepared, split)


def test_keys_and_a_folder_further_up(prepared, tmp_path):
    shutil.copytree(prepared, tmp_path / "plain/1.10.0")
    (tmp_path / "plain/1.9.0").mkdir()
    (tmp_path / ".config").mkdir()
    (tmp_path / ".config/metadata.json").write_text('{"default_config_name": "plain"}')
    record = load(tmp_path, "test", keys=["steps/reward", "pair"], transform=plain)[0]
    assert record == {"steps": {"reward": [0, 1, 2]}, "pair": {"de": b"ja", "en": b"yes"}}
    assert len(load(tmp_path, "train[5:5]")) == 0
    with pytest.raises(tfr.InvalidArgumentsError, match="no feature 'step'"):
        load(prepared, "test", keys=["step"])
    with pytest.raises(FileNotFoundError, match=r"dataset_info\.json"):
        load(tmp_path / ".config", "test")


def test_only_the_shards_that_are_read_are_indexed(prepared, cache):
    dataset = load(prepared, "train", keys=["id"])
    assert len(dataset) == COUNT
    for shuffle in ("blocks", False):
        loaders = [
            tfr.Loader(dataset, batch_size=2, shuffle=shuffle, rank=rank, world_size=2) for rank in (0, 1)
        ]
        assert sorted(flat(batch["id"] for batch in flat(loaders))) == list(range(COUNT))
    assert not cache.exists()
    assert dataset[5] == {"id": 5}
    assert len(list(cache.rglob("*.tfrindex"))) == 1
    assert sorted(flat(batch["id"] for batch in tfr.Loader(dataset, batch_size=3))) == list(range(COUNT))


def test_a_remote_folder_streams_with_no_index(prepared, cache):
    with WebServer() as server:
        server.files = {f"toy/{path.name}": path.read_bytes() for path in prepared.iterdir()}
        dataset = load(f"{server.url}/toy", "train[1:]", keys=["id", "label"])
        assert sorted(flat(batch["id"] for batch in tfr.Loader(dataset, batch_size=4))) == list(
            range(1, COUNT)
        )
    assert dataset.label_names["label"][0] == "cat"
    assert not cache.exists()


def edited(prepared, tmp_path, name, edit):
    folder = shutil.copytree(prepared, tmp_path / "copy")
    content = json.loads((folder / name).read_text())
    (folder / name).write_text(json.dumps(edit(content) or content))
    return folder


@pytest.mark.parametrize("lengths", [[3, 4, 2], [5, 4, 2]])
def test_wrong_shard_lengths_are_noticed(prepared, tmp_path, lengths):
    def edit(info):
        next(split for split in info["splits"] if split["name"] == "train")["shardLengths"] = lengths

    dataset = load(edited(prepared, tmp_path, "dataset_info.json", edit), "train", keys=["id"])
    for read in (lambda: list(dataset), lambda: dataset[0]):
        with pytest.raises(tfr.InvalidIndex, match=f"the {lengths[0]} .*listed"):
            read()


def legacy(name, content):
    return {"type": f"tensorflow_datasets.core.features.module.{name}", "content": content}


def test_the_older_forms_of_features_json(prepared, tmp_path):
    grid = legacy("Tensor", {"shape": [2, 3], "dtype": "uint8"})
    tensor = {"shape": {"dimensions": ["-1", "2"]}, "dtype": "int32"}
    children = {
        "a/b": legacy("FeaturesDict", {"grid": grid, "kind": legacy("ClassLabel", {"num_classes": 2})}),
        "raw": legacy("Tensor", {"shape": [None], "dtype": "float64", "encoding": "bytes"}),
        "three": legacy(
            "Sequence", {"feature": legacy("Scalar", {"shape": [], "dtype": "int64"}), "length": 3}
        ),
        "image": legacy("Image", {"shape": [None, None, 3], "dtype": "uint8", "encoding_format": None}),
        "video": legacy("Video", {"shape": [None, 4, 4, 3], "encoding_format": "png"}),
        "several": legacy("TranslationVariableLanguages", {"languages": ["de", "en"]}),
        "text": legacy("Text", {}),
        "rows": legacy("Mine", json.dumps(tensor)) | {"proto_cls": "tensorflow_datasets.TensorFeature"},
        "pair": legacy("Translation", {"languages": ["de", "en"]})
        | {"proto_cls": "tensorflow_datasets.TranslationFeature"},
    }
    folder = edited(prepared, tmp_path, "features.json", lambda _: legacy("FeaturesDict", children))
    expected = load(prepared, "train", keys=children, decode_images=True)
    assert list(map(plain, load(folder, "train", decode_images=True))) == list(map(plain, expected))


def test_a_class_of_the_datasets_own_comes_as_it_is_stored(prepared, tmp_path):
    def edit(root):
        for key in ("pair", "rows"):
            root["featuresDict"]["features"][key] = {
                "pythonClassName": "my.Own",
                "jsonFeature": {"json": "{}"},
            }

    record = load(edited(prepared, tmp_path, "features.json", edit), "train", keys=["pair", "rows"])[1]
    assert plain(record) == {"pair": {"de": [b"ja"], "en": [b"yes"]}, "rows": [-1, -1]}


def test_sixteen_bits_are_scaled_down_to_eight(prepared, tmp_path):
    def edit(root):
        root["featuresDict"]["features"]["deep"]["image"]["dtype"] = "uint8"

    folders = prepared, edited(prepared, tmp_path, "features.json", edit)
    wide, narrow = (load(folder, "test", decode_images=True)[0]["deep"] for folder in folders)
    assert (narrow == wide >> 8).all()


def test_values_that_contradict_features_json(prepared, tmp_path):
    def edit(root):
        features = root["featuresDict"]["features"]
        features["raw"]["tensor"]["encoding"] = "zlib"
        features["text"] = features["mask"] = features["deep"]

    folder = edited(prepared, tmp_path, "features.json", edit)
    for key in ("raw", "text", "mask"):
        for picks in (5, [5, 9]):
            with pytest.raises(tfr.ConversionError, match=f'00001: record 1 .*feature "{key}"') as caught:
                load(folder, "train", keys=[key], decode_images=True)[picks]
            assert (caught.value.path[-5:], caught.value.record) == ("00001", 1)


def test_pngs_of_every_depth_are_as_tfds_gives_them(tf, tfds, tmp_path):
    files = {
        "one_bit": (png_of(values_of((5, 9), 1, 1), 1), np.uint8, [None, 1, 3]),
        "one_bit_wide": (png_of(values_of((5, 9), 1, 1), 1), np.uint16, [1]),
        "deep_colour": (png_of(values_of((5, 9), 3, 16), 16), np.uint16, [None, 3, 4]),
        "deep_alpha": (png_of(values_of((5, 9), 4, 16), 16), np.uint16, [None, 3, 4]),
        "deep_narrowed": (png_of(values_of((5, 9), 3, 16), 16), np.uint8, [3]),
        "grey_alpha": (png_of(values_of((5, 9), 2, 8), 8), np.uint8, [None]),
        "colour_key": (png_of(values_of((5, 9), 3, 1), 8, transparent=(1, 1, 1)), np.uint8, [None, 3]),
        "palette": (png_of(values_of((5, 9), 1, 1), 1, palette=[(1, 2, 3), (4, 5, 6)]), np.uint8, [None, 3]),
    }
    cases = {
        f"{name}_{count}": (tfds.features.Image(shape=(None, None, count), dtype=dtype), io.BytesIO(data))
        for name, (data, dtype, counts) in files.items()
        for count in counts
    }
    features, record = ({key: case[part] for key, case in cases.items()} for part in (0, 1))
    folder = prepare(tfds, tmp_path, tfds.features.FeaturesDict(features), {"train": [record]})
    assert_same(tf, load(folder, "train", decode_images=True)[0], next(iter(theirs(tfds, folder, "train"))))


def test_pillow_is_needed_only_for_other_formats(tfds, tmp_path):
    files = [encoded(scene(4, 5), kind) for kind in ("PNG", "BMP", "GIF")]
    features = tfds.features.FeaturesDict({"image": tfds.features.Image()})
    folder = prepare(tfds, tmp_path, features, {"train": [{"image": io.BytesIO(data)} for data in files]})
    for record, data in zip(load(folder, "train", decode_images=True), files, strict=True):
        assert_equal(record["image"], np.array(Image.open(io.BytesIO(data)).convert("RGB")))
    code = """
        sys.modules["PIL"] = None
        from tfrecord_rs import tfds
        dataset = tfds.load(sys.argv[1], "train", decode_images=True)
        print(dataset[0]["image"].shape)
        dataset[1]"""
    done = python(code, folder, check=False)
    assert done.stdout == "(4, 5, 3)\n"
    assert done.stderr.endswith("GIF and BMP pictures need Pillow: install tfrecord_rs[images]\n")


@pytest.mark.parametrize("spec", [tfr.Image(), tfr.Image((2, 3), group="all")], ids=["own", "sized"])
def test_a_spec_for_each_path(tfds, tmp_path, spec):
    f, frames = tfds.features, [scene(4, 6, seed=seed) for seed in range(3)]
    features = {
        "one": f.Image(),
        "left": f.Image(),
        "steps": f.Dataset({"camera": f.Image()}),
        "pair": f.Sequence(f.Image(), length=2),
        "clips": f.Sequence(f.Sequence(f.Image())),
    }
    record = {"one": frames[0], "left": frames[0], "steps": [{"camera": frame} for frame in frames]}
    record |= {"pair": frames[1:], "clips": [frames[:1], frames[1:]]}
    folder = prepare(tfds, tmp_path, f.FeaturesDict(features), {"train": [record] * 2})
    dataset = load(
        folder, "train", decode_images=dict.fromkeys(["one", "steps/camera", "pair", "clips"], spec)
    )
    first, *rest = (tfr.decode_image(encoded(frame), spec).tolist() for frame in frames)
    expected = {"one": first, "steps": {"camera": [first, *rest]}, "pair": rest, "clips": [[first], rest]}
    expected |= {"left": load(folder, "train")[0]["left"]} | (
        {"_crop": {"all": [0, 0, 1, 1, 0]}} if spec.group else {}
    )
    for found in (dataset[1], plain(dataset.get_batch([0, 1]), 1)):
        assert as_nested_lists(plain(found)) == expected


def as_nested_lists(value):
    """`tolist` leaves the arrays in an object array as they are."""
    if isinstance(value, dict):
        return {key: as_nested_lists(item) for key, item in value.items()}
    return list(map(as_nested_lists, value)) if isinstance(value, list | np.ndarray) else value


def test_other_values_of_decode_images(prepared):
    with pytest.warns(tfr.TFRecordWarning, match="counts as True"):
        assert load(prepared, "test", decode_images=["image"])[0]["mask"].shape == (4, 4, 1)
    assert load(prepared, "test", keys=["id"], decode_images={"image": tfr.Image()})[0] == {"id": 20}
    for wrong in (
        {"imag": tfr.Image()},
        {"text": tfr.Image()},
        {"image": 224},
        {"depth": tfr.Image()},
        tfr.Image(),
        {"image": tfr.Image(key="mask")},
    ):
        with pytest.raises(tfr.InvalidArgumentsError):
            load(prepared, "test", decode_images=wrong)
    flipped = load(prepared, "train", decode_images={"video": tfr.Image(2, flip=True)})
    assert next(iter(tfr.Loader(flipped, batch_size=COUNT)))["video"].values.shape == (19, 2, 2, 3)
    with pytest.raises(tfr.InvalidArgumentsError, match="has an epoch"):
        flipped[0]


def test_descriptions_as_people_save_them_and_broken_ones(prepared, tmp_path):
    folder = shutil.copytree(prepared, tmp_path / "copy")
    for name in ("features.json", "dataset_info.json", "label.labels.txt"):
        text = (folder / name).read_text()
        (folder / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").encode())
    assert load(folder, "train").label_names["label"] == ["cat", "dog", "naïve eel"]
    for name in ("features.json", "dataset_info.json"):
        for text in ("", "[]", '{"splits": [3], "featuresDict": {"features": {"x": {"tensor": {}}}}}'):
            (folder / name).write_text(text)
            with pytest.raises(tfr.CorruptData, match=name):
                load(folder, "train")
    (folder / "dataset_info.json").write_text('{"fileFormat": "array_record"}')
    with pytest.raises(tfr.InvalidArgumentsError, match="array_record"):
        load(folder, "train")


def test_the_rlds_episodes_of_the_corpus(tf, tfds, corpus):
    folder = corpus / "tfds-rlds-bridge"
    cameras = {f"image_{number}": tfds.decode.SkipDecoding() for number in range(4)}
    expected = theirs(tfds, folder, "train+val[-2:]", decoders={"steps": {"observation": cameras}})
    for ours, episode in zip(load(folder, "train+val[-2:]"), expected, strict=True):
        assert_same(tf, ours, episode)
    frames = load(folder, "val", decode_images=True)[0]["steps"]["observation"]["image_0"]
    steps = next(iter(theirs(tfds, folder, "val")))["steps"]
    # JPEG leaves decoders some freedom, and TensorFlow takes the fast way.
    difference = frames.astype(int) - [step["observation"]["image_0"].numpy() for step in steps]
    assert np.abs(difference).mean() < 2


def test_no_framework_is_imported(prepared):
    code = "import tfrecord_rs.tfds as t; t.load(sys.argv[1], 'train')[0]; print(*sys.modules)"
    assert not {"tensorflow", "torch", "PIL", "google"} & set(python(code, prepared).stdout.split())
