"""A z-order key from each column's rank, so that skewed values and long common prefixes cluster as well as any."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from icelift.planning.partitioning import Bound
from icelift.spark import sql

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

KEY = "__icelift_z"
_SAMPLE_ROWS = 100_000
_MAX_BITS = 10
_KEY_BITS = 62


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
