"""From two sets of rows to those that differ, each paired with its changed twin where it has one.

The differences are then summed up by partition and by column, with a few rows to look at.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from icelift.core.checks import Tolerance
from icelift.core.columns import FLOATS, Column, Kind, Path, dotted, walk
from icelift.core.results.verification import Cells, ColumnDifference, Counts, Sample
from icelift.spark import frames, sql
from icelift.verification.checksum import HASH, cell_hash, row_hash
from icelift.verification.labels import as_text, shown
from icelift.verification.scan import PARTITION, Partition

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


SURPLUS = "__icelift_surplus"  # how many more copies of a row the source has than the table
_BROADCAST_ROWS = 1_000_000

_SAMPLED = ("changed", "missing", "extra")


class Sides(NamedTuple):
    """Each has the compared columns, and the row's partition."""

    source: DataFrame
    table: DataFrame


@dataclass(frozen=True)
class Pairer:
    """Finds the rows that only one side has, and pairs each with its changed twin."""

    columns: tuple[Column, ...]
    key: tuple[Path, ...]
    tolerance: Tolerance
    cleanup: ExitStack

    @cached_property
    def cells(self) -> list[tuple[Path, Column]]:
        return cells_of(self.columns)

    def surplus(self, sides: Sides) -> DataFrame:
        """The partition, hash and surplus of every row that the two sides do not hold equally often."""
        source, table = (
            rows.selectExpr(PARTITION, row_hash(self.columns), f"{sign} as {SURPLUS}")
            for rows, sign in zip(sides, (1, -1), strict=True)
        )
        counts = frames.aggregate(source.union(table), [PARTITION, HASH], [f"sum({SURPLUS}) as {SURPLUS}"])
        return frames.kept(counts.where(f"{SURPLUS} != 0"), self.cleanup)

    def outcomes(self, sides: Sides, surplus: DataFrame) -> DataFrame:
        """A row for each difference: its kind and partition, both sides' values, and the cells that differ."""
        wanted = surplus.drop(PARTITION)
        wanted = wanted.hint("broadcast") if surplus.count() <= _BROADCAST_ROWS else wanted
        both = (self._leftovers(rows, wanted, sign) for rows, sign in zip(sides, (1, -1), strict=True))
        rows, tolerated = frames.kept(frames.union(list(both)), self.cleanup), []
        if self.tolerance and any(map(has_floats, self.columns)):
            floats = [f"value.{sql.path(path)}" for path, column in self.cells if column.kind in FLOATS]
            pairs = frames.kept(self._pairs(rows, "exact", [*floats, "cells"]), self.cleanup)
            agree = "source is not null and table is not null and size(changed) = 0"
            tolerated = [self._outcomes(pairs.where(agree), "true")]
            rest = pairs.where(f"not ({agree})").selectExpr("explode(array(source, table)) as row")
            rows = rest.where("row is not null").select("row.*")
        return frames.kept(frames.union([*tolerated, self._paired(rows)]), self.cleanup)

    def _leftovers(self, rows: DataFrame, wanted: DataFrame, sign: int) -> DataFrame:
        found = rows.selectExpr("*", row_hash(self.columns)).join(wanted.where(f"{SURPLUS} * {sign} > 0"), HASH)
        copies = found.selectExpr("*", f"row_number() over (partition by {HASH} order by {HASH}) as __icelift_copy")
        exact = (cell_hash(path, column, floats=False) for path, column in self.cells)
        return copies.where(f"__icelift_copy <= abs({SURPLUS})").selectExpr(
            f"{sign} as side",
            f"{PARTITION} as partition",
            f"array({', '.join(cell_hash(path, column) for path, column in self.cells)}) as cells",
            f"array({', '.join(exact) if self.tolerance else '0'}) as exact",
            f"struct({', '.join(sql.name(column.name) for column in self.columns)}) as value",
        )

    def _paired(self, rows: DataFrame) -> DataFrame:
        if self.key:
            positions = [index for index, (path, _) in enumerate(self.cells) if path in self.key]
            return self._outcomes(self._pairs(rows, _picked(positions), ["cells"]), "true")
        # The column with the most values on both sides stands in for a key. Twins must agree in half their cells.
        spread = frames.aggregate(
            rows.selectExpr("side", "posexplode(cells) as (cell, hash)"),
            ["cell", "hash"],
            ["min(side) != max(side) as shared"],
        )
        shared = {row[0]: row[1] for row in spread.where("shared").groupBy("cell").count().collect()}
        order = sorted(range(len(self.cells)), key=lambda index: -shared.get(index, 0))
        pairs = self._pairs(rows, _picked(order[:1]), [_picked(order)])
        return self._outcomes(pairs, f"2 * size(changed) <= {len(self.cells)}")

    def _pairs(self, rows: DataFrame, identity: str, order: Sequence[str]) -> DataFrame:
        rank = f"row_number() over (partition by side, {identity} order by {', '.join(order)}) as rank"
        ranked = rows.selectExpr("side", f"{identity} as identity", rank, "struct(*) as row")
        source, table = (
            ranked.where(f"side = {sign}").selectExpr("identity", "rank", f"row as {name}")
            for name, sign in (("source", 1), ("table", -1))
        )
        pairs = source.join(table, ["identity", "rank"], "full")
        states = ", ".join(self._state(index, path, column) for index, (path, column) in enumerate(self.cells))
        pairs = pairs.selectExpr("source", "table", f"array({states}) as states")
        cells = f"sequence(0, {len(self.cells) - 1})"
        return pairs.selectExpr(
            "source",
            "table",
            f"filter({cells}, cell -> states[cell] = 2) as changed",
            f"filter({cells}, cell -> states[cell] = 1) as tolerated",
        )

    def _state(self, index: int, path: Path, column: Column) -> str:
        """0 for equal, 1 for within the tolerance, 2 for changed."""
        near = ""
        if self.tolerance and has_floats(column):
            agree = floats_agree(*_values(path), column, self.tolerance)
            near = f"when source.exact[{index}] = table.exact[{index}] and {agree} then 1"
        return f"case when source.cells[{index}] = table.cells[{index}] then 0 {near} else 2 end"

    def _outcomes(self, pairs: DataFrame, are_twins: str) -> DataFrame:
        kinds = (
            "case when table is null then array('missing') when source is null then array('extra') "
            "when size(changed) = 0 then array('tolerated') "
            f"when {are_twins} then array('changed') else array('missing', 'extra') end"
        )
        gaps = (gap(*_values(path)) if column.kind in FLOATS else "double(null)" for path, column in self.cells)
        paired = "kind in ('changed', 'tolerated')"
        return pairs.selectExpr("*", f"explode({kinds}) as kind").selectExpr(
            "kind",
            "if(kind = 'extra', table.partition, source.partition) as partition",
            "if(kind = 'extra', table.cells, source.cells) as cells",
            "if(kind = 'extra', null, source.value) as source",
            "if(kind = 'missing', null, table.value) as table",
            f"if({paired}, changed, array()) as changed",
            f"if({paired}, tolerated, array()) as tolerated",
            f"array({', '.join(gaps)}) as gaps",
        )


