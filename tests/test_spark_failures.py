"""Writes on executors in processes of their own, with tasks that fail, die and run again."""

import glob
import os
import signal
import time

import pytest
from sessions import load, save, spark_session
from shards import ID, flat, ids

import tfrecord_rs as tfr

ROWS = 400_000


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_session("local-cluster[2,1,1024]", tmp_path_factory.mktemp("warehouse")) as session:
        yield session


def sabotaged(spark, folder, log, how):
    """Rows whose second task goes wrong once it has written some of them."""

    def feed(batches):
        from pyspark import TaskContext

        task = TaskContext.get()
        for batch in batches:
            if batch["id"][0].as_py() == ROWS - 1000 and (how == "always" or task.attemptNumber() == 0):
                while len({path.name.lstrip(".")[:32] for path in folder.glob("_temporary*/*")}) < 2:
                    time.sleep(0.05)
                with open(log, "a") as file:
                    file.write(f"{how}\n")
                if how == "executor dies":
                    daemon = os.getppid()
                    with open(f"/proc/{daemon}/stat") as status:
                        os.kill(int(status.read().rpartition(")")[2].split()[1]), signal.SIGKILL)
                raise RuntimeError("sabotaged")
            yield batch

    return spark.range(0, ROWS, 1, 2).mapInArrow(feed, "id long")


def stored(folder):
    return flat(ids(tfr.read_batches(folder, ID)))


@pytest.mark.parametrize("how", ["task fails", "executor dies"])
def test_a_task_that_runs_twice_leaves_each_row_once(spark, tmp_path, tf, how):
    folder = tmp_path / "out"
    save(sabotaged(spark, folder, tmp_path / "log", how), folder, maxRecordsPerFile=50_000)
    assert (tmp_path / "log").read_text() == f"{how}\n"
    assert sorted(os.listdir(folder))[0] == "_SUCCESS"
    assert len(os.listdir(folder)) == 9
    records = (
        tf.data.TFRecordDataset(tf.io.gfile.glob(f"{folder}/part-*")).batch(ROWS + 1).get_single_element()
    )
    found = tf.io.parse_example(records, {"id": tf.io.FixedLenFeature((), tf.int64)})["id"]
    assert sorted(found.numpy().tolist()) == stored(folder) == list(range(ROWS))
    assert tuple(load(spark, folder).selectExpr("count(id)", "count(distinct id)").first()) == (ROWS, ROWS)


def test_a_failed_job_leaves_the_older_data(spark, tmp_path):
    folder = tmp_path / "out"
    save(spark.range(3), folder)
    before = sorted(os.listdir(folder))
    with pytest.raises(Exception, match="sabotaged"):
        save(sabotaged(spark, folder, tmp_path / "log", "always"), folder)
    assert (sorted(os.listdir(folder)), stored(folder)) == (before, [0, 1, 2])


def test_a_commit_that_cannot_finish_is_undone(spark, tmp_path):
    def lose_the_first_shard(batches):
        for batch in batches:
            while batch["id"][0].as_py() == 1 and not (
                done := glob.glob(f"{tmp_path}/_temporary*/*.tfrecord")
            ):
                time.sleep(0.05)
            if batch["id"][0].as_py() == 1:
                os.unlink(done[0])
            yield batch

    save(spark.range(7, 9), tmp_path)
    before = sorted(os.listdir(tmp_path))
    with pytest.raises(Exception, match="must see the same folder"):
        save(spark.range(0, 2, 1, 2).mapInArrow(lose_the_first_shard, "id long"), tmp_path)
    assert (sorted(os.listdir(tmp_path)), stored(tmp_path)) == (before, [7, 8])
