"""`tfrecord cat` and `tfrecord convert`, as processes."""

import csv
import gzip
import json
import os
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import COMMAND, put, python, run
from shards import write_ids

import tfrecord_rs as tfr


def examples(source):
    return [
        {key: getattr(value, "tolist", lambda v=value: v)() for key, value in row.items()}
        for row in tfr.read_examples(source)
    ]


def canonical(tf, record):
    try:
        message = tf.train.SequenceExample.FromString(record)
    except Exception:
        return record
    for part, entries in [
        ("context", message.context.feature),
        ("feature_lists", message.feature_lists.feature_list),
    ]:
        if not entries:
            message.ClearField(part)
    return message.SerializeToString(deterministic=True)


def through_json(source, output):
    """Returns the lines on the way, each read as strictly as jq does."""
    lines = run("cat", source, code=0).stdout
    run("convert", "-", "--from=jsonl", "-o", output, input=lines, code=0)

    def exact(digits):
        assert float(digits) == int(digits)

    return [json.loads(line, parse_constant=pytest.fail, parse_int=exact) for line in lines.split("\n")[:-1]]


@pytest.mark.corpus_kinds("example", "sequence_example", "raw", "event")
def test_cat_then_convert_on_the_corpus(tf, corpus, corpus_entry, tmp_path):
    assert len(through_json(corpus / corpus_entry["file"], tmp_path / "back")) == corpus_entry["records"]
    before, after = (
        list(tfr.read_records(path)) for path in (corpus / corpus_entry["file"], tmp_path / "back")
    )
    if "example" in corpus_entry["kind"]:
        before, after = ([canonical(tf, record) for record in records] for records in (before, after))
    assert before == after


kinds = [
    st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 9), max_size=3).map(np.int64),
    st.lists(st.floats(width=32).map(lambda x: np.nan if x != x else x), max_size=3).map(np.float32),
    st.lists(st.binary(max_size=4) | st.text(max_size=4).map(str.encode), max_size=3).map(
        lambda values: values or np.empty(0, "S1")
    ),
]
keys = st.sampled_from(["a", "b", "", "a/b", "steps", "int64", "$text", "feature_lists/a", 'é"'])
records = st.builds(
    lambda values, lists: (
        tfr.encode_example(values)
        + tfr.encode_example(
            {}, feature_lists={f"feature_lists/{key}": steps for key, steps in lists.items()} or None
        )
    ),
    st.dictionaries(keys, st.one_of(st.just([]), *kinds), max_size=4),
    st.dictionaries(keys, st.one_of(st.lists(kind, max_size=3) for kind in kinds), max_size=3),
)


@settings(max_examples=15)
@given(st.lists(records | st.sampled_from([b"\xff\x00", b'{"a": 1}']), min_size=40, max_size=60))
def test_cat_then_convert_on_any_records(tf, tmp_path_factory, records):
    folder = tmp_path_factory.mktemp("json")
    through_json(put(folder / "x", records), folder / "back")
    assert [canonical(tf, each) for each in tfr.read_records(folder / "back")] == [
        canonical(tf, each) for each in records
    ]


def test_an_empty_feature_whose_key_is_a_list_elsewhere(tmp_path):
    records = [tfr.encode_example({}, feature_lists={"a": [[1]]}), tfr.encode_example({"a": np.int64([])})]
    through_json(put(tmp_path / "x", records), tmp_path / "back")
    assert list(tfr.read_records(tmp_path / "back")) == records


def test_the_form_of_the_lines(tmp_path):
    values = {
        "n": 3,
        "x": np.float32([0.1, 2, 7.038531e-26]),
        "s": "é",
        "big": 2**60,
        "nan": np.nan,
        "raw": b"\xff",
    }
    lines = run(
        "cat", put(tmp_path / "x", [tfr.encode_example(values), tfr.encode_example({"n": 0.5})])
    ).stdout
    first, second = map(json.loads, lines.splitlines())
    assert np.float32(first["x"].pop()) == values["x"][2]
    assert first == {
        "big": {"int64": [str(2**60)]},
        "n": [3],
        "nan": {"float32": ["NaN"]},
        "raw": {"base64": ["/w=="]},
        "s": ["é"],
        "x": [0.1, 2.0],
    }
    assert second == {"n": {"float32": [0.5]}}