def _picked(positions: Sequence[int]) -> str:
    return f"array({', '.join(f'cells[{index}]' for index in positions)})"


def _values(path: Path) -> tuple[str, str]:
    return f"source.value.{sql.path(path)}", f"table.value.{sql.path(path)}"


def cells_of(columns: Sequence[Column]) -> list[tuple[Path, Column]]:
    """Structs are opened. A list or a map is one cell."""
    return [(path, c) for path, c in walk(columns, into_collections=False) if c.kind is not Kind.STRUCT]


def has_floats(column: Column) -> bool:
    return any(part.kind in FLOATS for _, part in walk([column]))


def floats_agree(one: str, other: str, column: Column, tolerance: Tolerance, depth: int = 0) -> str:
    """Only for values that are known to be equal in all but their floats."""
    if not has_floats(column):
        return "true"
    if column.kind in FLOATS:
        bound = f"greatest({tolerance.absolute!r}D, {tolerance.relative!r}D * abs({one}))"
        # Spark takes NaN for the largest number, so the second test leaves out NaN and the infinities.
        near = f"{gap(one, other)} <= {bound} and {gap(one, other)} < double('inf')"
        return f"coalesce({one} <=> {other} or ({near}), false)"
    if column.kind is Kind.STRUCT:
        fields = [(sql.name(child.name), child) for child in column.children if has_floats(child)]
        tests = (floats_agree(f"{one}.{name}", f"{other}.{name}", child, tolerance, depth) for name, child in fields)
        return f"({' and '.join(tests)})"
    left, right = f"__left{depth}", f"__right{depth}"
    inner = floats_agree(left, right, column.children[-1], tolerance, depth + 1)
    if column.kind is Kind.LIST:
        agreeing = f"zip_with({one}, {other}, ({left}, {right}) -> {inner})"
    else:
        agreeing = f"map_values(map_zip_with({one}, {other}, (__key{depth}, {left}, {right}) -> {inner}))"
    return f"coalesce(not array_contains({agreeing}, false), true)"


def gap(one: str, other: str) -> str:
    return f"abs(double({one}) - double({other}))"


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
