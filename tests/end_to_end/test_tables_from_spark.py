"""Tables that Spark and Hive's own SerDes wrote through a real metastore. What Spark reads from them is the truth."""

import pytest

from icelift.spark import optional_jars
from support.catalogs import hive_config
from support.hive_tables import MetastoreTables
from support.readers import assert_rows
from support.spark_sessions import load, rows_in, with_hive

COLUMNS = {
    "Id int": ("1", "2"),
    "tiny tinyint": ("-128", "null"),
    "name string": ("'a, \"é\"'", "''"),
    "code char(5)": ("'ab'", "null"),
    "price decimal(10,2)": ("12.30", "-0.01"),
    "ratio double": ("0.1", "null"),
    "flag boolean": ("true", "null"),
    "day date": ("date'2024-02-29'", "date'1500-01-01'"),
    "at timestamp": ("timestamp'2024-03-10 02:30:00.123'", "null"),
    "raw binary": ("X'00ff'", "null"),
    "tags array<string>": ("array('a', null)", "null"),
    "sizes map<string, int>": ("map('a', 1)", "null"),
    "point struct<x: int, y: string>": ("named_struct('x', 1, 'y', 'b')", "null"),
}
BEYOND_SPARK = {"using csv": ("raw", "tags", "sizes", "point"), "using avro": ("tiny",)}


@pytest.fixture(scope="module")
def hive_session(spark, metastore):
    load(spark, optional_jars.AVRO)
    return with_hive(spark, metastore)


@pytest.fixture
def sql(hive_session, lake, metastore, fresh_name):
    lake.configure(hive_config(metastore))
    hive_session.sql(f"create database {fresh_name} location '{lake.folder}/db'")
    hive_session.sql(f"use {fresh_name}")
    return hive_session.sql


@pytest.mark.extra
@pytest.mark.parametrize(
    "storage",
    [
        *(f"stored as {name}" for name in ("parquet", "orc", "avro", "textfile")),
        *(f"using {name}" for name in ("parquet", "json", "csv")),
        *(pytest.param(f"using {name}", marks=pytest.mark.long) for name in ("orc", "avro")),
    ],
)
def test_every_type_in_every_format(sql, lake, fresh_name, storage):
    columns = {name: values for name, values in COLUMNS.items() if not name.startswith(BEYOND_SPARK.get(storage, ()))}
    sql(f"create table t ({', '.join(columns)}) {storage} partitioned by (p string)")
    for row, partition in zip(zip(*columns.values(), strict=True), ("a/b", "01"), strict=True):
        sql(f"insert into t partition (p = '{partition}') select {', '.join(row)}")

    result = lake.run("snapshot", source=f"lake.{fresh_name}.t")

    assert "char-padding" in result.codes
    names = list(result.types)
    expected = rows_in(sql("select * from t").toDF(*names))
    assert [row["code"] for row in expected if row["code"]] == ["ab   "]
    assert_rows(lake.spark, lake.table().metadata_location, expected, filters=False)


@pytest.mark.extra
@pytest.mark.parametrize("provider", ["parquet", "orc", "avro"])
def test_intervals_in_every_format(sql, lake, fresh_name, provider):
    sql(f"create table t using {provider} as select interval 90 seconds wait, interval 2 years term")
    assert lake.refused("ctas", source=f"lake.{fresh_name}.t").codes >= {"unsupported-type"}
    lake.run("ctas", "--cast", "wait long, term string", source=f"lake.{fresh_name}.t")
    lake.assert_rows({"wait": [90_000_000], "term": ["P24M"]})


def test_old_dates_that_hive_wrote(sql, lake, fresh_name):
    sql("create table t (d date, at timestamp) stored as parquet")
    sql("set spark.sql.hive.convertMetastoreParquet = false")
    sql("insert into t values (date'0001-01-01', timestamp'1500-06-01 12:00:00'), (date'1582-10-04', null)")
    expected = rows_in(sql("select * from t"))
    sql("reset spark.sql.hive.convertMetastoreParquet")

    assert "engines-disagree" in lake.refused("snapshot", source=f"lake.{fresh_name}.t").codes
    lake.run("snapshot", "--calendar", "julian", source=f"lake.{fresh_name}.t")
    assert [row["d"].year for row in expected] in ([1, 1582], [1582, 1])
    lake.assert_rows(expected, filters=False)


def test_an_array_that_hive_wrote(sql, lake, fresh_name):
    sql("create table t (id int, tags array<string>, nested array<array<int>>) stored as parquet")
    sql("set spark.sql.hive.convertMetastoreParquet = false")
    sql("insert into t select 1, array('a', null, 'b'), array(array(1, 2), array(3))")
    sql("reset spark.sql.hive.convertMetastoreParquet")

    assert lake.run("snapshot", source=f"lake.{fresh_name}.t").split == (1, 0)
    lake.assert_rows({"id": [1], "tags": [["a", None, "b"]], "nested": [[[1, 2], [3]]]})


@pytest.mark.extra
def test_a_bucketed_table_moves_within_its_metastore(sql, lake, metastore, fresh_name):
    sql(
        "create table t (userId bigint comment 'who', name string) using parquet comment 'People' "
        "clustered by (userId) sorted by (userId) into 4 buckets tblproperties ('team' = 'crm')"
    )
    sql("insert into t select id, string(id) from range(0, 40, 1, 1)")

    result = lake.run("snapshot", source=f"lake.{fresh_name}.t", target=f"lake.{fresh_name}.moved")

    assert result.split == (4, 0)
    assert "bucket" in result.finding("not-carried-over")["message"]
    assert_rows(lake.spark, result["metadata_location"], rows_in(sql("select * from t")))
    with MetastoreTables(metastore).client() as client:
        entry = client.get_table(fresh_name, "moved").parameters
    assert (entry["table_type"], entry["team"]) == ("ICEBERG", "crm")
    assert entry["metadata_location"] == result["metadata_location"]

    sql("insert into t values (40, 'late')")
    assert lake.run("snapshot", source=f"lake.{fresh_name}.t", target=f"lake.{fresh_name}.moved").split == (1, 0)
    verified = lake.run("verify", source=False, target=f"lake.{fresh_name}.moved")
    assert verified["verification"]["rows_compared"] == 41

    moved = lake.run("register", source=f"lake.{fresh_name}.moved")
    assert lake.table().metadata_location == moved["metadata_location"]
    assert [row.tableName for row in sql("show tables").collect()] == ["t"]
    assert lake.run("verify", source=False)["verification"]["rows_compared"] == 41


@pytest.mark.core
def test_an_avro_schema_supplies_defaults_and_old_names(sql, lake, fresh_name):
    def schema(*fields):
        return f"""'avro.schema.literal' = '{{"type": "record", "name": "r", "fields": [{", ".join(fields)}]}}'"""

    sql(f"""create table t stored as avro tblproperties ({schema('{"name": "old", "type": "int"}')})""")
    sql("insert into t values (1)")
    renamed, added = '{"name": "id", "type": "long", "aliases": ["old"]}', '{"name": "n", "type": "int", "default": 7}'
    sql(f"alter table t set tblproperties ({schema(renamed, added)})")

    lake.run("ctas", source=f"lake.{fresh_name}.t")
    lake.assert_rows({"id": [1], "n": [7]})
