"""`tfrecord convert` on tables as people have them, and the choice of keys."""

import csv
import io
import json
import subprocess

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import COMMAND, put, run
from test_table_types import CHAT, CHAT_ROW, plain, records_of

import tfrecord_rs as tfr
from tfrecord_rs import events
from tfrecord_rs._native import JsonReader, KeyChoice

CLEAN = "id,city,price\n1,Oslo,2.5\n2,Lima,0.75\n"
ROWS = [{"id": [1], "city": [b"Oslo"], "price": [2.5]}, {"id": [2], "city": [b"Lima"], "price": [0.75]}]


@pytest.fixture
def convert(tmp_path):
    """Gives the rows, or the message of a failure. What else was said is in its `said`."""

    def converted(name, content, *options, code=0):
        if isinstance(content, pa.Table):
            pq.write_table(content, tmp_path / name)
        elif content is not None:
            (tmp_path / name).write_bytes(content.encode())
        (tmp_path / "out").unlink(missing_ok=True)
        converted.said = run("convert", name, "-o", "out", *options, code=code, cwd=tmp_path).stderr
        if code:
            assert not (tmp_path / "out").exists()
            return converted.said
        return [
            {key: plain(value) for key, value in row.items()} for row in tfr.read_examples(tmp_path / "out")
        ]

    return converted


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", mark) for mark in ";\t|"),
        '"id";"city";"price"\r\n1;"Oslo";2.5\r\n2;"Lima";0.75\r\n',
        "\ufeffsep=:\r\n" + CLEAN.replace(",", ":"),
        '"sep=\t"\n' + CLEAN.replace(",", "\t"),
        "\n,,\n" + CLEAN,
        pd.read_csv(io.StringIO(CLEAN)).to_csv(),
        pd.read_csv(io.StringIO(CLEAN)).set_axis([1, 2]).to_csv(sep=";"),
    ],
)
def test_a_csv_as_it_was_saved_reads_like_the_clean_one(convert, text):
    assert convert("x.csv", text) == ROWS
    assert not convert.said


@pytest.mark.parametrize(
    ("text", "options", "first"),
    [
        ("genres\nAction|Comedy\nDrama|War\n", [], {"genres": [b"Action|Comedy"]}),
        ('id,text\n1,"a;b\n2;3\n4;5\n6;7"\n', [], {"id": [1], "text": [b"a;b\n2;3\n4;5\n6;7"]}),
        ("id,a|b|c\n1,x|y|z\n", [], {"id": [1], "a|b|c": [b"x|y|z"]}),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", [], {"id": [1], "tags": [b"a;b;c"]}),
        ("note\nyes; no\nmaybe\nso\n", [], {"note": [b"yes; no"]}),
        ("tags\na;b\nc;d\n", ["--delimiter", ","], {"tags": [b"a;b"]}),
        ("a;b\n", [], None),
    ],
)
def test_marks_inside_cells_are_not_delimiters(convert, text, options, first):
    assert next(iter(convert("x.csv", text, *options)), None) == first


@pytest.mark.parametrize("mark", ",;\t")
@pytest.mark.parametrize(
    ("above", "line"),
    [("Sales\n", 1), ("Sales,,\n,,\n", 1), ("\nSales, 2024\nin euros\n\n", 2), ('"Q1" sales\n', 1)],
)
def test_a_title_names_its_line_and_the_rows_to_skip(convert, above, line, mark):
    text, skipped = (above + CLEAN).replace(",", mark), above.count("\n")
    message = convert("x.csv", text, code=1)
    assert f"line {line}" in message
    assert "--skip-rows" in message
    assert f"--skip-rows {skipped}" in message or "cannot be split" in message
    assert convert("x.csv", text, "--skip-rows", skipped) == ROWS


@pytest.mark.parametrize(
    ("text", "keys", "advice"),
    [
        ("id,lat;lon\n1,59.9;10.7\n2,60.1;11.2\n", ["id", "lat;lon"], "--delimiter"),
        ("a;b;c, d\nx;y;z, z\n", ["a", "b", "c, d"], "--delimiter"),
        ("People\nname;city\nAnn;Oslo\n", ["People"], "--skip-rows"),
        ("Sales,2024\nname,count\na,1\nb,2\n", ["2024", "Sales"], "--skip-rows"),
    ],
)
def test_a_doubtful_layout_gives_a_warning(convert, text, keys, advice):
    assert list(convert("x.csv", text)[0]) == keys
    assert advice in convert.said


@pytest.mark.parametrize("text", ["a,,b\nq,r,s\nt,u,v\n", "a,b\n1,x,\n2,y,\n"])
def test_a_header_that_lacks_a_name_is_not_called_a_title(convert, text):
    assert "--skip-rows 1" not in convert("x.csv", text, code=1)
    assert "no line is left" in convert("x.csv", text, "--skip-rows", 3, code=1)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_key_may_be_in_only_some_files(convert, kind):
    for name, columns in {"1": {"a": [1, 2]}, "2": {"b": [3]}}.items():
        convert(f"{name}.{kind}", pd.DataFrame(columns).to_csv() if kind == "csv" else pa.table(columns))
    assert convert(f"*.{kind}", None, "--keys", "b") == [{}, {}, {"b": [3]}]


