import datetime
import json
import os

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from oracles import example, floats, ints, strings
from reference import flip, frame, put
from sessions import load, save, spark_session
from shards import flat, write_ids

import tfrecord_rs as tfr
from tfrecord_rs.spark._commit import Job

HADOOP = "org.apache.hadoop.io.compress."


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_session("local[2]", tmp_path_factory.mktemp("warehouse")) as session:
        yield session


def rows(table):
    return table.toArrow().to_pylist()


def ids(table):
    return table.toArrow()["id"].to_pylist()


def ids_by_partition(table):
    found = table.selectExpr("id", "spark_partition_id() as part").toArrow()
    return found.group_by("part", use_threads=False).aggregate([("id", "list")])["id_list"].to_pylist()


@pytest.mark.parametrize(
    "name",
    [
        "deepctr-criteo/criteo_sample.te.tfrecords",
        "scio/part-00000-of-00003.tfrecords",
        "tfx/data_tfrecord_eval.gz",
        "torchdata/sequence_example.tfrecord",
    ],
)
def test_corpus_files_read_as_protobuf_reads_them(spark, corpus, tf, name):
    def values(feature):
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    found = rows(load(spark, corpus / name))
    records = tf.data.TFRecordDataset(str(corpus / name), "GZIP" if name.endswith(".gz") else "")
    for row, record in zip(found, records.as_numpy_iterator(), strict=True):
        message = tf.train.SequenceExample.FromString(record)
        wanted = {key: values(feature) for key, feature in message.context.feature.items()}
        for key, steps in message.feature_lists.feature_list.items():
            wanted[key] = list(map(values, steps.feature))
        lists = {key: value if isinstance(value, list | None) else [value] for key, value in row.items()}
        assert {key: value for key, value in lists.items() if value} == {k: v for k, v in wanted.items() if v}


def test_inferred_types(spark, tmp_path):
    context = {"one": floats(1), "pair": ints(1, 2), "text": strings(b"a")}
    path = put(tmp_path / "f", [example(context, {"one": [ints(7)]}), example({"pair": ints()})])
    table = load(spark, path)
    assert table.dtypes == [
        ("feature_lists/one", "array<array<bigint>>"),
        ("one", "float"),
        ("pair", "array<bigint>"),
        ("text", "binary"),
    ]
    assert [list(row.values()) for row in rows(table)] == [[[[7]], 1.0, [1, 2], b"a"], [[], None, [], None]]


def test_every_type_there_and_back_and_in_tensorflow(spark, tmp_path, tf):
    schema = (
        "id int, b boolean, y byte, h short, l long, f float, d double, s string, x binary, t timestamp, "
        "n timestamp_ntz, a array<double>, w array<string>, q array<array<int>>"
    )
    time = datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
    full = (0, True, -128, 300, -(2**63), 0.5, 0.25, "é", b"\0\0", time, time, [1.5], ["a", ""], [[1, 2], []])
    table = spark.createDataFrame([full, (1, *[None] * 10, [], None, [])], schema).coalesce(1)
    save(table, tmp_path, recordType="SequenceExample")
    assert rows(load(spark, tmp_path, schema)) == rows(table)
    first, second = tf.data.TFRecordDataset(tfr.list_files(tmp_path)).as_numpy_iterator()
    message = tf.train.SequenceExample.FromString(first)
    assert message.context.feature["l"].int64_list.value == [-(2**63)]
    assert message.context.feature["w"].bytes_list.value == [b"a", b""]
    assert [step.int64_list.value for step in message.feature_lists.feature_list["q"].feature] == [[1, 2], []]
    assert set(tf.train.SequenceExample.FromString(second).context.feature) == {"id", "a"}


def test_structs_become_keys_with_slashes(spark, tmp_path):
    save(spark.sql("select named_struct('width', 3) as image"), tmp_path)
    assert rows(load(spark, tmp_path)) == [{"image/width": 3}]


