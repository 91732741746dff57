"""Files that other projects wrote."""

import hashlib

import pytest

import tfrecord_rs as tfr


@pytest.mark.corpus_kinds("example", "sequence_example", "raw", "event")
@pytest.mark.parametrize(
    "options", [{}, {"threads": 3, "buffer_size": 1000}], ids=["default", "small chunks"]
)
def test_count_and_hash(corpus, corpus_entry, options):
    path = corpus / corpus_entry["file"]
    records = list(tfr.read_records(path, **options))
    digest = hashlib.sha256(b"".join(len(record).to_bytes(8, "little") + record for record in records))
    assert (len(records), digest.hexdigest()) == (corpus_entry["records"], corpus_entry["payload_sha256"])
    report = tfr.scan(path, **options)
    assert (report.ok, report.records, report.files[0].codec) == (
        True,
        len(records),
        corpus_entry["compression"],
    )


def test_lfs_pointer(corpus):
    with pytest.raises(tfr.NotTFRecord, match="Git LFS pointer"):
        next(tfr.read_records(corpus / "dali/small_coco.tfrecord"))


def test_shard_sets_and_folders(corpus):
    assert tfr.scan(corpus / "deepvariant/golden.postprocess_gvcf_input.tfrecord@3").records == 65 + 75 + 92
    assert tfr.scan(corpus / "ydf").records == 4
    with pytest.warns(tfr.TFRecordWarning, match="mixes 2 sets"):
        assert len(tfr.list_files(corpus / "tfds-rlds-bridge")) == 2
    with pytest.warns(tfr.TFRecordWarning, match="2 of the shards .* are missing"):
        assert tfr.list_files(corpus / "scio") == [str(corpus / "scio/part-00000-of-00003.tfrecords")]
