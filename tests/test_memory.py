"""Running out of memory is a typed error wherever it happens, and a restart loses nothing."""

import os
import subprocess
import sys

import capped
import numpy as np
import pytest
from capped import MIB, filled_tensor
from reference import put, python

import tfrecord_rs as tfr

RUNS = 300 if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else 24
ALLOW = f"sys.path.append({os.path.dirname(__file__)!r}); from capped import MIB, allow"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    capped.write_inputs(folder := tmp_path_factory.mktemp("capped"))
    return folder


@pytest.mark.parametrize("entry", capped.ENTRIES)
def test_each_entry_point_under_a_cap(inputs, entry, pytestconfig):
    runs = RUNS // 2 if pytestconfig.getoption("quick") else RUNS
    command = [sys.executable, capped.__file__, entry, "0", str(runs)]
    done = subprocess.run(command, cwd=inputs, capture_output=True, text=True, check=True)
    outcomes = {line.partition("\t")[0] for line in done.stdout.splitlines()}
    assert outcomes == {"done", "refused"}, done.stdout + done.stderr


def test_parquet_is_refused_when_a_thread_would_have_no_room(inputs):
    code = """
        import capped
        capped._table_files.require_pyarrow()
        import tfrecord_rs.cli._from_parquet
        convert = capped.ENTRIES["from_parquet"]
        print(*{capped.outcome(convert, (), kib << 10) for kib in range(0, 512, 32)})"""
    assert python(code, prelude=ALLOW + "\n", cwd=inputs).stdout == "refused\n"


def test_a_shortage_loses_no_record(tmp_path):
    records = [tfr.encode_example({"id": id, "x": np.zeros(8 * MIB * (id == 2), np.int8)}) for id in range(5)]
    code = f"""
        {ALLOW}
        features = {{"id": tfr.Fixed("int64"), "x": tfr.VarLen("int64")}}
        reader = tfr.read_batches(sys.argv[1], features, threads=1, on_error="skip")
        allow(45 * MIB)
        print(next(reader)["id"].tolist())
        try:
            next(reader)
        except tfr.TFRecordError as error:
            print(isinstance(error, MemoryError), error.record, reader.damage)
        allow(1000 * MIB)
        print([id for batch in reader for id in batch["id"].tolist()])"""
    output = python(code, put_quickly(tmp_path / "f", records)).stdout
    assert output.splitlines() == ["[0, 1]", "True 2 []", "[2, 3, 4]"]


@pytest.mark.parametrize("read", ["read_examples(*source, threads=1)", "read_batches(*source, **whole)"])
def test_a_restart_after_a_shortage_loses_no_record(tmp_path, read):
    records = [tfr.encode_example({"id": id, "x": np.zeros(8 * MIB * (id == 3), np.int8)}) for id in range(6)]
    code = f"""
        {ALLOW}
        import numpy as np
        source = sys.argv[1], {{"id": tfr.Fixed("int64"), "x": tfr.VarLen("int64")}}
        whole, seen = dict(threads=1, batch_size=2, drop_remainder=True), []
        reader, restarted = tfr.{read}, tfr.{read}
        allow(45 * MIB)
        try:
            seen.extend(item["id"] for item in reader)
        except MemoryError:
            allow(1000 * MIB)
            restarted.load_state_dict(reader.state_dict())
        print(np.ravel(seen + [item["id"] for item in restarted]))
        print(np.ravel([item["id"] for item in reader])[-2:])"""
    output = python(code, put_quickly(tmp_path / "f", records)).stdout
    assert output.splitlines() == ["[0 1 2 3 4 5]", "[4 5]" if "examples" in read else "[3 4]"]


def test_a_batch_that_is_half_written_says_so(tmp_path):
    code = f"""
        {ALLOW}
        import pyarrow as pa
        batch = pa.record_batch({{"x": [b"small"] * 200_000 + [bytes(60 * MIB)]}})
        with tfr.RecordWriter(sys.argv[1], threads=1) as writer:
            allow(30 * MIB)
            try:
                writer.write_batch(batch)
            except MemoryError as error:
                print(*error.__notes__)"""
    note = python(code, tmp_path / "f").stdout
    assert note == f"the first {tfr.scan(tmp_path / 'f').records} rows of this batch were written\n"


def put_quickly(path, records):
    with tfr.RecordWriter(path) as writer:
        writer.write_many(records)
    return path


def test_filling_is_limited_for_a_whole_batch(tmp_path):
    record, features = tfr.encode_example({"t": filled_tensor(16 * MIB)}), {"t": tfr.Tensor("float32")}
    with pytest.raises(tfr.TFRecordError, match="256 MiB"):
        tfr.parse_batch([record] * 5, features)
    code = f"""
        {ALLOW}
        allow(1000 * MIB)
        features = {{"t": tfr.Tensor("float32")}}
        for read in tfr.read_examples, tfr.Dataset:
            print(sum(record["t"][-1] for record in read(sys.argv[1], features, threads=1)))"""
    assert python(code, put(tmp_path / "f", [record] * 24)).stdout.split() == ["24.0"] * 2


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_a_table_of_many_sparse_keys_takes_flat_memory(tmp_path, output):
    source = put_quickly(tmp_path / "f", (tfr.encode_example({f"k{n}": n}) for n in range(5000)))
    code = """
        from tfrecord_rs.cli import main
        assert not main(["convert", sys.argv[1], "-o", sys.argv[2]], standalone_mode=False)
        print(next(int(line.split()[1]) >> 10 for line in open("/proc/self/status") if "VmHWM" in line))"""
    assert int(python(code, source, tmp_path / output).stdout) < 300
