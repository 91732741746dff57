"""Apollo's blob files."""

import os
import struct
from concurrent.futures import ThreadPoolExecutor

import needs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from reference import python

import tfrecord_rs as tfr
from tfrecord_rs.blobs import read_blobs, write_blobs

VECTOR = bytes.fromhex(
    "0100000000000000 61 0700000000000000 666c6f61743332 01000000 02000000 0000803f 00000040 00000000"
)
ENTRY, END = VECTOR[:-4], VECTOR[-4:]
ONE = np.float32([1])


def entry(name=b"b", dtype=b"float32", shape=(1,), data=b"", axes=None):
    texts = b"".join(struct.pack("<Q", len(text)) + text for text in (name, dtype))
    return texts + struct.pack(f"<{1 + len(shape)}i", len(shape) if axes is None else axes, *shape) + data


def read(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    return {name: array.tolist() for name, array in read_blobs(tmp_path / "file").items()}


def test_the_bytes(tmp_path):
    write_blobs(tmp_path / "out", {"a": np.array([1, 2], ">f4")})
    assert (tmp_path / "out").read_bytes() == VECTOR
    assert read(tmp_path, VECTOR) == read(tmp_path, ENTRY + bytes(8)) == {"a": [1, 2]}
    write_blobs(tmp_path / "out", {})
    assert (tmp_path / "out").read_bytes() == END


names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=15)


@given(
    st.sampled_from(["<f4", ">f8"]).flatmap(
        lambda dtype: st.dictionaries(names, hnp.arrays(dtype, hnp.array_shapes()))
    )
)
def test_round_trips(tmp_path_factory, arrays):
    path = tmp_path_factory.mktemp("blobs") / "file"
    write_blobs(path, {name: array.T for name, array in arrays.items()})
    found = read_blobs(path)
    assert list(found) == sorted(arrays, key=str.encode)
    for name, array in found.items():
        assert array.flags.writeable
        assert (array.shape, array.astype(arrays[name].dtype).tobytes()) == (
            arrays[name].T.shape,
            arrays[name].T.tobytes(),
        )


def test_what_only_apollos_writer_gives(tmp_path):
    data = (
        entry(b"\xff", shape=()) + entry(shape=(2, 0)) + ENTRY + entry(b"a", b"float64", data=bytes(8)) + END
    )
    assert read(tmp_path, data) == {"\udcff": [], "b": [[], []], "a": [0]}


def test_every_cut_is_noticed(tmp_path):
    data = ENTRY + entry(data=bytes(4))
    for cut in range(len(data) + 4):
        if cut in (0, len(ENTRY)) or cut >= len(data):
            with pytest.warns(tfr.TFRecordWarning, match="end mark"):
                assert len(read(tmp_path, (data + END)[:cut])) == (cut > 0) + (cut >= len(data))
        else:
            with pytest.raises(tfr.UnexpectedEof) as caught:
                read(tmp_path, data[:cut])
            assert caught.value.offset == (len(ENTRY) if cut > len(ENTRY) else 0)


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (entry(b"n" * 64), "name has 64 bytes"),
        (entry(b""), "name has 0 bytes"),
        (END + VECTOR, "name has 4294967296 bytes"),
        (entry(dtype=b"int32"), "int32"),
        (entry(axes=33), "33 axes"),
        (entry(axes=-1), "-1 axes"),
        (entry(shape=(-1, -1)), "shape"),
        (entry(shape=(2**30,) * 4 + (0,)), "shape"),
        (entry(dtype=b"float64", shape=(2**31 - 1,)), "ends inside"),
    ],
)
def test_implausible_entries(tmp_path, bad, why):
    with pytest.raises(tfr.CorruptData, match=f"file: record 1 at offset 40: .*{why}"):
        read(tmp_path, ENTRY + bad + END)


@pytest.mark.parametrize(
    "arrays",
    [
        *({name: ONE} for name in ("", "é" * 32, "a\0b", 5, "\ud800")),
        {"é": ONE, "\udcc3\udca9": ONE},
        {"a": ONE, "b": np.float64([1])},
        *(
            {"a": array}
            for array in (np.float32(1), ONE[:0], np.int32([1]), np.float16([1]), np.ma.masked_all(1))
        ),
        {"a": np.broadcast_to(ONE, (2**31,))},
    ],
)
def test_what_apollo_would_not_read_is_refused(tmp_path, arrays):
    (tmp_path / "file").write_bytes(VECTOR)
    with pytest.raises(tfr.InvalidArgumentsError):
        write_blobs(tmp_path / "file", arrays)
    assert (tmp_path / "file").read_bytes() == VECTOR


@needs.linux
def test_a_failed_write_leaves_the_older_file(tmp_path):
    code = """
    import numpy, resource, signal, tfrecord_rs.blobs
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    tfr.blobs.write_blobs(sys.argv[1], {"a": numpy.ones(10_000)})
    """
    (tmp_path / "file").write_bytes(VECTOR)
    assert "File too large" in python(code, tmp_path / "file", check=False).stderr
    assert (os.listdir(tmp_path), (tmp_path / "file").read_bytes()) == (["file"], VECTOR)


@needs.linux
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(write_blobs, pipe, {"a": np.ones(2, "f4")})
        assert read_blobs(pipe)["a"].tolist() == [1, 1]
    assert pipe.is_fifo()
