"""Changes of layout and columns, and the syncs that follow them."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import IntegerType, MapType, NestedField

from support.lake import contents
from support.live import QUICK, Live
from support.upkeep import EXPIRE_ALL, done, foreign_table, look_after

NESTED = pa.schema(
    [
        ("id", pa.int32()),
        ("price", pa.decimal128(9, 2)),
        ("ts", pa.timestamp("us")),
        ("address", pa.struct([("city", pa.string()), ("zip", pa.int32())])),
        ("items", pa.list_(pa.struct([("sku", pa.string())]))),
        ("tags", pa.map_(pa.int32(), pa.string())),
    ]
)


def evolve(lake, *flags, **options):
    return look_after(lake, "evolve", *flags, **options)


def changes(result):
    return [(one["what"], one["before"], one["after"]) for one in result["evolution"]]


def metadata_tables_open(lake):
    for name in ("files", "partitions", "all_entries"):
        lake.spark.read.format("iceberg").load(f"{lake.table().metadata_location}#{name}").collect()


@pytest.mark.extra
@pytest.mark.core
def test_folders_become_hidden_partitions_and_the_table_goes_on_following_its_source(lake):
    rows = []

    def put(day, *ids, name="a"):
        stamp = datetime(2026, 3, day, 12, tzinfo=UTC)
        rows.extend({"id": value, "ts": stamp, "year": 2026, "month": 3, "day": day} for value in ids)
        return lake.write(f"year=2026/month=3/day={day}/{name}", {"id": list(ids), "ts": [stamp] * len(ids)})

    first = put(1, 3, 1, 2)
    put(2, 4)
    lake.run("snapshot", *QUICK)
    wanted, before = ("--partition-by", "day(ts)", "--sort-by", "id desc"), contents(lake.warehouse)
    planned = evolve(lake, *wanted, "--rewrite", "--dry-run")
    assert (done(planned), contents(lake.warehouse)) == (["compact"], before)
    result = evolve(lake, *wanted)
    assert changes(result) == [
        ("partitioning", "year, month, day", "day(ts)"),
        ("sort order", "none", "id desc nulls last"),
    ]
    assert (changes(planned), result.finding("old-layout")["count"]) == (changes(result), 2)
    put(3, 5)
    look_after(lake, "sync")
    lake.assert_rows(rows)

    assert done(evolve(lake, *wanted, "--rewrite")) == ["compact"]
    assert lake.table().scan(row_filter="day == 1").to_arrow()["id"].to_pylist() == [3, 2, 1]
    assert len(lake.table().scan(row_filter="ts < '2026-03-02T00:00:00+00:00'").plan_files()) == 1
    assert not evolve(lake, *wanted, "--rewrite")["committed"]
    first.unlink()
    del rows[:3]
    look_after(lake, "sync")
    lake.assert_rows(rows)

    assert "metadata tables" in lake.refused("evolve", "--drop", "year", "--yes", source=False)["error"]
    look_after(lake, "maintain", "--steps", "expire", *EXPIRE_ALL)
    evolve(lake, "--drop", "year", "--yes")
    metadata_tables_open(lake)


def test_borrowed_files_read_right_after_every_change_of_columns(lake):
    def put(name, value):
        lake.write(name, {"id": pa.array([value], pa.int32()), "name": [f"n{value}"], "secret": [f"s{value}"]})

    put("a", 1)
    lake.run("snapshot", *QUICK)
    flags = "--rename", "name=label", "--widen", "id long", "--add", "note string", "--move", "note first"
    assert "not-confirmed" in lake.refused("evolve", *flags, "--drop", "secret", source=False).codes
    evolve(lake, *flags, "--drop", "secret", "--yes")
    assert not evolve(lake, *flags, "--drop", "secret")["committed"]
    for flag, value in (("--add", "secret string"), ("--add", "name string"), ("--rename", "note=secret")):
        assert "unsafe-change" in lake.refused("evolve", flag, value, source=False).codes

    assert (
        "not its own"
        in lake.refused("evolve", "--property", f"write.data.path={lake.source}/new", source=False)["error"]
    )

    put("b", 2)
    assert "unmatched-field" in lake.refused("sync", source=False).codes
    look_after(lake, "sync", "--unmatched-fields", "drop")
    rows = [{"note": None, "id": value, "label": f"n{value}"} for value in (1, 2)]
    lake.assert_rows(rows)

    look_after(lake, "cutover", "--yes")
    look_after(lake, "finalize", "--retention", "0s", "--yes")
    evolve(lake, "--add", "secret string, name string")
    lake.assert_rows([row | {"secret": None, "name": None} for row in rows])


@pytest.mark.extra
def test_floats_become_doubles_only_together_with_their_files(lake):
    lake.write("a", {"id": [1, 2], "x": pa.array([0.1, 2.5], pa.float32())})
    lake.run("snapshot", *QUICK)
    assert "--rewrite" in lake.refused("evolve", "--widen", "x double", source=False)["error"]
    evolve(lake, "--widen", "x double", "--partition-by", "bucket(2, id)", "--rewrite")
    lake.assert_rows({"id": [1, 2], "x": [pa.scalar(0.1, pa.float32()).as_py(), 2.5]})
    assert len(lake.table().history()) == 2


@pytest.mark.parametrize("version", [pytest.param("1", marks=pytest.mark.long), "2"])
def test_a_spec_that_comes_back_keeps_its_field_and_the_metadata_tables_open(lake, version):
    foreign_table(lake, properties={"format-version": version})
    live = Live(lake)
    for number, terms in enumerate(("bucket(4, id)", "p, bucket(8, id)", "bucket(4, id)", "none"), 1):
        evolve(lake, "--partition-by", terms)
        live.sql("db.t", f"insert into {{t}} values ({number}, 2)")
    metadata_tables_open(lake)
    fields = {(f.field_id, f.name) for spec in lake.table().specs().values() for f in spec.fields}
    assert len(fields) == len(dict(fields)) == len({name for _, name in fields}) == (4 if version == "1" else 3)


def test_nested_columns_change_too_and_settings_follow_a_rename(dry_lake):
    properties = {
        "write.metadata.metrics.column.address.zip": "full",
        "write.metadata.metrics.column.address.city": "none",
    }
    foreign_table(dry_lake, appends=0, schema=NESTED, properties=properties)
    flags = (
        *("--add", "items.count int comment 'how many', geo struct<x: double>", "--rename", "address.zip=code"),
        *("--widen", "address.zip long, price decimal(12,2)", "--drop", "address.city", "--move", "geo after id"),
    )
    assert changes(evolve(dry_lake, *flags, "--yes")) == [
        ("drop", "address.city string", None),
        ("add", None, "geo struct<x: double>"),
        ("add", None, "items.element.count int"),
        ("widen", "price decimal(9,2)", "price decimal(12,2)"),
        ("rename", "address.zip", "address.code"),
        ("widen", "address.code int", "address.code long"),
        ("order", "id, price, ts, address, items, tags", "id, geo, price, ts, address, items, tags"),
    ]
    table = dry_lake.table()
    assert table.schema().find_field("items.element.count").doc == "how many"
    assert table.properties == {"write.metadata.metrics.column.address.code": "full"}
    assert changes(evolve(dry_lake, *flags)) == []


@pytest.mark.parametrize(
    ("flags", "code", "complaint"),
    [
        (["--widen", "id string"], 2, "cannot turn 'id' from int into string"),
        (["--widen", "price decimal(12,4)"], 2, "cannot turn"),
        (["--widen", "tags.key long"], 2, "map's keys"),
        (["--add", "n int not null"], 2, "cannot be `not null`"),
        (["--add", "ID long"], 2, "already"),
        (["--add", "_file string"], 2, "Spark could not read"),
        (["--add", "id.x int"], 2, "no struct"),
        (["--add", "ts_month int"], 3, "name of a partition field"),
        (["--rename", "id=key", "--add", "id long"], 2, "two commands"),
        (["--drop", "price", "--add", "price decimal(9,2)"], 2, "two commands"),
        (["--drop", "items.element.sku"], 2, "no columns"),
        (["--drop", "items.element"], 2, "part of a list"),
        (["--drop", "prise"], 2, "Did you mean price"),
        (["--drop", "id"], 3, "sort order"),
        (["--drop", "ts", "--partition-by", "none"], 3, "metadata tables"),
        (["--move", "id after address.zip"], 2, "beside it"),
        (["--partition-by", "address.zip"], 3, "struct that may be null"),
        (["--property", "history.expire.max-snapshot-age-ms=7d"], 2, "whole number"),
        (["--partition-by", " "], 2, "is empty"),
        (["--partition-by", "day(id)"], 2, "does not work on"),
    ],
)
def test_a_change_that_cannot_be_made_changes_nothing(dry_lake, flags, code, complaint):
    foreign_table(dry_lake, appends=0, schema=NESTED)
    evolve(dry_lake, "--partition-by", "month(ts)", "--sort-by", "id")
    assert complaint in dry_lake.refused("evolve", *flags, "--yes", expect=code, source=False)["error"]


def test_what_must_have_a_value_stays_required(dry_lake):
    schema = Schema(
        NestedField(1, "id", IntegerType(), required=True),
        NestedField(2, "m", MapType(3, IntegerType(), 4, IntegerType(), value_required=True)),
        identifier_field_ids=[1],
    )
    dry_lake.catalog().create_namespace("db")
    dry_lake.catalog().create_table("db.t", schema)
    assert "identifies" in dry_lake.refused("evolve", "--drop-not-null", "id", source=False)["error"]
    assert "key" in dry_lake.refused("evolve", "--drop-not-null", "m.key", source=False, expect=2)["error"]
    evolve(dry_lake, "--drop-not-null", "m.value")
    assert not dry_lake.table().schema().find_field("m.value").required
