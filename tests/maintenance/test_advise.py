"""Reading the user's SQL, and trying layouts for it."""

import random
import shlex
from datetime import date, datetime, timedelta

import pytest
from pyiceberg.expressions.parser import parse

import icelift
from icelift.core.type_syntax import parse_schema
from icelift.maintenance.query_scans import DIALECTS, QueryReader
from support.lake import contents
from support.live import QUICK
from support.upkeep import look_after

COLUMNS = parse_schema("id long, day date, ts timestamp, region string, price decimal(9,2), geo struct<zip: int>")
MARCH = "ts >= '2026-03-01T00:00:00' and ts < '2026-03-02T00:00:00'"


def read(text, dialects=DIALECTS):
    return QueryReader(frozenset(["orders"]), frozenset(["sales"]), COLUMNS, dialects, datetime(2026, 3, 15, 8)).read(
        text
    )


@pytest.mark.parametrize(
    ("query", "scans"),
    [
        ("select * from lake.sales.ORDERS where 5 < ID and id <= 2 * 4", ["id > 5 and id <= 8"]),
        (
            "select * from {table} o where o.geo.zip in (1, 2) or region like 'e%'",
            ["(geo.zip = 1 or geo.zip = 2) or region like 'e%'"],
        ),
        ("select * from orders where id = 1 or upper(region) = 'EU'", ["true"]),
        ("select * from orders where not id = 1 and region not like 'e%' and id not in (3) and day = ?", ["true"]),
        ('select * from "sales"."orders" where "region" = \'eu\'', ["region = 'eu'"]),
        ('select * from `orders` where region = "eu"', ["region = 'eu'"]),
        (
            "select * from orders where day between date '2026-01-31' + interval '1' month and current_date",
            ["day >= '2026-02-28' and day <= '2026-03-15'"],
        ),
        ("select * from orders where day >= date_add('day', -7, current_date)", ["day >= '2026-03-08'"]),
        ("select * from orders where day >= date_sub(current_date(), 7)", ["day >= '2026-03-08'"]),
        ("select * from orders where day = to_date('2026-02-03', 'yyyy-dd-MM')", ["day = '2026-03-02'"]),
        ("select * from orders where id < 1.5 and region is null", ["id < 2 and region is null"]),
        ("select * from orders where date_trunc('day', ts) = date_parse('01.03.2026', '%d.%m.%Y')", [MARCH]),
        ("select * from orders where region is not null", ["true"]),
        ("select * from orders where day >= date_trunc('month', now())", ["day >= '2026-03-01'"]),
        ("select * from orders where date(ts) = date '2026-03-01'", [MARCH]),
        ("select * from orders where to_date(ts) = '2026-03-01'", [MARCH]),
        (
            "select * from items i join orders o on o.id = i.id and o.region = 'eu' where i.day = '2026-01-01'",
            ["region = 'eu'"],
        ),
        ("select * from orders o left join items i on o.region = 'eu'", ["true"]),
        (
            "with big as (select id as key, day from orders where id > 9) select * from big where key < 20",
            ["id > 9 and id < 20"],
        ),
        (
            "insert into x select id from orders where id = 1 union all select id from orders where id = 2",
            ["id = 1", "id = 2"],
        ),
        (
            "select 1 from items where id in (select id from orders where region = 'a;b') -- done; really",
            ["region = 'a;b'"],
        ),
    ],
)
def test_a_query_becomes_the_filters_that_skip_files(query, scans):
    ((_, found),), _ = read(query)
    assert [scan.expression for scan in found] in (
        [parse(text) for text in scans],
        [parse(" and ".join(scans[0].split(" and ")[::-1]))],
    )


def test_only_trino_skips_files_by_a_columns_year():
    query = "select * from orders where year(day) = 2025"
    assert read(query, ["spark"])[0][0].scans[0].expression == parse("true")
    assert read(query, ["athena"])[0][0].scans[0].expression == parse("day >= '2025-01-01' and day < '2026-01-01'")


def test_statements_that_say_nothing_are_left_out_and_named():
    text = "use sales;\n\nselect * from other.orders;\n/* next; */\nselect from (;\nfrom orders where id = 1"
    queries, findings = read(text)
    assert [query.text for query in queries] == ["from orders where id = 1"]
    assert [(finding.count, finding.message[-7:]) for finding in findings] == [(1, "line 5."), (2, "line 1.")]


@pytest.mark.core
def test_the_advice_holds_for_the_real_table_and_leaves_nothing_behind(lake):
    chance, count = random.Random(1), 20_000
    days = [date(2025, 1, 1) + timedelta(days=chance.randrange(360)) for _ in range(count)]
    lake.write("a", {"day": days, "text": [chance.randbytes(16).hex() for _ in days]})
    lake.run("snapshot", *QUICK)
    path = lake.folder / "queries.sql"
    path.write_text("select * from db.t where day between date '2025-03-01' and date '2025-03-20';", "utf-16")
    before = contents(lake.warehouse)
    advice = look_after(lake, "advise", "--queries", path, "--target-file-size", "32KB", "--sample-rows", "5000")[
        "advice"
    ]
    assert contents(lake.warehouse) == before
    assert advice["current"]["scanned"] == {"files": 1, "bytes": (lake.source / "a").stat().st_size}
    assert 4000 < advice["sample_rows"] < 6000

    assert icelift.main(shlex.split(advice["commands"][0])[1:]) == 0
    assert icelift.main([*shlex.split(advice["commands"][1])[1:], "--steps", "compact", *QUICK]) == 0
    read_now = lake.table().scan(row_filter="day >= '2025-03-01' and day <= '2025-03-20'").plan_files()
    share = sum(task.file.record_count for task in read_now) / count
    assert share < 0.2
    assert advice["trials"][0]["scanned"]["bytes"] / advice["current"]["scanned"]["bytes"] == pytest.approx(
        share, rel=0.5
    )

    path.write_text("select * from db.t")
    assert "no layout can help" in look_after(lake, "advise", "--queries", path, expect=2)["error"]
