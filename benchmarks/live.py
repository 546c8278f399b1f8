"""Sync one new partition into a table of many files, and cut it over, beside the time of its first migration."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

import icelift
from harness import start_spark, timed
from many_files import ROWS_PER_FILE, build_source

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # for a real metastore
from support.hive_tables import MetastoreTables
from support.servers.metastore import metastore

TARGET_SHARE = 1 / 5
SYNCS = 3


def measure(spark: SparkSession, folder: Path, tables: Any, name: str, files: int, partitions: int) -> bool:
    source = build_source(folder / name, files, partitions)
    config = folder / "icelift.json"
    columns = dict(spark.read.parquet(str(source / "part=0")).dtypes)
    tables.create("db", name, source, columns, keys={"part": "int"}, partitions=range(partitions))
    config.write_text(json.dumps({"catalog": {"hive": {"uri": tables.spec.properties["uri"]}}}))
    table, staged = f"hive.db.{name}", f"hive.db.{name}_new"

    def add_partition(number: int) -> None:
        shutil.copytree(source / "part=0", source / f"part={partitions + number}")
        tables.add_partitions("db", name, [partitions + number])

    stages = icelift.snapshot(table, staged, config=config).seconds
    first = sum(stages.values())
    print(f"{files:,} files in {partitions:,} partitions of a Hive table, verified in full")
    print(f"  first migration: {first:.1f} s, of which {stages['verify']:.1f} s verify", flush=True)
    syncs = []
    for number in range(SYNCS):
        add_partition(number)
        syncs.append(timed(partial(icelift.sync, staged, config=config)))
    report = icelift.cutover(staged, config=config)
    rows = spark.read.format("iceberg").load(str(report.metadata_location)).count()
    is_whole = rows == sum(1 for _ in source.rglob("*.parquet")) * ROWS_PER_FILE

    share = statistics.median(syncs) / first
    print(f"  sync of one new partition: {', '.join(f'{seconds:.1f}' for seconds in syncs)} s")
    print(f"  the median sync takes {share:.1%} of the first migration's time (target: under {TARGET_SHARE:.0%})")
    print(f"  cutover pause: {report.cutover and report.cutover.pause_seconds:.1f} s")
    print(f"  The table has the source's {rows:,} rows." if is_whole else "  THE ROW COUNTS DIFFER.")
    return is_whole and share < TARGET_SHARE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--partitions", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        spark = start_spark(folder)
        with metastore(folder / "metastore") as server:
            tables = MetastoreTables(server)
            print("Warm-up:")
            measure(spark, folder, tables, "small", 250, 10)
            return 0 if measure(spark, folder, tables, "large", options.files, options.partitions) else 1


if __name__ == "__main__":
    sys.exit(main())
