"""Hive tables as crawlers, Athena, Impala and years of ALTER TABLE leave them."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from support.footers import signed
from support.hive_tables import Partition
from support.lake import TARGET
from support.orc_files import orc_file, with_statistics, with_tail
from support.remedies import flags_in

PEOPLE = {"id": "bigint", "customer": "string"}


def test_a_renamed_orc_column_is_refused_and_read_either_way(glue, lake):
    glue.write_orc("old", {"id": [1], "cust": ["ann"]})
    glue.write_orc("new", {"id": [2], "customer": ["bo"]})
    glue.create(PEOPLE, stored="orc")
    by_position, by_name = flags_in(glue.run(expect=3)["error"])
    glue.run("snapshot", *by_name)
    lake.assert_rows({"id": [1, 2], "customer": [None, "bo"]}, duckdb=False)
    assert lake.run("sync", *by_position, source=False).split == (0, 1)
    lake.assert_rows({"id": [1, 2], "customer": ["ann", "bo"]}, duckdb=False)
    lake.run("verify", source=False)


SWAPPED, RENAMED = {"b": ["1"], "a": ["2"]}, {"a": ["1"], "old": ["2"]}
IMPALA = "impala version 3.4.0-RELEASE (build 0)"


@pytest.mark.parametrize(
    ("stored", "data", "sign", "parameters", "is_refused"),
    [
        ("orc", SWAPPED, None, {}, False),
        ("orc", SWAPPED, 4, {}, True),
        ("orc", SWAPPED, None, {"presto_query_id": "1"}, True),
        ("orc", RENAMED, None, {"orc.column.index.access": "false"}, False),
        ("orc", {"a": ["1"], "old": [2.5]}, None, {}, True),
        ("orc", {"a": ["1"], "old": [["2"]]}, None, {}, False),
        ("parquet", RENAMED, None, {}, False),
        ("parquet", RENAMED, IMPALA, {}, True),
        ("parquet", SWAPPED, None, {"impala.lastComputeStatsTime": "1"}, True),
        ("parquet", {"A": ["1"]}, IMPALA, {}, False),
    ],
)
def test_when_position_is_in_doubt(glue, lake, stored, data, sign, parameters, is_refused):
    if stored == "orc":
        spelled = {str: "string", float: "double", list: "array<string>"}
        types = ",".join(f"{name}:{spelled[type(value)]}" for name, (value,) in data.items())
        content = orc_file(f"struct<{types}>", zip(*data.values(), strict=True))
        lake.put("f", with_tail(content, lambda footer: setattr(footer, "writer", sign or 0)))
    else:
        signed(lake.write("f", data), sign)
    glue.create({"a": "string", "b": "string"}, stored=stored, parameters=parameters)
    assert ("engines-disagree" in glue.run("plan", expect=3 * is_refused).codes) == is_refused


def test_impala_finds_a_renamed_field_of_a_struct_by_position(glue, lake):
    signed(lake.write("f", {"id": [1], "home": [[{"zip": 150, "town": "Oslo"}]]}), IMPALA)
    glue.create({"id": "bigint", "home": "array<struct<zip:bigint,city:string>>"})
    glue.run("snapshot", *flags_in(glue.run(expect=3)["error"])[0])
    lake.assert_rows({"id": [1], "home": [[{"zip": 150, "city": "Oslo"}]]})


@pytest.mark.core
def test_orc_that_declares_its_positions_as_names_is_rewritten(glue, lake):
    glue.write_orc("f", data := {"_col0": ["alice"], "_col1": ["Oslo"]})
    glue.create(dict.fromkeys(data, "string"), stored="orc")
    assert glue.run().split == (0, 1)
    assert lake.frame().select("_col1").collect() == [("Oslo",)]


def test_verification_reads_single_columns(glue, lake):
    glue.write_orc("f", data := {"_col0": ["alice"], "_col1": ["Oslo"]})
    glue.create(dict.fromkeys(data, "string"), stored="orc")
    lake.catalog().create_namespace("db")
    with lake.catalog().create_table(TARGET, pa.table(data).schema).transaction() as transaction:
        mapping = transaction.table_metadata.schema().name_mapping.model_dump_json()
        transaction.set_properties({"schema.name-mapping.default": mapping})
        path = lake.source / "f"
        entry = {"file_path": str(path), "file_size_in_bytes": path.stat().st_size, "record_count": 1}
        file = DataFile.from_args(content=DataFileContent.DATA, file_format=FileFormat.ORC, partition=Record(), **entry)
        with transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)
    assert "Read alone, column '_col1'" in glue.run("verify", expect=1)["error"]


def test_orc_files_whose_bounds_lie_are_all_rewritten(glue, lake):
    for name, highest in (("a", 5), ("b", 5), ("sound", 9)):
        claimed = {"values": 2, "has_null": False, "integers": {"minimum": 1, "maximum": highest}}
        lake.put(name, with_statistics(orc_file("struct<n:bigint>", [(1,), (9,)]), {"values": 2}, claimed))
    glue.create({"n": "bigint"}, stored="orc")
    assert glue.run().split == (1, 2)
    lake.assert_rows({"n": [1, 9] * 3}, duckdb=False)


def test_a_crawlers_exclusions_need_a_word_where_they_match(glue, lake):
    lake.write("a.parquet", {"id": [1]})
    glue.create({"id": "bigint"}, parameters={"exclusions": json.dumps([f"file:{lake.source}/backup/**"])})
    glue.run()
    lake.write("backup/a.parquet", {"id": [2]})
    follow, ignore = flags_in(lake.refused("sync", source=False)["error"])
    for way_on, ids in ((follow, [1]), (ignore, [1, 2])):
        lake.run("sync", *way_on, source=False)
        assert lake.column("id") == ids


@pytest.mark.parametrize(
    ("stored", "parameters", "content"),
    [
        ("text", {"areColumnsQuoted": "true", "field.delim": ","}, b'"Lee, Ann","Oslo"\n'),
        ("openx-json", {"jsonPath": "$.people[*]"}, b'{"people": [\n{"name": "Lee, Ann", "city": "Oslo"}\n]}'),
    ],
)
def test_a_crawlers_quotes_and_json_path_are_followed(glue, lake, stored, parameters, content):
    lake.put("f", content)
    glue.create({"name": "string", "city": "string"}, stored=stored, parameters=parameters)
    glue.run()
    lake.assert_rows({"name": ["Lee, Ann"], "city": ["Oslo"]})


def test_sparks_own_list_may_hold_what_markers_and_patterns_leave_out(glue, lake):
    for name in ("part-0-tid-1-a.parquet", "part-0-tid-2-a.parquet", "copy.bak", "b.parquet._COPYING_"):
        lake.write(name, {"id": [1]})
    lake.put("_started_1", b"")
    lake.put("manifest", b'{"entries": []}')
    glue.create({"id": "bigint"})
    glue.run("snapshot", "--exclude", "*.bak")
    assert lake.column("id") == [1]


def test_keys_that_are_declared_twice_or_have_a_time(glue, lake):
    lake.put("d/f", b"eu,1\n")
    partition = Partition(("eu", "2024-01-05 00:00:00.0"), lake.source / "d")
    keys, comma = {"region": "string", "day": "date"}, {"field.delim": ","}
    glue.create(
        {"region": "string", "id": "int"}, keys=keys, partitions=[partition], stored="text", serde_parameters=comma
    )
    lake.put("n/f", b"us,2\n")
    glue.tables.add_partitions(glue.database, "t", [Partition(("us", "null"), lake.source / "n")])
    glue.run()
    lake.assert_rows({"id": [1, 2], "region": ["eu", "us"], "day": [date(2024, 1, 5), None]})


def test_columns_that_were_retyped_over_their_files(glue, lake):
    moment = datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)
    stamps = {unit: pa.array([moment], pa.timestamp(unit, "UTC")) for unit in ("ms", "us", "ns")}
    text = {"price": ["+1.5"], "ratio": ["25e-1"], "ok": ["TRUE"]}
    lake.write("f", {**stamps, "day": [date(1970, 1, 3)], "clock": [time(0, 0, 1)], **text})
    numbers = dict.fromkeys((*stamps, "day", "clock"), "bigint")
    glue.create(numbers | {"price": "decimal(10,2)", "ratio": "double", "ok": "boolean"})
    glue.run()
    counts = {unit: [1_577_934_245 * 1000**power] for power, unit in enumerate(stamps, 1)}
    lake.assert_rows(counts | {"day": [2], "clock": [10**6], "price": [Decimal("1.50")], "ratio": [2.5], "ok": [True]})


def test_a_bad_line_under_a_serde_setting_is_a_refusal_and_no_race(glue, lake):
    lake.put("a.json", b'{"id": 1}\n')
    lake.put("b.json", b'{"id": 2}\n{"id": \n')
    glue.create({"id": "int"}, stored="openx-json", serde_parameters={"serialization.format": "1"})
    error = glue.run(expect=3)["error"]
    assert "line 2" in error
    glue.run("snapshot", *flags_in(error)[-1])
    assert lake.column("id") == [1]


def test_types_that_a_crawler_declares_as_the_files_have_them(glue, lake):
    lake.write("a", {"m": pa.array([Decimal("1e-20")], pa.decimal256(76, 38)), "u": pa.array([1], pa.int32())})
    glue.create({"m": "decimal(76,38)", "u": "uniontype<int,bigint>", "w": "interval_day_time"})
    way_on = flags_in(glue.run(expect=3)["error"])[1]
    assert glue.run("snapshot", *way_on).types == {"m": "decimal(38,20)", "u": "long", "w": "long"}
    lake.assert_rows({"m": [Decimal("1e-20")], "u": [1], "w": [None]})


def test_a_commented_duration_keeps_the_unit_of_its_first_file_though_that_is_empty(glue, lake):
    lake.write("a", {"took": pa.array([None], pa.duration("ns"))})
    glue.create({"took": ("bigint", "How long.")})
    glue.run("snapshot", "--verify", "metadata")
    lake.write("b", {"took": pa.array([90], pa.duration("us"))})
    lake.run("sync", source=False)
    assert lake.table().schema().fields[0].doc == "How long. A duration in nanoseconds."
    lake.assert_rows({"took": [None, 90_000]})


@pytest.mark.parametrize("parameters", [{"exclusions": "backup/**"}, {"jsonPath": "$..r[*]"}])
def test_a_crawlers_note_that_cannot_be_followed_can_be_ignored(glue, lake, parameters):
    lake.put("a.json", b'{"id": 1}')
    glue.create({"id": "int"}, stored="openx-json", parameters=parameters)
    way_on = flags_in(glue.run("plan", expect=3)["error"])[0]
    assert glue.run("plan", *way_on)["plan"]["rewrite"]["rows"] == 1
