"""Per-file work, split into shards whose results stay where they were computed."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol, TypeVar

import pyarrow as pa

from icelift.core.units import MB
from icelift.engine.session import Engine

if TYPE_CHECKING:
    from pyspark import RDD

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
U = TypeVar("U")

DRIVER_LIMIT = 200  # up to this many files, a Spark job costs more than the work
_MAX_FILES = 5_000  # a shard becomes one manifest
_MIN_FILES = 50
_SCAN_BYTES = 512 * MB


class Shards(Protocol[T_co]):
    def map(self, work: Callable[[T_co], U]) -> Shards[U]:
        """Results are kept, so that later steps do not repeat the work."""

    def collect(self, work: Callable[[T_co], U]) -> list[U]:
        """Results come to the driver, in the order of the shards."""


class _OnDriver(Shards[T]):
    def __init__(self, shards: list[T]) -> None:
        self._shards = shards

    def map(self, work: Callable[[T], U]) -> Shards[U]:
        return _OnDriver(self.collect(work))

    def collect(self, work: Callable[[T], U]) -> list[U]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(work, self._shards))


class _OnExecutors(Shards[T]):
    def __init__(self, engine: Engine, shards: RDD[T]) -> None:
        self._engine = engine
        self._shards = shards

    def map(self, work: Callable[[T], U]) -> Shards[U]:
        from pyspark import StorageLevel

        kept = self._shards.map(work).persist(StorageLevel.MEMORY_AND_DISK)
        self._engine.cleanup.callback(kept.unpersist)
        return _OnExecutors(self._engine, kept)

    def collect(self, work: Callable[[T], U]) -> list[U]:
        return self._shards.map(work).collect()


def spread(engine: Engine, items: list[T], *, on_executors: bool) -> Shards[T]:
    """One shard an item."""
    if on_executors and len(items) > 1:
        slices = min(len(items), 4 * engine.parallelism)
        return _OnExecutors(engine, engine.spark.sparkContext.parallelize(items, slices))
    return _OnDriver(items)


def shard(engine: Engine, files: pa.Table, scanned_bytes: int = 0) -> Shards[pa.Table]:
    """`scanned_bytes` is the size of the files that the work reads whole, and not just at their ends."""
    count, scans = files.num_rows, math.ceil(scanned_bytes / _SCAN_BYTES)
    if count <= DRIVER_LIMIT and scans <= 1:
        return _OnDriver([files])
    shards = max(math.ceil(count / _MAX_FILES), min(engine.parallelism, count // _MIN_FILES), scans)
    step = math.ceil(count / shards)
    # A slice pickles with all of its parent's buffers; `take` copies only its own rows.
    pieces = [files.take(pa.array(range(start, min(start + step, count)))) for start in range(0, count, step)]
    return _OnExecutors(engine, engine.spark.sparkContext.parallelize(pieces, len(pieces)))
