"""Folders of ORC or Avro files that no catalog describes."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import orc

from icelift.core.progress import Silent
from icelift.spark import optional_jars
from icelift.spark.launch import LaunchSettings
from support.avro_files import avro_file
from support.live import QUICK, Live
from support.orc_files import orc_file
from support.remedies import flags_in
from support.shadows import advance_to, batch, start_shadow, step, writer_for
from support.spark_tables import SparkTable

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def by_arrow(**columns):
    sink = io.BytesIO()
    orc.write_table(pa.table(columns), sink)
    return sink.getvalue()


class LiveFolder(Live):
    def __init__(self, lake, stored):
        super().__init__(lake)
        self.stored = stored

    def put(self, p, ids):
        content = by_arrow(id=ids) if self.stored == "orc" else avro_file({"id": "long"}, [[one] for one in ids])
        return self.lake.put(f"p={p}/00000{next(self._numbers)}_0", content)

    def source_rows(self, folder=None):
        rows = self.lake.spark.read.format(self.stored).load(str(folder or self.lake.source))
        return sorted(map(tuple, rows.select("id", "p").collect()))


@pytest.mark.core
@pytest.mark.extra
@pytest.mark.parametrize("stored", ["orc", "avro"])
def test_what_spark_wrote_is_migrated_and_written_back_in_its_format(lake, spark, stored):
    optional_jars.load(spark, optional_jars.AVRO, LaunchSettings(), Silent())
    values = {
        "id": ("1L", 1),
        "price": ("1.50", Decimal("1.50")),
        "day": ("date'2026-03-01'", date(2026, 3, 1)),
        "at": ("timestamp'2026-03-01 12:00:00Z'", NOON),
        "local": ("timestamp_ntz'2026-03-01 12:00:00'", NOON.replace(tzinfo=None)),
        "who": ("named_struct('tags', array('é', null))", {"tags": ["é", None]}),
        "sizes": ("map('a', 0.5D)", [("a", 0.5)]),
        "p": ("7", 7),
    }
    rows = spark.range(1).selectExpr(*(f"{sql} as `{name}`" for name, (sql, _) in values.items()))
    rows.write.format(stored).partitionBy("p").save(str(lake.source))
    assert (
        lake.run("assess", "--out", lake.folder / "assessed", target=None)["assessment"]["tables"][0]["kind"] == stored
    )
    lake.run("snapshot")
    lake.assert_rows([{name: value for name, (_, value) in values.items()}])

    live = Live(lake)
    live.run("cutover", "--switch", "mark", "--yes")
    live.sql(None, "update {t} set id = 2")
    back = live.run("rollback", "--yes")["rollback"]["location"]
    assert spark.read.format(stored).load(back).collect() == rows.withColumn("id", rows.id + 1).collect()


def test_safe_orc_files_stay_and_sync_follows_a_growing_schema(lake):
    lake.put("p=1/000000_0", by_arrow(id=pa.array([1], pa.int32())))
    assert lake.run("snapshot").split == (1, 0)
    lake.put("p=2/000000_0", by_arrow(id=[2**40], note=["é"]))
    assert lake.run("sync", source=False).split == (1, 0)
    lake.assert_rows({"id": [1, 2**40], "p": [1, 2], "note": [None, "é"]}, duckdb=False)


@pytest.mark.parametrize("suffix", ["", ".orc"])
def test_a_file_of_another_format_is_refused_by_name(lake, suffix):
    for name in "bcd":
        lake.put(name + suffix, by_arrow(id=[1]))
    strays = [lake.write("a.parquet", {"id": [2]}), lake.put("e", avro_file({"id": "long"}, [[3]]))]
    faults = [one for one in lake.refused("plan")["findings"] if one["code"] == "not-a-data-file"]
    assert [(one["file"], "is not an ORC file" in one["message"]) for one in faults] == [(str(p), True) for p in strays]
    assert lake.run("plan", *(word for one in faults for word in flags_in(one["message"])[0])).split == (3, 0)


def test_the_bytes_decide_and_one_file_is_a_source(lake):
    assert lake.run("plan", source=lake.put("a.avro", by_arrow(id=[1]))).split == (1, 0)


def test_nameless_orc_columns_keep_their_positions_and_never_meet_named_ones(lake):
    lake.put("a", orc_file("struct<_col0:int,_col2:int>", [(1, 2)]))
    lake.put("b", orc_file("struct<_col0:int,_col1:int,_col2:int>", [(3, 4, 5)]))
    assert lake.run("snapshot").split == (0, 2)
    lake.assert_rows({"_col0": [1, 3], "_col2": [2, 5], "_col1": [None, 4]})
    lake.put("c", orc_file("struct<id:int,n:int>", [(6, 7)]))
    assert "engines-disagree" in lake.refused("sync", source=False).codes
    assert "engines-disagree" in lake.refused("snapshot", target="db.other").codes


@pytest.mark.parametrize(("choice", "kind"), [("instant", "timestamptz"), ("local", "timestamp")])
def test_orcs_timestamp_is_hives_whichever_reader_a_file_needs_and_a_char_stays_padded(lake, choice, kind):
    last = datetime(9999, 12, 31, tzinfo=UTC)
    lake.put(
        "by-arrow", orc_file("struct<a:timestamp,c:char(3),i:timestamp with local time zone>", [(NOON, "x", None)])
    )
    lake.put("by-spark", orc_file("struct<b:timestamp,c:char(2)>", [(last, "y")]))
    made = lake.run("snapshot", "--timestamps", choice, "--drop", "i")
    assert made.types == {"a": kind, "c": "string", "b": kind}
    assert made["verification"]["source_readers"] == ["arrow", "spark"]
    a, b = (at if choice == "instant" else at.replace(tzinfo=None) for at in (NOON, last))
    lake.assert_rows({"a": [a, None], "c": ["x  ", "y "], "b": [None, b]})


def test_old_dates_in_orc_are_those_that_their_writer_was_given(lake, spark):
    days = [date(1, 1, 1), date(1582, 10, 10)]
    lake.put("a", by_arrow(day=days))
    spark.sql("select date'1000-01-01' as day").write.orc(str(lake.source / "spark"))
    lake.run("snapshot")
    lake.assert_rows({"day": [*days, date(1000, 1, 1)]}, duckdb=False)


@pytest.mark.parametrize(("calendar", "day"), [("gregorian", date(1000, 1, 6)), ("julian", date(1000, 1, 1))])
def test_old_dates_in_avro_that_names_no_calendar_need_one(lake, calendar, day):
    days = (date(1000, 1, 6) - date(1970, 1, 1)).days
    lake.put("a.avro", avro_file({"day": {"type": "int", "logicalType": "date"}}, [[days], [0]]))
    assert ["--calendar", calendar] in flags_in(lake.refused("snapshot").finding("engines-disagree")["message"])
    lake.run("snapshot", "--calendar", calendar)
    lake.assert_rows({"day": [day, date(1970, 1, 1)]})


def test_the_files_of_an_acid_table_are_refused(lake):
    schema = "operation:int,originalTransaction:bigint,bucket:int,rowId:bigint,currentTransaction:bigint"
    lake.put("delta_1_1/bucket_00000", orc_file(f"struct<{schema},row:struct<id:int>>", [(0, 1, 0, 0, 1, (1,))]))
    assert "unsupported-table" in lake.refused("snapshot").codes


def test_so_are_the_folders_of_an_insert_only_one_whose_files_are_plain(lake):
    lake.put("p=1/base_0000002_v0000009/000000_0", by_arrow(id=[1]))
    assert "base_0000002_v0000009 is a folder of a Hive ACID table" in lake.refused("snapshot")["error"]
    lake.put("other/base_20260301/a", by_arrow(id=[1]))
    assert lake.run("plan", source=lake.source / "other").split == (1, 0)


def test_a_table_remembers_its_folders_format(lake):
    lake.write("z", {"id": [1]})
    lake.run("snapshot", *QUICK)
    strays = {str(lake.put(name, by_arrow(id=[2]))) for name in "abc"}
    assert {one["file"] for one in lake.refused("sync", source=False)["findings"]} == strays


@pytest.mark.extra
def test_old_times_in_avro_do_not_move_with_the_jvms_zone(lake, spark):
    at, zone = datetime(1850, 1, 1, tzinfo=UTC), spark._jvm.java.util.TimeZone
    lake.put(
        "a", avro_file({"at": {"type": "long", "logicalType": "timestamp-millis"}}, [[int(at.timestamp()) * 1000]])
    )
    before = zone.getDefault()
    zone.setDefault(zone.getTimeZone("America/Los_Angeles"))
    try:
        lake.run("snapshot")
    finally:
        zone.setDefault(before)
    assert lake.column("at") == [at]


@pytest.mark.extra
def test_rows_that_avro_cannot_hold_go_back_as_parquet(lake, spark):
    live = LiveFolder(lake, "avro")
    live.put(1, [1])
    live.start("ctas", "--rename", "id=`order-id`", *QUICK)
    live.run("cutover", "--switch", "mark", "--yes")
    live.append(None, **{"order-id": [2], "p": [1]})
    result = live.run("rollback", "--yes")
    assert any("go back as Parquet" in one["message"] for one in result["findings"])
    assert sorted(map(tuple, spark.read.parquet(result["rollback"]["location"]).collect())) == [(1, 1), (2, 1)]


@pytest.mark.extra
def test_a_shadow_writes_orc_into_an_orc_folder(lake):
    live = LiveFolder(lake, "orc")
    live.put(1, [1])
    start_shadow(live)
    writer_for(live).append(batch(live, (2, 1), (3, 2)).selectExpr("cast(id as bigint)", "p"))
    assert live.rows() == live.source_rows() == [(1, 1), (2, 1), (3, 2)]


@pytest.mark.extra
def test_a_shadow_of_avro_needs_the_users_own_write_and_is_reverted_in_avro(lake):
    live = LiveFolder(lake, "avro")
    live.put(1, [1])
    assert "write_source" in start_shadow(live).finding("batch-refused")["message"]
    advance_to(live, "reads-on-iceberg", "iceberg-only")
    live.append(None, id=[2], p=[1])
    step(live, "revert", "--yes")
    assert live.source_rows() == [(1, 1), (2, 1)]


@pytest.mark.core
@pytest.mark.extra
def test_avros_times_of_day_are_cast_as_parquets_are(lake):
    lake.put("a.avro", avro_file({"t": {"type": "long", "logicalType": "time-micros"}}, [[3_600_000_001]]))
    lake.put("b.avro", avro_file({"t": {"type": "int", "logicalType": "time-millis"}}, [[86_399_999]]))
    assert "time of day" in lake.refused("snapshot")["error"]
    lake.run("snapshot", "--cast", "t long")
    assert lake.column("t") == [3_600_000_001, 86_399_999_000]
    lake.run("ctas", "--cast", "t string", target="db.text")
    assert SparkTable(lake, "db.text").rows() == [("01:00:00.000001",), ("23:59:59.999000",)]


def test_a_union_whose_members_have_changed_places_is_refused(dry_lake):
    dry_lake.put("a.avro", avro_file({"id": "int", "u": ["null", "int", "string"]}, [(1, 1, 7)]))
    dry_lake.put("b.avro", avro_file({"id": "int", "u": ["null", "long", "string", "boolean"]}, [(2, 1, 7)]))
    assert "member0: long" in dry_lake.run("plan").types["u"]
    path = dry_lake.put("c.avro", avro_file({"id": "int", "u": ["null", "string", "int"]}, [(3, 2, 7)]))
    assert f"other places in {path}" in dry_lake.refused("plan")["error"]
    assert dry_lake.run("plan", "--drop", "u").types == {"id": "int"}
