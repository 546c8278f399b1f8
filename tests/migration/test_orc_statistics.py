"""ORC files whose statistics are absent or empty stay in place, and filters still find their rows."""

from support.hive_tables import GlueTables
from support.orc_files import orc_file, with_statistics


def test_files_without_an_index_or_typed_statistics(lake, moto, fresh_name):
    rows = [(1, "a", None), (None, "b" * 100, None)]
    schema = "struct<id:bigint,name:string,score:double>"
    lake.put(
        "trino", with_statistics(orc_file(schema, rows), {"values": 2}, {"values": 1}, {"values": 2}, {"values": 0})
    )
    unindexed = lake.spark.sql("VALUES (3L, NULL, 0.5D), (NULL, 'c', NULL)").toDF("id", "name", "score").coalesce(1)
    unindexed.write.option("orc.create.index", "false").orc(str(lake.folder / "written"))
    lake.put("unindexed", next((lake.folder / "written").glob("*.orc")).read_bytes())
    tables = GlueTables(moto)
    lake.configure({"catalog": {tables.spec.name: {"type": tables.spec.kind, **tables.spec.properties}}})
    tables.create(fresh_name, "t", lake.source, {"id": "bigint", "name": "string", "score": "double"}, stored="orc")

    assert lake.run("add-files", source=f"{tables.spec.name}.{fresh_name}.t").split == (2, 0)

    expected = {"id": [1, None, 3, None], "name": ["a", "b" * 100, None, "c"], "score": [None, None, 0.5, None]}
    lake.assert_rows(expected, duckdb=False)
    counts = {"id = 3": 1, "id IS NULL": 2, "name > 'a'": 2, "score IS NOT NULL": 1}
    assert {condition: len(lake.frame().where(condition).collect()) for condition in counts} == counts
