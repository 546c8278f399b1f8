"""Every command of a live migration, stopped at each of its writes and run again."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest

from support import catalogs
from support.faults import stop_at_every_write
from support.hive_tables import GlueTables
from support.lake import contents
from support.live import QUICK, Live, LiveHive, live_in
from support.spark_sessions import with_delta
from support.spark_tables import SparkTable

pytestmark = pytest.mark.extra
ROWS = [(1, 1), (2, 2)]
MAPPING = "schema.name-mapping.default"


@pytest.fixture(params=["chained", pytest.param("afresh", marks=pytest.mark.long)])
def stopping(request):
    def stop(live, arguments, midway, end, *, source_stays=True):
        before = contents(live.lake.source)

        def checked(check):
            def run():
                assert not source_stays or contents(live.lake.source).items() >= before.items()
                assert check()

            return run

        afresh = request.param == "afresh"
        return stop_at_every_write(live, lambda: live.main(*arguments), checked(midway), checked(end), afresh=afresh)

    return stop


def filled(live, *flags):
    for p in (1, 2):
        live.put(p, [p])
    live.start(*flags)
    return live


def test_sync(lake, stopping):
    live = Live(lake)
    gone = live.put(1, [3], compression="brotli")
    live.put(1, [4], compression="brotli")
    old = filled(live, "snapshot", *QUICK).rows()
    gone.unlink()
    live.put(3, [5])
    new = live.source_rows()
    writes = stopping(live, ["sync", *QUICK], lambda: live.rows() in (old, new), lambda: live.rows() == new)
    assert {"commit", "write ledgers/#.parquet"} < set(writes)
    assert any(write.startswith("write p=") for write in writes), writes
    assert len(live.table().snapshots()) == 2


def test_a_sync_with_a_ledger_in_parts(lake, stopping, monkeypatch):
    monkeypatch.setattr("icelift.state.ledger_parts.PART_FILES", 1)
    live = Live(lake)
    gone = live.put(0, [0], compression="brotli")
    old = filled(live, "snapshot", *QUICK).rows()
    gone.unlink()
    live.put(3, [5])
    new = live.source_rows()
    writes = stopping(live, ["sync", *QUICK], lambda: live.rows() in (old, new), lambda: live.rows() == new)
    assert any(write.startswith("write ledger-parts/") for write in writes), writes
    assert not live.run("sync")["committed"]


def test_a_compaction_by_arrow(lake, stopping):
    live = Live(lake)
    for p in (1, 2):
        live.put(p, [10 * p])
    rows = filled(live, "snapshot", *QUICK).rows()
    arguments = ["maintain", "--steps", "compact", "--min-files", "2", *QUICK]
    writes = stopping(
        live, arguments, lambda: live.rows() == rows, lambda: live.rows() == rows and len(lake.data_files()) == 2
    )
    assert {write[:9] for write in writes} >= {"write p=#", "commit"}


@pytest.mark.long
def test_a_snapshot_that_copies_one_file_and_repairs_another(lake, stopping, monkeypatch):
    monkeypatch.setattr("icelift.staging.rewrite.SMALLEST_REPAIRED", 0)
    live, ids = Live(lake), list(range(500))
    columns = {"id": ids, "at": pa.array([0] * len(ids), pa.timestamp("us", "UTC"))}
    lake.write("p=1/safe", columns)
    lake.write("p=2/int96", columns, use_deprecated_int96_timestamps=True)

    def whole():
        return live.rows() == live.source_rows()

    arguments = ["snapshot", "--source", lake.source, "--files", "copy", *QUICK]
    writes = stopping(live, arguments, lambda: not live.table() or whole(), whole)
    assert {write[:9] for write in writes} >= {"write p=#", "commit"}
    assert len([file for file in lake.data_files() if str(lake.warehouse) in file.file_path]) == 2


@pytest.fixture
def delta(lake):
    """Gives a function that runs a statement on a table whose first two versions differ by a vector."""
    session, name = with_delta(lake.spark), f"delta.`{lake.source}`"
    session.sql(
        f"create table {name} using delta tblproperties ('delta.enableDeletionVectors' = true) "
        "as select id, 1 as p from range(0, 4, 1, 1)"
    )
    session.sql(f"delete from {name} where id = 0")
    return lambda statement: session.sql(statement.format(t=name))


def ids_in(lake, **options):
    return [number for (number,) in SparkTable(lake).rows("id", **options)]


@pytest.mark.long
def test_a_snapshot_with_its_history(lake, stopping, delta):
    live = Live(lake)
    delta("insert overwrite {t} select /*+ coalesce(1) */ id, 1 from range(7, 9)")
    delta("delete from {t} where id = 7")

    def whole():
        versions = [ids_in(lake, versionAsOf=f"delta-version-{number}") for number in range(4)]
        return (versions, ids_in(lake)) == ([[0, 1, 2, 3], [1, 2, 3], [7, 8], [8]], [8])

    arguments = ["snapshot", "--source", lake.source, "--history", "all", "--format-version", "3", *QUICK]
    writes = stopping(live, arguments, lambda: not live.table() or whole(), whole)
    assert {"commit", ".puffin", "parquet"} < {write[-7:] for write in writes}, writes
    assert len(live.table().snapshots()) == 5  # the last is the migration's own


def test_a_sync_of_deletion_vectors(lake, stopping, delta):
    live = Live(lake)
    live.start("snapshot", "--format-version", "3", *QUICK)
    delta("delete from {t} where id = 2")
    writes = stopping(
        live, ["sync", *QUICK], lambda: ids_in(lake) in ([1, 2, 3], [1, 3]), lambda: ids_in(lake) == [1, 3]
    )
    assert any(write.endswith(".puffin") for write in writes), writes
    assert SparkTable(lake).files("content", "record_count") == [(0, 4), (1, 2)]


@pytest.mark.long
def test_a_copy_of_an_iceberg_table(lake, stopping):
    live, old = Live(lake), SparkTable(lake, "db.old").create("(id bigint, p int) {} partitioned by (p)")
    old.sql("insert into {t} select id, id % 2 from range(0, 4, 1, 1)", "delete from {t} where id = 0")

    def whole():
        return ids_in(lake) == [1, 2, 3] == [number for (number,) in old.rows("id")]

    arguments = ["snapshot", "--source", "icelift.db.old", "--files", "copy", *QUICK]
    assert "commit" in stopping(live, arguments, lambda: not live.table() or whole(), whole)


@pytest.mark.parametrize(("kind", "switch"), [("metastore", "update"), ("glue", "update"), ("glue", "recreate")])
def test_cutover(request, lake, stopping, kind, switch):
    live = filled(live_in(kind, request, lake))
    if kind == "glue":
        index = {"IndexName": "by_p", "Keys": ["p"]}
        live.tables.glue.create_partition_index(DatabaseName=live.database, TableName="t", PartitionIndex=index)

    def whole():
        return (switch == "recreate" and "t" not in live.names()) or live.visible()[1] == ROWS

    def done():
        phase = live.table(live.name).properties["icelift.phase"]
        return (live.visible(), live.names(), phase) == (("iceberg", ROWS), ["t"], "cutover")

    writes = stopping(live, ["cutover", "--switch", switch, "--yes"], whole, done)
    assert (
        "drop_table" if kind == "metastore" else "DeletePartitionIndex" if switch == "update" else "CreateTable"
    ) in writes

    arguments = ["rollback", "--switch", switch, "--yes"]
    stopping(live, arguments, lambda: switch == "recreate" or whole(), lambda: live.visible() == ("hive", ROWS))
    assert len(live.name_switch.save().indexes) == (kind == "glue")


def test_migrate(request, lake, stopping):
    live = live_in("glue", request, lake)
    for p in (1, 2):
        live.put(p, [p])
    arguments = ["migrate", *QUICK, "--location", lake.warehouse / "table"]
    stopping(live, arguments, lambda: live.visible()[1] == ROWS, lambda: live.visible() == ("iceberg", ROWS))
    assert live.names() == ["t"]


@pytest.mark.parametrize("kind", [pytest.param("metastore", marks=pytest.mark.long), "glue"])
def test_rollback_with_a_write_back(request, lake, stopping, kind):
    live = filled(live_in(kind, request, lake))
    live.run("cutover")
    live.table(live.name).delete("p = 2")
    live.append(live.name, id=[10, 30], p=[1, 3])
    rows = live.rows(live.name)
    writes = stopping(
        live, ["rollback", "--yes"], lambda: live.visible()[1] == rows, lambda: live.visible() == ("hive", rows)
    )
    assert "spark save" in writes


@pytest.mark.long
def test_rollback_to_delta(lake, stopping, moto, fresh_name):
    delta, path = with_delta(lake.spark), f"delta.`{lake.source}`"
    delta.sql(f"create table {path} using delta partitioned by (p) as select id, int(id) p from range(1, 3)")
    live = LiveHive(lake, GlueTables(moto), fresh_name, parameters={"spark.sql.sources.provider": "delta"})
    live.start()
    live.run("cutover")
    live.append(live.name, id=[10, 30], p=[1, 3])
    rows = live.rows(live.name)

    def whole():
        seen = live.rows(live.name) if live.table(live.name) else sorted(map(tuple, delta.table(path).collect()))
        delta._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()  # a reset takes commits away
        return seen == rows

    stopping(live, ["rollback", "--yes"], whole, lambda: whole() and not live.table(live.name), source_stays=False)
    assert len(list(lake.source.glob("_delta_log/*.json"))) == 2


def test_rollback_before_a_cutover(lake, stopping):
    live = Live(lake)
    live.put(1, [3], compression="brotli")
    rows = filled(live, "snapshot", *QUICK).rows()

    def gone():
        return not live.table() and not list(lake.warehouse.glob("db/t/data/**/*.parquet"))

    assert "delete" in stopping(live, ["rollback", "--yes"], lambda: not live.table() or live.rows() == rows, gone)


def test_finalize(lake, stopping):
    live = Live(lake)
    unused = live.put(1, [3], compression="brotli")
    rows = filled(live).rows()
    live.run("cutover")

    def safe():
        return live.rows() == rows and (unused.exists() or live.table().properties["icelift.phase"] == "finalized")

    arguments = ["finalize", "--retention", "0", "--delete-source", "--yes"]
    stopping(live, arguments, safe, lambda: safe() and not unused.exists(), source_stays=False)


def test_restoring_emptied_partitions(lake, stopping):
    live = filled(Live(lake))
    live.run("cutover")
    live.sql(live.name, "insert overwrite {t} partition (p) values (3, 3)")
    whole = [*ROWS, (3, 3)]
    arguments = ["sync", "--emptied-partitions", "restore"]
    writes = stopping(live, arguments, lambda: live.rows() in ([(3, 3)], whole), lambda: live.rows() == whole)
    assert "commit" in writes
    live.run("status")


@pytest.mark.parametrize("command", ["cutover", "register", "rollback"])
@pytest.mark.parametrize("kind", [pytest.param("metastore", marks=pytest.mark.long), "glue"])
def test_putting_back_a_table_that_lost_its_properties_and_its_entry(request, lake, stopping, kind, command):
    live = filled(live_in(kind, request, lake))
    live.run("cutover")
    table = live.table(live.name)
    table.transaction().remove_properties(*table.properties.keys() - {MAPPING}).commit_transaction()
    file, live.target = live.table(live.name).metadata_location, live.name
    table.catalog.drop_table(table.name())

    def whole():
        return "t" not in live.names() or live.visible()[1] == ROWS

    def done():
        return (live.names(), live.visible()) == (["t"], ("hive" if command == "rollback" else "iceberg", ROWS))

    assert stopping(
        live, [command, *{"register": ["--source", file], "rollback": ["--yes"]}.get(command, [])], whole, done
    )
    if command == "cutover":
        assert live.run("status")["table"]["phase"] == "cutover"


def test_a_change_of_scheme(lake, moto, fresh_name):
    live, config = Live(lake), catalogs.glue_config(moto, fresh_name)
    for p in (1, 2):
        moto.s3.put_object(Bucket=fresh_name, Key=f"raw/p={p}/f", Body=live.put(p, [p]).read_bytes())
    lake.configure(config)
    live.source, live.target = f"s3://{fresh_name}/raw", f"lake.{fresh_name}.t"
    live.start("snapshot", *QUICK)

    def schemes():
        assert live.rows() == ROWS
        return {task.file.file_path.partition(":")[0] for task in live.table().scan().plan_files()}

    def midway():
        assert schemes() in ({"s3"}, {"s3a"})

    command = partial(live.main, "evolve", "--scheme", "s3a", "--yes")
    assert {"PutObject", "UpdateTable"} <= set(stop_at_every_write(live, command, midway, schemes, afresh=False))
    assert schemes() == {"s3a"}


def test_real_kills(request, lake):
    live = filled(live_in("glue", request, lake))
    before = contents(lake.source)

    def killed_at(write, *arguments):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        command = [sys.executable, "-m", "support.faults", write, *arguments, "--target", live.target, *lake.flags]
        assert subprocess.run(command, env=environment, capture_output=True).returncode == -9
        return live.visible()

    assert killed_at("UpdateTable 2", "cutover") == ("hive", ROWS)
    assert killed_at("DeleteTable 1", "cutover") == ("iceberg", ROWS)
    live.run("cutover")
    assert live.names() == ["t"]
    assert killed_at("UpdateTable 2", "rollback", "--yes") == ("iceberg", ROWS)
    live.run("rollback", "--yes")
    assert (live.visible(), contents(lake.source)) == (("hive", ROWS), before)
