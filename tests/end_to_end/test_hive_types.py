"""Hive's timestamp and CHAR, which Iceberg has no twin for: there, kept up to date, and back."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from support.footers import signed
from support.hive_source import Hive
from support.hive_tables import GlueTables, Partition
from support.live import Live, LiveHive
from support.shadows import LiveDelta, advance_to, start_shadow, step, writer_for
from support.spark_sessions import rows_in, with_hive

INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
NOON = datetime(2024, 1, 15, 12, tzinfo=UTC)
WALL = NOON.replace(tzinfo=None)
LOCAL, TRIM = ("--timestamps", "local"), ("--char", "trim")


@pytest.fixture
def glue(lake, moto, fresh_name):
    return Hive(lake, GlueTables(moto), fresh_name)


@pytest.mark.extra
def test_local_timestamps_keep_the_wall_clock_of_every_writer(glue, lake):
    def row(number, at):
        return {"id": [number], "at": [at], "all": [[at]], "seen": [NOON]}

    lake.write("p=a/int96", row(1, NOON), **INT96)
    hive_3 = lake.write("p=a/hive3", row(2, NOON - timedelta(hours=1)), **INT96)
    signed(hive_3, "parquet-mr version 1.8.1 (build 1)", "hive_schema", {"writer.time.zone": "Europe/Oslo"})
    lake.write("p=a/zoneless", row(3, WALL))
    glue.write_orc("p=b/f", row(4, WALL) | {"seen": pa.nulls(1, pa.timestamp("us"))})
    lake.put("p=c/f", b"5\x012024-01-15 12:00:00\x012024-01-15 12:00:00\x01\\N\n")
    columns = {"id": "bigint", "at": "timestamp", "all": "array<timestamp>", "seen": "timestamp with local time zone"}
    places = zip(("12", "13", "14"), "abc", ("parquet", "orc", "text"), strict=True)
    partitions = [Partition(f"2024-01-15 {h}:00:00", lake.source / f"p={p}", stored) for h, p, stored in places]
    glue.create(columns, keys={"p": "timestamp"}, partitions=partitions)

    result = glue.run("snapshot", *LOCAL)
    lake.write("p=a/later", row(6, NOON))
    lake.run("sync", source=False)

    assert (result.split, result.finding("instant-kept")["column"]) == ((1, 4), "seen")
    hours = {4: 1, 5: 2}
    lake.assert_rows(
        [
            {"id": n, "at": WALL, "all": [WALL], "seen": None if n in hours else NOON}
            | {"p": WALL + timedelta(hours=hours.get(n, 0))}
            for n in range(1, 7)
        ]
    )
    assert lake.run("verify", source=glue.name)["verification"]["passed"]
    assert "this run gives instant" in glue.run(expect=3)["error"]


def test_local_timestamps_are_refused_where_they_mean_nothing(lake):
    lake.write("a", {"at": [NOON]})
    assert '--cast "at timestamp"' in lake.run("plan", *LOCAL, expect=3).finding("instant-kept")["message"]
    lake.write("b", {"at": [NOON], "id": [1]}, **INT96)
    assert lake.run("plan", *LOCAL).types["at"] == "timestamp"
    assert lake.run("plan", *LOCAL, "--cast", "at timestamptz").types["at"] == "timestamptz"
    for other in (("--source-timezone", "Europe/Oslo"), ("--int96", "keep")):
        assert other[0] in lake.run("plan", *LOCAL, *other, expect=2)["error"]


@pytest.mark.extra
def test_trimmed_files_stay_in_place(glue, lake):
    lake.write("p=x/padded.parquet", {"c": ["ab   ", " a   ", "     "]})
    lake.write("p=x/bare.parquet", {"c": ["é", None]})
    glue.create({"c": "char(5)"}, keys={"p": "char(2)"}, partitions=[Partition("x ", lake.source / "p=x")])

    assert glue.run("snapshot", *TRIM).split == (1, 1)
    lake.assert_rows({"c": ["ab", " a", "", "é", None], "p": ["x"] * 5})


def in_hive(lake, metastore, database, definition):
    hive, live = with_hive(lake.spark, metastore), Live(lake)
    hive.sql(f"create database {database}")
    hive.sql(f"create table {database}.t {definition}")
    lake.configure({"catalog": {"hive": {"uri": metastore.uri}}})
    live.source, live.target = f"hive.{database}.t", f"hive.{database}.t_new"
    return hive, live


@pytest.mark.parametrize(
    ("stored", "flags"),
    [
        pytest.param("parquet", (*LOCAL, *TRIM), marks=pytest.mark.extra),
        pytest.param("orc", LOCAL, marks=pytest.mark.long),
    ],
)
def test_the_way_back_takes_any_padding_and_names_what_is_too_long(lake, metastore, fresh_name, stored, flags):
    columns = "id int, c char(3), v varchar(2), s struct<m: map<char(2), array<char(3)>>>, at timestamp"
    hive, live = in_hive(lake, metastore, fresh_name, f"({columns}) partitioned by (cc char(3)) stored as {stored}")
    for number, country in enumerate(("US", "NO")):
        hive.sql(f"insert into {fresh_name}.t partition (cc='{country}') select {number}, 'a', 'a', null, null")
    live.start("snapshot", *flags)
    live.run("cutover")

    def insert(number, c, v, entries, country):
        nested = {"m": entries}
        live.append(live.source, id=[number], c=[c], v=[v], s=[nested], at=[WALL], cc=[country])

    insert(2, "b", "b ", [("k", ["x", "y    ", None])], "US")
    insert(3, "c     ", None, None, "US ")
    insert(4, None, None, None, "SE")
    insert(9, "long", "abc", [("k", ["long"]), ("k ", [])], "long")
    for how in ("--dry-run", "--yes"):
        message = live.run("rollback", how, expect=3).finding("no-write-back")["message"]
        assert all(f"column {name!r}" in message for name in ("c", "v", "s.m", "s.m.value.element", "cc"))
    assert live.run("status")["table"]["phase"] == "cutover"
    live.table(live.source).delete("id = 9")
    live.table(live.source).update_schema().add_column("due", live.table(live.source).schema().find_type("at")).commit()
    live.sql(live.source, "update {t} set due = at where id = 2")

    assert live.run("rollback", "--yes")["rollback"]["partitions"] == 2

    back = with_hive(lake.spark, metastore)
    rows = {row["id"]: row for row in rows_in(back.table(f"{fresh_name}.t"))}
    assert {n: (row["c"], row["cc"]) for n, row in rows.items()} == {
        0: ("a  ", "US "), 1: ("a  ", "NO "), 2: ("b  ", "US "), 3: ("c  ", "US "), 4: (None, "SE ")
    }  # fmt: skip
    assert (rows[2]["v"], rows[2]["at"], rows[2]["due"]) == ("b ", NOON, NOON)
    assert dict(rows[2]["s"]["m"]) == {"k ": ["x  ", "y  ", None]}
    assert back.sql(f"select * from {fresh_name}.t where cc = 'US'").count() == 3
    assert back.sql(f"show partitions {fresh_name}.t").count() == 3


@pytest.mark.long
@pytest.mark.parametrize("char", ["keep", "trim"])
def test_delta_takes_back_any_padding(lake, char):
    live = LiveDelta(lake)
    columns = "id bigint, c array<char(3)>, v varchar(2), at timestamp, p char(2)"
    live.delta_sql(f"create table $t ({columns}) using delta partitioned by (p)")
    live.delta_sql("insert into $t values (1, array('a'), 'a', null, 'x'), (2, null, null, null, 'y')")
    assert "instant-kept" in live.start("plan", *LOCAL, expect=3).codes
    live.start("ctas", "--char", char)
    live.run("cutover")
    live.append(
        None, id=[3, 4, 9], c=[["b"], ["c    "], None], v=[None, None, "abc"], p=["x", "x ", "z"], at=[None] * 3
    )
    assert "'v' has a value too long for VARCHAR(2)" in live.run("rollback", "--dry-run", expect=3)["error"]
    live.table().delete("id = 9")

    assert live.main("rollback", "--yes") == 0

    rows = sorted(map(tuple, live.delta_sql("select id, c, p from $t")))
    assert rows == [(1, ["a  "], "x "), (2, None, "y "), (3, ["b  "], "x "), (4, ["c  "], "x ")]


@pytest.mark.long
def test_a_dual_writer_gives_the_same_values_in_every_phase_and_zone(lake, metastore, fresh_name):
    definition = "(id int, at timestamp, wall timestamp) partitioned by (cc char(3)) stored as parquet"
    hive, live = in_hive(lake, metastore, fresh_name, definition)
    hive.sql(f"insert into {fresh_name}.t partition (cc='US') select 0, timestamp'{NOON}', timestamp'{NOON}'")
    start_shadow(live, *LOCAL, *TRIM)
    oslo = lake.spark.newSession()
    oslo.conf.set("spark.sql.session.timeZone", "Europe/Oslo")

    def write(number):
        rows = oslo.sql(f"select {number} id, timestamp'{NOON}' at, timestamp_ntz'{WALL}' wall, 'US ' cc")
        writer_for(live).append(rows, number)

    write(1)
    advance_to(live, "reads-on-iceberg", "iceberg-only")
    write(2)

    held = live.table().scan().to_arrow().sort_by("id").to_pylist()
    assert held == [{"id": n, "at": WALL, "wall": WALL, "cc": "US"} for n in range(3)]
    step(live, "revert", "--yes")
    back = sorted(rows_in(with_hive(lake.spark, metastore).table(f"{fresh_name}.t")), key=lambda row: row["id"])
    assert back == [{"id": n, "at": NOON, "wall": NOON, "cc": "US "} for n in range(3)]


@pytest.mark.long
def test_a_glue_partition_keeps_its_unpadded_name_through_a_rollback(lake, moto, fresh_name):
    live = LiveHive(lake, GlueTables(moto), fresh_name)
    live.tables.glue.delete_table(DatabaseName=fresh_name, Name="t")
    live.tables.create(fresh_name, "t", lake.source, {"id": "bigint"}, keys={"p": "char(3)"})
    live.put(1, [1])
    live.start()
    live.run("cutover")
    live.append(live.name, id=[2, 3, 4], p=["1", "1  ", "2"])

    live.run("rollback", "--yes")

    assert (sorted(live.partitions()), live.source_rows()) == (["1", "2  "], [(1, 1), (2, 1), (3, 1), (4, 2)])


@pytest.mark.long
def test_a_local_partition_key_goes_back_as_it_reads(lake, metastore, fresh_name):
    hive, live = in_hive(lake, metastore, fresh_name, "(id int) partitioned by (at timestamp) stored as parquet")
    hive.sql(f"insert into {fresh_name}.t partition (at='{WALL}') select 1")
    assert live.start("snapshot", *LOCAL).split == (1, 0)
    live.run("cutover")
    live.append(live.source, id=[2, 3], at=[WALL, WALL + timedelta(hours=1)])

    live.run("rollback", "--yes")

    rows = rows_in(with_hive(lake.spark, metastore).table(f"{fresh_name}.t"))
    assert {row["id"]: row["at"] for row in rows} == {1: NOON, 2: NOON, 3: NOON + timedelta(hours=1)}
