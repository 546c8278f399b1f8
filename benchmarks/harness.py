"""What the benchmarks share: a quiet environment, a Spark session, timing and verdicts."""

import os
import statistics
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from data import Data
from icelift import Report
from icelift.spark.launch import LaunchSettings, spark_session
from icelift.spark.session import add_path_catalog

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the real servers in `support`

STOCK = "stock"
ROUNDS = 3
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "GX_ANALYTICS_ENABLED": "false",
}


@dataclass
class Bench:
    data: Data
    folder: Path  # for this case's tables
    failures: list[str] = field(default_factory=list)

    @cached_property
    def spark(self) -> SparkSession:
        """The session that both sides use, with a catalog for the stock procedures."""
        spark = spark_session(LaunchSettings())
        add_path_catalog(spark, STOCK, str(self.folder / STOCK))
        return spark

    @property
    def warehouse(self) -> Path:
        return self.folder / "warehouse"

    def rows_of(self, report: Report) -> DataFrame:
        return self.spark.read.format("iceberg").load(str(report.metadata_location))

    def check(self, claim: str, holds: bool) -> None:
        print(f"  {'met   ' if holds else 'MISSED'} {claim}", flush=True)
        if not holds:
            self.failures.append(claim)

    def at_least(self, claim: str, ratio: float, target: float) -> None:
        self.check(f"{claim}: {ratio:.2f} (target: at least {target:g})", ratio >= target)

    def at_most(self, claim: str, figure: float, target: float) -> None:
        self.check(f"{claim}: {figure:,.2f} (target: at most {target:g})", figure <= target)

    def agree(self, *tables: DataFrame) -> None:
        """By a checksum of its own, and not by icelift's."""
        columns = ", ".join(sorted(tables[0].columns))
        sums = ("count(1)", f"sum(cast(xxhash64({columns}) as decimal(38, 0)))")
        found = {tuple(table.selectExpr(*sums).collect()[0]) for table in tables}
        self.check(f"the results hold the same {min(found)[0]:,} rows", len(found) == 1)


def new_name() -> str:
    return f"db.t{uuid.uuid4().hex}"


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def race(
    contenders: Mapping[str, Callable[[], Any]], once: Collection[str] = (), *, self_timed: bool = False
) -> dict[str, float]:
    """The median seconds of each, taking turns. All have been warmed up. The very slow run `once`.

    Those that are `self_timed` give their own seconds, which leave their set-up out.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(ROUNDS):
        for name, work in contenders.items():
            if number == 0 or name not in once:
                times[name].append(work() if self_timed else timed(work))
    for name, seconds in times.items():
        print(f"  {statistics.median(seconds):8.2f} s  {name} ({', '.join(f'{one:.2f}' for one in seconds)})")
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def processes_below(parent: int) -> Iterator[Path]:
    """Their folders in Linux's /proc."""
    with suppress(OSError):  # a process or thread may end at any time
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            for child in children.read_text().split():
                yield Path(f"/proc/{child}")
                yield from processes_below(int(child))


def profiled(work: Callable[[], object]) -> None:
    """Prints where the cores' time goes."""

    def spent() -> dict[str, float]:
        seconds = defaultdict(float, {"the Python driver": time.process_time()})
        for process in processes_below(os.getpid()):
            with suppress(OSError):
                name, ticks = (process / "comm").read_text().strip(), (process / "stat").read_text().split()[13:17]
                is_worker = b"pyspark.daemon" in (process / "cmdline").read_bytes()
                seconds["Python's workers" if is_worker else name] += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return seconds

    before, wall = spent(), timed(work)
    parts = (f"{name} {seconds - before[name]:.1f}" for name, seconds in spent().items())
    print(f"  CPU seconds in one more run, of {wall:.1f} s: {', '.join(parts)}")


def stages(report: Report) -> str:
    return ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in report.seconds.items())