def test_raw_records(spark, tmp_path):
    records = [b"", b"\xff not an Example", bytes(5 << 20), b"last"]
    table = load(spark, put(tmp_path / "f", records[:2]), recordType="ByteArray")
    assert rows(table) == [{"byteArray": record} for record in records[:2]]
    with pytest.raises(Exception, match=r"(?s)not an Example.*ByteArray"):
        load(spark, tmp_path / "f")
    with tfr.RecordWriter(tmp_path / "indexed", index=True) as writer:
        writer.write_many(records)
    table = load(spark, tmp_path / "indexed", "data binary", recordType="bytearray", maxPartitionBytes="3m")
    save(table, tmp_path / "out", recordType="ByteArray")
    assert (len(tfr.list_files(tmp_path / "out")), list(tfr.read_records(tmp_path / "out"))) == (2, records)
    with pytest.raises(Exception, match="has a null"):
        save(spark.sql("select cast(null as binary) as x"), tmp_path / "out", recordType="ByteArray")


def test_small_shards_are_packed_in_order(spark, tmp_path):
    write_ids(tmp_path, [0, *[10] * 39], ["none", "gzip", "zstd"])
    parts = ids_by_partition(load(spark, tmp_path))
    assert (len(parts), flat(parts)) == (2, list(range(390)))


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_large_shard_is_split_once_it_has_an_index(spark, tmp_path, codec):
    paths = write_ids(tmp_path, [5, 20_000, 5], codec, pad=400)
    size = {"maxPartitionBytes": os.path.getsize(paths[1]) // 4 + 1}
    assert list(map(len, ids_by_partition(load(spark, tmp_path, **size)))) == [5, 20_000, 5]
    tfr.build_index(paths, tmp_path / "_indexes")
    parts = ids_by_partition(load(spark, tmp_path, index=tmp_path / "_indexes", **size))
    assert [(part[0], len(part)) for part in parts] == [
        (0, 5),
        *((5 + n * 5000, 5000) for n in range(4)),
        (20_005, 5),
    ]
    assert flat(parts) == list(range(20_010))


def test_a_stale_index_is_not_used(spark, tmp_path):
    write_ids(tmp_path, [1000], index=True)
    write_ids(tmp_path, [1500])
    assert ids(load(spark, tmp_path, maxPartitionBytes=5000)) == list(range(1500))


def test_damage_fails_the_job_or_is_skipped(spark, tmp_path):
    (path,) = write_ids(tmp_path, [100], index=True)
    place = tfr.Dataset(path).locate(50)
    stamp = os.stat(path).st_mtime_ns
    with open(path, "r+b") as file:
        data = flip(file.read(), place.offset + 14)
        file.seek(0)
        file.write(data)
    os.utime(path, ns=(stamp, stamp))
    message = f"ChecksumMismatch: {path}: record 50 at offset {place.offset}"
    with pytest.raises(Exception, match=message):
        load(spark, path)
    with pytest.raises(Exception, match=message):
        load(spark, path, "id long").count()
    assert ids(load(spark, path, onError="skip", maxPartitionBytes=500)) == [*range(50), *range(51, 100)]


def test_a_record_that_the_sample_did_not_foresee(spark, tmp_path):
    records = [example({"a": ints(1)})] * 20_000 + [example({"a": ints(1), "late": ints(2)})]
    (tmp_path / "f").write_bytes(frame(records[0]) * 20_000 + frame(records[-1]))
    with pytest.raises(Exception, match=r'(?s)record 20000.*"late".*sampleBytes'):
        load(spark, tmp_path, sampleBytes="1k").count()
    assert load(spark, tmp_path, sampleBytes="all").where("late = 2").count() == 1
    assert load(spark, tmp_path, "a long").count() == 20_001


def test_sources_as_spark_names_them(spark, tmp_path):
    paths = write_ids(tmp_path, [2, 2, 2])
    assert ids(load(spark, [paths[2], f"file:{tmp_path}/part-[01]"])) == [4, 5, 0, 1, 2, 3]
    spark.sql(f"create temporary view records using tfrecord options (path '{tmp_path}')")
    assert spark.sql("select sum(id) from records").first()[0] == 15


@pytest.mark.parametrize(
    ("codec", "extension", "in_tensorflow"),
    [
        (HADOOP + "GzipCodec", ".gz", "GZIP"),
        (HADOOP + "DefaultCodec", ".deflate", "ZLIB"),
        (HADOOP + "BZip2Codec", ".bz2", None),
        (HADOOP + "SnappyCodec", ".snappy", None),
        ("uncompressed", ".tfrecord", ""),
    ],
)
def test_hadoop_and_tensorflow_read_each_codec(spark, tmp_path, tf, codec, extension, in_tensorflow):
    save(spark.range(0, 5000, 1, 1).selectExpr("id", "repeat('ab', 300) as pad"), tmp_path, codec=codec)
    (path,) = tfr.list_files(tmp_path)
    records, java = list(tfr.read_records(path)), spark._jvm.org.apache.hadoop
    assert (path.endswith(extension), len(records)) == (True, 5000)
    if in_tensorflow is not None:
        assert list(tf.data.TFRecordDataset(path, in_tensorflow).as_numpy_iterator()) == records
    if codec.startswith(HADOOP):
        factory = java.io.compress.CompressionCodecFactory(spark._jsc.hadoopConfiguration())
        stream = factory.getCodec(java.fs.Path(path)).createInputStream(
            spark._jvm.java.io.FileInputStream(path)
        )
        assert tfr.decode_records(stream.readAllBytes()) == records


def test_modes(spark, tmp_path):
    folder = tmp_path / "a [1] é"
    save(spark.range(0, 2, 1, 5), folder, "append")
    save(spark.range(2, 7, 1, 1), folder, "append", maxRecordsPerFile=2, index=True)
    assert (sorted(ids(load(spark, folder))), len(tfr.list_files(folder))) == (list(range(7)), 5)
    assert len(list(folder.glob("*.tfrindex"))) == 3
    (folder / "old").mkdir()
    save(load(spark, folder).where("id > 4"), folder)
    assert sorted(ids(load(spark, folder))) == [5, 6]
    assert sorted(path.name[:10] for path in folder.iterdir()) == ["_SUCCESS", "part-00000"]
    save(spark.range(0), folder)
    assert load(spark, folder).count() == load(spark, folder, "id long").count() == 0


def test_a_bucket(spark, s3):
    fs = fsspec.filesystem("s3", use_listings_cache=False, **s3)
    fs.mkdir("spark")
    fs.pipe_file("spark/out1/other", b"")
    url, options = "s3://spark/out[1]", {"storageOptions": json.dumps(s3)}
    save(spark.range(9), url, **options)
    save(spark.range(0, 3000, 1, 2), url, index=True, **options)
    assert len(fs.find(url)) == 5
    assert fs.exists("spark/out1/other")
    parts = ids_by_partition(load(spark, url, maxPartitionBytes=30_000, **options))
    assert (len(parts), flat(parts)) == (4, list(range(3000)))


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("1 as a", {"codecs": "gzip"}, "'codecs' is not an option for writing.*maxRecordsPerFile"),
        ("1 as a", {"codec": HADOOP + "Lz4Codec"}, "option codec is wrong.*gzip"),
        ("1 as a", {"recordType": "Row"}, "Example, SequenceExample, ByteArray"),
        ("1 as a", {"codec": "gzip", "level": 12}, "level from 0 to 9"),
        ("1 as a", {"recordType": "ByteArray"}, "one binary column"),
        ("1 as a, 2 as b", {"partitionBy": "a"}, "partitioning"),
        ("array(array(1)) as a", {"recordType": "Example"}, "need recordType SequenceExample"),
        ("1.5 as a", {}, "'a' is decimal.*cast it"),
        ("named_struct('b', map(1, 2)) as a", {}, "'a/b' is map"),
        ("16777217d as a", {}, r'(?s)feature "a".*In Spark, a cast'),
    ],
)
def test_a_refused_write_changes_nothing(spark, tmp_path, query, options, message):
    put(tmp_path / "old", [b""])
    with pytest.raises(Exception, match=message):
        save(spark.sql(f"select {query}"), tmp_path, **options)
    assert os.listdir(tmp_path) == ["old"]


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        (None, {"ignoreCorruptFiles": True}, "not an option for reading.*onError"),
        (None, {"verify": "maybe"}, "neither true nor false"),
        (None, {"codec": "gzip"}, "DecompressionError"),
        (None, {"maxRecordSize": 1}, "raise the option maxRecordSize"),
        ("id date", {}, "'id' is date"),
        ("id string", {}, "stored as int64"),
        ("id array<array<long>>", {}, r"(?s)is not a feature list in this record\s+In Spark"),
        ("id array<byte>", {}, "record 128 .*int8 cannot"),
    ],
)
def test_a_refused_read(spark, tmp_path, schema, options, message):
    with pytest.raises(Exception, match=message):
        load(spark, write_ids(tmp_path, [200]), schema, **options).count()


