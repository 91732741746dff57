"""Records with one order of keys are walked together. Each must still read as it does alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import by_protobuf, example, floats, ints, nested, rows_of, strings
from reference import put

import tfrecord_rs as tfr
from tfrecord_rs import FeatureList, Fixed, VarLen

# Two whole tiles and part of a third.
ROWS = 70
LONGEST_KEY_IN_LOCKSTEP = "k" * 27
SPECS = {
    "n": Fixed("int64", default=-1),
    "weight": Fixed("float32", default=0),
    LONGEST_KEY_IN_LOCKSTEP: VarLen("int64"),
    "text": VarLen("bytes"),
}


def entry(key, value):
    """A short map entry, without the two bytes that put it into an Example."""
    return example({key: value})[2:]


def entries_of(row):
    """Each row's values have other lengths, so no two rows' entries start at the same offsets."""
    return [
        entry("n", ints(3 ** (row % 39))),
        entry("unasked", strings(bytes(row % 7))),
        entry("weight", floats(row)),
        entry(LONGEST_KEY_IN_LOCKSTEP, ints(*range(row % 5))),
        entry("text", strings(b"%d" % row)),
    ]


ALIKE = [nested(1, *entries_of(row)) for row in range(ROWS)]


def outcomes(path, specs, batch_size):
    """Every record's row, or its error."""
    found, reader = [], tfr.read_batches(path, specs, batch_size=batch_size, threads=1)
    while True:
        try:
            found += rows_of([next(reader)])
        except StopIteration:
            return found
        except (tfr.ExampleDecodeError, tfr.ConversionError) as error:
            found.append((type(error), error.record, str(error)))


def assert_read_as_alone(path, records, specs):
    put(path, records)
    alone = outcomes(path, specs, 1)
    assert len(alone) == len(records)
    assert outcomes(path, specs, len(records)) == alone


def test_alike_records_against_protobuf(tmp_path):
    rows = [by_protobuf(record) for record in ALIKE]
    want = [{key: row[key][0] if key in ("n", "weight") else row[key] for key in SPECS} for row in rows]
    assert outcomes(put(tmp_path / "f", ALIKE), SPECS, ROWS) == want


@pytest.mark.parametrize("row", [0, 13, 31])
def test_one_record_with_any_byte_changed(tmp_path, row):
    records = ALIKE[:35]
    for at, byte in enumerate(ALIKE[row]):
        for other in {byte + 1 & 0xFF, byte - 1 & 0xFF, byte ^ 0x80, 0}:
            records[row] = ALIKE[row][:at] + bytes([other]) + ALIKE[row][at + 1 :]
            assert_read_as_alone(tmp_path / "f", records, SPECS)


def test_a_map_that_ends_anywhere(tmp_path):
    """What follows the map looks like the rest of it."""
    whole = b"".join(entries_of(5))
    for end in range(len(whole)):
        records = [*ALIKE[:5], nested(1, whole[:end]) + whole[end:], *ALIKE[6:35]]
        assert_read_as_alone(tmp_path / "f", records, SPECS)


ODD_ENTRIES = st.sampled_from(
    [
        entry("n", ints(7)),
        entry("n", floats(7)),
        entry("n", None),
        entry("steps", ints(1)),
        entry("k" * 28, ints(1)),
        nested(1, nested(1, b"text"), nested(2, nested(1, nested(1, bytes(200))))),
        b"\x48\x05",
        b"\xff" * 40,
    ]
)
OTHER_FIELDS = st.sampled_from(
    [b"", b"", example({"n": ints(9)}), example({}, {"steps": [ints(1, 2)]}), b"\x48\x05", b"\x0a"]
)
# An edit is a place among the entries, how many to remove there, and what to put in.
EDITS = st.tuples(st.integers(0, 5), st.integers(0, 2), st.lists(ODD_ENTRIES, max_size=2))


@settings(max_examples=300)
@given(
    common=EDITS,
    own=st.dictionaries(st.integers(0, ROWS - 1), EDITS, max_size=2),
    before=st.dictionaries(st.integers(0, ROWS - 1), OTHER_FIELDS, max_size=1),
    after=OTHER_FIELDS,
    specs=st.sampled_from([SPECS, SPECS | {"steps": FeatureList(VarLen("int64"))}]),
)
def test_odd_entries_in_all_records_or_in_a_few(tmp_path, common, own, before, after, specs):
    records = []
    for row in range(ROWS):
        entries = entries_of(row)
        for place, removed, added in [common, own.get(row, (0, 0, []))]:
            entries[place : place + removed] = added
        records.append(before.get(row, b"") + nested(1, *entries) + after)
    assert_read_as_alone(tmp_path / "f", records, specs)
