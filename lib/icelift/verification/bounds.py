"""Holding each file's recorded bounds, null counts and partition against the rows that it really has.

Wrong metadata loses rows only under a filter, so a checksum cannot see it.

Audited bounds also lead to the lowest and highest value of text columns, for which Spark cannot compile a search.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from icelift.core.columns import BYTES, FLOATS, Column, Kind, Path, dotted, scalars
from icelift.core.findings import Code, Finding, fault
from icelift.core.results.verification import ColumnProfile
from icelift.readers.file_readers import FILE, FILE_KEY
from icelift.spark import frames, sql
from icelift.verification.labels import as_text, shown
from icelift.verification.probes import above_prefix, literal, portable
from icelift.verification.table_view import TableView

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


ENDS = (("min", "low"), ("max", "high"))
_MAX_COLUMNS = 100  # Iceberg records metrics for no more, unless told to
FEWEST_ROWS_FOR_SENT_BOUNDS = 500_000  # below this, sending bounds to the rows costs more than it saves
_MAX_SENT_BOUNDS = 200_000

_End = tuple[int, str, str]  # a column's index in the audit, min or max, and low or high


@dataclass(frozen=True)
class BoundsAudit:
    """The aggregates with which a scan holds each file's metrics against its rows."""

    view: TableView
    profiled: bool = False  # the same scan finds each column's extremes anyway

    @cached_property
    def columns(self) -> list[tuple[Path, Column]]:
        # Iceberg shows a UUID's bounds in another order than Spark sorts its text.
        return [(path, c) for path, c in scalars(self.view.columns) if c.kind is not Kind.UUID][:_MAX_COLUMNS]

    @cached_property
    def compared(self) -> list[int]:
        """The text columns whose every value meets its file's bounds, in place of a search for the file's extremes.

        That is twice as fast, since the minimum of text keeps Spark from compiling an aggregation.
        """
        text = [index for index, (_, column) in enumerate(self.columns) if column.kind in (Kind.STRING, *BYTES)]
        size = self.view.size
        pays = size and size.rows >= FEWEST_ROWS_FOR_SENT_BOUNDS and size.files * len(text) <= _MAX_SENT_BOUNDS
        return text if pays and not self.profiled else []

    def prepared(self, rows: DataFrame) -> DataFrame:
        """Each row with its file's key, and the bounds that it is to meet."""
        rows = rows.selectExpr("*", self._key(FILE))
        if not self.compared:
            return rows
        bounds = (f"{bound} as __icelift_{name}" for name, bound in self._claimed_ends.items())
        return rows.join(self.claims().selectExpr(FILE_KEY, *bounds).hint("broadcast"), FILE_KEY, "left")

    @property
    def _claimed_ends(self) -> dict[str, str]:
        sides = (("low", "lower_bound"), ("high", "upper_bound"))
        return {f"{side}{i}": f"claim{i}.{bound}" for i in self.compared for side, bound in sides}

    def _key(self, path: str) -> str:
        return f"{sql.file_key(path, self.view.size.files if self.view.size else None)} as {FILE_KEY}"

    def observations(self) -> list[str]:
        """Aggregates over the prepared rows of one file."""
        nulls = sql.bit_masks([f"{sql.path(path)} is null" for path, _ in self.columns])
        aggregates = [f"bit_{how}({mask}) as null_{how}{n}" for n, mask in enumerate(nulls) for how in ("or", "and")]
        for index, (path, column) in enumerate(self.columns):
            value = sql.path(path)
            if index in self.compared:
                beyond = f"{value} < __icelift_low{index} or {value} > __icelift_high{index}"
                aggregates.append(f"bool_or({beyond}) as outside{index}")
            else:
                aggregates += [f"{sql.extreme(end, value, column)} as {side}{index}" for end, side in ENDS]
            if column.kind in FLOATS:
                aggregates.append(f"count_if(isnan({value})) as nans{index}")
        return aggregates

    def judged(self, observed: DataFrame) -> DataFrame:
        """With each file's path, its columns' extremes or else their bounds, and `fault`."""
        ends = [f"{bound} as {name}" for name, bound in self._claimed_ends.items()]
        return observed.join(self.claims(), FILE_KEY, "left").selectExpr("*", *ends, f"{self._first_fault()} as fault")

    def claims(self) -> DataFrame:
        """What the manifests say of each file, decoded by Iceberg."""
        view = self.view
        claimed = [f"readable_metrics.{sql.name(dotted(path))} as claim{i}" for i, (path, _) in enumerate(self.columns)]
        partition = f"if(spec_id = {view.arrangement.spec.spec_id}, {view.claimed_partition}, null)"
        return (
            view.files()
            .where("content = 0")
            .selectExpr("file_path as file", self._key("file_path"), f"{partition} as claimed_partition", *claimed)
        )

    def _first_fault(self) -> str:
        """The index of a column with wrong metrics, or -1 for the partition."""
        cases = ["when claimed_partition != partition then -1"]
        for index, (_, column) in enumerate(self.columns):
            claim, (word, bit) = f"claim{index}", divmod(index, sql.MASK_BITS)
            beyond = f"low{index} < {claim}.lower_bound or high{index} > {claim}.upper_bound"
            wrong = [
                f"outside{index}" if index in self.compared else beyond,
                f"({claim}.null_value_count = 0 and getbit(null_or{word}, {bit}) = 1)",
                f"({claim}.null_value_count = {claim}.value_count and getbit(null_and{word}, {bit}) = 0)",
            ]
            if column.kind in FLOATS:
                wrong.append(f"({claim}.nan_value_count = 0 and nans{index} > 0)")
            cases.append(f"when {' or '.join(wrong)} then {index}")
        return f"case {' '.join(cases)} end"

    def describe(self, index: int, file: str) -> Finding:
        if index < 0:
            message = f"{file} holds rows of another partition than the table says, so filters would miss them."
            return fault(Code.WRONG_PARTITION, message, file=file)
        name = dotted(self.columns[index][0])
        message = (
            f"The statistics of column {name!r} in {file} do not match its values, so filters would miss rows. "
            "ctas writes a source file's statistics afresh. Text that is not UTF-8 needs --cast to binary."
        )
        return fault(Code.WRONG_BOUNDS, message, file=file, column=name)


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
