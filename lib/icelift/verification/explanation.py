"""Paired differences, summed up by partition and by column, with a few rows to look at."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Any

from icelift.core.columns import dotted
from icelift.core.results.verification import Cells, ColumnDifference, Counts, Sample
from icelift.spark import frames, sql
from icelift.verification.labels import as_text, shown
from icelift.verification.row_diff import Pairer
from icelift.verification.scan import Partition

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_SAMPLED = ("changed", "missing", "extra")


@dataclass(frozen=True)
class Explanation:
    """How the rows differ: counts by partition and by column, and samples."""

    counts: Mapping[Partition, Counts]
    columns_in: Mapping[Partition, tuple[str, ...]]
    columns: tuple[ColumnDifference, ...] = ()
    samples: tuple[Sample, ...] = ()

    @property
    def total(self) -> Counts:
        return Counts(*map(sum, zip(*map(astuple, self.counts.values()), strict=True)))


def explain(pairer: Pairer, outcomes: DataFrame, samples: int, label: Callable[[Partition], str]) -> Explanation:
    names = [dotted(path) for path, _ in pairer.cells]
    counts: dict[Partition, Counts] = {}
    columns_in: dict[Partition, tuple[str, ...]] = {}
    totals = ["count(1)", "sort_array(array_distinct(flatten(collect_set(changed))))"]
    for values, kind, count, cells in frames.aggregate(outcomes, ["partition", "kind"], totals).collect():
        partition = tuple(values)
        counts[partition] = replace(counts.get(partition, Counts()), **{kind: count})
        if cells:
            columns_in[partition] = tuple(names[cell] for cell in cells)
    found = Explanation(counts, columns_in)
    if found.total.changed or found.total.tolerated:
        found = replace(found, columns=tuple(_by_column(outcomes, names, shows_values=samples > 0)))
    if samples and (kinds := [kind for kind in _SAMPLED if getattr(found.total, kind)]):
        rows = frames.union([_sampled(pairer, outcomes, kind, samples) for kind in kinds]).collect()
        key = [dotted(path) for path in pairer.key]
        found = replace(found, samples=tuple(_sample(row, names, key, label) for row in rows))
    return found


def _by_column(outcomes: DataFrame, names: list[str], *, shows_values: bool) -> Iterator[ColumnDifference]:
    cells = outcomes.selectExpr("changed", "gaps", "explode(concat(changed, tolerated)) as cell")
    totals = ["count_if(array_contains(changed, cell))", "count(1)", "max(gaps[cell])"]
    for cell, changed, unequal, gap in sorted(frames.aggregate(cells, ["cell"], totals).collect()):
        largest = f"{gap:.6g}" if gap is not None and shows_values else None
        yield ColumnDifference(names[cell], changed, unequal - changed, largest)


def _sampled(pairer: Pairer, outcomes: DataFrame, kind: str, count: int) -> DataFrame:
    def texts(side: str) -> str:
        values = ", ".join(shown(f"{side}.{sql.path(path)}", column) for path, column in pairer.cells)
        return f"if({side} is null, null, array({values})) as {side}"

    first = outcomes.where(f"kind = '{kind}'").orderBy("partition", "cells").limit(count)
    return first.selectExpr("kind", "partition", "changed", texts("source"), texts("table"))


def _sample(row: Any, names: list[str], key: list[str], label: Callable[[Partition], str]) -> Sample:
    changed = tuple(names[cell] for cell in row["changed"])
    source, table = (
        None if row[side] is None else dict(zip(names, map(as_text, row[side]), strict=True))
        for side in ("source", "table")
    )
    identity = _only(source or table, key) if key else None
    if key and changed:
        source, table = _only(source, changed), _only(table, changed)
    return Sample(row["kind"], label(tuple(row["partition"])), source, table, changed, identity)


def _only(cells: Cells | None, names: list[str] | tuple[str, ...]) -> Cells | None:
    return cells and {name: cells[name] for name in names}
