import os

import needs
import pytest
from reference import put

import tfrecord_rs as tfr


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        put(folder / name, [os.fsencode(name)])


def listed(folder, source=""):
    return [os.path.relpath(name, folder) for name in tfr.list_files(os.path.join(folder, source))]


def test_matches_sort_naturally_and_lists_keep_their_order(tmp_path):
    make(tmp_path, "part-10", "part-2", "part-1")
    assert listed(tmp_path) == listed(tmp_path, "part-*") == ["part-1", "part-2", "part-10"]
    nested = [tmp_path / "part-10", (os.fsencode(tmp_path / "part-?"), [str(tmp_path / "part-10")])]
    assert list(tfr.read_records(nested)) == [b"part-10", b"part-1", b"part-2", b"part-10"]


@needs.posix
def test_hidden_files_sidecars_and_folders_are_left_out(tmp_path):
    make(tmp_path, "a", ".a.partial", "_SUCCESS", "sub/b", "_temporary/0/c", "records.json")
    for name in ("a.idx", "README.md", "info.json", "labels.TXT", "a.crc"):
        (tmp_path / name).write_text("0 21\n21 21\n42 21\n")
    (tmp_path / "empty.txt").touch()
    assert listed(tmp_path) == listed(tmp_path, "*") == ["a", "records.json"]
    assert listed(tmp_path, "**") == ["a", "records.json", "sub/b"]
    assert listed(tmp_path, "_temporary/*/*") == ["_temporary/0/c"]
    assert listed(tmp_path, "_SUCCESS") == listed(tmp_path, "_S*") == ["_SUCCESS"]


@needs.posix
def test_any_other_file_is_named_in_an_error(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(tfr.NotTFRecord, match=r"notes\.csv"):
        list(tfr.read_records(tmp_path))
    (tmp_path / "link").symlink_to("nowhere")
    with pytest.raises(FileNotFoundError, match="link"):
        tfr.list_files(tmp_path)


@needs.posix
def test_an_existing_path_wins_over_a_pattern(tmp_path):
    make(tmp_path, "a[1]", "a1", "x@1", "x-00000-of-00001", "run [2]/f")
    assert listed(tmp_path, "a[1]") == ["a[1]"]
    assert listed(tmp_path, "a[12]") == ["a1"]
    assert listed(tmp_path, "x@1") == ["x@1"]
    assert listed(tmp_path, "run [2]/*") == ["run [2]/f"]


def test_shard_shorthand(tmp_path):
    make(tmp_path, "t-00000-of-00002.gz", "t-00001-of-00002.gz", "u-00000-of-00002")
    assert listed(tmp_path, "t@2.gz") == ["t-00000-of-00002.gz", "t-00001-of-00002.gz"]
    with pytest.raises(FileNotFoundError, match="u-00001-of-00002"):
        tfr.read_records(tmp_path / "u@2")


def test_a_writers_prefix_is_told_how_to_become_a_source(tmp_path):
    make(tmp_path, "t-00000-of-00001.gz", "u-notes")
    with pytest.raises(FileNotFoundError, match=r"add -\* to read the shards"):
        tfr.list_files(tmp_path / "t")
    assert listed(tmp_path, "t-*") == ["t-00000-of-00001.gz"]
    with pytest.raises(FileNotFoundError) as caught:
        tfr.list_files(tmp_path / "u")
    assert "prefix" not in caught.value.strerror


@pytest.mark.parametrize("source", ["absent", "absent*", "empty", "absent@99999999999"])
def test_no_match_fails_at_the_call(tmp_path, source):
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match=source[:5]):
        tfr.read_records(tmp_path / source)


@needs.posix
def test_what_is_no_source():
    with pytest.raises(FileNotFoundError, match="empty"):
        tfr.read_records([])
    for source in (None, 3, tfr.encode_record(b"data")):
        with pytest.raises(tfr.InvalidArgumentsError):
            tfr.read_records(source)


def test_a_hole_in_the_numbering(tmp_path):
    make(tmp_path, "t-00000-of-00003", "t-00002-of-00003")
    for source in (tmp_path, tmp_path / "t-*"):
        with pytest.warns(tfr.TFRecordWarning, match="t-00001-of-00003") as caught:
            report = tfr.scan(source)
        assert caught[0].filename == __file__
        assert (report.ok, report.damage, report.missing) == (False, [], [str(tmp_path / "t-00001-of-00003")])


def test_what_is_no_hole(tmp_path):
    make(tmp_path, "a/t-00000-of-00002", "a/t-00001-of-00002", "b/t-1-of-2", "b/t-2-of-2")
    assert tfr.scan([tmp_path / "a/t-00000*", tmp_path / "b", tmp_path / "b/t-2-of-2"]).ok


def test_mixed_sets_in_a_directory(tmp_path):
    make(tmp_path, "train-00000-of-00001", "test-00000-of-00001")
    with pytest.warns(tfr.TFRecordWarning, match="mixes 2 sets.*test-.*train-"):
        assert len(listed(tmp_path)) == 2


@needs.posix
@pytest.mark.parametrize("name", ["with space", "[a]{b}*?", "данные-数据", "caf\udce9", "x" * 255])
def test_odd_names(tmp_path, name):
    with tfr.RecordWriter(tmp_path / name) as writer:
        writer.write(b"a")
    assert list(tfr.read_records([tmp_path / name, tmp_path])) == [b"a", b"a"]
    assert tfr.read_records(tmp_path).state_dict()["files"]["count"] == 1
    (tmp_path / name).write_bytes(b"\1")
    assert tfr.scan(tmp_path).damage[0].path == str(tmp_path / name)


@pytest.mark.parametrize("newer", ["a-0-of-1", "a-0-of-2.gz"])
def test_two_sets_of_one_prefix_warn(tmp_path, newer):
    make(tmp_path, "a-0-of-2", "a-1-of-2", newer, newer.replace("0-of-2", "1-of-2"))
    for source in (tmp_path / "a-*", tmp_path / "**", list(tmp_path.iterdir())):
        with pytest.warns(tfr.TFRecordWarning, match="records may come twice"):
            tfr.list_files(source)
    assert listed(tmp_path, "a-*-of-2") == ["a-0-of-2", "a-1-of-2"]


def test_sets_that_are_no_rivals(tmp_path):
    make(tmp_path, "a-0-of-1", "b-0-of-1", "c/a-0-of-2", "c/a-1-of-2")
    assert len(listed(tmp_path, "**/**/*")) == 4
    assert len(tfr.list_files([tmp_path / "a-0-of-1"] * 2)) == 2
    make(tmp_path, "a-3-of-9")
    assert len(tfr.list_files([tmp_path / "a-0-of-1", tmp_path / "a-3-of-9"])) == 2


@needs.posix
def test_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    make(tmp_path, "home/a")
    (tmp_path / "home" / "a:Zone.Identifier").write_text("[ZoneTransfer]\nZoneId=3\n")
    assert tfr.list_files("~") == tfr.list_files("~/a*") == [str(tmp_path / "home" / "a")]
    make(tmp_path, "~/b")
    assert tfr.list_files("~/*") == ["~/b"]
