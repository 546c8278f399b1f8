"""Showing that a table holds its source's rows, beside the usual ways to do that."""

import threading
import time
from functools import partial
from pathlib import Path

from datacompy import SparkSQLCompare
from pyspark.sql import DataFrame

import icelift
from harness import Bench, new_name, race, timed

OURS, EXCEPT_ALL, DATACOMPY = "icelift verify --source", "exceptAll both ways", "datacompy on Spark"
BARE = f"{OURS} --profile false"


def _without_dates(rows: DataFrame) -> DataFrame:
    """datacompy fails on them in Spark 4."""
    return rows.selectExpr(*(f"unix_date({name}) as {name}" if kind == "date" else name for name, kind in rows.dtypes))


def equal_rows(bench: Bench) -> None:
    """Compare 6M equal rows"""
    spark, verdicts = bench.spark, list[bool]()

    def contenders(source: Path) -> dict[str, partial[None]]:
        name = new_name()
        report = icelift.ctas(source, name, warehouse=bench.warehouse, verify="metadata")

        def ours(profile: bool = True) -> bool:
            return icelift.verify(name, source, warehouse=bench.warehouse, profile=profile).exit_code == 0

        def except_all() -> bool:
            files, table = spark.read.parquet(str(source)), bench.rows_of(report)
            return files.exceptAll(table).count() + table.exceptAll(files).count() == 0

        def datacompy() -> bool:
            files, table = map(_without_dates, (spark.read.parquet(str(source)), bench.rows_of(report)))
            return bool(SparkSQLCompare(spark, files, table, ["l_orderkey", "l_linenumber"]).matches())

        work = {OURS: ours, BARE: partial(ours, False), EXCEPT_ALL: except_all, DATACOMPY: datacompy}
        return {label: partial(lambda one: verdicts.append(one()), one) for label, one in work.items()}

    for warm_up in contenders(bench.data.by_month(0.01)).values():
        warm_up()
    full = contenders(bench.data.by_month())
    last = full.pop(DATACOMPY)
    full[OURS]()
    full[BARE]()
    seconds = race(full, once=(EXCEPT_ALL,))
    # Only the faster peer counts, so this one is stopped once it has lost.
    stop, started = threading.Timer(1.2 * seconds[EXCEPT_ALL], spark.stop), time.monotonic()
    stop.start()
    try:
        seconds[DATACOMPY] = timed(last)
        print(f"  {seconds[DATACOMPY]:8.2f} s  {DATACOMPY}")
    except Exception:
        if time.monotonic() - started < stop.interval:
            raise
        seconds[DATACOMPY] = stop.interval
        print(f"  {stop.interval:8.2f} s  {DATACOMPY}, stopped unfinished")
    finally:
        stop.cancel()
    faster = min(seconds[EXCEPT_ALL], seconds[DATACOMPY])
    bench.at_least("times as fast as the faster", faster / seconds[OURS], 8)
    print(f"  times as fast without the columns' figures, which exceptAll lacks too: {faster / seconds[BARE]:.2f}")
    bench.check("all that finished find the two sides equal", all(verdicts))
