"""Register many small files with icelift and with Iceberg's stock add_files, in one run on the same cores."""

import argparse
import statistics
import sys
import tempfile
import uuid
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

import icelift
from harness import STOCK, start_spark, timed
from tpch import generate_lineitem

TARGET_RATIO = 4
ROWS_PER_FILE = 25


def build_source(folder: Path, files: int, partitions: int) -> Path:
    (generated,) = generate_lineitem(folder, max(0.01, files * ROWS_PER_FILE / 5e6), parts=1).glob("*.parquet")
    rows, source = pq.read_table(generated), folder / "source"
    for number in range(files):
        path = source / f"part={number % partitions}" / f"{number:06}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        piece = rows.slice(number * ROWS_PER_FILE, ROWS_PER_FILE)
        pq.write_table(piece, path, data_page_version="1.0", store_schema=False)
    return source


def run_stock(spark: SparkSession, source: Path, parallelism: int, tables: list[DataFrame]) -> None:
    name = f"{STOCK}.db.t{uuid.uuid4().hex}"
    columns = spark.read.parquet(str(next(source.rglob("*.parquet")))).dtypes
    spark.sql(
        f"CREATE TABLE {name} ({', '.join(map(' '.join, columns))}, part int) USING iceberg PARTITIONED BY (part)"
    )
    arguments = f"table => '{name}', source_table => '`parquet`.`{source}`', parallelism => {parallelism}"
    spark.sql(f"CALL {STOCK}.system.add_files({arguments})").collect()
    tables.append(spark.table(name))


def run_icelift(spark: SparkSession, source: Path, tables: list[DataFrame]) -> None:
    report = icelift.add_files(source, f"db.t{uuid.uuid4().hex}", warehouse=source.parent / "ours", verify="metadata")
    if report.plan is None or report.plan.rewrite.files:
        raise SystemExit("icelift rewrote files, so the two sides did different work")
    tables.append(spark.read.format("iceberg").load(str(report.metadata_location)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--partitions", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        spark = start_spark(folder)
        cores, tables = spark.sparkContext.defaultParallelism, list[DataFrame]()
        small = build_source(folder / "warm-up", 1_000, 25)
        run_stock(spark, small, cores, [])
        run_icelift(spark, small, [])

        source = build_source(folder / "full", options.files, options.partitions)
        ours = [timed(partial(run_icelift, spark, source, tables)) for _ in range(3)]
        stock = {threads: timed(partial(run_stock, spark, source, threads, tables)) for threads in sorted({1, cores})}
        contents = {
            table.selectExpr("count(1)", "bit_xor(xxhash64(*))").collect()[0] for table in (tables[0], tables[-1])
        }

    ratio = min(stock.values()) / statistics.median(ours)
    print(f"{options.files:,} files in {options.partitions:,} partitions")
    for threads, seconds in stock.items():
        print(f"stock add_files, parallelism {threads}: {seconds:.1f} s")
    print(f"icelift add-files --verify metadata: {', '.join(f'{seconds:.1f}' for seconds in ours)} s")
    print(f"icelift's median is {ratio:.1f} times as fast as stock's best (target: {TARGET_RATIO})")
    print("The two tables hold the same rows." if len(contents) == 1 else "THE TWO TABLES DIFFER.")
    return 0 if len(contents) == 1 and ratio >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
