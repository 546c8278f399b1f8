"""Registering many small files where they lie: on local disk, and on S3 with a delay on every request."""

import statistics
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyspark.sql import DataFrame

import icelift
from harness import STOCK, Bench, new_name, profiled, race, stages, timed
from icelift.core.progress import Silent
from icelift.spark import optional_jars
from icelift.spark.launch import LaunchSettings
from icelift.storage.aws import aws_client
from slow_network import delayed

OURS, SPARK, PYICEBERG = "icelift add-files --verify metadata", "Spark add_files", "PyIceberg add_files"
PROVED = "icelift add-files"


@dataclass
class Contenders:
    bench: Bench
    example: Path
    config: Path | None = None
    results: dict[str, Any] = field(default_factory=dict)

    def ours(self, source: object) -> None:
        where: dict[str, Any] = {"warehouse": self.bench.warehouse, "config": self.config}
        report = self.results[OURS] = icelift.add_files(str(source), new_name(), verify="metadata", **where)
        if report.plan is None or report.plan.rewrite.files:
            raise SystemExit("icelift rewrote files, so the two sides did different work")

    def proved(self, source: object) -> None:
        self.results[PROVED] = icelift.add_files(str(source), new_name(), warehouse=self.bench.warehouse)

    def spark(self, source: object, parallelism: int) -> None:
        spark, name = self.bench.spark, f"{STOCK}.{new_name()}"
        columns = ", ".join(map(" ".join, spark.read.parquet(str(self.example)).dtypes))
        spark.sql(f"CREATE TABLE {name} ({columns}) USING iceberg PARTITIONED BY (part)")
        arguments = f"table => '{name}', source_table => '`parquet`.`{source}`', parallelism => {parallelism}"
        spark.sql(f"CALL {STOCK}.system.add_files({arguments})").collect()
        self.results[SPARK] = name

    def pyiceberg(self, source: Path) -> None:
        folder = self.bench.folder
        catalog = SqlCatalog("peer", uri=f"sqlite:///{folder}/peer.db", warehouse=str(folder / "peer"))
        catalog.create_namespace_if_not_exists("db")
        table = catalog.create_table(new_name(), pq.read_schema(self.example))
        with table.update_spec() as spec:
            spec.add_identity("part")
        table.add_files([str(path) for path in source.rglob("*.parquet")])
        self.results[PYICEBERG] = table.metadata_location

    def best_parallelism(self, source: object, choices: tuple[int, ...]) -> int:
        self.spark(source, choices[-1])
        seconds = {threads: timed(partial(self.spark, source, threads)) for threads in choices}
        print("  Spark's parallelism, on a part:", ", ".join(f"{n}: {s:.1f} s" for n, s in seconds.items()))
        return min(seconds, key=seconds.__getitem__)

    def tables(self) -> list[DataFrame]:
        spark = self.bench.spark
        peers = [spark.read.format("iceberg").load(self.results[PYICEBERG])] if PYICEBERG in self.results else []
        return [self.bench.rows_of(self.results[OURS]), spark.table(self.results[SPARK]), *peers]


def on_disk(bench: Bench) -> None:
    """Register 20,000 files in 500 partitions"""
    small, source = bench.data.small_files(2000, 50), bench.data.small_files(20_000, 500)
    sides = Contenders(bench, next(source.rglob("*.parquet")))
    threads = sides.best_parallelism(small, (1, 2, 4, 8))
    sides.ours(source)
    sides.pyiceberg(small)
    work = {OURS: partial(sides.ours, source), SPARK: partial(sides.spark, source, threads)}
    sides.proved(small)
    work |= {PROVED: partial(sides.proved, source), PYICEBERG: partial(sides.pyiceberg, source)}
    seconds = race(work, once=(SPARK, PYICEBERG, PROVED))
    print(f"  icelift's stages: {stages(sides.results[PROVED])}")
    bench.at_least("times as fast as Spark, with the full proof", seconds[SPARK] / seconds[PROVED], 3)
    bench.at_least("times as fast as Spark", seconds[SPARK] / seconds[OURS], 10)
    bench.at_least("times as fast as PyIceberg", seconds[PYICEBERG] / seconds[OURS], 5)
    bench.agree(*sides.tables())
    stock = bench.folder.joinpath(*sides.results[SPARK].split("."))
    ours, theirs = planning_seconds(bench, [sides.results[OURS].metadata_location, str(stock)])
    print(f"  Planning one partition: {1000 * ours:.0f} ms on icelift's table, {1000 * theirs:.0f} ms on Spark's")
    bench.at_most("planning time against that on Spark's table", ours / theirs, 1)


