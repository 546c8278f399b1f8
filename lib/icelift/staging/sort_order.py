"""Distributing and sorting rows, so that the first write already obeys the table's partitioning and order.

A z-order key is made from each column's rank, so that skewed values and long common prefixes cluster as well as any.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from icelift.core.results.migration import Amount
from icelift.core.units import MB
from icelift.planning.partitioning import Arrangement, Bound
from icelift.spark import sql
from icelift.spark.launch import cores_of

if TYPE_CHECKING:
    from pyspark.sql import Column as SparkColumn
    from pyspark.sql import DataFrame


DEFAULT_FILE_SIZE = 512 * MB
_SHUFFLE_BYTES_PER_FILE_BYTE = 3  # rows in a shuffle are larger than in compressed columns
SMALLEST_TASK = 32 * MB  # of input; below this, fewer files matter more than more cores

KEY = "__icelift_z"
_SAMPLE_ROWS = 100_000
_MAX_BITS = 10
_KEY_BITS = 62


def arranged(
    frame: DataFrame, arrangement: Arrangement, properties: Mapping[str, str], size: Amount, pieces: int | None = None
) -> DataFrame:
    """`pieces` is how many ranges ordered rows are cut into, where that is not left to Spark."""
    from pyspark.sql.functions import col

    spark, columns = frame.sparkSession, list(map(sql.name, frame.columns))
    file_size = int(properties.get("write.target-file-size-bytes", DEFAULT_FILE_SIZE))
    cores = cores_of(spark)
    tasks = max(1, math.ceil(size.bytes / file_size), min(cores, size.bytes // SMALLEST_TASK))
    for key, value in {
        "spark.sql.shuffle.partitions": max(2 * cores, 8 * tasks),
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": file_size * _SHUFFLE_BYTES_PER_FILE_BYTE,
        "spark.sql.adaptive.coalescePartitions.minPartitionSize": min(file_size, SMALLEST_TASK),
    }.items():
        spark.conf.set(key, str(value))

    partition = {f"__icelift_p{i}": b.sql for i, b in enumerate(arrangement.partition) if b.term.transform != "void"}
    sort = {f"__icelift_s{i}": pair for i, pair in enumerate(arrangement.sort) if pair[0].term.transform != "void"}
    keys = partition | {name: bound.sql for name, (bound, _) in sort.items()}
    frame = frame.selectExpr("*", *(f"{value} as {name}" for name, value in keys.items()))
    order = [
        *map(col, partition),
        *(sorted_column(col(name), t.descending, t.nulls_first) for name, (_, t) in sort.items()),
    ]
    if arrangement.z_order:
        frame = with_z_key(frame, arrangement.z_order, size.rows)
        order.append(col(KEY))

    mode = properties.get("write.distribution-mode", "range" if len(order) > len(partition) else "hash").lower()
    if mode == "range" and order:
        frame = frame.repartitionByRange(pieces, *order) if pieces else frame.repartitionByRange(*order)
    elif mode == "hash" and partition:
        # A hash shuffle that splits oversized partitions. Spark 3.5 takes this hint's columns only in SQL.
        frame = spark.sql(f"select /*+ rebalance({', '.join(partition)}) */ * from {{rows}}", rows=frame)
    else:
        frame = frame.coalesce(tasks)
    return (frame.sortWithinPartitions(*order) if order else frame).selectExpr(*columns)


def sorted_column(column: SparkColumn, descending: bool, nulls_first: bool) -> SparkColumn:
    if descending:
        return column.desc_nulls_first() if nulls_first else column.desc_nulls_last()
    return column.asc_nulls_first() if nulls_first else column.asc_nulls_last()


def with_z_key(frame: DataFrame, columns: Sequence[Bound], rows: int) -> DataFrame:
    from pyspark.sql.functions import expr

    bits = min(_MAX_BITS, _KEY_BITS // len(columns))
    sample = frame.sample(fraction=min(1.0, _SAMPLE_ROWS / max(1, rows)), seed=0)
    ordered = sample.agg(*(expr(f"sort_array(collect_list({bound.sql})) as c{i}") for i, bound in enumerate(columns)))
    quantiles = ordered.selectExpr(*(_quantiles(f"c{i}", bound, bits) for i, bound in enumerate(columns))).collect()[0]
    ranks = [
        f"{_rank(bound, cuts, bits)} as {KEY}{i}"
        for i, (bound, cuts) in enumerate(zip(columns, quantiles, strict=True))
    ]
    count = len(columns)
    interleaved = " | ".join(
        f"shiftleft(cast(getbit({KEY}{i}, {bit}) as bigint), {bit * count + count - 1 - i})"
        for i in range(count)
        for bit in range(bits)
    )
    return frame.selectExpr("*", *ranks).selectExpr("*", f"{interleaved} as {KEY}")


def _quantiles(values: str, bound: Bound, bits: int) -> str:
    cut = sql.encoded(f"{values}[cast(step * size({values}) div {1 << bits} as int)]", bound.column)
    return f"if(size({values}) = 0, null, transform(sequence(1, {(1 << bits) - 1}), step -> {cut}))"


def _rank(bound: Bound, cuts: list[str] | None, bits: int) -> str:
    """A binary search for how many of the cuts lie at or below the value. Null ranks first."""
    if not cuts:
        return "0"
    array = f"array({', '.join(sql.decoded(sql.text(cut), bound.column) for cut in cuts)})"
    steps = ", ".join(str(1 << bit) for bit in reversed(range(bits)))
    search = f"if({bound.sql} >= {array}[__rank + __step - 1], __rank + __step, __rank)"
    return f"aggregate(array({steps}), 0, (__rank, __step) -> {search})"
