"""Delta tables that Delta's own writer made. What its reader gives is the truth."""

import json

import pyarrow as pa
import pytest

import icelift
from support import delta_logs
from support.hive_tables import GlueTables, spark_parameters
from support.readers import assert_rows
from support.remedies import flags_in
from support.spark_sessions import rows_in, with_delta


@pytest.fixture(scope="module")
def delta_session(spark):
    return with_delta(spark)


@pytest.fixture
def sql(delta_session, lake):
    """Runs statements in which $t is the lake's source."""

    def run(*statements):
        jvm, caller = delta_session._jvm, lake.spark._jsparkSession
        jvm.SparkSession.setActiveSession(delta_session._jsparkSession)
        try:
            frames = [delta_session.sql(text.replace("$t", f"delta.`{lake.source}`")) for text in statements]
            return rows_in(frames[-1]) if statements[-1].startswith("select") else None
        finally:
            jvm.SparkSession.setActiveSession(caller)

    return run


@pytest.mark.core
def test_only_files_with_deleted_rows_are_rewritten(sql, lake):
    expected = sql(
        "create table $t (id bigint not null comment 'the key', at timestamp_ntz, day date) using delta partitioned by "
        "(day) comment 'Events' tblproperties ('team' = 'web', 'delta.enableDeletionVectors' = 'true')",
        "insert into $t select id, timestamp_ntz'2024-01-01 10:00:00.5', date_add(date'2024-01-01', int(id div 20000)) "
        "from range(0, 20010, 1, 1)",
        "delete from $t where id in (0, 16383, 16384, 19999)",
        "select * from $t",
    )

    result = lake.run("snapshot")

    assert result.split == (1, 1)
    assert {"deletion-vector", "vacuum-removes-borrowed-files", "not-carried-over"} <= result.codes
    assert result["verification"]["source_readers"] == ["delta"]
    assert result["plan"]["source_version"] == 2
    assert len(expected) == 20006
    assert lake.table().scan().to_arrow().sort_by("id").to_pylist() == sorted(expected, key=lambda row: row["id"])
    table = lake.table()
    assert (table.schema().find_field("id").required, table.schema().find_field("id").doc) == (True, "the key")
    assert {"team": "web", "comment": "Events"}.items() <= table.properties.items()
    assert not [key for key in table.properties if key.startswith("delta.")]

    earlier = lake.run("ctas", "--source-version", "1", "--verify", "metadata", target="db.earlier")
    assert earlier["plan"]["rewrite"]["rows"] == 20010


@pytest.mark.parametrize("mode", ["name", "id"])
def test_renamed_and_dropped_columns_stay_in_place(sql, lake, mode):
    expected = sql(
        "create table $t (a int, b string, s struct<x: int, y: int>, p string, gone string) using delta "
        f"partitioned by (p) tblproperties ('delta.columnMapping.mode' = '{mode}')",
        "insert into $t values (1, 'b', named_struct('x', 2, 'y', 3), 'a/b', 'secret')",
        "alter table $t rename column a to `the id`",
        "alter table $t rename column b to a",
        "alter table $t rename column s.x to z",
        "alter table $t rename column p to q",
        "alter table $t drop columns (gone, s.y)",
        "select * from $t",
    )

    assert lake.run("add-files", "--partition-filter", "q = 'a/b'").split == (1, 0)
    assert expected == [{"the id": 1, "a": "b", "s": {"z": 2}, "q": "a/b"}]
    lake.assert_rows(expected)

    with lake.table().update_schema() as schema:  # would take the dropped column's id, were that free
        schema.add_column("fresh", lake.table().schema().find_type("a"))
    assert rows_in(lake.frame().select("fresh")) == [{"fresh": None}]


@pytest.mark.extra
def test_clustering_becomes_the_sort_order_and_change_data_stays_out(sql, lake):
    expected = sql(
        "create table $t (id bigint, s struct<k: string>) using delta cluster by (s.k, id) "
        "tblproperties ('delta.enableChangeDataFeed' = 'true')",
        "insert into $t select id, named_struct('k', string(id % 2)) from range(0, 4, 1, 1)",
        "update $t set id = 9 where id = 0",
        "select * from $t",
    )

    result = lake.run("ctas")

    assert result["plan"]["sort_by"] == ["s.k asc nulls first", "id asc nulls first"]
    lake.assert_rows(expected)
    assert [row["id"] for row in rows_in(lake.frame())] == [2, 9, 1, 3]