def test_half_of_a_map_can_be_dropped(convert):
    table = pa.table({"m": pa.array([[("a", 1), ("b", None)]], pa.map_(pa.string(), pa.int8()))})
    assert "--drop m/value" in convert("x.parquet", table, code=1)
    assert convert("x.parquet", None, "--drop", "m/value") == [{"m/key": [b"a", b"b"]}]


def test_an_index_that_is_more_than_row_numbers_is_not_dropped_in_silence(convert):
    assert convert("x.csv", ",a\n90017,1\n") == [{"a": [1]}]
    assert "first column with no name was left out" in convert.said
    assert "--drop ''" in convert("x.csv", "a,,c\n1,2,3\n", code=1)
    assert convert("x.csv", None, "--drop", "") == [{"a": [1], "c": [3]}]


def test_lists_of_objects_are_as_in_parquet(convert):
    rows = [{"x": []}, {"x": CHAT}, {"x": None}, {"x": [{"role": "a", "ids": [3], "at": None}]}]
    expected = convert("x.parquet", pa.Table.from_pylist(rows))
    assert expected[1] == CHAT_ROW
    assert convert("x.jsonl", lines(*rows)) == expected


def test_ordinary_objects_in_lists_are_not_taken_for_forms(convert):
    rows = [{"x": [{"text": ["a"]}], "y": {"steps": [{"n": 1}]}}, {"x": [{"text": ["b"], "n": 2}]}]
    expected = [{"x/text": [[b"a"]], "y/steps/n": [1]}, {"x/text": [[b"b"]], "x/n": [2]}]
    assert convert("x.jsonl", lines(*rows)) == expected


FLOATS = st.floats(-(2**24), 2**24) | st.sampled_from([float("inf"), float("nan")])
TEXTS = st.text(max_size=5)
MESSAGE = st.fixed_dictionaries({"role": TEXTS, "scores": st.lists(FLOATS, min_size=1, max_size=2)})
ROW = st.fixed_dictionaries(
    {},
    optional={
        "int": st.integers(-(2**63), 2**63 - 1) | st.none(),
        "é\\": st.lists(TEXTS, min_size=1, max_size=3),
        "in": st.fixed_dictionaries({"flag": st.booleans(), "float": FLOATS}),
        "steps": st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=2), min_size=1, max_size=2),
        "chat": st.lists(MESSAGE, min_size=1, max_size=3),
    },
)


@settings(max_examples=200)
@given(st.lists(ROW, max_size=4), st.booleans())
def test_json_gives_what_pythons_parser_and_write_example_give(rows, is_ascii):
    text = "".join(json.dumps(row, ensure_ascii=is_ascii) + "\n" for row in rows)
    reader = JsonReader([], KeyChoice([], []))
    reader.note(text)
    assert reader.records(text) == [tfr.encode_example(json.loads(line)) for line in text.split("\n")[:-1]]


def test_an_error_far_into_json_names_its_line(convert):
    text = lines({"a": "é" * 50}) * 9000 + "\r\n\n" + '{"é": 1,}\n'
    assert "line 9003, column 9" in convert("x.jsonl", text, code=1)


def test_large_uint64_keeps_its_bits_with_a_message(convert):
    large = pa.array([[2**64 - 1, 1]], pa.list_(pa.uint64()))
    pairs = pa.array([[(b"k", 2**63)]], pa.map_(pa.binary(), pa.uint64()))
    table = pa.table({"a": large, "b": pairs, "small": pa.array([1], pa.uint64())})
    assert convert("x.parquet", table) == [
        {"a": [-1, 1], "b/key": [b"k"], "b/value": [-(2**63)], "small": [1]}
    ]
    assert "'a' has uint64" in convert.said
    assert "small" not in convert.said
    assert convert("x.parquet", None, "--float", "a")[0]["a"] == [2.0**64, 1.0]


NESTED = {"id": 1, "a,b": "c", "in": {"x": 2, "y": 3}, "in.x": 4, "list": [{"p": 5, "q": 6}]}


@pytest.mark.parametrize("name", ["x.jsonl", "x.parquet"])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        (["--keys", "id,in"], "id in/x in/y"),
        (["--keys", "in/y", "--keys", "list/q, in.x"], "in/y in.x list/q"),
        (["--keys", "in", "--drop", "in/x"], "in/y"),
        (["--drop", '"a,b",in,list/p'], "id in.x list/q"),
    ],
)
def test_keys_and_drop_reach_into_a_table(convert, name, options, kept):
    content = lines(NESTED) if name == "x.jsonl" else pa.Table.from_pylist([NESTED])
    whole = convert(name, content)[0]
    assert convert(name, None, *options) == [{key: whole[key] for key in kept.split()}]
    assert "'in/z'" in convert(name, None, "--drop", "in/z", code=2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.jsonl", lines({"id": 1, "a b": [1, "x"]})),
        ("x.parquet", pa.table({"id": [1], "a b": [[1, None]]})),
        ("x.parquet", pa.table({"id": [1], "a b": [1e300]})),
    ],
)
def test_a_column_that_is_refused_can_be_dropped(convert, name, content):
    message = convert(name, content, code=1)
    assert "--drop 'a b'" in message
    assert "Raw" not in message
    assert "cast" not in message
    assert convert(name, None, "--drop", "a b") == [{"id": [1]}]


