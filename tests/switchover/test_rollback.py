"""The way back: before a cutover, and after one with all that Iceberg has gained."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.types import StringType

from icelift.core.errors import DataDiffersError
from icelift.switchover import rollback
from icelift.switchover.write_back.changed_rows import Load
from support.hive_tables import GlueTables
from support.lake import contents
from support.live import QUICK, Live, LiveHive, live_in
from support.patching import once_before
from support.shadows import LiveDelta
from support.spark_sessions import rows_in, with_delta, with_hive
from support.stored_metadata import HIVE_BLOB, PRESTO_BLOB, analyze, by_spark, stored

ROWS = [(1, 1), (2, 2), (3, 3)]


def cut_over(live, *flags):
    for p in (1, 2, 3):
        live.put(p, [p])
    live.start(*flags)
    live.run("cutover")
    return live


@pytest.fixture
def glue(request, lake):
    return live_in("glue", request, lake)


def test_before_a_cutover_only_our_own_files_go(lake):
    live = Live(lake)
    live.put(1, [1])
    live.put(1, [2], compression="brotli")
    live.start("snapshot", *QUICK)
    live.append(None, id=[9], p=[1])
    bystander = lake.warehouse / "db" / "t" / "notes.txt"
    bystander.write_text("mine")
    assert "--discard-changes" in lake.refused("rollback", "--yes", source=False)["error"]
    assert "not-confirmed" in lake.refused("rollback", "--discard-changes", source=False).codes

    live.run("rollback", "--discard-changes", "--yes")

    assert live.table() is None
    assert {path.name for path in contents(lake.warehouse)} == {"catalog.db", "notes.txt", "whereabouts.json"}
    assert live.run("rollback", "--yes")["rollback"]["action"] == "none"
    live.start("snapshot", *QUICK)
    assert live.rows() == [(1, 1), (2, 1)]


def test_a_table_that_was_there_before_loses_only_what_was_added(lake):
    live = Live(lake)
    lake.catalog().create_namespace("db")
    table = lake.catalog().create_table("db.t", pa.schema({"id": pa.int64(), "p": pa.int32()}))
    table.update_spec().add_identity("p").commit()
    live.append(None, id=[8], p=[1])
    live.put(1, [1])
    live.start("add-files", *QUICK)
    live.append(None, id=[9], p=[1])
    for _ in range(2):
        live.run("rollback", "--yes")
    assert live.rows() == [(8, 1), (9, 1)]
    assert [key for key in live.table().properties if key.startswith("icelift.")] == []
    assert live.table().properties["gc.enabled"] == "false"  # its history names borrowed files
    assert live.start("add-files", *QUICK).split == (0, 1)
    assert live.rows() == [(1, 1), (8, 1), (9, 1)]


def test_only_changed_partitions_move_and_a_late_write_starts_it_over(glue, monkeypatch):
    live = cut_over(glue)
    before = live.lake.source
    live.table(live.name).delete("p = 2")
    live.append(live.name, id=[10], p=[1])
    once_before(monkeypatch, rollback, "hand_back", lambda: live.append(live.name, id=[40], p=[4]))

    result = live.run("rollback", "--yes")

    assert live.visible() == ("hive", [(1, 1), (3, 3), (10, 1), (40, 4)])
    assert (result["rollback"]["partitions"], result["rollback"]["rows"]) == (3, 3)
    moved = {p: not folder.is_relative_to(before) for p, folder in live.partitions().items()}
    assert moved == {"1": True, "2": True, "3": False, "4": True}


def test_changes_are_discarded_only_on_request(glue):
    live = cut_over(glue)
    live.table(live.name).update_schema().add_column("note", StringType()).delete_column("id").commit()
    live.append(live.name, p=[1], note=["new"])
    assert "'id'" in live.run("rollback", "--yes", expect=3).finding("no-write-back")["message"]
    assert live.run("status")["table"]["phase"] == "cutover"
    assert "changes-discarded" in live.run("rollback", "--yes", "--discard-changes").codes
    assert live.visible() == ("hive", ROWS)


def test_a_stray_file_is_not_lost_to_a_write_back(glue):
    glue.put(4, [4]).unlink()
    live = cut_over(glue)
    live.append(live.name, id=[10], p=[1])
    live.put(1, [11])
    live.put(4, [4])
    assert "sync --yes" in live.run("rollback", "--yes", expect=3)["error"]
    live.run("sync", "--yes", *QUICK)
    live.table(live.name).delete("p = 4")  # so that no snapshot but the sync's has this partition

    aside = (live.lake.source / "p=3").rename(live.lake.folder / "aside")
    assert "stray-write" in live.run("rollback", "--yes", "--discard-changes", expect=3).codes
    aside.rename(live.lake.source / "p=3")
    live.run("rollback", "--yes")
    assert live.visible() == ("hive", [*ROWS, (10, 1), (11, 1)])
    after = live.lake.run("plan", source=live.source, target=None)
    assert "Leave them out" in after.finding("unregistered-folder")["message"]
    assert "partition-location-missing" not in after.codes


@pytest.mark.extra
def test_the_rows_of_an_emptied_partition_never_come_back(request, lake, metastore):
    live = cut_over(live_in("metastore", request, lake))
    live.table(live.name).delete("p = 2")
    live.run("rollback", "--yes")
    hive, name = with_hive(lake.spark, metastore), f"{live.database}.t"
    hive.sql(f"msck repair table {name}")
    hive.sql(f"insert into {name} partition (p = 2) values (9)")
    assert sorted(map(tuple, hive.table(name).collect())) == [(1, 1), (3, 3), (9, 2)]


def test_raw_parquet_goes_to_a_new_folder(lake):
    live = cut_over(Live(lake))
    live.table().delete("id = 2")
    live.append(None, id=[10], p=[1])
    result = live.run("rollback", "--yes", "--location", lake.folder / "back")
    assert live.source_rows(result["rollback"]["location"]) == [(1, 1), (3, 3), (10, 1)]
    assert result["rollback"]["location"] in result.finding("repoint")["message"]
    assert live.run("rollback", "--yes")["rollback"]["location"] == result["rollback"]["location"]
    assert "wrong-phase" in live.run("sync", expect=3).codes
    live.run("sync", "--repair", "--yes", *QUICK)
    assert (live.rows(), live.run("status")["table"]["phase"]) == (ROWS, "synced")


@pytest.mark.core
@pytest.mark.extra
def test_delta_is_synced_and_gets_its_changes_back_in_one_commit(lake, moto, fresh_name, monkeypatch):
    delta, path = with_delta(lake.spark), f"delta.`{lake.source}`"
    delta.sql(
        f"create table {path} (id bigint, n tinyint, p int) using delta partitioned by (p) "
        "tblproperties ('delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'name')"
    )
    delta.sql(f"insert into {path} values (1, 0, 1), (2, 0, 1), (3, 0, 2), (4, 0, 3)")
    live = live_in_delta(lake, moto, fresh_name)
    live.start()
    delta.sql(f"update {path} set p = 2 where id = 2")
    live.run("cutover")
    assert live.rows(live.name) == [(1, 1), (2, 2), (3, 2), (4, 3)]
    live.table(live.name).delete("id = 1")
    live.table(live.name).update_schema().add_column("note", StringType()).commit()
    live.append(live.name, id=[5], n=[7], p=[2], note=["new"])
    commits = len(list(lake.source.glob("_delta_log/*.json")))

    once_before(monkeypatch, rollback, "hand_back", lambda: 1 / 0)
    assert live.main("rollback", "--yes") == 5
    assert "RESTORE TABLE" in live.run("rollback", "--yes", "--discard-changes", expect=3)["error"]
    live.run("rollback", "--yes")

    assert len(list(lake.source.glob("_delta_log/*.json"))) == commits + 1
    rows = sorted(map(tuple, delta.table(path).collect()))
    assert rows == [(2, 0, 2, None), (3, 0, 2, None), (4, 0, 3, None), (5, 7, 2, "new")]
    assert live.name_switch.save().hive_table().parameter("spark.sql.sources.provider") == "delta"


@pytest.mark.extra
def test_a_delta_write_back_that_fails_its_check_leaves_the_rows_as_they_were(lake, monkeypatch):
    live = LiveDelta(lake)
    live.delta_sql("create table $t (id bigint, code string, p int) using delta partitioned by (code)")
    live.delta_sql("insert into $t values (1, 'abc', 1)")
    live.start()
    live.run("cutover")
    live.append(None, id=[2], code=[""], p=[1])  # which Delta reads as null
    assert "does not read as" in live.run("rollback", "--yes", expect=1)["error"]

    live.table().delete("id = 2")
    live.append(None, id=[3], code=["xyz"], p=[1])
    verdicts = iter([None, DataDiffersError("Only the table itself shows it.")])

    def prove(*_):
        if error := next(verdicts):
            raise error

    with monkeypatch.context() as patches:
        patches.setattr(Load, "prove", prove)
        assert live.main("rollback", "--yes") == 1
    assert live.source_rows() == [(1, 1)]
    live.run("rollback", "--yes", "--discard-changes")


def live_in_delta(lake, moto, database):
    return LiveHive(lake, GlueTables(moto), database, parameters={"spark.sql.sources.provider": "delta"})


@pytest.mark.extra
@pytest.mark.parametrize("stored", ["stored as textfile", "using orc"])
def test_rows_go_back_in_the_sources_own_names_and_types(lake, metastore, fresh_name, stored):
    hive, name = with_hive(lake.spark, metastore), f"{fresh_name}.t"
    hive.sql(f"create database {fresh_name}")
    columns = "id smallint, price decimal(6,2), at timestamp, s struct<a: int, b: array<string>>"
    hive.sql(f"create table {name} ({columns}) {stored}")
    hive.sql(
        f"insert into {name} values (1, 1.5, timestamp'2024-01-01 00:00:00', named_struct('a', 1, 'b', array('x')))"
    )
    lake.configure({"catalog": {"hive": {"uri": metastore.uri}}})
    live = Live(lake)
    live.source, live.target = f"hive.{name}", f"hive.{name}_new"
    live.start("ctas", "--rename", "id = key", "--cast", "id long", "--partition-by", "key")
    live.run("cutover")
    moment = datetime(2024, 5, 6, 7, 8, 9, 123456, tzinfo=UTC)
    live.append(live.source, key=[2, 2**20], price=[Decimal("2.25"), None], at=[moment, None], s=[None, None])

    assert "no-write-back" in live.run("rollback", "--yes", expect=3).codes
    assert not list(metastore.warehouse.glob(f"{fresh_name}.db/*rollback*"))
    live.table(live.source).update_schema().add_column("Note", StringType()).commit()
    live.sql(live.source, "delete from {t} where key > 2")
    live.sql(live.source, "update {t} set Note = 'new' where key = 2")
    live.run("rollback", "--yes")

    rows = sorted(rows_in(with_hive(lake.spark, metastore).table(name)), key=lambda row: row["id"])
    assert [row["s"] for row in rows] == [{"a": 1, "b": ["x"]}, None]
    assert rows[1] == {"id": 2, "price": Decimal("2.25"), "at": moment, "s": None, "Note": "new"}


@pytest.mark.extra
@pytest.mark.parametrize("kind", ["metastore", "glue"])
def test_a_table_that_hive_has_analyzed_is_synced_cut_over_and_rolled_back(kind, request, lake):
    live = live_in(kind, request, lake)
    live.put(1, [1])
    live.start()
    statistics = analyze(live.table(), HIVE_BLOB)
    live.put(2, [2])
    live.run("sync")
    live.run("cutover")
    live.append(live.name, id=[3], p=[2])
    assert stored(live.table(live.name))["statistics"] == statistics
    analyze(live.table(live.name), PRESTO_BLOB)

    live.run("rollback", "--yes")

    assert live.visible() == ("hive", [(1, 1), (2, 2), (3, 2)])


@pytest.mark.extra
def test_an_upgrade_to_format_version_3_does_not_bar_the_way_back(request, lake):
    live = live_in("metastore", request, lake)
    live.put(1, [1, 2])
    live.start()
    live.run("cutover")
    with by_spark(lake, live.table(live.name)) as name:
        lake.spark.sql(
            f"alter table {name} set tblproperties ('format-version'=3, 'write.delete.mode'='merge-on-read')"
        )
        lake.spark.sql(f"delete from {name} where id = 1")
        lake.spark.sql(f"insert into {name} values (3, 2)")
    assert live.table(live.name).current_snapshot().summary["total-position-deletes"] == "1"

    live.run("rollback", "--yes")

    assert live.visible() == ("hive", [(2, 1), (3, 2)])