@pytest.mark.extra
def test_a_table_in_a_catalog_is_verified_at_its_version_while_delta_moves_on(lake, moto, fresh_name):
    log = delta_logs.DeltaLog(lake.source)
    first = log.data_file("a.parquet", pa.table({"id": [1]}))
    log.commit(delta_logs.protocol(), delta_logs.metadata(delta_logs.field("id")), first)
    tables = GlueTables(moto)
    parameters, path = spark_parameters({}, "delta"), {"path": lake.source.as_uri()}
    tables.create(
        fresh_name, "t", "/placeholder", {"col": "array<string>"}, parameters=parameters, serde_parameters=path
    )
    lake.configure({"catalog": {"glue": {"type": "glue", **tables.spec.properties}}})
    name = f"glue.{fresh_name}.t"
    lake.run("snapshot", source=name)
    log.commit(log.data_file("b.parquet", pa.table({"id": [2]})))
    assert lake.run("snapshot", source=name).split == (1, 0)

    log.commit(delta_logs.remove("a.parquet"), log.data_file("c.parquet", pa.table({"id": [3]})))

    verified = lake.run("verify", source=False)
    assert (verified["verification"]["rows_compared"], verified["lag"]["removed_files"]) == (2, 1)
    assert "containment-only" not in verified.codes
    lake.run("status", source=False)
    (lake.source / "a.parquet").unlink()  # as VACUUM does
    lake.run("status", source=False, expect=1)
    assert "VACUUM" in lake.refused("ctas", "--source-version", "1", source=name, target="db.old")["error"]
    lake.run("sync", "--verify", "metadata", source=False)
    assert lake.column("id") == [2, 3]


@pytest.mark.core
def test_rows_that_delta_has_moved_are_not_added_again(lake, moto, fresh_name):
    log, fields = delta_logs.DeltaLog(lake.source), (delta_logs.field("id"), delta_logs.field("p", "string"))
    rewritten = log.data_file("p=a/1.parquet", pa.table({"id": pa.array([1], pa.uint8())}), {"p": "a"})
    borrowed = log.data_file("p=c/3.parquet", pa.table({"id": [3]}), {"p": "c"})
    log.commit(delta_logs.protocol(), delta_logs.metadata(*fields, partition_by=["p"]), rewritten, borrowed)
    assert lake.run("add-files", "--verify", "metadata").split == (1, 1)
    log.commit(delta_logs.remove("p=a/1.parquet"), log.data_file("p=b/2.parquet", pa.table({"id": [1]}), {"p": "b"}))
    tables = GlueTables(moto)
    tables.create(fresh_name, "t", lake.source, {"id": "bigint"}, parameters={"table_type": "DELTA"})
    lake.configure({"catalog": {"glue": {"type": "glue", **tables.spec.properties}}})

    assert "would double rows" in lake.refused("add-files", "--partition-filter", "p=b")["error"]
    assert "same folder" in lake.refused("add-files", source=f"glue.{fresh_name}.t")["error"]
    assert "other-table-format" in lake.refused("plan", source=lake.source / "p=a", target=None).codes
    (lake.source / "p=c/3.parquet").unlink()
    assert "3.parquet" in lake.run("status", source=False, expect=1)["error"]


def test_a_misreading_of_the_log_is_caught_by_deltas_own_reader(lake, monkeypatch, in_process):
    log = delta_logs.DeltaLog(lake.source)
    file = log.data_file("a.parquet", pa.table({"id": [1, 2]}), vector=delta_logs.inline([0]))
    settings = {"delta.enableDeletionVectors": "true"}
    log.commit(
        delta_logs.features("deletionVectors"),
        delta_logs.metadata(delta_logs.field("id"), configuration=settings),
        file,
    )
    monkeypatch.setattr("icelift.formats.deletion_vector.cardinality", lambda _: 0)

    assert "rows-differ" in lake.run("snapshot", expect=1).codes


def run_uniform(lake, *flags):
    """Unlike every other command, this one changes the source."""
    report = lake.folder / "uniform.json"
    code = icelift.main(["uniform", "--source", lake.source, "--report", report, *flags])
    return code, json.loads(report.read_text())


@pytest.mark.extra
def test_uniform_gives_iceberg_readers_a_verified_view(sql, lake):
    if lake.spark.version.startswith("3."):
        pytest.skip("Delta 3 needs a session on the table's own metastore.")
    sql(
        "create table $t (id bigint, at timestamp, tags array<string>, p string) using delta partitioned by (p)",
        "insert into $t values (1, timestamp'2024-01-01 10:00:00.123456', array('a'), 'x'), (2, null, null, 'y')",
    )
    remedy = lake.refused("uniform", target=None)["error"].partition("ALTER TABLE ... ")[2].rstrip(".")
    sql(f"alter table $t {remedy}")
    assert not lake.run("uniform", "--dry-run", "true", target=None)["committed"]

    code, report = run_uniform(lake)

    assert (code, report["committed"], report["verification"]["rows_compared"]) == (0, True, 2), report["error"]
    assert_rows(lake.spark, report["metadata_location"], sql("select * from $t"), filters=False)
    assert lake.run("uniform", target=None)["metadata_location"] == report["metadata_location"]

    sql("insert into $t values (3, null, null, 'x')")
    code, report = run_uniform(lake)
    assert (code, report["verification"]["rows_compared"]) == (0, 3)


