"""Copying an Iceberg table, which Spark or PyIceberg has written."""

import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import icelift
from support.live import QUICK, live_in
from support.remedies import flags_in
from support.spark_tables import SparkTable
from support.upkeep import delete_by_keys

pytestmark = pytest.mark.extra
SOURCE = "icelift.db.old"
REWRITE_ALL = "call {c}.system.rewrite_data_files('t', options => map('rewrite-all', 'true'))"


@pytest.fixture
def old(lake):
    return SparkTable(lake, "db.old")


def assert_copied(lake, old):
    new = SparkTable(lake)
    assert new.rows() == old.rows()
    assert all(path.startswith(new.document["location"]) for (path,) in new.files("file_path"))


@pytest.mark.core
@pytest.mark.parametrize(("version", "command"), [(2, "ctas"), (3, "snapshot --files copy")])
def test_deletes_are_applied_and_the_rest_is_kept(lake, old, version, command):
    if version == 3 and lake.spark.version < "4":
        version = 2
    definition = (
        "(id bigint not null comment 'key', at timestamp, s struct<a: int>, p string) {} partitioned by (p, day(at))"
    )
    old.create(definition, version, **{"team": "x", "write.parquet.compression-codec": "gzip"}).sql(
        "insert into {t} select id, timestamp'2020-01-01', struct(int(id)), if(id < 3, '', null) "
        "from range(0, 6, 1, 1)",
        "delete from {t} where id = 1",
        "alter table {t} rename column s.a to b",
    )
    order = {"source-id": 1, "transform": "identity", "direction": "desc", "null-order": "nulls-last"}

    def with_order_and_key(document):
        document |= {"sort-orders": [{"order-id": 1, "fields": [order]}], "default-sort-order-id": 1}
        document["schemas"][-1]["identifier-field-ids"] = [1]

    old.rewrite_metadata(with_order_and_key)
    result = lake.run(*command.split(), source=SOURCE)
    assert_copied(lake, old)
    assert "iceberg" in result["verification"]["source_readers"]
    assert result["plan"]["copy"]["files"] == (command != "ctas")
    new, before = SparkTable(lake).document, old.document
    assert (new["format-version"], new["schemas"][-1]["fields"]) == (version, before["schemas"][-1]["fields"])
    assert (new["partition-specs"], new["sort-orders"][-1]["fields"]) == (before["partition-specs"], [order])
    assert new["schemas"][-1]["identifier-field-ids"] == [1]
    assert new["properties"].items() >= {"team": "x", "write.parquet.compression-codec": "gzip"}.items()

    first = before["current-snapshot-id"]
    old.rewrite_metadata(lambda document: document["schemas"][-1].pop("identifier-field-ids"))  # for Iceberg 1.7
    old.sql(
        "delete from {t} where id = 4", "alter table {t} add column more int", "update {t} set more = 1 where id = 0"
    )
    assert "differ" in lake.run("verify", source=SOURCE, expect=1)["status"]
    lake.run("sync", source=False)
    assert_copied(lake, old)
    assert lake.run("verify", source=SOURCE)["verification"]["rows_compared"] == 4
    lake.run("ctas", "--source-version", str(first), source=SOURCE, target="db.then")
    assert SparkTable(lake, "db.then").rows("id") == [(0,), (2,), (3,), (4,), (5,)]


def test_a_copy_goes_through_an_estate_and_leaves_its_source_alone(lake, old):
    old.create("(id int) {}", 2, **{"write.format.default": "orc"}).sql(
        "insert into {t} select * from range(0, 3, 1, 1)", "delete from {t} where id = 0"
    )
    given, estate = {"warehouse": lake.warehouse}, lake.folder / "estate.yaml"
    (table,) = icelift.assess("icelift.db", out=lake.folder / "out", **given).assessment.tables
    assert (table.source, table.kind, table.rows, table.error) == (SOURCE, "iceberg", 2, None)
    estate.write_text(f"tables:\n  - {{source: {SOURCE}, target: db.t}}\n")
    icelift.run(estate, **given)
    old.sql("insert into {t} values (7)")
    icelift.sync(estate=estate, **given)
    assert icelift.cutover(estate=estate, **given).estate[0].status == "ok"
    assert "PURGE" in lake.run("finalize", "--delete-source", "--yes", source=False, expect=2)["error"]
    lake.run("finalize", "--retention", "0s", "--yes", source=False)
    assert_copied(lake, old)


def test_files_from_format_version_1_are_followed_before_and_after_an_upgrade(lake, old):
    old.create("(id int, p int) {} partitioned by (p)", 1)
    lake.run("snapshot", "--files", "copy", source=SOURCE)
    old.sql("insert into {t} select id, 1 from range(0, 3, 1, 1)")
    lake.run("sync", source=False)
    assert_copied(lake, old)
    old.sql("alter table {t} set tblproperties ('format-version' = 2)", "delete from {t} where id = 1")
    lake.run("cutover", source=False)
    assert SparkTable(lake).rows() == [(0, 1), (2, 1)]


