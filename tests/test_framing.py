import array

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import flip, frame, masked_crc

import tfrecord_rs as tfr


def test_known_vectors():
    assert tfr.masked_crc32c(b"123456789") == 0xC78AB0E5
    assert tfr.encode_record(b"").hex() == "000000000000000029039807d8ea82a2"
    assert tfr.encode_record(b"hello").hex() == "0500000000000000eab2043e68656c6c6fbb1f1c19"


@given(st.lists(st.binary(max_size=700)))
def test_matches_the_reference(records):
    assert [tfr.masked_crc32c(record) for record in records] == [masked_crc(record) for record in records]
    assert b"".join(map(tfr.encode_record, records)) == frame(*records)
    assert tfr.decode_records(frame(*records)) == records


def test_takes_any_buffer_and_nothing_else():
    import numpy as np

    for data in (bytearray(b"ac"), memoryview(b"abc")[::2], array.array("H", b"ac")):
        assert tfr.encode_record(data) == frame(b"ac")
    for data in ("text", 5, None, np.array([b"a"], object)):
        with pytest.raises(TypeError, match="bytes-like"):
            tfr.encode_record(data)


def test_decoding_says_where_it_failed():
    with pytest.raises(tfr.ChecksumMismatch) as caught:
        tfr.decode_records(flip(frame(b"a", b"b"), 29))
    error = caught.value
    assert (error.path, error.record, error.offset, error.part) == (None, 1, 17, "data")
    assert (error.expected, error.found) == (masked_crc(b"b"), masked_crc(b"c"))
    with pytest.raises(tfr.UnexpectedEof):
        tfr.decode_records(frame(b"a")[:-1])
