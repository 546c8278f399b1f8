"""A reconciliation and a profile as lines of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from icelift.core.report import Report
from icelift.core.results.verification import Cells, Figures, Profile, QueryComparison, Reconciliation, Sample
from icelift.core.units import counted, percent
from icelift.render.columns import aligned

_MAX_LINES = 60
_MAX_CELL = 32
FIGURES = ("nulls", "minimum", "maximum", "sum", "distinct")


def sections(report: Report) -> Iterator[tuple[str, list[str]]]:
    found = {"Profile": _profile(report.profile)} if report.profile else {}
    if result := report.reconciliation:
        found |= {
            "Rows": row_lines(result),
            "Columns that differ": _columns(result),
            "Samples": (line for sample in result.samples for line in _sample(sample)),
            "Queries": (line for query in result.queries for line in _query(query)),
        }
    for title, lines in found.items():
        if shown := list(lines):
            rest = len(shown) - _MAX_LINES
            yield (
                title,
                shown[:_MAX_LINES] + ([f"and {rest:,} more lines, which --report FILE has"] if rest > 0 else []),
            )


def _profile(profile: Profile) -> Iterator[str]:
    yield counted(profile.rows, "row")
    yield from _aligned(
        [("column", "type", *FIGURES), *((c.name, c.type, *figure_texts(c.figures)) for c in profile.columns)]
    )


def row_lines(result: Reconciliation) -> Iterator[str]:
    if result.filter:
        yield f"where {' '.join(result.filter.split())}"
    if result.source_rows is not None:
        rows, differing = result.rows, f"{result.rows.differing:,} differ ({percent(result.divergence)})"
        kinds = f": {rows.missing:,} missing, {rows.extra:,} extra, {rows.changed:,} changed" if rows.differing else ""
        yield f"{result.source_rows:,} in the source and {result.table_rows:,} in the table; {differing}{kinds}"


def _columns(result: Reconciliation) -> Iterator[str]:
    changed = {column.name: column.changed + column.tolerated for column in result.changed_columns}
    lines = [
        (label, count, side, *figure_texts(figures))
        for column in result.columns
        if column.name in changed
        for label, count, side, figures in (
            (column.name, f"{changed[column.name]:,}", "source", column.source),
            ("", "", "table", column.table),
        )
    ]
    if lines:
        yield from _aligned([("column", "rows", "", *FIGURES), *lines])


def _sample(sample: Sample) -> Iterator[str]:
    place = f" in {sample.partition}" if sample.partition else ""
    if sample.source and sample.table:
        same = {name: value for name, value in sample.source.items() if name not in sample.columns}
        yield f"changed{place}: {show_cells(sample.key or same)}"
        for name in sample.columns:
            yield f"  {name}: {_value(sample.source[name])} in the source, {_value(sample.table[name])} in the table"
    else:
        yield f"{sample.kind}{place}: {show_cells(sample.source or sample.table or {})}"


def _query(query: QueryComparison) -> Iterator[str]:
    yield " ".join(query.sql.split())
    times = f"source {query.source_seconds:.2f} s, table {query.table_seconds:.2f} s"
    yield f"  {'equal' if query.equal else 'DIFFERS'}: {counted(query.source_rows, 'row')}; {times}"
    yield from (f"  {line}" for sample in query.samples for line in _sample(sample))


def show_cells(cells: Cells) -> str:
    return ", ".join(f"{name}={_value(value)}" for name, value in cells.items())


def _value(value: str | None) -> str:
    is_plain = value and value != "null" and value == value.strip() and "," not in value
    return "null" if value is None else value if is_plain else repr(value)


def figure_texts(figures: Figures) -> list[str]:
    return ["" if (value := getattr(figures, name)) is None else str(value) for name in FIGURES]


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cut = [
        [row[0], *(cell if len(cell) <= _MAX_CELL else f"{cell[: _MAX_CELL - 3]}..." for cell in row[1:])]
        for row in rows
    ]
    return aligned(cut)
