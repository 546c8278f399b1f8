"""Kills, races and commits with no answer: the rows end up right, once, and no published file is cleaned away."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyspark.sql import SparkSession

import icelift
from icelift.migration import pipeline
from icelift.staging.rewrite import Rewriter
from support.lake import TARGET
from support.patching import once_before

KILLED_BEFORE_COMMIT = """
import os, signal, sys, icelift
from pyiceberg.catalog.sql import SqlCatalog
SqlCatalog.commit_table = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
icelift.main(sys.argv[1:])
"""


def fill(lake, files=3):
    for number in range(files):
        lake.write(f"p={number}/a", {"id": [number]})


@pytest.mark.extra
def test_a_real_kill_publishes_nothing_and_the_rerun_adopts_its_batches(lake):
    fill(lake)
    flags = ["--source", lake.source, "--target", TARGET, "--warehouse", lake.warehouse, "--batch-size", "1"]
    # Under an ASCII locale and another time zone, which must not matter either.
    environment = os.environ | {"LC_ALL": "C", "TZ": "Pacific/Kiritimati"}
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_BEFORE_COMMIT, "ctas", *flags], env=environment, capture_output=True
    )
    assert killed.returncode == -9
    assert all(line.endswith(b"...") for line in killed.stderr.splitlines()), "Spark's log stays off the terminal"
    assert not lake.catalog().table_exists(TARGET)

    os.utime(lake.write("p=2/a", {"id": [20]}), ns=(1, 1))
    assert lake.run("ctas", "--batch-size", "1").finding("batches-adopted")["count"] == 2
    assert lake.column("id") == [0, 1, 20]


def test_batches_of_another_plan_are_not_adopted(lake, monkeypatch):
    fill(lake, 2)
    once_before(monkeypatch, pipeline, "verify_candidate", lambda: 1 / 0)
    assert "ZeroDivisionError" in lake.run("ctas", "--batch-size", "1", "--compute", "id = id + 1", expect=5)["error"]
    result = lake.run("ctas", "--batch-size", "1", "--compute", "id = id + 2", "--verify", "metadata")
    assert "batches-adopted" not in result.codes
    assert lake.column("id") == [2, 3]


@pytest.mark.parametrize("first_run", [True, False])
def test_the_loser_of_a_race_doubles_nothing(lake, monkeypatch, first_run):
    flags = ["--verify", "metadata"]
    if not first_run:
        fill(lake, 1)
        lake.run("ctas", *flags)
    for number in (1, 2) if not first_run else (0, 1, 2):
        lake.write(f"p={number}/a", {"id": [number]})
    once_before(monkeypatch, SqlCatalog, "commit_table", lambda: lake.run("ctas", *flags))
    assert not lake.run("ctas", *flags)["committed"]
    assert lake.column("id") == [0, 1, 2]
    on_disk = sorted(str(path) for path in (lake.warehouse / "db").rglob("*.parquet"))
    assert on_disk == [file.file_path for file in lake.data_files()]


def test_a_loser_leaves_the_batches_that_the_winner_adopted(lake, monkeypatch):
    fill(lake, 2)
    flags = ["--verify", "metadata", "--batch-size", "1"]
    once_before(monkeypatch, SqlCatalog, "commit_table", lambda: lake.run("ctas", *flags))
    lake.run("ctas", *flags)
    assert lake.column("id") == [0, 1]


def test_two_runs_at_once(lake):
    fill(lake)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(icelift.add_files, lake.source, TARGET, warehouse=lake.warehouse) for _ in range(2)]
    assert sorted(run.result().committed for run in runs) == [False, True]
    assert lake.column("id") == [0, 1, 2]


@pytest.mark.parametrize("landed", [True, False])
def test_a_commit_without_an_answer_is_checked_and_nothing_is_cleaned_up(lake, monkeypatch, landed):
    fill(lake, 1)
    commit = SqlCatalog.commit_table

    def time_out(*arguments):
        if landed:
            commit(*arguments)
        raise TimeoutError("no answer")

    with monkeypatch.context() as patched:
        patched.setattr(SqlCatalog, "commit_table", time_out)
        lake.run("ctas", "--verify", "metadata", expect=0 if landed else 4)
    assert list((lake.warehouse / "db").rglob("*.parquet"))
    assert lake.run("ctas", "--verify", "metadata")["committed"] is not landed
    assert lake.column("id") == [0]


@pytest.mark.parametrize(
    ("owner", "step"), [(Rewriter, "run"), (pipeline, "verify_candidate"), (pipeline, "check_source_unchanged")]
)
def test_a_source_that_moves_during_the_run_is_listed_again(lake, monkeypatch, owner, step):
    fill(lake, 2)
    lake.write("p=2/a", {"id": pa.array([2], pa.uint8())})

    def move():
        (lake.source / "p=0/a").unlink()
        (lake.source / "p=2/a").unlink()
        lake.write("p=1/a", {"id": [10, 11]})

    once_before(monkeypatch, owner, step, move)
    icelift.snapshot(lake.source, TARGET, warehouse=lake.warehouse)
    assert lake.column("id") == [10, 11]


@pytest.mark.parametrize("strategy", ["snapshot", "ctas"])
@pytest.mark.parametrize("codec", ["snappy", "brotli"])
def test_damaged_pages_under_a_sound_footer_are_refused_by_name(lake, strategy, codec):
    lake.write("good", {"id": [1]})
    path = lake.write("bad file", {"id": list(range(5000))}, compression=codec, write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[100:110] = bytes(10)
    path.write_bytes(content)
    assert lake.refused(strategy).finding("damaged-file")["file"] == str(path)


def test_the_callers_session_neither_matters_nor_changes(lake, spark):
    lake.write_with_spark("t=2024-03-10 02%3A30%3A00/a", "select timestamp'2024-03-10 02:30:00' ts, 1 n, 2 N2")
    hostile = {"session.timeZone": "America/New_York", "ansi.enabled": "false", "caseSensitive": "true"}
    caller = spark.newSession()
    for key, value in hostile.items():
        caller.conf.set(f"spark.sql.{key}", value)
    caller.createDataFrame([], "n int")  # makes it the active session
    before = caller.sql("set").collect()
    try:
        lake.run("ctas", "--partition-types", "t timestamptz", "--compute", "hour = hour(ts) + n2")
        assert SparkSession.getActiveSession()._jsparkSession.equals(caller._jsparkSession)
        assert caller.sql("set").collect() == before
    finally:
        spark.createDataFrame([], "n int")
    (row,) = lake.table().scan().to_arrow().to_pylist()
    assert (row["hour"], row["t"], row["ts"].isoformat()) == (4, row["ts"], "2024-03-10T02:30:00+00:00")
