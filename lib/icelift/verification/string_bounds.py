"""The lowest and highest value of text columns, by way of audited bounds. Spark cannot compile a search for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from icelift.core.columns import Column, Path, dotted
from icelift.core.results.verification import ColumnProfile
from icelift.spark import frames, sql
from icelift.verification.bounds import ENDS, BoundsAudit
from icelift.verification.labels import as_text, shown
from icelift.verification.probes import above_prefix, literal, portable

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_End = tuple[int, str, str]  # a column's index in the audit, min or max, and low or high


@dataclass(frozen=True)
class StringBounds:
    """A bound that some row equals is that end. Only for the others are rows read again, and few of them."""

    audit: BoundsAudit

    @property
    def paths(self) -> frozenset[Path]:
        return frozenset(self.audit.columns[index][0] for index in self.audit.compared)

    @property
    def _ends(self) -> list[_End]:
        return [(index, end, side) for index in self.audit.compared for end, side in ENDS]

    def observations(self) -> list[str]:
        """Aggregates over the audit's prepared rows of one file."""
        return [
            f"bool_or({sql.path(self.audit.columns[i][0])} = __icelift_{side}{i}) as met_{side}{i}"
            for i, _, side in self._ends
        ]

    def merges(self) -> list[str]:
        """Over its judged files."""
        merges = []
        for index, end, side in self._ends:
            name, (word, bit) = f"{side}{index}", divmod(index, sql.MASK_BITS)
            merges += [f"{end}({name}) as bound_{name}", f"{end}(if(met_{name}, {name}, null)) as met_{name}"]
            merges.append(f"bool_or({name} is null and getbit(null_and{word}, {bit}) = 0) as open_{name}")
        return merges

    def results(self) -> list[str]:
        results = []
        for index, end, side in self._ends:
            name, column = f"{side}{index}", self.audit.columns[index][1]
            bound = f"{end}(bound_{name})"
            results.append(f"{portable(bound, column)} as bound_{name}")
            results.append(f"{bound} <=> {end}(met_{name}) and not bool_or(open_{name}) as met_{name}")
        return results

    def added_to(self, profile: Sequence[ColumnProfile], results: Mapping[str, Any]) -> tuple[ColumnProfile, ...]:
        bounds = {one: (results[f"bound_{one[2]}{one[0]}"], results[f"met_{one[2]}{one[0]}"]) for one in self._ends}
        found = self._find({one: self._near(one, bound, is_met=is_met) for one, (bound, is_met) in bounds.items()})
        loose = [one for one, (_, is_met) in bounds.items() if found[one] is None and not is_met]
        found |= self._find({one: self._near(one, None, is_met=False) for one in loose})
        ends = {(dotted(self.audit.columns[index][0]), end): text for (index, end, _), text in found.items()}
        return tuple(
            replace(one, figures=replace(one.figures, minimum=ends[one.name, "min"], maximum=ends[one.name, "max"]))
            if (one.name, "min") in ends
            else one
            for one in profile
        )

    def _near(self, end: _End, bound: str | None, *, is_met: bool) -> DataFrame:
        """Values among which the end is, unless there are none."""
        view, (path, column) = self.audit.view, self.audit.columns[end[0]]
        if is_met:
            known = f"cast(null as {sql.type_of(column)})" if bound is None else literal(bound, column)
            return view.engine.spark.range(1, numPartitions=1).selectExpr(f"{known} as value")
        rows = view.rows() if bound is None else view.rows().where(_within_reach(path, column, end[1], bound))
        return rows.selectExpr(f"{sql.path(path)} as value")

    def _find(self, candidates: Mapping[_End, DataFrame]) -> dict[_End, str | None]:
        def searched(number: int, end: _End) -> DataFrame:
            column = self.audit.columns[end[0]][1]
            return candidates[end].selectExpr(str(number), shown(sql.extreme(end[1], "value", column), column))

        ends = list(candidates)
        rows = frames.union([searched(*one) for one in enumerate(ends)]).collect() if ends else []
        return {ends[number]: as_text(value) for number, value in rows}


def _within_reach(path: Path, column: Column, end: str, bound: str) -> str:
    """Bounds of long text are cut short, and the last character of an upper one is raised."""
    value = literal(bound, column)
    if end == "min":
        return f"{sql.path(path)} < {above_prefix(bound, column)}"
    return f"{sql.path(path)} >= substring({value}, 1, length({value}) - 1)"