def planning_seconds(bench: Bench, locations: list[str]) -> list[float]:
    """Iceberg's own planner, for one partition after another."""
    jvm: Any = bench.spark._jvm
    iceberg = jvm.org.apache.iceberg
    loader = iceberg.hadoop.HadoopTables(bench.spark.sparkContext._jsc.hadoopConfiguration())
    count = iceberg.relocated.com.google.common.collect.Iterables.size

    def plan(table: Any, part: int) -> None:
        if not count(table.newScan().filter(iceberg.expressions.Expressions.equal("part", part)).planFiles()):
            raise SystemExit(f"partition {part} has no files")

    tables = list(map(loader.load, locations))
    rounds = [[timed(partial(plan, table, part)) for table in tables] for part in range(0, 500, 10)]
    return [statistics.median(seconds) for seconds in zip(*rounds[10:], strict=True)]


def on_s3(bench: Bench) -> None:
    """Register 2,000 files in 50 partitions on S3, at 20 ms a request"""
    from support.servers.aws import KEY, REGION, s3_properties
    from support.servers.seaweed import seaweed

    sources = {"small": bench.data.small_files(200, 5), "full": bench.data.small_files(2000, 50)}
    with seaweed(bench.folder / "seaweed") as server, delayed(server.endpoint, 0.02) as network:
        server.s3.create_bucket(Bucket="lake")
        files = {f"{n}/{p.relative_to(root)}": p for n, root in sources.items() for p in root.rglob("*.parquet")}
        patient = aws_client("s3", s3_properties(server.endpoint), "s3")  # a new server fails its first writes
        for key, path in files.items():
            patient.put_object(Bucket="lake", Key=key, Body=path.read_bytes())
        optional_jars.load(bench.spark, optional_jars.S3, LaunchSettings(), Silent())
        hadoop = bench.spark.sparkContext._jsc.hadoopConfiguration()
        s3a = {"endpoint": network.endpoint, "endpoint.region": REGION, "access.key": KEY, "secret.key": KEY}
        for key, value in (s3a | {"path.style.access": "true"}).items():
            hadoop.set(f"fs.s3a.{key}", value)
        (config := bench.folder / "icelift.yaml").write_text(f"storage: {{s3.endpoint: '{network.endpoint}'}}")

        sides, small, full = (
            Contenders(bench, next(iter(files.values())), config),
            "s3a://lake/small",
            "s3a://lake/full",
        )
        threads = sides.best_parallelism(small, (4, 16, 40))
        sides.ours(full)
        requests: dict[str, int] = {}

        def counting(name: str, work: Any) -> None:
            before = network.requests
            work()
            requests[name] = network.requests - before

        tuned = f"{SPARK}, parallelism {threads}"
        work = {OURS: partial(sides.ours, full), tuned: partial(sides.spark, full, threads)}
        work[SPARK] = partial(sides.spark, full, 1)
        seconds = race({name: partial(counting, name, one) for name, one in work.items()}, once=(SPARK,))
        print(f"  icelift's stages: {stages(sides.results[OURS])}")
        profiled(work[OURS])
        print("  Requests a file:", ", ".join(f"{name}: {count / 2000:.2f}" for name, count in requests.items()))
        bench.at_least("times as fast as Spark with its defaults", seconds[SPARK] / seconds[OURS], 10)
        bench.at_least("times as fast as Spark at its best parallelism", seconds[tuned] / seconds[OURS], 5)
        bench.at_most("requests a file", requests[OURS] / 2000, 1.1)
        bench.spark.conf.set("fs.s3.impl", optional_jars.S3.witness)
        bench.agree(*sides.tables())
