"""Time travel in a table that was made with --history gives what Delta gives."""

import os
import time

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from icelift.core.history_extent import Extent, parse_extent
from icelift.sources.delta.history import MAX_VERSIONS
from icelift.staging.snapshot_chain import blocks_of
from support import delta_logs
from support.lake import contents
from support.live import QUICK
from support.readers import duck
from support.spark_sessions import with_delta
from support.spark_tables import SparkTable
from support.upkeep import EXPIRE_ALL

MAPPED = "tblproperties ('delta.enableDeletionVectors' = true, 'delta.columnMapping.mode' = 'name')"


def as_rows(frame):
    return [(field.name, field.dataType) for field in frame.schema], sorted(map(tuple, frame.collect()), key=repr)


def at(lake, **options):
    return lake.spark.read.format("iceberg").options(**options).load(lake.table().metadata_location)


def tags(lake):
    return sorted(int(name.rpartition("-")[2]) for name in lake.table().refs() if name != "main")


@pytest.mark.long
@pytest.mark.parametrize("command", ["snapshot --format-version 3", "ctas"])
def test_every_version_reads_as_in_delta(lake, command):
    delta, name = with_delta(lake.spark), f"delta.`{lake.source}`"
    statements = [
        f"create table {{t}} using delta {MAPPED} as select string(id) as id, 1 as gone from range(2)",
        f"replace table {{t}} using delta partitioned by (p) {MAPPED} "
        "as select id, id % 2 as p, 'x' as gone, named_struct('a', id) as s from range(0, 6, 1, 1)",
        "alter table {t} drop column gone",
        "delete from {t} where id = 0",
        "alter table {t} rename column s.a to b",
        "alter table {t} add column gone int",
        "insert into {t} values (7, 1, struct(7), 7)",
        "delete from {t} where p = 1",
        "restore table {t} to version as of 6",
        "delete from {t} where id = 2",
    ]
    for statement in statements:
        delta.sql(statement.replace("{t}", name))
    lake.run(*command.split(), "--history", "all")

    table, times = lake.table(), dict(delta.sql(f"describe history {name}").select("version", "timestamp").collect())
    assert tags(lake) == list(range(len(statements)))
    for version in tags(lake):
        snapshot = table.snapshot_by_name(f"delta-version-{version}")
        assert as_rows(at(lake, versionAsOf=snapshot.snapshot_id)) == as_rows(
            delta.sql(f"from {name} version as of {version}")
        )
        assert table.snapshot_as_of_timestamp(round(times[version].timestamp() * 1000)) == snapshot
    scan = (
        f"iceberg_scan('{table.metadata_location}', snapshot_from_id = {table.refs()['delta-version-3'].snapshot_id})"
    )
    assert duck().sql(f"select sum(id) from {scan}").fetchone() == (15,)
    if "3" in command:
        then = SparkTable(lake).rows("id", "_row_id", versionAsOf=table.refs()["delta-version-8"].snapshot_id)
        now = SparkTable(lake).rows("id", "_row_id")
        assert len({row_id for _, row_id in then}) == len(then)
        assert [row for row in now if row[0] % 2] == [row for row in then if row[0] % 2]

    delta.sql(f"delete from {name} where id = 3")
    lake.run(*command.split(), "--history", "all")
    lake.run("cutover", source=False)
    assert as_rows(lake.frame()) == as_rows(delta.table(name))
    assert at(lake, versionAsOf="delta-version-1").count() == 6


@pytest.fixture
def log(lake):
    """Each version replaces the one before. They are a day apart."""
    log = delta_logs.DeltaLog(lake.source)
    start = [delta_logs.protocol(), delta_logs.metadata(delta_logs.field("id"))]
    for number in range(5):
        added = log.data_file(f"{number}.parquet", pa.table({"id": [number]}))
        path = log.commit(*(start if number == 0 else [delta_logs.remove(f"{number - 1}.parquet")]), added)
        os.utime(path, (time.time() - (4.5 - number) * 86400,) * 2)
        if number == 2:
            log.checkpoint(*start, added)
    return log


