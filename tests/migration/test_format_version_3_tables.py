"""Making a table of format version 3: Delta's deletion vectors stay vectors, and a variant stays a variant."""

import pyarrow.parquet as pq
import pytest

from support.live import QUICK
from support.readers import duck
from support.spark_sessions import rows_in, with_delta
from support.spark_tables import SparkTable

pytestmark = pytest.mark.extra
V3 = ("--format-version", "3")
VALUES = ['{"a":1,"b":"x"}', '{"a":"no number","c":[1.5,null]}', '"text"', "null", None]


class Delta:
    def __init__(self, lake, query, clauses=""):
        self.lake, self.session, self.name = lake, with_delta(lake.spark), f"delta.`{lake.source}`"
        self.sql(f"create table {{t}} using delta {clauses} as {query}")

    def sql(self, statement):
        return self.session.sql(statement.replace("{t}", self.name))

    def assert_migrated(self):
        self.lake.assert_rows(rows_in(self.sql("select * from {t}")))


@pytest.fixture
def delta(lake):
    clauses = "partitioned by (p) tblproperties ('delta.enableDeletionVectors' = true)"
    made = Delta(lake, "select id, int(id % 3) as p from range(0, 12, 1, 1)", clauses)
    made.sql("delete from {t} where id in (0, 1, 3)")
    return made


def sync(lake, *flags):
    return lake.run("sync", *flags, source=False)


def test_files_stay_in_place_and_a_delete_is_synced_without_a_data_file(lake, delta):
    assert lake.run("plan", "--strategy", "snapshot").finding("format-version")["count"] == 2
    assert lake.run("snapshot", *V3).split == (3, 0)
    delta.assert_migrated()
    table = SparkTable(lake)
    ids = set(table.rows("id", "_row_id"))

    delta.sql("delete from {t} where id in (2, 4)")
    assert sync(lake)["plan"]["remove"]["files"] == 0
    delta.assert_migrated()
    assert set(table.rows("id", "_row_id")) < ids
    assert table.files("content", "record_count") == [(0, 4)] * 3 + [(1, 1), (1, 2), (1, 2)]
    assert not list((lake.warehouse / "db").rglob("*.parquet"))
    assert not sync(lake, "--repair")["plan"]["remove"]["files"]
    assert lake.run("verify", "--budget", "1GB", source=False)["verification"]["rows_compared"] == 7

    delta.sql("restore table {t} to version as of 0")
    delta.sql("delete from {t} where p = 2")
    sync(lake, *QUICK)
    delta.assert_migrated()
    assert table.files("content") == [(0,)] * 2
    lake.run("rollback", "--yes", source=False)
    assert not list(lake.warehouse.rglob("*.puffin"))


@pytest.mark.long
def test_changes_after_the_cutover_go_back_to_delta(lake, delta):
    lake.run("snapshot", *V3, *QUICK)
    lake.run("cutover", source=False)
    table = SparkTable(lake).sql(
        "alter table {t} set tblproperties ('write.delete.mode' = 'merge-on-read')", "delete from {t} where id = 6"
    )
    rows = table.rows()
    assert table.live.main("rollback", "--yes") == 0
    assert sorted(map(tuple, delta.sql("select * from {t}").collect())) == rows


def test_a_sync_after_another_engines_commits_keeps_one_vector_a_file(lake, delta):
    lake.run("snapshot", *V3, *QUICK)
    table = SparkTable(lake).sql("call {c}.system.rewrite_manifests('t')")
    delta.sql("delete from {t} where id = 6")
    sync(lake)
    delta.assert_migrated()
    assert table.files("content", "record_count") == [(0, 4)] * 3 + [(1, 1), (1, 3)]

    table.sql("call {c}.system.rewrite_data_files('t', where => 'p = 0', options => map('rewrite-all', 'true'))")
    delta.sql("delete from {t} where id in (4, 9)")
    sync(lake)
    delta.assert_migrated()

    table.sql(
        "alter table {t} set tblproperties ('write.delete.mode' = 'merge-on-read')", "delete from {t} where id = 7"
    )
    delta.sql("delete from {t} where id = 10")
    rows = table.rows()
    assert "foreign-write" in lake.run("sync", source=False, expect=3).codes
    assert table.rows() == rows
    sync(lake, "--repair", "--yes")
    delta.assert_migrated()


def test_a_damaged_vector_is_refused_by_name(lake, delta):
    vector = next(lake.source.glob("deletion_vector_*.bin"))
    vector.write_bytes(vector.read_bytes()[:-1] + b"?")
    assert vector.name in lake.run("snapshot", *V3, *QUICK, expect=3)["error"]
    assert not list(lake.warehouse.rglob("*.puffin"))


def test_a_table_keeps_its_version_until_it_is_upgraded(lake):
    lake.write("a", {"id": [1]})
    lake.run("snapshot", *QUICK)
    assert "evolve --format-version 3 --yes" in lake.refused("snapshot", *V3)["error"]
    lake.run("evolve", *V3, "--yes", source=False)
    lake.write("b", {"id": [2]})
    lake.run("snapshot", "--property", "format-version=3")
    assert sorted(SparkTable(lake).rows("_row_id")) == [(0,), (1,)]


def variants(session, shredding=None):
    settings = {"writeShredding.enabled": bool(shredding), "forceShreddingSchemaForTest": shredding or ""}
    for key, value in settings.items():
        session.conf.set(f"spark.sql.variant.{key}", value)
    listed = ", ".join(f"({n}, {'null' if text is None else repr(text)})" for n, text in enumerate(VALUES))
    columns = "id, parse_json(j) as v, named_struct('inner', array(parse_json(j))) as s"
    return f"select /*+ coalesce(1) */ {columns} from values {listed} t(id, j)"


def test_variants_stay_variants_whether_they_were_shredded_or_not(lake):
    session = lake.spark.newSession()
    for shredding in (None, "a bigint, b string"):
        session.sql(variants(session, shredding)).write.mode("append").parquet(str(lake.source))
    assert sorted("typed_value" in str(pq.read_schema(path)) for path in lake.source.glob("*.parquet")) == [False, True]
    error = lake.refused("snapshot")["error"]
    assert ("--format-version 3" in error, '--cast "v string"' in error) == (True, True)

    assert lake.run("snapshot", *V3).types["v"] == "variant"
    table = SparkTable(lake)
    expected = sorted((n, text, text) for n, text in enumerate(VALUES) for _ in range(2))
    assert table.rows("id", "to_json(v)", "to_json(s.inner[0])") == expected
    query = "select v.a::varchar from iceberg_scan(?) where id = 0"
    assert duck().execute(query, [table.location]).fetchall() == [("1",)] * 2
    lake.run("maintain", "--steps", "compact,statistics", "--rewrite-all", source=False)
    lake.run("verify")
    table.sql("""delete from {t} where id = 2""", """insert into {t} select 2, parse_json('"other"'), null""")
    assert "rows-differ" in lake.run("verify", "--key", "id", expect=1).codes


def test_a_delta_variant_with_deleted_rows_becomes_json_in_version_2(lake):
    delta = Delta(lake, variants(with_delta(lake.spark)), "tblproperties ('delta.enableDeletionVectors' = true)")
    delta.sql("delete from {t} where id = 1")
    lake.run("ctas", "--cast", "v string", "--drop", "s")
    lake.assert_rows([{"id": n, "v": text} for n, text in enumerate(VALUES) if n != 1])
