"""A small lake with the untidiness of a real one, and the demo that migrates it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from icelift.catalogs.target import Target
from icelift.consumers.impact import impact_on, summary_of
from icelift.consumers.verdicts import SESSION_CATALOG
from icelift.consumers.views import Views
from icelift.consumers.workloads import read_workload
from icelift.core.locations import join
from icelift.core.options import Options
from icelift.core.results.impact import Impact
from icelift.migration.pipeline import migrate
from icelift.migration.verify import verify
from icelift.state.context import Context
from icelift.state.locate import require_table
from icelift.switchover.consumer_check import change_of

DEMO_TABLE = "demo.orders"
_ROWS_PER_FILE = 250
_FILES_PER_DAY = 8
_CITIES = ("Oslo", "Lima", "Pune", "Accra", "Kyoto")
_JOBS = {
    "nightly_load.sql": f"""-- owner: data-platform
SET spark.sql.catalog.spark_catalog = {SESSION_CATALOG};
INSERT OVERWRITE TABLE {DEMO_TABLE} PARTITION (day) SELECT * FROM staging.orders;
""",
    "revenue.sql": f"""-- owner: finance
SET spark.sql.catalog.spark_catalog = {SESSION_CATALOG};
SELECT day, sum(amount) FROM {DEMO_TABLE} GROUP BY day;
""",
}


def run_demo(context: Context, target: Target) -> None:
    lake = join(context.config.warehouse, "_demo_lake", "orders")
    context.reporter.name_source(lake)
    storage = context.stores.at(lake)
    with context.step("demo", "Building a small untidy lake"):
        for name, content in _files():
            if storage.stat(join(lake, name)) is None:  # a rerun must not touch what the table borrows
                storage.write(join(lake, name), content)
    if not migrate(context, "snapshot", lake, target, Options()):
        verify(context, target, None, Options())
    _judge_jobs(context, target, lake)


def _judge_jobs(context: Context, target: Target, lake: str) -> None:
    """As if the lake were a Hive table of the same name."""
    folder = join(context.config.warehouse, "_demo_jobs")
    for name, text in _JOBS.items():
        context.stores.at(folder).write(join(folder, name), text.encode())
    workload = read_workload(context.engine, context.stores, [folder], None)
    change = change_of(context, context.require_source(lake), Options(), require_table(context, target).table.metadata)
    change = replace(
        change, source=DEMO_TABLE, name=tuple(DEMO_TABLE.split(".")), takes_name=True, dynamic_overwrite=True
    )
    context.reporter.show(Impact((impact_on(change, Views(), workload),), summary_of(workload)))


def _files() -> Iterator[tuple[str, bytes]]:
    yield "_SUCCESS", b""
    batch = 0
    for day in (1, 2, 3, 4):
        folders = [f"day=2026-03-0{day}"] * _FILES_PER_DAY + ([f"day=2026-03-0{day}/late"] if day == 3 else [])
        for folder in folders:
            yield f"{folder}/part-{batch:05}.parquet", _parquet(_orders(batch, day), int96=day == 1)
            batch += 1


def _orders(batch: int, day: int) -> pa.Table:
    """From the third day on, ids are wider, a name has another case, and a column and a struct field are new."""
    ids, drifted = range(batch * _ROWS_PER_FILE, (batch + 1) * _ROWS_PER_FILE), day >= 3
    midnight = datetime(2026, 3, day, tzinfo=UTC)
    columns = {
        "order_id": pa.array(ids, pa.int64() if drifted else pa.int32()),
        "customerid" if drifted else "customerId": [n * 7919 % 1000 for n in ids],
        "amount": pa.array([Decimal(n * 37 % 20_000).scaleb(-2) for n in ids], pa.decimal128(10, 2)),
        "ordered_at": pa.array([midnight + timedelta(seconds=n * 41 % 86_400) for n in ids], pa.timestamp("us", "UTC")),
        "address": [{"city": _CITIES[n % 5], **({"zip": f"{n % 900:05}"} if drifted else {})} for n in ids],
    }
    return pa.table(columns | ({"coupon": ["SPRING" if n % 9 == 0 else None for n in ids]} if drifted else {}))


def _parquet(table: pa.Table, *, int96: bool) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_deprecated_int96_timestamps=int96, data_page_version="1.0")
    return bytes(sink.getvalue())
