"""Trino's views through a cutover and a rollback, on a metastore and on Glue. test_trino.py has Trino read them."""

import json
from base64 import b64decode, b64encode

import pyarrow as pa
import pytest

from icelift.catalogs.spec import CatalogSpec
from icelift.consumers import trino_views
from icelift.consumers.consumer_view import ViewColumn
from icelift.consumers.trino_views import UnsupportedViewError, ViewDocument
from icelift.core.columns import Column, Kind
from icelift.core.errors import RetryableError
from icelift.metastore.factory import open_metastore
from icelift.metastore.port import TableName
from support.hive_tables import GlueTables, MetastoreTables
from support.live import QUICK, live_in

TABLE, RECREATE = ("db", "t"), ("--dependent-views", "recreate")
ID = ViewColumn(Column("id", Kind.LONG), "id", False, Column("id", Kind.LONG))
TINY = ViewColumn(Column("n", Kind.INT, narrow_bits=8), "n", True, Column("n", Kind.INT))
N = 'CAST("n" AS tinyint) AS "n"'
TEXT = {"hive": "viewOriginalText", "glue": "ViewOriginalText"}


def encoded(sql, schema="db", kind="tinyint"):
    document = {"originalSql": sql, "catalog": "lake", "schema": schema, "columns": [{"name": "n", "type": kind}]}
    return f"/* Presto View: {b64encode(json.dumps(document, separators=(',', ':')).encode()).decode()} */"


def sql_in(text):
    """As Trino reads it, less the comments."""
    sql = json.loads(b64decode(text.split()[3]))["originalSql"]
    return "".join(part.rpartition("*/")[2] for part in sql.split("/*"))


def write_view(spec, name, text):
    metastore, name = open_metastore(spec), TableName.of(name)
    fields, live = metastore.fields, metastore.entry(name)
    storage = {fields.columns: [], fields.serde: {}}
    blank = {fields.table_type: "VIRTUAL_VIEW", fields.keys: [], fields.storage: storage, fields.parameters: {}}
    (metastore.update if live else metastore.create_view)(name, (live or blank) | {TEXT[spec.kind]: text})


def text_of(spec, name):
    return open_metastore(spec).entry(TableName.of(name))[TEXT[spec.kind]]


def rewritten(sql, catalogs=()):
    views = list(trino_views.affected([(("db", "v"), encoded(sql))], TABLE, [ID, TINY], ["id", "n"]))
    changed = [
        trino_views.rewritten(CatalogSpec("hive", "hive", {}), TABLE, view, view.document, catalogs) for view in views
    ]
    assert [one.unchanged(TABLE).sql for one in changed] == [sql] * len(views)
    return sql_in(changed[0].encode()) if changed else None


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT n FROM t", f"SELECT n FROM (SELECT {N} FROM t) t"),
        ("SELECT 'é t', x.* FROM \"DB\" . t x", f'SELECT \'é t\', x.* FROM (SELECT "id", {N} FROM "DB" . t) x'),
        ("SELECT hive.db.t.n, db.t.n FROM hive.db.t", f"SELECT t.n, t.n FROM (SELECT {N} FROM hive.db.t) t"),
        ("TABLE db.t", f'SELECT "id", {N} FROM db.t'),
        ("SELECT b FROM t x (a, b)", f'SELECT b FROM (SELECT "id", {N} FROM t) x (a, b)'),
        ('SELECT n, "$path" FROM t', f'SELECT n, "$path" FROM (SELECT {N}, "$path" FROM t) t'),
        (
            "WITH t AS (SELECT n FROM t), u AS (SELECT n FROM t) SELECT n FROM t, u -- t",
            f"WITH t AS (SELECT n FROM (SELECT {N} FROM t) t), u AS (SELECT n FROM t) SELECT n FROM t, u -- t",
        ),
        (
            "SELECT n FROM t a WHERE n IN (SELECT n FROM db.t b) AND n IN (SELECT n FROM other.t)",
            f"SELECT n FROM (SELECT {N} FROM t) a WHERE n IN (SELECT n FROM (SELECT {N} FROM db.t) b) "
            "AND n IN (SELECT n FROM other.t)",
        ),
        ("SELECT id, count(*) FROM t GROUP BY id", None),
        ("SELECT n FROM other.t", None),
        ("SELECT t.n FROM u CROSS JOIN UNNEST(ns) t (n)", None),
    ],
)
def test_the_table_is_replaced_wherever_a_view_reads_it_and_nowhere_else(sql, expected):
    assert rewritten(sql) == expected


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT n FROM t WHERE )(", "cannot parse"),
        ("SELECT db.t.n FROM db.t, other.t", "two tables of one name"),
        ('SELECT *, "$path" FROM t', r"both \* and"),
        ("SELECT a.n FROM t a, mysql.db.t b", "catalog mysql"),
    ],
)
def test_what_cannot_be_replaced_safely_is_left(sql, reason):
    with pytest.raises(UnsupportedViewError, match=reason):
        rewritten(sql)