def test_a_null_in_a_required_column_is_followed_after_the_remedy(lake, old):
    old.create("(id int not null, s struct<a: int not null>) {}", 2).sql("insert into {t} values (1, struct(1))")
    lake.run("snapshot", "--files", "copy", source=SOURCE)
    old.sql("alter table {t} alter column s.a drop not null", "insert into {t} values (2, struct(null))")
    (remedy,) = flags_in(lake.run("sync", source=False, expect=3)["error"])
    assert lake.run("evolve", *remedy, source=False)["evolution"][0]["before"] == "s.a not null"
    assert not lake.run("evolve", *remedy, source=False)["committed"]
    lake.run("sync", source=False)
    assert_copied(lake, old)


@pytest.mark.parametrize(
    "changes",
    [
        ("drop column a", "add column a int"),
        ("rename column a to c", "rename column b to a", "rename column c to b"),
    ],
    ids=["again", "swapped"],
)
def test_a_name_that_passes_to_another_column_needs_a_new_target(lake, old, changes):
    old.create("(a int, b int) {}", 2).sql("insert into {t} values (1, 2)")
    lake.run("snapshot", "--files", "copy", *QUICK, source=SOURCE)
    old.sql(*(f"alter table {{t}} {change}" for change in changes))
    assert "'a' to another column. Migrate to a new" in lake.refused("sync", source=False)["error"]


def test_equality_deletes_reach_earlier_rows_only_and_match_nulls(lake, old):
    old.create("(id int, k string, p int) {} partitioned by (p)", 2)
    old.sql("insert into {t} values (1, 'a', 1), (2, null, 1), (3, 'b', 1), (4, 'a', 2)")
    delete_by_keys(old.live.table("db.old"), pa.table({"k": ["a", None], "p": pa.array([1, 1], pa.int32())}), 1)
    old.sql("insert into {t} values (5, 'a', 1)")
    lake.run("ctas", source=SOURCE)
    assert_copied(lake, old)
    assert old.rows("id") == [(3,), (4,), (5,)]


def test_equality_deletes_on_a_dropped_column_are_refused_until_they_are_applied(lake, old):
    old.create("(id int, k string) {}", 2).sql("insert into {t} values (1, 'a'), (2, 'b')")
    delete_by_keys(old.live.table("db.old"), pa.table({"k": ["a"]}))
    old.sql("alter table {t} drop column k")
    assert "equality deletes on a dropped column" in lake.refused("ctas", source=SOURCE)["error"]
    old.sql(REWRITE_ALL)
    lake.run("ctas", source=SOURCE)
    assert lake.column("id") == [2]


def test_a_file_that_is_older_than_a_default_is_refused_until_it_stores_the_value(lake, old):
    old.create("(id int) {}").sql("insert into {t} values (1)", "alter table {t} add column n int")
    old.rewrite_metadata(lambda document: document["schemas"][-1]["fields"][1].update({"initial-default": 7}))
    assert "older than the column 'n'" in lake.refused("ctas", source=SOURCE)["error"]
    old.sql(REWRITE_ALL)
    lake.run("ctas", source=SOURCE)
    assert SparkTable(lake).rows() == [(1, 7)]


def test_imported_files_are_read_by_their_mapping_and_their_partitions(lake, old):
    lake.write("day=2020-01-02/at=2020-01-02 03%3A04%3A05/x=0.1/a", {"id": [1], "name": ["x"]})
    lake.run("snapshot", *QUICK, "--partition-types", "at timestamptz, x double", target="db.old")
    old.sql("alter table {t} rename column name to label")
    lake.run("snapshot", "--files", "copy", source=old.location)
    assert_copied(lake, old)
    assert old.rows("label", "string(day)") == [("x", "2020-01-02")]


@pytest.mark.long
def test_types_that_spark_spells_otherwise(lake):
    rows = pa.table({"u": pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "f": pa.array([b"ab"], pa.binary(2))})
    lake.catalog().create_namespace("db")
    lake.catalog().create_table("db.old", rows.schema).append(rows)
    assert lake.run("ctas", source=SOURCE).types == {"u": "uuid", "f": "fixed(2)"}
    assert lake.table().scan().to_arrow().to_pylist() == rows.to_pylist()


def test_what_cannot_be_copied_is_refused_by_name(lake, old):
    old.create("(id int) {}", 2).sql("insert into {t} select * from range(0, 3, 1, 1)", "delete from {t} where id = 0")
    assert "ctas or --files copy" in lake.refused("snapshot", source=SOURCE)["error"]
    assert "no snapshot 5" in lake.refused("ctas", "--source-version", "5", source=SOURCE, expect=2)["error"]
    (deletes,) = (path for content, path in old.files("content", "file_path") if content)
    pq.write_table(pa.table({"other": [1]}), deletes.removeprefix("file:"))
    assert deletes.removeprefix("file:") in lake.refused("ctas", source=SOURCE)["error"]
    old.sql("alter table {t} set tblproperties ('write.format.default' = 'avro')", "insert into {t} values (9)")
    assert "Avro" in lake.refused("ctas", source=SOURCE)["error"]


@pytest.mark.long
def test_a_job_that_runs_again_after_its_cutover_makes_no_second_table(lake, request):
    live = live_in("glue", request, lake)
    live.put(1, [1])
    lake.run("ctas", *QUICK, source=live.source, target=f"{live.source}_new")
    lake.run("cutover", source=False, target=f"{live.source}_new")
    assert (
        "became at its cutover" in lake.run("ctas", source=live.source, target=f"{live.source}_new", expect=3)["error"]
    )
    lake.run("ctas", source=live.source)
    assert lake.column("id") == [1]
