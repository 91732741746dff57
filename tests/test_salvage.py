import gzip
import io
import json
import re
import warnings
from pathlib import Path

import needs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import flip, frame, header, offsets, put, random_records, until_error

import tfrecord_rs as tfr

pytestmark = pytest.mark.filterwarnings("ignore::tfrecord_rs.TFRecordWarning")


def salvage(path, data, **options):
    """The records, and each loss as (offset, length, guessed)."""
    path.write_bytes(data)
    reader = tfr.read_records(path, on_error="skip", **options)
    records = list(reader)
    losses = [(damage.offset, damage.length, damage.guessed) for damage in reader.damage]
    report = tfr.scan(path, on_error="skip", **options)
    assert (report.records, [(d.offset, d.length, d.guessed) for d in report.damage]) == (
        len(records),
        losses,
    )
    return records, losses


@pytest.mark.parametrize("size", [None, 5])
def test_one_flip_loses_one_record_even_among_nested_frames(tmp_path, size):
    records = [
        frame(b"a", b"b"),
        b"",
        b"x" + frame(b"c") + b"y",
        frame(frame(b"d")),
        (3).to_bytes(8, "little"),
        b"end",
    ]
    data, starts = frame(*records), offsets(records)
    for index in range(len(records)):
        for at in range(starts[index], starts[index + 1]):
            found = salvage(tmp_path / "f", flip(data, at, at % 8), buffer_size=size)
            assert found == (
                records[:index] + records[index + 1 :],
                [(starts[index], len(records[index]) + 16, False)],
            )


def test_a_cut_record_whose_length_ends_at_a_nested_frame(tmp_path):
    data = frame(bytes(39))[:40] + frame(b"abc" + frame(b"nested"))
    _, losses = salvage(tmp_path / "f", data)
    assert losses[0] == (0, 55, True)


@st.composite
def damaged_files(draw):
    """A file, the records written to it, and those that no damage touched."""
    nested = st.lists(st.binary(max_size=4), max_size=2).map(lambda inner: frame(*inner))
    bodies = draw(st.lists(st.binary(max_size=40) | nested, min_size=1, max_size=12))
    records = [bytes([index + 1]) * 3 + body for index, body in enumerate(bodies)]
    data, untouched = bytearray(), []
    for record in records:
        whole = frame(record)
        # A cut that is followed by more records is what a crash and a restart leave.
        kept = draw(
            st.sampled_from([len(whole)] * 6) if draw(st.integers(0, 5)) else st.integers(0, len(whole))
        )
        # A header is eight bytes and their checksum, so the next one would complete this frame.
        kept += (len(record), kept) == (8, 12)
        untouched += [(len(data), whole, record)] * (kept == len(whole))
        data += whole[:kept]
    for at, length in draw(st.lists(st.tuples(st.integers(0, len(data)), st.integers(0, 64)), max_size=3)):
        hit = data[at : at + (length or 1)]
        data[at : at + len(hit)] = bytes(len(hit)) if length else bytes(byte ^ 16 for byte in hit)
    return (
        bytes(data),
        records,
        [(at, record) for at, whole, record in untouched if data.startswith(whole, at)],
    )


@settings(max_examples=1500)
@given(damaged_files(), st.sampled_from([None, 1, 16, 50]), st.integers(1, 3))
def test_every_untouched_record_and_nothing_invented(tmp_path, case, size, threads):
    data, written, untouched = case
    found, losses = salvage(tmp_path / "f", data, buffer_size=size, threads=threads, compression="none")
    assert offsets(found)[-1] + sum(length for _, length, _ in losses) == len(data)
    guesses = [(offset, offset + length) for offset, length, guessed in losses if guessed]
    if not guesses:
        assert all(record in written for record in found)
    # A length that reaches the file's end is trusted, unless a whole frame ends there too.
    ends_whole = any(at + len(record) + 16 == len(data) for at, record in untouched)
    if losses and sum(losses[-1][:2]) == len(data) and not ends_whole:
        untouched = [(at, record) for at, record in untouched if at < losses[-1][0] + 12]
    for at, record in untouched:
        # A cut footer that the next record's first bytes happen to complete takes those bytes with it.
        is_overlapped = any(at < offset <= at + 3 for offset, _, _ in losses)
        assert record in found or is_overlapped or any(start <= at < end for start, end in guesses)