def converted(tmp_path, name, data, *options, code=0):
    (tmp_path / name).write_bytes(data)
    done = run("convert", tmp_path / name, "-o", tmp_path / "out", "--force", *options, code=code)
    if code == 0:
        return examples(tmp_path / "out")
    assert os.listdir(tmp_path) == [name]
    (message,) = done.stderr.splitlines()
    assert name in message
    return message


JSON = '{"n": 3, "ok": true, "t": "2024-01-02", "in": {"a": []}}\n{"n": 0.5, "t": null, "in": {"a": [1]}}\n'
FROM_JSON = [{"n": [3.0], "ok": [1], "t": [b"2024-01-02"], "in/a": []}, {"n": [0.5], "in/a": [1]}]


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("x.jsonl", JSON.encode(), []),
        ("x.JSON", b"\xef\xbb\xbf" + JSON.replace("\n", "\r\n \r\n").encode().rstrip(), []),
        ("x.ndjson.gz", gzip.compress(JSON.encode()), []),
        ("x.txt", JSON.encode("utf-16"), ["--from=jsonl", "--encoding=utf-16"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_json_as_people_save_it(tmp_path, name, data, options):
    assert converted(tmp_path, name, data, *options) == FROM_JSON
    assert repr(tfr.infer_features(tmp_path / "out")["n"]) == "Fixed('float32')"


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b'{"a": 1}\n{"a": 2', "line 2"),
        (b'[{"a": 1}]', "jq -c"),
        (b'{\n"a": 1\n}', "one whole JSON object"),
        (b'{"a": 1}\n{"a": "1"}', "text in one place"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"a/b": 1, "a": {"b": 2}}', "twice"),
        (b'{"a": [{"b": 1}, 2]}', "mixes objects"),
        (b'{"a": [{"b": 1}, {"c": 2}]}', "--drop a/b"),
        (b'{"a": [[[1]]]}', "nested deeper"),
        (b'{"a": [1, null]}', "nulls"),
        (b'{"a": [[1], {"float32": [0.5]}]}', "different kinds"),
        (b'{"a": 16777217}\n{"a": 0.5}', "--float"),
        (b'{"a": 18446744073709551616}', '"a"'),
        (b'{"a": 1e999}', "1e999"),
        (b'{"a": {"base64": ["?"]}}', "base64"),
        (b'{"a": "\xe9"}', "--encoding"),
        ('{"a": 1}'.encode("utf-16"), "--encoding"),
        (b"[" * 100_000, "line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_names_the_cause(tmp_path, data, why):
    assert why in converted(tmp_path, "x.jsonl", data, code=1)


CSV = 'id,price,zip,note,day,sold\n9007199254740993,3,007,"é, ""b""",2024-01-02,TRUE\n,0.5,123,NA,,false\n'
FROM_CSV = [
    {
        "id": [2**53 + 1],
        "price": [3.0],
        "zip": [b"007"],
        "note": ['é, "b"'.encode()],
        "day": [b"2024-01-02"],
        "sold": [1],
    },
    {"price": [0.5], "zip": [b"123"], "note": [b"NA"], "sold": [0]},
]
EUROPEAN = CSV.replace(",", ";").replace("é;", "é,").replace("0.5", "0,5")


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("x.csv", CSV.encode(), []),
        ("x.csv", b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n\r\n").encode() + b",,,,,\r\n  \r\n", []),
        ("x.csv", CSV.replace("\n", ",\n").replace(",3,", ", +3 ,").replace("\n,0", "\nNA,0").encode(), []),
        ("x.csv.gz", gzip.compress(CSV.rstrip().encode()), []),
        ("x.csv", EUROPEAN.encode("cp1252"), ["--delimiter=;", "--decimal=,", "--encoding=cp1252"]),
        ("x.tsv", EUROPEAN.replace(";", "\t").encode("utf-16"), ["--decimal=,", "--encoding=utf-16"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_csv_as_people_save_it(tmp_path, name, data, options):
    assert converted(tmp_path, name, data, *options) == FROM_CSV


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (EUROPEAN.encode(), "--decimal ','"),
        (CSV.encode("cp1252"), "--encoding"),
        (CSV.encode("utf-16"), "--encoding"),
        (b'a,b\n"0,5",1\n', "--decimal ','"),
        (b'a,b\n"1,234.50",1\n', "plain numbers"),
        (b"a,b\n$5,1\n", "--text 'a'"),
        (b"a,b\n1,2,3\n", "Expected 2 columns"),
        (b"Sales\na,b\n1,2\n", "first line"),
        (b"a,a\n1,2\n", "two columns"),
        (b"a,\n0,2\n", "no name"),
        (b"1.5,2\n3,4\n", "holds numbers"),
        (b"a\n0.5\n16777217\n", "row 2"),
        (b'a,b\n1,"open\n2,x\n', "quote"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_csv_names_the_cause(tmp_path, data, why):
    assert why in converted(tmp_path, "x.csv", data, code=1)


def test_the_last_row_of_a_long_csv_counts_towards_its_types(tmp_path):
    (tmp_path / "x.csv").write_text("a,b,pad\n" + f"1,1,{'p' * 1000}\n" * 20_000 + "0.5,x,p\n")
    assert (
        "'b' became text, because of 'x'"
        in run("convert", tmp_path / "x.csv", "-o", tmp_path / "out", code=0).stderr
    )
    assert [spec.dtype for spec in tfr.infer_features(tmp_path / "out").values()] == [
        "float32",
        "bytes",
        "bytes",
    ]


def test_float_and_text_are_asked_for(tmp_path):
    options = ["--float=a", "--text=b"]
    assert converted(tmp_path, "x.csv", b"a,b\n16777217,5\n,6\n", *options) == [
        {"a": [2.0**24], "b": [b"5"]},
        {"b": [b"6"]},
    ]
    assert converted(tmp_path, "x.jsonl", b'{"a": 16777217}', "--float=a") == [{"a": [2.0**24]}]
    for empty in (b"", b"a,b\n"):
        assert converted(tmp_path, "x.csv", empty) == []


def test_csv_runs_no_formula(tmp_path):
    texts = ["=1+1", " +SUM(A1)", "-2", "@x", "\t=1", "plain"]
    records = [
        tfr.encode_example({"=key": text, "list": [text, b"\xff"], "n": -1}) for text in [*texts, b"\xff"]
    ]
    run("convert", put(tmp_path / "x", records), "-o", tmp_path / "x.csv", code=0)
    with open(tmp_path / "x.csv", newline="") as file:
        head, *rows = csv.reader(file)
    assert head == ["'=key", "list", "n"]
    assert [row[0] for row in rows] == [*(f"'{text}" for text in texts[:-1]), "plain", "base64:/w=="]
    assert (json.loads(rows[0][1]), rows[0][2]) == (["=1+1", "base64:/w=="], "-1")


@pytest.mark.corpus_kinds("example", "sequence_example")
def test_parquet_and_back_on_the_corpus(corpus, corpus_entry, tmp_path):
    path = corpus / corpus_entry["file"]
    run("convert", path, "-o", tmp_path / "x.parquet", code=0)
    run("convert", tmp_path / "x.parquet", "-o", tmp_path / "back", code=0)
    features = tfr.infer_features(path, sample_bytes=None)
    before, after = (
        repr(pa.table(tfr.read_arrow(each, features)).to_pylist()) for each in (path, tmp_path / "back")
    )
    assert before == after == repr(pq.read_table(tmp_path / "x.parquet").to_pylist())


def test_parquet_text_and_faults(tmp_path):
    path = put(tmp_path / "x", [tfr.encode_example({"name": "é", "n": 1})])
    run("convert", path, "-o", tmp_path / "x.parquet", "--text=name", code=0)
    assert pq.read_table(tmp_path / "x.parquet").to_pylist() == [{"n": 1, "name": "é"}]
    run("convert", path, "-o", tmp_path / "y.parquet", "--text=n", code=2)
    whole = (tmp_path / "x.parquet").read_bytes()
    for damaged in (whole[:-20], whole[:4] + bytes(40) + whole[44:]):
        (tmp_path / "x.parquet").write_bytes(damaged)
        assert "x.parquet" in run("convert", tmp_path / "x.parquet", "-o", tmp_path / "out", code=1).stderr


def test_recompressing_and_resharding(tmp_path):
    (tmp_path / "out").mkdir()
    paths = write_ids(tmp_path, [6, 4], "gzip")
    for name, options, expected in [
        ("a.tfrecord.zst", ["--level=5"], [("a.tfrecord.zst", "zstd", 10)]),
        ("b@2.gz", [], [("b-00000-of-00002.gz", "gzip", 5), ("b-00001-of-00002.gz", "gzip", 5)]),
        ("c", ["--max-records=99", "--compression=zlib"], [("c-00000-of-00001.tfrecord", "zlib", 10)]),
        ("d.v1.tfrecord.gz", ["--shards=1"], [("d.v1-00000-of-00001.tfrecord.gz", "gzip", 10)]),
    ]:
        run("convert", *paths, "-o", tmp_path / "out" / name, *options, code=0)
        report = tfr.scan(tmp_path / f"out/{name[0]}*")
        assert [(os.path.basename(file.path), file.codec, file.records) for file in report.files] == expected
        run("convert", *paths, "-o", tmp_path / "out" / name, *options, code=2)
    piped = subprocess.check_output([*COMMAND, "convert", *paths, "-o", "-"])
    assert tfr.decode_records(piped) == list(tfr.read_records(paths))


def test_a_shuffle_depends_only_on_the_records_and_the_seed(tmp_path, cache):
    orders = []
    for codec, seed in [("none", 1), ("zstd", 1), ("none", 2)]:
        paths = write_ids(tmp_path, [60, 40], codec)
        run("convert", *paths, "-o", tmp_path / "out", "--shuffle", f"--seed={seed}", "--force", code=0)
        orders.append([row["id"][0] for row in examples(tmp_path / "out")])
    assert orders[0] == orders[1] != orders[2]
    assert sorted(orders[0]) == list(range(100)) != orders[0]
    assert not cache.exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "x.csv -o y.parquet",
        "x.csv part-0 -o y",
        "part-0 -o y.csv --shards=2",
        "part-0 -o y --shards=2 --max-records=2",
        "part-0 -o y --compression lz4",
        "part-0 -o y.jsonl.zst",
        "part-0 -o y@2.jsonl",
        "part-0 -o y@2.tfrecord --shards 3",
        "part-0 -o absent/y",
        "part-0 -o .",
        "x.csv -o y --encoding=klingon",
        "x.csv -o y --delimiter=ab",
        "x.csv -o y --text=absent",
        "- - -o y",
    ],
)
def test_wrong_calls(tmp_path, arguments):
    write_ids(tmp_path, [1])
    (tmp_path / "x.csv").write_text("a\n1\n")
    run("convert", *arguments.split(), cwd=tmp_path, code=2)
    assert sorted(os.listdir(tmp_path)) == ["part-0", "x.csv"]


@pytest.mark.parametrize("number", [2**24 + 1, 2**53 + 1, -(2**63) - 1, 10**30])
@pytest.mark.parametrize(
    ("name", "text"), [("x.csv", "id\n0.5\n{}\n"), ("x.jsonl", '{{"id": 0.5}}\n{{"id": [{}]}}\n')]
)
def test_an_integer_among_floats_is_refused_unless_asked_for(tmp_path, name, text, number):
    data = text.format(number).encode()
    assert all(word in converted(tmp_path, name, data, code=1) for word in ("id", str(number), "--float"))
    assert converted(tmp_path, name, data, "--float=id")[1] == {"id": [float(np.float32(number))]}
    assert converted(tmp_path, name, text.format(2**70).encode())[1] == {"id": [2.0**70]}


def test_a_number_beyond_any_float_is_refused(tmp_path):
    assert "--text" in converted(tmp_path, "x.csv", b"code\ninf\n12e345\n", code=1)


@pytest.mark.parametrize("name", ["x.csv", "x.jsonl", "x.parquet"])
def test_large_floats_warn_once_unless_asked_for(tmp_path, name):
    times = [1709294400.123, 1709294433.25]
    (tmp_path / "x.csv").write_text("\n".join(["at", *map(str, times)]))
    (tmp_path / "x.jsonl").write_text("\n".join(json.dumps({"at": [[time], []]}) for time in times))
    pq.write_table(pa.table({"at": [[[time], []] for time in times]}), tmp_path / "x.parquet")
    (warning,) = run("convert", tmp_path / name, "-o", tmp_path / "warned", code=0).stderr.splitlines()
    assert all(word in warning for word in ('"at"', "--float"))
    assert not run("convert", tmp_path / name, "-o", tmp_path / "asked", "--float=at", code=0).stderr
    assert run("cat", tmp_path / "asked").stdout == run("cat", tmp_path / "warned").stdout


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        ([{"m": {"text": "a"}}, {"m": {"text": ["b"]}}, {"m": {}}], [["m/text"], ["m/text"], []]),
        ([{"m": {"int64": [1], "n": 2}}, {"m": {"int64": [3]}}], [["m/int64", "m/n"], ["m/int64"]]),
        ([{"m": {"steps": 1}}, {"m": {"steps": []}}], [["m/steps"], ["m/steps"]]),
        ([{"$text": "a", "n": 1}, {"$text": "b"}], [["$text", "n"], ["$text"]]),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_name_has_one_meaning_in_every_line(tmp_path, rows, keys, step):
    data = "\n".join(map(json.dumps, rows[::step])).encode()
    assert list(map(sorted, converted(tmp_path, "x.jsonl", data))) == keys[::step]


def test_an_empty_list_among_lists_of_lists_is_a_feature_list(tmp_path):
    converted(tmp_path, "x.jsonl", b'{"a": []}\n{"a": [[1], [2, 3]]}')
    assert tfr.infer_features(tmp_path / "out") == {"a": tfr.FeatureList(tfr.VarLen("int64"))}


@pytest.mark.parametrize("last_row", [b"1,2", b"1,2,3", b"1,\xff", b"0.5,12345678901234567"])
def test_pyarrow_holds_no_python_object_when_the_command_ends(tmp_path, last_row):
    """One that a thread of its own frees during shutdown aborts the process, but only now and then."""
    (tmp_path / "x.csv").write_bytes(b"a,b\n" + b"1,0.5\n" * 5000 + last_row)
    code = """
        import gc
        from tfrecord_rs.cli import _lending, main
        gc.disable()
        _lending._PATIENCE = 1000
        print(main(["convert", sys.argv[1], "-o", sys.argv[2]], standalone_mode=False) or 0)
        print(sum(isinstance(each, _lending._Lent) for each in gc.get_objects()))"""
    output = python(code, tmp_path / "x.csv", tmp_path / "out").stdout
    assert output.split() == [str(int(last_row != b"1,2")), "0"]
