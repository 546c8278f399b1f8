"""One pass over a frame for its checksum and its columns' figures, by the classes in `java/tally`.

They take a reader's batches a column at a time. So Spark generates no code for the query, which is most of the cost
for a small or a wide table, and no row is ever put together.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import reduce
from itertools import islice
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from icelift.core.columns import BYTES, FLOATS, Column, Kind
from icelift.core.file_tables import most
from icelift.core.values import Value
from icelift.spark import frames, java_classes
from icelift.spark.internals import java_frame, jvm_of
from icelift.spark.launch import cores_of
from icelift.spark.shards import task_bytes

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

PLANNER = "icelift.tally.Tallies"
ENTRY_COLUMNS = ("file_path", "lower_bounds", "upper_bounds", "value_counts", "null_value_counts", "nan_value_counts")
_BATCH_ROWS, _BATCH_VALUES = 4096, 1_000_000
_FILES_PER_TASK = 5_000
_LARGE_ZERO = 3 << 127


class Use(NamedTuple):
    """What is wanted of one column."""

    ordinal: int  # in the frame or, if negative, in the constants
    is_hashed: bool = False
    is_the_hash: bool = False
    is_watched: bool = False
    field_id: int | None = None  # if its figures are to be held against the entries


class Extreme(NamedTuple):
    """A column's lowest or highest value, NaN aside, and how many rows and files hold it."""

    key: bytes
    rows: int
    files: int

    def value(self, column: Column) -> Value:
        """In Iceberg's terms, with text as bytes."""
        if column.kind in (Kind.STRING, Kind.UUID, *BYTES):
            return self.key
        number = int.from_bytes(self.key) - (2**63 if len(self.key) == 8 else _LARGE_ZERO)
        if column.kind in FLOATS:
            value: float = struct.unpack("d", struct.pack("q", number ^ (2**63 - 1) if number < 0 else number))[0]
            return value
        if column.kind is Kind.DECIMAL:
            return Decimal(f"{number}e-{column.scale}")
        return bool(number) if column.kind is Kind.BOOLEAN else number


class ColumnTally(NamedTuple):
    """What has been seen of a watched column."""

    nulls: int = 0
    low: Extreme | None = None
    high: Extreme | None = None
    whole_sum: int = 0  # of integers, or of a decimal's digits
    float_sum: float = 0


class Tally(NamedTuple):
    """What one pass has learned."""

    sums: tuple[int, ...]  # the rows, and the two halves of their hashes
    is_disputed: bool  # some file has values that its entry rules out
    columns: list[ColumnTally]


class Pass(NamedTuple):
    """A pass to make. The frame's last column is its file's name, as is the first of `constants` and `entries`."""

    rows: DataFrame
    uses: Sequence[Use]
    constants: DataFrame | None = None  # a row for each file
    entries: DataFrame | None = None  # with the `ENTRY_COLUMNS`
    files: int = 0  # that are audited
    may_keep_more: bool = False  # than its filter passes: all that the reader has not skipped


@contextmanager
def tallying(passes: Sequence[Pass], files: pa.Table | None = None) -> Iterator[Callable[[], list[Tally]]]:
    """Starts one job for all, and gives the wait for it. Meanwhile the driver can plan the next.

    `files` are those that Spark's own reader is to read, with their sizes and rows.
    """
    if not passes:
        yield list
        return
    spark = passes[0].rows.sparkSession
    java_classes.install(spark, PLANNER, ["tally"])
    planner = reduce(getattr, PLANNER.split("."), jvm_of(spark))
    planned = [planner(_query(one.rows)) for one in passes]
    with frames.with_settings(passes[0].rows, _reading(max(len(one.uses) for one in passes), files, cores_of(spark))):
        for plan, one in zip(planned, passes, strict=True):
            plan.preferBatches(one.may_keep_more)
    runs = [_run(*pair) for pair in zip(planned, passes, strict=True)]
    job = planned[0].start(reduce(lambda first, second: first.union(second), runs))

    def wait() -> list[Tally]:
        answers = map(json.loads, frames.python_strings(spark, job.get()))
        return [_added(islice(answers, run.getNumPartitions()), one) for run, one in zip(runs, passes, strict=True)]

    try:
        yield wait
    finally:
        job.cancel(True)


def _reading(columns: int, files: pa.Table | None, cores: int) -> dict[str, str]:
    """Spark's reader allocates a whole batch for each file, and gives no batches for a wide table by default."""
    longest, size = (None, None) if files is None else (most(files, "rows"), task_bytes(files, cores))
    rows = min(_BATCH_ROWS, _BATCH_VALUES // columns, longest or _BATCH_ROWS)
    settings = {"spark.sql.parquet.columnarReaderBatchSize": str(rows), "spark.sql.codegen.maxFields": str(2**30)}
    return settings | ({"spark.sql.files.maxPartitionBytes": str(size)} if size else {})


def _query(frame: DataFrame | None) -> Any:
    return None if frame is None else java_frame(frame).queryExecution()


def _run(plan: Any, one: Pass) -> Any:
    def line(use: Use) -> str:
        roles = "hashed" * use.is_hashed + "given" * use.is_the_hash + "watched" * use.is_watched
        return f"{use.ordinal} {roles} {-1 if use.field_id is None else use.field_id}"

    groups = max(1, math.ceil(one.files / _FILES_PER_TASK))
    return plan.run("\n".join(map(line, one.uses)), _query(one.constants), _query(one.entries), groups)


def _added(answers: Iterable[list[Any]], one: Pass) -> Tally:
    total = Tally((0, 0, 0), False, [ColumnTally() for use in one.uses if use.is_watched])
    for sums, is_disputed, *columns in answers:
        figures = list(map(_widened, total.columns, columns))
        total = Tally(tuple(map(add, total.sums, sums)), total.is_disputed or is_disputed, figures)
    return total


def _widened(seen: ColumnTally, more: list[Any]) -> ColumnTally:
    nulls, low, high, whole_sum, float_sum = more
    ends = _further(min, seen.low, low), _further(max, seen.high, high)
    return ColumnTally(seen.nulls + nulls, *ends, seen.whole_sum + whole_sum, seen.float_sum + float_sum)


def _further(pick: Callable[..., Extreme], seen: Extreme | None, answer: list[Any] | None) -> Extreme | None:
    if not answer:
        return seen
    other = Extreme(bytes.fromhex(answer[0]), *answer[1:])
    if seen and seen.key == other.key:
        return Extreme(seen.key, seen.rows + other.rows, seen.files + other.files)
    return pick(seen, other) if seen else other
