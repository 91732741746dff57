import asyncio
import errno
import gc
import gzip
import os
import re
import stat
import zlib

import needs
import pytest
from reference import frame, put, python, random_records

import tfrecord_rs as tfr

CODECS = ["none", "gzip", "zlib", "snappy", "zstd", "hadoop-snappy", "bzip2", "xz"]
RECORDS = [record * 3 for record in random_records(4000, 800)]


def write(path, records, **options):
    with tfr.RecordWriter(path, **options) as writer:
        writer.write_many(records)
    return path.read_bytes()


def partial_file(message):
    return re.search(r"are in (\S+)", message)[1]


@pytest.mark.parametrize("codec", CODECS)
def test_the_same_bytes_at_any_thread_count(tmp_path, codec):
    assert len({write(tmp_path / str(n), RECORDS, compression=codec, threads=n) for n in (1, 2, 5)}) == 1


@pytest.mark.parametrize(("codec", "wbits"), [("gzip", 31), ("zlib", 15)])
@pytest.mark.parametrize("level", [None, 0, 1, 9])
def test_parallel_blocks_make_one_stream(tmp_path, codec, wbits, level):
    inflater = zlib.decompressobj(wbits)
    inflated = inflater.decompress(write(tmp_path / "f", RECORDS, compression=codec, level=level))
    assert inflated == b"".join(map(tfr.encode_record, RECORDS))
    assert (inflater.eof, inflater.unused_data) == (True, b"")


def test_empty_files_are_tensorflows(tmp_path):
    assert write(tmp_path / "f", []) == b""
    assert write(tmp_path / "f.gz", []).hex() == "1f8b080000000000000303000000000000000000"
    assert write(tmp_path / "f.zlib", []).hex() == "789c030000000001"


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.tfrecord", "none"),
        ("a.GZ", "gzip"),
        ("a.deflate", "zlib"),
        ("a.zst", "zstd"),
        ("a.gz-00000-of-00001", "gzip"),
    ],
)
def test_the_codec_follows_the_name(tmp_path, name, codec):
    write(tmp_path / name, [b"a"])
    assert tfr.scan(tmp_path / name).files[0].codec == codec


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("f", {"compression": "gzp"}),
        ("f.gz", {"level": 10}),
        ("f", {"level": 1}),
        ("f.bz2", {"level": 0}),
        ("f", {"threads": 0}),
    ],
)
def test_wrong_options_touch_nothing(tmp_path, name, options):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(tfr.InvalidArgumentsError):
        tfr.RecordWriter(tmp_path / name, atomic=False, **options)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@needs.posix
