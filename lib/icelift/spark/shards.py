"""Per-file work, split into shards whose results stay where they were computed."""

from __future__ import annotations

import gc
import heapq
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar
from zipimport import zipimporter

import pyarrow as pa

from icelift.core.file_tables import total
from icelift.core.units import MB
from icelift.spark.session import OPEN_COST, Engine

if TYPE_CHECKING:
    from pyspark import RDD

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")

DRIVER_LIMIT = 200  # up to this many files, a Spark job costs more than the work
DRIVER_BYTES = 16 * MB  # the same, where they are read whole
_MAX_FILES = 5_000
_MIN_FILES = 50
_OBJECTS_PER_COLLECTION = 50_000
SCAN_BYTES = 512 * MB
_SMALLEST_TASK, _USUAL_TASK = 16 * MB, 128 * MB
_TASKS_PER_CORE = 8


class Shards(Protocol[T_co]):
    """Pieces of work, on the driver or on the executors."""

    def map(self, work: Callable[[T_co], U]) -> Shards[U]:
        """Results are kept, so that later steps do not repeat the work."""

    def collect(self, work: Callable[[T_co], U]) -> list[U]:
        """Results come to the driver, in the order of the shards."""

    def regroup(self: Shards[list[T]], routes: Sequence[Sequence[int]], work: Callable[[list[T]], U]) -> list[U]:
        """Sends each item of each shard to the group that `routes` numbers for it, and works on every group."""


class _OnDriver(Shards[T]):
    def __init__(self, shards: list[T]) -> None:
        self._shards = shards

    def map(self, work: Callable[[T], U]) -> Shards[U]:
        return _OnDriver(self.collect(work))

    def collect(self, work: Callable[[T], U]) -> list[U]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(work, self._shards))

    def regroup(self: _OnDriver[list[V]], routes: Sequence[Sequence[int]], work: Callable[[list[V]], U]) -> list[U]:
        groups = defaultdict(list)
        for numbers, items in zip(routes, self._shards, strict=True):
            for number, item in zip(numbers, items, strict=True):
                groups[number].append(item)
        return _OnDriver([groups[number] for number in sorted(groups)]).collect(work)


class _OnExecutors(Shards[T]):
    def __init__(self, engine: Engine, shards: RDD[T]) -> None:
        self._engine = engine
        self._shards = shards

    def map(self, work: Callable[[T], U]) -> Shards[U]:
        from pyspark import StorageLevel

        kept = self._shards.map(partial(_on_worker, work)).persist(StorageLevel.MEMORY_AND_DISK)
        self._engine.cleanup.callback(kept.unpersist)
        return _OnExecutors(self._engine, kept)

    def collect(self, work: Callable[[T], U]) -> list[U]:
        return self._shards.map(partial(_on_worker, work)).collect()

    def regroup(self: _OnExecutors[list[V]], routes: Sequence[Sequence[int]], work: Callable[[list[V]], U]) -> list[U]:
        def route(index: int, shards: Iterable[list[V]]) -> list[tuple[int, V]]:
            [items] = shards  # as `shard` lays them out, one to a task
            return list(zip(routes[index], items, strict=True))

        routed = self._shards.mapPartitionsWithIndex(lambda index, shards: _on_worker(partial(route, index), shards))
        count = 1 + max(number for numbers in routes for number in numbers)
        return routed.partitionBy(count, int).values().glom().map(partial(_on_worker, work)).collect()


def _on_worker(work: Callable[[T], U], shard: T) -> U:
    """Before each task PySpark has every zip importer read its archive again, which takes a quarter of a second.

    An importer that is forgotten is made anew when it is needed, from the listing that Python has kept.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)  # footers make many objects, and few cycles
    try:
        return work(shard)
    finally:
        gc.set_threshold(*thresholds)
        for path, importer in list(sys.path_importer_cache.items()):
            if isinstance(importer, zipimporter):
                sys.path_importer_cache.pop(path, None)


def on_driver(items: list[T]) -> Shards[T]:
    return _OnDriver(items)


def on_an_executor(engine: Engine, work: Callable[[], T]) -> T:
    (result,) = engine.spark.sparkContext.parallelize([0], 1).map(lambda _: work()).collect()
    return result


def spread(engine: Engine, items: list[T], *, on_executors: bool, task_each: bool = False) -> Shards[T]:
    """One shard an item. With `task_each` the items are heavy, so even a single one leaves the driver."""
    if on_executors and len(items) > (0 if task_each else 1):
        slices = len(items) if task_each else min(len(items), 4 * engine.parallelism)
        return _OnExecutors(engine, engine.spark.sparkContext.parallelize(items, slices))
    return _OnDriver(items)


def are_worth_a_job(files: pa.Table) -> bool:
    """For work on every byte of them."""
    return files.num_rows > DRIVER_LIMIT or total(files, "size") > DRIVER_BYTES


def task_bytes(files: pa.Table, cores: int) -> int | None:
    """For a scan of these files in which no core waits long for the last task. None where Spark's own size will do."""
    share = (total(files, "size") + files.num_rows * OPEN_COST) // (_TASKS_PER_CORE * cores)
    return max(share, _SMALLEST_TASK) if _SMALLEST_TASK // 4 <= share < _USUAL_TASK else None


def balanced(costs: Sequence[int], count: int) -> list[list[int]]:
    """The indexes of the costs, dealt into `count` tasks of about equal cost."""
    loads, tasks = [(0, number) for number in range(count)], [list[int]() for _ in range(count)]
    for index in sorted(range(len(costs)), key=costs.__getitem__, reverse=True):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + costs[index], number))
        tasks[number].append(index)
    return tasks


def shard(engine: Engine, files: pa.Table, scanned_bytes: int = 0) -> Shards[pa.Table]:
    """`scanned_bytes` is the size of the files that the work reads whole, and not just at their ends."""
    count, scans = files.num_rows, math.ceil(scanned_bytes / SCAN_BYTES)
    if count <= DRIVER_LIMIT and scans <= 1:
        return _OnDriver([files])
    shards = max(math.ceil(count / _MAX_FILES), min(engine.parallelism, count // _MIN_FILES), scans)
    step = math.ceil(count / shards)
    # A slice pickles with all of its parent's buffers; `take` copies only its own rows.
    pieces = [files.take(pa.array(range(start, min(start + step, count)))) for start in range(0, count, step)]
    return _OnExecutors(engine, engine.spark.sparkContext.parallelize(pieces, len(pieces)))
