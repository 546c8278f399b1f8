"""Real filtered reads, which exercise all of the reader's pruning: manifests, row groups and dictionaries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from icelift.core.columns import FLOATS, Column, Kind, Path, dotted
from icelift.core.findings import Code, Finding, fault
from icelift.core.values import encode_value
from icelift.spark import frames, sql
from icelift.spark.tallies import Extreme
from icelift.verification.table_view import TableView

_MAX_PROBES = 4
# Spark equates 0.0 and -0.0 where Iceberg's filters do not, and cannot push down `flag or not flag`.
_AUDITED_ONLY = (*FLOATS, Kind.BOOLEAN)


class Probe(NamedTuple):
    """A filter on one column, for which a filtered read must find the same rows as a whole one."""

    column: str
    condition: str


def probed_columns(
    view: TableView, candidates: Sequence[tuple[Path, Column]], costs: Sequence[float] = ()
) -> list[int]:
    """Indices into `candidates`: the columns that the layout is built on, then the cheapest of each other type."""
    layout = {bound.term.path for bound in (*view.arrangement.partition, *(b for b, _ in view.arrangement.sort))}
    chosen = [index for index, (path, _) in enumerate(candidates) if path in layout][: _MAX_PROBES // 2]
    kinds = [column.kind for _, column in candidates]
    for kind in dict.fromkeys(kinds):
        if all(kinds[index] is not kind for index in chosen):
            alike = [index for index, other in enumerate(kinds) if other is kind]
            chosen.append(min(alike, key=costs.__getitem__) if costs else alike[0])
    return [index for index in chosen if candidates[index][1].kind not in _AUDITED_ONLY][:_MAX_PROBES]


def portable(value: str, column: Column) -> str:
    """SQL for text that survives the trip to the driver, whatever bytes a string holds."""
    return f"hex({sql.encoded(value, column)})"


def portable_extreme(end: Extreme, column: Column) -> str:
    """As `portable` would give it."""
    is_text = column.kind in (Kind.STRING, Kind.UUID)
    return (end.key if is_text else str(encode_value(end.value(column))).encode()).hex()


def literal(portable_value: str, column: Column) -> str:
    return sql.decoded(f"cast(X'{portable_value}' as string)", column)


def run_probes(view: TableView, probes: Sequence[Probe]) -> Iterator[Finding]:
    """Each filter must find as many rows as the same condition counts in an unfiltered scan."""
    if not probes:
        return
    rows = view.rows()
    counts = ", ".join(f"count_if({probe.condition})" for probe in probes)
    scanned = rows.selectExpr("-1 as probe", f"array({counts}) as counts")
    filtered = [rows.where(p.condition).selectExpr(f"{i} as probe", "array(count(1))") for i, p in enumerate(probes)]
    results = {row[0]: row[1] for row in frames.union([scanned, *filtered]).collect()}
    for index, probe in enumerate(probes):
        (found,), expected = results[index], results[-1][index]
        if found != expected:
            message = (
                f"A filter on column {probe.column!r} finds {found:,} of the {expected:,} rows that match it. "
                "ctas would write every file afresh."
            )
            yield fault(Code.WRONG_BOUNDS, message, column=probe.column)


def extremes_probe(path: Path, column: Column, low: str, high: str) -> Probe:
    # Not IN, on which Iceberg fails where a text partition is null.
    return Probe(dotted(path), sql.any_of([f"{sql.path(path)} = {literal(end, column)}" for end in (low, high)]))


def above_prefix(prefix: str, column: Column) -> str:
    return f"concat({literal(prefix, column)}, cast(X'F48FBFBF' as {sql.type_of(column)}))"  # the last code point


def bounds_probe(path: Path, column: Column, low: str, high: str) -> Probe:
    """For audited bounds. Those of long text are cut short, so the values that start like the lower one count too."""
    above = above_prefix(low, column)
    return Probe(dotted(path), f"({sql.path(path)} < {above} or {sql.path(path)} >= {literal(high, column)})")