def test_records_without_features_make_no_table(spark, tmp_path):
    with pytest.raises(Exception, match=r"no features.*ByteArray"):
        load(spark, put(tmp_path / "f", [b""] * 3))
    assert load(spark, tmp_path / "f", "a long").count() == 3


def test_rows_are_never_left_out_unnoticed(spark, tmp_path):
    (tmp_path / "k=1").mkdir()
    write_ids(tmp_path / "k=1", [2])
    os.rename(write_ids(tmp_path, [3])[0], tmp_path / "top-00000-of-00002")
    with pytest.raises(Exception, match=r"a shard is missing.*top-00001-of-00002"):
        load(spark, tmp_path)
    with pytest.raises(Exception, match="k=1' would be left out"):
        load(spark, tmp_path, onError="skip")
    assert load(spark, tmp_path / "**", onError="skip").count() == 5


def test_a_task_that_outlives_its_job_leaves_nothing(spark, tmp_path):
    table = spark.range(0, 4, 1, 2).selectExpr("if(id = 3, raise_error('stop'), id) as id")
    with pytest.raises(Exception, match="stop"):
        save(table, tmp_path, "append")
    spark.range(0, 2, 1, 2).rdd.barrier().mapPartitions(iter).collect()  # It needs both cores to be free.
    assert os.listdir(tmp_path) == []


class MarkedFolders(MemoryFileSystem):
    """Like gcsfs, it keeps a URL's last slash, and lists a folder's marker object within the folder."""

    protocol = "marked"

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("marked://").lstrip("/")

    def ls(self, path, detail=True, **options):
        folder = self._strip_protocol(path).rstrip("/")
        return super().ls(folder, detail, **options) + ([] if detail else [f"{folder}/"])


@pytest.mark.parametrize("ending", ["", "/"])
def test_overwrite_deletes_only_below_the_folder(tmp_path, ending):
    fsspec.register_implementation("marked", MarkedFolders)
    fs, folder = MarkedFolders(), f"/{tmp_path.name}/out"
    job = Job(f"marked://{folder[1:]}{ending}", {}, overwrite=True)
    staged = job.staging_prefix()
    fs.pipe(dict.fromkeys([staged, f"{folder}/old", f"{folder}/sub/old", f"{folder}-2/other"], b"data"))
    job.commit({staged: "new"})
    assert fs.find(f"/{tmp_path.name}") == [f"{folder}-2/other", f"{folder}/_SUCCESS", f"{folder}/new"]