def test_a_namesake_in_another_catalog_is_kept_out():
    expected = f"SELECT a.n FROM (SELECT {N} FROM t) a, mysql.db.t b"
    assert rewritten("SELECT a.n FROM t a, mysql.db.t b", ["lake"]) == expected


@pytest.mark.parametrize("kind", ["metastore", "moto"])
def test_two_tables_of_a_view_go_back_in_either_order_and_others_changes_stay(request, kind, fresh_name):
    spec = (MetastoreTables if kind == "metastore" else GlueTables)(request.getfixturevalue(kind)).spec
    name, tables = (fresh_name, "v"), [(fresh_name, "a"), (fresh_name, "b")]
    original, saved = encoded("SELECT a.n FROM a JOIN b USING (id)", fresh_name), {}
    write_view(spec, name, original)
    for table in tables:
        [saved[table]] = trino_views.affected([(name, text_of(spec, name))], table, [ID, TINY], ["id", "n"])
        assert trino_views.recreate(spec, table, saved[table], ())
    both = text_of(spec, name)
    assert sql_in(both).count(N) == 2

    document = ViewDocument.decode(both)
    for sql in (f"{document.sql} WHERE id > 1", document.sql.replace("tinyint", "smallint"), "SELECT 1 n"):
        write_view(spec, name, theirs := encoded(sql, fresh_name))
        assert not trino_views.put_back(spec, tables[0], saved[tables[0]])
        assert not trino_views.recreate(spec, tables[0], saved[tables[0]], ())
        assert text_of(spec, name) == theirs

    write_view(spec, name, both)
    for table, left in zip(tables, (1, 0), strict=True):
        assert trino_views.put_back(spec, table, saved[table])
        assert sql_in(text_of(spec, name)).count(N) == left
    assert ViewDocument.decode(text_of(spec, name)) == ViewDocument.decode(original)


class Killed(BaseException):
    pass


@pytest.mark.extra
@pytest.mark.parametrize("kind", ["glue", pytest.param("metastore", marks=pytest.mark.long)])
def test_a_stopped_cutover_or_rollback_finishes_its_views_when_run_again(request, lake, kind, monkeypatch):
    live = live_in(kind, request, lake)
    spec, database = live.tables.spec, live.database
    live.tables.create(database, "u", lake.source, {"n": "tinyint"})
    live.source, live.target = f"{spec.name}.{database}.u", f"{spec.name}.{database}.u_icelift"
    lake.write("f", {"n": pa.array([1], pa.int8())})
    names, original = [(database, name) for name in ("v1", "v2", "v3")], encoded("SELECT n FROM u", database)
    for name in names:
        write_view(spec, name, original)
    live.start("snapshot", *QUICK)

    def texts():
        return [text_of(spec, name) for name in names]

    def stopped(step, error, *command, **options):
        stock = getattr(trino_views, step)

        def failing(spec, table, view, **named):
            if view.name == names[1]:
                raise error
            return stock(spec, table, view, **named)

        with monkeypatch.context() as patch:
            patch.setattr(trino_views, step, failing)
            return live.run(*command, **options)

    assert "--dependent-views recreate" in live.run("cutover", "--dry-run").finding("stale-view")["message"]
    write_view(spec, (database, "v4"), elsewhere := encoded(f"SELECT n FROM mysql.{database}.u"))
    refused = live.run("cutover", *RECREATE, "--consumers", "check", expect=3)
    assert "v4 cannot be made anew, because it reads the catalog mysql" in refused["error"]
    assert (texts(), live.table(live.source)) == ([original] * 3, None)
    with pytest.raises(Killed):
        stopped("recreate", Killed(), "cutover", *RECREATE, "--trino-catalogs", "lake")
    assert text_of(spec, (database, "v4")) == elsewhere
    write_view(spec, names[2], mended := encoded("SELECT n FROM u", database, "integer"))
    assert "v2: busy" in stopped("recreate", RetryableError("busy"), "cutover", expect=4)["error"]
    assert "v3 is left as it is, because someone" in live.run("cutover").finding("stale-view")["message"]
    assert [sql_in(text) for text in texts()[:2]] == [f"SELECT n FROM (SELECT {N} FROM u) u"] * 2

    with pytest.raises(Killed):
        stopped("put_back", Killed(), "rollback", "--yes")
    estate = lake.folder / "estate.json"
    estate.write_text(json.dumps({"version": 1, "tables": [{"source": live.source, "target": live.target}]}))
    lake.run("rollback", "--estate", estate, "--yes", source=False, target=None)
    assert texts() == [original, original, mended]
