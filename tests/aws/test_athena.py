"""Athena's second opinion, its limits, and Glue's optimizers. The tables are in Glue, with their files on disk."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable

from icelift.aws.athena import client, sql
from icelift.aws.athena.client import QueryResult
from icelift.aws.athena.comparison import differences
from icelift.core.checks import Tolerance
from icelift.core.options import parse_options
from icelift.core.type_syntax import parse_schema
from support.athena import Athena
from support.s3_tables import ROLE
from support.servers.proxy import proxy

ROWS = {
    "id": ("bigint", [2**62, 2**62, None]),
    'say "when"': ("string", ["a", "it's", None]),
    "price": ("decimal(5,2)", pa.array([Decimal("1.50"), Decimal("-2"), None], pa.decimal128(5, 2))),
    "ratio": ("double", [0.1, 0.2, 0.3]),
    "flag": ("boolean", [True, False, None]),
    "day": ("date", [date(2026, 1, 1), date(2026, 1, 2), None]),
    "at": ("timestamp", [datetime(2026, 1, 1, 1, 1, 1, 1, UTC), datetime(2026, 1, 2, tzinfo=UTC), None]),
    "tags": ("array<string>", [["a"], [], None]),
    "point": ("struct<x:bigint>", [{"x": 1}, {"x": 5}, None]),
}


@pytest.fixture
def lake(account, spark):
    lake = account.lake
    for number in (1, 2):
        lake.write(f"p={number}/a.parquet", {name: values for name, (_, values) in ROWS.items()})
    columns = {name: kind for name, (kind, _) in ROWS.items()}
    account.glue.create(account.name, "t", lake.source, columns, keys={"p": "string"}, partitions=["1", "2"])
    account.config["catalog"]["glue"]["warehouse"] = str(lake.warehouse)
    lake.configure(account.config)
    return lake


def test_athena_answers_for_both_tables_and_sees_a_change_in_any_column(account, lake, monkeypatch):
    monkeypatch.setattr(client, "FIRST_POLL_SECONDS", 0.001)
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    target, spoilt = f"glue.{account.name}.ice", {}
    made = lake.run(
        "ctas",
        "--verify",
        "metadata",
        "--rename",
        "ratio=share",
        "--cast",
        "p int",
        source=account.source,
        target=target,
    )

    def read(catalog, database, name):
        assert (catalog, database) == ("awsdatacatalog", account.name)
        if name == "t":
            return pq.read_table(
                lake.source, partitioning=ds.partitioning(pa.schema({"p": pa.string()}), flavor="hive")
            )
        rows = StaticTable.from_metadata(made["metadata_location"]).scan().to_arrow()
        first = pc.take(rows, [0] * rows.num_rows)
        return pa.table({name: (first if name in spoilt else rows)[name] for name in rows.column_names})

    def verify(*flags, **options):
        return lake.run(
            "verify", "--verify", "metadata", "--athena", "team", *flags, source=False, target=target, **options
        )

    with proxy("http://127.0.0.1:9") as front:
        front.intercept = athena = Athena(read)
        account.config["aws"]["athena.endpoint"] = front.endpoint
        lake.configure(account.config)
        athena.faults["StartQueryExecution"].append("TooManyRequestsException")
        equal = verify("--athena-output", "s3://results/a")["athena"]
        assert (equal["equal"], equal["groups"], equal["left_out"], equal["scanned_bytes"]) == (True, 2, [], 20)
        assert athena.calls[0][1]["ResultConfiguration"] == {"OutputLocation": "s3://results/a"}

        spoilt = ROWS.keys() - {"ratio"} | {"share"}
        figures = " ".join(one["aggregate"] for one in verify(expect=1)["athena"]["differences"])
        assert [name for name in spoilt if sql.quoted(name) not in figures] == []
        own = verify("--group-by", "year(day)", "--aggregate", "max(id) top", "--where", "p = 1 -- one", expect=1)
        assert own["athena"]["aggregates"] == 1

        assert "cannot use 'ratio'" in verify("--where", "ratio > 0", expect=2)["error"]
        assert "s3://BUCKET" in verify("--athena-output", "results/a", expect=2)["error"]

        athena.failure = {"State": "FAILED", "StateChangeReason": "TABLE_NOT_FOUND"}
        assert "TABLE_NOT_FOUND" in verify(expect=2)["error"]
        assert athena.count("StopQueryExecution") == 2
        athena.failure |= {"AthenaError": {"Retryable": True}}
        verify(expect=4)


@pytest.mark.parametrize(
    ("source", "table", "agree"),
    [
        (("timestamp", "2026-01-01 00:00:00.123"), ("timestamp", "2026-01-01 00:00:00.123456"), True),
        (("timestamp", "2026-01-01 00:00:00.123"), ("timestamp", "2026-01-01 00:00:00.124000"), False),
        (("timestamp", "2026-01-01 00:00:00.000"), ("timestamp with time zone", "2026-01-01 01:00:00 +01:00"), True),
        (("integer", "1"), ("decimal", "1.00"), True),
        (("bigint", str(2**62)), ("bigint", str(2**62 + 1)), False),
        (("double", "NaN"), ("double", "NaN"), True),
        (("double", "1.0"), ("double", "1.001"), False),
        (("varchar", ""), ("varchar", None), False),
    ],
)
def test_answers_are_compared_by_value(source, table, agree):
    answers = (QueryResult((kind,), [(text,)], 0) for kind, text in (source, table))
    assert agree != bool(list(differences(sql.AggregateQuery((), ("max(a)",), None), *answers, Tolerance())))


def test_columns_that_the_migration_was_allowed_to_change_are_left_out():
    table, source = (parse_schema(f"a {kind}, at timestamp, b string") for kind in ("int", "bigint"))
    options = parse_options({"source_timezone": "Asia/Tokyo", "incompatible_values": "set-null"})
    assert [path for path, column in sql.comparable(table, source, options) if column] == [("b",)]
    assert all(column for _, column in sql.comparable(table, source, parse_options({})))


def test_plan_warns_of_what_athena_will_not_read_or_keep(account, lake):
    def warnings(*flags, **ends):
        return " ".join(
            one["message"] for one in lake.run("plan", *flags, **ends)["findings"] if "athena" in one["code"]
        )

    in_glue = {"source": account.source, "target": f"glue.{account.name}.ice"}
    assert "microseconds of 'at'" in warnings(**in_glue)
    assert "VACUUM" in warnings(**in_glue)
    assert "VACUUM" not in warnings("--strategy", "ctas", **in_glue)
    assert "will not see the target" in warnings(source=account.source)
    assert warnings() == ""


def test_optimizers_follow_the_policy_and_never_delete_borrowed_files(account, lake):
    def optimizers(name, *flags, **options):
        result = lake.run(
            "aws optimizers", "--role", ROLE, *flags, source=False, target=f"glue.{account.name}.{name}", **options
        )
        return [one["action"] for one in result["optimizers"] or ()], result

    def stored(name, kind):
        names = {"CatalogId": ROLE.split(":")[4], "DatabaseName": account.name, "TableName": name}
        return account.glue.glue.get_table_optimizer(**names, Type=kind)["TableOptimizer"]["configuration"]

    for command, name in (("snapshot", "borrows"), ("ctas", "owns")):
        lake.run(command, "--verify", "metadata", source=account.source, target=f"glue.{account.name}.{name}")
    for step in ("expire", "orphans"):
        assert "borrowed-files" in optimizers("borrows", "--steps", f"compact,{step}", expect=3)[1].codes
    assert optimizers("borrows", "--steps", "compact")[0] == ["create", "none", "none"]

    flags = "--steps", "compact,expire,orphans", "--snapshot-age", "25h", "--min-snapshots", "4"
    assert optimizers("owns", *flags, "--dry-run")[0] == optimizers("owns", *flags)[0] == ["create"] * 3
    retention = stored("owns", "retention")["retentionConfiguration"]["icebergConfiguration"]
    assert (retention["snapshotRetentionPeriodInDays"], retention["numberOfSnapshotsToRetain"]) == (2, 4)
    assert optimizers("owns", *flags)[0] == ["none"] * 3
    assert optimizers("owns", "--steps", "compact", "--min-files", "9")[0] == ["update", "disable", "disable"]
    assert not stored("owns", "orphan_file_deletion")["enabled"]
