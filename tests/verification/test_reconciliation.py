"""`verify --source` against tables that another tool has made, with differences planted in them."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.transforms import BucketTransform, DayTransform

import icelift
from icelift.verification import reconciler
from support.lake import TARGET
from support.live import Live
from support.patching import once_before

SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("at", pa.timestamp("us", "UTC")),
        ("price", pa.decimal128(6, 2)),
        ("weight", pa.float64()),
        ("buyer", pa.struct([("name", pa.string()), ("scores", pa.list_(pa.float64()))])),
    ]
)


def order(number, **changes):
    """Four to a day."""
    at = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=6 * number)
    buyer = {"name": f"b{number}", "scores": [number / 2]}
    return {"id": number, "at": at, "price": Decimal(number), "weight": number / 4, "buyer": buyer, **changes}


ORDERS = [order(number) for number in range(12)]


def write_source(lake, rows=ORDERS):
    for day in {row["at"].day for row in rows}:
        lake.write(f"{day}.parquet", pa.Table.from_pylist([row for row in rows if row["at"].day == day], SCHEMA))


def make_table(lake, rows, schema=SCHEMA, by=None):
    catalog = lake.catalog()
    catalog.create_namespace("db")
    table = catalog.create_table(TARGET, schema)
    if by:
        with table.update_spec() as spec:
            spec.add_field(*by)
    if rows:
        table.append(pa.Table.from_pylist(rows, schema))
    return table


def by_day(lake, rows):
    """Spark writes it, as PyIceberg needs a further package for hidden partitions."""
    make_table(lake, [], by=("at", DayTransform()))
    path = lake.folder / "rows.parquet"
    pa.parquet.write_table(pa.Table.from_pylist(rows, SCHEMA), path, data_page_version="1.0")
    Live(lake).sql(TARGET, f"insert into {{t}} select * from parquet.`{path}`")


def kinds(found):
    return [(sample["kind"], (sample["source"] or sample["table"]).get("id")) for sample in found["samples"]]


@pytest.mark.core
def test_a_difference_is_named_by_partition_column_and_row_without_a_key(lake, monkeypatch, capsys):
    write_source(lake)
    changed = order(5, price=Decimal("5.01"), buyer={"name": None, "scores": [2.5]})
    by_day(lake, [*ORDERS[:4], changed, *ORDERS[6:], ORDERS[9]])
    # The closer look must need no file of the first day, on either side.
    others = [lake.source / "1.parquet", *lake.warehouse.rglob("at_day=2026-03-01/*.parquet")]
    contents = [path.read_bytes() for path in others]
    once_before(monkeypatch, reconciler, "Pairer", lambda: [path.write_bytes(b"?" * 9) for path in others])
    once_before(monkeypatch, reconciler, "explain", lambda: list(map(type(others[0]).write_bytes, others, contents)))
    monkeypatch.setattr("icelift.migration.source_comparison.require_unchanged_files", lambda *_: None)

    result = lake.run("verify", expect=1)
    found = result["reconciliation"]
    assert found["rows"] == {"missing": 1, "extra": 1, "changed": 1, "tolerated": 0}
    assert (found["source_rows"], found["table_rows"], found["divergence"]) == (12, 12, 0.25)
    assert [(one["partition"], one["columns"]) for one in found["partitions"]] == [
        ("day(at) = 2026-03-02", ["price", "buyer.name"]),
        ("day(at) = 2026-03-03", []),
    ]
    assert kinds(found) == [("changed", "5"), ("missing", "4"), ("extra", "9")]
    assert result.finding("rows-differ")["column"] == "price"
    figures = {column["name"]: column for column in found["columns"]}
    assert figures["price"]["source"] == {
        "nulls": 0,
        "minimum": "0.00",
        "maximum": "11.00",
        "sum": "66.00",
        "distinct": None,
    }
    assert (figures["price"]["table"]["sum"], figures["buyer.name"]["table"]["nulls"]) == ("71.01", 1)
    assert figures["at"]["source"]["maximum"] == "2026-03-03 18:00:00"
    assert "price: 5.00 in the source, 5.01 in the table" in capsys.readouterr().out


@pytest.mark.extra
@pytest.mark.core
@pytest.mark.parametrize("change", [{}, {"short": "z"}])
def test_a_large_tables_quicker_way_gives_the_same_report(lake, monkeypatch, change):
    last = "\U0010ffff"
    columns = {
        "short": ["", "b", None, "c"],
        "long": ["a" * 20 + "2", "a" * 20 + "1", "é" * 20 + "1", "é" * 20 + "2"],
        "unbounded": ["a", "b", last * 20 + "a", last * 20],
        "beyond": [last * 17, last * 18, None, None],
        "unmeasured": ["b", "a", "d", "c"],
        "raw": [b"\xff" * 20, b"\x00" * 20, b"", None],
        "empty": pa.nulls(4, pa.string()),
        "inner": [{"text": "b"}, None, {"text": "a" * 17}, {"text": None}],
        "price": [Decimal("1.5"), Decimal("-7"), None, Decimal(9)],
    }
    rows = pa.table(columns)
    lake.write("a.parquet", rows)
    table = make_table(lake, [], rows.schema)
    table.transaction().set_properties({"write.metadata.metrics.column.unmeasured": "none"}).commit_transaction()
    first, *others = rows.to_pylist()
    for part in ([first | change], others[:1], others[1:]):
        table.append(pa.Table.from_pylist(part, rows.schema))

    with monkeypatch.context() as patched:
        patched.setattr(reconciler.quick, "sound_table", lambda *_: None)
        usual = lake.run("verify", expect=bool(change))
    once_before(monkeypatch, reconciler.quick, "sound_table", lambda: columns.clear())
    quick = lake.run("verify", expect=bool(change))

    assert not columns
    assert quick["reconciliation"] == usual["reconciliation"]


def test_a_key_shows_the_changed_cells_and_is_counted(lake):
    write_source(lake)
    replaced = order(20, id=2, at=ORDERS[2]["at"])
    make_table(lake, [*ORDERS[:2], replaced, *ORDERS[3:11], order(11, id=10)])
    found = lake.run("verify", "--key", "ID", expect=1)["reconciliation"]
    assert found["rows"] == {"missing": 1, "extra": 1, "changed": 1, "tolerated": 0}
    sample = found["samples"][0]
    assert (sample["key"], sample["source"]["price"], sample["table"]["price"]) == ({"id": "2"}, "2.00", "20.00")
    assert list(sample["table"]) == sample["columns"] == ["price", "weight", "buyer.name", "buyer.scores"]
    assert [found["columns"][0][side]["distinct"] for side in ("source", "table")] == [12, 11]


@pytest.mark.extra
def test_tolerances_are_explicit_and_the_true_difference_is_reported(lake):
    write_source(lake)
    noisy = [order(n, weight=n / 4 + 1e-7, buyer={"name": f"b{n}", "scores": [n / 2 + 1e-7]}) for n in range(11)]
    make_table(lake, [*noisy, order(11, weight=float("inf"))])
    flags = ("--float-tolerance", "0.000001", "--aggregate", "max(weight)")
    refused = lake.run("verify", *flags, "--max-divergence", "8%", expect=1)
    assert refused["reconciliation"]["rows"] == {"missing": 0, "extra": 0, "changed": 1, "tolerated": 11}
    accepted = lake.run("verify", *flags, "--max-divergence", "9%", "--profile", "false")
    assert accepted["reconciliation"]["divergence"] == 1 / 12
    assert accepted["reconciliation"]["changed_columns"] == [
        {"name": "weight", "changed": 1, "tolerated": 11, "largest_difference": "inf"},
        {"name": "buyer.scores", "changed": 0, "tolerated": 11, "largest_difference": None},
    ]
    assert {"within-tolerance", "rows-differ", "query-differs"} <= accepted.codes


@pytest.mark.extra
def test_no_value_is_shown_with_samples_off(lake, capsys):
    lake.write("a", {"id": [1, 2], "secret": ["hunter2", "x"], "salary": [987654, 1]})
    rows = {"id": [1, 2], "secret": ["swordfish", "x"], "salary": [987654, 1]}
    make_table(lake, pa.table(rows).to_pylist(), pa.table(rows).schema)
    result = lake.run("verify", "--samples", "0", "--group-by", "secret", expect=1)
    assert result["reconciliation"]["changed_columns"][0]["name"] == "secret"
    shown = json.dumps(result) + "".join(capsys.readouterr())
    assert [value for value in ("hunter2", "swordfish", "98765") if value in shown] == []


@pytest.mark.extra
def test_filters_and_queries_run_on_both_sides(lake):
    write_source(lake)
    by_day(lake, [order(0, price=Decimal(7)), *ORDERS[1:]])
    queries = lake.folder / "queries.sql"
    queries.write_text(
        "-- a; b\nselect sum(weight / 3), ';{table}' from {table};\nselect id from {table} where id > 9;"
    )
    recent = lake.run("verify", "--recent", "2", "--query", queries)["reconciliation"]
    assert (recent["source_rows"], recent["table_rows"]) == (8, 8)
    assert [(query["equal"], query["table_rows"]) for query in recent["queries"]] == [(True, 1), (True, 2)]
    assert all(query["source_seconds"] > 0 < query["table_seconds"] for query in recent["queries"])

    flags = ("--group-by", "to_date(at) as day", "--aggregate", "sum(price)", "--where", "at < now() and id < 8")
    result = lake.run("verify", "--verify", "metadata", *flags, expect=1)
    (query,) = result["reconciliation"]["queries"]
    assert (result.codes, query["source_rows"]) == ({"query-differs"}, 2)
    (sample,) = query["samples"]
    assert (sample["key"], sample["table"]) == ({"day": "2026-03-01"}, {"sum(price)": "13.00"})


def test_a_query_sees_the_whole_source_at_the_sample_level(lake):
    lake.write("a.parquet", {"id": [1]})
    lake.write("b.parquet", {"id": [2]})
    lake.run("snapshot", "--verify", "metadata")
    result = lake.run("verify", "--verify", "sample", "--aggregate", "sum(id)")
    assert (result["verification"]["rows_compared"], len(result["reconciliation"]["queries"])) == (1, 1)


def test_a_filter_on_folders_reads_no_other_and_a_bucket_is_found_again(lake, monkeypatch):
    schema = pa.schema([("id", pa.int64()), ("p", pa.int32())])
    lake.write("p=1/a", {"id": [1, 2, 3]})
    other = lake.write("p=2/a", {"id": [4]})
    whole = other.read_bytes()
    other.write_bytes(whole[:4] + b"\xff" * 24 + whole[28:])  # its footer stays sound
    make_table(lake, [], schema, by=("id", BucketTransform(4)))
    Live(lake).sql(TARGET, "insert into {t} values (1, 1), (2, 1), (4, 2)")
    found = lake.run("verify", "--where", "id > 0 and p in (1, 7)", expect=1)["reconciliation"]
    assert (kinds(found), found["partitions"][0]["partition"]) == ([("missing", "3")], "bucket(4, id) = 3")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--query", "drop table {table}"), "only reads"),
        (("--query", "with x as (select 1) insert into {table} select * from x"), "only reads"),
        (("--check", "from {table} insert into {table} select *"), "only reads"),
        (("--query", "select rand() from {table}"), "another result on each run"),
        (("--where", "idd = 1"), "`idd`"),
        (("--where", "1 / (id - 1) > 0"), "fails on a value"),
        (("--key", "nope"), "no column 'nope'"),
        (("--recent", "2"), "Use --where"),
    ],
)
def test_a_mistake_in_the_users_sql_is_a_usage_error(lake, flags, complaint):
    lake.write("a", {"id": [1]})
    make_table(lake, [{"id": 1}], pa.schema([("id", pa.int64())]))
    assert complaint in lake.refused("verify", *flags, expect=2)["error"]


def test_schemas_are_compared_by_name_type_and_nullability(lake):
    lake.write("a", pa.table({"ID": [1], "n": pa.array([2], pa.int32())}))
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("n", pa.int64()), ("more", pa.string())])
    make_table(lake, [{"id": 1, "n": 2}], schema)
    found = lake.run("verify", "--verify", "metadata")["reconciliation"]["schema"]
    assert [tuple(difference.values()) for difference in found] == [
        ("id", "name", "ID", "id"),
        ("id", "nullability", "optional", "required"),
        ("n", "type", "int", "long"),
        ("more", "name", None, "more"),
    ]
    assert "schema-differs" in lake.run("verify", "--verify", "metadata", "--strict-schema", expect=1).codes


def test_a_file_that_is_replaced_while_it_is_read_is_no_difference(lake, monkeypatch):
    lake.write("a", {"id": [1]})
    make_table(lake, [{"id": 1}], pa.schema([("id", pa.int64())]))
    once_before(monkeypatch, reconciler, "scan", lambda: (lake.source / "a").rename(lake.source / "b"))
    assert icelift.verify(TARGET, lake.source, warehouse=lake.warehouse).reconciliation.source_rows == 1


@pytest.mark.extra
def test_a_suite_made_from_the_source_gates_the_publication(lake):
    write_source(lake)
    suite = lake.folder / "suite.json"
    profile = lake.run("profile", "--key", "id", "--write-suite", suite, target=None)["profile"]
    assert (profile["rows"], profile["columns"][0]["figures"]["distinct"]) == (12, 12)
    assert "not-confirmed" in lake.run("profile", "--write-suite", suite, target=None, expect=3).codes
    made = lake.run("snapshot", "--suite", suite, "--verify", "metadata")
    assert len(made["expectations"]) > 8

    lake.write("4.parquet", pa.Table.from_pylist([order(3, price=None)], SCHEMA))
    before = lake.table().metadata_location
    flags = ("--suite", suite, "--check", "select id from {table} where price is null", "--verify", "metadata")
    stopped = lake.run("sync", *flags, source=False, expect=1)
    assert {(one["kind"][:33], one["column"]) for one in stopped["expectations"] if not one["passed"]} == {
        ("The check 'select id from {table}", None),
        ("expect_column_values_to_not_be_nu", "price"),
        ("expect_column_values_to_be_unique", "id"),
    }
    assert lake.table().metadata_location == before