@given(damaged_files(), st.integers(0, 5))
def test_resuming_gives_the_same_records_and_losses(tmp_path, case, stop):
    found, losses = salvage(tmp_path / "f", case[0], compression="none")
    first, second = (tfr.read_records(tmp_path / "f", on_error="skip", compression="none") for _ in range(2))
    second.load_state_dict(json.loads(json.dumps(first.skip(stop).state_dict())))
    assert list(second) == found[stop:]
    assert [damage.offset for damage in first.damage + second.damage] == [loss[0] for loss in losses]


def test_a_crash_and_a_restart(tmp_path):
    later = random_records(50, 100)
    found = salvage(tmp_path / "f", frame(b"a") + frame(bytes(500))[:90] + frame(*later))
    assert found == ([b"a", *later], [(17, 90, True)])


def test_a_cut_record_does_not_give_up_its_nested_frames(tmp_path):
    assert salvage(tmp_path / "f", frame(b"a", frame(b"x", b"y") + b"tail")[:-6]) == (
        [b"a"],
        [(17, 48, False)],
    )


def test_zeroed_sectors_in_a_large_file(tmp_path):
    records = random_records(20_000, 600)
    data, starts = bytearray(b"".join(map(tfr.encode_record, records))), offsets(records)
    sectors = [0, 2**19 - 512, 2**20, 3 * 2**20 - 256, len(data) - 512]
    for at in sectors:
        data[at : at + 512] = bytes(512)
    kept = [
        r
        for r, at in zip(records, starts, strict=False)
        if not any(at - 512 < s < at + len(r) + 16 for s in sectors)
    ]
    found, losses = salvage(tmp_path / "f", data, threads=3)
    assert (found == kept, len(losses)) == (True, len(sectors))


def test_damage_to_a_compressed_stream_loses_the_rest(tmp_path):
    assert salvage(tmp_path / "f", gzip.compress(flip(frame(b"a", b"b", b"c"), 29))) == (
        [b"a", b"c"],
        [(17, 17, False)],
    )
    assert salvage(tmp_path / "f", gzip.compress(frame(b"a")) + b"junk" * 9) == ([b"a"], [(17, None, False)])


def test_entries_warnings_and_max_errors(tmp_path):
    (tmp_path / "a").write_bytes(flip(flip(frame(b"0", b"1", b"2", b"3", b"4"), 29), 63))
    (tmp_path / "b").write_bytes(b"<html>Not Found</html>")
    reader = tfr.read_records(tmp_path, on_error="skip")
    with pytest.warns(tfr.TFRecordWarning, match="skipped") as caught:
        assert list(reader) == [b"0", b"2", b"4"]
    assert [warning.filename for warning in caught] == [__file__] * 3
    assert [(d.path[-1], d.record, type(d.error)) for d in reader.damage] == [
        ("a", 1, tfr.ChecksumMismatch),
        ("a", 3, tfr.ChecksumMismatch),
        ("b", 0, tfr.NotTFRecord),
    ]
    records, error = until_error(tfr.read_records(tmp_path, on_error="skip", max_errors=1))
    assert (records, error.record) == ([b"0", b"2"], 3)


def test_only_corrupt_data_is_skipped(tmp_path):
    with pytest.raises(tfr.RecordTooLarge):
        list(tfr.read_records(put(tmp_path / "f", [b"long"]), on_error="skip", max_record_size=3))
    with pytest.raises(tfr.ExampleDecodeError):
        list(tfr.read_examples(tmp_path / "f", on_error="skip"))


@pytest.mark.parametrize("read", [tfr.read_examples, tfr.read_batches, tfr.read_arrow])
def test_every_reader_salvages_and_a_warning_that_raises_loses_nothing(tmp_path, read):
    data = frame(*(tfr.encode_example({"n": n}) for n in range(10)))
    (tmp_path / "f").write_bytes(flip(data, len(data) // 2 + 20))
    reader = read(tmp_path / "f", on_error="skip")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        items, error = until_error(reader)
    items += reader
    assert sum(len(item["n"] if isinstance(item, dict) else item) for item in items) == 9
    assert (type(error), len(reader.damage)) == (tfr.TFRecordWarning, 1)


@needs.linux
@pytest.mark.parametrize(
    "unit",
    [header(4 << 20), frame(b"") + header(4 << 20), frame(b"ok") + bytes(20)],
    ids=["lying headers", "records between lying headers", "endless damage"],
)
def test_hostile_files_take_linear_work_and_memory(unit):
    def reserved():
        return int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10

    before = reserved()
    # Quadratic work here would be terabytes, far beyond the test's time limit.
    data = unit * ((8 << 20) // len(unit))
    report = tfr.scan(io.BytesIO(data), on_error="skip", max_errors=20_000)
    assert not report.ok
    assert reserved() - before < 1 << 30
