"""Migrating and compacting with no flags, so with the full proof, beside the stock tools, which prove nothing."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import icelift
from harness import ROUNDS, STOCK, Bench, new_name, profiled, race, stages, timed
from icelift.core.locations import canonical

CTAS, SCAN, SNAPSHOT = "Spark CTAS", "one Spark scan with a hash of each row", "icelift snapshot"


def as_spark_writes(bench: Bench, timestamps: str) -> Path:
    """lineitem with a timestamp, in 12 partitions."""
    session, folder = bench.spark.newSession(), bench.folder / timestamps
    session.conf.set("spark.sql.parquet.outputTimestampType", timestamps)
    rows = session.read.parquet(str(bench.data.lineitem()))
    shipped = "timestamp_seconds(unix_date(l_shipdate) * 86400L + l_orderkey % 86400) as shipped_at"
    rows.selectExpr("*", shipped, "month(l_shipdate) as month").write.partitionBy("month").parquet(str(folder))
    return folder


def _ctas(bench: Bench, source: Path, partitioning: str = "") -> str:
    name = f"{STOCK}.{new_name()}"
    bench.spark.sql(f"CREATE TABLE {name} USING iceberg {partitioning} AS SELECT * FROM parquet.`{source}`")
    return name


def _race(bench: Bench, source: Path, peers: dict[str, Any], **options: Any) -> tuple[dict[str, float], icelift.Report]:
    reports = list[icelift.Report]()

    def ours() -> None:
        reports.append(icelift.snapshot(source, new_name(), warehouse=bench.warehouse, **options))

    work = {SNAPSHOT: ours, **peers}
    for warm_up in [*work.values()] * ROUNDS:  # the JVM's compiler takes a core for that long
        warm_up()
    seconds = race(work)
    print(f"  icelift's stages: {stages(reports[-1])}")
    profiled(ours)
    return seconds, reports[-1]


def int96(bench: Bench) -> None:
    """Migrate 6M rows that Spark wrote with INT96 timestamps"""
    source, names = as_spark_writes(bench, "INT96"), list[str]()
    seconds, report = _race(bench, source, {CTAS: lambda: names.append(_ctas(bench, source, "PARTITIONED BY (month)"))})
    bench.at_least("times as fast", seconds[CTAS] / seconds[SNAPSHOT], 2.5)
    bench.agree(bench.rows_of(report), bench.spark.table(names[-1]))


def in_place(bench: Bench) -> None:
    """Migrate 6M rows whose files can all stay where they are"""
    source = as_spark_writes(bench, "TIMESTAMP_MICROS")

    def scan() -> None:
        bench.spark.read.parquet(str(source)).selectExpr("sum(shiftright(xxhash64(*), 32))").collect()

    def copying() -> None:
        icelift.snapshot(source, new_name(), warehouse=bench.warehouse, files="copy")

    seconds, report = _race(bench, source, {SCAN: scan, f"{SNAPSHOT} --files copy": copying})
    bench.check("no file is rewritten", bool(report.plan and not report.plan.rewrite.files))
    bench.at_most("time in scans", seconds[SNAPSHOT] / seconds[SCAN], 2.3)
    bench.agree(bench.rows_of(report), bench.spark.read.parquet(str(source)))


def compaction(bench: Bench) -> None:
    """Compact 2,000 files of 3,000 rows in 10 partitions"""
    spark, results = bench.spark, dict[str, Any]()

    def ours(source: Path, level: Any) -> float:
        icelift.snapshot(source, name := new_name(), warehouse=bench.warehouse, verify="metadata")
        compact = partial(icelift.maintain, name, warehouse=bench.warehouse, steps="compact", verify=level)
        return timed(lambda: results.update({level: compact()}))

    def stock(source: Path) -> float:
        report = icelift.snapshot(source, new_name(), warehouse=bench.warehouse, verify="metadata")
        name = results[STOCK] = f"{STOCK}.{new_name()}"
        folder = bench.folder.joinpath(*name.split("."), "metadata")
        folder.mkdir(parents=True)
        metadata = Path(canonical(str(report.metadata_location))).read_text()
        (folder / "v1.metadata.json").write_text(metadata.replace(f'"{report.location}"', f'"{folder.parent}"'))
        (folder / "version-hint.text").write_text("1")
        return timed(lambda: spark.sql(f"CALL {STOCK}.system.rewrite_data_files('{name}')").collect())

    quick, full, peer = "icelift maintain --verify metadata", "icelift maintain", "rewrite_data_files"
    work: dict[str, Any] = {quick: partial(ours, level="metadata"), full: partial(ours, level="full"), peer: stock}
    for warm_up in work.values():
        warm_up(bench.data.small_files(200, 10, 3000))
    source = bench.data.small_files(2000, 10, 3000)
    seconds = race({name: partial(one, source) for name, one in work.items()}, self_timed=True)
    print(f"  icelift's stages: {stages(results['full'])}")
    icelift.snapshot(source, name := new_name(), warehouse=bench.warehouse, verify="metadata")
    profiled(partial(icelift.maintain, name, warehouse=bench.warehouse, steps="compact", verify="metadata"))
    bench.at_least("times as fast", seconds[peer] / seconds[full], 1)
    bench.at_least("times as fast, at the metadata level", seconds[peer] / seconds[quick], 3)
    tables = [spark.table(results[STOCK]), bench.rows_of(results["full"]), bench.rows_of(results["metadata"])]
    bench.check("each leaves 10 files", all(table.select("_file").distinct().count() == 10 for table in tables))
    bench.agree(*tables)


def small_tables(bench: Bench) -> None:
    """Migrate an estate of 1,000 tables, each of 3 small files"""
    sources, names, reports = sorted(bench.data.small_tables(1000).iterdir()), list[str](), list[icelift.Report]()

    def ours(chosen: list[Path]) -> None:
        tables = [{"source": str(source), "target": new_name()} for source in chosen]
        (estate := bench.folder / "estate.json").write_text(json.dumps({"tables": tables}))
        reports.append(icelift.run(estate, warehouse=bench.warehouse))

    def stock(chosen: list[Path]) -> None:
        names.extend(_ctas(bench, source, "PARTITIONED BY (part)") for source in chosen)

    ours(sources[:20])
    stock(sources[:20])
    work = {"icelift run": partial(ours, sources), CTAS: partial(stock, sources)}
    seconds = race(work, once=work)
    bench.at_most("times as long", seconds["icelift run"] / seconds[CTAS], 2)
    outcomes = reports[-1].estate or ()
    bench.check("all are fully verified", sum(outcome.verified for outcome in outcomes) == len(sources))
    last = bench.spark.read.format("iceberg").load(outcomes[-1].metadata_location)
    bench.agree(last, bench.spark.table(names[-1]))


def wide(bench: Bench) -> None:
    """Verify 1,000 columns, beside lineitem's 17"""

    def nanoseconds_a_value(source: Path) -> float:
        report = icelift.snapshot(source, new_name(), warehouse=bench.warehouse)
        assert report.plan
        values = report.plan.register.rows * len(report.plan.schema)
        print(f"  {report.seconds['verify']:8.2f} s  to verify {values:,} values in {len(report.plan.schema)} columns")
        return report.seconds["verify"] * 1e9 / values

    usual = min(nanoseconds_a_value(bench.data.by_month()) for _ in range(2))
    bench.at_most(
        "times as long for each value", min(nanoseconds_a_value(bench.data.wide()) for _ in range(2)) / usual, 2
    )
