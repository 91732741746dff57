"""Real Examples decode as protobuf decodes them, and survive a trip through Arrow."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import as_lists, by_protobuf, exact, rows_of

import tfrecord_rs as tfr

examples = pytest.mark.corpus_kinds("example", "sequence_example")


def filled(rows):
    """Without the keys that hold nothing, whose forms a column cannot tell apart."""
    return [{key: as_lists(value) for key, value in row.items() if as_lists(value)} for row in rows]


@examples
def test_per_record(corpus, corpus_entry):
    path = corpus / corpus_entry["file"]
    want = list(map(by_protobuf, tfr.read_records(path)))
    assert exact(list(tfr.read_examples(path))) == want
    assert [by_protobuf(tfr.encode_example(row)) for row in tfr.read_examples(path)] == [
        {
            key: None if value == [] and row[key].__class__ is list else value
            for key, value in theirs.items()
            if value is not None
        }
        for row, theirs in zip(tfr.read_examples(path), want, strict=True)
    ]


@examples
def test_in_batches_and_back(corpus, corpus_entry, tmp_path):
    path = corpus / corpus_entry["file"]
    want = filled(map(by_protobuf, tfr.read_records(path)))
    assert filled(rows_of(tfr.read_batches(path, batch_size=100))) == want
    assert filled(exact(list(tfr.read_examples(path, tfr.infer_features(path))))) == want
    with tfr.RecordWriter(tmp_path / "f") as writer:
        for batch in tfr.read_batches(path, batch_size=100):
            writer.write_batch(batch)
    assert filled(map(by_protobuf, tfr.read_records(tmp_path / "f"))) == want


@examples
@pytest.mark.parametrize(
    "library",
    [
        lambda stream: stream,
        pa.table,
        pl.DataFrame,
        lambda stream: pa.table(stream).to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["direct", "pyarrow", "polars", "pandas"],
)
def test_through_arrow_and_back(corpus, corpus_entry, tmp_path, library):
    path = corpus / corpus_entry["file"]
    with tfr.RecordWriter(tmp_path / "f") as writer:
        writer.write_batch(library(tfr.read_arrow(path, batch_size=100)))
    back, want = (
        [by_protobuf(record) for record in tfr.read_records(file)] for file in (tmp_path / "f", path)
    )
    assert filled(back) == filled(want)


def test_a_key_of_two_kinds_names_both_files(corpus):
    paths = [corpus / "tfx/data_tfrecord-00000-of-00012.gz", corpus / "tfx/data_tfrecord-00001-of-00002.gz"]
    with pytest.raises(tfr.ConversionError, match=r"00012\.gz.*00002\.gz") as caught:
        tfr.read_batches(paths, ["dropoff_census_tract"])
    assert caught.value.feature == "dropoff_census_tract"


@pytest.mark.parametrize(
    "name",
    [
        "ranking/train_elwc.tfrecord",
        "deepvariant/golden.postprocess_gvcf_input.tfrecord-00000-of-00003",
        "nucleus/test_reads.fastq.tfrecord",
        "tb-pytorch/events.out.tfevents.1622966509.host",
    ],
)
@pytest.mark.parametrize("features", [None, {"a": tfr.VarLen("int64")}])
@pytest.mark.parametrize("read", [tfr.read_examples, tfr.read_batches])
def test_other_protos_are_said_to_be_so(corpus, name, features, read):
    with pytest.raises(tfr.ExampleDecodeError, match="not an Example") as caught:
        next(read(corpus / name, features))
    assert (caught.value.path, caught.value.record) == (str(corpus / name), 0)