def test_keys_and_drop_on_csv(convert):
    assert convert("x.csv", "a,b\n$5,1\n$6,\n", "--keys", "b") == [{"b": [1]}, {}]
    assert "'c'" in convert("x.csv", None, "--keys", "b,c", code=2)
    assert "no column" in convert("x.csv", None, "--drop", "a,b", code=2)


def test_keys_and_drop_on_records(tmp_path, convert):
    rows = [{"id": 1, "image": b"x", "image/name": "a"}, {"id": 2, "image": 3}]
    put(tmp_path / "x", [tfr.encode_example(row, feature_lists={"steps": [[1]]}) for row in rows])
    assert convert("x", None, "--drop", "image,steps") == [{"id": [1], "image/name": [b"a"]}, {"id": [2]}]
    assert convert("x", None, "--keys", "steps", "--shuffle") == [{"steps": [[1]]}] * 2
    assert "'imgae'" in convert("x", None, "--drop", "imgae", code=2)
    assert "--drop image" in run("convert", "x", "-o", "x.csv", code=1, cwd=tmp_path).stderr
    run("convert", "x", "-o", "x.csv", "--keys", "image/name,id", code=0, cwd=tmp_path)
    assert (tmp_path / "x.csv").read_text() == '"image/name","id"\n"a",1\n,2\n'


@pytest.mark.parametrize(
    "last",
    [
        {},
        {"new": 1},
        {"id": [1, 2]},
        {"pair": None},
        {"pair": [1, 2, 3]},
        {"steps": [[1], [2, 3]]},
        {"bare": "a"},
    ],
    ids=str,
)
def test_a_late_record_gives_the_table_that_a_first_pass_would(tmp_path, last):
    usual = {"id": 1, "pair": [1, 2], "steps": [[1]], "pad": bytes(100_000)} | (
        {"bare": []} if "bare" in last else {}
    )
    with tfr.RecordWriter(tmp_path / "x") as writer:
        writer.write_many([tfr.encode_example(usual)] * 400 + [tfr.encode_example(usual | last)])
    run("convert", "x", "-o", "x.parquet", code=0, cwd=tmp_path)
    command = [*COMMAND, "convert", tmp_path / "x", "-o", "-", "--to", "parquet"]
    expected = pq.read_table(pa.BufferReader(subprocess.check_output(command)))
    assert len(expected) == 401
    assert pq.read_table(tmp_path / "x.parquet").equals(expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x", "x.parquet"]


def test_other_engines_read_our_parquet(tmp_path):
    columns = {"id": [-(2**63), None, 2**63 - 1] * 3, "tokens": [[1, 2], [], [2**40]] * 3, "city": [b"a"] * 9}
    put(tmp_path / "x", records_of(columns))
    run("convert", "x", "-o", "x.parquet", "--keys", "id,tokens,city", code=0, cwd=tmp_path)
    assert pl.read_parquet(tmp_path / "x.parquet").to_dict(as_series=False) == columns
    assert duckdb.read_parquet(str(tmp_path / "x.parquet")).fetchall() == list(
        zip(*columns.values(), strict=True)
    )


def test_a_log_folder_gives_its_scalars(tmp_path):
    for name in ("train", "=eval"):
        with events.EventWriter(tmp_path / "logs" / name) as writer:
            writer.add_scalar("loss", 0.5, 7)
    expected = {name: list(column) for name, column in events.read_scalars(tmp_path / "logs").items()}
    for _ in range(2):
        run("convert", "logs", "-o", "x.parquet", "--force", code=0, cwd=tmp_path)
        assert pq.read_table(tmp_path / "x.parquet").to_pydict() == expected
        (tmp_path / "logs/hparams.yaml").write_text("{}\n")
    run("convert", "logs", "-o", "x.csv", "--drop", "wall_time", code=0, cwd=tmp_path)
    assert list(csv.reader((tmp_path / "x.csv").read_text().splitlines())) == [
        ["run", "tag", "step", "value"],
        ["'=eval", "loss", "7", "0.5"],
        ["train", "loss", "7", "0.5"],
    ]

    (tmp_path / "logs/hparams.yaml").unlink()
    put(tmp_path / "logs/data", [tfr.encode_example({"id": 1})])
    for options, names in [([], ["id"]), (["--from", "tensorboard"], list(expected))]:
        run("convert", "logs", "-o", "x.parquet", "--force", *options, code=0, cwd=tmp_path)
        assert pq.read_schema(tmp_path / "x.parquet").names == names
