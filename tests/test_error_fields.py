"""An error's message is made of its fields, so that nobody has to search it."""

import io
import pickle

import numpy as np
import pytest
from reference import frame, put, run

import tfrecord_rs as tfr

RECORD = tfr.encode_example({"a": 300})


def read(data, features=None, **options):
    return list(tfr.read_examples(io.BytesIO(data), features, **options))


def write(columns):
    with tfr.RecordWriter(io.BytesIO()) as writer:
        writer.write_batch(columns)


@pytest.mark.parametrize(
    ("call", "place", "reason", "hint"),
    [
        (
            lambda: read(frame(RECORD), {"a": tfr.Fixed("int8")}),
            '<BytesIO>: record 0 at offset 0: feature "a": ',
            "it holds 300, which int8 cannot",
            "ask for a wider dtype",
        ),
        (
            lambda: read(b"PK\x03\x04" + bytes(600)),
            "<BytesIO>: ",
            "not a TFRecord file: it is a ZIP archive",
            "unpack it first",
        ),
        (
            lambda: read(frame(bytes(9)), max_record_size=8),
            "<BytesIO>: record 0 at offset 0: ",
            "the record declares 9 bytes, more than max_record_size (8)",
            "raise max_record_size if such records are expected",
        ),
        (
            lambda: tfr.encode_example({"a; b": np.void(b"ab")}),
            'feature "a; b": ',
            "an Example cannot hold the dtype |V2",
            "cast it first",
        ),
        (
            lambda: write({"a": np.zeros(2, "V2")}),
            'feature "a": ',
            "an Example cannot hold the dtype |V2",
            "cast it first",
        ),
        (
            lambda: tfr.read_records(io.StringIO()),
            "",
            "'<StringIO>' is open as text",
            "open it in binary mode",
        ),
        (
            lambda: tfr.read_records("f", threads=0),
            "",
            "threads must be an integer of at least 1, not 0",
            None,
        ),
    ],
)
def test_reason_and_hint(call, place, reason, hint):
    with pytest.raises(tfr.TFRecordError) as caught:
        call()
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.reason, error.hint) == (reason, hint)
        assert str(error) == place + "; ".join(filter(None, [reason, hint]))


def test_a_subclass_with_a_message_of_its_own_is_placed(tmp_path):
    class Refused(tfr.TFRecordError):
        def __init__(self, label):
            self.args, self.reason = (f"no {label} here",), label

    def transform(record):
        raise Refused("cats")

    with pytest.raises(Refused) as caught:
        tfr.Dataset(path := put(tmp_path / "f", [b"", b""]), transform=transform)[1]
    assert str(caught.value) == f"{path}: record 1 at offset 16: no cats here"


def test_the_command_rewords_its_advice_but_not_the_users_names(tmp_path):
    path = put(tmp_path / "max_record_size", [bytes(9)])
    assert run("cat", path, "--max-record-size", 8, code=1).stderr == (
        f"tfrecord: {path}: record 0 at offset 0: the record declares 9 bytes, more than "
        "--max-record-size (8); raise --max-record-size if such records are expected\n"
    )
    (path := tmp_path / "rows.jsonl").write_text('{"Fixed(": 1}\n{"Fixed(": "one"}\n')
    assert "--float" not in run("convert", path, "-o", tmp_path / "out", code=1).stderr