@pytest.mark.parametrize(
    ("protocol", "column", "stored", "complaint"),
    [
        (delta_logs.features("deletionVectors"), delta_logs.field("v"), [1], "deletionVectors"),
        (
            delta_logs.protocol(),
            delta_logs.field("v", "timestamp"),
            pa.array([1], pa.timestamp("ms", "UTC")),
            "misread",
        ),
        (
            delta_logs.features("typeWidening"),
            delta_logs.field("v", "double", {"delta.typeChanges": [{"fromType": "integer", "toType": "double"}]}),
            [1.0],
            "from integer to double",
        ),
    ],
)
def test_uniform_names_what_stands_in_its_way(dry_lake, protocol, column, stored, complaint):
    log = delta_logs.DeltaLog(dry_lake.source)
    log.commit(protocol, delta_logs.metadata(column), log.data_file("a.parquet", pa.table({"v": stored})))
    assert complaint in dry_lake.refused("uniform", target=None).finding("uniform-precondition")["message"]


def test_delta_options_are_turned_down_for_other_sources(dry_lake):
    dry_lake.write("a.parquet", {"id": [1]})
    assert "not a Delta table" in dry_lake.refused("uniform", target=None, expect=2)["error"]
    assert "--source-version is for Delta" in dry_lake.refused("plan", "--source-version", "1", expect=2)["error"]


def collated(name, spark_type="string", part=""):
    return delta_logs.field(name, spark_type, {"__COLLATIONS": {name + part: "spark.UTF8_LCASE"}})


@pytest.mark.core
@pytest.mark.extra
def test_a_collation_is_given_up_by_a_cast_and_the_files_stay(lake):
    log, tags = delta_logs.DeltaLog(lake.source), {"type": "array", "elementType": "string", "containsNull": True}
    fields = collated("name"), delta_logs.field("s", delta_logs.struct_of(collated("tags", tags, ".element")))
    rows = pa.table({"name": ["Ab", "ab", "AB"], "s": [{"tags": ["X"]}, {"tags": ["x"]}, None]})
    log.commit(delta_logs.features(for_writers=["collations"]), delta_logs.metadata(*fields), log.data_file("a", rows))
    faults = [one["message"] for one in lake.refused("snapshot")["findings"] if one["severity"] == "error"]
    casts = [flag for message in faults for flag in flags_in(message)]
    assert casts == [["--cast", "name string"], ["--cast", "s.tags.element string"]]
    assert "'name' under the collation spark.UTF8_LCASE" in lake.refused("uniform", target=None)["error"]

    made = lake.run("snapshot", *casts[0], *casts[1])
    assert made.split == (1, 0)
    assert {one["column"] for one in made["findings"] if "compares bytes" in one["message"]} == {
        "name",
        "s.tags.element",
    }
    log.commit(log.data_file("b", rows.slice(0, 1)))
    lake.run("sync", source=False)
    lake.assert_rows(rows.to_pylist() + rows.to_pylist()[:1])
    lake.run("verify", "--key", "name")  # which takes the long way, where Spark could hash by the collation
    assert "no-write-back" in lake.run("cutover", "--switch", "mark", "--yes", source=False).codes
    lake.table().delete("name = 'ab'")
    assert (
        "has a collation" in lake.run("rollback", "--yes", source=False, expect=3).finding("no-write-back")["message"]
    )


def test_a_collation_that_comes_later_stops_a_sync_though_no_file_has_changed(lake):
    log, number = delta_logs.DeltaLog(lake.source), delta_logs.field("id")
    plain = delta_logs.metadata(number, delta_logs.field("name", "string"))
    log.commit(delta_logs.protocol(), plain, log.data_file("a", pa.table({"id": [1], "name": ["Ab"]})))
    lake.run("snapshot", "--verify", "metadata")
    log.commit(delta_logs.features(for_writers=["collations"]), delta_logs.metadata(number, collated("name")))
    assert "in a new --target" in lake.refused("sync", source=False).finding("unsupported-feature")["message"]
    assert lake.run("plan", "--drop", "name", target="db.other").types == {"id": "long"}


def test_a_shadow_without_syncs_meets_a_collation_too(lake):
    log, plain = delta_logs.DeltaLog(lake.source), delta_logs.metadata(delta_logs.field("name", "string"))
    log.commit(delta_logs.features(for_writers=["collations"]), plain)
    lake.catalog().create_namespace("db")
    for name in ("db.t", "db.other"):
        lake.catalog().create_table(name, pa.schema([("name", pa.string())]))
    lake.run("shadow start", "--sync", "false")
    log.commit(delta_logs.metadata(collated("name")))
    assert "unsupported-feature" in lake.run("shadow start", "--sync", "false", target="db.other", expect=3).codes
    step = ("--force", "--to", "reads-on-iceberg")
    assert "unsupported-feature" in lake.run("shadow advance", *step, source=False, expect=3).codes