@pytest.mark.extra
def test_history_ends_with_a_finding_where_vacuum_or_the_log_does(lake, log):
    log.clean_up(before=2)
    assert "version 2, because the log" in lake.run("plan", "--history", "all").finding("history-ends")["message"]
    assert not {"history-ends", "not-carried-over"} & lake.run("plan", "--history", "2").codes
    assert lake.run("plan", "--history", "1d").finding("history")["count"] == 2
    (lake.source / "2.parquet").unlink()
    assert "VACUUM" in lake.run("snapshot", "--history", "all").finding("history-ends")["message"]
    assert tags(lake) == [3, 4]
    (lake.source / "3.parquet").unlink()
    log.commit(log.data_file("5.parquet", pa.table({"id": [5]})))
    lake.run("sync", *QUICK, source=False)
    lake.run("maintain", *EXPIRE_ALL, source=False)
    assert len(lake.table().snapshots()) == 3
    assert at(lake, versionAsOf="delta-version-3").collect() == [(3,)]
    assert "'delta-version-3' of db.t is an earlier version" in lake.refused("rollback", "--yes", source=False)["error"]
    lake.run("rollback", "--yes", "--discard-changes", source=False)
    assert not [path for path in contents(lake.warehouse / "db") if path.suffix in (".parquet", ".avro")]


@pytest.mark.extra
def test_a_history_that_cannot_be_brought_publishes_nothing(lake, log):
    (lake.source / "1.parquet").write_bytes(b"torn")
    assert "1.parquet" in lake.refused("snapshot", "--history", "all")["error"]
    lake.run("snapshot", *QUICK)
    assert "this one exists" in lake.refused("snapshot", "--history", "1", "--source-version", "3")["error"]
    lake.write("../plain/a", {"id": [1]})
    assert (
        "for Delta" in lake.run("plan", "--history", "1", source=lake.folder / "plain", target=None, expect=2)["error"]
    )


@pytest.mark.extra
def test_what_only_earlier_versions_had_does_not_bind_the_table(lake):
    def write(rows, is_required, mode):
        schema = pa.table(rows).schema.set(0, pa.field("p", pa.string(), nullable=not is_required))
        schema_mode = "overwrite" if mode == "overwrite" else "merge"
        write_deltalake(lake.source, pa.table(rows, schema), partition_by="p", mode=mode, schema_mode=schema_mode)

    write({"p": ["a", None], "id": [1, 2], "x": [1, 2]}, False, "overwrite")
    write({"p": ["b"], "id": [3]}, True, "overwrite")
    lake.run("snapshot", "--history", "all")
    write({"p": ["b"], "id": [4], "x": [4]}, True, "append")
    lake.run("sync", source=False)
    table = SparkTable(lake)
    assert table.rows("id", "x") == [(3, None), (4, 4)]
    assert table.rows("id", "p", "x", versionAsOf="delta-version-0") == [(1, "a", 1), (2, None, 2)]
    lake.run("evolve", "--drop", "x", "--yes", source=False)
    write({"p": ["b"], "id": [5], "x": [5]}, True, "append")
    assert "cannot take a name back" in lake.run("sync", source=False, expect=3)["error"]


@pytest.mark.extra
def test_more_versions_than_the_limit_are_refused_before_any_is_read(dry_lake):
    log = delta_logs.DeltaLog(dry_lake.source)
    start = [delta_logs.protocol(), delta_logs.metadata(delta_logs.field("id"))]
    log.commit(*start)
    for _ in range(MAX_VERSIONS + 1):
        last = log.commit({"commitInfo": {}})
    log.checkpoint(*start)
    last.with_name(f"{1:020}.json").write_text("torn")
    assert "5,001 earlier versions. Give at most 5000" in dry_lake.refused("snapshot", "--history", "all")["error"]


@pytest.mark.extra
def test_the_tags_outlast_other_engines_commits(lake, log):
    lake.run("snapshot", "--history", "all", "--format-version", "3")
    lake.run("cutover", source=False)
    table = SparkTable(lake).sql("insert into {t} values (7), (8)", "delete from {t} where id = 4")
    table.sql("call {c}.system.rewrite_manifests('t')")
    lake.run("maintain", "--rewrite-all", *EXPIRE_ALL, source=False)
    assert table.rows() == [(7,), (8,)]
    assert [table.rows(versionAsOf=f"delta-version-{number}") for number in range(5)] == [[(n,)] for n in range(5)]
    assert len(set(table.rows("_row_id") + table.rows("_row_id", versionAsOf="delta-version-4"))) == 3


def test_blocks_cover_a_life_exactly_and_are_few():
    for first in range(1, 40):
        for until in range(first, 41):
            blocks = list(blocks_of(first, until, 40))
            assert [step for start, length in blocks for step in range(start, start + length)] == list(
                range(first, until)
            )
    assert len(list(blocks_of(1, None, 1000))) == 10


def test_an_extent():
    assert [parse_extent(text, "") for text in ("ALL", 3, "2h")] == [Extent(), Extent(3), Extent(seconds=7200)]
    assert [one.first_of([1000, 5000, 9000], 10_000) for one in (Extent(9), Extent(0), Extent(seconds=4))] == [0, 2, 1]
