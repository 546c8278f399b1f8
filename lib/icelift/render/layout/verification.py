"""A comparison of two tables, a profile and expectations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from icelift.core.report import Report
from icelift.core.results.verification import (
    Cells,
    Expectation,
    Figures,
    PartitionDifference,
    Profile,
    QueryComparison,
    Reconciliation,
    Sample,
)
from icelift.core.units import counted, percent
from icelift.render.document import Block, Cell, Chart, Limit, Row, Section, Table, Text, row
from icelift.render.layout.blocks import badge, number

_FIGURES = ("nulls", "minimum", "maximum", "sum", "distinct")
_LIMIT = Limit(60, "more lines, which --report FILE has", of="lines", cell_width=32)
_CHARTED = 15


def sections(report: Report) -> Iterator[Section]:
    if report.profile:
        yield _profile(report.profile)
    if result := report.reconciliation:
        yield Section([Text(list(_row_counts(result)), title="Rows"), *_partitions(result.partitions)])
        yield Section([_changed_columns(result), _samples(result), *_all_columns(result), _queries(result.queries)])
    if report.expectations:
        yield Section([_expectations(report.expectations)], detail=True)


def _profile(profile: Profile) -> Section:
    rows = [row(column.name, column.type, *_figures(column.figures)) for column in profile.columns]
    columns = Table(("column", "type", *_FIGURES), rows, limit=_LIMIT)
    return Section([Text([counted(profile.rows, "row")]), columns], title="Profile")


def _row_counts(result: Reconciliation) -> Iterator[str]:
    if result.filter:
        yield f"where {' '.join(result.filter.split())}"
    if result.source_rows is not None:
        rows, differing = result.rows, f"{result.rows.differing:,} differ ({percent(result.divergence)})"
        kinds = f": {rows.missing:,} missing, {rows.extra:,} extra, {rows.changed:,} changed" if rows.differing else ""
        yield f"{result.source_rows:,} in the source and {result.table_rows:,} in the table; {differing}{kinds}"


def _partitions(partitions: Sequence[PartitionDifference]) -> Iterator[Block]:
    worst = sorted(partitions, key=lambda one: -one.rows.differing)[:_CHARTED]
    yield Chart(
        [(one.partition or "all", number(one.rows.differing, "bad")) for one in worst], title="Rows that differ"
    )
    head = ("partition", "source rows", "table rows", "missing", "extra", "changed", "columns")
    yield Table(head, list(map(_partition, partitions)), title="Partitions that differ", detail=True)


def _partition(one: PartitionDifference) -> Row:
    counts = one.source_rows, one.table_rows, one.rows.missing, one.rows.extra, one.rows.changed
    return row(one.partition, *map(number, counts), ", ".join(one.columns))


def _changed_columns(result: Reconciliation) -> Table:
    changed = {column.name: column.changed + column.tolerated for column in result.changed_columns}
    rows = []
    for column in result.columns:
        if (count := changed.get(column.name)) is not None:
            repeated = Cell(column.name, detail=True), Cell(f"{count:,}", count, detail=True)
            rows.append(row(column.name, number(count), "source", *_figures(column.source)))
            rows.append(row(*repeated, "table", *_figures(column.table)))
    return Table(("column", "rows", "", *_FIGURES), rows, title="Columns that differ", limit=_LIMIT)


def _all_columns(result: Reconciliation) -> Iterator[Table]:
    differences = [row(one.column, one.aspect, str(one.source), str(one.table)) for one in result.schema]
    yield Table(("column", "differs in", "source", "table"), differences, title="Schema", detail=True)
    sides = [
        row(column.name, side, *_figures(figures))
        for column in result.columns
        for side, figures in (("source", column.source), ("table", column.table))
    ]
    yield Table(("column", "side", *_FIGURES), sides, title="Columns", detail=True)


def _samples(result: Reconciliation) -> Table:
    """A terminal shows the samples of a query below that query."""
    rows = [_sample(sample) for sample in result.samples]
    rows += [_sample(sample, detail=True) for query in result.queries for sample in query.samples]
    head = ("kind", "partition", "columns", "in the source", "in the table")
    return Table(head, rows, title="Samples", limit=_LIMIT)


def _sample(sample: Sample, *, detail: bool = False) -> Row:
    sides = _values(sample.source or {}), _values(sample.table or {})
    cells = sample.kind, sample.partition or "", ", ".join(sample.columns), *sides
    return row(*cells, lines=_sample_lines(sample), detail=detail)


def _sample_lines(sample: Sample) -> Iterator[str]:
    place = f" in {sample.partition}" if sample.partition else ""
    if sample.source and sample.table:
        same = {name: value for name, value in sample.source.items() if name not in sample.columns}
        yield f"changed{place}: {_values(sample.key or same)}"
        for name in sample.columns:
            yield f"  {name}: {_value(sample.source[name])} in the source, {_value(sample.table[name])} in the table"
    else:
        yield f"{sample.kind}{place}: {_values(sample.source or sample.table or {})}"


def _queries(queries: Sequence[QueryComparison]) -> Table:
    head = ("result", "query", "source rows", "source seconds", "table seconds")
    return Table(head, list(map(_query, queries)), title="Queries", limit=_LIMIT)


def _query(query: QueryComparison) -> Row:
    source_time, table_time = f"{query.source_seconds:.2f}", f"{query.table_seconds:.2f}"
    result = f"{'equal' if query.equal else 'DIFFERS'}: {counted(query.source_rows, 'row')}"
    lines = (
        " ".join(query.sql.split()),
        f"  {result}; source {source_time} s, table {table_time} s",
        *(f"  {line}" for sample in query.samples for line in _sample_lines(sample)),
    )
    verdict = badge("ok" if query.equal else "differs")
    return row(verdict, query.sql, number(query.source_rows), source_time, table_time, lines=lines)


def _expectations(expectations: Sequence[Expectation]) -> Table:
    rows = [
        row(badge("met" if one.passed else "not met"), one.kind, one.column or "", number(one.unexpected))
        for one in expectations
    ]
    return Table(("result", "kind", "column", "unexpected rows"), rows, title="Expectations")


def _values(cells: Cells) -> str:
    return ", ".join(f"{name}={_value(value)}" for name, value in cells.items())


def _value(value: str | None) -> str:
    is_plain = value and value != "null" and value == value.strip() and "," not in value
    return "null" if value is None else value if is_plain else repr(value)


def _figures(figures: Figures) -> list[str]:
    return ["" if (value := getattr(figures, name)) is None else str(value) for name in _FIGURES]