def test_a_target_that_cannot_be_made_fails_at_the_call(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        tfr.RecordWriter(tmp_path / "absent/f")
    assert caught.value.filename == str(tmp_path / "absent/f")
    with pytest.raises(IsADirectoryError):
        tfr.RecordWriter(tmp_path)


@needs.posix
def test_only_close_renames(tmp_path):
    path = put(tmp_path / "f", [b"old"])
    os.chmod(path, 0o640)
    (tmp_path / "link").symlink_to("f")
    writer = tfr.RecordWriter(tmp_path / "link", sync=True)
    writer.write(b"new")
    writer.flush()
    assert list(tfr.read_records(tmp_path)) == [b"old", b"old"]
    writer.close()
    writer.close()
    assert list(tfr.read_records(tmp_path)) == [b"new", b"new"]
    assert (sorted(os.listdir(tmp_path)), stat.S_IMODE(os.stat(path).st_mode)) == (["f", "link"], 0o640)
    with pytest.raises(ValueError, match="closed"):
        writer.write(b"late")


@pytest.mark.parametrize("codec", CODECS)
def test_a_failed_block_keeps_both_files(tmp_path, codec):
    path = put(tmp_path / "f", [b"old"])
    writer = tfr.RecordWriter(path, compression=codec)
    writer.write_many(RECORDS)
    with pytest.raises(KeyError) as caught, writer:
        raise KeyError
    writer.close()
    assert list(tfr.read_records(path)) == [b"old"]
    assert list(tfr.read_records(partial_file(caught.value.__notes__[0]))) == RECORDS


def test_a_failure_before_any_record_leaves_nothing(tmp_path):
    with pytest.raises(TypeError, match="not str"), tfr.RecordWriter(tmp_path / "f") as writer:
        writer.write("text")
    assert os.listdir(tmp_path) == []


def test_a_writer_that_is_dropped_warns(tmp_path):
    writer = tfr.RecordWriter(tmp_path / "f.gz")
    writer.write(b"a")
    with pytest.warns(RuntimeWarning, match="never closed") as caught:
        del writer
    gc.collect()
    assert list(tfr.read_records(partial_file(str(caught[0].message)))) == [b"a"]
    assert not (tmp_path / "f.gz").exists()


def test_a_script_that_raises_before_close(tmp_path):
    path = put(tmp_path / "f", [b"old"])
    code = "def main():\n writer = tfr.RecordWriter(sys.argv[1])\n writer.write(b'new')\n 1 / 0\nmain()"
    for variant in (code, "writer = tfr.RecordWriter(sys.argv[1])\nwriter.write(b'new')\n1 / 0"):
        done = python(variant, path, check=False)
        assert list(tfr.read_records([path, partial_file(done.stderr)])) == [b"old", b"new"]


@needs.linux
def test_a_file_system_that_cannot_rename(tmp_path, monkeypatch):
    def refuse(source, target):
        assert source not in [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
        raise OSError(errno.ENOSYS, "Function not implemented")

    writer = tfr.RecordWriter(tmp_path / "f")
    writer.write(b"a")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        with pytest.raises(OSError, match="atomic=False") as caught:
            writer.close()
    assert list(tfr.read_records(caught.value.filename)) == [b"a"]
    writer.close()
    assert os.listdir(tmp_path) == ["f"]


@pytest.mark.parametrize("codec", CODECS)
def test_flush_makes_every_record_readable(tmp_path, codec):
    with tfr.RecordWriter(tmp_path / "f", compression=codec, atomic=False) as writer:
        for count in range(1, 4):
            writer.write(b"record")
            writer.flush()
            assert tfr.scan(tmp_path / "f").records == count


class TestAppend:
    @pytest.mark.parametrize("codec", CODECS)
    def test_keeps_the_files_codec(self, tmp_path, codec):
        write(tmp_path / "f", [b"a"], compression=codec)
        write(tmp_path / "f", [b"b"], append=True)
        assert list(tfr.read_records(tmp_path / "f", compression=codec)) == [b"a", b"b"]

    @pytest.mark.parametrize("data", [frame(b"a", b"b")[:-1], gzip.compress(frame(b"a"))[:-3]])
    def test_refuses_a_cut_file(self, tmp_path, data):
        (tmp_path / "f").write_bytes(data)
        with pytest.raises(tfr.UnexpectedEof, match="tfrecord repair"):
            tfr.RecordWriter(tmp_path / "f", append=True)
        assert (tmp_path / "f").read_bytes() == data

    def test_refuses_what_tensorflow_would_not_read(self, tmp_path):
        with pytest.raises(tfr.InvalidArgumentsError, match="'gzip' to a 'none' file"):
            tfr.RecordWriter(put(tmp_path / "f", [b"a"]), append=True, compression="gzip")
        with pytest.raises(tfr.InvalidArgumentsError, match="zlib file from another writer"):
            tfr.RecordWriter(put(tmp_path / "f", [b"a"], "zlib"), append=True)


class TestSharded:
    def contents(self, prefix, records, **options):
        with tfr.ShardedWriter(prefix, **options) as writer:
            writer.write_many(records)
        assert sorted(map(str, prefix.parent.iterdir())) == writer.paths
        return [list(tfr.read_records(path)) for path in writer.paths]

    @pytest.mark.parametrize("suffix", [".tfrecord", ".gz"])
    def test_deals_records_in_turn(self, tmp_path, suffix):
        assert self.contents(tmp_path / "t", RECORDS, shards=3, suffix=suffix) == [
            RECORDS[n::3] for n in range(3)
        ]
        assert tfr.scan(tmp_path / f"t@3{suffix}").files[2].codec == ("gzip" if suffix == ".gz" else "none")

    def test_fills_one_shard_after_another(self, tmp_path):
        records = [bytes(size) for size in (4, 4, 4, 100, 0, 0, 0, 0)]
        shards = self.contents(tmp_path / "t", records, max_bytes=59, max_records=3, suffix=".gz")
        assert [[len(record) for record in shard] for shard in shards] == [[4, 4], [4], [100], [0, 0, 0], [0]]

    @pytest.mark.parametrize(("options", "count"), [({"shards": 2}, 2), ({"max_records": 5}, 1)])
    def test_no_records(self, tmp_path, options, count):
        assert self.contents(tmp_path / "t", [], **options) == [[]] * count

    def test_refuses_to_sit_beside_another_count(self, tmp_path):
        self.contents(tmp_path / "t", [b"old"], shards=2)
        assert self.contents(tmp_path / "t", [b"a", b"b"], max_records=1) == [[b"a"], [b"b"]]
        with pytest.raises(FileExistsError, match="of-00002"):
            tfr.ShardedWriter(tmp_path / "t", shards=3)
        writer = tfr.ShardedWriter(tmp_path / "t", max_records=5)
        writer.write(b"new")
        with pytest.raises(FileExistsError):
            writer.close()
        for path in tfr.list_files(tmp_path / "t@2.tfrecord"):
            os.unlink(path)
        writer.close()
        assert list(tfr.read_records(tmp_path)) == [b"new"]

    @pytest.mark.parametrize(
        "options", [{}, {"shards": 0}, {"shards": 2, "max_bytes": 5}, {"max_bytes": 5, "atomic": False}]
    )
    def test_wrong_options(self, tmp_path, options):
        with pytest.raises(tfr.InvalidArgumentsError):
            tfr.ShardedWriter(tmp_path / "t", **options)


@pytest.mark.parametrize("kind", [SystemExit, GeneratorExit, asyncio.CancelledError])
@pytest.mark.parametrize("make", [tfr.RecordWriter, lambda path: tfr.ShardedWriter(path, max_records=5)])
def test_a_quiet_exit_from_the_block_warns(tmp_path, kind, make):
    def leave():
        with make(tmp_path / "out") as writer:
            writer.write(b"one")
            raise kind

    with pytest.warns(tfr.TFRecordWarning, match=kind.__name__) as caught, pytest.raises(kind):
        leave()
    (hidden,) = tmp_path.iterdir()
    assert hidden.name in str(caught[0].message)
    assert list(tfr.read_records(hidden)) == [b"one"]


def test_a_writer_that_is_open_at_exit_warns(tmp_path):
    code = "writer = tfr.RecordWriter(sys.argv[1]); writer.write(b'one'); sys.exit()"
    assert "never closed" in python(code, tmp_path / "out").stderr
